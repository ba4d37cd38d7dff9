#include "board/methods/u_boot_find.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/probe/drive.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define LOADER_AREA ((size_t)(16 * MIB))
#define ENVIRONMENT_LIMIT ((size_t)(256 * KIB))
#define SECTOR 512
#define TARGETS_KEY "boot_targets="
#define ARMBIAN_SCRIPT "/usr/lib/u-boot/platform_install.sh"

/* A CRC, in a redundant one a flag byte, and then the variables. Its size is not stored: some whole sectors.
 */
static bool is_saved_environment(const struct text *area, size_t start, size_t holding)
{
    const Bytef *data = (const Bytef *)text_string(area) + start;
    for (size_t header = 4; header <= 5; header++) {
        uLong crc = 0;
        for (size_t done = header, end = SECTOR; end <= ENVIRONMENT_LIMIT && start + end <= area->size;
             end += SECTOR) {
            crc = crc32(crc, data + done, (uInt)(end - done));
            done = end;
            if (crc == get_le(data, 4) && start + end > holding)
                return true;
        }
    }
    return false;
}

static bool is_in_saved_environment(const struct text *area, size_t position)
{
    /* The variables follow each other with a single NUL between them. */
    const char *data = text_string(area);
    size_t first = position;
    while (first > 1 && position - first < ENVIRONMENT_LIMIT && (data[first - 1] || data[first - 2]))
        first--;
    for (size_t start = (size_t)round_down(position, SECTOR);; start -= SECTOR) {
        if (is_saved_environment(area, start, position))
            return true;
        if (!start || start + 5 <= first)
            return false;
    }
}

static bool has_words(const struct text *area, const char *words)
{
    return area->size && memmem(area->data, area->size, words, strlen(words));
}

bool loader_parse(const struct text *area, struct loader *out)
{
    const char *data = text_string(area), *end = data + area->size;
    unsigned tries = 0;
    for (const char *at = data;
         (at = memmem(at, (size_t)(end - at), TARGETS_KEY, strlen(TARGETS_KEY))) && tries++ < 16; at++) {
        const char *value = at + strlen(TARGETS_KEY);
        size_t position = (size_t)(at - data),
               length = strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789_ ");
        bool may_be_first = position % SECTOR == 4 || position % SECTOR == 5;
        if (value[length] || !position || (at[-1] && !may_be_first))
            continue;
        if (is_in_saved_environment(area, position)) {
            COPY_STRING(out->targets, value);
            break;
        }
        if (!*out->targets && !at[-1])
            COPY_STRING(out->targets, value);
    }
    out->hands_over_to_petitboot = has_words(area, "petitboot") || has_words(area, "Petitboot");
    return *out->targets || out->hands_over_to_petitboot || has_words(area, "U-Boot 20");
}

static void read_area(const char *node, struct text *area, struct loaders *loaders)
{
    AUTO_FREE char *path = sys_device(node);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    AUTO_FREE char *piece = xalloc(ENVIRONMENT_LIMIT);
    loaders->unreadable |= fd < 0 && errno == EACCES;
    ssize_t got;
    for (size_t done = 0; fd >= 0 && done < LOADER_AREA && (got = read(fd, piece, ENVIRONMENT_LIMIT)) > 0;
         done += (size_t)got)
        text_add(area, piece, (size_t)got);
    text_add(area, "", 0);
    /* The next partition of the chip starts on a sector again. */
    while (area->size % SECTOR)
        text_add(area, "\0", 1);
}

static void add_loader(const struct text *area, struct loader model, const char *node,
                       struct loaders *loaders)
{
    COPY_STRING(model.node, node);
    if (loaders->count < COUNT_OF(loaders->items) && loader_parse(area, &model))
        loaders->items[loaders->count++] = model;
}

/* The program and its environment may be in different partitions of the chip. */
static void search_flash(struct loaders *loaders)
{
    AUTO(strings_free) struct strings chips = {0};
    AUTO(text_free) struct text area = {0};
    sys_list(&chips, "/sys/class/mtd");
    loaders->has_flash = chips.count > 0;
    FOR_EACH (chip, &chips)
        if (!ends_with(*chip, "ro") && area.size < 2 * LOADER_AREA)
            read_area(*chip, &area, loaders);
    if (chips.count)
        add_loader(&area, (struct loader){.home = "SPI flash"}, chips.items[0], loaders);
}

static void search_disks(enum bus bus, struct loader model, struct loaders *loaders)
{
    AUTO(drives_free) struct drives drives = {0};
    drives_list(&drives);
    FOR_EACH (drive, &drives) {
        AUTO(text_free) struct text area = {0};
        AUTO_FREE char *boot_area = xformat("%sboot0", drive->name);
        if (drive->bus != bus)
            continue;
        if (sys_exists("/sys/block/%s", boot_area))
            read_area(boot_area, &area, loaders);
        read_area(drive->name, &area, loaders);
        add_loader(&area, model, drive->name, loaders);
    }
}

const struct loaders *loaders_find(void)
{
    static struct loaders loaders;
    static bool searched;
    if (searched)
        return &loaders;
    searched = true;
    search_flash(&loaders);
    search_disks(BUS_EMMC, (struct loader){.home = "eMMC"}, &loaders);
    search_disks(BUS_SD, (struct loader){.home = "the card", .is_on_card = true}, &loaders);
    return &loaders;
}

char *loader_install_command(void)
{
    AUTO_FREE char *armbian = sys_read(ARMBIAN_SCRIPT);
    if (armbian && strstr(armbian, "write_uboot_platform_mtd"))
        return xstrdup("sudo bash -c '. " ARMBIAN_SCRIPT
                       " && write_uboot_platform_mtd \"$DIR\" /dev/mtdblock0'");
    AUTO(strings_free) struct strings products = {0};
    AUTO(strings_free) struct strings commands = {0};
    sys_list(&products, "/usr/lib/u-boot");
    FOR_EACH (product, &products) {
        AUTO_FREE char *radxa = sys_read("/usr/lib/u-boot/%s/setup.sh", *product);
        if (radxa && strstr(radxa, "update_spinor"))
            strings_format(&commands, "sudo /usr/lib/u-boot/%s/setup.sh update_spinor", *product);
    }
    /* Of several products, the wrong one's loader could keep the board from starting at all. */
    return commands.count == 1 ? xstrdup(commands.items[0]) : NULL;
}
