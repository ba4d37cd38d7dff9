#include "bootshift/copy/tracker.h"

#include "bootshift/base/detach.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/mount.h"
#include "copy/counters.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define EVENT "events/block/block_rq_complete"
#define INSTANCE_PREFIX "bootshift-"
#define DRAIN_INTERVAL_US 20000
#define AGREEING_SAMPLES 3
#define LARGEST_WRITE (4 * MIB)

struct tracker {
    char *instance;
    struct helper janitor;
    int pipe;
    dev_t disk, device;
    uint64_t disk_sectors, start, size;
    uint64_t medium; /* see read_medium_number() */
    pthread_t drainer;
    bool draining;
    uint32_t counter_lead; /* the counter less the traced sectors: constant while nothing is lost */
    bool has_lead;

    pthread_mutex_t lock; /* guards all below, and reading the pipe */
    bool stopping, lost;
    char pending[8192];
    size_t pending_size;
    uint32_t traced_sectors;
    struct extents changed, written;
};

static unsigned running;

/* Our own mount: the running system may have none. */
static const char *tracer_directory(void)
{
    static char *directory;
    static bool mounted;
    if (!directory && scratch_directory(&directory) == 0)
        mounted = mount("tracefs", directory, "tracefs", 0, NULL) == 0;
    return mounted ? directory : NULL;
}

bool tracker_available(const struct user *mount)
{
    AUTO_FREE char *event = tracer_directory() ? kernel_read("%s/" EVENT "/id", tracer_directory()) : NULL;
    return event && write_counter_counts(mount->disk);
}

/* "... block_rq_complete: 179,0 WS () 2048 + 8 [0]" */
bool trace_parse_line(const char *line, struct traced_request *out)
{
    const char *event = NULL, *flags, *place;
    /* The last one: a process may have named itself after the event. */
    for (const char *found = line; (found = strstr(found, "block_rq_complete: ")); found++)
        event = found;
    if (!event || !(flags = strchr(event + strlen("block_rq_complete: "), ' ')) ||
        !(place = strstr(flags, ") ")))
        return false;
    size_t flag_count = strcspn(++flags, " ");
    char *rest;
    out->is_read = memchr(flags, 'R', flag_count);
    out->has_data = memchr(flags, 'W', flag_count);
    out->sector = strtoull(place + 2, &rest, 10);
    if (!starts_with(rest, " + "))
        return false;
    out->sectors = strtoull(rest + 3, NULL, 10);
    return true;
}

static void take_line(struct tracker *tracker, const char *line)
{
    struct traced_request request;
    if (!trace_parse_line(line, &request)) {
        tracker->lost = true; /* "CPU:1 [LOST 40 EVENTS]", or something that we cannot account for */
        return;
    }
    /* A command for the drive itself, such as a SMART query, has no sector, and the kernel does not count it.
     */
    if (request.is_read || request.sectors == 0 || request.sector >= tracker->disk_sectors)
        return;
    tracker->traced_sectors += (uint32_t)request.sectors;
    uint64_t start = max_u64(request.sector * 512, tracker->start);
    uint64_t end = min_u64((request.sector + request.sectors) * 512, tracker->start + tracker->size);
    if (start >= end)
        return;
    extents_add(&tracker->changed, start - tracker->start, end - start);
    /* Linux 4.4 shows a discard as a write, but no write is as large as the discards that matter. */
    if (request.has_data && end - start <= LARGEST_WRITE)
        extents_add(&tracker->written, start - tracker->start, end - start);
}

/* With the lock held. The pipe merges all CPUs, so once it is empty they all are. */
static void drain(struct tracker *tracker)
{
    for (;;) {
        ssize_t got = read(tracker->pipe, tracker->pending + tracker->pending_size,
                           sizeof(tracker->pending) - 1 - tracker->pending_size);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0) {
            tracker->lost |= got < 0 && errno != EAGAIN;
            return;
        }
        tracker->pending[tracker->pending_size + (size_t)got] = '\0';
        char *line = tracker->pending;
        for (char *end; (end = strchr(line, '\n')); line = end + 1) {
            *end = '\0';
            take_line(tracker, line);
        }
        tracker->pending_size = strlen(line);
        memmove(tracker->pending, line, tracker->pending_size);
    }
}

