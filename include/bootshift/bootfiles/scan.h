/* What the parsers share: lines, words and assignments as spans, and the entry points of each format. */
#pragma once

#include "bootshift/bootfiles/formats.h"

static inline size_t span_end(struct span span)
{
    return span.start + span.length;
}

static inline struct span span_between(size_t start, size_t end)
{
    return (struct span){start, end - start};
}

/* Comparisons ignore case. */
bool span_is(const struct text *text, struct span span, const char *string);
bool span_is_any(const struct text *text, struct span span, const char *const *null_terminated);
bool span_starts_with(const struct text *text, struct span span, const char *prefix);
bool spans_equal(const struct text *text, struct span a, struct span b);
char *span_copy(const struct text *text, struct span span);
struct span span_trim(const struct text *text, struct span span);
struct span span_unquote(const struct text *text, struct span span);
/* Splits at the first `separator`. Without one, `before` is all and `after` is empty. */
bool span_split(const struct text *text, struct span span, char separator, struct span *before,
                struct span *after);

/* The next line that is neither blank nor a comment, trimmed. Start with *position at 0. */
bool next_line(const struct text *text, size_t *position, struct span *line);
/* Takes a word off the front of `rest`. Any of `quotes` holds a word together. */
bool next_word(const struct text *text, struct span *rest, const char *quotes, struct span *word);

void text_splice(struct text *text, struct span span, const char *replacement);
/* With the line ending that the text already uses. */
void text_add_line(struct text *text, const char *line);
void text_remove_line(struct text *text, struct span line);

/* A variable of an environment file or a script. A quoted value comes without its quotes. */
struct assignment {
    struct span line, name, value;
    bool dormant;
};

struct assignments {
    struct assignment *items;
    size_t count;
};

void assignments_find(enum format format, const struct text *text, struct assignments *out);
void assignments_free(struct assignments *assignments);
void env_assignments(enum format format, const struct text *text, struct assignments *out);
void script_assignments(const struct text *text, struct assignments *out);
/* The last components of the paths that a script uses, with its variables filled in. */
void script_file_names(const struct text *text, struct strings *names);

/* Takes the next argument off a kernel command line. */
bool next_argument(const struct text *text, struct span *rest, struct span *whole, struct span *name,
                   struct span *value);
void arguments_mentions(const struct text *text, const struct argument_list *list, struct mentions *out);

void cmdline_lists(const struct text *text, struct argument_lists *out);
void extlinux_lists(const struct text *text, struct argument_lists *out);
void bls_lists(const struct text *text, struct argument_lists *out);
void grub_lists(const struct text *text, struct argument_lists *out);
void grub_mentions(const struct text *text, struct mentions *out);
void fstab_mentions(const struct text *text, struct mentions *out);
void crypttab_mentions(const struct text *text, struct mentions *out);
void cloud_init_mentions(const struct text *text, struct mentions *out);

struct fstab_entry {
    struct span source, mount_point, type, options;
};

/* The entry on the line that starts at `start`, such as a mention's. */
struct fstab_entry fstab_entry_at(const struct text *text, size_t start);
/* Without quotes, octal escapes or a trailing slash. */
char *fstab_path(const struct text *text, struct span field);
/* The value of name=value among comma-separated options: "" for a bare word, NULL if absent. */
char *option_find(const char *options, const char *name);

/* What one entry of a menu loads. */
struct menu_entry {
    struct span kernel, initramfs;
};

struct menu_entry extlinux_default_entry(const struct text *text);
void extlinux_includes(const struct text *text, struct strings *paths);
struct menu_entry bls_entry(const struct text *text);

/* Takes the next setting of config.txt. A filter such as [all] gives the key "[" and its name as the value.
 */
bool config_txt_next(const struct text *text, size_t *position, struct assignment *setting);
