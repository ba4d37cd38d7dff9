/*
 * A copy's IDs are hashes of its disk's ID and of the IDs that they replace. So an interrupted copy can be
 * finished from the two disks alone. The copies of every release depend on these exact formulas.
 */
#pragma once

#include "bootshift/disk/table.h"

#define DERIVED_UUID_SIZE 40

uint64_t derive_number(const char *disk_id, const char *old_id, unsigned half);
void derive_uuid(const char *disk_id, const char *old_id, char *out);
/* In the form that a filesystem of that type has. */
void derive_fs_uuid(const char *disk_id, const char *type, const char *old_uuid, char *out);
