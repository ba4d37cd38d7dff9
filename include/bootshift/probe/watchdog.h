/* The board's hardware watchdog. It is never opened, since that would start it. */
#pragma once

/* How long it may go unfed before it resets the board; 0 if no program has started one. */
double watchdog_timeout_seconds(void);
