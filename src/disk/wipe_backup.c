#include "bootshift/disk/wipe_backup.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define FORMAT "bootshift-wipe-backup"
#define VERSION 1
#define BLOCK 4096
#define SIGNATURE_SIZE_LIMIT 512

static int hash_surroundings(const struct wipe_backup *backup, const struct medium *medium, uint64_t offset,
                             uint64_t *hash)
{
    char block[BLOCK] = {0};
    uint64_t start = round_down(offset, BLOCK);
    TRY(medium_read(medium, block, (size_t)min_u64(BLOCK, medium->size - start), start));
    FOR_EACH (saved, backup)
        for (uint64_t at = max_u64(saved->where.offset, start);
             at < min_u64(saved->where.offset + saved->where.size, start + BLOCK); at++)
            block[at - start] = 0;
    *hash = XXH64(block, sizeof(block), 0);
    return 0;
}

static int read_signature(const struct medium *medium, const struct signature *where, struct text *out)
{
    AUTO_FREE char *bytes = xalloc(where->size);
    TRY(medium_read(medium, bytes, where->size, where->offset));
    text_add(out, bytes, where->size);
    return 0;
}

int wipe_backup_take(const struct medium *medium, const struct signatures *signatures,
                     struct wipe_backup *out)
{
    *out =
        (struct wipe_backup){.size = medium->size, .sector_size = medium->sector_size, .own = medium->fence};
    COPY_STRING(out->model, medium->drive.model);
    COPY_STRING(out->serial, medium->drive.serial);
    COPY_STRING(out->created, format_instant(epoch_nanoseconds() / 1000000000).text);
    FOR_EACH (signature, signatures) {
        struct saved_signature *saved = LIST_APPEND(out);
        saved->where = *signature;
        TRY(read_signature(medium, signature, &saved->bytes));
    }
    FOR_EACH (saved, out)
        TRY(hash_surroundings(out, medium, saved->where.offset, &saved->surroundings));
    return 0;
}

void wipe_backup_free(struct wipe_backup *backup)
{
    FOR_EACH (saved, backup)
        text_free(&saved->bytes);
    free(backup->items);
    *backup = (struct wipe_backup){0};
}

/* Over the values, not the JSON text, so that a file whose line ends or spacing changed is still good. */
static char *checksum_of(const struct wipe_backup *backup)
{
    AUTO(text_free) struct text values = {0};
    text_format(&values, "%" PRIu64 " %" PRIu32 " %s\n", backup->size, backup->sector_size, backup->serial);
    FOR_EACH (range, &backup->own)
        text_format(&values, "%" PRIu64 "-%" PRIu64 "\n", range->start, range->end);
    FOR_EACH (saved, backup) {
        text_format(&values, "%" PRIu64 " %016" PRIx64 " %s ", saved->where.offset, saved->surroundings,
                    saved->where.type);
        text_add(&values, saved->bytes.data, saved->bytes.size);
    }
    return xformat("%016" PRIx64, (uint64_t)XXH64(values.data, values.size, 0));
}

int wipe_backup_save(const struct wipe_backup *backup, const char *path)
{
    AUTO(json_release) json_object *document = stored_new(FORMAT, VERSION);
    AUTO_FREE char *checksum = checksum_of(backup);
    json_set_string(document, "created", backup->created);
    json_object *disk = json_set_object(document, "disk"),
                *signatures = json_set_array(document, "signatures");
    json_set_string(disk, "model", backup->model);
    json_set_bytes(disk, "serial_hex", backup->serial, strlen(backup->serial));
    json_set_number(disk, "size", backup->size);
    json_set_number(disk, "sector_size", backup->sector_size);
    FOR_EACH (saved, backup) {
        json_object *entry = json_set_object(signatures, NULL);
        AUTO_FREE char *surroundings = xformat("%016" PRIx64, saved->surroundings);
        json_set_number(entry, "offset", saved->where.offset);
        json_set_string(entry, "type", saved->where.type);
        json_set_bytes(entry, "bytes", saved->bytes.data, saved->bytes.size);
        json_set_string(entry, "surroundings", surroundings);
    }
    json_object *partitions = backup->own.is_up ? json_set_array(document, "partitions") : NULL;
    FOR_EACH (range, &backup->own) {
        json_object *entry = json_set_object(partitions, NULL);
        json_set_number(entry, "start", range->start);
        json_set_number(entry, "end", range->end);
    }
    json_set_string(document, "checksum", checksum);
    TRY(stored_save(path, document, 0600));
    AUTO(wipe_backup_free) struct wipe_backup read_back = {0};
    return wipe_backup_load(path, &read_back);
}

