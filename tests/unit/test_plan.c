#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/clone/plan.h"
#include "bootshift/disk/table_write.h"
#include "support_random.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#undef fail /* cmocka has one too */
#include <cmocka.h>

static struct table source;
static struct plan_input input;
static struct plan plan;
static struct notes notes;

static void start_disk(enum table_kind kind)
{
    extents_free(&input.loader_sectors);
    shape_free(&input.shape);
    source = (struct table){.kind = kind, .sector_size = 512};
    COPY_STRING(source.id, kind == TABLE_MBR ? "5e3da3da" : "0f0e0d0c-0b0a-4908-8706-050403020100");
    if (kind == TABLE_GPT) {
        source.gpt_entries_start = 1024;
        source.gpt_entry_count = 128;
        source.gpt_first_usable = 34 * 512;
    }
    input = (struct plan_input){
        .source = &source, .target_sector_size = 512, .source_table_sound = true, .seed = 1};
}

static struct partition *add(unsigned number, uint64_t start, uint64_t size, const char *type, uint64_t data)
{
    struct partition *partition = &source.items[source.count];
    bool is_fat = streq(type, "vfat");
    *partition = (struct partition){.number = number, .start = start, .size = size};
    COPY_STRING(partition->type, source.kind == TABLE_GPT ? "0fc63daf-8483-4772-8e79-3d69d8477de4"
                                 : is_fat                 ? "0c"
                                                          : "83");
    snprintf(partition->partuuid, sizeof(partition->partuuid),
             source.kind == TABLE_GPT ? "b921b045-1df0-41c3-af44-4c6f280d3f%02x" : "5e3da3da-%02x", number);
    COPY_STRING(partition->fs.type, type);
    if (*type)
        snprintf(partition->fs.uuid, sizeof(partition->fs.uuid),
                 is_fat ? "ABCD-00%02X" : "11111111-2222-4333-8444-5555555555%02x", number);
    input.facts[source.count++].fs = (struct fs_facts){.size = size,
                                                       .needed = data,
                                                       .data = data,
                                                       .largest_size = 16 * TIB,
                                                       .unit = is_fat ? 512 : 4096,
                                                       .fixed_size = is_fat};
    source.disk_size = max_u64(source.disk_size, round_up(start + size, MIB) + MIB);
    return partition;
}

static void add_extended(unsigned number, uint64_t start, uint64_t size)
{
    struct partition *extended = add(number, start, size, "", 0);
    extended->extended = true;
    COPY_STRING(extended->type, "05");
}

static void start_pi_card(uint64_t size, uint64_t data)
{
    start_disk(TABLE_MBR);
    add(1, 4 * MIB, 512 * MIB, "vfat", 60 * MIB);
    add(2, 516 * MIB, size - 516 * MIB, "ext4", data);
    source.disk_size = size;
    input.boot = 1;
    input.root = 2;
}

static int make_plan(uint64_t target_size)
{
    plan_free(&plan);
    notes_free(&notes);
    memset(&plan, 0, sizeof(plan));
    input.target_size = target_size;
    return plan_clone(&input, &plan, &notes);
}

static void a_128_gb_card_fits_a_120_gb_drive(void **state)
{
    (void)state;
    start_pi_card(127865454592, 20 * GIB);
    assert_int_equal(make_plan(120034123776), 0);
    assert_int_equal(plan.steps[0].method, METHOD_BLOCKS);
    assert_int_equal(plan.steps[1].method, METHOD_FILES);
    assert_int_equal(plan.table.items[1].start + plan.table.items[1].size, round_down(120034123776, MIB));

    assert_int_equal(make_plan(20 * GIB), ERROR_REFUSED);
    assert_non_null(strstr(error_last()->cause, "too small by 1.8 GiB"));
}

