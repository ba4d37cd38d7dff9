#include "disk/packed/restarts.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"

#include <stdlib.h>
#include <string.h>

#define CHUNK ((size_t)(256 * KIB))
#define RECENT 32 /* chunks */
#define NOWHERE UINT64_MAX

/* Work is counted in bytes put out, and a byte taken in counts as several of those. */
#define LEAST_SPACING (4 * MIB)
#define QUICK_SPACING (16 * MIB)
#define TOLERABLE_SPACING (512 * MIB)
#define TOLERABLE_SHARE 16 /* of the whole file's */
#define SAVING_COST 32     /* so that saving a state takes a small part of the time between two */

struct point {
    uint64_t chunk, position;
    struct text state;
};

struct filled_chunk {
    uint64_t chunk, hash;
};

struct restarts {
    struct stream stream;
    uint64_t next_chunk; /* that the stream would give */
    uint64_t spacing, saved_bytes;
    struct {
        struct point *items;
        size_t count;
    } points;
    /* Those that are not all zeros. The file's own checksum comes too late for a reader who stops early. */
    struct {
        struct filled_chunk *items;
        size_t count;
    } filled;
    uint8_t *recent;
    struct {
        uint64_t chunk;
        bool is_checked;
    } held[RECENT];
};

static uint64_t work_until(const struct restarts *restarts, uint64_t chunk, uint64_t position)
{
    static const unsigned weights[] = {[CODEC_GZIP] = 12, [CODEC_XZ] = 32, [CODEC_ZSTD] = 4};
    return chunk * CHUNK + position * weights[restarts->stream.file->format];
}

static uint64_t work_before(const struct restarts *restarts, const struct point *point)
{
    return work_until(restarts, point->chunk, point->position);
}

static uint64_t work_so_far(const struct restarts *restarts)
{
    return work_until(restarts, restarts->next_chunk, stream_position(&restarts->stream));
}

/* Drops every other one, but never the first. */
static void thin_out(struct restarts *restarts)
{
    size_t kept = 0;
    for (size_t i = 0; i < restarts->points.count; i++) {
        struct point *point = &restarts->points.items[i];
        if (i % 2 == 0) {
            restarts->points.items[kept++] = *point;
            continue;
        }
        restarts->saved_bytes -= point->state.size;
        text_free(&point->state);
    }
    restarts->points.count = kept;
    restarts->spacing = min_u64(2 * restarts->spacing, UINT64_MAX / 4);
}

static int save_point(struct restarts *restarts)
{
    struct point *point = LIST_APPEND(&restarts->points);
    *point = (struct point){.chunk = restarts->next_chunk, .position = stream_position(&restarts->stream)};
    TRY(codec_save(restarts->stream.codec, &point->state));
    restarts->saved_bytes += point->state.size;
    while (restarts->saved_bytes > restarts->stream.file->memory && restarts->points.count > 1)
        thin_out(restarts);
    return 0;
}

static bool is_time_to_save(struct restarts *restarts)
{
    uint64_t state_size = codec_memory(restarts->stream.codec);
    const struct point *last = &restarts->points.items[restarts->points.count - 1];
    restarts->spacing = max_u64(restarts->spacing, min_u64(SAVING_COST * state_size, TOLERABLE_SPACING / 2));
    return state_size <= restarts->stream.file->memory / 2 &&
           work_so_far(restarts) - work_before(restarts, last) >= restarts->spacing;
}

static uint8_t *place_of(const struct restarts *restarts, uint64_t chunk)
{
    return restarts->recent + chunk % RECENT * CHUNK;
}

/* Returns the chunk's size. A short one is filled up with zeros. */
static int unpack_next(struct restarts *restarts)
{
    uint64_t chunk = restarts->next_chunk;
    uint8_t *data = place_of(restarts, chunk);
    restarts->held[chunk % RECENT].chunk = restarts->next_chunk = NOWHERE;
    int size = TRY(stream_read(&restarts->stream, data, CHUNK));
    memset(data + size, 0, CHUNK - (size_t)size);
    restarts->held[chunk % RECENT].chunk = chunk;
    restarts->held[chunk % RECENT].is_checked = false;
    restarts->next_chunk = chunk + 1;
    return size;
}

