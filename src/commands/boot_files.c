#include "bootshift/commands/boot_files.h"

#include "bootshift/base/error.h"
#include "bootshift/base/guards.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/bootfiles/formats.h"
#include "bootshift/bootfiles/reference.h"
#include "bootshift/disk/attached.h"
#include "bootshift/disk/claim.h"
#include "bootshift/fs/damage.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/system/tuning.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int open_disk(const char *name, bool will_edit, struct system *out)
{
    TRY(require_root("open a disk's filesystems"));
    out->table = xalloc(sizeof(*out->table));
    TRY(medium_open(name, &out->medium));
    if (will_edit)
        TRY(claim_share(&out->medium, true));
    TRY(table_read(&out->medium, out->table));
    if (!out->table->count)
        TRY(damage_refuse(&out->medium));
    out->volumes = volumes_open(&out->medium, out->table, false);
    return 0;
}

/* Partition 0 stands for the first FAT. */
static int get_fat(struct system *system, unsigned number, struct volume **boot)
{
    const struct table *table = system->table;
    for (const struct partition *partition = table->items; partition < table->items + table->count;
         partition++)
        if (filesystem_kind(partition->fs.type)->firmware_reads && (!number || partition->number == number)) {
            system->firmware_partition = partition->number;
            return volumes_get(system->volumes, partition->number, boot);
        }
    return 0;
}

int system_open_firmware(const char *from, bool will_edit, struct system *out, struct volume **boot)
{
    static const char *const mount_points[] = {BOOT_MOUNT_POINTS};
    *boot = NULL;
    if (from) {
        TRY(open_disk(from, will_edit, out));
        return get_fat(out, 0, boot);
    }
    for (size_t i = 0; i < COUNT_OF(mount_points); i++) {
        struct mounted_from mounted;
        if (drive_of_mount(mount_points[i], &mounted) <= 0)
            continue;
        AUTO_FREE char *node = sys_device(mounted.disk);
        if (access(node, F_OK) < 0)
            continue;
        if (will_edit || geteuid() == 0) {
            TRY(open_disk(node, will_edit, out));
            return get_fat(out, mounted.partition, boot);
        }
        out->table = xalloc(sizeof(*out->table));
        out->table->count = out->table->items[0].number = 1;
        out->mount_point = sys_path("%s", mount_points[i]);
        out->volumes = volumes_over_directories(out->table, (const char *const *)&out->mount_point);
        return volumes_get(out->volumes, 1, boot);
    }
    return 0;
}

int system_open_chain(const char *from, bool will_edit, struct system *out, struct volumes **volumes)
{
    AUTO(notes_free) struct notes unused = {0};
    if (from) {
        TRY(open_disk(from, will_edit, out));
        TRY(chain_survey(out->volumes, out->table, NULL, &out->chain, &unused));
        TRY(chain_refuse_overlay(&out->chain));
    } else {
        TRY(require_root("read the boot files"));
        AUTO_FREE char *root = sys_path("/");
        TRY(chain_survey_mounted(root, &out->chain));
    }
    if (from && (!out->chain.has_system || out->chain.root_flaw))
        TRY(damage_refuse(&out->medium));
    if (!out->chain.has_system || (!from && !out->chain.boot))
        return with_remedy(refuse("no boot files were found on %s", from ? from : "this machine"),
                           "Name a disk or an image with --from.");
    *volumes = from ? out->volumes : chain_volumes(&out->chain);
    return 0;
}

struct volumes *system_begin_writing(struct system *system)
{
    if (!system->volumes)
        return chain_volumes(&system->chain);
    chain_free(&system->chain);
    volumes_release(&system->volumes);
    return system->volumes = volumes_open(&system->medium, system->table, true);
}

int system_flush(struct system *system)
{
    return system->volumes ? volumes_close(&system->volumes) : 0;
}

void system_close(struct system *system)
{
    chain_free(&system->chain);
    volumes_release(&system->volumes);
    medium_close(&system->medium);
    free(system->table);
    free(system->mount_point);
}

static void add_id(struct strings *ids, const char *kind, const char *value)
{
    AUTO_FREE char *id = xformat("%s %s", kind, value);
    if (*value && !strings_contain(ids, id))
        strings_add(ids, id);
}

