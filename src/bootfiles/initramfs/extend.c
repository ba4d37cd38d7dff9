#include "bootshift/bootfiles/initramfs.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/bootfiles/scan.h"
#include "bootshift/bootfiles/uimage.h"

#include <stdlib.h>
#include <string.h>

/* An addition ends with a member of fixed size that holds its tag and its length, and a trailer. */
#define FOOTER_NAME "conf/bootshift-addition"
enum {
    TAG_WIDTH = 16,
    LENGTH_WIDTH = 12,
    ADDITION_LIMIT = 16
};

static void pad(struct text *text, size_t origin)
{
    text_add(text, "\0\0\0", (4 - (text->size - origin) % 4) % 4);
}

void archive_add(struct text *archive, const char *name, unsigned mode, const void *data, size_t size)
{
    text_format(archive, "070701%08x%08x%016x%08x%08x%08zx%032x%08zx%08x", 0, mode, 0, 1, 0, size, 0,
                strlen(name) + 1, 0);
    text_add(archive, name, strlen(name) + 1);
    pad(archive, 0);
    text_add(archive, data, size);
    pad(archive, 0);
}

static void make_footer(struct text *footer, const char *tag, size_t length)
{
    AUTO_FREE char *content = xformat("%-*.*s%0*zu", TAG_WIDTH, TAG_WIDTH, tag, LENGTH_WIDTH, length);
    archive_add(footer, FOOTER_NAME, 0100644, content, strlen(content));
    archive_add(footer, "TRAILER!!!", 0, "", 0);
}

struct addition {
    char tag[TAG_WIDTH + 1];
    size_t start; /* of its padding */
    struct span archive;
};

/* At least four zeros come first: they end an LZ4 stream, which has no end mark of its own. */
static size_t padding_after(size_t size)
{
    return 4 + (4 - size % 4) % 4;
}

static bool last_addition(const char *data, size_t size, struct addition *out)
{
    AUTO(text_free) struct text model = {0};
    make_footer(&model, "", 0);
    size_t content = (size_t)round_up(110 + sizeof(FOOTER_NAME), 4);
    if (size < model.size || memcmp(data + size - model.size, model.data, content) != 0)
        return false;
    size_t end = size - model.size;
    AUTO_FREE char *tag = xstrndup(data + end + content, TAG_WIDTH);
    AUTO_FREE char *digits = xstrndup(data + end + content + TAG_WIDTH, LENGTH_WIDTH);
    uint64_t length;
    if (!parse_number(digits, &length) || length > end)
        return false;
    COPY_STRING(out->tag, trim(tag));
    out->start = end - (size_t)length;
    if (padding_after(out->start) > length)
        return false;
    out->archive = span_between(out->start + padding_after(out->start), end);
    return true;
}

size_t initramfs_original_size(const char *data, size_t size)
{
    struct addition addition;
    for (unsigned i = 0; i < ADDITION_LIMIT && last_addition(data, size, &addition); i++)
        size = addition.start;
    return size;
}

/* `tail` will follow `before` bytes of initramfs. */
static void append(struct text *tail, size_t before, const char *tag, const char *archive, size_t size)
{
    size_t padding = padding_after(before + tail->size);
    AUTO(text_free) struct text footer = {0};
    make_footer(&footer, tag, padding + size);
    text_add(tail, "\0\0\0\0\0\0\0", padding);
    text_add(tail, archive, size);
    text_add(tail, footer.data, footer.size);
}

int initramfs_extend(struct text *image, const char *tag, const struct text *archive)
{
    struct span payload = {0, image->size};
    bool is_wrapped = uimage_is(image);
    if (is_wrapped)
        TRY(uimage_payload(image, &payload));
    if (is_wrapped && payload.start != 64)
        return refuse("the U-Boot image is not a ramdisk");
    const char *data = text_string(image) + payload.start;

    struct addition found[ADDITION_LIMIT];
    size_t count = 0, size = payload.length;
    while (count < ADDITION_LIMIT && last_addition(data, size, &found[count]))
        size = found[count++].start;
    AUTO(text_free) struct text tail = {0};
    while (count--)
        if (!streq(found[count].tag, tag))
            append(&tail, size, found[count].tag, data + found[count].archive.start,
                   found[count].archive.length);
    if (archive->size)
        append(&tail, size, tag, archive->data, archive->size);
    if (tail.size == payload.length - size && memcmp(text_string(&tail), data + size, tail.size) == 0)
        return 0;

    size_t data_size = size + tail.size;
    text_add(&tail, data + payload.length, image->size - span_end(payload));
    image->size = payload.start + size;
    text_add(image, tail.data, tail.size);
    if (is_wrapped)
        uimage_seal(image, data_size);
    return 1;
}
