/*
 * The geometry where a disk is shared. The partitions that move are packed on a stand-in for the source,
 * which the usual rules lay out. For a shared target the result then goes into the free space or the named
 * partition.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "bootshift/base/error.h"
#include "bootshift/base/memory.h"
#include "bootshift/base/units.h"
#include "bootshift/clone/plan.h"
#include "bootshift/disk/share.h"
#include "bootshift/fs/derived_ids.h"

#define FIRST_START (4 * MIB)
#define LOADER_ROOM (16 * MIB) /* a boot loader may lie there, outside any partition */
#define MBR_PRIMARIES 4

struct stand_in {
    struct plan_input input;
    struct table source;
};

/* Of the partitions that have a number in the plan. */
static struct stand_in *pack(const struct plan_input *input, const struct plan *plan)
{
    struct stand_in *packed = xalloc(sizeof(*packed));
    struct table *table = &packed->source;
    uint64_t start = FIRST_START;
    packed->input = *input;
    packed->input.source = table;
    packed->input.loader_sectors = (struct extents){0};
    *table = *input->source;
    table->count = table->kept_count = 0;
    table->is_shared = table->hybrid = false;
    table->gpt_entries_start = 2 * (uint64_t)table->sector_size;
    table->gpt_first_usable = MIB;
    memset(table->first_sector, 0, 440);
    for (size_t i = 0; i < input->source->count; i++) {
        if (!plan->numbers[i])
            continue;
        packed->input.facts[table->count] = input->facts[i];
        struct partition *partition = &table->items[table->count++];
        *partition = input->source->items[i];
        partition->start = start;
        start += round_up(partition->size, MIB);
    }
    return packed;
}

static unsigned new_number(const struct plan_input *input, const struct plan *plan, unsigned number)
{
    const struct partition *from = table_find(input->source, number);
    return from ? plan->numbers[from - input->source->items] : 0;
}

/* A logical partition's number, and so its ID, depends on those before it. Empty ones take their places. */
static void pad_before_logical(struct stand_in *packed)
{
    struct table *table = &packed->source;
    struct partition own = table->items[0];
    struct partition_facts facts = packed->input.facts[0];
    uint64_t start = FIRST_START;
    memset(packed->input.facts, 0, sizeof(packed->input.facts));
    table->count = 0;
    for (unsigned number = MBR_PRIMARIES; number <= own.number; number++) {
        struct partition *partition = &table->items[table->count++];
        *partition =
            number == own.number ? own : (struct partition){.number = number, .size = MIB, .type = "da"};
        snprintf(partition->partuuid, sizeof(partition->partuuid), "%.8s-%02x", table->id, number);
        partition->start = start;
        start += number == MBR_PRIMARIES ? MIB : 2 * MIB;
    }
    packed->input.facts[table->count - 1] = facts;
    COPY_STRING(table->items[0].type, "05");
    table->items[0].extended = true;
    table->items[0].size = table->items[table->count - 1].start + own.size - FIRST_START;
}

/* A copy of a shared drive has the system alone, from the disk's start. */
static int lay_out_alone(const struct plan_input *input, struct plan *plan, struct notes *notes)
{
    for (size_t i = 0; i < input->source->count; i++)
        plan->numbers[i] = input->options.keep_ids ? input->source->items[i].number : (unsigned)i + 1;
    AUTO_FREE struct stand_in *packed = pack(input, plan);
    if (input->options.keep_ids && partition_is_logical(input->source, packed->source.items))
        pad_before_logical(packed);
    if (input->card) {
        plan_model_on_card(input->card, &packed->source);
        packed->input.loader_sectors = input->loader_sectors;
        packed->input.facts[0].follows_gap = false; /* or it would move up, over the loader */
    }
    TRY(plan_geometry(&packed->input, plan, notes));
    FOR_EACH (partition, &plan->table)
        if (!input->options.keep_ids)
            partition->number = new_number(input, plan, partition->number);
    return 0;
}

static bool is_taken(const struct table *host, unsigned number)
{
    FOR_EACH_KEPT(kept, host)
    if (kept->number == number)
        return true;
    return false;
}

