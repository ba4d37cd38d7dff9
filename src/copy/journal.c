#include "bootshift/copy/journal.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/metadata.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define NAME "the list of changes on the target"

struct record {
    struct change change;
    uint64_t hash;
};

static uint64_t hash_of(const struct change *change, const void *data)
{
    return XXH3_64bits_withSeed(data, change->size, XXH3_64bits(change, sizeof(*change)));
}

int journal_create(const char *path, struct journal *out)
{
    /* One that is there may be another user's, with a second name. */
    unlink(path);
    *out = (struct journal){.path = xstrdup(path),
                            .fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
    AUTO_FREE char *directory = path_parent(path);
    return out->fd < 0 ? fail_errno("cannot create " NAME) : label_inherit(out->fd, directory, NAME);
}

static int write_pending(struct journal *journal)
{
    TRY(write_exactly(journal->fd, journal->pending.data, journal->pending.size, journal->written, NAME));
    journal->written += journal->pending.size;
    journal->pending.size = 0;
    return 0;
}

int journal_add(struct journal *journal, const struct change *change, const void *data)
{
    text_add(&journal->pending, &(struct record){*change, hash_of(change, data)}, sizeof(struct record));
    if (change->size)
        text_add(&journal->pending, data, change->size);
    return journal->pending.size >= MIB / 4 ? write_pending(journal) : 0;
}

int journal_finish(struct journal *journal)
{
    TRY(write_pending(journal));
    TRY(close_written(&journal->fd, NAME));
    return journal_replay(journal->path, NULL, NULL);
}

void journal_close(struct journal *journal)
{
    if (journal->path)
        close_descriptor(&journal->fd);
    free_pointer(&journal->path);
    text_free(&journal->pending);
}

int journal_replay(const char *path, journal_reader *reader, void *context)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    struct stat found;
    if (fd < 0 || fstat(fd, &found) < 0)
        return errno == ENOENT ? 0 : fail_errno("cannot open " NAME);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    for (uint64_t at = 0, end = (uint64_t)found.st_size; at < end;) {
        struct record record;
        TRY(interrupt_check());
        TRY(read_exactly(fd, &record, sizeof(record), at, NAME));
        at += sizeof(record);
        if (record.change.size > end - at)
            return fault(NAME " is cut short");
        AUTO_FREE char *data = xrealloc(NULL, (size_t)record.change.size + 1);
        TRY(read_exactly(fd, data, record.change.size, at, NAME));
        at += record.change.size;
        if (hash_of(&record.change, data) != record.hash)
            return fault(NAME " does not hold what was written to it");
        if (reader)
            TRY(reader(context, &record.change, data));
    }
    return 1;
}
