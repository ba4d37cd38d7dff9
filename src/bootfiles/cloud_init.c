/* cloud-init's settings, of which one key matters: the label of the filesystem that holds its seed. */
#include "bootfiles/parsers.h"
#include "bootshift/bootfiles/formats.h"

void cloud_init_mentions(const struct text *text, struct mentions *out)
{
    struct span line, key, value, comment;
    for (size_t position = 0; next_line(text, &position, &line);) {
        if (!span_split(text, line, ':', &key, &value) || !span_is(text, span_trim(text, key), "fs_label"))
            continue;
        span_split(text, value, '#', &value, &comment);
        value = span_trim(text, value);
        if (value.length)
            *LIST_APPEND(out) =
                (struct mention){.span = value, .role = ROLE_OTHER, .spelling = SPELLING_BARE_LABEL};
    }
}
