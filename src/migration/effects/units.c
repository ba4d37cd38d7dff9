/* The units and hooks that call bootshift, and the gates that a trial puts on the drive's root. */
#include "migration/effects/units.h"

#include "bootshift/base/embedded.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/run.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/migration/running.h"
#include "bootshift/system/fallback.h"
#include "migration/effects/kind.h"
#include "migration/effects/program.h"
#include "migration/good_boot.h"

#include <stdlib.h>
#include <string.h>

#define UNITS "/etc/systemd/system/"
#define HOOK HELPER_DIRECTORY "/kernel-hook"
#define SHUTDOWN_UNIT "../bootshift-shutdown@.service"
#define KEXEC_AS_POWEROFF UNITS "kexec.target.wants/bootshift-shutdown@poweroff.service" /* from 0.1 */

struct item {
    const char *path;
    const char *data; /* its name in data/; NULL for a link */
    const char *link;
    bool is_refreshed_only; /* the copy's edits put it there, where it is needed */
};

static const struct item lasting[] = {
    {"/etc/profile.d/bootshift.sh", .data = "login-message.sh"},
    {HELPER_DIRECTORY "/run", .data = "run.sh"},
    {HELPER_DIRECTORY "/first-boot", .data = "first-boot.sh"},
    {HOOK, .data = "kernel-hook.sh"},
    {HELPER_DIRECTORY "/mirror-boot", .data = "mirror-boot.sh", .is_refreshed_only = true},
    {HELPER_DIRECTORY "/keep-boot-ini", .data = "keep-boot-ini.sh", .is_refreshed_only = true},
    {UNITS "bootshift-first-boot.service", .data = "bootshift-first-boot.service"},
    {UNITS "multi-user.target.wants/bootshift-first-boot.service", .link = "../bootshift-first-boot.service"},
    {UNITS "bootshift-shutdown@.service", .data = "bootshift-shutdown@.service"},
    {UNITS "reboot.target.wants/bootshift-shutdown@reboot.service", .link = SHUTDOWN_UNIT},
    {UNITS "poweroff.target.wants/bootshift-shutdown@poweroff.service", .link = SHUTDOWN_UNIT},
    {UNITS "halt.target.wants/bootshift-shutdown@poweroff.service", .link = SHUTDOWN_UNIT},
    {UNITS "kexec.target.wants/bootshift-shutdown@kexec.service", .link = SHUTDOWN_UNIT},
    {"/etc/kernel/postinst.d/zzzz-bootshift", .link = HOOK},
    {"/etc/kernel/postrm.d/zzzz-bootshift", .link = HOOK},
    {"/etc/initramfs/post-update.d/zzzz-bootshift", .link = HOOK},
    {0},
};

static const struct item deadline[] = {
    {UNITS "bootshift-deadline.service", .data = "bootshift-deadline.service"},
    {UNITS "emergency.target.wants/bootshift-deadline.service", .link = "../bootshift-deadline.service"},
    {UNITS "bootshift-deadline.timer", .data = "bootshift-deadline.timer"},
    {UNITS "sysinit.target.wants/bootshift-deadline.timer", .link = "../bootshift-deadline.timer"},
    {0},
};

int units_check_places(const struct boot_chain *chain)
{
    for (const char *const *path = ARGV(RECORD_PATH, helper_directory(chain), UNITS); *path; path++) {
        const char *type = system_closed_type(chain, *path);
        if (type)
            return with_remedy(
                refuse("a migration needs %s, which is on %s, where bootshift cannot write", *path, type),
                "Copy the disk with 'bootshift clone', and set the order with 'bootshift boot'.");
    }
    return 0;
}

/* An item as that system has it. */
struct placed_item {
    char *path, *content;
};

static void placed_item_free(struct placed_item *placed)
{
    free(placed->path);
    free(placed->content);
}

static char *with_helper_directory(const char *text, const char *directory)
{
    struct text out = {0};
    for (const char *found; (found = strstr(text, HELPER_DIRECTORY)); text = found + strlen(HELPER_DIRECTORY))
        text_format(&out, "%.*s%s", (int)(found - text), text, directory);
    text_add_string(&out, text);
    return out.data;
}

static struct placed_item place(const struct system_disk *disk, const struct item *item)
{
    const char *directory = item->is_refreshed_only ? HELPER_DIRECTORY : helper_directory(&disk->chain);
    return (struct placed_item){
        with_helper_directory(item->path, directory),
        with_helper_directory(item->data ? data_file(item->data) : item->link, directory)};
}

