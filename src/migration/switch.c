#include "bootshift/migration/switch.h"

#include "bootshift/base/progress.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/claim.h"
#include "bootshift/fs/damage.h"
#include "bootshift/fs/stamp.h"
#include "bootshift/migration/catch_up.h"
#include "bootshift/migration/explain.h"
#include "bootshift/migration/observe.h"
#include "bootshift/migration/running.h"
#include "bootshift/sync/file_sync.h"
#include "bootshift/system/fallback.h"
#include "migration/objection.h"
#include "migration/pair_mapping.h"

#include <stdlib.h>
#include <time.h>

#define MACHINE_ID_LIMIT 256

void switch_release(struct boot_switch *self)
{
    pair_free(&self->pair);
    succession_free(&self->succession);
    free(self->rollback_card);
}

static int open_source(const struct boot_switch *self, struct system_disk *out)
{
    struct mounted_from root;
    if (self->source)
        return system_disk_open(self->source, out);
    if (!TRY(drive_of_mount(running_mount_point(), &root)))
        return with_remedy(refuse("the running system's disk cannot be found"), "Name it with --from.");
    AUTO_FREE char *node = sys_device(root.disk);
    return system_disk_open(node, out);
}

static bool is_running(const struct system_disk *disk)
{
    return !disk->medium->is_image && drive_holds_root(disk->medium->drive.name);
}

static bool have_one_machine_id(const struct system_disk *a, const struct system_disk *b)
{
    AUTO(text_free) struct text first = {0};
    AUTO(text_free) struct text second = {0};
    return system_read(&a->chain, "/etc/machine-id", MACHINE_ID_LIMIT, &first) > 0 && first.size >= 32 &&
           system_read(&b->chain, "/etc/machine-id", MACHINE_ID_LIMIT, &second) > 0 &&
           text_equal(&first, &second);
}

/* Release 0.1 kept no lineage, but the record knows the disk before this one. */
static bool is_copy_of_former(const struct boot_switch *self)
{
    const struct recorded_disk *recorded = &self->succession.earlier.disks[other_side(self->succession.side)];
    const struct system_disk *card = &self->pair->facts.disks[SIDE_CARD];
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    AUTO(lineage_free) struct lineage former = {0};
    AUTO(lineage_free) struct lineage drive = {0};
    recorded_table(recorded, table);
    COPY_STRING(table->items[0].fs.type, table_find(card->table, card->chain.root)->fs.type);
    lineage_of_original(table, &former);
    lineage_of_original(self->pair->facts.disks[SIDE_DRIVE].table, &drive);
    return lineage_pair(&former, &drive, NULL) == KINSHIP_SAME_SYSTEM;
}

static int check_is_this_system(const struct boot_switch *self)
{
    const struct system_disk *card = &self->pair->facts.disks[SIDE_CARD],
                             *drive = &self->pair->facts.disks[SIDE_DRIVE];
    if (streq(card->table->id, drive->table->id))
        return with_remedy(refuse("%s has the same IDs as %s, so the board could start either",
                                  drive->medium->path, card->medium->path),
                           "Put it in the other's place, or copy again without --keep-ids.");
    enum kinship kinship;
    TRY(pair_kinship(self->pair, &kinship));
    if (self->is_same_pair || kinship == KINSHIP_SAME_SYSTEM || have_one_machine_id(card, drive) ||
        (kinship == KINSHIP_NONE && is_copy_of_former(self)))
        return 0;
    return with_remedy(refuse("%s does not hold a copy of this system", drive->medium->path),
                       "To make it one, run 'bootshift migrate'.");
}

static int check_drive_starts(const struct boot_switch *self)
{
    const struct pair *pair = self->pair;
    const struct system_disk *card = &pair->facts.disks[SIDE_CARD], *drive = &pair->facts.disks[SIDE_DRIVE];
    const struct state *earlier = &self->succession.earlier.state;
    AUTO(notes_free) struct notes findings = {0};
    if (!system_disk_can_start(drive)) {
        TRY(damage_refuse(drive->medium));
        return with_remedy(
            refuse("%s holds no system to start", drive->medium->path),
            "Restore it with 'bootshift wipe --restore', or fill it with 'bootshift migrate'.");
    }
    TRY(check_is_this_system(self));
    if (self->is_same_pair)
        TRY(require_admitted(pair, admit_switch(earlier, pair->facts.world.running)));
    if (!drive->appliance_partition)
        TRY(chain_require_init(&drive->chain, drive->medium->path, pair->request.settings->allowed));
    TRY(chain_check(
        &(struct attached_disk){
            drive->medium->path, drive->table, drive->volumes, {.root = drive->chain.root}},
        &(struct attached_disk){card->medium->path, card->table, card->volumes, {.root = card->chain.root}},
        1, &findings));
    /* The switch gives hidden files their names back, and a lost init has had its own guard. */
    const struct note *first = NULL;
    FOR_EACH (note, &findings)
        if (!first && note_verdict(note) == VERDICT_WILL_NOT_BOOT && !streq(note->code, CHAIN_HIDDEN) &&
            !streq(note->code, CHAIN_MISSING_INIT))
            first = note;
    return first ? with_remedy(refuse(reword("the drive would not boot: %s"), first->text), "%s",
                               first->remedy ? first->remedy : "")
                 : 0;
}

