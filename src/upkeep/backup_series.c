#include "bootshift/upkeep/backup_series.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/json.h"
#include "bootshift/disk/claim.h"
#include "bootshift/disk/commit.h"
#include "bootshift/disk/image_access.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define FORMAT "bootshift-images"
#define VERSION 1
#define LIST_NAME ".bootshift-images.json"
#define NEXT_NAME ".bootshift-next.img"
#define PREFIX "backup-"

char *series_path(const struct series *series, const struct dated_image *image)
{
    return xformat("%s/%s", series->directory, image->name);
}

/* Returns 1 if the file of that name is still the image that was listed. */
static int is_as_listed(const struct series *series, const struct dated_image *image)
{
    AUTO_FREE char *path = series_path(series, image);
    AUTO(medium_close) struct medium medium = MEDIUM_CLOSED;
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    struct stat found;
    if (!starts_with(image->name, PREFIX) || strchr(image->name, '/') || !*image->disk_id)
        return 0;
    if (fstatat(series->next.directory, image->name, &found, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : fail_errno("cannot examine %s", path);
    if (!S_ISREG(found.st_mode))
        return 0;
    TRY(medium_open(path, &medium));
    TRY(table_read(&medium, table));
    return streq(table->id, image->disk_id);
}

int series_open(const char *directory, struct series *out)
{
    AUTO_FREE char *next = xformat("%s/" NEXT_NAME, directory);
    AUTO_FREE char *list = xformat("%s/" LIST_NAME, directory);
    AUTO(json_release) json_object *document = NULL;
    *out = (struct series){.directory = directory, .lock = -1};
    if (!TRY(name_find(next, &out->next)) ||
        (out->lock = openat(out->next.directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return refuse_errno("cannot use the directory %s", directory);
    if (flock(out->lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return with_remedy(refuse("another bootshift is at work on %s", directory), "Wait for it to end.");
    TRY(with_remedy(stored_load(list, FORMAT, VERSION, &document),
                    "If it is damaged, remove it. The images that are there are then yours to delete."));
    json_object *images = json_get(document, "images", json_type_array);
    for (size_t i = 0; i < json_length(images); i++) {
        struct dated_image image = {0};
        COPY_STRING(image.name, json_get_string(json_object_array_get_idx(images, i), "name"));
        COPY_STRING(image.disk_id, json_get_string(json_object_array_get_idx(images, i), "disk_id"));
        if (TRY(is_as_listed(out, &image)))
            *LIST_APPEND(out) = image;
    }
    return 0;
}

int series_clear_next(struct series *series)
{
    const struct medium next = {.path = series->next.path, .fd = -1, .entry = series->next, .is_image = true};
    series->owns_next = true;
    if (unlinkat(series->next.directory, series->next.name, 0) < 0 && errno != ENOENT)
        return refuse_errno("cannot write to %s", series->directory);
    return commit_clear_sidecar(&next);
}

void series_close(struct series *series)
{
    struct error earlier = *error_last();
    if (series->owns_next)
        series_clear_next(series); /* or else the next run does */
    if (series->directory)
        close_descriptor(&series->lock);
    name_close(&series->next);
    free(series->items);
    *series = (struct series){0};
    *error_last() = earlier;
}

int series_share_newest(struct series *series)
{
    AUTO(medium_close) struct medium newest = MEDIUM_CLOSED;
    if (!series->count)
        return 0;
    AUTO_FREE char *path = series_path(series, &series->items[series->count - 1]);
    TRY(medium_open(path, &newest));
    /* What another user may have filled is nothing to build on. */
    if (!image_access_is_trusted(&newest))
        return 0;
    AUTO_CLOSE int copy = name_open(&series->next, O_RDWR | O_CREAT | O_EXCL);
    if (copy < 0)
        return refuse_errno("cannot create %s", series->next.path);
    if (ioctl(copy, FICLONE, newest.fd) < 0) {
        close_descriptor(&copy);
        return series_clear_next(series);
    }
    image_access_mark(copy);
    TRY(close_written(&copy, series->next.path));
    return 1;
}

static int save_list(const struct series *series)
{
    AUTO(json_release) json_object *document = stored_new(FORMAT, VERSION);
    AUTO_FREE char *path = xformat("%s/" LIST_NAME, series->directory);
    json_object *images = json_set_array(document, "images");
    FOR_EACH (image, series) {
        json_object *entry = json_set_object(images, NULL);
        json_set_string(entry, "name", image->name);
        json_set_string(entry, "disk_id", image->disk_id);
    }
    return stored_save(path, document, 0644);
}

static int choose_name(const struct series *series, int64_t instant, struct dated_image *image)
{
    struct stat found;
    struct tm parts;
    for (time_t when = (time_t)instant;; when++) {
        if (!gmtime_r(&when, &parts) ||
            !strftime(image->name, sizeof(image->name), PREFIX "%Y-%m-%d-%H%M%S.img", &parts))
            return fail("the clock's time cannot be made into a name");
        if (fstatat(series->next.directory, image->name, &found, AT_SYMLINK_NOFOLLOW) < 0)
            return errno == ENOENT ? 0 : fail_errno("cannot examine %s", series->directory);
    }
}

int series_add_next(struct series *series, int64_t instant, const char *disk_id)
{
    struct dated_image image = {0};
    COPY_STRING(image.disk_id, disk_id);
    TRY(choose_name(series, instant, &image));
    /* The list comes first: a name without its file drops out, but an unlisted file would stay for ever. */
    *LIST_APPEND(series) = image;
    TRY(save_list(series));
    if (renameat(series->next.directory, series->next.name, series->next.directory, image.name) < 0)
        return fail_errno("cannot rename %s", series->next.path);
    return directory_flush(&series->next);
}

static int check_unused(const char *path)
{
    AUTO(medium_close) struct medium medium = MEDIUM_CLOSED;
    TRY(medium_open(path, &medium));
    return claim_take(&medium);
}

int series_prune(struct series *series, unsigned keep, struct strings *deleted, struct notes *notes)
{
    size_t surplus = series->count > keep ? series->count - keep : 0, left = 0;
    for (size_t i = 0; i < series->count; i++) {
        AUTO_FREE char *path = series_path(series, &series->items[i]);
        if (i >= surplus) {
            series->items[left++] = series->items[i];
        } else if (check_unused(path) < 0) {
            note_add(notes, NOTE_WARNING, "old-image-stays", "An old image stays for now: %s.",
                     error_last()->cause);
            series->items[left++] = series->items[i];
        } else if (unlinkat(series->next.directory, series->items[i].name, 0) < 0) {
            return fail_errno("cannot delete %s", path);
        } else {
            strings_add(deleted, path);
        }
    }
    series->count = left;
    return surplus ? save_list(series) : 0;
}
