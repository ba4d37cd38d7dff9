/* The kinds of trial, and what a loader allows of them. */
#pragma once

#include "bootshift/migration/strategy.h"
#include "migration/trial/trial.h"

const struct trial_kind *trial_kind(enum trial trial);
struct loader_facts loader_facts_of(const struct boot_chain *loader);
