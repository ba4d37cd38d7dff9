#include "copy/hash_neon.h"

#ifdef HASH_CHOOSES_NEON
#pragma GCC target("fpu=neon")
#include <arm_neon.h>
#define XXH_INLINE_ALL
#define XXH_VECTOR XXH_NEON
#include <xxhash.h>

uint64_t hash_with_neon(const void *data, size_t size)
{
    return XXH3_64bits(data, size);
}
#endif
