#include "bootshift/migration/observe.h"

#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/attached.h"
#include "bootshift/migration/running.h"
#include "bootshift/system/mounts.h"
#include "migration/effects/effects.h"
#include "migration/good_boot.h"
#include "migration/pair_mapping.h"
#include "migration/record/store.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

#define FALLBACK_REASON_PATH RUNTIME_DIR "/fallback" /* the initramfs leaves it */

void pair_note_failure(struct pair *pair)
{
    if (!pair->outcome.has_failure)
        pair->outcome.failure = *error_last();
    pair->outcome.has_failure = true;
}

static bool is_locked(const struct system_disk *disk)
{
    return disk->medium && partition_is_locked(table_find(disk->table, disk->root));
}

static void note_unusable(struct pair *pair, enum side side)
{
    bool is_boot = pair->facts.world.running != SIDE_NEITHER && pair->facts.world.has_rebooted;
    pair_note_failure(pair);
    note_add(pair->request.notes, NOTE_WARNING,
             side == SIDE_DRIVE && !is_boot ? "drive-unreadable" : "other-disk-unreadable",
             is_locked(&pair->facts.disks[side]) ? "The %s stays locked: %s."
                                                 : "The %s is left as it is: %s.",
             side_title(side), error_last()->cause);
}

static enum access access_of(const struct system_disk *disk)
{
    int is_protected = 0;
    if (!disk->medium)
        return ACCESS_ABSENT;
    if (!disk->volumes)
        return ACCESS_UNREADABLE;
    if (!disk->medium->is_image && ioctl(disk->medium->fd, BLKROGET, &is_protected) < 0)
        return ACCESS_UNREADABLE;
    if (!system_disk_can_start(disk))
        return is_protected ? ACCESS_UNREADABLE : ACCESS_NO_SYSTEM;
    return is_protected ? ACCESS_READ_ONLY : ACCESS_WRITABLE;
}

/* A program that this machine lacks says nothing about the disk, so that stops everything. */
static int load_for_reading(struct pair *pair, enum side side, struct system_disk *disk)
{
    int status = system_disk_load(disk, false);
    if (status >= 0 || status == ERROR_NO_PROGRAM)
        return status;
    note_unusable(pair, side);
    system_disk_unload(disk);
    return 0;
}

static bool is_left_out(const struct pair *pair, const struct medium *medium)
{
    const struct medium *other = pair->request.left_out;
    return medium && other && other->fd >= 0 &&
           place_overlaps(&other->place, other->size, &medium->place, medium->size);
}

static int find_disk(struct pair *pair, enum side side, const struct recorded_disk *recorded,
                     struct system_disk *disk)
{
    if (disk->medium || !recorded->id[0])
        return 0;
    if (!TRY(system_disk_find(recorded, disk)))
        return 0;
    return is_left_out(pair, disk->medium) ? system_disk_close(disk) : load_for_reading(pair, side, disk);
}

static void read_copy(struct pair *pair, enum side side, struct record *copy)
{
    const struct system_disk *disk = &pair->facts.disks[side];
    struct observed_disk *seen = &pair->facts.world.disks[side];
    *seen = (struct observed_disk){
        .access = access_of(disk), .is_failing = seen->is_failing, .is_locked = is_locked(disk)};
    int found = seen->access >= ACCESS_READ_ONLY ? system_disk_read_record(disk, copy) : 0;
    if (found < 0)
        note_add(pair->request.notes, NOTE_WARNING, "bad-record", "The %s's record cannot be read: %s.",
                 side_title(side), error_last()->cause);
    /* A record that is about neither this disk nor its partner came with a copy of the files. */
    seen->status = found < 0                                    ? COPY_DAMAGED
                   : found && record_side_of(copy, disk->table) ? COPY_GOOD
                                                                : COPY_NONE;
    seen->copy = copy->state;
    seen->is_outdated = copy->is_first_format;
    if (side == SIDE_DRIVE && copy->kept_on == SIDE_DRIVE && system_disk_holds(disk, ROLE_PATH, ROLE_CURRENT))
        world_take_confirmation(&pair->facts.world);
}

static bool is_same_disk(const struct recorded_disk *a, const struct recorded_disk *b)
{
    return streq(a->id, b->id) && streq(a->root_uuid, b->root_uuid);
}

