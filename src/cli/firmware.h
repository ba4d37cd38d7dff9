/* Showing the firmware: what `status` and `boot` share. */
#pragma once

#include "bootshift/board/firmware.h"

/* Prints the board, its firmware and its order, and sets "board" and "firmware" in `result`. */
void show_board_and_firmware(const struct board *board, struct volume *boot, json_object *result);
