#include "bootshift/disk/overlay.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK ((size_t)REDO_BLOCK)
#define STEP 256         /* blocks that are handled at once */
#define LONGEST_RUN 1024 /* of slots */
#define CACHED 1024      /* slots */
#define NOWHERE UINT64_MAX

/* Slots are numbered in the order in which they were taken. All places count in blocks. */
struct slot {
    uint64_t place; /* whose data it holds; NOWHERE if none */
    uint64_t hash;
};

/* Slots that lie side by side in the base. Each run lies before the one that was taken before it. */
struct run {
    uint64_t start;
    uint32_t first, count;
};

struct overlay {
    const struct medium *base, *store;
    uint64_t size, most_slots;
    struct extents free, dropped;

    struct {
        struct slot *items;
        size_t count;
    } slots;
    uint32_t *table; /* by place: a slot's number plus one */
    size_t table_size;

    /* For slots in the base. */
    struct {
        struct run *items;
        size_t count;
    } runs;
    uint8_t *wanted;     /* a bit for each free block that has been read or written, and so can be no slot */
    uint64_t unused_end; /* no run has been taken before this block */

    /* By place: checkers read again what was just written. The sealed log is read back from the disk. */
    uint8_t *cache;
    uint64_t cached_places[CACHED];

    uint8_t *buffer, *moved;
    bool is_broken;
};

static void take_whole_blocks(struct extents *bytes, uint64_t size, struct extents *blocks)
{
    if (!bytes)
        return;
    extents_tidy(bytes);
    FOR_EACH (range, bytes) {
        uint64_t start = round_up(range->start, BLOCK) / BLOCK, end = min_u64(range->end, size) / BLOCK;
        if (start < end)
            extents_add(blocks, start, end - start);
    }
}

struct overlay *overlay_new(const struct overlay_options *options)
{
    struct overlay *overlay = xalloc(sizeof(*overlay));
    *overlay = (struct overlay){.base = options->base,
                                .store = options->store ? options->store : options->base,
                                .size = options->size,
                                .most_slots = options->limit / BLOCK,
                                .table_size = 1024,
                                .table = xalloc(1024 * sizeof(uint32_t)),
                                .unused_end = options->base->size / BLOCK,
                                .buffer = xalloc_aligned(STEP * BLOCK),
                                .moved = xalloc_aligned(STEP * BLOCK)};
    overlay->cache = xalloc(CACHED * BLOCK);
    for (size_t i = 0; i < CACHED; i++)
        overlay->cached_places[i] = NOWHERE;
    take_whole_blocks(options->free, options->base->size, &overlay->free);
    take_whole_blocks(options->dropped, options->base->size, &overlay->dropped);
    if (!options->store)
        overlay->wanted = xalloc((size_t)(overlay->unused_end / 8 + 1));
    return overlay;
}

void overlay_free(struct overlay **freed)
{
    struct overlay *overlay = *freed;
    if (!overlay)
        return;
    extents_free(&overlay->free);
    extents_free(&overlay->dropped);
    free(overlay->slots.items);
    free(overlay->table);
    free(overlay->runs.items);
    free(overlay->wanted);
    free(overlay->cache);
    free(overlay->buffer);
    free(overlay->moved);
    free_pointer(freed);
}

/* The cell that names the place's slot, or the empty one that would. */
static uint32_t *cell_of(const struct overlay *overlay, uint64_t place)
{
    for (size_t i = (size_t)(place * UINT64_C(0x9e3779b97f4a7c15) >> 36);; i++) {
        uint32_t *cell = &overlay->table[i & (overlay->table_size - 1)];
        if (!*cell || overlay->slots.items[*cell - 1].place == place)
            return cell;
    }
}

static void grow_table(struct overlay *overlay)
{
    free(overlay->table);
    overlay->table_size *= 2;
    overlay->table = xalloc(overlay->table_size * sizeof(uint32_t));
    for (uint32_t number = 0; number < overlay->slots.count; number++)
        if (overlay->slots.items[number].place != NOWHERE)
            *cell_of(overlay, overlay->slots.items[number].place) = number + 1;
}

