/*
 * What a move's disks are called. Messages are written for the usual move, from "the card" to "the drive",
 * and are reworded for any other, much as they would be translated. Only the program's own text goes through
 * this, before any path or name is put into it.
 */
#pragma once

/* Each is a string literal such as "card", "eMMC" or "old drive". `loader` holds the boot files that start.
 */
void disk_names_set(const char *old_disk, const char *loader);

/* "The card" is the disk that is moved from. The result lasts as long as the process. */
const char *reword(const char *message) __attribute__((format_arg(1), returns_nonnull));
/* "The card" is the disk with the loader, which may be a third one. */
const char *reword_boot(const char *message) __attribute__((format_arg(1), returns_nonnull));
