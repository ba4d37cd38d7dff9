/* The search of a FAT, which is read from its sectors. */
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/fs/fat_walk.h"
#include "sync/search.h"

#include <ctype.h>
#include <xxhash.h>

#define SECTOR 512

struct fat_search {
    const struct search *search;
    struct versions of_other; /* each file under the keys below; listed only where deletions are counted */
};

static void fat_search_free(struct fat_search *fat)
{
    versions_free(&fat->of_other);
}

static uint64_t key_of_path(const char *path, uint64_t seed)
{
    AUTO_FREE char *lower = xstrdup(path);
    size_t length = 0;
    for (; lower[length]; length++)
        lower[length] = (char)tolower((unsigned char)lower[length]);
    return XXH3_64bits_withSeed(lower, length, seed);
}

static uint64_t key_of_likeness(const struct fat_entry *file)
{
    return XXH3_64bits((uint64_t[]){file->size, (uint64_t)file->modified}, 2 * sizeof(uint64_t));
}

/* fsck.fat cuts a file at the end of a cluster, and leaves it its time. */
static uint64_t key_of_stump(const struct fat_entry *file)
{
    return XXH3_64bits((uint64_t[]){key_of_path(file->path, 1), (uint64_t)file->modified},
                       2 * sizeof(uint64_t));
}

static int note_other(void *keys, const struct fat_entry *file)
{
    *LIST_APPEND((struct versions *)keys) = key_of_path(file->path, 0);
    *LIST_APPEND((struct versions *)keys) = key_of_path(file->path, key_of_likeness(file));
    *LIST_APPEND((struct versions *)keys) = key_of_likeness(file);
    if (file->size % SECTOR == 0)
        *LIST_APPEND((struct versions *)keys) = key_of_stump(file);
    return 0;
}

static int hash_on_fat(const struct open_disk *disk, const struct partition *partition, const char *path,
                       uint64_t *hash)
{
    struct region region = region_of(disk->medium, partition);
    struct fs_reader reader = region_reader(&region);
    return fat_hash(&reader, path, hash);
}

static void add_if_different(const struct search *search, const struct fat_entry *entry)
{
    const struct disk_comparison *comparison = search->comparison;
    struct sole_file file = {search->own->number, (char *)entry->path, SOLE_NEW, entry->size};
    uint64_t own, other;
    if (search->other && hash_on_fat(&comparison->other, search->other, entry->path, &other) > 0) {
        if (hash_on_fat(&comparison->holder, search->own, entry->path, &own) > 0 && own == other)
            return;
        file.kind = SOLE_CHANGED;
    }
    search_add(search, file, entry->version);
}

static int visit_fat(void *context, const struct fat_entry *entry)
{
    const struct fat_search *fat = context;
    const struct search *search = fat->search;
    const struct recollection *known = &search->trees.known;
    if (fat_paths_cover(&search->exempt, entry->path) || housekeeping_covers_fat(entry->path))
        return 0;
    bool is_unchanged = versions_contain(&fat->of_other, key_of_path(entry->path, key_of_likeness(entry)));
    bool is_cut = entry->size && !is_unchanged && versions_contain(&fat->of_other, key_of_stump(entry));
    bool is_deleted = search->comparison->counts_deletions &&
                      !versions_contain(&fat->of_other, key_of_path(entry->path, 0)) &&
                      !versions_contain(&fat->of_other, key_of_likeness(entry));
    if (search->comparison->counts_deletions)
        search_count(search, entry->path, entry->size, is_deleted);
    if (!was_shared(search, entry->path, entry->version, entry->modified * 1000000000) ||
        ((is_cut || (known->other_went_back && !is_unchanged)) &&
         !versions_contain(&known->edited, entry->version)))
        add_if_different(search, entry);
    else if (is_deleted && search->comparison->lists_deletions)
        search_add(search,
                   (struct sole_file){search->own->number, (char *)entry->path, SOLE_DELETED, entry->size},
                   entry->version);
    return interrupt_check();
}

static int list_other(const struct search *search, struct versions *keys)
{
    const struct region region = region_of(search->comparison->other.medium, search->other);
    const struct fs_reader reader = region_reader(&region);
    /* Damage is for the copy to name. What lies behind it counts as deleted. */
    fat_walk_names(&reader, note_other, keys);
    versions_sort(keys);
    return interrupt_check();
}

int search_fat(struct search *search)
{
    const struct disk_comparison *comparison = search->comparison;
    const struct region region = region_of(comparison->holder.medium, search->own);
    const struct fs_reader reader = region_reader(&region);
    AUTO(fat_search_free) struct fat_search fat = {.search = search};
    if (search->other && comparison->counts_deletions)
        TRY(list_other(search, &fat.of_other));
    int status = fat_walk(&reader, visit_fat, &fat);
    if (status == ERROR_FAULT && !comparison->ignores_unmountable)
        search_add(search, (struct sole_file){search->own->number, "/", SOLE_UNREADABLE, 0}, 0);
    return status == ERROR_FAULT ? 0 : status;
}
