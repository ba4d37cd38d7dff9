#include "bootshift/migration/record.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/settings.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/attached.h"
#include "bootshift/migration/system_disk.h"
#include "bootshift/system/system.h"

const struct settings *migration_settings;

#define FORMAT "bootshift-migration"
#define VERSION 1

static const char *const stages[] = {"prepared", "switched", "confirmed", "failed", "rolled-back", NULL};
static const char *const trials[] = {"none", "initramfs", "tryboot", "one-shot-order", NULL};
static const char *const sides[] = {"neither", "card", "drive", NULL};

const char *stage_name(enum stage stage)
{
    return stages[stage];
}

const char *trial_name(enum trial trial)
{
    return trials[trial];
}

const char *side_name(enum side side)
{
    return sides[side];
}

bool record_is_in_force(const struct record *record)
{
    return record->stage <= STAGE_CONFIRMED;
}

bool record_is_stuck(const struct record *record)
{
    return record->stage == STAGE_SWITCHED && streq(record->failure, FAILURE_NOT_PERMANENT);
}

void record_free(struct record *record)
{
    json_release(&record->card_undo);
    json_release(&record->trial_undo);
    json_release(&record->firmware_undo);
    *record = (struct record){0};
}

static int choice(json_object *document, const char *key, const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (streq(json_get_string(document, key), names[i]))
            return i;
    return refuse("the record's \"%s\" is missing or unknown", key);
}

static int parse_disk(json_object *document, const char *key, struct recorded_disk *disk)
{
    json_object *object = json_get(document, key, json_type_object);
    COPY_STRING(disk->id, json_get_string(object, "id"));
    COPY_STRING(disk->root_uuid, json_get_string(object, "root_uuid"));
    disk->root = (unsigned)json_get_number(object, "root_partition");
    COPY_STRING(disk->path, json_get_string(object, "path"));
    COPY_STRING(disk->model, json_get_string(object, "model"));
    for (enum bus bus = BUS_OTHER; bus <= BUS_SATA; bus++)
        if (streq(json_get_string(object, "bus"), bus_name(bus)))
            disk->bus = bus;
    return disk->id[0] ? 0 : refuse("the record does not say which disk is the %s", key);
}

int record_parse(const struct text *text, struct record *out)
{
    AUTO(json_release) json_object *document = NULL;
    TRY(stored_parse(text, FORMAT, VERSION, &document));
    struct record record = {
        .snapshot_time = (int64_t)json_get_number(document, "snapshot_epoch"),
        .needs_hand = json_get_bool(document, "needs_hand"),
        .card_starts_drive = json_get_bool(document, "card_starts_drive"),
        .drive_may_win = json_get_bool(document, "drive_may_win"),
        .may_update_firmware = json_get_bool(document, "may_update_firmware"),
        .card_is_unaware = json_get_bool(document, "card_is_unaware"),
    };
    record.kept_on = (enum side)TRY(choice(document, "kept_on", sides));
    record.stage = (enum stage)TRY(choice(document, "state", stages));
    record.trial = (enum trial)TRY(choice(document, "trial", trials));
    record.mode =
        TRY(choice(document, "mode", ARGV("full", "root-only"))) ? BOOT_MODE_ROOT_ONLY : BOOT_MODE_FULL;
    COPY_STRING(record.failure, json_get_string(document, "failure"));
    COPY_STRING(record.board, json_get_string(document, "board"));
    COPY_STRING(record.boot_id, json_get_string(document, "boot_id"));
    TRY(parse_disk(document, "card", &record.card));
    TRY(parse_disk(document, "drive", &record.drive));
    if (!json_get(document, "card_undo", json_type_array) ||
        !json_get(document, "trial_undo", json_type_array))
        return refuse("the record lacks its list of changes");
    record.card_undo = json_object_get(json_get(document, "card_undo", json_type_array));
    record.trial_undo = json_object_get(json_get(document, "trial_undo", json_type_array));
    record.firmware_undo = json_object_get(json_get(document, "firmware_undo", json_type_object));
    *out = record;
    return 0;
}

