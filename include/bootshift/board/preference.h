/* Which of a card and a drive the firmware starts. */
#pragma once

enum preference {
    PREFERS_BY_ORDER, /* the order decides, and firmware_apply() sets it */
    PREFERS_CARD,     /* a bootable card wins: its boot files must name the drive, or it must come out */
    PREFERS_DRIVE,    /* a bootable drive wins whatever is set: rollback must hide its boot files */
    PREFERS_UNKNOWN,  /* be ready for either of the last two */
};
