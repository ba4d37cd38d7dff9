/* The network that an initramfs could use. */
#pragma once

#include "bootshift/base/text.h"

/* Appends the interfaces that have a cable plugged in: "eth0". Follows --sysroot. */
void network_list_wired(struct strings *names);
/* The IPv4 address of the first of them that has one, or NULL. Free it. */
char *network_address(const struct strings *names);
