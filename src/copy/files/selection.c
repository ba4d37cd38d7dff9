#include "bootshift/copy/selection.h"

#include "bootshift/base/file.h"
#include "bootshift/fs/stamp.h"

#include <fnmatch.h>
#include <string.h>

/* The length of the "[...]" that starts here; 0 if it does not end. */
static size_t class_length(const char *class, const char *end)
{
    const char *at = class + 1;
    at += *at == '!' || *at == '^';
    for (const char *first = at; at < end; at++) {
        const char *named_end = at[0] == '[' && at[1] == ':' ? strstr(at + 2, ":]") : NULL;
        if (*at == ']' && at > first)
            return (size_t)(at + 1 - class);
        at = named_end ? named_end + 1 : at + (*at == '\\');
    }
    return 0;
}

static bool glob(const char *pattern, const char *end, const char *text, bool escapes)
{
    for (; pattern < end; pattern++, text++) {
        if (*pattern == '*') {
            size_t stars = 1;
            while (pattern + stars < end && pattern[stars] == '*')
                stars++;
            for (; !glob(pattern + stars, end, text, escapes); text++)
                if (!*text || (*text == '/' && stars == 1))
                    return false;
            return true;
        }
        if (!*text || (*text == '/' && strchr("?[", *pattern)))
            return false;
        if (*pattern == '[') {
            size_t length = class_length(pattern, end);
            AUTO_FREE char *class = xstrndup(pattern, length);
            if (fnmatch(class, (char[]){*text, '\0'}, 0) != 0)
                return false;
            pattern += length - 1;
        } else if (*pattern != '?' && *(pattern += escapes && *pattern == '\\') != *text) {
            return false;
        }
    }
    return !*text;
}

static bool matches_tail(const char *pattern, const char *end, const char *path)
{
    bool escapes = strpbrk(pattern, "*?["); /* without a wildcard, a backslash is itself */
    if ((*pattern == '/' || starts_with(pattern, "**")) && glob(pattern, end, path, escapes))
        return true;
    for (const char *slash = path; slash && *pattern != '/'; slash = strchr(slash + 1, '/'))
        if (glob(pattern, end, slash + 1, escapes))
            return true;
    return false;
}

bool pattern_matches(const char *pattern, const char *path, bool is_directory)
{
    const char *end = pattern + strlen(pattern);
    if (end > pattern + 1 && end[-1] == '/') {
        if (!is_directory)
            return false;
        end--;
    }
    return matches_tail(pattern, end, path) ||
           (is_directory && end - pattern > 4 && starts_with(end - 4, "/***") &&
            matches_tail(pattern, end - 4, path));
}

static bool lies_under(const char *path, const char *directory)
{
    return starts_with(path, directory) && path[strlen(directory)] == '/';
}

bool paths_cover(const struct strings *paths, const char *path)
{
    if (paths)
        FOR_EACH (each, paths)
            if (streq(*each, path) || lies_under(path, *each))
                return true;
    return false;
}

bool paths_lie_under(const struct strings *paths, const char *path)
{
    if (paths)
        FOR_EACH (each, paths)
            if (lies_under(*each, path))
                return true;
    return false;
}

static bool is_copy_state(const struct selection *selection, const char *path)
{
    if (!streq(path_name(path), COPY_STATE_NAME))
        return false;
    AUTO_FREE char *parent = path_parent(path);
    return streq(parent, "/") || strings_contain(&selection->subvolumes, parent);
}

static bool is_excluded(const struct selection *selection, const char *path, bool is_directory)
{
    size_t top = 0;
    if (!selection->excludes || !selection->excludes->count)
        return false;
    FOR_EACH (subvolume, &selection->subvolumes)
        if (lies_under(path, *subvolume) && strlen(*subvolume) > top)
            top = strlen(*subvolume);
    AUTO_FREE char *whole =
        selection->top && top == strlen(selection->top) && !streq(selection->directory, "/")
            ? xformat("%s%s", selection->directory, path + top)
            : NULL;
    FOR_EACH (pattern, selection->excludes)
        if (pattern_matches(*pattern, whole ? whole : path + top, is_directory))
            return true;
    return false;
}

bool selection_hides(const struct selection *selection, const char *path, bool is_directory)
{
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        AUTO_FREE char *part = xstrndup(path, (size_t)(end - path));
        if (is_excluded(selection, part, *end || is_directory))
            return true;
    }
    return false;
}

bool patterns_hide(const struct strings *patterns, const char *path, bool is_directory)
{
    return selection_hides(&(struct selection){.excludes = patterns}, path, is_directory);
}

bool selection_skips(const struct selection *selection, const char *path, bool is_directory)
{
    return (is_directory && is_copy_state(selection, path)) || paths_cover(selection->spared, path) ||
           is_excluded(selection, path, is_directory);
}

void selection_add_subvolume(struct selection *selection, const char *path)
{
    if (!strings_contain(&selection->subvolumes, path))
        strings_add(&selection->subvolumes, path);
}

void selection_narrow(struct selection *selection, const char *top, const char *directory)
{
    selection->top = top;
    selection->directory = directory;
    if (*top)
        selection_add_subvolume(selection, top);
}

void selection_free(struct selection *selection)
{
    strings_free(&selection->subvolumes);
}
