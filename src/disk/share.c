#include "bootshift/disk/share.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "bootshift/base/error.h"
#include "bootshift/base/memory.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/signatures.h"
#include "bootshift/disk/unfinished.h"

#define UUID_LENGTH 36
#define STEM_LENGTH 24 /* up to its last dash */

/* Drives in use depend on these exact formulas. */
static uint64_t hash_of(const char *id, const char *uuid, unsigned index)
{
    AUTO_FREE char *input = xformat("beside %s %.*s", id, STEM_LENGTH, uuid);
    return XXH64(input, strlen(input), index);
}

static void set_ending(char *uuid, uint64_t hash)
{
    snprintf(uuid + STEM_LENGTH, UUID_LENGTH - STEM_LENGTH + 1, "%012" PRIx64, hash >> 16);
}

void share_name_root(const char *disk_id, struct fs_identity *root)
{
    set_ending(root->uuid, hash_of(disk_id, root->uuid, 0));
}

void share_name_other(const char *root_uuid, unsigned index, bool is_short, struct fs_identity *other)
{
    uint64_t hash = hash_of("", root_uuid, index);
    if (is_short)
        snprintf(other->uuid, sizeof(other->uuid), "%04X-%04X", (unsigned)(hash >> 16) & 0xffff,
                 ((unsigned)hash & 0xffff) | 1);
    else
        snprintf(other->uuid, sizeof(other->uuid), "%08" PRIx32 "%.28s", (uint32_t)hash, root_uuid + 8);
}

static bool is_of_root(const struct table *table, const char *uuid)
{
    struct fs_identity expected;
    COPY_STRING(expected.uuid, uuid);
    share_name_root(table->id, &expected);
    return strlen(uuid) == UUID_LENGTH && streq(uuid, expected.uuid);
}

static bool is_of_other(const char *root_uuid, const char *uuid)
{
    for (unsigned index = 1; index < SHARE_LIMIT; index++) {
        struct fs_identity expected;
        share_name_other(root_uuid, index, strlen(uuid) != UUID_LENGTH, &expected);
        if (streq(uuid, expected.uuid))
            return true;
    }
    return false;
}

static void add_range(struct fence *fence, const struct partition *partition)
{
    if (fence->count < FENCE_LIMIT)
        fence->items[fence->count++] = (struct extent){partition->start, partition->start + partition->size};
}

void share_divide(struct table *table, const struct fence *own)
{
    AUTO_FREE struct table *whole = table_joined(table);
    size_t filled = 0;
    for (int takes_own = 1; takes_own >= 0; takes_own--) {
        table->count = filled;
        FOR_EACH (partition, whole) {
            bool is_own = false;
            FOR_EACH (range, own)
                is_own |=
                    range->start == partition->start && range->end == partition->start + partition->size;
            if (is_own == takes_own)
                table->items[filled++] = *partition;
        }
    }
    table->kept_count = filled - table->count;
    table->is_shared = true;
}

void share_recall(struct table *table, unsigned root, const char *root_uuid)
{
    struct fence own = {0};
    if (table->is_shared || !is_of_root(table, root_uuid))
        return;
    FOR_EACH (partition, table)
        if (own.count < SHARE_LIMIT &&
            (partition->number == root || is_of_other(root_uuid, partition->fs.uuid)))
            add_range(&own, partition);
    share_divide(table, &own);
}

void share_recognise(const struct medium *medium, struct table *table)
{
    FOR_EACH (partition, table) {
        struct unfinished mark;
        bool is_marked = !*partition->fs.type && unfinished_read_inside(medium, partition, &mark);
        struct partition root = *partition; /* the table is about to be reordered */
        share_recall(table, root.number, is_marked ? mark.root_uuid : root.fs.uuid);
        if (table->is_shared)
            return;
    }
}

int table_read(const struct medium *medium, struct table *out)
{
    TRY(table_read_whole(medium, out));
    share_recognise(medium, out);
    return 0;
}

const struct partition *share_root(const struct table *table)
{
    FOR_EACH (partition, table)
        if (is_of_root(table, partition->fs.uuid))
            return partition;
    return NULL;
}

void share_fence(struct medium *medium, const struct table *table)
{
    medium->fence.is_up = true;
    FOR_EACH (partition, table)
        add_range(&medium->fence, partition);
}

/* The sector by which the root's filesystem is recognised. */
static int find_mark_place(struct medium *medium, const struct table *table)
{
    AUTO(signatures_free) struct signatures found = {0};
    const struct partition *root = share_root(table);
    struct unfinished mark;
    if (TRY(unfinished_read(medium, &mark)))
        medium->mark_place = mark.place;
    else if (root)
        TRY(signatures_find_in(medium, root->start, root->size, &found));
    FOR_EACH (signature, &found)
        if (root && unfinished_may_lie_at(round_down(signature->offset - root->start, 512)))
            medium->mark_place = round_down(signature->offset, 512);
    return 0;
}

int share_enter(struct medium *medium, struct table *out)
{
    TRY(table_read(medium, out));
    if (!out->kept_count)
        return 0;
    share_fence(medium, out);
    return find_mark_place(medium, out);
}
