#include "bootshift/fs/mtools.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/fs/file_kind.h"
#include "bootshift/fs/mount.h"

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

/* Only a configuration file can give mtools two drives. */
int mtools_between(const struct loop *from, const struct loop *to, const char *const *argv)
{
    AUTO_FREE char *directory = NULL;
    TRY(scratch_directory(&directory));
    AUTO_FREE char *path = xformat("%s/mtoolsrc", directory);
    AUTO_FREE char *variable = xformat("MTOOLSRC=%s", path);
    AUTO(text_free) struct text drives = {0};
    if (from)
        text_format(&drives, "drive s: file=\"%s\"\n", from->node);
    if (to)
        text_format(&drives, "drive t: file=\"%s\"\n", to->node);
    TRY(file_replace(path, drives.data, drives.size, 0600));
    TRY(mtools_run(&(struct run){.argv = argv, .environment = ARGV(variable)}));
    return to ? loop_flush(to) : 0;
}

int mtools_entries(const struct loop *fat, const char *path, bool recursive, struct strings *out)
{
    /* Without the slash, a name with a bracket would list the directory itself. */
    AUTO_FREE char *directory = xformat("%s/", path);
    AUTO_FREE char *name = mtools_name(directory);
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

int mtools_scan(const struct fat_files *fat, const char *path, take_piece *take, void *context)
{
    AUTO_FREE char *name = mtools_name(path);
    return mtools_run(&(struct run){
        .argv = ARGV("mtype", "-i", fat->loop.node, name), .on_output = take, .context = context});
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

/* In the name of something to be made, only the directories are patterns. */
static char *name_to_make(const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *directory = mtools_name(parent);
    return xformat("%s%s%s", directory, ends_with(directory, "/") ? "" : "/", path_name(path));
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
    AUTO_FREE char *name = name_to_make(path);
    TRY(mtools_make_directory(fat, parent));
    return change(fat, ARGV("mmd", "-i", fat->loop.node, "-D", "s", name), NULL);
}

int mtools_rename(struct fat_files *fat, const char *from, const char *to)
{
    AUTO_FREE char *old_name = mtools_name(from);
    AUTO_FREE char *new_name = name_to_make(to);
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
    AUTO_FREE char *temporary = xformat("%s/" FAT_TEMPORARY_NAME, streq(parent, "/") ? "" : parent);
    AUTO_FREE char *name = name_to_make(temporary);
    AUTO(text_free) struct text content = {0};
    text_add(&content, data, size);
    TRY(mtools_make_directory(fat, parent));
    TRY(with_context(change(fat, ARGV("mcopy", "-i", fat->loop.node, "-D", "o", "-", name), &content),
                     "cannot write %s", path));
    return mtools_rename(fat, temporary, path);
}

int mtools_copy(const struct fat_files *source, const char *from, struct fat_files *target, const char *to)
{
    AUTO_FREE char *escaped = mtools_name(from);
    AUTO_FREE char *old_name = source ? xformat("s%s", escaped + 1) : xstrdup(from);
    AUTO_FREE char *made = name_to_make(to);
    AUTO_FREE char *new_name = target ? xformat("t%s", made + 1) : xstrdup(to);
    if (target)
        forget_listings(target);
    return mtools_between(
        source ? &source->loop : NULL, target ? &target->loop : NULL,
        ARGV("mcopy", "-smnQ", source && target ? "-p" : "-m", "-D", "o", old_name, new_name));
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
