#include "bootshift/fs/damage.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/packed.h"
#include "bootshift/disk/unfinished.h"
#include "fs/backups.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define GPT_TAIL (128 * KIB) /* the backup header, and up to a thousand entries */
#define VIEW_BLOCK 4096

static void add_clause(struct damage *damage, const char *format, ...) PRINTF(2);
static void add_clause(struct damage *damage, const char *format, ...)
{
    text_add_string(&damage->words, damage->words.size ? "; " : "");
    TEXT_ADD_ARGUMENTS(&damage->words, format);
}

/* Sector by sector, with zeros for those that cannot be read. */
static void read_what_is_left(const struct medium *medium, char *data, size_t size, uint64_t offset)
{
    if (medium_read(medium, data, size, offset) == 0)
        return;
    for (size_t at = 0; at < size; at += medium->sector_size) {
        size_t part = (size_t)min_u64(medium->sector_size, size - at);
        if (medium_read(medium, data + at, part, offset + at) < 0)
            memset(data + at, 0, part);
    }
}

/* libfdisk falls back on the backup by itself, once a protective MBR says that this is a GPT. */
static bool find_backup_gpt(const struct medium *medium, struct table *table, struct patches *mends)
{
    uint64_t sector = medium->sector_size, end = round_down(medium->size, sector);
    AUTO_FREE char *head = xalloc((size_t)(2 * sector));
    AUTO_FREE char *tail = xalloc_aligned(GPT_TAIL);
    if (end < 2 * GPT_TAIL || medium_read(medium, tail, (size_t)sector, end - sector) < 0 ||
        memcmp(tail, "EFI PART", 8) != 0)
        return false;
    read_what_is_left(medium, tail, GPT_TAIL, end - GPT_TAIL);
    put_le(head + 450, 1, 0xee);
    put_le(head + 454, 4, 1);
    put_le(head + 458, 4, min_u64(end / sector - 1, UINT32_MAX));
    put_be(head + 510, 2, 0x55aa);
    AUTO_CLOSE int fd = memfd_create("table", MFD_CLOEXEC);
    if (fd < 0 || write_exactly(fd, head, (size_t)sector, 0, "memory") < 0 ||
        write_exactly(fd, tail, GPT_TAIL, end - GPT_TAIL, "memory") < 0 ||
        table_parse(fd, medium->path, end, medium->sector_size, table) < 0 || table->kind != TABLE_GPT ||
        !table->count)
        return false;
    mend_add(mends, &(struct region){medium, 0, end}, 0, head, (size_t)(2 * sector));
    return true;
}

/* Returns whether there is a table to go on with. */
static bool find_lost_table(const struct medium *medium, struct table *table, struct damage *damage)
{
    struct unfinished mark;
    struct fs_identity found;
    if (unfinished_read(medium, &mark) > 0 ||
        (fs_identity_read(medium, 0, medium->size, &found) == 0 && *found.type))
        return false;
    if (find_backup_gpt(medium, table, &damage->mends)) {
        add_clause(damage, "it has lost its partition table, but the backup GPT is whole");
        return damage->lost_table = true;
    }
    for (uint64_t start = MIB; start <= 32 * MIB && !damage->lost_table; start *= 2)
        if (fs_identity_read(medium, start, medium->size, &found) == 0 && *found.type) {
            add_clause(damage, "it has lost its partition table, but still holds a filesystem (%s)",
                       found.type);
            damage->lost_table = true;
        }
    return false;
}

static void find_lost_superblock(const struct medium *medium, const struct partition *partition,
                                 struct damage *damage)
{
    static const struct {
        backup_finder *find;
        const char *name;
    } kinds[] = {{fat_find_backup, "FAT"}, {ext_find_backup, "ext"}, {btrfs_find_backup, "btrfs"}};
    struct region region = region_of(medium, partition);
    struct fs_identity found;
    if (partition->extended ||
        (fs_identity_read(medium, region.start, region.size, &found) == 0 && *found.type))
        return;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].find(&region, &damage->mends)) {
            add_clause(damage, "partition %u has lost the superblock of its %s filesystem, but has a backup",
                       partition->number, kinds[i].name);
            damage->lost_boot_partition |= kinds[i].find == fat_find_backup;
            return;
        }
}

