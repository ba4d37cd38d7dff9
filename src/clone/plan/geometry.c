/* Where the partitions go on the target, and how large they become. */
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/clone/plan.h"
#include "bootshift/disk/table_write.h"

#include <stdlib.h>

#define MBR_SECTOR_LIMIT UINT64_C(0xffffffff)

struct slot {
    const struct partition *from;
    struct partition *to;
    uint64_t natural; /* the source's size, in whole sectors of the target */
    uint64_t smallest;
    bool follows_gap;
};

struct layout {
    const struct plan_input *input;
    struct table *table;
    uint64_t limit;
    struct slot *resizable, *growing;
    size_t count;
    struct slot items[PARTITION_LIMIT]; /* in disk order, without an extended partition that has contents */
};

static bool has_logicals(const struct table *table)
{
    return table->count && partition_is_logical(table, &table->items[table->count - 1]);
}

static int compare_slots(const void *a, const void *b)
{
    const struct slot *first = a, *second = b;
    return (first->from->start > second->from->start) - (first->from->start < second->from->start);
}

/* Partitions stay where they were up to the first one that changes size; the rest follow it closely. Returns
 * the end. */
static uint64_t place(struct layout *layout, const struct slot *as_if_resized)
{
    uint64_t sector = layout->table->sector_size, cursor = table_usable_start(layout->table);
    bool packed = false;
    FOR_EACH (slot, layout) {
        bool logical = partition_is_logical(layout->table, slot->to); /* its record goes before it */
        uint64_t start = slot->from->start;
        packed |= slot->follows_gap;
        if (packed || start % sector || start < cursor + (logical ? sector : 0))
            start = max_u64(round_up(cursor, MIB) + (logical ? MIB : 0), packed ? 0 : round_up(start, MIB));
        slot->to->start = start;
        cursor = start + slot->to->size;
        packed |= slot->to->size != slot->natural || slot == as_if_resized;
    }
    return cursor;
}

/* The most that one partition can have beside the others as they are. */
static uint64_t room_for(struct layout *layout, struct slot *slot)
{
    uint64_t size = slot->to->size;
    place(layout, slot);
    uint64_t least = slot->to->size = round_up(slot->to->start + 1, MIB) - slot->to->start;
    uint64_t end = place(layout, slot);
    slot->to->size = size;
    return end > layout->limit ? 0 : least + round_down(layout->limit - end, MIB);
}

static int size_slot(const struct plan_input *input, const struct plan *plan, struct slot *slot)
{
    const struct partition *from = slot->from;
    const struct filesystem *filesystem = filesystem_find(from->fs.type);
    const struct fs_facts *facts = &facts_of(input, from->number)->fs;
    bool is_boot = from->number == input->boot && input->boot != input->root;
    bool rebuildable = filesystem && !filesystem->holds_swap && !input->options.raw;
    uint64_t asked = from->number == plan->resizable ? input->options.root_size
                     : is_boot                       ? input->options.boot_size
                                                     : 0;
    asked = asked ? asked : facts_of(input, from->number)->shrunk_size;
    uint64_t header = plan_header_size(input, from);
    uint64_t room = rebuildable ? header + filesystem_room_for(filesystem, facts) : 0;
    bool forced = rebuildable && plan_forces_files(input, plan, from);

    slot->follows_gap = facts_of(input, from->number)->follows_gap;
    slot->natural = round_up(from->size + plan_added_header(input, from), input->target_sector_size);
    slot->to->size = forced ? max_u64(slot->natural, room) : slot->natural;
    slot->smallest = !rebuildable ? slot->natural
                     : forced     ? room
                              : min_u64(room, min_u64(header + round_up(facts->size, MIB), slot->natural));
    if (asked && round_up(asked, MIB) < slot->smallest)
        return refuse("partition %u needs at least %s, more than the %s asked for", from->number,
                      format_size(slot->smallest).text, format_size(asked).text);
    if (asked)
        slot->to->size = round_up(asked, MIB);
    if (asked || is_boot)
        slot->smallest = slot->to->size;
    return 0;
}