static bool is_wanted(const struct overlay *overlay, uint64_t block)
{
    return overlay->wanted && overlay->wanted[block / 8] >> block % 8 & 1;
}

static uint64_t position_of(const struct overlay *overlay, uint32_t number)
{
    if (!overlay->wanted)
        return number;
    size_t low = 0, high = overlay->runs.count - 1;
    while (low < high) {
        size_t middle = (low + high + 1) / 2;
        if (overlay->runs.items[middle].first <= number)
            low = middle;
        else
            high = middle - 1;
    }
    return overlay->runs.items[low].start + (number - overlay->runs.items[low].first);
}

/* The slot in use that lies at that block of the base, or NULL. */
static const struct slot *slot_at(const struct overlay *overlay, uint64_t block)
{
    size_t low = 0, high = overlay->runs.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (overlay->runs.items[middle].start > block)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == overlay->runs.count ||
        block - overlay->runs.items[low].start >= overlay->runs.items[low].count)
        return NULL;
    size_t number = overlay->runs.items[low].first + (size_t)(block - overlay->runs.items[low].start);
    return number < overlay->slots.count && overlay->slots.items[number].place != NOWHERE
               ? &overlay->slots.items[number]
               : NULL;
}

/* From the end of the free blocks, which filesystems use last. */
static bool take_run(struct overlay *overlay)
{
    size_t next = extents_first_past(&overlay->free, overlay->unused_end);
    for (size_t i = next < overlay->free.count ? next + 1 : next; i-- > 0;) {
        const struct extent *range = &overlay->free.items[i];
        uint64_t end = min_u64(range->end, overlay->unused_end);
        while (end > range->start && is_wanted(overlay, end - 1))
            end--;
        uint64_t start = end;
        while (start > range->start && end - start < LONGEST_RUN && !is_wanted(overlay, start - 1))
            start--;
        overlay->unused_end = start;
        if (start < end) {
            *LIST_APPEND(&overlay->runs) =
                (struct run){start, (uint32_t)overlay->slots.count, (uint32_t)(end - start)};
            return true;
        }
    }
    return false;
}

/* Returns the number of a new slot, which holds nothing yet. */
static int take_slot(struct overlay *overlay)
{
    for (;;) {
        uint32_t number = (uint32_t)overlay->slots.count;
        const struct run *last = overlay->runs.count ? &overlay->runs.items[overlay->runs.count - 1] : NULL;
        if (number >= overlay->most_slots)
            return refuse("more than %s of %s would be overwritten",
                          format_size(overlay->most_slots * BLOCK).text, overlay->base->path);
        if (overlay->wanted && (!last || number == last->first + last->count) && !take_run(overlay))
            return refuse("%s has no room for the new data beside the old", overlay->base->path);
        if (number >= overlay->table_size / 2)
            grow_table(overlay);
        LIST_APPEND(&overlay->slots)->place = NOWHERE;
        if (!is_wanted(overlay, position_of(overlay, number)))
            return (int)number;
    }
}

/* Where one block is read or written. Without a medium it is skipped. */
struct address {
    const struct medium *medium;
    uint64_t block;
};

static int transfer(const struct address *addresses, size_t count, uint8_t *data, bool writes)
{
    for (size_t first = 0, end = 1; first < count; first = end++) {
        const struct medium *medium = addresses[first].medium;
        while (end < count && addresses[end].medium == medium &&
               addresses[end].block == addresses[end - 1].block + 1)
            end++;
        if (!medium)
            continue;
        uint64_t offset = addresses[first].block * BLOCK;
        size_t size = (end - first) * BLOCK;
        size_t held = offset < medium->size ? (size_t)min_u64(size, medium->size - offset) : 0;
        if (writes && medium_write(medium, data + first * BLOCK, size, offset) < 0)
            return medium->is_image && (errno == ENOSPC || errno == EDQUOT) ? ERROR_REFUSED : ERROR_FAILED;
        if (!writes && held)
            TRY(medium_read(medium, data + first * BLOCK, held, offset));
        if (!writes)
            memset(data + first * BLOCK + held, 0, size - held);
    }
    return 0;
}

