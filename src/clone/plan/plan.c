/* How each partition is copied, and what else is. */
#include "bootshift/clone/plan.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/table_write.h"

#include <string.h>

#define BREATHING_ROOM (32 * MIB)
#define LOADER_GAP_LIMIT (64 * MIB) /* a larger gap between partitions is just free space */

static int check_content(const struct plan_input *input, const struct plan *plan,
                         const struct partition *from)
{
    static const char *const volumes[][2] = {
        {"crypto_LUKS", "a LUKS volume"},
        {"LVM2_member", "an LVM volume"},
        {"linux_raid_member", "a RAID member"},
        {"zfs_member", "part of a ZFS pool"},
    };
    for (size_t i = 0; i < COUNT_OF(volumes) && !plan->exact; i++)
        if (streq(from->fs.type, volumes[i][0]))
            return with_remedy(
                refuse("partition %u is %s, which bootshift cannot give new IDs or grow", from->number,
                       volumes[i][1]),
                "Copy the disk while it is not in use with 'bootshift clone --raw --keep-ids --no-grow', "
                "then take the source out before you boot the copy.");
    if (filesystem_kind(from->fs.type)->needs_unique_uuid && input->options.keep_ids && !plan->exact)
        return with_remedy(refuse("partition %u is %s, and the kernel must not see its UUID twice",
                                  from->number, from->fs.type),
                           "Drop --keep-ids, or else --shrink, --exclude and --update.");
    return 0;
}

/* The data partition or root; on a disk without a system the largest filesystem that can change size. */
unsigned plan_choose_resizable(const struct plan_input *input)
{
    const struct partition *chosen = NULL;
    unsigned wanted = input->data && !(input->root && input->options.excludes) ? input->data : input->root;
    FOR_EACH (partition, input->source) {
        const struct filesystem *filesystem = filesystem_find(partition->fs.type);
        if (filesystem && filesystem->holds_tree && (filesystem->finish || !input->options.raw) &&
            (wanted ? partition->number == wanted : !chosen || partition->size > chosen->size))
            chosen = partition;
    }
    return chosen ? chosen->number : 0;
}

static const char *why_files(const struct plan_input *input, const struct plan *plan,
                             const struct partition *from, const struct partition *to)
{
    const struct filesystem *filesystem = filesystem_find(from->fs.type);
    const struct fs_facts *facts = &facts_of(input, from->number)->fs;
    if (input->earlier && filesystem->holds_tree)
        return "only what has changed";
    if (plan_forces_files(input, plan, from))
        return plan_forces_files(input, plan, from);
    if (to->size < facts->size)
        return "it shrinks";
    return facts->fixed_size && to->size >= from->size + MIB ? "it cannot grow in place" : NULL;
}

static int choose_files(const struct plan_input *input, const struct partition *from,
                        const struct partition *to, struct step *step)
{
    const struct partition_facts *facts = facts_of(input, from->number);
    if (input->options.raw)
        return with_remedy(
            refuse("partition %u cannot be copied sector by sector: %s", from->number, step->reason),
            "Drop --raw.");
    if (facts->fs.unclean && !facts->live)
        return with_remedy(
            refuse("partition %u was not cleanly unmounted, so its files cannot be read as they are",
                   from->number),
            "Mount and unmount it once. Run fsck on it if that does not help.");
    if (facts->fs.data > to->size)
        return with_remedy(refuse("partition %u of the target is too small by %s", from->number,
                                  format_size(facts->fs.data - to->size).text),
                           "Delete files, or leave some out with --exclude.");
    step->method = METHOD_FILES;
    step->bytes = facts->fs.data;
    step->reuse = input->earlier && filesystem_find(from->fs.type)->holds_tree;
    return 0;
}

static int choose_method(const struct plan_input *input, const struct plan *plan, const struct partition *to,
                         struct step *step)
{
    const struct partition *from = plan_source_of(input, plan, to);
    if (!from)
        return 0;
    const struct filesystem *filesystem = filesystem_find(from->fs.type);
    const struct fs_facts *facts = &facts_of(input, from->number)->fs;
    if (filesystem_kind(from->fs.type)->holds_swap && !plan->exact) {
        step->method = input->earlier ? METHOD_NONE : METHOD_SWAP;
        return 0;
    }
    if (filesystem && (step->reason = why_files(input, plan, from, to)))
        return choose_files(input, from, to, step);
    if (!filesystem && to->size < from->size)
        return refuse("partition %u of the target is smaller than the source's", from->number);
    step->reason = input->options.raw ? NULL
                   : !filesystem      ? "its content is unknown"
                   : facts->unclean   ? "it was not cleanly unmounted"
                                      : NULL;
    step->method = input->options.raw || step->reason ? METHOD_WHOLE : METHOD_BLOCKS;
    step->bytes = step->method == METHOD_WHOLE ? min_u64(from->size, to->size) : facts->needed;

