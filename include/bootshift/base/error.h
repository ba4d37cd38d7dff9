/*
 * Errors. A function returns 0 or more on success, or the kind of its error after leaving a message in
 * the calling thread's slot. Only the command line prints it, and turns it into an exit status.
 */
#pragma once

#include "bootshift/base/memory.h"

enum error_kind {
    ERROR_FAILED = -1,
    ERROR_USAGE = -2,
    ERROR_REFUSED = -3,    /* the input or a disk is not fit for the job */
    ERROR_FAULT = -4,      /* a check found something wrong */
    ERROR_NO_PROGRAM = -5, /* this machine lacks a package, which says nothing about the disk */
    ERROR_BAD_RECORD = -6, /* a migration's record is there, and cannot be read */
};

struct error {
    char cause[2048];
    char remedy[1024]; /* what to do next; may be empty */
    char guard[32];    /* the name that --allow takes; empty where there is no override */
};

#define fail(...) (error_set(__VA_ARGS__), ERROR_FAILED)
#define fail_errno(...) (error_set_errno(__VA_ARGS__), ERROR_FAILED)
#define bad_usage(...) (error_set(__VA_ARGS__), ERROR_USAGE)
#define refuse(...) (error_set(__VA_ARGS__), ERROR_REFUSED)
#define refuse_errno(...) (error_set_errno(__VA_ARGS__), ERROR_REFUSED)
#define fault(...) (error_set(__VA_ARGS__), ERROR_FAULT)

/* return with_remedy(refuse("%s is mounted", name), "Unmount it."); */
#define with_remedy(status, ...)                                                                             \
    __extension__({                                                                                          \
        int remedied_ = (status);                                                                            \
        if (remedied_ < 0)                                                                                   \
            error_set_remedy(__VA_ARGS__);                                                                   \
        remedied_;                                                                                           \
    })

/* TRY(with_context(parse(text), "%s", path)); puts "path: " before the cause of a failure. */
#define with_context(status, ...)                                                                            \
    __extension__({                                                                                          \
        int wrapped_ = (status);                                                                             \
        if (wrapped_ < 0)                                                                                    \
            error_prefix(__VA_ARGS__);                                                                       \
        wrapped_;                                                                                            \
    })

/* Returns a failure to the caller; otherwise yields the call's value. */
#define TRY(call)                                                                                            \
    __extension__({                                                                                          \
        int tried_ = (call);                                                                                 \
        if (tried_ < 0)                                                                                      \
            return tried_;                                                                                   \
        tried_;                                                                                              \
    })

/* Whatever changes a disk or the firmware calls this first. From then on a refusal is a failure. */
void writing_begins(void);
bool has_written(void);
/* 3 promises that nothing was written, so it is given only while that is true. */
int exit_status_of(int status);

struct error *error_last(void);
void error_set(const char *format, ...) PRINTF(1);
void error_set_errno(const char *format, ...) PRINTF(1); /* appends ": " and strerror(errno) */
void error_set_remedy(const char *format, ...) PRINTF(1);
/* Takes every `part` out of the cause: for the paths of private mounts, which mean nothing to the user. */
void error_hide(const char *part);
void error_prefix(const char *format, ...) PRINTF(1);
