#include "bootshift/migration/record.h"

#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define FORMAT "bootshift-migration"
#define VERSION 2

static const char *const stages[] = {"prepared", "switched", "confirmed", "failed", "rolled-back", NULL};
static const char *const goals[] = {"trial", "given-up", "drive", "rolled-back", "retired", NULL};
static const char *const trials[] = {"none", "initramfs", "tryboot", "one-shot-order", "early-switch", NULL};
static const char *const sides[] = {"neither", "card", "drive", NULL};
static const char *const reasons[] = {"",
                                      "drive-missing",
                                      "root-broken",
                                      "no-good-boot",
                                      "kernel-outdated",
                                      "not-started",
                                      "interrupted",
                                      "catch-up-missed",
                                      "postponed",
                                      "not-unlocked",
                                      NULL};

enum stage {
    STAGE_PREPARED,
    STAGE_SWITCHED,
    STAGE_CONFIRMED,
    STAGE_FAILED,
    STAGE_ROLLED_BACK,
};

/* The members that are plain flags, so that reading and writing cannot drift apart. */
static const struct {
    const char *key;
    size_t offset;
} flags[] = {
    {"proven", offsetof(struct record, state.proven)},
    {"behind", offsetof(struct record, state.behind)},
    {"torn", offsetof(struct record, state.torn)},
    {"left_torn", offsetof(struct record, state.left_torn)},
    {"diverged", offsetof(struct record, state.diverged)},
    {"settled", offsetof(struct record, state.settled)},
    {"expects_drive", offsetof(struct record, state.expects_drive)},
    {"card_starts_drive", offsetof(struct record, state.strategy.card_starts_drive)},
    {"drive_may_win", offsetof(struct record, state.strategy.drive_may_win)},
    {"hides_drive", offsetof(struct record, state.strategy.hides_drive)},
    {"sets_order", offsetof(struct record, state.strategy.sets_order)},
    {"needs_hand", offsetof(struct record, state.strategy.needs_manual_step)},
    {"catches_up", offsetof(struct record, state.strategy.catches_up)},
    {"is_appliance", offsetof(struct record, state.strategy.is_appliance)},
    {"card_is_a_drive", offsetof(struct record, card_is_a_drive)},
    {"is_adoption", offsetof(struct record, is_adoption)},
    {"may_update_firmware", offsetof(struct record, may_update_firmware)},
    {"falls_back_to_ssh", offsetof(struct record, falls_back_to_ssh)},
    {"was_hindered", offsetof(struct record, was_hindered)},
    {"may_copy_in_place", offsetof(struct record, may_copy_in_place)},
    {"is_staged", offsetof(struct record, is_staged)},
    {"mounts_card", offsetof(struct record, mounts_card)},
    {"order_is_set", offsetof(struct record, order_is_set)},
};

const char *trial_name(enum trial trial)
{
    return trials[trial];
}

const char *side_name(enum side side)
{
    return sides[side];
}

enum reason reason_of_word(const char *word)
{
    for (enum reason reason = REASON_NONE; reason < REASON_COUNT; reason++)
        if (streq(word ? word : "", reasons[reason]))
            return reason;
    return streq(word, "behind") ? REASON_CATCH_UP_MISSED : REASON_NOT_STARTED;
}

void record_free(struct record *record)
{
    json_release(&record->card_undo);
    json_release(&record->trial_undo);
    json_release(&record->firmware_undo);
    strings_free(&record->excludes);
    mapping_free(&record->mapping);
    strings_free(&record->services);
    strings_free(&record->card_edited);
    *record = (struct record){0};
}

void record_copy(const struct record *from, struct record *out)
{
    record_free(out);
    *out = *from;
    json_object_get(out->card_undo);
    json_object_get(out->trial_undo);
    json_object_get(out->firmware_undo);
    out->excludes = out->services = out->card_edited = (struct strings){0};
    out->mapping = (struct mapping){0};
    mapping_copy(&from->mapping, false, &out->mapping);
    strings_append(&out->excludes, &from->excludes);
    strings_append(&out->services, &from->services);
    strings_append(&out->card_edited, &from->card_edited);
}

