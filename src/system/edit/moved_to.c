/* A card whose boot files name another disk. */
#include "bootshift/fs/filesystem.h"
#include "bootshift/system/fallback.h"
#include "bootshift/system/shared_boot.h"
#include "system/details.h"

void moved_to_add(const struct table *table, struct text *mark)
{
    if (!mark->size)
        text_add_string(mark, "# This card's boot files may name these partitions of a drive.\n");
    FOR_EACH (partition, table)
        text_format(mark, "%u %s %s %s%s%s\n", partition->number, partition->partuuid, partition->fs.uuid,
                    *partition->fs.uuid ? partition->fs.type : "", *partition->luks.uuid ? " " : "",
                    partition->luks.uuid);
}

struct named_roots chain_named_roots(const struct boot_chain *chain, const struct table *other)
{
    struct named_roots named = {0};
    FOR_EACH_MENTION (file, mention, chain) {
        struct reference reference = reference_parse(&file->text, mention);
        unsigned number;
        if (file->purpose > PURPOSE_INITRAMFS || mention->role != ROLE_ROOT ||
            !mention_is_live(file, mention))
            continue;
        if (reference_match(&reference, other, &number))
            named.other++;
        else if (chain_resolve(chain, file, mention) == chain->root)
            named.own++;
    }
    return named;
}

void chain_list_initramfs(const struct boot_chain *chain, struct strings *paths)
{
    FOR_EACH (entry, &chain->details->entries)
        if (entry->initramfs && !strings_contain(paths, entry->initramfs))
            strings_add(paths, entry->initramfs);
}

bool chain_starts_moved_root(const struct boot_chain *chain)
{
    FOR_EACH_MENTION (file, mention, chain) {
        struct reference reference = reference_parse(&file->text, mention);
        unsigned number;
        if (chain->details->moved_to && file->purpose <= PURPOSE_INITRAMFS && mention->role == ROLE_ROOT &&
            mention_is_live(file, mention) && reference_match(&reference, chain->details->moved_to, &number))
            return true;
    }
    return false;
}

bool chain_root_differs(const struct boot_chain *chain, const struct branch *root)
{
    const struct chain_details *details = chain->details;
    const struct partition *own = table_find(details->table, chain->root);
    const struct filesystem *wanted = root ? filesystem_find(root->volume.type) : NULL;
    if (!own || !wanted)
        return false;
    /* A card's files may be written for the drive that they name. */
    for (size_t i = 0; details->moved_to && i < details->moved_to->count; i++) {
        const struct partition *named = &details->moved_to->items[i];
        if (named->number == chain->root && *named->fs.type && filesystem_kind(named->fs.type) != wanted)
            return true;
    }
    return filesystem_kind(own->fs.type) != wanted;
}
