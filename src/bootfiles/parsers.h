/* The entry points of each format, for formats.c. */
#pragma once

#include "bootshift/bootfiles/findings.h"

void env_assignments(enum format format, const struct text *text, struct assignments *out);
void script_assignments(const struct text *text, struct assignments *out);
void arguments_mentions(const struct text *text, const struct argument_list *list, struct mentions *out);
void cmdline_lists(const struct text *text, struct argument_lists *out);
void extlinux_lists(const struct text *text, struct argument_lists *out);
void bls_lists(const struct text *text, struct argument_lists *out);
void grub_lists(const struct text *text, struct argument_lists *out);
void grub_mentions(const struct text *text, struct mentions *out);
void fstab_mentions(const struct text *text, struct mentions *out);
void crypttab_mentions(const struct text *text, struct mentions *out);
void cloud_init_mentions(const struct text *text, struct mentions *out);
