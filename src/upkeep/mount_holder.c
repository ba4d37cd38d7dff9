#include "bootshift/upkeep/mount_holder.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/claim.h"
#include "bootshift/disk/unfinished.h"
#include "bootshift/fs/damage.h"
#include "bootshift/migration/system_disk.h"
#include "bootshift/system/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <libmount/libmount.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define MOUNT_TABLE "/proc/self/mountinfo"

/* The holder sends this, and then each mount. */
struct summary {
    int status;
    struct error error;
    bool has_root, hides_journal;
    size_t count;
};

/* It gets this back. A mount's ID alone may be used again at once. */
struct watched_mount {
    int id;
    dev_t device;
};

static int open_disk(const char *name, unsigned root, struct system_disk *disk)
{
    struct unfinished mark;
    AUTO(record_free) struct record record = {0};
    TRY(system_disk_browse(name, disk));
    const struct medium *medium = disk->medium;
    if (place_holds_path(&medium->place, medium->size, "/"))
        return with_remedy(refuse("%s holds the running system", medium->path),
                           "Its files are at /. 'bootshift status' lists the other drives.");
    if (TRY(unfinished_read(medium, &mark)))
        return with_remedy(
            refuse("%s holds %s that was cut short", name, mark.is_update ? "an update" : "a copy"),
            mark.is_update ? "Finish it first: sudo bootshift clone --update %s"
                           : "Run the command that was making %s again.",
            name);
    if (!disk->table->count) {
        TRY(damage_refuse(medium));
        return with_remedy(refuse("%s has no partitions", name), "Name a whole disk, or an image of one.");
    }
    /* An update would change the disk under the mounts. */
    TRY(claim_share(medium, false));
    disk->root = root;
    TRY(system_disk_load(disk, false));
    if (root || system_disk_read_record(disk, &record) <= 0 || !record_side_of(&record, disk->table))
        return 0;
    system_disk_take_root(disk, &record.disks[record_side_of(&record, disk->table)]);
    return system_disk_reload(disk);
}

static void offer(const struct system_disk *disk, const struct system_mount *wanted,
                  struct mount_holder *offers)
{
    struct offered_mount *mount = LIST_APPEND(offers);
    struct volume *volume;
    mount->partition = wanted->partition;
    COPY_STRING(mount->point, wanted->point);
    COPY_STRING(mount->bound, wanted->bound);
    int found = wanted->partition ? volumes_get(disk->volumes, wanted->partition, &volume) : 1;
    if (found == 0)
        found = refuse("it holds no filesystem that bootshift can open");
    if (found < 0 ||
        (wanted->partition && volume_describe_mount(volume, wanted->options, &mount->volume) < 0))
        COPY_STRING(mount->problem, error_last()->cause);
}

/* An appliance, or a disk of data. */
static int offer_partitions(const struct system_disk *disk, struct mount_holder *offers)
{
    FOR_EACH (partition, disk->table) {
        struct volume *volume;
        AUTO_FREE char *point = xformat("/partition-%u", partition->number);
        if (volumes_get(disk->volumes, partition->number, &volume) != 0)
            offer(disk, &(struct system_mount){point, partition->number, NULL, "subvol=/"}, offers);
    }
    return offers->count ? 0 : refuse("%s holds no filesystem that bootshift can open", disk->medium->path);
}

static int gather(const char *name, unsigned root, struct system_disk *disk, struct mount_holder *offers)
{
    AUTO(system_mounts_free) struct system_mounts mounts = {0};
    TRY(open_disk(name, root, disk));
    if (!disk->chain.has_system) {
        TRY(damage_refuse(disk->medium));
        return offer_partitions(disk, offers);
    }
    TRY(chain_list_mounts(&disk->chain, &mounts));
    FOR_EACH (mount, &mounts)
        offer(disk, mount, offers);
    return 0;
}

static bool is_listed(FILE *table_file, const struct watched_mount *watched)
{
    struct libmnt_table *table = mnt_new_table();
    struct libmnt_iter *cursor = mnt_new_iter(MNT_ITER_FORWARD);
    rewind(table_file);
    /* A table that cannot be read is no reason to pull the disk away. */
    bool found = !table || !cursor || mnt_table_parse_stream(table, table_file, MOUNT_TABLE) < 0;
    for (struct libmnt_fs *each; !found && mnt_table_next_fs(table, cursor, &each) == 0;)
        found = mnt_fs_get_id(each) == watched->id && mnt_fs_get_devno(each) == watched->device;
    mnt_free_iter(cursor);
    mnt_unref_table(table);
    return found;
}

