#include "bootshift/disk/table.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/keys.h"
#include "bootshift/disk/plaintext.h"

#include <blkid/blkid.h>
#include <ctype.h>
#include <fcntl.h>
#include <libfdisk/libfdisk.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LOADER_AREA_END (64 * MIB)

#define GPT_ENTRY_SIZE 128

const char *table_kind_name(enum table_kind kind)
{
    return kind == TABLE_GPT ? "gpt" : kind == TABLE_MBR ? "mbr" : "none";
}

const struct partition *table_find(const struct table *table, unsigned number)
{
    FOR_EACH (partition, table)
        if (partition->number == number)
            return partition;
    return NULL;
}

bool partition_is_closed(const struct partition *partition)
{
    return partition && *partition->luks.uuid && !partition->luks.is_open;
}

bool partition_is_locked(const struct partition *partition)
{
    return partition_is_closed(partition) && !partition->luks.obstacle;
}

bool partition_is_loader(const struct table *table, const struct partition *partition)
{
    FOR_EACH (each, table)
        if (*each->fs.type && each->start <= partition->start)
            return false;
    return partition->start + partition->size <= LOADER_AREA_END;
}

static int compare_numbers(const void *a, const void *b)
{
    const struct partition *first = a, *second = b;
    return (first->number > second->number) - (first->number < second->number);
}

void table_join(struct table *table)
{
    table->count += table->kept_count;
    table->kept_count = 0;
    table->is_shared = false;
    qsort(table->items, table->count, sizeof(*table->items), compare_numbers);
}

struct table *table_joined(const struct table *table)
{
    struct table *whole = xalloc(sizeof(*whole));
    *whole = *table;
    table_join(whole);
    return whole;
}

bool partition_is_logical(const struct table *table, const struct partition *partition)
{
    return table->kind == TABLE_MBR && partition->number > 4;
}

uint64_t gpt_entries_size(const struct table *table)
{
    return round_up((uint64_t)table->gpt_entry_count * GPT_ENTRY_SIZE, table->sector_size);
}

uint64_t table_usable_start(const struct table *table)
{
    return table->kind == TABLE_GPT ? table->gpt_first_usable : table->sector_size;
}

uint64_t table_usable_end(const struct table *table)
{
    uint64_t end = round_down(table->disk_size, table->sector_size);
    uint64_t backup = table->kind == TABLE_GPT ? gpt_entries_size(table) + table->sector_size : 0;
    return end > backup ? end - backup : 0;
}

static void copy_lower(char *destination, size_t size, const char *source)
{
    copy_string(destination, size, source);
    for (; *destination; destination++)
        *destination = (char)tolower((unsigned char)*destination);
}

static void take_partition(struct fdisk_context *context, struct fdisk_partition *found, struct table *table)
{
    struct partition *partition = &table->items[table->count++];
    const struct fdisk_parttype *type = fdisk_partition_get_type(found);
    size_t index = fdisk_partition_get_partno(found);
    partition->number = (unsigned)index + 1;
    partition->start = fdisk_partition_get_start(found) * table->sector_size;
    partition->size = fdisk_partition_get_size(found) * table->sector_size;
    if (table->kind == TABLE_GPT) {
        copy_lower(partition->type, sizeof(partition->type), fdisk_parttype_get_string(type));
        copy_lower(partition->partuuid, sizeof(partition->partuuid), fdisk_partition_get_uuid(found));
        COPY_STRING(partition->name, fdisk_partition_get_name(found));
        fdisk_gpt_get_partition_attrs(context, index, &partition->attributes);
        partition->bootable = partition->attributes & 4;
    } else {
        snprintf(partition->type, sizeof(partition->type), "%02x", fdisk_parttype_get_code(type));
        snprintf(partition->partuuid, sizeof(partition->partuuid), "%.8s-%02x", table->id, partition->number);
        partition->bootable = fdisk_partition_is_bootable(found);
        partition->extended = fdisk_partition_is_container(found);
    }
}