static void a_root_that_fills_the_target_leaves_no_room_for_data(void **state)
{
    (void)state;
    start_pi_card(128 * GIB, 20 * GIB);
    shape_set(&input.shape, "/", volume_name_of(&source.items[1]));
    COPY_STRING(input.options.data_directory, "/srv");
    input.root_part = input.data_part = input.facts[1].fs;
    assert_int_equal(make_plan(120 * GIB), ERROR_REFUSED);
    assert_non_null(strstr(error_last()->remedy, "--root-size"));
    input.options.root_size = 32 * GIB;
    assert_int_equal(make_plan(120 * GIB), 0);
}

static void the_partition_that_would_grow_also_gives_way(void **state)
{
    (void)state;
    start_pi_card(32 * GIB, 8 * GIB);
    input.written = add(3, 32 * GIB, 200 * GIB, "ext4", 50 * GIB)->number;
    assert_int_equal(make_plan(215 * GIB), 0);
    assert_int_equal(plan.table.items[1].size, source.items[1].size);
    assert_int_equal(plan.table.items[2].size, 183 * GIB);
}

static void an_equal_target_keeps_the_last_odd_sectors(void **state)
{
    (void)state;
    start_pi_card(8 * GIB + 3584, GIB);
    assert_int_equal(make_plan(source.disk_size), 0);
    assert_int_equal(plan.table.items[1].size, source.items[1].size);
    assert_int_equal(plan.steps[1].method, METHOD_BLOCKS);
    assert_int_equal(plan.bytes, 4 * MIB - 512 + 60 * MIB + GIB);
}

static void a_full_data_partition_and_root_both_give_way(void **state)
{
    (void)state;
    start_pi_card(8 * GIB, 6 * GIB);
    add(3, 8 * GIB, 56 * GIB, "ext4", 10 * GIB);
    assert_int_equal(make_plan(32 * GIB), 0);
    assert_true(plan.table.items[1].size > 6 * GIB + 512 * MIB);
    assert_true(plan.table.items[2].size > 20 * GIB);
    assert_int_equal(plan.table.items[0].size, 512 * MIB);
}

static void a_container_is_refused_only_where_its_copy_would_do_harm(void **state)
{
    (void)state;
    start_pi_card(8 * GIB, GIB);
    add(3, 8 * GIB, GIB, "LVM2_member", 0);
    input.facts[2].may_be_skipped = true;
    assert_int_equal(make_plan(64 * GIB), 0);
    assert_int_equal(plan.steps[2].method, METHOD_WHOLE);

    input.facts[2].meets_its_twin = true;
    assert_int_equal(make_plan(64 * GIB), ERROR_REFUSED);
    assert_string_equal(error_last()->guard, "shared-id");

    input.options.allowed = GUARD_BIT(GUARD_SHARED_ID);
    input.facts[2].is_held = true;
    assert_int_equal(make_plan(64 * GIB), ERROR_REFUSED);
    assert_non_null(strstr(error_last()->remedy, "--skip 3"));
    input.facts[2].is_skipped = true;
    assert_int_equal(make_plan(64 * GIB), 0);
    assert_int_equal(plan.table.count, 2);
}

/* Clones in the field are recognised by these values. */
static void ids_follow_from_the_seed_and_show_kinship(void **state)
{
    (void)state;
    start_pi_card(8 * GIB, GIB);
    COPY_STRING(source.items[0].fs.label, "system-boot");
    COPY_STRING(source.items[1].fs.label, "writable");
    input.facts[0].label_in_use = input.facts[1].label_in_use = true;
    assert_int_equal(make_plan(64 * GIB), 0);
    AUTO_FREE char *ids =
        xformat("%s %s %s %s %s", plan.table.id, plan.table.items[0].fs.uuid, plan.table.items[0].fs.label,
                plan.table.items[1].fs.uuid, plan.table.items[1].fs.label);
    assert_string_equal(ids,
                        "328a757f 5436-DBC1 SYSTEM-96A4 bba1d585-d02c-4c9e-beb4-70823713e9f4 writable-a90b");
}

