#include "bootshift/migration/shutdown.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/migration/running.h"
#include "bootshift/probe/processes.h"
#include "migration/systemctl.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define USUAL_GRACE_SECONDS 90.0 /* systemd's own */
#define LONGEST_WAIT_SECONDS 600.0
#define KILL_SECONDS 10.0
#define POLL_MICROSECONDS 100000
#define JOURNALD "systemd-journald.service"
#define JOURNALD_SETTINGS "/run/systemd/journald.conf.d"

bool shutdown_is_under_way(void)
{
    AUTO(strings_free) struct strings state = {0};
    AUTO_FREE char *init = kernel_read("/proc/1/comm");
    return sysroot_forbids("end processes") == 0 && running_under_systemd() && streq(init, "systemd") &&
           systemctl_ask(ARGV("show", "--property=ActiveState", "shutdown.target"), &state) == 0 &&
           strings_contain(&state, "ActiveState=active");
}

/* DefaultTimeoutStopSec, which systemctl prints as "1min 30s". */
static double grace_seconds(void)
{
    AUTO(strings_free) struct strings lines = {0};
    AUTO(strings_free) struct strings words = {0};
    double seconds = 0;
    if (systemctl_ask(ARGV("show", "--property=DefaultTimeoutStopUSec"), &lines) == 0 && lines.count)
        strings_split(&words, lines.items[0], "= ");
    for (size_t i = 1; i < words.count; i++) {
        char *unit;
        double number = strtod(words.items[i], &unit);
        seconds += streq(unit, "min")     ? number * 60
                   : streq(unit, "s")     ? number
                   : ends_with(unit, "s") ? 0
                                          : LONGEST_WAIT_SECONDS;
    }
    return seconds <= 0                     ? USUAL_GRACE_SECONDS
           : seconds < LONGEST_WAIT_SECONDS ? seconds
                                            : LONGEST_WAIT_SECONDS;
}

static int another_job_runs(const char *own_unit)
{
    AUTO(strings_free) struct strings jobs = {0};
    TRY(systemctl_ask(ARGV("list-jobs"), &jobs));
    FOR_EACH (job, &jobs) {
        AUTO(strings_free) struct strings words = {0};
        strings_split(&words, *job, " ");
        if (words.count == 4 && streq(words.items[3], "running") && !streq(words.items[1], own_unit))
            return 1;
    }
    return 0;
}

/* A unit with no order against shutdown.target may still be writing its RAM disk back. */
static int await_other_jobs(const char *own_groups)
{
    AUTO_FREE char *own_unit = service_in_groups(own_groups);
    double deadline = monotonic_seconds() + LONGEST_WAIT_SECONDS;
    while (TRY(another_job_runs(own_unit)) && monotonic_seconds() < deadline) {
        TRY(interrupt_check());
        usleep(5 * POLL_MICROSECONDS);
    }
    return 0;
}

static bool is_follower(const struct process *process)
{
    return strings_contain(&process->arguments, "catch-up") &&
           strings_contain(&process->arguments, "--follow");
}

static bool is_spared(const struct process *process, const char *own_groups)
{
    AUTO_FREE char *service = service_in_groups(process->groups);
    if (process->pid == 1 || streq(process->groups, own_groups) || streq(service, JOURNALD) ||
        streq(service, "systemd-udevd.service"))
        return true;
    /* By systemd's convention, a name that starts with @ is that of a daemon which the root's disk needs. */
    bool serves_root = process->arguments.count && *process->arguments.items[0] == '@';
    return process->is_roots &&
           (serves_root || is_follower(process) || process_has_open(process, "/dev/watchdog"));
}

struct leftovers {
    struct {
        pid_t *items;
        size_t count;
    } pids, at_terminals;
    struct strings names, services;
};

static void leftovers_free(struct leftovers *left)
{
    free(left->pids.items);
    free(left->at_terminals.items);
    strings_free(&left->names);
    strings_free(&left->services);
    *left = (struct leftovers){0};
}

/* Returns how many there are. */
static int find_leftovers(const char *own_groups, struct leftovers *out)
{
    AUTO(processes_free) struct processes all = {0};
    AUTO(strings_free) struct strings kept = {0};
    leftovers_free(out);
    TRY(processes_list(&all));
    FOR_EACH (process, &all) {
        AUTO_FREE char *service = service_in_groups(process->groups);
        AUTO_FREE char *name = process_describe(process);
        if (is_spared(process, own_groups)) {
            strings_add(&kept, service ? service : "");
            continue;
        }
        *LIST_APPEND(&out->pids) = process->pid;
        if (process->has_terminal)
            *LIST_APPEND(&out->at_terminals) = process->pid;
        strings_add(&out->names, name);
    }
    FOR_EACH (process, &all) {
        AUTO_FREE char *service = service_in_groups(process->groups);
        if (service && !strings_contain(&kept, service) && !strings_contain(&out->services, service))
            strings_add(&out->services, service);
    }
    return (int)out->pids.count;
}

