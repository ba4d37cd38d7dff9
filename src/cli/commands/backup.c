#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/packed.h"
#include "bootshift/upkeep/backup_series.h"
#include "bootshift/upkeep/backup_target.h"
#include "bootshift/upkeep/backup_timer.h"
#include "cli/backup_options.h"
#include "cli/backup_view.h"
#include "cli/clone_view.h"
#include "cli/commands/clone.h"
#include "cli/output.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct backup_run {
    struct invocation *call;
    struct backup *backup;
    const char *source; /* NULL for the running system */
    struct lineage lineage;
    bool source_is_encrypted;
    const char *new_layout; /* an option that has changed, and that no update can follow */

    /* Of the last copy. */
    int64_t instant;
    char disk_id[40];
};

static void backup_run_free(struct backup_run *run)
{
    lineage_free(&run->lineage);
}

static int copy(struct backup_run *run, const char *target, bool is_update, const char *predecessor)
{
    AUTO(clone_free) struct clone *clone = clone_new(&run->call->notes);
    clone->request.source = run->source;
    clone->request.target = target;
    clone->request.predecessor = predecessor;
    TRY(backup_options_replay(run->backup, &run->lineage, is_update, run->call));
    /* The system may have been encrypted by a move since, and then its copies are by themselves. */
    if (run->source_is_encrypted && run->backup->number && !is_update)
        backup_options_drop_encryption(run->call);
    int status = clone_conclude(run->call, clone, clone_ask_and_run(run->call, clone));
    run->instant = clone->outcome.instant ? clone->outcome.instant / SECOND : time(NULL);
    COPY_STRING(run->disk_id, clone->plan.layout.table.id);
    return status;
}

static bool holds_earlier_copy(const struct backup_run *run)
{
    AUTO(lineage_free) struct lineage target = {0};
    backup_read_lineage(run->backup->target.path, &target);
    return run->lineage.count && target.count &&
           lineage_pair(&run->lineage, &target, NULL) == KINSHIP_SAME_SYSTEM;
}

/* The clone's own advice is about options that this command lacks. */
static bool advises_clone(int status)
{
    return status < 0 && strstr(error_last()->remedy, "without --update");
}

static int copy_to_one(struct backup_run *run)
{
    struct backup *backup = run->backup;
    bool can_update = !is_packed_name(backup->target.path);
    if (backup->number && can_update && run->new_layout)
        return with_remedy(bad_usage("--%s cannot change a backup that has been made", run->new_layout),
                           "To make it anew, run 'sudo bootshift backup %u --forget' first.", backup->number);
    bool is_update = can_update && (backup->number || (!run->new_layout && holds_earlier_copy(run)));
    output_mode.yes |= backup->number != 0;
    bool replaces = backup->number && !can_update && access(backup->target.path, F_OK) == 0;
    int status = copy(run, backup->target.path, is_update, replaces ? backup->target.path : NULL);
    if (advises_clone(status))
        error_set_remedy("To make it anew, run 'sudo bootshift backup %s --forget', erase it with 'bootshift "
                         "wipe' or rm, and give the first command again.",
                         backup->target.path);
    if (status >= 0 && backup->kind == BACKUP_DISK && *run->disk_id)
        COPY_STRING(backup->target.disk_id, run->disk_id);
    return status;
}

static void rename_in(char *message, size_t size, const char *old, const char *new)
{
    AUTO(text_free) struct text renamed = {0};
    const char *rest = message;
    for (const char *found; (found = strstr(rest, old)); rest = found + strlen(old))
        text_format(&renamed, "%.*s%s", (int)(found - rest), rest, new);
    text_add_string(&renamed, rest);
    copy_string(message, size, text_string(&renamed));
}

static bool also_stops_whole_image(const char *name)
{
    static const enum guard about_data[] = {GUARD_BROKEN_SOURCE, GUARD_MASS_DELETION, GUARD_NEWER_TARGET,
                                            GUARD_OTHER_BOARD, GUARD_RETIRED_SOURCE};
    for (size_t i = 0; i < COUNT_OF(about_data); i++)
        if (streq(name, guard_names[about_data[i]]))
            return true;
    return false;
}

