/* The run after the first boot, with a one-test suite and a stand-in for systemctl. */
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/commands/comparison.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static char folder[] = "/var/tmp/bootshift-test.XXXXXX";

static void put(const char *name, const char *content)
{
    AUTO_FREE char *path = xformat("%s/%s", folder, name);
    AUTO_FREE char *parent = path_parent(path);
    assert_int_equal(directory_make(parent, 0755), 0);
    assert_int_equal(file_replace(path, content, strlen(content), 0755), 0);
}

static void the_new_root_is_measured_once_and_set_beside_the_card(void **state)
{
    AUTO(notes_free) struct notes notes = {0};
    AUTO(bench_runs_free) struct bench_runs runs = {0};
    AUTO(text_free) struct text sample = {0};
    const struct board board = {0};
    (void)state;
    put("etc/bootshift/suites/quick.ini", "[suite]\nsize = 1M\n[seq-read]\n");
    put("run/systemd/system/marker", "");
    put("systemctl", "#!/bin/sh\necho FinishTimestampMonotonic=17250000\n");
    assert_int_equal(comparison_after_boot(&board, folder, folder, &notes), 0);

    assert_int_equal(file_read("tests/formats/bench-v1.json", 1 << 20, &sample), 1);
    put(COMPARISON_BEFORE_FILE, sample.data);
    assert_int_equal(comparison_after_boot(&board, folder, folder, &notes), 1);
    assert_int_equal(comparison_after_boot(&board, folder, folder, &notes), 0);
    assert_int_equal(comparison_load(folder, &runs, &notes), 1);
    assert_int_equal(runs.count, 2);
    assert_string_equal(runs.items[0].label, "before");
    assert_string_equal(runs.items[1].label, "after");
    assert_true(runs.items[1].boot_seconds == 17.25);
    assert_int_equal(run_result(&runs.items[1], "seq-read")->bytes, 1 << 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_new_root_is_measured_once_and_set_beside_the_card)};
    if (!mkdtemp(folder) || setenv("PATH", folder, 1) < 0)
        return 1;
    sysroot_set(folder);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return RUN("rm", "-r", folder) < 0 || failures;
}