static int choice(json_object *document, const char *key, const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (streq(json_get_string(document, key), names[i]))
            return i;
    return refuse("the record's \"%s\" is missing or unknown", key);
}

static void parse_disk(json_object *document, const char *key, struct recorded_disk *disk)
{
    json_object *object = json_get(document, key, json_type_object);
    COPY_STRING(disk->id, json_get_string(object, "id"));
    COPY_STRING(disk->root_uuid, json_get_string(object, "root_uuid"));
    COPY_STRING(disk->root_partuuid, json_get_string(object, "root_partuuid"));
    COPY_STRING(disk->root_luks_uuid, json_get_string(object, "root_luks_uuid"));
    disk->needs_card_key = json_get_bool(object, "needs_card_key");
    disk->root = (unsigned)json_get_number(object, "root_partition");
    disk->knows_subvolume = json_get_string(object, "root_subvolume") != NULL;
    COPY_STRING(disk->subvolume, json_get_string(object, "root_subvolume"));
    COPY_STRING(disk->path, json_get_string(object, "path"));
    COPY_STRING(disk->model, json_get_string(object, "model"));
    disk->instant = (int64_t)json_get_number(object, "data_epoch");
    for (enum bus bus = BUS_OTHER; bus <= BUS_SATA; bus++)
        if (streq(json_get_string(object, "bus"), bus_name(bus)))
            disk->bus = bus;
}

static uint64_t parse_id(json_object *document, const char *key)
{
    const char *digits = json_get_string(document, key);
    return digits ? strtoull(digits, NULL, 16) : 0;
}

static int parse_state(json_object *document, struct record *record)
{
    struct state *state = &record->state;
    state->goal = (enum goal)TRY(choice(document, "goal", goals));
    state->reason = reason_of_word(json_get_string(document, "reason"));
    state->id = parse_id(document, "id");
    state->replaces = parse_id(document, "replaces");
    state->sequence = (unsigned)json_get_number(document, "sequence");
    return state->id ? 0 : refuse("the record has no ID");
}

static enum side parse_side(json_object *object, const char *key)
{
    const char *name = json_get_string(object, key);
    return streq(name, sides[SIDE_CARD])    ? SIDE_CARD
           : streq(name, sides[SIDE_DRIVE]) ? SIDE_DRIVE
                                            : SIDE_NEITHER;
}

/* Release 0.1 wrote none of this. */
static void parse_history(json_object *document, struct record *record)
{
    json_object *result = json_get(document, "last_catch_up", json_type_object);
    json_object *stranded = json_get(document, "stranded", json_type_object);
    record->parted = (int64_t)json_get_number(document, "parted_epoch");
    record->parted = record->parted ? record->parted : record->snapshot_time;
    record->card_restarted = (int64_t)json_get_number(document, "card_restarted_epoch");
    record->last_catch_up =
        (struct catch_up_result){parse_side(result, "target"), (int64_t)json_get_number(result, "epoch"),
                                 json_get_number(result, "bytes_written"), json_get_number(result, "ms")};
    record->stranded = (struct stranded){.side = parse_side(stranded, "on"),
                                         .count = json_get_number(stranded, "files"),
                                         .digest = parse_id(stranded, "digest"),
                                         .dismissed = parse_id(stranded, "dismissed_digest")};
    COPY_STRING(record->stranded.earlier_disk, json_get_string(stranded, "earlier_disk"));
    COPY_STRING(record->stranded.examples, json_get_string(stranded, "examples"));
    json_get_strings(document, "services", &record->services);
    json_get_strings(document, "card_edited", &record->card_edited);
}

