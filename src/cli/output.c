#include "cli/output.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct output_mode output_mode;

static bool showing_plan;
static int output_errno;

_Atomic bool output_line_is_drawn;

void meter_clear(void)
{
    if (output_line_is_drawn)
        fputs("\r\033[K", stderr);
    output_line_is_drawn = false;
}

static void put(FILE *stream, const char *data, size_t size)
{
    meter_clear();
    /* A lost terminal must not stop a job, so the error waits for output_close(). */
    if ((fwrite(data, 1, size, stream) != size || fflush(stream) != 0) && stream == stdout)
        output_errno = errno;
}

static FILE *result_stream(void)
{
    bool silent = output_mode.json || output_mode.quiet;
    if (showing_plan && (silent || !isatty(STDOUT_FILENO)))
        return stderr;
    return silent ? NULL : output_mode.is_document ? stderr : stdout;
}

unsigned output_width(void)
{
    struct winsize window;
    bool known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col >= 40;
    return known ? window.ws_col : 80;
}

/* A command counts as one word, since a folded one cannot be pasted. It is quoted, or ends the sentence. */
static size_t word_length(const char *line, const char *word)
{
    bool is_introduced = word == line || (word - line >= 2 && word[-2] == ':');
    const char *end = word;
    if (starts_with(word, "'sudo ") && strchr(word + 1, '\''))
        end = strchr(word + 1, '\'');
    else if (is_introduced && (starts_with(word, "sudo ") || starts_with(word, "ssh ")))
        while (*end && !starts_with(end, ". ") && !starts_with(end, " ("))
            end++;
    return (size_t)(end - word) + strcspn(end, " ");
}

/* Folds only on a terminal, and not without a `lead`: in a log or a pipe, one message stays one line. */
static void put_folded(FILE *stream, const char *lead, const char *line)
{
    AUTO(text_free) struct text safe = {0};
    AUTO(text_free) struct text folded = {0};
    if (!stream)
        return;
    text_add_printable(&safe, line);
    text_add_printable(&folded, lead ? lead : "");
    size_t indent = folded.size, column = indent;
    size_t width = lead && isatty(fileno(stream)) ? output_width() - 1 : SIZE_MAX;
    for (const char *rest = safe.data; *rest;) {
        size_t spaces = strspn(rest, " "), length = spaces + word_length(safe.data, rest + spaces);
        if (spaces && column > indent && column + length > width) {
            text_format(&folded, "\n%*s", (int)indent, "");
            column = indent;
            rest += spaces;
            continue;
        }
        text_add(&folded, rest, length);
        column += length;
        rest += length;
    }
    text_add_string(&folded, "\n");
    put(stream, folded.data, folded.size);
}

/* `line` was made from `format`, whose leading newlines are the only ones known to be the program's own. */
static void put_formatted(FILE *stream, const char *lead, const char *format, const char *line)
{
    size_t blank_lines = strspn(format, "\n");
    if (stream && blank_lines)
        put(stream, format, blank_lines);
    put_folded(stream, lead, line + blank_lines);
}

void say(const char *format, ...)
{
    AUTO(text_free) struct text line = {0};
    TEXT_ADD_ARGUMENTS(&line, format);
    put_formatted(result_stream(), NULL, format, line.data);
}

void say_folded(const char *lead, const char *format, ...)
{
    AUTO(text_free) struct text line = {0};
    TEXT_ADD_ARGUMENTS(&line, format);
    put_formatted(result_stream(), lead, format, line.data);
}

void tell(const char *lead, const char *format, ...)
{
    AUTO(text_free) struct text line = {0};
    TEXT_ADD_ARGUMENTS(&line, format);
    put_formatted(stderr, lead, format, line.data);
}

void say_verbatim(const struct text *document)
{
    if (!output_mode.json)
        put(stdout, text_string(document), document->size);
}

struct libscols_table *grid_new(const char *const *titles)
{
    struct libscols_table *grid = scols_new_table();
    if (!grid)
        abort();
    scols_table_set_column_separator(grid, "  ");
    for (; *titles; titles++) {
        bool right = **titles == '>';
        if (!scols_table_new_column(grid, *titles + right, 0, right ? SCOLS_FL_RIGHT : 0))
            abort();
    }
    return grid;
}

void grid_add(struct libscols_table *grid, const char *const *cells)
{
    struct libscols_line *line = scols_table_new_line(grid, NULL);
    for (size_t i = 0; i < scols_table_get_ncols(grid); i++)
        if (!line || scols_line_set_data(line, i, cells[i]) < 0)
            abort();
}

void grid_say(struct libscols_table **grid)
{
    AUTO_FREE char *printed = NULL;
    scols_table_set_termforce(*grid, SCOLS_TERMFORCE_NEVER);
    if (scols_print_table_to_string(*grid, &printed) == 0 && printed && *printed) {
        AUTO(strings_free) struct strings lines = {0};
        strings_split(&lines, printed, "\n");
        FOR_EACH (line, &lines) {
            size_t length = strlen(*line);
            while (length && (*line)[length - 1] == ' ')
                length--;
            say("%.*s", (int)length, *line);
        }
    }
    scols_unref_table(*grid);
    *grid = NULL;
}

static size_t shown; /* of the notes */

void pass_over_notes(const struct invocation *call)
{
    shown = call->notes.count;
}

void show_notes(const struct invocation *call)
{
    static const char *const leads[] = {"Note: ", "Warning: ", "Fault: "};

    for (; shown < call->notes.count; shown++) {
        const struct note *note = &call->notes.items[shown];
        AUTO_FREE char *indent = xformat("%*s", (int)strlen(leads[note->level]), "");
        FILE *stream = result_stream();
        if (!stream && note->level == NOTE_FAULT && !output_mode.json)
            stream = stderr;
        put_folded(stream, leads[note->level], note->text);
        if (note->remedy)
            put_folded(stream, indent, note->remedy);
    }
}

bool can_ask(void)
{
    return !output_mode.yes && isatty(STDIN_FILENO);
}

void plan_begin(const struct invocation *call)
{
    showing_plan = can_ask() && !call->settings.dry_run;
}

char *ask(const char *prompt)
{
    AUTO(text_free) struct text safe = {0};
    char answer[64];
    text_add_printable(&safe, prompt);
    put(stderr, safe.data, safe.size);
    return xstrdup(fgets(answer, sizeof(answer), stdin) ? trim(answer) : "");
}

int confirm(const char *question)
{
    showing_plan = false;
    if (can_ask()) {
        AUTO_FREE char *prompt = xformat("%s [y/N] ", question);
        AUTO_FREE char *answer = ask(prompt);
        if (strcasecmp(answer, "y") != 0 && strcasecmp(answer, "yes") != 0)
            return refuse("declined");
    } else if (!output_mode.yes) {
        return with_remedy(refuse("there is no terminal to ask on"),
                           "Add --yes to go ahead without the question.");
    }
    interrupt_defer();
    return 0;
}

int output_close(void)
{
    if (fclose(stdout) != 0 && !output_errno)
        output_errno = errno;
    errno = output_errno;
    /* EPIPE and EIO: the reader or the terminal has gone, which does not undo the job. */
    return errno && errno != EPIPE && errno != EIO ? fail_errno("cannot write to standard output") : 0;
}
