/* The parts of the copy file by file that need no mount. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/copy/selection.h"
#include "copy/files/layout.h"
#include "copy/files/target.h"
#include "support_random.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#undef fail /* cmocka has one too */
#include <cmocka.h>

#define SPAN 200

static char directory[] = "/tmp/bootshift-unit.XXXXXX";
static char *path;

static int make_directory(void **state)
{
    (void)state;
    path = mkdtemp(directory) ? xformat("%s/file", directory) : NULL;
    return path ? 0 : -1;
}

static int remove_directory(void **state)
{
    (void)state;
    unlink(path);
    free(path);
    return rmdir(directory);
}

static void write_file(const char *data, size_t size)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    assert_int_equal(write(fd, data, size), size);
}

static void a_lookup_finds_its_items_where_it_put_them(void **state)
{
    (void)state;
    enum {
        KEYS = 20000
    };
    AUTO(manifest_free) struct manifest manifest = manifest_new();
    AUTO_FREE struct node **model = xalloc(KEYS * sizeof(void *));
    uint64_t seed = 1;
    size_t count = 0;
    for (int step = 0; step < 2 * KEYS; step++) {
        uint64_t index = random_below(&seed, KEYS), key = index << 40;
        assert_ptr_equal(lookup_find(&manifest.files, key), model[index]);
        struct node *node = lookup_get(&manifest.files, key);
        assert_int_equal(node->version, model[index] ? index + 1 : 0);
        if (!model[index])
            assert_ptr_equal(lookup_at(&manifest.files, count++), model[index] = node);
        node->version = index + 1;
    }
    assert_int_equal(manifest.files.count, count);
}

/* Files 1 to `count`, of which each third is forgotten. Files 1 and 3 are large. */
static void fill_manifest(struct manifest *manifest, uint64_t count)
{
    for (uint64_t id = 1; id <= count; id++) {
        struct node *node = lookup_get(&manifest->files, id);
        node_attach(node, (struct handle){id % 3 ? id << 40 : 0, id + 1}, 0);
        node->version = hash_numbers(id, 0);
    }
    for (uint64_t id = 1; id <= 3; id += 2) {
        struct large_file *large = lookup_get(&manifest->large_files, id);
        *large = (struct large_file){id, 16384, 2, xalloc(2 * sizeof(uint64_t)), {0}, {0}};
        large->hashes[1] = 77;
        extents_add(&large->data, UINT64_C(1) << 33, 5);
        *LIST_APPEND(&large->current) = (struct piece){1, 2, 3};
    }
    node_attach(lookup_get(&manifest->directories, 50), (struct handle){51, 0}, 0);
    ((struct home *)lookup_get(&manifest->homes, 60))->place = 50;
    ((struct home *)lookup_get(&manifest->homes, 61))->place = 49;
}

static void a_manifest_keeps_all_but_the_forgotten(void **state)
{
    (void)state;
    AUTO(manifest_free) struct manifest saved = manifest_new();
    AUTO(manifest_free) struct manifest loaded = manifest_new();
    fill_manifest(&saved, 9000);
    assert_true(manifest_save(&saved, path, 7) >= 0);
    assert_int_equal(manifest_load(path, 8, &loaded), 0);
    assert_int_equal(manifest_load(path, 7, &loaded), 1);
    assert_int_equal(loaded.files.count, 6000);
    for (uint64_t id = 1; id <= 9000; id++)
        if (id % 3)
            assert_memory_equal(node_find(&loaded.files, id), node_find(&saved.files, id),
                                sizeof(struct node));
    const struct large_file *large = lookup_find(&loaded.large_files, 1);
    assert_true(large->chunk == 16384 && large->hash_count == 2 && large->hashes[1] == 77);
    assert_true(large->data.count == 1 && large->data.items[0].start == UINT64_C(1) << 33);
    assert_true(large->current.count == 1 && large->current.items[0].address == 3);
    assert_null(lookup_find(&loaded.large_files, 3));
    assert_non_null(lookup_find(&loaded.homes, 60));
    assert_null(lookup_find(&loaded.homes, 61));
}