static void take_object(json_object **into, json_object *object)
{
    json_object_get(object);
    json_release(into);
    *into = object;
}

/* Each disk's copy is saved before that disk is edited, so it has the whole list of its own edits. */
static void merge_details(struct pair *pair, const struct record *copies)
{
    struct record *record = &pair->facts.record;
    struct state state = merge(&pair->facts.world).state;
    const struct record *card = copies[SIDE_CARD].state.id == state.id ? &copies[SIDE_CARD] : NULL;
    const struct record *drive = copies[SIDE_DRIVE].state.id == state.id ? &copies[SIDE_DRIVE] : NULL;
    if (card || drive)
        record_copy(card && (!drive || card->state.sequence >= drive->state.sequence) ? card : drive, record);
    record->state = state;
    if (!card || !drive)
        return;
    take_object(&record->card_undo, card->card_undo);
    take_object(&record->trial_undo, drive->trial_undo);
    if (!record->firmware_undo && state_phase(&state) != PHASE_CARD)
        take_object(&record->firmware_undo, card->firmware_undo ? card->firmware_undo : drive->firmware_undo);
    record->stranded = (state_destination(&state) == SIDE_DRIVE ? drive : card)->stranded;
    record->card_restarted = card->card_restarted;
    strings_free(&record->card_edited);
    strings_append(&record->card_edited, &card->card_edited);
    record->order_is_set = card->order_is_set || drive->order_is_set;
    /* A catch-up that fails may be able to tell only its source. */
    if (state.goal == GOAL_ROLLED_BACK && state.behind)
        COPY_STRING(record->catch_up_news, drive->catch_up_news);
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++)
        record->disks[side].instant =
            (int64_t)max_u64((uint64_t)card->disks[side].instant, (uint64_t)drive->disks[side].instant);
}

static void observe_records(struct pair *pair)
{
    struct world *world = &pair->facts.world;
    struct record *copies = xalloc(SIDE_COUNT * sizeof(*copies));
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++)
        read_copy(pair, side, &copies[side]);
    world_anchor(world, &pair->facts.record.state, pair->facts.is_new);
    const struct record *other = &copies[other_side(world->anchor)];
    world->copies_are_of_one_pair =
        is_same_disk(&other->disks[SIDE_CARD], &pair->facts.record.disks[SIDE_CARD]) &&
        is_same_disk(&other->disks[SIDE_DRIVE], &pair->facts.record.disks[SIDE_DRIVE]);
    if (!pair->facts.is_new)
        merge_details(pair, copies);
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++)
        record_free(&copies[side]);
    free_pointer(&copies);
}

/* Version 1 did not keep these. */
static void complete_disks(struct pair *pair)
{
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++)
        if (pair->facts.disks[side].chain.has_system && !*pair->facts.record.disks[side].root_partuuid)
            system_disk_describe(&pair->facts.disks[side], &pair->facts.record.disks[side]);
}

static bool boot_disk_has_moved_on(const struct pair *pair)
{
    AUTO(record_free) struct record record = {0};
    return system_disk_read_record(&pair->facts.boot_disk, &record) > 0 &&
           record.state.replaces == pair->facts.record.state.id &&
           is_same_disk(&record.disks[SIDE_DRIVE], &pair->facts.record.disks[SIDE_DRIVE]);
}

static void observe_mounts(struct pair *pair)
{
    const struct system_disk *card = &pair->facts.disks[SIDE_CARD], *drive = &pair->facts.disks[SIDE_DRIVE];
    if (!card->medium || !drive->chain.has_system)
        return;
    AUTO_FREE char *mount_point = chain_mount_from(&drive->chain, card->table);
    pair->facts.record.mounts_card = mount_point != NULL;
}

void pair_observe(struct pair *pair)
{
    struct world *world = &pair->facts.world;
    record_name_disks(&pair->facts.record);
    world->has_boot_disk = pair->facts.record.boot_disk.id[0];
    world->boot_disk_has_moved_on = boot_disk_has_moved_on(pair);
    observe_records(pair);
    complete_disks(pair);
    pair_map(pair);
    observe_mounts(pair);
    world->had_good_boot = good_boot_is_declared(&pair->facts.disks[SIDE_DRIVE], &pair->facts.record);
    world->trial_is_spent = trial_is_spent(&pair->facts.disks[SIDE_DRIVE]);
    bool lacks_boot_disk = world->has_boot_disk && access_of(&pair->facts.boot_disk) != ACCESS_WRITABLE;
    if (lacks_boot_disk && world->disks[SIDE_CARD].access == ACCESS_WRITABLE)
        world->disks[SIDE_CARD].access = ACCESS_READ_ONLY;
    effects_observe(pair);
}

