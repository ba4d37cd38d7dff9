/*
 * Reading /proc and /sys, from the captured tree when --sysroot names one. Use this to describe the
 * board and its drives. What protects data (mounts, holders, write counters) asks the real kernel instead.
 */
#pragma once

#include "bootshift/base/text.h"

/* There is no way to ask for it: it changes paths, and no decision. */
void sysroot_set(const char *directory);
/* The fence around the real machine: refuses that action while a captured tree describes another. */
int sysroot_forbids(const char *action);
/* The node of "sda" or "/dev/sda". Loop devices and the paths of images are always the real ones. */
char *sys_device(const char *name);

char *sys_path(const char *format, ...) PRINTF(1);
/* The trimmed content, or NULL where it cannot be read. */
char *sys_read(const char *format, ...) PRINTF(1);
bool sys_read_number(uint64_t *number, const char *format, ...) PRINTF(2);
/* Appends the exact bytes. */
bool sys_read_bytes(struct text *out, const char *format, ...) PRINTF(2);
bool sys_exists(const char *format, ...) PRINTF(1);
void sys_list(struct strings *names, const char *format, ...) PRINTF(2);
/* With links followed, and without the captured tree's prefix. NULL if it is missing. */
char *sys_resolve(const char *format, ...) PRINTF(1);

/* The same, always from the real kernel. */
char *kernel_read(const char *format, ...) PRINTF(1);
bool kernel_read_number(uint64_t *number, const char *format, ...) PRINTF(2);