static void print_disk(const struct recorded_disk *disk, json_object *object)
{
    json_set_string(object, "id", disk->id);
    json_set_string(object, "root_uuid", disk->root_uuid);
    json_set_number(object, "root_partition", disk->root);
    json_set_string(object, "path", disk->path);
    json_set_string(object, "model", disk->model);
    json_set_string(object, "bus", bus_name(disk->bus));
}

void record_summary(const struct record *record, json_object *object)
{
    json_set_string(object, "state", stage_name(record->stage));
    json_set_string(object, "failure", record->failure[0] ? record->failure : NULL);
    json_set_string(object, "mode", boot_mode_name(record->mode));
    json_set_string(object, "trial", trial_name(record->trial));
    json_set_string(object, "board", record->board);
    json_set_string(object, "snapshot",
                    record->snapshot_time ? format_instant(record->snapshot_time).text : NULL);
    json_set_bool(object, "needs_hand", record->needs_hand);
    json_set_bool(object, "card_starts_drive", record->card_starts_drive);
    print_disk(&record->card, json_set_object(object, "card"));
    print_disk(&record->drive, json_set_object(object, "drive"));
}

void record_print(const struct record *record, enum side kept_on, struct text *out)
{
    AUTO(json_release) json_object *document = stored_new(FORMAT, VERSION);
    json_set_string(document, "kept_on", side_name(kept_on));
    record_summary(record, document);
    json_set_number(document, "snapshot_epoch", (uint64_t)record->snapshot_time);
    json_set_string(document, "boot_id", record->boot_id);
    json_set_bool(document, "drive_may_win", record->drive_may_win);
    json_set_bool(document, "may_update_firmware", record->may_update_firmware);
    json_set_bool(document, "card_is_unaware", record->card_is_unaware);
    json_object_object_add(document, "card_undo", json_object_get(record->card_undo));
    json_object_object_add(document, "trial_undo", json_object_get(record->trial_undo));
    json_object_object_add(document, "firmware_undo", json_object_get(record->firmware_undo));
    json_print(document, out);
}

static int load_file(const char *path, struct record *out)
{
    AUTO(text_free) struct text text = {0};
    if (!TRY(file_read(path, RECORD_SIZE_LIMIT, &text)))
        return 0;
    TRY(with_context(record_parse(&text, out), "%s", path));
    return 1;
}

static char *state_dir_copy(void)
{
    return streq(migration_settings->state_dir, DEFAULT_STATE_DIR)
               ? NULL
               : xformat("%s/%s", migration_settings->state_dir, path_name(RECORD_PATH));
}

int record_load_running(struct record *out)
{
    AUTO_FREE char *own = sys_path(RECORD_PATH);
    AUTO_FREE char *copy = state_dir_copy();
    return TRY(load_file(own, out)) ? 1 : copy ? load_file(copy, out) : 0;
}

int record_save_state_dir(const struct record *record)
{
    AUTO_FREE char *path = state_dir_copy();
    AUTO(text_free) struct text text = {0};
    if (!path)
        return 0;
    record_print(record, SIDE_NEITHER, &text);
    TRY(directory_make(migration_settings->state_dir, 0755));
    return file_replace(path, text.data, text.size, 0644);
}

enum side record_running_side(const struct record *record)
{
    struct mounted_from root;
    if (drive_of_mount("/", &root) <= 0)
        return SIDE_NEITHER;
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    if (attached_table(root.disk, table))
        return table_is(table, &record->card)    ? SIDE_CARD
               : table_is(table, &record->drive) ? SIDE_DRIVE
                                                 : SIDE_NEITHER;
    if (record->kept_on != SIDE_NEITHER)
        return record->kept_on;
    /* A captured tree has no IDs to read. */
    struct drive drive;
    return drive_describe(root.disk, &drive) && (drive.bus == BUS_SD || drive.bus == BUS_EMMC) ? SIDE_CARD
                                                                                               : SIDE_DRIVE;
}

void current_boot_id(char out[40])
{
    AUTO_FREE char *id = sys_read("/proc/sys/kernel/random/boot_id");
    copy_string(out, 40, id);
}
