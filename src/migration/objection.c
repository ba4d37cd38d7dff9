#include "migration/objection.h"
#include "bootshift/base/disk_names.h"

#define NO_GUARD GUARD_COUNT

static const struct {
    enum guard guard;
    const char *cause, *remedy;
} wordings[OBJECTION_COUNT] = {
    [OBJECTION_APPLIANCE] = {NO_GUARD, "an appliance has no catch-up, in either direction",
                             "Copy the disk that has your latest data with 'bootshift clone'."},
    [OBJECTION_SOURCE_IS_MIXTURE] = {NO_GUARD, "the card is halfway through getting its drive's data",
                                     "Finish that with 'bootshift rollback --with-data'."},
    [OBJECTION_CARD_IS_MIXTURE] =
        {GUARD_HALF_COPIED,
         "the card is halfway through getting the drive's data, so its "
         "files are a mixture of old and new",
         "Finish that with 'bootshift rollback --with-data', which needs both disks."},
    [OBJECTION_DRIVE_IS_MIXTURE] = {NO_GUARD, "a catch-up between these two disks was cut short",
                                    "Finish it with 'bootshift catch-up'."},
    [OBJECTION_DRIVE_WAS_LEFT_A_MIXTURE] =
        {NO_GUARD, "the drive's last catch-up was cut short, so its files are a mixture of old and new",
         "Copy the card again, with 'bootshift migrate'."},
    [OBJECTION_RETIRED] = {NO_GUARD,
                           "this migration was replaced by another, so the card is no longer this drive's",
                           ""},
    [OBJECTION_DRIVE_UNUSED] =
        {GUARD_NEWER_TARGET, "the card was in use last, and may hold newer data than the drive",
         "--with-data would overwrite that. To keep it, roll back without --with-data."},
    [OBJECTION_ADOPTED] = {NO_GUARD, "'bootshift switch' starts the drive as it is, without a catch-up",
                           "To take the card's latest data along, run 'bootshift migrate'."},
    [OBJECTION_DRIVE_TOOK_OVER] =
        {NO_GUARD, "the drive has taken over, so there is nothing to catch up",
         "To go back to the card with the drive's data, run: sudo bootshift rollback --with-data"},
    [OBJECTION_BACK_ON_CARD] = {NO_GUARD,
                                "the board has gone back to the card, so there is nothing to catch up",
                                "To move again, run 'bootshift migrate'."},
    [OBJECTION_SUPERSEDED] = {NO_GUARD, "the other disk has become part of another migration", ""},
    [OBJECTION_DRIVE_HAS_NO_RECORD] = {NO_GUARD,
                                       "the drive's record of the migration is lost or damaged, so it cannot "
                                       "be told whether the drive has been in use",
                                       "Copy the card again with 'bootshift migrate', or start the drive as "
                                       "it is with 'bootshift switch'."},
    [OBJECTION_RUNS_FROM_CARD] = {NO_GUARD,
                                  "the system runs from the card, which cannot be overwritten meanwhile",
                                  "Start the board from the drive first."},
    [OBJECTION_RUNS_FROM_DRIVE] = {NO_GUARD,
                                   "the system runs from the drive, which cannot be overwritten meanwhile",
                                   "Start the board from the card first."},
};

int require_admitted(const struct pair *pair, objection_set objections)
{
    for (enum objection each = 0; each < OBJECTION_COUNT; each++) {
        if (!(objections & objection_bit(each)))
            continue;
        int status =
            with_remedy(refuse("%s", reword(wordings[each].cause)), "%s", reword(wordings[each].remedy));
        TRY(wordings[each].guard == NO_GUARD
                ? status
                : guard(pair->request.settings->allowed, wordings[each].guard, status));
    }
    return 0;
}
