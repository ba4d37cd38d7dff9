/* file_contexts is read here, as selabel_file(5) describes it, since many boards have no libselinux. */
#include "bootshift/fs/labels.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/metadata.h"
#include "bootshift/base/units.h"

#include <errno.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

#define RULES_LIMIT ((size_t)(16 * MIB))
#define WILDCARDS ".^$?*+|[({"

static int read_lines(const char *top, const char *stem, const char *suffix, struct strings *lines)
{
    AUTO_FREE char *path = xformat("%s%s", stem, suffix);
    AUTO(name_close) struct held_name file = {0};
    AUTO(text_free) struct text content = {0};
    if (!TRY(name_find_beneath(top, path, &file)) ||
        !TRY(file_scan(&file, collect_piece, &(struct collection){path, RULES_LIMIT, 0, &content})))
        return 0;
    strings_split(lines, text_string(&content), "\r\n");
    return 1;
}

/* The system may be in a subvolume. Returns 1 with its file_contexts, and the part of `path` within it. */
static int find_rules(const char *top, const char *path, char **rules, const char **within)
{
    for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
        AUTO_FREE char *directory = xformat("%.*s/etc/selinux/", (int)(slash - path), path);
        AUTO(strings_free) struct strings lines = {0};
        TRY(read_lines(top, directory, "config", &lines));
        FOR_EACH (line, &lines)
            if (starts_with(trim(*line), "SELINUXTYPE=")) {
                *rules =
                    xformat("%s%s/contexts/files/file_contexts", directory, trim(strchr(*line, '=') + 1));
                *within = slash;
                return 1;
            }
    }
    return 0;
}

/* Each line names a directory and the one whose rules it shares. The last line that fits counts. */
static int substitute(const char *top, const char *rules, const char *suffix, char **path)
{
    AUTO(strings_free) struct strings lines = {0};
    TRY(read_lines(top, rules, suffix, &lines));
    for (size_t i = lines.count; i--;) {
        AUTO(strings_free) struct strings words = {0};
        strings_split(&words, lines.items[i], " \t");
        if (words.count < 2 || !starts_with(*path, words.items[0]))
            continue;
        const char *rest = *path + strlen(words.items[0]);
        if (*rest && *rest != '/')
            continue;
        char *replaced = xformat("%s%s", *rest && streq(words.items[1], "/") ? "" : words.items[1], rest);
        free(*path);
        *path = replaced;
        break;
    }
    return 0;
}

static bool has_wildcards(const char *pattern)
{
    for (; *pattern && !strchr(WILDCARDS, *pattern); pattern++)
        pattern += *pattern == '\\' && pattern[1];
    return *pattern;
}

static bool matches(const char *pattern, const char *path)
{
    /* There are thousands of rules, and the plain start of most spares compiling them. */
    size_t plain = strcspn(pattern, WILDCARDS "\\");
    if (plain && strncmp(pattern, path, plain - 1) != 0)
        return false;
    AUTO_FREE char *whole = xformat("^%s$", pattern);
    regex_t compiled;
    if (regcomp(&compiled, whole, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    bool found = regexec(&compiled, path, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

/* The last rule that fits counts, and one without wildcards beats any with them. */
static char *apply_rules(const struct strings *lines, const char *path, mode_t type)
{
    const char *kind = S_ISDIR(type) ? "-d" : S_ISLNK(type) ? "-l" : "--";
    for (int wildcards = 0; wildcards < 2; wildcards++)
        for (size_t i = lines->count; i--;) {
            AUTO(strings_free) struct strings words = {0};
            strings_split(&words, lines->items[i], " \t");
            if (words.count < 2 || *words.items[0] == '#' ||
                (words.count > 2 && !streq(words.items[1], kind)) ||
                has_wildcards(words.items[0]) != wildcards || !matches(words.items[0], path))
                continue;
            const char *label = words.items[words.count > 2 ? 2 : 1];
            return streq(label, "<<none>>") ? NULL : xstrdup(label);
        }
    return NULL;
}

static int label_by_rules(const char *top, const char *path, mode_t type, char **label)
{
    AUTO_FREE char *rules = NULL;
    AUTO(strings_free) struct strings lines = {0};
    const char *within;
    if (!TRY(find_rules(top, path, &rules, &within)))
        return 0;
    AUTO_FREE char *key = xstrdup(within);
    TRY(substitute(top, rules, ".subs", &key));
    TRY(substitute(top, rules, ".subs_dist", &key));
    TRY(read_lines(top, rules, "", &lines));
    TRY(read_lines(top, rules, ".homedirs", &lines));
    TRY(read_lines(top, rules, ".local", &lines));
    *label = apply_rules(&lines, key, type);
    return 0;
}

int label_choose(const char *top, const char *path, mode_t type, char **label)
{
    AUTO(name_close) struct held_name file = {0};
    *label = NULL;
    if (!TRY(name_find_beneath(top, path, &file)))
        return 0;
    AUTO_FREE char *parent = xformat("/proc/self/fd/%d/.", file.directory);
    AUTO_FREE char *inherited = label_read(parent);
    if (inherited)
        TRY(label_by_rules(top, path, type, label));
    if (inherited && !*label)
        *label = xstrdup(inherited);
    return 0;
}

int label_apply(const char *top, const char *path, bool is_new)
{
    AUTO(name_close) struct held_name file = {0};
    AUTO_FREE char *label = NULL;
    struct stat found;
    if (!TRY(name_find_beneath(top, path, &file)) || name_examine(&file, &found) < 0)
        return fail_errno("cannot examine %s", path);
    AUTO_FREE char *held = name_as_path(&file);
    AUTO_FREE char *present = label_read(held);
    if (is_new || !present)
        TRY(label_choose(top, path, found.st_mode, &label));
    if (label && !streq(label, present) &&
        lsetxattr(held, LABEL_ATTRIBUTE, label, strlen(label) + 1, 0) < 0 && errno != ENOTSUP)
        return fail_errno("cannot give %s the SELinux label %s", path, label);
    return 0;
}