/* Leaves the two disks in the pair, or else sets `rollback_card`. */
static int assign_sides(struct boot_switch *self, struct system_disk *source, struct system_disk *target)
{
    struct pair *pair = self->pair;
    struct succession *succession = &self->succession;
    const struct record *earlier = &succession->earlier;
    enum side side = succession->side ? record_side_of(earlier, target->table) : SIDE_NEITHER;
    if (side == SIDE_CARD || table_is(target->table, &earlier->boot_disk)) {
        self->rollback_card = xstrdup(target->medium->path);
        return 0;
    }
    self->is_same_pair = side == SIDE_DRIVE;
    if (self->is_same_pair && succession->side == SIDE_DRIVE) {
        TRY(system_disk_close(source));
        if (!TRY(system_disk_find(&earlier->disks[SIDE_CARD], source)))
            return with_remedy(refuse(reword("the card, with the disk ID %s, is not attached"),
                                      earlier->disks[SIDE_CARD].id),
                               "Put it in, and try again.");
        succession->side = SIDE_CARD;
        succession->boot_disk = earlier->boot_disk;
    } else if (place_overlaps(&source->medium->place, source->medium->size, &target->medium->place,
                              target->medium->size)) {
        return with_remedy(refuse("%s is the disk that this system is on, and no other has been switched to",
                                  target->medium->path),
                           "Name the disk that is to start instead.");
    }
    if (succession->side)
        system_disk_take_root(source, &earlier->disks[succession->side]);
    if (self->is_same_pair)
        system_disk_take_root(target, &earlier->disks[SIDE_DRIVE]);
    pair->facts.disks[SIDE_CARD] = *source;
    pair->facts.disks[SIDE_DRIVE] = *target;
    *source = *target = (struct system_disk){0};
    return 0;
}

static int choose_mode(struct boot_switch *self, enum boot_mode *mode)
{
    struct pair *pair = self->pair;
    const struct system_disk *drive = &pair->facts.disks[SIDE_DRIVE];
    const struct boot_target target = {&drive->medium->drive, drive->medium->sector_size, drive->table->kind};
    struct boot_choice choice;
    if (self->is_same_pair || drive->chain.kernel_is_elsewhere) {
        *mode = drive->chain.kernel_is_elsewhere ? BOOT_MODE_ROOT_ONLY : BOOT_MODE_FULL;
        return 0;
    }
    TRY(board_choose_mode(&pair->facts.board, &target, BOOT_MODE_AUTO, &choice));
    *mode = choice.mode;
    board_check_target(&pair->facts.board, &drive->medium->drive, choice.mode, system_disk_boot(drive),
                       pair->request.notes);
    return notes_first(pair->request.notes, NOTE_FAULT)
               ? refuse("the board would not boot from %s", drive->medium->path)
               : 0;
}

/* What is still in effect of the earlier migration has to be undone by the same lists. */
static void inherit(struct boot_switch *self)
{
    const struct record *earlier = &self->succession.earlier;
    struct record *record = &self->pair->facts.record;
    record->card_undo = json_object_get(earlier->card_undo);
    record->trial_undo = json_object_get(earlier->trial_undo);
    record->firmware_undo = json_object_get(earlier->firmware_undo);
    record->snapshot_time = earlier->snapshot_time;
    record->parted = earlier->parted;
    record->stranded = earlier->stranded;
    record->falls_back_to_ssh = earlier->falls_back_to_ssh;
    if (earlier->state.goal == GOAL_DRIVE)
        record->card_restarted =
            !earlier->card_restarted && earlier->state.diverged ? earlier->parted : earlier->card_restarted;
    mapping_copy(&earlier->mapping, false, &record->mapping);
    strings_append(&record->excludes, &earlier->excludes);
    strings_append(&record->services, &earlier->services);
    strings_append(&record->card_edited, &earlier->card_edited);
    self->succession.retires = false;
    strings_free(&self->succession.plan);
}

static int read_instants(struct boot_switch *self)
{
    struct record *record = &self->pair->facts.record;
    const struct record *earlier = &self->succession.earlier;
    const struct system_disk *drive = &self->pair->facts.disks[SIDE_DRIVE];
    struct volume *root;
    const struct open_disk files = system_disk_files(drive);
    int64_t stamped = 0;
    record->disks[SIDE_CARD].instant =
        self->succession.side ? earlier->disks[self->succession.side].instant : 0;
    if (TRY(volumes_get(drive->volumes, drive->chain.root, &root)))
        TRY(stamp_read_instant(root, &stamped));
    record->disks[SIDE_DRIVE].instant =
        (int64_t)max_u64((uint64_t)lineage_age(&files, stamped / 1000000000),
                         self->is_same_pair ? (uint64_t)earlier->disks[SIDE_DRIVE].instant : 0);
    if (!self->is_same_pair)
        record->parted = record->snapshot_time = record->disks[SIDE_DRIVE].instant;
    return 0;
}