static uint64_t label_number(struct fdisk_context *context, int id)
{
    struct fdisk_labelitem *item = fdisk_new_labelitem();
    uint64_t number = 0;
    if (item && fdisk_get_disklabel_item(context, id, item) == 0)
        fdisk_labelitem_get_data_u64(item, &number);
    fdisk_unref_labelitem(item);
    return number;
}

static int take_table(struct fdisk_context *context, const char *name, struct table *table)
{
    if (fdisk_is_labeltype(context, FDISK_DISKLABEL_GPT))
        table->kind = TABLE_GPT;
    else if (fdisk_is_labeltype(context, FDISK_DISKLABEL_DOS))
        table->kind = TABLE_MBR;
    else
        return 0;
    AUTO_FREE char *id = NULL;
    if (fdisk_get_disklabel_id(context, &id) == 0 && id)
        copy_lower(table->id, sizeof(table->id), starts_with(id, "0x") ? id + 2 : id);
    if (table->kind == TABLE_GPT) {
        table->gpt_first_usable = label_number(context, GPT_LABELITEM_FIRSTLBA) * table->sector_size;
        table->gpt_entries_start = label_number(context, GPT_LABELITEM_ENTRIESLBA) * table->sector_size;
        table->gpt_entry_count = (uint32_t)label_number(context, GPT_LABELITEM_ENTRIESALLOC);
        table->hybrid = fdisk_gpt_is_hybrid(context);
    }
    for (size_t index = 0; index < fdisk_get_npartitions(context); index++) {
        struct fdisk_partition *found = NULL;
        if (!fdisk_is_partition_used(context, index))
            continue;
        if (table->count == PARTITION_LIMIT)
            return refuse("%s has more than the limit of %d partitions", name, PARTITION_LIMIT);
        if (fdisk_get_partition(context, index, &found) != 0)
            return fail("cannot read partition %zu of %s", index + 1, name);
        take_partition(context, found, table);
        fdisk_unref_partition(found);
    }
    return 0;
}

int table_parse(int fd, const char *name, uint64_t size, uint32_t sector_size, struct table *out)
{
    memset(out, 0, sizeof(*out));
    out->disk_size = size;
    out->sector_size = sector_size;
    if (size < sector_size)
        return 0;
    TRY(read_exactly(fd, out->first_sector, sizeof(out->first_sector), 0, name));
    if (get_be(out->first_sector + 510, 2) != 0x55aa)
        return 0;
    struct fdisk_context *context = fdisk_new_context();
    int status = !context || fdisk_save_user_sector_size(context, sector_size, sector_size) != 0 ||
                         fdisk_assign_device_by_fd(context, fd, name, 1) != 0
                     ? fail("cannot read the partition table of %s", name)
                     : take_table(context, name, out);
    fdisk_unref_context(context);
    return status;
}

static int identify(int fd, const char *name, uint64_t start, uint64_t size, struct fs_identity *out)
{
    *out = (struct fs_identity){0};
    blkid_probe probe = blkid_new_probe();
    int result =
        !probe || blkid_probe_set_device(probe, fd, (blkid_loff_t)start, (blkid_loff_t)size) != 0 ? -1 : 0;
    if (result == 0) {
        blkid_probe_set_superblocks_flags(probe, BLKID_SUBLKS_TYPE | BLKID_SUBLKS_UUID | BLKID_SUBLKS_LABEL);
        result = blkid_do_safeprobe(probe);
        /* -2: an old signature lingers beside the real one. The likeliest is found first. */
        if (result == -2)
            result = blkid_do_probe(probe);
    }
    const char *value;
    if (result == 0 && blkid_probe_lookup_value(probe, "TYPE", &value, NULL) == 0)
        COPY_STRING(out->type, value);
    if (result == 0 && blkid_probe_lookup_value(probe, "UUID", &value, NULL) == 0)
        COPY_STRING(out->uuid, value);
    if (result == 0 && blkid_probe_lookup_value(probe, "LABEL", &value, NULL) == 0)
        COPY_STRING(out->label, value);
    blkid_free_probe(probe);
    return result < 0 ? fail("cannot read the filesystem at %s of %s", format_size(start).text, name) : 0;
}

