#include "bootshift/bench/engine.h"

#include "bootshift/base/error.h"
#include "bootshift/base/held_name.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

#define LEAST_ROOM (4 * MIB)

/* Somewhere to read and write: the scratch file or the device. */
struct test_area {
    struct area whole;
    bool is_file, is_writable;
    uint64_t filled; /* from its start; reads of anything else would not reach the medium */
};

struct session {
    const struct suite *suite;
    const struct bench_subject *subject;
    struct bench_run *run;
    int directory;
    struct test_area file, device;
};

/* Half of what is free to ordinary users, so that the running system keeps the other half. */
static int room_in(const char *directory, uint64_t *room)
{
    struct statvfs space;
    struct statfs kind;
    if (statvfs(directory, &space) < 0 || statfs(directory, &kind) < 0)
        return refuse_errno("cannot use %s", directory);
    *room = round_down((uint64_t)space.f_bavail * space.f_frsize / 2, MIB);
    if (kind.f_type == MSDOS_SUPER_MAGIC)
        *room = min_u64(*room, 4 * GIB - MIB);
    if (kind.f_type == TMPFS_MAGIC)
        *room = min_u64(*room, 64 * MIB);
    if ((uint32_t)kind.f_type == RAMFS_MAGIC) /* it has no size */
        *room = 16 * MIB;
    if (*room < LEAST_ROOM)
        return with_remedy(refuse("%s has too little free space for a scratch file", directory),
                           "It needs %s free.", format_size(2 * LEAST_ROOM).text);
    return 0;
}

int bench_check_directory(const char *directory)
{
    uint64_t room;
    if (faccessat(AT_FDCWD, directory, W_OK | X_OK, AT_EACCESS) < 0)
        return with_remedy(refuse_errno("cannot make a scratch file in %s", directory),
                           "Name a directory that you may write to, or use sudo.");
    AUTO_CLOSE int held = TRY(path_open(directory, O_PATH | O_DIRECTORY));
    return room_in(directory, &room);
}

static void add_caveat(struct bench_run *run, const char *caveat)
{
    if (!*run->caveat)
        COPY_STRING(run->caveat, caveat);
}

static int open_scratch(struct session *session)
{
    const char *directory = session->subject->directory;
    struct statfs kind;
    session->file = (struct test_area){
        .whole = {.name = directory, .fd = -1, .watcher = session->subject->watcher},
        .is_file = true,
        .is_writable = true,
    };
    if (room_in(directory, &session->file.whole.size) < 0)
        return ERROR_FAILED;
    session->directory = TRY(path_open(directory, O_RDONLY | O_DIRECTORY));
    if (fstatfs(session->directory, &kind) < 0)
        return fail_errno("cannot open %s", directory);
    if (kind.f_type == TMPFS_MAGIC)
        add_caveat(session->run, "This is tmpfs: the figures are the speed of memory, not of a drive.");
    session->file.whole.fd = TRY(scratch_open(session->directory, directory));
    return 0;
}

static int set_direct(struct session *session, const struct area *area, bool direct)
{
    int flags = fcntl(area->fd, F_GETFL);
    if (flags >= 0 && fcntl(area->fd, F_SETFL, direct ? flags | O_DIRECT : flags & ~O_DIRECT) == 0)
        return 0;
    if (errno != EINVAL)
        return fail_errno("cannot set direct I/O on %s", area->name);
    add_caveat(session->run, "This filesystem has no direct I/O: the figures include the cache in memory, "
                             "and are not the drive's.");
    return 0;
}

/* Nothing of an earlier test may be left to write, or to answer a read. */
static int settle(const struct test_area *test_area)
{
    if (test_area->is_writable && fdatasync(test_area->whole.fd) < 0)
        return fail_errno("cannot flush %s", test_area->whole.name);
    errno = posix_fadvise(test_area->whole.fd, 0, 0, POSIX_FADV_DONTNEED);
    return errno ? fail_errno("cannot empty the cache of %s", test_area->whole.name) : 0;
}

/* One sequential pass that is not reported. */
static int sweep(const struct area *area, enum operation operation, enum cache_use cache, double seconds,
                 uint64_t *bytes)
{
    struct bench_test pass = {
        .operation = operation, .cache = cache, .block = MIB, .depth = 1, .seconds = seconds};
    struct bench_result result = {0};
    TRY(measure(&pass, area, &result, NULL));
    *bytes = result.bytes;
    return 0;
}

/* Writes the area, or cuts it down to what could be written in the suite's time. */
static int fill(struct session *session, struct test_area *test_area, struct area *area)
{
    double seconds = session->suite->fill_seconds;
    if (test_area->filled < area->size && !(seconds > 0 && test_area->filled)) {
        struct area rest = test_area->whole;
        uint64_t from = round_down(test_area->filled, MIB), written;
        rest.start += from;
        rest.size = min_u64(round_up(area->size, MIB), test_area->whole.size) - from;
        progress_step("%s: writing %s%s of test data", session->run->label, seconds > 0 ? "up to " : "",
                      format_size(rest.size).text);
        TRY(set_direct(session, &rest, true));
        /* Extending a file with each write would scatter it. Not every filesystem can reserve. */
        if (test_area->is_file && fallocate(rest.fd, 0, (off_t)rest.start, (off_t)rest.size) < 0 &&
            errno == ENOSPC)
            return fail_errno("cannot make the scratch file in %s", rest.name);
        TRY(sweep(&rest, OPERATION_WRITE, CACHE_DIRECT, seconds > 0 ? seconds : 86400, &written));
        test_area->filled = from + written;
    }
    area->size = min_u64(area->size, test_area->filled);
    return 0;
}