    bool may_grow = to->size > from->size || (from->number == plan->resizable && !input->options.no_grow);
    if (filesystem && filesystem->finish && !facts->fixed_size && may_grow && to->size >= facts->size + MIB)
        step->grow_to = round_down(min_u64(to->size, facts->largest_size), 4096);
    return 0;
}

/* The target's table stays, so it must have room for every partition of the source. */
static int keep_geometry(const struct plan_input *input, struct plan *plan)
{
    plan->table = *input->earlier;
    if (!input->source->is_shared)
        memcpy(plan->table.first_sector, input->source->first_sector, 440);
    FOR_EACH (from, input->source) {
        const struct partition *to = table_find(input->earlier, mapping_target(input->pairing, from->number));
        const struct filesystem *filesystem = filesystem_find(from->fs.type);
        bool is_kept = filesystem && (filesystem->holds_tree || filesystem->holds_swap);
        if (!to && input->earlier->is_shared && from->number != input->root)
            continue; /* it stayed on the card */
        if (!from->extended && (!to || to->extended || (is_kept && !streq(to->fs.type, from->fs.type))))
            return with_remedy(
                refuse("the source's partition %u has no counterpart on the target", from->number),
                "The layout has changed: clone again without --update.");
    }
    return 0;
}

static bool keeps_every_sector(const struct plan_input *input, const struct plan *plan)
{
    AUTO_FREE char *difference = table_difference(&plan->table, input->source);
    return plan->exact && !difference && input->source_table_sound &&
           input->target_sector_size == input->source->sector_size &&
           (plan->table.kind == TABLE_MBR || input->target_size == input->source->disk_size);
}

static void add_partitions(const struct table *table, bool extended_too, struct extents *out)
{
    FOR_EACH (partition, table)
        if (extended_too || !partition->extended)
            extents_add(out, partition->start, partition->size);
}

/* Loaders live before the first partition, and sometimes between two. */
static void choose_loader_area(const struct plan_input *input, struct plan *plan)
{
    AUTO(extents_free) struct extents taken = {0};
    /* A source without a loader must not take away the one that an earlier copy starts by. */
    if (input->source->is_shared || plan->table.is_shared || (input->earlier && !input->loader_sectors.count))
        return;
    add_partitions(input->source, !plan->verbatim, &taken);
    extents_tidy(&taken);
    uint64_t previous_end = 0;
    FOR_EACH (range, &taken) {
        if (input->options.raw || previous_end == 0 || range->start - previous_end <= LOADER_GAP_LIMIT)
            extents_add(&plan->loader, previous_end, range->start - previous_end);
        previous_end = range->end;
    }
    if (input->options.raw)
        extents_add(&plan->loader, previous_end, input->source->disk_size - previous_end);
    add_partitions(&plan->table, !plan->verbatim, &taken);
    table_add_own_sectors(input->source, &taken);
    table_add_own_sectors(&plan->table, &taken);
    extents_subtract(&plan->loader, &taken);
    extents_clip(&plan->loader, 0, plan->table.disk_size);
}

static void keep_targets_keys(const struct plan_input *input, struct plan *plan, struct notes *notes)
{
    AUTO(extents_free) struct extents partitions = {0};
    add_partitions(&plan->table, true, &partitions);
    FOR_EACH (store, &input->target_keys) {
        uint64_t size = store->end - store->start;
        if (extents_touch(&partitions, store->start, size) || plan->exact) {
            note_add(notes, NOTE_WARNING, "board-keys-lost",
                     "The target's own MAC address or keys, at sector %u, will be overwritten.",
                     (unsigned)(store->start / 512));
            continue;
        }
        extents_remove(&plan->loader, store->start, size);
    }
    FOR_EACH (store, &input->source_keys)
        if (extents_touch(&plan->loader, store->start, 1))
            note_add(notes, NOTE_INFO, "board-keys-copied",
                     "The target has no MAC address or keys of its own at sector %u, and gets the source's.",
                     (unsigned)(store->start / 512));
}

uint64_t plan_shrunk_size(const struct plan_input *input, const struct partition *from)
{
    const struct fs_facts *facts = &facts_of(input, from->number)->fs;
    uint64_t least = filesystem_room_for(filesystem_find(from->fs.type), facts);
    return round_up(least + least / 16 + BREATHING_ROOM, MIB);
}

static int lay_out(const struct plan_input *input, struct plan *plan, struct notes *notes)
{
    return (input->host || input->source->is_shared ? plan_beside_geometry : plan_geometry)(input, plan,
                                                                                            notes);
}

