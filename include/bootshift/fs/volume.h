/*
 * The files of one filesystem, mounted or not. Paths start at the filesystem's own top ("/etc/fstab"),
 * other mounts do not show, and symbolic links never lead out of it. Reading writes nothing to the disk.
 */
#pragma once

#include "bootshift/base/file.h"
#include "bootshift/base/text.h"
#include "bootshift/disk/table.h"
#include "bootshift/fs/file_kind.h"

struct volume;

/* Returns an enum file_kind, with links followed. */
int volume_kind(struct volume *volume, const char *path);
/* The mode for a copy of the file: 0644, or 0600 if it or a directory above it is closed to others. */
int volume_mode_for_copy(struct volume *volume, const char *path);
/* Appends to `out`. Returns 1, or 0 for a missing file; refuses one over `limit` bytes. */
int volume_read(struct volume *volume, const char *path, size_t limit, struct text *out);
/* The same for a file of any size, piece by piece. */
int volume_scan(struct volume *volume, const char *path, take_piece *take, void *context);
/* Returns 1 for a regular file of no bytes, and 0 for anything else. */
int volume_is_empty(struct volume *volume, const char *path);
/* Appends the sorted names. Returns 1, or 0 for a missing directory. */
int volume_list(struct volume *volume, const char *path, struct strings *names);
/* The path with all links followed, whether or not it exists. It may lie under another mount point. */
int volume_resolve(struct volume *volume, const char *path, char **resolved);
/* The filesystem's top as a directory of this process, or NULL for FAT that the kernel has not mounted. */
const char *volume_directory(const struct volume *volume);
/* The device under it, if it is mounted; otherwise NULL. */
const char *volume_node(const struct volume *volume);
/* The same, if it is mounted for bootshift alone. */
const char *volume_private_node(const struct volume *volume);
/* Only for speed, before a walk: reads its inodes and directories ahead, in disk order. */
void volume_warm(const struct volume *volume, const struct partition *partition);

/*
 * Each of these is flushed on return. Missing parents are created, and what is new gets its SELinux label.
 * A file that exists keeps its metadata, so `mode` is for a new one.
 */
int volume_write(struct volume *volume, const char *path, const void *data, size_t size, unsigned mode);
int volume_make_directory(struct volume *volume, const char *path);
/* For root alone, even if it exists. It takes the place of a link. */
int volume_make_private_directory(struct volume *volume, const char *path);
/* A file or a directory, from FAT to FAT, with its time. Not atomic; the next read is from the disk. */
int volume_copy(struct volume *source, const char *from, struct volume *target, const char *to);
/* These three act on a link itself. Removing what is missing succeeds; a directory must be empty. */
int volume_make_link(struct volume *volume, const char *path, const char *destination);
int volume_rename(struct volume *volume, const char *from, const char *to);
int volume_remove(struct volume *volume, const char *path);
/* Into a directory that exists, on a filesystem with subvolumes. Without that swap file it does nothing. */
int volume_move_swap(struct volume *volume, const char *from, const char *to);

/* The filesystems of one disk, each opened on first use. */
struct volumes;

/*
 * Both arguments must outlive the result. `table` need not be on the disk yet. Writing goes through the
 * kernel's mount where the filesystem has one, so `medium` needs no claim. Needs root.
 */
struct volumes *volumes_open(const struct medium *medium, const struct table *table, bool writable);
/* For reading, with what an unmounted filesystem holds only in its journal. No byte of the disk changes. */
struct volumes *volumes_open_replayed(const struct medium *medium, const struct table *table);
/* Over plain directories, where directories[i] (or NULL) stands for table->items[i]. */
struct volumes *volumes_over_directories(const struct table *table, const char *const *directories);
/* Returns 1, or 0 where the partition holds no filesystem that bootshift knows. */
int volumes_get(struct volumes *volumes, unsigned number, struct volume **out);

/* Until they are returned, the partitions that its own table lacks come from `lender`. */
void volumes_borrow(struct volumes *volumes, struct volumes *lender);
void volumes_return(struct volumes **volumes); /* for AUTO() */
/* As private_mount_lend(), for those that are open. */
void volumes_lend(const struct volumes *volumes);

struct volume_watcher {
    int (*before_write)(void *context, unsigned number, struct volume *volume, const char *path);
    void *context;
};

/* Has it called before each volume_write(). */
void volumes_watch(struct volumes *volumes, struct volume_watcher watcher);
/* Hands over the paths that have been written, made or renamed there since the last call. */
void volumes_take_changes(struct volumes *volumes, unsigned number, struct strings *out);
/* Unmounts and flushes. After writing, call this and check it. */
int volumes_close(struct volumes **volumes);
void volumes_release(struct volumes **volumes); /* for AUTO() */
