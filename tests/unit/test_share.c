/* Shared drives: how their own partitions are known, and the fence around them. */
#include "bootshift/base/error.h"
#include "bootshift/base/memory.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/share.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#undef fail
#include <cmocka.h>

#define ROOT_UUID "7c1d2e3f-aaaa-4bbb-8ccc-9a840c97f1be"

static struct table *make_table(void)
{
    struct table *table = xalloc(sizeof(*table));
    *table = (struct table){.kind = TABLE_MBR, .id = "5e3da3da", .sector_size = 512, .count = 4};
    for (unsigned i = 0; i < 4; i++)
        table->items[i] = (struct partition){.number = i + 1, .start = (i + 1) * MIB, .size = MIB};
    table->items[0].fs = (struct fs_identity){"vfat", "1234-ABCD", ""};
    table->items[1].fs = (struct fs_identity){"vfat", "493F-9025", ""};
    table->items[2].fs = (struct fs_identity){"ext4", ROOT_UUID, ""};
    table->items[3].fs = (struct fs_identity){"ext4", "e139ce78-9841-40fe-8823-96a304a09859", ""};
    return table;
}

/* Drives in use have such UUIDs, so the formulas must never change. */
static void own_partitions_are_known_by_their_uuids(void **state)
{
    (void)state;
    AUTO_FREE struct table *table = make_table();
    share_recognise(&MEDIUM_CLOSED, table);
    assert_true(table->is_shared);
    assert_int_equal(table->count, 2);
    assert_int_equal(table->items[0].number, 2);
    assert_int_equal(share_root(table)->number, 3);
    assert_null(table_find(table, 4));

    table_join(table);
    assert_int_equal(table->count, 4);
    COPY_STRING(table->id, "0badcafe");
    share_recognise(&MEDIUM_CLOSED, table);
    assert_false(table->is_shared);
}

static void no_write_passes_the_fence(void **state)
{
    (void)state;
    AUTO_FREE struct table *table = make_table();
    AUTO(medium_close)
    struct medium medium = {
        .path = xstrdup("drive"), .fd = memfd_create("drive", 0), .is_image = true, .size = 6 * MIB};
    const char two[] = {1, 1};
    char found[2];
    assert_int_equal(ftruncate(medium.fd, (off_t)medium.size), 0);
    share_recognise(&medium, table);
    share_fence(&medium, table);
    assert_int_equal(medium_write(&medium, two, 2, 2 * MIB), 0);
    assert_int_equal(medium_write(&medium, two, 2, 3 * MIB - 1), 0);
    assert_int_equal(medium_write(&medium, two, 2, 4 * MIB - 2), 0);
    const uint64_t outside[] = {0, 2 * MIB - 1, 4 * MIB - 1, 5 * MIB};
    for (size_t i = 0; i < COUNT_OF(outside); i++) {
        assert_int_equal(medium_write(&medium, two, 2, outside[i]), ERROR_FAILED);
        assert_int_equal(medium_punch_hole(&medium, outside[i], 2), ERROR_FAILED);
    }
    assert_int_equal(medium_read(&medium, found, 2, 4 * MIB - 1), 0);
    assert_memory_equal(found, "\1", 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(own_partitions_are_known_by_their_uuids),
        cmocka_unit_test(no_write_passes_the_fence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
