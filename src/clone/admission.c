/* What a copy would cost a target that holds an earlier one: the facts for sync_admit(). */
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/clone/clone.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/fs/packed_view.h"
#include "bootshift/fs/stamp.h"
#include "bootshift/sync/admit.h"
#include "bootshift/sync/compare.h"
#include "bootshift/sync/loss.h"
#include "bootshift/system/system.h"
#include "bootshift/system/unlock.h"
#include "clone/steps.h"

static struct open_disk source_of(const struct clone *clone)
{
    return (struct open_disk){&clone->source, &clone->facts.source_table, clone->source_files};
}

static struct sync_facts facts_so_far(const struct clone *clone)
{
    return (struct sync_facts){.kind = clone->request.update ? SYNC_UPDATE : SYNC_REPLACE,
                               .source = clone->source.path,
                               .target = clone->target.path,
                               .is_image = clone->target.is_image,
                               .kinship = clone->facts.kinship,
                               .dismissed = clone->facts.partner.dismissed,
                               .allowed = clone->request.options.allowed};
}

static bool replaces_image(const struct clone *clone)
{
    return clone->image.is_made_aside && clone->target.fd >= 0;
}

/* Such a target shows no table, and would pass for a blank one. */
static bool replaces_cut_update(const struct clone *clone)
{
    return !clone->request.update && clone->facts.found_mark && clone->facts.mark.is_update;
}

static bool is_patchy_rescue(const struct open_disk *disk)
{
    FOR_EACH (partition, disk->table) {
        struct volume *volume;
        struct origin origin;
        if (filesystem_kind(partition->fs.type)->holds_tree &&
            volumes_get(disk->volumes, partition->number, &volume) > 0 &&
            origin_read(volume_directory(volume), &origin) > 0 && origin.is_damaged)
            return true;
    }
    return false;
}

static int find_loss(const struct clone *clone, const struct open_disk *target, char **loss)
{
    bool replaces_copy = clone->request.update || clone->facts.kinship == KINSHIP_SAME_SYSTEM;
    if (!replaces_copy && !replaces_image(clone) && !replaces_cut_update(clone))
        return 0;
    /* What the source has lost shows only in the copying, when the earlier copy is gone. */
    if (clone->request.rescue && replaces_copy && !clone->request.update && !clone->facts.found_mark &&
        !is_patchy_rescue(target)) {
        *loss =
            xstrdup("Only that copy may still have what cannot be read. A rescue is safe on another disk.");
        return 1;
    }
    return loss_find(&(struct loss_search){source_of(clone), &clone->facts.chain,
                                           replaces_copy ? target : NULL, &clone->facts.pairing,
                                           clone->request.rescue},
                     loss);
}

/* All that shows from outside is the IDs, and the header of a root that bootshift has encrypted. */
static bool may_hide_copy(const struct clone *clone, const struct table *table)
{
    AUTO(lineage_free) struct lineage outside = {0};
    lineage_of_original(table, &outside);
    FOR_EACH (partition, table)
        if (partition_is_closed(partition) &&
            (partition->luks.unlock || lineage_pair(&clone->facts.lineage, &outside, NULL)))
            return true;
    return false;
}

/* A copy that is locked would pass for a stranger's disk, and be replaced without a look at its files. */
static int unlock_to_compare(const struct clone *clone, const struct medium *target, struct table *table)
{
    const guard_set allowed = clone->request.options.allowed;
    if (clone->request.update || clone->request.options.raw || allowed & GUARD_BIT(GUARD_NEWER_TARGET) ||
        !may_hide_copy(clone, table) || system_unlock(target, table, 0, true) >= 0)
        return 0;
    TRY(interrupt_check());
    const struct error cause = *error_last();
    return guard(
        allowed, GUARD_NEWER_TARGET,
        with_remedy(
            refuse("%s may hold files that %s lacks: %s", target->path, clone->source.path, cause.cause),
            "With its passphrase, on a terminal or in --key-file FILE, the two are compared."));
}

