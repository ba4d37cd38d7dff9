/* Asking systemd. */
#pragma once

#include "bootshift/base/run.h"

/* Appends the lines that `systemctl ARGUMENTS` prints, without headings or colours. */
int systemctl_ask(const char *const *arguments, struct strings *lines);
/* Appends the names of the services in one of those states: "failed,auto-restart". */
int systemctl_list_services(const char *states, struct strings *names);
