/* The calls of firmware.h, each passed on to the board's boot method. */
#include "board/methods/method.h"
#include "bootshift/base/error.h"
#include "bootshift/probe/machine.h"

#include <stdlib.h>

const struct boot_method *method_find(const char *name)
{
    static const struct boot_method *const methods[] = {&method_card, &method_u_boot, &method_rpi_rom,
                                                        &method_rpi_eeprom, NULL};
    for (size_t i = 0; methods[i]; i++)
        if (streq(methods[i]->name, name))
            return methods[i];
    return NULL;
}

static const struct boot_method *method_of(const struct board *board)
{
    return method_find(board->profile.method);
}

void firmware_read(const struct board *board, struct volume *boot, struct firmware_state *out)
{
    *out = (struct firmware_state){0};
    if (board->is_this_machine)
        method_of(board)->read(board, boot, out);
}

char *firmware_capture(const struct board *board, struct text *content)
{
    return board->is_this_machine && method_of(board)->capture ? method_of(board)->capture(content) : NULL;
}

static struct firmware_change *change_new(const struct board *board)
{
    struct firmware_change *change = xalloc(sizeof(*change));
    change->method = method_of(board);
    change->undo = json_object_new_object();
    json_set_string(change->undo, "method", change->method->name);
    return change;
}

static int hand_over(struct firmware_change **change, struct firmware_change **out)
{
    *out = *change;
    *change = NULL;
    return 0;
}

int firmware_prepare(const struct board *board, const struct drive *target, enum boot_mode mode,
                     struct volume *boot, struct firmware_change **out)
{
    AUTO(firmware_change_free) struct firmware_change *change = change_new(board);
    if (mode != BOOT_MODE_ROOT_ONLY && change->method->prepare)
        TRY(change->method->prepare(board, target, boot, change));
    return hand_over(&change, out);
}

int firmware_prepare_order(const struct board *board, const char *order, bool update_firmware,
                           struct volume *boot, struct firmware_change **out)
{
    AUTO(firmware_change_free) struct firmware_change *change = change_new(board);
    if (!board->is_this_machine)
        return with_remedy(refuse("this machine is not a %s", board->profile.name), "Run this on the board.");
    if (!change->method->prepare_order)
        return with_remedy(refuse("the %s has no boot order or firmware that bootshift can change",
                                  board->is_generic ? "generic profile" : board->profile.name),
                           "%s", board->profile.loader_help);
    TRY(change->method->prepare_order(board, order, update_firmware, boot, change));
    return hand_over(&change, out);
}

void firmware_change_free(struct firmware_change **change)
{
    if (!*change)
        return;
    for (size_t i = 0; i < COUNT_OF((*change)->files); i++)
        text_free(&(*change)->files[i].content);
    strings_free(&(*change)->by_hand);
    json_release(&(*change)->undo);
    free((*change)->summary);
    free(*change);
    *change = NULL;
}

bool firmware_change_is_empty(const struct firmware_change *change)
{
    return !change->summary;
}

bool firmware_change_reveals_drive(const struct firmware_change *change)
{
    return change && change->reveals_drive;
}

const char *firmware_change_summary(const struct firmware_change *change)
{
    return change->summary;
}

const struct strings *firmware_change_by_hand(const struct firmware_change *change)
{
    return &change->by_hand;
}

json_object *firmware_change_undo(const struct firmware_change *change)
{
    return json_object_get(change->undo);
}

int firmware_apply(const struct firmware_change *change, struct volume *boot)
{
    return change->summary ? change->method->apply(change, boot) : 0;
}

int firmware_restore(const struct board *board, json_object *undo, struct volume *boot, struct notes *notes)
{
    const struct boot_method *method = method_find(json_get_string(undo, "method"));
    return method && method->restore ? method->restore(board, undo, boot, notes) : 1;
}

int firmware_tidy(const struct board *board, struct volume *boot)
{
    return board->is_this_machine && boot && method_of(board)->tidy ? method_of(board)->tidy(boot) : 0;
}

unsigned firmware_one_shots(const struct board *board)
{
    const struct boot_method *method = method_of(board);
    return board->is_this_machine && method->one_shots ? method->one_shots(board) : 0;
}

static int set_armed(const struct board *board, enum one_shot kind, const struct drive *target, bool armed)
{
    if (!(firmware_one_shots(board) & kind))
        return armed ? fail("this firmware and kernel offer no such one-shot boot") : 0;
    writing_begins();
    return method_of(board)->arm(board, kind, target ? target : &(struct drive){0}, armed);
}

int firmware_arm(const struct board *board, enum one_shot kind, const struct drive *target)
{
    return set_armed(board, kind, target, true);
}

int firmware_disarm(const struct board *board, enum one_shot kind)
{
    return set_armed(board, kind, NULL, false);
}

enum preference firmware_preference(const struct board *board, const struct drive *target)
{
    const struct boot_method *method = method_of(board);
    if (board->is_generic)
        return PREFERS_UNKNOWN;
    return method->preference ? method->preference(board, target) : PREFERS_CARD;
}
