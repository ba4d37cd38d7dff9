#include "cli/firmware.h"

#include "cli/output.h"

static void set_order(json_object *parent, const char *key, const char *order)
{
    AUTO(strings_free) struct strings names = {0};
    strings_split(&names, order, ",");
    if (names.count)
        json_set_strings(parent, key, &names);
    else
        json_set_string(parent, key, NULL);
}

void show_board_and_firmware(const struct board *board, struct volume *boot, json_object *result)
{
    struct firmware_state state;
    firmware_read(board, boot, &state);
    say_folded("Board:       ", "%s (profile %s%s)", board->model, board->profile.id,
               board->is_this_machine ? "" : "; not this machine");
    say_folded("Firmware:    ", "%s", *state.description ? state.description : "unknown");
    say_folded("Boot order:  ", "%s%s%s%s", *state.order ? state.order : "unknown",
               *state.staged_order ? " (an update is staged: " : "", state.staged_order,
               *state.staged_order ? " from the next boot)" : "");

    json_object *entry = json_set_object(result, "board");
    json_set_string(entry, "id", board->profile.id);
    json_set_string(entry, "model", board->model);
    json_set_bool(entry, "is_this_machine", board->is_this_machine);
    entry = json_set_object(result, "firmware");
    json_set_string(entry, "method", board->profile.method);
    json_set_string(entry, "description", *state.description ? state.description : NULL);
    json_set_number(entry, "build_time", state.build_time);
    set_order(entry, "order", state.order);
    set_order(entry, "staged_order", state.staged_order);
    json_set_bool(entry, "order_is_settable", state.order_is_settable);
}
