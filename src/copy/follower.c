#include "bootshift/copy/follower.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/tracker.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/fs/mount.h"
#include "copy/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define PATIENCE_SECONDS 10

enum {
    ASK_NOTHING,
    ASK_FORGET = 2,
    ASK_STOP,
    ASK_MARKS, /* not 1, which a follower from before an upgrade would answer with less proof */
    ASK_WATCH_SOURCE,
    ASK_WATCH_TARGET,
    ASK_WRITES,
};

/* The program may be upgraded under a running follower, so both messages begin with a version. */
#define PROTOCOL 1

struct question {
    uint64_t protocol, kind, disk, start;
};

struct answer {
    uint64_t protocol;
    int64_t since; /* the uptime from which the marks are complete; 0 if they are not */
    uint64_t count;
};

struct followed {
    dev_t disk;
    uint64_t start;
    struct tracker *tracker; /* NULL once the filesystem is not the one that was followed */
    int unmount_watch;
    struct extents told, fresh;
    int64_t since, told_at;
};

struct follower {
    const struct medium *disk;
    struct watch source, target;
    struct followed *items;
    size_t count;
};

static void stop_following(struct followed *followed)
{
    tracker_release(&followed->tracker);
    close_descriptor(&followed->unmount_watch);
    extents_free(&followed->told);
    extents_free(&followed->fresh);
}

static void follower_free(struct follower *follower)
{
    FOR_EACH (followed, follower)
        stop_following(followed);
    watch_stop(&follower->source);
    watch_stop(&follower->target);
    free(follower->items);
}

static struct sockaddr_un address_of(const struct medium *disk)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path),
             RUNTIME_DIR "/follower-%" PRIx64 "-%" PRIx64 "-%" PRIx64, (uint64_t)disk->place.device,
             (uint64_t)disk->place.inode, disk->place.offset);
    return address;
}

