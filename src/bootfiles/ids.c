#include "bootshift/bootfiles/ids.h"

#include "bootshift/base/error.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define ESCAPED_DASH "\\x2d" /* in the names of systemd's units */
#define SHORTEST_ID 8

static const struct {
    const char *words;
    enum form form;
} label_introductions[] = {
    {"PARTLABEL=", FORM_PARTLABEL}, {"by-partlabel/", FORM_PARTLABEL}, {"by\\x2dpartlabel-", FORM_PARTLABEL},
    {"LABEL=", FORM_LABEL},         {"ID_FS_LABEL}==", FORM_LABEL},    {"by-label/", FORM_LABEL},
    {"by\\x2dlabel-", FORM_LABEL},  {"--label ", FORM_LABEL},          {"search.fs_label ", FORM_LABEL},
    {"option label ", FORM_LABEL},
};

/* udev's links, as a path, in a unit's name, and in the name of a hook of dracut. */
static const char *const device_spellings[] = {"/dev/disk/by-", "dev-disk-by\\x2d", "dev\\x2fdisk\\x2fby-"};

/* How many characters at `at` spell `id`; with `may_be_cut`, as much of it as is there. 0 if they do not. */
static size_t spelled_length(const char *at, const char *id, bool ignores_case, bool may_be_cut)
{
    const char *start = at;
    for (; *id; id++) {
        const char *escape = *id == '-'              ? ESCAPED_DASH
                             : *id != ' '            ? NULL
                             : at[0] && at[1] == 'x' ? "\\x20"
                                                     : "\\040";
        if (*at == *id || (ignores_case && tolower((unsigned char)*at) == tolower((unsigned char)*id)))
            at++;
        else if (escape && starts_with(at, escape))
            at += strlen(escape);
        else
            break;
    }
    bool is_whole =
        !*id || (may_be_cut && at - start >= SHORTEST_ID && (!*at || strchr(" \t\r\n\"',;", *at)));
    return is_whole && !isalnum((unsigned char)*at) ? (size_t)(at - start) : 0;
}

static bool comes_after(const struct text *text, size_t position, const char *words)
{
    size_t length = strlen(words);
    return position >= length && strncasecmp(text->data + position - length, words, length) == 0;
}

static bool find_label(const struct text *text, size_t position, const struct table *table,
                       struct id_use *use)
{
    const char *at = text->data + position;
    size_t before = position - (position && (at[-1] == '"' || at[-1] == '\''));
    if (!before || !text->data[before - 1] || !strchr("=/- ", text->data[before - 1]))
        return false;
    size_t i = 0;
    while (i < COUNT_OF(label_introductions) && !comes_after(text, before, label_introductions[i].words))
        i++;
    if (i == COUNT_OF(label_introductions))
        return false;
    enum form form = label_introductions[i].form;
    FOR_EACH (partition, table) {
        size_t length =
            spelled_length(at, form == FORM_LABEL ? partition->fs.label : partition->name, false, false);
        if (length && at[length] != '-' && at[length] != '_' && !starts_with(at + length, ESCAPED_DASH)) {
            *use = (struct id_use){{position, length}, form, partition->number, false};
            return true;
        }
    }
    return false;
}

static bool find_id(const struct text *text, size_t position, const struct table *table, struct id_use *use)
{
    const char *at = text->data + position;
    bool may_be_cut = table->kind == TABLE_GPT && comes_after(text, position, "PARTUUID=");
    FOR_EACH (partition, table) {
        size_t length = spelled_length(at, partition->partuuid, true, may_be_cut);
        enum form form = length ? FORM_PARTUUID : FORM_UUID;
        if (!length && strlen(partition->fs.uuid) >= SHORTEST_ID)
            length = spelled_length(at, partition->fs.uuid, true, false);
        bool is_of_container = !length && partition->luks.is_open;
        if (is_of_container)
            length = spelled_length(at, partition->luks.uuid, true, false);
        if (length) {
            *use = (struct id_use){{position, length}, form, partition->number, is_of_container};
            return true;
        }
    }
    /* Eight digits may be anything, unless they stand alone or after a word for an ID. */
    size_t length = spelled_length(at, table->id, true, false);
    size_t start = position - (comes_after(text, position, "0x") ? 2 : 0);
    start -= start && strchr("\"'", text->data[start - 1]);
    bool is_an_id = length > SHORTEST_ID || !start || comes_after(text, start, "id=") ||
                    comes_after(text, start, "id ") || comes_after(text, start, "id: ") ||
                    comes_after(text, start, "partuuid/") || starts_with(at + length, "-0");
    *use = (struct id_use){{position, length}, FORM_NONE, 0, false};
    return length && is_an_id;
}

/*
 * Whether the ID is only a part of a file's name, as in /srv/dev-disk-by-uuid-ID, or of a mount point's unit.
 * Such a name is in use in files that are never searched.
 */
