/* An image as the target: its size, its room, and the scratch file in which a new one is made. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/metadata.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/claim.h"
#include "bootshift/disk/image_access.h"
#include "bootshift/fs/packed_view.h"
#include "clone/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define EXFAT_MAGIC 0x2011bab0
/* The names are fixed, so that a run clears away what a killed one has left. */
#define SCRATCH_SUFFIX ".bootshift-scratch"
#define PACKING_SUFFIX ".bootshift-packing"

int image_open_source(struct clone *clone, bool will_edit)
{
    const char *name = clone->request.source;
    if (!is_packed_name(name))
        return medium_open(name, &clone->source);
    if (will_edit)
        return with_remedy(refuse("%s is compressed, and a migration changes its source", name),
                           "Write it to a disk with 'bootshift clone'.");
    TRY(packed_open(name, &clone->source));
    /* An update reads all of the source's directories before it has a plan. */
    return clone->request.update && clone->source.seeks_slowly ? scratch_copy_replace(&clone->source) : 0;
}

bool clone_needs_scratch(const struct clone *clone)
{
    const struct plan *plan = &clone->plan.layout;
    for (size_t i = 0; clone->source.seeks_slowly && i < plan->table.count; i++)
        if (plan->steps[i].method == METHOD_FILES &&
            filesystem_kind(plan->table.items[i].fs.type)->holds_tree)
            return true;
    return false;
}

int image_open_target(struct clone *clone)
{
    struct clone_request *request = &clone->request;
    struct medium *target = &clone->target;
    TRY(medium_open_or_plan(request->target, clone->source.size,
                            request->options.raw ? clone->source.sector_size : 512, target));
    if (request->options.shrink && !target->is_image)
        return bad_usage("--shrink makes an image file, and %s is a disk", target->path);
    bool is_first_update = request->update && target->fd < 0;
    request->update &= !is_first_update;
    clone->image.is_packed = target->is_image && is_packed_name(target->path);
    clone->image.is_made_aside =
        clone->image.is_packed || is_first_update || (request->options.shrink && !request->update);
    clone->image.grows_itself = request->options.shrink && !request->options.no_grow;
    return 0;
}

/* Most filesystems keep an image sparse, so that its size says nothing of the room under it. */
int image_check_room(const struct clone *clone)
{
    const struct medium *target = &clone->target;
    struct statfs host;
    struct stat image = {0};
    if (clone_needs_scratch(clone))
        TRY(scratch_copy_check_room(clone->source.path, clone->source.scratch_size));
    if (!target->is_image || (clone->request.options.raw && !clone->image.is_made_aside) ||
        (target->fd >= 0 && !clone->image.is_made_aside && fstat(target->fd, &image) < 0) ||
        fstatfs(target->fd >= 0 ? target->fd : target->entry.directory, &host) < 0 || host.f_blocks == 0)
        return 0;
    uint64_t room = (uint64_t)host.f_bfree * (uint64_t)host.f_frsize + (uint64_t)image.st_blocks * 512,
             data = 0;
    FOR_EACH (partition, &clone->facts.source_table)
        data += clone->request.options.raw ? partition->size
                                           : facts_of(&clone->plan.input, partition->number)->fs.data;
    bool has_holes = host.f_type != EXFAT_MAGIC && host.f_type != MSDOS_SUPER_MAGIC;
    uint64_t needed =
        (has_holes ? data : clone->plan.layout.table.disk_size) + (clone->image.is_packed ? data : 0);
    if (needed <= room)
        return 0;
    return with_remedy(
        refuse("the filesystem under %s is too small by %s", target->path, format_size(needed - room).text),
        "%s",
        clone->image.is_packed ? "The image is made there uncompressed first, so both must fit."
        : !has_holes && !clone->request.options.shrink ? "It stores an image's free space too: add --shrink."
                                                       : "");
}

static int delete_file(const struct held_name *file)
{
    return unlinkat(file->directory, file->name, 0);
}

static int clear_stale(const struct held_name *file)
{
    AUTO_CLOSE int fd = name_open(file, O_RDWR | O_NONBLOCK);
    if (fd >= 0 && !image_try_lock(fd))
        return with_remedy(refuse("another bootshift is at work on %s", file->path), "Wait for it to end.");
    close_descriptor(&fd);
    return delete_file(file) < 0 && errno != ENOENT ? refuse_errno("cannot delete %s", file->path) : 0;
}

static int claim_target(struct medium *target)
{
    bool is_new = target->fd < 0;
    TRY(claim_take(target));
    if (is_new)
        image_access_mark(target->fd);
    return 0;
}

