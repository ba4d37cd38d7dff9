#include "cli/backup_view.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/upkeep/backup_target.h"
#include "cli/output.h"

#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#define HOUR INT64_C(3600)

static bool is_overdue(const struct backup *backup)
{
    return backup->every && time(NULL) >= backup_overdue_at(backup);
}

void backup_json(const struct backup *backup, json_object *object)
{
    int64_t age = time(NULL) - backup->last_good;
    json_set_number(object, "number", backup->number);
    json_set_string(object, "target", backup->target.path);
    json_set_string(object, "disk_id", *backup->target.disk_id ? backup->target.disk_id : NULL);
    json_set_string(object, "source", backup->source.path);
    json_set_number(object, "keep", backup->keep);
    json_set_string(object, "every", interval_names[backup->every]);
    json_set_string(object, "last_good", format_instant(backup->last_good).text);
    json_set_number(object, "age_seconds", age > 0 ? (uint64_t)age : 0);
    json_set_string(object, "last_run", format_instant(backup->last_run).text);
    json_set_string(object, "last_result", backup->failure ? "failed" : "ok");
    json_set_string(object, "failure", backup->failure);
    json_set_bool(object, "overdue", is_overdue(backup));
}

static char *describe_age(int64_t instant)
{
    int64_t age = time(NULL) - instant;
    if (age < 0)
        return xstrdup("later than the clock's time");
    if (age < 2 * HOUR)
        return xformat("%" PRId64 " min ago", age / 60);
    return age < 48 * HOUR ? xformat("%" PRId64 " hours ago", age / HOUR)
                           : xformat("%" PRId64 " days ago", age / (24 * HOUR));
}

static void show_backup(struct invocation *call, struct backup *backup, json_object *object)
{
    AUTO(text_free) struct text line = {0};
    AUTO_FREE char *lead = xformat("Backup %u:%*s", backup->number, backup->number < 10 ? 4 : 3, "");
    AUTO_FREE char *age = describe_age(backup->last_good);
    bool is_away = backup_place_find(&backup->target) == 0;
    backup_json(backup, object);
    text_format(&line, is_away ? "a disk that is not attached (it was %s)" : "%s", backup->target.path);
    if (backup->keep)
        text_format(&line, ", keeping %u", backup->keep);
    say_folded(lead, "%s, %s. The last good one is of %s, %s. The last run %s.", line.data,
               backup->every ? interval_names[backup->every] : "without a timer",
               format_instant(backup->last_good).text, age, backup->failure ? "FAILED" : "succeeded");
    if (backup->failure)
        note_add(&call->notes, NOTE_WARNING, "backup-failed", "Backup %u failed at %s: %s", backup->number,
                 format_instant(backup->last_run).text, backup->failure);
    else if (is_overdue(backup))
        note_set_remedy(
            note_add(&call->notes, NOTE_WARNING, "backup-overdue", "Backup %u is overdue.", backup->number),
            "'systemctl status bootshift-backup-%u.timer' may say why. To run it now: sudo bootshift backup "
            "%u",
            backup->number, backup->number);
}

void backups_show(struct invocation *call)
{
    AUTO(backups_free) struct backups backups = {0};
    if (geteuid() != 0 && backups_exist(&call->settings)) {
        json_set_string(call->result, "backups", NULL);
        say("Backups:     run this as root to see");
        return;
    }
    json_object *list = json_set_array(call->result, "backups");
    if (geteuid() == 0 && backups_load(&call->settings, &backups) < 0)
        note_set_remedy(note_add(&call->notes, NOTE_WARNING, "bad-record",
                                 "The list of backups cannot be read: %s.", error_last()->cause),
                        "%s", error_last()->remedy);
    FOR_EACH (backup, &backups)
        show_backup(call, backup, json_set_object(list, NULL));
}