/* Returns how many there are, up to SHARE_LIMIT. */
static size_t find_free_numbers(const struct plan_input *input, unsigned *out)
{
    const struct table *host = input->host;
    unsigned last = host->kind == TABLE_GPT ? host->gpt_entry_count : MBR_PRIMARIES;
    size_t count = 0, most = (size_t)min_u64(SHARE_LIMIT, PARTITION_LIMIT - host->kept_count);
    for (unsigned number = 1; number <= last && count < most && !input->host_partition; number++)
        if (!is_taken(host, number))
            out[count++] = number;
    if (input->host_partition)
        out[count++] = input->host_partition;
    return count;
}

/* Root comes first, then the data, which gains from the drive, and then what does not. */
static int rank_of(const struct plan_input *input, const struct partition *from)
{
    return from->number == input->root                                                 ? 0
           : from->number == input->boot || filesystem_kind(from->fs.type)->holds_swap ? 2
                                                                                       : 1;
}

/* What has no filesystem whose UUID could mark it, or finds no free number, stays on the card. */
static int choose_numbers(const struct plan_input *input, struct plan *plan)
{
    unsigned numbers[SHARE_LIMIT];
    size_t count = find_free_numbers(input, numbers), used = 0;
    bool moves[PARTITION_LIMIT] = {0};
    if (!count)
        return with_remedy(refuse("the drive's table has no entry left for another partition"),
                           "Name a partition that may be erased as the target, in place of --beside.");
    for (int rank = 0; rank <= 2; rank++)
        FOR_EACH (from, input->source)
            if (used < count && filesystem_find(from->fs.type) && rank_of(input, from) == rank) {
                moves[from - input->source->items] = true;
                used++;
            }
    used = 0;
    for (size_t i = 0; i < input->source->count; i++)
        plan->numbers[i] = moves[i] ? numbers[used++] : 0;
    return 0;
}

/*
 * In a named partition the copy begins a MiB further on. Until the table says so, that partition shows no
 * filesystem, least of all half a one with the card's UUID.
 */
static struct extent find_room(const struct plan_input *input)
{
    const struct table *host = input->host;
    const struct partition *named = table_find(host, input->host_partition);
    uint64_t start = max_u64(table_usable_start(host), LOADER_ROOM), end = table_usable_end(host);
    AUTO(extents_free) struct extents room = {0};
    struct extent largest = {0};
    if (named) {
        start = named->start + MIB;
        end = named->start + named->size;
    }
    if (host->kind == TABLE_MBR)
        end = min_u64(end, (uint64_t)UINT32_MAX * host->sector_size);
    if (start < end)
        extents_add(&room, start, end - start);
    FOR_EACH_KEPT(kept, host)
    if (!named)
        extents_remove(&room, kept->start, kept->size);
    FOR_EACH (range, &room) {
        struct extent aligned = {round_up(range->start, MIB), round_down(range->end, MIB)};
        if (aligned.end > aligned.start && aligned.end - aligned.start > largest.end - largest.start)
            largest = aligned;
    }
    return largest;
}

static int lay_out_in(const struct plan_input *input, struct extent room, struct plan *plan,
                      struct notes *notes)
{
    AUTO_FREE struct stand_in *packed = pack(input, plan);
    struct table *source = &packed->source;
    uint32_t sector = input->target_sector_size;
    /* As a GPT it has neither a limit on size nor logical partitions. */
    source->kind = TABLE_GPT;
    source->gpt_entry_count = PARTITION_LIMIT;
    packed->input.target_size =
        FIRST_START + (room.end - room.start) + round_up(gpt_entries_size(source), sector) + sector;
    int status = plan_geometry(&packed->input, plan, notes);
    if (status != ERROR_REFUSED || !starts_with(error_last()->cause, "the target is too small"))
        return status;
    return with_remedy(refuse("the system does not fit into %s, of %s",
                              input->host_partition ? "that partition" : "the drive's largest free space",
                              format_size(room.end - room.start).text),
                       "%s",
                       input->options.root_size || input->options.boot_size ? "Ask for a smaller size."
                       : input->host_partition
                           ? "Name a larger one, or leave files out with --exclude."
                           : "Shrink a partition with gparted, or name one that may be erased as the "
                             "target, in place of --beside.");
}

