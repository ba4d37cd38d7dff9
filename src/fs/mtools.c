#include "bootshift/fs/mtools.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/volume.h"

#include <string.h>
#include <strings.h>

int mtools_run(const struct run *request)
{
    /* In the C locale mtools mangles names that are not ASCII. */
    struct run full = *request;
    full.environment = ARGV("MTOOLS_SKIP_CHECK=1", "LC_ALL=C.UTF-8", "TZ=UTC",
                            request->environment ? request->environment[0] : NULL);
    return run(&full);
}

char *mtools_name(const char *path)
{
    struct text name = {0};
    text_add_string(&name, "::/");
    for (path += strspn(path, "/"); *path; path++)
        text_format(&name, *path == '[' ? "[%c]" : "%c", *path);
    return name.data;
}

int mtools_entries(const struct loop *fat, const char *path, bool recursive, struct strings *out)
{
    AUTO_FREE char *name = mtools_name(path);
    AUTO(text_free) struct text listing = {0};
    AUTO(text_free) struct text errors = {0};
    AUTO(strings_free) struct strings lines = {0};
    int status =
        TRY(mtools_run(&(struct run){.argv = ARGV("mdir", "-i", fat->node, recursive ? "-/ab" : "-ab", name),
                                     .output = &listing,
                                     .errors = &errors,
                                     .highest_success = 1}));
    /* An empty top directory is "not found". */
    if (status != 0 && errors.size && !strstr(errors.data, "not found"))
        return fail("cannot list %s on the FAT filesystem: %s", path, trim(errors.data));
    strings_split(&lines, text_string(&listing), "\n");
    FOR_EACH (line, &lines)
        if (starts_with(*line, "::/"))
            strings_add(out, *line + 2);
    return 0;
}

static bool strip_slash(char *entry)
{
    bool is_directory = ends_with(entry, "/");
    if (is_directory)
        entry[strlen(entry) - 1] = '\0';
    return is_directory;
}

int mtools_kind(const struct loop *fat, const char *path)
{
    if (streq(path, "/"))
        return FILE_DIRECTORY;
    AUTO_FREE char *parent = path_parent(path);
    AUTO(strings_free) struct strings entries = {0};
    if (TRY(mtools_kind(fat, parent)) != FILE_DIRECTORY)
        return FILE_MISSING;
    TRY(mtools_entries(fat, parent, false, &entries));
    FOR_EACH (entry, &entries) {
        bool is_directory = strip_slash(*entry);
        if (strcasecmp(path_name(*entry), path_name(path)) == 0)
            return is_directory ? FILE_DIRECTORY : FILE_REGULAR;
    }
    return FILE_MISSING;
}

struct reading {
    const char *path;
    size_t limit, taken;
    struct text *out;
};

static int take_piece(void *context, const char *data, size_t size)
{
    struct reading *reading = context;
    if ((reading->taken += size) > reading->limit)
        return refuse("%s is larger than the limit of %s", reading->path, format_size(reading->limit).text);
    text_add(reading->out, data, size);
    return 0;
}

int mtools_read(const struct loop *fat, const char *path, size_t limit, struct text *out)
{
    int kind = TRY(mtools_kind(fat, path));
    if (kind != FILE_REGULAR)
        return kind == FILE_MISSING ? 0 : refuse("%s is not a regular file", path);
    AUTO_FREE char *name = mtools_name(path);
    struct reading reading = {path, limit, 0, out};
    text_add(out, "", 0);
    TRY(mtools_run(&(struct run){
        .argv = ARGV("mtype", "-i", fat->node, name), .on_output = take_piece, .context = &reading}));
    return 1;
}

int mtools_list(const struct loop *fat, const char *path, struct strings *names)
{
    AUTO(strings_free) struct strings entries = {0};
    if (TRY(mtools_kind(fat, path)) != FILE_DIRECTORY)
        return 0;
    TRY(mtools_entries(fat, path, false, &entries));
    FOR_EACH (entry, &entries) {
        strip_slash(*entry);
        strings_add(names, path_name(*entry));
    }
    strings_sort(names);
    return 1;
}

/* A change to the card must not be cut short by Ctrl-C. */
static int change(const struct loop *fat, const char *const *argv, const struct text *input)
{
    TRY(mtools_run(
        &(struct run){.argv = argv, .input = input, .uninterruptible = true, .timeout_seconds = 600}));
    return loop_flush(fat);
}

int mtools_make_directory(const struct loop *fat, const char *path)
{
    if (TRY(mtools_kind(fat, path)) == FILE_DIRECTORY)
        return 0;
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *name = xformat("::%s", path);
    TRY(mtools_make_directory(fat, parent));
    return change(fat, ARGV("mmd", "-i", fat->node, "-D", "s", name), NULL);
}

int mtools_rename(const struct loop *fat, const char *from, const char *to)
{
    AUTO_FREE char *old_name = mtools_name(from);
    AUTO_FREE char *new_name = xformat("::%s", to);
    return change(fat, ARGV("mmove", "-i", fat->node, "-D", "o", old_name, new_name), NULL);
}

int mtools_write(const struct loop *fat, const char *path, const void *data, size_t size)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *temporary = xformat("%s/bootshft.new", streq(parent, "/") ? "" : parent);
    AUTO_FREE char *name = xformat("::%s", temporary);
    AUTO(text_free) struct text content = {0};
    text_add(&content, data, size);
    TRY(mtools_make_directory(fat, parent));
    TRY(with_context(change(fat, ARGV("mcopy", "-i", fat->node, "-D", "o", "-", name), &content),
                     "cannot write %s", path));
    return mtools_rename(fat, temporary, path);
}

int mtools_remove(const struct loop *fat, const char *path)
{
    int kind = TRY(mtools_kind(fat, path));
    AUTO_FREE char *name = mtools_name(path);
    if (kind == FILE_MISSING)
        return 0;
    /* mdel would ask about a read-only file. */
    if (kind == FILE_REGULAR)
        TRY(change(fat, ARGV("mattrib", "-i", fat->node, "-r", "-s", name), NULL));
    return change(fat, ARGV(kind == FILE_DIRECTORY ? "mrd" : "mdel", "-i", fat->node, name), NULL);
}
