#include "bootshift/probe/writers.h"

#include "bootshift/base/error.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/probe/processes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static uint64_t bytes_written_by(const struct process *process)
{
    static const char field[] = "\nwrite_bytes: ";
    AUTO_FREE char *counters = kernel_read("/proc/%d/io", process->pid);
    const char *found = counters ? strstr(counters, field) : NULL;
    return found ? strtoull(found + strlen(field), NULL, 10) : 0;
}

static void add_description(const struct process *process, struct strings *out)
{
    AUTO_FREE char *description = process_describe(process);
    strings_add(out, description);
}

void writers_find(const char *mount_point, struct strings *out)
{
    AUTO(processes_free) struct processes all = {0};
    struct stat top;
    if (stat(mount_point, &top) < 0 || processes_list(&all) < 0)
        return;
    AUTO_FREE uint64_t *before = xalloc((all.count + 1) * sizeof(*before));
    FOR_EACH (process, &all)
        before[process - all.items] = bytes_written_by(process);
    sleep(1);
    FOR_EACH (process, &all)
        if (bytes_written_by(process) > before[process - all.items] && process_uses(process, top.st_dev))
            add_description(process, out);
}

static bool has_started_us(const struct processes *all, pid_t pid)
{
    pid_t ancestor = getppid();
    for (size_t depth = 0; depth < all->count && ancestor != pid; depth++)
        FOR_EACH (process, all)
            if (process->pid == ancestor) {
                ancestor = process->parent;
                break;
            }
    return ancestor == pid;
}

int writers_find_waiting(const char *mount_point, struct strings *out)
{
    AUTO(processes_free) struct processes all = {0};
    struct stat top;
    if (stat(mount_point, &top) < 0)
        return fail_errno("cannot examine %s", mount_point);
    TRY(processes_list(&all));
    FOR_EACH (process, &all) {
        unsigned uses = process_uses(process, top.st_dev);
        /* A script opens its file anew for each line. A shell that somebody sits at writes nothing. */
        bool may_write = uses & USES_WRITING || (uses & USES_DIRECTORY && !process->has_terminal);
        if (may_write && process->parent != getpid() && !has_started_us(&all, process->pid))
            add_description(process, out);
    }
    return 0;
}

void writers_list_services(struct strings *units)
{
    AUTO(strings_free) struct strings known = {0};
    AUTO(strings_free) struct strings pids = {0};
    STRINGS_ADD(&known, "postgres", "mysqld", "mariadbd", "mongod", "redis-server", "valkey-server",
                "influxd", "prometheus", "etcd", "pihole-FTL", "dockerd", "containerd", "podman", "crio",
                "lxd", "incusd", "k3s-server", "k3s-agent");
    sys_list(&pids, "/proc");
    FOR_EACH (pid, &pids) {
        AUTO_FREE char *name = sys_read("/proc/%s/comm", *pid);
        AUTO_FREE char *groups = strings_contain(&known, name) ? sys_read("/proc/%s/cgroup", *pid) : NULL;
        AUTO_FREE char *unit = service_in_groups(groups);
        if (unit && !strings_contain(units, unit))
            strings_add(units, unit);
    }
    strings_sort(units);
}
