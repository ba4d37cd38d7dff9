#include "bootshift/migration/stranded.h"

#include "bootshift/base/progress.h"
#include "bootshift/migration/admit.h"
#include "bootshift/sync/loss.h"
#include "bootshift/sync/set_aside.h"
#include "migration/pair_mapping.h"
#include "migration/sync_plan.h"

#include <stdlib.h>

/* `comparison` has what is particular to the caller. */
static int compare_sides(struct pair *pair, enum side side, struct disk_comparison comparison,
                         struct sole_files *out)
{
    AUTO(mapping_free) struct mapping mapping = {0};
    AUTO(lineage_free) struct lineage lineage = {0};
    AUTO(strings_free) struct strings exempt = {0};
    comparison.holder = system_disk_files(&pair->facts.disks[side]);
    comparison.other = system_disk_files(&pair->facts.disks[other_side(side)]);
    pair_mapping_to(pair, side, &mapping);
    TRY(lineage_read(&comparison.other, &lineage));
    TRY(sync_plan_list_own(pair, side, &exempt));
    if (comparison.exempt)
        strings_append(&exempt, comparison.exempt);
    comparison.mapping = &mapping;
    comparison.lineage = &lineage;
    comparison.exempt = &exempt;
    comparison.chain = &pair->facts.disks[side].chain;
    comparison.parted = (pair->facts.record.parted + 1) * 1000000000;
    comparison.left_out = side == SIDE_CARD ? &pair->facts.record.excludes : NULL;
    return compare_disks(&comparison, out);
}

/* Once the card has been started, any of its files may be the owner's work. */
static bool may_be_half_copied(const struct record *record, enum side side)
{
    return record->state.torn && !(side == SIDE_CARD && record->card_restarted);
}

int stranded_list(struct pair *pair, enum side side, bool with_deleted, struct sole_files *out)
{
    return compare_sides(
        pair, side,
        (struct disk_comparison){.is_half_copied = may_be_half_copied(&pair->facts.record, side),
                                 .counts_deletions = with_deleted,
                                 .lists_deletions = with_deleted},
        out);
}

static int find_loss(struct pair *pair, enum side side, char **loss)
{
    const struct system_disk *source = &pair->facts.disks[other_side(side)];
    const struct open_disk target = system_disk_files(&pair->facts.disks[side]);
    AUTO(mapping_free) struct mapping mapping = {0};
    pair_mapping_to(pair, side, &mapping);
    return loss_find(
        &(struct loss_search){system_disk_files(source), &source->chain, &target, &mapping, false}, loss);
}

int stranded_admit(struct pair *pair, enum side side, enum sync_kind kind)
{
    AUTO(sole_files_free) struct sole_files files = {0};
    AUTO_FREE char *loss = NULL;
    const struct record *record = &pair->facts.record;
    const guard_set allowed = pair->request.settings->allowed;
    if (kind != SYNC_REPLACE)
        TRY(find_loss(pair, side, &loss));
    if (kind != SYNC_CATCH_UP && !(allowed & GUARD_BIT(GUARD_NEWER_TARGET)))
        TRY(compare_sides(pair, side,
                          (struct disk_comparison){.is_half_copied = may_be_half_copied(record, side),
                                                   .keeps_unpaired = kind != SYNC_REPLACE},
                          &files));
    return sync_admit(
        &(struct sync_facts){.kind = kind,
                             .source = pair->facts.disks[other_side(side)].medium->path,
                             .target = pair->facts.disks[side].medium->path,
                             .role = side_title(side),
                             .kinship = KINSHIP_SAME_SYSTEM,
                             .loss = loss,
                             .sole = &files,
                             .dismissed = record->stranded.side == side ? record->stranded.dismissed : 0,
                             .is_unattended = pair->request.is_unattended,
                             .allowed = allowed});
}

static void take_place(void *places, const struct sole_file *file)
{
    places_add(places, file->partition, file->path);
}

int stranded_set_aside(struct pair *pair, bool is_half_copied, struct strings *files)
{
    const struct system_disk *drive = &pair->facts.disks[SIDE_DRIVE];
    AUTO(sole_files_free) struct sole_files unused = {0};
    AUTO(strings_free) struct strings exempt = {0};
    AUTO(strings_free) struct strings places = {0};
    FOR_EACH (partition, drive->table)
        places_add(&exempt, partition->number, ASIDE_DIRECTORY);
    TRY(compare_sides(pair, SIDE_DRIVE,
                      (struct disk_comparison){.exempt = &exempt,
                                               .kept = &pair->facts.record.excludes,
                                               .keeps_unpaired = true,
                                               .seeks_changes_only = true,
                                               .is_half_copied = is_half_copied,
                                               .take = take_place,
                                               .context = &places},
                      &unused));
    FOR_EACH (partition, drive->table) {
        AUTO(strings_free) struct strings paths = {0};
        struct volume *volume;
        places_on(&places, partition->number, &paths);
        strings_sort(&paths);
        FOR_EACH (path, &paths) {
            if (!TRY(volumes_get(drive->volumes, partition->number, &volume)))
                return with_remedy(
                    refuse(reword("partition %u of the drive has been written to, and would be overwritten"),
                           partition->number),
                    "Copy what you need from it, and run 'bootshift migrate' again.");
            TRY(set_aside(volume, ASIDE_DIRECTORY, *path));
            strings_format(files, "partition %u: %s", partition->number, *path);
        }
    }
    return 0;
}

