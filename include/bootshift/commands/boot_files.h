/* A system's own files, for the commands that look at them or adjust them: status, boot and tune. */
#pragma once

#include "bootshift/system/chain.h"

struct system {
    struct medium medium;
    struct table *table;
    struct volumes *volumes;
    struct boot_chain chain;
    unsigned firmware_partition;
    char *mount_point; /* of that, where it is read without root */
};

#define SYSTEM_CLOSED ((struct system){.medium = MEDIUM_CLOSED})

/*
 * The FAT filesystem that the firmware starts from: the first on the disk `from`, or without that the mounted
 * one. *boot is NULL where there is none. Reading a mounted one needs no root.
 */
int system_open_firmware(const char *from, bool will_edit, struct system *out, struct volume **boot);
/* Sets `chain`, of the disk `from` or without that of the running system, and *volumes for its edits. */
int system_open_chain(const char *from, bool will_edit, struct system *out, struct volumes **volumes);
/*
 * Both open for reading, since even mounting a filesystem writes to it. This ends that, and gives the volumes
 * to write through; `chain` and earlier volumes are no longer valid.
 */
struct volumes *system_begin_writing(struct system *system);
/* After writing: flushes, and says if that failed. */
int system_flush(struct system *system);
void system_close(struct system *system);

/* Warns of disk IDs, PARTUUIDs, UUIDs and labels that two of the drives share. Uses udev's records without
 * root. */
void system_check_duplicates(const struct drives *drives, struct notes *notes);
