/* A source that has to change before it can be read. It changes on a view, and every byte of it stays. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/mount.h"
#include "bootshift/fs/view.h"
#include "clone/steps.h"

#include <string.h>

#define MBR_ENTRIES 446

static int is_in_use(const struct medium *source)
{
    AUTO(users_free) struct users users = {0};
    TRY(users_of(&source->place, source->size, &users));
    FOR_EACH (user, &users)
        if (user->mount_point || user->is_swap || *user->holder)
            return 1;
    return 0;
}

/* Past the source's end it shows zeros. */
static int enter_view(struct clone *clone, uint64_t size)
{
    struct view view = VIEW_CLOSED;
    if (clone->damaged_source.path)
        return 0;
    TRY(view_open_padded(&clone->source, size, &view));
    clone->damaged_source = clone->source;
    clone->source = view.medium;
    clone->source.server = view.server;
    clone->source.seeks_slowly = clone->damaged_source.seeks_slowly;
    clone->source.scratch_size = clone->damaged_source.scratch_size;
    clone->source.writable = clone->source.is_throwaway = false;
    return 0;
}

/* From the first sectors alone: libfdisk takes no GPT that reaches past the disk's end. */
static uint64_t claimed_size(const struct medium *source)
{
    uint64_t sector = source->sector_size, size = 0;
    AUTO_FREE uint8_t *first = xalloc((size_t)(2 * sector));
    if (source->size < 2 * sector || medium_read(source, first, (size_t)(2 * sector), 0) < 0 ||
        get_be(first + 510, 2) != 0x55aa)
        return 0;
    for (const uint8_t *entry = first + MBR_ENTRIES; entry < first + 510; entry += 16) {
        uint64_t last = get_le(first + sector + 32, 8);
        if (entry[4] == 0xee && memcmp(first + sector, "EFI PART", 8) == 0 && last < INT64_MAX / sector)
            size = max_u64(size, (last + 1) * sector);
        else if (entry[4] && entry[4] != 0xee && !(*entry & 0x7f))
            size = max_u64(size, (get_le(entry + 8, 4) + get_le(entry + 12, 4)) * sector);
    }
    return size;
}

/* Returns 1 if all of its filesystem lies before `end`. Of an unknown one, that cannot be told. */
static int is_whole(struct clone *clone, const struct partition *partition, uint64_t end)
{
    const struct filesystem *filesystem = filesystem_kind(partition->fs.type);
    struct region region = region_of(&clone->source, partition);
    struct fs_reader reader = region_reader(&region);
    struct fs_facts facts = {0};
    if (partition->extended || partition->start + partition->size <= end || filesystem->holds_swap)
        return 1;
    if (!filesystem->describe && !filesystem->survey) {
        note_add(clone->notes, NOTE_WARNING, "source-short",
                 "%s ends before its partition %u does, and whether anything is missing cannot be told.",
                 clone->source.path, partition->number);
        return partition->start < end;
    }
    TRY(filesystem->describe ? filesystem->describe(&reader, &facts)
                             : filesystem->survey(&reader, false, &facts));
    return partition->start + partition_header_size(partition) + facts.size <= end;
}

int clone_pad_source(struct clone *clone)
{
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    uint64_t claimed = claimed_size(&clone->source), end = clone->source.size;
    if (claimed <= end || TRY(is_in_use(&clone->source)) || view_require() < 0)
        return 0;
    TRY(enter_view(clone, claimed));
    TRY(table_read_whole(&clone->source, table));
    FOR_EACH (partition, table) {
        if (TRY(is_whole(clone, partition, end)))
            continue;
        if (!clone->request.rescue)
            return with_remedy(
                refuse(
                    "%s has been cut short: partition %u reaches outside the disk, and so does its content",
                    clone->source.path, partition->number),
                "Fetch it again. For what is there, run 'sudo bootshift clone --rescue %s %s'.",
                clone->source.path, clone->request.target);
        note_add(clone->notes, NOTE_FAULT, "source-short",
                 "%s has been cut short, and the rest of partition %u is zeros.", clone->source.path,
                 partition->number);
    }
    return 0;
}

/* Otherwise every sector is copied, and the journal is replayed on the copy. */
static bool may_go_by_files(const struct clone *clone, const struct filesystem *filesystem)
{
    const struct clone_request *request = &clone->request;
    return !filesystem->map || request->update || request->excludes.count || request->options.shrink ||
           request->options.root_size || clone->target.size < clone->source.size ||
           clone->target.sector_size != clone->source.sector_size;
}

static int awaits_replay(const struct clone *clone, const struct partition *partition)
{
    const struct filesystem *filesystem = filesystem_kind(partition->fs.type);
    struct region region = region_of(&clone->source, partition);
    if (!filesystem->has_logged_writes || (!filesystem->survey && !filesystem->needs_replay) ||
        !may_go_by_files(clone, filesystem))
        return 0;
    /* Whatever keeps it from being read is named by the survey. */
    if (!clone->request.rescue)
        return filesystem->has_logged_writes(&region) > 0;
    /* One whose superblock came from a backup is checked on its view: fsck must not run on a dying card. */
    struct fs_reader reader = region_reader(&region);
    struct fs_facts facts = {0};
    return clone->damaged_source.path && !clone->request.update && filesystem->finish && filesystem->survey &&
           filesystem->survey(&reader, false, &facts) == 0 && facts.unclean;
}

static int replay(struct clone *clone, const struct partition *partition)
{
    const struct filesystem *filesystem = filesystem_kind(partition->fs.type);
    AUTO(private_mount_release) struct private_mount mount = PRIVATE_MOUNT_CLOSED;
    struct medium view = clone->source;
    view.writable = view.is_throwaway = true;
    note_add(clone->notes, NOTE_INFO, "source-replayed",
             "Partition %u was not cleanly unmounted. It is copied as its next start would find it.",
             partition->number);
    /* An image that dd took of a running system needs more than its journal. A spare is not given the result.
     */
    if (filesystem->finish && !clone->request.update)
        return filesystem->finish(&(struct fs_finish){.region = region_of(&view, partition),
                                                      .was = &partition->fs,
                                                      .wanted = &partition->fs,
                                                      .copied_whole = true,
                                                      .was_mounted = true,
                                                      .repair = clone->request.rescue,
                                                      .notes = clone->notes});
    TRY(private_mount_open(&view, partition, false, NULL, &mount));
    return private_mount_close(&mount);
}

int clone_replay_source(struct clone *clone)
{
    if (clone->request.options.raw || TRY(is_in_use(&clone->source)))
        return 0;
    FOR_EACH (partition, &clone->facts.source_table) {
        AUTO(range_claim_release) struct range_claim claim = {0};
        if (!TRY(awaits_replay(clone, partition)) || view_require() < 0)
            continue;
        /* Nobody may mount the source itself under the view. */
        range_claims_keep(&clone->source);
        TRY(range_claim_take(&clone->source, 0, clone->source.size, false, &claim));
        TRY(enter_view(clone, clone->source.size));
        TRY(with_context(replay(clone, partition), "partition %u of %s", partition->number,
                         clone->source.path));
    }
    return 0;
}
