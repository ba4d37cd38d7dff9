#include "bootshift/base/task.h"

static void *carry_out(void *context)
{
    struct task *task = context;
    task->status = task->work(task->context);
    task->error = *error_last();
    return NULL;
}

void task_start(struct task *task, int (*work)(void *), void *context)
{
    *task = (struct task){.work = work, .context = context};
    task->running = pthread_create(&task->thread, NULL, carry_out, task) == 0;
    if (!task->running)
        carry_out(task);
}

void task_release(struct task *task)
{
    if (task->running)
        pthread_join(task->thread, NULL);
    task->running = false;
}

int task_finish(struct task *task)
{
    task_release(task);
    if (task->status < 0)
        *error_last() = task->error;
    return task->status;
}
