#include "migration/sync_plan.h"

#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/bootfiles/initramfs.h"
#include "bootshift/commands/comparison.h"
#include "bootshift/disk/keys.h"
#include "bootshift/sync/compare.h"
#include "bootshift/sync/set_aside.h"
#include "bootshift/system/fallback.h"
#include "bootshift/system/shape.h"
#include "bootshift/system/shared_boot.h"
#include "migration/effects/undo.h"
#include "migration/pair_mapping.h"

#include <string.h>

/* While the card's boot files start the board, they are not overwritten. The drive's upgrades are in them. */
static bool spares_boot(const struct pair *pair, enum side target)
{
    return target == SIDE_CARD && pair->facts.record.state.strategy.card_starts_drive &&
           !pair->facts.record.boot_disk.id[0];
}

/* A drive that the firmware may prefer stays hidden while it is a mixture of old and new. */
static bool stays_hidden(const struct pair *pair, enum side target)
{
    return target == SIDE_DRIVE && pair->facts.world.effects[EFFECT_HIDDEN_FOR_NOW] == PRESENCE_PRESENT;
}

/* The drive's system mounts such a partition from the card, so it is neither copied nor left behind. */
static bool stays_on_card(const struct pair *pair, unsigned number)
{
    return pair->facts.record.state.strategy.root_only &&
           !mapping_from(&pair->facts.record.mapping, number) && pair->facts.disks[SIDE_DRIVE].table &&
           pair->facts.disks[SIDE_DRIVE].table->is_shared;
}

/* The path of a file itself, whether or not it is a link. */
static int locate(const struct boot_chain *chain, const char *path, unsigned partition, struct strings *out)
{
    AUTO(edits_free) struct edits located = {0};
    TRY(system_edit(chain, EDIT_REMOVE, path, NULL, "", &located));
    if (located.items[0].partition == partition)
        strings_add(out, located.items[0].path);
    return 0;
}

static int list_spared(const struct pair *pair, enum side target, unsigned partition, struct strings *out)
{
    const struct boot_chain *source = &pair->facts.disks[other_side(target)].chain;
    const struct table *table = pair->facts.disks[other_side(target)].table;
    AUTO(strings_free) struct strings own_files = {0}; /* each disk's own part of the migration */
    system_list_records(&own_files);
    STRINGS_ADD(&own_files, DEFAULT_STATE_DIR "/copied-modules",
                DEFAULT_STATE_DIR "/" COMPARISON_BEFORE_FILE);
    if (record_encrypts(&pair->facts.record))
        STRINGS_ADD(&own_files, DEFAULT_STATE_DIR "/" KEPT_KEYS_NAME, DATA_KEY_PATH);
    FOR_EACH (path, &own_files)
        TRY(locate(source, *path, partition, out));
    /* A loader that a power cut had torn would leave the board dead. */
    if (target == SIDE_CARD && partition_is_loader(table, table_find(table, partition)))
        strings_add(out, "/");
    if (spares_boot(pair, target) && partition == source->boot)
        strings_format(out, "%s%s", source->boot == source->root ? chain_subvolume(source) : "",
                       source->boot == source->root ? "/boot" : "/");
    return 0;
}

static void add_followed(const struct mapping *mapping, unsigned partition, const struct strings *paths,
                         struct strings *places)
{
    FOR_EACH (path, paths) {
        AUTO_FREE char *there = NULL;
        unsigned number = mapping_follow(mapping, partition, *path, &there);
        if (number)
            places_add(places, number, there);
    }
}

/* The card has had the drive's boot files, and differs in those that it has pointed back at itself. */
static bool has_taken_boot_files_home(const struct pair *pair)
{
    const struct record *record = &pair->facts.record;
    return spares_boot(pair, SIDE_CARD) && record->state.goal == GOAL_ROLLED_BACK &&
           record->last_catch_up.target == SIDE_CARD;
}

int sync_plan_list_own(const struct pair *pair, enum side side, struct strings *places)
{
    AUTO(mapping_free) struct mapping mapping = {0};
    pair_mapping_to(pair, side, &mapping);
    if (side == SIDE_CARD)
        strings_append(places, &pair->facts.record.card_edited);
    FOR_EACH (partition, pair->facts.disks[side].table)
        if (side == SIDE_CARD && stays_on_card(pair, partition->number))
            places_add(places, partition->number, "/");
    AUTO(edits_free) struct edits hidden = {0};
    TRY(chain_reveal(&pair->facts.disks[side].chain, &hidden));
    FOR_EACH (edit, &hidden)
        places_add(places, edit->partition, edit->path);
    FOR_EACH (transfer, &mapping) {
        AUTO(strings_free) struct strings paths = {0};
        if (!pair->facts.record.boot_disk.id[0] || side == SIDE_DRIVE)
            undo_list_paths(pair, side, transfer->to.partition, &paths);
        FOR_EACH (path, &paths)
            places_add(places, transfer->to.partition, *path);
    }
    FOR_EACH (from, pair->facts.disks[other_side(side)].table) {
        AUTO(strings_free) struct strings paths = {0};
        TRY(list_spared(pair, side, from->number, &paths));
        if (side == SIDE_DRIVE && has_taken_boot_files_home(pair))
            places_on(&pair->facts.record.card_edited, from->number, &paths);
        add_followed(&mapping, from->number, &paths, places);
    }
    return 0;
}

