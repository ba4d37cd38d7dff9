/* The cases that break other tools, on a card made of directories. */
#include "support_boot_disk.h"

#include "bootshift/base/error.h"
#include "bootshift/bootfiles/formats.h"
#include "bootshift/system/fallback.h"
#include "bootshift/system/system.h"

#include <setjmp.h>
#include <string.h>

#undef fail
#include <cmocka.h>

#define CMDLINE(root) "console=tty1 root=" root " rootwait\n"

static void put_pi(struct boot_disk *disk, const char *cmdline, const char *fstab)
{
    disk_put(disk, 1, "/cmdline.txt", cmdline);
    disk_put(disk, 2, "/etc/fstab", fstab);
}

static void assert_refused(struct boot_disk *disk, const char *words)
{
    assert_int_equal(disk_become_copy(disk), ERROR_REFUSED);
    if (!strstr(error_last()->cause, words))
        fail_msg("'%s' is not in: %s", words, error_last()->cause);
}

static void assert_sound_copy(struct boot_disk *disk)
{
    assert_int_equal(disk_become_copy(disk), 0);
    assert_string_equal(disk_fault(disk, &disk->copy, &disk->card), "");
}

static void placeholder_is_left_alone(void **state)
{
    struct boot_disk *disk = *state;
    put_pi(disk, CMDLINE("PARTUUID=" CARD_ROOT), PLAIN_FSTAB);
    disk_put(disk, 2, "/boot/cmdline.txt", CMDLINE("PARTUUID=" CARD_ROOT));
    assert_string_equal(disk_fault(disk, &disk->copy, &disk->card), "root-on-other-disk");
    assert_sound_copy(disk);
    assert_int_equal(disk->chain.boot, 1);
    assert_string_equal(disk_get(disk, 1, "/cmdline.txt"), CMDLINE("PARTUUID=" COPY_ROOT));
    assert_string_equal(disk_get(disk, 2, "/boot/cmdline.txt"), CMDLINE("PARTUUID=" CARD_ROOT));
}

static void every_form_becomes_unique(void **state)
{
    static const char *const forms[][2] = {
        {"PARTUUID=5E3DA3DA-02", "PARTUUID=" COPY_ROOT},
        {"partuuid=5e3da3da-02", "partuuid=" COPY_ROOT},
        {"PARTUUID=5e3da3da-01/PARTNROFF=1", "PARTUUID=" COPY_ROOT},
        {"UUID=" CARD_ROOT_UUID, "UUID=" COPY_ROOT_UUID},
        {"UUID=\"" CARD_ROOT_UUID "\"", "UUID=\"" COPY_ROOT_UUID "\""},
        {"\"LABEL=my root\"", "\"PARTUUID=" COPY_ROOT "\""},
        {"LABEL=\"my root\"", "PARTUUID=" COPY_ROOT},
        {"PARTLABEL=system", "PARTUUID=" COPY_ROOT},
        {"/dev/disk/by-uuid/" CARD_ROOT_UUID, "/dev/disk/by-uuid/" COPY_ROOT_UUID},
        {"/dev/disk/by-label/my\\x20root", "/dev/disk/by-partuuid/" COPY_ROOT},
        {"/dev/disk/by-id/mmc-SC64G_0x5ec2e7ca-part2", "PARTUUID=" COPY_ROOT},
        {"/dev/mmcblk1p2", "PARTUUID=" COPY_ROOT},
        {"/dev/sda2", "PARTUUID=" COPY_ROOT},
        {"179:2", "PARTUUID=" COPY_ROOT},
    };
    struct boot_disk *disk = *state;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        AUTO_FREE char *before = xformat(CMDLINE("%s"), forms[i][0]);
        AUTO_FREE char *after = xformat(CMDLINE("%s"), forms[i][1]);
        put_pi(disk, before, PLAIN_FSTAB);
        assert_sound_copy(disk);
        assert_string_equal(disk_get(disk, 1, "/cmdline.txt"), after);
    }
}