/* Version 1 had one word for the goal, the good boot and the progress of the switch, and no ID. */
static int convert_first_format(json_object *document, struct record *record)
{
    static const enum goal stage_goals[] = {GOAL_TRIAL, GOAL_TRIAL, GOAL_DRIVE, GOAL_GIVEN_UP,
                                            GOAL_ROLLED_BACK};
    struct state *state = &record->state;
    const struct recorded_disk *drive = &record->disks[SIDE_DRIVE];
    enum stage stage = (enum stage)TRY(choice(document, "state", stages));
    const char *failure = json_get_string(document, "failure");
    bool is_stuck = streq(failure, "not-permanent") && stage <= STAGE_CONFIRMED;
    AUTO_FREE char *identity = xformat("%s %s", drive->id, drive->root_uuid);
    state->id = XXH64(identity, strlen(identity), 0) | 1;
    state->goal = is_stuck ? GOAL_DRIVE : stage_goals[stage];
    state->reason = is_stuck ? REASON_NONE : reason_of_word(failure);
    state->proven = state->goal == GOAL_DRIVE;
    state->settled = stage != STAGE_PREPARED && !is_stuck;
    state->expects_drive = stage == STAGE_SWITCHED && !is_stuck && !state->strategy.needs_manual_step;
    state->strategy.sets_order = record->firmware_undo != NULL;
    record->order_is_set = state->goal == GOAL_DRIVE && state->settled;
    record->disks[SIDE_CARD].instant = record->disks[SIDE_DRIVE].instant = record->snapshot_time;
    if (strategy_is_one_shot(&state->strategy) && state->goal == GOAL_TRIAL)
        COPY_STRING(record->armed_boot, record->boot_id);
    /* A finished undo was not struck off then. */
    if (state_phase(state) == PHASE_CARD)
        json_release(&record->firmware_undo);
    record->is_first_format = true;
    return 0;
}

int record_parse(const struct text *text, struct record *out)
{
    AUTO(json_release) json_object *document = NULL;
    AUTO(record_free) struct record record = {0};
    TRY(stored_parse(text, FORMAT, VERSION, &document));
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        *(bool *)((char *)&record + flags[i].offset) = json_get_bool(document, flags[i].key);
    record.kept_on = (enum side)TRY(choice(document, "kept_on", sides));
    record.state.strategy.trial = (enum trial)TRY(choice(document, "trial", trials));
    record.state.strategy.root_only = TRY(choice(document, "mode", ARGV("full", "root-only")));
    record.snapshot_time = (int64_t)json_get_number(document, "snapshot_epoch");
    COPY_STRING(record.board, json_get_string(document, "board"));
    COPY_STRING(record.boot_id, json_get_string(document, "boot_id"));
    COPY_STRING(record.armed_boot, json_get_string(document, "armed_boot"));
    COPY_STRING(record.catch_up_news, json_get_string(document, "catch_up_news"));
    parse_history(document, &record);
    parse_disk(document, "starter", &record.boot_disk);
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++) {
        parse_disk(document, sides[side], &record.disks[side]);
        if (!record.disks[side].id[0])
            return refuse("the record does not say which disk is the %s", sides[side]);
    }
    mapping_parse(document, &record.mapping);
    if (!json_get_byte_strings(document, "excludes", "pattern", &record.excludes))
        return refuse("the record's list of excluded files is damaged");
    record.card_undo = json_object_get(json_get(document, "card_undo", json_type_array));
    record.trial_undo = json_object_get(json_get(document, "trial_undo", json_type_array));
    record.firmware_undo = json_object_get(json_get(document, "firmware_undo", json_type_object));
    if (!record.card_undo || !record.trial_undo)
        return refuse("the record lacks its list of changes");
    TRY(json_get_number(document, "version") == 1 ? convert_first_format(document, &record)
                                                  : parse_state(document, &record));
    record_copy(&record, out);
    return 0;
}

static void set_instant(json_object *object, const char *key, int64_t instant)
{
    json_set_string(object, key, instant ? format_instant(instant).text : NULL);
}