static bool load_signature(json_object *entry, uint64_t disk_size, struct saved_signature *out)
{
    const char *surroundings = json_get_string(entry, "surroundings");
    if (!surroundings || !json_get_bytes(entry, "bytes", &out->bytes))
        return false;
    out->where = (struct signature){.offset = json_get_number(entry, "offset"), .size = out->bytes.size};
    out->surroundings = strtoull(surroundings, NULL, 16);
    COPY_STRING(out->where.type, json_get_string(entry, "type"));
    return out->where.size <= SIGNATURE_SIZE_LIMIT && out->where.offset + out->where.size <= disk_size;
}

int wipe_backup_load(const char *path, struct wipe_backup *out)
{
    AUTO(json_release) json_object *document = NULL;
    AUTO(text_free) struct text serial = {0};
    int found = stored_load(path, FORMAT, VERSION, &document);
    if (found <= 0)
        return found ? ERROR_REFUSED : refuse("there is no file %s", path);
    json_object *disk = json_get(document, "disk", json_type_object),
                *signatures = json_get(document, "signatures", json_type_array);
    *out = (struct wipe_backup){.size = json_get_number(disk, "size"),
                                .sector_size = (uint32_t)json_get_number(disk, "sector_size")};
    bool sound = json_get_bytes(disk, "serial_hex", &serial) && json_length(signatures) <= SIGNATURE_LIMIT;
    COPY_STRING(out->serial, serial.data);
    COPY_STRING(out->model, json_get_string(disk, "model"));
    COPY_STRING(out->created, json_get_string(document, "created"));
    for (size_t i = 0; sound && i < json_length(signatures); i++)
        sound = load_signature(json_object_array_get_idx(signatures, i), out->size, LIST_APPEND(out));
    json_object *partitions = json_get(document, "partitions", json_type_array);
    for (size_t i = 0; i < json_length(partitions) && i < FENCE_LIMIT; i++) {
        json_object *entry = json_object_array_get_idx(partitions, i);
        out->own.items[out->own.count++] =
            (struct extent){json_get_number(entry, "start"), json_get_number(entry, "end")};
    }
    out->own.is_up = out->own.count;
    AUTO_FREE char *checksum = checksum_of(out);
    return sound && streq(checksum, json_get_string(document, "checksum"))
               ? 0
               : refuse("%s is damaged: its checksum does not match", path);
}

static bool was_saved(const struct wipe_backup *backup, uint64_t offset)
{
    FOR_EACH (saved, backup)
        if (saved->where.offset == offset)
            return true;
    return false;
}

int wipe_backup_match(const struct wipe_backup *backup, const struct medium *medium,
                      const struct signatures *present)
{
    const char *serial = medium->drive.serial;
    if (backup->size != medium->size || backup->sector_size != medium->sector_size ||
        (*serial && *backup->serial && !streq(serial, backup->serial)))
        return refuse("the backup is of another disk: %s%s%s%s%s", backup->model, *backup->model ? ", " : "",
                      format_size(backup->size).text, *backup->serial ? ", serial " : "", backup->serial);
    if (backup->own.count != medium->fence.count ||
        memcmp(backup->own.items, medium->fence.items, backup->own.count * sizeof(struct extent)) != 0)
        return refuse("%s has been repartitioned since the backup", medium->path);
    int still_there = 0;
    FOR_EACH (signature, present)
        if (!was_saved(backup, signature->offset))
            return refuse(
                "%s has been repartitioned or formatted since the backup: it has a new %s signature",
                medium->path, signature->type);
    FOR_EACH (saved, backup) {
        AUTO(text_free) struct text bytes = {0};
        uint64_t surroundings;
        TRY(read_signature(medium, &saved->where, &bytes));
        TRY(hash_surroundings(backup, medium, saved->where.offset, &surroundings));
        if (surroundings != saved->surroundings ||
            !(text_equal(&bytes, &saved->bytes) || is_all_zero(bytes.data, bytes.size)))
            return refuse("%s is another disk, or has been repartitioned or written to since the backup: its "
                          "%s at byte %" PRIu64 " differs",
                          medium->path, saved->where.type, saved->where.offset);
        still_there += text_equal(&bytes, &saved->bytes);
    }
    return still_there;
}
