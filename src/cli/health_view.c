#include "cli/health_view.h"

#include "bootshift/probe/drive_health.h"
#include "bootshift/probe/kernel_log.h"

#include <inttypes.h>

static const struct {
    const char *key, *before, *after;
    bool shows_zero;
} figures[FIGURE_COUNT] = {
    [FIGURE_PERCENT_USED] = {"percent_used", "", "% of its life used", true},
    [FIGURE_PERCENT_SPARE] = {"percent_spare", "", "% of its spare blocks left", false},
    [FIGURE_CELSIUS] = {"celsius", "", " C", true},
    [FIGURE_HOURS] = {"hours", "", " h of use", false},
    [FIGURE_UNSAFE_SHUTDOWNS] = {"unsafe_shutdowns", "power cuts: ", "", false},
    [FIGURE_MEDIA_ERRORS] = {"media_errors", "failed reads: ", "", false},
    [FIGURE_BAD_SECTORS] = {"bad_sectors", "bad sectors: ", "", false},
    [FIGURE_LINK_ERRORS] = {"link_errors", "transfer errors: ", "", false},
};

static void set_count(json_object *object, const char *key, bool is_known, uint64_t value)
{
    if (is_known)
        json_set_number(object, key, value);
    else
        json_set_string(object, key, NULL);
}

void health_show(struct invocation *call, const struct drive *drive, const struct strings *log,
                 json_object *entry, struct strings *lines)
{
    AUTO(strings_free) struct strings details = {0};
    const struct logged_drive logged = logged_drive_of(drive);
    const struct trouble trouble = log ? trouble_count(log, &logged) : (struct trouble){0};
    struct drive_health health;
    drive_health_read(drive, option_given(call, "smart"), &health);
    json_object *object = json_set_object(entry, "health");
    json_set_string(object, "condition", condition_name(health.condition));
    json_set_string(object, "reason", *health.reason ? health.reason : NULL);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        set_count(object, figures[figure].key, health.knows[figure], health.figures[figure]);
        if (health.knows[figure] && (health.figures[figure] || figures[figure].shows_zero))
            strings_format(&details, "%s%" PRIu64 "%s", figures[figure].before, health.figures[figure],
                           figures[figure].after);
    }
    set_count(object, "resets", log && drive->bus != BUS_OTHER, trouble.resets);
    set_count(object, "io_errors", log && drive->bus != BUS_OTHER, trouble.io_errors);
    if (drive->bus == BUS_OTHER)
        return;
    if (health.condition == CONDITION_UNKNOWN)
        strings_add(&details, health.reason);
    AUTO_FREE char *joined = strings_join(&details, "; ");
    strings_format(lines, "%s's health is %s%s%s.", drive->name, condition_name(health.condition),
                   details.count ? ": " : "", joined);
    drive_health_note(drive, &health, &call->notes);
    trouble_note(&logged, trouble, "since it was attached", &call->notes);
}