static void print_disk(const struct recorded_disk *disk, json_object *object)
{
    json_set_string(object, "id", disk->id);
    json_set_string(object, "root_uuid", disk->root_uuid);
    json_set_string(object, "root_partuuid", *disk->root_partuuid ? disk->root_partuuid : NULL);
    if (*disk->root_luks_uuid) {
        json_set_string(object, "root_luks_uuid", disk->root_luks_uuid);
        json_set_bool(object, "needs_card_key", disk->needs_card_key);
    }
    json_set_number(object, "root_partition", disk->root);
    json_set_string(object, "root_subvolume", disk->knows_subvolume ? disk->subvolume : NULL);
    json_set_string(object, "path", disk->path);
    json_set_string(object, "model", disk->model);
    json_set_string(object, "bus", bus_name(disk->bus));
    set_instant(object, "data", disk->instant);
    json_set_number(object, "data_epoch", (uint64_t)disk->instant);
}

const char *record_stage(const struct record *record, enum side side)
{
    const struct state *state = &record->state;
    if (state->goal == GOAL_TRIAL)
        return stages[state->settled ? STAGE_SWITCHED : STAGE_PREPARED];
    if (state->goal == GOAL_DRIVE)
        return stages[state->settled || side == SIDE_CARD ? STAGE_CONFIRMED : STAGE_SWITCHED];
    return stages[state->goal == GOAL_GIVEN_UP ? STAGE_FAILED : STAGE_ROLLED_BACK];
}

bool record_has_stranded(const struct record *record, enum side side)
{
    const struct stranded *stranded = &record->stranded;
    enum goal goal = side == SIDE_DRIVE ? GOAL_DRIVE : GOAL_GIVEN_UP;
    return record->state.goal == goal && stranded->side == other_side(side) && stranded->count &&
           stranded->digest != stranded->dismissed;
}

enum side record_newer_side(const struct record *record)
{
    const struct state *state = &record->state;
    if (state_phase(state) == PHASE_DRIVE)
        return SIDE_DRIVE;
    return record->disks[SIDE_DRIVE].instant > record->disks[SIDE_CARD].instant ? SIDE_DRIVE : SIDE_CARD;
}

static void set_id(json_object *object, const char *key, uint64_t id)
{
    AUTO_FREE char *digits = xformat("%016" PRIx64, id);
    json_set_string(object, key, id ? digits : NULL);
}

static void print_history(const struct record *record, json_object *object)
{
    const struct catch_up_result *last = &record->last_catch_up;
    const struct stranded *stranded = &record->stranded;
    set_instant(object, "parted", record->parted);
    set_instant(object, "card_restarted", record->card_restarted);
    json_set_string(object, "last_catch_up", NULL);
    json_set_string(object, "stranded", NULL);
    if (last->target) {
        json_object *result = json_set_object(object, "last_catch_up");
        json_set_string(result, "target", side_name(last->target));
        set_instant(result, "snapshot_time", last->instant);
        json_set_number(result, "epoch", (uint64_t)last->instant);
        json_set_number(result, "bytes_written", last->bytes_written);
        json_set_number(result, "ms", last->milliseconds);
    }
    if (stranded->side) {
        json_object *files = json_set_object(object, "stranded");
        json_set_string(files, "on", side_name(stranded->side));
        json_set_number(files, "files", stranded->count);
        json_set_string(files, "examples", stranded->examples);
        json_set_string(files, "earlier_disk", *stranded->earlier_disk ? stranded->earlier_disk : NULL);
        json_set_bool(files, "dismissed", stranded->count && stranded->digest == stranded->dismissed);
        set_id(files, "digest", stranded->digest);
        set_id(files, "dismissed_digest", stranded->dismissed);
    }
}