static void a_cut_or_changed_manifest_counts_as_none(void **state)
{
    (void)state;
    AUTO(manifest_free) struct manifest manifest = manifest_new();
    AUTO(text_free) struct text whole = {0};
    fill_manifest(&manifest, 4);
    assert_true(manifest_save(&manifest, path, 7) >= 0);
    assert_int_equal(file_read(path, 65536, &whole), 1);
    manifest_free(&manifest);
    for (size_t at = 0; at < 2 * whole.size; at += 4) {
        size_t place = at % whole.size;
        whole.data[place] ^= 1;
        write_file(whole.data, at < whole.size ? whole.size : place);
        whole.data[place] ^= 1;
        assert_int_equal(manifest_load(path, 7, &manifest), 0);
        assert_int_equal(manifest.files.count + manifest.large_files.count, 0);
    }
}

static struct change random_change(uint64_t *seed, struct text *data)
{
    struct change change = {(uint32_t)random_below(seed, 7), (uint32_t)random_below(seed, 3) * 10001,
                            random_below(seed, UINT64_MAX),  1,
                            random_below(seed, UINT64_MAX),  2};
    while (data->size < change.size)
        text_add(data, &(uint64_t){random_below(seed, UINT64_MAX)}, 8);
    return change;
}

static int expect_change(void *seed, const struct change *change, const void *data)
{
    AUTO(text_free) struct text wanted = {0};
    struct change model = random_change(seed, &wanted);
    assert_memory_equal(change, &model, sizeof(model));
    assert_memory_equal(data, text_string(&wanted), model.size);
    return 0;
}

static void a_journal_replays_what_was_added(void **state)
{
    (void)state;
    AUTO(journal_close) struct journal journal = {0};
    uint64_t seed = 5, replayed = seed;
    assert_int_equal(journal_create(path, &journal), 0);
    for (int i = 0; i < 60; i++) {
        AUTO(text_free) struct text data = {0};
        struct change change = random_change(&seed, &data);
        assert_int_equal(journal_add(&journal, &change, data.data), 0);
    }
    assert_int_equal(journal_finish(&journal), 1);
    assert_int_equal(journal_replay(path, expect_change, &replayed), 1);
    assert_int_equal(replayed, seed);
    assert_int_equal(truncate(path, (off_t)journal.written - 1), 0);
    assert_true(journal_replay(path, NULL, NULL) < 0);
    assert_int_equal(unlink(path), 0);
    assert_int_equal(journal_replay(path, NULL, NULL), 0);
}

static void entries_are_packed_as_journals_store_them(void **state)
{
    (void)state;
    struct entry items[] = {{"two\nlines \xff", {UINT64_MAX, 1}, false}, {"d", {2, UINT32_MAX}, true}};
    struct entries entries = {items, COUNT_OF(items)};
    AUTO(text_free) struct text packed = {0};
    entries_sort(&entries);
    assert_int_equal(entries_find(&entries, "d")->handle.id, 2);
    assert_null(entries_find(&entries, "two"));
    entries_pack(&entries, &packed);
    assert_memory_equal(packed.data + 16, "dd", 3);
    const char *next = packed.data;
    FOR_EACH (entry, &entries) {
        struct entry found;
        next = entry_unpack(next, &found);
        assert_string_equal(found.name, entry->name);
        assert_true(handle_equal(found.handle, entry->handle) && found.is_directory == entry->is_directory);
    }
    assert_ptr_equal(next, packed.data + packed.size);
}

