#include "bootshift/disk/key_slots.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/json.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/loop.h"

#include <string.h>
#include <xxhash.h>

#define BINARY_SIZE 4096
#define METADATA_LIMIT (4 * MIB)
#define SLOT_LIMIT 32
#define FIRST_VERSION_SLOTS 8
#define FIRST_VERSION_ACTIVE 0x00ac71f3

struct slots {
    /* A slot gets a new salt whenever it is written, so its salt names its content. */
    struct slot {
        uint64_t salt, offset, size;
    } items[SLOT_LIMIT];
    size_t count;
    uint64_t metadata_size; /* of all that lies before the slots */
};

static void take_first_version(const char *binary, struct slots *out)
{
    out->metadata_size = BINARY_SIZE;
    for (size_t i = 0; i < FIRST_VERSION_SLOTS; i++) {
        const char *slot = binary + 208 + 48 * i;
        if (get_be(slot, 4) == FIRST_VERSION_ACTIVE)
            out->items[out->count++] = (struct slot){XXH64(slot + 8, 32, 0), get_be(slot + 40, 4) * 512,
                                                     get_be(binary + 108, 4) * get_be(slot + 44, 4)};
    }
}

static void take_slot(json_object *slot, struct slots *out)
{
    const char *salt = json_get_string(json_get(slot, "kdf", json_type_object), "salt");
    const char *offset = json_get_string(json_get(slot, "area", json_type_object), "offset");
    uint64_t at;
    if (salt && offset && parse_number(offset, &at) && out->count < SLOT_LIMIT)
        out->items[out->count++] =
            (struct slot){XXH64(salt, strlen(salt), 0), at,
                          json_get_number(slot, "key_size") *
                              json_get_number(json_get(slot, "af", json_type_object), "stripes")};
}

static void take_second_version(json_object *metadata, struct slots *out)
{
    json_object *digests = json_get(metadata, "digests", json_type_object);
    json_object *slots = json_get(metadata, "keyslots", json_type_object);
    if (!digests)
        return;
    json_object_object_foreach(digests, number, digest)
    {
        json_object *names = json_get(digest, "keyslots", json_type_array);
        bool opens_data = json_length(json_get(digest, "segments", json_type_array)) > 0;
        (void)number;
        for (size_t i = 0; opens_data && i < json_length(names); i++) {
            const char *name = json_object_get_string(json_object_array_get_idx(names, i));
            if (name)
                take_slot(json_get(slots, name, json_type_object), out);
        }
    }
}

static int read_slots(const struct medium *medium, const struct partition *partition, struct slots *out)
{
    char binary[BINARY_SIZE];
    *out = (struct slots){0};
    TRY(medium_read(medium, binary, sizeof(binary), partition->start));
    if (get_be(binary + 6, 2) == 1) {
        take_first_version(binary, out);
        return 0;
    }
    uint64_t size = get_be(binary + 8, 8);
    if (size <= BINARY_SIZE || size > METADATA_LIMIT)
        return 0;
    AUTO_FREE char *text = xalloc((size_t)size);
    TRY(medium_read(medium, text, (size_t)size - BINARY_SIZE, partition->start + BINARY_SIZE));
    AUTO(json_release) json_object *metadata = json_tokener_parse(text);
    out->metadata_size = 2 * size;
    take_second_version(metadata, out);
    return 0;
}

int key_slots_count(const struct medium *medium, const struct partition *partition)
{
    struct slots slots;
    TRY(read_slots(medium, partition, &slots));
    return (int)slots.count;
}

static int hash_slot(const struct medium *medium, const struct partition *partition, const struct slot *slot,
                     uint64_t *out)
{
    size_t size = (size_t)min_u64(slot->size, METADATA_LIMIT);
    AUTO_FREE char *content = xalloc(size + 1);
    TRY(medium_read(medium, content, size, partition->start + slot->offset));
    *out = XXH64(content, size, 0);
    return 0;
}