bool damage_find(const struct medium *medium, struct damage *out)
{
    if (medium->fd < 0)
        return false;
    struct error earlier = *error_last();
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    bool has_table = table_read_entries(medium, table) == 0 && table->kind != TABLE_NONE;
    if (has_table || find_lost_table(medium, table, out))
        FOR_EACH (partition, table)
            find_lost_superblock(medium, partition, out);
    *error_last() = earlier;
    return out->words.size > 0;
}

bool damage_is_ruled_out(const struct table *table)
{
    FOR_EACH (partition, table)
        if (!partition->extended && !*partition->fs.type)
            return false;
    return table->count && !table->kept_count;
}

void damage_free(struct damage *damage)
{
    text_free(&damage->words);
    patches_free(&damage->mends);
}

static char *remedy_for(const struct medium *medium, const struct damage *damage)
{
    if (!damage->mends.count)
        return xstrdup("No backup of the table was found. Copy the disk with ddrescue, and let testdisk "
                       "rebuild the table on that copy.");
    return xformat(
        "Make a mended copy, which leaves this disk as it is: sudo bootshift clone --rescue %s TARGET",
        medium->path);
}

int damage_refusal(const struct medium *medium, const struct damage *damage)
{
    AUTO_FREE char *remedy = remedy_for(medium, damage);
    return with_remedy(refuse("%s is damaged: %s", medium->path, damage->words.data), "%s", remedy);
}

void damage_note(const struct medium *medium, const struct damage *damage, enum note_level level,
                 struct notes *notes)
{
    AUTO_FREE char *remedy = remedy_for(medium, damage);
    note_set_remedy(
        note_add(notes, level, "disk-damaged", "%s is damaged: %s.", medium->path, damage->words.data), "%s",
        remedy);
}

int damage_refuse(const struct medium *medium)
{
    AUTO(damage_free) struct damage damage = {0};
    return damage_find(medium, &damage) ? damage_refusal(medium, &damage) : packed_refuse_misnamed(medium);
}

char *damage_describe(const struct medium *medium, const struct table *table, const char *content)
{
    AUTO(damage_free) struct damage damage = {0};
    if (damage_is_ruled_out(table) || !damage_find(medium, &damage))
        return xstrdup(content);
    return damage.lost_table ? xformat("damaged data: %s", damage.words.data)
                             : xformat("%s. It is damaged: %s", content, damage.words.data);
}

/* In whole blocks: for a part of one, the view would read the rest, which may be the bad sector. */
static int apply(const struct medium *medium, const struct patch *mend, const struct medium *view)
{
    uint64_t start = round_down(mend->offset, VIEW_BLOCK);
    size_t size =
        (size_t)(min_u64(round_up(mend->offset + mend->bytes.size, VIEW_BLOCK), view->size) - start);
    AUTO_FREE char *blocks = xalloc_aligned(size);
    if (mend->offset + mend->bytes.size > view->size)
        return refuse("a filesystem of %s reaches past its end", medium->path);
    if (medium_read(view, blocks, size, start) < 0)
        read_what_is_left(medium, blocks, size, start);
    memcpy(blocks + (mend->offset - start), mend->bytes.data, mend->bytes.size);
    /* medium_write() would take it for a write to a disk. */
    return write_exactly(view->fd, blocks, size, start, medium->path);
}

int damage_open_mended(const struct medium *medium, const struct damage *damage, struct view *out)
{
    TRY(view_open_throwaway(medium, out));
    FOR_EACH (mend, &damage->mends)
        TRY(apply(medium, mend, &out->medium));
    out->medium.writable = out->medium.is_throwaway = false;
    /* The first sector then comes from memory, and the last is the backup GPT's. */
    if (damage->lost_table)
        out->medium.sound_sector = round_down(medium->size, medium->sector_size) - medium->sector_size;
    return 0;
}
