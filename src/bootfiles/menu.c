/* Boot menus, whose lines are a keyword and the rest: extlinux.conf, Boot Loader Specification entries, GRUB.
 */
#include "bootfiles/parsers.h"
#include "bootshift/base/run.h"
#include "bootshift/bootfiles/formats.h"

static bool next_directive(const struct text *text, size_t *position, struct span *keyword, struct span *rest)
{
    if (!next_line(text, position, rest))
        return false;
    next_word(text, rest, "", keyword);
    *rest = span_trim(text, *rest);
    return true;
}

/* Labels count from 1. U-Boot starts the one that `default` names or that has `menu default`, else the first.
 */
static size_t default_label(const struct text *text)
{
    struct span keyword, rest, wanted = {0};
    for (size_t position = 0; next_directive(text, &position, &keyword, &rest);)
        if (span_is(text, keyword, "default") || span_is(text, keyword, "ontimeout"))
            wanted = rest;
    size_t label = 0, chosen = 1;
    for (size_t position = 0; next_directive(text, &position, &keyword, &rest);) {
        bool is_label = span_is(text, keyword, "label");
        label += is_label;
        if ((is_label && spans_equal(text, rest, wanted)) ||
            (label && span_is(text, keyword, "menu") && span_is(text, rest, "default")))
            chosen = label;
    }
    return chosen;
}

void extlinux_lists(const struct text *text, struct argument_lists *out)
{
    size_t label = 0, chosen = default_label(text);
    struct span keyword, rest;
    for (size_t position = 0; next_directive(text, &position, &keyword, &rest);) {
        label += span_is(text, keyword, "label");
        struct span inner = span_unquote(text, rest);
        if (span_is(text, keyword, "append") && rest.length)
            *LIST_APPEND(out) = (struct argument_list){.span = inner, .dormant = label && label != chosen};
    }
}

static void take_file(const struct text *text, struct span keyword, struct span rest,
                      struct menu_entry *entry)
{
    struct span first;
    next_word(text, &rest, "\"", &first);
    if (span_is_any(text, keyword, ARGV("kernel", "linux")))
        entry->kernel = span_unquote(text, first);
    else if (span_is(text, keyword, "initrd"))
        entry->initramfs = span_unquote(text, first);
}

struct menu_entry extlinux_default_entry(const struct text *text)
{
    struct menu_entry entry = {0};
    size_t label = 0, chosen = default_label(text);
    struct span keyword, rest, whole, name, value;
    for (size_t position = 0; next_directive(text, &position, &keyword, &rest);) {
        label += span_is(text, keyword, "label");
        if (label != chosen)
            continue;
        take_file(text, keyword, rest, &entry);
        while (span_is(text, keyword, "append") && next_argument(text, &rest, &whole, &name, &value))
            if (span_is(text, name, "initrd") && span_starts_with(text, value, "/"))
                entry.initramfs = value;
    }
    return entry;
}

void extlinux_includes(const struct text *text, struct strings *paths)
{
    struct span keyword, rest, path;
    for (size_t position = 0; next_directive(text, &position, &keyword, &rest);) {
        if (span_is(text, keyword, "menu"))
            next_word(text, &rest, "", &keyword);
        if (span_is(text, keyword, "include") && next_word(text, &rest, "", &path))
            strings_format(paths, "%.*s", (int)path.length, text->data + path.start);
    }
}

void bls_lists(const struct text *text, struct argument_lists *out)
{
    struct span keyword, rest;
    for (size_t position = 0; next_directive(text, &position, &keyword, &rest);)
        if (span_is(text, keyword, "options") && rest.length)
            *LIST_APPEND(out) = (struct argument_list){.span = rest};
}

struct menu_entry bls_entry(const struct text *text)
{
    struct menu_entry entry = {0};
    struct span keyword, rest;
    for (size_t position = 0; next_directive(text, &position, &keyword, &rest);)
        take_file(text, keyword, rest, &entry);
    return entry;
}

void grub_lists(const struct text *text, struct argument_lists *out)
{
    struct span keyword, rest, kernel;
    for (size_t position = 0; next_directive(text, &position, &keyword, &rest);)
        if (span_is_any(text, keyword, ARGV("linux", "linuxefi")) && next_word(text, &rest, "\"", &kernel))
            *LIST_APPEND(out) = (struct argument_list){.span = span_trim(text, rest)};
}

struct menu_entry grub_first_entry(const struct text *text)
{
    struct menu_entry entry = {0};
    struct span keyword, rest, word;
    for (size_t position = 0; next_directive(text, &position, &keyword, &rest);) {
        bool is_kernel = span_is_any(text, keyword, ARGV("linux", "linuxefi"));
        if (entry.kernel.length && (is_kernel || span_is(text, keyword, "}")))
            break;
        if (is_kernel && next_word(text, &rest, "\"", &word))
            entry.kernel = span_unquote(text, word);
        /* Microcode comes first. */
        while (span_is_any(text, keyword, ARGV("initrd", "initrdefi")) && next_word(text, &rest, "\"", &word))
            entry.initramfs = span_unquote(text, word);
    }
    return entry;
}

/* Any word of a search command may be the UUID; the others match no partition. */
void grub_mentions(const struct text *text, struct mentions *out)
{
    struct span keyword, rest, word;
    for (size_t position = 0; next_directive(text, &position, &keyword, &rest);)
        while (span_starts_with(text, keyword, "search") && next_word(text, &rest, "", &word))
            if (text->data[word.start] != '-')
                *LIST_APPEND(out) =
                    (struct mention){.span = word, .role = ROLE_OTHER, .spelling = SPELLING_BARE_UUID};
}
