/* The search for the source's IDs outside the places that a parser knows, and the verdict. */
#include "support_boot_disk.h"

#include "bootshift/base/error.h"
#include "bootshift/bootfiles/initramfs.h"
#include "bootshift/system/fallback.h"

#include <setjmp.h>
#include <string.h>

#undef fail
#include <cmocka.h>

static void put_pi(struct boot_disk *disk)
{
    disk_put(disk, 1, "/cmdline.txt", "root=PARTUUID=" CARD_ROOT "\n");
    disk_put(disk, 1, "/kernel8.img", "kernel");
    disk_put(disk, 2, "/etc/fstab", PLAIN_FSTAB);
    disk_put(disk, 2, "/sbin/init", "");
}

static enum verdict verdict_on(struct boot_disk *disk)
{
    disk_fault(disk, &disk->card, NULL);
    return notes_verdict(&disk->notes, NULL);
}

static void an_id_is_rewritten_under_any_key(void **state)
{
    static const char *const cases[][2] = {
        {"store=" CARD_ROOT_UUID ",x", "store=" COPY_ROOT_UUID ",x"},
        {"a: 5E3DA3DA-02\r\nb: 4ef5-6f55\r\n", "a: 0BADCAFE-02\r\nb: a1b2-c3d4\r\n"},
        {"5e3da3da\n", "0badcafe\n"},
        {"root=PARTUUID=5e3da3da-0${slot}", "root=PARTUUID=0badcafe-0${slot}"},
        {"mount LABEL=\"system-boot\" /dev/disk/by-label/system-boot",
         "mount LABEL=\"boot-0bad\" /dev/disk/by-label/boot-0bad"},
        {"After=dev-disk-by\\x2duuid-4EF5\\x2d6F55.device",
         "After=dev-disk-by\\x2duuid-A1B2\\x2dC3D4.device"},
        {"/dev/disk/by-uuid/" CARD_ROOT_UUID " /srv/dev-disk-by-uuid-" CARD_ROOT_UUID,
         "/dev/disk/by-uuid/" COPY_ROOT_UUID " /srv/dev-disk-by-uuid-" CARD_ROOT_UUID},
        {"root=${root:-" CARD_ROOT "}; sed /UUID=4EF5-6F55/d",
         "root=${root:-0badcafe-02}; sed /UUID=A1B2-C3D4/d"},
        {"path = /media/pi/4EF5-6F55/x\nWhere=/mnt/" CARD_ROOT " nas:/backup/" CARD_ROOT_UUID, NULL},
        {"/mnt/UUID=4EF5-6F55 /mnt/by-label/system-boot /data-4EF5-6F55 /my\\040disks/4EF5-6F55", NULL},
        {"Requires=media-4EF5\\x2d6F55.mount ${top}/dev-disk-by-uuid-4EF5-6F55", NULL},
        {"# " CARD_ROOT_UUID "\nx=1 # " CARD_ROOT, NULL},
        {"title system-boot LABEL=system-boot-2 colour 5e3da3da a" CARD_ROOT, NULL},
    };
    struct boot_disk *disk = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put_pi(disk);
        disk_put(disk, 1, "/vendor/settings.yaml", cases[i][0]);
        disk_put(disk, 1, "/install.log", cases[i][0]);
        disk_put(disk, 1, "/cmdline.txt.bak", cases[i][0]);
        disk_put(disk, 1, "/bootshft.new", cases[i][0]);
        assert_int_equal(disk_become_copy(disk), 0);
        assert_string_equal(disk_get(disk, 1, "/vendor/settings.yaml"),
                            cases[i][1] ? cases[i][1] : cases[i][0]);
        assert_string_equal(disk_get(disk, 1, "/install.log"), cases[i][0]);
        assert_string_equal(disk_get(disk, 1, "/cmdline.txt.bak"), cases[i][0]);
        assert_string_equal(disk_get(disk, 1, "/bootshft.new"), cases[i][0]);
    }
}

#define SHARE "/srv/dev-disk-by-uuid-" CARD_ROOT_UUID
#define SHARE_LINES(id)                                                                                      \
    "/dev/disk/by-uuid/" id " " SHARE " ext4 defaults,nofail 0 2\n" SHARE                                    \
    "/films /export/films none bind 0 0\n"
