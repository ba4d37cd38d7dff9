/* Progress on standard error: one redrawn line on a terminal, and a line now and then elsewhere. */
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "cli/output.h"

#include <stdio.h>
#include <unistd.h>

#define REDRAW_SECONDS 0.2
#define LOG_SECONDS 15

static bool on_terminal;
static double first_time, last_time;
static uint64_t first_done;

static void show_step(const char *description)
{
    first_time = 0;
    tell("", "%s", description);
}

static void show_detail(const char *line)
{
    if (output_mode.verbose)
        tell("  ", "%s", line);
}

static void show_advance(uint64_t done, uint64_t total)
{
    double now = monotonic_seconds();
    if (first_time == 0 || done < first_done) {
        first_time = last_time = now;
        first_done = done;
    }
    if (now - last_time < (on_terminal ? REDRAW_SECONDS : LOG_SECONDS) || done == first_done)
        return;
    last_time = now;
    total = max_u64(total, done);
    double speed = (double)(done - first_done) / (now - first_time);
    fprintf(stderr, "%s  %3.0f%%  %s of %s  %s  %s left%s", on_terminal ? "\r" : "",
            100.0 * (double)done / (double)total, format_size(done).text, format_size(total).text,
            format_speed(speed).text, format_duration((double)(total - done) / speed).text,
            on_terminal ? "\033[K" : "\n");
    output_line_is_drawn = on_terminal;
}

void meter_start(void)
{
    static const struct progress_listener listener = {show_step, show_advance, show_detail};
    on_terminal = isatty(STDERR_FILENO);
    if (!output_mode.quiet && (!output_mode.json || on_terminal || output_mode.verbose))
        progress_listen(&listener);
}
