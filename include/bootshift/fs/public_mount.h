/*
 * Read-only mounts that every process sees. Each is a second mount of a volume that another process keeps
 * open, so it shows just what that one does, through whatever lies between the filesystem and the disk.
 */
#pragma once

#include "bootshift/fs/volume.h"

/* Plain data, which can be sent to another process. */
struct mountable {
    char node[64], type[32];
    char options[512];
};

/* `options` are fstab's. Only those are kept that choose which files show, and to whom. */
int volume_describe_mount(const struct volume *volume, const char *options, struct mountable *out);

/* These are for a process that has no private mounts. `onto` is an open directory. */
int public_mount(const struct mountable *volume, int onto);
int public_mount_bind(int from, int onto);
/* A directory with nothing but these empty ones in it. */
int public_mount_directories(const struct strings *names, int onto);
