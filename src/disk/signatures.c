#include "bootshift/disk/signatures.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"

#include <blkid/blkid.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

struct search {
    const struct medium *medium;
    int fd;
    struct signatures *found;
};

static void release_probe(blkid_probe *probe)
{
    blkid_free_probe(*probe);
}

static int open_probe(const struct search *search, uint64_t start, uint64_t size, blkid_probe *probe)
{
    *probe = blkid_new_probe();
    if (!*probe || blkid_probe_set_device(*probe, search->fd, (blkid_loff_t)start, (blkid_loff_t)size) != 0)
        return fail("cannot probe %s", search->medium->path);
    blkid_probe_set_sectorsize(*probe, search->medium->sector_size);
    blkid_probe_set_superblocks_flags(*probe, BLKID_SUBLKS_MAGIC | BLKID_SUBLKS_TYPE | BLKID_SUBLKS_BADCSUM);
    blkid_probe_enable_partitions(*probe, 1);
    blkid_probe_set_partitions_flags(*probe, BLKID_PARTS_MAGIC | BLKID_PARTS_FORCE_GPT);
    return 0;
}

static bool take_signature(blkid_probe probe, uint64_t start, struct signature *out)
{
    const char *type, *offset;
    bool is_table = blkid_probe_lookup_value(probe, "TYPE", &type, NULL) != 0;
    *out = (struct signature){0};
    if ((is_table && blkid_probe_lookup_value(probe, "PTTYPE", &type, NULL) != 0) ||
        blkid_probe_lookup_value(probe, is_table ? "PTMAGIC_OFFSET" : "SBMAGIC_OFFSET", &offset, NULL) != 0 ||
        blkid_probe_lookup_value(probe, is_table ? "PTMAGIC" : "SBMAGIC", NULL, &out->size) != 0)
        return false;
    out->offset = start + strtoull(offset, NULL, 10);
    COPY_STRING(out->type, type);
    return true;
}

static int search_range(const struct search *search, uint64_t start, uint64_t size)
{
    AUTO(release_probe) blkid_probe probe = NULL;
    TRY(open_probe(search, start, size, &probe));
    int result;
    for (int rounds = 0; (result = blkid_do_probe(probe)) == 0; rounds++) {
        struct signature signature;
        if (rounds > SIGNATURE_LIMIT || search->found->count >= SIGNATURE_LIMIT)
            return refuse("%s has more than the limit of %d signatures", search->medium->path,
                          SIGNATURE_LIMIT);
        if (!take_signature(probe, start, &signature))
            continue;
        bool known = false;
        FOR_EACH (other, search->found)
            known |= other->offset == signature.offset;
        if (!known)
            *LIST_APPEND(search->found) = signature;
        /* A dry wipe hides it in memory, which uncovers the next: a backup GPT, a second FAT magic. */
        if (blkid_do_wipe(probe, 1) != 0)
            return fail("cannot probe %s", search->medium->path);
    }
    return result < 0 ? fail("cannot read the signatures of %s", search->medium->path) : 0;
}

static int search_disk_of_size(const struct search *search, uint64_t size)
{
    if (size > search->medium->size || size < 2 * (uint64_t)search->medium->sector_size)
        return 0;
    TRY(search_range(search, 0, size));
    AUTO(release_probe) blkid_probe probe = NULL;
    TRY(open_probe(search, 0, size, &probe));
    blkid_partlist list = blkid_probe_get_partitions(probe);
    for (int i = 0; list && i < blkid_partlist_numof_partitions(list); i++) {
        blkid_partition partition = blkid_partlist_get_partition(list, i);
        uint64_t start = (uint64_t)blkid_partition_get_start(partition) * 512;
        if (start < size && !blkid_partition_is_extended(partition))
            TRY(search_range(search, start,
                             min_u64((uint64_t)blkid_partition_get_size(partition) * 512, size - start)));
    }
    return 0;
}

int signatures_find(const struct medium *medium, struct signatures *out)
{
    uint64_t sector = medium->sector_size;
    if (medium->size < 2 * sector)
        return 0;
    AUTO_CLOSE int fd = TRY(medium_reopen(medium, O_RDONLY));
    const struct search search = {medium, fd, out};
    FOR_EACH (range, &medium->fence)
        TRY(search_range(&search, range->start, range->end - range->start));
    if (medium->fence.is_up)
        return 0;
    TRY(search_disk_of_size(&search, medium->size));

    /* libblkid seeks a backup GPT at the end only. After dd from a smaller disk, it is where that one ended.
     */
    AUTO_FREE uint8_t *first = xalloc((size_t)(2 * sector));
    TRY(medium_read(medium, first, (size_t)(2 * sector), 0));
    if (memcmp(first + sector, "EFI PART", 8) == 0)
        TRY(search_disk_of_size(&search, (get_le(first + sector + 32, 8) + 1) * sector));
    if (first[450] == 0xee)
        TRY(search_disk_of_size(&search, (get_le(first + 458, 4) + 1) * sector));
    return 0;
}

int signatures_find_in(const struct medium *medium, uint64_t start, uint64_t size, struct signatures *out)
{
    if (start >= medium->size || size == 0)
        return 0;
    AUTO_CLOSE int fd = TRY(medium_reopen(medium, O_RDONLY));
    return search_range(&(struct search){medium, fd, out}, start, min_u64(size, medium->size - start));
}

void signatures_free(struct signatures *signatures)
{
    free(signatures->items);
    *signatures = (struct signatures){0};
}
