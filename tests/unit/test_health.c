/* Reading what drives and kernels have said. tests/recorded/README.md names the sources. */
#include "bootshift/base/file.h"
#include "bootshift/probe/drive_health.h"
#include "bootshift/probe/kernel_log.h"

#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

static void read_recorded(const char *name, struct text *out)
{
    AUTO_FREE char *path = xformat("tests/recorded/%s", name);
    assert_int_equal(file_read(path, 1 << 20, out), 1);
}

static struct drive_health of_smartctl(const char *name)
{
    AUTO(text_free) struct text answer = {0};
    struct drive_health health = {0};
    read_recorded(name, &answer);
    health_parse_smartctl(answer.data, &health);
    return health;
}

static void real_drives_are_judged(void **state)
{
    (void)state;
    struct drive_health health = of_smartctl("sata-failing.json");
    assert_int_equal(health.condition, CONDITION_FAILING);
    assert_int_equal(health.figures[FIGURE_BAD_SECTORS], 1975 + 8);
    assert_int_equal(health.figures[FIGURE_HOURS], 65592);
    health = of_smartctl("sata-ssd.json");
    assert_int_equal(health.condition, CONDITION_GOOD);
    assert_int_equal(health.figures[FIGURE_PERCENT_USED], 1);
    assert_int_equal(health.figures[FIGURE_CELSIUS], 32);
    health = of_smartctl("nvme-good.json");
    assert_int_equal(health.condition, CONDITION_GOOD);
    assert_int_equal(health.figures[FIGURE_CELSIUS], 38);
    assert_int_equal(health.figures[FIGURE_UNSAFE_SHUTDOWNS], 4);
    health = of_smartctl("nvme-media-errors.json");
    assert_int_equal(health.condition, CONDITION_WORN);
    assert_int_equal(health.figures[FIGURE_MEDIA_ERRORS], 7);
}

static void no_verdict_is_not_a_good_one(void **state)
{
    static const char zeros[] = "{\"smart_status\": {\"passed\": true}, "
                                "\"nvme_smart_health_information_log\": {\"temperature\": -273}}";
    static const char *const answers[] = {"", "[]", "Unrecognized option: j",
                                          "{\"smart_status\": {\"passed\": 0}}", zeros};
    (void)state;
    struct drive_health health = of_smartctl("bridge-without-verdict.json");
    assert_int_equal(health.condition, CONDITION_UNKNOWN);
    assert_int_equal(health.figures[FIGURE_CELSIUS], 29);
    health = of_smartctl("not-opened.json");
    assert_int_equal(health.condition, CONDITION_UNKNOWN);
    assert_non_null(strstr(health.reason, "Open failed"));
    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        health = (struct drive_health){0};
        health_parse_smartctl(answers[i], &health);
        assert_int_equal(health.condition, CONDITION_UNKNOWN);
        assert_true(*health.reason);
    }
}

static void every_nvme_warning_but_heat_is_a_failure(void **state)
{
    (void)state;
    for (unsigned bit = 0; bit < 5; bit++) {
        const uint8_t log[NVME_LOG_SIZE] = {(uint8_t)(1U << bit), 0x43, 0x01, 100, 10, 3};
        struct drive_health health = {0};
        health_parse_nvme(log, &health);
        assert_int_equal(health.condition, bit == 1 ? CONDITION_GOOD : CONDITION_FAILING);
        assert_int_equal(health.is_too_hot, bit == 1);
        assert_int_equal(health.figures[FIGURE_CELSIUS], 50);
        assert_int_equal(health.figures[FIGURE_PERCENT_USED], 3);
    }
}

static void emmc_goes_by_its_more_worn_half(void **state)
{
    static const struct {
        const char *life_time, *pre_eol_info;
        enum condition condition;
        unsigned percent;
    } cases[] = {
        {"0x01 0x01", "0x01", CONDITION_GOOD, 0},     {"0x01 0x04", "0x01", CONDITION_GOOD, 30},
        {"0x0b 0x02", "0x01", CONDITION_WORN, 100},   {"0x05 0x05", "0x02", CONDITION_WORN, 40},
        {"0x0a 0x0a", "0x03", CONDITION_FAILING, 90}, {"0x00 0x00", "0x00", CONDITION_UNKNOWN, 0},
        {NULL, NULL, CONDITION_UNKNOWN, 0},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct drive_health health = {0};
        health_parse_emmc(cases[i].life_time, cases[i].pre_eol_info, &health);
        assert_int_equal(health.condition, cases[i].condition);
        assert_int_equal(health.figures[FIGURE_PERCENT_USED], cases[i].percent);
    }
}

static void a_cards_errors_are_counted_but_for_probing(void **state)
{
    AUTO(text_free) struct text counts = {0};
    struct drive_health health = {0};
    (void)state;
    read_recorded("err_stats", &counts);
    health_parse_mmc_errors(counts.data, &health);
    assert_true(health.knows[FIGURE_LINK_ERRORS] && !health.figures[FIGURE_LINK_ERRORS]);
    for (char *digit = counts.data; (digit = strchr(digit, '0'));)
        *digit = '2';
    health_parse_mmc_errors(counts.data, &health);
    assert_int_equal(health.figures[FIGURE_LINK_ERRORS], 6);
}

static void assert_trouble(const struct strings *log, const char *name, const char *port, unsigned resets,
                           unsigned io_errors)
{
    struct logged_drive drive = {.drive.bus = BUS_USB};
    COPY_STRING(drive.drive.name, name);
    COPY_STRING(drive.port.text, port);
    struct trouble trouble = trouble_count(log, &drive);
    assert_int_equal(trouble.resets, resets);
    assert_int_equal(trouble.io_errors, io_errors);
}

static void each_drive_gets_its_own_lines_of_the_log(void **state)
{
    AUTO(text_free) struct text recorded = {0};
    AUTO(strings_free) struct strings lines = {0};
    AUTO(strings_free) struct strings log = {0};
    (void)state;
    read_recorded("kernel.log", &recorded);
    strings_split(&lines, recorded.data, "\n");
    FOR_EACH (line, &lines)
        strings_format(&log, "3,%zu,0,-;%s", log.count, *line);
    assert_trouble(&log, "sda", "1-1.3", 1, 2);
    assert_trouble(&log, "sdc", "1-1.3.3", 1, 1);
    assert_trouble(&log, "sdb", "1-1", 0, 0);
    assert_trouble(&log, "nvme0n1", "nvme0", 1, 0);
    assert_trouble(&log, "mmcblk1", "mmc1", 1, 1);
    assert_trouble(&log, "sdd", "ata1", 2, 0);
    STRINGS_ADD(&log, "5,90,0,-;sd 0:0:0:0: [sda] Attached SCSI disk",
                "3,91,0,-;critical target error, dev sda, sector 8 op 0x3:(DISCARD) flags 0x0");
    assert_trouble(&log, "sda", "1-1.3", 0, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(real_drives_are_judged),
        cmocka_unit_test(no_verdict_is_not_a_good_one),
        cmocka_unit_test(every_nvme_warning_but_heat_is_a_failure),
        cmocka_unit_test(emmc_goes_by_its_more_worn_half),
        cmocka_unit_test(a_cards_errors_are_counted_but_for_probing),
        cmocka_unit_test(each_drive_gets_its_own_lines_of_the_log),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
