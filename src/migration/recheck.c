#include "migration/recheck.h"

#include "migration/trial/kinds.h"

#include <stdio.h>

static void hinder(struct pair *pair, const char *cause, const char *remedy)
{
    pair->facts.world.is_hindered = true;
    snprintf(pair->facts.hindrance, sizeof(pair->facts.hindrance),
             reword("The drive was not tried after the last shutdown. %s %s"), cause, remedy);
}

bool firmware_has_staged_update(struct pair *pair)
{
    struct firmware_state firmware = {0};
    firmware_read(&pair->facts.board, system_disk_boot(pair_loader(pair)), &firmware);
    return firmware.staged_order[0];
}

void recheck_hinder_by_kexec(struct pair *pair)
{
    hinder(pair, "A reboot by kexec skips the boot loader.",
           "For the move, run 'sudo kexec -u' and 'sudo systemctl start reboot.target'.");
}

void recheck_plan(struct pair *pair)
{
    const struct state *state = &pair->facts.record.state;
    AUTO(notes_free) struct notes findings = {0};
    if (state->goal != GOAL_TRIAL || pair->facts.world.is_hindered ||
        pair->facts.world.running == SIDE_DRIVE || !pair_loader(pair)->chain.has_system ||
        !pair->facts.disks[SIDE_DRIVE].medium)
        return;
    board_check_target(&pair->facts.board, &pair->facts.disks[SIDE_DRIVE].medium->drive,
                       state->strategy.root_only ? BOOT_MODE_ROOT_ONLY : BOOT_MODE_FULL,
                       system_disk_boot(pair_loader(pair)), &findings);
    const struct loader_facts loader = loader_facts_of(&pair_loader(pair)->chain);
    const struct note *first = notes_first(&findings, NOTE_FAULT);
    if (first)
        hinder(pair, first->text,
               streq(first->code, "kernel-on-trial") ? "The move follows at the next reboot."
               : first->remedy                       ? first->remedy
                                                     : "");
    else if (strategy_is_lost_with_power(&state->strategy) && firmware_has_staged_update(pair))
        hinder(pair, "A bootloader update was waiting, and its reset would have spent the trial boot.",
               "The move follows at the next reboot.");
    else if (state->behind && !trial_suits_loader(state->strategy.trial, &loader))
        hinder(
            pair,
            reword_boot(
                "The card's boot files have changed, and no longer allow the trial boot that was planned."),
            "Run 'sudo bootshift migrate' again, for a new plan.");
}