static int claim_aside(struct clone *clone)
{
    struct image *image = &clone->image;
    AUTO(name_close) struct held_name scratch = {0};
    AUTO(name_close) struct held_name packing = {0};
    image->earlier = clone->target;
    clone->target = MEDIUM_CLOSED;
    if (image->earlier.fd >= 0)
        TRY(claim_take(&image->earlier));
    TRY(name_beside(&image->earlier.entry, SCRATCH_SUFFIX, &scratch));
    TRY(name_beside(&image->earlier.entry, PACKING_SUFFIX, &packing));
    TRY(clear_stale(&scratch));
    TRY(clear_stale(&packing));
    clone->target =
        medium_plan(&scratch, clone->plan.layout.table.disk_size, clone->plan.layout.table.sector_size);
    int status = claim_target(&clone->target);
    if (clone->target.fd >= 0)
        TRY(name_beside(&clone->target.entry, "", &image->scratch));
    return status;
}

static void note_made_private(const struct clone *clone, const char *path)
{
    note_set_remedy(note_add(clone->notes, NOTE_WARNING, "image-made-private",
                             "%s is now readable by root only. It holds passwords and keys, and another user "
                             "could have put the earlier file there.",
                             path),
                    "To share it, use chown or chmod once. Later runs keep that.");
}

int image_claim_target(struct clone *clone)
{
    if (clone->image.is_made_aside)
        return claim_aside(clone);
    if (TRY(image_access_secure(&clone->target)))
        note_made_private(clone, clone->target.path);
    return claim_target(&clone->target);
}

static void inherit_access(const struct clone *clone, int fd)
{
    const struct medium *earlier = &clone->image.earlier;
    struct stat old, new;
    if (earlier->fd < 0)
        return;
    if (!image_access_is_trusted(earlier)) {
        if (fstat(earlier->fd, &old) == 0 && fstat(fd, &new) == 0 &&
            (old.st_uid != new.st_uid || old.st_mode != new.st_mode))
            note_made_private(clone, earlier->path);
    } else if (metadata_copy(earlier->fd, fd, earlier->path) < 0) {
        progress_detail("%s", error_last()->cause);
    }
}

/* Closes `fd`, which is the open file of `made`. */
static int put_in_place(struct clone *clone, const struct held_name *made, int *fd)
{
    struct image *image = &clone->image;
    const struct held_name *final = &image->earlier.entry;
    struct stat named, held;
    if (name_examine(made, &named) < 0 || fstat(*fd, &held) < 0 || named.st_dev != held.st_dev ||
        named.st_ino != held.st_ino)
        return fail("%s was moved or replaced while the image was written", made->path);
    inherit_access(clone, *fd);
    /* SMB replaces no file that is open. */
    TRY(close_written(fd, made->path));
    close_descriptor(&clone->target.fd);
    close_descriptor(&image->earlier.fd);
    if (renameat(made->directory, made->name, final->directory, final->name) < 0)
        return fail_errno("cannot rename %s", made->path);
    image->is_made_aside = false;
    TRY(commit_clear_sidecar(&image->earlier));
    return directory_flush(final);
}

static int pack(struct clone *clone)
{
    AUTO(name_close) struct held_name packing = {0};
    TRY(name_beside(&clone->image.earlier.entry, PACKING_SUFFIX, &packing));
    AUTO_CLOSE int fd = name_open(&packing, O_RDWR | O_CREAT | O_EXCL);
    if (fd < 0)
        return fail_errno("cannot create %s", packing.path);
    image_access_mark(fd);
    int status = packed_write(&clone->target, fd, clone->request.target);
    if (status == 0)
        status = put_in_place(clone, &packing, &fd);
    close_descriptor(&fd);
    if (status < 0)
        delete_file(&packing);
    return status;
}

int clone_deliver_image(struct clone *clone)
{
    struct image *image = &clone->image;
    if (!image->is_made_aside)
        return 0;
    int status = image->is_packed ? pack(clone) : put_in_place(clone, &image->scratch, &clone->target.fd);
    close_descriptor(&clone->target.fd);
    TRY(status);
    if (!image->is_packed)
        name_close(&image->scratch);
    free(clone->target.path);
    clone->target.path = xstrdup(image->earlier.path);
    clone->outcome.seconds = monotonic_seconds() - clone->outcome.started;
    return 0;
}

void image_release(struct image *image)
{
    if (image->scratch.name)
        delete_file(&image->scratch);
    name_close(&image->scratch);
    medium_close(&image->earlier);
}
