#include "migration/effects/undo.h"

#include "bootshift/bootfiles/formats.h"
#include "bootshift/bootfiles/initramfs.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/system/fallback.h"
#include "migration/record/store.h"

static json_object *list_of(const struct pair *pair, enum side side)
{
    return side == SIDE_CARD ? pair->facts.record.card_undo : pair->facts.record.trial_undo;
}

static struct system_disk *disk_of(struct pair *pair, enum side side)
{
    return side == SIDE_CARD ? pair_loader(pair) : &pair->facts.disks[side];
}

static enum undo_part part_of(json_object *entry)
{
    const char *path = json_get_string(entry, "path"), *addition = json_get_string(entry, "addition");
    if (addition)
        return streq(addition, FALLBACK_TAG) ? PART_FALLBACK : PART_DRIVERS;
    return streq(path, "/" TRIAL_CONFIG) || streq(path, "/" TRIAL_CMDLINE) ? PART_TRYBOOT : PART_REDIRECTION;
}

static bool is_about(json_object *entry, const struct edit *edit)
{
    const char *addition = json_get_string(entry, "addition");
    return json_get_number(entry, "partition") == edit->partition &&
           streq(json_get_string(entry, "path"), edit->path) &&
           (edit->kind == EDIT_EXTEND_INITRAMFS ? streq(addition, edit->tag) : !addition);
}

static bool left_content(json_object *entry, const struct text *content)
{
    AUTO(text_free) struct text after = {0};
    return json_get_bytes(entry, "after", &after) && text_equal(&after, content);
}

static int remember(json_object *undo, const struct edit *edit, struct volumes *volumes)
{
    AUTO(text_free) struct text before = {0};
    struct volume *volume;
    bool is_addition = edit->kind == EDIT_EXTEND_INITRAMFS;
    if ((!is_addition && edit->kind != EDIT_WRITE) || !TRY(volumes_get(volumes, edit->partition, &volume)))
        return fail("the change to %s could not be undone", edit->path);
    bool is_there = !is_addition && TRY(volume_read(volume, edit->path, BOOT_FILE_LIMIT, &before));
    /* Entries that no longer lead back from the present file would only pile up over the years. */
    for (size_t i = json_length(undo); i--;) {
        json_object *entry = json_object_array_get_idx(undo, i);
        if (!is_about(entry, edit))
            continue;
        if (is_addition || (!is_there && left_content(entry, &edit->content)))
            return 0;
        if (is_there && left_content(entry, &before))
            break;
        json_object_array_del_idx(undo, i, 1);
    }
    if (is_there && text_equal(&before, &edit->content))
        return 0;
    json_object *entry = json_set_object(undo, NULL);
    json_set_number(entry, "partition", edit->partition);
    json_set_string(entry, "path", edit->path);
    if (is_addition)
        json_set_string(entry, "addition", edit->tag);
    if (is_there && TRY(volume_mode_for_copy(volume, edit->path)) != 0644)
        json_set_bool(entry, "private", true);
    if (is_there)
        json_set_bytes(entry, "before", text_string(&before), before.size);
    if (!is_addition)
        json_set_bytes(entry, "after", text_string(&edit->content), edit->content.size);
    return 0;
}

int undo_edit(struct pair *pair, enum side side, const struct edits *edits)
{
    struct volumes *volumes = disk_of(pair, side)->volumes;
    if (!edits->count)
        return 0;
    FOR_EACH (edit, edits) {
        AUTO_FREE char *place = xformat("%u %s", edit->partition, edit->path);
        TRY(remember(list_of(pair, side), edit, volumes));
        if (disk_of(pair, side) == &pair->facts.disks[SIDE_CARD] &&
            !strings_contain(&pair->facts.record.card_edited, place))
            strings_add(&pair->facts.record.card_edited, place);
    }
    TRY(store_record(pair, side));
    pair->outcome.has_unsaved[other_side(side)] = true;
    return edits_apply(edits, volumes);
}

bool undo_has(const struct pair *pair, enum side side, enum undo_part parts)
{
    json_object *undo = list_of(pair, side);
    for (size_t i = 0; i < json_length(undo); i++)
        if (part_of(json_object_array_get_idx(undo, i)) & parts)
            return true;
    return false;
}

