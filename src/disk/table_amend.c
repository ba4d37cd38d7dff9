#include "bootshift/disk/table_amend.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <uuid/uuid.h>
#include <zlib.h>

#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/memory.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/table_write.h"

#define MBR_ENTRIES 446
#define MBR_ENTRY_SIZE 16
#define GPT_ENTRY_SIZE 128
#define GPT_NAME_LENGTH 36

/* The fields of a GPT's header. */
enum {
    AT_HEADER_SIZE = 12,
    AT_CHECKSUM = 16,
    AT_OWN_SECTOR = 24,
    AT_OTHER_SECTOR = 32,
    AT_LAST_USABLE = 48,
    AT_ENTRIES = 72,
    AT_ENTRY_SIZE = 84,
    AT_ENTRIES_CHECKSUM = 88,
    AT_HOME =
        504, /* ours, in the unused rest: where the entries belong, while it names those of the backup */
};

struct amendment {
    struct medium disk; /* borrowed, and without its fence */
    const struct table *found, *wanted;
};

static bool is_kept(const struct table *table, unsigned number)
{
    FOR_EACH_KEPT(kept, table)
    if (kept->number == number)
        return true;
    return false;
}

static int write_sectors(const struct amendment *self, const void *data, size_t size, uint64_t offset)
{
    FOR_EACH (partition, self->found)
        if (!partition->extended && offset < partition->start + partition->size &&
            partition->start < offset + size)
            return fail("the table of %s would reach into partition %u", self->disk.path, partition->number);
    return medium_write_checked(&self->disk, data, size, offset);
}

/* Its start counts from the sector that holds it. Cylinders are given as "too many to tell". */
static void format_mbr_entry(const struct partition *partition, uint64_t base, uint32_t sector,
                             uint8_t *entry)
{
    entry[0] = partition->bootable ? 0x80 : 0;
    put_be(entry + 1, 3, 0xfeffff);
    entry[4] = (uint8_t)strtoul(partition->type, NULL, 16);
    put_be(entry + 5, 3, 0xfeffff);
    put_le(entry + 8, 4, (partition->start - base) / sector);
    put_le(entry + 12, 4, partition->size / sector);
}

static int amend_logical(const struct amendment *self, const struct partition *partition)
{
    const struct partition *before = table_find(self->found, partition->number);
    uint32_t sector = self->found->sector_size;
    AUTO(patches_free) struct patches records = {0};
    AUTO_CLOSE int fd = TRY(medium_reopen(&self->disk, O_RDONLY));
    TRY(table_take_sectors(fd, self->disk.path, self->found, &records));
    FOR_EACH (record, &records) {
        uint8_t *entry = (uint8_t *)record->bytes.data + MBR_ENTRIES;
        if (!before || !record->offset || record->offset + get_le(entry + 8, 4) * sector != before->start)
            continue;
        format_mbr_entry(partition, record->offset, sector, entry);
        return write_sectors(self, record->bytes.data, record->bytes.size, record->offset);
    }
    return fail("the record of partition %u of %s cannot be found", partition->number, self->disk.path);
}

static int amend_mbr(const struct amendment *self)
{
    uint8_t first[sizeof(self->found->first_sector)];
    memcpy(first, self->found->first_sector, sizeof(first));
    FOR_EACH (partition, self->wanted)
        if (partition_is_logical(self->wanted, partition))
            return amend_logical(self, partition);
    for (unsigned number = 1; number <= 4; number++) {
        uint8_t *entry = first + MBR_ENTRIES + (size_t)(number - 1) * MBR_ENTRY_SIZE;
        if (table_find(self->wanted, number))
            format_mbr_entry(table_find(self->wanted, number), 0, self->found->sector_size, entry);
        else if (!is_kept(self->wanted, number))
            memset(entry, 0, MBR_ENTRY_SIZE);
    }
    return write_sectors(self, first, sizeof(first), 0);
}

