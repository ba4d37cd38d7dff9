#include "bootshift/base/disk_names.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void a_disk_is_called_a_card_only_if_it_is_one(void **state)
{
    (void)state;
    const char *message = "The card's %s is not the drive's: from the OLD CARD, or a card.";
    disk_names_set("card", "card");
    assert_string_equal(reword(message), message);
    disk_names_set("eMMC", "eMMC");
    assert_string_equal(reword(message), "The eMMC's %s is not the drive's: from the EMMC, or an eMMC.");
    disk_names_set("old drive", "card");
    assert_string_equal(reword(message),
                        "The old drive's %s is not the new drive's: from the OLD DRIVE, or an old drive.");
    assert_string_equal(reword_boot(message),
                        "The card's %s is not the new drive's: from the OLD CARD, or a card.");
}

static void options_and_longer_words_stay(void **state)
{
    (void)state;
    const char *message =
        "'rollback --from CARD' or --unlock card may discard an SD card, cards, the driver and no-card";
    disk_names_set("old drive", "old drive");
    assert_string_equal(reword(message), message);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_disk_is_called_a_card_only_if_it_is_one),
                                       cmocka_unit_test(options_and_longer_words_stay)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
