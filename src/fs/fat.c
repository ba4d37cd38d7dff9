/* FAT12, FAT16 and FAT32. */
#include "fs/fat.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/fs/mtools.h"
#include "fs/free/finders.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define FEWEST_FAT16_CLUSTERS 4085
#define FEWEST_FAT32_CLUSTERS 65525
#define ENTRIES_A_READ 65536

int fat_read_geometry(const struct fs_reader *reader, struct fat_geometry *out)
{
    const uint8_t *boot = out->boot_sector;
    TRY(reader->read(reader->context, out->boot_sector, sizeof(out->boot_sector), 0));
    bool is_fat32 = get_le(boot + 22, 2) == 0;
    uint64_t table_sectors = is_fat32 ? get_le(boot + 36, 4) : get_le(boot + 22, 2);
    out->sector = get_le(boot + 11, 2);
    out->cluster = boot[13] * out->sector;
    if (out->sector < 512 || out->cluster == 0)
        return refuse("its FAT boot sector is damaged");
    out->size = (get_le(boot + 19, 2) ? get_le(boot + 19, 2) : get_le(boot + 32, 4)) * out->sector;
    out->table_start = get_le(boot + 14, 2) * out->sector;
    out->root_start = out->table_start + boot[16] * table_sectors * out->sector;
    out->data_start = out->root_start + round_up(get_le(boot + 17, 2) * 32, out->sector);
    if (out->data_start >= out->size || out->size > reader->size || table_sectors == 0)
        return with_remedy(refuse("its FAT filesystem does not fit the partition"),
                           "Check it with fsck.fat.");
    out->clusters = (out->size - out->data_start) / out->cluster;
    out->bits = is_fat32 ? 32 : out->clusters < FEWEST_FAT16_CLUSTERS ? 12 : 16;
    out->clusters = min_u64(out->clusters, table_sectors * out->sector * 8 / out->bits - 2);
    out->state_offset = is_fat32 ? 65 : 37;
    return 0;
}

uint32_t fat_table_entry(const uint8_t *table, uint64_t index, unsigned bits)
{
    if (bits == 12)
        return get_le(table + index * 3 / 2, 2) >> (index % 2 * 4) & 0xfff;
    return get_le(table + index * bits / 8, bits / 8) & 0x0fffffff;
}

static int map(const struct fs_reader *reader, bool settled, struct fs_map *out)
{
    (void)settled;
    struct fat_geometry fat;
    TRY(fat_read_geometry(reader, &fat));
    AUTO_FREE uint8_t *table = xalloc(ENTRIES_A_READ * 4);
    extents_add(&out->needed, 0, fat.data_start);
    for (uint64_t first = 0; first < fat.clusters + 2; first += ENTRIES_A_READ) {
        uint64_t count = min_u64(ENTRIES_A_READ, fat.clusters + 2 - first);
        TRY(reader->read(reader->context, table, (size_t)(count * fat.bits + 7) / 8,
                         fat.table_start + first * fat.bits / 8));
        for (uint64_t i = first ? 0 : 2; i < count; i++)
            if (fat_table_entry(table, i, fat.bits))
                extents_add(&out->needed, fat.data_start + (first + i - 2) * fat.cluster, fat.cluster);
    }
    return 0;
}

static int survey(const struct fs_reader *reader, bool live, struct fs_facts *out)
{
    struct fat_geometry fat;
    AUTO(fs_map_free) struct fs_map used = {0};
    TRY(fat_read_geometry(reader, &fat));
    TRY(map(reader, !live, &used));
    *out = (struct fs_facts){.size = fat.size,
                             .needed = extents_size(&used.needed),
                             .unit = (uint32_t)fat.sector,
                             .fixed_size = true};
    out->data = out->needed - fat.data_start;
    return 0;
}

static uint32_t parse_serial(const char *uuid)
{
    char *rest;
    uint32_t high = (uint32_t)strtoul(uuid, &rest, 16);
    return high << 16 | (uint32_t)strtoul(rest + (*rest == '-'), NULL, 16);
}

/* No loop device is made until the serial has changed, or udev would see it twice. */
static int patch_boot_sector(const struct fs_finish *request, const struct fat_geometry *fat, uint64_t offset)
{
    const struct region *region = &request->region;
    uint8_t sector[512];
    TRY(medium_read(region->medium, sector, sizeof(sector), region->start + offset));
    if (request->was_mounted)
        sector[fat->state_offset] &= 0xfe;
    if (*request->wanted->uuid)
        put_le(sector + fat->state_offset + 2, 4, parse_serial(request->wanted->uuid));
    return medium_write_checked(region->medium, sector, sizeof(sector), region->start + offset);
}

static int relabel(const struct region *region, const char *label)
{
    AUTO(loop_close) struct loop disk = LOOP_CLOSED;
    /* From the disk's start udev does not see the old label a second time, but a fence forbids that. */
    uint64_t lead = region->medium->fence.is_up ? 0 : region->start;
    TRY(loop_open(region->medium, region->start - lead, lead + region->size, true, &disk));
    AUTO_FREE char *image = xformat("%s@@%" PRIu64, disk.node, lead);
    AUTO_FREE char *name = xformat("::%s", label);
    TRY(*label ? MTOOLS("mlabel", "-i", image, name) : MTOOLS("mlabel", "-i", image, "-c", "::"));
    return loop_flush(&disk);
}

