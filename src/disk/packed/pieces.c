#include "disk/packed/pieces.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/resources.h"
#include "bootshift/base/task.h"
#include "bootshift/base/units.h"

#include <lzma.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#define ZSTD_SEEK_FOOTER 9
#define INDEX_LIMIT (32 * MIB)
#define LARGEST_PIECE (64 * MIB)
#define LARGEST_QUICK_PIECE (4 * MIB)
#define CACHE_SIZE (48 * MIB)
#define SLOT_LIMIT 32
#define HOLE ((size_t)(64 * KIB))
#define NO_PIECE SIZE_MAX

/* Where a piece starts. One more follows the last, and says where that ends. */
struct start {
    uint64_t packed, plain;
};

struct slot {
    const struct pieces *pieces;
    size_t piece;
    uint64_t last_use;
    uint8_t *data;
    struct task task;
};

struct pieces {
    const struct packed_file *file;
    struct start *items;
    size_t count; /* with that last one */
    uint64_t largest, clock;
    lzma_check xz_check;
    size_t workers, slot_count, last_piece;
    struct slot slots[SLOT_LIMIT];
};

static void add_piece(struct pieces *pieces, uint64_t packed, uint64_t plain)
{
    struct start last = pieces->items[pieces->count - 1];
    *LIST_APPEND(pieces) = (struct start){last.packed + packed, last.plain + plain};
    pieces->largest = max_u64(pieces->largest, max_u64(packed, plain));
}

/* Returns 1, or 0 if the file cannot have an index of that size. */
static int read_tail(const struct packed_file *file, uint64_t size, uint8_t **out)
{
    if (size > INDEX_LIMIT || size > file->size)
        return 0;
    *out = xalloc((size_t)size);
    TRY(read_exactly(file->fd, *out, (size_t)size, file->size - size, file->path));
    return 1;
}

static int read_zstd_index(struct pieces *pieces)
{
    AUTO_FREE uint8_t *footer = NULL;
    AUTO_FREE uint8_t *table = NULL;
    if (!TRY(read_tail(pieces->file, ZSTD_SEEK_FOOTER, &footer)) ||
        get_le(footer + 5, 4) != ZSTD_SEEKABLE_MAGIC)
        return 0;
    uint64_t count = get_le(footer, 4), entry = footer[4] & 0x80 ? 12 : 8;
    uint64_t size = 8 + count * entry + ZSTD_SEEK_FOOTER;
    if (!TRY(read_tail(pieces->file, size, &table)) || get_le(table, 4) != ZSTD_SEEK_TABLE_MAGIC)
        return 0;
    *LIST_APPEND(pieces) = (struct start){0};
    for (const uint8_t *at = table + 8; count--; at += entry)
        add_piece(pieces, get_le(at, 4), get_le(at + 4, 4));
    return pieces->items[pieces->count - 1].packed + size == pieces->file->size;
}

static void release_index(lzma_index **index)
{
    lzma_index_end(*index, NULL);
}

static int read_xz_index(struct pieces *pieces)
{
    const struct packed_file *file = pieces->file;
    AUTO_FREE uint8_t *footer = NULL;
    AUTO_FREE uint8_t *tail = NULL;
    AUTO(release_index) lzma_index *index = NULL;
    uint8_t header[LZMA_STREAM_HEADER_SIZE];
    lzma_stream_flags first, last;
    uint64_t memory = file->memory;
    size_t position = 0;
    if (!TRY(read_tail(file, sizeof(header), &footer)) ||
        lzma_stream_footer_decode(&last, footer) != LZMA_OK ||
        !TRY(read_tail(file, last.backward_size + sizeof(header), &tail)))
        return 0;
    TRY(read_exactly(file->fd, header, sizeof(header), 0, file->path));
    if (lzma_stream_header_decode(&first, header) != LZMA_OK ||
        lzma_stream_flags_compare(&first, &last) != LZMA_OK ||
        lzma_index_buffer_decode(&index, &memory, NULL, tail, &position, (size_t)last.backward_size) !=
            LZMA_OK ||
        lzma_index_file_size(index) != file->size)
        return 0;
    pieces->xz_check = last.check;
    *LIST_APPEND(pieces) = (struct start){.packed = sizeof(header)};
    lzma_index_iter each;
    lzma_index_iter_init(&each, index);
    while (!lzma_index_iter_next(&each, LZMA_INDEX_ITER_BLOCK))
        add_piece(pieces, each.block.total_size, each.block.uncompressed_size);
    return 1;
}

static void empty_slots(struct pieces *pieces)
{
    for (size_t i = 0; i < pieces->slot_count; i++) {
        task_release(&pieces->slots[i].task);
        free(pieces->slots[i].data);
        pieces->slots[i] = (struct slot){.pieces = pieces, .piece = NO_PIECE};
    }
    pieces->last_piece = NO_PIECE;
}

int pieces_open(const struct packed_file *file, struct pieces **out)
{
    AUTO(pieces_close) struct pieces *pieces = xalloc(sizeof(*pieces));
    pieces->file = file;
    if (file->format == CODEC_GZIP ||
        !TRY(file->format == CODEC_XZ ? read_xz_index(pieces) : read_zstd_index(pieces)))
        return 0;
    if (!pieces->largest || pieces->largest > min_u64(LARGEST_PIECE, file->memory / 3))
        return 0;
    TRY(packed_check_size(pieces_size(pieces)));
    /* A worker holds a piece packed and plain, and for xz in its dictionary too. */
    pieces->workers = (size_t)min_u64(file->memory / 3 / pieces->largest, worker_count());
    pieces->slot_count = (size_t)max_u64(
        pieces->workers + 1, min_u64(min_u64(CACHE_SIZE, file->memory / 2) / pieces->largest, SLOT_LIMIT));
    empty_slots(pieces);
    *out = pieces;
    pieces = NULL;
    return 1;
}

