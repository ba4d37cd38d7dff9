/* What a part's source holds that has no place on the target. */
#include "copy/files/left_out.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"

#include <string.h>

struct covered_search {
    struct selection selection;
    struct strings other_holes;
    uint64_t count;
    char *first;
};

static void covered_search_free(struct covered_search *search)
{
    selection_free(&search->selection);
    strings_free(&search->other_holes);
    free_pointer(&search->first);
}

static int count_covered(void *context, const struct visit *visit)
{
    struct covered_search *search = context;
    mode_t mode = visit->found.st_mode;
    if (selection_skips(&search->selection, visit->path, S_ISDIR(mode)))
        return 1;
    if (!S_ISDIR(mode) && !S_ISSOCK(mode) && !S_ISFIFO(mode) && !search->count++)
        search->first = xstrdup(visit->path);
    return 0;
}

/* A bind mount shows a directory without what is mounted inside it. */
static int refuse_covered(const struct part *part, const char *directory, const char *disk,
                          const char *example, uint64_t count)
{
    AUTO_FREE char *parent = path_parent(directory);
    const char *name = path_name(directory);
    error_set(
        "partition %u of %s has %llu file%s hidden under the mount point %s, such as %s%s, which the copy "
        "would lack. Files land there while %s is not mounted",
        part->from, disk, (unsigned long long)count, count == 1 ? "" : "s", directory, directory, example,
        directory);
    return with_remedy(
        ERROR_REFUSED,
        "Move them to %s.found, and try again. From another computer, mount that partition alone to reach "
        "them. "
        "On that system itself, run: sudo unshare -m sh -c 'mount --bind \"%s\" /mnt && cd \"/mnt/%s\" && "
        "mkdir -p \"../%s.found\" && find ./ -mindepth 1 -maxdepth 1 -exec mv --backup=t -t \"../%s.found\" "
        "{} +'",
        directory, parent, name, name, name);
}

static int check_cover(const struct tree *source, const struct part *part, const struct cover *cover,
                       const struct strings *excludes)
{
    AUTO(covered_search_free) struct covered_search search = {.selection.excludes = excludes};
    AUTO_FREE char *path = xformat("%s%s", part->from_path, cover->hole);
    struct handle top;
    search.selection.spared = &search.other_holes;
    selection_narrow(&search.selection, path, cover->directory);
    FOR_EACH (hole, &part->holes)
        if (path_lies_in(*hole, cover->hole) && !streq(*hole, cover->hole))
            strings_format(&search.other_holes, "%s%s", part->from_path, *hole);
    int status = patterns_hide(excludes, cover->directory, true) ? 0 : directory_reach(source, path, &top);
    /* A link in the mount point's place hides nothing. */
    if (status == ERROR_REFUSED || !TRY(status))
        return 0;
    TRY(inodes_walk_below(source, top, path, true, count_covered, &search));
    return search.count ? refuse_covered(part, cover->directory, source->name, search.first + strlen(path),
                                         search.count)
                        : 0;
}

int part_check_covers(const struct tree *source, const struct part *part, const struct strings *excludes)
{
    FOR_EACH (cover, &part->covers)
        TRY(check_cover(source, part, cover, excludes));
    return 0;
}