static void describe_entry(const struct plan_input *input, const struct partition *from, struct partition *to)
{
    const struct table *host = input->host;
    const struct partition *named = table_find(host, input->host_partition);
    AUTO_FREE char *seed = xformat("%016" PRIx64 " %u", input->seed, to->number);
    if (host->kind != input->source->kind)
        COPY_STRING(to->type, plan_type_in(host->kind, to));
    to->bootable = from && from->bootable;
    to->attributes = 0;
    to->name[0] = '\0';
    if (host->kind == TABLE_MBR) {
        snprintf(to->partuuid, sizeof(to->partuuid), "%.8s-%02x", host->id, to->number);
        return;
    }
    derive_uuid(seed, host->id, to->partuuid);
    if (named && *named->name)
        COPY_STRING(to->name, named->name);
    else
        snprintf(to->name, sizeof(to->name), "bootshift-%u", to->number);
}

/* Firmware looks at the first partition or a bootable one, and boot scripts count on partitions' numbers. */
static const char *why_card_is_needed(const struct plan_input *input, const struct plan *plan)
{
    FOR_EACH (from, input->source)
        if (!from->extended && !new_number(input, plan, from->number))
            return "not all of its partitions move";
    if (input->host->kind != input->source->kind || input->host->hybrid)
        return "the drive has another kind of table than the source";
    FOR_EACH (from, input->source)
        if (!from->extended && new_number(input, plan, from->number) != from->number)
            return "the firmware is not known to find a boot partition behind others";
    FOR_EACH_KEPT(kept, &plan->table)
    if (kept->bootable || kept->start < plan->table.items[0].start)
        return "the firmware may look at a kept partition first";
    return NULL;
}

static int lay_out_beside(const struct plan_input *input, struct plan *plan, struct notes *notes)
{
    const struct partition *root = table_find(input->source, input->root);
    struct table *table = &plan->table;
    if (!root || !filesystem_kind(root->fs.type)->holds_tree)
        return with_remedy(refuse("the source has no root filesystem that could lie beside other partitions"),
                           "It needs a whole drive: name that, without --beside.");
    TRY(choose_numbers(input, plan));
    if (!new_number(input, plan, plan->resizable))
        plan->resizable = input->root;
    struct extent room = find_room(input);
    TRY(lay_out_in(input, room, plan, notes));
    AUTO_FREE struct table *packed = table_joined(table);
    *table = *input->host;
    table->count = 0;
    FOR_EACH (partition, packed) {
        struct partition *to = &table->items[table->count++];
        *to = *partition;
        to->number = new_number(input, plan, partition->number);
        to->start += room.start - FIRST_START;
        describe_entry(input, table_find(input->source, partition->number), to);
    }
    memcpy(table->items + table->count, input->host->items + input->host->count,
           table->kept_count * sizeof(*table->items));
    plan->needs_card_because = why_card_is_needed(input, plan);
    /* The flag would turn a loader away from what it starts now. */
    FOR_EACH (partition, table) {
        partition->bootable &= !plan->needs_card_because;
        partition->attributes = table->kind == TABLE_GPT && partition->bootable ? LEGACY_BOOT_ATTRIBUTE : 0;
    }
    return 0;
}

int plan_beside_geometry(const struct plan_input *input, struct plan *plan, struct notes *notes)
{
    plan->is_rearranged = true;
    return input->host ? lay_out_beside(input, plan, notes) : lay_out_alone(input, plan, notes);
}

void plan_beside_identities(const struct plan_input *input, struct plan *plan)
{
    struct partition *root = plan->table.items;
    unsigned index = 0;
    FOR_EACH (transfer, &plan->mapping)
        if (transfer->role == VOLUME_ROOT)
            root += table_find(&plan->table, transfer->to.partition) - plan->table.items;
    /* The disk's ID is not new, so it cannot tell this copy from an earlier one. */
    AUTO_FREE char *seed = xformat("%016" PRIx64, input->seed);
    derive_uuid(seed, plan->table.id, root->fs.uuid);
    share_name_root(plan->table.id, &root->fs);
    FOR_EACH (partition, &plan->table)
        if (partition != root)
            share_name_other(root->fs.uuid, ++index, filesystem_kind(partition->fs.type)->has_short_serial,
                             &partition->fs);
}
