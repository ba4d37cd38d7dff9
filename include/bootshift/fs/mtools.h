/* The files of an unmounted FAT, through mtools: not every kernel has vfat. */
#pragma once

#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/disk/loop.h"

#define FAT_TEMPORARY_NAME "bootshft.new"

/* Runs request->argv with the environment that mtools needs, and at most one variable more. */
int mtools_run(const struct run *request);
#define MTOOLS(...) mtools_run(&(struct run){.argv = ARGV(__VA_ARGS__)})
/* Runs it with `from` as drive s: and `to` as drive t:, and flushes `to`. One of them may be NULL. */
int mtools_between(const struct loop *from, const struct loop *to, const char *const *argv);
/* "::/path", with what mtools would take for a pattern escaped. */
char *mtools_name(const char *path);
/* Appends full paths, with a trailing slash for directories. */
int mtools_entries(const struct loop *fat, const char *path, bool recursive, struct strings *out);

struct fat_listing {
    char *directory;
    struct strings entries;
};

/* Remembers each directory's listing until the next change: a survey asks after a hundred names. */
struct fat_files {
    struct loop loop;
    struct fat_listing *items;
    size_t count;
};

void fat_files_close(struct fat_files *fat);

/* As in volume.h. */
int mtools_kind(struct fat_files *fat, const char *path);
int mtools_scan(const struct fat_files *fat, const char *path, take_piece *take, void *context);
int mtools_list(struct fat_files *fat, const char *path, struct strings *names);
int mtools_write(struct fat_files *fat, const char *path, const void *data, size_t size);
int mtools_make_directory(struct fat_files *fat, const char *path);
int mtools_rename(struct fat_files *fat, const char *from, const char *to);
int mtools_remove(struct fat_files *fat, const char *path);
/* Where `source` or `target` is NULL, its path is one of this process. */
int mtools_copy(const struct fat_files *source, const char *from, struct fat_files *target, const char *to);
