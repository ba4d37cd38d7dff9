/* An image as the target: its size, its room, and the scratch file in which a new one is made. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/claim.h"
#include "bootshift/disk/packed.h"
#include "clone/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define EXFAT_MAGIC 0x2011bab0

int image_open_source(struct clone *clone, bool will_edit)
{
    const char *name = clone->request.source;
    if (!is_packed_name(name))
        return medium_open(name, &clone->source);
    if (will_edit)
        return with_remedy(refuse("%s is compressed, and a migration changes its source", name),
                           "Write it to a disk with 'bootshift clone'.");
    return packed_open(name, &clone->source);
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
    AUTO_FREE char *parent = path_parent(target->path);
    struct statfs host;
    struct stat image = {0};
    if (!target->is_image || (clone->request.options.raw && !clone->image.is_made_aside) ||
        (target->fd >= 0 && !clone->image.is_made_aside && fstat(target->fd, &image) < 0) ||
        (target->fd >= 0 ? fstatfs(target->fd, &host) : statfs(parent, &host)) < 0 || host.f_blocks == 0)
        return 0;
    uint64_t room = (uint64_t)host.f_bfree * (uint64_t)host.f_frsize + (uint64_t)image.st_blocks * 512,
             data = 0;
    FOR_EACH (partition, &clone->source_table)
        data += clone->request.options.raw ? partition->size
                                           : facts_of(&clone->input, partition->number)->fs.data;
    bool has_holes = host.f_type != EXFAT_MAGIC && host.f_type != MSDOS_SUPER_MAGIC;
    uint64_t needed = (has_holes ? data : clone->plan.table.disk_size) + (clone->image.is_packed ? data : 0);
    if (needed <= room)
        return 0;
    return with_remedy(
        refuse("the filesystem under %s is too small by %s", target->path, format_size(needed - room).text),
        "%s",
        clone->image.is_packed ? "The image is made there uncompressed first, so both must fit."
        : !has_holes && !clone->request.options.shrink ? "It stores an image's free space too: add --shrink."
                                                       : "");
}

/* The names are fixed, so that a run clears away what a killed one has left. */
static char *aside(const struct image *image, const char *kind)
{
    return xformat("%s.%s", image->path, kind);
}

static int clear_stale(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return with_remedy(refuse("another bootshift is at work on %s", path), "Wait for it to end.");
    close_descriptor(&fd);
    return unlink(path) < 0 && errno != ENOENT ? refuse_errno("cannot delete %s", path) : 0;
}

int image_claim_aside(struct clone *clone)
{
    struct image *image = &clone->image;
    image->earlier = clone->target;
    clone->target = MEDIUM_CLOSED;
    if (image->earlier.fd >= 0)
        TRY(claim_take(&image->earlier));
    image->path = image->earlier.fd >= 0 ? realpath(image->earlier.path, NULL) : xstrdup(image->earlier.path);
    if (!image->path)
        return refuse_errno("cannot follow %s", image->earlier.path);
    AUTO_FREE char *scratch = aside(image, "bootshift-scratch");
    AUTO_FREE char *packing = aside(image, "bootshift-packing");
    TRY(clear_stale(scratch));
    TRY(clear_stale(packing));
    TRY(medium_open_or_plan(scratch, clone->plan.table.disk_size, clone->plan.table.sector_size,
                            &clone->target));
    int status = claim_take(&clone->target);
    if (clone->target.fd >= 0)
        image->scratch = xstrdup(scratch);
    return status;
}

static int put_in_place(struct image *image, const char *made)
{
    AUTO_FREE char *parent = path_parent(image->path);
    struct stat earlier;
    /* Filesystems without owners decline these, and lose nothing by it. */
    if (image->earlier.fd >= 0 && fstat(image->earlier.fd, &earlier) == 0 &&
        (chown(made, earlier.st_uid, earlier.st_gid) < 0 || chmod(made, earlier.st_mode & 0777) < 0))
        progress_detail("%s does not get the earlier file's owner and mode", image->path);
    /* SMB replaces no file that is open. */
    close_descriptor(&image->earlier.fd);
    if (rename(made, image->path) < 0)
        return fail_errno("cannot rename %s", made);
    image->is_made_aside = false;
    AUTO_CLOSE int directory = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return directory < 0 || (fsync(directory) < 0 && errno != EINVAL) ? fail_errno("cannot flush %s", parent)
                                                                      : 0;
}

static int pack(struct clone *clone, const char *packing)
{
    AUTO_CLOSE int fd = open(packing, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno("cannot create %s", packing);
    TRY(packed_write(&clone->target, fd, clone->request.target));
    TRY(close_written(&fd, packing));
    return put_in_place(&clone->image, packing);
}

int clone_deliver_image(struct clone *clone)
{
    struct image *image = &clone->image;
    if (!image->is_made_aside)
        return 0;
    AUTO_FREE char *packing = aside(image, "bootshift-packing");
    int status = image->is_packed ? pack(clone, packing) : medium_flush(&clone->target);
    close_descriptor(&clone->target.fd);
    if (status < 0)
        unlink(packing);
    TRY(status);
    if (!image->is_packed) {
        TRY(put_in_place(image, image->scratch));
        free(image->scratch);
        image->scratch = NULL;
    }
    free(clone->target.path);
    clone->target.path = xstrdup(image->earlier.path);
    clone->outcome.seconds = monotonic_seconds() - clone->started;
    return 0;
}

void image_release(struct image *image)
{
    if (image->scratch)
        unlink(image->scratch);
    free(image->scratch);
    free(image->path);
    medium_close(&image->earlier);
}
