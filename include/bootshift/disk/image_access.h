/* Who may read an image. It holds a system's passwords and keys, so only root decides that. */
#pragma once

#include "bootshift/disk/medium.h"

/*
 * Whether the image's owner and mode are root's choice. In a directory that another user can write, that
 * user may have put the file there to be filled.
 */
bool image_access_is_trusted(const struct medium *image);
/* Marks a file as made by root, so that an owner and mode that it gets later are trusted. */
void image_access_mark(int fd);
/* Makes an image that is not trusted root's alone. Returns 1 if it did; refuses one that is open elsewhere.
 */
int image_access_secure(const struct medium *image);
