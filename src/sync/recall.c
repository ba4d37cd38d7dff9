#include "sync/recall.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/filesystem.h"

struct side_by_side {
    const struct disk_comparison *comparison;
    const struct partition *own, *other;
};

void recollection_free(struct recollection *recollection)
{
    versions_free(&recollection->shared.versions);
    strings_free(&recollection->shared.left_out);
    versions_free(&recollection->inherited.versions);
    strings_free(&recollection->inherited.left_out);
    versions_free(&recollection->taken);
}

static int read_stamps(const struct open_disk *disk, const struct partition *partition, struct origin *origin,
                       int64_t *stamped)
{
    struct volume *volume;
    *origin = (struct origin){0};
    *stamped = 0;
    if (!filesystem_kind(partition->fs.type)->holds_tree ||
        !TRY(volumes_get(disk->volumes, partition->number, &volume)))
        return 0;
    TRY(origin_read(volume_directory(volume), origin));
    return stamp_read_time(volume_directory(volume), stamped);
}

/* Copies by release 0.1 have times only: when the holder was made from the other, or the other from it. */
static int find_instant(struct side_by_side pair, struct recollection *out)
{
    AUTO(strings_free) struct strings predecessors = {0};
    AUTO(strings_free) struct strings unused = {0};
    struct origin origin;
    int64_t stamped;
    TRY(read_stamps(&pair.comparison->other, pair.other, &origin, &stamped));
    /* The first of those releases kept no origin. */
    int64_t taken = streq(origin.source, pair.own->fs.uuid) ? origin.instant : *origin.source ? 0 : stamped;
    TRY(read_stamps(&pair.comparison->holder, pair.own, &out->origin, &out->stamped));
    const char *source = out->origin.source;
    lineage_list_predecessors(pair.comparison->lineage, pair.other->number, out->origin.instant,
                              &predecessors, &unused);
    bool was_left_by_other =
        !*source || streq(source, pair.other->fs.uuid) || strings_contain(&predecessors, source);
    out->since = (int64_t)max_u64((uint64_t)out->since,
                                  max_u64((uint64_t)taken, was_left_by_other ? (uint64_t)out->stamped : 0));
    return 0;
}

/* Either disk may have the list. */
static int load_lists(struct side_by_side pair, const char *of, const char *peer, struct versions *out)
{
    int found = TRY(baseline_load(&pair.comparison->holder, pair.own, of, peer, out));
    return found | TRY(baseline_load(&pair.comparison->other, pair.other, of, peer, out));
}

/* On the last `steps` copies that led to the other disk. */
static void list_left_out(struct side_by_side pair, size_t steps, struct strings *patterns)
{
    AUTO(strings_free) struct strings unused = {0};
    struct lineage recent = *pair.comparison->lineage;
    recent.count = (size_t)min_u64(recent.count, steps + 1);
    lineage_list_predecessors(&recent, pair.other->number, 0, &unused, patterns);
}

/* Returns the number of copies that lead from that filesystem to the other's, or -1 if it was left before
 * `since`. */
static int steps_from(struct side_by_side pair, const char *key, int64_t since)
{
    AUTO(strings_free) struct strings all = {0};
    AUTO(strings_free) struct strings left_later = {0};
    AUTO(strings_free) struct strings unused = {0};
    if (streq(key, baseline_key(pair.other)))
        return 0;
    lineage_list_predecessors(pair.comparison->lineage, pair.other->number, 0, &all, &unused);
    lineage_list_predecessors(pair.comparison->lineage, pair.other->number, since, &left_later, &unused);
    size_t steps = strings_contain(&left_later, key) ? all.count : 0;
    while (steps && !streq(all.items[steps - 1], key))
        steps--;
    return steps ? (int)steps : -1;
}

/*
 * A copy of blocks keeps its files' versions. So a disk that was restored from an image has what the image
 * was given. Returns the number of copies on the other's side that this rests on.
 */
