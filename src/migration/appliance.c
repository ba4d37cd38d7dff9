#include "migration/appliance.h"

#include "bootshift/disk/claim.h"

static bool starts_by_itself(const struct clone *clone, const struct pair *pair)
{
    return !firmware_change_is_empty(pair->firmware) ||
           firmware_preference(&pair->board, &clone->target.drive) == PREFERS_DRIVE;
}

int appliance_arrange(const struct clone *clone, struct pair *pair, const struct boot_choice *choice,
                      bool reboots)
{
    struct volume *boot = NULL;
    if (choice->mode != BOOT_MODE_FULL)
        return with_remedy(refuse("an appliance moves only to a drive that boots alone. %s", choice->reason),
                           "If the board does boot from that drive: sudo bootshift clone %s %s",
                           clone->source.path, clone->target.path);
    TRY(volumes_get(clone->source_files, clone->chain.boot, &boot));
    pair->board.boot_bus = clone->source.drive.bus;
    TRY(firmware_prepare(&pair->board, &clone->target.drive, BOOT_MODE_FULL, boot, &pair->firmware));
    if (!firmware_change_is_empty(pair->firmware) && !pair->settings->dry_run)
        TRY(claim_check_sysroot(&clone->source));
    if (reboots && (!clone->source_is_running || !starts_by_itself(clone, pair)))
        return with_remedy(refuse("a reboot of this machine would not start the copy"), "Drop --reboot.");
    return 0;
}

void appliance_describe(const struct clone *clone, const struct pair *pair, struct strings *lines)
{
    const struct firmware_change *firmware = pair->firmware;
    strings_add(lines, "This is an appliance, so there is no trial boot, catch-up or benchmark, and the "
                       "card's system is not changed.");
    if (!firmware_change_is_empty(firmware))
        strings_format(lines, "bootshift will %s.", firmware_change_summary(firmware));
    strings_add(lines, starts_by_itself(clone, pair)
                           ? "The next boot starts the drive."
                           : "The board goes on starting the card until you take that out.");
}

void appliance_next_steps(const struct clone *clone, const struct pair *pair, struct strings *lines)
{
    strings_add(lines, starts_by_itself(clone, pair)
                           ? "Start the board with both the card and the drive attached."
                           : "Shut the board down, take the card out and start it with the drive alone.");
    FOR_EACH (step, firmware_change_by_hand(pair->firmware))
        strings_add(lines, *step);
    strings_add(lines, "To go back, unplug the drive and start the board with the card.");
}

int appliance_switch(const struct clone *clone, const struct pair *pair)
{
    struct volume *boot = NULL;
    if (firmware_change_is_empty(pair->firmware))
        return 0;
    AUTO(volumes_release) struct volumes *card = volumes_open(&clone->source, &clone->source_table, true);
    TRY(volumes_get(card, clone->input.boot, &boot));
    TRY(firmware_apply(pair->firmware, boot));
    return volumes_close(&card);
}
