/* U-Boot's legacy image: a 64-byte header with two checksums, around boot.scr or uInitrd. */
#pragma once

#include "bootshift/bootfiles/formats.h"

bool uimage_is(const struct text *image);
/* Where the script or the ramdisk lies. Refuses a short or damaged image. */
int uimage_payload(const struct text *image, struct span *out);
/* Changes only the payload, the sizes and the checksums. */
int uimage_replace_payload(struct text *image, const struct text *payload);
/* After the payload has grown or shrunk in place, at the image's end: corrects sizes and checksums. */
void uimage_seal(struct text *image, size_t data_size);
/* The newer, device-tree-shaped container, which bootshift cannot rewrite. */
bool uimage_is_fit(const struct text *image);
