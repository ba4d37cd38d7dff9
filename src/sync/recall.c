#include "sync/recall.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/fs/stamp.h"

struct side_by_side {
    const struct disk_comparison *comparison;
    const struct partition *own, *other;
    struct lineage lineage; /* the holder's */
    struct predecessors of_holder, of_other;
    struct origin origin; /* the holder's */
};

static void side_by_side_free(struct side_by_side *pair)
{
    lineage_free(&pair->lineage);
    predecessors_free(&pair->of_holder);
    predecessors_free(&pair->of_other);
}

void recollection_free(struct recollection *recollection)
{
    versions_free(&recollection->shared.versions);
    strings_free(&recollection->shared.left_out);
    versions_free(&recollection->inherited.versions);
    strings_free(&recollection->inherited.left_out);
    versions_free(&recollection->edited);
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

/* When the holder was copied; 0 for an original. */
static int64_t holders_instant(const struct side_by_side *pair)
{
    return pair->lineage.count ? pair->lineage.items[0].instant : 0;
}

/* How many copies lead from that filesystem to the other's; 0 if none has since that time. */
static size_t steps_from(const struct side_by_side *pair, const char *key, int64_t since)
{
    size_t steps = 0;
    bool was_left_later = false;
    FOR_EACH (earlier, &pair->of_other)
        if (streq(earlier->key, key)) {
            steps = earlier->step;
            was_left_later |= earlier->left >= since;
        }
    return was_left_later ? steps : 0;
}

/* Copies by release 0.1 have times only: when the holder was made from the other, or the other from it. */
static int find_instant(const struct side_by_side *pair, struct recollection *out)
{
    struct origin origin;
    int64_t stamped;
    TRY(read_stamps(&pair->comparison->other, pair->other, &origin, &stamped));
    /* The first of those releases kept no origin. */
    int64_t taken = streq(origin.source, pair->own->fs.uuid) ? origin.instant : *origin.source ? 0 : stamped;
    const char *source = pair->origin.source;
    bool was_left_by_other =
        !*source || streq(source, pair->other->fs.uuid) || steps_from(pair, source, pair->origin.instant);
    out->since = (int64_t)max_u64((uint64_t)out->since,
                                  max_u64((uint64_t)taken, was_left_by_other ? (uint64_t)out->stamped : 0));
    return 0;
}

/* Whether the other has been overwritten since, from a disk that left their common past before the holder. */
static bool was_restored(const struct side_by_side *pair)
{
    const struct lineage *lineage = pair->comparison->lineage;
    if (pair->lineage.count < 2 || !lineage->count ||
        !streq(pair->lineage.items[1].disk, lineage->items[0].disk) ||
        pair->lineage.items[1].instant == lineage->items[0].instant)
        return false;
    FOR_EACH (theirs, &pair->of_other) {
        if (streq(theirs->key, baseline_key(pair->own)))
            return theirs->left < holders_instant(pair);
        FOR_EACH (ours, &pair->of_holder)
            if (streq(theirs->key, ours->key))
                return theirs->left < ours->left;
    }
    return false;
}

/* fsck runs at boot, when the clock is often behind. So its time is only compared for equality. */
static void find_mishaps(const struct side_by_side *pair, struct recollection *out)
{
    const struct fs_history now = filesystem_history(pair->comparison->other.medium, pair->other);
    bool is_its_source = streq(pair->origin.source, pair->other->fs.uuid);
    const struct fs_history then = is_its_source ? pair->origin.history : (struct fs_history){0};
    out->other_was_checked = now.checked_at != then.checked_at;
    out->other_went_back = (now.progress && now.progress < then.progress) || was_restored(pair);
}

/* Either disk may have the list. */
static int load_lists(const struct side_by_side *pair, const char *of, const char *peer, struct versions *out)
{
    int found = TRY(baseline_load(&pair->comparison->holder, pair->own, of, peer, out));
    return found | TRY(baseline_load(&pair->comparison->other, pair->other, of, peer, out));
}

static int load_edits(const struct side_by_side *pair, const char *of, struct versions *out)
{
    TRY(baseline_load_edits(&pair->comparison->holder, pair->own, of, out));
    return baseline_load_edits(&pair->comparison->other, pair->other, of, out);
}

/* On the last `steps` copies that led to the other disk. */
static void list_left_out(const struct side_by_side *pair, size_t steps, struct strings *patterns)
{
    FOR_EACH (earlier, &pair->of_other)
        if (earlier->step <= steps && earlier->left_out)
            strings_append(patterns, earlier->left_out);
}

/*
 * A copy of blocks keeps its files' versions. So a disk that was restored from an image has what the image
 * was given. Raises `steps` to the number of copies on the other's side that this rests on.
 */
static int load_handed_down(const struct side_by_side *pair, struct recollection *out, size_t *steps)
{
    AUTO(strings_free) struct strings met = {0};
    strings_add(&met, baseline_key(pair->own));
    FOR_EACH (earlier, &pair->of_holder) {
        const char *copy = met.items[met.count - 1];
        if (earlier->is_merged)
            continue;
        /* A disk that comes up again has lists that are later than its earlier self. */
        if (strings_contain(&met, earlier->key))
            break;
        bool is_other = streq(earlier->key, baseline_key(pair->other));
        size_t needed = is_other ? 0 : steps_from(pair, earlier->key, earlier->left);
        if (earlier->step > 1 && earlier->left && (is_other || needed)) {
            TRY(baseline_load_edits(&pair->comparison->holder, pair->own, copy, &out->edited));
            if (TRY(baseline_load(&pair->comparison->holder, pair->own, copy, earlier->key,
                                  &out->inherited.versions)))
                *steps = (size_t)max_u64(*steps, needed);
        }
        strings_add(&met, earlier->key);
    }
    return 0;
}

/*
 * The lists of the filesystem `of` with the disks that the other came from. Those that it carries were true
 * when it was copied. The holder's count only if they are no later: otherwise they may name files that never
 * reached the other. Returns whether there are any, and raises `steps` to the number of copies that they rest
 * on.
 */
static int load_inherited(const struct side_by_side *pair, const char *of, struct versions *out,
                          size_t *steps)
{
    const struct disk_comparison *comparison = pair->comparison;
    int64_t instant = holders_instant(pair);
    int found = 0;
    bool has_met_it = false;
    FOR_EACH (peer, &pair->of_other) {
        bool is_itself = streq(peer->key, of);
        int has_list =
            is_itself ? 0 : TRY(baseline_load(&comparison->other, pair->other, of, peer->key, out));
        if (!is_itself && instant && steps_from(pair, peer->key, instant))
            has_list |= TRY(baseline_load(&comparison->holder, pair->own, of, peer->key, out));
        if (has_list || (is_itself && !has_met_it))
            *steps = (size_t)max_u64(*steps, peer->step);
        has_met_it |= is_itself;
        found |= has_list;
    }
    return found;
}

/* What the holder has copied from a third disk, in a version that the other has had too. */
static int load_passed_on(const struct side_by_side *pair, struct versions *out, size_t *steps)
{
    AUTO(versions_free) struct versions of_third = {0};
    const char *third = pair->origin.source;
    struct volume *volume;
    if (!pair->origin.manifest || streq(third, baseline_key(pair->other)) ||
        !TRY(volumes_get(pair->comparison->holder.volumes, pair->own->number, &volume)))
        return 0;
    TRY(load_lists(pair, third, baseline_key(pair->other), &of_third));
    TRY(load_inherited(pair, third, &of_third, steps));
    versions_sort(&of_third);
    return of_third.count
               ? baseline_translate(volume_directory(volume), baseline_key(pair->own), &of_third, out)
               : 0;
}

static int load_known(const struct side_by_side *pair, struct recollection *out)
{
    const struct disk_comparison *comparison = pair->comparison;
    const char *own = baseline_key(pair->own);
    size_t steps = 0;
    TRY(load_edits(pair, own, &out->edited));
    int has_lists = TRY(load_lists(pair, own, baseline_key(pair->other), &out->shared.versions));
    has_lists |= TRY(load_inherited(pair, own, &out->inherited.versions, &steps));
    out->has_lists = has_lists;
    TRY(load_handed_down(pair, out, &steps));
    TRY(load_passed_on(pair, &out->inherited.versions, &steps));
    versions_sort(&out->shared.versions);
    versions_sort(&out->inherited.versions);
    versions_sort(&out->edited);
    list_left_out(pair, has_lists ? steps : SIZE_MAX, &out->inherited.left_out);
    if (pair->of_other.count && streq(pair->of_other.items[0].key, own))
        list_left_out(pair, 1, &out->shared.left_out);
    if (comparison->left_out && comparison->chain &&
        (comparison->chain->root == pair->own->number ||
         shape_branch_on(&comparison->mapping->to, pair->own->number)))
        strings_append(&out->inherited.left_out, comparison->left_out);
    return 0;
}

static int find_parting(const struct side_by_side *pair, struct earlier_partitions *earlier,
                        struct recollection *out)
{
    out->since = pair->comparison->parted;
    if (!filesystem_kind(pair->own->fs.type)->holds_tree) {
        /* On a disk with lists, one that has none has been made anew. */
        out->has_lists |= earlier->had_lists;
        out->since = (int64_t)max_u64((uint64_t)out->since, (uint64_t)earlier->since);
        out->other_went_back = earlier->other_went_back;
        return 0;
    }
    /* The other's may have been made anew since they parted, so only their own stamps count. */
    if (earlier->had_lists && !out->has_lists)
        out->since = 0;
    TRY(find_instant(pair, out));
    if (!pair->comparison->is_half_copied)
        find_mishaps(pair, out);
    earlier->had_lists |= out->has_lists;
    earlier->other_went_back |= out->other_went_back;
    earlier->since = (int64_t)max_u64((uint64_t)earlier->since, (uint64_t)out->since);
    return 0;
}

int recall(const struct disk_comparison *comparison, const struct partition *own,
           const struct partition *other, struct earlier_partitions *earlier, struct recollection *out)
{
    AUTO(side_by_side_free) struct side_by_side pair = {.comparison = comparison, .own = own, .other = other};
    if (lineage_read(&comparison->holder, &pair.lineage) < 0)
        lineage_free(&pair.lineage);
    lineage_list_predecessors(&pair.lineage, own->number, &pair.of_holder);
    lineage_list_predecessors(comparison->lineage, other->number, &pair.of_other);
    TRY(read_stamps(&comparison->holder, own, &pair.origin, &out->stamped));
    TRY(load_known(&pair, out));
    TRY(find_parting(&pair, earlier, out));
    if (comparison->is_half_copied)
        TRY(load_edits(&pair, baseline_key(other), &out->taken));
    if (comparison->is_half_copied || out->other_was_checked)
        TRY(load_lists(&pair, baseline_key(other), baseline_key(own), &out->taken));
    versions_sort(&out->taken);
    return 0;
}
