#include "bootshift/disk/commit.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/disk/table_write.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define SIDECAR_SUFFIX ".bootshift-update"

static int name_sidecar(const struct medium *image, struct medium *out)
{
    struct held_name entry = {0};
    TRY(name_beside(&image->entry, SIDECAR_SUFFIX, &entry));
    *out = medium_plan(&entry, 0, 512);
    return 0;
}

static int delete_sidecar(const struct medium *sidecar)
{
    return unlinkat(sidecar->entry.directory, sidecar->entry.name, 0) < 0 && errno != ENOENT
               ? fail_errno("cannot delete %s", sidecar->path)
               : 0;
}

int commit_clear_sidecar(const struct medium *disk)
{
    AUTO(medium_close) struct medium sidecar = MEDIUM_CLOSED;
    if (!disk->is_image)
        return 0;
    TRY(name_sidecar(disk, &sidecar));
    return delete_sidecar(&sidecar);
}

int commit_begin(const struct medium *disk, struct commit *commit)
{
    struct medium *sidecar = &commit->sidecar;
    if (!disk->is_image)
        return 0;
    TRY(name_sidecar(disk, sidecar));
    TRY(delete_sidecar(sidecar));
    sidecar->fd = name_open(&sidecar->entry, O_RDWR | O_CREAT | O_EXCL);
    return sidecar->fd < 0 ? refuse_errno("cannot create %s", sidecar->path) : 0;
}

static int open_log(struct commit *commit, const struct medium *disk)
{
    struct medium *sidecar = &commit->sidecar;
    struct stat found;
    if (sidecar->fd < 0)
        return redo_open(disk, commit->mark.log, &commit->log);
    if (fstat(sidecar->fd, &found) < 0)
        return fail_errno("cannot examine %s", sidecar->path);
    sidecar->size = S_ISREG(found.st_mode) ? (uint64_t)found.st_size : 0;
    return redo_open(sidecar, commit->mark.log, &commit->log);
}

int commit_prepare(struct commit *commit, const struct medium *disk, const struct unfinished *mark)
{
    commit->mark = *mark;
    commit->mark.log_is_beside = disk->is_image;
    TRY(open_log(commit, disk));
    if (!disk->is_image)
        return 0;
    TRY(directory_flush(&commit->sidecar.entry));
    return redo_reserve(&commit->log, disk);
}

int commit_open(const struct medium *disk, const struct unfinished *mark, struct commit *commit)
{
    struct medium *sidecar = &commit->sidecar;
    commit->mark = *mark;
    commit->is_marked = true;
    if (mark->log_is_beside && !disk->is_image)
        return fault("%s holds an image whose update is in a file beside it, ending in " SIDECAR_SUFFIX,
                     disk->path);
    if (mark->log_is_beside) {
        TRY(name_sidecar(disk, sidecar));
        if ((sidecar->fd = name_open(&sidecar->entry, O_RDONLY | O_NONBLOCK)) < 0)
            return errno == ENOENT
                       ? fault("%s, which holds the rest of the update, is missing", sidecar->path)
                       : fail_errno("cannot open %s", sidecar->path);
    }
    return open_log(commit, disk);
}

int commit_finish(struct commit *commit, struct medium *disk)
{
    const struct redo_head *head = &commit->log.head;
    if (!commit->is_marked) {
        commit->is_marked = true;
        TRY(unfinished_write(disk, &commit->mark));
    }
    progress_step("Putting the new data in place");
    TRY(table_announce(disk, NULL));
    TRY(redo_replay(&commit->log, disk));
    int status = medium_write_checked(disk, head->first_sector, sizeof(head->first_sector), disk->mark_place);
    if (status < 0) {
        /* If the drive takes no more writes, sector 0 is the mark or the table, and either is right. */
        struct error cause = *error_last();
        unfinished_write(disk, &commit->mark);
        *error_last() = cause;
        return status;
    }
    commit->is_marked = false;
    return 0;
}

void commit_close(struct commit *commit)
{
    bool is_spent = commit->sidecar.fd >= 0 && !commit->is_marked;
    close_descriptor(&commit->sidecar.fd); /* SMB deletes no file that is open */
    if (is_spent)                          /* or else the next update does */
        unlinkat(commit->sidecar.entry.directory, commit->sidecar.entry.name, 0);
    medium_close(&commit->sidecar);
}
