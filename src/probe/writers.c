#include "bootshift/probe/writers.h"

#include "bootshift/base/file.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char *unit_in(const char *control_groups)
{
    AUTO(strings_free) struct strings parts = {0};
    strings_split(&parts, control_groups ? control_groups : "", "/\n");
    FOR_EACH (part, &parts)
        if (ends_with(*part, ".service") && !starts_with(*part, "user@"))
            return xstrdup(*part);
    return NULL;
}

static uint64_t bytes_written_by(const char *pid)
{
    static const char field[] = "\nwrite_bytes: ";
    AUTO_FREE char *counters = kernel_read("/proc/%s/io", pid);
    const char *found = counters ? strstr(counters, field) : NULL;
    return found ? strtoull(found + strlen(field), NULL, 10) : 0;
}

static bool works_on(const char *pid, dev_t device)
{
    AUTO_FREE char *directory = xformat("/proc/%s/fd", pid);
    AUTO(strings_free) struct strings links = {0};
    directory_list(directory, &links);
    strings_add(&links, "../cwd");
    FOR_EACH (link, &links) {
        AUTO_FREE char *path = xformat("%s/%s", directory, *link);
        struct stat found;
        if (stat(path, &found) == 0 && found.st_dev == device)
            return true;
    }
    return false;
}

void writers_find(const char *mount_point, struct strings *out)
{
    AUTO(strings_free) struct strings pids = {0};
    struct stat top;
    if (stat(mount_point, &top) < 0 || directory_list("/proc", &pids) <= 0)
        return;
    AUTO_FREE uint64_t *before = xalloc(pids.count * sizeof(*before));
    for (size_t i = 0; i < pids.count; i++)
        before[i] = bytes_written_by(pids.items[i]);
    sleep(1);
    for (size_t i = 0; i < pids.count; i++) {
        const char *pid = pids.items[i];
        uint64_t number;
        if (!parse_number(pid, &number) || bytes_written_by(pid) <= before[i] || !works_on(pid, top.st_dev))
            continue;
        AUTO_FREE char *name = kernel_read("/proc/%s/comm", pid);
        AUTO_FREE char *groups = kernel_read("/proc/%s/cgroup", pid);
        AUTO_FREE char *unit = unit_in(groups);
        strings_format(out, "%s (pid %s%s%s)", name ? name : "?", pid, unit ? ", " : "", unit ? unit : "");
    }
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
        AUTO_FREE char *unit = unit_in(groups);
        if (unit && !strings_contain(units, unit))
            strings_add(units, unit);
    }
    strings_sort(units);
}
