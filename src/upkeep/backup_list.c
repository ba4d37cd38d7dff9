#include "bootshift/upkeep/backup_list.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/json.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/system/system.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#define FORMAT "bootshift-backup"
#define VERSION 1
#define DAY INT64_C(86400)

const char *const interval_names[INTERVAL_COUNT] = {"off", "daily", "weekly"};
static const char *const kind_names[] = {"disk", "image", "series"};

void backup_free(struct backup *backup)
{
    free(backup->target.path);
    free(backup->source.path);
    free(backup->mount_point);
    free(backup->failure);
    strings_free(&backup->names);
    strings_free(&backup->options);
    *backup = (struct backup){0};
}

void backups_free(struct backups *backups)
{
    FOR_EACH (backup, backups)
        backup_free(backup);
    free(backups->items);
    *backups = (struct backups){0};
}

static char *list_directory(const struct settings *settings)
{
    return xformat("%s/" BACKUP_LIST_NAME, settings->state_dir);
}

static char *file_of(const struct settings *settings, unsigned number, const char *ending)
{
    return xformat("%s/" BACKUP_LIST_NAME "/%u.%s", settings->state_dir, number, ending);
}

int backups_lock(const struct settings *settings, bool waits)
{
    AUTO_FREE char *directory = list_directory(settings);
    TRY(directory_make(directory, 0755));
    AUTO_CLOSE int fd = TRY(path_open(directory, O_RDONLY | O_DIRECTORY));
    int result = flock(fd, LOCK_EX | LOCK_NB);
    if (result < 0 && errno == EWOULDBLOCK && !waits)
        return with_remedy(refuse("another backup is running"), "Wait for it to end.");
    if (result < 0) {
        progress_step("Waiting for another backup to end");
        result = flock(fd, LOCK_EX);
    }
    return result < 0 ? fail_errno("cannot lock %s", directory) : take_descriptor(&fd);
}

/* Returns the highest of the numbers in use. */
static int find_last_number(const struct settings *settings)
{
    AUTO_FREE char *directory = list_directory(settings);
    AUTO(strings_free) struct strings names = {0};
    unsigned long last = 0;
    TRY(directory_list(directory, &names));
    FOR_EACH (name, &names) {
        char *ending;
        unsigned long number = strtoul(*name, &ending, 10);
        if (streq(ending, ".json") && number <= BACKUP_LIMIT && number > last)
            last = number;
    }
    return (int)last;
}

bool backups_exist(const struct settings *settings)
{
    return find_last_number(settings) > 0;
}

/* Paths are kept as bytes, since they need not be UTF-8. */
static void set_path(json_object *parent, const char *key, const char *path)
{
    AUTO(text_free) struct text bytes = {0};
    text_add_string(&bytes, path ? path : "");
    json_set_bytes(parent, key, text_string(&bytes), bytes.size);
}

static char *get_path(json_object *parent, const char *key)
{
    AUTO(text_free) struct text bytes = {0};
    return json_get_bytes(parent, key, &bytes) && bytes.size ? xstrdup(bytes.data) : NULL;
}

static int get_choice(json_object *document, const char *key, const char *const *names, int count)
{
    for (int i = 0; i < count; i++)
        if (streq(json_get_string(document, key), names[i]))
            return i;
    return refuse("its \"%s\" is not known", key);
}

static int parse(json_object *document, struct backup *out)
{
    const char *failure = json_get_string(document, "failure");
    out->kind = (enum backup_kind)TRY(get_choice(document, "kind", kind_names, COUNT_OF(kind_names)));
    out->every = (enum interval)TRY(get_choice(document, "every", interval_names, INTERVAL_COUNT));
    out->target.path = get_path(document, "target");
    out->source.path = get_path(document, "source");
    out->mount_point = get_path(document, "mount_point");
    COPY_STRING(out->target.disk_id, json_get_string(document, "target_id"));
    COPY_STRING(out->source.disk_id, json_get_string(document, "source_id"));
    out->keep = (unsigned)min_u64(json_get_number(document, "keep"), BACKUP_LIMIT);
    out->last_good = (int64_t)min_u64(json_get_number(document, "last_good_epoch"), INT64_MAX / 2);
    out->last_run = (int64_t)min_u64(json_get_number(document, "last_run_epoch"), INT64_MAX / 2);
    out->failure = failure ? xstrdup(failure) : NULL;
    if (!out->target.path || (out->kind == BACKUP_DISK && !*out->target.disk_id) ||
        (out->kind == BACKUP_SERIES && !out->keep) ||
        !json_get_byte_strings(document, "names", "name", &out->names) ||
        !json_get_byte_strings(document, "options", "option", &out->options))
        return refuse("it is incomplete");
    return 0;
}

