/* libfdisk writes the table into a sparse file in memory. There it cannot harm a loader, or obey a bridge's
 * bogus I/O size. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/table_write.h"

#include <inttypes.h>
#include <libfdisk/libfdisk.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#define MBR_ENTRIES 446
#define LOGICAL_LIMIT 256

void patches_free(struct patches *patches)
{
    FOR_EACH (patch, patches)
        text_free(&patch->bytes);
    free(patches->items);
    *patches = (struct patches){0};
}

void table_add_own_sectors(const struct table *table, struct extents *out)
{
    extents_add(out, 0, 512);
    if (table->kind != TABLE_GPT)
        return;
    extents_add(out, table->sector_size, table->sector_size);
    extents_add(out, table->gpt_entries_start, gpt_entries_size(table));
    extents_add(out, table_usable_end(table), gpt_entries_size(table) + table->sector_size);
}

static int take_sectors(int fd, const char *name, uint64_t offset, uint64_t size, struct patches *out)
{
    AUTO_FREE char *bytes = xalloc((size_t)size);
    TRY(read_exactly(fd, bytes, (size_t)size, offset, name));
    struct patch *patch = LIST_APPEND(out);
    patch->offset = offset;
    text_add(&patch->bytes, bytes, (size_t)size);
    return 0;
}

/* Each logical partition has a record of its own, which points to the next. */
static int take_logical_records(int fd, const char *name, uint64_t first, uint32_t sector_size,
                                struct patches *out)
{
    uint64_t next = 0;
    for (int count = 0; count == 0 || (next && count < LOGICAL_LIMIT); count++) {
        TRY(take_sectors(fd, name, first + next * sector_size, sector_size, out));
        const uint8_t *record = (const uint8_t *)out->items[out->count - 1].bytes.data;
        next = 0;
        for (const uint8_t *entry = record + MBR_ENTRIES; entry < record + 510; entry += 16)
            if (entry[4] == 0x05 || entry[4] == 0x0f || entry[4] == 0x85)
                next = get_le(entry + 8, 4);
    }
    return 0;
}

int table_take_sectors(int fd, const char *name, const struct table *table, struct patches *out)
{
    uint32_t sector = table->sector_size;
    TRY(take_sectors(fd, name, 0, 512, out));
    if (table->kind == TABLE_GPT) {
        TRY(take_sectors(fd, name, sector, sector, out));
        TRY(take_sectors(fd, name, table->gpt_entries_start, gpt_entries_size(table), out));
        TRY(take_sectors(fd, name, table_usable_end(table), gpt_entries_size(table) + sector, out));
    }
    FOR_EACH (partition, table)
        if (partition->extended)
            TRY(take_logical_records(fd, name, partition->start, sector, out));
    return 0;
}

static int keep_complaint(struct fdisk_context *context, struct fdisk_ask *ask, void *complaint)
{
    (void)context;
    if (fdisk_ask_get_type(ask) == FDISK_ASKTYPE_WARNX)
        text_format(complaint, ": %s", fdisk_ask_print_get_mesg(ask));
    return fdisk_ask_get_type(ask) == FDISK_ASKTYPE_WARNX || fdisk_ask_get_type(ask) == FDISK_ASKTYPE_INFO
               ? 0
               : -1;
}

static bool create_label(struct fdisk_context *context, const struct table *table)
{
    bool gpt = table->kind == TABLE_GPT;
    AUTO_FREE char *id = xformat("%s%s", gpt ? "" : "0x", table->id);
    AUTO_FREE char *first = xformat("%" PRIu64, table->gpt_first_usable / table->sector_size);
    AUTO_FREE char *length = xformat("%" PRIu32, table->gpt_entry_count);
    struct fdisk_script *script = fdisk_new_script(context);
    bool done = script && fdisk_script_set_header(script, "label", gpt ? "gpt" : "dos") == 0 &&
                fdisk_script_set_header(script, "label-id", id) == 0 &&
                (!gpt || fdisk_script_set_header(script, "table-length", length) == 0) &&
                (!gpt || fdisk_script_set_header(script, "first-lba", first) == 0) &&
                fdisk_apply_script_headers(context, script) == 0;
    fdisk_set_script(context, NULL); /* each holds the other */
    fdisk_unref_script(script);
    return done;
}

