/* Running programs: by argument vector, with LC_ALL=C, and never outliving bootshift. */
#pragma once

#include "bootshift/base/text.h"

#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

struct run {
    const char *const *argv;
    const char *const *environment; /* further NAME=value entries */
    const struct text *input;       /* standard input; /dev/null without it */
    struct text *output;            /* collects standard output, up to 256 MiB */
    struct text *errors;            /* collects standard error */
    /* Takes standard output piece by piece instead. A failure ends the program. */
    int (*on_output)(void *context, const char *data, size_t size);
    void *context;
    int highest_success;    /* exit statuses up to this one are returned, not failed */
    double timeout_seconds; /* 0: none */
    bool uninterruptible;   /* Ctrl-C does not end it: for firmware tools and for cleaning up */
};

/* Returns the exit status. A failure's message ends with the program's last words. */
int run(const struct run *request);
#define RUN(...) run(&(struct run){.argv = ARGV(__VA_ARGS__)})

/* The full path, from PATH or the sbin folders; NULL if there is none. */
char *program_find(const char *name);
/* Refuses, naming the Debian package, unless the program is there. */
int program_require(const char *name, const char *package);
/* The file that starts this program again. Free it. */
char *program_path(void);
