/*
 * The volume keys that this process knows, and where it looks for one. A key goes by its header's key_id, so
 * that one found for a disk opens all of its copies.
 */
#pragma once

#include "bootshift/disk/luks.h"

/* In the state directory, and only where that is itself encrypted. */
#define KEPT_KEYS_NAME "keys"
/* On the card's root: what --unlock card opens the drive with. */
#define CARD_KEY_PATH "/etc/bootshift/card.key"

/* In an encrypted root: what opens the partition that --data made. */
#define DATA_KEY_PATH "/etc/cryptsetup-keys.d/bootshift-data.key"

/* Returns 1 and what was typed, or 0 if there is nobody to ask. */
typedef int passphrase_asker(const char *prompt, struct secret **out);

/* `ask` may be NULL. */
void keys_configure(const char *state_dir, passphrase_asker *ask);
/* Adds a file's content to the passphrases that key_obtain() tries. `is_given`: it came from --key-file. */
int keys_offer_file(const char *path, bool is_given);
/* The paths that came from --key-file. */
const struct strings *keys_given_files(void);
/* Refuses where there is neither a file nor somebody to ask, and a file that nobody could type. */
int keys_require_new_passphrase(void);
/* The first --key-file without its line end and byte order mark, or else one that is asked for twice. */
int keys_new_passphrase(bool must_be_typable, struct secret **out);

/* NULL unless it has been found or learnt. */
const struct secret *key_known(const struct luks *luks);
/* Takes it over. */
void key_learn(const struct luks *luks, struct secret **key);
/* Looks in the kernel's keyring and the state directory. Returns whether the key is known now. */
int key_recall(const struct medium *medium, uint64_t start, const struct luks *luks);
/*
 * Goes on to `mapping`, unless that is 0, and to the passphrases at hand. With a `name`, it then asks, and
 * refuses if it gets no key.
 */
int key_obtain(const struct medium *medium, uint64_t start, const struct luks *luks, dev_t mapping,
               const char *name);
/* Leaves a known key in the kernel's memory for later runs, until the next boot. */
int key_hold(const struct luks *luks);
/* Leaves it in the state directory. */
int key_keep(const struct luks *luks);
bool key_is_kept(const struct luks *luks);
const char *keys_directory(void);
