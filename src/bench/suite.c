#include "bootshift/bench/suite.h"

#include "bootshift/base/embedded.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/ini.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const char *const operation_names[] = {"read", "write", "create", NULL};
const char *const pattern_names[] = {"sequential", "random", "spread", NULL};
const char *const cache_names[] = {"direct", "buffered", "warm", NULL};
const char *const flush_names[] = {"none", "end", "each", NULL};
static const char *const flag_names[] = {"no", "yes", NULL};

int name_index(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (streq(names[i], name))
            return i;
    return -1;
}

static int parse_choice(const char *const *names, const char *value)
{
    if (name_index(names, value) >= 0)
        return name_index(names, value);
    AUTO(strings_free) struct strings choices = {0};
    strings_add_all(&choices, names);
    AUTO_FREE char *list = strings_join(&choices, ", ");
    return refuse("'%s' is not one of %s", value, list);
}

static int parse_blocks(const char *value, uint64_t *bytes)
{
    if (!parse_size(value, bytes) || !*bytes || *bytes % BLOCK_UNIT || *bytes > 64 * TIB)
        return refuse("'%s' is not a size like 4K or 128M, in whole blocks of 4 KiB", value);
    return 0;
}

static int parse_count(const char *value, uint64_t most, uint64_t *count)
{
    if (!parse_number(value, count) || !*count || *count > most)
        return refuse("'%s' is not a number from 1 to %" PRIu64, value, most);
    return 0;
}

static int parse_seconds(const char *value, double *seconds)
{
    char *end;
    *seconds = strtod(value, &end);
    return !*end && *seconds > 0 && *seconds <= 86400 ? 0 : refuse("'%s' is not a time in seconds", value);
}

static int set_suite_value(struct suite *suite, const char *key, const char *value)
{
    if (streq(key, "size"))
        return parse_blocks(value, &suite->size);
    if (streq(key, "fill_seconds"))
        return parse_seconds(value, &suite->fill_seconds);
    if (!streq(key, "read_device"))
        return refuse("not a key of [suite]");
    suite->reads_device = TRY(parse_choice(flag_names, value));
    return 0;
}

static int check_name(const struct suite *suite, const char *name)
{
    if (!*name || strlen(name) >= TEST_NAME_SIZE)
        return refuse("a test's name has 1 to %d characters", TEST_NAME_SIZE - 1);
    for (size_t i = 0; i < suite->count; i++)
        if (streq(suite->tests[i].name, name) || streq(suite->tests[i].unflushed_name, name))
            return refuse("there are two tests named '%s'", name);
    return 0;
}

static int set_test_value(struct suite *suite, const char *key, const char *value)
{
    struct bench_test *test = &suite->tests[suite->count - 1];
    uint64_t depth;
    if (streq(key, "operation")) {
        test->operation = (enum operation)TRY(parse_choice(operation_names, value));
    } else if (streq(key, "pattern")) {
        test->pattern = (enum pattern)TRY(parse_choice(pattern_names, value));
    } else if (streq(key, "cache")) {
        test->cache = (enum cache_use)TRY(parse_choice(cache_names, value));
    } else if (streq(key, "flush")) {
        test->flush = (enum flush)TRY(parse_choice(flush_names, value));
    } else if (streq(key, "new_file")) {
        test->new_file = TRY(parse_choice(flag_names, value));
    } else if (streq(key, "depth")) {
        TRY(parse_count(value, 1024, &depth));
        test->depth = (unsigned)depth;
    } else if (streq(key, "unflushed")) {
        TRY(check_name(suite, value));
        COPY_STRING(test->unflushed_name, value);
    } else if (streq(key, "block")) {
        return parse_blocks(value, &test->block);
    } else if (streq(key, "span")) {
        test->span = UINT64_MAX;
        return streq(value, "device") ? 0 : parse_blocks(value, &test->span);
    } else if (streq(key, "count")) {
        test->count = UINT64_MAX;
        return streq(value, "unlimited") ? 0 : parse_count(value, UINT32_MAX, &test->count);
    } else {
        return streq(key, "seconds") ? parse_seconds(value, &test->seconds) : refuse("not a key of a test");
    }
    return 0;
}

