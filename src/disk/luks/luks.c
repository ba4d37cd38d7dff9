/* Reading a header's plain fields. Whatever involves a key is left to cryptsetup.c. */
#include "bootshift/disk/luks.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/json.h"
#include "bootshift/base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#define BINARY_SIZE 4096
#define METADATA_LIMIT (4 * MIB) /* the format's own limits */
#define HEADER_LIMIT (136 * MIB)
#define DAMAGED "has a header that is damaged, or of a kind that bootshift does not know"

static const char *const unlock_names[] = {NULL, "console", "ssh", "card"};

const char *unlock_name(enum unlock unlock)
{
    return unlock_names[unlock];
}

enum unlock unlock_parse(const char *name)
{
    for (size_t i = 1; i < COUNT_OF(unlock_names); i++)
        if (streq(name, unlock_names[i]))
            return (enum unlock)i;
    return UNLOCK_UNKNOWN;
}

/* The digest is public, and salted anew for each volume key. */
static void set_key_id(const void *digest, size_t size, struct luks *out)
{
    snprintf(out->key_id, sizeof(out->key_id), "%016" PRIx64, (uint64_t)XXH64(digest, size, 0));
}

static void take_first_version(const char *binary, struct luks *out)
{
    snprintf(out->cipher, sizeof(out->cipher), "%.31s-%.31s", binary + 8, binary + 40);
    out->used_size = out->header_size = get_be(binary + 104, 4) * 512;
    out->sector_size = 512;
    set_key_id(binary + 112, 52, out);
}

/* Sizes are written as strings, since they may not fit a JSON number. */
static uint64_t size_in(json_object *parent, const char *key)
{
    const char *digits = json_get_string(parent, key);
    uint64_t number = 0;
    return digits && parse_number(digits, &number) ? number : 0;
}

static void take_key_digest(json_object *digests, struct luks *out)
{
    json_object_object_foreach(digests, number, digest)
    {
        const char *value = json_get_string(digest, "digest");
        (void)number;
        if (value && json_length(json_get(digest, "segments", json_type_array)))
            set_key_id(value, strlen(value), out);
    }
}

static const char *take_metadata(json_object *metadata, struct luks *out)
{
    json_object *segments = json_get(metadata, "segments", json_type_object);
    json_object *segment = json_get(segments, "0", json_type_object);
    json_object *slots = json_get(metadata, "keyslots", json_type_object);
    json_object *digests = json_get(metadata, "digests", json_type_object);
    if (!segment || !slots || !digests)
        return DAMAGED;
    if (json_object_object_length(segments) > 1 ||
        json_get(json_get(metadata, "config", json_type_object), "requirements", json_type_object))
        return "is being re-encrypted, or is encrypted by the drive itself";
    if (json_get(segment, "integrity", json_type_object))
        return "has integrity protection";
    if (!streq(json_get_string(segment, "type"), "crypt") ||
        !streq(json_get_string(segment, "size"), "dynamic") || size_in(segment, "iv_tweak"))
        return DAMAGED;

    COPY_STRING(out->cipher, json_get_string(segment, "encryption"));
    out->header_size = size_in(segment, "offset");
    out->sector_size = (uint32_t)json_get_number(segment, "sector_size");
    take_key_digest(digests, out);
    json_object_object_foreach(slots, number, slot)
    {
        json_object *area = json_get(slot, "area", json_type_object);
        (void)number;
        out->used_size = max_u64(out->used_size, size_in(area, "offset") + size_in(area, "size"));
    }
    return NULL;
}

static int take_second_version(const struct medium *medium, uint64_t start, uint64_t size, const char *binary,
                               struct luks *out)
{
    uint64_t metadata_size = get_be(binary + 8, 8);
    AUTO_FREE char *subsystem = xstrndup(binary + 208, 47);
    snprintf(out->label, sizeof(out->label), "%.47s", binary + 24);
    if (starts_with(subsystem, "bootshift-"))
        out->unlock = unlock_parse(subsystem + strlen("bootshift-"));
    if (metadata_size <= BINARY_SIZE || metadata_size > min_u64(METADATA_LIMIT, size))
        return 0;

    AUTO_FREE char *text = xalloc((size_t)metadata_size);
    TRY(medium_read(medium, text, (size_t)metadata_size - BINARY_SIZE, start + BINARY_SIZE));
    AUTO(json_release) json_object *metadata = json_tokener_parse(text);
    out->used_size = 2 * metadata_size;
    out->obstacle = take_metadata(metadata, out);
    return 0;
}

int luks_read(const struct medium *medium, uint64_t start, uint64_t size, struct luks *out)
{
    char binary[BINARY_SIZE] = {0};
    *out = (struct luks){0};
    TRY(medium_read(medium, binary, (size_t)min_u64(sizeof(binary), size), start));
    snprintf(out->uuid, sizeof(out->uuid), "%.39s", binary + 168);
    uint64_t version = memcmp(binary, "LUKS\xba\xbe", 6) == 0 ? get_be(binary + 6, 2) : 0;
    if (version == 1)
        take_first_version(binary, out);
    if (version == 2)
        TRY(take_second_version(medium, start, size, binary, out));

    bool is_sound = *out->key_id && *out->cipher && !strpbrk(out->cipher, " \t\n") && out->used_size &&
                    out->used_size <= min_u64(out->header_size, HEADER_LIMIT) && out->header_size < size &&
                    out->header_size % 512 == 0 && out->sector_size >= 512 && out->sector_size <= 4096;
    if (!out->obstacle && !is_sound)
        out->obstacle = DAMAGED;
    return 0;
}
