#include "bootshift/fs/mtools.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/file_kind.h"

#include <stdlib.h>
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

static void forget_listings(struct fat_files *fat)
{
    FOR_EACH (listing, fat) {
        free(listing->directory);
        strings_free(&listing->entries);
    }
    free_pointer(&fat->items);
    fat->count = 0;
}

void fat_files_close(struct fat_files *fat)
{
    forget_listings(fat);
    loop_close(&fat->loop);
}

/* Valid until the next call. */
static int entries_of(struct fat_files *fat, const char *directory, const struct strings **out)
{
    FOR_EACH (listing, fat)
        if (streq(listing->directory, directory)) {
            *out = &listing->entries;
            return 0;
        }
    struct strings entries = {0};
    TRY(mtools_entries(&fat->loop, directory, false, &entries));
    struct fat_listing *listing = LIST_APPEND(fat);
    *listing = (struct fat_listing){xstrdup(directory), entries};
    *out = &listing->entries;
    return 0;
}

static char *name_of(const char *entry)
{
    AUTO_FREE char *path = xstrndup(entry, strlen(entry) - ends_with(entry, "/"));
    return xstrdup(path_name(path));
}

int mtools_kind(struct fat_files *fat, const char *path)
{
    if (streq(path, "/"))
        return FILE_DIRECTORY;
    AUTO_FREE char *parent = path_parent(path);
    const struct strings *entries;
    if (TRY(mtools_kind(fat, parent)) != FILE_DIRECTORY)
        return FILE_MISSING;
    TRY(entries_of(fat, parent, &entries));
    FOR_EACH (entry, entries) {
        AUTO_FREE char *name = name_of(*entry);
        if (strcasecmp(name, path_name(path)) == 0)
            return ends_with(*entry, "/") ? FILE_DIRECTORY : FILE_REGULAR;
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

int mtools_read(struct fat_files *fat, const char *path, size_t limit, struct text *out)
{
    int kind = TRY(mtools_kind(fat, path));
    if (kind != FILE_REGULAR)
        return kind == FILE_MISSING ? 0 : refuse("%s is not a regular file", path);
    AUTO_FREE char *name = mtools_name(path);
    struct reading reading = {path, limit, 0, out};
    text_add(out, "", 0);
    TRY(mtools_run(&(struct run){
        .argv = ARGV("mtype", "-i", fat->loop.node, name), .on_output = take_piece, .context = &reading}));
    return 1;
}

int mtools_list(struct fat_files *fat, const char *path, struct strings *names)
{
    const struct strings *entries;
    if (TRY(mtools_kind(fat, path)) != FILE_DIRECTORY)
        return 0;
    TRY(entries_of(fat, path, &entries));
    FOR_EACH (entry, entries) {
        AUTO_FREE char *name = name_of(*entry);
        strings_add(names, name);
    }
    strings_sort(names);
    return 1;
}

/* A change to the card must not be cut short by Ctrl-C. */
static int change(struct fat_files *fat, const char *const *argv, const struct text *input)
{
    forget_listings(fat);
    TRY(mtools_run(
        &(struct run){.argv = argv, .input = input, .uninterruptible = true, .timeout_seconds = 600}));
    return loop_flush(&fat->loop);
}

int mtools_make_directory(struct fat_files *fat, const char *path)
{
    if (TRY(mtools_kind(fat, path)) == FILE_DIRECTORY)
        return 0;
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *name = xformat("::%s", path);
    TRY(mtools_make_directory(fat, parent));
    return change(fat, ARGV("mmd", "-i", fat->loop.node, "-D", "s", name), NULL);
}

int mtools_rename(struct fat_files *fat, const char *from, const char *to)
{
    AUTO_FREE char *old_name = mtools_name(from);
    AUTO_FREE char *new_name = xformat("::%s", to);
    if (change(fat, ARGV("mmove", "-i", fat->loop.node, "-D", "o", old_name, new_name), NULL) == 0)
        return 0;
    /* mtools 4.0.32 can abort, before any write, where a longer name would take the old one's slots. */
    struct error cause = *error_last();
    if (mtools_kind(fat, from) != FILE_REGULAR || mtools_kind(fat, to) != FILE_MISSING) {
        *error_last() = cause;
        return ERROR_FAILED;
    }
    TRY(change(fat, ARGV("mcopy", "-i", fat->loop.node, "-mp", "-D", "s", old_name, new_name), NULL));
    return mtools_remove(fat, from);
}

int mtools_write(struct fat_files *fat, const char *path, const void *data, size_t size)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *temporary = xformat("%s/bootshft.new", streq(parent, "/") ? "" : parent);
    AUTO_FREE char *name = xformat("::%s", temporary);
    AUTO(text_free) struct text content = {0};
    text_add(&content, data, size);
    TRY(mtools_make_directory(fat, parent));
    TRY(with_context(change(fat, ARGV("mcopy", "-i", fat->loop.node, "-D", "o", "-", name), &content),
                     "cannot write %s", path));
    return mtools_rename(fat, temporary, path);
}

int mtools_remove(struct fat_files *fat, const char *path)
{
    int kind = TRY(mtools_kind(fat, path));
    AUTO_FREE char *name = mtools_name(path);
    if (kind == FILE_MISSING)
        return 0;
    /* mdel would ask about a read-only file. */
    if (kind == FILE_REGULAR)
        TRY(change(fat, ARGV("mattrib", "-i", fat->loop.node, "-r", "-s", name), NULL));
    return change(fat, ARGV(kind == FILE_DIRECTORY ? "mrd" : "mdel", "-i", fat->loop.node, name), NULL);
}
