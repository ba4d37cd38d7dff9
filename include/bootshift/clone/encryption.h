/* What is asked of a clone that encrypts, and what it holds meanwhile. */
#pragma once

#include "bootshift/disk/luks.h"

struct encryption_request {
    enum unlock unlock;       /* --unlock; UNLOCK_UNKNOWN if it was not given */
    bool is_at_console;       /* the owner types on this machine's own keyboard or serial port */
    bool may_write_to_source; /* a key, that is */
    /* Of the board that --board names, where this machine is not it. */
    bool board_has_aes;
    uint64_t board_memory;
};

/* The processor and memory that will open the copy. */
struct cipher_facts {
    bool has_aes, has_adiantum;
    uint64_t memory;
    bool is_this_machine;
};

const char *cipher_for(const struct cipher_facts *facts);
struct derivation derivation_for(const struct cipher_facts *facts);

struct encryption {
    struct derivation derivation;
    struct {
        struct luks_header *items; /* of the copy, each known by its UUID */
        size_t count;
    } headers;
    struct secret *card_key, *data_key; /* random ones, for CARD_KEY_PATH and DATA_KEY_PATH */
};