/* Returns 1, or 0 where a whole new image has to be made instead. */
static int update_reflink(struct backup_run *run, struct series *series, const char *newest)
{
    struct error *error = error_last();
    if (!TRY(series_share_newest(series)))
        return 0;
    int status = copy(run, series->next.path, true, NULL);
    if (status >= 0)
        return 1;
    rename_in(error->cause, sizeof(error->cause), series->next.path, newest);
    rename_in(error->remedy, sizeof(error->remedy), series->next.path, newest);
    if (also_stops_whole_image(error->guard) || status == ERROR_USAGE)
        return status;
    TRY(interrupt_check());
    FOR_EACH (note, &run->call->notes)
        note->level = note->level == NOTE_FAULT ? NOTE_WARNING : note->level;
    note_add(&run->call->notes, NOTE_INFO, "whole-image", "This image cannot be made from the last: %s.",
             error->cause);
    return series_clear_next(series);
}

static int make_next_image(struct backup_run *run, struct series *series)
{
    struct invocation *call = run->call;
    unsigned keep = run->backup->keep;
    AUTO_FREE char *newest = series->count ? series_path(series, &series->items[series->count - 1]) : NULL;
    bool shortens_series = series->count > keep && option_given(call, "keep");
    if (shortens_series)
        note_add(&call->notes, NOTE_WARNING, "deletes-images",
                 "Once this image is verified, the %zu oldest in %s are deleted.", series->count + 1 - keep,
                 series->directory);
    output_mode.yes |= run->backup->number && !shortens_series;
    if (!call->settings.dry_run) {
        TRY(series_clear_next(series));
        if (output_mode.yes && newest && !run->new_layout && TRY(update_reflink(run, series, newest)))
            return 0;
    }
    int status = copy(run, series->next.path, false, newest);
    if (advises_clone(status))
        error_set_remedy("Give each system a directory of its own.");
    return status;
}

static int copy_to_series(struct backup_run *run)
{
    struct invocation *call = run->call;
    AUTO(series_close) struct series series = {0};
    AUTO(strings_free) struct strings deleted = {0};
    TRY(series_open(run->backup->target.path, &series));
    int status = make_next_image(run, &series);
    call->state = "No image was added, and the earlier ones are unchanged.";
    if (status < 0 || call->settings.dry_run)
        return status;
    TRY(series_add_next(&series, run->instant, run->disk_id));
    AUTO_FREE char *image = series_path(&series, &series.items[series.count - 1]);
    json_set_string(call->result, "image", image);
    say_folded("", "Saved as %s.", image);
    call->state = "The new image is complete.";
    status = series_prune(&series, run->backup->keep, &deleted, &call->notes);
    json_set_strings(call->result, "deleted", &deleted);
    FOR_EACH (path, &deleted)
        say_folded("", "Deleted %s.", *path);
    return status;
}

static int find_disks(struct backup_run *run, const char *name)
{
    struct backup *backup = run->backup;
    uint64_t number;
    if (backup->kind != BACKUP_DISK)
        TRY(backup_check_mount(backup));
    AUTO(medium_close) struct medium named = MEDIUM_CLOSED;
    bool is_named = !parse_number(name, &number) && medium_open(name, &named) >= 0;
    if (is_named && backup->kind == BACKUP_DISK) {
        free(backup->target.path);
        backup->target.path = xstrdup(named.path);
    }
    if (!TRY(backup_place_find(&backup->target)))
        return with_remedy(
            refuse("the disk of backup %u is not attached%s%s%s", backup->number, is_named ? ", and " : "",
                   is_named ? named.path : "", is_named ? " is another disk now" : ""),
            "Attach it. For a further backup, name the new disk by its link in /dev/disk/by-id. To give this "
            "one up, run 'sudo bootshift backup %u --forget'.",
            backup->number);
    if (is_named && backup->kind == BACKUP_DISK && !streq(named.path, backup->target.path))
        note_add(&run->call->notes, NOTE_INFO, "backup-has-moved",
                 "The backup's disk is %s today. %s is another disk, and is left alone.", backup->target.path,
                 named.path);
    run->source = option_value(run->call, "from");
    if (run->source)
        backup_set_source(backup, run->source);
    else if (!TRY(backup_place_find(&backup->source)))
        return with_remedy(
            refuse("the disk that is backed up, once %s, is not attached", backup->source.path),
            "Attach it, or name another with --from.");
    return 0;
}