static bool share_key(const struct partition *from, const struct partition *to)
{
    return from && to && *from->luks.key_id && streq(from->luks.key_id, to->luks.key_id) &&
           !from->luks.obstacle && !to->luks.obstacle && from->luks.header_size == to->luks.header_size;
}

int key_slots_compare(const struct medium *source, const struct partition *from, const struct medium *target,
                      const struct partition *to)
{
    struct slots fresh, earlier;
    size_t shared = 0;
    if (!share_key(from, to))
        return SLOTS_UNRELATED;
    TRY(read_slots(source, from, &fresh));
    TRY(read_slots(target, to, &earlier));
    if (!fresh.count && earlier.count)
        return SLOTS_ERASED;
    FOR_EACH (slot, &fresh)
        FOR_EACH (twin, &earlier) {
            uint64_t here, there;
            if (slot->salt != twin->salt)
                continue;
            TRY(hash_slot(source, from, slot, &here));
            TRY(hash_slot(target, to, twin, &there));
            if (here != there)
                return SLOTS_CONFLICT;
            shared++;
        }
    return shared == fresh.count && shared == earlier.count ? SLOTS_SAME : SLOTS_CHANGED;
}

struct header_writer {
    const struct luks_header *header;
    const struct medium *target;
    const struct partition *to;
    const struct loop *loop;
};

/* Writes what differs, and reads it back. Past its last slot, the header in memory holds zeros. */
static int put_range(const struct header_writer *writer, uint64_t start, uint64_t end)
{
    AUTO_FREE char *wanted = xalloc_aligned(MIB);
    AUTO_FREE char *found = xalloc_aligned(MIB);
    for (uint64_t at = start; at < end; at += MIB) {
        size_t size = (size_t)min_u64(MIB, end - at);
        TRY(medium_read(&writer->header->file, wanted, size, at));
        TRY(medium_read(writer->target, found, size, writer->to->start + at));
        if (memcmp(wanted, found, size) == 0)
            continue;
        TRY(write_exactly(writer->loop->fd, wanted, size, at, writer->target->path));
        TRY(loop_flush(writer->loop));
        TRY(medium_read(writer->target, found, size, writer->to->start + at));
        if (memcmp(wanted, found, size) != 0)
            return fault("the LUKS header on partition %u of %s does not read back as it was written",
                         writer->to->number, writer->target->path);
    }
    return 0;
}

int key_slots_copy(const struct medium *source, const struct partition *from, const struct medium *target,
                   const struct partition *to)
{
    AUTO(luks_header_close) struct luks_header header = LUKS_HEADER_CLOSED;
    AUTO(loop_close) struct loop loop = LOOP_CLOSED;
    const struct header_writer writer = {&header, target, to, &loop};
    struct luks now;
    struct slots slots;
    TRY(luks_read(source, from->start, from->size, &now));
    if (now.obstacle || !streq(now.key_id, to->luks.key_id) || now.header_size != to->luks.header_size)
        return fail("the LUKS header on partition %u of %s is being changed", from->number, source->path);
    TRY(luks_header_load(source, from->start, &now, &header));
    TRY(luks_header_rename(&header, &to->luks));
    TRY(read_slots(&header.file, &(struct partition){0}, &slots));
    TRY(loop_open_unseen(target, to->start, now.header_size, true, &loop));

    /* The new slots, then what names them, and only then do the old ones go. */
    FOR_EACH (slot, &slots)
        TRY(put_range(&writer, slot->offset,
                      min_u64(slot->offset + round_up(slot->size, 512), now.header_size)));
    uint64_t second_copy = round_down(slots.metadata_size / 2, BINARY_SIZE);
    TRY(put_range(&writer, second_copy, slots.metadata_size));
    TRY(put_range(&writer, 0, second_copy));
    return put_range(&writer, slots.metadata_size, now.header_size);
}
