/* The hash of all copied data: XXH3, by the fastest code that this CPU runs. */
#pragma once

#include <stddef.h>
#include <stdint.h>

uint64_t hash_data(const void *data, size_t size);
