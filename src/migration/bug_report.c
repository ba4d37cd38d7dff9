#include "bootshift/migration/bug_report.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/migration/running.h"
#include "bootshift/system/system.h"

#include <string.h>

#define PLAN_FORMAT "bootshift-plan"
#define PLAN_VERSION 1

/* At any depth. A member that is added to the JSON later stays out until it is listed here. */
static const char *const harmless_members[] = {"board",
                                               "mode",
                                               "source",
                                               "target",
                                               "model",
                                               "size",
                                               "sector_size",
                                               "plan",
                                               "table",
                                               "bytes",
                                               "expected_seconds",
                                               "partitions",
                                               "number",
                                               "type",
                                               "method",
                                               "reason",
                                               "start",
                                               "edits",
                                               "partition",
                                               "consistency",
                                               "freeze_ms",
                                               "bytes_read",
                                               "bytes_written",
                                               "seconds",
                                               "verified",
                                               "verdict",
                                               "verdict_reasons",
                                               "switch",
                                               "trial",
                                               "no_trial_because"};

static bool is_harmless(const char *parent, const char *key)
{
    for (size_t i = 0; i < COUNT_OF(harmless_members); i++)
        if (streq(key, harmless_members[i]))
            return true;
    return streq(parent, "edits") && streq(key, "path");
}

static json_object *harmless_copy(const char *name, json_object *value);

static void copy_members(const char *name, json_object *from, json_object *to)
{
    struct json_object_iterator end = json_object_iter_end(from);
    for (struct json_object_iterator at = json_object_iter_begin(from); !json_object_iter_equal(&at, &end);
         json_object_iter_next(&at)) {
        const char *key = json_object_iter_peek_name(&at);
        if (is_harmless(name, key))
            json_object_object_add(to, key, harmless_copy(key, json_object_iter_peek_value(&at)));
    }
}

static json_object *harmless_copy(const char *name, json_object *value)
{
    if (json_object_is_type(value, json_type_object)) {
        json_object *object = json_object_new_object();
        copy_members(name, value, object);
        return object;
    }
    if (!json_object_is_type(value, json_type_array))
        return json_object_get(value);
    json_object *array = json_object_new_array();
    for (size_t i = 0; i < json_length(value); i++)
        json_object_array_add(array, harmless_copy(name, json_object_array_get_idx(value, i)));
    return array;
}

static char *plan_path(const struct settings *settings)
{
    return xformat("%s/" LAST_PLAN_NAME, settings->state_dir);
}

void bug_report_save_plan(const struct settings *settings, json_object *result, const struct notes *notes,
                          const int *status)
{
    struct error earlier = *error_last();
    AUTO(json_release) json_object *document = stored_new(PLAN_FORMAT, PLAN_VERSION);
    AUTO_FREE char *path = plan_path(settings);
    json_set_string(document, "program", BOOTSHIFT_VERSION);
    json_set_string(document, "time", format_instant(epoch_nanoseconds() / SECOND).text);
    if (status)
        json_set_number(document, "exit_status", (uint64_t)exit_status_of(*status));
    else
        json_set_string(document, "exit_status", NULL);
    copy_members("", result, document);
    json_object *codes = json_set_array(document, "notes");
    FOR_EACH (note, notes)
        json_set_string(codes, NULL, note->code);
    if (directory_make(settings->state_dir, 0755) < 0 || stored_save(path, document, 0644) < 0)
        progress_detail("the plan is not kept for bug reports: %s", error_last()->cause);
    *error_last() = earlier;
}

static int collect_plan(const struct settings *settings, struct captured_files *files)
{
    AUTO_FREE char *path = plan_path(settings);
    AUTO(json_release) json_object *plan = NULL;
    if (TRY(stored_load(path, PLAN_FORMAT, PLAN_VERSION, &plan)))
        json_print(plan, captured_file_add(files, DEFAULT_STATE_DIR "/" LAST_PLAN_NAME));
    return 0;
}

static void forget_image_path(char *path)
{
    if (!starts_with(path, "/dev/") || strchr(path + strlen("/dev/"), '/'))
        *path = '\0';
}

/* The lists for undoing hold whole boot files and firmware settings. */
static void anonymise(struct record *record)
{
    json_release(&record->card_undo);
    json_release(&record->trial_undo);
    json_release(&record->firmware_undo);
    record->card_undo = json_object_new_array();
    record->trial_undo = json_object_new_array();
    strings_free(&record->excludes);
    strings_free(&record->services);
    mapping_free(&record->mapping);
    *record->stranded.examples = *record->catch_up_news = '\0';
    forget_image_path(record->stranded.earlier_disk);
    forget_image_path(record->boot_disk.path);
    for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++)
        forget_image_path(record->disks[side].path);
}

static int collect_record(const struct settings *settings, struct captured_files *files)
{
    AUTO(record_free) struct record record = {0};
    if (!TRY(running_record(settings, &record)))
        return 0;
    enum side side = running_side(&record);
    anonymise(&record);
    record_print(&record, side, captured_file_add(files, RECORD_PATH));
    return 0;
}

void bug_report_collect(const struct settings *settings, struct captured_files *files, struct notes *notes)
{
    int (*const collectors[])(const struct settings *, struct captured_files *) = {collect_plan,
                                                                                   collect_record};
    for (size_t i = 0; i < COUNT_OF(collectors); i++)
        if (collectors[i](settings, files) < 0)
            note_add(notes, NOTE_WARNING, "capture-incomplete",
                     "The capture lacks part of the last migration: %s.", error_last()->cause);
}
