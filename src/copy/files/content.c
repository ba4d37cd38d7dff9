/* Bringing one file's content up to date, reading and writing as little as can be proved enough. */
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "copy/files/attributes.h"
#include "copy/files/layout.h"
#include "copy/files/swap_file.h"
#include "copy/files/sync.h"
#include "copy/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define BUFFER ((size_t)MIB)
#define PAGE 4096
#define USUAL_HASH_COUNT 65536
#define HASH_LIMIT (4 * USUAL_HASH_COUNT)

struct content {
    struct sync *sync;
    struct node *node;
    struct handle source;
    int fd;
    const struct stat *found;
    uint64_t size;
    struct layout layout;
    struct extents data;
    struct large_file *large; /* NULL for a small one */
    int copy;                 /* for comparing; -1 where there is nothing to compare with */
    struct extents lost;      /* what could not be read */
};

static void content_free(struct content *content)
{
    layout_free(&content->layout);
    extents_free(&content->data);
    extents_free(&content->lost);
    close_descriptor(&content->copy);
}

static int send_ranges(struct content *content, enum change_kind kind, struct extents *ranges)
{
    extents_tidy(ranges);
    FOR_EACH (range, ranges)
        TRY(send_change(content->sync, content->node, kind, range->start, range->end - range->start, NULL,
                        0));
    return 0;
}

static int send_data(struct sync *sync, struct node *node, uint64_t offset, const char *data, size_t size)
{
    sync->copy->totals->bytes_written += size;
    return send_change(sync, node, CHANGE_WRITE, offset, 0, data, size);
}

static void count_read(const struct sync *sync, uint64_t size)
{
    struct copy_totals *totals = sync->copy->totals;
    totals->bytes_read += size;
    progress_advance(totals->bytes_read, totals->expected);
}

/* What a file has lost since it was examined reads as zeros: the next round sees that it changed. */
static int read_source(struct content *content, char *buffer, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(content->fd, buffer + done, size - done, (off_t)(offset + done));
        if (got < 0)
            got =
                pread(content->fd, buffer + done, (size_t)min_u64(PAGE, size - done), (off_t)(offset + done));
        if (got < 0) {
            TRY(source_trouble(content->sync, content->source.id));
            posix_fadvise(content->fd, 0, 0, POSIX_FADV_RANDOM);
            extents_add(&content->lost, offset + done, min_u64(PAGE, size - done));
        }
        if (got <= 0) {
            got = (ssize_t)(got ? min_u64(PAGE, size - done) : size - done);
            memset(buffer + done, 0, (size_t)got);
        }
        done += (size_t)got;
    }
    count_read(content->sync, size);
    return 0;
}

/* Adds the pages of `range` in which the copy differs. `data` begins at `start`. */
static void compare_with_copy(const struct content *content, const char *data, uint64_t start,
                              const struct extent *range, struct extents *differing)
{
    char *present = content->sync->buffers + BUFFER;
    ssize_t got = pread(content->copy, present, (size_t)(range->end - range->start), (off_t)range->start);
    for (uint64_t at = range->start; at < range->end; at += PAGE) {
        size_t size = (size_t)min_u64(PAGE, range->end - at);
        if (got < (ssize_t)(at - range->start + size) ||
            memcmp(data + (at - start), present + (at - range->start), size) != 0)
            extents_add(differing, at, size);
    }
}

/* What was a hole when the file was examined is not sent, though it may have been written to since. A hash
 * that included those bytes would make the next round believe that the copy has them. */
static void blank_holes(struct content *content, char *data, uint64_t start, size_t size)
{
    uint64_t at = start, end = start + size;
    for (size_t i = extents_first_past(&content->data, start); at < end; i++) {
        struct extent next = i < content->data.count ? content->data.items[i] : (struct extent){end, end};
        if (next.start > at)
            memset(data + (at - start), 0, (size_t)(min_u64(next.start, end) - at));
        at = next.end;
    }
}