void record_summary(const struct record *record, enum side side, json_object *object)
{
    const struct state *state = &record->state;
    const char *failure =
        state->goal == GOAL_DRIVE && !state->settled ? "not-permanent" : reasons[state->reason];
    json_set_string(object, "state", record_stage(record, side));
    json_set_string(object, "failure", *failure ? failure : NULL);
    json_set_string(object, "mode", state->strategy.root_only ? "root-only" : "full");
    json_set_string(object, "trial", trial_name(state->strategy.trial));
    json_set_string(object, "board", record->board);
    set_instant(object, "snapshot", record->snapshot_time);
    json_set_string(object, "fallback", record->falls_back_to_ssh ? "ssh-only" : "normal");
    print_history(record, object);
    json_set_bool(object, "needs_hand", state->strategy.needs_manual_step);
    json_set_bool(object, "card_starts_drive", state->strategy.card_starts_drive);
    set_id(object, "id", state->id);
    json_set_number(object, "sequence", state->sequence);
    json_set_string(object, "goal", goals[state->goal]);
    json_set_bool(object, "proven", state->proven);
    json_set_bool(object, "catch_up_due", state->behind);
    json_set_string(object, "newer", side_name(record_newer_side(record)));
    print_disk(&record->disks[SIDE_CARD], json_set_object(object, "card"));
    print_disk(&record->disks[SIDE_DRIVE], json_set_object(object, "drive"));
}

void record_print(const struct record *record, enum side kept_on, struct text *out)
{
    AUTO(json_release) json_object *document = stored_new(FORMAT, VERSION);
    json_set_string(document, "kept_on", side_name(kept_on));
    record_summary(record, kept_on, document);
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        json_set_bool(document, flags[i].key, *(const bool *)((const char *)record + flags[i].offset));
    set_id(document, "replaces", record->state.replaces);
    json_set_string(document, "reason", reasons[record->state.reason]);
    json_set_number(document, "snapshot_epoch", (uint64_t)record->snapshot_time);
    json_set_number(document, "parted_epoch", (uint64_t)record->parted);
    json_set_number(document, "card_restarted_epoch", (uint64_t)record->card_restarted);
    json_set_strings(document, "services", &record->services);
    json_set_strings(document, "card_edited", &record->card_edited);
    json_set_string(document, "boot_id", record->boot_id);
    json_set_string(document, "armed_boot", record->armed_boot);
    json_set_string(document, "catch_up_news", record->catch_up_news);
    if (record->boot_disk.id[0])
        print_disk(&record->boot_disk, json_set_object(document, "starter"));
    mapping_print(&record->mapping, document);
    json_set_byte_strings(document, "excludes", "pattern", &record->excludes);
    json_object_object_add(document, "card_undo", json_object_get(record->card_undo));
    json_object_object_add(document, "trial_undo", json_object_get(record->trial_undo));
    json_object_object_add(document, "firmware_undo", json_object_get(record->firmware_undo));
    json_print(document, out);
}

bool record_encrypts(const struct record *record)
{
    return *record->disks[SIDE_DRIVE].root_luks_uuid && !*record->disks[SIDE_CARD].root_luks_uuid;
}

bool table_is(const struct table *table, const struct recorded_disk *recorded)
{
    if (!recorded->id[0] || !streq(table->id, recorded->id))
        return false;
    /* Some appliances have no root partition. */
    if (!recorded->root && !*recorded->root_uuid)
        return true;
    /* A root whose superblock is damaged has no UUID left. */
    FOR_EACH (partition, table)
        if (streq(partition->fs.uuid, recorded->root_uuid) ||
            (*recorded->root_luks_uuid && streq(partition->luks.uuid, recorded->root_luks_uuid)) ||
            (partition->number == recorded->root && !*partition->fs.type))
            return true;
    return false;
}

enum side record_side_of(const struct record *record, const struct table *table)
{
    return table_is(table, &record->disks[SIDE_CARD])    ? SIDE_CARD
           : table_is(table, &record->disks[SIDE_DRIVE]) ? SIDE_DRIVE
                                                         : SIDE_NEITHER;
}

void recorded_table(const struct recorded_disk *recorded, struct table *out)
{
    struct partition *root = &out->items[0];
    *out = (struct table){.count = 1};
    root->number = recorded->root;
    COPY_STRING(out->id, recorded->id);
    COPY_STRING(root->partuuid, recorded->root_partuuid);
    COPY_STRING(root->fs.uuid, recorded->root_uuid);
    COPY_STRING(root->luks.uuid, recorded->root_luks_uuid);
}
