/* What a part's source holds that has no place on the target. */
#include "copy/files/left_out.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/fs/subvolumes.h"

#include <fcntl.h>
#include <string.h>

struct covered_search {
    struct selection selection;
    struct strings other_holes;
    uint64_t count;
    char *top, *first;
};

static void covered_search_free(struct covered_search *search)
{
    selection_free(&search->selection);
    strings_free(&search->other_holes);
    free_pointer(&search->top);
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

/* Counts the source's files in that hole. `directory` is the system's name for it. */
static int search_hole(const struct tree *source, const struct part *part, const char *hole,
                       const char *directory, struct covered_search *search)
{
    struct handle top;
    search->top = xformat("%s%s", part->from_path, hole);
    search->selection.spared = &search->other_holes;
    selection_narrow(&search->selection, search->top, directory);
    FOR_EACH (other, &part->holes)
        if (path_lies_in(*other, hole) && !streq(*other, hole))
            strings_format(&search->other_holes, "%s%s", part->from_path, *other);
    int status = patterns_hide(search->selection.excludes, directory, true)
                     ? 0
                     : directory_reach(source, search->top, &top);
    /* A link in the directory's place hides nothing. */
    if (status == ERROR_REFUSED || !TRY(status))
        return 0;
    return inodes_walk_below(source, top, search->top, true, count_covered, search);
}

int part_check_covers(const struct tree *source, const struct part *part, const struct strings *excludes)
{
    FOR_EACH (cover, &part->covers) {
        AUTO(covered_search_free) struct covered_search search = {.selection.excludes = excludes};
        TRY(search_hole(source, part, cover->hole, cover->directory, &search));
        if (search.count)
            return refuse_covered(part, cover->directory, source->name, search.first + strlen(search.top),
                                  search.count);
    }
    return 0;
}

/* Snapshots that cannot be listed are copied, which loses nothing. */
void part_leave_snapshots(struct part *part, const char *top, const char *path)
{
    AUTO(tree_close) struct tree tree = {0};
    AUTO(strings_free) struct strings snapshots = {0};
    AUTO_FREE char *snappers = xformat("%s" SNAPSHOTS_NAME, path);
    struct error earlier = *error_last();
    struct handle found;
    if (tree_open(top, "", &tree) == 0 && tree.kind->has_subvolumes) {
        if (directory_reach(&tree, snappers, &found) > 0 && id_is_subvolume(&tree, found.id))
            strings_add(&part->holes, SNAPSHOTS_NAME);
        subvolumes_list_snapshots(tree.fd, &snapshots);
    }
    *error_last() = earlier;
    FOR_EACH (snapshot, &snapshots) {
        AUTO_FREE char *whole = xformat("/%s", *snapshot);
        /* One that fstab mounts is a part of its own, and a hole already. */
        if (starts_with(whole, path) && whole[strlen(path)] == '/' &&
            !paths_cover(&part->holes, whole + strlen(path)))
            strings_add(&part->holes, whole + strlen(path));
    }
}

/* What the system calls that hole. Free it. */
static char *directory_of(const struct part *part, const char *hole)
{
    return xformat("%s%s", streq(part->directory, "/") ? "" : part->directory, hole);
}

int part_check_targets_snapshots(const struct tree *source, const struct tree *target,
                                 const struct part *part, const struct strings *excludes)
{
    AUTO(part_free) struct part own = {0};
    if (source->kind == target->kind)
        return 0;
    part_copy(part, &own);
    part_leave_snapshots(&own, target->path, part->to_path);
    for (size_t i = part->holes.count; i < own.holes.count; i++) {
        AUTO_FREE char *directory = directory_of(part, own.holes.items[i]);
        AUTO(covered_search_free) struct covered_search search = {.selection.excludes = excludes};
        TRY(search_hole(source, part, own.holes.items[i], directory, &search));
        if (search.count)
            return with_remedy(refuse("%s has files in %s, where %s keeps a snapshot that no copy touches",
                                      source->name, directory, target->name),
                               "Give %s another name on one of the two disks.", directory);
    }
    return 0;
}

void parts_note_snapshots(const struct parts *parts, struct volumes *source, struct notes *notes)
{
    AUTO(strings_free) struct strings left = {0};
    FOR_EACH (part, parts) {
        AUTO(part_free) struct part own = {0};
        struct volume *volume;
        if (!part->converts || !source || volumes_get(source, part->from, &volume) <= 0)
            continue;
        part_copy(part, &own);
        part_leave_snapshots(&own, volume_directory(volume), part->from_path);
        for (size_t i = part->holes.count; i < own.holes.count; i++) {
            AUTO_FREE char *directory = directory_of(part, own.holes.items[i]);
            strings_add(&left, directory);
        }
    }
    if (!left.count)
        return;
    AUTO_FREE char *more = left.count > 1 ? xformat(" and %zu more", left.count - 1) : xstrdup("");
    note_set_remedy(note_add(notes, NOTE_WARNING, "snapshots-left",
                             "Snapshots are not copied to another kind of filesystem: %s%s.", left.items[0],
                             more),
                    "To keep files that only a snapshot holds, first copy them out of it.");
}

void part_leave_lost_and_found(struct part *part, const struct tree *source, const struct tree *target)
{
    if (*part->from_path || !*part->to_path)
        return;
    AUTO(entries_free) struct entries entries = {0};
    AUTO_FREE char *copy = xformat(".%s/lost+found", part->to_path);
    AUTO_CLOSE int fd = openat(source->fd, "lost+found", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct handle handle;
    /* One that the target has already is kept up to date. */
    if (fd >= 0 && handle_at(fd, "", &handle) == 0 && entries_read(source, handle, fd, &entries) == 0 &&
        !entries.count && fstatat(target->fd, copy, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) < 0)
        strings_add(&part->holes, "/lost+found");
}