static void an_id_that_cannot_change_must_not_be_in_use(void **state)
{
    (void)state;
    start_pi_card(8 * GIB, GIB);
    add(3, 8 * GIB, GIB, "ntfs", 0);
    assert_int_equal(make_plan(64 * GIB), 0);
    assert_int_equal(plan.steps[2].method, METHOD_WHOLE);
    input.facts[2].uuid_in_use = true;
    assert_int_equal(make_plan(64 * GIB), ERROR_REFUSED);
    assert_string_equal(error_last()->guard, "shared-id");
    COPY_STRING(source.items[2].fs.type, "LVM2_member");
    assert_int_equal(make_plan(64 * GIB), ERROR_REFUSED);
    assert_non_null(strstr(error_last()->cause, "LVM"));
}

static uint64_t add_random_partition(uint64_t *seed, unsigned number, uint64_t cursor, bool logical)
{
    static const char *const types[] = {"ext4", "ext4", "ext4", "vfat", "swap", "", "xfs"};
    bool tidy = random_below(seed, 4);
    uint64_t start = tidy ? round_up(cursor, MIB) + (logical + random_below(seed, 2)) * MIB
                          : cursor + (logical + random_below(seed, 3000)) * 512;
    uint64_t size = (8 + random_below(seed, 8000)) * MIB + (tidy ? 0 : random_below(seed, 2048) * 512);
    const char *type = types[random_below(seed, COUNT_OF(types))];
    add(number, start, size, type, random_below(seed, size / 2));
    if (streq(type, "ext4") && (!input.root || random_below(seed, 2)))
        input.root = number;
    if (streq(type, "vfat") && !input.boot)
        input.boot = number;
    return start + size;
}

static void make_random_layout(uint64_t *seed)
{
    start_disk(random_below(seed, 2) ? TABLE_MBR : TABLE_GPT);
    uint64_t cursor = (const uint64_t[]){64 * KIB, MIB, 16 * MIB}[random_below(seed, 3)];
    bool has_logicals = source.kind == TABLE_MBR && random_below(seed, 3) == 0;
    unsigned primaries = 1 + (unsigned)random_below(seed, source.kind == TABLE_GPT ? 6 : 3), number = 0;
    if (random_below(seed, 2))
        extents_add(&input.loader_sectors, source.kind == TABLE_MBR ? 8 * KIB : 32 * KIB, 24 * KIB);
    while (primaries--)
        cursor = add_random_partition(
            seed, number += source.kind == TABLE_GPT ? 1 + (unsigned)random_below(seed, 2) : 1, cursor,
            false);
    if (!has_logicals)
        return;
    struct partition *extended = &source.items[source.count];
    add_extended(++number, cursor, MIB);
    for (unsigned count = 1 + (unsigned)random_below(seed, 3), logical = 5; count--; logical++)
        cursor = add_random_partition(seed, logical, cursor, true);
    extended->size = cursor - extended->start;
}

static void assert_partition_is_well_placed(const struct partition *from, const struct partition *to)
{
    const struct fs_facts *facts = &facts_of(&input, from->number)->fs;
    enum copy_method method = plan.steps[to - plan.table.items].method;
    assert_int_equal((to->start | to->size) % input.target_sector_size, 0);
    assert_true(to->start == from->start || to->start % MIB == 0);
    assert_true(to->start + to->size <= table_usable_end(&plan.table));
    assert_true(method == METHOD_FILES ? to->size > facts->data : to->size >= from->size);
    assert_false(extents_touch(&plan.loader, to->start, to->size));
    assert_false(extents_touch(&input.loader_sectors, to->start, to->size));
    assert_string_not_equal(to->partuuid, from->partuuid);
    if (*from->fs.uuid)
        assert_string_not_equal(to->fs.uuid, from->fs.uuid);
}