/* A switch that is in force and in effect is left alone: a second run changes nothing. */
static int is_in_effect(const struct boot_switch *self)
{
    AUTO(notes_free) struct notes unused = {0};
    AUTO(pair_free) struct pair *pair = pair_new(self->pair->request.settings, &unused);
    if (!self->is_same_pair)
        return 0;
    TRY(pair_open_record(pair, &self->succession.earlier));
    return switch_is_in_effect(&pair->facts.world);
}

int switch_prepare(struct boot_switch *self)
{
    struct pair *pair = self->pair;
    AUTO(system_disk_release) struct system_disk source = {0};
    AUTO(system_disk_release) struct system_disk target = {0};
    struct settings lenient = *pair->request.settings;
    enum boot_mode mode;
    TRY(require_root("switch the boot"));
    TRY(system_disk_open(self->target, &target));
    TRY(open_source(self, &source));
    if (target.medium->is_image && !source.medium->is_image)
        return with_remedy(refuse("%s is a file, which no board can start", self->target),
                           "Write it to a disk with 'bootshift clone' first.");
    /* The card's kernel is to start a drive, which may well have the modules that the card lacks. */
    lenient.allowed |= GUARD_BIT(GUARD_MISSING_MODULES);
    TRY(succession_find(&lenient, source.medium->path, &self->succession));

    TRY(assign_sides(self, &source, &target));
    if (self->rollback_card || (self->is_done = TRY(is_in_effect(self))))
        return 0;
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++) {
        TRY(claim_share(pair->facts.disks[side].medium, !pair->request.settings->dry_run));
        TRY(system_disk_load(&pair->facts.disks[side], false));
        pair->facts.world.running = is_running(&pair->facts.disks[side]) ? side : pair->facts.world.running;
    }
    if (!system_disk_can_start(&pair->facts.disks[SIDE_CARD])) {
        TRY(damage_refuse(pair->facts.disks[SIDE_CARD].medium));
        return refuse("%s holds no system", pair->facts.disks[SIDE_CARD].medium->path);
    }
    TRY(check_drive_starts(self));
    pair->facts.runs_here = pair->facts.world.running != SIDE_NEITHER;
    TRY(self->succession.side
            ? board_of_record(pair->request.settings, &self->succession.earlier, &pair->facts.board)
            : board_detect(pair->request.settings, &pair->facts.board, pair->request.notes));
    if (!pair->facts.runs_here)
        board_mark_not_this_machine(&pair->facts.board, pair->request.notes);
    TRY(choose_mode(self, &mode));
    if (self->is_same_pair)
        inherit(self);
    pair->facts.record.is_adoption = true;
    pair_map(pair);
    TRY(start_arrange(pair, &self->succession, mode, false));
    state_adopt(&pair->facts.record.state, self->is_same_pair ? &self->succession.earlier.state : NULL,
                pair->facts.world.running);
    TRY(read_instants(self));
    pair->facts.world.anchor = SIDE_CARD;
    pair_observe(pair);
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++) {
        system_disk_take_root(&pair->facts.disks[side], &pair->facts.record.disks[side]);
        if (pair->facts.world.disks[side].access != ACCESS_WRITABLE)
            return refuse("%s is read-only", pair->facts.disks[side].medium->path);
    }
    return 0;
}

void switch_describe(const struct boot_switch *self, struct strings *lines)
{
    AUTO_FREE char *data = explain_data(&self->pair->facts.record, self->pair->facts.world.running, false);
    strings_format(lines, "Nothing is copied. %s", data);
    const struct state *earlier = &self->succession.earlier.state;
    if (self->is_same_pair && earlier->behind)
        strings_add(lines,
                    earlier->goal == GOAL_ROLLED_BACK
                        ? "The rollback that waits for shutdown is called off."
                        : reword("The catch-up that is due is called off: what has been written to the card "
                                 "since the drive's copy does NOT reach the drive."));
    FOR_EACH (line, &self->succession.plan)
        strings_add(lines, *line);
    start_describe(self->pair, lines);
}

int switch_run(struct boot_switch *self)
{
    struct pair *pair = self->pair;
    AUTO_FREE char *card = xstrdup(pair->facts.disks[SIDE_CARD].medium->path);
    for (enum side side = SIDE_CARD; self->succession.retires && side < SIDE_COUNT; side++)
        TRY(system_disk_unload(&pair->facts.disks[side]));
    TRY(succession_retire(&self->succession, pair->request.settings, card, NULL, pair->request.notes));
    for (enum side side = SIDE_CARD; self->succession.retires && side < SIDE_COUNT; side++)
        TRY(system_disk_load(&pair->facts.disks[side], false));
    progress_step("Switching the boot");
    TRY(start_run(pair));
    TRY(follow_stop(pair->facts.disks[SIDE_CARD].medium));
    return pair_close(pair);
}