static int finish(const struct fs_finish *request)
{
    struct fs_reader reader = region_reader(&request->region);
    struct fat_geometry fat;
    TRY(fat_read_geometry(&reader, &fat));
    uint64_t backup = fat.bits == 32 ? get_le(fat.boot_sector + 50, 2) * fat.sector : 0;
    TRY(patch_boot_sector(request, &fat, 0));
    if (backup && backup < fat.table_start)
        TRY(patch_boot_sector(request, &fat, backup));
    if (streq(request->wanted->label, request->was->label))
        return 0;
    TRY(relabel(&request->region, request->wanted->label));
    /* mlabel writes capitals only. An update puts back the label that the target had. */
    AUTO(loop_close) struct loop loop = LOOP_CLOSED;
    if (!strpbrk(request->wanted->label, "abcdefghijklmnopqrstuvwxyz"))
        return 0;
    TRY(loop_open(request->region.medium, request->region.start, request->region.size, true, &loop));
    TRY(RUN("fatlabel", loop.node, request->wanted->label));
    return loop_flush(&loop);
}

static int make(const struct fs_make *request)
{
    struct fs_reader reader = region_reader(&request->model);
    struct fat_geometry model = {.bits = 32, .cluster = 4 * KIB};
    if (request->model.medium)
        TRY(fat_read_geometry(&reader, &model));
    uint64_t sector = request->region.medium->sector_size, size = request->region.size;
    uint64_t cluster = max_u64(model.cluster, sector), fat32_floor = FEWEST_FAT32_CLUSTERS + 2048;
    while (model.bits == 32 && cluster > sector && size / cluster < fat32_floor)
        cluster /= 2;

    AUTO(strings_free) struct strings argv = {0};
    STRINGS_ADD(&argv, "mkfs.fat", "-I");
    strings_format(&argv, "-S%" PRIu64, sector);
    strings_format(&argv, "-h%" PRIu64, min_u64(request->region.start / sector, INT32_MAX));
    strings_format(&argv, "-i%08" PRIx32, parse_serial(request->identity->uuid));
    if (*request->identity->label)
        STRINGS_ADD(&argv, "-n", request->identity->label);
    /* Too few clusters make no FAT32, and then mkfs.fat chooses. */
    if (model.bits == 32 && size / cluster >= fat32_floor) {
        strings_add(&argv, "-F32");
        strings_format(&argv, "-s%" PRIu64, cluster / sector);
    }
    return region_run(&request->region, true, &argv);
}

/* Whether any "<first-last>" in mshowfat's answer lies in the ranges. */
static bool chain_touches(const struct fat_geometry *fat, const char *chain, struct extents *ranges)
{
    for (char *rest; (chain = strchr(chain, '<')); chain = rest) {
        uint64_t first = strtoull(chain + 1, &rest, 10),
                 last = *rest == '-' ? strtoull(rest + 1, &rest, 10) : first;
        if (first >= 2 && extents_touch(ranges, fat->data_start + (first - 2) * fat->cluster,
                                        (last - first + 1) * fat->cluster))
            return true;
    }
    return false;
}

static int find_files(const struct region *region, struct extents *ranges, struct strings *paths)
{
    struct fs_reader reader = region_reader(region);
    struct fat_geometry fat;
    AUTO(loop_close) struct loop loop = LOOP_CLOSED;
    AUTO(strings_free) struct strings entries = {0};
    TRY(fat_read_geometry(&reader, &fat));
    TRY(loop_open(region->medium, region->start, region->size, false, &loop));
    TRY(mtools_entries(&loop, "/", true, &entries));
    FOR_EACH (entry, &entries) {
        AUTO_FREE char *name = mtools_name(*entry);
        AUTO(text_free) struct text chain = {0};
        TRY(mtools_run(&(struct run){
            .argv = ARGV("mshowfat", "-i", loop.node, name), .output = &chain, .highest_success = 1}));
        if (chain_touches(&fat, text_string(&chain), ranges))
            strings_add(paths, *entry);
    }
    return 0;
}

/* fsck.fat exits with 1 for a dirty flag too, which every mounted FAT has. A chain that is too long is
 * harmless. */
static int has_cut_files(const struct region *region)
{
    static const char complaint[] = "cluster chain length is ";
    AUTO(loop_close) struct loop loop = LOOP_CLOSED;
    AUTO(text_free) struct text report = {0};
    TRY(loop_open(region->medium, region->start, region->size, false, &loop));
    TRY(run(
        &(struct run){.argv = ARGV("fsck.fat", "-n", loop.node), .output = &report, .highest_success = 1}));
    for (const char *rest = text_string(&report); (rest = strstr(rest, complaint));)
        if (*(rest += strlen(complaint)) != '>')
            return 1;
    return 0;
}

const struct filesystem filesystem_fat = {
    .package = "dosfstools mtools",
    .programs = {"mkfs.fat", "fatlabel", "mcopy", "mlabel"},
    .driver = "vfat",
    .gpt_type = "ebd0a0a2-b9e5-4433-87c0-68b6b72699c7",
    .label_limit = 11,
    .holds_plain_files = true,
    .firmware_reads = true,
    .ignores_case = true,
    .has_short_serial = true,
    .needs_own_sector = true,
    .overhead = 2 * MIB,
    .survey = survey,
    .map = map,
    .finish = finish,
    .find_free = find_free_by_map,
    .make = make,
    .has_cut_files = has_cut_files,
    .find_files = find_files,
};
