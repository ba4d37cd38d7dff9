#include "bootshift/bootfiles/reference.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const struct {
    const char *tag, *directory;
} spellings[] = {
    [FORM_PARTUUID] = {"PARTUUID=", "/dev/disk/by-partuuid/"},
    [FORM_UUID] = {"UUID=", "/dev/disk/by-uuid/"},
    [FORM_LABEL] = {"LABEL=", "/dev/disk/by-label/"},
    [FORM_PARTLABEL] = {"PARTLABEL=", "/dev/disk/by-partlabel/"},
};

static void decode_udev_escapes(char *string)
{
    char *to = string;
    for (const char *from = string; *from; to++) {
        if (starts_with(from, "\\x") && isxdigit((unsigned char)from[2]) &&
            isxdigit((unsigned char)from[3])) {
            *to = (char)strtol((const char[]){from[2], from[3], '\0'}, NULL, 16);
            from += 4;
        } else {
            *to = *from++;
        }
    }
    *to = '\0';
}

static void take_value(const struct text *text, const struct mention *mention, struct reference *reference)
{
    AUTO_FREE char *value = mention->spelling == SPELLING_FSTAB ? fstab_path(text, reference->tail)
                                                                : span_copy(text, reference->tail);
    if (reference->is_path)
        decode_udev_escapes(value);
    char *offset = reference->form == FORM_PARTUUID ? strcasestr(value, "/PARTNROFF=") : NULL;
    if (offset) {
        reference->number = (int)(strtol(offset + strlen("/PARTNROFF="), NULL, 10) % 1000);
        *offset = '\0';
    }
    COPY_STRING(reference->value, value);
    if (!*value)
        reference->form = FORM_NONE;
}

/* The kernel's own numbers: 179:2, or b302 in hexadecimal. */
static bool parse_device_number(const char *name, struct reference *reference)
{
    char *end = NULL;
    long minor = -1;
    if (starts_with(name, "179:"))
        minor = strtol(name + 4, &end, 10);
    else if (strlen(name) == 4 && strncasecmp(name, "b3", 2) == 0)
        minor = strtol(name + 2, &end, 16);
    if (minor < 1 || minor > 7 || *end)
        return false;
    COPY_STRING(reference->value, "mmcblk0");
    reference->number = (int)minor;
    return true;
}

static bool parse_device(const char *path, struct reference *reference)
{
    if (!starts_with(path, "/dev/"))
        return parse_device_number(path, reference);
    AUTO_FREE char *disk = xstrdup(path + strlen("/dev/"));
    size_t end = strlen(disk), digits = end;
    while (digits && isdigit((unsigned char)disk[digits - 1]))
        digits--;
    if (digits == end || end - digits > 3)
        return false;
    reference->number = (int)strtol(disk + digits, NULL, 10);
    disk[digits] = '\0';
    if (starts_with(disk, "disk/") && ends_with(disk, "-part"))
        disk[digits - strlen("-part")] = '\0';
    else if (digits > 2 && disk[digits - 1] == 'p' && isdigit((unsigned char)disk[digits - 2]))
        disk[digits - 1] = '\0';
    else if (!starts_with(disk, "sd") && !starts_with(disk, "vd") && !starts_with(disk, "hd"))
        return false;
    COPY_STRING(reference->value, disk);
    return true;
}

struct reference reference_parse(const struct text *text, const struct mention *mention)
{
    struct reference reference = {.whole = span_unquote(text, mention->span)};
    reference.tail = reference.whole;
    AUTO_FREE char *written = span_copy(text, reference.whole);
    if (strchr(written, '$'))
        return reference;
    if (mention->mapped) {
        reference.form = FORM_MAPPED;
        reference.number = (int)mention->mapped;
        return reference;
    }
    if (mention->spelling == SPELLING_BARE_UUID || mention->spelling == SPELLING_BARE_LABEL) {
        reference.form = mention->spelling == SPELLING_BARE_UUID ? FORM_UUID : FORM_LABEL;
        take_value(text, mention, &reference);
        return reference;
    }
    for (enum form form = FORM_PARTUUID; form <= FORM_PARTLABEL; form++) {
        reference.is_path = span_starts_with(text, reference.whole, spellings[form].directory);
        const char *prefix = reference.is_path ? spellings[form].directory : spellings[form].tag;
        if (!span_starts_with(text, reference.whole, prefix))
            continue;
        reference.form = form;
        reference.tail = span_unquote(
            text, span_between(reference.whole.start + strlen(prefix), span_end(reference.whole)));
        take_value(text, mention, &reference);
        return reference;
    }
    if (parse_device(written, &reference))
        reference.form = FORM_DEVICE;
    return reference;
}

static bool matches(const struct reference *reference, const struct partition *partition)
{
    switch (reference->form) {
    case FORM_PARTUUID: /* the kernel takes a prefix */
        return strncasecmp(partition->partuuid, reference->value, strlen(reference->value)) == 0;
    case FORM_UUID:
        return strcasecmp(partition->fs.uuid, reference->value) == 0 ||
               strcasecmp(partition->luks.uuid, reference->value) == 0;
    case FORM_LABEL:
        return streq(partition->fs.label, reference->value) || streq(partition->luks.label, reference->value);
    case FORM_PARTLABEL:
        return streq(partition->name, reference->value);
    default:
        return false;
    }
}

size_t reference_match(const struct reference *reference, const struct table *table, unsigned *first)
{
    size_t count = 0;
    *first = 0;
    FOR_EACH (partition, table) {
        if (!matches(reference, partition))
            continue;
        int number = (int)partition->number + reference->number;
        if (number > 0 && table_find(table, (unsigned)number) && count++ == 0)
            *first = (unsigned)number;
    }
    return count;
}

enum form reference_best_form(const struct partition *partition)
{
    bool lacks_id = starts_with(partition->partuuid, "00000000-") && strlen(partition->partuuid) <= 11;
    return (lacks_id || partition->luks.is_open) && *partition->fs.uuid ? FORM_UUID : FORM_PARTUUID;
}

char *reference_to(const struct partition *partition)
{
    enum form form = reference_best_form(partition);
    return xformat("%s%s", spellings[form].tag, form == FORM_UUID ? partition->fs.uuid : partition->partuuid);
}

void reference_rewrite(const struct text *text, const struct mention *mention, enum form form,
                       const struct partition *partition, size_t *done, struct text *out)
{
    struct reference old = reference_parse(text, mention);
    struct span replaced = old.form == form ? old.tail : old.whole;
    text_add(out, text->data + *done, replaced.start - *done);
    *done = span_end(replaced);
    if (old.form != form)
        text_add_string(out, old.is_path ? spellings[form].directory : spellings[form].tag);
    text_add_string(out, form == FORM_PARTUUID ? partition->partuuid
                         : form == FORM_UUID   ? partition->fs.uuid
                                               : partition->fs.label);
}
