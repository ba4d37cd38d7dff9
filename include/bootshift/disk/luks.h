/* LUKS headers: what one says without its key, and making or changing one in memory, through cryptsetup. */
#pragma once

#include "bootshift/base/secret.h"
#include "bootshift/disk/medium.h"

#define LUKS_TYPE "crypto_LUKS" /* as libblkid names it */
#define LUKS_NEW_HEADER_SIZE (UINT64_C(16) << 20)
#define LUKS_AES "aes-xts-plain64"
#define LUKS_ADIANTUM "xchacha12,aes-adiantum-plain64"

/* How a root that bootshift has encrypted gets its key at boot. Its header says so, as its subsystem. */
enum unlock {
    UNLOCK_UNKNOWN,
    UNLOCK_CONSOLE,
    UNLOCK_SSH,
    UNLOCK_CARD,
};

const char *unlock_name(enum unlock unlock); /* "console", "ssh", "card"; NULL for the first */
enum unlock unlock_parse(const char *name);

/* {0} for a partition that is not LUKS. */
struct luks {
    char uuid[40], label[48];
    char key_id[20]; /* the same in all headers that are copies of each other; empty for one to be made */
    char cipher[64];
    uint64_t header_size; /* where the data starts */
    uint64_t used_size;   /* of the header: up to the end of its last key slot */
    uint32_t sector_size;
    enum unlock unlock;
    const char *obstacle; /* why bootshift cannot open it with any key, to follow "it"; or NULL */
    bool is_open;         /* the partition's filesystem is the one inside */
};

/* Of a partition in which libblkid has found LUKS. */
int luks_read(const struct medium *medium, uint64_t start, uint64_t size, struct luks *out);

/* A header as a file in memory. Its key slots are as safe there as on a disk. */
struct luks_header {
    struct medium file;
    struct luks luks;
};

#define LUKS_HEADER_CLOSED ((struct luks_header){.file = MEDIUM_CLOSED})

int luks_require_program(void);
int luks_header_load(const struct medium *medium, uint64_t start, const struct luks *luks,
                     struct luks_header *out);
void luks_header_close(struct luks_header *header);

/* What opening a key slot may cost the board. */
struct derivation {
    uint64_t memory;
    unsigned milliseconds; /* on this machine */
};

/* With the UUID, cipher, sector size and way of unlocking that `wanted` has. Its volume key is `*key`,
 * or a new one if that is NULL. */
int luks_header_make(const struct luks *wanted, const struct derivation *derivation,
                     const struct secret *passphrase, struct luks_header *out, struct secret **key);
/* A slot that opens at once, for a key that is random. */
int luks_header_add_random_key(struct luks_header *header, const struct secret *key,
                               const struct secret *random_key);
/* Gives it the UUID and the label of `wanted`. */
int luks_header_rename(struct luks_header *header, const struct luks *wanted);
/* Returns 1 and the volume key, or 0 if no slot takes that passphrase. */
int luks_header_unlock(const struct luks_header *header, const struct secret *passphrase,
                       struct secret **key);
/* Returns whether that is its volume key. */
int luks_header_has_key(const struct luks_header *header, const struct secret *key);
