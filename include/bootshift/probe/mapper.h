/* Asking device-mapper about open LUKS volumes. Always the real kernel. */
#pragma once

#include "bootshift/base/secret.h"

#include <linux/dm-ioctl.h>
#include <sys/types.h>

#define MAPPER_CONTROL "/dev/mapper/control"
/* Of the mappings that bootshift makes for its own use. */
#define TEMPORARY_MAPPING_PREFIX "bootshift-"

/* A request with one target. It may hold a key, so it lives in a secret. */
struct mapper_request {
    struct dm_ioctl head;
    struct dm_target_spec target;
    char parameters[2048];
};

/* Clears `memory`, and starts a request in it. */
struct mapper_request *mapper_request_in(struct secret *memory);
/* As ioctl(). */
int mapper_call(unsigned long command, struct mapper_request *request);

struct open_luks {
    dev_t beneath;
    uint64_t offset;
    bool is_temporary;
};

/* False for any other kind of device, and without root. */
bool mapper_describe(dev_t device, struct open_luks *out);
/* Returns 1, or 0 where the kernel keeps the key to itself, as it usually does with LUKS2. */
int mapper_read_key(dev_t device, struct secret **out);
/* Appends the bytes that the hexadecimal digits stand for, whatever lies between them. */
void secret_add_hex(struct secret *secret, const char *digits, size_t length);
