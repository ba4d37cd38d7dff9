/* Additions to an initramfs. Each can be found from the end, without unpacking what is before it. */
#include "bootfiles/initramfs/additions.h"
#include "bootshift/base/bytes.h"
#include "bootshift/base/decompress.h"
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/bootfiles/scan.h"
#include "bootshift/bootfiles/uimage.h"

#include <lz4.h>
#include <stdlib.h>
#include <string.h>

/* An addition ends with a member of fixed size that holds its tag and its length, and a trailer. */
#define FOOTER_NAME "conf/bootshift-addition"
enum {
    TAG_WIDTH = INITRAMFS_TAG_WIDTH,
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

uint64_t cpio_field(const char *header, size_t offset)
{
    char digits[9] = {0};
    memcpy(digits, header + offset, 8);
    return strtoul(digits, NULL, 16) & UINT32_MAX;
}

/* At least four zeros come before a plain addition. */
static size_t padding_after(size_t size)
{
    return 4 + (4 - size % 4) % 4;
}

static bool is_lz4(const char *data, size_t size)
{
    return size >= 4 && memcmp(data, LZ4_LEGACY_MAGIC, 4) == 0;
}

/* Moves *size back to the addition's start. */
static bool take_last_addition(const char *data, size_t *size, struct additions *out)
{
    AUTO(text_free) struct text model = {0};
    AUTO(text_free) struct text archive = {0};
    make_footer(&model, "", 0);
    size_t content = (size_t)round_up(CPIO_HEADER_SIZE + sizeof(FOOTER_NAME), 4);
    if (*size < model.size || memcmp(data + *size - model.size, model.data, content) != 0)
        return false;
    size_t end = *size - model.size;
    AUTO_FREE char *tag = xstrndup(data + end + content, TAG_WIDTH);
    AUTO_FREE char *digits = xstrndup(data + end + content + TAG_WIDTH, LENGTH_WIDTH);
    uint64_t length;
    if (!parse_number(digits, &length) || length > end)
        return false;
    size_t start = end - (size_t)length, padding = padding_after(start);
    if (is_lz4(data + start, (size_t)length)) {
        if (decompress_to_text(data + start, *size - start, INITRAMFS_LIMIT, &archive) <= 0 ||
            archive.size < model.size)
            return false;
        archive.size -= model.size;
    } else if (padding <= length) {
        text_add(&archive, data + start + padding, (size_t)length - padding);
    } else {
        return false;
    }
    struct addition *addition = LIST_APPEND(out);
    COPY_STRING(addition->tag, trim(tag));
    text_add(&addition->archive, text_string(&archive), archive.size);
    *size = start;
    return true;
}

size_t additions_find(const char *data, size_t size, struct additions *out)
{
    while (out->count < ADDITION_LIMIT && take_last_addition(data, &size, out))
        continue;
    return size;
}

void additions_free(struct additions *additions)
{
    FOR_EACH (addition, additions)
        text_free(&addition->archive);
    free(additions->items);
    *additions = (struct additions){0};
}

size_t initramfs_original_size(const char *data, size_t size)
{
    AUTO(additions_free) struct additions additions = {0};
    return additions_find(data, size, &additions);
}

/* Whether its plain archives, if any, are followed by LZ4 up to the very end. */
static bool ends_in_lz4(const char *data, size_t size)
{
    uint64_t at = 0;
    while (at + CPIO_HEADER_SIZE <= size && (!data[at] || memcmp(data + at, "07070", 5) == 0))
        at += !data[at] ? 1
                        : round_up(CPIO_HEADER_SIZE + cpio_field(data + at, CPIO_NAME_SIZE_FIELD), 4) +
                              round_up(cpio_field(data + at, CPIO_FILE_SIZE_FIELD), 4);
    while (at < size && !data[at])
        at++;
    if (at > size || !is_lz4(data + at, size - (size_t)at))
        return false;
    while (at + 4 <= size && get_le(data + at, 4))
        at += 4 + (is_lz4(data + at, 4) ? 0 : get_le(data + at, 4));
    return at == size;
}

static void add_chunk(struct text *tail, const char *chunk, size_t size)
{
    char length[4];
    put_le(length, 4, size);
    text_add(tail, length, 4);
    text_add(tail, chunk, size);
}

/* As a block of nothing but literals, so that the bytes stay readable at the end of the file. */
static void add_literal_chunk(struct text *tail, const struct text *literals)
{
    AUTO(text_free) struct text block = {0};
    text_add(&block, "\xf0", 1);
    size_t left = literals->size - 15;
    for (; left >= 255; left -= 255)
        text_add(&block, "\xff", 1);
    text_add(&block, &(unsigned char){(unsigned char)left}, 1);
    text_add(&block, literals->data, literals->size);
    add_chunk(tail, block.data, block.size);
}

/* LZ4 has no end mark. Before Linux 5.14, anything but more LZ4 after it made the kernel drop the whole
 * image. */
static void append_lz4(struct text *tail, const char *tag, const struct text *archive)
{
    size_t start = tail->size;
    AUTO_FREE char *chunk = xrealloc(NULL, LZ4_COMPRESSBOUND(LZ4_LEGACY_CHUNK));
    AUTO(text_free) struct text footer = {0};
    AUTO(text_free) struct text model = {0};
    text_add(tail, LZ4_LEGACY_MAGIC, 4);
    for (size_t done = 0; done < archive->size; done += LZ4_LEGACY_CHUNK) {
        int size = (int)min_u64(archive->size - done, LZ4_LEGACY_CHUNK);
        add_chunk(tail, chunk,
                  (size_t)LZ4_compress_default(archive->data + done, chunk, size, LZ4_compressBound(size)));
    }
    make_footer(&footer, tag, 0);
    add_literal_chunk(&model, &footer);
    size_t length = tail->size - start + model.size - footer.size;
    text_free(&footer);
    make_footer(&footer, tag, length);
    add_literal_chunk(tail, &footer);
}

/* `tail` will follow the original. */
static void append(struct text *tail, const struct text *original, const char *tag,
                   const struct text *archive)
{
    if (ends_in_lz4(original->data, original->size)) {
        append_lz4(tail, tag, archive);
        return;
    }
    size_t padding = padding_after(original->size + tail->size);
    AUTO(text_free) struct text footer = {0};
    make_footer(&footer, tag, padding + archive->size);
    text_add(tail, "\0\0\0\0\0\0\0", padding);
    text_add(tail, archive->data, archive->size);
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

    AUTO(additions_free) struct additions found = {0};
    AUTO(text_free) struct text tail = {0};
    size_t size = additions_find(data, payload.length, &found);
    const struct text original = {.data = (char *)data, .size = size};
    for (size_t i = found.count; i--;)
        if (!streq(found.items[i].tag, tag))
            append(&tail, &original, found.items[i].tag, &found.items[i].archive);
    if (archive->size)
        append(&tail, &original, tag, archive);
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
