/* bootshift's own mount namespace. Nothing leaves it, and what is unmounted outside is unmounted in it. */
#pragma once

#include "bootshift/probe/place.h"

#define PRIVATE_DIR RUNTIME_DIR "/private" /* in memory, and seen only inside */

int namespace_enter(void);
