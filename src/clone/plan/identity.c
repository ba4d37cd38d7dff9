/* The copy's IDs. The disk's is random, and every other follows from it. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/guards.h"
#include "bootshift/clone/plan.h"
#include "bootshift/fs/derived_ids.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define SUFFIX_LENGTH 5 /* "-1a2b" */
#define GPT_NAME_LIMIT 36

/* "writable" becomes "writable-1a2b", and that in turn "writable-9f00". */
static void make_distinct(char *name, size_t limit, bool capitals, const char *disk_id)
{
    AUTO_FREE char *old = xstrdup(name);
    size_t length = strlen(name);
    if (length > SUFFIX_LENGTH && name[length - SUFFIX_LENGTH] == '-' &&
        strspn(name + length - 4, "0123456789abcdefABCDEF") == 4)
        length -= SUFFIX_LENGTH;
    if (length > limit - SUFFIX_LENGTH)
        length = limit - SUFFIX_LENGTH;
    while (length && (name[length] & 0xc0) == 0x80)
        length--; /* not inside a UTF-8 character */
    for (unsigned attempt = 0; attempt == 0 || strcasecmp(name, old) == 0; attempt++)
        snprintf(name + length, SUFFIX_LENGTH + 1, "-%04x",
                 (unsigned)derive_number(disk_id, old, attempt) & 0xffff);
    for (char *letter = name; capitals && *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
}

static void renew_table_ids(const struct plan_input *input, struct plan *plan)
{
    struct table *table = &plan->table;
    AUTO_FREE char *seed = xformat("%016" PRIx64, input->seed);
    if (table->kind == TABLE_GPT)
        derive_uuid(seed, input->source->id, table->id);
    for (unsigned attempt = 0; table->kind == TABLE_MBR && streq(table->id, input->source->id); attempt++)
        snprintf(table->id, sizeof(table->id), "%08x",
                 (unsigned)derive_number(seed, input->source->id, attempt) | 0x10000000);
    if (table->hybrid)
        put_le(table->first_sector + 440, 4, derive_number(seed, input->source->id, 0));
    FOR_EACH (partition, table) {
        AUTO_FREE char *old = xformat("%u %s", partition->number, partition->partuuid);
        if (table->kind == TABLE_GPT)
            derive_uuid(table->id, old, partition->partuuid);
        else
            snprintf(partition->partuuid, sizeof(partition->partuuid), "%.8s-%02x", table->id,
                     partition->number);
        const struct partition *from = plan_source_of(input, plan, partition);
        if (from && partition->number != plan->data && facts_of(input, from->number)->name_in_use)
            make_distinct(partition->name, GPT_NAME_LIMIT, false, table->id);
    }
}

/* In an update the target's own stay, unless an interrupted run has left the source's in their place. */
static int renew_fs_ids(const struct plan_input *input, const struct plan *plan, const struct partition *from,
                        struct partition *to)
{
    const char *disk_id = plan->table.id;
    const struct partition_facts *facts = facts_of(input, from->number);
    bool has_parts = parts_write(&plan->parts, to->number);
    const struct filesystem *filesystem = filesystem_find(has_parts ? to->fs.type : from->fs.type);
    if (facts->is_skipped)
        return 0;
    if (to->number == plan->data)
        derive_uuid(disk_id, input->options.data_directory, to->fs.uuid);
    if (!has_parts && (!filesystem || !streq(to->fs.type, from->fs.type)))
        to->fs = from->fs;
    if (has_parts && strlen(to->fs.label) > filesystem->label_limit)
        make_distinct(to->fs.label, filesystem->label_limit, false, disk_id);
    if (!filesystem) {
        if (!facts->uuid_in_use && !facts->label_in_use)
            return 0;
        return guard(
            input->options.allowed, GUARD_SHARED_ID,
            with_remedy(
                refuse("partition %u is mounted by its UUID or label, which bootshift cannot change for %s",
                       from->number, from->fs.type),
                "Name it by PARTUUID there, or make a backup with 'bootshift clone --keep-ids'."));
    }
    if (streq(to->fs.uuid, from->fs.uuid) && (*from->fs.uuid || !filesystem->has_short_serial))
        derive_fs_uuid(disk_id, from->fs.type, from->fs.uuid, to->fs.uuid);
    if (facts->label_in_use && streq(to->fs.label, from->fs.label))
        make_distinct(to->fs.label, filesystem->label_limit, filesystem->ignores_case, disk_id);
    return 0;
}

int plan_identities(const struct plan_input *input, struct plan *plan)
{
    if (input->options.keep_ids)
        return 0;
    if (!input->earlier && !input->host)
        renew_table_ids(input, plan);
    FOR_EACH (partition, &plan->table)
        if (plan_source_of(input, plan, partition))
            TRY(renew_fs_ids(input, plan, plan_source_of(input, plan, partition), partition));
    if (input->host)
        plan_beside_identities(input, plan);
    return 0;
}
