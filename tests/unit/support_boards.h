/* Every kind of board that a migration can meet: each way that choose_strategy() gives, with each firmware
 * that fits. */
#pragma once

#include "support_board_model.h"

struct model_boards {
    struct model_board *items;
    size_t count;
};

/* Free its items. */
struct model_boards boards_list(void);
void board_print(const struct model_board *board);
