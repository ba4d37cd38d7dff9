#include "bootshift/copy/parts.h"

#include "bootshift/base/file.h"
#include "bootshift/copy/selection.h"
#include "bootshift/fs/filesystem.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static void add_cover(struct part *part, const char *directory, const char *hole)
{
    struct cover *cover = LIST_APPEND(&part->covers);
    COPY_STRING(cover->directory, directory);
    cover->hole = xstrdup(hole);
}

void part_copy(const struct part *part, struct part *out)
{
    *out = (struct part){.directory = xstrdup(part->directory),
                         .from = part->from,
                         .to = part->to,
                         .from_path = xstrdup(part->from_path),
                         .to_path = xstrdup(part->to_path),
                         .makes_subvolume = part->makes_subvolume,
                         .converts = part->converts};
    COPY_STRING(out->key, part->key);
    strings_append(&out->holes, &part->holes);
    strings_append(&out->mount_points, &part->mount_points);
    FOR_EACH (cover, &part->covers)
        add_cover(out, cover->directory, cover->hole);
}

void part_free(struct part *part)
{
    free(part->directory);
    free(part->from_path);
    free(part->to_path);
    strings_free(&part->holes);
    strings_free(&part->mount_points);
    FOR_EACH (cover, &part->covers)
        free(cover->hole);
    free(part->covers.items);
}

void parts_free(struct parts *parts)
{
    FOR_EACH (part, parts)
        part_free(part);
    free(parts->items);
    *parts = (struct parts){0};
}

bool mapping_converts(const struct mapping *mapping)
{
    const struct branch *from = shape_find(&mapping->from, "/"), *to = shape_find(&mapping->to, "/");
    const struct filesystem *source = from ? filesystem_kind(from->volume.type) : NULL,
                            *target = to ? filesystem_kind(to->volume.type) : NULL;
    return source && target && source != target && source->holds_tree && target->holds_tree;
}

static bool has_partition_alone(const struct mapping *mapping, bool on_target, const char *directory)
{
    const struct shape *shape = on_target ? &mapping->to : &mapping->from;
    const struct branch *branch = shape_find(shape, directory);
    return branch && !(on_target ? mapping_to : mapping_from)(mapping, branch->volume.partition);
}

bool mapping_moves_branch(const struct mapping *mapping, const struct branch *branch)
{
    const struct branch *from = shape_find(&mapping->from, branch->directory),
                        *to = shape_find(&mapping->to, branch->directory);
    if (!shape_find(&mapping->from, "/") || !shape_find(&mapping->to, "/"))
        return false;
    if (has_partition_alone(mapping, false, branch->directory) ||
        has_partition_alone(mapping, true, branch->directory))
        return true;
    bool goes_as_partition = (from && shape_branch_on(&mapping->from, from->volume.partition)) ||
                             (to && shape_branch_on(&mapping->to, to->volume.partition));
    return !goes_as_partition && mapping_converts(mapping);
}

/* What follows `directory` in `path`: "" or a path. NULL if it lies elsewhere. */
static const char *path_below(const char *path, const char *directory)
{
    size_t length = streq(directory, "/") ? 0 : strlen(directory);
    if (!path_lies_in(path, directory))
        return NULL;
    return streq(path + length, "/") ? "" : path + length;
}

/* Returns the branch that holds the directory, and its path in that filesystem. */
static const struct branch *locate(const struct shape *shape, const char *directory, char **path)
{
    const struct branch *holder = shape_find(shape, "/");
    FOR_EACH (branch, &shape->branches)
        if (path_below(directory, branch->directory) && strlen(branch->directory) > strlen(holder->directory))
            holder = branch;
    *path = xformat("%s%s", holder->volume.subvolume, path_below(directory, holder->directory));
    return holder;
}

static void add_hole(struct part *part, const char *path, bool is_mount_point)
{
    if (!strings_contain(&part->holes, path))
        strings_add(&part->holes, path);
    if (is_mount_point)
        strings_add(&part->mount_points, path);
}

/* The copy's fstab still mounts it, from the source. */
static bool stays_behind(const struct mapping *mapping, const char *directory)
{
    const struct branch *from = shape_find(&mapping->from, directory);
    return from && shape_leaves_off(&mapping->from, from->volume.partition);
}

/* Whatever the part's source has at that hole is left out, unless it is the directory's own files. */
static void cut(const struct mapping *mapping, const char *directory, struct part *part, const char *hole,
                bool is_mount_point)
{
    AUTO_FREE char *shown = NULL;
    AUTO_FREE char *beneath = xformat("%s%s", part->from_path, hole);
    bool is_shown =
        locate(&mapping->from, directory, &shown)->volume.partition == part->from && streq(shown, beneath);
    add_hole(part, hole, is_mount_point);
    if (shape_find(&mapping->from, directory) && !is_shown)
        add_cover(part, directory, hole);
}