/* In place of the clone's command, which would make one copy, and may name the series' scratch file. */
static char *advise_keeping_ids(const struct backup_run *run)
{
    const struct backup *backup = run->backup;
    const char *from = option_value(run->call, "from");
    /* That one still boots alone, and no update could give it the source's IDs. */
    bool has_copy = backup->kind != BACKUP_SERIES && (backup->number || holds_earlier_copy(run));
    struct text words = {0};
    text_format(&words, "For a backup that can take its place, run 'sudo bootshift backup %s --keep-ids",
                has_copy ? "NEW.img" : backup->target.path);
    if (backup->kind == BACKUP_SERIES)
        text_format(&words, " --keep %u", backup->keep);
    if (from)
        text_format(&words, " --from %s", from);
    if (backup->every)
        text_format(&words, " --every %s", interval_names[backup->every]);
    text_add_string(&words, "', with any other options that you gave.");
    if (has_copy)
        text_format(&words, " Put NEW.img on another disk, and keep the copy in %s as it is.",
                    backup->target.path);
    else if (backup->kind == BACKUP_DISK)
        text_add_string(&words,
                        " The board must never start with both disks attached, so an image is safer.");
    if (has_copy && backup->number)
        text_format(&words, " 'sudo bootshift backup %u --forget' ends its updates.", backup->number);
    return words.data;
}

static int back_up(struct invocation *call, struct backup *backup, const char *name)
{
    AUTO(backup_run_free) struct backup_run run = {.call = call, .backup = backup};
    TRY(find_disks(&run, name));
    run.source = run.source ? run.source : backup->source.path;
    run.source_is_encrypted = backup_read_lineage(run.source, &run.lineage);
    run.new_layout = backup_options_merge(call, &run.lineage, backup);
    /* A running system that is encrypted keeps its own key. */
    if (backup->every && (run.source || !run.source_is_encrypted))
        TRY(backup_options_check_unattended(backup));
    int status = backup->kind == BACKUP_SERIES ? copy_to_series(&run) : copy_to_one(&run);
    if (status == ERROR_REFUSED && strstr(error_last()->remedy, "sudo bootshift clone --keep-ids")) {
        /* The look for an earlier copy may leave an error of its own. */
        const struct error cause = *error_last();
        AUTO_FREE char *advice = advise_keeping_ids(&run);
        *error_last() = cause;
        error_set_remedy("%s", advice);
    }
    TRY(status);
    if (call->settings.dry_run)
        return 0;
    free(backup->failure);
    backup->failure = NULL;
    backup->last_good = run.instant;
    backup->last_run = time(NULL);
    backup_remember_name(backup, name);
    call->state = "The backup is complete, but it is not on record, or has no timer.";
    return backup_save(&call->settings, backup);
}

static int stop(struct invocation *call, struct backup *backup)
{
    bool forgets = option_given(call, "forget");
    backup->every = INTERVAL_OFF;
    if (!call->settings.dry_run) {
        TRY(backup_timer_apply(&call->settings, backup));
        TRY(forgets ? backup_remove(&call->settings, backup) : backup_save(&call->settings, backup));
    }
    backup_json(backup, json_set_object(call->result, "backup"));
    say_folded("", "Backup %u %s %s. What it has saved in %s stays.", backup->number,
               call->settings.dry_run ? "would be" : "is", forgets ? "forgotten" : "left without a timer",
               backup->target.path);
    return 0;
}