/* From a chunk's start, and at most a buffer. */
static int copy_range(struct content *content, uint64_t start, size_t size)
{
    AUTO(extents_free) struct extents differing = {0};
    AUTO(extents_free) struct extents unknown = {0};
    struct large_file *large = content->large;
    char *data = content->sync->buffers;
    uint64_t chunk = large ? large->chunk : BUFFER;
    TRY(interrupt_check());
    TRY(read_source(content, data, size, start));
    blank_holes(content, data, start, size);
    for (uint64_t at = start; at < start + size; at += chunk) {
        size_t length = (size_t)min_u64(chunk, start + size - at);
        uint64_t before = 0, hash = 1;
        if (large && at / chunk < large->hash_count) {
            before = large->hashes[at / chunk];
            hash = hash_data(data + (at - start), length) | 1;
            large->hashes[at / chunk] = extents_touch(&content->lost, at, length) ? 0 : hash;
        }
        if (before != hash)
            extents_add(!before && content->copy >= 0 ? &unknown : &differing, at, length);
    }
    FOR_EACH (range, &unknown)
        compare_with_copy(content, data, start, range, &differing);
    extents_subtract(&differing, &content->lost);
    FOR_EACH (range, &differing)
        for (size_t i = extents_first_past(&content->data, range->start);
             i < content->data.count && content->data.items[i].start < range->end; i++) {
            uint64_t from = max_u64(range->start, content->data.items[i].start);
            TRY(send_data(content->sync, content->node, from, data + (from - start),
                          (size_t)(min_u64(range->end, content->data.items[i].end) - from)));
        }
    return 0;
}

/* Gives an empty copy the blocks of a file that the source shares its own with. Returns 1 if they are known
 * to be equal. */
static int share_blocks(struct content *content)
{
    struct sync *sync = content->sync;
    struct manifest *manifest = &sync->manifest;
    if (!content->layout.is_shared || !content->layout.pieces.count)
        return 0;
    /* A file has the same inode in each snapshot, even once its first blocks differ. */
    const uint64_t keys[] = {
        content->layout.pieces.items[0].address,
        hash_numbers(id_inode(&sync->source, content->source.id), content->source.generation)};
    uint64_t hash = layout_hash(&content->layout, content->found);
    bool tells_content = sync->source.kind->never_overwrites && !(flags_of(content->fd) & FS_NOCOW_FL) &&
                         settled_version(sync, content->source.id, content->found);
    int is_equal = 0;
    for (size_t i = 0; i < (content->size >= 64 * KIB ? 2 : 1); i++) {
        struct sibling *sibling = lookup_get(&manifest->siblings, keys[i]);
        const struct node *other = node_find(&manifest->files, sibling->source);
        if (other && other != content->node && content->node->state & NODE_EMPTY) {
            struct stat unused;
            AUTO_CLOSE int from = handle_open(&sync->target.tree, node_handle(other), O_RDONLY);
            AUTO_CLOSE int to = TRY(target_unlock(&sync->target, node_handle(content->node), true, &unused));
            if (ioctl(to, FICLONE, from) == 0) {
                content->node->state &= ~NODE_EMPTY & 0xff;
                is_equal = tells_content && sibling->layout_hash == hash &&
                           sibling->version == other->version && other->version &&
                           !(other->state & NODE_DEFERRED);
            }
        }
        *sibling = (struct sibling){keys[i], content->source.id,
                                    tells_content ? file_version(content->found) : 0, hash};
    }
    return is_equal;
}

/* Returns whether its record says what the copy holds. */
static bool prepare_large(struct content *content)
{
    struct sync *sync = content->sync;
    if (content->size < sync->large_size) {
        large_file_forget(&sync->manifest, content->source.id);
        return false;
    }
    struct large_file *large = content->large = lookup_get(&sync->manifest.large_files, content->source.id);
    bool is_known = large->chunk;
    if (!is_known || (content->size / large->chunk >= HASH_LIMIT && large->chunk < BUFFER)) {
        large->hash_count = 0;
        for (large->chunk = sync->least_chunk;
             large->chunk < BUFFER && content->size / large->chunk > USUAL_HASH_COUNT;)
            large->chunk *= 2;
    }
    size_t count = (size_t)min_u64(HASH_LIMIT, round_up(content->size, large->chunk) / large->chunk);
    large->hashes = xrealloc(large->hashes, count * sizeof(*large->hashes));
    for (; large->hash_count < count; large->hash_count++)
        large->hashes[large->hash_count] = 0;
    large->hash_count = count;
    return is_known;
}

/* A twin that nobody has edited still lies where the source did at the time of the copy. */
static void take_layout_of_twin(struct content *content, const struct stat *copy)
{
    struct sync *sync = content->sync;
    struct layout layout = {0};
    if (sync->marks_reach_back && !(content->node->state & (NODE_NEW | NODE_SEEN)) && sync->is_block_copy &&
        handle_equal(node_handle(content->node), content->source) &&
        !extents_touch(&sync->edited, content->source.id, 1) &&
        layout_read(&sync->target.tree, content->copy, copy, &layout) == 0) {
        pieces_drop_addresses(&layout.pieces, &sync->marks);
        content->large->current = layout.pieces;
        layout.pieces = (struct pieces){0};
    }
    layout_free(&layout);
}

