/* The machine itself: device tree, kernel, processor, power and heat. Follows --sysroot. */
#pragma once

#include "bootshift/base/text.h"

#define DEVICE_TREE "/sys/firmware/devicetree/base"

/* Appends the strings of a property such as "compatible". */
void device_tree_strings(const char *property, struct strings *out);
/* Leaves *number alone if the property is missing. */
bool device_tree_number(const char *property, uint64_t *number);

struct machine {
    char kernel[80];
    char governor[32];
    unsigned cpu_mhz; /* of the fastest cluster, at this moment; 0 if unknown */
};

void machine_describe(struct machine *out);
bool machine_has_aes(void);    /* in its processor's instructions */
uint64_t machine_memory(void); /* in bytes; 0 if unknown */

struct health {
    bool has_sensor; /* for under-voltage */
    bool under_voltage, throttled;
    bool under_voltage_since_boot, throttled_since_boot;
};

#define UNDER_VOLTAGE_REMEDY "Use the board's official supply, or give the drive a powered hub."

void health_read(struct health *out);

/* Seconds from the kernel's start until systemd had started everything; 0 if unknown or not yet so. */
double machine_boot_seconds(void);
