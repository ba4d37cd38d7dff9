#include "bootshift/bench/measure.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <libaio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PIECE (4 * MIB) /* of a block too large to hold in memory */

struct timing {
    const struct bench_test *test;
    const struct area *area;
    uint64_t block, count, issued;
    size_t piece;
    char *buffer;
    size_t buffer_size, next_slice;
    uint64_t noise;
    struct shuffle shuffle;
    struct histogram latencies;
    struct speeds samples;
    double started, last_look;
};

static void timing_free(struct timing **timing)
{
    free((*timing)->buffer);
    free((*timing)->samples.items);
    free(*timing);
}

static uint64_t next_noise(struct timing *timing)
{
    timing->noise ^= timing->noise << 13;
    timing->noise ^= timing->noise >> 7;
    timing->noise ^= timing->noise << 17;
    return timing->noise;
}

static void scramble(struct timing *timing, char *data, size_t size, size_t stride)
{
    for (size_t at = 0; at < size; at += stride) {
        uint64_t word = next_noise(timing);
        memcpy(data + at, &word, sizeof(word));
    }
}

/* Slices of a large random buffer defeat compression, and a fresh word in each 4 KiB deduplication. */
static char *data_to_write(struct timing *timing)
{
    char *slice = timing->buffer + timing->next_slice;
    timing->next_slice = (timing->next_slice + timing->piece) % timing->buffer_size;
    scramble(timing, slice, timing->piece, BLOCK_UNIT);
    return slice;
}

static uint64_t next_offset(struct timing *timing)
{
    uint64_t index = timing->issued++, size = timing->area->size;
    if (timing->test->pattern == PATTERN_RANDOM)
        return shuffle_next(&timing->shuffle) * timing->block;
    if (timing->test->pattern == PATTERN_SPREAD)
        return round_down((size - timing->block) / max_u64(timing->count - 1, 1) * index, BLOCK_UNIT);
    return index % (size / timing->block) * timing->block;
}

static bool has_more(const struct timing *timing, double now)
{
    return timing->issued < timing->count &&
           (!timing->issued || now - timing->started < timing->test->seconds);
}

static int note_done(struct timing *timing, double began, double now)
{
    histogram_add(&timing->latencies, now - began);
    if (timing->test->pattern == PATTERN_SPREAD)
        *LIST_APPEND(&timing->samples) = (double)timing->block / (now - began);
    if (timing->area->watcher.look && now - timing->last_look >= 1) {
        timing->last_look = now;
        timing->area->watcher.look(timing->area->watcher.context);
    }
    return interrupt_check();
}

static int flush(int fd, const char *name)
{
    return fdatasync(fd) < 0 ? fail_errno("cannot flush %s", name) : 0;
}

static int move_block(struct timing *timing)
{
    const struct area *area = timing->area;
    uint64_t offset = area->start + next_offset(timing);
    for (uint64_t done = 0; done < timing->block; done += timing->piece) {
        size_t size = (size_t)min_u64(timing->piece, timing->block - done);
        if (timing->test->operation == OPERATION_READ)
            TRY(read_exactly(area->fd, timing->buffer, size, offset + done, area->name));
        else
            TRY(write_exactly(area->fd, data_to_write(timing), size, offset + done, area->name));
        TRY(interrupt_check());
    }
    return timing->test->flush == FLUSH_EACH ? flush(area->fd, area->name) : 0;
}

