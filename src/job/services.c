#include "bootshift/job/services.h"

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

int services_check(const struct strings *units)
{
    FOR_EACH (unit, units) {
        AUTO(text_free) struct text state = {0};
        if (**unit == '-')
            return bad_usage("--stop takes a unit's name, not '%s'", *unit);
        TRY(program_require("systemctl", "systemd"));
        if (run(&(struct run){.argv = ARGV("systemctl", "show", "--property=LoadState", *unit),
                              .output = &state}) < 0)
            return STATUS_REFUSED;
        if (strstr(text_string(&state), "not-found"))
            return with_remedy(refuse("there is no unit named %s", *unit),
                               "'systemctl list-units --type=service' lists them.");
    }
    return 0;
}

static int start_again(const void *units)
{
    int status = systemctl(ARGV("unmask", "--runtime"), units);
    TRY(systemctl(ARGV("start"), units));
    return status;
}

int services_stop(void *context)
{
    struct services *services = context;
    if (services->stopped || !services->units->count)
        return 0;
    AUTO_FREE char *names = strings_join(services->units, ", ");
    progress_step("Stopping %s", names);
    TRY(janitor_start(start_again, services->units, &services->janitor));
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
