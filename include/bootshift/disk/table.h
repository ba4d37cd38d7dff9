/* Partition tables as plain data, and reading them. All offsets and sizes are in bytes. */
#pragma once

#include "bootshift/base/notes.h"
#include "bootshift/disk/luks.h"
#include "bootshift/disk/medium.h"

#define PARTITION_LIMIT 128
#define LEGACY_BOOT_ATTRIBUTE 4

enum table_kind {
    TABLE_NONE,
    TABLE_MBR,
    TABLE_GPT,
};

/* As libblkid names them. Empty strings where there is none. */
struct fs_identity {
    char type[32];
    char uuid[48];
    char label[260];
};

struct partition {
    unsigned number; /* from 1, as the kernel counts; logical partitions from 5 */
    uint64_t start;
    uint64_t size;
    char type[40];     /* "0c" or a GUID, lower case */
    char partuuid[40]; /* "1234abcd-02" or a GUID, lower case */
    char name[112];    /* PARTLABEL */
    bool bootable;     /* MBR's flag, or GPT's legacy-boot attribute */
    bool extended;     /* the container of the logical partitions */
    uint64_t attributes;
    struct fs_identity fs; /* that inside, where `luks` is open */
    struct luks luks;
};

/* What comes before its filesystem, and what is left for that. */
uint64_t partition_header_size(const struct partition *partition);
uint64_t partition_content_size(const struct partition *partition);
/* Sets `fs`. With `looks_inside`, LUKS counts as open where somebody has opened it or its key is at hand. */
int partition_identify(const struct medium *medium, struct partition *partition, bool looks_inside);
/* Gets the key of a LUKS partition, as key_obtain() does, and identifies it again. */
int partition_unlock(const struct medium *medium, struct partition *partition, bool may_ask);

struct table {
    enum table_kind kind;
    char id[40]; /* "1234abcd" or a GUID, lower case */
    uint64_t disk_size;
    uint32_t sector_size;
    uint64_t gpt_first_usable;
    uint64_t gpt_entries_start;
    uint32_t gpt_entry_count;
    bool hybrid; /* a GPT whose MBR lists partitions too */
    uint8_t first_sector[512];
    bool is_shared; /* see disk/share.h: the first `count` partitions are the system's own */
    size_t count;
    size_t kept_count;                       /* these follow them in `items` */
    struct partition items[PARTITION_LIMIT]; /* by number */
};

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FOR_EACH_KEPT(item, table)                                                                           \
    for (const struct partition *item = (table)->items + (table)->count;                                     \
         item < (table)->items + (table)->count + (table)->kept_count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Makes it a table like any other, of which no partition is kept. */
void table_join(struct table *table);
/* The same, as a copy. Free it. */
struct table *table_joined(const struct table *table);

const char *table_kind_name(enum table_kind kind); /* "none", "mbr", "gpt" */
const struct partition *table_find(const struct table *table, unsigned number);
bool partition_is_logical(const struct table *table, const struct partition *partition);
/* One with no signature that lies where a ROM looks for its loader, before every filesystem. */
bool partition_is_loader(const struct table *table, const struct partition *partition);
/* A LUKS volume whose inside is not seen, for want of a key or for its `obstacle`. It may be NULL. */
bool partition_is_closed(const struct partition *partition);
/* The same, where a key would open it. */
bool partition_is_locked(const struct partition *partition);

/* With each partition's filesystem. A disk without a table gives TABLE_NONE. */
int table_read(const struct medium *medium, struct table *out);
/* The same, but it does not set apart the kept partitions of a shared drive. */
int table_read_whole(const struct medium *medium, struct table *out);
/* Without the filesystems, each of which takes some 70 reads to identify. */
int table_read_entries(const struct medium *medium, struct table *out);
/* The table alone, from any file that holds one. */
int table_parse(int fd, const char *name, uint64_t size, uint32_t sector_size, struct table *out);
int fs_identity_read(const struct medium *medium, uint64_t start, uint64_t size, struct fs_identity *out);

/* The bytes of one copy of the GPT's entries, in whole sectors. */
uint64_t gpt_entries_size(const struct table *table);
/* Where partitions may lie. */
uint64_t table_usable_start(const struct table *table);
uint64_t table_usable_end(const struct table *table);

/* Adds a fault for each break of bounds, overlap or nesting. No I/O. */
void table_check_geometry(const struct table *split, struct notes *notes);
/* The same, and both GPT copies with their checksums, as they are on the disk. */
int table_check(const struct medium *medium, const struct table *table, struct notes *notes);
