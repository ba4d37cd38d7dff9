/* The commands on a model board. They leave every choice to the pure core, and play only its I/O. */
#pragma once

#include "support_session.h"

enum outcome {
    OUTCOME_REFUSED,
    OUTCOME_FAILED,
    OUTCOME_UNDONE, /* it failed, and has taken everything back */
    OUTCOME_DONE,
};

enum shutdown {
    SHUT_DOWN_TO_REBOOT,
    SHUT_DOWN_TO_POWER_OFF,
    SHUT_DOWN_TO_KEXEC,
    SHUT_DOWN_TO_FLASH, /* an update is staged, whose reset spends a one-shot boot */
};

/* Whether the running system has the hooks and the units, and a record for them. */
bool has_hooks(const struct model *model);
bool card_has_modules(const struct search *search, const struct model *model, struct attachment attached);

enum outcome model_migrate(struct search *search, struct model *model, bool catches_up);
/* The card goes on to another drive, which is not modelled: the first must then keep out of its way. */
void model_migrate_elsewhere(struct search *search, struct model *model, struct attachment attached);
enum outcome model_switch(struct search *search, struct model *model);
enum outcome model_catch_up(struct search *search, struct model *model);
enum outcome model_roll_back(struct search *search, struct model *model, struct attachment attached);
enum outcome model_roll_back_with_data(struct search *search, struct model *model);
/* `clone --update` from the running disk onto the other. */
void model_update_other(struct search *search, struct model *model);
/* The other disk. Only the drive's erasure is followed further. */
void model_wipe_other(struct search *search, struct model *model);
void model_shut_down(struct search *search, struct model *model, struct attachment attached,
                     enum shutdown kind);
