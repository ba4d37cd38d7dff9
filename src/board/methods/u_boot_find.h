/* The U-Boots that a board's ROM may run, and the order in which each tries disks. They are only read. */
#pragma once

#include "bootshift/base/text.h"

struct loader {
    const char *home; /* "SPI flash", "eMMC" or "the card" */
    char node[40];
    char targets[128]; /* "mmc1 mmc0 nvme usb"; empty if it does not say */
    bool is_on_card;
    bool hands_over_to_petitboot;
};

struct loaders {
    struct loader items[8]; /* in the ROM's order */
    size_t count;
    bool unreadable; /* a chip is there, but reading it needs root */
    bool has_flash;
};

/* Read once: SPI flash is slow. */
const struct loaders *loaders_find(void);
/* Whether a loader is in these bytes. A saved environment outranks the one that is built in. */
bool loader_parse(const struct text *area, struct loader *out);
/* The running distribution's command that writes U-Boot to SPI flash; NULL if it has none. Free it. */
char *loader_install_command(void);
