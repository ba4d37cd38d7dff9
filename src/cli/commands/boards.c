#include "bootshift/base/error.h"
#include "bootshift/board/board.h"
#include "cli/output.h"

/* The usual bus comes first. */
static void list_buses(const struct profile *profile, unsigned buses, struct strings *out)
{
    if (buses & BUS_BIT(profile->usual_bus))
        strings_add(out, bus_name(profile->usual_bus));
    for (enum bus bus = BUS_USB; bus <= BUS_SATA; bus++)
        if (buses & BUS_BIT(bus) && bus != profile->usual_bus)
            strings_add(out, bus_name(bus));
}

static void show_profile(const struct profile *profile, bool is_this, struct libscols_table *grid,
                         json_object *list)
{
    AUTO(strings_free) struct strings buses = {0};
    AUTO(strings_free) struct strings full = {0};
    AUTO(strings_free) struct strings compatible = {0};
    AUTO(strings_free) struct strings tunings = {0};
    list_buses(profile, profile->buses, &buses);
    list_buses(profile, profile->full_buses, &full);
    strings_split(&compatible, profile->compatible, " \t");
    strings_split(&tunings, profile->tunings, " ");

    json_object *entry = json_set_object(list, NULL);
    json_set_string(entry, "id", profile->id);
    json_set_string(entry, "name", profile->name);
    json_set_strings(entry, "compatible", &compatible);
    json_set_string(entry, "method", profile->method);
    json_set_strings(entry, "buses", &buses);
    json_set_strings(entry, "full", &full);
    json_set_strings(entry, "tunings", &tunings);
    json_set_bool(entry, "local", profile->is_local);
    json_set_bool(entry, "detected", is_this);

    AUTO_FREE char *id = xformat("%s%s", profile->id, is_this ? " *" : "");
    AUTO_FREE char *bus_list = strings_join(&buses, ",");
    AUTO_FREE char *full_list = strings_join(&full, ",");
    grid_add(grid, (const char *const[]){id, profile->name, bus_list, full.count ? full_list : "-"});
}

static int run_boards(struct invocation *call)
{
    AUTO(profiles_free) struct profiles profiles = {0};
    struct board board;
    TRY(profiles_load(&profiles));
    TRY(board_detect(&call->settings, &board, NULL));
    json_object *list = json_set_array(call->result, "boards");
    struct libscols_table *grid = grid_new((const char *const[]){"ID", "BOARD", "DRIVES", "FULL MODE", NULL});
    FOR_EACH (profile, &profiles)
        show_profile(profile, board.is_this_machine && streq(profile->id, board.profile.id), grid, list);
    grid_say(&grid);
    say("\nFULL MODE: where the firmware can boot without the card.%s",
        board.is_this_machine ? " *: this machine." : "");
    return 0;
}

const struct command command_boards = {
    .name = "boards", .operands = "", .summary = "list the known boards", .run = run_boards};
