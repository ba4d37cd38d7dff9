#include "copy/hash.h"

#include "copy/hash_neon.h"

#include <sys/auxv.h>
#include <xxhash.h>

/* On arm64 libxxhash always uses NEON. On armhf it never does, since a few ARMv7 CPUs have none. */
uint64_t hash_data(const void *data, size_t size)
{
#ifdef HASH_CHOOSES_NEON
    if (getauxval(AT_HWCAP) & HWCAP_ARM_NEON)
        return hash_with_neon(data, size);
#endif
    return XXH3_64bits(data, size);
}