static void judge_seeking(const struct restarts *restarts, struct packed_facts *facts)
{
    uint64_t whole = work_so_far(restarts), end = whole, longest = 0;
    for (size_t i = restarts->points.count; i-- > 0;) {
        uint64_t start = work_before(restarts, &restarts->points.items[i]);
        longest = max_u64(longest, end - start);
        end = start;
    }
    facts->seeks_slowly = longest > QUICK_SPACING;
    facts->cannot_seek = longest > max_u64(TOLERABLE_SPACING, whole / TOLERABLE_SHARE);
}

int restarts_open(const struct packed_file *file, XXH3_state_t *hash, struct restarts **out,
                  struct packed_facts *facts)
{
    struct restarts *restarts = *out = xalloc(sizeof(*restarts));
    restarts->recent = xalloc(RECENT * CHUNK);
    restarts->spacing = LEAST_SPACING;
    for (size_t i = 0; i < RECENT; i++)
        restarts->held[i].chunk = NOWHERE;
    TRY(stream_open(file, &restarts->stream));
    TRY(save_point(restarts));
    while (!restarts->stream.has_ended) {
        if (is_time_to_save(restarts))
            TRY(save_point(restarts));
        uint64_t chunk = restarts->next_chunk;
        const uint8_t *data = place_of(restarts, chunk);
        size_t size = (size_t)TRY(unpack_next(restarts));
        facts->size += size;
        TRY(packed_check_size(facts->size));
        if (hash)
            XXH3_64bits_update(hash, data, size);
        if (!is_all_zero(data, CHUNK))
            *LIST_APPEND(&restarts->filled) = (struct filled_chunk){chunk, XXH3_64bits(data, CHUNK)};
        progress_advance(stream_position(&restarts->stream), file->size);
    }
    facts->data = (uint64_t)restarts->filled.count * CHUNK;
    judge_seeking(restarts, facts);
    return 0;
}

static int compare_chunks(const void *wanted, const void *filled)
{
    uint64_t a = *(const uint64_t *)wanted, b = ((const struct filled_chunk *)filled)->chunk;
    return (a > b) - (a < b);
}

static int unpack_until(struct restarts *restarts, uint64_t chunk)
{
    const struct point *nearest = &restarts->points.items[restarts->points.count - 1];
    while (nearest->chunk > chunk)
        nearest--;
    if (restarts->next_chunk > chunk || restarts->next_chunk < nearest->chunk) {
        restarts->next_chunk = NOWHERE;
        TRY(stream_restore(&restarts->stream, nearest->position, &nearest->state));
        restarts->next_chunk = nearest->chunk;
    }
    while (restarts->next_chunk <= chunk)
        TRY(unpack_next(restarts));
    return 0;
}

static int make_recent(struct restarts *restarts, const struct filled_chunk *wanted)
{
    size_t place = (size_t)(wanted->chunk % RECENT);
    if (restarts->held[place].chunk != wanted->chunk)
        TRY(unpack_until(restarts, wanted->chunk));
    if (!restarts->held[place].is_checked &&
        XXH3_64bits(place_of(restarts, wanted->chunk), CHUNK) != wanted->hash) {
        restarts->held[place].chunk = restarts->next_chunk = NOWHERE;
        return fault("it has changed since it was checked");
    }
    restarts->held[place].is_checked = true;
    return 0;
}

int restarts_read(struct restarts *restarts, uint8_t *data, size_t size, uint64_t offset)
{
    for (size_t done = 0, part; done < size; done += part) {
        uint64_t chunk = (offset + done) / CHUNK;
        size_t lead = (size_t)((offset + done) % CHUNK);
        const struct filled_chunk *filled =
            restarts->filled.count ? bsearch(&chunk, restarts->filled.items, restarts->filled.count,
                                             sizeof(*filled), compare_chunks)
                                   : NULL;
        part = (size_t)min_u64(size - done, CHUNK - lead);
        if (!filled) {
            memset(data + done, 0, part);
            continue;
        }
        TRY(make_recent(restarts, filled));
        memcpy(data + done, place_of(restarts, chunk) + lead, part);
    }
    return 0;
}

void restarts_close(struct restarts **closed)
{
    struct restarts *restarts = *closed;
    if (!restarts)
        return;
    stream_close(&restarts->stream);
    FOR_EACH (point, &restarts->points)
        text_free(&point->state);
    free(restarts->points.items);
    free(restarts->filled.items);
    free(restarts->recent);
    free_pointer(closed);
}
