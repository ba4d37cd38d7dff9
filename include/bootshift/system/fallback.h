/* The edits to boot files that give a switch its way back, and that take it. */
#pragma once

#include "bootshift/system/chain.h"

/*
 * One word, on the new root. "pending": the fallback writes "started" and lets it run on trial. "started": it
 * starts the card, for the reason "no-good-boot". Any other word: it starts the card, for that reason.
 */
#define ON_TRIAL_PATH "/etc/bootshift/on-trial"
#define HIDDEN_SUFFIX ".bootshift-off"
#define TRIAL_CONFIG "tryboot.txt"
#define TRIAL_CMDLINE "tryline.txt"
#define EARLY_SWITCH_PATH "/usr/local/lib/bootshift/early-switch"
#define FALLBACK_TAG "fallback"

/* Whether every kernel that the loader may start has an initramfs that would run the fallback. */
bool chain_can_fall_back(const struct boot_chain *chain);

struct fallback {
    const struct partition *card_root, *drive_root;
    bool kernel_may_age;           /* it is the card's, while upgrades go to the drive */
    const struct mapping *mapping; /* from the card to the drive; may be NULL */
};

/* Makes the initramfs start the card's root where the drive's is missing, broken or has failed its trial. */
void chain_add_fallback(const struct boot_chain *chain, const struct fallback *fallback, struct edits *edits);

/* The same without an initramfs: the card's root starts, and its first program hands over to the drive's. */
bool chain_can_switch_early(const struct boot_chain *chain);
int chain_add_early_switch(const struct boot_chain *chain, const struct fallback *fallback,
                           struct edits *edits);
bool chain_switches_early(const struct boot_chain *chain);
int chain_remove_early_switch(const struct boot_chain *chain, struct edits *edits);

/* Makes a boot by cmdline.txt end in a reset, not in an endless wait, where its root does not come up. */
int chain_limit_wait(const struct boot_chain *chain, struct edits *edits);
/* False where a known kind of initramfs would wait all the same. */
bool chain_resets_by_arguments(const struct boot_chain *chain);

/* Whether tryboot.txt is free for us: the system makes no use of it, and has one command line. */
bool chain_can_tryboot(const struct boot_chain *chain);
/* The card's tryboot.txt, and a command line for it that names the copy. */
int chain_add_tryboot(const struct boot_chain *chain, const struct retarget *to, struct edits *edits,
                      struct notes *notes);

/* Renames the files by which firmware or a loader takes this disk for bootable. */
int chain_hide(const struct boot_chain *chain, struct edits *edits);
/* Renames them back. Where an upgrade has written the file anew, the hidden one is removed. */
int chain_reveal(const struct boot_chain *chain, struct edits *edits);
/* These two look at the disk as it is now. One that cannot be read is not hidden, and may have such files. */
bool chain_is_hidden(const struct boot_chain *chain); /* nothing is left by which a loader would start it */
bool chain_has_hidden_files(const struct boot_chain *chain);

/* Whether an ordinary boot of this card starts the root of the drive in MOVED_TO_PATH. */
bool chain_starts_moved_root(const struct boot_chain *chain);
/* Points whatever on a card still names the drive of MOVED_TO_PATH at the card's own partitions. */
int chain_point_root_at_card(const struct boot_chain *chain, struct edits *edits);

/*
 * Appends the versions of the kernels that `loader` starts and whose modules `root` lacks. `other`, which may
 * be NULL, is the system that has been upgrading them.
 */
int chain_versions_without_modules(const struct boot_chain *loader, const struct boot_chain *root,
                                   const struct boot_chain *other, struct strings *versions);
