#include "bootshift/sync/compare.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/selection.h"
#include "bootshift/fs/fat_walk.h"
#include "bootshift/fs/stamp.h"
#include "sync/housekeeping.h"
#include "sync/same_file.h"

#include <string.h>
#include <strings.h>
#include <xxhash.h>

/* Of one partition. */
struct search {
    const struct disk_comparison *comparison;
    const struct partition *own, *other; /* the second may be NULL */
    struct volume *own_files, *other_files;
    bool is_root;
    struct strings exempt, left_out;
    struct housekeeping housekeeping;
    /* With the other disk itself, and with the disks that it has taken over from. */
    struct versions shared, inherited;
    struct versions taken; /* the other's files that were copied, where the holder is half copied */
    struct versions
        names; /* of the other's files, and their sizes and times, by which a moved one is known */
    bool has_lists;
    int64_t since; /* without lists: what is older than this was copied */
    struct sole_list *list;
};

static void search_free(struct search *search)
{
    strings_free(&search->exempt);
    strings_free(&search->left_out);
    housekeeping_free(&search->housekeeping);
    versions_free(&search->shared);
    versions_free(&search->inherited);
    versions_free(&search->taken);
    versions_free(&search->names);
}

void places_add(struct strings *places, unsigned partition, const char *path)
{
    strings_format(places, "%u %s", partition, path);
}

void places_on(const struct strings *places, unsigned partition, struct strings *paths)
{
    AUTO_FREE char *lead = xformat("%u ", partition);
    if (places)
        FOR_EACH (place, places)
            if (starts_with(*place, lead))
                strings_add(paths, *place + strlen(lead));
}

/* A pattern starts at the system's /, which on btrfs may be a subvolume. */
static bool matches(const struct search *search, const struct strings *patterns, const char *path,
                    bool is_directory)
{
    const char *root = search->housekeeping.root;
    size_t skipped = root && starts_with(path, root) && path[strlen(root)] == '/' ? strlen(root) : 0;
    return patterns && patterns->count && patterns_hide(patterns, path + skipped, is_directory);
}

static bool was_shared(const struct search *search, const char *path, uint64_t version, int64_t changed)
{
    if (versions_contain(&search->shared, version))
        return true;
    bool came_earlier =
        search->has_lists ? versions_contain(&search->inherited, version) : changed <= search->since;
    return came_earlier && !matches(search, &search->left_out, path, false);
}

static uint64_t name_of(const char *path)
{
    return XXH3_64bits(path, strlen(path));
}

static uint64_t likeness_of(const struct stat *found)
{
    const int64_t facts[] = {found->st_size, found->st_mtim.tv_sec, found->st_mtim.tv_nsec};
    return XXH3_64bits(facts, sizeof(facts));
}

static int note_name(void *names, const char *path, const struct stat *found)
{
    if (!S_ISDIR(found->st_mode)) {
        *LIST_APPEND((struct versions *)names) = name_of(path);
        *LIST_APPEND((struct versions *)names) = likeness_of(found);
    }
    return TREE_GO_ON;
}

static void count_file(const struct search *search, const char *path, const struct stat *found)
{
    struct sole_files *files = search->list->files;
    uint64_t bytes =
        min_u64((uint64_t)found->st_size, (uint64_t)found->st_blocks * 512) / max_u64(found->st_nlink, 1);
    files->all.files++;
    files->all.bytes += bytes;
    if (versions_contain(&search->names, name_of(path)) ||
        versions_contain(&search->names, likeness_of(found)))
        return;
    files->deleted.files++;
    files->deleted.bytes += bytes;
    if (!*files->deleted_example)
        COPY_STRING(files->deleted_example, path);
}

static void add_file(const struct search *search, struct sole_file file, uint64_t version)
{
    const struct disk_comparison *comparison = search->comparison;
    if (comparison->take)
        comparison->take(comparison->context, &file);
    sole_list_add(search->list, file, version, volume_directory(search->own_files),
                  search->housekeeping.root);
}

