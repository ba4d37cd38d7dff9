/* A card whose loader and kernel start a drive's root: setting that up, keeping it up, and ending it. */
#pragma once

#include "bootshift/system/chain.h"

/* Appends a disk's lines for MOVED_TO_PATH. */
void moved_to_add(const struct table *table, struct text *mark);

/* How many of the loader's live references to the root name that disk's, and how many any other. */
struct named_roots {
    unsigned other, own;
};

struct named_roots chain_named_roots(const struct boot_chain *chain, const struct table *other);
/* Appends the paths, on its boot partition, of each initramfs that the loader may load. */
void chain_list_initramfs(const struct boot_chain *chain, struct strings *paths);

/* Whether upgrades go to boot files of its own, and not straight to the card's. */
bool chain_keeps_own_boot(const struct boot_chain *drive);
/* The same of a root-only drive that is yet to be made from this card. */
bool chain_would_keep_own_boot(const struct boot_chain *card);
/* Makes a system that boots alone send its upgrades to that card. */
int chain_enter_root_only(const struct boot_chain *drive, const struct boot_chain *card, struct edits *edits);
/* The reverse: what it mounted of the card is then its own partition of the same number. */
int chain_leave_root_only(const struct boot_chain *drive, const struct table *card, struct edits *edits);

/* Whether `to` has the kernels, initramfs and loader's files of `from`, apart from bootshift's additions. */
bool boot_files_match(const struct boot_chain *from, const struct boot_chain *to);
/* The edits that give `to` the boot files of `from`: the loader's last, and then old kernels go. */
int boot_files_mirror(const struct boot_chain *from, const struct boot_chain *to, struct edits *edits);
