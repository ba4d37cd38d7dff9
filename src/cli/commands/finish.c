#include "bootshift/migration/finish.h"
#include "cli/output.h"

#include <inttypes.h>

#define FILES_SHOWN 20

static void show_files(const struct finish *finish, const char *card, json_object *result)
{
    const struct sole_files *files = &finish->only_on_card;
    AUTO(strings_free) struct strings paths = {0};
    FOR_EACH (file, files)
        strings_format(&paths, "partition %u: %s", file->partition, file->path);
    json_set_bool(result, "compared", finish->has_compared);
    json_set_number(result, "only_on_card_count", files->total);
    json_set_strings(result, "only_on_card", &paths);
    if (!files->total) {
        if (finish->has_compared)
            say_folded("", reword("Apart from logs and caches, the drive has had every file on the card."));
        return;
    }
    say_folded("", reword("Only the card holds %" PRIu64 " %s:"), files->total,
               files->total == 1 ? "file" : "files");
    for (size_t i = 0; i < paths.count && i < FILES_SHOWN; i++)
        say("  %s", paths.items[i]);
    say_folded(
        "",
        "Nothing is deleted there. 'sudo bootshift diff %s' lists all of them, and 'sudo bootshift mount %s "
        "DIRECTORY' lets you copy them.",
        card, card);
}

static void show_plan(struct invocation *call, const struct finish *finish)
{
    static const char *const uses[] = {
        [CARD_GONE] = "The card is not needed any more, and is not attached.",
        [CARD_SPARE] = "The card is not needed any more.",
        [CARD_MOUNTED] = "The board starts without the card, but the card must stay in for its data.",
        [CARD_IN_USE] = "The card is not needed any more, but it is still in use.",
        [CARD_NEEDED] = "The card is still needed, and must stay in: the board starts from it.",
    };
    const struct system_disk *disks = finish->pair->facts.disks;
    const char *card = disks[SIDE_CARD].medium ? disks[SIDE_CARD].medium->path : NULL;
    json_set_string(call->result, "card", card);
    json_set_string(call->result, "drive", disks[SIDE_DRIVE].medium->path);
    json_set_bool(call->result, "card_needed",
                  finish->card_use == CARD_NEEDED || finish->card_use == CARD_MOUNTED);
    plan_begin(call);
    say_folded("", "%s", reword(uses[finish->card_use]));
    if (finish->card_use == CARD_NEEDED)
        say_folded(
            "",
            "The hooks and units that keep its kernel up to date stay too, even if you remove the package.");
    if (finish->mount_point)
        say_folded("", reword("/etc/fstab mounts a partition of the card at %s."), finish->mount_point);
    show_files(finish, card, call->result);
    if (finish->card_use < CARD_IN_USE)
        say_folded("",
                   "The move's units, kernel hooks, login message, record and copy of bootshift come off %s. "
                   "Backups go on as they are.",
                   disks[SIDE_DRIVE].medium->path);
    show_notes(call);
}

static int run_finish(struct invocation *call)
{
    AUTO(finish_release) struct finish finish = {.pair = pair_new(&call->settings, &call->notes)};
    const char *from = option_value(call, "from");
    if (!TRY(finish_prepare(&finish, from))) {
        say_folded("", "%s has no migration on record, so there is nothing to finish.",
                   from ? from : "This system");
        return 0;
    }
    show_plan(call, &finish);
    TRY(finish_admit(&finish));
    if (call->settings.dry_run)
        return 0;
    AUTO_FREE char *card =
        finish.card_use == CARD_SPARE ? xstrdup(finish.pair->facts.disks[SIDE_CARD].medium->path) : NULL;
    if (finish.card_use != CARD_NEEDED)
        TRY(confirm("Finish the move?"));
    call->state = "The board starts as it did, and it is safe to run this again.";
    TRY(finish_run(&finish));
    say("The move is finished.");
    if (card)
        say_folded("", reword("To reuse the card: sudo bootshift wipe %s"), card);
    return 0;
}

const struct command command_finish = {
    .name = "finish",
    .operands = "",
    .summary = "end a move, and take off what the board no longer needs",
    .options =
        (const struct option_spec[]){{"from", "CARD", "the disk that was moved from, on another computer", 0},
                                     {0}},
    .run = run_finish,
};