/* Laid out once with room to spare, to learn where the partitions end. */
static int shrink_geometry(const struct plan_input *input, struct plan *plan, struct notes *notes)
{
    AUTO_FREE struct plan_input *small = xalloc(sizeof(*small));
    const struct partition *resizable = table_find(input->source, plan->resizable);
    *small = *input;
    small->options.no_grow = true;
    if (!input->options.root_size && plan_shrunk_size(input, resizable) < resizable->size)
        small->options.root_size = plan_shrunk_size(input, resizable);
    small->target_size += small->options.root_size + small->options.boot_size + GIB;
    TRY(lay_out(small, plan, notes));
    uint64_t end = 0;
    FOR_EACH (partition, &plan->table)
        if (!partition->extended)
            end = max_u64(end, partition->start + partition->size);
    small->target_size = round_up(end, MIB) + (plan->table.kind == TABLE_GPT ? MIB : 0);
    return lay_out(small, plan, notes);
}

static int relabel(const struct plan_input *input, struct plan *plan)
{
    const char *label = input->options.label;
    const struct partition *from = table_find(input->source, input->root ? input->root : plan->resizable);
    const struct filesystem *filesystem = from ? filesystem_find(from->fs.type) : NULL;
    if (!filesystem)
        return refuse("the source has no root filesystem for --label to act on");
    if (strlen(label) > filesystem->label_limit)
        return refuse("'%s' is too long: a label on %s has %zu bytes at most", label, from->fs.type,
                      filesystem->label_limit);
    if (facts_of(input, from->number)->label_in_use &&
        (streq(label, from->fs.label) || strpbrk(label, " \t\"'\\$#;")))
        return with_remedy(refuse("the system finds its root by label, and '%s' will not do for that", label),
                           "Choose one that differs from the source's, of letters, digits and dashes.");
    const struct partition *to = table_find(&plan->table, mapping_target(&plan->mapping, from->number));
    COPY_STRING(plan->table.items[to - plan->table.items].fs.label, label);
    return 0;
}

/* A new table keeps the source's numbers, unless a disk is shared. */
static void pair_volumes(const struct plan_input *input, struct plan *plan)
{
    FOR_EACH (from, input->source) {
        unsigned number = input->earlier        ? mapping_target(input->pairing, from->number)
                          : plan->is_rearranged ? plan->numbers[from - input->source->items]
                                                : from->number;
        if (from->extended || !number)
            continue;
        struct transfer *transfer = mapping_add(&plan->mapping, from, table_find(&plan->table, number));
        transfer->role = from->number == input->root   ? VOLUME_ROOT
                         : from->number == input->boot ? VOLUME_BOOT
                                                       : VOLUME_DATA;
        COPY_STRING(transfer->from.subvolume, transfer->role == VOLUME_ROOT ? input->subvolume : "");
    }
}

/* Once the copy's IDs and the methods are known. */
static void complete_mapping(const struct plan_input *input, struct plan *plan)
{
    FOR_EACH (transfer, &plan->mapping) {
        const struct partition *to = table_find(&plan->table, transfer->to.partition);
        transfer->to = volume_name_of(to);
        transfer->method = plan->steps[to - plan->table.items].method;
        COPY_STRING(transfer->to.subvolume, transfer->from.subvolume);
    }
    mapping_project(&plan->mapping, input->source, &plan->table, &plan->projected);
}

int plan_clone(const struct plan_input *input, struct plan *out, struct notes *notes)
{
    const struct plan_options *options = &input->options;
    out->exact = options->raw && options->keep_ids;
    out->resizable = plan_choose_resizable(input);
    FOR_EACH (from, input->source)
        if (!input->host && !(input->earlier && input->earlier->is_shared))
            TRY(check_content(input, out, from));
    if ((options->root_size || options->excludes || options->shrink) && !out->resizable)
        return refuse("the source has no root filesystem for --%s to act on", options->root_size ? "root-size"
                                                                              : options->shrink  ? "shrink"
                                                                                                 : "exclude");
    if (options->boot_size && (!input->boot || input->boot == input->root))
        return refuse("the source has no separate boot partition for --boot-size to act on");
    TRY(input->earlier    ? keep_geometry(input, out)
        : options->shrink ? shrink_geometry(input, out, notes)
                          : lay_out(input, out, notes));
    pair_volumes(input, out);
    TRY(plan_identities(input, out));
    if (options->label)
        TRY(relabel(input, out));
    for (size_t i = 0; i < out->table.count; i++) {
        TRY(choose_method(input, out, &out->table.items[i], &out->steps[i]));
        out->bytes += out->steps[i].bytes;
    }
    complete_mapping(input, out);
    out->verbatim = keeps_every_sector(input, out);
    choose_loader_area(input, out);
    keep_targets_keys(input, out, notes);
    out->bytes += extents_size(&out->loader);
    return 0;
}

void plan_free(struct plan *plan)
{
    extents_free(&plan->loader);
    mapping_free(&plan->mapping);
}
