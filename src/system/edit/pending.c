/* Changing a file that an edit in the list may be changing already. */
#include "bootshift/base/error.h"
#include "bootshift/bootfiles/uimage.h"
#include "system/details.h"

#include <stdlib.h>

static struct edit *find_write(const struct edits *edits, unsigned partition, const char *path)
{
    struct edit *last = NULL;
    FOR_EACH (edit, edits)
        if (edit->kind == EDIT_WRITE && edit->partition == partition && streq(edit->path, path))
            last = edit;
    return last;
}

int file_pending_text(const struct chain_file *file, const struct edits *edits, struct text *out)
{
    const struct edit *edit = find_write(edits, file->partition, file->path);
    const struct text *text = edit ? &edit->content : &file->text;
    struct span span = {0, text->size};
    if (edit && file->image.size)
        TRY(uimage_payload(text, &span));
    text_add(out, text_string(text) + span.start, span.length);
    return 0;
}

int file_edit_further(const struct chain_file *file, const struct text *text, const char *description,
                      struct edits *edits)
{
    struct edit *edit = find_write(edits, file->partition, file->path);
    AUTO(text_free) struct text before = {0};
    TRY(file_pending_text(file, edits, &before));
    if (!edit || text_equal(&before, text))
        return edit ? 0 : file_edit(file, text, description, edits);
    AUTO_FREE char *earlier = edit->description;
    edit->description =
        ends_with(earlier, description) ? xstrdup(earlier) : xformat("%s; %s", earlier, description);
    if (file->image.size)
        return uimage_replace_payload(&edit->content, text);
    edit->content.size = 0;
    text_add(&edit->content, text_string(text), text->size);
    return 0;
}

int system_file_load(const struct boot_chain *chain, const char *path, enum format format,
                     struct chain_file *out)
{
    *out = (struct chain_file){.format = format, .purpose = PURPOSE_SYSTEM};
    TRY(system_locate(chain, path, &out->partition, &out->path));
    return system_read(chain, path, BOOT_FILE_LIMIT, &out->text);
}

void system_file_free(struct chain_file *file)
{
    free(file->path);
    text_free(&file->text);
}
