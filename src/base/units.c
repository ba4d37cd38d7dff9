#include "bootshift/base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

struct phrase format_size(uint64_t bytes)
{
    static const char prefixes[] = "KMGTPE";
    struct phrase phrase;
    double value = (double)bytes / 1024;
    size_t prefix = 0;
    for (; value >= 1023.95; prefix++)
        value /= 1024;
    if (bytes < 1024)
        snprintf(phrase.text, sizeof(phrase.text), "%" PRIu64 " B", bytes);
    else
        snprintf(phrase.text, sizeof(phrase.text), "%.1f %ciB", value, prefixes[prefix]);
    return phrase;
}

struct phrase format_speed(double bytes_per_second)
{
    struct phrase phrase;
    double rate = bytes_per_second / 1e6;
    snprintf(phrase.text, sizeof(phrase.text), "%.*f MB/s", rate >= 99.95 ? 0 : rate >= 9.995 ? 1 : 2, rate);
    return phrase;
}

struct phrase format_duration(double seconds)
{
    struct phrase phrase;
    unsigned whole = seconds > 0 && seconds < 4e9 ? (unsigned)(seconds + 0.5) : 0;
    if (seconds < 9.95)
        snprintf(phrase.text, sizeof(phrase.text), "%.1f s", seconds > 0 ? seconds : 0);
    else if (whole < 60)
        snprintf(phrase.text, sizeof(phrase.text), "%u s", whole);
    else if (whole < 3600)
        snprintf(phrase.text, sizeof(phrase.text), "%u min %02u s", whole / 60, whole % 60);
    else
        snprintf(phrase.text, sizeof(phrase.text), "%u h %02u min", whole / 3600, whole / 60 % 60);
    return phrase;
}

struct phrase format_instant(int64_t epoch_seconds)
{
    struct phrase phrase = {"unknown"};
    time_t when = (time_t)epoch_seconds;
    struct tm parts;
    if (gmtime_r(&when, &parts))
        strftime(phrase.text, sizeof(phrase.text), "%Y-%m-%dT%H:%M:%SZ", &parts);
    return phrase;
}

static bool take_digits(const char **cursor, uint64_t *number)
{
    const char *start = *cursor;
    for (*number = 0; isdigit((unsigned char)**cursor); ++*cursor)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, **cursor - '0', number))
            return false;
    return *cursor != start;
}

bool parse_number(const char *string, uint64_t *number)
{
    uint64_t value;
    if (!take_digits(&string, &value) || *string)
        return false;
    *number = value;
    return true;
}

bool parse_size(const char *string, uint64_t *bytes)
{
    static const char prefixes[] = "KMGTP";
    uint64_t whole, unit = 1;
    double fraction = 0, place = 1;
    if (!take_digits(&string, &whole))
        return false;
    if (*string == '.')
        while (isdigit((unsigned char)*++string))
            fraction += (*string - '0') * (place /= 10);
    string += *string == ' ';

    const char *prefix = *string ? strchr(prefixes, toupper((unsigned char)*string)) : NULL;
    string += prefix != NULL;
    bool decimal = strcasecmp(string, "B") == 0;
    if (*string && !decimal && !(prefix && strcasecmp(string, "iB") == 0))
        return false;
    for (const char *step = prefixes; prefix && step <= prefix; step++)
        unit *= decimal ? 1000 : 1024;
    if (__builtin_mul_overflow(whole, unit, &whole) || whole > INT64_MAX || (unit == 1 && fraction > 0))
        return false;
    *bytes = whole + (uint64_t)(fraction * (double)unit);
    return true;
}

double monotonic_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int64_t epoch_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
