/* Reading any part of a compressed image, against the bytes that went in. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/packed.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include <cmocka.h>

#define SIZE ((size_t)(25 * MIB + 777))
#define READS 24

static char directory[] = "/tmp/bootshift-packed.XXXXXX";
static uint8_t *plain;

static uint64_t next_random(void)
{
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + 1;
    return state >> 33;
}

static int set_memory(const char *figures)
{
    return file_replace("proc/meminfo", figures, strlen(figures), 0600);
}

/* Noise, repeats of what came a little earlier, and a hole. */
static int set_up(void **state)
{
    (void)state;
    plain = xalloc(SIZE);
    for (size_t at = 0; at < SIZE; at++)
        if (at < 9 * MIB || at > 12 * MIB)
            plain[at] = at < 30000 || at % 4096 < 900 ? (uint8_t)next_random() : plain[at - 20011];
    if (!mkdtemp(directory) || chdir(directory) < 0 || directory_make("proc", 0700) < 0)
        return -1;
    sysroot_set(directory);
    return set_memory("MemAvailable: 65536 kB") < 0 ? -1 : file_replace("image", plain, SIZE, 0600);
}

static int tear_down(void **state)
{
    (void)state;
    free(plain);
    return RUN("rm", "-r", directory);
}

static struct packed_facts assert_reads_anywhere(const char *name)
{
    AUTO(packed_reader_close) struct packed_reader *reader = NULL;
    AUTO_FREE uint8_t *data = xalloc(MIB);
    assert_int_equal(packed_reader_open(name, PACKED_CHECK_FIRST, &reader), 0);
    assert_int_equal(packed_reader_facts(reader).size, SIZE);
    for (int i = 0; i < READS; i++) {
        size_t size = (size_t)(next_random() % (i % 2 ? MIB : 5000)) + 1;
        size_t offset = i == 1 ? 0 : i == READS - 1 ? SIZE - size : (size_t)(next_random() % (SIZE - size));
        assert_int_equal(packed_reader_read(reader, data, size, offset), 0);
        assert_true(memcmp(data, plain + offset, size) == 0);
    }
    assert_true(packed_reader_read(reader, data, 2, SIZE - 1) < 0);
    return packed_reader_facts(reader);
}

static void spoil(const char *name)
{
    AUTO_CLOSE int fd = open(name, O_RDWR | O_CLOEXEC);
    assert_int_equal(write_exactly(fd, "damage", 6, (uint64_t)lseek(fd, 0, SEEK_END) / 4, name), 0);
}

static void assert_refused(const char *name, const char *cause)
{
    struct packed_reader *reader = NULL;
    assert_int_equal(packed_reader_open(name, PACKED_CHECK_FIRST, &reader), ERROR_REFUSED);
    assert_true(strstr(error_last()->cause, cause) || strstr(error_last()->remedy, cause));
}

