/* What sysfs says about whole disks. Follows --sysroot. */
#pragma once

#include "bootshift/base/memory.h"

enum bus {
    BUS_OTHER, /* images, loop devices and virtual disks too */
    BUS_SD,
    BUS_EMMC,
    BUS_USB,
    BUS_NVME,
    BUS_SATA,
};

struct drive {
    char name[32]; /* "sda"; empty for an image file */
    char model[80];
    char serial[80];
    enum bus bus;
    uint64_t size;
    uint32_t sector_size;
};

struct drives {
    struct drive *items;
    size_t count;
};

const char *bus_name(enum bus bus); /* "sd", "emmc", "usb", "nvme", "sata", "other" */

/* False if /sys/block has no such disk. */
bool drive_describe(const char *name, struct drive *out);
/* Every disk that has a size, without RAM disks, mapped devices, flash chips and eMMC boot areas. */
void drives_list(struct drives *out);
void drives_free(struct drives *drives);

/* Where systems mount the partition that their loader reads, the likeliest first. */
#define BOOT_MOUNT_POINTS "/boot/firmware", "/media/boot", "/boot", "/boot/efi"

struct mounted_from {
    char disk[32];      /* "mmcblk0" */
    char device[32];    /* "mmcblk0p2" */
    unsigned partition; /* 0 where the whole disk is mounted */
    bool is_encrypted;  /* what is mounted is a LUKS volume on that device */
};

/* The disk under a mount point. Returns 1, or 0 if nothing is mounted there. Refuses overlay, LVM and RAID.
 */
int drive_of_mount(const char *mount_point, struct mounted_from *out);
/* Whether the running root is on the disk of that kernel name. False where that cannot be told. */
bool drive_holds_root(const char *name);