static int visit_tree(void *context, const char *path, const struct stat *found)
{
    struct search *search = context;
    const struct disk_comparison *comparison = search->comparison;
    struct sole_file file = {search->own->number, (char *)path, SOLE_UNREADABLE, 0};
    struct stat twin;
    if (paths_cover(&search->exempt, path) || housekeeping_covers(&search->housekeeping, path) ||
        (search->is_root && matches(search, comparison->kept, path, found && S_ISDIR(found->st_mode))))
        return TREE_SKIP;
    if (!found) {
        add_file(search, file, 0);
        return TREE_GO_ON;
    }
    if (S_ISDIR(found->st_mode) || S_ISSOCK(found->st_mode) || S_ISFIFO(found->st_mode))
        return TREE_GO_ON;
    if (comparison->counts_deletions)
        count_file(search, path, found);
    if (was_shared(search, path, file_version(found), change_time(found)) ||
        other_has_file(search->own_files, search->other_files, found, &file, &twin))
        return TREE_GO_ON;
    file.size = (uint64_t)found->st_size;
    /* The copy that was cut short had reason to touch only what had changed on its source. */
    if (!comparison->is_half_copied || file.kind != SOLE_CHANGED ||
        versions_contain(&search->taken, file_version(&twin)))
        add_file(search, file, file_version(found));
    return TREE_GO_ON;
}

static int hash_on_fat(const struct open_disk *disk, const struct partition *partition, const char *path,
                       uint64_t *hash)
{
    struct region region = region_of(disk->medium, partition);
    struct fs_reader reader = region_reader(&region);
    return fat_hash(&reader, path, hash);
}

static int visit_fat(void *context, const struct fat_entry *entry)
{
    struct search *search = context;
    const struct disk_comparison *comparison = search->comparison;
    struct sole_file file = {search->own->number, (char *)entry->path, SOLE_NEW, entry->size};
    uint64_t own, other;
    if (fat_paths_cover(&search->exempt, entry->path) || housekeeping_covers_fat(entry->path) ||
        was_shared(search, entry->path, entry->version, entry->modified * 1000000000))
        return 0;
    if (search->other && hash_on_fat(&comparison->other, search->other, entry->path, &other) > 0) {
        if (hash_on_fat(&comparison->holder, search->own, entry->path, &own) > 0 && own == other)
            return 0;
        file.kind = SOLE_CHANGED;
    }
    add_file(search, file, entry->version);
    return interrupt_check();
}

/* Copies by release 0.1 have times only: when the holder was made from the other, or the other from it. */
static int find_instant(const struct search *search, const struct strings *predecessors, int64_t *since)
{
    const char *own_top = volume_directory(search->own_files),
               *other_top = volume_directory(search->other_files);
    struct origin origin;
    int64_t stamped;
    TRY(origin_read(other_top, &origin));
    TRY(stamp_read_time(other_top, &stamped));
    /* The first of those releases kept no origin. */
    int64_t taken = streq(origin.source, search->own->fs.uuid) ? origin.instant
                    : *origin.source                           ? 0
                                                               : stamped;
    TRY(origin_read(own_top, &origin));
    TRY(stamp_read_time(own_top, &stamped));
    bool was_left_by_other = !*origin.source || streq(origin.source, search->other->fs.uuid) ||
                             strings_contain(predecessors, origin.source);
    *since = (int64_t)max_u64((uint64_t)*since,
                              max_u64((uint64_t)taken, was_left_by_other ? (uint64_t)stamped : 0));
    return 0;
}

/* Either disk may have the list. */
static int load_lists(const struct search *search, const char *of, const char *peer, struct versions *out)
{
    int found = TRY(baseline_load(&search->comparison->holder, search->own, of, peer, out));
    found |= TRY(baseline_load(&search->comparison->other, search->other, of, peer, out));
    versions_sort(out);
    return found;
}

