#include "bootshift/disk/volume_name.h"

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

bool volume_name_locate(struct volume_name *name, const struct table *table)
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
