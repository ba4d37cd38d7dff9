/* Profiles, the choice of boot mode, USB quirks, and what is said about a benchmark. */
#include "bootshift/base/error.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/board/interpret.h"
#include "bootshift/board/tuning.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#undef fail /* cmocka has one too */
#include <cmocka.h>

#define assert_has(text, part) assert_non_null(strstr(text, part))
#define MINIMAL "[board]\nname = X\nbuses = sata usb\n[boot]\nmethod = card\n"

/* Named, on a machine that is no board at all. */
static struct board named(const char *id)
{
    struct board board;
    sysroot_set("tests/formats");
    assert_int_equal(board_detect(&(struct settings){.board = id}, &board, NULL), 0);
    return board;
}

static void profiles_read_as_people_save_them(void **state)
{
    struct profile profile;
    (void)state;
    assert_int_equal(profile_parse("x",
                                   "\xef\xbb\xbf# note\r\n[board]\r\n  name = X\r\n\tcompatible = a,b\r\n"
                                   "  compatible = c,d\r\nbuses = sata, usb\r\n[boot]\r\nmethod=card",
                                   &profile),
                     0);
    assert_string_equal(profile.name, "X");
    assert_string_equal(profile.compatible, "a,b c,d");
    assert_int_equal(profile.usual_bus, BUS_SATA);
}

static void bad_profiles_are_refused_with_the_cause(void **state)
{
    static const char *const cases[][2] = {
        {"", "needs a name"},
        {"name = X\n", "line 1"},
        {MINIMAL "[boat]\n", "line 6: unknown section"},
        {MINIMAL "gpt = maybe\n", "neither yes nor no"},
        {MINIMAL "full = nvme\n", "a bus that"},
        {MINIMAL "full = scsi\n", "'scsi'"},
        {MINIMAL "nonsense\n", "line 6"},
        {MINIMAL "[eeprom]\nusb_since = soon\n", "not a date"},
        {MINIMAL "[board]\ntunings = turbo\n", "'turbo'"},
        {MINIMAL "[published uas]\nseq-read = 5\n", "medium first"},
        {MINIMAL "[published uas]\nmedium = M\nseq-read = nan\n", "not a speed"},
    };
    struct profile profile;
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(profile_parse("x", cases[i][0], &profile), ERROR_REFUSED);
        assert_has(error_last()->cause, cases[i][1]);
    }
    AUTO_FREE char *long_line = xformat(MINIMAL "help = %0300d\n", 0);
    assert_int_equal(profile_parse("x", long_line, &profile), ERROR_REFUSED);
    assert_has(error_last()->cause, "line 6: longer");
}

static void full_mode_is_chosen_only_where_it_boots(void **state)
{
    static const struct {
        const char *board;
        enum bus bus;
        uint32_t sector_size;
        enum table_kind table;
        bool full, may_be_overridden;
    } cases[] = {
        {"rpi4", BUS_USB, 512, TABLE_MBR, true, false},
        {"rpi4", BUS_OTHER, 512, TABLE_GPT, true, false},
        {"rpi4", BUS_USB, 4096, TABLE_MBR, false, false},
        {"rpi4", BUS_NVME, 512, TABLE_MBR, false, false},
        {"rpi-cm4", BUS_NVME, 4096, TABLE_GPT, false, false},
        {"rpi5", BUS_NVME, 4096, TABLE_GPT, false, true},
        {"rpi3-plus", BUS_USB, 512, TABLE_MBR, true, false},
        {"rpi3-plus", BUS_USB, 512, TABLE_GPT, false, false},
        {"rpi3", BUS_USB, 512, TABLE_MBR, false, true},
        {"rockpi4", BUS_NVME, 512, TABLE_GPT, false, true},
        {"odroid-xu4", BUS_USB, 512, TABLE_MBR, false, false},
        {"generic", BUS_USB, 512, TABLE_MBR, false, true},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct board board = named(cases[i].board);
        struct drive drive = {.bus = cases[i].bus};
        struct boot_target target = {&drive, cases[i].sector_size, cases[i].table};
        struct boot_choice choice;
        assert_int_equal(board_choose_mode(&board, &target, BOOT_MODE_AUTO, &choice), 0);
        assert_int_equal(choice.mode, cases[i].full ? BOOT_MODE_FULL : BOOT_MODE_ROOT_ONLY);
        assert_int_equal(board_choose_mode(&board, &target, BOOT_MODE_FULL, &choice),
                         cases[i].full ? 0 : ERROR_REFUSED);
        board.allowed = GUARD_BIT(GUARD_UNSEEN_LOADER);
        assert_int_equal(board_choose_mode(&board, &target, BOOT_MODE_FULL, &choice),
                         cases[i].full || cases[i].may_be_overridden ? 0 : ERROR_REFUSED);
    }
}

