#include "bootshift/copy/pump.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "copy/blocks/source_read.h"
#include "copy/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libaio.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define CHUNK ((size_t)MIB)
#define LARGE_BUFFERS 10
/* A run of tiny pieces comes faster than the target takes them, and must not use up the large buffers. */
#define SMALL_CHUNK ((size_t)(32 * KIB))
#define SMALL_BUFFERS 128
/* Enough that the card never idles, and few enough that the running system gets its turn. */
#define READS_IN_FLIGHT 8
#define BYTES_IN_FLIGHT (2 * CHUNK)
#define BYTES_A_FLUSH (32 * MIB)
#define PAGE 4096
#define THREAD_STACK (512 * KIB)

struct buffer {
    struct buffer *next;
    char *data;
    size_t size;
    uint64_t from, to;
    struct iocb request;
};

struct written {
    uint64_t offset, hash;
    size_t size;
};

struct batch {
    struct written *items;
    size_t count;
    uint64_t bytes;
};

struct pump {
    struct pump_options options;
    io_context_t reads;
    size_t reads_in_flight, bytes_in_flight;
    char *memory, *zeros, *present, *read_back;
    struct buffer buffers[LARGE_BUFFERS + SMALL_BUFFERS];
    pthread_t threads[2];
    size_t thread_count;
    pump_watcher *watch;
    void *watch_context;

    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t changed;
    struct buffer *spare_large, *spare_small, *first_filled, *last_filled;
    struct extents to_zero;
    struct batch unverified;
    uint64_t bytes_written;
    bool writing, verifying, draining, closing;
    int status;
    struct error error;
};

static void unlock(struct pump **pump)
{
    pthread_cond_broadcast(&(*pump)->changed);
    pthread_mutex_unlock(&(*pump)->lock);
}

/* Holds the lock to the end of the scope, and then wakes the other threads. */
#define LOCKED(pump)                                                                                         \
    AUTO(unlock) __attribute__((unused)) struct pump *locked_ = (pthread_mutex_lock(&(pump)->lock), (pump))

static struct buffer **spares_for(struct pump *pump, size_t size)
{
    return size <= SMALL_CHUNK ? &pump->spare_small : &pump->spare_large;
}

static void give_back(struct pump *pump, struct buffer *buffer)
{
    buffer->next = *spares_for(pump, buffer->size);
    *spares_for(pump, buffer->size) = buffer;
}

static void record_outcome(struct pump *pump, int status)
{
    if (status < 0 && pump->status == 0) {
        pump->status = status;
        pump->error = *error_last();
    }
}

static int threads_outcome(const struct pump *pump)
{
    if (pump->status < 0)
        *error_last() = pump->error;
    return pump->status;
}

static bool has_ended(const struct pump *pump)
{
    return pump->closing || pump->status < 0;
}

/* Narrows a write to the pages that the target does not hold already. */
static int drop_equal_ends(struct pump *pump, const char **data, struct written *part)
{
    size_t start = 0, end = part->size;
    TRY(medium_read(pump->options.target, pump->present, part->size, part->offset));
    while (start < end &&
           memcmp(*data + start, pump->present + start, (size_t)min_u64(PAGE, end - start)) == 0)
        start = (size_t)min_u64(start + PAGE, end);
    while (end >= start + PAGE && memcmp(*data + end - PAGE, pump->present + end - PAGE, PAGE) == 0)
        end -= PAGE;
    *data += start;
    *part = (struct written){.offset = part->offset + start, .size = end - start};
    return 0;
}

static int write_part(struct pump *pump, const char *data, struct written *part)
{
    const struct medium *target = pump->options.target;
    if (pump->options.compare)
        TRY(drop_equal_ends(pump, &data, part));
    if (part->size == 0)
        return 0;
    part->hash = hash_data(data, part->size);
    if (target->is_image && is_all_zero(data, part->size) &&
        medium_punch_hole(target, part->offset, part->size) == 0)
        return 0;
    return medium_write(target, data, part->size, part->offset);
}

/* Copied data goes before zeros, so that the reader always finds a spare buffer. */
static bool take_work(struct pump *pump, struct buffer **buffer, struct written *part)
{
    LOCKED(pump);
    while (!has_ended(pump) && !pump->first_filled && !pump->to_zero.count)
        pthread_cond_wait(&pump->changed, &pump->lock);
    if (has_ended(pump))
        return false;
    if ((*buffer = pump->first_filled)) {
        pump->first_filled = (*buffer)->next;
        *part = (struct written){.offset = (*buffer)->to, .size = (*buffer)->size};
    } else {
        const struct extent *range = &pump->to_zero.items[0];
        *part = (struct written){.offset = range->start,
                                 .size = (size_t)min_u64(CHUNK, range->end - range->start)};
        extents_remove(&pump->to_zero, part->offset, part->size);
    }
    return pump->writing = true;
}

