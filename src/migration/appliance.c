#include "migration/appliance.h"

#include "bootshift/disk/claim.h"

static bool starts_by_itself(const struct migration *migration)
{
    const struct pair *pair = migration->pair;
    return !firmware_change_is_empty(pair->firmware) ||
           firmware_preference(&pair->board, &migration->clone->target.drive) == PREFERS_DRIVE;
}

int appliance_arrange(struct migration *migration)
{
    struct clone *clone = migration->clone;
    struct pair *pair = migration->pair;
    struct volume *boot = NULL;
    if (migration->choice.mode != BOOT_MODE_FULL)
        return with_remedy(
            refuse("an appliance moves only to a drive that boots alone. %s", migration->choice.reason),
            "If the board does boot from that drive: sudo bootshift clone %s %s", clone->source.path,
            clone->target.path);
    if (migration->asked_catch_up == CATCH_UP_YES)
        return with_remedy(refuse("an appliance has no catch-up"), "Drop --catch-up.");
    TRY(volumes_get(clone->source_files, clone->chain.boot, &boot));
    pair->board.boot_bus = clone->source.drive.bus;
    TRY(firmware_prepare(&pair->board, &clone->target.drive, BOOT_MODE_FULL, boot, &pair->firmware));
    if (!firmware_change_is_empty(pair->firmware) && !pair->settings->dry_run)
        TRY(claim_check_sysroot(&clone->source));
    if (migration->reboots && (!clone->source_is_running || !starts_by_itself(migration)))
        return with_remedy(refuse("a reboot of this machine would not start the copy"), "Drop --reboot.");
    migration->benchmarks = false;
    return 0;
}

void appliance_describe(const struct migration *migration, struct strings *lines)
{
    const struct firmware_change *firmware = migration->pair->firmware;
    strings_add(lines, "This is an appliance, so there is no trial boot, catch-up or benchmark, and the "
                       "card's system is not changed.");
    if (!firmware_change_is_empty(firmware))
        strings_format(lines, "bootshift will %s.", firmware_change_summary(firmware));
    strings_add(lines, starts_by_itself(migration)
                           ? "The next boot starts the drive."
                           : "The board goes on starting the card until you take that out.");
}

void appliance_next_steps(const struct migration *migration, struct strings *lines)
{
    strings_add(lines, starts_by_itself(migration)
                           ? "Start the board with both the card and the drive attached."
                           : "Shut the board down, take the card out and start it with the drive alone.");
    FOR_EACH (step, firmware_change_by_hand(migration->pair->firmware))
        strings_add(lines, *step);
    strings_add(lines, "To go back, unplug the drive and start the board with the card.");
}

int appliance_switch(struct migration *migration)
{
    struct clone *clone = migration->clone;
    struct volume *boot = NULL;
    if (firmware_change_is_empty(migration->pair->firmware))
        return 0;
    AUTO(volumes_release) struct volumes *card = volumes_open(&clone->source, &clone->source_table, true);
    TRY(volumes_get(card, clone->input.boot, &boot));
    TRY(firmware_apply(migration->pair->firmware, boot));
    return volumes_close(&card);
}
