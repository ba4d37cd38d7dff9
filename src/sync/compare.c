#include "bootshift/sync/compare.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/selection.h"
#include "bootshift/fs/fat_walk.h"
#include "bootshift/fs/stamp.h"
#include "sync/housekeeping.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>
#include <xxhash.h>

#define PIECE ((size_t)(256 * KIB))

struct search {
    const struct compared_partition *partition;
    struct volume *own, *other; /* the second may be NULL */
    struct housekeeping housekeeping;
    struct versions shared;
    bool has_lists, is_half_copied;
    int64_t since; /* without lists: what is older than this was copied */
    struct sole_list *list;
};

static void search_free(struct search *search)
{
    housekeeping_free(&search->housekeeping);
    versions_free(&search->shared);
}

void disk_comparison_free(struct disk_comparison *comparison)
{
    FOR_EACH (partition, &comparison->partitions)
        strings_free(&partition->exempt);
    free_pointer(&comparison->partitions.items);
    comparison->partitions.count = 0;
}

static bool was_left_out(const struct search *search, const char *path)
{
    const char *root = search->housekeeping.root;
    return patterns_hide(search->partition->excludes,
                         path + (root && starts_with(path, root) ? strlen(root) : 0), false);
}

static bool was_shared(const struct search *search, const char *path, uint64_t version, int64_t changed)
{
    return versions_contain(&search->shared, version) ||
           (!search->has_lists && changed <= search->since && !was_left_out(search, path));
}

static bool have_same_bytes(int own, int other, uint64_t size)
{
    AUTO_FREE char *pieces = xalloc(2 * PIECE);
    for (uint64_t at = 0; at < size; at += PIECE) {
        size_t length = (size_t)min_u64(PIECE, size - at);
        if (interrupt_check() < 0 || read_exactly(own, pieces, length, at, "") < 0 ||
            read_exactly(other, pieces + PIECE, length, at, "") < 0 ||
            memcmp(pieces, pieces + PIECE, length) != 0)
            return false;
    }
    return true;
}

static bool is_swap(int fd, const struct stat *found)
{
    AUTO_FREE char *header =
        swap_may_be_file(found->st_uid, (uint64_t)found->st_size) ? xalloc(SWAP_HEADER_SIZE) : NULL;
    return header && read_exactly(fd, header, SWAP_HEADER_SIZE, 0, "") == 0 &&
           swap_fills_file(header, (uint64_t)found->st_size);
}

static bool have_same_destination(const struct held_name *own, const struct held_name *other)
{
    char first[PATH_MAX] = {0}, second[PATH_MAX] = {0};
    return readlinkat(own->directory, own->name, first, sizeof(first) - 1) > 0 &&
           readlinkat(other->directory, other->name, second, sizeof(second) - 1) > 0 && streq(first, second);
}

/* Returns whether only this disk has that content, and sets the kind. */
static bool is_sole(const struct search *search, const struct stat *found, struct sole_file *file)
{
    AUTO(name_close) struct held_name own = {0};
    AUTO(name_close) struct held_name other = {0};
    struct stat twin;
    file->kind = SOLE_UNREADABLE;
    if (name_find_beneath(volume_directory(search->own), file->path, &own) <= 0)
        return true;
    AUTO_CLOSE int own_file = S_ISREG(found->st_mode) ? name_open(&own, O_RDONLY | O_NONBLOCK) : -1;
    if (own_file >= 0 && is_swap(own_file, found))
        return false;
    file->kind = SOLE_NEW;
    if (!search->other || !volume_directory(search->other) ||
        name_find_beneath(volume_directory(search->other), file->path, &other) <= 0 ||
        name_examine(&other, &twin) < 0)
        return true;
    file->kind = SOLE_CHANGED;
    if ((twin.st_mode ^ found->st_mode) & S_IFMT)
        return true;
    if (!S_ISREG(found->st_mode))
        return S_ISLNK(found->st_mode) ? !have_same_destination(&own, &other)
                                       : twin.st_rdev != found->st_rdev;
    AUTO_CLOSE int other_file =
        twin.st_size == found->st_size ? name_open(&other, O_RDONLY | O_NONBLOCK) : -1;
    return own_file < 0 || other_file < 0 || !have_same_bytes(own_file, other_file, (uint64_t)found->st_size);
}

static int visit_tree(void *context, const char *path, const struct stat *found)
{
    struct search *search = context;
    struct sole_file file = {search->partition->number, (char *)path, SOLE_UNREADABLE, 0};
    if (paths_cover(&search->partition->exempt, path) || housekeeping_covers(&search->housekeeping, path))
        return TREE_SKIP;
    if (found) {
        if (S_ISDIR(found->st_mode) || S_ISSOCK(found->st_mode) || S_ISFIFO(found->st_mode) ||
            was_shared(search, path, file_version(found), change_time(found)) ||
            !is_sole(search, found, &file))
            return TREE_GO_ON;
        file.size = (uint64_t)found->st_size;
    }
    if (file.kind != SOLE_CHANGED || !search->is_half_copied)
        sole_list_add(search->list, file, found ? file_version(found) : 0, volume_directory(search->own),
                      search->housekeeping.root);
    return TREE_GO_ON;
}