static void quirks_change_one_flag_of_one_bridge(void **state)
{
    static const char *const cases[][3] = {
        {"", "152d:0578:u", ""},
        {"1:2:u", "1:2:u,152d:0578:u", "1:2:u"},
        {"152D:0578:t,1:2:u", "152D:0578:tu,1:2:u", "152D:0578:t,1:2:u"},
        {"0x152d:0x0578:u,152d:578:uf", "0x152d:0x0578:u,152d:578:uf", "152d:578:f"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *on = quirks_with_no_uas(cases[i][0], "152d:0578", true);
        AUTO_FREE char *off = quirks_with_no_uas(on, "152d:0578", false);
        assert_string_equal(on, cases[i][1]);
        assert_string_equal(off, cases[i][2]);
        assert_true(quirks_have_no_uas(on, "152d:0578"));
        assert_false(quirks_have_no_uas(off, "152d:0578"));
    }
}

static char *findings_for(const char *id, struct link link, double megabytes, double write_iops)
{
    struct board board = named(id);
    struct bench_result tests[] = {
        {.name = "seq-read", .block = MIB, .bytes_per_second = megabytes * 1e6},
        {.name = "r", .pattern = PATTERN_RANDOM, .block = 4096, .iops = 2000},
        {.name = "w",
         .operation = OPERATION_WRITE,
         .pattern = PATTERN_RANDOM,
         .block = 4096,
         .iops = write_iops},
    };
    struct bench_run run = {.tests = {tests, COUNT_OF(tests)}, .link_ceiling = link_ceiling(&link)};
    COPY_STRING(run.link_kind, link_kind(&link).text);
    interpret_run(&board.profile, &run);
    char *all = strings_join(&run.findings, "\n");
    strings_free(&run.findings);
    return all;
}

static void interpretation_names_the_limit(void **state)
{
    static const struct {
        const char *board;
        struct link link;
        double megabytes, write_iops;
        const char *says;
    } cases[] = {
        {"odroid-xu4", {.driver = "usb-storage", .usb_mbps = 5000}, 106, 0, "lack of UAS: 344 MB/s is known"},
        {"odroid-xu4", {.driver = "uas", .usb_mbps = 5000}, 90, 0, "the drive or its adapter, not the link"},
        {"rpi4", {.driver = "uas", .usb_mbps = 480}, 38, 0, "The limit is the USB 2 connection: 295 MB/s"},
        {"rockpi4", {.pcie_generation = 1, .pcie_lanes = 4}, 673, 0, "PCIe gen 1: 1200 MB/s is known"},
        {"rpi5", {.pcie_generation = 2, .pcie_lanes = 1}, 440, 0, "88% of the link's 500 MB/s"},
        {"rpi4", {.bus = BUS_SD}, 44, 500, "reaches class A1"},
        {"rpi4", {.bus = BUS_SD}, 44, 499, "falls short of class A1"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *findings =
            findings_for(cases[i].board, cases[i].link, cases[i].megabytes, cases[i].write_iops);
        assert_has(findings, cases[i].says);
    }
}

static void a_profile_may_have_comments_and_capitals(void **state)
{
    struct profile profile;
    (void)state;
    assert_int_equal(profile_parse("a",
                                   "[Board]\r\nName = Anvil#2 # mine\r\nbuses =\xc2\xa0\"USB\" # for now\r"
                                   "[boot]\r\nmethod = Card\r\ngpt = Yes\t# tried\r\n",
                                   &profile),
                     0);
    assert_string_equal(profile.name, "Anvil#2");
    assert_string_equal(profile.method, "card");
    assert_true(profile.boots_gpt && profile.buses == BUS_BIT(BUS_USB));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(profiles_read_as_people_save_them),
        cmocka_unit_test(bad_profiles_are_refused_with_the_cause),
        cmocka_unit_test(full_mode_is_chosen_only_where_it_boots),
        cmocka_unit_test(quirks_change_one_flag_of_one_bridge),
        cmocka_unit_test(interpretation_names_the_limit),
        cmocka_unit_test(a_profile_may_have_comments_and_capitals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