/* Gives an existing copy the source's size and holes. */
static int reshape(struct content *content, bool is_known)
{
    AUTO(extents_free) struct extents gone = {0};
    struct large_file *large = content->large;
    struct stat copy = {.st_size = -1};
    if (!(content->node->state & NODE_DEFERRED)) {
        content->copy = handle_open_as_fits(&content->sync->target.tree, node_handle(content->node), &copy);
        if (content->copy < 0 || (!is_known && data_ranges_read(content->copy, content->size, &gone) < 0))
            return target_failure(&content->sync->target, "read", node_handle(content->node));
        if (large && !is_known)
            take_layout_of_twin(content, &copy);
    } else if (!is_known) {
        extents_add(&gone, 0, content->size);
    }
    if (is_known)
        extents_unite(&gone, &large->data);
    extents_subtract(&gone, &content->data);
    if (large)
        FOR_EACH (range, &gone)
            for (uint64_t i = range->start / large->chunk;
                 i < large->hash_count && i * large->chunk < range->end; i++)
                large->hashes[i] = 0;
    extents_clip(&gone, 0, content->size);
    if (copy.st_size != content->found->st_size)
        TRY(send_change(content->sync, content->node, CHANGE_RESIZE, 0, content->size, NULL, 0));
    TRY(send_ranges(content, CHANGE_PUNCH, &gone));
    return send_ranges(content, CHANGE_ALLOCATE, &content->layout.reserved);
}

static int copy_data(struct content *content)
{
    AUTO(extents_free) struct extents todo = {0};
    AUTO(extents_free) struct extents current = {0};
    struct large_file *large = content->large;
    extents_unite(&todo, &content->data);
    if (large)
        pieces_in_common(&large->current, &content->layout.pieces, &current);
    extents_subtract(&todo, &current);
    extents_align(&todo, large ? large->chunk : PAGE);
    extents_clip(&todo, 0, content->size);
    posix_fadvise(content->fd, 0, 0, current.count ? POSIX_FADV_RANDOM : POSIX_FADV_SEQUENTIAL);
    FOR_EACH (range, &todo)
        for (uint64_t at = range->start; at < range->end; at += BUFFER)
            TRY(copy_range(content, at, (size_t)min_u64(BUFFER, range->end - at)));
    if (content->lost.count)
        TRY(send_change(content->sync, content->node, CHANGE_RESIZE, 0, content->size, NULL, 0));
    if (!large)
        return 0;
    extents_free(&large->data);
    extents_unite(&large->data, &content->data);
    free(large->current.items);
    large->current = (struct pieces){0};
    /* btrfs overwrites such a file in place, and no marks tell where. */
    if (!content->lost.count && !(flags_of(content->fd) & FS_NOCOW_FL)) {
        large->current = content->layout.pieces;
        content->layout.pieces = (struct pieces){0};
    }
    return 0;
}

int sync_content(struct sync *sync, struct node *node, struct handle source, int fd, const struct stat *found,
                 const char *whole)
{
    AUTO(content_free)
    struct content content = {.sync = sync,
                              .node = node,
                              .source = source,
                              .fd = fd,
                              .found = found,
                              .size = (uint64_t)found->st_size,
                              .copy = -1};
    if (node->state & NODE_EMPTY && (whole || !content.size)) {
        node->state &= ~NODE_EMPTY & 0xff;
        count_read(sync, content.size);
        return content.size ? send_data(sync, node, 0, whole, (size_t)content.size) : 0;
    }
    if (layout_read(&sync->source, fd, found, &content.layout) < 0 ||
        data_ranges_read(fd, content.size, &content.data) < 0)
        return source_trouble(sync, source.id);
    if (swap_file_is(fd, found)) {
        extents_clip(&content.data, 0, SWAP_HEADER_SIZE);
        extents_add(&content.layout.reserved, 0, content.size);
        extents_tidy(&content.layout.reserved);
    } else if (TRY(share_blocks(&content))) {
        return 0;
    }
    bool is_known = prepare_large(&content);
    if (node->state & NODE_EMPTY) {
        node->state &= ~NODE_EMPTY & 0xff;
        if (extents_size(&content.data) != content.size)
            TRY(send_change(sync, node, CHANGE_RESIZE, 0, content.size, NULL, 0));
        TRY(send_ranges(&content, CHANGE_ALLOCATE, &content.layout.reserved));
    } else {
        TRY(reshape(&content, is_known));
    }
    return copy_data(&content);
}
