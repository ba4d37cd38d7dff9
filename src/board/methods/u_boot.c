/*
 * Boards whose ROM looks for U-Boot in SPI flash, on eMMC and on the card. The drive can stand alone only if
 * one of the first two holds a build that scans it. They are read to find out, and never written.
 */
#include "board/methods/method.h"
#include "bootshift/base/memory.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LOADER_AREA (16 * MIB)
#define WINDOW (256 * KIB)
#define OVERLAP 256
#define TARGETS_KEY "boot_targets="

struct loader {
    const char *home; /* "SPI flash" or "eMMC"; NULL if none was found */
    char node[32];
    char targets[128]; /* "mmc1 mmc0 nvme usb"; empty if it does not say */
    bool unreadable;   /* a chip is there, but reading it needs root */
    bool has_flash;
};

static void take_targets(const char *window, size_t size, struct loader *loader)
{
    const char *end = window + size;
    for (const char *at = window; (at = memmem(at, (size_t)(end - at), TARGETS_KEY, strlen(TARGETS_KEY)));
         at++) {
        const char *value = at + strlen(TARGETS_KEY);
        size_t length = strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789_ ");
        if (at > window && !at[-1] && length && value + length < end && !value[length] && !*loader->targets)
            COPY_STRING(loader->targets, value);
    }
}

static void scan(const char *node, const char *home, struct loader *loader)
{
    AUTO_FREE char *path = sys_path("/dev/%s", node);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    AUTO_FREE char *window = xalloc(WINDOW + 1);
    loader->unreadable |= fd < 0 && errno == EACCES;
    for (uint64_t offset = 0; fd >= 0 && offset < LOADER_AREA && !*loader->targets;
         offset += WINDOW - OVERLAP) {
        ssize_t got = pread(fd, window, WINDOW, (off_t)offset);
        if (got <= 0)
            break;
        window[got] = '\0';
        take_targets(window, (size_t)got, loader);
        if (*loader->targets || (!loader->home && memmem(window, (size_t)got, "U-Boot 20", 9))) {
            loader->home = home;
            COPY_STRING(loader->node, node);
        }
    }
}

/* In the ROM's order. Read once: SPI flash is slow. */
static const struct loader *find_loader(void)
{
    static struct loader loader;
    static bool searched;
    if (searched)
        return &loader;
    searched = true;
    AUTO(strings_free) struct strings chips = {0};
    AUTO(drives_free) struct drives drives = {0};
    sys_list(&chips, "/sys/class/mtd");
    loader.has_flash = chips.count > 0;
    FOR_EACH (chip, &chips)
        if (!ends_with(*chip, "ro"))
            scan(*chip, "SPI flash", &loader);
    drives_list(&drives);
    FOR_EACH (drive, &drives)
        if (drive->bus == BUS_EMMC && !loader.home)
            scan(drive->name, "eMMC", &loader);
    return &loader;
}

/* Where in the loader's order that kind of target comes; NULL if nowhere. */
static const char *place_of(const struct loader *loader, enum bus bus)
{
    return strstr(loader->targets, bus == BUS_SATA ? "scsi" : bus_name(bus));
}

static void read_state(const struct board *board, struct volume *boot, struct firmware_state *out)
{
    const struct loader *loader = find_loader();
    (void)board, (void)boot;
    snprintf(out->description, sizeof(out->description), "U-Boot %s%s", loader->home ? "in " : "",
             loader->home         ? loader->home
             : loader->unreadable ? "(run as root to see where)"
                                  : "on the card");
    AUTO(strings_free) struct strings targets = {0};
    strings_split(&targets, loader->targets, " ");
    AUTO_FREE char *order = strings_join(&targets, ",");
    COPY_STRING(out->order, order);
}

static enum reach reaches(const struct board *board, const struct boot_target *target, struct text *why)
{
    enum bus bus = board_bus(board, target->drive);
    if (!board->is_this_machine) {
        text_add_string(why, "the board's SPI flash and eMMC cannot be looked at from here");
        return REACH_UNSEEN;
    }
    const struct loader *loader = find_loader();
    if (!loader->home)
        text_add_string(why, loader->unreadable ? "only root can look for a loader in SPI flash or eMMC"
                             : loader->has_flash
                                 ? "neither SPI flash nor eMMC holds U-Boot"
                                 : "no loader was found on eMMC, and Linux sees no SPI flash");
    else if (drive_holds_root(loader->node))
        text_add_string(why, "the only U-Boot is on the eMMC that holds the system");
    else if (!place_of(loader, bus))
        text_format(why, "the U-Boot in %s does not list %s among its boot targets", loader->home,
                    bus_title(bus));
    else if (target->sector_size != 512)
        text_add_string(why, "U-Boot cannot be relied on to read a drive with 4096-byte sectors");
    else {
        text_format(why, "the U-Boot in %s boots from %s", loader->home, bus_title(bus));
        return REACHES;
    }
    return REACH_UNSEEN;
}

static enum preference preference(const struct board *board, enum bus bus)
{
    const struct loader *loader = board->is_this_machine ? find_loader() : NULL;
    if (!loader || !place_of(loader, bus))
        return PREFERS_UNKNOWN;
    /* Which mmc number is the card differs between builds. */
    const char *drive = place_of(loader, bus), *first_card = strstr(loader->targets, "mmc");
    if (!first_card || drive < first_card)
        return PREFERS_DRIVE;
    return strstr(drive, "mmc") ? PREFERS_UNKNOWN : PREFERS_CARD;
}

static char *capture(struct text *content)
{
    const struct loader *loader = find_loader();
    text_format(content, "U-Boot 20%c" TARGETS_KEY "%s%c", 0, loader->targets, 0);
    return loader->home ? xformat("/dev/%s", loader->node) : NULL;
}

const struct boot_method method_u_boot = {
    .name = "u-boot", .read = read_state, .reaches = reaches, .preference = preference, .capture = capture};
