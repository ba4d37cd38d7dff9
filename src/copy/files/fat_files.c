/* Copying the files of one FAT into another with mtools, and reading them back. */
#include "bootshift/base/error.h"
#include "bootshift/copy/partition.h"
#include "bootshift/fs/mtools.h"

#include <fcntl.h>
#include <string.h>
#include <xxhash.h>

static int hash_piece(void *state, const char *data, size_t size)
{
    XXH3_64bits_update(state, data, size);
    return 0;
}

/* The names, and the contents in directory order, which a copy keeps. */
static int hash_files(const struct loop *fat, struct strings *entries, uint64_t *hash)
{
    XXH3_state_t *state = XXH3_createState();
    XXH3_64bits_reset(state);
    strings_sort(entries);
    FOR_EACH (entry, entries)
        XXH3_64bits_update(state, *entry, strlen(*entry) + 1);
    int status = !entries->count
                     ? 0
                     : mtools_run(&(struct run){.argv = ARGV("mcopy", "-s", "-i", fat->node, "::/*", "-"),
                                                .on_output = hash_piece,
                                                .context = state});
    *hash = XXH3_64bits_digest(state);
    XXH3_freeState(state);
    return status;
}

int copy_fat_files(struct partition_copy *copy, const struct site *site)
{
    AUTO(loop_close) struct loop from = LOOP_CLOSED;
    AUTO(loop_close) struct loop to = LOOP_CLOSED;
    AUTO(strings_free) struct strings entries = {0};
    AUTO(strings_free) struct strings copied = {0};
    TRY(loop_open(site->medium, site->start, site->size, false, &from));
    TRY(loop_open(copy->target, copy->to->start, copy->to->size, true, &to));
    TRY(mtools_entries(&from, "/", true, &entries));
    if (entries.count)
        TRY(mtools_between(&from, &to, ARGV("mcopy", "-spmQ", "s:/*", "t:/")));
    copy->totals->bytes_read += copy->facts->data;
    copy->totals->bytes_written += copy->facts->data;

    uint64_t expected, found;
    posix_fadvise(to.fd, 0, 0, POSIX_FADV_DONTNEED);
    TRY(mtools_entries(&to, "/", true, &copied));
    TRY(hash_files(&from, &entries, &expected));
    TRY(hash_files(&to, &copied, &found));
    if (found != expected)
        return fault("the files of partition %u do not read back from %s as they were written",
                     copy->to->number, copy->target->path);
    return 0;
}
