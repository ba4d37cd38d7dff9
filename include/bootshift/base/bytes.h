/* Integers in on-disk byte order, at any alignment. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline uint64_t get_le(const void *data, size_t width)
{
    uint64_t value = 0;
    while (width--)
        value = value << 8 | ((const uint8_t *)data)[width];
    return value;
}

static inline uint64_t get_be(const void *data, size_t width)
{
    uint64_t value = 0;
    for (size_t i = 0; i < width; i++)
        value = value << 8 | ((const uint8_t *)data)[i];
    return value;
}

static inline void put_le(void *data, size_t width, uint64_t value)
{
    for (size_t i = 0; i < width; i++, value >>= 8)
        ((uint8_t *)data)[i] = (uint8_t)value;
}

static inline void put_be(void *data, size_t width, uint64_t value)
{
    for (; width--; value >>= 8)
        ((uint8_t *)data)[width] = (uint8_t)value;
}
