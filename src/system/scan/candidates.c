#include "system/scan/candidates.h"

#include "bootshift/base/error.h"
#include "system/details.h"

#include <stdlib.h>
#include <string.h>

#define SUBVOLUME_LIMIT 200

void candidates_free(struct candidates *candidates)
{
    FOR_EACH (candidate, candidates)
        free(candidate->top);
    free(candidates->items);
}

static int try_candidate(struct volume *volume, unsigned partition, const char *top, struct candidates *out)
{
    AUTO_FREE char *etc = xformat("%s/etc", top);
    AUTO_FREE char *usr = xformat("%s/usr", top);
    AUTO_FREE char *mark = xformat("%s" MOVED_TO_PATH, top);
    AUTO(strings_free) struct strings names = {0};
    TRY(volume_list(volume, etc, &names));
    struct candidate found = {.partition = partition, .has_fstab = strings_contain(&names, "fstab")};
    found.has_moved = strings_contain(&names, "bootshift") && TRY(volume_kind(volume, mark)) == FILE_REGULAR;
    found.has_usr = volume_kind(volume, usr) == FILE_DIRECTORY;
    if (!found.has_fstab && !found.has_moved && !found.has_usr &&
        !(*top && strings_contain(&names, "os-release")))
        return 0;
    found.top = xstrdup(top);
    *LIST_APPEND(out) = found;
    return 0;
}

int candidates_find(struct volume *volume, const struct partition *partition, struct candidates *out)
{
    size_t known = out->count;
    AUTO(strings_free) struct strings names = {0};
    if (!streq(partition->fs.type, "vfat"))
        TRY(try_candidate(volume, partition->number, "", out));
    if (streq(partition->fs.type, "btrfs") && out->count == known)
        TRY(volume_list(volume, "/", &names));
    for (size_t i = 0; i < names.count && i < SUBVOLUME_LIMIT; i++) {
        AUTO_FREE char *top = xformat("/%s", names.items[i]);
        TRY(try_candidate(volume, partition->number, top, out));
    }
    return 0;
}

struct mounted_subvolumes {
    char *tops[PARTITION_LIMIT]; /* in the table's order */
};

static void mounted_subvolumes_free(struct mounted_subvolumes *mounted)
{
    for (size_t i = 0; i < PARTITION_LIMIT; i++)
        free(mounted->tops[i]);
}

/* It may be nested too deeply for candidates_find(). */
static int add_mounted_subvolume(const struct boot_chain *chain, const struct partition *partition,
                                 char **top, struct candidates *candidates)
{
    struct volume *volume;
    TRY(chain_mounted_subvolume(chain, partition, top));
    if (!*top || !TRY(volumes_get(chain->details->volumes, partition->number, &volume)))
        return 0;
    return try_candidate(volume, partition->number, *top, candidates);
}

static unsigned root_by_loader(const struct boot_chain *chain)
{
    FOR_EACH (file, &chain->details->files) {
        const struct mention *mention = file->dormant ? NULL : file_root(file);
        if (!mention)
            continue;
        unsigned number = chain_guess_partition(chain, file, mention);
        const struct partition *partition = table_find(chain->details->table, number);
        if (partition && !streq(partition->fs.type, "vfat"))
            return number;
    }
    return 0;
}

/* `named` is the loader's partition, or 0. */
static bool may_be_root(const struct candidate *candidate, unsigned named, bool is_hinted)
{
    if (!named)
        return candidate->has_fstab || is_hinted || candidate->has_moved;
    if (candidate->partition != named)
        return candidate->has_fstab && candidate->has_usr;
    return candidate->has_fstab || is_hinted || (candidate->has_usr && !*candidate->top);
}

/* Negative where it is not the root. */
static int rate(const struct boot_chain *chain, const struct candidates *candidates,
                const struct candidate *candidate, unsigned named)
{
    bool is_hinted = chain_hints_at_subvolume(chain, candidate->top);
    if (!may_be_root(candidate, named, is_hinted))
        return -1;
    /* The mark tells the partition alone: snapshots keep it after a rollback. */
    bool is_marked = false;
    FOR_EACH (other, candidates)
        is_marked |= other->has_moved && other->partition == candidate->partition;
    return 16 * (candidate->partition == named) + 8 * is_hinted + 4 * is_marked +
           2 * streq(candidate->top, "/@") + candidate->has_usr;
}

int chain_choose_root(struct boot_chain *chain, const struct root_hints *hints, struct candidates *candidates)
{
    struct chain_details *details = chain->details;
    const struct table *table = details->table;
    AUTO(mounted_subvolumes_free) struct mounted_subvolumes mounted = {0};
    for (size_t i = 0; i < table->count; i++)
        TRY(add_mounted_subvolume(chain, &table->items[i], &mounted.tops[i], candidates));
    const struct candidate *best = NULL;
    unsigned named = root_by_loader(chain);
    int best_score = -1;
    FOR_EACH (candidate, candidates) {
        int score = rate(chain, candidates, candidate, named);
        if (score > best_score) {
            best = candidate;
            best_score = score;
        }
    }
    chain->root = hints->root ? hints->root : best ? best->partition : named;
    const struct partition *root = table_find(table, chain->root);
    const char *top = hints->subvolume ? hints->subvolume : root ? mounted.tops[root - table->items] : NULL;
    if (!top)
        top = best ? best->top : "";
    free(details->subvolume);
    details->subvolume = xstrdup(top);
    return 0;
}