static void be_impatient(int channel)
{
    struct timeval limit = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(channel, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
    setsockopt(channel, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
}

static bool put(int channel, const void *data, size_t size)
{
    return !size || send(channel, data, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static bool get(int channel, void *data, size_t size)
{
    return !size || recv(channel, data, size, MSG_WAITALL) == (ssize_t)size;
}

/*
 * The trace shows only what is written through this device. A filesystem that stays mounted is written in no
 * other way, but an unmounted one may visit another machine. inotify tells of that without keeping it busy.
 */
static int start_following(struct followed *followed, const struct user *mount)
{
    followed->unmount_watch = inotify_init1(IN_CLOEXEC);
    if (followed->unmount_watch < 0 ||
        inotify_add_watch(followed->unmount_watch, mount->mount_point, IN_DELETE_SELF) < 0 ||
        !place_holds_path(&mount->place, mount->size, mount->mount_point))
        return 0; /* not followed, and so compared */
    TRY(tracker_start(mount, &followed->tracker));
    TRY(tracker_audit(followed->tracker, PATIENCE_SECONDS / 2.0));
    followed->since = uptime_nanoseconds();
    return 0;
}

static bool is_unbroken(const struct followed *followed)
{
    return followed->tracker && !tracker_is_outdated(followed->tracker) &&
           poll(&(struct pollfd){.fd = followed->unmount_watch, .events = POLLIN}, 1, 0) == 0;
}

/* For the copy after this one. Where it fails, that one compares too. */
static void follow_afresh(const struct follower *follower, struct followed *followed)
{
    AUTO(users_free) struct users users = {0};
    stop_following(followed);
    if (users_of(&follower->disk->place, follower->disk->size, &users) < 0)
        return;
    FOR_EACH (user, &users)
        if (user->mount_point && user->disk == followed->disk && user->start == followed->start) {
            if (start_following(followed, user) < 0)
                stop_following(followed);
            return;
        }
}

static void collect(struct followed *followed)
{
    AUTO(extents_free) struct extents written = {0};
    if (!followed->tracker)
        return;
    tracker_take(followed->tracker, &followed->fresh, &written);
    marks_keep_small(&followed->fresh);
}

static int prepare_marks(struct followed *followed, struct answer *answer)
{
    int64_t asked_at = uptime_nanoseconds();
    int audit = TRY(tracker_audit(followed->tracker, PATIENCE_SECONDS / 4.0));
    if (audit == AUDIT_LOST)
        followed->since = uptime_nanoseconds();
    collect(followed);
    extents_unite(&followed->told, &followed->fresh);
    extents_free(&followed->fresh);
    marks_keep_small(&followed->told);
    followed->told_at = asked_at;
    if (audit == AUDIT_COMPLETE)
        *answer = (struct answer){PROTOCOL, followed->since, followed->told.count};
    return 0;
}

/* Returns the marks that go with the answer. */
static const struct extent *answer_on_watches(struct follower *follower, const struct question *question,
                                              struct answer *answer)
{
    dev_t disk = (dev_t)question->disk;
    struct watch *watch = disk == follower->source.disk ? &follower->source : &follower->target;
    if (question->kind == ASK_WATCH_SOURCE) {
        watch_stop(&follower->target);
        watch_start(&follower->source, disk);
    } else if (question->kind == ASK_WATCH_TARGET) {
        watch_start(&follower->target, disk);
    } else if (watch->disk == disk && watch_prove(watch)) {
        *answer = (struct answer){PROTOCOL, 1, watch->marks.count};
    }
    return watch->marks.items;
}

/* Returns 1 when asked to stop. An asker that goes away is its own affair. */
static int answer_one(struct follower *follower, int listener)
{
    AUTO_CLOSE int channel = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    struct question question;
    struct answer answer = {.protocol = PROTOCOL};
    const struct extent *marks = NULL;
    be_impatient(channel);
    if (!get(channel, &question, sizeof(question)) || question.protocol != PROTOCOL)
        return 0;
    if (question.kind >= ASK_WATCH_SOURCE)
        marks = answer_on_watches(follower, &question, &answer);
    FOR_EACH (followed, follower) {
        if (followed->disk != question.disk || followed->start != question.start)
            continue;
        if (question.kind == ASK_MARKS && !is_unbroken(followed)) {
            follow_afresh(follower, followed);
        } else if (question.kind == ASK_MARKS) {
            TRY(prepare_marks(followed, &answer));
            marks = followed->told.items;
        } else if (question.kind == ASK_FORGET && followed->told_at > followed->since) {
            extents_free(&followed->told);
            followed->since = followed->told_at;
        }
    }
    if (put(channel, &answer, sizeof(answer)))
        put(channel, marks, (size_t)answer.count * sizeof(*marks));
    return question.kind == ASK_STOP;
}

static int follow_partition(struct follower *follower, const struct medium *disk,
                            const struct partition *partition)
{
    AUTO(users_free) struct users mounted = {0};
    const struct filesystem *filesystem = filesystem_find(partition->fs.type);
    if (!filesystem || !filesystem->holds_tree || !TRY(partition_mount_find(disk, partition, &mounted)) ||
        !tracker_available(mounted.items))
        return 0;
    struct followed *followed = LIST_APPEND(follower);
    *followed = (struct followed){.disk = mounted.items->disk, .start = mounted.items->start};
    return start_following(followed, mounted.items);
}

static int serve(struct follower *follower, int listener)
{
    while (interrupt_check() == 0) {
        if (poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, 1000) > 0 &&
            TRY(answer_one(follower, listener)))
            break;
        FOR_EACH (followed, follower)
            collect(followed);
        watch_collect(&follower->source);
        watch_collect(&follower->target);
    }
    return 0;
}

int follower_serve(const struct medium *disk, const struct table *table, int (*ready)(void *), void *context)
{
    AUTO(follower_free) struct follower follower = {.disk = disk};
    struct sockaddr_un address = address_of(disk);
    TRY(follower_stop(disk));
    FOR_EACH (partition, table)
        TRY(follow_partition(&follower, disk, partition));
    TRY(directory_make(RUNTIME_DIR, 0700));
    AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || (unlink(address.sun_path) < 0 && errno != ENOENT) ||
        bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        chmod(address.sun_path, 0600) < 0 || listen(listener, 8) < 0)
        return fail_errno("cannot listen at %s", address.sun_path);
    int status = ready ? ready(context) : 0;
    if (status >= 0)
        status = serve(&follower, listener);
    unlink(address.sun_path);
    return status;
}

/* Returns the channel, or -1 where no follower answers. */
static int ask(const struct medium *disk, uint64_t kind, const struct user *mount, struct answer *answer)
{
    struct sockaddr_un address = address_of(disk);
    struct question question = {PROTOCOL, kind, mount ? mount->disk : 0, mount ? mount->start : 0};
    AUTO_CLOSE int channel = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    be_impatient(channel);
    if (connect(channel, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        !put(channel, &question, sizeof(question)) || !get(channel, answer, sizeof(*answer)) ||
        answer->protocol != PROTOCOL)
        return -1;
    return take_descriptor(&channel);
}

static bool tell(const struct medium *disk, uint64_t kind, const struct user *mount)
{
    struct answer answer;
    AUTO_CLOSE int channel = ask(disk, kind, mount, &answer);
    return channel >= 0;
}

int follower_find(const struct medium *disk)
{
    return tell(disk, ASK_NOTHING, NULL);
}

int follower_stop(const struct medium *disk)
{
    if (!tell(disk, ASK_STOP, NULL))
        return 0;
    /* This is refused only once it has removed its socket, which a successor may then make again. */
    tell(disk, ASK_NOTHING, NULL);
    return 1;
}

static bool receive_marks(int channel, const struct answer *answer, struct extents *marks)
{
    if (channel < 0 || !answer->since || answer->count > MARK_LIMIT)
        return false;
    AUTO_FREE struct extent *ranges = xalloc((size_t)answer->count * sizeof(*ranges) + 1);
    if (!get(channel, ranges, (size_t)answer->count * sizeof(*ranges)))
        return false;
    for (size_t i = 0; i < answer->count; i++)
        extents_add(marks, ranges[i].start, ranges[i].end - ranges[i].start);
    return true;
}

int follower_ask(const struct medium *disk, const struct user *mount, const struct origin *since,
                 struct extents *marks)
{
    struct origin now;
    struct answer answer = {0};
    origin_take_instant(&now);
    AUTO_CLOSE int channel = ask(disk, ASK_MARKS, mount, &answer);
    return *now.boot && streq(now.boot, since->boot) && answer.since <= since->uptime &&
           receive_marks(channel, &answer, marks);
}

/* Its `disk` is 0 for anything but a block device. */
static struct user whole_of(const struct medium *disk)
{
    struct stat found;
    return (struct user){.disk = fstat(disk->fd, &found) == 0 && S_ISBLK(found.st_mode) ? found.st_rdev : 0};
}

void follower_watch(const struct medium *source, const struct medium *disk)
{
    const struct user whole = whole_of(disk);
    tell(source, disk == source ? ASK_WATCH_SOURCE : ASK_WATCH_TARGET, &whole);
}

bool follower_ask_writes(const struct medium *source, const struct medium *disk,
                         const struct partition *partition, struct extents *marks)
{
    AUTO(extents_free) struct extents all = {0};
    const struct user whole = whole_of(disk);
    struct answer answer = {0};
    uint64_t start = partition->start + partition_header_size(partition);
    /* What waits in the disk's cache has not been traced yet. */
    AUTO_CLOSE int channel = whole.disk && follower_find(source) && fdatasync(disk->fd) == 0
                                 ? ask(source, ASK_WRITES, &whole, &answer)
                                 : -1;
    if (!receive_marks(channel, &answer, &all))
        return false;
    extents_clip(&all, start, partition_content_size(partition));
    FOR_EACH (range, &all)
        extents_add(marks, range->start - start, range->end - range->start);
    return true;
}

void follower_forget(const struct medium *disk, const struct user *mount)
{
    tell(disk, ASK_FORGET, mount);
}

void follower_start_over(const struct medium *disk, const struct user *mount)
{
    tell(disk, ASK_MARKS, mount);
    tell(disk, ASK_FORGET, mount);
}