static int assign_slot(struct overlay *overlay, struct slot content, struct address *out)
{
    uint32_t held = *cell_of(overlay, content.place);
    bool may_stay = held && !is_wanted(overlay, position_of(overlay, held - 1));
    uint32_t number = may_stay ? held - 1 : (uint32_t)TRY(take_slot(overlay));
    *cell_of(overlay, content.place) = number + 1;
    if (held)
        overlay->slots.items[held - 1].place = NOWHERE;
    overlay->slots.items[number] = content;
    *out = (struct address){overlay->store, position_of(overlay, number)};
    return 0;
}

/* Keeps slots out of these blocks. A read counts too: who finds the right data there will not write it. */
static int vacate(struct overlay *overlay, uint64_t first, size_t count)
{
    struct address from[STEP], to[STEP];
    struct slot contents[STEP];
    size_t moves = 0;
    for (uint64_t block = first; overlay->wanted && block < first + count; block++) {
        if (!extents_touch(&overlay->free, block, 1))
            continue;
        overlay->wanted[block / 8] |= (uint8_t)(1U << block % 8);
        const struct slot *slot = slot_at(overlay, block);
        if (slot) {
            contents[moves] = *slot;
            from[moves++] = (struct address){overlay->base, block};
        }
    }
    if (!moves)
        return 0;
    overlay->is_broken = true;
    TRY(transfer(from, moves, overlay->moved, false));
    for (size_t i = 0; i < moves; i++)
        TRY(assign_slot(overlay, contents[i], &to[i]));
    TRY(transfer(to, moves, overlay->moved, true));
    overlay->is_broken = false;
    return 0;
}

/* The base is read in one piece, even where some of it is then replaced. */
static int read_blocks(struct overlay *overlay, uint8_t *data, uint64_t first, size_t count)
{
    struct address from[STEP];
    size_t start = 0, end = count;
    while (start < end && *cell_of(overlay, first + start))
        start++;
    while (start < end && *cell_of(overlay, first + end - 1))
        end--;
    for (size_t i = start; i < end; i++)
        from[i] = (struct address){overlay->base, first + i};
    if (start < end)
        TRY(transfer(from + start, end - start, data + start * BLOCK, false));
    for (size_t i = 0; i < count; i++) {
        uint32_t held = *cell_of(overlay, first + i);
        size_t line = (size_t)((first + i) % CACHED);
        bool is_cached = overlay->cached_places[line] == first + i;
        if (is_cached)
            memcpy(data + i * BLOCK, overlay->cache + line * BLOCK, BLOCK);
        from[i] = held && !is_cached ? (struct address){overlay->store, position_of(overlay, held - 1)}
                                     : (struct address){NULL, i};
    }
    return transfer(from, count, data, false);
}

static int write_blocks(struct overlay *overlay, uint8_t *data, uint64_t first, size_t count)
{
    struct address to[STEP];
    for (size_t i = 0; i < count; i++) {
        size_t line = (size_t)((first + i) % CACHED);
        if (extents_touch(&overlay->dropped, first + i, 1)) {
            to[i] = (struct address){NULL, first + i};
        } else if (extents_touch(&overlay->free, first + i, 1)) {
            to[i] = (struct address){overlay->base, first + i};
        } else {
            TRY(assign_slot(overlay, (struct slot){first + i, redo_hash(data + i * BLOCK)}, &to[i]));
            overlay->cached_places[line] = first + i;
            memcpy(overlay->cache + line * BLOCK, data + i * BLOCK, BLOCK);
        }
    }
    return transfer(to, count, data, true);
}

