/* Between the two kinds of table. */
#include "bootshift/base/bytes.h"
#include "bootshift/clone/plan.h"

#include <string.h>

#define MBR_ENTRIES 446

const char *plan_gpt_type(const struct partition *partition)
{
    if (streq(partition->type, "ef"))
        return "c12a7328-f81f-11d2-ba4b-00a0c93ec93b";
    if (filesystem_kind(partition->fs.type)->gpt_type)
        return filesystem_kind(partition->fs.type)->gpt_type;
    if (streq(partition->type, "07"))
        return "ebd0a0a2-b9e5-4433-87c0-68b6b72699c7";
    return "0fc63daf-8483-4772-8e79-3d69d8477de4";
}

const char *plan_type_in(enum table_kind kind, const struct partition *partition)
{
    const struct filesystem *filesystem = filesystem_kind(partition->fs.type);
    return kind == TABLE_GPT               ? plan_gpt_type(partition)
           : filesystem->holds_plain_files ? "0c"
           : filesystem->holds_swap        ? "82"
                                           : "83";
}

void plan_convert_to_gpt(struct table *table)
{
    size_t kept = 0;
    FOR_EACH (partition, table) {
        if (partition->extended)
            continue;
        COPY_STRING(partition->type, plan_gpt_type(partition));
        partition->attributes = partition->bootable ? LEGACY_BOOT_ATTRIBUTE : 0;
        memmove(&table->items[kept++], partition, sizeof(*partition));
    }
    table->count = kept;
    table->kind = TABLE_GPT;
    table->gpt_entry_count = PARTITION_LIMIT;
    table->gpt_entries_start = 2 * (uint64_t)table->sector_size;
    table->gpt_first_usable = table->gpt_entries_start + gpt_entries_size(table);
}

static const struct partition *partition_at(const struct table *source, const struct table *target,
                                            uint64_t start)
{
    FOR_EACH (partition, source)
        if (partition->start == start)
            return table_find(target, partition->number);
    return NULL;
}

/* A hybrid's MBR repeats some GPT partitions for old firmware. One that it can no longer describe drops out.
 */
void plan_follow_hybrid(const struct table *source, struct table *target)
{
    uint64_t sector = target->sector_size, lowest = UINT32_MAX;
    uint8_t *protective = NULL;
    target->hybrid = false;
    for (uint8_t *entry = target->first_sector + MBR_ENTRIES; entry < target->first_sector + 510;
         entry += 16) {
        const struct partition *mirrored =
            partition_at(source, target, get_le(entry + 8, 4) * source->sector_size);
        if (entry[4] == 0xee && get_le(entry + 8, 4) == 1) {
            protective = entry;
        } else if (!entry[4] || entry[4] == 0xee || !mirrored ||
                   (mirrored->start + mirrored->size) / sector > UINT32_MAX) {
            memset(entry, 0, 16);
        } else {
            put_le(entry + 8, 4, mirrored->start / sector);
            put_le(entry + 12, 4, mirrored->size / sector);
            lowest = mirrored->start / sector < lowest ? mirrored->start / sector : lowest;
            target->hybrid = true;
        }
    }
    if (protective && get_le(protective + 12, 4) >= lowest)
        put_le(protective + 12, 4, lowest - 1);
    target->hybrid &= protective != NULL;
}
