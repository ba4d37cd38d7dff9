/* The main job: a clone between a benchmark and the boot switch. */
#pragma once

#include "bootshift/clone/clone.h"
#include "bootshift/commands/comparison.h"
#include "bootshift/migration/start.h"

enum catch_up_choice {
    CATCH_UP_AUTO,
    CATCH_UP_YES,
    CATCH_UP_NO,
};

enum fallback_choice {
    FALLBACK_AS_BEFORE, /* that of the source's own migration, or else normal */
    FALLBACK_NORMAL,
    FALLBACK_SSH_ONLY,
};

struct migration {
    struct clone *clone;
    struct pair *pair;
    enum boot_mode asked_mode;
    enum catch_up_choice asked_catch_up;
    enum fallback_choice asked_fallback;
    bool benchmarks, reboots;

    struct boot_choice choice;
    struct succession succession;
    bool is_arranged, is_appliance;
    int mount_namespace;
    struct comparison *comparison;
};

struct migration migration_new(const struct settings *settings, struct notes *notes);
/* Every refusal comes from here, and nothing is written. */
int migration_prepare(struct migration *migration);
/* Appends the plan's sentences on the catch-up and the boot switch. */
void migration_describe(const struct migration *migration, struct strings *lines);
void migration_next_steps(const struct migration *migration, struct strings *lines);
int migration_run(struct migration *migration);
int migration_reboot(void);
void migration_release(struct migration *migration);