static int load(const struct settings *settings, unsigned number, struct backup *out)
{
    AUTO_FREE char *path = file_of(settings, number, "json");
    AUTO(json_release) json_object *document = NULL;
    int found = stored_load(path, FORMAT, VERSION, &document);
    out->number = number;
    if (found > 0 && with_context(parse(document, out), "%s", path) < 0)
        found = ERROR_REFUSED;
    return with_remedy(found, "If it is damaged, remove it, and give that backup's first command again.");
}

int backups_load(const struct settings *settings, struct backups *out)
{
    unsigned last = (unsigned)TRY(find_last_number(settings));
    for (unsigned number = 1; number <= last; number++) {
        AUTO(backup_free) struct backup backup = {0};
        if (!TRY(load(settings, number, &backup)))
            continue;
        *LIST_APPEND(out) = backup;
        backup = (struct backup){0};
    }
    return 0;
}

int64_t backup_overdue_at(const struct backup *backup)
{
    /* The grace is for the run itself, and for a board that has only just been switched on. */
    int64_t period = backup->every == INTERVAL_WEEKLY ? 7 * DAY : DAY;
    return backup->every ? backup->last_good + period + DAY / 2 : 0;
}

/* A time, and what every login from then on is told. Any user may read it, so it gives no cause. */
static int save_reminder(const struct settings *settings, const struct backup *backup)
{
    AUTO_FREE char *path = file_of(settings, backup->number, "reminder");
    AUTO(text_free) struct text text = {0};
    if (!backup->every)
        return file_remove(path);
    text_format(&text, "%" PRId64 " bootshift: the %s backup to ",
                backup->failure ? 0 : backup_overdue_at(backup), interval_names[backup->every]);
    text_add_printable(&text, backup->target.path);
    text_format(&text, " %s. The last good one is of %s. 'sudo bootshift status' says more.\n",
                backup->failure ? "HAS FAILED" : "IS OVERDUE", format_instant(backup->last_good).text);
    return file_replace(path, text.data, text.size, 0644);
}

int backup_save(const struct settings *settings, struct backup *backup)
{
    AUTO(json_release) json_object *document = stored_new(FORMAT, VERSION);
    if (!backup->number)
        backup->number = (unsigned)TRY(find_last_number(settings)) + 1;
    if (backup->number > BACKUP_LIMIT)
        return fail("no more than %d backups can be listed", BACKUP_LIMIT);
    json_set_string(document, "kind", kind_names[backup->kind]);
    set_path(document, "target", backup->target.path);
    json_set_string(document, "target_id", backup->target.disk_id);
    set_path(document, "source", backup->source.path);
    json_set_string(document, "source_id", backup->source.disk_id);
    set_path(document, "mount_point", backup->mount_point);
    json_set_byte_strings(document, "names", "name", &backup->names);
    json_set_byte_strings(document, "options", "option", &backup->options);
    json_set_number(document, "keep", backup->keep);
    json_set_string(document, "every", interval_names[backup->every]);
    json_set_number(document, "last_good_epoch", (uint64_t)backup->last_good);
    json_set_number(document, "last_run_epoch", (uint64_t)backup->last_run);
    json_set_string(document, "failure", backup->failure);
    AUTO_FREE char *path = file_of(settings, backup->number, "json");
    TRY(stored_save(path, document, 0600));
    return save_reminder(settings, backup);
}

int backup_save_failure(const struct settings *settings, unsigned number)
{
    const struct error error = *error_last();
    AUTO(backup_free) struct backup backup = {0};
    if (!TRY(load(settings, number, &backup)))
        return 0;
    struct text failure = {0};
    text_format(&failure, "%s.%s%s", error.cause, *error.remedy ? " " : "", error.remedy);
    if (*error.guard)
        text_format(&failure, " To go ahead all the same, run 'sudo bootshift backup %u --allow %s' once.",
                    number, error.guard);
    free(backup.failure);
    backup.failure = failure.data;
    backup.last_run = time(NULL);
    return backup_save(settings, &backup);
}

int backup_remove(const struct settings *settings, const struct backup *backup)
{
    AUTO_FREE char *reminder = file_of(settings, backup->number, "reminder");
    AUTO_FREE char *path = file_of(settings, backup->number, "json");
    TRY(file_remove(reminder));
    return file_remove(path);
}