static enum presence item_presence(const struct system_disk *disk, const struct item *item)
{
    AUTO(placed_item_free) struct placed_item placed = place(disk, item);
    if (!system_has(&disk->chain, placed.path))
        return item->is_refreshed_only ? PRESENCE_MOOT : PRESENCE_ABSENT;
    return !item->data || system_disk_holds(disk, placed.path, placed.content) ? PRESENCE_PRESENT
                                                                               : PRESENCE_PARTIAL;
}

static enum presence items_presence(const struct system_disk *disk, const struct item *items)
{
    bool has_all = true, has_any = false;
    for (; items->path; items++) {
        enum presence presence = item_presence(disk, items);
        has_all &= presence >= PRESENCE_PRESENT;
        has_any |= !items->is_refreshed_only && presence != PRESENCE_ABSENT;
    }
    return has_all ? PRESENCE_PRESENT : has_any ? PRESENCE_PARTIAL : PRESENCE_ABSENT;
}

static int install_items(const struct system_disk *disk, const struct item *items)
{
    for (; items->path; items++) {
        AUTO(placed_item_free) struct placed_item placed = place(disk, items);
        if (item_presence(disk, items) < PRESENCE_PRESENT)
            TRY(system_disk_change(disk, items->data ? EDIT_WRITE : EDIT_MAKE_LINK, placed.path,
                                   placed.content));
    }
    return 0;
}

/* Links go before what they lead to, so that none is left dangling. */
static int remove_items(const struct system_disk *disk, const struct item *items)
{
    if (!items->path)
        return 0;
    AUTO(placed_item_free) struct placed_item placed = place(disk, items);
    TRY(remove_items(disk, items + 1));
    return items->is_refreshed_only ? 0 : system_disk_change(disk, EDIT_REMOVE, placed.path, NULL);
}

static bool lacks_program(const struct pair *pair, const struct system_disk *disk)
{
    return system_has_systemd(&disk->chain) && !program_is_in_place(pair, disk);
}

static enum presence check_units(const struct pair *pair, enum side side)
{
    const struct system_disk *disk = &pair->facts.disks[side];
    enum presence presence = items_presence(disk, lasting);
    if (presence == PRESENCE_ABSENT && program_has_copy(disk))
        return PRESENCE_PARTIAL;
    return presence == PRESENCE_PRESENT && lacks_program(pair, disk) ? PRESENCE_PARTIAL : presence;
}

static int install_units(const struct pair *pair, enum side side)
{
    const struct system_disk *disk = &pair->facts.disks[side];
    if (lacks_program(pair, disk))
        TRY(program_install(disk));
    if (items_presence(disk, lasting) == PRESENCE_PRESENT)
        return 0;
    TRY(system_disk_change(disk, EDIT_REMOVE, KEXEC_AS_POWEROFF, NULL));
    TRY(install_items(disk, lasting));
    /* systemd has to know the shutdown unit before this boot ends. */
    if (pair->facts.world.running != side || !running_under_systemd() ||
        sysroot_forbids("reload systemd") < 0)
        return 0;
    return run(&(struct run){
        .argv = ARGV("systemctl", "daemon-reload"), .uninterruptible = true, .timeout_seconds = 300});
}

static enum presence check_card_units(struct pair *pair)
{
    return check_units(pair, SIDE_CARD);
}

static int install_card_units(struct pair *pair)
{
    return install_units(pair, SIDE_CARD);
}

const char *const units_directories[] = {UNITS "reboot.target.wants",
                                         UNITS "poweroff.target.wants",
                                         UNITS "halt.target.wants",
                                         UNITS "kexec.target.wants",
                                         UNITS "emergency.target.wants",
                                         UNITS "sysinit.target.wants",
                                         "/etc/kernel/postinst.d",
                                         "/etc/kernel/postrm.d",
                                         "/etc/kernel",
                                         "/etc/initramfs/post-update.d",
                                         "/etc/initramfs",
                                         NULL};

int units_remove(const struct system_disk *disk)
{
    TRY(system_disk_change(disk, EDIT_REMOVE, KEXEC_AS_POWEROFF, NULL));
    TRY(remove_items(disk, lasting));
    TRY(program_remove(disk));
    for (const char *const *directory = ARGV(helper_directory(&disk->chain), "/etc/bootshift"); *directory;
         directory++) {
        AUTO(strings_free) struct strings left = {0};
        if (TRY(system_list(&disk->chain, *directory, &left)) && !left.count)
            TRY(system_disk_change(disk, EDIT_REMOVE, *directory, NULL));
    }
    return 0;
}