int fs_identity_read(const struct medium *medium, uint64_t start, uint64_t size, struct fs_identity *out)
{
    *out = (struct fs_identity){0};
    if (start >= medium->size || size == 0)
        return 0;
    AUTO_CLOSE int fd = TRY(medium_reopen(medium, O_RDONLY));
    size = min_u64(size, medium->size - start);
    /* A careful probe also reads the end, which a dying card may have lost. */
    if (identify(fd, medium->path, start, size, out) == 0)
        return 0;
    return identify(fd, medium->path, start, min_u64(size, 128 * KIB), out);
}

uint64_t partition_header_size(const struct partition *partition)
{
    return partition->luks.is_open ? partition->luks.header_size : 0;
}

uint64_t partition_content_size(const struct partition *partition)
{
    return partition->size - partition_header_size(partition);
}

static int look_inside(const struct medium *medium, struct partition *partition)
{
    AUTO(plaintext_close) struct plaintext *plaintext = NULL;
    struct luks *luks = &partition->luks;
    struct fs_identity inside;
    dev_t mapping;
    if (luks->obstacle || (!TRY(plaintext_find_mapping(medium, partition->start, luks, &mapping)) &&
                           !TRY(key_recall(medium, partition->start, luks))))
        return 0;
    TRY(plaintext_open_once(medium, partition->start, partition->size, luks, &plaintext));
    TRY(fs_identity_read(plaintext_medium(plaintext), 0, partition->size, &inside));
    if (!*inside.type || ends_with(inside.type, "_member") || streq(inside.type, LUKS_TYPE)) {
        luks->obstacle = streq(inside.type, "LVM2_member") ? "holds LVM" : "holds no filesystem";
        return 0;
    }
    partition->fs = inside;
    luks->is_open = true;
    return 0;
}

int partition_identify(const struct medium *medium, struct partition *partition, bool looks_inside)
{
    partition->luks = (struct luks){0};
    TRY(fs_identity_read(medium, partition->start, partition->size, &partition->fs));
    if (!looks_inside || !streq(partition->fs.type, LUKS_TYPE))
        return 0;
    /* It then stays locked. partition_unlock() says why, to whoever needs it open. */
    struct error earlier = *error_last();
    if (luks_read(medium, partition->start, partition->size, &partition->luks) == 0)
        look_inside(medium, partition);
    *error_last() = earlier;
    return 0;
}

int partition_unlock(const struct medium *medium, struct partition *partition, bool may_ask)
{
    AUTO_FREE char *name = xformat("partition %u of %s", partition->number, medium->path);
    dev_t mapping = 0;
    if (partition->luks.obstacle)
        return 0;
    TRY(plaintext_find_mapping(medium, partition->start, &partition->luks, &mapping));
    if (!TRY(key_obtain(medium, partition->start, &partition->luks, mapping, may_ask ? name : NULL)))
        return 0;
    return partition->luks.is_open ? 0 : look_inside(medium, partition);
}

int table_read_entries(const struct medium *medium, struct table *out)
{
    if (medium->fd < 0)
        return table_parse(-1, medium->path, 0, medium->sector_size, out);
    AUTO_CLOSE int fd = TRY(medium_reopen(medium, O_RDONLY));
    return table_parse(fd, medium->path, medium->size, medium->sector_size, out);
}

int table_read_whole(const struct medium *medium, struct table *out)
{
    TRY(table_read_entries(medium, out));
    FOR_EACH (partition, out)
        if (!partition->extended)
            TRY(partition_identify(medium, partition, true));
    return 0;
}
