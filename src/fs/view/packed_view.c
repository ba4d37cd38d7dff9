#include "bootshift/fs/packed_view.h"

#include "bootshift/base/error.h"
#include "bootshift/fs/view.h"
#include "fs/view/fuse_file.h"
#include "fs/view/fuse_server.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum {
    FD_FUSE,
    FD_IMAGE,
    FD_COUNT
};

static int decline_write(void *context, const void *data, size_t size, uint64_t offset)
{
    (void)context, (void)data, (void)size, (void)offset;
    return fail("a compressed image cannot be changed");
}

/* The reader came along in the fork, with all that it has learnt of the file. */
static void serve(int channel, const void *context)
{
    struct packed_reader *reader = (struct packed_reader *)context;
    int fds[FD_COUNT];
    if (!fuse_server_settle(channel, fds, FD_COUNT))
        return;
    packed_reader_adopt(reader, fds[FD_IMAGE]);
    AUTO_FREE char *buffer = xalloc(FUSE_FILE_BUFFER);
    const struct fuse_file file = {
        fds[FD_FUSE], packed_reader_facts(reader).size, packed_reader_read, decline_write, reader, buffer};
    struct pollfd waiting[] = {{channel, POLLIN, 0}, {file.device, POLLIN, 0}};
    while (poll(waiting, COUNT_OF(waiting), -1) > 0 || errno == EINTR)
        if (waiting[0].revents || !fuse_file_serve(&file))
            break;
}

static int open_checked(const char *path, enum packed_check check, struct medium *out)
{
    AUTO(packed_reader_close) struct packed_reader *reader = NULL;
    AUTO(helper_release) struct helper server = {0};
    TRY(packed_reader_open(path, check, &reader));
    struct packed_facts facts = packed_reader_facts(reader);
    if (facts.cannot_seek || view_require() < 0)
        return scratch_copy_of_reader(reader, path, out);
    const struct fuse_server request = {"clone-unpacker", path, serve, reader, &facts.fd, 1};
    AUTO_CLOSE int fd = TRY(fuse_server_start(&request, &server));
    TRY(packed_open_stand_in(fd, path, out));
    out->is_view = true;
    out->seeks_slowly = facts.seeks_slowly;
    out->scratch_size = facts.data;
    out->server = server;
    server = (struct helper){0};
    return 0;
}

int packed_open(const char *path, struct medium *out)
{
    return open_checked(path, PACKED_CHECK_FIRST, out);
}

int packed_browse(const char *path, struct medium *out)
{
    return open_checked(path, PACKED_CHECK_AS_READ, out);
}
