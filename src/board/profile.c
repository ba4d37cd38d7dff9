#include "bootshift/board/profile.h"

#include "bootshift/base/embedded.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/ini.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum value_type {
    WORDS, /* a string that may be given again, to go on */
    COUNT,
    FLAG,
    DATE,
    BUSES,
};

#define KEY(section, name, type, field)                                                                      \
    {                                                                                                        \
        section, name, type, offsetof(struct profile, field), sizeof(((struct profile *)0)->field)           \
    }

static const struct key {
    const char *section, *name;
    enum value_type type;
    size_t offset, size;
} keys[] = {
    KEY("board", "name", WORDS, name),
    KEY("board", "compatible", WORDS, compatible),
    KEY("board", "buses", BUSES, buses),
    KEY("board", "usb_mbps", COUNT, usb_mbps),
    KEY("board", "pcie_generation", COUNT, pcie_generation),
    KEY("board", "pcie_lanes", COUNT, pcie_lanes),
    KEY("board", "pcie_driver", WORDS, pcie_driver),
    KEY("board", "aes", FLAG, has_aes),
    KEY("board", "memory_mib", COUNT, memory_mib),
    KEY("board", "tunings", WORDS, tunings),
    KEY("boot", "method", WORDS, method),
    KEY("boot", "full", BUSES, full_buses),
    KEY("boot", "emmc", FLAG, starts_from_emmc),
    KEY("boot", "gpt", FLAG, boots_gpt),
    KEY("boot", "usb_needs_otp", FLAG, usb_needs_otp),
    KEY("boot", "help", WORDS, loader_help),
    KEY("eeprom", "chip", WORDS, chip),
    KEY("eeprom", "usb_code", COUNT, usb_code),
    KEY("eeprom", "usb_since", DATE, usb_since),
    KEY("eeprom", "nvme_since", DATE, nvme_since),
    KEY("eeprom", "gpt_since", DATE, gpt_since),
    KEY("eeprom", "nvme_4k_since", DATE, nvme_4k_since),
    KEY("eeprom", "one_shot_order_since", DATE, one_shot_order_since),
    KEY("eeprom", "start_file", WORDS, start_file),
    KEY("eeprom", "start_file_since", DATE, start_file_since),
    KEY("eeprom", "locked", FLAG, eeprom_locked),
    KEY("eeprom", "pcie_probe", FLAG, needs_pcie_probe),
    KEY("eeprom", "usb_boot_milliamps", COUNT, usb_boot_milliamps),
};

struct parsing {
    struct profile *profile;
    char medium[64];
};

static int add_words(char *field, size_t size, const char *value)
{
    AUTO_FREE char *joined = xformat("%s%s%s", field, *field ? " " : "", value);
    if (strlen(joined) >= size)
        return refuse("longer than %zu characters", size - 1);
    copy_string(field, size, joined);
    return 0;
}

static int parse_buses(const char *value, unsigned *buses, enum bus *first)
{
    AUTO(strings_free) struct strings names = {0};
    strings_split(&names, value, " \t,");
    FOR_EACH (name, &names) {
        enum bus bus = BUS_USB;
        while (bus <= BUS_SATA && strcasecmp(bus_name(bus), *name) != 0)
            bus++;
        if (bus > BUS_SATA)
            return refuse("'%s' is not one of usb, nvme, sata", *name);
        if (first && !*buses)
            *first = bus;
        *buses |= BUS_BIT(bus);
    }
    return 0;
}

static int parse_date(const char *value, uint64_t *seconds)
{
    struct tm day = {0};
    const char *end = strptime(value, "%Y-%m-%d", &day);
    time_t midnight = end && !*end ? timegm(&day) : -1;
    if (midnight <= 0)
        return refuse("'%s' is not a date like 2020-09-03", value);
    *seconds = (uint64_t)midnight;
    return 0;
}

static int set_value(struct profile *profile, const struct key *key, const char *value)
{
    void *field = (char *)profile + key->offset;
    uint64_t number;
    switch (key->type) {
    case WORDS:
        return add_words(field, key->size, value);
    case COUNT:
        if (!parse_number(value, &number) || number > 1000000)
            return refuse("'%s' is not a number up to 1000000", value);
        *(unsigned *)field = (unsigned)number;
        return 0;
    case FLAG:
        *(bool *)field = strcasecmp(value, "yes") == 0;
        return *(bool *)field || strcasecmp(value, "no") == 0 ? 0
                                                              : refuse("'%s' is neither yes nor no", value);
    case DATE:
        return parse_date(value, field);
    case BUSES:
        return parse_buses(value, field, field == &profile->buses ? &profile->usual_bus : NULL);
    }
    return 0;
}

static int add_figure(struct parsing *parsing, const char *link, const char *test, const char *value)
{
    if (!test || streq(test, "medium")) {
        COPY_STRING(parsing->medium, test ? value : "");
        return 0;
    }
    char *end;
    double megabytes = strtod(value, &end);
    if (*end || !(megabytes > 0 && megabytes < 1e6))
        return refuse("%s: '%s' is not a speed in MB/s", test, value);
    if (!*parsing->medium)
        return refuse("%s: name the medium first", test);
    if (parsing->profile->figure_count == PROFILE_FIGURE_LIMIT)
        return refuse("more than %d published figures", PROFILE_FIGURE_LIMIT);
    struct published_figure *figure = &parsing->profile->figures[parsing->profile->figure_count++];
    COPY_STRING(figure->link, link);
    COPY_STRING(figure->medium, parsing->medium);
    COPY_STRING(figure->test, test);
    figure->bytes_per_second = megabytes * 1e6;
    return 0;
}

