/* The lineage on a disk. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/partition.h"
#include "bootshift/sync/lineage.h"
#include "bootshift/system/shape.h"
#include "bootshift/system/system.h"

#include <stdlib.h>
#include <string.h>

#define FORMAT "bootshift-lineage"
#define VERSION 1
#define PATH "/" COPY_STATE_NAME "/lineage.json"
#define SIZE_LIMIT ((size_t)(16 * MIB))
#define MACHINE_ID_LENGTH 32

static bool holds_tree(const struct partition *partition)
{
    return filesystem_kind(partition->fs.type)->holds_tree;
}

/* One that is about another disk came with a copy of the blocks, or the owner has changed the disk's ID. */
static int read_from(const struct open_disk *disk, const struct partition *partition, struct lineage *out)
{
    AUTO(json_release) json_object *document = NULL;
    AUTO(text_free) struct text text = {0};
    struct volume *volume;
    /* A filesystem that cannot be mounted is named by whatever goes on to use it. */
    if (!holds_tree(partition) || volumes_get(disk->volumes, partition->number, &volume) <= 0 ||
        !TRY(volume_read(volume, PATH, SIZE_LIMIT, &text)))
        return 0;
    TRY(with_remedy(
        with_context(stored_parse(&text, FORMAT, VERSION, &document), PATH " on %s", disk->medium->path),
        "If it is damaged, remove it. The disk then counts as a copy of the disk that it was first made "
        "from."));
    lineage_parse(document, out);
    if (out->count && streq(out->items[0].disk, disk->table->id))
        return 1;
    lineage_free(out);
    return 0;
}

int lineage_read(const struct open_disk *disk, struct lineage *out)
{
    AUTO(lineage_free) struct lineage now = {0};
    int found = 0;
    FOR_EACH (partition, disk->table)
        if (!found)
            found = TRY(read_from(disk, partition, out));
    lineage_of_original(disk->table, found ? &now : out);
    if (!found)
        return 0;
    /* Partitions may have been added, removed or made anew since. */
    struct ancestor *stored = &out->items[0], *present = &now.items[0];
    FOR_EACH (volume, present) {
        const struct named_volume *known = ancestor_find(stored, &volume->name);
        struct volume_name name = volume->name;
        if (!known)
            continue;
        COPY_STRING(name.subvolume, known->name.subvolume);
        *volume = *known;
        volume->name = name;
    }
    shape_locate(&stored->shape, disk->table);
    free(stored->items);
    stored->items = present->items;
    stored->count = present->count;
    present->items = NULL;
    return 0;
}

int64_t lineage_age(const struct open_disk *disk, int64_t stamped)
{
    AUTO(lineage_free) struct lineage lineage = {0};
    bool is_older = lineage_read(disk, &lineage) == 0 && lineage.items[0].age < lineage.items[0].instant;
    return is_older ? lineage.items[0].age / 1000000000 : stamped;
}

int lineage_write(const struct open_disk *disk, const struct lineage *lineage)
{
    AUTO(json_release) json_object *document = stored_new(FORMAT, VERSION);
    AUTO(text_free) struct text text = {0};
    const struct partition *holder = NULL;
    struct volume *volume;
    FOR_EACH (each, &lineage->items[0])
        FOR_EACH (partition, disk->table)
            if (holds_tree(partition) && streq(partition->partuuid, each->name.partuuid) &&
                (!holder || each->role == VOLUME_ROOT))
                holder = partition;
    lineage_print(lineage, document);
    json_print(document, &text);
    if (!holder || !TRY(volumes_get(disk->volumes, holder->number, &volume)) ||
        !baseline_has_room(volume_directory(volume), text.size))
        return 0;
    TRY(copy_make_state_directory(volume_directory(volume), disk->medium->path, BASELINE_NAME));
    return volume_write(volume, PATH, text.data, text.size, 0600);
}

/* Describes its shape too. The ID is empty where the system has none yet, as before its first boot. */
static char *machine_id_of(const struct open_disk *disk, unsigned root, struct shape *shape)
{
    AUTO(chain_free) struct boot_chain chain = {0};
    AUTO(text_free) struct text id = {0};
    if (chain_load(disk->volumes, disk->table, &(struct root_hints){.root = root}, &chain) < 0 ||
        !chain.has_system)
        return xstrdup("");
    chain_describe_shape(&chain, shape);
    if (system_read(&chain, "/etc/machine-id", (size_t)KIB, &id) <= 0 ||
        strspn(id.data, "0123456789abcdef") != MACHINE_ID_LENGTH)
        return xstrdup("");
    return xstrndup(id.data, MACHINE_ID_LENGTH);
}

enum kinship lineage_pair_disks(const struct lineage *source, const struct open_disk *source_disk,
                                const struct lineage *target, const struct open_disk *target_disk,
                                struct mapping *out)
{
    enum kinship kinship = lineage_pair(source, target, out);
    struct transfer root = {0};
    if (kinship == KINSHIP_NONE)
        return kinship;
    FOR_EACH (transfer, out)
        root = transfer->role == VOLUME_ROOT ? *transfer : root;
    AUTO_FREE char *ours = machine_id_of(source_disk, root.from.partition, &out->from);
    AUTO_FREE char *theirs = machine_id_of(target_disk, root.to.partition, &out->to);
    return *ours && *theirs && !streq(ours, theirs) ? KINSHIP_OTHER_BOARD : kinship;
}

int lineage_inherit_baselines(const struct lineage *of_source, const struct open_disk *source,
                              const struct open_disk *target, const struct mapping *mapping)
{
    FOR_EACH (transfer, mapping) {
        AUTO(strings_free) struct strings uuids = {0};
        AUTO(predecessors_free) struct predecessors earlier = {0};
        const struct partition *from = table_find(source->table, transfer->from.partition);
        lineage_list_predecessors(of_source, from->number, &earlier);
        FOR_EACH (each, &earlier)
            strings_add(&uuids, each->key);
        strings_add(&uuids, baseline_key(from));
        FOR_EACH (to, target->table)
            if (uuids.count > 1 && streq(to->partuuid, transfer->to.partuuid))
                TRY(baseline_inherit(source, from, target, to, &uuids));
    }
    return 0;
}
