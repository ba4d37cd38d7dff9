/* The text of a Raspberry Pi EEPROM's settings, and the boot order in it. No I/O. */
#include "board/rpi/rpi.h"
#include "bootshift/base/error.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define ORDER_DIGITS 8
#define CODE_STOP 0xeu
#define CODE_RESTART 0xfu

static const char *const code_names[16] = {"sd-detect", "sd",   "network", "rpiboot",           "usb",
                                           "usb-soc",   "nvme", "http",    [CODE_STOP] = "stop"};

static int parse_hexadecimal(const char *text, uint32_t *order)
{
    size_t digits = strspn(text + 2, "1234567efEF");
    if (digits == 0 || digits > ORDER_DIGITS || text[2 + digits])
        return bad_usage("'%s' is not a boot order: it takes up to eight of the digits 1-7, e and f", text);
    *order = (uint32_t)strtoul(text, NULL, 16);
    return 0;
}

int rpi_order_parse(const char *names, uint32_t *order)
{
    if (starts_with(names, "0x"))
        return parse_hexadecimal(names, order);
    AUTO(strings_free) struct strings list = {0};
    strings_split(&list, names, ", ");
    if (list.count == 0 || list.count >= ORDER_DIGITS)
        return bad_usage("a boot order has one to seven entries, like usb,sd");
    *order = 0;
    for (size_t i = 0; i < list.count; i++) {
        const char *name = strcasecmp(list.items[i], "emmc") == 0 ? "sd" : list.items[i];
        unsigned code = RPI_CODE_SD;
        while (code < CODE_STOP && (!code_names[code] || strcasecmp(code_names[code], name) != 0))
            code++;
        if (code == CODE_STOP)
            return bad_usage("'%s' is not one of sd, usb, usb-soc, nvme, network, http, rpiboot", name);
        if (rpi_order_has(*order, code))
            return bad_usage("the boot order names %s twice", name);
        *order |= code << 4 * i;
    }
    *order |= CODE_RESTART << 4 * list.count;
    return 0;
}

void rpi_order_names(uint32_t order, char *out, size_t size)
{
    AUTO(text_free) struct text names = {0};
    for (; order && (order & 15) != CODE_RESTART; order >>= 4)
        text_format(&names, "%s%s", names.size ? "," : "",
                    code_names[order & 15] ? code_names[order & 15] : "unknown");
    copy_string(out, size, text_string(&names));
}

/* ORDER_DIGITS if the bootloader never gets to it. */
static unsigned position_of(uint32_t order, unsigned code)
{
    for (unsigned position = 0; order && (order & 15) < CODE_STOP; position++, order >>= 4)
        if ((order & 15) == code)
            return position;
    return ORDER_DIGITS;
}

bool rpi_order_has(uint32_t order, unsigned code)
{
    return position_of(order, code) < ORDER_DIGITS;
}

bool rpi_order_prefers(uint32_t order, unsigned code)
{
    return position_of(order, code) < position_of(order, RPI_CODE_SD) &&
           position_of(order, code) < position_of(order, RPI_CODE_RPIBOOT);
}

bool rpi_order_waits_for_ever(uint32_t order)
{
    unsigned next = position_of(order, RPI_CODE_RPIBOOT) + 1;
    unsigned code = next < ORDER_DIGITS ? order >> 4 * next & 15 : 0;
    return code && code < CODE_STOP;
}

uint32_t rpi_order_with_first(uint32_t order, unsigned code)
{
    uint32_t result = code | RPI_CODE_SD << 4;
    unsigned count = 2;
    for (; order && (order & 15) < CODE_STOP; order >>= 4)
        if (order & 15 && !rpi_order_has(result, order & 15) && count < ORDER_DIGITS - 1)
            result |= (order & 15) << 4 * count++;
    return result | ((order & 15) == CODE_STOP ? CODE_STOP : CODE_RESTART) << 4 * count;
}

struct setting {
    const char *line, *value; /* of the last unfiltered assignment; NULL if there is none */
    bool also_filtered;
};

static struct setting find_setting(const char *config, const char *key)
{
    struct setting found = {0};
    bool filtered = false;
    for (const char *line = config; *line; line += strcspn(line, "\n"), line += *line == '\n') {
        const char *word = line + strspn(line, " \t");
        if (starts_with(word, "[config.txt]"))
            break;
        if (*word == '[')
            filtered = !starts_with(word, "[all]");
        if (!starts_with(word, key) || word[strlen(key)] != '=')
            continue;
        found = filtered ? (struct setting){found.line, found.value, true}
                         : (struct setting){line, word + strlen(key) + 1, false};
    }
    return found;
}

static size_t value_length(const char *value)
{
    return strcspn(value, " \t\r\n#");
}

char *rpi_config_get(const char *config, const char *key)
{
    const char *value = find_setting(config, key).value;
    return value ? xstrndup(value, value_length(value)) : NULL;
}

bool rpi_config_is(const struct text *config, const char *key, const char *wanted)
{
    AUTO_FREE char *value = rpi_config_get(text_string(config), key);
    return streq(value, wanted);
}

bool rpi_config_is_filtered(const char *config, const char *key)
{
    return find_setting(config, key).also_filtered;
}

/* A new line goes at the top, where no filter governs it and it cannot land in [config.txt]. */
void rpi_config_set(struct text *config, const char *key, const char *value)
{
    const char *old = text_string(config), *from, *to;
    struct setting setting = find_setting(old, key);
    AUTO_FREE char *replacement = NULL;
    if (setting.line && value) {
        from = setting.value;
        to = from + value_length(from);
        replacement = xstrdup(value);
    } else if (setting.line) {
        from = setting.line;
        to = from + strcspn(from, "\n");
        to += *to == '\n';
    } else {
        from = to = old + (starts_with(old, "[all]\n") ? strlen("[all]\n") : 0);
        replacement = value ? xformat("%s=%s\n", key, value) : NULL;
    }
    struct text edited = {0};
    text_format(&edited, "%.*s%s%s", (int)(from - old), old, replacement ? replacement : "", to);
    text_free(config);
    *config = edited;
}

uint32_t rpi_config_order(const char *config)
{
    const char *value = find_setting(config, "BOOT_ORDER").value;
    uint32_t order = value ? (uint32_t)strtoul(value, NULL, 0) : 0;
    return order ? order : RPI_DEFAULT_ORDER;
}

bool rpi_config_equal(const struct text *a, const struct text *b)
{
    AUTO_FREE char *first = xstrdup(text_string(a));
    AUTO_FREE char *second = xstrdup(text_string(b));
    return streq(trim(first), trim(second));
}
