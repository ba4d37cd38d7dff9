#include "cli/exclude_file.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"

#include <string.h>

#define BOM "\xef\xbb\xbf"

int exclude_file_read(const char *path, struct strings *patterns)
{
    AUTO(text_free) struct text content = {0};
    AUTO(strings_free) struct strings lines = {0};
    if (!TRY(file_read(path, (size_t)MIB, &content)))
        return bad_usage("--exclude-from: there is no file %s", path);
    const char *text = text_string(&content);
    if (strlen(text) != content.size)
        return bad_usage("--exclude-from: %s is not plain text; save it as UTF-8", path);
    strings_split(&lines, text + (starts_with(text, BOM) ? strlen(BOM) : 0), "\r\n");
    FOR_EACH (line, &lines) {
        trim(*line);
        if (starts_with(*line, "+ ") || streq(*line, "!"))
            return bad_usage("--exclude-from: %s has the rule '%s', and only exclusions are understood", path,
                             *line);
        if (**line && !strchr("#;", **line))
            strings_add(patterns, *line + (starts_with(*line, "- ") ? 2 : 0));
    }
    return 0;
}
