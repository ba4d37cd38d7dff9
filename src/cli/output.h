/*
 * Everything that reaches the terminal. Control characters are escaped here, and so is any newline but
 * those that a format starts with.
 */
#pragma once

#include "cli/command.h"

#include <libsmartcols/libsmartcols.h>

struct output_mode {
    bool json, quiet, verbose, yes;
    bool is_document; /* standard output is say_verbatim()'s alone, and the rest goes to standard error */
};

extern struct output_mode output_mode;

/* A line of the result, on standard output. Silent under --json and -q. */
void say(const char *format, ...) PRINTF(1);
/* The same, folded to the terminal's width. `lead` starts it, and later lines are indented to match. */
void say_folded(const char *lead, const char *format, ...) PRINTF(2);
/* A document that the user asked for, unescaped and even under -q. Silent under --json. */
void say_verbatim(const struct text *document);
/* A folded line on standard error, in every mode. */
void tell(const char *lead, const char *format, ...) PRINTF(2);
unsigned output_width(void);

/* Column titles end with NULL; a title that starts with '>' is aligned to the right. */
struct libscols_table *grid_new(const char *const *titles);
void grid_add(struct libscols_table *grid, const char *const *cells);
void grid_say(struct libscols_table **grid); /* and frees it */

/* Shows the notes that were added since the last call. */
void show_notes(const struct invocation *call);

/* Takes them for shown: the caller says it in its own words. */
void pass_over_notes(const struct invocation *call);
/* Call before showing a plan: where confirm() will ask, the plan is shown even under --json and -q. */
void plan_begin(const struct invocation *call);
/*
 * Returns 0 on a yes or with --yes; refuses otherwise, and without a terminal. After it, Ctrl-C is
 * deferred and a hang-up is ignored. Under --dry-run, return before calling this.
 */
int confirm(const char *question);

/* Whether there is a terminal, and no --yes. */
bool can_ask(void);
/* The line that was typed, trimmed; empty at the end of input. Free it. */
char *ask(const char *prompt);

void meter_start(void);
extern _Atomic bool output_line_is_drawn; /* details may come from any thread */
void meter_clear(void);
/* Whether everything reached standard output. */
int output_close(void);