/* Its filesystems are half replayed, so what it holds cannot be told until the update is finished. */
static int guard_cut_update(const struct clone *clone)
{
    const guard_set allowed = clone->request.options.allowed;
    if (!replaces_cut_update(clone) || allowed & GUARD_BIT(GUARD_NEWER_TARGET))
        return 0;
    AUTO(notes_free) struct notes unused = {0};
    AUTO(clone_free) struct clone *earlier = clone_new(&unused);
    const char *path = clone->target.path;
    TRY(medium_open(path, &earlier->target));
    if (clone_prepare_interrupted(earlier) < 0)
        return interrupt_check();
    return guard(
        allowed, GUARD_NEWER_TARGET,
        with_remedy(refuse("%s holds a copy whose update was cut short, and may hold files that %s lacks",
                           path, clone->source.path),
                    "Nothing of it is lost. Finish it with 'sudo bootshift clone --update %s', and "
                    "try again: the two are then compared.",
                    path));
}

static int read_source_lineage(struct clone *clone)
{
    const struct open_disk source = source_of(clone);
    /* An exact copy looks into nothing, and a dying card's list is not worth failing for. */
    if (!clone->facts.chain.details ||
        (lineage_read(&source, &clone->facts.lineage) < 0 && clone->request.rescue)) {
        lineage_free(&clone->facts.lineage);
        lineage_of_original(&clone->facts.source_table, &clone->facts.lineage);
    }
    return clone->facts.lineage.count ? 0 : ERROR_REFUSED;
}

int clone_relate(struct clone *clone)
{
    TRY(read_source_lineage(clone));
    TRY(guard_cut_update(clone));
    TRY(unlock_to_compare(clone, &clone->target, &clone->facts.target_table));
    AUTO(volumes_release)
    struct volumes *files = volumes_open_replayed(&clone->target, &clone->facts.target_table);
    AUTO(lineage_free) struct lineage of_target = {0};
    AUTO_FREE char *loss = NULL;
    const struct open_disk source = source_of(clone),
                           target = {&clone->target, &clone->facts.target_table, files};
    if (clone->facts.target_table.count) {
        int status = lineage_read(&target, &of_target);
        if (status < 0 && clone->request.update)
            return status;
        if (status >= 0)
            clone->facts.kinship = lineage_pair_disks(&clone->facts.lineage, &source, &of_target, &target,
                                                      &clone->facts.pairing);
        /* Its fstab may be the source's, as yet unedited. */
        if (clone->facts.kinship && clone->facts.found_mark && of_target.items[0].shape.branches.count) {
            shape_free(&clone->facts.pairing.to);
            shape_copy(&of_target.items[0].shape, &clone->facts.pairing.to);
        }
    }
    /* An update in place may have been cut short while it made a filesystem anew. Its mark names the source.
     */
    if (clone->facts.found_mark && clone->request.update && !clone->facts.kinship) {
        clone->facts.kinship = KINSHIP_SAME_SYSTEM;
        FOR_EACH (from, &clone->facts.source_table)
            if (!from->extended && table_find(&clone->facts.target_table, from->number))
                mapping_add(&clone->facts.pairing, from,
                            table_find(&clone->facts.target_table, from->number));
    }
    struct sync_facts facts = facts_so_far(clone);
    if (facts.kinship || !clone->request.update)
        TRY(find_loss(clone, &target, &loss));
    facts.loss = loss;
    return sync_admit(&facts);
}

static bool source_is_retired(const struct clone *clone)
{
    AUTO(text_free) struct text role = {0};
    bool replaces_copy = clone->request.update || replaces_image(clone);
    return replaces_copy && !clone->facts.partner.is_target && clone->facts.chain.has_system &&
           system_read(&clone->facts.chain, ROLE_PATH, 64, &role) > 0 && streq(role.data, "old\n");
}

/* An exact copy has neither lists nor stamps. An earlier image in a series is as old as its file. */
static int64_t age_of_exact_predecessor(const struct clone *clone)
{
    struct stat found;
    return clone->request.predecessor && clone->plan.layout.exact &&
                   stat(clone->request.predecessor, &found) == 0
               ? (int64_t)found.st_mtim.tv_sec * 1000000000 + found.st_mtim.tv_nsec
               : 0;
}

