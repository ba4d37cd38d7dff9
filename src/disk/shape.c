#include "bootshift/disk/shape.h"

#include <stdlib.h>

void shape_free(struct shape *shape)
{
    free(shape->branches.items);
    free(shape->left_off.items);
    *shape = (struct shape){0};
}

void shape_copy(const struct shape *shape, struct shape *out)
{
    FOR_EACH (branch, &shape->branches)
        *LIST_APPEND(&out->branches) = *branch;
    FOR_EACH (name, &shape->left_off)
        *LIST_APPEND(&out->left_off) = *name;
}

const struct branch *shape_find(const struct shape *shape, const char *directory)
{
    FOR_EACH (branch, &shape->branches)
        if (streq(branch->directory, directory))
            return branch;
    return NULL;
}

struct branch *shape_set(struct shape *shape, const char *directory, struct volume_name volume)
{
    const struct branch *known = shape_find(shape, directory);
    struct branch *branch =
        known ? &shape->branches.items[known - shape->branches.items] : LIST_APPEND(&shape->branches);
    *branch = (struct branch){.volume = volume};
    COPY_STRING(branch->directory, directory);
    return branch;
}

const struct branch *shape_branch_on(const struct shape *shape, unsigned partition)
{
    const struct branch *root = shape_find(shape, "/");
    FOR_EACH (branch, &shape->branches)
        if (root && partition && partition != root->volume.partition && branch->volume.partition == partition)
            return branch;
    return NULL;
}

bool shape_leaves_off(const struct shape *shape, unsigned partition)
{
    FOR_EACH (name, &shape->left_off)
        if (partition && name->partition == partition)
            return true;
    return false;
}

void shape_locate(struct shape *shape, const struct table *table)
{
    FOR_EACH (branch, &shape->branches)
        if (!volume_name_locate(&branch->volume, table))
            branch->volume.partition = 0;
    FOR_EACH (name, &shape->left_off)
        if (!volume_name_locate(name, table))
            name->partition = 0;
}

void shape_print(const struct shape *shape, json_object *object)
{
    json_object *branches = json_set_array(object, "branches"),
                *left_off = json_set_array(object, "left_off");
    FOR_EACH (branch, &shape->branches) {
        json_object *entry = json_set_object(branches, NULL);
        json_set_string(entry, "directory", branch->directory);
        json_set_string(entry, "options", branch->options);
        volume_name_print(&branch->volume, entry);
    }
    FOR_EACH (name, &shape->left_off)
        volume_name_print(name, json_set_object(left_off, NULL));
}

void shape_parse(json_object *object, struct shape *out)
{
    json_object *branches = json_get(object, "branches", json_type_array),
                *left_off = json_get(object, "left_off", json_type_array);
    for (size_t i = 0; i < json_length(branches) && i < BRANCH_LIMIT; i++) {
        json_object *entry = json_object_array_get_idx(branches, i);
        const char *directory = json_get_string(entry, "directory");
        if (directory && *directory == '/')
            COPY_STRING(shape_set(out, directory, volume_name_parse(entry))->options,
                        json_get_string(entry, "options"));
    }
    for (size_t i = 0; i < json_length(left_off) && i < PARTITION_LIMIT; i++)
        *LIST_APPEND(&out->left_off) = volume_name_parse(json_object_array_get_idx(left_off, i));
}