static bool add_partition(struct fdisk_context *context, const struct table *table,
                          const struct partition *planned)
{
    bool gpt = table->kind == TABLE_GPT;
    struct fdisk_label *label = fdisk_get_label(context, NULL);
    struct fdisk_parttype *type =
        gpt ? fdisk_label_get_parttype_from_string(label, planned->type)
            : fdisk_label_get_parttype_from_code(label, (unsigned)strtoul(planned->type, NULL, 16));
    if (!type)
        type = fdisk_new_unknown_parttype(gpt ? 0 : (unsigned)strtoul(planned->type, NULL, 16),
                                          gpt ? planned->type : NULL);
    struct fdisk_partition *partition = fdisk_new_partition();
    size_t index = planned->number - 1;
    /* Or libfdisk would want a MiB free at the disk's start, and before each logical partition. */
    if (!gpt)
        fdisk_set_first_lba(context, 1);
    bool done =
        partition && fdisk_partition_set_partno(partition, index) == 0 &&
        fdisk_partition_set_start(partition, planned->start / table->sector_size) == 0 &&
        fdisk_partition_set_size(partition, planned->size / table->sector_size) == 0 &&
        fdisk_partition_size_explicit(partition, 1) == 0 && fdisk_partition_set_type(partition, type) == 0 &&
        (!gpt || fdisk_partition_set_uuid(partition, planned->partuuid) == 0) &&
        (!gpt || !*planned->name || fdisk_partition_set_name(partition, planned->name) == 0) &&
        fdisk_add_partition(context, partition, NULL) == 0 &&
        (gpt ? fdisk_gpt_set_partition_attrs(context, index, planned->attributes) == 0
             : !planned->bootable || fdisk_toggle_partition_flag(context, index, DOS_FLAG_ACTIVE) == 0);
    fdisk_unref_partition(partition);
    fdisk_unref_parttype(type);
    return done;
}

static int write_with_libfdisk(int fd, const struct table *table)
{
    AUTO(text_free) struct text complaint = {0};
    struct fdisk_context *context = fdisk_new_context();
    bool done = context && fdisk_set_ask(context, keep_complaint, &complaint) == 0 &&
                fdisk_disable_dialogs(context, 1) == 0 &&
                fdisk_save_user_sector_size(context, table->sector_size, table->sector_size) == 0 &&
                fdisk_assign_device_by_fd(context, fd, "table", 0) == 0 && create_label(context, table);
    FOR_EACH (partition, table)
        done = done && add_partition(context, table, partition);
    done = done && fdisk_write_disklabel(context) == 0 && fdisk_deassign_device(context, 1) == 0;
    fdisk_unref_context(context);
    return done ? 0 : refuse("this layout does not make a partition table%s", text_string(&complaint));
}

/* libfdisk always puts the entries at sector 2. Images for some boards move them to make room for a loader.
 */
static int move_gpt_entries(int fd, const struct table *table)
{
    AUTO(patches_free) struct patches taken = {0};
    TRY(take_sectors(fd, "the table", table->sector_size, 92, &taken));
    TRY(take_sectors(fd, "the table", 2 * (uint64_t)table->sector_size, gpt_entries_size(table), &taken));
    uint8_t *header = (uint8_t *)taken.items[0].bytes.data;
    put_le(header + 72, 8, table->gpt_entries_start / table->sector_size);
    put_le(header + 16, 4, 0);
    put_le(header + 16, 4, crc32(0, header, 92));
    taken.items[1].offset = table->gpt_entries_start;
    FOR_EACH (patch, &taken)
        TRY(write_exactly(fd, patch->bytes.data, patch->bytes.size, patch->offset, "the table"));
    return 0;
}

int table_render(const struct table *table, struct patches *out)
{
    AUTO_CLOSE int fd = memfd_create("table", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)table->disk_size) < 0)
        return fail_errno("cannot build the partition table in memory");
    TRY(write_with_libfdisk(fd, table));
    if (table->kind == TABLE_GPT)
        TRY(move_gpt_entries(fd, table));
    /* The boot code is the loader's. A hybrid MBR's entries come from the plan. */
    TRY(write_exactly(fd, table->first_sector, table->hybrid ? 510 : 440, 0, "the table"));

    AUTO_FREE struct table *built = xalloc(sizeof(*built));
    TRY(table_parse(fd, "the table", table->disk_size, table->sector_size, built));
    AUTO_FREE char *difference = table_difference(built, table);
    if (difference)
        return refuse("this layout does not make a partition table: %s comes out differently", difference);
    return table_take_sectors(fd, "the table", table, out);
}
