#include "bootshift/bootfiles/uimage.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/bootfiles/scan.h"

#include <string.h>
#include <zlib.h>

enum {
    HEADER_CRC = 4,
    DATA_SIZE = 12,
    DATA_CRC = 24,
    TYPE = 30,
    HEADER_SIZE = 64
};
enum {
    TYPE_SCRIPT = 6
};

bool uimage_is(const struct text *image)
{
    return image->size >= 4 && get_be(image->data, 4) == 0x27051956;
}

bool uimage_is_fit(const struct text *image)
{
    return image->size >= 4 && get_be(image->data, 4) == 0xd00dfeed;
}

static uint64_t checksum(const void *data, size_t size)
{
    return crc32_z(0, data, size);
}

static uint64_t header_checksum(const struct text *image)
{
    char header[HEADER_SIZE];
    memcpy(header, image->data, sizeof(header));
    put_be(header + HEADER_CRC, 4, 0);
    return checksum(header, sizeof(header));
}

int uimage_payload(const struct text *image, struct span *out)
{
    if (!uimage_is(image) || image->size < HEADER_SIZE)
        return refuse("it is not a U-Boot image");
    uint64_t size = get_be(image->data + DATA_SIZE, 4);
    if (size > image->size - HEADER_SIZE)
        return refuse("the U-Boot image is cut short");
    if (get_be(image->data + HEADER_CRC, 4) != header_checksum(image) ||
        get_be(image->data + DATA_CRC, 4) != checksum(image->data + HEADER_SIZE, (size_t)size))
        return refuse("the U-Boot image has a wrong checksum");
    size_t start = HEADER_SIZE, end = HEADER_SIZE + (size_t)size;
    if (image->data[TYPE] != TYPE_SCRIPT) {
        *out = span_between(start, end);
        return 0;
    }
    /* A script follows a list of lengths that ends with a zero. */
    while (start + 4 <= end && get_be(image->data + start, 4))
        start += 4;
    if (start == HEADER_SIZE || start + 4 > end || get_be(image->data + HEADER_SIZE, 4) > end - start - 4)
        return refuse("the U-Boot script's length is wrong");
    *out = (struct span){start + 4, (size_t)get_be(image->data + HEADER_SIZE, 4)};
    return 0;
}

void uimage_seal(struct text *image, size_t data_size)
{
    put_be(image->data + DATA_SIZE, 4, data_size);
    put_be(image->data + DATA_CRC, 4, checksum(image->data + HEADER_SIZE, data_size));
    put_be(image->data + HEADER_CRC, 4, header_checksum(image));
}

int uimage_replace_payload(struct text *image, const struct text *payload)
{
    struct span old;
    TRY(uimage_payload(image, &old));
    struct text result = {0};
    text_add(&result, image->data, old.start);
    text_add(&result, text_string(payload), payload->size);
    text_add(&result, image->data + span_end(old), image->size - span_end(old));
    if (image->data[TYPE] == TYPE_SCRIPT)
        put_be(result.data + HEADER_SIZE, 4, payload->size);
    uimage_seal(&result, (size_t)get_be(image->data + DATA_SIZE, 4) - old.length + payload->size);
    text_free(image);
    *image = result;
    return 0;
}