static void *drain_loop(void *context)
{
    struct tracker *tracker = context;
    for (bool stopping = false; !stopping; usleep(DRAIN_INTERVAL_US)) {
        pthread_mutex_lock(&tracker->lock);
        drain(tracker);
        stopping = tracker->stopping;
        pthread_mutex_unlock(&tracker->lock);
    }
    return NULL;
}

/* Busy until the last descriptor of a killed bootshift has been closed. */
static int remove_instance(const void *instance)
{
    for (int attempt = 0; rmdir(instance) < 0 && errno != ENOENT; attempt++) {
        if (errno != EBUSY || attempt == 3000)
            return fail_errno("cannot remove the trace instance");
        usleep(20000);
    }
    return 0;
}

static int set_control(const struct tracker *tracker, const char *name, const char *value)
{
    AUTO_FREE char *path = xformat("%s/%s", tracker->instance, name);
    return file_poke(path, value);
}

/* Those of a run whose janitor was killed with it. One that is in use is busy, and stays. */
static void remove_orphans(void)
{
    AUTO_FREE char *instances = xformat("%s/instances", tracer_directory());
    AUTO(strings_free) struct strings names = {0};
    directory_list(instances, &names);
    FOR_EACH (name, &names) {
        AUTO_FREE char *path = xformat("%s/%s", instances, *name);
        uint64_t pid;
        (*name)[strcspn(*name, ".")] = '\0';
        if (starts_with(*name, INSTANCE_PREFIX) && parse_number(*name + strlen(INSTANCE_PREFIX), &pid) &&
            kill((pid_t)pid, 0) < 0 && errno == ESRCH)
            rmdir(path);
    }
}