#define SHARE_SETTING(id) "<fsname>/dev/disk/by-uuid/" id "</fsname><dir>" SHARE "</dir>\n"
#define SHARE_UNIT(id) "[Mount]\nWhat=/dev/disk/by-uuid/" id "\nWhere=/media/4EF5-6F55\n"

static void a_mount_point_that_is_named_after_an_id_stays(void **state)
{
    static const char unit[] = "/etc/systemd/system/media-4EF5\\x2d6F55.mount";
    struct boot_disk *disk = *state;
    put_pi(disk);
    disk_put(disk, 2, "/etc/fstab", PLAIN_FSTAB SHARE_LINES(CARD_ROOT_UUID));
    disk_put(disk, 2, "/etc/openmediavault/config.xml", SHARE_SETTING(CARD_ROOT_UUID));
    disk_put(disk, 2, unit, SHARE_UNIT("4EF5-6F55"));
    assert_int_equal(disk_become_copy(disk), 0);
    assert_non_null(strstr(disk_get(disk, 2, "/etc/fstab"), SHARE_LINES(COPY_ROOT_UUID)));
    assert_string_equal(disk_get(disk, 2, "/etc/openmediavault/config.xml"), SHARE_SETTING(COPY_ROOT_UUID));
    assert_string_equal(disk_get(disk, 2, unit), SHARE_UNIT("A1B2-C3D4"));
}

static void assert_needs_its_ids(struct boot_disk *disk, const char *words)
{
    assert_int_equal(disk_become_copy(disk), ERROR_REFUSED);
    assert_non_null(strstr(error_last()->cause, words));
    assert_non_null(strstr(error_last()->remedy, "--keep-ids"));
}

static void what_cannot_be_rewritten_is_refused_by_name(void **state)
{
    static const char environment[] = "\1\2\3\4bootargs=root=UUID=" CARD_ROOT_UUID "\0\0";
    struct boot_disk *disk = *state;
    put_pi(disk);
    disk_put_text(disk, 1, "/uboot.env",
                  &(struct text){.data = (char *)environment, .size = sizeof(environment)});
    assert_needs_its_ids(disk, "/uboot.env");
    disk_put(disk, 1, "/uboot.env", "");
    disk_put(disk, 1, "/partuuid.txt", "5e3da3da\n");
    disk->copy.kind = TABLE_GPT;
    assert_needs_its_ids(disk, "/partuuid.txt");
    disk->copy.kind = TABLE_MBR;
    disk_put(disk, 1, "/cmdline.txt.sig", "");
    assert_needs_its_ids(disk, "signed");
}

static void add_text(struct text *archive, const char *name, unsigned mode, const char *content)
{
    archive_add(archive, name, mode, content, strlen(content));
}

#define WAIT_LINK "etc/systemd/system/initrd.target.wants/dev-disk-by\\x2duuid-4EF5\\x2d6F55.device"
#define WAIT_HOOK                                                                                            \
    "var/lib/dracut/hooks/initqueue/finished/devexists-\\x2fdev\\x2fdisk\\x2fby-uuid\\x2f4EF5-6F55.sh"

static void dracut_stops_waiting_for_the_card(void **state)
{
    struct boot_disk *disk = *state;
    AUTO(text_free) struct text image = {0};
    AUTO(initramfs_free) struct initramfs contents = {0};
    put_pi(disk);
    add_text(&image, WAIT_LINK, 0120777, "../x.device");
    add_text(&image, WAIT_HOOK, 0100644, "[ -e \"/dev/disk/by-uuid/4EF5-6F55\" ]\n");
    add_text(&image, "TRAILER!!!", 0, "");
    disk_put_text(disk, 1, "/initramfs8", &image);
    disk_put(disk, 1, "/config.txt", "auto_initramfs=1\n");
    assert_int_equal(disk_become_copy(disk), 0);

    /* A copy of the copy must not bring the wait back. */
    disk->card = disk->copy;
    COPY_STRING(disk->copy.id, "00000003");
    COPY_STRING(disk->copy.items[0].fs.uuid, "0000-0003");
    assert_int_equal(disk_become_copy(disk), 0);
    disk_get(disk, 1, "/initramfs8");
    assert_int_equal(initramfs_read(&disk->scratch, &contents), 0);
    assert_int_equal(initramfs_find(&contents, WAIT_LINK)->mode, 0100644);
    assert_int_equal(initramfs_find(&contents, WAIT_LINK)->text.size, 0);
    assert_string_equal(initramfs_find(&contents, WAIT_HOOK)->text.data,
                        "[ -e \"/dev/disk/by-uuid/0000-0003\" ]\n");
}