static int hash_piece(void *state, const char *data, size_t size)
{
    XXH3_64bits_update(state, data, size);
    return 0;
}

/* Returns 1, or 0 where there is no such file, or it cannot be read. */
static bool hash_file(struct volume *volume, const char *path, uint64_t *hash)
{
    XXH3_state_t *state = XXH3_createState();
    XXH3_64bits_reset(state);
    int found = volume ? volume_scan(volume, path, hash_piece, state) : 0;
    *hash = XXH3_64bits_digest(state);
    XXH3_freeState(state);
    return found > 0;
}

static bool is_exempt_on_fat(const struct search *search, const char *path)
{
    FOR_EACH (exempt, &search->partition->exempt) {
        size_t length = strlen(*exempt);
        if (strncasecmp(path, *exempt, length) == 0 && (!path[length] || path[length] == '/'))
            return true;
    }
    return housekeeping_covers_fat(path);
}

static int visit_fat(void *context, const struct fat_entry *entry)
{
    struct search *search = context;
    struct sole_file file = {search->partition->number, (char *)entry->path, SOLE_NEW, entry->size};
    uint64_t own, other;
    if (is_exempt_on_fat(search, entry->path) ||
        was_shared(search, entry->path, entry->version, entry->modified * 1000000000))
        return 0;
    if (hash_file(search->other, entry->path, &other)) {
        if (search->is_half_copied || (hash_file(search->own, entry->path, &own) && own == other))
            return 0;
        file.kind = SOLE_CHANGED;
    }
    sole_list_add(search->list, file, entry->version, NULL, NULL);
    return interrupt_check();
}

/* Copies by release 0.1 have times only: when the holder was made from the other, or the other from it. */
static int find_instant(const struct search *search, const struct partition *own,
                        const struct partition *other, int64_t *since)
{
    struct origin origin;
    int64_t stamped;
    if (!other || !volume_directory(search->own) || !volume_directory(search->other))
        return 0;
    TRY(origin_read(volume_directory(search->other), &origin));
    TRY(stamp_read_time(volume_directory(search->other), &stamped));
    /* The first release kept no origin. */
    int64_t taken = streq(origin.source, own->fs.uuid) ? origin.instant : *origin.source ? 0 : stamped;
    TRY(origin_read(volume_directory(search->own), &origin));
    TRY(stamp_read_time(volume_directory(search->own), &stamped));
    int64_t left = !*origin.source || streq(origin.source, other->fs.uuid) ? stamped : 0;
    *since = (int64_t)max_u64((uint64_t)*since, max_u64((uint64_t)taken, (uint64_t)left));
    return 0;
}

static int compare_partition(const struct disk_comparison *comparison,
                             const struct compared_partition *compared, int64_t *since,
                             struct sole_list *list)
{
    const struct open_disk *holder = &comparison->holder;
    const struct partition *own = table_find(holder->table, compared->number),
                           *other = table_find(comparison->other.table, compared->counterpart);
    AUTO(search_free)
    struct search search = {
        .partition = compared, .is_half_copied = comparison->is_half_copied, .list = list};
    if (!TRY(volumes_get(holder->volumes, own->number, &search.own)))
        return 0;
    if (other && !TRY(volumes_get(comparison->other.volumes, other->number, &search.other)))
        other = NULL;
    if (other) {
        search.has_lists = TRY(baseline_load(holder, own, own->fs.uuid, other->fs.uuid, &search.shared));
        search.has_lists |=
            TRY(baseline_load(&comparison->other, other, own->fs.uuid, other->fs.uuid, &search.shared));
    }
    versions_sort(&search.shared);
    search.since = comparison->parted;
    TRY(find_instant(&search, own, other, &search.since));
    *since = (int64_t)max_u64((uint64_t)*since, (uint64_t)search.since);
    if (filesystem_kind(own->fs.type)->holds_plain_files) {
        struct site site = site_of(holder->medium, own);
        struct fs_reader reader = site_reader(&site);
        search.since = other ? *since : 0;
        return fat_walk(&reader, visit_fat, &search);
    }
    search.since = other ? search.since : 0;
    TRY(housekeeping_find(comparison->chain, own->number, &search.housekeeping));
    if (paths_cover(&search.housekeeping.places, "/"))
        return 0;
    volume_warm(search.own, own);
    return tree_walk_all(volume_directory(search.own), visit_tree, &search);
}

int compare_disks(const struct disk_comparison *comparison, struct sole_files *out)
{
    AUTO(sole_list_finish) struct sole_list list = {.files = out};
    int64_t since = 0;
    /* A FAT has no stamp, and goes by those of the others. */
    for (int is_fat = 0; is_fat < 2; is_fat++)
        FOR_EACH (partition, &comparison->partitions) {
            const struct partition *own = table_find(comparison->holder.table, partition->number);
            if (filesystem_kind(own->fs.type)->holds_plain_files == is_fat)
                TRY(with_context(compare_partition(comparison, partition, &since, &list),
                                 "partition %u of %s", partition->number, comparison->holder.medium->path));
        }
    return 0;
}
