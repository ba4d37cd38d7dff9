#include "bootshift/commands/wipe.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/guards.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/claim.h"
#include "bootshift/disk/discard.h"
#include "bootshift/disk/share.h"
#include "bootshift/disk/table_write.h"
#include "bootshift/disk/unfinished.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define BACKUP_PREFIX "wipe-"

struct wipe *wipe_new(void)
{
    struct wipe *wipe = xalloc(sizeof(*wipe));
    wipe->disk = MEDIUM_CLOSED;
    return wipe;
}

void wipe_free(struct wipe **wipe)
{
    medium_close(&(*wipe)->disk);
    wipe_backup_free(&(*wipe)->backup);
    free((*wipe)->backup_path);
    free_pointer(wipe);
}

/* No backup undoes a discard, but it lets a second run know what is kept. */
static bool has_backup(const struct wipe *wipe)
{
    return !wipe->discards || wipe->disk.fence.is_up;
}

/* An interrupted wipe has taken the table, so only its backup still knows where the partitions were. */
static int adopt_backup(struct wipe *wipe, const char *path, const struct signatures *present)
{
    AUTO(wipe_backup_free) struct wipe_backup earlier = {0};
    TRY(wipe_backup_load(path, &earlier));
    TRY(wipe_backup_match(&earlier, &wipe->disk, present));
    wipe->backup = earlier;
    earlier = (struct wipe_backup){0};
    wipe->backup_path = xstrdup(path);
    wipe->backup_is_saved = true;
    return 0;
}

static char *unused_backup_path(const struct wipe *wipe)
{
    char stamp[20], *next = stamp;
    struct phrase now = format_instant(epoch_nanoseconds() / 1000000000);
    for (const char *letter = now.text; *letter && next < stamp + sizeof(stamp) - 1; letter++)
        if (*letter != '-' && *letter != ':')
            *next++ = *letter;
    *next = '\0';
    for (unsigned number = 1;; number++) {
        char *path = xformat("%s/" BACKUP_PREFIX "%s-%s-%u.json", wipe->state_dir,
                             wipe->disk.is_image ? "image" : wipe->disk.drive.name, stamp, number);
        if (access(path, F_OK) < 0)
            return path;
        free(path);
    }
}

static int choose_backup(struct wipe *wipe, const struct signatures *present)
{
    if (wipe->backup_name && access(wipe->backup_name, F_OK) == 0) {
        if (adopt_backup(wipe, wipe->backup_name, present) == 0)
            return 0;
        return with_remedy(
            refuse("%s exists, and is no backup of %s as it is now", wipe->backup_name, wipe->disk.path),
            "Name a new file.");
    }
    AUTO(strings_free) struct strings names = {0};
    if (!wipe->backup_name)
        directory_list(wipe->state_dir, &names);
    FOR_EACH (name, &names) {
        AUTO_FREE char *path = xformat("%s/%s", wipe->state_dir, *name);
        if (starts_with(*name, BACKUP_PREFIX) && adopt_backup(wipe, path, present) == 0)
            return 0;
    }
    wipe->backup_path = wipe->backup_name ? xstrdup(wipe->backup_name) : unused_backup_path(wipe);
    AUTO_FREE char *parent = path_parent(wipe->backup_path);
    if (wipe->backup_name && access(parent, W_OK | X_OK) < 0)
        return refuse_errno("cannot save the backup in %s", parent);
    return wipe_backup_take(&wipe->disk, present, &wipe->backup);
}

/* The wipe takes away the UUIDs by which a shared drive is known. From then on, its backup says what is kept.
 */
static bool recall_share(struct wipe *wipe, const char *path)
{
    AUTO(wipe_backup_free) struct wipe_backup earlier = {0};
    AUTO_FREE struct table *table = table_joined(&wipe->table);
    bool is_in_doubt = false;
    if (wipe_backup_load(path, &earlier) < 0 || !earlier.own.is_up || earlier.size != wipe->disk.size)
        return false;
    share_divide(table, &earlier.own);
    FOR_EACH (partition, table)
        is_in_doubt |= !*partition->fs.type;
    if (table->count != earlier.own.count || !(is_in_doubt || wipe->restores))
        return false;
    wipe->table = *table;
    wipe->disk.fence = earlier.own;
    return true;
}

