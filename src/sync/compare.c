#include "bootshift/sync/compare.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/follower.h"
#include "bootshift/copy/partition.h"
#include "bootshift/copy/selection.h"
#include "bootshift/copy/unknown_inodes.h"
#include "bootshift/fs/fat_walk.h"
#include "bootshift/fs/stamp.h"
#include "sync/fate.h"
#include "sync/housekeeping.h"
#include "sync/same_file.h"
#include "sync/survivors.h"

#include <string.h>

/* A narrow search counts too few files. That is harmless while too few can go for anyone to ask. */
struct shortcuts {
    bool were_taken;
    struct file_count endangered; /* no fewer than would be deleted */
};

/* Of one partition, or one part of it. */
struct search {
    const struct disk_comparison *comparison;
    const struct partition *own, *other; /* the second may be NULL */
    struct two_trees trees;
    const struct parts *parts; /* NULL where the partition is compared whole */
    bool is_root;
    struct strings exempt;
    struct housekeeping housekeeping;
    struct survivors *survivors;
    struct shortcuts *shortcuts;
    struct sole_list *list;
    bool is_narrow, other_was_checked;
    struct extents entered; /* the only directories that a narrow one reads, with those in the next */
    char *put_aside;        /* the last such directory that the walk has come to */
};

static void search_free(struct search *search)
{
    strings_free(&search->exempt);
    housekeeping_free(&search->housekeeping);
    recollection_free(&search->trees.known);
    extents_free(&search->entered);
    free_pointer(&search->put_aside);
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
    const struct part *part = search->trees.part;
    if (patterns && patterns->count && part && !streq(part->directory, "/")) {
        AUTO_FREE char *whole = xformat("%s%s", part->directory, path + strlen(part->to_path));
        return patterns_hide(patterns, whole, is_directory);
    }
    const char *root = search->housekeeping.root;
    size_t skipped = root && starts_with(path, root) && path[strlen(root)] == '/' ? strlen(root) : 0;
    return patterns && patterns->count && patterns_hide(patterns, path + skipped, is_directory);
}

static bool was_shared(const struct search *search, const char *path, uint64_t version, int64_t changed)
{
    const struct recollection *known = &search->trees.known;
    bool came_earlier = versions_contain(&known->inherited.versions, version) ||
                        (!known->has_lists && changed <= known->since);
    return (versions_contain(&known->shared.versions, version) &&
            !matches(search, &known->shared.left_out, path, false)) ||
           (came_earlier && !matches(search, &known->inherited.left_out, path, false));
}

/* What is excluded stays as it is, but only for as long as its directory does. */
static bool is_kept(const struct search *search, const char *path, bool is_directory)
{
    if (!search->is_root || !matches(search, search->comparison->kept, path, is_directory))
        return false;
    AUTO_FREE char *parent = path_parent(path);
    struct stat found;
    return examine_other(&search->trees, parent, &found) && S_ISDIR(found.st_mode);
}

static bool other_has_path(const struct search *search, const char *path)
{
    AUTO_FREE char *there = others_path(&search->trees, path);
    struct stat found;
    return search->survivors->has_paths
               ? survivors_have_path(search->survivors, there)
               : examine_other(&search->trees, path, &found) && !S_ISDIR(found.st_mode);
}

static int list_survivors(const struct search *search)
{
    return search->other && !search->survivors->is_listed
               ? survivors_list(search->trees.other, search->other, search->survivors)
               : 0;
}

/* Under any name. */
static bool other_has_like(const struct search *search, const char *path, const struct stat *found)
{
    return survivors_have_like(search->survivors, found) || is_swap_file(search->trees.own, path, found);
}

/* Returns whether the other disk has it nowhere. */
static bool count_file(const struct search *search, const char *path, const struct stat *found)
{
    struct sole_files *files = search->list->files;
    uint64_t bytes =
        min_u64((uint64_t)found->st_size, (uint64_t)found->st_blocks * 512) / max_u64(found->st_nlink, 1);
    files->all.files++;
    files->all.bytes += bytes;
    if (other_has_like(search, path, found) || other_has_path(search, path))
        return false;
    files->deleted.files++;
    files->deleted.bytes += bytes;
    if (!*files->deleted_example)
        COPY_STRING(files->deleted_example, path);
    return true;
}

static bool lies_aside(const struct search *search, const char *path)
{
    return search->put_aside && path_lies_in(path, search->put_aside);
}