int scratch_open(int directory, const char *name)
{
    int fd = openat(directory, ".", O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 || (errno != EOPNOTSUPP && errno != EISDIR))
        return fd >= 0 ? fd : fail_errno("cannot make a scratch file in %s", name);
    /* FAT has no nameless files. This one has its name only while it is empty. */
    AUTO_FREE char *brief_name = xformat(".bootshift-bench-%ld", (long)getpid());
    fd = openat(directory, brief_name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    if (fd >= 0 && unlinkat(directory, brief_name, 0) == 0)
        return fd;
    int status = fail_errno("cannot make a scratch file in %s", name);
    close_descriptor(&fd);
    return status;
}

static int create_file(struct timing *timing)
{
    AUTO_CLOSE int fd = TRY(scratch_open(timing->area->fd, timing->area->name));
    timing->issued++;
    TRY(write_exactly(fd, data_to_write(timing), timing->piece, 0, timing->area->name));
    return close_written(&fd, timing->area->name);
}

static int run_plain(struct timing *timing)
{
    for (double now = timing->started; has_more(timing, now);) {
        double began = monotonic_seconds();
        TRY(timing->test->operation == OPERATION_CREATE ? create_file(timing) : move_block(timing));
        now = monotonic_seconds();
        TRY(note_done(timing, began, now));
    }
    return 0;
}

struct request {
    struct iocb control;
    char *buffer; /* for reads */
    double began;
};

static int submit(struct timing *timing, io_context_t queue, struct request *request)
{
    struct iocb *control = &request->control;
    off_t offset = (off_t)timing->area->start + (off_t)next_offset(timing);
    if (timing->test->operation == OPERATION_READ)
        io_prep_pread(control, timing->area->fd, request->buffer, timing->piece, offset);
    else
        io_prep_pwrite(control, timing->area->fd, data_to_write(timing), timing->piece, offset);
    control->data = request;
    request->began = monotonic_seconds();
    int submitted = io_submit(queue, 1, &control);
    errno = -submitted;
    return submitted == 1 ? 0 : fail_errno("cannot queue I/O on %s", timing->area->name);
}

static int run_queued(struct timing *timing, io_context_t queue, struct request *requests)
{
    unsigned in_flight = 0;
    for (; in_flight < timing->test->depth && has_more(timing, timing->started); in_flight++) {
        requests[in_flight].buffer = timing->buffer + in_flight * timing->piece;
        TRY(submit(timing, queue, &requests[in_flight]));
    }
    while (in_flight) {
        struct io_event event;
        int got = io_getevents(queue, 1, 1, &event, NULL);
        if (got == -EINTR)
            continue;
        if (got != 1 || event.res != timing->piece) {
            errno = got < 0 ? -got : got == 1 && (long)event.res < 0 ? (int)-(long)event.res : EIO;
            return fail_errno("cannot %s %s", operation_names[timing->test->operation], timing->area->name);
        }
        struct request *request = event.data;
        double now = monotonic_seconds();
        TRY(note_done(timing, request->began, now));
        if (has_more(timing, now))
            TRY(submit(timing, queue, request));
        else
            in_flight--;
    }
    return 0;
}

static void summarise(const struct timing *timing, struct bench_result *out)
{
    double operations = (double)timing->latencies.total;
    out->seconds = monotonic_seconds() - timing->started;
    out->block = timing->block;
    out->bytes = timing->latencies.total * timing->block;
    out->bytes_per_second = (double)out->bytes / out->seconds;
    out->iops = operations / out->seconds;
    out->mean_us = timing->latencies.sum / operations * 1e6;
    out->p50_us = histogram_quantile(&timing->latencies, 0.50) * 1e6;
    out->p99_us = histogram_quantile(&timing->latencies, 0.99) * 1e6;
}

static int run_timed(struct timing *timing, io_context_t queue, struct request *requests,
                     struct bench_result *out, struct bench_result *unflushed)
{
    timing->started = monotonic_seconds();
    timing->last_look = timing->started - 0.9;
    TRY(queue ? run_queued(timing, queue, requests) : run_plain(timing));
    if (timing->test->flush == FLUSH_END) {
        summarise(timing, unflushed);
        TRY(flush(timing->area->fd, timing->area->name));
    }
    summarise(timing, out);
    out->samples = timing->samples;
    timing->samples = (struct speeds){0};
    return 0;
}

int measure(const struct bench_test *test, const struct area *area, struct bench_result *out,
            struct bench_result *unflushed)
{
    AUTO(timing_free) struct timing *timing = xalloc(sizeof(*timing));
    timing->test = test;
    timing->area = area;
    timing->block = min_u64(test->block, area->size);
    timing->count = test->count ? test->count : area->size / timing->block;
    timing->piece = (size_t)(timing->block > IN_FLIGHT_LIMIT ? PIECE : timing->block);
    timing->buffer_size = timing->piece * test->depth;
    if (test->operation != OPERATION_READ)
        timing->buffer_size = (size_t)max_u64(timing->buffer_size, round_up(PIECE, timing->piece));
    timing->buffer = xalloc_aligned(timing->buffer_size);
    TRY(random_fill(&timing->noise, sizeof(timing->noise)));
    timing->noise |= 1;
    scramble(timing, timing->buffer, timing->buffer_size, sizeof(uint64_t));
    shuffle_start(&timing->shuffle, area->size / timing->block, next_noise(timing));

    /* At depth 1 plain calls measure the same, so a kernel without AIO loses only the deeper tests. */
    io_context_t queue = NULL;
    bool queued = test->cache == CACHE_DIRECT && test->flush != FLUSH_EACH && timing->piece == timing->block;
    errno = queued ? -io_setup((int)test->depth, &queue) : 0;
    if (errno && test->depth > 1)
        return fail_errno("cannot set up %u requests at a time", test->depth);
    AUTO_FREE struct request *requests = xalloc(test->depth * sizeof(*requests));
    int status = run_timed(timing, queue, requests, out, unflushed);
    /* This waits for requests in flight, whose buffers are about to go. */
    if (queue && io_destroy(queue) < 0 && status == 0)
        return fail("cannot close the I/O queue");
    return status;
}
