/* Whether the drive can hold everything, or the kernel has to stay on the card. */
#include "board/methods/method.h"
#include "bootshift/base/disk_names.h"
#include "bootshift/base/error.h"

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
    if (bus != BUS_EMMC && !(profile->full_buses & BUS_BIT(bus))) {
        text_format(why, "the %s is not known to load a kernel from %s", profile->name, bus_title(bus));
        return CANNOT_REACH;
    }
    if (target->table == TABLE_GPT && !profile->boots_gpt) {
        text_format(why, "the %s cannot boot from a GPT, which this target needs", profile->name);
        return CANNOT_REACH;
    }
    return bus == BUS_EMMC ? emmc_reaches(board, target->drive, why)
                           : method_find(profile->method)->reaches(board, target, why);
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
        return choose(out, asked,
                      reword_boot("As asked, the kernel stays on the card, so the card must stay in."));
    AUTO(text_free) struct text why = {0};
    enum reach reach = firmware_reaches(board, target, &why);
    const struct boot_method *method = method_find(board->profile.method);
    AUTO_FREE char *exact = reach == REACH_UNSEEN && method->help ? method->help(board) : NULL;
    const char *help = exact ? exact : reach == REACH_UNSEEN ? board->profile.loader_help : "";
    if (reach == REACHES)
        return choose(out, BOOT_MODE_FULL, "The drive can boot alone: %s.", text_string(&why));
    if (asked == BOOT_MODE_AUTO)
        return choose(out, BOOT_MODE_ROOT_ONLY, reword_boot("The card must stay in: %s.%s%s"),
                      text_string(&why), *help ? " " : "", help);
    int refusal = with_remedy(refuse("the drive would not boot alone: %s", text_string(&why)),
                              reword_boot("Use --mode root-only, which keeps the kernel on the card.%s%s"),
                              *help ? " " : "", help);
    TRY(reach == REACH_UNSEEN ? guard(board->allowed, GUARD_UNSEEN_LOADER, refusal) : refusal);
    return choose(out, BOOT_MODE_FULL, "The drive boots alone, on your word that a loader reaches it.");
}
