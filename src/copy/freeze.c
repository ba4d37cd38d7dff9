#include "copy/freeze.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/probe/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <math.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define QUICK_FLUSH_SECONDS 0.1
#define FLUSH_LIMIT 8

/* Whoever feeds the watchdog may be held by a freeze. systemd lets half of the time pass between two feeds.
 */
#define SHARE_OF_WATCHDOG (1.0 / 3)
#define LONGEST_REST_SECONDS 2.0
#define MARGIN 0.75

struct answer {
    int error;
    int expired;
    double seconds;
};

static bool put(int channel, const void *message, size_t size)
{
    return TEMP_FAILURE_RETRY(send(channel, message, size, MSG_NOSIGNAL)) == (ssize_t)size;
}

static bool get(int channel, void *message, size_t size)
{
    return TEMP_FAILURE_RETRY(recv(channel, message, size, 0)) == (ssize_t)size;
}

/* Each freeze is: deadline in, answer out, request to thaw in, answer out. */
static void serve(int channel, const void *context)
{
    const struct freezer *freezer = context;
    int fd = open(freezer->directory, O_RDONLY | O_DIRECTORY), open_error = errno, deadline_ms;
    /* Without the lock the thaw is still right, only slower under memory pressure. */
    mlockall(MCL_CURRENT | MCL_ONFAULT);
    while (get(channel, &deadline_ms, sizeof(deadline_ms))) {
        double started = monotonic_seconds();
        struct answer answer = {.error = fd < 0 ? open_error : ioctl(fd, FIFREEZE, 0) < 0 ? errno : 0};
        bool heard = put(channel, &answer, sizeof(answer));
        if (answer.error)
            continue;
        /* Whatever ends this wait ends the freeze: the request, the parent's death or the deadline. */
        int left_ms = (int)fmin(deadline_ms, (started + freezer->limit_seconds - monotonic_seconds()) * 1000);
        answer.expired = !heard || left_ms <= 0 ||
                         poll(&(struct pollfd){.fd = channel, .events = POLLIN}, 1, left_ms) <= 0;
        answer.error = ioctl(fd, FITHAW, 0) < 0 ? errno : 0;
        answer.seconds = monotonic_seconds() - started;
        if (!get(channel, &deadline_ms, sizeof(deadline_ms)) || !put(channel, &answer, sizeof(answer)))
            return;
    }
}

int freezer_start(const char *directory, struct freezer *out)
{
    double watchdog = watchdog_timeout_seconds();
    *out = (struct freezer){.directory = directory,
                            .limit_seconds = watchdog > 0 ? watchdog * SHARE_OF_WATCHDOG : INFINITY};
    if (watchdog > 0)
        progress_detail("the watchdog allows a freeze of %.0f ms", out->limit_seconds * 1000);
    return helper_start("thaw-keeper", serve, out, &out->helper);
}

bool freezer_fits(const struct freezer *freezer, double seconds)
{
    return seconds <= freezer->limit_seconds * MARGIN;
}

void freezer_stop(struct freezer *freezer)
{
    helper_release(&freezer->helper);
}

static int thaw_after_helper(struct freezer *freezer)
{
    helper_release(&freezer->helper);
    AUTO_CLOSE int fd = open(freezer->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || (ioctl(fd, FITHAW, 0) < 0 && errno != EINVAL))
        return with_remedy(fail_errno("cannot thaw the source"), "Thaw it with fsfreeze -u.");
    return fail("the process that holds the freeze was killed");
}

static int hold(struct freezer *freezer, int deadline_ms, int (*work)(void *), void *context)
{
    int channel = freezer->helper.channel;
    struct answer answer;
    if (!put(channel, &deadline_ms, sizeof(deadline_ms)) || !get(channel, &answer, sizeof(answer)))
        return thaw_after_helper(freezer);
    if ((errno = answer.error))
        return errno == EBUSY ? fail("another program has frozen the source")
                              : fail_errno("cannot freeze the source");
    int status = work(context);
    if (!put(channel, &deadline_ms, sizeof(deadline_ms)) || !get(channel, &answer, sizeof(answer)))
        return thaw_after_helper(freezer);
    /* Two freezes in a row must not be one to the watchdog. */
    freezer->rested_at = monotonic_seconds() + fmin(answer.seconds / 8, LONGEST_REST_SECONDS);
    if (answer.seconds > freezer->longest_seconds)
        freezer->longest_seconds = answer.seconds;
    /* EINVAL: somebody else thawed it, which spoils the instant just as the deadline does. */
    if ((errno = answer.error) && errno != EINVAL)
        return thaw_after_helper(freezer);
    return answer.expired || answer.error ? 0 : status;
}

/* FIFREEZE blocks writers first, and then writes out all that is dirty. So that is done beforehand, until it
 * takes no time, or no less. Returns 0 if even the last flush would not have fitted a freeze. */
static int write_out_dirty_data(const struct freezer *freezer)
{
    AUTO_CLOSE int fd = open(freezer->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    double least = 1e9, seconds = 0;
    for (int flushes = 0, stalls = 0; flushes < FLUSH_LIMIT && stalls < 2; flushes++) {
        double started = monotonic_seconds();
        if (fd < 0 || syncfs(fd) < 0)
            return fail_errno("cannot flush the source");
        seconds = monotonic_seconds() - started;
        TRY(interrupt_check());
        if (seconds <= QUICK_FLUSH_SECONDS)
            break;
        stalls += seconds > least * 0.8;
        least = seconds < least ? seconds : least;
    }
    return freezer_fits(freezer, seconds);
}

int freezer_hold(struct freezer *freezer, double deadline_seconds, int (*work)(void *), void *context)
{
    while (monotonic_seconds() < freezer->rested_at)
        usleep(10000);
    if (!TRY(write_out_dirty_data(freezer)))
        return 0; /* nothing can cut FIFREEZE short */
    progress_mute(true);
    int status = hold(freezer, (int)(deadline_seconds * 1000), work, context);
    progress_mute(false);
    return status;
}

static int audit_frozen(void *tracker)
{
    return TRY(tracker_audit(tracker, 0.25)) != AUDIT_BUSY;
}

int copy_set_baseline(struct tracker *tracker, struct freezer *freezer)
{
    return TRY(tracker_audit(tracker, 5)) != AUDIT_BUSY ? 1 : freezer_hold(freezer, 5, audit_frozen, tracker);
}