static int recall_shared(struct search *search, int64_t *since)
{
    const struct disk_comparison *comparison = search->comparison;
    AUTO(strings_free) struct strings predecessors = {0};
    const char *own = search->own->fs.uuid, *other = search->other->fs.uuid;
    lineage_list_predecessors(comparison->lineage, search->other->number, &predecessors, &search->left_out);
    if (search->is_root && comparison->left_out)
        strings_append(&search->left_out, comparison->left_out);
    search->has_lists = TRY(load_lists(search, own, other, &search->shared));
    FOR_EACH (predecessor, &predecessors)
        if (!streq(*predecessor, own))
            search->has_lists |= TRY(load_lists(search, own, *predecessor, &search->inherited));
    if (comparison->is_half_copied)
        TRY(load_lists(search, other, own, &search->taken));
    /* A FAT has no stamp, and goes by those of the others. */
    search->since = comparison->parted;
    if (filesystem_find(search->own->fs.type)->holds_tree)
        TRY(find_instant(search, &predecessors, &search->since));
    else
        search->since = (int64_t)max_u64((uint64_t)search->since, (uint64_t)*since);
    *since = (int64_t)max_u64((uint64_t)*since, (uint64_t)search->since);
    return 0;
}

static int search_tree(struct search *search)
{
    const struct disk_comparison *comparison = search->comparison;
    TRY(housekeeping_find(comparison->chain, search->own->number, &search->housekeeping));
    if (paths_cover(&search->housekeeping.places, "/"))
        return 0;
    if (comparison->counts_deletions && search->other) {
        volume_warm(search->other_files, search->other);
        TRY(tree_walk(volume_directory(search->other_files), true, note_name, &search->names));
        versions_sort(&search->names);
    }
    volume_warm(search->own_files, search->own);
    return tree_walk_all(volume_directory(search->own_files), visit_tree, search);
}

static int compare_partition(const struct disk_comparison *comparison, const struct partition *own,
                             int64_t *since, struct sole_list *list)
{
    const struct transfer *transfer = mapping_to(comparison->mapping, own->number);
    const struct filesystem *filesystem = filesystem_find(own->fs.type);
    AUTO(search_free)
    struct search search = {.comparison = comparison,
                            .own = own,
                            .other = transfer ? table_find(comparison->other.table, transfer->from.partition)
                                              : NULL,
                            .is_root = comparison->chain && comparison->chain->root == own->number,
                            .list = list};
    places_on(comparison->exempt, own->number, &search.exempt);
    if (strings_contain(&search.exempt, "/") || (!search.other && comparison->keeps_unpaired))
        return 0;
    int is_open = volumes_get(comparison->holder.volumes, own->number, &search.own_files);
    if (is_open == ERROR_FAILED && comparison->ignores_unmountable)
        return interrupt_check();
    if (!TRY(is_open))
        return 0;
    /* An update that goes on in spite of a lost filesystem has been asked about that. */
    const struct filesystem *of_other = search.other ? filesystem_find(search.other->fs.type) : NULL;
    if (search.other && !of_other && comparison->keeps_unpaired)
        return 0;
    if (!of_other || of_other->holds_tree != filesystem->holds_tree ||
        !TRY(volumes_get(comparison->other.volumes, search.other->number, &search.other_files)))
        search.other = NULL;
    if (search.other)
        TRY(recall_shared(&search, since));
    if (filesystem->holds_tree)
        return search_tree(&search);
    struct region region = region_of(comparison->holder.medium, own);
    struct fs_reader reader = region_reader(&region);
    int status = fat_walk(&reader, visit_fat, &search);
    if (status == ERROR_FAULT && !comparison->ignores_unmountable)
        add_file(&search, (struct sole_file){own->number, "/", SOLE_UNREADABLE, 0}, 0);
    return status == ERROR_FAULT ? 0 : status;
}

int compare_disks(const struct disk_comparison *comparison, struct sole_files *out)
{
    AUTO(sole_list_finish) struct sole_list list = {.files = out};
    int64_t since = 0;
    for (int holds_tree = 1; holds_tree >= 0; holds_tree--)
        FOR_EACH (own, comparison->holder.table) {
            const struct filesystem *filesystem = filesystem_find(own->fs.type);
            if (filesystem && filesystem->holds_tree == holds_tree &&
                (!comparison->only || comparison->only == own->number))
                TRY(with_context(compare_partition(comparison, own, &since, &list), "partition %u of %s",
                                 own->number, comparison->holder.medium->path));
        }
    return 0;
}
