/* The processes of this machine, from the real kernel whatever --sysroot says. */
#pragma once

#include "bootshift/base/text.h"

#include <sys/types.h>

struct process {
    pid_t pid, parent;
    char name[32];
    char *groups; /* the text of its cgroup file */
    struct strings arguments;
    bool is_roots, has_terminal;
};

struct processes {
    struct process *items;
    size_t count;
};

/* Every one that can still run, but for the kernel's threads and this process. */
int processes_list(struct processes *out);
void processes_free(struct processes *processes);
/* The system service in that text of a cgroup file, or NULL. Free it. */
char *service_in_groups(const char *groups);
/* "name (pid 12, name.service)". Free it. */
char *process_describe(const struct process *process);

enum process_use {
    USES_DIRECTORY = 1, /* its working directory is there */
    USES_READING = 2,
    USES_WRITING = 4,
};

/* The bits of enum process_use, for the filesystem with that st_dev. */
unsigned process_uses(const struct process *process, dev_t filesystem);
/* Whether it has a file open whose path starts so. */
bool process_has_open(const struct process *process, const char *prefix);
