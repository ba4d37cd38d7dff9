#include "bootshift/disk/unfinished.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/table_write.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/*
 * One line of text where the boot code would be, in one of three versions:
 * "bootshift-unfinished 1 clone|update SOURCE-ID SEED"
 * "bootshift-unfinished 2 update SOURCE-ID SEED inside|beside LOG-SLOT LOG-HASH"
 * "bootshift-unfinished 3 update SOURCE-ID SEED inside|beside LOG-SLOT LOG-HASH PLACE ROOT-UUID"
 */
#define MAGIC "bootshift-unfinished "
#define TEXT_ROOM 440

static const uint64_t superblock_places[] = {0, 1024, 65536};

bool unfinished_may_lie_at(uint64_t offset)
{
    for (size_t i = 0; i < COUNT_OF(superblock_places); i++)
        if (offset == superblock_places[i])
            return true;
    return false;
}

static int read_at(const struct medium *medium, uint64_t place, struct unfinished *out)
{
    char sector[512];
    if (medium->fd < 0 || medium->size < place + sizeof(sector))
        return 0;
    TRY(medium_read(medium, sector, sizeof(sector), place));
    sector[TEXT_ROOM] = '\0';
    /* With the table's signature back, another program has partitioned the disk and kept the "boot code". */
    if (!starts_with(sector, MAGIC) || get_be(sector + 510, 2) == 0x55aa)
        return 0;
    AUTO(strings_free) struct strings words = {0};
    strings_split(&words, sector + strlen(MAGIC), " \n");
    bool is_inside = words.count == 9 && streq(words.items[0], "3");
    bool has_log = is_inside || (words.count == 7 && streq(words.items[0], "2"));
    if ((!has_log && (words.count != 4 || !streq(words.items[0], "1"))) ||
        place != (is_inside ? strtoull(words.items[7], NULL, 16) : 0))
        return 0;
    *out = (struct unfinished){.is_update = streq(words.items[1], "update"),
                               .seed = strtoull(words.items[3], NULL, 16),
                               .has_log = has_log,
                               .log_is_beside = has_log && streq(words.items[4], "beside")};
    COPY_STRING(out->source_id, words.items[2]);
    if (has_log)
        out->log = (struct redo_link){strtoull(words.items[5], NULL, 16), strtoull(words.items[6], NULL, 16)};
    out->place = place;
    COPY_STRING(out->root_uuid, is_inside ? words.items[8] : "");
    return 1;
}

bool unfinished_read_inside(const struct medium *medium, const struct partition *partition,
                            struct unfinished *out)
{
    for (size_t i = 0; i < COUNT_OF(superblock_places); i++)
        if (read_at(medium, partition->start + superblock_places[i], out) > 0)
            return true;
    return false;
}

int unfinished_read(const struct medium *medium, struct unfinished *out)
{
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    if (TRY(read_at(medium, 0, out)))
        return 1;
    /* A table that cannot be read is named by whatever needs it. */
    if (table_read_entries(medium, table) == 0)
        FOR_EACH (partition, table)
            if (unfinished_read_inside(medium, partition, out))
                return 1;
    return 0;
}

int unfinished_write(const struct medium *medium, const struct unfinished *mark)
{
    char sector[512] = {0};
    uint64_t place = medium->mark_place;
    if (mark->is_update && !place)
        TRY(medium_read(medium, sector + TEXT_ROOM, 510 - TEXT_ROOM, TEXT_ROOM));
    AUTO_FREE char *log = xformat(" %s %" PRIx64 " %016" PRIx64, mark->log_is_beside ? "beside" : "inside",
                                  mark->log.slot, mark->log.hash);
    AUTO_FREE char *inside = xformat(" %" PRIx64 " %s", place, mark->root_uuid);
    snprintf(sector, TEXT_ROOM, MAGIC "%d %s %s %016" PRIx64 "%s%s\n",
             place           ? 3
             : mark->has_log ? 2
                             : 1,
             mark->is_update ? "update" : "clone", mark->source_id, mark->seed, mark->has_log ? log : "",
             place ? inside : "");
    return medium_write_checked(medium, sector, sizeof(sector), place);
}

/* Lays the sectors that `guess` says belong to the table over the file in memory, and parses that. */
static int parse_shadow(const struct medium *medium, int shadow, const struct table *guess, struct table *out)
{
    AUTO_CLOSE int fd = TRY(medium_reopen(medium, O_RDONLY));
    AUTO(patches_free) struct patches sectors = {0};
    TRY(table_take_sectors(fd, medium->path, guess, &sectors));
    put_be(sectors.items[0].bytes.data + 510, 2, 0x55aa);
    FOR_EACH (patch, &sectors)
        TRY(write_exactly(shadow, patch->bytes.data, patch->bytes.size, patch->offset, "the table"));
    return table_parse(shadow, medium->path, medium->size, medium->sector_size, out);
}

int unfinished_read_table(const struct medium *medium, struct table *out)
{
    AUTO_CLOSE int shadow = memfd_create("table", MFD_CLOEXEC);
    if (shadow < 0 || ftruncate(shadow, (off_t)medium->size) < 0)
        return fail_errno("cannot rebuild the partition table in memory");
    uint8_t header[92];
    TRY(medium_read(medium, header, sizeof(header), medium->sector_size));
    AUTO_FREE struct table *guess = xalloc(sizeof(*guess));
    *guess = (struct table){.kind = TABLE_MBR, .disk_size = medium->size, .sector_size = medium->sector_size};
    if (memcmp(header, "EFI PART", 8) == 0) {
        guess->kind = TABLE_GPT;
        guess->gpt_entries_start = get_le(header + 72, 8) * medium->sector_size;
        guess->gpt_entry_count = (uint32_t)min_u64(get_le(header + 80, 4), 4096);
    }
    /* The first pass finds the extended partition, and the second the records inside it. */
    TRY(parse_shadow(medium, shadow, guess, out));
    *guess = *out;
    TRY(parse_shadow(medium, shadow, guess, out));
    FOR_EACH (partition, out)
        if (!partition->extended)
            TRY(partition_identify(medium, partition, true));
    return 0;
}