uint64_t pieces_size(const struct pieces *pieces)
{
    return pieces->items[pieces->count - 1].plain;
}

bool pieces_seek_slowly(const struct pieces *pieces)
{
    return pieces->largest > LARGEST_QUICK_PIECE && pieces->count - 1 > pieces->slot_count;
}

static int unpack_xz(lzma_check check, const uint8_t *in, size_t in_size, uint8_t *out, size_t out_size)
{
    lzma_filter filters[LZMA_FILTERS_MAX + 1];
    lzma_block block = {
        .check = check, .filters = filters, .header_size = lzma_block_header_size_decode(in[0])};
    size_t in_position = block.header_size, out_position = 0;
    if (block.header_size > in_size || lzma_block_header_decode(&block, NULL, in) != LZMA_OK)
        return fault("its data is corrupt");
    lzma_ret result =
        lzma_block_buffer_decode(&block, NULL, in, &in_position, in_size, out, &out_position, out_size);
    for (const lzma_filter *filter = filters; filter->id != LZMA_VLI_UNKNOWN; filter++)
        free(filter->options);
    if (result == LZMA_MEM_ERROR)
        return refuse("it needs more memory than this machine has");
    return result == LZMA_OK && in_position == in_size && out_position == out_size
               ? 0
               : fault("its data is corrupt");
}

static int unpack_piece(void *context)
{
    const struct slot *slot = context;
    const struct packed_file *file = slot->pieces->file;
    const struct start *start = &slot->pieces->items[slot->piece];
    size_t in_size = (size_t)(start[1].packed - start->packed),
           size = (size_t)(start[1].plain - start->plain);
    AUTO_FREE uint8_t *in = xalloc(in_size + 1);
    TRY(read_exactly(file->fd, in, in_size, start->packed, file->path));
    if (file->format == CODEC_XZ)
        return unpack_xz(slot->pieces->xz_check, in, in_size, slot->data, size);
    size_t result = ZSTD_decompress(slot->data, size, in, in_size);
    return result == size
               ? 0
               : fault("%s", ZSTD_isError(result) ? ZSTD_getErrorName(result) : "its index is wrong");
}

/* The slot that has the piece, or is now getting it in place of the one that was used longest ago. */
static struct slot *request(struct pieces *pieces, size_t piece)
{
    struct slot *slot = pieces->slots;
    for (size_t i = 1; i < pieces->slot_count && slot->piece != piece; i++)
        if (pieces->slots[i].piece == piece || pieces->slots[i].last_use < slot->last_use)
            slot = &pieces->slots[i];
    slot->last_use = ++pieces->clock;
    if (slot->piece == piece)
        return slot;
    task_release(&slot->task);
    slot->piece = piece;
    slot->data = slot->data ? slot->data : xalloc((size_t)pieces->largest);
    task_start(&slot->task, unpack_piece, slot);
    return slot;
}

/* The data is valid until the next call. */
static int get_piece(struct pieces *pieces, size_t piece, const uint8_t **data)
{
    struct slot *slot = request(pieces, piece);
    bool is_in_order = piece == pieces->last_piece + 1;
    size_t ahead = piece + 1;
    pieces->last_piece = piece;
    for (; is_in_order && ahead < piece + pieces->workers && ahead + 1 < pieces->count; ahead++)
        request(pieces, ahead);
    int status = task_finish(&slot->task);
    /* One more may start, now that this worker is done. */
    if (status < 0)
        slot->piece = NO_PIECE;
    else if (is_in_order && ahead + 1 < pieces->count)
        request(pieces, ahead);
    *data = slot->data;
    return status;
}

int pieces_check(struct pieces *pieces, XXH3_state_t *hash, uint64_t *data_size)
{
    for (size_t piece = 0; piece + 1 < pieces->count; piece++) {
        const struct start *start = &pieces->items[piece];
        size_t size = (size_t)(start[1].plain - start->plain);
        const uint8_t *data;
        TRY(interrupt_check());
        TRY(get_piece(pieces, piece, &data));
        if (hash)
            XXH3_64bits_update(hash, data, size);
        for (size_t at = 0; at < size; at += HOLE)
            *data_size += is_all_zero(data + at, (size_t)min_u64(HOLE, size - at)) ? 0 : HOLE;
        progress_advance(start[1].packed, pieces->items[pieces->count - 1].packed);
    }
    empty_slots(pieces);
    return 0;
}

static size_t piece_at(const struct pieces *pieces, uint64_t offset)
{
    size_t low = 0, high = pieces->count - 1;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (pieces->items[middle].plain <= offset)
            low = middle;
        else
            high = middle;
    }
    return low;
}

int pieces_read(struct pieces *pieces, uint8_t *data, size_t size, uint64_t offset)
{
    for (size_t done = 0, part; done < size; done += part) {
        size_t piece = piece_at(pieces, offset + done);
        const struct start *start = &pieces->items[piece];
        const uint8_t *plain;
        TRY(get_piece(pieces, piece, &plain));
        part = (size_t)min_u64(size - done, start[1].plain - (offset + done));
        memcpy(data + done, plain + (offset + done - start->plain), part);
    }
    return 0;
}

void pieces_close(struct pieces **closed)
{
    if (!*closed)
        return;
    empty_slots(*closed);
    free((*closed)->items);
    free_pointer(closed);
}
