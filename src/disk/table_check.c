/* libfdisk mends a broken GPT copy in memory and lets MBR partitions pass the disk's end, so this looks
 * itself. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/table.h"

#include <string.h>
#include <zlib.h>

#define ENTRIES_LIMIT (4 * MIB)

static bool contains(const struct partition *outer, const struct partition *inner)
{
    return inner->start > outer->start && inner->start + inner->size <= outer->start + outer->size;
}

void table_check_geometry(const struct table *split, struct notes *notes)
{
    AUTO_FREE struct table *table = table_joined(split);
    FOR_EACH (one, table) {
        if (table->kind == TABLE_MBR && streq(one->type, "ee")) {
            note_add(notes, NOTE_FAULT, "gpt-damaged",
                     "both copies of the GPT are damaged, or the disk is shorter than the GPT says");
            continue;
        }
        /* The end of the disk, not of the usable area: a GPT's backup may be missing from a trimmed image. */
        if (one->start < table_usable_start(table) || one->start > table->disk_size ||
            one->size > table->disk_size - one->start)
            note_add(notes, NOTE_FAULT, "partition-bounds",
                     "partition %u lies outside the disk's usable area", one->number);
        bool nested = false;
        FOR_EACH (other, table) {
            bool holds_one = other->extended && partition_is_logical(table, one) && contains(other, one);
            nested |= holds_one;
            if (other < one && !holds_one && one->start < other->start + other->size &&
                other->start < one->start + one->size)
                note_add(notes, NOTE_FAULT, "partition-overlap", "partitions %u and %u overlap",
                         other->number, one->number);
        }
        if (partition_is_logical(table, one) && !nested)
            note_add(notes, NOTE_FAULT, "partition-bounds",
                     "logical partition %u lies outside the extended one", one->number);
    }
}

struct gpt_copy {
    bool sound;
    uint64_t other_sector;
    uint8_t shared[48]; /* the usable area, the disk's GUID, and the entries' count, size and checksum */
};

static int read_gpt_copy(const struct medium *medium, uint64_t sector, struct gpt_copy *out)
{
    uint64_t sectors = medium->size / medium->sector_size;
    AUTO_FREE uint8_t *header = xalloc(medium->sector_size);
    *out = (struct gpt_copy){0};
    if (sector >= sectors)
        return 0;
    TRY(medium_read(medium, header, medium->sector_size, sector * medium->sector_size));
    uint64_t header_size = get_le(header + 12, 4), checksum = get_le(header + 16, 4);
    uint64_t entries_sector = get_le(header + 72, 8),
             entries_size = get_le(header + 80, 4) * get_le(header + 84, 4);
    put_le(header + 16, 4, 0);
    if (memcmp(header, "EFI PART", 8) != 0 || header_size < 92 || header_size > medium->sector_size ||
        crc32(0, header, (uInt)header_size) != checksum || get_le(header + 24, 8) != sector ||
        entries_size > ENTRIES_LIMIT || entries_sector >= sectors ||
        entries_sector * medium->sector_size + entries_size > medium->size)
        return 0;
    AUTO_FREE uint8_t *entries = xalloc((size_t)entries_size);
    TRY(medium_read(medium, entries, (size_t)entries_size, entries_sector * medium->sector_size));
    out->sound = crc32(0, entries, (uInt)entries_size) == get_le(header + 88, 4);
    out->other_sector = get_le(header + 32, 8);
    memcpy(out->shared, header + 40, 32);
    memcpy(out->shared + 32, header + 80, 12);
    return 0;
}

int table_check(const struct medium *medium, const struct table *table, struct notes *notes)
{
    table_check_geometry(table, notes);
    if (table->kind != TABLE_GPT)
        return 0;
    uint64_t last = medium->size / medium->sector_size - 1;
    struct gpt_copy primary, backup;
    TRY(read_gpt_copy(medium, 1, &primary));
    TRY(read_gpt_copy(medium, primary.sound ? primary.other_sector : last, &backup));
    if (!primary.sound || !backup.sound)
        note_set_remedy(note_add(notes, NOTE_FAULT, "gpt-damaged", "the %s GPT of %s is damaged",
                                 primary.sound ? "backup" : "primary", medium->path),
                        "Writing the table again with fdisk mends it from the other copy.");
    else if (memcmp(primary.shared, backup.shared, sizeof(primary.shared)) != 0)
        note_add(notes, NOTE_FAULT, "gpt-damaged", "the two copies of the GPT of %s differ", medium->path);
    else if (primary.other_sector != last)
        note_add(notes, NOTE_INFO, "gpt-backup-misplaced", "the backup GPT of %s is not at the disk's end",
                 medium->path);
    return 0;
}
