/* Boards whose loader and kernel stay on the card or eMMC. */
#include "board/methods/method.h"

static void read_state(const struct board *board, struct volume *boot, struct firmware_state *out)
{
    (void)boot;
    if (!board->is_generic)
        COPY_STRING(out->description, "a loader on the card or eMMC");
}

static enum reach reaches(const struct board *board, const struct boot_target *target, struct text *why)
{
    (void)target;
    text_format(why, "the %s starts from its card or eMMC only", board->profile.name);
    return CANNOT_REACH;
}

/* A switch or the ROM may put the eMMC first, once that has a loader. */
static enum preference preference(const struct board *board, const struct drive *target)
{
    (void)board;
    return target->bus == BUS_EMMC ? PREFERS_UNKNOWN : PREFERS_CARD;
}

const struct boot_method method_card = {
    .name = "card", .read = read_state, .reaches = reaches, .preference = preference};
