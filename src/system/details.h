/* The inside of a boot chain, for the files of src/system. */
#pragma once

#include "bootshift/bootfiles/flavour.h"
#include "bootshift/bootfiles/reference.h"
#include "bootshift/system/system.h"

#define REFERENCES_TAG "references"
#define CHAIN_FILE_LIMIT 500
#define INCLUDE_DEPTH_LIMIT 16
#define CARD_DRIVERS_TAG                                                                                     \
    "card-drivers" /* apart from any that the card got when it was itself made as a copy */

enum purpose {
    PURPOSE_LOADER,    /* lies beside the kernel */
    PURPOSE_INITRAMFS, /* lies inside the initramfs */
    PURPOSE_SYSTEM,    /* the booted system reads it */
    PURPOSE_GENERATOR, /* an upgrade makes a loader's file from it */
    PURPOSE_UNKNOWN,   /* only the search found it: it has one of the disk's IDs */
};

struct chain_file {
    enum format format;
    enum purpose purpose;
    unsigned partition;
    char *path;
    char *member; /* PURPOSE_INITRAMFS: its name in the archive at `path` */
    unsigned member_mode;
    const char *sealed_because; /* why it cannot be rewritten, to follow "which"; or NULL */
    bool dormant;               /* an ordinary boot does not read it */
    struct text text;
    struct text image; /* the U-Boot image around `text`, if there is one */
    struct mentions mentions;
};

/* A kernel that the loader may start, with its initramfs. */
struct boot_entry {
    unsigned partition;
    char *kernel, *initramfs; /* paths; NULL where there is none, or it cannot be told */
    char *missing;            /* a file that the entry names and that is not there */
    bool lacks_initramfs;     /* for certain */
    bool is_unpacked;
    struct initramfs contents; /* through entry_initramfs() */
};

struct chain_details {
    struct volumes *volumes;
    const struct table *table;
    struct table *own_table;    /* chain_survey_mounted() made it, and `volumes` */
    struct strings directories; /* under those volumes */
    struct table *moved_to;     /* the drive that this card's loader was pointed at */
    unsigned autoboot;          /* the boot partition that autoboot.txt selects */
    bool root_is_unknown;       /* the load ended there, which says nothing against the disk */
    bool boots_elsewhere;       /* a root-only drive */
    char *subvolume;            /* "/@", or "" */
    const struct shape *shape;  /* from the hints */
    struct strings own_names;   /* what its files call this disk: "mmcblk0" */
    char running_version[80];
    bool is_searched;
    struct strings unsearched; /* paths that the search could not look into */
    struct {
        struct chain_file *items;
        size_t count;
    } files;
    struct {
        struct boot_entry *items;
        size_t count;
    } entries;
};

/* files.c. Returns 1 with the file last in the list, or 0 if it is missing or already listed. */
int chain_add_file(struct boot_chain *chain, struct chain_file model, const char *path);
int chain_add_system_files(struct boot_chain *chain);
struct chain_file *chain_fstab(const struct boot_chain *chain);
struct chain_file *chain_find_file(const struct boot_chain *chain, const char *path_ending);
/* Adds the edit that gives the file this text, unless it has it. */
int file_edit(const struct chain_file *file, const struct text *text, const char *description,
              struct edits *edits);

/* loaders.c, config_txt.c */
int chain_add_loader_files(struct boot_chain *chain, unsigned partition, const char *directory);
int chain_add_config_txt(struct boot_chain *chain, unsigned partition);
int chain_autoboot_partition(const struct boot_chain *chain); /* 0 if none is selected */
struct table *moved_to_parse(const struct text *text);
char *unhidden_name(const char *name);
/* One of the files that chain_hide() renamed and nothing has written anew; or NULL. Free it. */
char *chain_hidden_file(const struct boot_chain *chain);
void chain_apply_environments(struct boot_chain *chain);
int chain_settle_loaders(struct boot_chain *chain);
struct boot_entry *chain_add_entry(struct boot_chain *chain, unsigned partition);

/* subvolume.c. The one that the kernel would mount as the root: "/@", "", or NULL if unknown. */
int chain_mounted_subvolume(const struct boot_chain *chain, const struct partition *partition, char **top);
/* Whether a loader's file says subvol=NAME anywhere, even where it cannot be told what that is for. */
bool chain_hints_at_subvolume(const struct boot_chain *chain, const char *top);
/* The subvol= among mount options, as a prefix of paths. NULL if there is none. */
char *subvolume_option(const char *options);

/* paths.c. With the root's own links followed. Returns 1, or 0 where the root cannot be opened. */
int resolve_on_root(const struct boot_chain *chain, const char *path, char **resolved);

/* search.c. Adds the files in which only a search finds the disk's IDs. Does nothing the second time. */
int chain_search_ids(const struct boot_chain *chain);

/* appliance.c */
bool chain_root_is_an_image(const struct boot_chain *chain);
unsigned chain_partition_in_role(const struct boot_chain *chain, enum role role); /* 0 if none is named */
/* Returns 1 where an appliance's system image lies where its loader says. */
int chain_finds_its_image(const struct boot_chain *chain);

/* own_ways.c */
bool chain_root_is_a_device_name(const struct boot_chain *chain);
/* A start-up script that takes a device's name from root= and knows no other form; or NULL. Free it. */
char *chain_find_root_reader(const struct boot_chain *chain);
/* Whether it has no systemd, and an fstab that names no partition of its disk. */
bool chain_mounts_by_scripts(const struct boot_chain *chain);
/* The directory, on that partition, of an overlay that keeps the changes to the root; or NULL. */
const char *chain_upper_layer(const struct boot_chain *chain, unsigned *number);

