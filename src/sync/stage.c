#include "sync/stage.h"

#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"

#include <stdlib.h>
#include <string.h>

#define FORMAT "bootshift-stage"
#define VERSION 1
#define PLAN_PATH STAGE_DIRECTORY "/plan.json"
#define PLAN_LIMIT ((size_t)(64 * MIB))

char *stage_fat_directory(const struct partition *fat)
{
    return xformat(STAGE_DIRECTORY "/fat-%s", fat->partuuid);
}

static int open_stage(struct volumes *volumes, unsigned stage, struct volume **out)
{
    return TRY(volumes_get(volumes, stage, out)) && volume_directory(*out)
               ? 0
               : fail("partition %u cannot hold the changes that are to be made", stage);
}

int stage_clear(const struct medium *target, const struct table *table, unsigned stage, bool anew)
{
    AUTO(volumes_release) struct volumes *volumes = volumes_open(target, table, true);
    struct volume *volume;
    TRY(open_stage(volumes, stage, &volume));
    AUTO_FREE char *directory = xformat("%s" STAGE_DIRECTORY, volume_directory(volume));
    TRY(copy_make_state_directory(volume_directory(volume), target->path, STAGE_NAME));
    TRY(volume_remove(volume, PLAN_PATH));
    TRY(run(
        &(struct run){.argv = ARGV("rm", "-rf", "--one-file-system", directory), .uninterruptible = true}));
    if (anew)
        TRY(copy_make_state_directory(volume_directory(volume), target->path, STAGE_NAME));
    return volumes_close(&volumes);
}

static void set_path(json_object *object, const char *path)
{
    json_set_bytes(object, "path", path, strlen(path));
}

static void print_partition(const struct file_sync_partition *partition, json_object *object)
{
    AUTO_FREE char *origin = origin_print(&partition->origin);
    json_object *changes = json_set_array(object, "changes");
    json_set_string(object, "partuuid", partition->to->partuuid);
    json_set_string(object, "source_uuid", partition->from->fs.uuid);
    json_set_string(object, "source_partuuid", partition->from->partuuid);
    json_set_string(object, "origin", origin);
    json_set_string(object, "compression", partition->compression);
    if (partition->part.directory) {
        json_object *part = json_set_object(object, "part");
        json_set_string(part, "key", partition->part.key);
        json_set_bytes(part, "path", partition->part.to_path, strlen(partition->part.to_path));
    }
    FOR_EACH (change, &partition->changes) {
        json_object *entry = json_set_object(changes, NULL);
        set_path(entry, change->path);
        json_set_bool(entry, "remove", change->is_removal);
        json_set_number(entry, "hash_high", change->hash >> 32);
        json_set_number(entry, "hash_low", (uint32_t)change->hash);
    }
}

int stage_save(const struct file_sync *file_sync, const struct file_sync_ending *ending)
{
    AUTO(json_release) json_object *document = stored_new(FORMAT, VERSION);
    AUTO(text_free) struct text text = {0};
    json_object *partitions = json_set_array(document, "partitions"),
                *edits = json_set_array(document, "edits");
    FOR_EACH (partition, &file_sync->partitions)
        print_partition(partition, json_set_object(partitions, NULL));
    FOR_EACH (edit, &ending->edits) {
        json_object *entry = json_set_object(edits, NULL);
        json_set_number(entry, "kind", edit->kind);
        json_set_number(entry, "partition", edit->partition);
        json_set_number(entry, "mode", edit->mode);
        json_set_string(entry, "tag", edit->tag);
        set_path(entry, edit->path);
        json_set_bytes(entry, "content", text_string(&edit->content), edit->content.size);
    }
    json_set_number(document, "saved_ns", (uint64_t)epoch_nanoseconds());
    lineage_print(&ending->lineage, json_set_object(document, "lineage"));
    json_print(document, &text);
    /* It must open again. */
    AUTO(json_release) json_object *check = NULL;
    TRY(with_context(stored_parse(&text, FORMAT, VERSION, &check),
                     "too much has changed on a FAT to be staged"));
    AUTO(volumes_release)
    struct volumes *volumes = volumes_open(file_sync->target, file_sync->target_table, true);
    struct volume *volume;
    TRY(open_stage(volumes, file_sync->stage, &volume));
    TRY(volume_write(volume, PLAN_PATH, text.data, text.size, 0600));
    return volumes_close(&volumes);
}

void staged_free(struct staged *staged)
{
    file_sync_free(&staged->file_sync);
    file_sync_ending_free(&staged->ending);
    free(staged->sources);
    strings_free(&staged->tags);
}