static void format_guid(const char *text, uint8_t *out)
{
    uuid_t bytes = {0};
    uuid_parse(text, bytes);
    memcpy(out, bytes, sizeof(bytes));
    put_le(out, 4, get_be(bytes, 4));
    put_le(out + 4, 2, get_be(bytes + 4, 2));
    put_le(out + 6, 2, get_be(bytes + 6, 2));
}

/* The name is one that bootshift made up, and so is ASCII, or else the one that the entry has. */
static void format_gpt_entry(const struct amendment *self, const struct partition *partition, uint8_t *entry)
{
    const struct partition *before = table_find(self->found, partition->number);
    uint32_t sector = self->found->sector_size;
    format_guid(partition->type, entry);
    format_guid(partition->partuuid, entry + 16);
    put_le(entry + 32, 8, partition->start / sector);
    put_le(entry + 40, 8, (partition->start + partition->size) / sector - 1);
    put_le(entry + 48, 8, partition->attributes);
    for (size_t i = 0; i < GPT_NAME_LENGTH && !(before && streq(before->name, partition->name)); i++)
        put_le(entry + 56 + 2 * i, 2, i < strlen(partition->name) ? (uint8_t)partition->name[i] : 0);
}

static uint32_t header_checksum(uint8_t *header)
{
    uint64_t stored = get_le(header + AT_CHECKSUM, 4);
    put_le(header + AT_CHECKSUM, 4, 0);
    uint32_t checksum = (uint32_t)crc32(0, header, (uInt)get_le(header + AT_HEADER_SIZE, 4));
    put_le(header + AT_CHECKSUM, 4, stored);
    return checksum;
}

static uint32_t entries_checksum(const struct table *table, const uint8_t *entries)
{
    return (uint32_t)crc32(0, entries, table->gpt_entry_count * GPT_ENTRY_SIZE);
}

static int read_primary(const struct medium *medium, const struct table *table, uint8_t *header,
                        uint8_t *entries)
{
    TRY(medium_read(medium, header, table->sector_size, table->sector_size));
    if (memcmp(header, "EFI PART", 8) == 0 && get_le(header + AT_HEADER_SIZE, 4) <= AT_HOME &&
        header_checksum(header) == get_le(header + AT_CHECKSUM, 4)) {
        if (get_le(header + AT_ENTRY_SIZE, 4) != GPT_ENTRY_SIZE)
            return refuse("the GPT of %s has entries of an unusual size", medium->path);
        TRY(medium_read(medium, entries, (size_t)gpt_entries_size(table), table->gpt_entries_start));
        if (entries_checksum(table, entries) == get_le(header + AT_ENTRIES_CHECKSUM, 4))
            return 0;
    }
    return with_remedy(refuse("the primary GPT of %s is damaged", medium->path),
                       "Mend it from its backup: sudo sfdisk --relocate gpt-bak-std %s", medium->path);
}

/* All three are sectors' numbers. */
static int write_header(const struct amendment *self, uint8_t *header, uint64_t own, uint64_t entries,
                        uint64_t home)
{
    uint32_t sector = self->found->sector_size;
    if (own != get_le(header + AT_OWN_SECTOR, 8))
        put_le(header + AT_OTHER_SECTOR, 8, get_le(header + AT_OWN_SECTOR, 8));
    put_le(header + AT_OWN_SECTOR, 8, own);
    put_le(header + AT_ENTRIES, 8, entries);
    put_le(header + AT_HOME, 8, home);
    put_le(header + AT_CHECKSUM, 4, header_checksum(header));
    return write_sectors(self, header, sector, own * sector);
}

/* At that place, and then the header that names them. */
static int write_copy(const struct amendment *self, uint8_t *header, uint64_t own, const uint8_t *entries,
                      uint64_t place)
{
    TRY(write_sectors(self, entries, (size_t)gpt_entries_size(self->found),
                      place * self->found->sector_size));
    return write_header(self, header, own, place, 0);
}

