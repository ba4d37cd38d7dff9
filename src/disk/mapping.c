#include "bootshift/disk/mapping.h"

static const char *const methods[] = {"none", "blocks", "whole", "files", "swap"};
static const char *const roles[] = {"data", "boot", "root"};

const char *copy_method_name(enum copy_method method)
{
    return methods[method];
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
    shape_free(&mapping->from);
    shape_free(&mapping->to);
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
    shape_copy(&mapping->from, reversed ? &out->to : &out->from);
    shape_copy(&mapping->to, reversed ? &out->from : &out->to);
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

void mapping_locate(struct mapping *mapping, const struct table *source, const struct table *target)
{
    struct mapping found = {.from = mapping->from, .to = mapping->to};
    FOR_EACH (transfer, mapping)
        if (volume_name_locate(&transfer->from, source) && volume_name_locate(&transfer->to, target) &&
            !mapping_from(&found, transfer->from.partition) && !mapping_to(&found, transfer->to.partition))
            *LIST_APPEND(&found) = *transfer;
    free_pointer(&mapping->items);
    *mapping = found;
    shape_locate(&mapping->from, source);
    shape_locate(&mapping->to, target);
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

void mapping_print(const struct mapping *mapping, json_object *parent)
{
    json_object *array = json_set_array(parent, "mapping");
    shape_print(&mapping->from, json_set_object(parent, "from_shape"));
    shape_print(&mapping->to, json_set_object(parent, "to_shape"));
    FOR_EACH (transfer, mapping) {
        json_object *object = json_set_object(array, NULL);
        transfer_print_how(transfer->role, transfer->method, object);
        volume_name_print(&transfer->from, json_set_object(object, "from"));
        volume_name_print(&transfer->to, json_set_object(object, "to"));
    }
}

void mapping_parse(json_object *parent, struct mapping *out)
{
    json_object *array = json_get(parent, "mapping", json_type_array);
    shape_parse(json_get(parent, "from_shape", json_type_object), &out->from);
    shape_parse(json_get(parent, "to_shape", json_type_object), &out->to);
    for (size_t i = 0; i < json_length(array) && i < PARTITION_LIMIT; i++) {
        json_object *object = json_object_array_get_idx(array, i);
        struct transfer *transfer = LIST_APPEND(out);
        transfer_parse_how(object, &transfer->role, &transfer->method);
        transfer->from = volume_name_parse(json_get(object, "from", json_type_object));
        transfer->to = volume_name_parse(json_get(object, "to", json_type_object));
    }
}
