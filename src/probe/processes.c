#include "bootshift/probe/processes.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define KERNEL_THREAD_FLAG 0x00200000
#define ARGUMENTS_LIMIT ((size_t)(64 * KIB))

/* The fields of /proc/PID/stat, counted from the one after the name. */
enum {
    FIELD_STATE,
    FIELD_PARENT,
    FIELD_TERMINAL = 4,
    FIELD_FLAGS = 6,
    FIELD_THREADS = 17,
};

static long long field(const struct strings *fields, size_t index)
{
    return strtoll(fields->items[index], NULL, 10);
}

/* They only tell processes apart, so a list that cannot be read counts as empty. */
static void read_arguments(const char *pid, struct strings *out)
{
    AUTO_FREE char *path = xformat("/proc/%s/cmdline", pid);
    AUTO(text_free) struct text line = {0};
    if (file_read(path, ARGUMENTS_LIMIT, &line) <= 0)
        return;
    for (size_t at = 0; at < line.size; at += strlen(line.data + at) + 1)
        strings_add(out, line.data + at);
}

static void add_process(const char *pid, struct processes *out)
{
    AUTO_FREE char *line = kernel_read("/proc/%s/stat", pid);
    AUTO_FREE char *directory = xformat("/proc/%s", pid);
    AUTO(strings_free) struct strings fields = {0};
    char *name = line ? strchr(line, '(') : NULL, *name_end = line ? strrchr(line, ')') : NULL;
    struct stat owner;
    if (!name || !name_end || stat(directory, &owner) < 0)
        return;
    strings_split(&fields, name_end + 1, " ");
    if (fields.count <= FIELD_THREADS || field(&fields, FIELD_FLAGS) & KERNEL_THREAD_FLAG)
        return;
    /* A first thread that has ended shows as a zombie, while the others run on. */
    if (strchr("ZX", *fields.items[FIELD_STATE]) && field(&fields, FIELD_THREADS) <= 1)
        return;
    struct process *process = LIST_APPEND(out);
    *name_end = '\0';
    *process = (struct process){.pid = (pid_t)strtol(pid, NULL, 10),
                                .parent = (pid_t)field(&fields, FIELD_PARENT),
                                .groups = kernel_read("/proc/%s/cgroup", pid),
                                .is_roots = owner.st_uid == 0,
                                .has_terminal = field(&fields, FIELD_TERMINAL) != 0};
    COPY_STRING(process->name, name + 1);
    read_arguments(pid, &process->arguments);
}

int processes_list(struct processes *out)
{
    AUTO(strings_free) struct strings names = {0};
    if (!TRY(directory_list("/proc", &names)) || !names.count)
        return fail("cannot list the processes: /proc is not mounted");
    FOR_EACH (name, &names) {
        uint64_t pid;
        if (parse_number(*name, &pid) && pid != (uint64_t)getpid())
            add_process(*name, out);
    }
    return 0;
}

void processes_free(struct processes *processes)
{
    FOR_EACH (process, processes) {
        free(process->groups);
        strings_free(&process->arguments);
    }
    free_pointer(&processes->items);
    processes->count = 0;
}

char *service_in_groups(const char *groups)
{
    AUTO(strings_free) struct strings lines = {0};
    strings_split(&lines, groups ? groups : "", "\n");
    FOR_EACH (line, &lines) {
        AUTO(strings_free) struct strings parts = {0};
        size_t unit = 1;
        strings_split(&parts, *line, "/");
        /* What lies deeper belongs to a user's or a container's own manager. */
        while (unit < parts.count && ends_with(parts.items[unit], ".slice"))
            unit++;
        if (unit < parts.count && ends_with(parts.items[unit], ".service") &&
            !starts_with(parts.items[unit], "user@"))
            return xstrdup(parts.items[unit]);
    }
    return NULL;
}

char *process_describe(const struct process *process)
{
    AUTO_FREE char *service = service_in_groups(process->groups);
    return xformat("%s (pid %d%s%s)", process->name, process->pid, service ? ", " : "",
                   service ? service : "");
}

static void list_descriptors(const struct process *process, struct strings *links)
{
    AUTO_FREE char *directory = xformat("/proc/%d/fd", process->pid);
    AUTO(strings_free) struct strings names = {0};
    directory_list(directory, &names); /* it may have ended */
    FOR_EACH (name, &names)
        strings_format(links, "%s/%s", directory, *name);
}

static bool lies_on(const char *link, dev_t filesystem)
{
    struct stat found;
    return stat(link, &found) == 0 && found.st_dev == filesystem;
}

unsigned process_uses(const struct process *process, dev_t filesystem)
{
    AUTO(strings_free) struct strings links = {0};
    AUTO_FREE char *directory = xformat("/proc/%d/cwd", process->pid);
    unsigned uses = lies_on(directory, filesystem) ? USES_DIRECTORY : 0;
    list_descriptors(process, &links);
    FOR_EACH (link, &links) {
        struct stat opened; /* the link's own mode tells how the file was opened */
        if (lies_on(*link, filesystem) && lstat(*link, &opened) == 0)
            uses |= opened.st_mode & S_IWUSR ? USES_WRITING : USES_READING;
    }
    return uses;
}

bool process_has_open(const struct process *process, const char *prefix)
{
    AUTO(strings_free) struct strings links = {0};
    list_descriptors(process, &links);
    FOR_EACH (link, &links) {
        char path[PATH_MAX] = {0};
        if (readlink(*link, path, sizeof(path) - 1) > 0 && starts_with(path, prefix))
            return true;
    }
    return false;
}
