#include "fs/view/fuse_file.h"

#include "bootshift/base/units.h"

#include <errno.h>
#include <linux/fuse.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define PROTOCOL_MINOR 28 /* the first with requests of over 128 KiB */
#define VALID_SECONDS 86400

/* A request that was interrupted takes no answer, and a connection that has ended shows at the next read. */
static bool answer(const struct fuse_file *file, uint64_t request, int error, const void *data, size_t size)
{
    struct fuse_out_header header = {(uint32_t)(sizeof(header) + size), -error, request};
    const struct iovec parts[] = {{&header, sizeof(header)}, {(void *)data, size}};
    return writev(file->device, parts, 2) >= 0 || errno == ENOENT;
}

static bool answer_init(const struct fuse_file *file, uint64_t request, const struct fuse_init_in *offer)
{
    const struct fuse_init_out terms = {
        .major = FUSE_KERNEL_VERSION,
        .minor = PROTOCOL_MINOR,
        .flags = offer->flags & (FUSE_BIG_WRITES | FUSE_ASYNC_DIO | FUSE_MAX_PAGES),
        .max_background = 64,
        .congestion_threshold = 48,
        .max_write = FUSE_FILE_LARGEST_IO,
        .max_pages = (uint16_t)(FUSE_FILE_LARGEST_IO / (unsigned)getpagesize()),
    };
    return answer(file, request, 0, &terms, offer->minor < 23 ? FUSE_COMPAT_22_INIT_OUT_SIZE : sizeof(terms));
}

static bool answer_attributes(const struct fuse_file *file, uint64_t request)
{
    const struct fuse_attr_out attributes = {
        .attr_valid = VALID_SECONDS,
        .attr = {
            .ino = FUSE_ROOT_ID, .size = file->size, .mode = S_IFREG | 0600, .nlink = 1, .blksize = 4096}};
    return answer(file, request, 0, &attributes, sizeof(attributes));
}

/* The data takes the request's place in the buffer. */
static bool answer_read(const struct fuse_file *file, uint64_t request, struct fuse_read_in asked)
{
    size_t size = asked.offset < file->size ? (size_t)min_u64(asked.size, file->size - asked.offset) : 0;
    if (size > FUSE_FILE_LARGEST_IO ||
        (size && file->read(file->context, file->buffer, size, asked.offset) < 0))
        return answer(file, request, EIO, NULL, 0);
    return answer(file, request, 0, file->buffer, size);
}

static bool answer_write(const struct fuse_file *file, uint64_t request, const struct fuse_write_in *asked)
{
    const struct fuse_write_out written = {.size = asked->size};
    if (file->write(file->context, asked + 1, asked->size, asked->offset) < 0)
        return answer(file, request, EIO, NULL, 0);
    return answer(file, request, 0, &written, sizeof(written));
}

bool fuse_file_serve(const struct fuse_file *file)
{
    if (read(file->device, file->buffer, FUSE_FILE_BUFFER) < 0)
        return errno == EAGAIN || errno == EINTR || errno == ENOENT;
    const struct fuse_in_header *header = (const void *)file->buffer;
    const void *body = header + 1;
    switch (header->opcode) {
    case FUSE_INIT:
        return answer_init(file, header->unique, body);
    case FUSE_GETATTR:
    case FUSE_SETATTR:
        return answer_attributes(file, header->unique);
    case FUSE_OPEN:
        return answer(file, header->unique, 0, &(struct fuse_open_out){.open_flags = FOPEN_DIRECT_IO},
                      sizeof(struct fuse_open_out));
    case FUSE_STATFS:
        return answer(file, header->unique, 0,
                      &(struct fuse_statfs_out){.st = {.bsize = 4096, .frsize = 4096}},
                      sizeof(struct fuse_statfs_out));
    case FUSE_READ:
        return answer_read(file, header->unique, *(const struct fuse_read_in *)body);
    case FUSE_WRITE:
        return answer_write(file, header->unique, body);
    case FUSE_RELEASE:
        return answer(file, header->unique, 0, NULL, 0);
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_INTERRUPT:
        return true;
    default:
        /* The kernel then takes a flush as done, refuses discards, and writes zeros itself. */
        return answer(file, header->unique, ENOSYS, NULL, 0);
    }
}