static int read_interval(const struct invocation *call, enum interval *out)
{
    const char *word = option_value(call, "every");
    for (enum interval each = 0; each < INTERVAL_COUNT; each++)
        if (streq(word, interval_names[each])) {
            *out = each;
            return 0;
        }
    return word ? bad_usage("--every takes daily, weekly or off, not '%s'", word) : 0;
}

static int run_and_record(struct invocation *call, struct backup *backup, const char *name)
{
    bool sets_timer = option_given(call, "every") && backup->every;
    if (sets_timer)
        TRY(backup_timer_require());
    int status = back_up(call, backup, name);
    struct error cause = *error_last();
    /* A slip on the command line says nothing about the backup. */
    bool counts =
        option_given(call, "scheduled") || (status != ERROR_USAGE && !streq(cause.cause, "declined"));
    if (status < 0 && counts && backup->number && !call->settings.dry_run &&
        backup_save_failure(&call->settings, backup->number) < 0)
        note_add(&call->notes, NOTE_WARNING, "bad-record", "This failure could not be put on record: %s.",
                 error_last()->cause);
    *error_last() = cause;
    if (status < 0 || call->settings.dry_run)
        return status;
    if (sets_timer)
        TRY(backup_timer_apply(&call->settings, backup));
    if (!option_given(call, "scheduled"))
        backup_timer_reset(backup);
    backup_json(backup, json_set_object(call->result, "backup"));
    if (sets_timer)
        say_folded("", "This is backup %u. It runs %s at 03:30, or else once the board is on again.",
                   backup->number, backup->every == INTERVAL_DAILY ? "every night" : "every Sunday");
    return 0;
}

static int run_backup(struct invocation *call)
{
    AUTO(backups_free) struct backups backups = {0};
    AUTO(backup_free) struct backup first = {0};
    const char *name = call->operands.items[0];
    enum interval every = INTERVAL_OFF;
    uint64_t keep = 0;
    TRY(read_interval(call, &every));
    TRY(option_count(call, "keep", BACKUP_LIMIT, &keep));
    TRY(require_root("make a backup"));
    AUTO_CLOSE int lock =
        call->settings.dry_run ? -1 : TRY(backups_lock(&call->settings, option_given(call, "scheduled")));
    TRY(backups_load(&call->settings, &backups));
    struct backup *backup = backups_find(&backups, name);
    bool stops = option_given(call, "forget") || streq(option_value(call, "every"), "off");
    if (!backup && (stops || option_given(call, "scheduled")))
        return with_remedy(refuse("%s is no backup of this system", name),
                           "'sudo bootshift status' lists them.");
    if (stops)
        return stop(call, backup);
    if (!backup)
        TRY(backup_begin(name, keep != 0, backup = &first));
    if (keep && backup->kind != BACKUP_SERIES)
        return bad_usage("--keep needs a directory for its images, and %s is none", backup->target.path);
    backup->keep = keep ? (unsigned)keep : backup->keep;
    backup->every = every ? every : backup->every;
    return run_and_record(call, backup, name);
}

const struct command command_backup = {
    .name = "backup",
    .operands = "TARGET",
    .summary = "copy the running system to a spare or an image, or update that",
    .fewest_operands = 1,
    .most_operands = 1,
    .options =
        (const struct option_spec[]){
            {"from", "SOURCE", "back up this disk, not the one that holds /", 0},
            {"keep", "N", "TARGET is a directory: keep this many dated images", 0},
            {"every", "INTERVAL", "daily or weekly, by a timer; off removes it", 0},
            {"forget", NULL, "take it off the list, with its timer; the copies stay", 0},
            {"scheduled", NULL, "for the timer: wait for other backups, and make no new one", 0},
            {"shrink", NULL, "make a small image, which grows to fill its disk", 0},
            {"keep-ids", NULL, "keep the source's IDs; never attach both disks", 0},
            CLONE_SHARED_OPTIONS,
            {0},
        },
    .run = run_backup,
};
