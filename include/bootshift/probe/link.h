/* How a drive is attached, as sysfs tells it. Follows --sysroot. */
#pragma once

#include "bootshift/probe/drive.h"

/* Zero or empty where it does not apply or cannot be learnt. */
struct link {
    enum bus bus;
    char driver[32]; /* "uas", "usb-storage", "nvme", "mmcblk" */
    char bridge[10]; /* "152d:0578" */
    unsigned usb_mbps;
    unsigned pcie_generation, pcie_lanes;
    unsigned pcie_drive_generation, pcie_drive_lanes; /* the most that the drive itself can do */
    bool trim;
};

void link_describe(const struct drive *drive, struct link *out);
const char *bus_title(enum bus bus); /* "USB", "NVMe" */

struct link_label {
    char text[64];
};

struct link_label link_summary(const struct link *link); /* "USB 5 Gb/s, uas, 04e8:4001" */
/* "sd", "emmc", "sata", "usb2", "uas", "usb-storage", "pcie-gen2", or only the bus's name. */
struct link_label link_kind(const struct link *link);
/* What the kernel's messages call its socket or controller: "2-1.3", "nvme0", "ata1", "mmc0"; or empty. */
struct link_label link_port(const struct drive *drive);
/* Bytes a second that the wire can carry after its line coding; 0 if unknown. */
double link_ceiling(const struct link *link);
