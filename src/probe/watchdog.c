#include "bootshift/probe/watchdog.h"

#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CLASS "/sys/class/watchdog"
#define NODE "/dev/watchdog"
#define ASSUMED_SECONDS 15 /* the most that a Pi's or an Allwinner's hardware can count */

static double shorter(double a, double b)
{
    return a > 0 && (b <= 0 || a < b) ? a : b;
}

/* Returns false where the kernel does not describe it: without CONFIG_WATCHDOG_SYSFS. */
static bool read_timeout(const char *name, double *seconds)
{
    AUTO_FREE char *state = sys_read(CLASS "/%s/state", name);
    uint64_t timeout = 0, early = 0;
    *seconds = 0;
    if (!state || !streq(state, "active"))
        return state != NULL;
    sys_read_number(&timeout, CLASS "/%s/timeout", name);
    sys_read_number(&early, CLASS "/%s/pretimeout", name); /* which may panic that much earlier */
    *seconds = !timeout ? ASSUMED_SECONDS : (double)(early < timeout ? timeout - early : timeout);
    return true;
}

static bool holds_watchdog(const char *pid)
{
    AUTO(strings_free) struct strings links = {0};
    sys_list(&links, "/proc/%s/fd", pid);
    FOR_EACH (link, &links) {
        AUTO_FREE char *path = sys_path("/proc/%s/fd/%s", pid, *link);
        char start[sizeof(NODE)] = "";
        if (readlink(path, start, sizeof(start) - 1) > 0 && streq(start, NODE))
            return true;
    }
    return false;
}

/* "1min 30s", as systemd prints it. 0 for anything else. */
static double parse_span(const char *text)
{
    static const struct {
        const char *unit;
        double seconds;
    } units[] = {{"h", 3600}, {"min", 60}, {"s", 1}};
    AUTO(strings_free) struct strings parts = {0};
    double seconds = 0;
    strings_split(&parts, text, " \n");
    FOR_EACH (part, &parts) {
        char *unit;
        double number = strtod(*part, &unit);
        for (size_t i = 0; i < COUNT_OF(units); i++)
            seconds += streq(unit, units[i].unit) ? number * units[i].seconds : 0;
    }
    return seconds;
}

static double ask_systemd(void)
{
    AUTO(text_free) struct text span = {0};
    struct error earlier = *error_last();
    int status = run(&(struct run){.argv = ARGV("systemctl", "show", "--value", "-p", "RuntimeWatchdogUSec"),
                                   .output = &span,
                                   .timeout_seconds = 10});
    *error_last() = earlier;
    return status == 0 ? parse_span(text_string(&span)) : 0;
}

static double timeout_by_holders(void)
{
    AUTO(strings_free) struct strings pids = {0};
    double least = 0;
    sys_list(&pids, "/proc");
    FOR_EACH (pid, &pids) {
        uint64_t number;
        if (!parse_number(*pid, &number) || !holds_watchdog(*pid))
            continue;
        double configured = number == 1 ? ask_systemd() : 0;
        least = shorter(least, configured > 0 ? configured : ASSUMED_SECONDS);
    }
    return least;
}

double watchdog_timeout_seconds(void)
{
    AUTO(strings_free) struct strings names = {0};
    double least = 0, seconds;
    sys_list(&names, CLASS);
    /* Some vendors' drivers are older than the class, and are not listed in it. */
    bool is_described = names.count || !sys_exists("/sys/class/misc/watchdog");
    FOR_EACH (name, &names) {
        is_described &= read_timeout(*name, &seconds);
        least = shorter(least, seconds);
    }
    return is_described ? least : shorter(least, timeout_by_holders());
}
