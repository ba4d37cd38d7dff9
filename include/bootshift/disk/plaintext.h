/*
 * The inside of a LUKS partition as a medium of its own, on which everything works as on a partition that
 * starts at 0. It is the owner's mapping where there is one. Ours is hidden from udev, and the kernel removes
 * it with its last user, even after SIGKILL.
 */
#pragma once

#include "bootshift/disk/luks.h"

/* Refuses where this kernel cannot map that cipher. */
int plaintext_require(const struct luks_header *header);
int plaintext_require_mapper(void);
/* Returns 1 and the mapping that somebody else has made of that partition, or 0. */
int plaintext_find_mapping(const struct medium *medium, uint64_t start, const struct luks *luks, dev_t *out);

/*
 * `start` and `size` are the partition's. The result lasts until medium_drop_layers(), and is set after a
 * failure too, to a medium that fails every read and write.
 */
int plaintext_open(const struct medium *medium, uint64_t start, uint64_t size, const struct luks *luks,
                   bool will_write, const struct medium **out);
/* For a single look: close it with plaintext_close(). */
struct plaintext;
int plaintext_open_once(const struct medium *medium, uint64_t start, uint64_t size, const struct luks *luks,
                        struct plaintext **out);
const struct medium *plaintext_medium(const struct plaintext *plaintext);
void plaintext_close(struct plaintext **plaintext);
