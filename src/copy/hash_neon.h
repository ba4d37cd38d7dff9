/* XXH3 compiled with NEON, for a 32-bit ARM program that may run without it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#if defined(__ARM_PCS_VFP) && __ARM_ARCH >= 7 && !defined(__clang__)
#define HASH_CHOOSES_NEON
#endif

uint64_t hash_with_neon(const void *data, size_t size);