static int remove_card_units(struct pair *pair)
{
    return units_remove(&pair->facts.disks[SIDE_CARD]);
}

static void describe_card_units(struct pair *pair, bool applies, struct strings *lines)
{
    (void)pair;
    if (!applies)
        strings_add(lines, reword("Remove bootshift's units and login message from the card."));
}

const struct effect_kind effect_card_units = {
    "the card's units", false, check_card_units, install_card_units, remove_card_units, describe_card_units};

static enum presence check_drive_units(struct pair *pair)
{
    return check_units(pair, SIDE_DRIVE);
}

static int install_drive_units(struct pair *pair)
{
    return install_units(pair, SIDE_DRIVE);
}

const struct effect_kind effect_drive_units = {"the drive's units", false, check_drive_units,
                                               install_drive_units, NULL,  NULL};

/* The two gates are words in one file. */
static bool is_behind(const struct system_disk *drive)
{
    return system_disk_holds(drive, ON_TRIAL_PATH, "behind\n");
}

static bool has_trial_word(const struct system_disk *drive)
{
    return system_has(&drive->chain, ON_TRIAL_PATH) && !is_behind(drive);
}

static enum presence check_trial_gate(struct pair *pair)
{
    const struct system_disk *drive = &pair->facts.disks[SIDE_DRIVE];
    enum presence units = items_presence(drive, deadline);
    bool has_word = has_trial_word(drive);
    /* A new trial does not inherit the last one's "started". */
    if (system_has(&drive->chain, GOOD_BOOT_PATH) ||
        (has_word && pair->facts.is_new && !system_disk_holds(drive, ON_TRIAL_PATH, "pending\n")))
        return PRESENCE_PARTIAL;
    return units == (has_word ? PRESENCE_PRESENT : PRESENCE_ABSENT) ? units : PRESENCE_PARTIAL;
}

static int start_trial(struct pair *pair)
{
    TRY(system_disk_change(&pair->facts.disks[SIDE_DRIVE], EDIT_REMOVE, GOOD_BOOT_PATH, NULL));
    TRY(install_items(&pair->facts.disks[SIDE_DRIVE], deadline));
    return system_disk_change(&pair->facts.disks[SIDE_DRIVE], EDIT_WRITE, ON_TRIAL_PATH, "pending\n");
}

/* It can do no harm any more, but without its files the next reload of systemd would call it failed. */
static void stop_timer(void)
{
    if (running_under_systemd() && sysroot_forbids("stop a timer") == 0 &&
        run(&(struct run){.argv = ARGV("systemctl", "stop", "--no-block", "bootshift-deadline.timer"),
                          .timeout_seconds = 30}) < 0)
        progress_detail("%s", error_last()->cause);
}

static int end_trial(struct pair *pair)
{
    const struct system_disk *drive = &pair->facts.disks[SIDE_DRIVE];
    if (pair->facts.world.running == SIDE_DRIVE) {
        TRY(good_boot_stop_deadlines());
        stop_timer();
    }
    if (has_trial_word(drive))
        TRY(system_disk_change(drive, EDIT_REMOVE, ON_TRIAL_PATH, NULL));
    TRY(remove_items(drive, deadline));
    return system_disk_change(drive, EDIT_REMOVE, GOOD_BOOT_PATH, NULL);
}

const struct effect_kind effect_trial_gate = {"the trial's gate", false,     check_trial_gate,
                                              start_trial,        end_trial, NULL};

static enum presence check_behind_gate(struct pair *pair)
{
    return is_behind(&pair->facts.disks[SIDE_DRIVE]) ? PRESENCE_PRESENT : PRESENCE_ABSENT;
}

static int close_gate(struct pair *pair)
{
    return system_disk_change(&pair->facts.disks[SIDE_DRIVE], EDIT_WRITE, ON_TRIAL_PATH, "behind\n");
}

static int open_gate(struct pair *pair)
{
    const struct system_disk *drive = &pair->facts.disks[SIDE_DRIVE];
    return is_behind(drive) ? system_disk_change(drive, EDIT_REMOVE, ON_TRIAL_PATH, NULL) : 0;
}

const struct effect_kind effect_behind_gate = {
    "the catch-up's gate", false, check_behind_gate, close_gate, open_gate, NULL};
