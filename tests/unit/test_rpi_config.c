/* A Raspberry Pi EEPROM's settings and boot order, as text. */
#include "board/rpi/rpi.h"

#include <setjmp.h>

#include <cmocka.h>

static void orders_go_to_names_and_back(void **state)
{
    static const char *const bad[] = {"",   "usb,usb", "floppy",      "stop",
                                      "0x", "0xf18",   "0x123456712", "0xf14 "};
    char names[96];
    uint32_t order;
    (void)state;
    assert_int_equal(rpi_order_parse("USB,nvme,emmc", &order), 0);
    assert_int_equal(order, 0xf164);
    assert_int_equal(rpi_order_parse("0xe25641", &order), 0);
    rpi_order_names(order, names, sizeof(names));
    assert_string_equal(names, "sd,usb,nvme,usb-soc,network,stop");
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_true(rpi_order_parse(bad[i], &order) < 0);
}

static void the_drive_goes_first_the_card_second_and_the_rest_stays(void **state)
{
    static const uint32_t cases[][3] = {
        {0xf41, 4, 0xf14},  {0xf461, 6, 0xf416},     {0xf461, 4, 0xf614},         {0x1, 4, 0xf14},
        {0xe21, 4, 0xe214}, {0xf25641, 5, 0xf26415}, {0x76543211, 6, 0xf7543216},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(rpi_order_prefers(cases[i][0], cases[i][1]));
        assert_int_equal(rpi_order_with_first(cases[i][0], cases[i][1]), cases[i][2]);
        assert_true(rpi_order_prefers(cases[i][2], cases[i][1]));
    }
    assert_false(rpi_order_has(0x4f1, 4));
}

static void only_the_unfiltered_setting_changes(void **state)
{
    static const char *const cases[][2] = {
        {"A=1", "BOOT_ORDER=0xf14\nA=1"},
        {"[all]\n#BOOT_ORDER=0x1\n", "[all]\nBOOT_ORDER=0xf14\n#BOOT_ORDER=0x1\n"},
        {"BOOT_ORDER=0x1 # mine\r\nA=1\r\n", "BOOT_ORDER=0xf14 # mine\r\nA=1\r\n"},
        {"BOOT_ORDER=0x1\n[gpio8=0]\nBOOT_ORDER=0x2\n", "BOOT_ORDER=0xf14\n[gpio8=0]\nBOOT_ORDER=0x2\n"},
        {"BOOT_ORDER=0x1\n[none]\n[all]\nBOOT_ORDER=0x2", "BOOT_ORDER=0x1\n[none]\n[all]\nBOOT_ORDER=0xf14"},
        {"[config.txt]\n[all]\nBOOT_ORDER=0x2\n", "BOOT_ORDER=0xf14\n[config.txt]\n[all]\nBOOT_ORDER=0x2\n"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(text_free) struct text config = {0};
        AUTO_FREE char *old = rpi_config_get(cases[i][0], "BOOT_ORDER");
        text_add_string(&config, cases[i][0]);
        rpi_config_set(&config, "BOOT_ORDER", "0xf14");
        assert_string_equal(config.data, cases[i][1]);
        assert_int_equal(rpi_config_order(config.data), 0xf14);
        rpi_config_set(&config, "BOOT_ORDER", old);
        assert_string_equal(config.data, cases[i][0]);
    }
    assert_int_equal(rpi_config_order("[all]\n"), RPI_DEFAULT_ORDER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(orders_go_to_names_and_back),
        cmocka_unit_test(the_drive_goes_first_the_card_second_and_the_rest_stays),
        cmocka_unit_test(only_the_unfiltered_setting_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