static bool runs_from(const struct recorded_disk *recorded)
{
    struct mounted_from root;
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    return drive_of_mount("/", &root) > 0 && attached_table(root.disk, table) && table_is(table, recorded);
}

static int open_rest(struct pair *pair, enum side anchor)
{
    const struct record *record = &pair->facts.record;
    struct world *world = &pair->facts.world;
    AUTO_FREE char *fallback = sys_read(FALLBACK_REASON_PATH);
    char boot_id[BOOT_ID_SIZE];
    running_boot_id(boot_id);
    record_name_disks(record);
    world->running = running_side(record);
    world->has_rebooted = !streq(boot_id, record->boot_id);
    world->fallback = reason_of_word(fallback);
    pair->facts.runs_here |= world->running != SIDE_NEITHER || runs_from(&record->boot_disk);
    TRY(board_of_record(pair->request.settings, record, &pair->facts.board));
    if (!pair->facts.runs_here)
        board_mark_not_this_machine(&pair->facts.board, NULL);
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++)
        TRY(find_disk(pair, side, &record->disks[side], &pair->facts.disks[side]));
    TRY(find_disk(pair, SIDE_CARD, &record->boot_disk, &pair->facts.boot_disk));
    world->anchor = anchor                                ? anchor
                    : world->running                      ? world->running
                    : pair->facts.disks[SIDE_CARD].medium ? SIDE_CARD
                                                          : SIDE_DRIVE;
    pair_observe(pair);
    return 1;
}

int pair_open_record(struct pair *pair, const struct record *record)
{
    record_copy(record, &pair->facts.record);
    return open_rest(pair, SIDE_NEITHER);
}

static int open_named(struct pair *pair, const char *name)
{
    AUTO(system_disk_release) struct system_disk disk = {0};
    TRY(system_disk_open(name, &disk));
    TRY(system_disk_load(&disk, false));
    enum side side = TRY(system_disk_read_record(&disk, &pair->facts.record))
                         ? record_side_of(&pair->facts.record, disk.table)
                         : SIDE_NEITHER;
    if (side == SIDE_NEITHER)
        return 0;
    const struct recorded_disk *recorded = &pair->facts.record.disks[side];
    system_disk_take_root(&disk, recorded);
    if (disk.chain.root != disk.root ||
        (disk.knows_subvolume && !streq(disk.subvolume, chain_subvolume(&disk.chain))))
        TRY(system_disk_reload(&disk));
    pair->facts.disks[side] = disk;
    disk = (struct system_disk){0};
    return open_rest(pair, side);
}

int pair_open(struct pair *pair, const char *name)
{
    struct mounted_from root;
    TRY(require_root("look at a migration's disks"));
    if (name)
        return open_named(pair, name);
    if (TRY(running_record(pair->request.settings, &pair->facts.record)))
        return open_rest(pair, SIDE_NEITHER);
    /* Late in a shutdown, a /var of its own is no longer mounted. */
    if (!sys_exists(ROLE_PATH) || drive_of_mount("/", &root) <= 0)
        return 0;
    AUTO_FREE char *node = sys_device(root.disk);
    return open_named(pair, node);
}

static void make_writable(struct pair *pair, enum side side, struct system_disk *disk)
{
    if (!disk->medium || disk->is_writable || pair->facts.world.disks[side].is_failing)
        return;
    if (system_disk_load(disk, true) >= 0)
        return;
    /* A failing drive often takes no writes, and can still give its record and its modules. */
    if (is_locked(disk))
        pair_note_failure(pair);
    else
        note_unusable(pair, side);
    pair->facts.world.disks[side].is_failing = true;
    if (system_disk_load(disk, false) < 0)
        system_disk_unload(disk);
}

void pair_make_writable(struct pair *pair, enum side side)
{
    make_writable(pair, side, &pair->facts.disks[side]);
    if (side == SIDE_CARD)
        make_writable(pair, side, &pair->facts.boot_disk);
}
