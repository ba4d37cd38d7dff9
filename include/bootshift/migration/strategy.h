/* How a board gets to its drive, chosen from facts alone. Nothing here does I/O. */
#pragma once

#include "bootshift/board/preference.h"
#include "bootshift/migration/state.h"

/* Of the boot files that the firmware reads first. */
struct loader_facts {
    bool can_tryboot;
    bool resets_by_arguments; /* kernel arguments can make a failed boot reset the board */
    bool can_fall_back;       /* the initramfs takes our script */
    bool can_switch_early;
    bool names_root;
    bool keeps_own_boot; /* a root-only drive would keep a current kernel of its own */
};

struct strategy_facts {
    enum preference preference;
    bool root_only;
    bool runs_from_card;
    bool has_systemd;
    bool is_appliance;
    bool card_is_a_drive;
    bool has_boot_disk; /* a third disk, whose kernel starts both */
    bool board_is_generic;
    bool changes_order;       /* bootshift can put the drive first, and has to */
    bool order_reveals_drive; /* the firmware may not see the drive before that */
    bool order_needs_owner;
    bool inherits_order; /* from an earlier migration between the same disks */
    bool retires_order;  /* the order that leads to the drive now goes with the earlier migration */
    bool offers_tryboot, offers_one_shot_order;
    bool has_staged_update; /* its reset would spend a one-shot boot */
    struct loader_facts loader;
};

/* Whether a single boot of the drive would be a trial. If not, the firmware need not be asked for one. */
bool one_shot_would_serve(const struct strategy_facts *facts);
bool trial_suits_loader(enum trial trial, const struct loader_facts *loader);
struct boot_strategy choose_strategy(const struct strategy_facts *facts);
