#include "bootshift/disk/mapping.h"

static const char *const methods[] = {"none", "blocks", "whole", "files", "swap"};
static const char *const roles[] = {"data", "boot", "root"};

const char *copy_method_name(enum copy_method method)
{
    return methods[method];
}

struct volume_name volume_name_of(const struct partition *partition)
{
    struct volume_name name = {.partition = partition->number};
    COPY_STRING(name.partuuid, partition->partuuid);
    COPY_STRING(name.type, partition->fs.type);
    COPY_STRING(name.uuid, partition->fs.uuid);
    return name;
}

bool volume_names_match(const struct volume_name *a, const struct volume_name *b, bool by_partition)
{
    return by_partition ? *a->partuuid && streq(a->partuuid, b->partuuid)
                        : *a->uuid && streq(a->uuid, b->uuid);
}

void volume_name_print(const struct volume_name *name, json_object *object)
{
    json_set_number(object, "partition", name->partition);
    json_set_string(object, "partuuid", name->partuuid);
    json_set_string(object, "type", name->type);
    json_set_string(object, "uuid", name->uuid);
    if (*name->subvolume)
        json_set_string(object, "subvolume", name->subvolume);
}

struct volume_name volume_name_parse(json_object *object)
{
    struct volume_name name = {.partition = (unsigned)json_get_number(object, "partition")};
    COPY_STRING(name.partuuid, json_get_string(object, "partuuid"));
    COPY_STRING(name.type, json_get_string(object, "type"));
    COPY_STRING(name.uuid, json_get_string(object, "uuid"));
    COPY_STRING(name.subvolume, json_get_string(object, "subvolume"));
    return name;
}

void transfer_print_how(enum volume_role role, enum copy_method method, json_object *object)
{
    json_set_string(object, "role", roles[role]);
    json_set_string(object, "method", methods[method]);
}

static unsigned index_of(const char *word, const char *const *words, size_t count)
{
    while (count && !streq(word, words[count - 1]))
        count--;
    return count ? (unsigned)count - 1 : 0;
}

void transfer_parse_how(json_object *object, enum volume_role *role, enum copy_method *method)
{
    *role = (enum volume_role)index_of(json_get_string(object, "role"), roles, COUNT_OF(roles));
    *method = (enum copy_method)index_of(json_get_string(object, "method"), methods, COUNT_OF(methods));
}

void mapping_free(struct mapping *mapping)
{
    free_pointer(&mapping->items);
    mapping->count = 0;
}

struct transfer *mapping_add(struct mapping *mapping, const struct partition *from,
                             const struct partition *to)
{
    struct transfer *transfer = LIST_APPEND(mapping);
    transfer->from = volume_name_of(from);
    transfer->to = volume_name_of(to);
    return transfer;
}

void mapping_copy(const struct mapping *mapping, bool reversed, struct mapping *out)
{
    FOR_EACH (transfer, mapping)
        *LIST_APPEND(out) =
            reversed ? (struct transfer){transfer->role, transfer->method, transfer->to, transfer->from}
                     : *transfer;
}

struct transfer *mapping_from(const struct mapping *mapping, unsigned source_partition)
{
    FOR_EACH (transfer, mapping)
        if (transfer->from.partition == source_partition)
            return transfer;
    return NULL;
}

struct transfer *mapping_to(const struct mapping *mapping, unsigned target_partition)
{
    FOR_EACH (transfer, mapping)
        if (transfer->to.partition == target_partition)
            return transfer;
    return NULL;
}

unsigned mapping_target(const struct mapping *mapping, unsigned source_partition)
{
    const struct transfer *transfer = mapping_from(mapping, source_partition);
    return transfer ? transfer->to.partition : 0;
}

unsigned mapping_source(const struct mapping *mapping, unsigned target_partition)
{
    const struct transfer *transfer = mapping_to(mapping, target_partition);
    return transfer ? transfer->from.partition : 0;
}

/* A disk that is not attached leaves the name as it is. */
static bool locate(struct volume_name *name, const struct table *table)
{
    for (int by_partition = 0; table && by_partition < 2; by_partition++)
        FOR_EACH (partition, table) {
            struct volume_name present = volume_name_of(partition);
            if (!volume_names_match(name, &present, by_partition))
                continue;
            COPY_STRING(present.subvolume, name->subvolume);
            *name = present;
            return true;
        }
    return !table;
}

void mapping_locate(struct mapping *mapping, const struct table *source, const struct table *target)
{
    struct mapping found = {0};
    FOR_EACH (transfer, mapping)
        if (locate(&transfer->from, source) && locate(&transfer->to, target) &&
            !mapping_from(&found, transfer->from.partition) && !mapping_to(&found, transfer->to.partition))
            *LIST_APPEND(&found) = *transfer;
    mapping_free(mapping);
    *mapping = found;
}

void mapping_project(const struct mapping *mapping, const struct table *source, const struct table *target,
                     struct table *out)
{
    *out = *target;
    FOR_EACH (partition, out) {
        unsigned number = mapping_source(mapping, partition->number);
        bool is_taken = mapping_from(mapping, partition->number) ||
                        (source && table_find(source, partition->number) && !partition->extended);
        partition->number = number ? number : partition->number + (is_taken ? 2 * PARTITION_LIMIT : 0);
    }
}

void mapping_print(const struct mapping *mapping, json_object *parent, const char *key)
{
    json_object *array = json_set_array(parent, key);
    FOR_EACH (transfer, mapping) {
        json_object *object = json_set_object(array, NULL);
        transfer_print_how(transfer->role, transfer->method, object);
        volume_name_print(&transfer->from, json_set_object(object, "from"));
        volume_name_print(&transfer->to, json_set_object(object, "to"));
    }
}

void mapping_parse(json_object *array, struct mapping *out)
{
    for (size_t i = 0; i < json_length(array) && i < PARTITION_LIMIT; i++) {
        json_object *object = json_object_array_get_idx(array, i);
        struct transfer *transfer = LIST_APPEND(out);
        transfer_parse_how(object, &transfer->role, &transfer->method);
        transfer->from = volume_name_parse(json_get(object, "from", json_type_object));
        transfer->to = volume_name_parse(json_get(object, "to", json_type_object));
    }
}