static bool read_ids_from_disk(const char *name, struct strings *ids)
{
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    if (!attached_table(name, table))
        return false;
    add_id(ids, "disk ID", table->id);
    for (const struct partition *partition = table->items; partition < table->items + table->count;
         partition++) {
        add_id(ids, "PARTUUID", partition->partuuid);
        /* The members of a RAID set or a pool share theirs on purpose. */
        if (ends_with(partition->fs.type, "_member"))
            continue;
        add_id(ids, "UUID", partition->fs.uuid);
        add_id(ids, "label", partition->fs.label);
    }
    return true;
}

static void read_ids_from_udev(const char *name, struct strings *ids)
{
    static const char *const keys[][2] = {{"E:ID_PART_TABLE_UUID=", "disk ID"},
                                          {"E:ID_PART_ENTRY_UUID=", "PARTUUID"},
                                          {"E:ID_FS_UUID=", "UUID"},
                                          {"E:ID_FS_LABEL=", "label"}};
    AUTO(strings_free) struct strings children = {0};
    sys_list(&children, "/sys/block/%s", name);
    FOR_EACH (child, &children) {
        AUTO_FREE char *number =
            starts_with(*child, name) ? sys_read("/sys/block/%s/%s/dev", name, *child) : NULL;
        AUTO_FREE char *record = number ? sys_read("/run/udev/data/b%s", number) : NULL;
        AUTO(strings_free) struct strings lines = {0};
        strings_split(&lines, record && !strstr(record, "_member\n") ? record : "", "\n");
        for (size_t i = 0; i < COUNT_OF(keys); i++)
            FOR_EACH (line, &lines)
                if (starts_with(*line, keys[i][0]))
                    add_id(ids, keys[i][1], *line + strlen(keys[i][0]));
    }
}

static void compare_ids(const char *first, const struct strings *first_ids, const char *second,
                        const struct strings *second_ids, struct strings *labels, struct notes *notes)
{
    AUTO(text_free) struct text shared = {0};
    bool only_labels = true;
    FOR_EACH (id, first_ids) {
        if (!strings_contain(second_ids, *id))
            continue;
        text_format(&shared, "%s%s", shared.size ? ", " : "", *id);
        only_labels &= starts_with(*id, "label ");
        if (starts_with(*id, "label ") && !strings_contain(labels, *id + strlen("label ")))
            strings_add(labels, *id + strlen("label "));
    }
    if (!only_labels)
        note_set_remedy(note_add(notes, NOTE_WARNING, "duplicate-ids",
                                 "%s and %s share %s, so a boot may take either one.", first, second,
                                 shared.data),
                        "Unplug one, or make the copy again with bootshift, which gives it IDs of its own.");
}

static void add_labels_in_use(enum format format, const char *path, struct strings *labels)
{
    AUTO(text_free) struct text text = {0};
    AUTO(mentions_free) struct mentions mentions = {0};
    if (sys_read_bytes(&text, "%s", path))
        mentions_find(format, &text, &mentions);
    FOR_EACH (mention, &mentions) {
        struct reference reference = reference_parse(&text, mention);
        if (reference.form == FORM_LABEL)
            strings_add(labels, reference.value);
    }
}

/* Every copy of a system has its labels, and few systems go by them. */
static void note_shared_labels(const struct strings *shared, struct notes *notes)
{
    AUTO(strings_free) struct strings in_use = {0};
    AUTO(text_free) struct text both = {0};
    add_labels_in_use(FORMAT_FSTAB, "/etc/fstab", &in_use);
    add_labels_in_use(FORMAT_CMDLINE, "/proc/cmdline", &in_use);
    FOR_EACH (label, shared)
        if (strings_contain(&in_use, *label))
            text_format(&both, "%s%s", both.size ? ", " : "", *label);
    if (both.size)
        note_set_remedy(note_add(notes, NOTE_WARNING, "duplicate-labels",
                                 "This system mounts by a label that several disks have: %s.", both.data),
                        "A boot may take any of them. Unplug the others, or give them other labels.");
}

void system_check_duplicates(const struct drives *drives, struct notes *notes)
{
    AUTO(strings_free) struct strings labels = {0};
    AUTO_FREE struct strings *ids = xalloc((drives->count + 1) * sizeof(*ids));
    for (size_t i = 0; i < drives->count; i++) {
        if (!read_ids_from_disk(drives->items[i].name, &ids[i]))
            read_ids_from_udev(drives->items[i].name, &ids[i]);
        for (size_t earlier = 0; earlier < i; earlier++)
            compare_ids(drives->items[earlier].name, &ids[earlier], drives->items[i].name, &ids[i], &labels,
                        notes);
    }
    note_shared_labels(&labels, notes);
    for (size_t i = 0; i < drives->count; i++)
        strings_free(&ids[i]);
}
