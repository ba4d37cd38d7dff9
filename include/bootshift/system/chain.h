/*
 * A disk's boot chain: every file, from the loader's configuration to fstab, that names a partition, and
 * the inputs from which a kernel upgrade writes those files anew. Nothing here writes to a disk.
 */
#pragma once

#include "bootshift/base/guards.h"
#include "bootshift/disk/mapping.h"
#include "bootshift/system/edits.h"

struct chain_details;

/* {0} is the empty chain. Partitions are given by number; 0 is none. */
struct boot_chain {
    bool has_system;
    bool is_appliance;     /* instead: it starts a kernel that needs no root partition */
    const char *root_flaw; /* why the root that the loader names is none ("holds no filesystem"), or NULL */
    unsigned root;
    unsigned boot;            /* holds the loader's configuration; may be `root` */
    unsigned data;            /* where new space belongs, if not to the root */
    bool kernel_is_elsewhere; /* it mounts its boot files from another disk, as a root-only drive does */
    struct chain_details *details;
};

/* What is known of a disk's root before its files are read. {0}, or a NULL pointer, is nothing. */
struct root_hints {
    const char *running_name; /* "mmcblk0", where the disk holds the running system */
    unsigned root;            /* from --root or a record */
    const char *subvolume;    /* "/@" or "", from a record; NULL if unknown */
    const struct shape
        *shape; /* of a fresh copy whose fstab still describes the source; it must outlive the chain */
};

/*
 * `table` has the IDs that the files name: for a fresh copy, that is the source's table. Both it and
 * `volumes` must outlive the chain. Refuses a root that is not on this disk, and a file
 * that cannot be parsed. A disk without a system gives a note. Free `out` after a failure too.
 */
int chain_survey(struct volumes *volumes, const struct table *table, const struct root_hints *hints,
                 struct boot_chain *out, struct notes *notes);
/* For whatever needs the system's changes to last. */
int chain_refuse_overlay(const struct boot_chain *chain);
void chain_free(struct boot_chain *chain);
const char *chain_subvolume(const struct boot_chain *chain); /* the root's: "/@", or "" */
/* Refuses btrfs's subvolid=, which a copy of the files does not keep, but for the top level's. */
int chain_check_subvolume_ids(const struct boot_chain *chain);

/* Why the system must keep its IDs, whatever its files say; NULL if it need not. Free it. */
char *chain_fixed_ids_reason(const struct boot_chain *chain);
/* Returns 1 for an appliance whose way of starting is known: LibreELEC, Volumio, Batocera, OpenWrt and their
 * like. */
int chain_is_known_appliance(const struct boot_chain *chain);

/* Whether the system boots or mounts by that partition's LABEL, UUID or PARTLABEL. */
bool chain_uses_label(const struct boot_chain *chain, unsigned partition);
bool chain_uses_uuid(const struct boot_chain *chain, unsigned partition);
/* The first two, in a place where no PARTUUID can be put instead. */
bool chain_depends_on_fs_id(const struct boot_chain *chain, unsigned partition);
bool chain_uses_partition_name(const struct boot_chain *chain, unsigned partition);

/* Describes an fstab line, without nofail, that mounts something of another disk; NULL if there is none. */
char *chain_find_needed_mount(const struct boot_chain *chain, const struct table *other,
                              const char *other_name);
/* The same for a partition of its own disk. */
char *chain_find_mount_of(const struct boot_chain *chain, unsigned number);

/* Where its fstab mounts that partition; NULL if it does not. Free it. */
char *chain_mount_point_of(const struct boot_chain *chain, unsigned number);

struct retarget {
    const struct table *table; /* the copy's, as mapping_project() gives it for this chain's disk */
    enum bus bus;              /* BUS_OTHER if unknown: then no driver is asked for */
    const char *drive_name;    /* "sda" where this machine is the board, to learn its controller; or NULL */
    bool root_only;            /* loader and kernel stay on the source, which the copy mounts */
    bool has_own_record;       /* the migration record there is the target's, not a copy of the source's */
    bool has_card; /* the source boots through a card, whose boot files the caller gives to the copy */
    guard_set allowed;
    const struct mapping *mapping; /* from this chain's disk to the copy; may be NULL */
    const struct branch *root;     /* the copy's; may be NULL */
};

/*
 * Appends the edits that make the copy boot and mount itself, now and after a kernel upgrade. This includes
 * the driver check: modules that the initramfs lacks are added, and what cannot be mended is refused.
 */
int chain_retarget(const struct boot_chain *chain, const struct retarget *to, struct edits *edits,
                   struct notes *notes);
/* The edits to the source's own boot files that make its loader start the copy's root. */
int chain_redirect(const struct boot_chain *chain, const struct retarget *to, struct edits *edits,
                   struct notes *notes);
/* The driver check alone, for the kernel and the initramfs that the loader really loads. */
int chain_check_drivers(const struct boot_chain *chain, const struct retarget *to, struct edits *edits,
                        struct notes *notes);

/* Codes of notes: the disk would not boot, and no copy of it could. */
#define CHAIN_NO_SYSTEM "no-system"
#define CHAIN_MISSING_KERNEL "missing-kernel"
#define CHAIN_MISSING_INIT "missing-init"
#define CHAIN_HIDDEN "boot-files-hidden"

struct attached_disk {
    const char *name; /* for messages */
    const struct table *table;
    struct volumes *volumes; /* may be NULL; needed for the card of a root-only drive */
    struct root_hints hints;
};

/*
 * Follows the chain of `disk`, and adds a NOTE_FAULT for each reference that resolves to nothing, to the
 * wrong disk or to more than one partition. What a copy cannot help is only a warning.
 * Returns 1 if the disk holds a system or an appliance, and 0, with a note, if not.
 */
int chain_check(const struct attached_disk *disk, const struct attached_disk *others, size_t other_count,
                struct notes *notes);
/* Unpacks each initramfs, which takes seconds on a board, and notes one that is not whole. */
void chain_check_initramfs(const struct boot_chain *chain, const char *name, struct notes *notes);
/* Returns 1 with the path of a kernel, initramfs or firmware file that has no bytes, as fsck may leave it. */
int chain_find_empty_boot_file(const struct boot_chain *chain, char **path);

enum verdict {
    VERDICT_SHOULD_BOOT,
    VERDICT_UNCHECKED, /* something was not understood */
    VERDICT_WILL_NOT_BOOT,
};

enum verdict note_verdict(const struct note *note);
/* The worst of them. `reasons`, which may be NULL, gets the codes of the notes that led to it. */
enum verdict notes_verdict(const struct notes *notes, struct strings *reasons);
const char *verdict_name(enum verdict verdict); /* "should-boot", "unchecked", "will-not-boot" */
