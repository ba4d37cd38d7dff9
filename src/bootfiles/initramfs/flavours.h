/* The flavours, and what they share. */
#pragma once

#include "bootshift/bootfiles/flavour.h"

extern const struct initramfs_flavour flavour_initramfs_tools, flavour_dracut, flavour_mkinitcpio;

void archive_add_script(struct text *archive, const char *name, const char *script);
/* Whether it has a shell and the programs that data/initramfs-generic.sh calls. */
bool initramfs_has_tools(const struct initramfs *initramfs);
/* Puts the script where data/initramfs-generic.sh finds it. Something has to run that. */
void add_generic_hook(enum initramfs_hook hook, const char *name, const char *script, struct text *archive);

/* For an init that has no hooks, such as systemd: ours runs first, and then hands over. */
bool init_can_be_wrapped(const struct initramfs *initramfs);
void wrap_init(const struct initramfs *initramfs, enum initramfs_hook hook, const char *name,
               const char *script, struct text *archive);
