#include "migration/undo.h"

#include "bootshift/base/error.h"
#include "bootshift/bootfiles/formats.h"
#include "bootshift/system/fallback.h"

int undo_remember(json_object *undo, const struct edits *edits, struct volumes *volumes)
{
    FOR_EACH (edit, edits) {
        json_object *entry = json_set_object(undo, NULL);
        json_set_number(entry, "partition", edit->partition);
        json_set_string(entry, "path", edit->path);
        if (edit->kind == EDIT_EXTEND_INITRAMFS) {
            json_set_string(entry, "addition", edit->tag);
            continue;
        }
        struct volume *volume;
        AUTO(text_free) struct text before = {0};
        if (edit->kind != EDIT_WRITE || !TRY(volumes_get(volumes, edit->partition, &volume)))
            return fail("the change to %s could not be undone", edit->path);
        if (TRY(volume_read(volume, edit->path, BOOT_FILE_LIMIT, &before)))
            json_set_bytes(entry, "before", before.data, before.size);
        json_set_bytes(entry, "after", text_string(&edit->content), edit->content.size);
    }
    return 0;
}

static int add_reversal(json_object *entry, struct volumes *volumes, struct edits *edits)
{
    unsigned partition = (unsigned)json_get_number(entry, "partition");
    const char *path = json_get_string(entry, "path"), *addition = json_get_string(entry, "addition");
    struct volume *volume;
    if (!path || !TRY(volumes_get(volumes, partition, &volume)))
        return fail("the record names a file on partition %u, which cannot be opened", partition);
    if (addition) {
        edits_add(edits, EDIT_EXTEND_INITRAMFS, partition, path, "restore")->tag = addition;
        return 0;
    }
    AUTO(text_free) struct text now = {0};
    AUTO(text_free) struct text after = {0};
    if (!json_get_bytes(entry, "after", &after))
        return fail("the record of %s is damaged", path);
    /* FAT cannot replace a file in one step, so a crash may have left none. */
    bool is_there = TRY(volume_read(volume, path, BOOT_FILE_LIMIT, &now));
    if (is_there && !text_equal(&now, &after))
        return 0;
    struct edit *edit = edits_add(edits, EDIT_WRITE, partition, path, "restore");
    if (!json_get(entry, "before", json_type_string))
        edit->kind = EDIT_REMOVE;
    else if (!json_get_bytes(entry, "before", &edit->content))
        return fail("the record of %s is damaged", path);
    return 0;
}

enum part {
    PART_FALLBACK = 1,
    PART_OTHER_ADDITION = 2,
    PART_TRYBOOT = 4,
    PART_REDIRECTION = 8,
    PART_ALL = 15,
};

static enum part part_of(json_object *entry)
{
    const char *path = json_get_string(entry, "path"), *addition = json_get_string(entry, "addition");
    if (addition)
        return streq(addition, FALLBACK_TAG) ? PART_FALLBACK : PART_OTHER_ADDITION;
    return streq(path, "/" TRIAL_CONFIG) || streq(path, "/" TRIAL_CMDLINE) ? PART_TRYBOOT : PART_REDIRECTION;
}

static int revert(json_object *undo, enum part wanted, bool forgets, struct volumes *volumes)
{
    for (size_t i = json_length(undo); i--;) {
        json_object *entry = json_object_array_get_idx(undo, i);
        AUTO(edits_free) struct edits edits = {0};
        if (!(part_of(entry) & wanted))
            continue;
        TRY(add_reversal(entry, volumes, &edits));
        TRY(edits_apply(&edits, volumes));
        if (forgets)
            json_object_array_del_idx(undo, i, 1);
    }
    return 0;
}

int undo_revert(json_object *undo, struct volumes *volumes)
{
    return revert(undo, PART_ALL, false, volumes);
}

int undo_revert_fallback(json_object *undo, struct volumes *volumes)
{
    return revert(undo, PART_FALLBACK, false, volumes);
}

int undo_revert_tryboot(json_object *undo, struct volumes *volumes)
{
    return revert(undo, PART_TRYBOOT, true, volumes);
}

int undo_revert_redirection(json_object *undo, struct volumes *volumes)
{
    return revert(undo, PART_REDIRECTION, true, volumes);
}
