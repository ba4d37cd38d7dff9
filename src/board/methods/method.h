/* What a boot method provides. For src/board only: everything else goes through firmware.h. */
#pragma once

#include "bootshift/board/firmware.h"
#include "bootshift/probe/link.h"

struct staged_file {
    const char *name;
    struct text content;
};

struct firmware_change {
    bool reveals_drive;
    const struct boot_method *method;
    char *summary; /* NULL: there is nothing to apply */
    struct strings by_hand;
    json_object *undo;
    struct staged_file files[3]; /* in the order of writing; the last one sets the update off */
    size_t file_count;
    char channel[16]; /* a release channel to move to */
};

enum reach {
    REACHES,
    REACH_UNSEEN, /* nothing here shows that it can, but the owner may know better */
    CANNOT_REACH,
};

/* Any member but the first three may be NULL. */
struct boot_method {
    const char *name;
    void (*read)(const struct board *board, struct volume *boot, struct firmware_state *out);
    /* Asked only about the profile's full_buses. Adds the reason, as a clause, to `why`. */
    enum reach (*reaches)(const struct board *board, const struct boot_target *target, struct text *why);
    /* Better than the profile's advice on getting a loader, or NULL. */
    char *(*help)(const struct board *board);
    enum preference (*preference)(const struct board *board, const struct drive *target);
    char *(*capture)(struct text *content);
    void (*check_target)(const struct board *board, const struct drive *target, enum boot_mode mode,
                         struct volume *boot, struct notes *notes);
    int (*prepare)(const struct board *board, const struct drive *target, struct volume *boot,
                   struct firmware_change *change);
    int (*prepare_order)(const struct board *board, const char *order, bool update, struct volume *boot,
                         struct firmware_change *change);
    int (*apply)(const struct firmware_change *change, struct volume *boot);
    int (*restore)(const struct board *board, json_object *undo, struct volume *boot, struct notes *notes);
    int (*tidy)(struct volume *boot);
    unsigned (*one_shots)(const struct board *board);
    int (*arm)(const struct board *board, enum one_shot kind, const struct drive *target, bool armed);
};

extern const struct boot_method method_card, method_u_boot, method_rpi_rom, method_rpi_eeprom;

const struct boot_method *method_find(const char *name); /* NULL if there is none */

/* In place of a method's reaches(), for a target that is eMMC. */
enum reach emmc_reaches(const struct board *board, const struct drive *emmc, struct text *why);
