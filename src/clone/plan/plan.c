/* How each partition is copied, and what else is. */
#include "bootshift/clone/plan.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/table_write.h"

#include <string.h>

#define LOADER_GAP_LIMIT (64 * MIB) /* a larger gap between partitions is just free space */

/* Its copy has the same IDs, and nothing can hold its writers back. */
static int check_container(const struct plan_input *input, const struct partition *from)
{
    const struct partition_facts *facts = facts_of(input, from->number);
    const char *name = filesystem_container_name(from->fs.type);
    AUTO_FREE char *skip =
        facts->may_be_skipped ? xformat("Leave it off with --skip %u. ", from->number) : xstrdup("");
    AUTO_FREE char *state = name ? xformat("%s in use", name) : xstrdup("in use by another device");
    if (facts->is_held)
        return with_remedy(
            refuse("partition %u is %s, so no copy of it would be one instant", from->number, state),
            "%sTo copy it too, close it first.", skip);
    if (!name || input->options.keep_ids || !facts->meets_its_twin || !filesystem_is_pooled(from->fs.type))
        return 0;
    return guard(input->options.allowed, GUARD_SHARED_ID,
                 with_remedy(refuse("partition %u is %s. With its copy attached too, neither might start",
                                    from->number, name),
                             "%sOtherwise never start a system with both disks attached.", skip));
}

static int check_content(const struct plan_input *input, const struct plan *plan,
                         const struct partition *from)
{
    if (facts_of(input, from->number)->is_skipped)
        return 0;
    TRY(check_container(input, from));
    if (filesystem_kind(from->fs.type)->needs_unique_uuid && input->options.keep_ids && !plan->exact)
        return with_remedy(refuse("partition %u is %s, and the kernel must not see its UUID twice",
                                  from->number, from->fs.type),
                           "Drop --keep-ids, or else --shrink, --exclude and --update.");
    return 0;
}

static const char *why_files(const struct plan_input *input, const struct plan *plan,
                             const struct partition *from, const struct partition *to)
{
    const struct filesystem *filesystem = filesystem_find(from->fs.type);
    const struct fs_facts *facts = &facts_of(input, from->number)->fs;
    if (input->earlier && filesystem->holds_tree)
        return "only what has changed";
    if (parts_write(&plan->parts, to->number) && plan_splits_root(input))
        return to->number == plan->data ? "from the root" : plan_splits_root(input);
    if (plan_forces_files(input, plan, from))
        return plan_forces_files(input, plan, from);
    if (partition_content_size(to) < facts->size)
        return "it shrinks";
    return facts->fixed_size && partition_content_size(to) >= partition_content_size(from) + MIB
               ? "it cannot grow in place"
               : NULL;
}

/* An update of a disk finds out later how large its parts are. */
static uint64_t bytes_for(const struct plan_input *input, const struct plan *plan,
                          const struct partition *from, const struct partition *to)
{
    bool is_root = mapping_to(&plan->mapping, to->number);
    if (!parts_write(&plan->parts, to->number))
        return facts_of(input, from->number)->fs.data;
    if (input->root_part.file_count)
        return is_root ? input->root_part.data : input->data_part.data;
    return is_root ? min_u64(facts_of(input, from->number)->fs.data, partition_content_size(to)) : 0;
}

static int choose_files(const struct plan_input *input, const struct plan *plan, const struct partition *from,
                        const struct partition *to, struct step *step)
{
    const struct partition_facts *facts = facts_of(input, from->number);
    if (input->options.raw)
        return with_remedy(
            refuse("partition %u cannot be copied sector by sector: %s", from->number, step->reason),
            "Drop %s.", plan_raw_options(input));
    if (facts->fs.unclean && !facts->live)
        return with_remedy(
            refuse("partition %u was not cleanly unmounted, so its files cannot be read as they are",
                   from->number),
            "Mount and unmount it once. Run fsck on it if that does not help.");
    step->method = METHOD_FILES;
    step->bytes = bytes_for(input, plan, from, to);
    if (step->bytes > partition_content_size(to))
        return plan_advise_on_room(input, from,
                                   refuse("partition %u of the target is too small by %s", to->number,
                                          format_size(step->bytes - partition_content_size(to)).text));
    step->reuse = input->earlier && filesystem_find(from->fs.type)->holds_tree;
    return 0;
}

