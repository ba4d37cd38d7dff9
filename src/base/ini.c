#include "bootshift/base/ini.h"

#include "bootshift/base/error.h"
#include "bootshift/base/text.h"

#include <ini.h>
#include <string.h>

#define SECTION_NAME_LIMIT 48

struct reading {
    const char *rest;
    unsigned line;
    int status;
    ini_entry_handler *handler;
    void *context;
};

/* inih is silent about a section without keys, and cuts long names short. */
static int announce_section(const struct reading *reading, const char *line)
{
    size_t length = strcspn(line + 1, "]");
    if (line[0] != '[' || line[1 + length] != ']')
        return 0;
    if (length > SECTION_NAME_LIMIT)
        return refuse("a section's name may have %d characters at most", SECTION_NAME_LIMIT);
    AUTO_FREE char *name = xstrndup(line + 1, length);
    return reading->handler(reading->context, name, NULL, NULL);
}

/* Drops indentation, which inih would take for the continuation of a value. */
static char *next_line(char *line, int room, void *stream)
{
    struct reading *reading = stream;
    if (reading->status < 0 || !*reading->rest)
        return NULL;
    const char *start = reading->rest + strspn(reading->rest, " \t");
    size_t length = strcspn(start, "\n");
    reading->rest = start + length + (start[length] == '\n');
    reading->line++;
    if (*start == '#' || *start == ';')
        length = 0;
    if (length + 3 > (size_t)room) {
        reading->status = refuse("longer than %d characters", room - 3);
        return NULL;
    }
    memcpy(line, start, length);
    memcpy(line + length, "\n", 2);
    reading->status = announce_section(reading, line);
    return reading->status < 0 ? NULL : line;
}

static int take_entry(void *user, const char *section, const char *key, const char *value)
{
    struct reading *reading = user;
    reading->status = *section ? reading->handler(reading->context, section, key, value)
                               : refuse("'%s' comes before any [section]", key);
    return 1;
}

int ini_read(const char *text, ini_entry_handler *handler, void *context)
{
    struct reading reading = {
        .rest = text + (starts_with(text, "\xef\xbb\xbf") ? 3 : 0), .handler = handler, .context = context};
    int bad_line = ini_parse_stream(next_line, &reading, take_entry, &reading);
    if (bad_line != 0)
        return refuse("line %d: neither a [section] nor a key = value", bad_line);
    return with_context(reading.status, "line %u", reading.line);
}