static bool may_have_been_used(const struct record *record, enum side running)
{
    /* Once after a catch-up, so that a write which escaped it is at least named. */
    bool is_unchecked = record->last_catch_up.target == SIDE_DRIVE && record->stranded.side != SIDE_CARD;
    return boot_needs_comparison(&record->state, running,
                                 is_unchecked || record->card_restarted || record->stranded.count);
}

/* Returns 1 if the account has changed. `is_earlier` is for a disk from before this migration. */
static int take_account(struct pair *pair, const struct system_disk *holder, bool is_earlier,
                        const struct sole_files *files)
{
    struct record *record = &pair->facts.record;
    struct stranded *stranded = &record->stranded;
    enum side running = pair->facts.world.running, side = other_side(running);
    AUTO_FREE char *examples = strings_join(&files->public_examples, ", ");
    AUTO_FREE char *path = realpath(holder->medium->path, NULL);
    const char *known_path = is_earlier ? stranded->earlier_disk : record->disks[side].path;
    bool has_moved = path && files->total && !streq(path, known_path);
    if (stranded->side == side && stranded->digest == files->digest && !has_moved)
        return 0;
    *stranded =
        (struct stranded){side, files->total, .digest = files->digest, .dismissed = stranded->dismissed};
    COPY_STRING(stranded->examples, examples);
    if (path && files->total && is_earlier)
        COPY_STRING(stranded->earlier_disk, path);
    else if (has_moved)
        COPY_STRING(record->disks[side].path, path);
    pair->outcome.has_unsaved[running] = true;
    return 1;
}

/* Returns 1 if that disk is attached, and has been started since the board left it. */
static int compare_earlier(const struct open_disk *running, const struct ancestor *ancestor,
                           struct system_disk *disk, struct sole_files *out)
{
    AUTO(record_free) struct record record = {0};
    struct recorded_disk wanted = {0};
    COPY_STRING(wanted.id, ancestor->disk);
    if (system_disk_find(&wanted, disk) <= 0 || system_disk_load(disk, false) < 0 ||
        system_disk_read_record(disk, &record) <= 0 || !record.card_restarted)
        return 0;
    progress_step("Looking for files that only %s holds", disk->medium->path);
    return compare_copies(&(struct disk_comparison){.holder = system_disk_files(disk),
                                                    .other = *running,
                                                    .chain = &disk->chain,
                                                    .exempt = &record.card_edited},
                          out);
}

/* After a second move, the first card may still be in, and start in an outage. */
static int refresh_from_earlier_disks(struct pair *pair)
{
    const struct open_disk running = system_disk_files(&pair->facts.disks[SIDE_DRIVE]);
    AUTO(lineage_free) struct lineage lineage = {0};
    TRY(lineage_read(&running, &lineage));
    FOR_EACH (ancestor, &lineage) {
        AUTO(system_disk_release) struct system_disk disk = {0};
        AUTO(sole_files_free) struct sole_files files = {0};
        const struct recorded_disk *recorded = pair->facts.record.disks;
        if (!streq(ancestor->disk, recorded[SIDE_CARD].id) &&
            !streq(ancestor->disk, recorded[SIDE_DRIVE].id) &&
            TRY(compare_earlier(&running, ancestor, &disk, &files)) &&
            (files.total || *pair->facts.record.stranded.earlier_disk))
            return take_account(pair, &disk, true, &files);
    }
    return 0;
}

/* What was left off on purpose has not been stranded. */
static int list_strays(struct pair *pair, enum side side, struct sole_files *out)
{
    const struct mapping *mapping = &pair->facts.record.mapping;
    AUTO(strings_free) struct strings left_off = {0};
    FOR_EACH (name, side == SIDE_CARD ? &mapping->from.left_off : &mapping->to.left_off)
        places_add(&left_off, name->partition, "/");
    return compare_sides(
        pair, side,
        (struct disk_comparison){.exempt = &left_off,
                                 .is_half_copied = may_be_half_copied(&pair->facts.record, side)},
        out);
}

int stranded_refresh(struct pair *pair)
{
    AUTO(sole_files_free) struct sole_files files = {0};
    const struct record *record = &pair->facts.record;
    enum side running = pair->facts.world.running, side = other_side(running);
    int has_changed = 0;
    if (!running || merge(&pair->facts.world).is_superseded)
        return 0;
    if (may_have_been_used(record, running) && pair->facts.disks[side].chain.has_system) {
        progress_step("Looking for files that only the %s holds", side_title(side));
        TRY(list_strays(pair, side, &files));
        if (files.total || !*record->stranded.earlier_disk)
            has_changed = take_account(pair, &pair->facts.disks[side], false, &files);
    }
    if (running != SIDE_DRIVE || record->state.goal != GOAL_DRIVE ||
        !pair->facts.disks[running].chain.has_system ||
        (record_has_stranded(record, running) && !*record->stranded.earlier_disk))
        return has_changed;
    return has_changed | TRY(refresh_from_earlier_disks(pair));
}
