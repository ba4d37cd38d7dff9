/* The main job: a clone between a benchmark and the boot switch. */
#pragma once

#include "bootshift/clone/clone.h"
#include "bootshift/commands/comparison.h"
#include "bootshift/migration/switch.h"

struct migration {
    struct clone *clone;
    enum boot_mode asked_mode;
    bool benchmarks, reboots;

    struct board board;
    struct boot_choice choice;
    struct boot_switch *boot_switch;
    struct comparison *comparison;
};

/* Every refusal comes from here, and nothing is written. */
int migration_prepare(struct migration *migration);
int migration_run(struct migration *migration);
int migration_reboot(void);
void migration_release(struct migration *migration);
