#include "bootshift/base/progress.h"

#include "bootshift/base/error.h"
#include "bootshift/base/text.h"

#include <signal.h>

static const struct progress_listener *current_listener;
static _Atomic bool is_muted;
static _Thread_local bool is_thread_muted;
static volatile sig_atomic_t interrupted;

void progress_listen(const struct progress_listener *listener)
{
    current_listener = listener;
}

void progress_mute(bool muted)
{
    is_muted = muted;
}

void progress_mute_thread(bool muted)
{
    is_thread_muted = muted;
}

static bool is_heard(void)
{
    return current_listener && !is_muted && !is_thread_muted;
}

void progress_step(const char *format, ...)
{
    AUTO(text_free) struct text description = {0};
    TEXT_ADD_ARGUMENTS(&description, format);
    if (is_heard())
        current_listener->step(description.data);
}

void progress_advance(uint64_t done_bytes, uint64_t total_bytes)
{
    if (is_heard())
        current_listener->advance(done_bytes, total_bytes);
}

void progress_detail(const char *format, ...)
{
    AUTO(text_free) struct text line = {0};
    TEXT_ADD_ARGUMENTS(&line, format);
    if (is_heard())
        current_listener->detail(line.data);
}

static void remember_interrupt(int number)
{
    interrupted = number;
}

void interrupt_defer(void)
{
    struct sigaction remember = {.sa_handler = remember_interrupt, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &remember, NULL);
    sigaction(SIGTERM, &remember, NULL);
    signal(SIGHUP, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
}

int interrupt_check(void)
{
    return interrupted ? fail("interrupted") : 0;
}