static void *write_loop(void *context)
{
    struct pump *pump = context;
    struct buffer *buffer;
    struct written part;
    while (take_work(pump, &buffer, &part)) {
        int status = write_part(pump, buffer ? buffer->data : pump->zeros, &part);
        LOCKED(pump);
        record_outcome(pump, status);
        if (buffer)
            give_back(pump, buffer);
        if (part.size)
            *LIST_APPEND(&pump->unverified) = part;
        pump->unverified.bytes += part.size;
        pump->bytes_written += part.size;
        pump->writing = false;
    }
    return NULL;
}

static bool all_is_written(const struct pump *pump)
{
    return !pump->first_filled && !pump->to_zero.count && !pump->writing;
}

static bool take_batch(struct pump *pump, struct batch *batch)
{
    LOCKED(pump);
    while (!has_ended(pump) && pump->unverified.bytes < BYTES_A_FLUSH &&
           !(pump->draining && all_is_written(pump) && pump->unverified.count))
        pthread_cond_wait(&pump->changed, &pump->lock);
    if (has_ended(pump))
        return false;
    *batch = pump->unverified;
    pump->unverified = (struct batch){0};
    return pump->verifying = true;
}

static int verify_batch(struct pump *pump, const struct batch *batch)
{
    const struct medium *target = pump->options.target;
    TRY(medium_flush(target));
    FOR_EACH (part, batch) {
        TRY(interrupt_check());
        TRY(medium_read(target, pump->read_back, part->size, part->offset));
        if (hash_data(pump->read_back, part->size) != part->hash)
            return with_remedy(
                fault("%s does not hold what was written to the %s at byte %" PRIu64, target->path,
                      format_size(part->size).text, part->offset),
                "Suspect the drive, its cable, its USB bridge or the power supply: see 'bootshift status'.");
    }
    return 0;
}

static void *verify_loop(void *context)
{
    struct pump *pump = context;
    struct batch batch;
    while (take_batch(pump, &batch)) {
        int status = verify_batch(pump, &batch);
        free(batch.items);
        LOCKED(pump);
        record_outcome(pump, status);
        pump->verifying = false;
    }
    return NULL;
}

int pump_open(const struct pump_options *options, struct pump **out)
{
    struct pump *pump = *out = xalloc(sizeof(*pump));
    *pump = (struct pump){
        .options = *options, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    pump->memory = xalloc_aligned((3 + LARGE_BUFFERS) * CHUNK + SMALL_BUFFERS * SMALL_CHUNK);
    pump->zeros = pump->memory;
    pump->present = pump->zeros + CHUNK;
    pump->read_back = pump->present + CHUNK;
    char *next = pump->read_back + CHUNK;
    for (size_t i = 0; i < COUNT_OF(pump->buffers); next += pump->buffers[i++].size) {
        pump->buffers[i] = (struct buffer){.data = next, .size = i < LARGE_BUFFERS ? CHUNK : SMALL_CHUNK};
        give_back(pump, &pump->buffers[i]);
    }
    /* Where the kernel has no queued I/O, every submission fails and the reads are done one by one. */
    if (io_setup(READS_IN_FLIGHT, &pump->reads) < 0)
        pump->reads = NULL;

    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, THREAD_STACK);
    while (pump->thread_count < 2 &&
           !(errno = pthread_create(&pump->threads[pump->thread_count], &small_stack,
                                    pump->thread_count ? verify_loop : write_loop, pump)))
        pump->thread_count++;
    pthread_attr_destroy(&small_stack);
    return pump->thread_count < 2 ? fail_errno("cannot start a thread") : 0;
}

void pump_close(struct pump **closed)
{
    struct pump *pump = *closed;
    if (!pump)
        return;
    {
        LOCKED(pump);
        pump->closing = true;
    }
    for (size_t i = 0; i < pump->thread_count; i++)
        pthread_join(pump->threads[i], NULL);
    if (pump->reads)
        io_destroy(pump->reads); /* waits for reads into our buffers */
    pump->options.totals->bytes_written += pump->bytes_written;
    extents_free(&pump->to_zero);
    free(pump->unverified.items);
    free(pump->memory);
    free_pointer(closed);
}