/* FAT cannot replace a file in one step. Only a loader that is left without a root shows such a crash. */
static bool was_lost_in_a_crash(const struct system_disk *disk, unsigned number)
{
    const struct partition *partition = table_find(disk->table, number);
    return partition && filesystem_kind(partition->fs.type)->holds_plain_files &&
           !chain_loader_names_root(&disk->chain);
}

static int add_reversal(json_object *entry, const struct system_disk *disk, struct edits *edits)
{
    unsigned partition = (unsigned)json_get_number(entry, "partition");
    const char *path = json_get_string(entry, "path"), *addition = json_get_string(entry, "addition");
    AUTO(text_free) struct text now = {0};
    struct volume *volume;
    if (!path || !TRY(volumes_get(disk->volumes, partition, &volume)))
        return fail("the record names a file on partition %u, which cannot be opened", partition);
    if (addition) {
        edits_add(edits, EDIT_EXTEND_INITRAMFS, partition, path, "restore")->tag = addition;
        return 0;
    }
    if (TRY(volume_read(volume, path, BOOT_FILE_LIMIT, &now)) ? !left_content(entry, &now)
                                                              : !was_lost_in_a_crash(disk, partition))
        return 0;
    struct edit *edit = edits_add(edits, EDIT_WRITE, partition, path, "restore");
    if (!json_get(entry, "before", json_type_string))
        edit->kind = EDIT_REMOVE;
    else if (!json_get_bytes(entry, "before", &edit->content))
        return fail("the record of %s is damaged", path);
    return 0;
}

int undo_revert(struct pair *pair, enum side side, enum undo_part parts)
{
    json_object *undo = list_of(pair, side);
    const struct system_disk *disk = disk_of(pair, side);
    for (size_t i = json_length(undo); i--;) {
        json_object *entry = json_object_array_get_idx(undo, i);
        AUTO(edits_free) struct edits edits = {0};
        if (!(part_of(entry) & parts))
            continue;
        TRY(add_reversal(entry, disk, &edits));
        TRY(edits_apply(&edits, disk->volumes));
        json_object_array_del_idx(undo, i, 1);
        pair->outcome.has_unsaved[SIDE_CARD] = pair->outcome.has_unsaved[SIDE_DRIVE] = true;
    }
    return 0;
}

void undo_describe(const struct pair *pair, enum side side, enum undo_part parts, struct strings *lines)
{
    json_object *undo = list_of(pair, side);
    for (size_t i = 0; i < json_length(undo); i++) {
        json_object *entry = json_object_array_get_idx(undo, i);
        const char *path = json_get_string(entry, "path");
        AUTO_FREE char *line = xformat("Restore %s on partition %u of the %s.", path ? path : "a file",
                                       (unsigned)json_get_number(entry, "partition"), side_title(side));
        if (part_of(entry) & parts && !strings_contain(lines, line))
            strings_add(lines, line);
    }
}

void undo_list_paths(const struct pair *pair, enum side side, unsigned partition, struct strings *paths)
{
    json_object *undo = list_of(pair, side);
    for (size_t i = 0; i < json_length(undo); i++) {
        json_object *entry = json_object_array_get_idx(undo, i);
        if (json_get_number(entry, "partition") == partition && json_get_string(entry, "path"))
            strings_add(paths, json_get_string(entry, "path"));
    }
}

static bool is_made(const struct edit *edit, struct volumes *volumes)
{
    AUTO(text_free) struct text now = {0};
    struct volume *volume;
    int found = volumes_get(volumes, edit->partition, &volume) > 0
                    ? volume_read(volume, edit->path, INITRAMFS_LIMIT, &now)
                    : -1;
    if (found <= 0)
        return found == 0 && edit->kind == EDIT_EXTEND_INITRAMFS && !edit->content.size;
    return edit->kind == EDIT_EXTEND_INITRAMFS ? initramfs_extend(&now, edit->tag, &edit->content) == 0
                                               : edit->kind == EDIT_WRITE && text_equal(&now, &edit->content);
}

bool edits_are_made(const struct edits *edits, struct volumes *volumes)
{
    FOR_EACH (edit, edits)
        if (!is_made(edit, volumes))
            return false;
    return true;
}
