/* The lineage as data: nothing here reads a disk. */
#include "bootshift/sync/lineage.h"

#include "bootshift/fs/derived_ids.h"
#include "bootshift/fs/filesystem.h"

#include <stdlib.h>

/* Past this, the ones in the middle go. The first disk stays, so that all remain related. */
#define ANCESTOR_LIMIT 32

static void ancestor_free(struct ancestor *ancestor)
{
    strings_free(&ancestor->left_out);
    strings_free(&ancestor->skipped);
    shape_free(&ancestor->shape);
    free(ancestor->items);
}

void lineage_free(struct lineage *lineage)
{
    FOR_EACH (ancestor, lineage)
        ancestor_free(ancestor);
    free(lineage->items);
    *lineage = (struct lineage){0};
}

void lineage_of_original(const struct table *table, struct lineage *out)
{
    struct ancestor *self = LIST_APPEND(out);
    COPY_STRING(self->disk, table->id);
    FOR_EACH (partition, table) {
        if (partition->extended)
            continue;
        struct named_volume *volume = LIST_APPEND(self);
        volume->name = volume_name_of(partition);
        COPY_STRING(volume->id, *partition->fs.uuid ? partition->fs.uuid : partition->partuuid);
    }
}

static const struct named_volume *with_id(const struct ancestor *disk, const char *id)
{
    FOR_EACH (volume, disk)
        if (streq(volume->id, id))
            return volume;
    return NULL;
}

static const struct named_volume *in_partition(const struct ancestor *disk, unsigned partition)
{
    FOR_EACH (volume, disk)
        if (volume->name.partition == partition)
            return volume;
    return NULL;
}

const struct named_volume *ancestor_find(const struct ancestor *disk, const struct volume_name *name)
{
    for (int by_partition = 0; by_partition < 2; by_partition++)
        FOR_EACH (volume, disk)
            if (volume_names_match(&volume->name, name, by_partition))
                return volume;
    return NULL;
}

/* Boards that were flashed from one download may share their filesystems' UUIDs, or their disk's ID. */
static bool is_same_disk(const struct ancestor *a, const struct ancestor *b)
{
    FOR_EACH (one, a)
        FOR_EACH (other, b)
            if (streq(a->disk, b->disk) && volume_names_match(&one->name, &other->name, false))
                return true;
    return false;
}

/* How release 0.1 knew a copy, whose partitions always kept their numbers. */
static bool has_derived_ids(const struct ancestor *copy, const struct ancestor *original)
{
    FOR_EACH (from, original) {
        const struct named_volume *to = in_partition(copy, from->name.partition);
        char expected[DERIVED_UUID_SIZE];
        derive_fs_uuid(copy->disk, from->name.type, from->name.uuid, expected);
        if (to && *from->name.uuid && streq(to->name.uuid, expected))
            return true;
    }
    return false;
}

bool lineage_is_made_from(const struct lineage *copy, const struct lineage *source)
{
    return streq(copy->items[0].disk, source->items[0].disk) ||
           has_derived_ids(&copy->items[0], &source->items[0]);
}

/* Where the two lists meet. */
struct link {
    const struct ancestor *of_source, *of_target;
    bool is_derived;
};

static struct link find_link(const struct lineage *source, const struct lineage *target)
{
    FOR_EACH (one, source)
        FOR_EACH (other, target)
            if (is_same_disk(one, other))
                return (struct link){one, other, false};
    const struct ancestor *first_of_source = &source->items[source->count - 1],
                          *first_of_target = &target->items[target->count - 1];
    FOR_EACH (one, source)
        if (has_derived_ids(first_of_target, one))
            return (struct link){one, first_of_target, true};
    FOR_EACH (other, target)
        if (has_derived_ids(first_of_source, other))
            return (struct link){first_of_source, other, true};
    return (struct link){0};
}

static const struct named_volume *counterpart(struct link link, const struct ancestor *target,
                                              const struct named_volume *from)
{
    const struct named_volume *near = with_id(link.of_source, from->id);
    const struct named_volume *far = !near             ? NULL
                                     : link.is_derived ? in_partition(link.of_target, near->name.partition)
                                                       : ancestor_find(link.of_target, &near->name);
    return far ? with_id(target, far->id) : NULL;
}

static void take_shape(const struct ancestor *disk, const struct ancestor *other, struct shape *out)
{
    shape_copy(&disk->shape, out);
    FOR_EACH (volume, disk)
        if (strings_contain(&other->skipped, volume->id) && !with_id(other, volume->id))
            *LIST_APPEND(&out->left_off) = volume->name;
}

