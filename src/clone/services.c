#include "bootshift/clone/services.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/run.h"

#include <string.h>

static int systemctl(const char *const *words, const struct strings *units)
{
    AUTO(strings_free) struct strings argv = {0};
    strings_add(&argv, "systemctl");
    strings_add_all(&argv, words);
    strings_add_all(&argv, (const char *const *)units->items);
    return run(&(struct run){.argv = (const char *const *)argv.items, .uninterruptible = true});
}

static int is_in_state(const char *unit, const char *state)
{
    AUTO(text_free) struct text shown = {0};
    TRY(run(&(struct run){.argv = ARGV("systemctl", "show", "--property=LoadState,ActiveState", unit),
                          .output = &shown}));
    return strstr(text_string(&shown), state) != NULL;
}

int services_check(const struct strings *units)
{
    FOR_EACH (unit, units) {
        if (**unit == '-')
            return bad_usage("--stop takes a unit's name, not '%s'", *unit);
        TRY(program_require("systemctl", "systemd"));
        if (TRY(is_in_state(*unit, "=not-found")))
            return with_remedy(refuse("there is no unit named %s", *unit),
                               "'systemctl list-units --type=service' lists them.");
    }
    return 0;
}

struct stopping {
    const struct strings *units, *were_running;
};

static int start_again(const void *context)
{
    const struct stopping *stopping = context;
    int status = systemctl(ARGV("unmask", "--runtime"), stopping->units);
    if (stopping->were_running->count)
        TRY(systemctl(ARGV("start"), stopping->were_running));
    return status;
}

int services_stop(void *context)
{
    struct services *services = context;
    if (services->stopped || !services->units->count)
        return 0;
    AUTO_FREE char *names = strings_join(services->units, ", ");
    progress_step("Stopping %s", names);
    AUTO(strings_free) struct strings running = {0};
    FOR_EACH (unit, services->units)
        if (!TRY(is_in_state(*unit, "=inactive")))
            strings_add(&running, *unit);
    TRY(janitor_start(start_again, &(struct stopping){services->units, &running}, &services->janitor));
    services->stopped = true;
    TRY(systemctl(ARGV("stop"), services->units));
    /* In /run, so that neither the copy nor the card's next boot inherits it. */
    return systemctl(ARGV("mask", "--runtime"), services->units);
}

void services_keep_stopped(struct services *services)
{
    janitor_dismiss(&services->janitor);
}

int services_restart(struct services *services)
{
    return with_remedy(
        with_context(helper_finish(&services->janitor), "cannot start the stopped services again"),
        "Run 'systemctl unmask --runtime' and 'systemctl start' on them.");
}
