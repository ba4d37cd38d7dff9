/* The guards in front of every write to a disk, and taking the disk for ourselves. */
#pragma once

#include "bootshift/disk/medium.h"

/* Refuses the running system's disk, a read-only one and one in use, naming its user. Writes nothing. */
int claim_check(const struct medium *medium);

/*
 * Checks again, makes sure that the name still means the disk that was opened, and reopens it for
 * writing: exclusive, and locked against udev and other bootshifts until medium_close().
 * Creates a planned image.
 */
int claim_take(struct medium *medium);
/* Behind a fence only the kernel's partitions inside it are taken, for good. This takes those added since. */
int claim_partitions(const struct medium *medium);

/* For a disk that stays mounted while it is read or its files are edited: keeps other bootshifts off it. */
int claim_share(const struct medium *medium, bool will_edit);

/* Under --sysroot, refuses anything but an image or a loop device. */
int claim_check_sysroot(const struct medium *medium);

/* Locks an image that is open for writing, until that is closed. False if another program has it. */
bool image_try_lock(int fd);