/* verdict.c, drivers.c */
int chain_has_a_kernel(const struct boot_chain *chain);
int chain_check_kernel(const struct boot_chain *chain, const char *name, struct notes *notes);
int chain_check_root_driver(const struct boot_chain *chain, const char *name, struct notes *notes);

/* root.c */
const char *chain_root_flaw(const struct boot_chain *chain);

/* kernel.c */
const struct initramfs *entry_initramfs(const struct boot_chain *chain, struct boot_entry *entry);
int chain_add_initramfs_files(struct boot_chain *chain);
/* The directory of /lib/modules that belongs to the entry, which may be NULL. NULL if it cannot be told. */
char *entry_version(const struct boot_chain *chain, const struct boot_entry *entry);
/* From the kernel image itself; NULL unless that is plain or gzip. Free it. */
char *entry_banner_version(const struct boot_chain *chain, const struct boot_entry *entry);
bool same_flavour(const char *version, const char *other);
bool chain_may_lack_initramfs(const struct boot_chain *chain);

/* crypttab.c */
bool chain_root_is_encrypted(const struct boot_chain *chain);
bool chain_has_cryptsetup(const struct boot_chain *chain);
void chain_add_crypttabs(struct boot_chain *chain);
void chain_resolve_mapped_names(struct boot_chain *chain);
/* Whether an initramfs or a kernel argument is seen to unlock the root, by one of its IDs. */
bool chain_unlocks_root(const struct boot_chain *chain);
/* Whether that is done by each initramfs's crypttab alone, in a way that the fallback can do too. */
bool chain_unlocks_by_table(const struct boot_chain *chain);

/* mentions.c. The partition of this disk that is meant, or 0. */
unsigned chain_resolve(const struct boot_chain *chain, const struct chain_file *file,
                       const struct mention *mention);
/* The same before the disk's names are known: any device name counts, and the number may not exist. */
unsigned chain_guess_partition(const struct boot_chain *chain, const struct chain_file *file,
                               const struct mention *mention);
void chain_learn_names(struct boot_chain *chain);
void chain_excuse_alternatives(struct boot_chain *chain);
bool mention_is_live(const struct chain_file *file, const struct mention *mention);
/* The kernel arguments that an ordinary boot takes from this file. None unless it is a loader's. */
void file_live_arguments(const struct chain_file *file, struct argument_lists *out);
/* The first root that the file names outright, leaving out dormant mentions. */
const struct mention *file_root(const struct chain_file *file);
char *mention_mount_point(const struct chain_file *file, const struct mention *mention); /* NULL if none */
bool mention_mounts_boot(const struct chain_file *file, const struct mention *mention);
bool mention_is_optional(const struct chain_file *file, const struct mention *mention);
/* "UUID=x in /etc/fstab" */
char *mention_describe(const struct chain_file *file, const struct mention *mention);

/* pending.c: a file as the edits so far leave it, and one more change to that. */
int file_pending_text(const struct chain_file *file, const struct edits *edits, struct text *out);
int file_edit_further(const struct chain_file *file, const struct text *text, const char *description,
                      struct edits *edits);
/* For those two: a file of the system that need not be in the chain. Returns 1, or 0 if it is missing. */
int system_file_load(const struct boot_chain *chain, const char *path, enum format format,
                     struct chain_file *out);
void system_file_free(struct chain_file *file);

/* tuning.c. The file from which a script builds the command line; NULL if there is none. */
const struct chain_file *chain_environment(const struct boot_chain *chain);

/* Where the next kernel upgrade takes its arguments from. */
struct argument_setting {
    const char *path, *variable; /* the second is NULL for a file of nothing but arguments */
    const char *initial;         /* what it counts as while it is not set */
};

/* Returns 1, or 0 where no upgrade writes them anew. */
int chain_find_argument_setting(const struct boot_chain *chain, struct argument_setting *out);

/* Whether the kernel needs other arguments for that root, which may be NULL. */
bool chain_root_differs(const struct boot_chain *chain, const struct branch *root);
int root_arguments_convert(const struct boot_chain *chain, const struct branch *root, bool with_generators,
                           struct edits *edits);
/* The source's, also where the chain is read from a copy that has another filesystem. */
const char *source_root_subvolume(const struct boot_chain *chain, const struct retarget *to);
char *branch_root_flags(const struct branch *root); /* its rootflags=, or "" */

/* edit/mounts.c, swap_files.c */
int mounts_refit(const struct boot_chain *chain, const struct mapping *mapping, const struct table *copy,
                 struct edits *edits);
/* Appends those that any filesystem takes, or else the others, but never a subvolume's name. */
void mount_options_pick(const char *options, bool common, struct strings *out);
void chain_list_swap_files(const struct boot_chain *chain, struct strings *paths);
int swap_files_move(const struct boot_chain *chain, const struct mapping *mapping, struct edits *edits);

/* upkeep.c: what makes the move outlast an upgrade. `fstab` is the copy's text, and may grow. */
int upkeep_generators(const struct boot_chain *chain, const struct retarget *to, struct edits *edits);
int upkeep_root_only(const struct boot_chain *chain, const struct retarget *to, struct text *fstab,
                     struct edits *edits);

#define FOR_EACH_MENTION(file, mention, chain)                                                               \
    FOR_EACH (file, &(chain)->details->files)                                                                \
        FOR_EACH (mention, &(file)->mentions)
