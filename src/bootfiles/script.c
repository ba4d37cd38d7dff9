/* U-Boot scripts. They are never run, only read for what they set and which files they name. */
#include "bootfiles/parsers.h"
#include "bootshift/bootfiles/formats.h"

#include <stdlib.h>
#include <string.h>

/* Real scripts set a few dozen variables and name a few files. */
#define VARIABLE_LIMIT 500
#define NAME_LIMIT 255

/* Takes one command off the front of a line: up to a semicolon or a comment outside quotes. */
static struct span next_command(const struct text *text, struct span *line)
{
    size_t at = line->start, end = span_end(*line);
    char quote = '\0';
    for (; at < end; at++) {
        char c = text->data[at];
        if (c == '\\' && at + 1 < end)
            at++;
        else if (quote)
            quote = (char)(c == quote ? '\0' : quote);
        else if (c == '"' || c == '\'')
            quote = c;
        else if (c == ';' || (c == '#' && (at == line->start || strchr(" \t", text->data[at - 1]))))
            break;
    }
    struct span command = span_between(line->start, at);
    *line = span_between(at < end && text->data[at] == ';' ? at + 1 : end, end);
    return command;
}

static bool next_joined_line(const struct text *text, size_t *position, struct span *line)
{
    if (!next_line(text, position, line))
        return false;
    struct span more;
    while (text->data[span_end(*line) - 1] == '\\' && next_line(text, position, &more))
        *line = span_between(line->start, span_end(more));
    return true;
}

/* setenv joins its words, so each quoted one, and each run of bare ones, is a piece of the value. */
static void add_pieces(const struct text *text, struct assignment piece, struct span rest,
                       struct assignments *out)
{
    struct span word;
    bool in_run = false;
    while (next_word(text, &rest, "\"'", &word)) {
        piece.value = span_unquote(text, word);
        bool is_bare = piece.value.length == word.length;
        if (is_bare && in_run) {
            struct span *run = &out->items[out->count - 1].value;
            *run = span_between(run->start, span_end(word));
        } else {
            *LIST_APPEND(out) = piece;
        }
        in_run = is_bare;
    }
}

static void parse_command(const struct text *text, struct span command, struct assignments *out)
{
    struct span rest = command, word, previous = {0}, name;
    for (; next_word(text, &rest, "\"'", &word) && !span_is(text, word, "echo"); previous = word)
        if (span_is(text, word, "setenv") || (span_is(text, previous, "env") && span_is(text, word, "set"))) {
            if (next_word(text, &rest, "\"'", &name))
                add_pieces(text, (struct assignment){.line = command, .name = span_unquote(text, name)}, rest,
                           out);
            return;
        }
}

void script_assignments(const struct text *text, struct assignments *out)
{
    struct span line;
    for (size_t position = 0; next_joined_line(text, &position, &line);)
        while (line.length)
            parse_command(text, next_command(text, &line), out);
}

static void add_variable(const struct text *text, const struct assignments *variables, struct span name,
                         struct text *out)
{
    for (size_t i = 0; i < variables->count && i < VARIABLE_LIMIT; i++) {
        struct span value = variables->items[i].value;
        if (spans_equal(text, variables->items[i].name, name) && value.length <= NAME_LIMIT) {
            text_add(out, text->data + value.start, value.length);
            return;
        }
    }
}

/* A variable that the script does not set, such as ${prefix}, counts as empty. */
static void expand(const struct text *text, const struct assignments *variables, struct span word,
                   struct text *out)
{
    while (word.length && out->size <= NAME_LIMIT) {
        struct span literal, name;
        bool has_variable = span_split(text, word, '$', &literal, &word);
        text_add(out, text->data + literal.start, literal.length);
        if (has_variable && span_starts_with(text, word, "{")) {
            span_split(text, span_between(word.start + 1, span_end(word)), '}', &name, &word);
            add_variable(text, variables, name, out);
        }
    }
}

void script_file_names(const struct text *text, struct strings *names)
{
    AUTO(assignments_free) struct assignments variables = {0};
    script_assignments(text, &variables);
    struct span line, word;
    for (size_t position = 0; next_line(text, &position, &line);)
        while (next_word(text, &line, "", &word) && text->data[word.start] != '#') {
            AUTO(text_free) struct text path = {0};
            text_add(&path, "", 0);
            expand(text, &variables, word, &path);
            char *slash = strrchr(path.data, '/'), *name = slash ? slash + 1 : path.data;
            name += strspn(name, "\"'");
            name[strcspn(name, "\"';")] = '\0';
            if (*name)
                strings_add(names, name);
        }
}

void assignments_free(struct assignments *assignments)
{
    free(assignments->items);
    *assignments = (struct assignments){0};
}