static int choose_method(const struct plan_input *input, const struct plan *plan, const struct partition *to,
                         struct step *step)
{
    const struct partition *from = plan_source_of(input, plan, to);
    if (!from || facts_of(input, from->number)->is_skipped)
        return 0;
    const struct filesystem *filesystem = filesystem_find(from->fs.type);
    const struct fs_facts *facts = &facts_of(input, from->number)->fs;
    if (filesystem_kind(from->fs.type)->holds_swap && !plan->exact) {
        step->method = input->earlier ? METHOD_NONE : METHOD_SWAP;
        return 0;
    }
    if (filesystem && (step->reason = why_files(input, plan, from, to)))
        return choose_files(input, plan, from, to, step);
    if (!filesystem && to->size < from->size)
        return refuse("partition %u of the target is smaller than the source's", from->number);
    step->reason = input->options.raw ? NULL
                   : !filesystem      ? "its content is unknown"
                   : facts->unclean   ? "it was not cleanly unmounted"
                                      : NULL;
    step->method = input->options.raw || step->reason ? METHOD_WHOLE : METHOD_BLOCKS;
    uint64_t old_size = partition_content_size(from), new_size = partition_content_size(to);
    step->bytes = step->method == METHOD_WHOLE ? min_u64(old_size, new_size) : facts->needed;
    bool may_grow = new_size > old_size || (from->number == plan->resizable && !input->options.no_grow);
    if (filesystem && filesystem->finish && !facts->fixed_size && may_grow && new_size >= facts->size + MIB)
        step->grow_to = round_down(min_u64(new_size, facts->largest_size), 4096);
    return 0;
}

static void keep_geometry(const struct plan_input *input, struct plan *plan)
{
    plan->table = *input->earlier;
    if (!plan_loader_table(input)->is_shared)
        memcpy(plan->table.first_sector, plan_loader_table(input)->first_sector, 440);
    for (size_t i = 0; i < input->source->count; i++)
        plan->numbers[i] = mapping_target(input->pairing, input->source->items[i].number);
}