static bool is_in_a_name(const struct text *text, struct span id)
{
    static const char separators[] = " \t\r\n\"'`,;:()<>|&";
    size_t start = id.start;
    while (start && !strchr(separators, text->data[start - 1]))
        start--;
    AUTO_FREE char *before = xstrndup(text->data + start, id.start - start);
    AUTO_FREE char *after =
        xstrndup(text->data + span_end(id), strcspn(text->data + span_end(id), separators));
    const char *value = strstr(before, "=/"), *path = *before == '/' ? before : value ? value + 1 : NULL;
    for (size_t i = 0; i < COUNT_OF(device_spellings); i++)
        if (strstr(before, device_spellings[i]))
            return false;
    if (ends_with(after, ".mount") || ends_with(after, ".automount") || ends_with(before, "by-uuid-"))
        return true;
    /* /UUID=ID/ is a pattern of sed or awk. */
    return path && !starts_with(path, "/dev/") && !starts_with(path, "/sys/") &&
           (strchr(path + 1, '/') || !ends_with(path, "="));
}

static bool starts_a_word(const struct text *text, size_t position)
{
    return !position || isspace((unsigned char)text->data[position - 1]) ||
           comes_after(text, position, "\xef\xbb\xbf");
}

void ids_find(const struct text *text, const struct table *table, struct id_uses *out)
{
    bool is_binary = text->size && memchr(text->data, '\0', text->size);
    for (size_t position = 0; position < text->size; position++) {
        const char *at = text->data + position;
        struct id_use use;
        if (*at == '#' && !is_binary && starts_a_word(text, position)) {
            position += strcspn(at, "\r\n");
            continue;
        }
        if (position && isalnum((unsigned char)at[-1]) && !comes_after(text, position, "0x") &&
            !comes_after(text, position, "\\x2f"))
            continue;
        if (find_label(text, position, table, &use) ||
            (isxdigit((unsigned char)*at) && find_id(text, position, table, &use))) {
            if (!is_in_a_name(text, use.span))
                *LIST_APPEND(out) = use;
            position += use.span.length - 1;
        }
    }
}

void id_uses_free(struct id_uses *uses)
{
    free(uses->items);
    *uses = (struct id_uses){0};
}

static const char *id_of(const struct id_use *use, const struct table *table)
{
    const struct partition *partition = table_find(table, use->partition);
    if (!partition)
        return use->partition ? NULL : table->id;
    if (use->is_of_container)
        return *partition->luks.uuid ? partition->luks.uuid : NULL;
    return use->form == FORM_PARTUUID ? partition->partuuid
           : use->form == FORM_UUID   ? partition->fs.uuid
           : use->form == FORM_LABEL  ? partition->fs.label
                                      : partition->name;
}

/* In the letter case and with the escapes of the one that it replaces. */
static void add_respelled(const struct text *text, const struct id_use *use, const char *new,
                          struct text *out)
{
    AUTO_FREE char *written = span_copy(text, use->span);
    bool is_label = use->form == FORM_LABEL || use->form == FORM_PARTLABEL;
    bool escapes = strstr(written, ESCAPED_DASH) || comes_after(text, use->span.start, "label-");
    bool upper = !is_label && strpbrk(written, "ABCDEF"), lower = !is_label && strpbrk(written, "abcdef");
    const char *space = strstr(written, "\\040") ? "\\040" : strstr(written, "\\x20") ? "\\x20" : " ";
    for (; *new; new ++) {
        char letter = (char)(upper   ? toupper((unsigned char)*new)
                             : lower ? tolower((unsigned char)*new)
                                     : *new);
        if (letter == ' ' || (letter == '-' && escapes))
            text_add_string(out, letter == ' ' ? space : ESCAPED_DASH);
        else
            text_add(out, &letter, 1);
    }
}

int ids_replace(struct text *text, const struct table *from, const struct table *to, unsigned kept)
{
    AUTO(id_uses_free) struct id_uses uses = {0};
    AUTO(text_free) struct text result = {0};
    size_t done = 0;
    int count = 0;
    ids_find(text, from, &uses);
    FOR_EACH (use, &uses) {
        const char *old = id_of(use, from), *new = id_of(use, to);
        if (!new || streq(old, new) || (kept && use->partition == kept))
            continue;
        if (!use->partition && from->kind != to->kind)
            return refuse("it has the disk's ID, %s, of which a GPT has no equivalent", old);
        text_add(&result, text->data + done, use->span.start - done);
        add_respelled(text, use, new, &result);
        done = span_end(use->span);
        count++;
    }
    if (!count)
        return 0;
    text_add(&result, text->data + done, text->size - done);
    text_free(text);
    *text = result;
    result = (struct text){0};
    return count;
}
