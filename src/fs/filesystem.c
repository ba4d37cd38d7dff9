#include "bootshift/fs/filesystem.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/mount.h"

static const struct filesystem unknown, sealed_image = {.is_sealed_image = true};

static const struct {
    const char *type;
    const struct filesystem *filesystem;
} known[] = {
    {"ext2", &filesystem_ext},    {"ext3", &filesystem_ext},  {"ext4", &filesystem_ext},
    {"vfat", &filesystem_fat},    {"swap", &filesystem_swap}, {"xfs", &filesystem_xfs},
    {"btrfs", &filesystem_btrfs}, {"f2fs", &filesystem_f2fs}, {"squashfs", &sealed_image},
    {"erofs", &sealed_image},
};

const struct filesystem *filesystem_kind(const char *type)
{
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (streq(known[i].type, type))
            return known[i].filesystem;
    return &unknown;
}

const struct filesystem *filesystem_by_magic(uint32_t magic)
{
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (magic && known[i].filesystem->magic == magic)
            return known[i].filesystem;
    return &unknown;
}

const struct filesystem *filesystem_find(const char *type)
{
    const struct filesystem *kind = filesystem_kind(type);
    return kind->make ? kind : NULL;
}

const char *filesystem_container_name(const char *type)
{
    static const char *const containers[][2] = {
        {"crypto_LUKS", "a LUKS volume"},
        {"LVM2_member", "an LVM volume"},
        {"linux_raid_member", "a RAID member"},
        {"zfs_member", "part of a ZFS pool"},
    };
    for (size_t i = 0; i < COUNT_OF(containers); i++)
        if (streq(type, containers[i][0]))
            return containers[i][1];
    return NULL;
}

bool filesystem_is_pooled(const char *type)
{
    return ends_with(type, "_member");
}

bool filesystem_is_offered(const char *type)
{
    return streq(type, "ext4") || streq(type, "btrfs");
}

int filesystem_require_programs(const struct filesystem *filesystem)
{
    for (const char *const *program = filesystem->programs; *program; program++)
        TRY(program_require(*program, filesystem->package));
    return 0;
}

uint64_t filesystem_room_for(const struct filesystem *filesystem, const struct fs_facts *facts)
{
    /* A sixteenth covers what grows with the size: inode tables, the journal, allocation maps. */
    uint64_t data = facts->data + facts->unshared;
    uint64_t room = data + data / 16 + facts->file_count * 512 + filesystem->overhead;
    return round_up(max_u64(room, filesystem->smallest_size), MIB);
}

int filesystem_grow(const struct medium *medium, const struct partition *partition, struct notes *notes)
{
    const struct filesystem *filesystem = filesystem_kind(partition->fs.type);
    struct region region = region_of(medium, partition);
    AUTO(strings_free) struct strings argv = {0};
    AUTO(private_mount_release) struct private_mount mount = PRIVATE_MOUNT_CLOSED;
    if (filesystem->finish)
        return filesystem->finish(&(struct fs_finish){.region = region,
                                                      .was = &partition->fs,
                                                      .wanted = &partition->fs,
                                                      .grow_to = round_down(region.size, 4096),
                                                      .notes = notes});
    if (filesystem->grow_unmounted) {
        strings_add(&argv, filesystem->grow_unmounted);
        return region_run(&region, true, &argv);
    }
    TRY(private_mount_open(medium, partition, true, NULL, &mount));
    strings_add_all(&argv, filesystem->grow_mounted);
    strings_add(&argv, mount.path);
    TRY(run(&(struct run){.argv = (const char *const *)argv.items}));
    return private_mount_close(&mount);
}

int refuse_feature(const char *name)
{
    return with_remedy(refuse("the source's filesystem has the feature %s, which the target's lacks", name),
                       "Make a new clone, which gets it.");
}

static int read_region(void *context, void *data, size_t size, uint64_t offset)
{
    const struct region *region = context;
    if (offset > region->size || size > region->size - offset)
        return fail("the filesystem reaches past the end of its partition");
    return with_remedy(medium_read(region->medium, data, size, region->start + offset), RESCUE_REMEDY);
}

struct fs_reader region_reader(const struct region *region)
{
    return (struct fs_reader){read_region, (void *)region, region->size};
}

void fs_map_free(struct fs_map *map)
{
    extents_free(&map->needed);
    extents_free(&map->zeroed);
    extents_free(&map->inode_tables);
}

int region_run(const struct region *region, bool writes, const struct strings *argv)
{
    AUTO(loop_close) struct loop loop = LOOP_CLOSED;
    AUTO(strings_free) struct strings full = {0};
    TRY(loop_open(region->medium, region->start, region->size, writes, &loop));
    strings_add_all(&full, (const char *const *)argv->items);
    strings_add(&full, loop.node);
    TRY(run(&(struct run){.argv = (const char *const *)full.items}));
    return writes ? loop_flush(&loop) : 0;
}

int region_check(const struct region *region, const char *const *argv)
{
    AUTO(strings_free) struct strings arguments = {0};
    strings_add_all(&arguments, argv);
    if (region_run(region, false, &arguments) == 0)
        return 0;
    TRY(interrupt_check());
    return ERROR_FAULT;
}

struct fs_history filesystem_history(const struct medium *medium, const struct partition *partition)
{
    const struct filesystem *filesystem = filesystem_kind(partition->fs.type);
    const struct region region = region_of(medium, partition);
    const struct fs_reader reader = region_reader(&region);
    struct fs_facts facts = {0};
    return filesystem->describe && filesystem->describe(&reader, &facts) >= 0 ? facts.history
                                                                              : (struct fs_history){0};
}
