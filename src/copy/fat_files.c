#include "bootshift/copy/fat_files.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/task.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/fat_walk.h"
#include "bootshift/fs/mtools.h"

#include <stdlib.h>
#include <string.h>

void fat_changes_free(struct fat_changes *changes)
{
    FOR_EACH (change, changes)
        free(change->path);
    free(changes->items);
    *changes = (struct fat_changes){0};
}

void fat_writes_free(struct fat_writes *writes)
{
    extents_free(&writes->source);
    extents_free(&writes->target);
}

/* Letter case counts, so that a file which is only renamed so gets its new name. */
static const struct fat_entry *find_alike(const struct fat_tree *tree, const struct fat_entry *like)
{
    const struct fat_entry *found = fat_tree_find(tree, like->path);
    return found && found->is_directory == like->is_directory ? found : NULL;
}

static bool leads_to_spared(const struct strings *spared, const char *path)
{
    for (size_t i = 0; spared && i < spared->count; i++)
        if (fat_paths_cover(&(struct strings){(char *[]){(char *)path}, 1}, spared->items[i]))
            return true;
    return false;
}

static uint64_t room_of(const struct fat_entry *entry, const struct fat_tree *target)
{
    return round_up(entry->is_directory ? 1 : entry->size, target->cluster);
}

static void add_removals(const struct fat_tree *wanted, const struct fat_tree *present,
                         const struct strings *spared, struct fat_changes *out)
{
    /* From the end, so that a directory is empty by its turn. */
    for (size_t i = present->count; i--;) {
        const struct fat_entry *entry = &present->items[i];
        if (fat_paths_cover(spared, entry->path))
            out->peak_bytes += room_of(entry, present);
        else if (!find_alike(wanted, entry) && !leads_to_spared(spared, entry->path))
            *LIST_APPEND(out) = (struct fat_change){xstrdup(entry->path), true, 0, 0};
    }
}

static void add_copies(const struct fat_tree *wanted, const struct fat_tree *present,
                       const struct strings *spared, struct fat_changes *out)
{
    uint64_t largest_replaced = 0;
    size_t tree = SIZE_MAX; /* the last directory that is copied whole */
    FOR_EACH (entry, wanted) {
        const struct fat_entry *there = find_alike(present, entry);
        if (fat_paths_cover(spared, entry->path) || streq(path_name(entry->path), FAT_TEMPORARY_NAME))
            continue;
        out->peak_bytes += room_of(entry, present);
        if (there && there->version == entry->version)
            continue;
        out->due_bytes += entry->size;
        /* A file is replaced at one stroke, so both versions are there for a moment. */
        largest_replaced = max_u64(largest_replaced, there ? room_of(there, present) : 0);
        if (tree != SIZE_MAX && fat_paths_cover(&(struct strings){&out->items[tree].path, 1}, entry->path)) {
            out->items[tree].size += entry->size;
            continue;
        }
        tree = entry->is_directory ? out->count : tree;
        *LIST_APPEND(out) = (struct fat_change){xstrdup(entry->path), false, entry->size, 0};
    }
    out->peak_bytes += largest_replaced;
}

struct hashing {
    const struct fs_reader *reader;
    const char *path;
    uint64_t hash;
};

static int hash_file(void *context)
{
    struct hashing *hashing = context;
    return fat_hash(hashing->reader, hashing->path, &hashing->hash);
}

/* FAT's times are two seconds coarse, and can be set. A file that differs all the same gets another version.
 */
static int compare_unread(const struct fs_reader *from, const struct fs_reader *to, struct fat_tree *wanted,
                          const struct fat_tree *present)
{
    FOR_EACH (entry, wanted) {
        const struct fat_entry *there = find_alike(present, entry);
        struct hashing new = {from, entry->path, 0}, old = {to, entry->path, 0};
        AUTO(task_release) struct task task = {0};
        if (!entry->is_unread || !there || there->version != entry->version ||
            (entry->untouched_place && entry->untouched_place == there->untouched_place))
            continue;
        task_start(&task, hash_file, &old);
        TRY(hash_file(&new));
        TRY(task_finish(&task));
        entry->version += new.hash != old.hash;
    }
    return 0;
}

int fat_find_changes(const struct region *source, const struct region *target, const struct strings *spared,
                     bool for_copying, struct fat_writes *writes, struct fat_changes *out)
{
    AUTO(fat_tree_free) struct fat_tree wanted = {0};
    AUTO(fat_tree_free) struct fat_tree present = {0};
    struct fs_reader from = region_reader(source), to = region_reader(target);
    TRY(with_context(fat_list(&from, writes ? &writes->source : NULL, &wanted), "%s", source->medium->path));
    TRY(with_context(fat_list(&to, writes ? &writes->target : NULL, &present), "%s", target->medium->path));
    if (for_copying)
        TRY(compare_unread(&from, &to, &wanted, &present));
    add_removals(&wanted, &present, spared, out);
    add_copies(&wanted, &present, spared, out);
    FOR_EACH (change, out)
        if (for_copying && !change->is_removal && !TRY(fat_hash(&from, change->path, &change->hash)))
            return fail("%s changed while it was being copied", change->path);
    return 0;
}

static int remove_tree(struct volume *volume, const char *path)
{
    AUTO(strings_free) struct strings names = {0};
    if (TRY(volume_kind(volume, path)) == FILE_DIRECTORY)
        TRY(volume_list(volume, path, &names));
    FOR_EACH (name, &names) {
        AUTO_FREE char *inner = xformat("%s/%s", path, *name);
        TRY(remove_tree(volume, inner));
    }
    return volume_remove(volume, path);
}

static int copy_in(const struct fat_change *change, size_t index, const struct fat_copy *copy)
{
    struct fs_reader reader = region_reader(&copy->region);
    AUTO_FREE char *from =
        copy->staged_in ? xformat("%s/%zu", copy->staged_in, index) : xstrdup(change->path);
    AUTO_FREE char *parent = path_parent(change->path);
    AUTO_FREE char *temporary = xformat("%s/" FAT_TEMPORARY_NAME, streq(parent, "/") ? "" : parent);
    uint64_t hash;
    if (TRY(fat_hash(&reader, temporary, &hash)))
        TRY(remove_tree(copy->target, temporary));
    TRY(volume_copy(copy->source, from, copy->target, temporary));
    if (!TRY(fat_hash(&reader, temporary, &hash)) || hash != change->hash) {
        TRY(remove_tree(copy->target, temporary));
        return fault("%s does not read back from %s as it was written", change->path,
                     copy->region.medium->path);
    }
    /* A directory is there already only when this is repeated. */
    if (TRY(volume_kind(copy->target, change->path)) == FILE_DIRECTORY)
        TRY(remove_tree(copy->target, change->path));
    copy->totals->bytes_read += change->size;
    copy->totals->bytes_written += change->size;
    return volume_rename(copy->target, temporary, change->path);
}

int fat_make_changes(const struct fat_changes *changes, const struct fat_copy *copy)
{
    FOR_EACH (change, changes) {
        TRY(interrupt_check());
        TRY(change->is_removal ? remove_tree(copy->target, change->path)
                               : copy_in(change, (size_t)(change - changes->items), copy));
    }
    return 0;
}
