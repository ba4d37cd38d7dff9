#include "sync/search.h"

#include "bootshift/copy/selection.h"

#include <string.h>

void search_free(struct search *search)
{
    strings_free(&search->exempt);
    housekeeping_free(&search->housekeeping);
    recollection_free(&search->trees.known);
    extents_free(&search->entered);
    strays_free(&search->strays);
    free_pointer(&search->put_aside);
}

/* A pattern starts at the system's /, which on btrfs may be a subvolume. */
bool search_matches(const struct search *search, const struct strings *patterns, const char *path,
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

bool was_shared(const struct search *search, const char *path, uint64_t version, int64_t changed)
{
    const struct recollection *known = &search->trees.known;
    bool came_earlier = versions_contain(&known->inherited.versions, version) ||
                        (!known->has_lists && changed <= known->since);
    return (versions_contain(&known->shared.versions, version) &&
            !search_matches(search, &known->shared.left_out, path, false)) ||
           (came_earlier && !search_matches(search, &known->inherited.left_out, path, false)) ||
           versions_contain(&known->edited, version);
}

void search_add(const struct search *search, struct sole_file file, uint64_t version)
{
    const struct disk_comparison *comparison = search->comparison;
    if (comparison->take)
        comparison->take(comparison->context, &file);
    sole_list_add(search->list, file, version, search->trees.own ? volume_directory(search->trees.own) : NULL,
                  search->housekeeping.root);
}

void search_count(const struct search *search, const char *path, uint64_t bytes, bool is_deleted)
{
    struct sole_files *files = search->list->files;
    files->all.files++;
    files->all.bytes += bytes;
    if (!is_deleted)
        return;
    files->deleted.files++;
    files->deleted.bytes += bytes;
    if (!*files->deleted_example)
        COPY_STRING(files->deleted_example, path);
}
