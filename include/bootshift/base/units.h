/* Sizes, speeds and times: for people, and from them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define TIB (1024 * GIB)
#define SECOND INT64_C(1000000000) /* in nanoseconds */

/* Returned by value, so that format_size(n).text can be an argument of printf. */
struct phrase {
    char text[40];
};

struct phrase format_size(uint64_t bytes);           /* "1.2 GiB" */
struct phrase format_speed(double bytes_per_second); /* "43.9 MB/s" */
struct phrase format_duration(double seconds);       /* "2 min 05 s" */
struct phrase format_instant(int64_t epoch_seconds); /* "2025-03-01T12:00:00Z" */

/* Digits only. False on anything else, and on overflow. */
bool parse_number(const char *string, uint64_t *number);
/* "512M", "1.5GiB" (powers of 1024) or "64GB" (powers of 1000). */
bool parse_size(const char *string, uint64_t *bytes);

double monotonic_seconds(void);
int64_t epoch_nanoseconds(void); /* on the clock that stamps files */

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}
static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}
static inline uint64_t round_down(uint64_t value, uint64_t unit)
{
    return value / unit * unit;
}
static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return round_down(value + unit - 1, unit);
}
