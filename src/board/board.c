#include "bootshift/board/board.h"

#include "bootshift/base/disk_names.h"
#include "bootshift/base/error.h"
#include "bootshift/base/settings.h"
#include "bootshift/probe/machine.h"

#include <string.h>

#define GENERIC "generic"

static const struct profile *find_by_id(const struct profiles *profiles, const char *id)
{
    FOR_EACH (profile, profiles)
        if (streq(profile->id, id))
            return profile;
    return NULL;
}

static bool lists(const struct profile *profile, const char *compatible)
{
    AUTO(strings_free) struct strings known = {0};
    strings_split(&known, profile->compatible, " \t");
    return strings_contain(&known, compatible);
}

/* The device tree names the most specific first. Between equals, the owner's own profile wins. */
static const struct profile *find_compatible(const struct profiles *profiles, const struct strings *names)
{
    const struct profile *found = NULL;
    for (size_t i = 0; !found && i < names->count; i++)
        FOR_EACH (profile, profiles)
            if (lists(profile, names->items[i]) && (!found || profile->is_local))
                found = profile;
    return found;
}

/* The first name that has a section of its own in config.txt. */
static void find_config_model(const struct strings *compatible, struct config_filter *view)
{
    static const char *const models[][2] = {
        {"5-model-b", "pi5"},
        {"500", "pi500"},
        {"5-compute-module", "cm5"},
        {"4-model-b", "pi4"},
        {"400", "pi400"},
        {"4-compute-module", "cm4"},
        {"4-compute-module-s", "cm4s"},
        {"3-model-b-plus", "pi3+"},
        {"3-model-a-plus", "pi3+"},
        {"3-model-b", "pi3"},
        {"3-compute-module", "cm3"},
        {"model-zero-2-w", "pi02"},
    };
    FOR_EACH (name, compatible)
        for (size_t i = 0; i < COUNT_OF(models) && !*view->model; i++)
            if (starts_with(*name, "raspberrypi,") && streq(*name + strlen("raspberrypi,"), models[i][0]))
                COPY_STRING(view->model, models[i][1]);
}

static void note_unknown(const struct strings *compatible, struct notes *notes)
{
    struct note *note =
        note_add(notes, NOTE_WARNING, "unknown-board",
                 reword_boot("No profile matches this machine (%s). The generic one changes no firmware "
                             "and keeps the kernel on the card."),
                 compatible->count ? compatible->items[0] : "it has no device tree");
    note_set_remedy(note, "See 'bootshift boards', then name one with --board, or add one in %s.",
                    PROFILE_DIRECTORY);
}

int board_detect(const struct settings *settings, struct board *out, struct notes *notes)
{
    AUTO(profiles_free) struct profiles profiles = {0};
    AUTO(strings_free) struct strings compatible = {0};
    AUTO(strings_free) struct strings model = {0};
    TRY(profiles_load(&profiles));
    device_tree_strings("compatible", &compatible);
    device_tree_strings("model", &model);

    const struct profile *detected = find_compatible(&profiles, &compatible);
    const struct profile *chosen = detected && !settings->board
                                       ? detected
                                       : find_by_id(&profiles, settings->board ? settings->board : GENERIC);
    if (!chosen)
        return with_remedy(bad_usage("there is no board '%s'", settings->board),
                           "'bootshift boards' lists them.");
    *out = (struct board){
        .profile = *chosen, .is_generic = streq(chosen->id, GENERIC), .allowed = settings->allowed};
    out->is_this_machine = out->is_generic;
    FOR_EACH (name, &compatible)
        out->is_this_machine |= lists(chosen, *name);
    COPY_STRING(out->model, out->is_this_machine && model.count ? model.items[0] : chosen->name);
    AUTO(strings_free) struct strings listed = {0};
    strings_split(&listed, chosen->compatible, " \t");
    find_config_model(out->is_this_machine ? &compatible : &listed, &out->config_view);
    if (notes && !detected && !settings->board)
        note_unknown(&compatible, notes);
    return 0;
}

enum bus board_bus(const struct board *board, const struct drive *drive)
{
    return drive->bus == BUS_OTHER ? board->profile.usual_bus : drive->bus;
}
