#include "bootshift/migration/stranded.h"

#include "bootshift/base/progress.h"
#include "bootshift/migration/admit.h"
#include "migration/level_plan.h"

#include <stdlib.h>

int stranded_list(struct pair *pair, enum side side, struct sole_files *out)
{
    const struct system_disk *holder = &pair->disks[side], *other = &pair->disks[other_side(side)];
    AUTO(disk_comparison_free)
    struct disk_comparison comparison = {.holder = {holder->medium, holder->table, holder->volumes},
                                         .other = {other->medium, other->table, other->volumes},
                                         .chain = &holder->chain,
                                         .is_half_copied = pair->record.state.torn,
                                         .parted = (pair->record.parted + 1) * 1000000000};
    FOR_EACH (partition, holder->table) {
        const struct partition *twin = table_find(other->table, partition->number);
        struct compared_partition compared = {
            .number = partition->number,
            .counterpart = twin && streq(twin->fs.type, partition->fs.type) ? twin->number : 0,
            .excludes =
                side == SIDE_CARD && partition->number == holder->chain.root ? &pair->record.excludes : NULL};
        *LIST_APPEND(&comparison.partitions) = compared;
        struct strings *exempt = &comparison.partitions.items[comparison.partitions.count - 1].exempt;
        TRY(level_plan_list_own(pair, side, partition->number, exempt));
        if (strings_contain(exempt, "/")) {
            strings_free(exempt);
            comparison.partitions.count--;
        }
    }
    return compare_disks(&comparison, out);
}

int stranded_guard(struct pair *pair, enum side side, const char *loss)
{
    AUTO(sole_files_free) struct sole_files files = {0};
    const struct record *record = &pair->record;
    if (pair->settings->allowed & GUARD_BIT(GUARD_NEWER_TARGET))
        return 0;
    TRY(stranded_list(pair, side, &files));
    if (!files.total || (record->stranded.side == side && record->stranded.dismissed == files.digest))
        return 0;
    AUTO_FREE char *named = sole_files_describe(&files, pair->is_unattended);
    return guard(pair->settings->allowed, GUARD_NEWER_TARGET,
                 with_remedy(refuse("only the %s has %s", side_name(side), named),
                             "%s 'sudo bootshift diff %s' lists them all: copy what you need first.", loss,
                             pair->disks[side].medium->path));
}

static bool may_have_been_used(const struct record *record, enum side running)
{
    /* Once after a catch-up, so that a write which escaped it is at least named. */
    bool is_unchecked = record->last_catch_up.target == SIDE_DRIVE && record->stranded.side != SIDE_CARD;
    return boot_needs_comparison(&record->state, running,
                                 is_unchecked || record->card_restarted || record->stranded.count);
}

int stranded_refresh(struct pair *pair)
{
    AUTO(sole_files_free) struct sole_files files = {0};
    struct record *record = &pair->record;
    enum side running = pair->world.running, side = other_side(running);
    if (!running || !may_have_been_used(record, running) || !pair->disks[side].chain.has_system ||
        merge(&pair->world).is_superseded)
        return 0;
    progress_step("Looking for files that only the %s holds", side_name(side));
    TRY(stranded_list(pair, side, &files));
    AUTO_FREE char *examples = strings_join(&files.public_examples, ", ");
    AUTO_FREE char *path = realpath(pair->disks[side].medium->path, NULL);
    struct stranded *stranded = &record->stranded;
    bool has_moved = path && files.total && !streq(path, record->disks[side].path);
    if (stranded->side == side && stranded->digest == files.digest && !has_moved)
        return 0;
    *stranded = (struct stranded){side, files.total, "", files.digest, stranded->dismissed};
    COPY_STRING(stranded->examples, examples);
    if (has_moved)
        COPY_STRING(record->disks[side].path, path);
    pair->has_unsaved[running] = true;
    return 1;
}