/* Reads into `out`, or writes from `in`. */
static int access_bytes(struct overlay *overlay, uint8_t *out, const uint8_t *in, size_t size,
                        uint64_t offset)
{
    if (offset > overlay->size || size > overlay->size - offset)
        return fail("byte %llu is past the end of %s", (unsigned long long)offset + size,
                    overlay->base->path);
    for (size_t done = 0, part; done < size; done += part) {
        uint64_t first = (offset + done) / BLOCK;
        size_t lead = (size_t)((offset + done) % BLOCK);
        part = (size_t)min_u64(size - done, STEP * BLOCK - lead);
        size_t count = (lead + part + BLOCK - 1) / BLOCK;
        TRY(vacate(overlay, first, count));
        if (out) {
            TRY(read_blocks(overlay, overlay->buffer, first, count));
            memcpy(out + done, overlay->buffer + lead, part);
            continue;
        }
        if (lead)
            TRY(read_blocks(overlay, overlay->buffer, first, 1));
        if ((lead + part) % BLOCK && (count > 1 || !lead))
            TRY(read_blocks(overlay, overlay->buffer + (count - 1) * BLOCK, first + count - 1, 1));
        memcpy(overlay->buffer + lead, in + done, part);
        TRY(write_blocks(overlay, overlay->buffer, first, count));
    }
    return 0;
}

int overlay_read(struct overlay *overlay, void *data, size_t size, uint64_t offset)
{
    return access_bytes(overlay, data, NULL, size, offset);
}

int overlay_write(struct overlay *overlay, const void *data, size_t size, uint64_t offset)
{
    int status = access_bytes(overlay, NULL, data, size, offset);
    overlay->is_broken |= status < 0;
    return status;
}

bool overlay_is_broken(const struct overlay *overlay)
{
    return overlay->is_broken;
}

static int compare_places(const void *a, const void *b, void *slots)
{
    const struct slot *items = slots;
    uint64_t first = items[*(const uint32_t *)a].place, second = items[*(const uint32_t *)b].place;
    return (first > second) - (first < second);
}

static int write_index_block(struct overlay *overlay, struct redo_link *out)
{
    uint32_t number = (uint32_t)TRY(take_slot(overlay));
    *out = (struct redo_link){position_of(overlay, number), redo_hash(overlay->buffer)};
    return medium_write(overlay->store, overlay->buffer, BLOCK, out->slot * BLOCK);
}

int overlay_seal(struct overlay *overlay, int64_t instant, struct redo_link *out)
{
    struct redo_head head = {.disk_size = overlay->size, .instant = instant};
    TRY(overlay_read(overlay, head.first_sector, sizeof(head.first_sector), overlay->base->mark_place));
    AUTO_FREE uint32_t *order = xalloc((overlay->slots.count + 1) * sizeof(uint32_t));
    size_t left = 0;
    for (uint32_t number = 0; number < overlay->slots.count; number++)
        if (overlay->slots.items[number].place != NOWHERE)
            order[left++] = number;
    qsort_r(order, left, sizeof(*order), compare_places, overlay->slots.items);
    head.entry_count = left;
    /* From the last to the first, since each block holds the hash of the next. */
    while (left) {
        struct redo_entry entries[REDO_ENTRIES_A_BLOCK];
        size_t count = (size_t)min_u64(left, REDO_ENTRIES_A_BLOCK);
        left -= count;
        for (size_t i = 0; i < count; i++) {
            const struct slot *slot = &overlay->slots.items[order[left + i]];
            entries[i] = (struct redo_entry){slot->place, position_of(overlay, order[left + i]), slot->hash};
        }
        redo_format_entries(entries, count, head.first, overlay->buffer);
        TRY(write_index_block(overlay, &head.first));
    }
    redo_format_head(&head, overlay->buffer);
    TRY(write_index_block(overlay, out));
    TRY(medium_flush(overlay->store));
    return overlay->store == overlay->base ? 0 : medium_flush(overlay->base);
}