static bool parse_path(json_object *object, char **path)
{
    struct text bytes = {0};
    bool is_sound = json_get_bytes(object, "path", &bytes) && bytes.size && *bytes.data == '/';
    *path = bytes.data;
    return is_sound;
}

/* With no more than its commit needs. */
static bool parse_part(json_object *object, struct file_sync_partition *out)
{
    AUTO(text_free) struct text path = {0};
    struct part part = {.directory = "/", .to = out->to->number, .from_path = ""};
    if (!object)
        return true;
    if (!json_get_bytes(object, "path", &path))
        return false;
    part.to_path = (char *)text_string(&path);
    COPY_STRING(part.key, json_get_string(object, "key"));
    part_copy(&part, &out->part);
    return true;
}

static bool parse_partition(json_object *object, struct partition *source, struct file_sync *file_sync)
{
    json_object *changes = json_get(object, "changes", json_type_array);
    const struct partition *to = NULL;
    FOR_EACH (each, file_sync->target_table)
        to = streq(each->partuuid, json_get_string(object, "partuuid")) ? each : to;
    if (!to)
        return false;
    COPY_STRING(source->fs.type, to->fs.type);
    COPY_STRING(source->fs.uuid, json_get_string(object, "source_uuid"));
    COPY_STRING(source->partuuid, json_get_string(object, "source_partuuid"));
    struct file_sync_partition *partition = file_sync_add(file_sync, source, to);
    COPY_STRING(partition->compression, json_get_string(object, "compression"));
    for (size_t i = 0; i < json_length(changes); i++) {
        json_object *entry = json_object_array_get_idx(changes, i);
        struct fat_change *change = LIST_APPEND(&partition->changes);
        change->is_removal = json_get_bool(entry, "remove");
        change->hash = json_get_number(entry, "hash_high") << 32 | json_get_number(entry, "hash_low");
        if (!parse_path(entry, &change->path))
            return false;
    }
    return parse_part(json_get(object, "part", json_type_object), partition) &&
           origin_parse(json_get_string(object, "origin"), &partition->origin);
}

static bool parse_edit(json_object *object, struct staged *out)
{
    AUTO_FREE char *path = NULL;
    const char *tag = json_get_string(object, "tag");
    uint64_t kind = json_get_number(object, "kind");
    if (!parse_path(object, &path) || kind > EDIT_MOVE_SWAP)
        return false;
    struct edit *edit = edits_add(&out->ending.edits, (enum edit_kind)kind,
                                  (unsigned)json_get_number(object, "partition"), path, "%s", "");
    edit->mode = (unsigned)json_get_number(object, "mode");
    strings_add(&out->tags, tag ? tag : "");
    edit->tag = out->tags.items[out->tags.count - 1];
    return json_get_bytes(object, "content", &edit->content);
}

int stage_load(const struct medium *target, const struct table *table, unsigned stage, struct staged *out)
{
    /* For writing, which replays what a power cut left in the journal. */
    AUTO(volumes_release) struct volumes *volumes = volumes_open(target, table, true);
    AUTO(json_release) json_object *document = NULL;
    AUTO(text_free) struct text text = {0};
    struct volume *volume;
    TRY(open_stage(volumes, stage, &volume));
    if (!TRY(volume_read(volume, PLAN_PATH, PLAN_LIMIT, &text)))
        return volumes_close(&volumes);
    TRY(with_context(stored_parse(&text, FORMAT, VERSION, &document), PLAN_PATH " on %s", target->path));
    out->saved = (int64_t)json_get_number(document, "saved_ns");
    json_object *partitions = json_get(document, "partitions", json_type_array);
    json_object *edits = json_get(document, "edits", json_type_array);
    bool is_sound = json_length(partitions) <= PARTITION_LIMIT;
    out->file_sync = (struct file_sync){.target = target, .target_table = table, .stage = stage};
    out->sources = xalloc(PARTITION_LIMIT * sizeof(*out->sources));
    for (size_t i = 0; is_sound && i < json_length(partitions); i++)
        is_sound =
            parse_partition(json_object_array_get_idx(partitions, i), &out->sources[i], &out->file_sync);
    for (size_t i = 0; is_sound && i < json_length(edits); i++)
        is_sound = parse_edit(json_object_array_get_idx(edits, i), out);
    lineage_parse(json_get(document, "lineage", json_type_object), &out->ending.lineage);
    if (!is_sound || !out->ending.lineage.count)
        return fault(PLAN_PATH " on %s is damaged, or the disk's partitions have changed", target->path);
    TRY(volumes_close(&volumes));
    return 1;
}