enum kinship lineage_pair(const struct lineage *source, const struct lineage *target, struct mapping *out)
{
    struct link link = find_link(source, target);
    if (!link.of_source)
        return KINSHIP_NONE;
    FOR_EACH (from, &source->items[0]) {
        const struct named_volume *to = counterpart(link, &target->items[0], from);
        if (out && to && !mapping_to(out, to->name.partition))
            *LIST_APPEND(out) =
                (struct transfer){from->role ? from->role : to->role, to->method, from->name, to->name};
    }
    if (out) {
        take_shape(&source->items[0], &target->items[0], &out->from);
        take_shape(&target->items[0], &source->items[0], &out->to);
    }
    bool begins_anew = (target->is_of_second_board && link.of_target == &target->items[target->count - 1] &&
                        has_derived_ids(link.of_target, link.of_source)) ||
                       (source->is_of_second_board && link.of_source == &source->items[source->count - 1] &&
                        has_derived_ids(link.of_source, link.of_target));
    return begins_anew ? KINSHIP_OTHER_BOARD : KINSHIP_SAME_SYSTEM;
}

/* The root, if that volume holds a directory of it. */
static const struct named_volume *root_of(const struct ancestor *disk, const struct named_volume *volume)
{
    const struct named_volume *here = with_id(disk, volume->id);
    return here && shape_branch_on(&disk->shape, here->name.partition)
               ? in_partition(disk, shape_find(&disk->shape, "/")->volume.partition)
               : NULL;
}

static void add_predecessor(const struct lineage *lineage, const struct named_volume *volume,
                            struct predecessor predecessor, struct predecessors *out)
{
    predecessor.key = filesystem_find(volume->name.type) ? volume->name.uuid : volume->name.partuuid;
    predecessor.left = lineage->items[predecessor.step - 1].instant;
    *LIST_APPEND(out) = predecessor;
}

/* The partitions of that disk whose files went into the root of its copy. */
static void add_merged(const struct lineage *lineage, size_t step, struct predecessors *out)
{
    const struct ancestor *disk = &lineage->items[step], *copy = disk - 1;
    FOR_EACH (volume, disk)
        if (root_of(disk, volume) && !with_id(copy, volume->id) &&
            !strings_contain(&copy->skipped, volume->id))
            add_predecessor(lineage, volume, (struct predecessor){.step = step, .is_merged = true}, out);
}

void lineage_list_predecessors(const struct lineage *lineage, unsigned partition, struct predecessors *out)
{
    const struct named_volume *own = lineage->count ? in_partition(&lineage->items[0], partition) : NULL;
    for (size_t i = 1; own && i < lineage->count && lineage->items[i].is_linked; i++) {
        const struct named_volume *earlier = with_id(&lineage->items[i], own->id),
                                  *root = root_of(&lineage->items[i - 1], own);
        if (!earlier && root)
            earlier = with_id(&lineage->items[i], (own = root)->id);
        if (!earlier)
            return;
        bool is_of_root = own->role == VOLUME_ROOT || root;
        add_predecessor(
            lineage, earlier,
            (struct predecessor){.step = i, .left_out = is_of_root ? &lineage->items[i].left_out : NULL},
            out);
        if (own->role == VOLUME_ROOT)
            add_merged(lineage, i, out);
    }
}

void predecessors_free(struct predecessors *predecessors)
{
    free(predecessors->items);
    *predecessors = (struct predecessors){0};
}

static struct ancestor *add_copy_of(const struct ancestor *ancestor, struct lineage *out)
{
    struct ancestor *copy = LIST_APPEND(out);
    COPY_STRING(copy->disk, ancestor->disk);
    copy->instant = ancestor->instant;
    copy->age = ancestor->age;
    copy->is_linked = ancestor->is_linked;
    strings_append(&copy->left_out, &ancestor->left_out);
    strings_append(&copy->skipped, &ancestor->skipped);
    shape_copy(&ancestor->shape, &copy->shape);
    FOR_EACH (volume, ancestor)
        *LIST_APPEND(copy) = *volume;
    return copy;
}

static void add_shape(const struct descent *descent, struct ancestor *self)
{
    FOR_EACH (branch, &descent->mapping->to.branches) {
        *LIST_APPEND(&self->shape.branches) = *branch;
        if (!branch->volume.partition || in_partition(self, branch->volume.partition))
            continue;
        struct named_volume *volume = LIST_APPEND(self);
        *volume = (struct named_volume){"", VOLUME_DATA, METHOD_FILES, branch->volume};
        COPY_STRING(volume->id, branch->volume.uuid);
    }
    FOR_EACH (volume, &descent->source->items[0])
        if (shape_leaves_off(&descent->mapping->from, volume->name.partition))
            strings_add(&self->skipped, volume->id);
}