static void patterns_mean_what_they_do_to_rsync(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *path;
        bool is_directory, matches;
    } cases[] = {
        {"/a", "/a", false, true},
        {"/a", "/x/a", false, false},
        {"a/b", "/x/a/b", false, true},
        {"a/b", "/xa/b", false, false},
        {"a/", "/a", false, false},
        {"a/", "/x/a", true, true},
        {"/*.c", "/x/a.c", false, false},
        {"/**.c", "/x/a.c", false, true},
        {"a?b", "/a/b", false, false},
        {"g[!0-9]", "/g1", false, false},
        {"g[[:digit:]]", "/g1", false, true},
        {"g[", "/g[", false, false},
        {"d/***", "/d", true, true},
        {"d/***", "/d", false, false},
        {"d/***", "/d/e/f", false, true},
        {"s\\*", "/s*", false, true},
        {"s\\*", "/sx", false, false},
        {"b\\s", "/b\\s", false, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (pattern_matches(cases[i].pattern, cases[i].path, cases[i].is_directory) != cases[i].matches)
            fail_msg("%s against %s", cases[i].pattern, cases[i].path);
}

static void a_selection_starts_anew_in_each_subvolume(void **state)
{
    (void)state;
    AUTO(selection_free)
    struct selection selection = {.excludes = &(struct strings){(char *[]){"/usr"}, 1},
                                  .spared = &(struct strings){(char *[]){"/kept"}, 1}};
    assert_false(selection_skips(&selection, "/@/usr", true));
    selection_add_subvolume(&selection, "/@");
    assert_true(selection_skips(&selection, "/@/usr", true));
    assert_false(selection_skips(&selection, "/@home/usr", true));
    assert_true(selection_hides(&selection, "/@/usr/bin/sh", false));
    assert_true(selection_skips(&selection, "/kept/file", false));
    assert_false(selection_skips(&selection, "/kept2", false));
    assert_true(selection_skips(&selection, "/.bootshift-copy", true));
    assert_true(selection_skips(&selection, "/@/.bootshift-copy", true));
    assert_false(selection_skips(&selection, "/@/old/.bootshift-copy", true));
}

static void pieces_free(struct pieces *pieces)
{
    free(pieces->items);
}

static void scatter(uint64_t *seed, struct pieces *out)
{
    for (uint64_t at = random_below(seed, 9), size; at + 20 < SPAN; at += size + random_below(seed, 3)) {
        size = 1 + random_below(seed, 19);
        *LIST_APPEND(out) = (struct piece){at, size, at + 1 + random_below(seed, 2) * 7};
    }
}

/* 0 in a hole. */
static uint64_t address_at(const struct pieces *pieces, uint64_t offset)
{
    FOR_EACH (piece, pieces)
        if (offset >= piece->offset && offset < piece->offset + piece->size)
            return piece->address + offset - piece->offset;
    return 0;
}

static void pieces_agree_with_a_model_of_single_bytes(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < 300; round++) {
        AUTO(pieces_free) struct pieces first = {0};
        AUTO(pieces_free) struct pieces second = {0};
        AUTO(extents_free) struct extents common = {0};
        AUTO(extents_free) struct extents written = {0};
        uint64_t seed = round, before[SPAN];
        scatter(&seed, &first);
        scatter(&seed, &second);
        pieces_in_common(&first, &second, &common);
        for (uint64_t at = 0; at < SPAN; at++) {
            before[at] = address_at(&first, at);
            assert_int_equal(extents_touch(&common, at, 1),
                             before[at] && before[at] == address_at(&second, at));
        }
        for (int i = 0; i < 8; i++)
            extents_add(&written, random_below(&seed, SPAN), 1 + random_below(&seed, 15));
        pieces_drop_addresses(&first, &written);
        for (uint64_t at = 0; at < SPAN; at++)
            assert_int_equal(address_at(&first, at), extents_touch(&written, before[at], 1) ? 0 : before[at]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lookup_finds_its_items_where_it_put_them),
        cmocka_unit_test(a_manifest_keeps_all_but_the_forgotten),
        cmocka_unit_test(a_cut_or_changed_manifest_counts_as_none),
        cmocka_unit_test(a_journal_replays_what_was_added),
        cmocka_unit_test(entries_are_packed_as_journals_store_them),
        cmocka_unit_test(patterns_mean_what_they_do_to_rsync),
        cmocka_unit_test(a_selection_starts_anew_in_each_subvolume),
        cmocka_unit_test(pieces_agree_with_a_model_of_single_bytes),
    };
    return cmocka_run_group_tests(tests, make_directory, remove_directory);
}
