/* Giving one disk the boot files of another. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/bootfiles/uimage.h"
#include "bootshift/system/fallback.h"
#include "bootshift/system/shared_boot.h"
#include "system/details.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define DEPTH_LIMIT 16

/* A disk's own business: staged firmware, a trial, and the leavings of filesystems and other computers. */
static const char *const left_alone[] = {
    "recovery.*",  "pieeprom.*", "vl805.*",  TRIAL_CONFIG,
    TRIAL_CMDLINE, "lost+found", ".Trashes", "System Volume Information"};
static const char *const versioned[] = {"vmlinuz-*", "initrd.img-*", "uInitrd-*", "System.map-*", "config-*"};

static bool matches_any(const char *name, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

struct mirror {
    const struct boot_chain *from, *to;
    struct volume *source, *target;
    struct edits *edits;
    struct edits last; /* the loader's files, which name the others */
};

static int open_mirror(struct mirror *mirror)
{
    if (!TRY(volumes_get(mirror->from->details->volumes, mirror->from->boot, &mirror->source)) ||
        !TRY(volumes_get(mirror->to->details->volumes, mirror->to->boot, &mirror->target)))
        return fail("the boot files of one of the disks cannot be found");
    if ((mirror->from->boot == mirror->from->root) != (mirror->to->boot == mirror->to->root))
        return fail("the two disks keep their boot files in different places");
    return 0;
}

static struct span without_additions(const struct text *file)
{
    struct span payload = {0, file->size};
    if (uimage_is(file) && uimage_payload(file, &payload) < 0)
        payload = (struct span){0, file->size};
    payload.length = initramfs_original_size(text_string(file) + payload.start, payload.length);
    return payload;
}

/* Returns 1 if it differs, with the source's content. */
static int read_if_different(const struct mirror *mirror, const char *from, const char *to,
                             struct text *content)
{
    AUTO(text_free) struct text present = {0};
    TRY(volume_read(mirror->source, from, INITRAMFS_LIMIT, content));
    if (TRY(volume_kind(mirror->target, to)) != FILE_REGULAR)
        return 1;
    TRY(volume_read(mirror->target, to, INITRAMFS_LIMIT, &present));
    struct span ours = without_additions(content), theirs = without_additions(&present);
    return ours.length != theirs.length ||
           memcmp(text_string(content) + ours.start, text_string(&present) + theirs.start, ours.length) != 0;
}

/* The two roots may be different subvolumes. Free it. */
static char *target_path(const struct mirror *mirror, const char *path)
{
    const char *top = chain_subvolume(mirror->from);
    bool is_in_root = mirror->from->boot == mirror->from->root && path_lies_in(path, top);
    return is_in_root ? xformat("%s%s", chain_subvolume(mirror->to), path + strlen(top)) : xstrdup(path);
}

static bool is_same(const struct mirror *mirror, const char *path)
{
    AUTO(text_free) struct text content = {0};
    AUTO_FREE char *there = path ? target_path(mirror, path) : NULL;
    return !path || read_if_different(mirror, path, there, &content) == 0;
}

static bool is_loaders_file(const struct chain_file *file, const struct boot_chain *chain)
{
    return file->purpose == PURPOSE_LOADER && file->partition == chain->boot && !file->member;
}

bool boot_files_match(const struct boot_chain *from, const struct boot_chain *to)
{
    struct mirror mirror = {.from = from, .to = to};
    if (open_mirror(&mirror) < 0)
        return !from->boot;
    FOR_EACH (entry, &from->details->entries)
        if (!is_same(&mirror, entry->kernel) || !is_same(&mirror, entry->initramfs))
            return false;
    FOR_EACH (file, &from->details->files)
        if (is_loaders_file(file, from) && !file->dormant && !ends_with(file->path, HIDDEN_SUFFIX) &&
            !is_same(&mirror, file->path))
            return false;
    return true;
}

/* NULL unless it is a link. `path` has none before its last part. */
static char *link_destination(struct volume *volume, const char *path)
{
    char destination[PATH_MAX];
    AUTO_FREE char *real = volume_directory(volume) ? xformat("%s%s", volume_directory(volume), path) : NULL;
    ssize_t length = real ? readlink(real, destination, sizeof(destination)) : -1;
    return length > 0 ? xstrndup(destination, (size_t)length) : NULL;
}

static struct edits *list_for(struct mirror *mirror, const char *path)
{
    FOR_EACH (file, &mirror->from->details->files)
        if (is_loaders_file(file, mirror->from) && streq(file->path, path))
            return &mirror->last;
    return mirror->edits;
}

static int mirror_directory(struct mirror *mirror, const char *directory, unsigned depth);

static int mirror_name(struct mirror *mirror, const char *from, const char *to, unsigned depth)
{
    AUTO_FREE char *link = link_destination(mirror->source, from);
    AUTO_FREE char *present_link = link_destination(mirror->target, to);
    AUTO(text_free) struct text content = {0};
    unsigned partition = mirror->to->boot;
    if (link) {
        if (!streq(link, present_link))
            text_add_string(
                &edits_add(&mirror->last, EDIT_MAKE_LINK, partition, to, "copy the link")->content, link);
        return 0;
    }
    int kind = TRY(volume_kind(mirror->source, from));
    if (kind == FILE_DIRECTORY)
        return mirror_directory(mirror, from, depth + 1);
    if (kind != FILE_REGULAR || !TRY(read_if_different(mirror, from, to, &content)))
        return 0;
    if (span_end(without_additions(&content)) < content.size)
        TRY(initramfs_extend(&content, FALLBACK_TAG, &(struct text){0}));
    struct edits *list = streq(path_name(from), path_name(to)) ? list_for(mirror, from) : &mirror->last;
    if (present_link)
        edits_add(list, EDIT_REMOVE, partition, to, "replace the link");
    unsigned mode = (unsigned)TRY(volume_mode_for_copy(mirror->source, from));
    struct edit *edit = edits_add(list, EDIT_WRITE, partition, to, "copy the current one");
    edit->mode = mode;
    edit->content = content;
    content = (struct text){0};
    return 0;
}

static int mirror_directory(struct mirror *mirror, const char *directory, unsigned depth)
{
    AUTO(strings_free) struct strings names = {0};
    AUTO_FREE char *there = target_path(mirror, directory);
    if (depth > DEPTH_LIMIT)
        return refuse("%s is nested past the limit of %d levels", directory, DEPTH_LIMIT);
    TRY(volume_list(mirror->source, *directory ? directory : "/", &names));
    FOR_EACH (name, &names) {
        AUTO_FREE char *plain = unhidden_name(*name);
        AUTO_FREE char *from = xformat("%s/%s", directory, *name);
        AUTO_FREE char *to = xformat("%s/%s", there, plain);
        bool is_outdated = !streq(plain, *name) && strings_contain(&names, plain);
        if (!is_outdated && (depth || !matches_any(*name, left_alone, COUNT_OF(left_alone))))
            TRY(mirror_name(mirror, from, to, depth));
    }
    return 0;
}

static int remove_old_kernels(struct mirror *mirror, const char *directory)
{
    AUTO(strings_free) struct strings ours = {0};
    AUTO(strings_free) struct strings theirs = {0};
    TRY(volume_list(mirror->source, *directory ? directory : "/", &ours));
    AUTO_FREE char *there = target_path(mirror, directory);
    TRY(volume_list(mirror->target, *there ? there : "/", &theirs));
    FOR_EACH (name, &theirs) {
        AUTO_FREE char *path = xformat("%s/%s", there, *name);
        if (matches_any(*name, versioned, COUNT_OF(versioned)) && !strings_contain(&ours, *name) &&
            TRY(volume_kind(mirror->target, path)) == FILE_REGULAR)
            edits_add(&mirror->last, EDIT_REMOVE, mirror->to->boot, path, "remove the old kernel's file");
    }
    return 0;
}

int boot_files_mirror(const struct boot_chain *from, const struct boot_chain *to, struct edits *edits)
{
    struct mirror mirror = {.from = from, .to = to, .edits = edits};
    AUTO_FREE char *directory =
        from->boot == from->root ? xformat("%s/boot", chain_subvolume(from)) : xstrdup("");
    TRY(open_mirror(&mirror));
    int status = mirror_directory(&mirror, directory, 0);
    if (status >= 0)
        status = remove_old_kernels(&mirror, directory);
    FOR_EACH (edit, &mirror.last)
        *LIST_APPEND(edits) = *edit;
    free_pointer(&mirror.last.items);
    return status;
}
