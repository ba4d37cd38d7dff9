#include "bootshift/disk/table_write.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/range_claim.h"

#include <errno.h>
#include <linux/blkpg.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

char *table_difference(const struct table *first, const struct table *second)
{
    AUTO_FREE struct table *a = table_joined(first);
    AUTO_FREE struct table *b = table_joined(second);
    if (a->kind != b->kind || !streq(a->id, b->id) || a->count != b->count || a->hybrid != b->hybrid)
        return xstrdup("the kind, ID or length of the table");
    for (size_t i = 0; i < a->count; i++) {
        const struct partition *one = &a->items[i], *other = &b->items[i];
        if (one->number != other->number || one->start != other->start || one->size != other->size ||
            one->bootable != other->bootable || one->attributes != other->attributes ||
            !streq(one->type, other->type) || !streq(one->partuuid, other->partuuid) ||
            !streq(one->name, other->name))
            return xformat("partition %u", other->number);
    }
    return NULL;
}

int table_write(const struct medium *medium, const struct patches *sectors)
{
    for (size_t i = sectors->count; i-- > 0;) {
        const struct patch *patch = &sectors->items[i];
        TRY(medium_write_checked(medium, patch->bytes.data, patch->bytes.size, patch->offset));
    }
    return 0;
}

int table_confirm(const struct medium *medium, const struct table *planned)
{
    AUTO_FREE struct table *found = xalloc(sizeof(*found));
    AUTO(notes_free) struct notes notes = {0};
    TRY(table_read_whole(medium, found));
    AUTO_FREE char *difference = table_difference(found, planned);
    if (difference)
        return fault("the table on %s differs from the plan in %s", medium->path, difference);
    TRY(table_check(medium, found, &notes));
    if (notes_first(&notes, NOTE_FAULT))
        return fault("%s", notes_first(&notes, NOTE_FAULT)->text);
    FOR_EACH (partition, planned) {
        const struct fs_identity *fs = &table_find(found, partition->number)->fs;
        if (*partition->fs.uuid &&
            (!streq(fs->uuid, partition->fs.uuid) || !streq(fs->label, partition->fs.label)))
            return fault("partition %u of %s has UUID '%s' and label '%s', not the planned '%s' and '%s'",
                         partition->number, medium->path, fs->uuid, fs->label, partition->fs.uuid,
                         partition->fs.label);
    }
    return 0;
}

static int change_partition(const struct medium *medium, int operation, unsigned number, uint64_t start,
                            uint64_t size)
{
    struct blkpg_partition partition = {
        .pno = (int)number, .start = (long long)start, .length = (long long)size};
    struct blkpg_ioctl_arg request = {.op = operation, .datalen = sizeof(partition), .data = &partition};
    /* udev may have the partition open for a moment. */
    for (int attempt = 0; ioctl(medium->fd, BLKPG, &request) < 0 && errno != ENXIO; attempt++) {
        if (errno != EBUSY || attempt == 50)
            return fail_errno("cannot tell the kernel of partition %u of %s", number, medium->path);
        usleep(100000);
    }
    return 0;
}

/* Returns how many the kernel has, after removing them if asked. */
static int visit_known_partitions(const struct medium *medium, bool remove)
{
    AUTO_FREE char *directory = xformat("/sys/block/%s", medium->drive.name);
    AUTO(strings_free) struct strings names = {0};
    int count = 0;
    TRY(directory_list(directory, &names));
    FOR_EACH (name, &names) {
        uint64_t number;
        if (!kernel_read_number(&number, "%s/%s/partition", directory, *name))
            continue;
        count++;
        if (remove)
            TRY(change_partition(medium, BLKPG_DEL_PARTITION, (unsigned)number, 0, 0));
    }
    return count;
}

/* Returns 1 if the kernel has it as the table does. Otherwise it goes, unless it is out of our bounds. */
static int revise_known_partition(const struct medium *medium, const struct table *table, unsigned number,
                                  const char *directory)
{
    const struct partition *wanted = table_find(table, number);
    struct place place = medium->place;
    uint64_t start, size;
    if (!kernel_read_number(&start, "%s/start", directory) ||
        !kernel_read_number(&size, "%s/size", directory))
        return fail("cannot tell where the kernel has partition %u of %s", number, medium->path);
    start *= 512;
    size *= 512;
    if (wanted && wanted->start == start && wanted->size == size)
        return 1;
    if (!wanted && !fence_covers(&medium->fence, start, size))
        return 0;
    place.offset += start;
    range_claims_yield(&place, size);
    return change_partition(medium, BLKPG_DEL_PARTITION, number, 0, 0);
}

/* The kernel rereads no table while a partition is mounted, but it takes changes to the others. */
static int announce_own(const struct medium *medium, const struct table *table, bool adds)
{
    AUTO_FREE char *directory = xformat("/sys/block/%s", medium->drive.name);
    AUTO(strings_free) struct strings names = {0};
    bool is_known[PARTITION_LIMIT] = {0};
    TRY(directory_list(directory, &names));
    FOR_EACH (name, &names) {
        AUTO_FREE char *entry = xformat("%s/%s", directory, *name);
        uint64_t number;
        if (kernel_read_number(&number, "%s/partition", entry) &&
            TRY(revise_known_partition(medium, table, (unsigned)number, entry)))
            is_known[table_find(table, (unsigned)number) - table->items] = true;
    }
    FOR_EACH (partition, table)
        if (adds && !is_known[partition - table->items])
            TRY(change_partition(medium, BLKPG_ADD_PARTITION, partition->number, partition->start,
                                 partition->size));
    return 0;
}

int table_announce(const struct medium *medium, const struct table *table)
{
    if (medium->is_image || medium->is_view)
        return 0;
    /* On a loop device made without -P, partitions would outlive the attachment. */
    uint64_t scans = 1;
    kernel_read_number(&scans, "/sys/block/%s/loop/partscan", medium->drive.name);
    if (medium->fence.is_up)
        return table ? announce_own(medium, table, scans) : 0;
    TRY(visit_known_partitions(medium, true));
    if (!table || !scans)
        return 0;
    /* Some kernels are built without table parsers, and find nothing. */
    if (ioctl(medium->fd, BLKRRPART) == 0 && TRY(visit_known_partitions(medium, false)))
        return 0;
    FOR_EACH (partition, table)
        TRY(change_partition(medium, BLKPG_ADD_PARTITION, partition->number, partition->start,
                             partition->extended ? max_u64(table->sector_size, KIB) : partition->size));
    return 0;
}
