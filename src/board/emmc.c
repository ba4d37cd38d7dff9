/* eMMC as the target. The copy brings the card's loader along, which some ROMs start from there. */
#include "board/methods/method.h"
#include "board/methods/u_boot_find.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/disk/medium.h"

#include <string.h>

#define LOADER_START 65536

/* A ROM may prefer a loader in these to the one in the user area. */
static bool boot_partitions_are_blank(const struct drive *emmc)
{
    AUTO_FREE char *start = xalloc_aligned(LOADER_START);
    for (int i = 0; i < 2; i++) {
        AUTO_FREE char *name = xformat("%sboot%d", emmc->name, i);
        AUTO_FREE char *node = sys_device(name);
        AUTO(medium_close) struct medium area = MEDIUM_CLOSED;
        if (sys_exists("/sys/block/%s", name) &&
            (medium_open_node(node, &area) < 0 || medium_read(&area, start, LOADER_START, 0) < 0 ||
             !is_all_zero(start, LOADER_START)))
            return false;
    }
    return true;
}

enum reach emmc_reaches(const struct board *board, const struct drive *emmc, struct text *why)
{
    if (!board->profile.starts_from_emmc) {
        text_format(why, "the %s is not known to start a card's loader from eMMC", board->profile.name);
        return CANNOT_REACH;
    }
    const struct loaders *loaders = board->is_this_machine ? loaders_find() : &(struct loaders){0};
    const struct loader *first = NULL;
    /* The target's own is about to be overwritten. */
    FOR_EACH (loader, loaders)
        if (!first && !streq(loader->node, emmc->name))
            first = loader;
    if (!first || (loaders->unreadable && first->is_on_card))
        text_add_string(why, "no U-Boot was seen on the card, for the eMMC to start with");
    else if (first->hands_over_to_petitboot)
        text_format(why, "%s holds Petitboot, which picks a system by its own rules", first->home);
    else if (*first->targets && !strstr(first->targets, "mmc"))
        text_format(why, "the U-Boot in %s does not list eMMC among its boot targets", first->home);
    else if (first->is_on_card && !boot_partitions_are_blank(emmc))
        text_add_string(why, "the eMMC's boot partitions may hold another loader");
    else {
        text_format(why, "the U-Boot from %s starts the eMMC", first->home);
        return REACHES;
    }
    return REACH_UNSEEN;
}
