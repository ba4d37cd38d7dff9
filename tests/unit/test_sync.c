/* The pure parts of the sync job: the mapping, the lineage and the admission. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/baseline.h"
#include "bootshift/sync/admit.h"
#include "support_random.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#undef fail
#include <cmocka.h>

struct disk {
    struct table table;
    struct lineage lineage;
};

/* With a boot partition and a root, under those numbers. */
static struct disk *new_disk(const char *id, unsigned boot, unsigned root)
{
    struct disk *disk = xalloc(sizeof(*disk));
    COPY_STRING(disk->table.id, id);
    for (int is_root = 0; is_root < 2; is_root++) {
        struct partition *partition = &disk->table.items[disk->table.count++];
        partition->number = is_root ? root : boot;
        snprintf(partition->partuuid, sizeof(partition->partuuid), "%s-%02u", id, partition->number);
        snprintf(partition->fs.uuid, sizeof(partition->fs.uuid), "%s-%s", id, is_root ? "root" : "boot");
        COPY_STRING(partition->fs.type, is_root ? "ext4" : "vfat");
    }
    return disk;
}

static void disk_free(struct disk **disk)
{
    lineage_free(&(*disk)->lineage);
    free_pointer(disk);
}

static struct disk *original(const char *id)
{
    struct disk *disk = new_disk(id, 1, 2);
    lineage_of_original(&disk->table, &disk->lineage);
    return disk;
}

/* Its lineage has been stored and read again. */
static struct disk *copy_of(const struct disk *source, const char *id, unsigned boot, unsigned root)
{
    struct disk *disk = new_disk(id, boot, root);
    AUTO(mapping_free) struct mapping mapping = {0};
    AUTO(lineage_free) struct lineage lineage = {0};
    AUTO(json_release) json_object *stored = json_object_new_object();
    mapping_add(&mapping, &source->table.items[0], &disk->table.items[0])->role = VOLUME_BOOT;
    mapping_add(&mapping, &source->table.items[1], &disk->table.items[1])->role = VOLUME_ROOT;
    lineage_descend(&(struct descent){.source = &source->lineage, .mapping = &mapping}, id, &lineage);
    lineage_print(&lineage, stored);
    lineage_parse(stored, &disk->lineage);
    return disk;
}

static void assert_paired(const struct disk *source, const struct disk *target)
{
    AUTO(mapping_free) struct mapping mapping = {0};
    assert_int_equal(lineage_pair(&source->lineage, &target->lineage, &mapping), KINSHIP_SAME_SYSTEM);
    assert_int_equal(mapping.count, 2);
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(mapping_target(&mapping, source->table.items[i].number),
                         target->table.items[i].number);
}

static void any_two_copies_are_paired_whatever_their_numbers(void **state)
{
    (void)state;
    AUTO(disk_free) struct disk *card = original("card");
    AUTO(disk_free) struct disk *drive = copy_of(card, "drive", 3, 1);
    AUTO(disk_free) struct disk *spare = copy_of(drive, "spare", 2, 5);
    AUTO(disk_free) struct disk *later = copy_of(drive, "later", 2, 1);
    AUTO(disk_free) struct disk *stranger = original("stranger");
    const struct disk *all[] = {card, drive, spare, later};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        for (size_t j = 0; j < COUNT_OF(all); j++)
            assert_paired(all[i], all[j]);
        assert_int_equal(lineage_pair(&stranger->lineage, &all[i]->lineage, NULL), KINSHIP_NONE);
    }
}

static void a_long_lineage_keeps_its_first_disk(void **state)
{
    (void)state;
    AUTO(disk_free) struct disk *card = original("card");
    AUTO(disk_free) struct disk *last = copy_of(card, "0", 1, 2);
    for (unsigned i = 1; i < 100; i++) {
        AUTO_FREE char *id = xformat("%u", i);
        AUTO(disk_free) struct disk *before = last;
        last = copy_of(before, id, 1 + i % 2, 2 - i % 2);
    }
    assert_in_range(last->lineage.count, 2, 32);
    assert_paired(last, card);
}

static void the_first_format_of_a_lineage_opens(void **state)
{
    (void)state;
    AUTO(text_free) struct text sample = {0};
    AUTO(json_release) json_object *document = NULL;
    AUTO(lineage_free) struct lineage lineage = {0};
    AUTO(predecessors_free) struct predecessors earlier = {0};
    AUTO(strings_free) struct strings left_out = {0};
    assert_int_equal(file_read("tests/formats/lineage-1.json", 1 << 20, &sample), 1);
    assert_int_equal(stored_parse(&sample, "bootshift-lineage", 1, &document), 0);
    lineage_parse(document, &lineage);
    lineage_list_predecessors(&lineage, 2, &earlier);
    assert_int_equal(earlier.count, 2);
    FOR_EACH (each, &earlier)
        strings_append(&left_out, each->left_out);
    assert_int_equal(left_out.count, 1);
    assert_true(strings_contain(&left_out, "/tmp/x"));
    assert_true(lineage.items[0].age < lineage.items[0].instant);
}

