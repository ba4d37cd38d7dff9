/* The programs that make an initramfs, and how to get a script of ours run in what each of them makes. */
#pragma once

#include "bootshift/bootfiles/initramfs.h"

enum initramfs_hook {
    HOOK_DRIVERS, /* before any disk is looked for */
    /*
     * Before the root is mounted. The script finds root= in $bootshift_root and rootflags= in
     * $bootshift_flags, and may call bootshift_find, bootshift_type_of, bootshift_has_init,
     * bootshift_reset_on_failure and bootshift_use_root.
     */
    HOOK_ROOT,
};

struct initramfs_flavour {
    const char *name;
    /* Whether it made this one, with all that a hook needs. */
    bool (*takes_hooks)(const struct initramfs *initramfs);
    /* `archive` has the directory "bootshift" already. */
    void (*add_hook)(const struct initramfs *initramfs, enum initramfs_hook hook, const char *name,
                     const char *script, struct text *archive);
    /* Where the system lists the modules for its next initramfs, and what goes around each name there. */
    const char *module_list, *before_module, *after_module;
    /* Beside panic=, for a reset where the root does not come up. NULL if no argument brings one about. */
    const char *reset_arguments;
    /* Its table of encrypted volumes, and the member that acts on it. NULL where bootshift cannot add a line.
     */
    const char *crypttab, *unlocker;
    const char *unlocker_remedy; /* the commands after which the initramfs has that member */
    bool unlocks_with_systemd;
};

/* NULL where it takes no hooks. */
const struct initramfs_flavour *initramfs_flavour(const struct initramfs *initramfs);