static int send(pid_t pid, int signal)
{
    return kill(pid, signal) < 0 && errno != ESRCH ? fail_errno("cannot signal process %d", pid) : 0;
}

/* Returns how many are left. */
static int await_exits(const char *own_groups, double seconds, int signal, struct leftovers *left)
{
    double deadline = monotonic_seconds() + seconds;
    while (TRY(find_leftovers(own_groups, left)) && monotonic_seconds() < deadline) {
        FOR_EACH (pid, &left->pids)
            TRY(send(*pid, signal));
        TRY(interrupt_check());
        usleep(POLL_MICROSECONDS);
    }
    return (int)left->pids.count;
}

/* So that systemd does not start them again. Whatever this leaves gets the signals. */
static void stop_services(const struct strings *services, double grace)
{
    AUTO(strings_free) struct strings argv = {0};
    STRINGS_ADD(&argv, "systemctl", "stop", "--");
    FOR_EACH (service, services)
        strings_add(&argv, *service);
    if (services->count && run(&(struct run){.argv = (const char *const *)argv.items,
                                             .timeout_seconds = grace + KILL_SECONDS}) < 0)
        progress_detail("%s", error_last()->cause);
}

static int end_processes(const char *own_groups, struct notes *notes)
{
    AUTO(leftovers_free) struct leftovers left = {0};
    if (!TRY(find_leftovers(own_groups, &left)))
        return 0;
    double grace = grace_seconds();
    progress_step("Ending the programs that are still running");
    stop_services(&left.services, grace);
    TRY(find_leftovers(own_groups, &left));
    FOR_EACH (pid, &left.pids)
        TRY(send(*pid, SIGTERM));
    FOR_EACH (pid, &left.at_terminals)
        TRY(send(*pid, SIGHUP));
    FOR_EACH (pid, &left.pids)
        TRY(send(*pid, SIGCONT));
    if (!TRY(await_exits(own_groups, grace, 0, &left)))
        return 0;
    AUTO_FREE char *names = strings_join(&left.names, ", ");
    note_add(notes, NOTE_WARNING, "writers-killed", "Killed after %s, as systemd would have done: %.300s.",
             format_duration(grace).text, names);
    /* One that outlasts even this is stuck in the kernel. Whether it wrote is checked after the copy. */
    TRY(await_exits(own_groups, KILL_SECONDS, SIGKILL, &left));
    return 0;
}

/* Before systemd 243, journald leaves the disk only when it is started anew. */
static int close_journal(void)
{
    static const char settings[] = "[Journal]\nStorage=volatile\n";
    if (run(&(struct run){.argv = ARGV("journalctl", "--relinquish-var"), .timeout_seconds = 120}) == 0)
        return 0;
    TRY(directory_make(JOURNALD_SETTINGS, 0755));
    TRY(file_replace(JOURNALD_SETTINGS "/bootshift.conf", settings, strlen(settings), 0644));
    return run(&(struct run){.argv = ARGV("systemctl", "try-restart", JOURNALD), .timeout_seconds = 120});
}

static int remount_root(unsigned long flags)
{
    struct statvfs now;
    if (statvfs("/", &now) < 0)
        return -1;
    /* These have the same numbers in both interfaces. */
    flags |= now.f_flag & (ST_RDONLY | ST_NOSUID | ST_NODEV | ST_SYNCHRONOUS);
    return mount(NULL, "/", NULL, MS_REMOUNT | flags, NULL);
}

int shutdown_end_writers(struct notes *notes)
{
    AUTO_FREE char *own_groups = kernel_read("/proc/self/cgroup");
    if (!own_groups || !shutdown_is_under_way())
        return refuse("processes are ended only while the system shuts down");
    TRY(await_other_jobs(own_groups));
    TRY(end_processes(own_groups, notes));
    /* Both only spare the check of the source some work, or a second copy. */
    if (close_journal() < 0)
        progress_detail("%s", error_last()->cause);
    if (remount_root(MS_BIND | MS_NOATIME) < 0)
        progress_detail("/ goes on noting access times: %s", strerror(errno));
    return 0;
}

void shutdown_seal_root(void)
{
    if (shutdown_is_under_way() && remount_root(MS_RDONLY) < 0)
        progress_detail("/ stays writable: %s", strerror(errno));
}
