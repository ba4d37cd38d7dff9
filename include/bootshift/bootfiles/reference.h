/* The ways to name a partition: reading one, matching it, and writing one. */
#pragma once

#include "bootshift/bootfiles/formats.h"
#include "bootshift/disk/table.h"

enum form {
    FORM_NONE, /* tmpfs, a variable, a network path */
    FORM_PARTUUID,
    FORM_UUID,
    FORM_LABEL,
    FORM_PARTLABEL,
    FORM_DEVICE, /* /dev/mmcblk0p2, /dev/disk/by-id/NAME-part2, 179:2 */
    FORM_MAPPED, /* /dev/mapper/NAME, where that is known to be an encrypted partition of the same disk */
};

struct reference {
    enum form form;
    bool is_path;            /* /dev/disk/by-uuid/X rather than UUID=X */
    char value[264];         /* decoded; for FORM_DEVICE, the disk: "mmcblk0" */
    int number;              /* FORM_DEVICE, FORM_MAPPED: the partition; FORM_PARTUUID: its PARTNROFF */
    struct span whole, tail; /* inside any outer quotes; the value alone, inside its own */
};

struct reference reference_parse(const struct text *text, const struct mention *mention);
/* How many of the table's partitions it matches, and the first of them. Device names match none. */
size_t reference_match(const struct reference *reference, const struct table *table, unsigned *first);

/* PARTUUID, unless the disk's ID is 0: blkid then reports none, and only the kernel itself knows it. */
enum form reference_best_form(const struct partition *partition);
/* "PARTUUID=0a1b2c3d-02", in that form. Free it. */
char *reference_to(const struct partition *partition);
/* Adds the text from *done up to the reference, and then one that names `partition` in `form` instead. */
void reference_rewrite(const struct text *text, const struct mention *mention, enum form form,
                       const struct partition *partition, size_t *done, struct text *out);
