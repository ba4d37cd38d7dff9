/* What holds a drive or the board back. */
#include "board/methods/method.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/board/tuning.h"
#include "bootshift/probe/link.h"
#include "bootshift/probe/machine.h"

#include <string.h>

/* Bridges that owners have had to take off UAS, after resets or stalls under load. */
static const char troubled_bridges[] = "125f:a88a 14b0:0206 152d:0562 152d:0578 152d:0579 152d:0583 "
                                       "152d:1561 152d:a578 152d:a583 174c:0829 174c:225c 174c:55aa "
                                       "2109:0715 7825:a2a4";

static void check_usb(const struct board *board, const char *name, const struct link *link,
                      struct notes *notes)
{
    bool slow = link->usb_mbps && link->usb_mbps <= 480;
    if (slow && board->profile.usb_mbps != 480)
        note_set_remedy(note_add(notes, NOTE_WARNING, "usb2-port",
                                 "%s is connected at %u Mb/s, which holds it under 45 MB/s.", name,
                                 link->usb_mbps),
                        "Move it to a USB 3 port (usually blue), with a USB 3 cable, pushed fully in.");
    if (!slow && streq(link->driver, "usb-storage"))
        note_set_remedy(note_add(notes, NOTE_WARNING, "no-uas",
                                 "%s runs without UAS, one request at a time, which can cost two thirds of "
                                 "its speed.",
                                 name),
                        "%s",
                        quirks_bar_uas(link->bridge)
                            ? "A quirk turns it off. If the bridge is sound: sudo bootshift tune no-uas off"
                            : "Use an adapter or enclosure that supports UAS (UASP).");
    if (streq(link->driver, "uas") && *link->bridge && strstr(troubled_bridges, link->bridge))
        note_set_remedy(
            note_add(notes, NOTE_WARNING, "bad-bridge",
                     "%s is behind bridge %s, some versions of which stall or drop out under UAS.", name,
                     link->bridge),
            "Run 'sudo bootshift tune no-uas on' and reboot, or use another adapter.");
}

static void check_pcie(const struct board *board, const char *name, const struct link *link,
                       struct notes *notes)
{
    AUTO_FREE char *faster = xformat("pcie-gen%u", link->pcie_generation + 1);
    const struct tuning *tuning = tuning_find(faster);
    if (tuning && tuning_suits(tuning, board) && link->pcie_drive_generation != link->pcie_generation)
        note_set_remedy(note_add(notes, NOTE_INFO, "pcie-speed",
                                 "%s runs at PCIe gen %u; this board can be set to gen %u, at some risk.",
                                 name, link->pcie_generation, link->pcie_generation + 1),
                        "See: sudo bootshift tune %s on --dry-run", faster);
    if (link->pcie_lanes < board->profile.pcie_lanes && link->pcie_lanes < link->pcie_drive_lanes)
        note_set_remedy(note_add(notes, NOTE_WARNING, "pcie-width",
                                 "%s uses %u PCIe lane%s, though board and drive have more.", name,
                                 link->pcie_lanes, link->pcie_lanes == 1 ? "" : "s"),
                        "With the power off, reseat the drive and its ribbon cable.");
}

void board_check_target(const struct board *board, const struct drive *drive, enum boot_mode mode,
                        struct volume *boot, struct notes *notes)
{
    const struct boot_method *method = method_find(board->profile.method);
    struct link link;
    link_describe(drive, &link);
    if (board->is_this_machine && link.bus == BUS_USB)
        check_usb(board, drive->name, &link, notes);
    if (board->is_this_machine && link.pcie_generation)
        check_pcie(board, drive->name, &link, notes);
    if (method->check_target)
        method->check_target(board, drive, mode, boot, notes);
}

void board_check_copy(const struct board *board, const struct drive *drive, struct volume *boot,
                      struct notes *notes)
{
    AUTO(notes_free) struct notes findings = {0};
    struct board any_such = *board;
    any_such.is_this_machine = false;
    if (board->profile.full_buses & BUS_BIT(board_bus(board, drive)))
        board_check_target(&any_such, drive, BOOT_MODE_FULL, boot, &findings);
    FOR_EACH (finding, &findings)
        if (streq(finding->code, "old-start-file"))
            note_set_remedy(note_add(notes, NOTE_WARNING, finding->code, "%s", finding->text),
                            "Upgrade the system first, unless the copy is for an SD card.");
}

static void check_missing_nvme(const struct profile *profile, struct notes *notes)
{
    AUTO(drives_free) struct drives drives = {0};
    drives_list(&drives);
    FOR_EACH (drive, &drives)
        if (drive->bus == BUS_NVME)
            return;
    AUTO(strings_free) struct strings drivers = {0};
    bool has_driver = false;
    strings_split(&drivers, profile->pcie_driver, " ");
    FOR_EACH (driver, &drivers)
        has_driver |= sys_exists("/sys/bus/platform/drivers/%s", *driver);
    if (!has_driver || !sys_exists("/sys/bus/pci"))
        note_set_remedy(note_add(notes, NOTE_WARNING, "no-pcie",
                                 "No NVMe drive can appear: this kernel has not loaded PCIe support (%s).",
                                 profile->pcie_driver),
                        "Install a current kernel for this board, and reboot.");
    else
        note_set_remedy(note_add(notes, NOTE_INFO, "no-nvme",
                                 "No NVMe drive was found, though the kernel has PCIe support."),
                        "If one is fitted, reseat it and check the supply%s.",
                        profile->needs_pcie_probe
                            ? "; an adapter that is not a HAT+ needs dtparam=pciex1 in config.txt"
                        : sys_exists("/sys/bus/pci/drivers/nvme") ? ""
                                                                  : ", and try 'sudo modprobe nvme'");
}

void board_check_machine(const struct board *board, struct notes *notes)
{
    if (!board->is_this_machine)
        return;
    struct health health;
    health_read(&health);
    if (health.under_voltage_since_boot)
        note_set_remedy(note_add(notes, NOTE_WARNING, "under-voltage",
                                 "The supply voltage %s. A drive that loses power while writing loses data.",
                                 health.under_voltage ? "is too low" : "has been too low since boot"),
                        UNDER_VOLTAGE_REMEDY);
    else if (health.throttled_since_boot)
        note_set_remedy(note_add(notes, NOTE_WARNING, "throttled", "The processor %s slowed down by heat.",
                                 health.throttled ? "is being" : "has been"),
                        "Fit a heat sink or a fan.");
    if (*board->profile.pcie_driver)
        check_missing_nvme(&board->profile, notes);
}
