#include "clone/head_start.h"

#include "bootshift/base/progress.h"

#include <poll.h>

#define GLANCE_MILLISECONDS 5

static int copy_unheard(void *context)
{
    struct head_start *ahead = context;
    progress_mute_thread(true);
    int status = copy_blocks(&ahead->copy);
    progress_mute_thread(false);
    ahead->is_copying = false;
    return status;
}

void head_start_begin(struct head_start *ahead, const struct partition_copy *copy)
{
    *ahead = (struct head_start){.copy = *copy, .all_totals = copy->totals, .is_copying = true};
    ahead->copy.totals = &ahead->totals;
    ahead->copy.before_last_round = NULL;
    task_start(&ahead->task, copy_unheard, ahead);
}

/* Only the main thread may draw the meter, so it looks at the other's count. A stale one does no harm. */
static void show_until_copied(const struct head_start *ahead)
{
    const volatile uint64_t *read = &ahead->totals.bytes_read;
    for (; ahead->is_copying; poll(NULL, 0, GLANCE_MILLISECONDS))
        progress_advance(ahead->all_totals->bytes_read + *read,
                         ahead->all_totals->bytes_read + ahead->copy.facts->needed);
}

void head_start_release(struct head_start *ahead)
{
    if (!ahead->all_totals)
        return;
    show_until_copied(ahead);
    task_release(&ahead->task);
    ahead->all_totals->bytes_read += ahead->totals.bytes_read;
    ahead->all_totals->bytes_written += ahead->totals.bytes_written;
    ahead->totals = (struct copy_totals){0};
}

int head_start_await(struct head_start *ahead)
{
    head_start_release(ahead);
    TRY(interrupt_check());
    /* The last step that was shown may be another partition's. */
    return with_context(task_finish(&ahead->task), "partition %u", ahead->copy.to->number);
}

int head_start_adopt(struct head_start *ahead, struct partition_copy *copy)
{
    if (ahead->copy.to != copy->to)
        return 0;
    TRY(head_start_await(ahead));
    /* After a kernel upgrade it would not match the root's modules. */
    if (!TRY(source_is_as_marked(copy->source, copy->from, ahead->copy.write_mark))) {
        progress_detail("partition %u changed meanwhile; copying it again", copy->from->number);
        copy->totals->expected = copy->totals->bytes_read + copy->facts->needed;
        return 0;
    }
    copy->origin = ahead->copy.origin;
    copy->consistency = ahead->copy.consistency;
    copy->was_mounted = ahead->copy.was_mounted;
    return 1;
}