static void our_images_seek_quickly_and_show_damage(void **state)
{
    AUTO(medium_close) struct medium image = MEDIUM_CLOSED;
    (void)state;
    assert_int_equal(medium_open("./image", &image), 0);
    for (const char *const *name = ARGV("own.gz", "own.xz", "own.zst"); *name; name++) {
        AUTO_CLOSE int fd = open(*name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        assert_int_equal(packed_write(&image, fd, *name), 0);
        assert_false(assert_reads_anywhere(*name).seeks_slowly);
        spoil(*name);
        assert_refused(*name, "damaged");
    }
}

static void a_single_stream_is_read_from_restart_points(void **state)
{
    (void)state;
    assert_int_equal(RUN("zstd", "-q", "--zstd=wlog=14", "image"), 0);
    assert_false(assert_reads_anywhere("image.zst").seeks_slowly);
    assert_int_equal(RUN("xz", "-k", "-T1", "--lzma2=preset=0,dict=64KiB", "image"), 0);
    assert_false(assert_reads_anywhere("image.xz").seeks_slowly);
    assert_int_equal(RUN("gzip", "-k1", "image"), 0);
    assert_int_equal(RUN("truncate", "-s", "+600K", "image.gz"), 0);
    assert_in_range(assert_reads_anywhere("image.gz").data, SIZE - 3 * MIB, SIZE - 2 * MIB);
}

/* zstd notices the change only at the end of its frame, which this reader never comes to. */
static void a_change_after_the_check_is_never_passed_on(void **state)
{
    AUTO(packed_reader_close) struct packed_reader *reader = NULL;
    AUTO_FREE uint8_t *data = xalloc(8 * MIB);
    (void)state;
    assert_int_equal(RUN("zstd", "-q1", "image", "-o", "changing.zst"), 0);
    assert_int_equal(packed_reader_open("changing.zst", PACKED_CHECK_FIRST, &reader), 0);
    spoil("changing.zst");
    assert_true(packed_reader_read(reader, data, 8 * MIB, 0) < 0);
}

static void a_long_window_is_read_or_the_memory_is_named(void **state)
{
    /* From a pipe, so that zstd cannot fit the window to the size. */
    const struct text input = {(char *)plain, SIZE, SIZE};
    (void)state;
    assert_int_equal(
        run(&(struct run){.argv = ARGV("zstd", "-q1", "--long=28", "-o", "long.zst"), .input = &input}), 0);
    assert_refused("long.zst", "MiB of memory");
    assert_int_equal(set_memory("MemAvailable: 400000 kB"), 0);
    assert_true(assert_reads_anywhere("long.zst").seeks_slowly);
}

#define NOISE_MIBS 160

static void make_noise(uint64_t *words, uint64_t mib)
{
    for (uint64_t i = 0; i < MIB / 8; i++)
        words[i] = XXH3_64bits_withSeed(&i, sizeof(i), mib);
}

/* Its states, one for every few MiB, do not all fit into 16 MiB. */
static void restart_points_are_thinned_out_and_then_given_up(void **state)
{
    AUTO(packed_reader_close) struct packed_reader *reader = NULL;
    AUTO_CLOSE int fd = open("noise", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    AUTO_FREE uint64_t *wanted = xalloc(MIB);
    AUTO_FREE uint8_t *data = xalloc(MIB);
    (void)state;
    assert_int_equal(set_memory("MemAvailable: 65536 kB"), 0);
    for (uint64_t mib = 0; mib < NOISE_MIBS; mib++) {
        make_noise(wanted, mib);
        assert_int_equal(write_exactly(fd, wanted, MIB, mib * MIB, "noise"), 0);
    }
    assert_int_equal(RUN("zstd", "-q1", "noise"), 0);
    assert_int_equal(packed_reader_open("noise.zst", PACKED_CHECK_FIRST, &reader), 0);
    assert_false(packed_reader_facts(reader).cannot_seek);
    for (int mib = NOISE_MIBS - 1; mib >= 0; mib -= 13) {
        make_noise(wanted, (uint64_t)mib);
        assert_int_equal(packed_reader_read(reader, data, MIB, (uint64_t)mib * MIB), 0);
        assert_true(memcmp(data, wanted, MIB) == 0);
    }
    packed_reader_close(&reader);
    assert_int_equal(RUN("zstd", "-qf1", "--zstd=wlog=24", "noise"), 0);
    assert_int_equal(packed_reader_open("noise.zst", PACKED_CHECK_FIRST, &reader), 0);
    assert_true(packed_reader_facts(reader).cannot_seek);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(our_images_seek_quickly_and_show_damage),
        cmocka_unit_test(a_single_stream_is_read_from_restart_points),
        cmocka_unit_test(a_change_after_the_check_is_never_passed_on),
        cmocka_unit_test(a_long_window_is_read_or_the_memory_is_named),
        cmocka_unit_test(restart_points_are_thinned_out_and_then_given_up),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