static void a_stored_mapping_follows_a_new_table(void **state)
{
    (void)state;
    AUTO(disk_free) struct disk *card = new_disk("card", 1, 2);
    AUTO(disk_free) struct disk *drive = new_disk("drive", 1, 2);
    AUTO(mapping_free) struct mapping mapping = {0};
    for (size_t i = 0; i < 2; i++)
        mapping_add(&mapping, &card->table.items[i], &drive->table.items[i]);
    drive->table.items[0] = drive->table.items[1];
    drive->table.items[0].number = 1;
    COPY_STRING(drive->table.items[0].partuuid, "other-01");
    drive->table.count = 1;
    mapping_locate(&mapping, &card->table, &drive->table);
    assert_int_equal(mapping_target(&mapping, 1), 0);
    assert_int_equal(mapping_target(&mapping, 2), 1);
}

/* `needed` is GUARD_COUNT where the job is to be admitted as it is. */
static void assert_needs(struct sync_facts facts, enum guard needed)
{
    facts.source = "source";
    facts.target = "target";
    facts.allowed = (GUARD_BIT(GUARD_COUNT) - 1) & ~GUARD_BIT(needed);
    if (needed != GUARD_COUNT)
        assert_int_equal(sync_admit(&facts), ERROR_REFUSED);
    facts.allowed = GUARD_BIT(needed);
    assert_int_equal(sync_admit(&facts), 0);
}

static void each_objection_has_its_own_guard(void **state)
{
    (void)state;
    const struct sole_files sole = {.total = 1, .digest = 7};
    for (enum sync_kind kind = SYNC_REPLACE; kind <= SYNC_BRING_BACK; kind++) {
        const struct sync_facts plain = {.kind = kind, .kinship = KINSHIP_SAME_SYSTEM};
        struct sync_facts facts = plain;
        assert_needs(facts, GUARD_COUNT);
        facts.loss = "It has lost its kernel.";
        assert_needs(facts, GUARD_BROKEN_SOURCE);
        facts = plain;
        facts.source_is_retired = true;
        assert_needs(facts, GUARD_RETIRED_SOURCE);
        facts = plain;
        facts.kinship = KINSHIP_OTHER_BOARD;
        assert_needs(facts, kind == SYNC_UPDATE ? GUARD_OTHER_BOARD : GUARD_COUNT);
        facts = plain;
        facts.sole = &sole;
        assert_needs(facts, kind == SYNC_CATCH_UP ? GUARD_COUNT : GUARD_NEWER_TARGET);
        facts.dismissed = sole.digest;
        assert_needs(facts, GUARD_COUNT);
    }
    assert_int_equal(sync_admit(&(struct sync_facts){SYNC_UPDATE, "a", "b", .allowed = ~(guard_set)0}),
                     ERROR_REFUSED);
}

static void a_mass_deletion_is_a_large_share_and_a_large_amount(void **state)
{
    (void)state;
    static const struct {
        struct file_count all, deleted;
        bool is_mass;
    } cases[] = {
        {{400, GIB}, {100, 0}, false},
        {{399, GIB}, {100, 0}, true},
        {{100, GIB}, {99, 0}, false},
        {{1000, 400 * MIB}, {1, 100 * MIB}, false},
        {{1000, 399 * MIB}, {1, 100 * MIB}, true},
        {{1000, 100 * MIB}, {1, 99 * MIB}, false},
        {{1000, 20 * GIB}, {1, 6 * GIB}, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct sole_files sole = {.all = cases[i].all, .deleted = cases[i].deleted};
        assert_needs((struct sync_facts){.kind = SYNC_UPDATE, .kinship = KINSHIP_SAME_SYSTEM, .sole = &sole},
                     cases[i].is_mass ? GUARD_MASS_DELETION : GUARD_COUNT);
    }
}

/* Even ones are put in, in lists that are partly in order, and spread evenly or not at all. */
static void a_list_of_versions_holds_just_what_was_put_in(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int turn = 0; turn < 300; turn++) {
        AUTO(versions_free) struct versions sorted = {0};
        AUTO(versions_free) struct versions given = {0};
        AUTO(versions_free) struct versions list = {0};
        uint64_t limit = UINT64_MAX >> (1 + (turn % 2 ? random_below(&seed, 60) : 0));
        for (uint64_t count = random_below(&seed, 600); count; count--)
            *LIST_APPEND(&sorted) = 2 * random_below(&seed, limit);
        versions_sort(&sorted);
        for (uint64_t count = random_below(&seed, 40); count; count--)
            *LIST_APPEND(&given) = 2 * random_below(&seed, limit);
        FOR_EACH (version, &sorted)
            *LIST_APPEND(&given) = *version;
        FOR_EACH (version, &given)
            *LIST_APPEND(&list) = *version;
        versions_sort(&list);
        for (size_t i = 1; i < list.count; i++)
            assert_true(list.items[i - 1] < list.items[i]);
        FOR_EACH (version, &given) {
            assert_true(versions_contain(&list, *version));
            assert_false(versions_contain(&list, *version + 1));
            assert_false(versions_contain(&list, *version - 1));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_two_copies_are_paired_whatever_their_numbers),
        cmocka_unit_test(a_long_lineage_keeps_its_first_disk),
        cmocka_unit_test(the_first_format_of_a_lineage_opens),
        cmocka_unit_test(a_stored_mapping_follows_a_new_table),
        cmocka_unit_test(each_objection_has_its_own_guard),
        cmocka_unit_test(a_mass_deletion_is_a_large_share_and_a_large_amount),
        cmocka_unit_test(a_list_of_versions_holds_just_what_was_put_in),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
