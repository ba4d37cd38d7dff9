/* Whether an EEPROM can be changed from here, and with which image. */
#include "board/rpi/rpi.h"
#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/probe/machine.h"

#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define SELF_UPDATE_FROM_EMMC_SINCE 1650968668u
#define BACKUP_DIRECTORY "/var/lib/raspberrypi/bootloader/backup"

/* The vendor's script looks for the words, whatever filter they are under. */
static bool is_frozen(const struct text *config)
{
    return rpi_config_is(config, "FREEZE_VERSION", "1") || strstr(text_string(config), "\nFREEZE_VERSION=1");
}

const char *eeprom_lock_reason(const struct board *board)
{
    uint64_t is_signed = 0;
    AUTO_FREE char *unlocked = eeprom_default("CM4_ENABLE_RPI_EEPROM_UPDATE");
    if (device_tree_number("chosen/bootloader/signed", &is_signed) && is_signed)
        return "secure boot takes signed settings only";
    if (board->profile.eeprom_locked &&
        (!streq(unlocked, "1") || eeprom_running_time() < SELF_UPDATE_FROM_EMMC_SINCE))
        return "this module's EEPROM is not written from Linux";
    return NULL;
}

static const struct eeprom_release *newest(const struct eeprom_releases *releases, bool configured_only)
{
    const struct eeprom_release *best = NULL;
    FOR_EACH (release, releases)
        if ((release->is_configured_channel || !configured_only) &&
            (!best || release->build_time > best->build_time))
            best = release;
    return best;
}

/*
 * The same version, or as raspi-config does a newer one, since packages keep few; never an older one. Another
 * channel only where this one falls short.
 */
static int pick_release(const struct board *board, const struct eeprom_releases *releases, uint64_t current,
                        bool update, const struct eeprom_release **out)
{
    const struct profile *profile = &board->profile;
    uint64_t needed = max_u64(profile->usb_since, profile->nvme_since);
    const struct eeprom_release *same = NULL, *best = newest(releases, true);
    FOR_EACH (release, releases)
        if (!same && release->build_time == current)
            same = release;
    if (!best || best->build_time < needed || (best->build_time < current && !same))
        best = newest(releases, false);
    *out = same && (!update || best->build_time <= current) ? same : best;
    if (!*out || (*out)->build_time < current)
        return with_remedy(
            refuse("no installed bootloader image is as new as the board's, of %s", eeprom_day(current).text),
            "Upgrade the rpi-eeprom package. If it has none, use the Imager's bootloader card.");
    if (update || *out == same || (*out)->is_configured_channel)
        return 0;
    return guard(board->allowed, GUARD_FIRMWARE_UPDATE,
                 with_remedy(refuse("only release channel '%s' has a bootloader as new as the board's, of %s",
                                    (*out)->channel, eeprom_day(current).text),
                             "Run 'sudo bootshift boot --update-firmware' and reboot first."));
}

/* The ROM runs recovery.bin from a card or an eMMC only. Elsewhere the bootloader has to update itself. */
static int require_flashing(const struct board *board, const struct eeprom *running, struct volume *boot)
{
    if (!board->profile.eeprom_locked && board->boot_bus <= BUS_EMMC)
        return 0;
    AUTO(config_free) struct config config = {0};
    if (boot)
        TRY(volume_read_config(boot, "/config.txt", &config));
    const char *setting = rpi_config_is(&running->config, "ENABLE_SELF_UPDATE", "0") ? "ENABLE_SELF_UPDATE=0"
                          : is_frozen(&running->config)                              ? "FREEZE_VERSION=1"
                          : streq(config_get(&config, &board->config_view, "bootloader_update"), "0")
                              ? "bootloader_update=0 in config.txt"
                              : NULL;
    if (!setting)
        return 0;
    return with_remedy(
        refuse("with %s, an update on this boot partition would never be flashed", setting), "%s",
        board->profile.eeprom_locked ? "Use rpiboot from another computer."
                                     : "Put in an SD card with a FAT partition, and name it with --from.");
}

int eeprom_choose(const struct board *board, const struct eeprom *running, const struct eeprom *next,
                  bool update, struct volume *boot, struct eeprom_release *out)
{
    AUTO(eeprom_releases_free) struct eeprom_releases releases = {0};
    const struct eeprom_release *release;
    if (eeprom_lock_reason(board))
        return with_remedy(refuse("%s", eeprom_lock_reason(board)), "Use rpiboot from another computer.");
    TRY(program_require("rpi-eeprom-config", "rpi-eeprom"));
    eeprom_releases_list(&board->profile, &releases);
    TRY(pick_release(board, &releases, next->build_time, update, &release));
    if (release->build_time != next->build_time && is_frozen(&next->config))
        return with_remedy(refuse("the bootloader's version is frozen by FREEZE_VERSION=1"),
                           "Remove that line with: sudo rpi-eeprom-config --edit");
    *out = *release;
    return require_flashing(board, running, boot);
}

static bool flashes_at_once(const struct profile *profile)
{
    AUTO_FREE char *immediate = eeprom_default("RPI_EEPROM_IMMEDIATE_UPDATE");
    AUTO_FREE char *flashrom = eeprom_default("RPI_EEPROM_USE_FLASHROM");
    return streq(profile->chip, "2712") || streq(immediate, "1") || streq(flashrom, "1");
}

/* The vendor's script saves the old settings before each update. */
int eeprom_require_current(const struct profile *profile)
{
    AUTO(strings_free) struct strings names = {0};
    struct timespec uptime;
    if (!flashes_at_once(profile) || clock_gettime(CLOCK_BOOTTIME, &uptime) < 0)
        return 0;
    time_t now = time(NULL);
    sys_list(&names, BACKUP_DIRECTORY);
    FOR_EACH (name, &names) {
        AUTO_FREE char *path = sys_path(BACKUP_DIRECTORY "/%s", *name);
        struct stat backup;
        if (stat(path, &backup) == 0 && backup.st_mtime >= now - uptime.tv_sec && backup.st_mtime <= now + 1)
            return with_remedy(
                refuse("the EEPROM was flashed in this boot, and a change now would undo that"),
                "Reboot once first.");
    }
    return 0;
}