static int take_entry(void *context, const char *section, const char *key, const char *value)
{
    struct suite *suite = context;
    if (streq(section, "suite"))
        return key ? with_context(set_suite_value(suite, key, value), "%s", key) : 0;
    if (key)
        return suite->count ? with_context(set_test_value(suite, key, value), "%s", key)
                            : refuse("'%s' is outside any test", key);
    TRY(check_name(suite, section));
    if (suite->count == SUITE_TEST_LIMIT)
        return refuse("more than %d tests", SUITE_TEST_LIMIT);
    struct bench_test *test = &suite->tests[suite->count++];
    *test = (struct bench_test){.block = MIB, .depth = 1, .seconds = 60};
    COPY_STRING(test->name, section);
    return 0;
}

static int check_test(const struct bench_test *test)
{
    bool reads = test->operation == OPERATION_READ, creates = test->operation == OPERATION_CREATE;
    if (test->depth > 1 && (test->cache != CACHE_DIRECT || test->flush == FLUSH_EACH ||
                            test->pattern == PATTERN_SPREAD || creates))
        return refuse("a depth over 1 needs direct, sequential or random I/O, and no flush = each");
    if (test->depth > 1 && test->block * test->depth > IN_FLIGHT_LIMIT)
        return refuse("block times depth may be %s at most", format_size(IN_FLIGHT_LIMIT).text);
    if (reads ? test->flush != FLUSH_NONE || test->new_file : test->cache == CACHE_WARM)
        return refuse("flush and new_file are for writes, and cache = warm is for reads");
    if (*test->unflushed_name && test->flush != FLUSH_END)
        return refuse("unflushed needs flush = end");
    if (test->pattern == PATTERN_SPREAD && (!test->count || test->count > SAMPLE_LIMIT))
        return refuse("pattern = spread needs a count, of %d at most", SAMPLE_LIMIT);
    if (test->new_file && (test->pattern != PATTERN_SEQUENTIAL || !test->count || test->count == UINT64_MAX))
        return refuse("new_file needs a sequential pattern and a count");
    if (creates && (test->block > MIB || test->flush != FLUSH_EACH))
        return refuse("operation = create needs flush = each, and a block of 1 MiB at most");
    return 0;
}

int suite_parse(const char *name, const char *ini, struct suite *out)
{
    *out = (struct suite){.size = GIB};
    COPY_STRING(out->name, name);
    TRY(ini_read(ini, take_entry, out));
    for (size_t i = 0; i < out->count; i++)
        TRY(with_context(check_test(&out->tests[i]), "[%s]", out->tests[i].name));
    return out->count ? 0 : refuse("it has no tests");
}

int suite_load(const char *name, struct suite *out)
{
    bool is_path = strchr(name, '/') || ends_with(name, ".ini");
    AUTO_FREE char *path = is_path ? xstrdup(name) : sys_path(SUITE_DIRECTORY "/%s.ini", name);
    AUTO_FREE char *stem =
        xstrndup(path_name(path), strlen(path_name(path)) - (ends_with(path, ".ini") ? strlen(".ini") : 0));
    AUTO(text_free) struct text ini = {0};
    if (TRY(file_read(path, INI_FILE_LIMIT, &ini)))
        return with_context(suite_parse(stem, ini.data, out), "%s", path);

    AUTO(text_free) struct text known = {0};
    for (const struct embedded_file *file = embedded_files; file->path; file++) {
        if (!starts_with(file->path, "suites/"))
            continue;
        if (!is_path && streq(path_name(file->path), path_name(path)))
            return suite_parse(stem, file->data, out);
        text_format(&known, "%.*s, ", (int)strcspn(path_name(file->path), "."), path_name(file->path));
    }
    return with_remedy(bad_usage("there is no suite '%s'", name), "Choose from %sor name an .ini file.",
                       text_string(&known));
}

double suite_seconds(const struct suite *suite)
{
    double seconds = suite->fill_seconds;
    for (size_t i = 0; i < suite->count; i++)
        seconds += suite->tests[i].seconds;
    return seconds;
}
