/* A search of the move from one drive to another, where a card's boot files choose between the two. */
#pragma once

#include "bootshift/migration/state.h"
#include "support_states.h"

/* `way` is that of the move. Prints the events that lead to a broken promise. */
struct search_result search_third_disk(const struct boot_strategy *way);