static int take_clean_entry(struct parsing *parsing, const char *section, const char *name, const char *value)
{
    if (starts_with(section, "published "))
        return add_figure(parsing, section + strlen("published "), name, value);
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        if (streq(key->section, section) && !name)
            return 0;
        if (streq(key->section, section) && streq(key->name, name))
            return with_context(set_value(parsing->profile, key, value), "%s", name);
    }
    return name ? refuse("[%s] has no key '%s'", section, name) : refuse("unknown section [%s]", section);
}

static char *lower_case(char *string)
{
    for (char *letter = string; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return string;
}

/* Without quotes, or a comment, which starts at a # that has a blank before it. */
static char *bare_value(const char *value)
{
    size_t length = 0;
    while (value[length] && (value[length] != '#' || (length && !isblank((unsigned char)value[length - 1]))))
        length++;
    char *bare = trim(xstrndup(value, length));
    length = strlen(bare);
    if (length > 1 && *bare == '"' && bare[length - 1] == '"')
        *bare = bare[length - 1] = ' ';
    return trim(bare);
}

static int take_entry(void *context, const char *section, const char *name, const char *value)
{
    AUTO_FREE char *clean_section = lower_case(trim(xstrdup(section)));
    AUTO_FREE char *clean_name = name ? lower_case(xstrdup(name)) : NULL;
    AUTO_FREE char *clean_value = bare_value(value ? value : "");
    return take_clean_entry(context, clean_section, clean_name, clean_value);
}

static bool is_one_of(const char *word, const char *words)
{
    AUTO(strings_free) struct strings list = {0};
    strings_split(&list, words, " ");
    return strings_contain(&list, word);
}

static int check_whole(const struct profile *profile)
{
    AUTO(strings_free) struct strings tuned = {0};
    if (!*profile->name || !profile->buses)
        return refuse("[board] needs a name and buses");
    if (!is_one_of(profile->method, "card u-boot rpi-rom rpi-eeprom"))
        return refuse("[boot] needs a method: card, u-boot, rpi-rom or rpi-eeprom");
    if (profile->full_buses & ~profile->buses)
        return refuse("[boot] full names a bus that [board] buses lacks");
    if (streq(profile->method, "rpi-eeprom") &&
        (!*profile->chip || (profile->usb_code != 4 && profile->usb_code != 5)))
        return refuse("[eeprom] needs a chip, and a usb_code of 4 or 5");
    strings_split(&tuned, profile->tunings, " ");
    FOR_EACH (name, &tuned)
        if (!is_one_of(*name, "pcie-gen2 pcie-gen3 no-uas trim"))
            return refuse("[board] tunings: there is no '%s'", *name);
    return 0;
}

/* Text from a web page has no-break spaces, and some editors end lines with CR alone. */
static char *with_plain_blanks(const char *ini)
{
    char *plain = xstrdup(ini);
    for (char *at = plain; *at; at++)
        if (starts_with(at, "\xc2\xa0"))
            at[0] = at[1] = ' ';
        else if (*at == '\r' && at[1] != '\n')
            *at = '\n';
    return plain;
}

int profile_parse(const char *id, const char *ini, struct profile *out)
{
    struct parsing parsing = {.profile = out};
    *out = (struct profile){.usb_code = 4};
    if (strlen(id) >= sizeof(out->id))
        return refuse("the file's name is too long");
    COPY_STRING(out->id, id);
    AUTO_FREE char *plain = with_plain_blanks(ini);
    TRY(ini_read(plain, take_entry, &parsing));
    lower_case(out->method);
    lower_case(out->tunings);
    return check_whole(out);
}

static int add_profile(struct profiles *profiles, const char *path, const char *ini, bool is_local)
{
    AUTO_FREE char *id = xstrndup(path_name(path), strlen(path_name(path)) - strlen(".ini"));
    struct profile *slot = NULL;
    FOR_EACH (known, profiles)
        if (streq(known->id, id))
            slot = known;
    if (!slot)
        slot = LIST_APPEND(profiles);
    TRY(with_remedy(with_context(profile_parse(id, ini, slot), "%s", path), "Mend or remove that file."));
    slot->is_local = is_local;
    return 0;
}

static int by_id(const void *a, const void *b)
{
    return strcmp(((const struct profile *)a)->id, ((const struct profile *)b)->id);
}

int profiles_load(struct profiles *out)
{
    for (const struct embedded_file *file = embedded_files; file->path; file++)
        if (starts_with(file->path, "boards/"))
            TRY(add_profile(out, file->path, file->data, false));
    AUTO(strings_free) struct strings names = {0};
    sys_list(&names, PROFILE_DIRECTORY);
    FOR_EACH (name, &names) {
        AUTO_FREE char *path = sys_path(PROFILE_DIRECTORY "/%s", *name);
        AUTO(text_free) struct text ini = {0};
        if (**name != '.' && ends_with(*name, ".ini") && TRY(file_read(path, INI_FILE_LIMIT, &ini)))
            TRY(add_profile(out, path, ini.data, true));
    }
    if (out->count)
        qsort(out->items, out->count, sizeof(*out->items), by_id);
    return 0;
}

void profiles_free(struct profiles *profiles)
{
    free(profiles->items);
    *profiles = (struct profiles){0};
}
