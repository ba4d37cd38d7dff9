/* An overlay against a plain array, and its redo log against interruptions and damage. */
#include "bootshift/base/error.h"
#include "bootshift/disk/overlay.h"
#include "support_random.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#undef fail
#include <cmocka.h>

#define BLOCK ((size_t)REDO_BLOCK)
#define SIZE (1500 * BLOCK + 1024)
#define GROWTH (40 * BLOCK)

static struct medium in_memory(const void *content, size_t size)
{
    struct medium medium = {
        .path = xstrdup("disk"), .fd = memfd_create("disk", 0), .is_image = true, .size = size};
    assert_int_equal(write(medium.fd, content, size), size);
    return medium;
}

static void fill(uint8_t *data, size_t size, uint64_t *seed)
{
    for (size_t i = 0, value = (size_t)random_below(seed, 251); i < size; i++)
        data[i] = (uint8_t)(value + i / 509 + i);
}

static void assert_holds(const struct medium *disk, const uint8_t *wanted, struct extents *ranges)
{
    AUTO_FREE uint8_t *found = xalloc((size_t)disk->size);
    assert_int_equal(medium_read(disk, found, (size_t)disk->size, 0), 0);
    FOR_EACH (range, ranges)
        assert_int_equal(
            memcmp(found + range->start, wanted + range->start, (size_t)(range->end - range->start)), 0);
}

/* A free block holds anything until it is first read or written, and from then on what was found or put. */
static void play(uint64_t seed, bool has_store)
{
    size_t size = SIZE + (has_store ? GROWTH : 0);
    AUTO_FREE uint8_t *old = xalloc(size);
    AUTO_FREE uint8_t *model = xalloc(size);
    AUTO_FREE uint8_t *found = xalloc(size);
    AUTO(extents_free) struct extents free_blocks = {0};
    AUTO(extents_free) struct extents used = {0};
    AUTO(extents_free) struct extents known = {0};
    fill(old, SIZE, &seed);
    memcpy(model, old, size);
    for (size_t start = 5 * BLOCK; start < SIZE - 100 * BLOCK; start += 100 * BLOCK)
        extents_add(&free_blocks, start + random_below(&seed, 9000), 85 * BLOCK);
    extents_add(&used, 0, SIZE);
    extents_subtract(&used, &free_blocks);
    extents_unite(&known, &used);
    AUTO(medium_close) struct medium disk = in_memory(old, SIZE);
    AUTO(medium_close) struct medium store = in_memory("", 0);
    store.size = UINT64_MAX;
    AUTO(overlay_free)
    struct overlay *overlay = overlay_new(
        &(struct overlay_options){&disk, has_store ? &store : NULL, size, OVERLAY_LIMIT, &free_blocks, NULL});

    for (int turn = 0; turn < 200; turn++) {
        size_t length = 1 + (size_t)random_below(&seed, 5 * BLOCK);
        size_t offset = turn == 0   ? 0
                        : turn == 1 ? size - length
                                    : (size_t)random_below(&seed, size - length);
        if (turn < 2 || random_below(&seed, 4)) {
            fill(model + offset, length, &seed);
            assert_int_equal(overlay_write(overlay, model + offset, length, offset), 0);
        } else {
            assert_int_equal(overlay_read(overlay, found, length, offset), 0);
            for (size_t i = 0; i < length; i++)
                if (found[i] != model[offset + i]) {
                    assert_false(extents_touch(&known, offset + i, 1));
                    model[offset + i] = found[i];
                }
        }
        extents_add(&known, offset, length);
    }
    struct redo_link head;
    struct redo_log log;
    assert_int_equal(overlay_seal(overlay, 7, &head), 0);
    assert_holds(&disk, old, &used);

    const struct medium *holder = has_store ? &store : &disk;
    store.size = (uint64_t)lseek(store.fd, 0, SEEK_END);
    for (int replay = 0; replay < 2; replay++) {
        assert_int_equal(redo_open(holder, head, &log), 0);
        assert_int_equal(redo_replay(&log, &disk), 0);
    }
    assert_int_equal(medium_read(&disk, found, 512, 0), 0);
    assert_memory_equal(found, old, 512);
    assert_int_equal(medium_write(&disk, log.head.first_sector, 512, 0), 0);
    assert_int_equal(disk.size, size);
    extents_tidy(&known);
    assert_holds(&disk, model, &known);

    assert_int_equal(medium_write(holder, "damage", 6, log.head.first.slot * BLOCK + 99), 0);
    assert_int_equal(redo_open(holder, head, &log), ERROR_FAULT);
}

static void test_slots_in_free_blocks(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 8; seed++)
        play(seed, false);
}

static void test_slots_in_a_file(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 4; seed++)
        play(seed, true);
}

static void test_full_overlay_refuses_and_keeps_the_disk(void **state)
{
    (void)state;
    static const uint8_t old[8 * BLOCK], new[3 * BLOCK] = {1, [BLOCK] = 2, [2 * BLOCK] = 3};
    AUTO(medium_close) struct medium disk = in_memory(old, sizeof(old));
    AUTO(extents_free) struct extents free_blocks = {0};
    AUTO(extents_free) struct extents used = {0};
    extents_add(&used, 0, 6 * BLOCK);
    extents_add(&free_blocks, 6 * BLOCK, 2 * BLOCK);
    AUTO(overlay_free)
    struct overlay *overlay =
        overlay_new(&(struct overlay_options){&disk, NULL, sizeof(old), OVERLAY_LIMIT, &free_blocks, NULL});
    assert_int_equal(overlay_write(overlay, new, 2 * BLOCK, 0), 0);
    assert_false(overlay_is_broken(overlay));
    assert_int_equal(overlay_write(overlay, new, sizeof(new), 0), ERROR_REFUSED);
    assert_true(overlay_is_broken(overlay));
    assert_holds(&disk, old, &used);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_slots_in_free_blocks),
        cmocka_unit_test(test_slots_in_a_file),
        cmocka_unit_test(test_full_overlay_refuses_and_keeps_the_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