static bool lies_in(const struct strings *places, const char *path)
{
    FOR_EACH (place, places)
        if (path_lies_in(path, *place))
            return true;
    return false;
}

static int drop_spared(const struct pair *pair, enum side target, struct edits *all, struct edits *out)
{
    FOR_EACH (edit, all) {
        AUTO(strings_free) struct strings spared = {0};
        TRY(list_spared(pair, target, edit->partition, &spared));
        if (!lies_in(&spared, edit->path)) {
            *LIST_APPEND(out) = *edit;
            *edit = (struct edit){0};
        }
    }
    return 0;
}

/* The source's file, or what the edits make of it, goes to the hidden name. */
static int write_hidden(const struct system_disk *source, const struct edit *rename, struct edits *edits)
{
    struct volume *volume;
    TRY(volumes_get(source->volumes, rename->partition, &volume));
    unsigned mode = (unsigned)TRY(volume_mode_for_copy(volume, rename->path));
    FOR_EACH (edit, edits)
        if (edit->kind == EDIT_WRITE && edit->partition == rename->partition &&
            streq(edit->path, rename->path)) {
            free_pointer(&edit->path);
            edit->path = xstrdup(rename->content.data);
            edit->mode = mode;
            return 0;
        }
    struct edit *edit =
        edits_add(edits, EDIT_WRITE, rename->partition, rename->content.data, "copy it, hidden");
    edit->mode = mode;
    return volume_read(volume, rename->path, INITRAMFS_LIMIT, &edit->content);
}

/* With the other disk taken out, the target would stop in emergency mode. */
static int check_mounts_go_along(const struct pair *pair, enum side target, const struct mapping *mapping)
{
    const struct system_disk *source = &pair->facts.disks[other_side(target)];
    FOR_EACH (partition, source->table) {
        if ((target == SIDE_DRIVE && stays_on_card(pair, partition->number)) ||
            shape_leaves_off(&mapping->from, partition->number) ||
            shape_branch_on(&mapping->from, partition->number))
            continue;
        AUTO_FREE char *mount = mapping_from(mapping, partition->number)
                                    ? NULL
                                    : chain_find_mount_of(&source->chain, partition->number);
        if (mount)
            return with_remedy(
                refuse("the system cannot boot without partition %u, which only the %s has: %s",
                       partition->number, side_title(other_side(target)), mount),
                "Give that line of /etc/fstab the option nofail.");
    }
    return 0;
}

int sync_plan_edits(struct pair *pair, enum side target, struct edits *out)
{
    const struct system_disk *source = &pair->facts.disks[other_side(target)];
    AUTO(edits_free) struct edits all = {0};
    AUTO(edits_free) struct edits renames = {0};
    AUTO(notes_free) struct notes told_before = {0};
    AUTO(mapping_free) struct mapping mapping = {0};
    struct retarget to = pair_destination(pair, source, target);
    pair_mapping_to(pair, target, &mapping);
    to.root_only = pair->facts.record.state.strategy.root_only &&
                   (target == SIDE_DRIVE || pair->facts.record.boot_disk.id[0]);
    to.has_card = true;
    TRY(check_mounts_go_along(pair, target, &mapping));
    TRY(chain_retarget(&source->chain, &to, &all, &told_before));
    TRY(drop_spared(pair, target, &all, out));
    if (stays_hidden(pair, target))
        TRY(chain_hide(&source->chain, &renames));
    FOR_EACH (rename, &renames)
        if (rename->kind == EDIT_RENAME && !stays_on_card(pair, rename->partition))
            TRY(write_hidden(source, rename, out));
    return edits_follow_mapping(out, &mapping);
}