static int refuse_shortfall(const struct layout *layout, uint64_t end)
{
    uint64_t least[PARTITION_LIMIT] = {0};
    FOR_EACH (slot, layout)
        least[slot->from - layout->input->source->items] = slot->smallest;
    return plan_refuse_shortfall(layout->input, least, end - layout->limit);
}

/* Each partition that can shrink gives up the same share of its free space. */
static int shrink_all(struct layout *layout)
{
    uint64_t wanted[PARTITION_LIMIT] = {0}, slack = 0;
    FOR_EACH (slot, layout) {
        wanted[slot - layout->items] = slot->to->size;
        slack += slot->to->size - slot->smallest;
        slot->to->size = slot->smallest;
    }
    uint64_t end = place(layout, NULL);
    if (end > layout->limit)
        return refuse_shortfall(layout, end);
    double share = (double)(layout->limit - end) / (double)slack;
    FOR_EACH (slot, layout) {
        uint64_t free_space = wanted[slot - layout->items] - slot->smallest;
        slot->to->size += round_down(min_u64((uint64_t)((double)free_space * share), free_space), MIB);
        if (place(layout, NULL) > layout->limit)
            slot->to->size = slot->smallest;
    }
    return 0;
}

static int fit(struct layout *layout)
{
    const struct plan_options *options = &layout->input->options;
    bool has_written = layout->growing && layout->growing->from->number == layout->input->written;
    struct slot *resizable = has_written ? layout->growing : options->root_size ? NULL : layout->resizable;
    bool fits = place(layout, NULL) <= layout->limit;
    uint64_t room = resizable ? room_for(layout, resizable) : 0;
    /* The one that would grow, or else root, alone gives way if that leaves it a tenth to breathe in. */
    if (!fits && resizable && room >= resizable->smallest + resizable->smallest / 10)
        resizable->to->size = min_u64(room, resizable->to->size);
    if (place(layout, NULL) > layout->limit)
        TRY(shrink_all(layout));
    if (layout->growing) {
        struct slot *growing = layout->growing;
        uint64_t largest = facts_of(layout->input, growing->from->number)->fs.largest_size;
        room = min_u64(room_for(layout, growing), largest ? round_down(largest, MIB) : UINT64_MAX);
        growing->to->size = max_u64(growing->to->size, room);
    }
    place(layout, NULL);
    return 0;
}

static void wrap_logicals(const struct layout *layout, struct partition *extended)
{
    uint64_t sector = layout->table->sector_size, before = sector, first = 0, end = 0;
    bool unchanged = extended->start % sector == 0 && extended->size % sector == 0 &&
                     extended->start + extended->size <= layout->limit;
    FOR_EACH (slot, layout) {
        unchanged &= slot->to->start == slot->from->start && slot->to->size == slot->from->size;
        if (partition_is_logical(layout->table, slot->to)) {
            first = first ? first : slot->to->start;
            end = slot->to->start + slot->to->size;
        } else if (!first) {
            before = slot->to->start + slot->to->size;
        }
    }
    if (unchanged)
        return;
    if (extended->start % sector || extended->start < before || extended->start >= first)
        extended->start = first - min_u64(MIB, first - before);
    extended->size = end - extended->start;
}

static bool collides_with_loader(const struct plan_input *input, const struct table *table)
{
    AUTO(extents_free) struct extents own = {0};
    table_add_own_sectors(table, &own);
    FOR_EACH (sector, &input->loader_sectors)
        if (extents_touch(&own, sector->start, sector->end - sector->start))
            return true;
    return false;
}

/* The number of the partition that gets the new space; 0 for none. */
static unsigned choose_growing(const struct plan_input *input, const struct plan *plan)
{
    const struct plan_options *options = &input->options;
    const struct partition *written = table_find(input->source, input->written);
    if (options->no_grow)
        return 0;
    if (table_find(input->source, options->grow))
        return options->grow;
    unsigned usual = written && (!options->raw || filesystem_kind(written->fs.type)->finish)
                         ? written->number
                         : plan->resizable;
    /* --root-size leaves the rest free, but for a partition that was made to have it. */
    return options->root_size && usual != plan_find_data_branch(input) ? 0 : usual;
}