static void labels_are_followed_into_cloud_init(void **state)
{
    struct boot_disk *disk = *state;
    put_pi(disk, CMDLINE("PARTUUID=" CARD_ROOT),
           "LABEL=my\\040root\t/\text4\tdefaults 0 1\nLABEL=system-boot /boot/firmware vfat rw 0 1\n"
           "LABEL=photos /srv ext4 nofail 0 2\n");
    disk_put(disk, 2, "/etc/cloud/cloud.cfg.d/99-fake.cfg", "NoCloud:\n  fs_label: system-boot # seed\n");
    assert_int_equal(disk_survey(disk), 0);
    assert_true(chain_uses_label(&disk->chain, 1) && chain_uses_label(&disk->chain, 2));
    assert_false(chain_uses_uuid(&disk->chain, 2));
    assert_sound_copy(disk);
    assert_string_equal(disk_get(disk, 2, "/etc/fstab"),
                        "PARTUUID=" COPY_ROOT "\t/\text4\tdefaults 0 1\nPARTUUID=" COPY_BOOT
                        " /boot/firmware vfat rw 0 1\nLABEL=photos /srv ext4 nofail 0 2\n");
    assert_string_equal(disk_get(disk, 2, "/etc/cloud/cloud.cfg.d/99-fake.cfg"),
                        "NoCloud:\n  fs_label: boot-0bad # seed\n");
}

static void another_disks_device_name_stays(void **state)
{
    struct boot_disk *disk = *state;
    put_pi(disk, CMDLINE("/dev/mmcblk0p2"),
           "/dev/mmcblk0p2 / ext4 rw\n/dev/mmcblk0p3 none swap sw\n/dev/sda1 /srv ext4 rw\n");
    assert_int_equal(disk_become_copy(disk), 0);
    assert_true(disk_has_note(disk, "device-name"));
    assert_string_equal(disk_get(disk, 2, "/etc/fstab"),
                        "PARTUUID=" COPY_ROOT
                        " / ext4 rw\nPARTUUID=0badcafe-03 none swap sw\n/dev/sda1 /srv ext4 rw\n");
}

