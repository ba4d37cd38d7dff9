/* Changing kernel arguments and loader settings of a mounted system. */
#pragma once

#include "bootshift/bootfiles/config_txt.h"
#include "bootshift/bootfiles/formats.h"
#include "bootshift/system/chain.h"

/*
 * The chain of the system whose filesystems are mounted under `root` ("/"), whichever disks they are on.
 * Use it with the functions of this header only.
 */
int chain_survey_mounted(const char *root, struct boot_chain *out);
/* For edits_apply(), and for volumes_get() with an edit's partition. */
struct volumes *chain_volumes(const struct boot_chain *chain);

/* The value that the next boot gives the kernel, or NULL. Free it. */
char *chain_argument(const struct boot_chain *chain, const char *name);
/*
 * Sets name=value in the loader's files and in their generator's input; a NULL value removes it. Knows
 * Armbian's usbstoragequirks=. Refuses where no kernel command line was found.
 */
int chain_set_argument(const struct boot_chain *chain, const char *name, const char *value,
                       struct edits *edits);
/* The same in the files that the loader reads now, and no others. */
int chain_set_loader_argument(const struct boot_chain *chain, const char *name, const char *value,
                              struct edits *edits);

struct loader_file {
    unsigned partition;
    const char *path;
    const struct text *text;
};

/* The file in use of that format: FORMAT_CONFIG_TXT, FORMAT_ENV (armbianEnv.txt), FORMAT_EXTLINUX... */
bool chain_loader_file(const struct boot_chain *chain, enum format format, struct loader_file *out);

/* A missing file has no settings. */
int volume_read_config(struct volume *volume, const char *path, struct config *out);