static int compare(const struct clone *clone, struct sole_files *out)
{
    AUTO(volumes_release)
    struct volumes *files = volumes_open_replayed(&clone->target, &clone->facts.target_table);
    AUTO(chain_free) struct boot_chain chain = {0};
    const struct root_hints hints = {.root = mapping_target(&clone->facts.pairing, clone->facts.chain.root)};
    bool has_chain = chain_load(files, &clone->facts.target_table, &hints, &chain) >= 0;
    bool is_update = clone->request.update;
    AUTO(strings_free) struct strings exempt = {0};
    strings_append(&exempt, &clone->facts.partner.own_files);
    /* The plan of an image's successor is not about the image that it is compared with. */
    const struct mapping *mapping =
        clone->plan.input.earlier ? &clone->plan.layout.mapping : &clone->facts.pairing;
    FOR_EACH (transfer, mapping)
        if (is_update && facts_of(&clone->plan.input, transfer->from.partition)->is_skipped)
            places_add(&exempt, transfer->to.partition, "/");
    return compare_disks(
        &(struct disk_comparison){.holder = {&clone->target, &clone->facts.target_table, files},
                                  .other = source_of(clone),
                                  .mapping = mapping,
                                  .lineage = &clone->facts.lineage,
                                  .chain = has_chain ? &chain : NULL,
                                  .exempt = &exempt,
                                  .kept = is_update ? &clone->request.excludes : NULL,
                                  .keeps_unpaired = is_update && !clone->request.predecessor,
                                  .ignores_unmountable = !is_update,
                                  .counts_deletions = is_update,
                                  .seeks_changes_only = true,
                                  .parted = age_of_exact_predecessor(clone)},
        out);
}

/* Its IDs show that. Nobody can write into such an image, so it has nothing that the source has not had. */
static bool is_packed_from_source(const struct clone *clone)
{
    AUTO(medium_close) struct medium head = MEDIUM_CLOSED;
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    AUTO(lineage_free) struct lineage image = {0};
    AUTO(lineage_free) struct lineage source = {0};
    if (packed_open_head(clone->target.path, &head) < 0 || table_read(&head, table) < 0)
        return false;
    lineage_of_original(table, &image);
    lineage_of_original(&clone->facts.source_table, &source);
    return !table->count || lineage_is_made_from(&image, &source);
}

/* An image of another disk of the same system may be all that is left of that disk. */
static int compare_packed(const struct clone *clone, struct sole_files *out)
{
    AUTO(medium_close) struct medium image = MEDIUM_CLOSED;
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    AUTO(chain_free) struct boot_chain chain = {0};
    if (is_packed_from_source(clone))
        return 0;
    int status = packed_open(clone->target.path, &image);
    if (status < 0)
        return guard(clone->request.options.allowed, GUARD_NEWER_TARGET,
                     with_context(status, "%s is of another disk, and may hold files that this one lacks",
                                  clone->target.path));
    TRY(table_read(&image, table));
    TRY(unlock_to_compare(clone, &image, table));
    AUTO(volumes_release) struct volumes *files = volumes_open_replayed(&image, table);
    bool has_chain = chain_load(files, table, &(struct root_hints){0}, &chain) >= 0;
    return compare_copies(&(struct disk_comparison){.holder = {&image, table, files},
                                                    .other = source_of(clone),
                                                    .chain = has_chain ? &chain : NULL,
                                                    .ignores_unmountable = true},
                          out);
}

int clone_admit(struct clone *clone)
{
    AUTO(sole_files_free) struct sole_files sole = {0};
    const guard_set both =
        GUARD_BIT(GUARD_NEWER_TARGET) | (clone->request.update ? GUARD_BIT(GUARD_MASS_DELETION) : 0);
    struct sync_facts facts = facts_so_far(clone);
    facts.source_is_retired = source_is_retired(clone);
    TRY(sync_admit(&facts));
    TRY(clone_guard_keys(clone));
    facts.sole = &sole;
    if (clone->image.is_packed && clone->target.fd >= 0 && !(facts.allowed & GUARD_BIT(GUARD_NEWER_TARGET))) {
        TRY(compare_packed(clone, &sole));
        return sync_admit(&facts);
    }
    /* An exact copy keeps no lists, and one that was cut short was admitted when it began. */
    bool is_exact_twin =
        !clone->request.update && streq(clone->facts.target_table.id, clone->facts.source_table.id);
    if (!clone->facts.kinship || clone->facts.found_mark || is_exact_twin || (facts.allowed & both) == both)
        return 0;
    TRY(compare(clone, &sole));
    return sync_admit(&facts);
}