static int create_instance(struct tracker *tracker)
{
    /* The kernel's own encoding of a device number. */
    AUTO_FREE char *filter =
        xformat("dev == %u && nr_sector > 0", major(tracker->disk) << 20 | minor(tracker->disk));
    AUTO_FREE char *pipe = xformat("%s/trace_pipe", tracker->instance);
    TRY(janitor_start(remove_instance, tracker->instance, &tracker->janitor));
    remove_orphans();
    TRY(remove_instance(tracker->instance));
    if (mkdir(tracker->instance, 0700) < 0)
        return fail_errno("cannot create a trace instance");
    TRY(set_control(tracker, "buffer_size_kb", "1024"));
    TRY(set_control(tracker, EVENT "/filter", filter));
    TRY(set_control(tracker, EVENT "/enable", "1"));
    TRY(set_control(tracker, "tracing_on", "1"));
    if ((tracker->pipe = open(pipe, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) < 0)
        return fail_errno("cannot open the trace");
    if ((errno = pthread_create(&tracker->drainer, NULL, drain_loop, tracker)))
        return fail_errno("cannot start a thread");
    tracker->draining = true;
    return 0;
}

/* Since Linux 5.15 a disk gets a new number whenever its card or its image is changed. 0 before that. */
static uint64_t read_medium_number(dev_t disk)
{
    uint64_t number = 0;
    kernel_read_number(&number, "/sys/dev/block/%u:%u/diskseq", major(disk), minor(disk));
    return number;
}

bool tracker_is_outdated(const struct tracker *tracker)
{
    uint64_t sectors;
    return !kernel_read_number(&sectors, "/sys/dev/block/%u:%u/size", major(tracker->device),
                               minor(tracker->device)) ||
           sectors * 512 != tracker->size || read_medium_number(tracker->disk) != tracker->medium;
}

int tracker_start(const struct user *mount, struct tracker **out)
{
    if (!tracker_available(mount))
        return with_remedy(fail("the writes to %s cannot be traced", mount->node),
                           "Run the command again: it will copy files instead.");
    /* A follower has several at once, and replaces them one by one. */
    static unsigned started;
    AUTO_FREE char *suffix = running++ ? xformat(".%u", ++started) : xstrdup("");
    *out = xalloc(sizeof(**out));
    **out = (struct tracker){
        .instance = xformat("%s/instances/" INSTANCE_PREFIX "%d%s", tracer_directory(), getpid(), suffix),
        .pipe = -1,
        .disk = mount->disk,
        .device = mount->device,
        .medium = read_medium_number(mount->disk),
        .start = mount->start,
        .size = mount->size,
        .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!kernel_read_number(&(*out)->disk_sectors, "/sys/dev/block/%u:%u/size", major(mount->disk),
                            minor(mount->disk)))
        return fail("the source has gone");
    return create_instance(*out);
}

int tracker_stop(struct tracker **stopped)
{
    struct tracker *tracker = *stopped;
    if (!tracker)
        return 0;
    pthread_mutex_lock(&tracker->lock);
    tracker->stopping = true;
    pthread_mutex_unlock(&tracker->lock);
    if (tracker->draining)
        pthread_join(tracker->drainer, NULL);
    close_descriptor(&tracker->pipe);
    int status = with_context(helper_finish(&tracker->janitor), "cannot remove the trace instance");
    extents_free(&tracker->changed);
    extents_free(&tracker->written);
    free(tracker->instance);
    running--;
    free_pointer(stopped);
    return status;
}

void tracker_release(struct tracker **tracker)
{
    struct error earlier = *error_last();
    tracker_stop(tracker);
    *error_last() = earlier;
}

void tracker_take(struct tracker *tracker, struct extents *changed, struct extents *written)
{
    pthread_mutex_lock(&tracker->lock);
    drain(tracker);
    extents_unite(changed, &tracker->changed);
    extents_unite(written, &tracker->written);
    extents_free(&tracker->changed);
    extents_free(&tracker->written);
    pthread_mutex_unlock(&tracker->lock);
}

/* The counter lags the trace by a moment, so only a lead that holds still is believed. Returns 0 if none
 * does. */
static int measure_lead(struct tracker *tracker, double patience_seconds, uint32_t *lead)
{
    double started = monotonic_seconds();
    for (int agreeing = 0; agreeing < AGREEING_SAMPLES; usleep(200)) {
        uint32_t before, after;
        if (monotonic_seconds() - started > patience_seconds)
            return 0;
        TRY(write_counter_read(tracker->disk, &before));
        pthread_mutex_lock(&tracker->lock);
        drain(tracker);
        uint32_t sample = before - tracker->traced_sectors;
        pthread_mutex_unlock(&tracker->lock);
        TRY(write_counter_read(tracker->disk, &after));
        if (before != after)
            continue;
        agreeing = agreeing && sample == *lead ? agreeing + 1 : 1;
        *lead = sample;
    }
    return 1;
}

int tracker_audit(struct tracker *tracker, double patience_seconds)
{
    uint32_t lead = 0;
    if (!TRY(measure_lead(tracker, patience_seconds, &lead)))
        return AUDIT_BUSY;
    /* Look twice before deciding that hours of copying are void. */
    if (tracker->has_lead && lead != tracker->counter_lead &&
        (usleep(20000), !TRY(measure_lead(tracker, patience_seconds, &lead))))
        return AUDIT_BUSY;
    pthread_mutex_lock(&tracker->lock);
    bool complete = !tracker->lost && tracker->has_lead && lead == tracker->counter_lead;
    tracker->lost = false;
    pthread_mutex_unlock(&tracker->lock);
    tracker->counter_lead = lead;
    tracker->has_lead = true;
    return complete && !tracker_is_outdated(tracker) ? AUDIT_COMPLETE : AUDIT_LOST;
}
