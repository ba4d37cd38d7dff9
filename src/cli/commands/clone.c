#include "cli/commands/clone.h"
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/claim.h"
#include "bootshift/disk/share.h"
#include "bootshift/migration/other_commands.h"
#include "bootshift/migration/spare.h"
#include "cli/clone_view.h"
#include "cli/output.h"

/*
 * A copy from --keep-ids cannot be told from the disk that the board needs. Where the source is the one that
 * runs, the target is not. And an update leaves it a system with those IDs, and guards its files.
 */
static bool refreshes_twin(const struct clone *clone)
{
    return (clone->request.update || clone->facts.source_is_running) &&
           streq(clone->facts.target_table.id, clone->facts.source_table.id) &&
           clone->plan.input.options.keep_ids;
}

static int prepare(struct invocation *call, struct clone *clone, struct spare *spare)
{
    struct board board;
    TRY(board_detect(&call->settings, &board, NULL));
    clone->plan.input.board_needs_mbr = !board.is_generic && !board.profile.boots_gpt;
    clone_take_board(clone, &board, &call->settings);
    spare_begin(spare);
    TRY(clone_prepare(clone, false));
    if (!refreshes_twin(clone))
        TRY(migration_check_unneeded(&call->settings, &clone->target, &clone->facts.target_table, NULL));
    if (!clone->facts.kinship)
        TRY(migration_check_files(&call->settings, &clone->target, &clone->facts.target_table, false));
    if (!clone->request.update)
        migration_note_erasure(&call->settings, &clone->target, &clone->facts.target_table, &call->notes);
    TRY(spare_prepare(spare));
    TRY(clone_admit(clone));
    TRY(clone_admit_successor(clone));
    struct volume *boot = NULL;
    if (clone->facts.chain.boot)
        TRY(volumes_get(clone->source_files, clone->facts.chain.boot, &boot));
    board_check_copy(&board, &clone->target.drive, boot, clone->notes);
    return clone_prepare_edits(clone);
}

static int judge(const struct clone *clone)
{
    const struct clone_outcome *outcome = &clone->outcome;
    if (outcome->unreadable_bytes)
        return with_remedy(fault("%s of %s could not be read, and are zeros on the copy",
                                 format_size(outcome->unreadable_bytes).text, clone->source.path),
                           "Restore the damaged files from a backup, or reinstall their packages.");
    if (outcome->damaged_files.count)
        return fault("%zu %s of %s could not be read", outcome->damaged_files.count,
                     outcome->damaged_files.count == 1 ? "file" : "files", clone->source.path);
    if (notes_first(clone->notes, NOTE_FAULT))
        return fault("the copy has faults");
    if (clone->request.rescue && clone->facts.chain.root_flaw)
        return with_remedy(
            fault("the root of %s %s, and could not be mended", clone->source.path,
                  clone->facts.chain.root_flaw),
            "Restore a backup. Otherwise photorec, from the package testdisk, may find files on the copy.");
    if (clone->request.rescue && clone_met_damage(clone))
        return with_remedy(fault("%s is damaged, and its copy was mended", clone->source.path),
                           "Check the files that matter to you, and look into lost+found on the copy.");
    return 0;
}

static int ask_and_finish(struct invocation *call, struct clone *clone)
{
    AUTO_FREE char *target = medium_describe(&clone->target);
    plan_begin(call);
    medium_json(call->result, "target", &clone->target);
    say_folded("To:     ", "%s", target);
    say_folded("Holds:  ", "an interrupted update, with all that it needs to be finished");
    if (call->settings.dry_run)
        return 0;
    AUTO_FREE char *question = xformat("Finish the update of %s?", clone->target.path);
    TRY(confirm(question));
    TRY(claim_take(&clone->target));
    TRY(clone_finish_interrupted(clone));
    say("%s is complete, with the data of %s.", clone->target.path,
        format_instant(clone->outcome.instant / 1000000000).text);
    return judge(clone);
}

/*
 * An interrupted update comes first, so that this one has a whole copy to judge and to fall back on. What
 * cannot be finished without the source is left to this one. Returns 1 if there was one to finish.
 */