static void broken_sources_are_refused(void **state)
{
    static const char *const cases[][3] = {
        {CMDLINE("PARTUUID=" CARD_ROOT), "PARTUUID=deadbeef-02 / ext4 rw\n", "deadbeef-02 in /etc/fstab"},
        {CMDLINE("PARTUUID=deadbeef-02"), PLAIN_FSTAB, "deadbeef-02 in /cmdline.txt"},
        {CMDLINE("/dev/mmcblk0p9"), PLAIN_FSTAB, "mmcblk0p9"},
        {CMDLINE("PARTUUID=" CARD_ROOT), "UUID=0000-0000 /boot/firmware vfat rw\n", "boot partition"},
        {"\xff\xferoot", PLAIN_FSTAB, "UTF-16"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put_pi(*state, cases[i][0], cases[i][1]);
        assert_refused(*state, cases[i][2]);
    }
    struct boot_disk *disk = *state;
    put_pi(disk, "boot=overlay " CMDLINE("PARTUUID=" CARD_ROOT), PLAIN_FSTAB);
    assert_int_equal(disk_survey(disk), 0);
    assert_int_equal(chain_refuse_overlay(&disk->chain), ERROR_REFUSED);
}

static void limits_and_loops_are_refused(void **state)
{
    struct boot_disk *disk = *state;
    put_pi(disk, CMDLINE("PARTUUID=" CARD_ROOT), PLAIN_FSTAB);
    disk_put(disk, 1, "/config.txt", "include a.txt\n");
    disk_put(disk, 1, "/a.txt", "include config.txt\n");
    assert_refused(disk, "include loop");
    disk_put(disk, 1, "/a.txt", "");
    disk_put(disk, 1, "/extlinux/extlinux.conf", "include more.conf\n");
    disk_put(disk, 1, "/extlinux/more.conf", "menu include /extlinux/extlinux.conf\n");
    assert_refused(disk, "include loop");
    AUTO_FREE char *huge = xformat("%*s", (int)BOOT_FILE_LIMIT + 1, "");
    disk_put(disk, 1, "/extlinux/more.conf", huge);
    assert_refused(disk, "limit of 1");
}

static void config_txt_selects_the_command_line(void **state)
{
    struct boot_disk *disk = *state;
    put_pi(disk, CMDLINE("PARTUUID=deadbeef-02"), PLAIN_FSTAB);
    disk_put(disk, 1, "/config.txt",
             "os_prefix=current/\r\ninclude user.txt\r\n[tryboot]\r\nos_prefix=new/\r\n");
    disk_put(disk, 1, "/user.txt", "#cmdline=no.txt\ncmdline=mine.txt\n[pi5]\ncmdline=/five.txt\n[all]");
    static const char *const selected[] = {"/current/mine.txt", "/new/mine.txt", "/five.txt"};
    for (size_t i = 0; i < COUNT_OF(selected); i++)
        disk_put(disk, 1, selected[i], CMDLINE("PARTUUID=" CARD_ROOT));
    assert_sound_copy(disk);
    for (size_t i = 0; i < COUNT_OF(selected); i++)
        assert_string_equal(disk_get(disk, 1, selected[i]), CMDLINE("PARTUUID=" COPY_ROOT));
}

static void first_boot_steps_and_staged_firmware_are_left_out(void **state)
{
    struct boot_disk *disk = *state;
    put_pi(disk, "resize root=PARTUUID=" CARD_ROOT " init=/usr/lib/raspberrypi-sys-mods/firstboot quiet",
           PLAIN_FSTAB);
    static const char *const staged[] = {"/recovery.bin", "/RECOVERY.000", "/pieeprom.upd", "/vl805.sig"};
    for (size_t i = 0; i < COUNT_OF(staged); i++)
        disk_put(disk, 1, staged[i], "x");
    disk_put(disk, 1, "/recovery.elf", "x");
    assert_sound_copy(disk);
    assert_string_equal(disk_get(disk, 1, "/cmdline.txt"), "root=PARTUUID=" COPY_ROOT " quiet");
    for (size_t i = 0; i < COUNT_OF(staged); i++)
        assert_null(disk_get(disk, 1, staged[i]));
    assert_non_null(disk_get(disk, 1, "/recovery.elf"));
}

static void a_kernel_alone_gets_a_partuuid_and_rootwait(void **state)
{
    struct boot_disk *disk = *state;
    put_pi(disk, "root=UUID=" CARD_ROOT_UUID, PLAIN_FSTAB);
    disk_put(disk, 1, "/kernel8.img", "kernel");
    assert_string_equal(disk_fault(disk, &disk->card, NULL), "needs-initramfs");
    disk->to.bus = BUS_USB;
    assert_sound_copy(disk);
    assert_string_equal(disk_get(disk, 1, "/cmdline.txt"), "root=PARTUUID=" COPY_ROOT " rootwait");
}

static void a_compiled_script_keeps_valid_checksums(void **state)
{
    struct boot_disk *disk = *state;
    AUTO(text_free) struct text image = {0};
    AUTO(text_free) struct text expected = {0};
    text_add_string(&image, "if true; then setenv bootargs \"ro root=LABEL=x\" root=/dev/mmcblk0p2; fi\n");
    text_add_string(&expected,
                    "if true; then setenv bootargs \"ro root=LABEL=x\" root=PARTUUID=" COPY_ROOT "; fi\n");
    wrap_in_uimage(&image, 6);
    wrap_in_uimage(&expected, 6);
    disk_put_text(disk, 1, "/boot.scr", &image);
    disk_put(disk, 2, "/etc/fstab", "/dev/mmcblk0p2 / ext4 rw\n");
    assert_sound_copy(disk);
    disk_get(disk, 1, "/boot.scr");
    assert_true(text_equal(&disk->scratch, &expected));
    image.data[80] ^= 1;
    disk_put_text(disk, 1, "/boot.scr", &image);
    assert_refused(disk, "wrong checksum");
}

static void the_environment_overrides_a_scripts_default(void **state)
{
    struct boot_disk *disk = *state;
    const char *script = "setenv rootdev \"/dev/mmcblk0p1\"\nsetenv bootargs \"root=${rootdev} rootwait\"\n";
    disk_put(disk, 2, "/boot/boot.ini", script);
    disk_put(disk, 2, "/boot/armbianEnv.txt", "rootdev=UUID=dead\r\nrootdev=UUID=" CARD_ROOT_UUID "\r\n");
    disk_put(disk, 2, "/etc/fstab", "UUID=" CARD_ROOT_UUID " / ext4 rw\n");
    assert_sound_copy(disk);
    assert_string_equal(disk_get(disk, 2, "/boot/boot.ini"), script);
    assert_string_equal(disk_get(disk, 2, "/boot/armbianEnv.txt"),
                        "rootdev=UUID=dead\r\nrootdev=UUID=" COPY_ROOT_UUID "\r\n");
}

static void only_the_default_menu_entry_must_be_right(void **state)
{
    struct boot_disk *disk = *state;
    disk_put(disk, 2, "/etc/fstab", PLAIN_FSTAB);
    disk_put(disk, 1, "/extlinux/extlinux.conf",
             "DEFAULT b\nLABEL a\n APPEND root=UUID=dead\nLABEL b\n APPEND root=PARTUUID=" CARD_ROOT "\n");
    assert_int_equal(disk_survey(disk), 0);
    disk_put(disk, 1, "/extlinux/extlinux.conf",
             "label a\n append root=UUID=dead\nlabel b\n append root=PARTUUID=" CARD_ROOT "\n");
    assert_refused(disk, "UUID=dead");
}

static void generators_name_the_copy(void **state)
{
    struct boot_disk *disk = *state;
    disk_put(disk, 2, "/etc/fstab", PLAIN_FSTAB);
    disk_put(disk, 1, "/loader/entries/a.conf", "title A\noptions rw root=PARTUUID=" CARD_ROOT "\n");
    disk_put(disk, 2, "/etc/default/u-boot", "#U_BOOT_ROOT=\"\"\nU_BOOT_ROOT=\"root=/dev/sdz9\" # old\n");
    disk_put(disk, 2, "/etc/default/raspi-firmware", "#ROOTPART=auto");
    disk_put(disk, 2, "/usr/local/sbin/update_extlinux.sh", "");
    disk_put(disk, 2, "/etc/initramfs-tools/conf.d/resume", "RESUME=PARTUUID=5e3da3da-03\n");
    assert_sound_copy(disk);
    assert_string_equal(disk_get(disk, 1, "/loader/entries/a.conf"),
                        "title A\noptions rw root=PARTUUID=" COPY_ROOT "\n");
    assert_string_equal(disk_get(disk, 2, "/etc/default/u-boot"),
                        "#U_BOOT_ROOT=\"\"\nU_BOOT_ROOT=\"root=PARTUUID=" COPY_ROOT "\" # old\n");
    assert_string_equal(disk_get(disk, 2, "/etc/default/raspi-firmware"),
                        "#ROOTPART=auto\nROOTPART=PARTUUID=" COPY_ROOT "\n");
    assert_string_equal(disk_get(disk, 2, "/etc/kernel/cmdline"), "root=PARTUUID=" COPY_ROOT "\n");
    assert_string_equal(disk_get(disk, 2, "/etc/initramfs-tools/conf.d/resume"),
                        "RESUME=PARTUUID=0badcafe-03\n");
    disk_put(disk, 2, "/etc/kernel/cmdline", "root=PARTUUID=" CARD_ROOT);
    assert_string_equal(disk_fault(disk, &disk->copy, &disk->card), "root-on-other-disk");
}

static void absolute_links_stay_inside(void **state)
{
    struct boot_disk *disk = *state;
    disk_put(disk, 1, "/cmdline.txt", CMDLINE("PARTUUID=" CARD_ROOT));
    disk_put(disk, 2, "/opt/bootshift-test/fstab", "PARTUUID=" CARD_ROOT " / ext4 rw\n");
    disk_link(disk, 2, "/etc/fstab", "/opt/bootshift-test/fstab");
    assert_sound_copy(disk);
    assert_string_equal(disk_get(disk, 2, "/opt/bootshift-test/fstab"), "PARTUUID=" COPY_ROOT " / ext4 rw\n");
}

static void the_check_finds_twins_and_a_stray_boot(void **state)
{
    struct boot_disk *disk = *state;
    put_pi(disk, CMDLINE("PARTUUID=" CARD_ROOT), PLAIN_FSTAB);
    assert_string_equal(disk_fault(disk, &disk->card, &disk->copy), "");
    assert_string_equal(disk_fault(disk, &disk->card, &disk->card), "ambiguous-reference");
    put_pi(disk, CMDLINE("PARTUUID=" COPY_ROOT),
           "PARTUUID=" COPY_ROOT " / ext4 rw\nPARTUUID=" CARD_BOOT " /boot/firmware vfat rw\n");
    assert_string_equal(disk_fault(disk, &disk->copy, &disk->card), "boot-on-other-disk");
    assert_string_equal(disk_fault(disk, &disk->copy, NULL), "mount-not-found");
}

static void root_only_keeps_the_cards_boot_partition(void **state)
{
    struct boot_disk *disk = *state;
    put_pi(disk, CMDLINE("/dev/mmcblk0p2"), "/dev/mmcblk0p1 /boot vfat rw\n/dev/mmcblk0p2 / ext4 rw\n");
    disk->to.root_only = true;
    assert_sound_copy(disk);
    assert_string_equal(disk_get(disk, 2, "/etc/fstab"),
                        "PARTUUID=" CARD_BOOT " /boot vfat rw\nPARTUUID=" COPY_ROOT " / ext4 rw\n");
    disk->card = disk->copy;
    COPY_STRING(disk->copy.id, "00000003");
    disk->to.root_only = false;
    assert_refused(disk, "boots through another disk");
}

static void a_redirected_card_is_known_and_comes_home(void **state)
{
    struct boot_disk *disk = *state;
    AUTO(edits_free) struct edits edits = {0};
    put_pi(disk, CMDLINE("UUID=" COPY_ROOT_UUID), PLAIN_FSTAB);
    assert_refused(disk, COPY_ROOT_UUID);
    disk_put(disk, 2, MOVED_TO_PATH, "2 " COPY_ROOT " " COPY_ROOT_UUID "\n");
    assert_int_equal(disk_survey(disk), 0);
    assert_true(chain_starts_moved_root(&disk->chain));
    assert_int_equal(chain_point_root_at_card(&disk->chain, &edits), 0);
    assert_int_equal(edits_apply(&edits, disk->volumes), 0);
    assert_string_equal(disk_get(disk, 1, "/cmdline.txt"), CMDLINE("UUID=" CARD_ROOT_UUID));
}

static void change(struct boot_disk *disk, int (*plan)(const struct boot_chain *, struct edits *))
{
    AUTO(edits_free) struct edits edits = {0};
    assert_int_equal(disk_survey(disk), 0);
    assert_int_equal(plan(&disk->chain, &edits), 0);
    assert_int_equal(edits_apply(&edits, disk->volumes), 0);
    assert_int_equal(disk_survey(disk), 0);
}

static void every_loader_is_hidden_and_revealed(void **state)
{
    static const char *const starters[] = {"/start4.elf", "/EFI/BOOT/BOOTAA64.EFI",
                                           "/EFI/debian/shimaa64.efi", "/EFI/debian/grub.cfg", "/boot.scr"};
    struct boot_disk *disk = *state;
    disk_put(disk, 2, "/etc/fstab", PLAIN_FSTAB);
    disk_put(disk, 1, "/config.txt", "cmdline=mine.txt\n");
    disk_put(disk, 1, "/mine.txt", CMDLINE("PARTUUID=" CARD_ROOT));
    disk_put(disk, 2, "/boot/grub/grub.cfg", "# old\n");
    for (size_t i = 0; i < COUNT_OF(starters); i++)
        disk_put(disk, 1, starters[i], "x");
    change(disk, chain_hide);
    assert_true(chain_is_hidden(&disk->chain) && chain_has_hidden_files(&disk->chain));
    assert_true(disk->chain.root == 2 && disk->chain.boot == 1 && chain_loader_names_root(&disk->chain));
    for (size_t i = 0; i < COUNT_OF(starters); i++)
        assert_null(disk_get(disk, 1, starters[i]));

    disk_put(disk, 2, "/boot/grub/grub.cfg", "# new\n");
    assert_false(chain_is_hidden(&disk->chain));
    change(disk, chain_reveal);
    assert_false(chain_has_hidden_files(&disk->chain));
    assert_string_equal(disk_get(disk, 2, "/boot/grub/grub.cfg"), "# new\n");
    for (size_t i = 0; i < COUNT_OF(starters); i++)
        assert_string_equal(disk_get(disk, 1, starters[i]), "x");
}

/* The first release renamed the file that a link leads to. */
static void a_file_hidden_behind_a_link_is_revealed(void **state)
{
    struct boot_disk *disk = *state;
    disk_put(disk, 2, "/etc/fstab", PLAIN_FSTAB);
    disk_put(disk, 2, "/boot/scripts/one" HIDDEN_SUFFIX, "x");
    disk_link(disk, 2, "/boot/boot.scr", "scripts/one");
    change(disk, chain_reveal);
    assert_string_equal(disk_get(disk, 2, "/boot/boot.scr"), "x");
}

static void a_disk_without_a_system_is_a_note(void **state)
{
    struct boot_disk *disk = *state;
    disk_put(disk, 2, "/photos/a.jpg", "x");
    assert_int_equal(disk_become_copy(disk), 0);
    assert_false(disk->chain.has_system);
    assert_true(disk_has_note(disk, "no-system"));
}

static void the_emmcs_device_name_is_not_taken_for_the_cards(void **state)
{
    static const char *const lines[] = {"/dev/mmcblk0p2 /data ext4 rw\n", "/dev/mmcblk0p1 /data vfat rw\n",
                                        "/dev/mmcblk0p3 /data ext4 rw\n"};
    struct boot_disk *disk = *state;
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        AUTO_FREE char *fstab = xformat(PLAIN_FSTAB "%s", lines[i]);
        put_pi(disk, CMDLINE("UUID=" CARD_ROOT_UUID), fstab);
        assert_sound_copy(disk);
        assert_non_null(strstr(disk_get(disk, 2, "/etc/fstab"), lines[i]));
    }
    put_pi(disk, CMDLINE("UUID=" CARD_ROOT_UUID), PLAIN_FSTAB "/dev/mmcblk0p3 none swap sw\n");
    assert_sound_copy(disk);
    assert_non_null(strstr(disk_get(disk, 2, "/etc/fstab"), "PARTUUID=0badcafe-03 none"));
}