/* The copy has never had the files of those, whatever its root has inherited. */
static void add_branches_left_off(const struct shape *shape, struct strings *patterns)
{
    FOR_EACH (branch, &shape->branches)
        if (!branch->volume.partition || shape_leaves_off(shape, branch->volume.partition))
            strings_add(patterns, branch->directory);
}

void lineage_descend(const struct descent *descent, const char *disk, struct lineage *out)
{
    const struct lineage *source = descent->source;
    struct ancestor *self = LIST_APPEND(out);
    COPY_STRING(self->disk, disk);
    self->instant = descent->instant;
    self->age = descent->is_from_image && source->items[0].age ? source->items[0].age : descent->instant;
    FOR_EACH (transfer, descent->mapping) {
        const struct named_volume *from = in_partition(&source->items[0], transfer->from.partition);
        if (!from)
            continue;
        struct named_volume *volume = LIST_APPEND(self);
        *volume = (struct named_volume){"", transfer->role, transfer->method, transfer->to};
        COPY_STRING(volume->id, from->id);
    }
    add_shape(descent, self);
    out->is_of_second_board = descent->is_second_board || source->is_of_second_board;
    /* The disk's own earlier self stays in the list too: spares of that time name it. */
    for (size_t i = 0; i < source->count && !descent->is_second_board; i++) {
        bool is_last = i + 1 == source->count;
        if (out->count >= ANCESTOR_LIMIT - 1 && !is_last)
            continue;
        struct ancestor *ancestor = add_copy_of(&source->items[i], out);
        ancestor->is_linked = !i || (ancestor->is_linked && out->count == i + 2);
        if (i == 0 && descent->left_out)
            strings_append(&ancestor->left_out, descent->left_out);
        if (i == 0)
            add_branches_left_off(&descent->mapping->from, &ancestor->left_out);
    }
}

void lineage_print(const struct lineage *lineage, json_object *object)
{
    json_object *disks = json_set_array(object, "disks");
    json_set_bool(object, "second_board", lineage->is_of_second_board);
    FOR_EACH (ancestor, lineage) {
        json_object *disk = json_set_object(disks, NULL), *volumes = json_set_array(disk, "volumes");
        json_set_string(disk, "id", ancestor->disk);
        json_set_number(disk, "copied_ns", (uint64_t)ancestor->instant);
        json_set_number(disk, "data_ns", (uint64_t)ancestor->age);
        json_set_bool(disk, "linked", ancestor->is_linked);
        json_set_byte_strings(disk, "left_out", "pattern", &ancestor->left_out);
        json_set_strings(disk, "skipped", &ancestor->skipped);
        shape_print(&ancestor->shape, disk);
        FOR_EACH (volume, ancestor) {
            json_object *entry = json_set_object(volumes, NULL);
            json_set_string(entry, "id", volume->id);
            transfer_print_how(volume->role, volume->method, entry);
            volume_name_print(&volume->name, entry);
        }
    }
}

void lineage_parse(json_object *object, struct lineage *out)
{
    json_object *disks = json_get(object, "disks", json_type_array);
    out->is_of_second_board = json_get_bool(object, "second_board");
    for (size_t i = 0; i < json_length(disks) && i < ANCESTOR_LIMIT; i++) {
        json_object *disk = json_object_array_get_idx(disks, i),
                    *volumes = json_get(disk, "volumes", json_type_array);
        struct ancestor *ancestor = LIST_APPEND(out);
        COPY_STRING(ancestor->disk, json_get_string(disk, "id"));
        ancestor->instant = (int64_t)json_get_number(disk, "copied_ns");
        ancestor->age = (int64_t)json_get_number(disk, "data_ns");
        json_get_strings(disk, "skipped", &ancestor->skipped);
        shape_parse(disk, &ancestor->shape);
        /* What it left out must be known, or its files count for nothing. */
        ancestor->is_linked = json_get_byte_strings(disk, "left_out", "pattern", &ancestor->left_out) &&
                              json_get_bool(disk, "linked");
        for (size_t j = 0; j < json_length(volumes) && j < PARTITION_LIMIT; j++) {
            json_object *entry = json_object_array_get_idx(volumes, j);
            struct named_volume *volume = LIST_APPEND(ancestor);
            COPY_STRING(volume->id, json_get_string(entry, "id"));
            transfer_parse_how(entry, &volume->role, &volume->method);
            volume->name = volume_name_parse(entry);
        }
    }
}
