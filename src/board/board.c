#include "bootshift/board/board.h"

#include "board/methods/method.h"
#include "bootshift/base/error.h"
#include "bootshift/base/settings.h"
#include "bootshift/probe/machine.h"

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

static void note_unknown(const struct strings *compatible, struct notes *notes)
{
    struct note *note = note_add(notes, NOTE_WARNING, "unknown-board",
                                 "No profile matches this machine (%s). The generic one changes no firmware "
                                 "and keeps the kernel on the card.",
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
    if (notes && !detected && !settings->board)
        note_unknown(&compatible, notes);
    return 0;
}

enum bus board_bus(const struct board *board, const struct drive *drive)
{
    return drive->bus == BUS_OTHER ? board->profile.usual_bus : drive->bus;
}

static const char *const mode_names[] = {"auto", "full", "root-only"};

const char *boot_mode_name(enum boot_mode mode)
{
    return mode_names[mode];
}

bool boot_mode_parse(const char *name, enum boot_mode *out)
{
    for (enum boot_mode mode = BOOT_MODE_AUTO; mode <= BOOT_MODE_ROOT_ONLY; mode++)
        if (streq(name, mode_names[mode])) {
            *out = mode;
            return true;
        }
    return false;
}

static enum reach firmware_reaches(const struct board *board, const struct boot_target *target,
                                   struct text *why)
{
    const struct profile *profile = &board->profile;
    enum bus bus = board_bus(board, target->drive);
    if (board->is_generic) {
        text_add_string(why, "nothing is known about this board's loader");
        return REACH_UNSEEN;
    }
    if (!(profile->full_buses & BUS_BIT(bus))) {
        text_format(why, "the %s is not known to load a kernel from %s", profile->name, bus_title(bus));
        return CANNOT_REACH;
    }
    if (target->table == TABLE_GPT && !profile->boots_gpt) {
        text_format(why, "the %s cannot boot from a GPT, which this target needs", profile->name);
        return CANNOT_REACH;
    }
    return method_find(profile->method)->reaches(board, target, why);
}

static int choose(struct boot_choice *out, enum boot_mode mode, const char *format, ...) PRINTF(3);
static int choose(struct boot_choice *out, enum boot_mode mode, const char *format, ...)
{
    AUTO(text_free) struct text reason = {0};
    TEXT_ADD_ARGUMENTS(&reason, format);
    *out = (struct boot_choice){.mode = mode};
    COPY_STRING(out->reason, reason.data);
    return 0;
}

int board_choose_mode(const struct board *board, const struct boot_target *target, enum boot_mode asked,
                      struct boot_choice *out)
{
    if (asked == BOOT_MODE_ROOT_ONLY)
        return choose(out, asked, "As asked, the kernel stays on the card, so the card must stay in.");
    AUTO(text_free) struct text why = {0};
    enum reach reach = firmware_reaches(board, target, &why);
    const char *help = reach == REACH_UNSEEN ? board->profile.loader_help : "";
    if (reach == REACHES)
        return choose(out, BOOT_MODE_FULL, "The drive holds everything: %s.", text_string(&why));
    if (asked == BOOT_MODE_AUTO)
        return choose(out, BOOT_MODE_ROOT_ONLY, "The card must stay in: %s.%s%s", text_string(&why),
                      *help ? " " : "", help);
    int refusal =
        with_remedy(refuse("the drive would not boot alone: %s", text_string(&why)),
                    "Use --mode root-only, which keeps the kernel on the card.%s%s", *help ? " " : "", help);
    TRY(reach == REACH_UNSEEN ? guard(board->allowed, GUARD_UNSEEN_LOADER, refusal) : refusal);
    return choose(out, BOOT_MODE_FULL, "The drive holds everything, on your word that a loader reaches it.");
}