static void await_unmount(FILE *outer_table, const struct watched_mount *watched)
{
    struct pollfd change = {.fd = fileno(outer_table), .events = POLLPRI};
    while (is_listed(outer_table, watched) && (poll(&change, 1, -1) > 0 || errno == EINTR))
        continue;
}

/* Whoever reads bootshift's output waits for every process that could still write to it. */
static void close_inherited_files(int channel)
{
    AUTO(strings_free) struct strings open_files = {0};
    uint64_t fd;
    directory_list("/proc/self/fd", &open_files);
    FOR_EACH (name, &open_files)
        if (parse_number(*name, &fd) && fd > STDERR_FILENO && (int)fd != channel)
            close((int)fd);
}

static bool leave_terminal(void)
{
    AUTO_CLOSE int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    progress_mute(true);
    prctl(PR_SET_NAME, "mount-holder");
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        if (dup2(nowhere, stream) < 0)
            return false;
    return setsid() >= 0 && chdir("/") == 0;
}

/* It keeps the terminal until the disk is open, which may need a passphrase. */
static void hold(int channel, const char *name, unsigned root)
{
    AUTO(system_disk_release) struct system_disk disk = {0};
    struct mount_holder offers = {0};
    struct watched_mount watched;
    close_inherited_files(channel);
    FILE *outer_table = fopen(MOUNT_TABLE, "re"); /* it goes on showing the owner's namespace */
    int status = outer_table ? gather(name, root, &disk, &offers) : fail_errno("cannot read " MOUNT_TABLE);
    if (status == 0 && !leave_terminal())
        status = fail_errno("cannot leave a process in the background");
    const struct summary summary = {status, *error_last(), disk.chain.has_system, disk.hides_journal,
                                    offers.count};
    bool is_heard = send(channel, &summary, sizeof(summary), MSG_NOSIGNAL) > 0 && status == 0;
    FOR_EACH (mount, &offers)
        is_heard = is_heard && send(channel, mount, sizeof(*mount), MSG_NOSIGNAL) > 0;
    free(offers.items);
    if (is_heard && TEMP_FAILURE_RETRY(recv(channel, &watched, sizeof(watched), 0)) == sizeof(watched))
        await_unmount(outer_table, &watched);
    if (outer_table)
        (void)fclose(outer_table); /* it was only read */
}

static int receive(const struct mount_holder *holder, void *data, size_t size)
{
    return TEMP_FAILURE_RETRY(recv(holder->process.channel, data, size, 0)) == (ssize_t)size
               ? 0
               : fail("the process that opens the disk has died");
}

int mount_holder_start(const char *disk, unsigned root, struct mount_holder *out)
{
    int ends[2];
    struct summary summary;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("cannot start a process to open the disk");
    pid_t pid = fork();
    if (pid == 0) {
        hold(ends[1], disk, root);
        _exit(0);
    }
    close_descriptor(&ends[1]);
    if (pid < 0) {
        close_descriptor(&ends[0]);
        return fail_errno("cannot start a process to open the disk");
    }
    out->process = (struct helper){pid, ends[0]};
    TRY(receive(out, &summary, sizeof(summary)));
    *error_last() = summary.error;
    TRY(summary.status);
    out->has_root = summary.has_root;
    out->hides_journal = summary.hides_journal;
    while (out->count < summary.count)
        TRY(receive(out, LIST_APPEND(out), sizeof(*out->items)));
    return 0;
}

int mount_holder_detach(struct mount_holder *holder, const char *directory)
{
    struct libmnt_table *table = mnt_new_table_from_file(MOUNT_TABLE);
    struct libmnt_fs *mount = table ? mnt_table_find_target(table, directory, MNT_ITER_BACKWARD) : NULL;
    const struct watched_mount watched = {mount ? mnt_fs_get_id(mount) : 0,
                                          mount ? mnt_fs_get_devno(mount) : 0};
    mnt_unref_table(table);
    if (!watched.device)
        return fail("cannot find the mount on %s", directory);
    if (send(holder->process.channel, &watched, sizeof(watched), MSG_NOSIGNAL) < 0)
        return fail_errno("the process that has opened the disk has died");
    close_descriptor(&holder->process.channel);
    holder->process.pid = 0;
    return 0;
}

void mount_holder_release(struct mount_holder *holder)
{
    helper_release(&holder->process);
    free(holder->items);
}