static void assert_plan_is_sound(void)
{
    AUTO(notes_free) struct notes faults = {0};
    AUTO(patches_free) struct patches sectors = {0};
    AUTO(extents_free) struct extents uncopied = {0};
    table_check_geometry(&plan.table, &faults);
    assert_int_equal(faults.count, 0);
    FOR_EACH (from, &source) {
        const struct partition *to = table_find(&plan.table, mapping_target(&plan.mapping, from->number));
        assert_true(from->extended || !to == facts_of(&input, from->number)->is_skipped);
        if (to && !from->extended)
            assert_partition_is_well_placed(from, to);
    }
    extents_unite(&uncopied, &input.loader_sectors);
    extents_subtract(&uncopied, &plan.loader);
    assert_int_equal(uncopied.count, 0);

    if (table_render(&plan.table, &sectors) < 0)
        fail_msg("%s", error_last()->cause);
    FOR_EACH (patch, &sectors) {
        assert_false(extents_touch(&plan.loader, patch->offset, patch->bytes.size));
        FOR_EACH (to, &plan.table)
            assert_true(to->extended || patch->offset >= to->start + to->size ||
                        patch->offset + patch->bytes.size <= to->start);
    }
}

static void choose_random_options(uint64_t *seed)
{
    FOR_EACH (from, &source)
        input.facts[from - source.items].is_skipped = !from->extended && from->number != input.root &&
                                                      from->number != input.boot && !random_below(seed, 3);
    shape_set(&input.shape, "/", volume_name_of(table_find(&source, input.root)));
    if (random_below(seed, 2))
        return;
    COPY_STRING(input.options.data_directory, "/srv");
    input.options.no_grow = false;
    input.root_part = input.data_part = facts_of(&input, input.root)->fs;
    input.data_part.data = input.data_part.needed = input.root_part.data / 3;
}

static void random_layouts_give_sound_tables(void **state)
{
    (void)state;
    unsigned planned = 0;
    for (uint64_t round = 0; round < 1500; round++) {
        uint64_t seed = round;
        make_random_layout(&seed);
        const uint64_t sizes[] = {source.disk_size, source.disk_size - 22 * MIB, source.disk_size * 3 / 4,
                                  source.disk_size * 2, 3 * TIB};
        input.target_sector_size = random_below(&seed, 3) ? 512 : 4096;
        input.options.no_grow = random_below(&seed, 5) == 0;
        input.options.boot_size = input.boot && random_below(&seed, 5) == 0 ? 9 * GIB : 0;
        input.options.root_size = input.root && random_below(&seed, 5) == 0 ? 6 * GIB : 0;
        uint64_t target_size =
            max_u64(round_down(sizes[random_below(&seed, COUNT_OF(sizes))] % (4 * TIB), 4096), 8 * MIB);
        if (input.root && round % 2)
            choose_random_options(&seed);
        int status = make_plan(target_size);
        if (status < 0) {
            assert_int_equal(status, ERROR_REFUSED);
            assert_true(target_size < source.disk_size + 18 * GIB ||
                        strstr(error_last()->cause, "no entry left"));
            continue;
        }
        assert_int_equal(table_find(&plan.table, plan.data) != NULL, *input.options.data_directory != '\0');
        assert_plan_is_sound();
        planned++;
    }
    assert_true(planned > 1000);
}

static int release(void **state)
{
    (void)state;
    plan_free(&plan);
    notes_free(&notes);
    extents_free(&input.loader_sectors);
    shape_free(&input.shape);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_128_gb_card_fits_a_120_gb_drive),
        cmocka_unit_test(a_root_that_fills_the_target_leaves_no_room_for_data),
        cmocka_unit_test(the_partition_that_would_grow_also_gives_way),
        cmocka_unit_test(an_equal_target_keeps_the_last_odd_sectors),
        cmocka_unit_test(a_full_data_partition_and_root_both_give_way),
        cmocka_unit_test(a_container_is_refused_only_where_its_copy_would_do_harm),
        cmocka_unit_test(ids_follow_from_the_seed_and_show_kinship),
        cmocka_unit_test(an_id_that_cannot_change_must_not_be_in_use),
        cmocka_unit_test(random_layouts_give_sound_tables),
    };
    return cmocka_run_group_tests(tests, NULL, release);
}