static bool wants_more_than_mbr(const struct plan_input *input, const struct plan *plan, uint64_t mbr_limit)
{
    const struct plan_options *options = &input->options;
    uint64_t end = 0;
    FOR_EACH (partition, input->source)
        end = max_u64(end, partition->start + partition->size);
    if (plan->resizable && options->root_size)
        end =
            end - table_find(input->source, plan->resizable)->size + options->root_size + options->boot_size;
    return input->target_size > mbr_limit && (end > mbr_limit || choose_growing(input, plan));
}

static int choose_table_kind(const struct plan_input *input, struct plan *plan, struct notes *notes)
{
    struct table *table = &plan->table;
    uint64_t sector = table->sector_size;
    if (table->kind == TABLE_GPT) {
        bool was_moved = input->source->gpt_entries_start != 2 * (uint64_t)input->source->sector_size;
        table->gpt_entries_start =
            max_u64(was_moved ? round_up(table->gpt_entries_start, sector) : 0, 2 * sector);
        table->gpt_first_usable = max_u64(round_up(table->gpt_first_usable, sector),
                                          table->gpt_entries_start + gpt_entries_size(table));
        if (collides_with_loader(input, table))
            return refuse("a GPT in %u-byte sectors would overwrite the source's boot loader",
                          table->sector_size);
        return 0;
    }
    if (!wants_more_than_mbr(input, plan, MBR_SECTOR_LIMIT * sector))
        return 0;
    AUTO_FREE struct table *converted = xalloc(sizeof(*converted));
    *converted = *table;
    plan_convert_to_gpt(converted);
    bool must_stay = input->board_needs_mbr && choose_growing(input, plan) &&
                     choose_growing(input, plan) != plan->resizable;
    if (input->options.keep_ids || must_stay || collides_with_loader(input, converted)) {
        note_add(notes, NOTE_WARNING, "mbr-limit",
                 "Only the first %s of the target are used: a GPT would %s.",
                 format_size(MBR_SECTOR_LIMIT * sector).text,
                 input->options.keep_ids ? "change the IDs"
                 : must_stay             ? "not boot on this board"
                                         : "overwrite the boot loader");
        return 0;
    }
    if (input->board_needs_mbr)
        return with_remedy(
            refuse("a target this large needs a GPT, and this board cannot boot from one"),
            "Keep the MBR with --root-size 1.9T, or let 'bootshift migrate' move the root only.");
    *table = *converted;
    return 0;
}

int plan_geometry(const struct plan_input *input, struct plan *plan, struct notes *notes)
{
    struct table *table = &plan->table;
    *table = *input->source;
    table->disk_size = input->target_size;
    table->sector_size = input->target_sector_size;
    TRY(choose_table_kind(input, plan, notes));

    AUTO_FREE struct layout *layout = xalloc(sizeof(*layout));
    *layout = (struct layout){.input = input, .table = table, .limit = table_usable_end(table)};
    if (table->kind == TABLE_MBR)
        layout->limit = min_u64(layout->limit, MBR_SECTOR_LIMIT * table->sector_size);
    FOR_EACH (partition, table)
        if (!partition->extended || !has_logicals(table))
            layout->items[layout->count++] =
                (struct slot){.from = table_find(input->source, partition->number), .to = partition};
    qsort(layout->items, layout->count, sizeof(*layout->items), compare_slots);
    FOR_EACH (slot, layout) {
        TRY(size_slot(input, plan, slot));
        if (slot->to->number == plan->resizable)
            layout->resizable = slot;
        if (slot->to->number == choose_growing(input, plan))
            layout->growing = slot;
    }
    TRY(fit(layout));
    FOR_EACH (partition, table)
        if (partition->extended && has_logicals(table))
            wrap_logicals(layout, partition);
    if (table->hybrid)
        plan_follow_hybrid(input->source, table);
    return 0;
}