static int add_partition(struct pair *pair, enum side target, const struct partition *from,
                         const struct partition *to, const struct edits *renames, struct file_sync *file_sync)
{
    AUTO(strings_free) struct strings spared = {0};
    TRY(list_spared(pair, target, from->number, &spared));
    if (strings_contain(&spared, "/"))
        return 0;
    FOR_EACH (rename, renames)
        if (rename->kind == EDIT_RENAME && rename->partition == from->number)
            STRINGS_ADD(&spared, rename->path, rename->content.data);
    struct file_sync_partition *partition = file_sync_add(file_sync, from, to);
    strings_append(&partition->spared, &spared);
    if (target == SIDE_DRIVE)
        strings_add(&partition->spared, ASIDE_DIRECTORY);
    if (target == SIDE_DRIVE && to->number == pair->facts.record.disks[target].root)
        partition->excludes = &pair->facts.record.excludes;
    return 0;
}

/* Those of one partition of the source. */
static int add_parts(struct pair *pair, enum side target, const struct partition *from,
                     const struct parts *parts, const struct edits *renames, struct file_sync *file_sync)
{
    size_t first = file_sync->partitions.count;
    FOR_EACH (part, parts) {
        if (part->from != from->number)
            continue;
        TRY(add_partition(pair, target, from, table_find(file_sync->target_table, part->to), renames,
                          file_sync));
        part_copy(part, &file_sync->partitions.items[file_sync->partitions.count - 1].part);
        struct file_sync_partition *leader = &file_sync->partitions.items[first];
        if (target == SIDE_DRIVE && !*part->to_path)
            strings_format(&leader->spared, "%s" ASIDE_DIRECTORY, part->from_path);
        leader->excludes = target == SIDE_DRIVE ? &pair->facts.record.excludes : NULL;
    }
    return 0;
}

static bool are_alike(const struct transfer *transfer)
{
    return transfer &&
           (streq(transfer->from.type, transfer->to.type) ||
            (!filesystem_find(transfer->from.type) && !filesystem_find(transfer->to.type))) &&
           streq(transfer->from.subvolume, transfer->to.subvolume);
}

int sync_plan(struct pair *pair, enum side target, struct file_sync *out)
{
    const struct system_disk *from = &pair->facts.disks[other_side(target)], *to = &pair->facts.disks[target];
    AUTO(edits_free) struct edits renames = {0};
    AUTO(mapping_free) struct mapping mapping = {0};
    AUTO(parts_free) struct parts parts = {0};
    pair_mapping_to(pair, target, &mapping);
    parts_find(&mapping, &parts);
    parts_note_snapshots(&parts, from->volumes, pair->request.notes);
    /* The drive is not started until it is up to date. The card may be all that is left of a bad day. */
    bool stages = target == SIDE_CARD && !pair->facts.record.may_copy_in_place &&
                  !(pair->request.settings->allowed & GUARD_BIT(GUARD_IN_PLACE));
    *out = (struct file_sync){.source = from->medium,
                              .target = to->medium,
                              .source_table = from->table,
                              .target_table = to->table,
                              .stage = stages ? to->chain.root : 0,
                              .tolerate_outrun = true};
    if (stays_hidden(pair, target))
        TRY(chain_hide(&from->chain, &renames));
    FOR_EACH (partition, from->table) {
        const struct transfer *transfer = mapping_from(&mapping, partition->number);
        if (shape_leaves_off(&mapping.from, partition->number))
            continue;
        if (parts_read(&parts, partition->number) &&
            (!transfer || mapping_converts(&mapping) || are_alike(transfer)))
            TRY(add_parts(pair, target, partition, &parts, &renames, out));
        else if (are_alike(transfer))
            TRY(add_partition(pair, target, partition, table_find(to->table, transfer->to.partition),
                              &renames, out));
        else if (partition->number == from->chain.root)
            return with_remedy(
                refuse(reword("the roots of the card and of the drive are laid out differently")),
                "Copy the files that you need by hand.");
        else if (!partition->extended && !(target == SIDE_DRIVE && stays_on_card(pair, partition->number)))
            note_add(pair->request.notes, NOTE_WARNING, "partition-left",
                     "Partition %u of the %s has no counterpart on the %s, and is not copied.",
                     partition->number, side_title(other_side(target)), side_title(target));
    }
    return 0;
}

int sync_plan_finish(struct pair *pair, enum side target)
{
    struct system_disk *card = &pair->facts.disks[SIDE_CARD];
    AUTO(edits_free) struct edits edits = {0};
    if (!spares_boot(pair, target))
        return 0;
    /* The card follows the drive's kernel by itself, but not an overlay that was added alone. */
    if (pair->facts.record.state.strategy.root_only)
        TRY(chain_leave_root_only(&card->chain, card->table, &edits));
    else if (pair->facts.disks[SIDE_DRIVE].chain.has_system)
        TRY(boot_files_mirror(&pair->facts.disks[SIDE_DRIVE].chain, &card->chain, &edits));
    TRY(edits_apply(&edits, card->volumes));
    return system_disk_reload(card);
}
