/* What an EEPROM bootloader, its second stage and the supply can boot from. */
#include "board/rpi/rpi.h"
#include "bootshift/base/units.h"
#include "bootshift/probe/machine.h"

#include <string.h>
#include <time.h>

#define BUILD_TIME_LABEL "VC_BUILD_ID_TIME: "

uint64_t eeprom_needed_since(const struct profile *profile, enum bus bus)
{
    return bus == BUS_NVME ? profile->nvme_since : profile->usb_since;
}

enum reach eeprom_reaches(const struct board *board, const struct boot_target *target, struct text *why)
{
    const struct profile *profile = &board->profile;
    enum bus bus = board_bus(board, target->drive);
    uint64_t built = board->is_this_machine ? eeprom_running_time() : 0;
    if (target->sector_size != 512 && (bus != BUS_NVME || !profile->nvme_4k_since)) {
        text_format(why, "the bootloader cannot read %s drives with 4096-byte sectors", bus_title(bus));
        return CANNOT_REACH;
    }
    if (target->sector_size != 512 && built < profile->nvme_4k_since) {
        text_format(why,
                    "4096-byte sectors need a bootloader of %s or later ('bootshift boot "
                    "--update-firmware')",
                    eeprom_day(profile->nvme_4k_since).text);
        return built ? CANNOT_REACH : REACH_UNSEEN;
    }
    /* One too old for the bus as well is reported as that, with its remedy. */
    if (target->table == TABLE_GPT && built >= eeprom_needed_since(profile, bus) && built &&
        built < profile->gpt_since) {
        text_format(why, "a GPT needs a bootloader of %s or later ('bootshift boot --update-firmware')",
                    eeprom_day(profile->gpt_since).text);
        return CANNOT_REACH;
    }
    text_format(why, "the %s boots from %s", profile->name, bus_title(bus));
    return REACHES;
}

/* The label comes twice: with the time of day, and with the date. 0 if there is no date. */
static uint64_t start_file_date(struct volume *boot, const char *name)
{
    AUTO_FREE char *path = xformat("/%s", name);
    AUTO(text_free) struct text file = {0};
    if (volume_read(boot, path, 16 * MIB, &file) <= 0)
        return 0;
    const char *end = file.data + file.size;
    for (const char *at = file.data;
         (at = memmem(at, (size_t)(end - at), BUILD_TIME_LABEL, strlen(BUILD_TIME_LABEL))); at++) {
        struct tm day = {0};
        if (strptime(at + strlen(BUILD_TIME_LABEL), "%b %d %Y", &day))
            return (uint64_t)timegm(&day);
    }
    return 0;
}

static void check_supply(const struct profile *profile, enum boot_mode mode, struct notes *notes)
{
    uint64_t milliamps = 0, forced = 0;
    device_tree_number("chosen/power/usb_max_current_enable", &forced);
    if (!device_tree_number("chosen/power/max_current", &milliamps) || forced ||
        milliamps >= profile->usb_boot_milliamps)
        return;
    bool full = mode == BOOT_MODE_FULL;
    note_set_remedy(note_add(notes, full ? NOTE_FAULT : NOTE_WARNING, "weak-supply",
                             "On this %g A supply the %s gives USB drives 600 mA%s.",
                             (double)milliamps / 1000, profile->name,
                             full ? " and will not boot from them" : ", which is too little for many"),
                    "Use a %g A supply; or, if the drive has its own power, add usb_max_current_enable=1 to "
                    "config.txt. Then reboot.",
                    profile->usb_boot_milliamps / 1000.0);
}

void rpi_check_target(const struct board *board, const struct drive *target, enum boot_mode mode,
                      struct volume *boot, struct notes *notes)
{
    AUTO(text_free) struct text state = {0};
    (void)board, (void)target, (void)mode;
    if (boot && volume_read(boot, "/new/state", KIB, &state) > 0 && streq(trim(state.data), "unknown"))
        note_set_remedy(
            note_add(notes, NOTE_FAULT, "kernel-on-trial",
                     "A new kernel waits for Ubuntu's own trial, whose reboot would spoil the drive's."),
            "Reboot once first.");
}

void eeprom_check_target(const struct board *board, const struct drive *target, enum boot_mode mode,
                         struct volume *boot, struct notes *notes)
{
    enum bus bus = board_bus(board, target);
    rpi_check_target(board, target, mode, boot, notes);
    const struct profile *profile = &board->profile;
    if (board->is_this_machine && bus == BUS_USB)
        check_supply(profile, mode, notes);
    if (mode != BOOT_MODE_FULL)
        return;
    uint64_t built = board->is_this_machine ? eeprom_running_time() : 0;
    if (built && built < eeprom_needed_since(profile, bus))
        note_set_remedy(note_add(notes, NOTE_FAULT, "old-bootloader",
                                 "The bootloader of %s cannot boot from %s; that needs %s or later.",
                                 eeprom_day(built).text, bus_title(bus),
                                 eeprom_day(eeprom_needed_since(profile, bus)).text),
                        "Run 'sudo bootshift boot --update-firmware' and reboot, or use --mode root-only.");
    uint64_t needed = max_u64(profile->start_file_since, bus == BUS_NVME ? profile->nvme_since : 0);
    uint64_t dated = boot && *profile->start_file ? start_file_date(boot, profile->start_file) : 0;
    if (dated && dated < needed)
        note_set_remedy(note_add(notes, NOTE_FAULT, "old-start-file",
                                 "%s of %s cannot start from %s; that needs %s or later.",
                                 profile->start_file, eeprom_day(dated).text, bus_title(bus),
                                 eeprom_day(needed).text),
                        "Run 'sudo apt update && sudo apt full-upgrade', or use --mode root-only.");
}