static int finish_earlier_update(struct invocation *call, struct clone *clone)
{
    AUTO(notes_free) struct notes notes = {0};
    AUTO(clone_free) struct clone *earlier = clone_new(&notes);
    if (!clone->request.update || medium_open(clone->request.target, &earlier->target) < 0 ||
        unfinished_read(&earlier->target, &earlier->facts.mark) <= 0 || !earlier->facts.mark.is_update)
        return 0;
    TRY(require_root("finish an update"));
    TRY(share_enter(&earlier->target, &earlier->facts.target_table));
    TRY(claim_check(&earlier->target));
    int status = clone_prepare_interrupted(earlier);
    if (status < 0)
        return earlier->facts.mark.has_log && status != ERROR_FAULT ? status : 0;
    status = ask_and_finish(call, earlier);
    clone->outcome.stage =
        earlier->outcome.stage == STAGE_COMPLETE ? STAGE_REHEARSING : earlier->outcome.stage;
    /* A staged update can still fail for its filesystem's own reasons. */
    if (status < 0 && !earlier->facts.mark.has_log && earlier->outcome.stage == STAGE_COMMITTING)
        return interrupt_check();
    return status < 0 ? status : 1;
}

int clone_ask_and_run(struct invocation *call, struct clone *clone)
{
    AUTO(spare_release) struct spare spare = {.clone = clone, .settings = &call->settings};
    TRY(clone_read_options(call, &clone->request));
    if (TRY(finish_earlier_update(call, clone)) && call->settings.dry_run)
        return 0;
    TRY(prepare(call, clone, &spare));
    plan_begin(call);
    clone_show_plan(clone, call->result);
    say("Time:   %s %s", clone->request.update ? "at most" : "about",
        format_duration(clone_expected_seconds(clone)).text);
    show_notes(call);
    if (call->settings.dry_run)
        return 0;
    AUTO_FREE char *question = xformat(clone->target.fd < 0    ? "Create %s?"
                                       : clone->request.update ? "Bring %s up to date?"
                                                               : "Erase everything on %s?",
                                       clone->target.path);
    TRY(confirm(question));
    TRY(clone_claim(clone));
    TRY(clone_write(clone));
    TRY(spare_finish(&spare));
    /* The source goes on running after a clone, so its services do too, and need not wait for compression. */
    int restarted = services_restart(&clone->services);
    struct error cause = *error_last();
    TRY(clone_deliver_image(clone));
    clone_show_outcome(clone);
    *error_last() = cause;
    TRY(restarted);
    return judge(clone);
}

static int finish_without_source(struct invocation *call, struct clone *clone)
{
    if (!option_given(call, "update") && !option_given(call, "resume"))
        return bad_usage("clone needs SOURCE TARGET");
    TRY(require_root("finish an update"));
    TRY(medium_open(call->operands.items[0], &clone->target));
    TRY(share_enter(&clone->target, &clone->facts.target_table));
    TRY(claim_check(&clone->target));
    TRY(clone_prepare_interrupted(clone));
    return ask_and_finish(call, clone);
}

static int run_clone(struct invocation *call)
{
    AUTO(clone_free) struct clone *clone = clone_new(&call->notes);
    if (call->operands.count == 1)
        return clone_conclude(call, clone, finish_without_source(call, clone));
    clone->request.source = call->operands.items[0];
    clone->request.target = call->operands.items[1];
    return clone_conclude(call, clone, clone_ask_and_run(call, clone));
}

const struct command command_clone = {
    .name = "clone",
    .operands = "SOURCE TARGET",
    .summary = "make a bootable copy of a disk; the source is not changed",
    .fewest_operands = 1,
    .most_operands = 2,
    .options =
        (const struct option_spec[]){
            CLONE_SHARED_OPTIONS,
            {"shrink", NULL, "make a small image, which grows to fill its disk", 0},
            {"hostname", "NAME", "for a second board: new name, machine ID, SSH keys", 0},
            {"update", NULL, "refresh an earlier clone; with no SOURCE, finish doing so", 0},
            {"rescue", NULL, "copy a damaged disk, and mend the copy", 0},
            {"raw", NULL, "read every sector, used or not", 0},
            {"keep-ids", NULL, "keep the source's IDs; never attach both disks", 0},
            {0},
        },
    .run = run_clone,
};