static int load_handed_down(struct side_by_side pair, const struct lineage *of_holder, struct versions *out)
{
    AUTO(strings_free) struct strings keys = {0};
    AUTO(strings_free) struct strings unused = {0};
    int most = 0;
    lineage_list_predecessors(of_holder, pair.own->number, 0, &keys, &unused);
    for (size_t i = 1; i < keys.count; i++) {
        /* A disk that comes up again has lists that are later than its earlier self. */
        if (streq(keys.items[i], baseline_key(pair.own)) ||
            strings_contain(&(struct strings){keys.items, i}, keys.items[i]))
            break;
        int64_t given = of_holder->items[i].instant;
        int steps = given ? steps_from(pair, keys.items[i], given) : -1;
        if (steps >= 0 &&
            TRY(baseline_load(&pair.comparison->holder, pair.own, keys.items[i - 1], keys.items[i], out)))
            most = steps > most ? steps : most;
    }
    return most;
}

/*
 * The lists with the disks that the other came from. Those that it carries were true when it was copied. The
 * holder's count only if they are no later: otherwise they may name files that never reached the other.
 */
static int load_inherited(struct side_by_side pair, struct recollection *out)
{
    const struct disk_comparison *comparison = pair.comparison;
    AUTO(lineage_free) struct lineage of_holder = {0};
    AUTO(strings_free) struct strings all = {0};
    AUTO(strings_free) struct strings left_later = {0};
    AUTO(strings_free) struct strings unused = {0};
    const char *own = baseline_key(pair.own);
    int found = 0;
    lineage_list_predecessors(comparison->lineage, pair.other->number, 0, &all, &unused);
    bool is_copy = lineage_read(&comparison->holder, &of_holder) == 0 && of_holder.items[0].instant;
    if (is_copy)
        lineage_list_predecessors(comparison->lineage, pair.other->number, of_holder.items[0].instant,
                                  &left_later, &unused);
    size_t steps = 0;
    bool has_met_holder = false;
    FOR_EACH (peer, &all) {
        bool is_holder = streq(*peer, own);
        int has_list =
            is_holder
                ? 0
                : TRY(baseline_load(&comparison->other, pair.other, own, *peer, &out->inherited.versions));
        if (!is_holder && strings_contain(&left_later, *peer))
            has_list |=
                TRY(baseline_load(&comparison->holder, pair.own, own, *peer, &out->inherited.versions));
        if (has_list || (is_holder && !has_met_holder))
            steps = (size_t)(peer - all.items) + 1;
        has_met_holder |= is_holder;
        found |= has_list;
    }
    if (is_copy)
        steps = (size_t)max_u64(steps,
                                (uint64_t)TRY(load_handed_down(pair, &of_holder, &out->inherited.versions)));
    list_left_out(pair, out->has_lists || found ? steps : all.count, &out->inherited.left_out);
    if (all.count && streq(all.items[0], own))
        list_left_out(pair, 1, &out->shared.left_out);
    return found;
}

int recall(const struct disk_comparison *comparison, const struct partition *own,
           const struct partition *other, struct earlier_partitions *earlier, struct recollection *out)
{
    const struct side_by_side pair = {comparison, own, other};
    out->has_lists = TRY(load_lists(pair, baseline_key(own), baseline_key(other), &out->shared.versions));
    int inherits = TRY(load_inherited(pair, out));
    out->has_lists |= inherits;
    if (comparison->is_half_copied)
        TRY(load_lists(pair, baseline_key(other), baseline_key(own), &out->taken));
    versions_sort(&out->shared.versions);
    versions_sort(&out->inherited.versions);
    versions_sort(&out->taken);
    if (comparison->left_out && comparison->chain &&
        (comparison->chain->root == own->number || shape_branch_on(&comparison->mapping->to, own->number)))
        strings_append(&out->inherited.left_out, comparison->left_out);
    out->since = comparison->parted;
    if (!filesystem_kind(own->fs.type)->holds_tree) {
        /* On a disk with lists, one that has none has been made anew. */
        out->has_lists |= earlier->had_lists;
        out->since = (int64_t)max_u64((uint64_t)out->since, (uint64_t)earlier->since);
        return 0;
    }
    /* The other's may have been made anew since they parted, so only their own stamps count. */
    if (earlier->had_lists && !out->has_lists)
        out->since = 0;
    TRY(find_instant(pair, out));
    earlier->had_lists |= out->has_lists;
    earlier->since = (int64_t)max_u64((uint64_t)earlier->since, (uint64_t)out->since);
    return 0;
}
