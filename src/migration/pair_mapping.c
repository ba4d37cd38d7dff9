#include "migration/pair_mapping.h"
#include "bootshift/migration/admit.h"
#include "bootshift/system/shape.h"

struct open_disk system_disk_files(const struct system_disk *disk)
{
    return (struct open_disk){disk->medium, disk->table, disk->volumes};
}

static int pair_by_lineage(const struct pair *pair, struct mapping *mapping, enum kinship *kinship)
{
    const struct open_disk card = system_disk_files(&pair->facts.disks[SIDE_CARD]),
                           drive = system_disk_files(&pair->facts.disks[SIDE_DRIVE]);
    AUTO(lineage_free) struct lineage of_card = {0};
    AUTO(lineage_free) struct lineage of_drive = {0};
    TRY(lineage_read(&card, &of_card));
    TRY(lineage_read(&drive, &of_drive));
    *kinship = lineage_pair_disks(&of_card, &card, &of_drive, &drive, mapping);
    return 0;
}

int pair_kinship(const struct pair *pair, enum kinship *out)
{
    AUTO(mapping_free) struct mapping unused = {0};
    return pair_by_lineage(pair, &unused, out);
}

static void add_pair(struct pair *pair, unsigned on_card, unsigned on_drive, enum volume_role role)
{
    struct mapping *mapping = &pair->facts.record.mapping;
    const struct partition *from = table_find(pair->facts.disks[SIDE_CARD].table, on_card),
                           *to = table_find(pair->facts.disks[SIDE_DRIVE].table, on_drive);
    if (from && to && !mapping_from(mapping, on_card) && !mapping_to(mapping, on_drive))
        mapping_add(mapping, from, to)->role = role;
}

/* A drive that was made by hand has no lineage. Its volumes are known by where the two systems mount them. */
static void pair_by_mount_points(struct pair *pair)
{
    const struct system_disk *card = &pair->facts.disks[SIDE_CARD], *drive = &pair->facts.disks[SIDE_DRIVE];
    FOR_EACH (from, card->table)
        FOR_EACH (to, drive->table) {
            AUTO_FREE char *here = chain_mount_point_of(&card->chain, from->number);
            AUTO_FREE char *there = chain_mount_point_of(&drive->chain, to->number);
            if (streq(here, there))
                add_pair(pair, from->number, to->number, VOLUME_DATA);
        }
}

static void make_mapping(struct pair *pair)
{
    const struct boot_chain *card = &pair->facts.disks[SIDE_CARD].chain,
                            *drive = &pair->facts.disks[SIDE_DRIVE].chain;
    AUTO(mapping_free) struct mapping of_lineage = {0};
    enum kinship kinship;
    add_pair(pair, card->root, drive->root, VOLUME_ROOT);
    FOR_EACH (root, &pair->facts.record.mapping) {
        COPY_STRING(root->from.subvolume, chain_subvolume(card));
        COPY_STRING(root->to.subvolume, chain_subvolume(drive));
    }
    if (pair_by_lineage(pair, &of_lineage, &kinship) == 0)
        FOR_EACH (transfer, &of_lineage)
            add_pair(pair, transfer->from.partition, transfer->to.partition,
                     transfer->from.partition == card->boot ? VOLUME_BOOT : VOLUME_DATA);
    shape_copy(&of_lineage.from, &pair->facts.record.mapping.from);
    shape_copy(&of_lineage.to, &pair->facts.record.mapping.to);
    add_pair(pair, card->boot, drive->boot, VOLUME_BOOT);
    pair_by_mount_points(pair);
}

static bool has_locked_branch(const struct system_disk *disk, const struct shape *shape)
{
    FOR_EACH (branch, &shape->branches)
        if (disk->table && partition_is_locked(table_find(disk->table, branch->volume.partition)))
            return true;
    return false;
}

void pair_map(struct pair *pair)
{
    const struct system_disk *card = &pair->facts.disks[SIDE_CARD], *drive = &pair->facts.disks[SIDE_DRIVE];
    const struct state *state = &pair->facts.record.state;
    struct mapping *mapping = &pair->facts.record.mapping;
    mapping_locate(mapping, card->table, drive->table);
    if (!mapping->count && card->chain.has_system && drive->chain.has_system) {
        mapping_free(mapping);
        make_mapping(pair);
    }
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++) {
        struct shape *shape = side == SIDE_CARD ? &mapping->from : &mapping->to;
        /* A disk that is being copied to may have the other's fstab, as yet unedited. */
        bool is_torn = state->torn && side == catch_up_target(state);
        /* A branch that is locked would go on record as gone. */
        if (!is_torn && !has_locked_branch(&pair->facts.disks[side], shape))
            chain_describe_shape(&pair->facts.disks[side].chain, shape);
    }
}

void pair_mapping_to(const struct pair *pair, enum side side, struct mapping *out)
{
    mapping_copy(&pair->facts.record.mapping, side == SIDE_CARD, out);
}