/* The whole of the root's filesystem, with all its subvolumes, but for what has a partition on one disk. */
static void cut_from_whole(const struct mapping *mapping, const char *directory, struct part *whole)
{
    AUTO_FREE char *from = NULL;
    AUTO_FREE char *to = NULL;
    if (locate(&mapping->from, directory, &from)->volume.partition == whole->from)
        add_hole(whole, from, has_partition_alone(mapping, true, directory));
    if (locate(&mapping->to, directory, &to)->volume.partition == whole->to)
        cut(mapping, directory, whole, to, stays_behind(mapping, directory));
}

static void add_part(const struct mapping *mapping, const char *directory, struct parts *out)
{
    struct part part = {.directory = xstrdup(directory), .converts = mapping_converts(mapping)};
    const struct branch *to = locate(&mapping->to, directory, &part.to_path);
    const struct branch *from = locate(&mapping->from, directory, &part.from_path);
    part.from = filesystem_kind(from->volume.type)->holds_tree ? from->volume.partition : 0;
    part.to = to->volume.partition;
    if (streq(directory, "/") && !mapping_converts(mapping))
        *part.from_path = *part.to_path = '\0';
    part.makes_subvolume = *part.to_path && streq(part.to_path, to->volume.subvolume);
    if (parts_write(out, part.to))
        snprintf(part.key, sizeof(part.key), "-%08x", XXH32(directory, strlen(directory), 0));
    /* One whose partition is gone, has lost its files or is left off is only a hole. */
    if (part.from && part.to && !shape_leaves_off(&mapping->from, part.from))
        *LIST_APPEND(out) = part;
    else
        part_free(&part);
}

static void cut_hole(const struct mapping *mapping, const char *directory, struct parts *parts)
{
    struct part *parent = parts->items;
    FOR_EACH (part, parts)
        if (path_below(directory, part->directory))
            parent = part;
    if (parent == parts->items && !mapping_converts(mapping))
        cut_from_whole(mapping, directory, parent);
    else
        cut(mapping, directory, parent, path_below(directory, parent->directory),
            shape_find(&mapping->to, directory) || stays_behind(mapping, directory));
}

/* A subvolume that is mounted by itself also shows inside whatever holds it. It is copied only once. */
static void cut_nested(struct parts *parts)
{
    FOR_EACH (outer, parts)
        FOR_EACH (inner, parts) {
            const char *read =
                           inner->from == outer->from ? path_below(inner->from_path, outer->from_path) : NULL,
                       *written = inner->to == outer->to ? path_below(inner->to_path, outer->to_path) : NULL;
            if (read && *read)
                add_hole(outer, read, false);
            if (written && *written)
                add_hole(outer, written, false);
        }
}

void parts_find(const struct mapping *mapping, struct parts *out)
{
    AUTO(strings_free) struct strings directories = {0};
    for (int on_target = 0; on_target < 2; on_target++)
        FOR_EACH (branch, on_target ? &mapping->to.branches : &mapping->from.branches)
            if (!streq(branch->directory, "/") && mapping_moves_branch(mapping, branch) &&
                !strings_contain(&directories, branch->directory))
                strings_add(&directories, branch->directory);
    if (!directories.count && !mapping_converts(mapping))
        return;
    strings_sort(&directories);
    add_part(mapping, "/", out);
    for (size_t i = 0; out->count && i < directories.count; i++) {
        cut_hole(mapping, directories.items[i], out);
        add_part(mapping, directories.items[i], out);
    }
    cut_nested(out);
}

bool parts_read(const struct parts *parts, unsigned source_partition)
{
    FOR_EACH (part, parts)
        if (part->from == source_partition)
            return true;
    return false;
}

bool parts_write(const struct parts *parts, unsigned target_partition)
{
    FOR_EACH (part, parts)
        if (part->to == target_partition)
            return true;
    return false;
}

const struct part *parts_holding(const struct parts *parts, bool on_target, unsigned partition,
                                 const char *path)
{
    FOR_EACH (part, parts) {
        const char *rest = path_below(path, on_target ? part->to_path : part->from_path);
        if ((on_target ? part->to : part->from) == partition && rest && !paths_cover(&part->holes, rest))
            return part;
    }
    return NULL;
}

char *part_origin_place(const struct part *part, const char *top)
{
    return xformat("%s%s", top, *part->key ? part->to_path : "");
}

char *part_translate(const struct part *part, bool on_target, const char *path)
{
    const char *own = on_target ? part->to_path : part->from_path,
               *other = on_target ? part->from_path : part->to_path, *rest = path_below(path, own);
    return xformat("%s%s", other, *other || *rest ? rest : "/");
}

unsigned mapping_follow(const struct mapping *mapping, unsigned partition, const char *path, char **there)
{
    AUTO(parts_free) struct parts parts = {0};
    parts_find(mapping, &parts);
    const struct part *part = parts_holding(&parts, false, partition, path);
    *there = part ? part_translate(part, false, path) : xstrdup(path);
    return part ? part->to : parts_read(&parts, partition) ? 0 : mapping_target(mapping, partition);
}
