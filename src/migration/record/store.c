#include "migration/record/store.h"

#include "bootshift/base/file.h"
#include "bootshift/migration/explain.h"
#include "bootshift/migration/running.h"
#include "migration/appliance.h"

#include <errno.h>
#include <sys/stat.h>

/* NULL on a card that has been rolled back, which is an ordinary card again. */
static const char *role_of(const struct state *state, enum side side)
{
    enum phase phase = state_phase(state);
    if (side == SIDE_DRIVE)
        return phase == PHASE_DRIVE ? ROLE_CURRENT : phase == PHASE_TRIAL ? "trial\n" : "old\n";
    if (phase == PHASE_CARD)
        return state->goal == GOAL_ROLLED_BACK ? NULL : ROLE_CURRENT;
    return phase == PHASE_DRIVE ? "old\n" : "leaving\n";
}

/* Its undo lists hold the text of boot files, so it is as private as the most private of those. */
static mode_t mode_of(const struct record *record)
{
    json_object *const lists[] = {record->card_undo, record->trial_undo};
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        for (size_t i = 0; i < json_length(lists[list]); i++)
            if (json_get_bool(json_object_array_get_idx(lists[list], i), "private"))
                return 0600;
    return 0644;
}

static int write_record(const struct system_disk *disk, const char *document, mode_t mode)
{
    AUTO(edits_free) struct edits edits = {0};
    AUTO_FREE char *real = NULL;
    if (mode == 0644 || system_disk_holds(disk, RECORD_PATH, document))
        return system_disk_change(disk, EDIT_WRITE, RECORD_PATH, document);
    TRY(system_disk_real_path(disk, RECORD_PATH, &real));
    if (chmod(real, mode) < 0 && errno != ENOENT)
        return fail_errno("cannot make " RECORD_PATH " private");
    TRY(system_edit(&disk->chain, EDIT_WRITE, RECORD_PATH, document, "", &edits));
    edits.items[0].mode = mode;
    return edits_apply(&edits, disk->volumes);
}

int store_write(const struct system_disk *disk, const struct record *record, enum side side)
{
    AUTO(text_free) struct text document = {0};
    AUTO(text_free) struct text words = {0};
    AUTO(text_free) struct text message = {0};
    const char *role = role_of(&record->state, side);
    record_print(record, side, &document);
    if (disk->appliance_partition)
        return appliance_write_record(disk, &document);
    bool is_news = explain_record(record, side, &words) || side == SIDE_DRIVE;
    text_add_string(&message, "bootshift: ");
    text_add_printable(&message, text_string(&words));
    text_add_string(&message, "\n");
    TRY(write_record(disk, document.data, mode_of(record)));
    TRY(system_disk_change(disk, role ? EDIT_WRITE : EDIT_REMOVE, ROLE_PATH, role));
    TRY(system_disk_change(disk, is_news ? EDIT_WRITE : EDIT_REMOVE, MESSAGE_PATH, message.data));
    if (record->falls_back_to_ssh && side == SIDE_CARD && state_phase(&record->state) == PHASE_DRIVE)
        TRY(system_disk_change(disk, EDIT_WRITE, SSH_ONLY_PATH, data_file("ssh-only.sh")));
    else if (system_has(&disk->chain, SSH_ONLY_PATH))
        TRY(system_disk_change(disk, EDIT_REMOVE, SSH_ONLY_PATH, NULL));
    return room_reserve(&disk->chain, record->state.behind && state_destination(&record->state) == side);
}

static int store_in_state_dir(const struct pair *pair, const struct record *record)
{
    AUTO_FREE char *path = state_dir_record_path(pair->request.settings);
    AUTO(text_free) struct text text = {0};
    if (!path)
        return 0;
    record_print(record, SIDE_NEITHER, &text);
    TRY(directory_make(pair->request.settings->state_dir, 0755));
    return file_replace(path, text.data, text.size, mode_of(record));
}

int store_record(struct pair *pair, enum side side)
{
    struct record record = pair->facts.record;
    record.state = pair->facts.world.disks[side].copy;
    TRY(store_write(&pair->facts.disks[side], &record, side));
    pair->outcome.has_unsaved[side] = false;
    /* The disks' copies are the ones that count. */
    if (store_in_state_dir(pair, &record) < 0)
        note_add(pair->request.notes, NOTE_WARNING, "bad-record",
                 "The record in --state-dir is out of date: %s.", error_last()->cause);
    return 0;
}
