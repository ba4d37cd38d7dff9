#include "bootshift/fs/derived_ids.h"

#include "bootshift/base/bytes.h"
#include "bootshift/fs/filesystem.h"

#include <stdio.h>
#include <string.h>
#include <uuid/uuid.h>
#include <xxhash.h>

uint64_t derive_number(const char *disk_id, const char *old_id, unsigned half)
{
    AUTO_FREE char *input = xformat("%s %s", disk_id, old_id);
    return XXH64(input, strlen(input), half);
}

void derive_uuid(const char *disk_id, const char *old_id, char *out)
{
    uuid_t bytes;
    put_be(bytes, 8, derive_number(disk_id, old_id, 0));
    put_be(bytes + 8, 8, derive_number(disk_id, old_id, 1));
    bytes[6] = (unsigned char)((bytes[6] & 0x0f) | 0x40);
    bytes[8] = (unsigned char)((bytes[8] & 0x3f) | 0x80);
    uuid_unparse_lower(bytes, out);
}

void derive_fs_uuid(const char *disk_id, const char *type, const char *old_uuid, char *out)
{
    unsigned serial = (unsigned)(derive_number(disk_id, old_uuid, 0) >> 32) | 1;
    if (filesystem_kind(type)->has_short_serial)
        snprintf(out, DERIVED_UUID_SIZE, "%04X-%04X", serial >> 16, serial & 0xffff);
    else
        derive_uuid(disk_id, old_uuid, out);
}
