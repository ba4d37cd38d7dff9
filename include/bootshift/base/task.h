/* One function run beside the main thread, with its failure brought back. */
#pragma once

#include "bootshift/base/error.h"

#include <pthread.h>

struct task {
    int (*work)(void *context);
    void *context;
    pthread_t thread;
    bool running;
    int status;
    struct error error;
};

/* Where no thread can be had, the work is done here and now. */
void task_start(struct task *task, int (*work)(void *context), void *context);
/* Returns what the work returned; 0 for a task that was never started. */
int task_finish(struct task *task);
void task_release(struct task *task); /* waits, for AUTO() */
