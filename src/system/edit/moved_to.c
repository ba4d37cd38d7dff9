/* A card whose boot files name another disk. */
#include "bootshift/system/shared_boot.h"
#include "system/details.h"

void moved_to_add(const struct table *table, struct text *mark)
{
    if (!mark->size)
        text_add_string(mark, "# This card's boot files may name these partitions of a drive.\n");
    FOR_EACH (partition, table)
        text_format(mark, "%u %s %s\n", partition->number, partition->partuuid, partition->fs.uuid);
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
