#include "bootshift/probe/mapper.h"

#include "bootshift/base/error.h"
#include "bootshift/base/sysroot.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

/* Of a crypt target's parameters. */
enum {
    FIELD_KEY = 1,
    FIELD_DEVICE = 3,
    FIELD_OFFSET = 4,
};

struct mapper_request *mapper_request_in(struct secret *memory)
{
    struct mapper_request *request = (void *)(memory->data + (8 - sizeof(size_t) % 8) % 8);
    memset(request, 0, sizeof(*request));
    return request;
}

int mapper_call(unsigned long command, struct mapper_request *request)
{
    AUTO_CLOSE int control = open(MAPPER_CONTROL, O_RDWR | O_CLOEXEC);
    request->head.version[0] = DM_VERSION_MAJOR;
    request->head.data_size = sizeof(*request);
    request->head.data_start = offsetof(struct mapper_request, target);
    request->head.flags |= DM_SECURE_DATA_FLAG;
    return control < 0 ? -1 : ioctl(control, command, request);
}

/* NULL unless it is an open LUKS volume. */
static const struct mapper_request *read_table(dev_t device, struct secret **memory)
{
    AUTO_FREE char *uuid = kernel_read("/sys/dev/block/%u:%u/dm/uuid", major(device), minor(device));
    if (!uuid || !starts_with(uuid, "CRYPT-LUKS") || secret_new(memory) < 0)
        return NULL;
    struct mapper_request *request = mapper_request_in(*memory);
    request->head.dev = device;
    request->head.flags = DM_STATUS_TABLE_FLAG;
    bool is_read = mapper_call(DM_TABLE_STATUS, request) == 0 && !(request->head.flags & DM_BUFFER_FULL_FLAG);
    return is_read && request->head.target_count == 1 && streq(request->target.target_type, "crypt") ? request
                                                                                                     : NULL;
}

static const char *field_of(const struct mapper_request *request, int number)
{
    const char *at = request->parameters;
    for (; number > 0 && strchr(at, ' '); number--)
        at = strchr(at, ' ') + 1;
    return at;
}

bool mapper_describe(dev_t device, struct open_luks *out)
{
    AUTO(secret_free) struct secret *memory = NULL;
    const struct mapper_request *request = read_table(device, &memory);
    char *colon = NULL;
    unsigned long high = request ? strtoul(field_of(request, FIELD_DEVICE), &colon, 10) : 0;
    if (!request || *colon != ':')
        return false;
    *out = (struct open_luks){.beneath = makedev((unsigned)high, (unsigned)strtoul(colon + 1, NULL, 10)),
                              .offset = strtoull(field_of(request, FIELD_OFFSET), NULL, 10) * 512,
                              .is_temporary = starts_with(request->head.name, TEMPORARY_MAPPING_PREFIX)};
    return true;
}

static int digit_value(char digit)
{
    return isdigit((unsigned char)digit) ? digit - '0' : tolower((unsigned char)digit) - 'a' + 10;
}

void secret_add_hex(struct secret *secret, const char *digits, size_t length)
{
    for (size_t i = 0; i + 1 < length && secret->size < SECRET_LIMIT; i++)
        if (isxdigit((unsigned char)digits[i]) && isxdigit((unsigned char)digits[i + 1])) {
            secret->data[secret->size++] = (char)(digit_value(digits[i]) * 16 + digit_value(digits[i + 1]));
            i++;
        }
}

int mapper_read_key(dev_t device, struct secret **out)
{
    AUTO(secret_free) struct secret *memory = NULL;
    const struct mapper_request *request = read_table(device, &memory);
    const char *key = request ? field_of(request, FIELD_KEY) : "";
    if (!isxdigit((unsigned char)*key))
        return 0;
    TRY(secret_new(out));
    secret_add_hex(*out, key, strcspn(key, " "));
    return 1;
}