/* For a file that the other disk has had: whether its last copy is here, though nobody gave it up. */
static int is_still_wanted(const struct search *search, const char *path, const struct stat *found)
{
    if (!lies_aside(search, path) &&
        !(search->other_was_checked && was_lost_unseen(&search->trees, path, found)))
        return was_never_there(&search->trees, path);
    TRY(list_survivors(search));
    return !other_has_like(search, path, found);
}

static void add_file(const struct search *search, struct sole_file file, uint64_t version)
{
    const struct disk_comparison *comparison = search->comparison;
    if (comparison->take)
        comparison->take(comparison->context, &file);
    sole_list_add(search->list, file, version, search->trees.own ? volume_directory(search->trees.own) : NULL,
                  search->housekeeping.root);
}

/* Whether the files that are searched may lie under this, which is not one of them. */
static bool leads_to_own_files(const struct search *search, const char *path)
{
    char *const *top = search->trees.part ? &search->trees.part->to_path : NULL;
    return !top || streq(path, "/") || paths_lie_under(&(struct strings){(char **)top, 1}, path);
}

static int visit_tree(void *context, const char *path, const struct stat *found)
{
    struct search *search = context;
    const struct disk_comparison *comparison = search->comparison;
    struct sole_file file = {search->own->number, (char *)path, SOLE_UNREADABLE, 0};
    struct stat twin;
    if (search->is_narrow && found && S_ISDIR(found->st_mode) && !lies_aside(search, path) &&
        !extents_touch(&search->entered, found->st_ino, 1))
        return TREE_SKIP;
    if (search->parts && parts_holding(search->parts, true, search->own->number, path) != search->trees.part)
        return leads_to_own_files(search, path) ? TREE_GO_ON : TREE_SKIP;
    if (paths_cover(&search->exempt, path) || housekeeping_covers(&search->housekeeping, path) ||
        is_kept(search, path, found && S_ISDIR(found->st_mode)))
        return TREE_SKIP;
    if (!found) {
        add_file(search, file, 0);
        return TREE_GO_ON;
    }
    if (S_ISDIR(found->st_mode) && !comparison->is_half_copied && !lies_aside(search, path) &&
        was_put_aside(&search->trees, path, found)) {
        free_pointer(&search->put_aside);
        search->put_aside = xstrdup(path);
    }
    if (S_ISDIR(found->st_mode) || S_ISSOCK(found->st_mode) || S_ISFIFO(found->st_mode))
        return TREE_GO_ON;
    bool is_deleted = comparison->counts_deletions && count_file(search, path, found);
    file.size = (uint64_t)found->st_size;
    if (was_shared(search, path, file_version(found), change_time(found)) &&
        !TRY(is_still_wanted(search, path, found))) {
        file.kind = SOLE_DELETED;
        if (is_deleted && comparison->lists_deletions)
            add_file(search, file, file_version(found));
        return TREE_GO_ON;
    }
    AUTO_FREE char *there = others_path(&search->trees, path);
    if (other_has_file(search->trees.own, search->trees.other, there, found, &file, &twin))
        return TREE_GO_ON;
    /* The copy that was cut short had reason to touch only what had changed on its source. */
    if (!comparison->is_half_copied || file.kind != SOLE_CHANGED ||
        versions_contain(&search->trees.known.taken, file_version(&twin)))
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

/* As was_shared(), whatever its path. It also counts what an update might delete. */
static bool is_surely_shared(void *context, const struct stat *found, uint64_t generation)
{
    const struct search *search = context;
    const struct recollection *known = &search->trees.known;
    uint64_t version = file_version(found);
    if (search->comparison->counts_deletions && !S_ISDIR(found->st_mode) &&
        !survivors_have_like(search->survivors, found) &&
        !survivors_have_twin(search->survivors, found, generation)) {
        search->shortcuts->endangered.files += found->st_nlink;
        search->shortcuts->endangered.bytes += (uint64_t)found->st_size;
    }
    return (!known->shared.left_out.count && versions_contain(&known->shared.versions, version)) ||
           (!known->inherited.left_out.count && versions_contain(&known->inherited.versions, version));
}

static bool narrow(struct search *search)
{
    const struct disk_comparison *comparison = search->comparison;
    AUTO(extents_free) struct extents marks = {0};
    const struct inode_choice written = {.marks = &marks};
    struct inode_sieve sieve = {volume_directory(search->trees.own), volume_private_node(search->trees.own),
                                NULL, is_surely_shared, search};
    if (!comparison->seeks_changes_only || !search->trees.known.has_lists || !sieve.node)
        return false;
    if (!comparison->counts_deletions &&
        follower_ask_writes(comparison->other.medium, comparison->holder.medium, search->own, &marks))
        sieve.choice = &written;
    return unknown_inodes_locate(&sieve, &search->entered) &&
           !file_count_is_large(&search->shortcuts->endangered);
}

static int search_tree(struct search *search)
{
    const struct disk_comparison *comparison = search->comparison;
    TRY(housekeeping_find(comparison->chain, search->own->number, &search->housekeeping));
    if (paths_cover(&search->housekeeping.places, "/"))
        return 0;
    if (comparison->counts_deletions)
        TRY(list_survivors(search));
    search->other_was_checked = search->other && !comparison->is_half_copied &&
                                other_was_checked(&search->trees, filesystem_kind(search->other->fs.type));
    search->is_narrow = !search->other_was_checked && narrow(search);
    search->shortcuts->were_taken |= search->is_narrow;
    if (!search->is_narrow)
        volume_warm(search->trees.own, search->own);
    return tree_walk_all(volume_directory(search->trees.own), visit_tree, search);
}

/* As a partition is that was made and never used. Encrypted data begins with a header. */
static int is_blank(const struct medium *medium, const struct partition *partition)
{
    size_t size = (size_t)min_u64(MIB, partition->size);
    AUTO_FREE char *head = xalloc_aligned(size);
    TRY(medium_read(medium, head, size, partition->start));
    return !*partition->fs.type && memcmp(head, head + 1, size - 1) == 0;
}

/* Data that bootshift cannot look into counts as one file. Release 0.1 kept nothing to judge it by. */
static int search_opaque(struct search *search, const struct earlier_partitions *earlier)
{
    const struct disk_comparison *comparison = search->comparison;
    AUTO(versions_free) struct versions own = {0};
    AUTO(versions_free) struct versions other = {0};
    bool is_alike = search->other && !filesystem_find(search->other->fs.type);
    if (!is_alike && TRY(is_blank(comparison->holder.medium, search->own)))
        return 0;
    if (search->other) {
        TRY(recall(comparison, search->own, search->other, &(struct earlier_partitions){0},
                   &search->trees.known));
        if ((!search->trees.known.has_lists && (is_alike || !earlier->had_lists)) ||
            comparison->is_half_copied)
            return 0;
        TRY(baseline_read_versions(&comparison->holder, search->own, &own));
        if (search->trees.known.has_lists && was_shared(search, "/", own.items[0], INT64_MAX))
            return 0;
    }
    if (is_alike) {
        TRY(baseline_read_versions(&comparison->other, search->other, &other));
        if (versions_contain(&other, own.items[0]))
            return 0;
    }
    add_file(search, (struct sole_file){search->own->number, "/", SOLE_CHANGED, search->own->size},
             own.count ? own.items[0] : 0);
    return 0;
}

/* `search` has no more than which files of which partitions are meant. */
static int compare_files(struct search *meant, struct earlier_partitions *earlier)
{
    AUTO(search_free) struct search search = *meant;
    const struct disk_comparison *comparison = search.comparison;
    const struct partition *own = search.own;
    const struct filesystem *filesystem = filesystem_find(own->fs.type);
    search.is_root = search.trees.part || (comparison->chain && comparison->chain->root == own->number);
    places_on(comparison->exempt, own->number, &search.exempt);
    if (strings_contain(&search.exempt, "/") || (!search.other && comparison->keeps_unpaired))
        return 0;
    if (!filesystem)
        return search_opaque(&search, earlier);
    int is_open = volumes_get(comparison->holder.volumes, own->number, &search.trees.own);
    if (is_open == ERROR_FAILED && comparison->ignores_unmountable)
        return interrupt_check();
    if (!TRY(is_open))
        return 0;
    /* An update that goes on in spite of a lost filesystem has been asked about that. */
    const struct filesystem *of_other = search.other ? filesystem_find(search.other->fs.type) : NULL;
    if (search.other && !of_other && comparison->keeps_unpaired)
        return 0;
    if (!of_other || of_other->holds_tree != filesystem->holds_tree ||
        !TRY(volumes_get(comparison->other.volumes, search.other->number, &search.trees.other)))
        search.other = NULL;
    if (search.other)
        TRY(recall(comparison, own, search.other, earlier, &search.trees.known));
    if (filesystem->holds_tree)
        return search_tree(&search);
    struct region region = region_of(comparison->holder.medium, own);
    struct fs_reader reader = region_reader(&region);
    int status = fat_walk(&reader, visit_fat, &search);
    if (status == ERROR_FAULT && !comparison->ignores_unmountable)
        add_file(&search, (struct sole_file){own->number, "/", SOLE_UNREADABLE, 0}, 0);
    return status == ERROR_FAULT ? 0 : status;
}

static int compare_partition(struct search search, const struct parts *parts,
                             struct earlier_partitions *earlier)
{
    const struct disk_comparison *comparison = search.comparison;
    const struct table *others = comparison->other.table;
    AUTO(survivors_free) struct survivors survivors = {0};
    search.survivors = &survivors;
    if (!parts_write(parts, search.own->number)) {
        search.other = table_find(others, mapping_source(comparison->mapping, search.own->number));
        return compare_files(&search, earlier);
    }
    search.parts = parts;
    FOR_EACH (part, parts) {
        if (part->to != search.own->number)
            continue;
        if (search.other != table_find(others, part->from))
            survivors_free(&survivors);
        search.trees.part = part;
        search.other = table_find(others, part->from);
        TRY(compare_files(&search, earlier));
    }
    search.trees.part = NULL;
    search.other = NULL;
    return compare_files(&search, earlier);
}

/* No copy onto the holder touches its snapshots. */
static int find_parts(const struct disk_comparison *comparison, struct parts *out)
{
    parts_find(comparison->mapping, out);
    FOR_EACH (part, out) {
        struct volume *volume;
        if (mapping_converts(comparison->mapping) &&
            volumes_get(comparison->holder.volumes, part->to, &volume) > 0)
            part_leave_snapshots(part, volume_directory(volume), part->to_path);
    }
    return interrupt_check();
}

static int compare_partitions(const struct disk_comparison *comparison, struct shortcuts *shortcuts,
                              struct sole_files *out)
{
    AUTO(sole_list_finish) struct sole_list list = {.files = out};
    AUTO(parts_free) struct parts parts = {0};
    struct earlier_partitions earlier = {0};
    TRY(find_parts(comparison, &parts));
    for (int holds_tree = 1; holds_tree >= 0; holds_tree--)
        FOR_EACH (own, comparison->holder.table) {
            const struct search search = {
                .comparison = comparison, .own = own, .shortcuts = shortcuts, .list = &list};
            if ((filesystem_find(own->fs.type) || baseline_is_opaque(comparison->holder.table, own)) &&
                filesystem_kind(own->fs.type)->holds_tree == holds_tree)
                TRY(with_context(compare_partition(search, &parts, &earlier), "partition %u of %s",
                                 own->number, comparison->holder.medium->path));
        }
    return 0;
}

int compare_disks(const struct disk_comparison *comparison, struct sole_files *out)
{
    struct shortcuts shortcuts = {0};
    struct disk_comparison thorough = *comparison;
    TRY(compare_partitions(comparison, &shortcuts, out));
    shortcuts.endangered.files += out->deleted.files;
    shortcuts.endangered.bytes += out->deleted.bytes;
    if (!shortcuts.were_taken || !file_count_is_large(&shortcuts.endangered))
        return 0;
    sole_files_free(out);
    thorough.seeks_changes_only = false;
    return compare_partitions(&thorough, &shortcuts, out);
}

int compare_copies(const struct disk_comparison *comparison, struct sole_files *out)
{
    AUTO(lineage_free) struct lineage own = {0};
    AUTO(lineage_free) struct lineage lineage = {0};
    AUTO(mapping_free) struct mapping mapping = {0};
    struct disk_comparison paired = *comparison;
    TRY(lineage_read(&comparison->holder, &own));
    TRY(lineage_read(&comparison->other, &lineage));
    if (lineage_pair_disks(&lineage, &comparison->other, &own, &comparison->holder, &mapping) == KINSHIP_NONE)
        return 0;
    paired.mapping = &mapping;
    paired.lineage = &lineage;
    TRY(compare_disks(&paired, out));
    return 1;
}