/* The target's table stays, so it must have room for every partition of the source. */
static int check_counterpart(const struct plan_input *input, const struct plan *plan,
                             const struct partition *from)
{
    const struct partition *to = table_find(input->earlier, mapping_target(input->pairing, from->number));
    const struct partition_facts *facts = facts_of(input, from->number);
    const struct filesystem *filesystem = filesystem_find(from->fs.type);
    bool is_kept = filesystem && (filesystem->holds_tree || filesystem->holds_swap);
    bool stayed_on_card = !to && input->earlier->is_shared && from->number != input->root;
    bool changes_type = from->number == input->root ? mapping_converts(&plan->mapping) : !to;
    if (from->extended || facts->is_skipped || stayed_on_card ||
        (changes_type && parts_read(&plan->parts, from->number)) ||
        (to && !to->extended && (!is_kept || streq(to->fs.type, from->fs.type))))
        return 0;
    error_set("the source's partition %u has no counterpart on the target", from->number);
    if (facts->may_be_skipped)
        return with_remedy(ERROR_REFUSED, "Leave it out with --skip %u, or clone again without --update.",
                           from->number);
    return with_remedy(ERROR_REFUSED, "The layout has changed: clone again without --update.");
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
    const struct table *holder = plan_loader_table(input);
    /* A source without a loader must not take away the one that an earlier copy starts by. */
    if (holder->is_shared || plan->table.is_shared || (input->earlier && !input->loader_sectors.count))
        return;
    add_partitions(holder, !plan->verbatim, &taken);
    /* From there on, a card's layout is not the copy's. */
    if (input->card)
        extents_add(&taken, plan_first_start(holder), holder->disk_size - plan_first_start(holder));
    extents_tidy(&taken);
    uint64_t previous_end = 0;
    FOR_EACH (range, &taken) {
        if (input->options.raw || previous_end == 0 || range->start - previous_end <= LOADER_GAP_LIMIT)
            extents_add(&plan->loader, previous_end, range->start - previous_end);
        previous_end = range->end;
    }
    if (input->options.raw)
        extents_add(&plan->loader, previous_end, holder->disk_size - previous_end);
    add_partitions(&plan->table, !plan->verbatim, &taken);
    table_add_own_sectors(holder, &taken);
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

static int relabel(const struct plan_input *input, struct plan *plan)
{
    const char *label = input->options.label;
    const struct partition *from = table_find(input->source, input->root ? input->root : plan->resizable);
    const struct partition *to =
        from ? table_find(&plan->table, mapping_target(&plan->mapping, from->number)) : NULL;
    const struct filesystem *filesystem = to ? filesystem_find(to->fs.type) : NULL;
    if (!filesystem)
        return refuse("the source has no root filesystem for --label to act on");
    if (strlen(label) > filesystem->label_limit)
        return refuse("'%s' is too long: a label on %s has %zu bytes at most", label, to->fs.type,
                      filesystem->label_limit);
    if (facts_of(input, from->number)->label_in_use &&
        (streq(label, from->fs.label) || strpbrk(label, " \t\"'\\$#;")))
        return with_remedy(refuse("the system finds its root by label, and '%s' will not do for that", label),
                           "Choose one that differs from the source's, of letters, digits and dashes.");
    COPY_STRING(plan->table.items[to - plan->table.items].fs.label, label);
    return 0;
}

static void find_parts(const struct plan_input *input, struct plan *plan)
{
    shape_free(&plan->mapping.from);
    shape_free(&plan->mapping.to);
    parts_free(&plan->parts);
    plan_shapes(input, table_find(&plan->table, plan->data), &plan->mapping);
    parts_find(&plan->mapping, &plan->parts);
}

static void pair_volumes(const struct plan_input *input, struct plan *plan)
{
    FOR_EACH (from, input->source) {
        unsigned number = plan->numbers[from - input->source->items];
        if (from->extended || !number)
            continue;
        struct transfer *transfer = mapping_add(&plan->mapping, from, table_find(&plan->table, number));
        transfer->role = from->number == input->root   ? VOLUME_ROOT
                         : from->number == input->boot ? VOLUME_BOOT
                                                       : VOLUME_DATA;
        COPY_STRING(transfer->from.subvolume, transfer->role == VOLUME_ROOT ? input->subvolume : "");
    }
    find_parts(input, plan);
}

/* Once the copy's IDs and the methods are known. */
static void complete_mapping(const struct plan_input *input, struct plan *plan)
{
    FOR_EACH (transfer, &plan->mapping) {
        const struct partition *to = table_find(&plan->table, transfer->to.partition);
        transfer->to = volume_name_of(to);
        transfer->method = plan->steps[to - plan->table.items].method;
        bool is_converted = transfer->role == VOLUME_ROOT && mapping_converts(&plan->mapping);
        COPY_STRING(transfer->to.subvolume, is_converted
                                                ? shape_find(&plan->mapping.to, "/")->volume.subvolume
                                                : transfer->from.subvolume);
    }
    find_parts(input, plan);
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
    if (input->earlier)
        keep_geometry(input, out);
    else
        TRY(plan_outline(input, out, notes));
    pair_volumes(input, out);
    for (size_t i = 0; input->earlier && i < input->source->count; i++)
        TRY(check_counterpart(input, out, &input->source->items[i]));
    TRY(plan_identities(input, out));
    TRY(plan_encryption(input, out, notes));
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
    parts_free(&plan->parts);
}
