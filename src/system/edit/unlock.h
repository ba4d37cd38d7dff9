/* What a retargeting does about encryption: the crypttabs, and what the initramfs needs beside them. */
#pragma once

#include "system/details.h"

/* Refuses a copy whose root nothing would unlock. `for_card`: it is the chain's own loader that is to start
 * it. */
int unlock_check(const struct boot_chain *chain, const struct retarget *to, bool for_card,
                 struct notes *notes);
/* Gives a crypttab the lines of the volumes that the copy encrypts. Returns whether it changed. */
bool unlock_complete_table(const struct boot_chain *chain, const struct retarget *to,
                           const struct chain_file *file, struct text *text);
/* Adds `text` as that table of an initramfs, and the files that go with the root's line. */
int unlock_add_table(const struct boot_chain *chain, const struct retarget *to,
                     const struct chain_file *table, const struct text *text, struct text *archive);
/* The settings from which the copy's next initramfs is made; or their removal, from a plain copy. */
int unlock_keep_up(const struct boot_chain *chain, const struct retarget *to, struct edits *edits);

/* unlock_ssh.c */
int ssh_check(const struct boot_chain *chain, const struct retarget *to, const struct initramfs *initramfs,
              struct notes *notes);
int ssh_add_members(const struct boot_chain *chain, const struct initramfs *initramfs, struct text *archive);
int ssh_keep_up(const struct boot_chain *chain, struct edits *edits);
