#include "disk/packed/reader.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/metadata.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "disk/packed/pieces.h"
#include "disk/packed/restarts.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

#define LINE ((size_t)(128 * KIB))
#define LINE_COUNT 128

/* A filesystem's tables and directories are read over and over, in small parts, between its files. */
struct line {
    uint64_t start, last_use;
    uint8_t *data; /* NULL while it holds nothing */
};

struct packed_reader {
    struct packed_file file;
    struct packed_facts facts;
    struct pieces *pieces; /* or else */
    struct restarts *restarts;
    struct line lines[LINE_COUNT];
    uint64_t clock;
};

void packed_mark_sound(int fd, uint64_t packed_hash)
{
    uint8_t mark[sizeof(packed_hash)];
    put_le(mark, sizeof(mark), packed_hash);
    fsetxattr(fd, CHECKSUM_ATTRIBUTE, mark, sizeof(mark), 0);
}

/* Hashing takes a small part of the time that unpacking does. */
static int is_as_it_was_made(const struct packed_file *file)
{
    uint8_t mark[sizeof(uint64_t)];
    if (fgetxattr(file->fd, CHECKSUM_ATTRIBUTE, mark, sizeof(mark)) != sizeof(mark))
        return 0;
    AUTO(hash_release) XXH3_state_t *hash = hash_start();
    AUTO_FREE uint8_t *data = xalloc(MIB);
    for (uint64_t offset = 0; offset < file->size; offset += MIB) {
        size_t size = (size_t)min_u64(MIB, file->size - offset);
        TRY(interrupt_check());
        TRY(read_exactly(file->fd, data, size, offset, file->path));
        XXH3_64bits_update(hash, data, size);
        progress_advance(offset + size, file->size);
    }
    return XXH3_64bits_digest(hash) == get_le(mark, sizeof(mark));
}

/* With a `hash` it is the read-back, which trusts no mark and has announced itself. */
static int examine(struct packed_reader *reader, enum packed_check check, XXH3_state_t *hash)
{
    struct packed_facts *facts = &reader->facts;
    if (TRY(pieces_open(&reader->file, &reader->pieces))) {
        facts->size = pieces_size(reader->pieces);
        facts->seeks_slowly = pieces_seek_slowly(reader->pieces);
        if (check == PACKED_CHECK_AS_READ)
            return 0;
    }
    if (!hash)
        progress_step("Checking %s", reader->file.path);
    if (!reader->pieces)
        return restarts_open(&reader->file, hash, &reader->restarts, facts);
    if (!hash && !facts->seeks_slowly && TRY(is_as_it_was_made(&reader->file)))
        return 0;
    return pieces_check(reader->pieces, hash, &facts->data);
}

int packed_reader_open(const char *path, enum packed_check check, struct packed_reader **out)
{
    AUTO(packed_reader_close) struct packed_reader *reader = xalloc(sizeof(*reader));
    TRY(packed_file_open(path, -1, &reader->file));
    TRY(packed_explain(&reader->file, examine(reader, check, NULL)));
    *out = reader;
    reader = NULL;
    return 0;
}

int packed_read_back(const char *path, int fd, XXH3_state_t *hash)
{
    AUTO(packed_reader_close) struct packed_reader *reader = xalloc(sizeof(*reader));
    int own = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (own < 0)
        return fail_errno("cannot read %s", path);
    TRY(packed_file_open(path, own, &reader->file));
    return examine(reader, PACKED_CHECK_FIRST, hash);
}

struct packed_facts packed_reader_facts(const struct packed_reader *reader)
{
    struct packed_facts facts = reader->facts;
    facts.fd = reader->file.fd;
    return facts;
}

void packed_reader_adopt(struct packed_reader *reader, int fd)
{
    reader->file.fd = fd;
}

static int unpack(struct packed_reader *reader, uint8_t *data, size_t size, uint64_t offset)
{
    return packed_explain(&reader->file, reader->pieces
                                             ? pieces_read(reader->pieces, data, size, offset)
                                             : restarts_read(reader->restarts, data, size, offset));
}

static bool line_holds(const struct line *line, uint64_t start)
{
    return line->data && line->start == start;
}

static int get_line(struct packed_reader *reader, uint64_t start, const uint8_t **data)
{
    struct line *line = reader->lines;
    for (size_t i = 1; i < LINE_COUNT && !line_holds(line, start); i++)
        if (line_holds(&reader->lines[i], start) || reader->lines[i].last_use < line->last_use)
            line = &reader->lines[i];
    if (!line_holds(line, start)) {
        line->data = line->data ? line->data : xalloc(LINE);
        line->start = UINT64_MAX;
        TRY(unpack(reader, line->data, (size_t)min_u64(LINE, reader->facts.size - start), start));
        line->start = start;
    }
    line->last_use = ++reader->clock;
    *data = line->data;
    return 0;
}

int packed_reader_read(void *context, void *data, size_t size, uint64_t offset)
{
    struct packed_reader *reader = context;
    if (offset > reader->facts.size || size > reader->facts.size - offset)
        return fail("a read reaches past the end of %s", reader->file.path);
    if (size > LINE)
        return unpack(reader, data, size, offset);
    for (size_t done = 0, part; done < size; done += part) {
        size_t lead = (size_t)((offset + done) % LINE);
        const uint8_t *line = NULL;
        TRY(get_line(reader, offset + done - lead, &line));
        part = (size_t)min_u64(size - done, LINE - lead);
        memcpy((uint8_t *)data + done, line + lead, part);
    }
    return 0;
}

void packed_reader_close(struct packed_reader **closed)
{
    struct packed_reader *reader = *closed;
    if (!reader)
        return;
    pieces_close(&reader->pieces);
    restarts_close(&reader->restarts);
    for (size_t i = 0; i < LINE_COUNT; i++)
        free(reader->lines[i].data);
    packed_file_close(&reader->file);
    free_pointer(closed);
}