static void a_root_that_the_fallback_would_not_know_gets_no_trial(void **state)
{
    struct boot_disk *disk = *state;
    AUTO(text_free) struct text image = {0};
    put_pi(disk);
    make_initramfs(&image, "", "", "gzip");
    disk_put_text(disk, 1, "/initramfs8", &image);
    disk_put(disk, 1, "/config.txt", "auto_initramfs=1\n");
    assert_int_equal(disk_survey(disk), 0);
    assert_true(chain_can_fall_back(&disk->chain));
    disk_put(disk, 1, "/cmdline.txt", "root=/dev/disk/by-slot/system\n");
    assert_int_equal(disk_survey(disk), 0);
    assert_false(chain_can_fall_back(&disk->chain));
    assert_int_equal(verdict_on(disk), VERDICT_UNCHECKED);
}

static void a_disk_needs_a_kernel_that_can_mount_its_root(void **state)
{
    struct boot_disk *disk = *state;
    disk_put(disk, 2, "/etc/fstab", PLAIN_FSTAB);
    disk_put(disk, 2, "/sbin/init", "");
    assert_int_equal(verdict_on(disk), VERDICT_WILL_NOT_BOOT);
    assert_true(disk_has_note(disk, CHAIN_MISSING_KERNEL));
    put_pi(disk);
    assert_int_equal(verdict_on(disk), VERDICT_SHOULD_BOOT);
    disk_put(disk, 2, "/lib/modules/6.6.31-v8/modules.dep", "kernel/fs/ext4/ext4.ko.xz:\n");
    assert_int_equal(verdict_on(disk), VERDICT_WILL_NOT_BOOT);
    assert_true(disk_has_note(disk, "missing-root-driver"));
}

static void the_early_switch_comes_and_goes(void **state)
{
    static const char *const programs[] = {"sh", "blkid", "mount", "mountpoint", "pivot_root", "umount"};
    struct boot_disk *disk = *state;
    AUTO(edits_free) struct edits on = {0};
    AUTO(edits_free) struct edits off = {0};
    put_pi(disk);
    disk_put(disk, 2, "/tmp/x", "");
    assert_int_equal(disk_survey(disk), 0);
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        AUTO_FREE char *path = xformat("/bin/%s", programs[i]);
        assert_false(chain_can_switch_early(&disk->chain));
        disk_put(disk, 2, path, "");
    }
    assert_true(chain_can_switch_early(&disk->chain));
    const struct fallback fallback = {.card_root = &disk->card.items[1], .drive_root = &disk->copy.items[1]};
    assert_int_equal(chain_add_early_switch(&disk->chain, &fallback, &on), 0);
    assert_int_equal(edits_apply(&on, disk->volumes), 0);
    assert_string_equal(disk_get(disk, 1, "/cmdline.txt"),
                        "root=PARTUUID=" CARD_ROOT " init=" EARLY_SWITCH_PATH "\n");
    assert_int_equal(disk_survey(disk), 0);
    assert_int_equal(chain_remove_early_switch(&disk->chain, &off), 0);
    assert_int_equal(edits_apply(&off, disk->volumes), 0);
    assert_string_equal(disk_get(disk, 1, "/cmdline.txt"), "root=PARTUUID=" CARD_ROOT "\n");
    assert_null(disk_get(disk, 2, EARLY_SWITCH_PATH));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOOT_DISK_TEST(an_id_is_rewritten_under_any_key),
        BOOT_DISK_TEST(a_mount_point_that_is_named_after_an_id_stays),
        BOOT_DISK_TEST(what_cannot_be_rewritten_is_refused_by_name),
        BOOT_DISK_TEST(dracut_stops_waiting_for_the_card),
        BOOT_DISK_TEST(a_root_that_the_fallback_would_not_know_gets_no_trial),
        BOOT_DISK_TEST(a_disk_needs_a_kernel_that_can_mount_its_root),
        BOOT_DISK_TEST(the_early_switch_comes_and_goes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
