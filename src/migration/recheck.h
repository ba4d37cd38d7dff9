/* What the plan of a migration relied on may have changed by the time that the board goes down. */
#pragma once

#include "bootshift/migration/pair.h"

/*
 * With both disks loaded. Where the next boot could not be a fair trial of the drive, it marks the world as
 * hindered, so that the switch waits, and leaves the reason in pair->facts.hindrance.
 */
void recheck_plan(struct pair *pair);
/* The same for a reboot by kexec, which starts the same root again. */
void recheck_hinder_by_kexec(struct pair *pair);
/* Whether flashing an update will reset the board at its next start, which spends a one-shot boot. */
bool firmware_has_staged_update(struct pair *pair);