static int prepare_area(struct session *session, const struct bench_test *test, struct test_area *test_area,
                        struct area *area)
{
    bool whole_device = test->span == UINT64_MAX && !test_area->is_file;
    uint64_t wanted = test->span && test->span != UINT64_MAX ? test->span : session->suite->size, unused;
    if (test->new_file && __builtin_mul_overflow(test->block, test->count, &wanted))
        wanted = UINT64_MAX;
    *area = test_area->whole;
    area->size = whole_device ? area->size : min_u64(area->size, wanted);
    if (test->operation == OPERATION_CREATE) {
        area->fd = session->directory;
        return 0;
    }
    if (test->new_file && test_area->is_file) {
        test_area->filled = 0;
        if (ftruncate(area->fd, 0) < 0)
            return fail_errno("cannot empty the scratch file in %s", area->name);
    }
    if (!test->new_file && !whole_device && test_area->is_writable)
        TRY(fill(session, test_area, area));
    TRY(settle(test_area));
    TRY(set_direct(session, area, test->cache == CACHE_DIRECT));
    return test->cache == CACHE_WARM ? sweep(area, OPERATION_READ, CACHE_WARM, 86400, &unused) : 0;
}

static int by_speed(const void *a, const void *b)
{
    double first = ((const struct bench_result *)a)->bytes_per_second;
    double second = ((const struct bench_result *)b)->bytes_per_second;
    return (first > second) - (first < second);
}

static void repeats_free(struct bench_results *repeats)
{
    FOR_EACH (repeat, repeats)
        free(repeat->samples.items);
    free(repeats->items);
}

static void add_median(struct bench_results *repeats, struct bench_run *run)
{
    struct bench_result *all = repeats->items, *result = LIST_APPEND(&run->tests);
    size_t low = (repeats->count - 1) / 2, high = repeats->count / 2;
    qsort(all, repeats->count, sizeof(*all), by_speed);
    *result = all[low];
    all[low].samples = (struct speeds){0};
    result->bytes_per_second = (all[low].bytes_per_second + all[high].bytes_per_second) / 2;
    result->iops = (all[low].iops + all[high].iops) / 2;
    result->repeats = (unsigned)repeats->count;
    result->best = all[repeats->count - 1].bytes_per_second;
    result->spread = (result->best - all[0].bytes_per_second) / result->bytes_per_second;
}

static struct bench_result *add_result(struct bench_results *list, const struct bench_test *test,
                                       bool unflushed)
{
    struct bench_result *result = LIST_APPEND(list);
    *result = (struct bench_result){.operation = test->operation,
                                    .pattern = test->pattern,
                                    .cache = test->cache,
                                    .flush = unflushed ? FLUSH_NONE : test->flush,
                                    .block = test->block,
                                    .depth = test->depth};
    copy_string(result->name, sizeof(result->name), unflushed ? test->unflushed_name : test->name);
    return result;
}

static int run_test(struct session *session, const struct bench_test *test, unsigned repeats)
{
    const struct bench_subject *subject = session->subject;
    bool reads = test->operation == OPERATION_READ;
    bool on_device = !subject->directory || (reads && session->suite->reads_device && subject->device >= 0);
    struct test_area *test_area = on_device ? &session->device : &session->file;
    if (on_device && !reads && (test->operation == OPERATION_CREATE || !test_area->is_writable)) {
        struct bench_result *result = add_result(&session->run->tests, test, false);
        COPY_STRING(result->skipped, test->operation == OPERATION_CREATE ? "needs a mounted filesystem"
                                                                         : "a raw disk is only read");
        return 0;
    }
    AUTO(repeats_free) struct bench_results flushed = {0};
    AUTO(repeats_free) struct bench_results unflushed = {0};
    do {
        struct area area;
        struct bench_result *result = add_result(&flushed, test, false);
        TRY(prepare_area(session, test, test_area, &area));
        if (flushed.count == 1)
            progress_step("%s: %s", session->run->label, test->name);
        TRY(measure(test, &area, result, add_result(&unflushed, test, true)));
        if (test->new_file)
            test_area->filled =
                max_u64(test_area->filled, min_u64(result->bytes, round_down(area.size, result->block)));
    } while (flushed.count < repeats);
    if (*test->unflushed_name)
        add_median(&unflushed, session->run);
    add_median(&flushed, session->run);
    return 0;
}

static int run_tests(struct session *session, unsigned repeats)
{
    if (session->subject->directory)
        TRY(open_scratch(session));
    for (size_t i = 0; i < session->suite->count; i++)
        TRY(run_test(session, &session->suite->tests[i], repeats));
    return session->subject->device >= 0 ? settle(&session->device) : 0;
}

int bench_execute(const struct suite *suite, const struct bench_subject *subject, unsigned repeats,
                  struct bench_run *run)
{
    struct session session = {
        .suite = suite,
        .subject = subject,
        .run = run,
        .directory = -1,
        .file.whole.fd = -1,
        .device = {.whole = {subject->device_name, subject->device, subject->start,
                             round_down(subject->size, BLOCK_UNIT), subject->watcher},
                   .is_writable = subject->device_is_expendable},
    };
    int flags = subject->device >= 0 ? fcntl(subject->device, F_GETFL) : -1;
    int status = run_tests(&session, repeats);
    close_descriptor(&session.file.whole.fd);
    close_descriptor(&session.directory);
    if (flags >= 0 && fcntl(subject->device, F_SETFL, flags) < 0 && status == 0)
        return fail_errno("cannot restore direct I/O on %s", subject->device_name);
    return status;
}