static void a_variable_that_no_script_reads_names_no_root(void **state)
{
    struct boot_disk *disk = *state;
    disk_put(disk, 1, "/boot.scr",
             "setenv rootdev /dev/mmcblk1p1\nsetenv bootargs \"root=UUID=${rootuuid} rw\"\n");
    disk_put(disk, 1, "/uEnv.txt", "rootuuid=" CARD_ROOT_UUID "\n");
    disk_put(disk, 2, "/etc/fstab", PLAIN_FSTAB);
    assert_sound_copy(disk);
    assert_string_equal(disk_get(disk, 1, "/uEnv.txt"), "rootuuid=" COPY_ROOT_UUID "\n");
}

static void os_prefix_stays_off_the_trials_command_line(void **state)
{
    struct boot_disk *disk = *state;
    AUTO(edits_free) struct edits edits = {0};
    disk_put(disk, 1, "/config.txt", "include more.txt\n");
    disk_put(disk, 1, "/more.txt", "os_prefix=test-\n");
    disk_put(disk, 1, "/test-cmdline.txt", CMDLINE("PARTUUID=" CARD_ROOT));
    disk_put(disk, 2, "/etc/fstab", PLAIN_FSTAB);
    assert_int_equal(disk_survey(disk), 0);
    assert_true(chain_can_tryboot(&disk->chain));
    assert_int_equal(chain_add_tryboot(&disk->chain, &disk->to, &edits, &disk->notes), 0);
    assert_int_equal(edits_apply(&edits, disk->volumes), 0);
    assert_string_equal(disk_get(disk, 1, "/" TRIAL_CONFIG),
                        "include more.txt\n[all]\ncmdline=/tryline.txt\n");
    disk_put(disk, 1, "/more.txt", "os_prefix=test-\n[tryboot]\nos_prefix=new/\n");
    assert_false(chain_can_tryboot(&disk->chain));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOOT_DISK_TEST(placeholder_is_left_alone),
        BOOT_DISK_TEST(every_form_becomes_unique),
        BOOT_DISK_TEST(labels_are_followed_into_cloud_init),
        BOOT_DISK_TEST(another_disks_device_name_stays),
        BOOT_DISK_TEST(broken_sources_are_refused),
        BOOT_DISK_TEST(limits_and_loops_are_refused),
        BOOT_DISK_TEST(config_txt_selects_the_command_line),
        BOOT_DISK_TEST(first_boot_steps_and_staged_firmware_are_left_out),
        BOOT_DISK_TEST(a_kernel_alone_gets_a_partuuid_and_rootwait),
        BOOT_DISK_TEST(a_compiled_script_keeps_valid_checksums),
        BOOT_DISK_TEST(the_environment_overrides_a_scripts_default),
        BOOT_DISK_TEST(only_the_default_menu_entry_must_be_right),
        BOOT_DISK_TEST(generators_name_the_copy),
        BOOT_DISK_TEST(absolute_links_stay_inside),
        BOOT_DISK_TEST(the_check_finds_twins_and_a_stray_boot),
        BOOT_DISK_TEST(root_only_keeps_the_cards_boot_partition),
        BOOT_DISK_TEST(a_redirected_card_is_known_and_comes_home),
        BOOT_DISK_TEST(every_loader_is_hidden_and_revealed),
        BOOT_DISK_TEST(a_file_hidden_behind_a_link_is_revealed),
        BOOT_DISK_TEST(a_disk_without_a_system_is_a_note),
        BOOT_DISK_TEST(the_emmcs_device_name_is_not_taken_for_the_cards),
        BOOT_DISK_TEST(a_variable_that_no_script_reads_names_no_root),
        BOOT_DISK_TEST(os_prefix_stays_off_the_trials_command_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