/*
 * Linux finds no partition at all if the primary header and its entries disagree, and the two cannot be
 * written at one stroke. So the backup is written first, and the primary header names the backup's entries
 * while its own are replaced.
 */
static int amend_gpt(const struct amendment *self)
{
    const struct table *found = self->found;
    uint32_t sector = found->sector_size;
    uint64_t backup = table_usable_end(found) / sector, last = found->disk_size / sector - 1;
    AUTO_FREE uint8_t *header = xalloc(sector);
    AUTO_FREE uint8_t *entries = xalloc((size_t)gpt_entries_size(found));
    TRY(read_primary(&self->disk, found, header, entries));
    uint64_t home = found->gpt_entries_start / sector;
    if (found->gpt_entries_start >= found->gpt_first_usable) {
        home = max_u64(get_le(header + AT_HOME, 8), 2);
        TRY(write_copy(self, header, 1, entries, home));
    }
    FOR_EACH (partition, found)
        if (!is_kept(self->wanted, partition->number) && !table_find(self->wanted, partition->number))
            memset(entries + (size_t)(partition->number - 1) * GPT_ENTRY_SIZE, 0, GPT_ENTRY_SIZE);
    FOR_EACH (partition, self->wanted)
        format_gpt_entry(self, partition, entries + (size_t)(partition->number - 1) * GPT_ENTRY_SIZE);
    put_le(header + AT_LAST_USABLE, 8, backup - 1);
    put_le(header + AT_ENTRIES_CHECKSUM, 4, entries_checksum(found, entries));
    TRY(write_copy(self, header, last, entries, backup));
    TRY(write_header(self, header, 1, backup, home));
    return write_copy(self, header, 1, entries, home);
}

int table_check_amendable(const struct medium *medium, const struct table *table)
{
    AUTO(notes_free) struct notes faults = {0};
    table_check_geometry(table, &faults);
    FOR_EACH_KEPT(kept, table)
    if (kept->start + kept->size > table_usable_end(table))
        note_add(&faults, NOTE_FAULT, "partition-bounds", "partition %u leaves no room for the backup GPT",
                 kept->number);
    if (faults.count)
        return with_remedy(refuse("%s: %s", medium->path, faults.items[0].text),
                           "Mend its table first: sudo fdisk %s", medium->path);
    if (table->kind != TABLE_GPT)
        return 0;
    AUTO_FREE uint8_t *header = xalloc(table->sector_size);
    AUTO_FREE uint8_t *entries = xalloc((size_t)gpt_entries_size(table));
    return read_primary(medium, table, header, entries);
}

/* The drive is in use, so its owner may have changed the table since the plan was made. */
static bool is_as_planned(const struct medium *medium, const struct table *found, const struct table *wanted)
{
    AUTO_FREE struct table *now = table_joined(found);
    AUTO_FREE struct table *kept = table_joined(wanted);
    now->count = kept->count = 0;
    FOR_EACH_KEPT(partition, wanted)
    kept->items[kept->count++] = *partition;
    FOR_EACH (partition, found) {
        bool is_own = false;
        FOR_EACH (range, &medium->fence)
            is_own |= range->start == partition->start && range->end == partition->start + partition->size;
        if (!is_own)
            now->items[now->count++] = *partition;
    }
    AUTO_FREE char *difference = table_difference(now, kept);
    return !difference;
}

int table_amend(const struct medium *medium, const struct table *wanted)
{
    AUTO_FREE struct table *found = xalloc(sizeof(*found));
    struct amendment amendment = {*medium, found, wanted};
    amendment.disk.fence = (struct fence){0};
    TRY(table_read_whole(medium, found));
    if (!is_as_planned(medium, found, wanted))
        return with_remedy(fail("another program has changed the partitions of %s", medium->path),
                           "Run the same command again.");
    return found->kind == TABLE_GPT ? amend_gpt(&amendment) : amend_mbr(&amendment);
}
