/*
 * Boards whose ROM looks for U-Boot in SPI flash, on eMMC and on the card. The drive can stand alone only if
 * one of the first two holds a build that scans it.
 */
#include "board/methods/method.h"
#include "board/methods/u_boot_find.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/system/fallback.h"
#include "bootshift/system/system.h"

#include <stdio.h>
#include <string.h>

/* The one that runs with the card out, or NULL. */
static const struct loader *standing_loader(void)
{
    const struct loaders *loaders = loaders_find();
    return loaders->count && !loaders->items[0].is_on_card ? &loaders->items[0] : NULL;
}

/* Where in the loader's order that kind of disk comes; NULL if nowhere. */
static const char *place_of(const struct loader *loader, enum bus bus)
{
    return strstr(loader->targets, bus == BUS_SATA ? "scsi" : bus == BUS_EMMC ? "mmc" : bus_name(bus));
}

static void read_state(const struct board *board, struct volume *boot, struct firmware_state *out)
{
    const struct loaders *loaders = loaders_find();
    const struct loader *loader = standing_loader();
    (void)board, (void)boot;
    snprintf(out->description, sizeof(out->description), "%s %s%s",
             loader && loader->hands_over_to_petitboot ? "Petitboot" : "U-Boot", loader ? "in " : "",
             loader                ? loader->home
             : loaders->unreadable ? "(run as root to see where)"
                                   : "on the card");
    AUTO(strings_free) struct strings targets = {0};
    strings_split(&targets, loaders->items[0].targets, " ");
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
    const struct loaders *loaders = loaders_find();
    const struct loader *loader = standing_loader();
    if (!loader)
        text_add_string(why, loaders->unreadable ? "only root can look for a loader in SPI flash or eMMC"
                             : loaders->has_flash
                                 ? "neither SPI flash nor eMMC holds U-Boot"
                                 : "no loader was found on eMMC, and Linux sees no SPI flash");
    else if (loader->hands_over_to_petitboot)
        text_format(why, "%s holds Petitboot, which picks a system by its own rules", loader->home);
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

static char *help(const struct board *board)
{
    AUTO_FREE char *command =
        board->is_this_machine && loaders_find()->has_flash ? loader_install_command() : NULL;
    if (!command)
        return NULL;
    return xformat(
        "To do without the card, install U-Boot in SPI flash. Run this on a terminal, since it may "
        "ask which image to take: %s",
        command);
}

static enum preference preference_of(const struct loader *loader, enum bus bus)
{
    /* Which mmc number is the card differs between builds. */
    const char *drive = place_of(loader, bus), *first_card = strstr(loader->targets, "mmc");
    if (!drive || loader->hands_over_to_petitboot)
        return PREFERS_UNKNOWN;
    if (!first_card || drive < first_card)
        return PREFERS_DRIVE;
    return strstr(drive, "mmc") ? PREFERS_UNKNOWN : PREFERS_CARD;
}

/* A first stage may load the U-Boot of another medium, so the answer is certain only where all agree. */
static enum preference preference(const struct board *board, const struct drive *target)
{
    if (!board->is_this_machine || !loaders_find()->count)
        return PREFERS_UNKNOWN;
    enum preference first = preference_of(&loaders_find()->items[0], board_bus(board, target));
    FOR_EACH (loader, loaders_find())
        if (preference_of(loader, board_bus(board, target)) != first)
            return PREFERS_UNKNOWN;
    return first;
}

static bool lists_partitions(const struct drive *drive)
{
    return sys_exists("/sys/block/%s/%sp1", drive->name, drive->name) ||
           sys_exists("/sys/block/%s/%s1", drive->name, drive->name);
}

/* One that has partitions and cannot be looked into may. */
static bool may_boot(const struct drive *drive)
{
    AUTO_FREE char *node = sys_device(drive->name);
    AUTO(medium_close) struct medium medium = MEDIUM_CLOSED;
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    if (medium_open(node, &medium) < 0 || table_read(&medium, table) < 0)
        return lists_partitions(drive);
    AUTO(volumes_release) struct volumes *volumes = volumes_open(&medium, table, false);
    AUTO(chain_free) struct boot_chain chain = {0};
    return chain_load(volumes, table, NULL, &chain) < 0 || !chain_is_hidden(&chain);
}

static void check_target(const struct board *board, const struct drive *target, enum boot_mode mode,
                         struct volume *boot, struct notes *notes)
{
    const struct loader *loader = board->is_this_machine && mode == BOOT_MODE_FULL ? standing_loader() : NULL;
    const char *place = loader ? place_of(loader, board_bus(board, target)) : NULL;
    AUTO(drives_free) struct drives drives = {0};
    (void)boot;
    if (place)
        drives_list(&drives);
    FOR_EACH (other, &drives) {
        const char *other_place = other->bus > BUS_SD ? place_of(loader, other->bus) : NULL;
        if (other_place && other_place <= place && !streq(other->name, target->name) &&
            !drive_holds_root(other->name) && may_boot(other))
            note_set_remedy(
                note_add(notes, NOTE_WARNING, "other-disk-first",
                         "With the card out, U-Boot may start the system on %s (%s) instead of the drive's.",
                         other->name, bus_title(other->bus)),
                "Leave the card in, or first remove or wipe %s.", other->name);
    }
}

static char *capture(struct text *content)
{
    const struct loader *loader = standing_loader();
    if (!loader)
        return NULL;
    text_format(content, "U-Boot 20%c%s%cboot_targets=%s%c", 0,
                loader->hands_over_to_petitboot ? "petitboot" : "", 0, loader->targets, 0);
    return xformat("/dev/%s", loader->node);
}

const struct boot_method method_u_boot = {.name = "u-boot",
                                          .read = read_state,
                                          .reaches = reaches,
                                          .help = help,
                                          .preference = preference,
                                          .capture = capture,
                                          .check_target = check_target};
