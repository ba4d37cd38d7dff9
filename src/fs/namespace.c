#include "fs/namespace.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/guards.h"

#include <errno.h>
#include <fcntl.h>
#include <libmount/libmount.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>

#define MOUNT_TABLE "/proc/self/mountinfo"
#define WATCHER_STACK ((size_t)256 * 1024)

static bool table_has(struct libmnt_table *mounts, struct libmnt_fs *wanted)
{
    struct libmnt_iter *cursor = mnt_new_iter(MNT_ITER_FORWARD);
    bool found = !cursor;
    for (struct libmnt_fs *each; !found && mnt_table_next_fs(mounts, cursor, &each) == 0;)
        found = mnt_fs_get_devno(each) == mnt_fs_get_devno(wanted) &&
                mnt_fs_streq_target(each, mnt_fs_get_target(wanted));
    mnt_free_iter(cursor);
    return found;
}

/* The kernel passes on an unmount only if the mount's parent is shared outside, and so a slave here. */
static bool is_unmounted_by_kernel(struct libmnt_table *mounts, struct libmnt_fs *mount)
{
    struct libmnt_iter *cursor = mnt_new_iter(MNT_ITER_FORWARD);
    unsigned long propagation = 0;
    for (struct libmnt_fs *each; cursor && mnt_table_next_fs(mounts, cursor, &each) == 0;)
        if (mnt_fs_get_id(each) == mnt_fs_get_parent_id(mount))
            mnt_fs_get_propagation(each, &propagation);
    mnt_free_iter(cursor);
    return propagation & MS_SLAVE;
}

/* Not lazily: a mount that bootshift itself is using stays. */
static void repeat_unmounts(FILE *outer_table)
{
    struct libmnt_table *inner = mnt_new_table_from_file(MOUNT_TABLE), *outer = mnt_new_table();
    struct libmnt_iter *cursor = mnt_new_iter(MNT_ITER_BACKWARD);
    rewind(outer_table);
    bool is_read = inner && outer && cursor && mnt_table_parse_stream(outer, outer_table, MOUNT_TABLE) == 0;
    for (struct libmnt_fs *each; is_read && mnt_table_next_fs(inner, cursor, &each) == 0;) {
        const char *target = mnt_fs_get_target(each);
        if (!starts_with(target, PRIVATE_DIR) && !streq(target, "/") && !table_has(outer, each) &&
            !is_unmounted_by_kernel(inner, each))
            umount2(target, UMOUNT_NOFOLLOW);
    }
    mnt_free_iter(cursor);
    mnt_unref_table(inner);
    mnt_unref_table(outer);
}

/*
 * A helper that is forked while the watcher is inside AddressSanitizer's allocator inherits its lock, and
 * hangs. The C library sees to that by itself.
 */
static pthread_mutex_t watcher_at_work = PTHREAD_MUTEX_INITIALIZER;
static sem_t watcher_started;

static void hold_watcher(void)
{
    pthread_mutex_lock(&watcher_at_work);
}

static void release_watcher(void)
{
    pthread_mutex_unlock(&watcher_at_work);
}

static void *watch_unmounts(void *outer_table)
{
    struct pollfd change = {.fd = fileno(outer_table), .events = POLLPRI};
    sem_post(&watcher_started);
    while (poll(&change, 1, -1) > 0 || errno == EINTR) {
        hold_watcher();
        repeat_unmounts(outer_table);
        release_watcher();
    }
    return NULL;
}

/* Without systemd, mounts are not shared, and our copies would keep busy what their owners have unmounted. */
static int start_watcher(FILE *outer_table)
{
    pthread_t thread;
    pthread_attr_t attributes;
    sigset_t all, before;
    sem_init(&watcher_started, 0, 0);
#ifdef __SANITIZE_ADDRESS__
    pthread_atfork(hold_watcher, release_watcher, release_watcher);
#endif
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WATCHER_STACK);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, &attributes, watch_unmounts, outer_table);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    while (!error && sem_wait(&watcher_started) < 0 && errno == EINTR)
        continue;
    return (errno = error) ? fail_errno("cannot start a thread") : 0;
}

int namespace_enter(void)
{
    static bool entered;
    static FILE *outer_table; /* it goes on showing the namespace in which it was opened */
    if (entered)
        return 0;
    TRY(require_root("look into a disk's filesystems"));
    TRY(directory_make(PRIVATE_DIR, 0700));
    if (!outer_table && !(outer_table = fopen(MOUNT_TABLE, "re")))
        return fail_errno("cannot read " MOUNT_TABLE);
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
        mount("bootshift", PRIVATE_DIR, "tmpfs", MS_NOSUID | MS_NODEV, "mode=700") < 0)
        return fail_errno("cannot make a private mount namespace");
    entered = true;
    return start_watcher(outer_table);
}
