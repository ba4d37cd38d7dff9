#include "bootshift/fs/region.h"

#include "bootshift/base/units.h"
#include "bootshift/disk/plaintext.h"

int partition_reach(const struct medium *medium, const struct partition *partition, bool will_write)
{
    const struct medium *inside;
    return partition->luks.is_open ? plaintext_open(medium, partition->start, partition->size,
                                                    &partition->luks, will_write, &inside)
                                   : 0;
}

struct region region_of(const struct medium *medium, const struct partition *partition)
{
    const struct medium *inside;
    if (!partition->luks.is_open)
        return (struct region){medium, partition->start, partition->size};
    /* The owner's mapping may be of the partition before it grew. */
    plaintext_open(medium, partition->start, partition->size, &partition->luks, false, &inside);
    return (struct region){inside, 0, min_u64(inside->size, partition_content_size(partition))};
}