static int find_share(struct wipe *wipe)
{
    AUTO(strings_free) struct strings names = {0};
    if (wipe->takes_all || wipe->restores) {
        TRY(table_read_whole(&wipe->disk, &wipe->table));
        wipe->disk.may_erase_kept = true;
    } else {
        TRY(share_enter(&wipe->disk, &wipe->table));
    }
    if (wipe->takes_all || wipe->disk.fence.is_up ||
        (wipe->backup_name && recall_share(wipe, wipe->backup_name)) || wipe->restores)
        return 0;
    directory_list(wipe->state_dir, &names);
    FOR_EACH (name, &names) {
        AUTO_FREE char *path = xformat("%s/%s", wipe->state_dir, *name);
        if (starts_with(*name, BACKUP_PREFIX) && recall_share(wipe, path))
            break;
    }
    return 0;
}

int wipe_prepare(struct wipe *wipe)
{
    AUTO(signatures_free) struct signatures present = {0};
    TRY(require_root("write to a disk"));
    TRY(medium_open(wipe->disk_name, &wipe->disk));
    TRY(find_share(wipe));
    TRY(claim_check(&wipe->disk));
    TRY(signatures_find(&wipe->disk, &present));
    if (wipe->restores)
        return adopt_backup(wipe, wipe->backup_name, &present);
    struct unfinished mark;
    wipe->holds_unfinished_copy = TRY(unfinished_read(&wipe->disk, &mark));
    /* The disk is not mounted, so the backup cannot lie on it. */
    if (wipe->discards)
        TRY(discard_check(&wipe->disk));
    return has_backup(wipe) ? choose_backup(wipe, &present) : 0;
}

static int put_signature(struct wipe *wipe, const struct saved_signature *saved)
{
    AUTO_FREE char *zeros = xalloc(saved->where.size);
    progress_detail("%s %s at byte %" PRIu64, wipe->restores ? "restoring" : "erasing", saved->where.type,
                    saved->where.offset);
    return medium_write_checked(&wipe->disk, wipe->restores ? saved->bytes.data : zeros, saved->where.size,
                                saved->where.offset);
}

static int put_signatures(struct wipe *wipe, bool in_first_sector)
{
    FOR_EACH (saved, &wipe->backup)
        if ((saved->where.offset < 512) == in_first_sector)
            TRY(put_signature(wipe, saved));
    return 0;
}

/* Sector 0 is the first to go and the last to return: firmware must never find a table over half a system. */
static int restore(struct wipe *wipe)
{
    progress_step("Restoring %s", wipe->disk.path);
    TRY(put_signatures(wipe, false));
    TRY(put_signatures(wipe, true));
    TRY(table_read(&wipe->disk, &wipe->table));
    return table_announce(&wipe->disk, &wipe->table);
}

static int confirm_blank(const struct wipe *wipe)
{
    AUTO(signatures_free) struct signatures left = {0};
    TRY(signatures_find(&wipe->disk, &left));
    FOR_EACH (partition, &wipe->table)
        if (!partition->extended)
            TRY(signatures_find_in(&wipe->disk, partition->start, partition->size, &left));
    return left.count ? fault("%s still has a %s signature at byte %" PRIu64, wipe->disk.path,
                              left.items[0].type, left.items[0].offset)
                      : 0;
}

static int erase(struct wipe *wipe)
{
    if (has_backup(wipe) && !wipe->backup_is_saved && wipe->backup.count) {
        progress_step("Saving the backup");
        if (!wipe->backup_name)
            TRY(directory_make(wipe->state_dir, 0755));
        TRY(wipe_backup_save(&wipe->backup, wipe->backup_path));
        wipe->backup_is_saved = true;
    }
    TRY(interrupt_check());
    progress_step("Wiping %s", wipe->disk.path);
    TRY(put_signatures(wipe, true));
    TRY(table_announce(&wipe->disk, NULL));
    TRY(put_signatures(wipe, false));
    if (wipe->discards) {
        progress_step("Discarding %s of %s", wipe->disk.fence.is_up ? "the system's partitions" : "all",
                      wipe->disk.path);
        TRY(discard_all(&wipe->disk));
    }
    return confirm_blank(wipe);
}

int wipe_run(struct wipe *wipe)
{
    AUTO(signatures_free) struct signatures present = {0};
    TRY(claim_take(&wipe->disk));
    /* The disk may have changed while the question waited. */
    TRY(signatures_find(&wipe->disk, &present));
    TRY(!has_backup(wipe) ? wipe_backup_take(&wipe->disk, &present, &wipe->backup)
                          : wipe_backup_match(&wipe->backup, &wipe->disk, &present));
    return wipe->restores ? restore(wipe) : erase(wipe);
}
