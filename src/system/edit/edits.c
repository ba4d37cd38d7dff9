#include "bootshift/system/edits.h"

#include "bootshift/base/error.h"
#include "bootshift/bootfiles/initramfs.h"

#include <stdlib.h>

struct edit *edits_add(struct edits *edits, enum edit_kind kind, unsigned partition, const char *path,
                       const char *description_format, ...)
{
    struct text description = {0};
    text_add(&description, "", 0);
    TEXT_ADD_ARGUMENTS(&description, description_format);
    struct edit *edit = LIST_APPEND(edits);
    *edit = (struct edit){.kind = kind,
                          .partition = partition,
                          .path = xstrdup(path),
                          .mode = 0644,
                          .description = description.data};
    return edit;
}

static int extend_initramfs(const struct edit *edit, struct volume *volume)
{
    AUTO(text_free) struct text image = {0};
    if (!TRY(volume_read(volume, edit->path, INITRAMFS_LIMIT, &image)))
        return edit->content.size ? fail("the file has gone") : 0;
    if (!TRY(initramfs_extend(&image, edit->tag, &edit->content)))
        return 0;
    return volume_write(volume, edit->path, image.data, image.size, edit->mode);
}

static int apply(const struct edit *edit, struct volumes *volumes)
{
    struct volume *volume;
    if (!TRY(volumes_get(volumes, edit->partition, &volume)))
        return fail("its filesystem cannot be opened");
    const char *content = text_string(&edit->content);
    switch (edit->kind) {
    case EDIT_WRITE:
        return volume_write(volume, edit->path, content, edit->content.size, edit->mode);
    case EDIT_REMOVE:
        return volume_remove(volume, edit->path);
    case EDIT_MAKE_DIRECTORY:
        return volume_make_directory(volume, edit->path);
    case EDIT_MAKE_LINK:
        TRY(volume_remove(volume, edit->path));
        return volume_make_link(volume, edit->path, content);
    case EDIT_RENAME:
        return TRY(volume_kind(volume, edit->path)) == FILE_MISSING
                   ? 0
                   : volume_rename(volume, edit->path, content);
    case EDIT_EXTEND_INITRAMFS:
        return extend_initramfs(edit, volume);
    case EDIT_MOVE_SWAP:
        return volume_move_swap(volume, edit->path, content);
    }
    return fail("unknown kind of edit");
}

int edits_apply(const struct edits *edits, struct volumes *volumes)
{
    FOR_EACH (edit, edits)
        TRY(with_context(apply(edit, volumes), "cannot change %s on partition %u", edit->path,
                         edit->partition));
    return 0;
}

void edits_confine(struct edits *edits, const struct table *table)
{
    struct edits left = {0};
    FOR_EACH (edit, edits)
        if (table_find(table, edit->partition)) {
            *LIST_APPEND(&left) = *edit;
            *edit = (struct edit){0};
        }
    edits_free(edits);
    *edits = left;
}

void edits_free(struct edits *edits)
{
    FOR_EACH (edit, edits) {
        free(edit->path);
        free(edit->description);
        text_free(&edit->content);
    }
    free(edits->items);
    *edits = (struct edits){0};
}