static int take_spare(struct pump *pump, size_t size, uint64_t to, struct buffer **out)
{
    TRY(interrupt_check());
    LOCKED(pump);
    struct buffer **spares = spares_for(pump, size);
    while (TRY(threads_outcome(pump)), !*spares)
        pthread_cond_wait(&pump->changed, &pump->lock);
    *out = *spares;
    *spares = (*out)->next;
    **out = (struct buffer){.data = (*out)->data, .size = size, .to = to};
    return 0;
}

static void hand_over(struct pump *pump, struct buffer *buffer)
{
    LOCKED(pump);
    buffer->next = NULL;
    *(pump->first_filled ? &pump->last_filled->next : &pump->first_filled) = buffer;
    pump->last_filled = buffer;
}

static int complete_read(struct pump *pump, const struct region *from, struct buffer *buffer, bool succeeded)
{
    struct copy_totals *totals = pump->options.totals;
    if (!succeeded)
        TRY(source_reread(from, buffer->data, buffer->size, buffer->from, pump->options.unreadable,
                          buffer->to));
    if (pump->watch)
        pump->watch(pump->watch_context, buffer->data, buffer->size, buffer->from);
    totals->bytes_read += buffer->size;
    hand_over(pump, buffer);
    progress_advance(totals->bytes_read, totals->expected);
    return 0;
}

static int await_read(struct pump *pump, const struct region *from)
{
    struct io_event event;
    int count = io_getevents(pump->reads, 1, 1, &event, NULL);
    if (count == -EINTR || count == 0)
        return 0;
    errno = -count;
    if (count < 0)
        return fail_errno("cannot wait for %s", from->medium->path);
    struct buffer *buffer = event.data;
    pump->reads_in_flight--;
    pump->bytes_in_flight -= buffer->size;
    return complete_read(pump, from, buffer, event.res == buffer->size);
}

static int start_read(struct pump *pump, const struct region *from, uint64_t offset, size_t size, uint64_t to)
{
    while (pump->reads_in_flight == READS_IN_FLIGHT || pump->bytes_in_flight + size > BYTES_IN_FLIGHT)
        TRY(await_read(pump, from));
    struct buffer *buffer = NULL;
    TRY(take_spare(pump, size, to + offset, &buffer));
    buffer->from = offset;
    struct iocb *request = &buffer->request;
    io_prep_pread(request, from->medium->fd, buffer->data, size, (long long)from->start + (long long)offset);
    request->data = buffer;
    if (!pump->reads || io_submit(pump->reads, 1, &request) != 1)
        return complete_read(pump, from, buffer, false);
    pump->reads_in_flight++;
    pump->bytes_in_flight += size;
    return 0;
}

int pump_copy(struct pump *pump, const struct region *from, uint64_t to, struct extents *ranges)
{
    return pump_copy_watched(pump, from, to, ranges, NULL, NULL);
}

int pump_copy_watched(struct pump *pump, const struct region *from, uint64_t to, struct extents *ranges,
                      pump_watcher *watch, void *context)
{
    pump->watch = watch;
    pump->watch_context = context;
    extents_tidy(ranges);
    FOR_EACH (range, ranges)
        for (uint64_t offset = range->start; offset < range->end; offset += CHUNK)
            TRY(start_read(pump, from, offset, (size_t)min_u64(CHUNK, range->end - offset), to));
    while (pump->reads_in_flight)
        TRY(await_read(pump, from));
    return 0;
}

int pump_put(struct pump *pump, const void *data, size_t size, uint64_t to)
{
    for (size_t done = 0; done < size; done += CHUNK) {
        struct buffer *buffer = NULL;
        TRY(take_spare(pump, (size_t)min_u64(CHUNK, size - done), to + done, &buffer));
        memcpy(buffer->data, (const char *)data + done, buffer->size);
        hand_over(pump, buffer);
    }
    return 0;
}

void pump_zero(struct pump *pump, uint64_t to, struct extents *ranges)
{
    LOCKED(pump);
    FOR_EACH (range, ranges)
        extents_add(&pump->to_zero, to + range->start, range->end - range->start);
    extents_tidy(&pump->to_zero);
}

int pump_drain(struct pump *pump)
{
    LOCKED(pump);
    pump->draining = true;
    pthread_cond_broadcast(&pump->changed);
    while (pump->status == 0 && !(all_is_written(pump) && !pump->unverified.count && !pump->verifying))
        pthread_cond_wait(&pump->changed, &pump->lock);
    pump->draining = false;
    return threads_outcome(pump);
}
