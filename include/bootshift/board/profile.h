/* What is known about one family of boards: the contents of one file of boards/. Plain data. */
#pragma once

#include "bootshift/probe/drive.h"

#define PROFILE_DIRECTORY "/etc/bootshift/boards"
#define PROFILE_FIGURE_LIMIT 24
#define BUS_BIT(bus) (1u << (bus))

/* Somebody's measured speed on such a board. */
struct published_figure {
    char link[16];   /* "sd", "emmc", "uas", "usb-storage", "sata", "pcie-gen1"... */
    char medium[64]; /* "Samsung 850 EVO" */
    char test[32];   /* "seq-read" */
    double bytes_per_second;
};

struct profile {
    char id[32];
    char name[64];
    char compatible[512]; /* device-tree strings, separated by spaces */
    bool is_local;        /* from PROFILE_DIRECTORY */
    unsigned buses;       /* BUS_BITs: where a drive can be attached */
    enum bus usual_bus;
    unsigned usb_mbps; /* its fastest port */
    unsigned pcie_generation, pcie_lanes;
    char pcie_driver[32];
    char tunings[64];

    char method[16];     /* the boot method: see firmware.h */
    unsigned full_buses; /* BUS_BITs: where the firmware can load a kernel from */
    bool boots_gpt;
    bool has_aes;          /* in its processor */
    unsigned memory_mib;   /* of its smallest model; 0 if unknown */
    bool starts_from_emmc; /* the ROM finds a loader in the eMMC's user area, where a card has it */
    bool usb_needs_otp;    /* the ROM boots from USB only once a fuse is burnt */
    char loader_help[256]; /* how to get a loader that reaches the drive */

    /* For the EEPROM method. Times are bootloader build times, in seconds since 1970; 0 is never. */
    char chip[8];
    unsigned usb_code; /* USB's digit in BOOT_ORDER */
    uint64_t usb_since, nvme_since, gpt_since, nvme_4k_since, one_shot_order_since;
    char start_file[16];
    uint64_t start_file_since;
    bool eeprom_locked; /* the vendor's tools leave it alone unless told otherwise */
    bool needs_pcie_probe;
    unsigned usb_boot_milliamps;

    size_t figure_count;
    struct published_figure figures[PROFILE_FIGURE_LIMIT];
};

struct profiles {
    struct profile *items;
    size_t count;
};

/* Refuses unknown keys and bad values, naming the line. */
int profile_parse(const char *id, const char *ini, struct profile *out);
/* The built-in profiles and those of PROFILE_DIRECTORY, which replace any of the same ID. Sorted by ID. */
int profiles_load(struct profiles *out);
void profiles_free(struct profiles *profiles);
