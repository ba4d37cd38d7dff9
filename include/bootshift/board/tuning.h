/* Opt-in, reversible settings of a drive's link. They edit boot files, and hold from the next boot. */
#pragma once

#include "bootshift/board/board.h"
#include "bootshift/probe/link.h"
#include "bootshift/system/tuning.h"

struct tuning_subject {
    const struct board *board;
    const struct boot_chain *chain;
    struct volumes *volumes;
    const struct drive *drive; /* NULL where no drive is on the tuning's bus */
    struct link link;
    guard_set allowed;
};

struct tuning {
    const char *name, *summary;
    const char *risk; /* said before it is turned on */
    enum bus bus;    /* USB tunings suit every board and need the drive; PCIe ones are named by the profile */
    bool is_in_root; /* its files are the root's, not the loader's */
    /* Whether the files ask for it: 1 or 0. */
    int (*is_set)(const struct tuning_subject *subject);
    /* Appends what would change that. Writes nothing. */
    int (*plan)(const struct tuning_subject *subject, bool on, struct edits *edits);
    /* Whether the link shows it now. */
    bool (*is_active)(const struct link *link);
    const char *if_inactive; /* why it may be set, and not active even after a reboot */
};

extern const struct tuning tuning_pcie_gen2, tuning_pcie_gen3, tuning_no_uas, tuning_trim;
extern const struct tuning *const tunings[]; /* ended by NULL */

const struct tuning *tuning_find(const char *name); /* NULL if there is none */
bool tuning_suits(const struct tuning *tuning, const struct board *board);

/* Lists like "152d:0578:u,0bc2:2321:t". The result has, or lacks, the flag for `bridge`. Free it. */
char *quirks_with_no_uas(const char *quirks, const char *bridge, bool on);
bool quirks_have_no_uas(const char *quirks, const char *bridge);
bool quirks_bar_uas(const char *bridge); /* in the running kernel */
