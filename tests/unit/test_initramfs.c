/* Reading and extending an initramfs, and the driver check. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/run.h"
#include "support_boot_disk.h"

#include "bootshift/base/error.h"
#include "bootshift/bootfiles/flavour.h"
#include "bootshift/system/fallback.h"

#include <setjmp.h>
#include <string.h>

#undef fail
#include <cmocka.h>

#define MODULES "/lib/modules/6.1.0-1-arm64"

static void put_system(struct boot_disk *disk, const char *initramfs_modules)
{
    AUTO(text_free) struct text image = {0};
    disk_put(disk, 2, "/etc/fstab", PLAIN_FSTAB);
    disk_put(disk, 1, "/Image", "kernel");
    AUTO_FREE char *menu = xformat("label a\nlinux /Image\n%sappend root=PARTUUID=" CARD_ROOT "\n",
                                   initramfs_modules ? "initrd /uInitrd\n" : "");
    disk_put(disk, 1, "/extlinux/extlinux.conf", menu);
    make_initramfs(&image, initramfs_modules ? initramfs_modules : "", "", "gzip");
    wrap_in_uimage(&image, 3);
    disk_put_text(disk, 1, "/uInitrd", &image);
    disk_put(disk, 2, MODULES "/modules.builtin", "kernel/drivers/scsi/sd_mod.ko\n");
    disk_put(disk, 2, MODULES "/modules.dep",
             "kernel/uas.ko: kernel/usb-storage.ko kernel/usbcore.ko\n"
             "kernel/usb-storage.ko: kernel/usbcore.ko\nkernel/usbcore.ko:\n");
    disk_put(disk, 2, MODULES "/kernel/uas.ko", "code of uas");
    disk_put(disk, 2, MODULES "/kernel/usb-storage.ko", "code of storage");
    disk_put(disk, 2, MODULES "/kernel/usbcore.ko", "code of core");
    disk->to.bus = BUS_USB;
}

static const char *setting_of(const struct initramfs *contents, const char *name)
{
    const struct initramfs_member *member = initramfs_find(contents, name);
    return member ? text_string(&member->text) : "";
}

static void read_back(struct boot_disk *disk, const char *path, struct initramfs *out)
{
    assert_non_null(disk_get(disk, 1, path));
    assert_int_equal(initramfs_read(&disk->scratch, out), 0);
    assert_true(out->is_readable);
}

static void every_compression_is_read(void **state)
{
    static const char *const programs[] = {NULL, "gzip", "xz", "zstd", "lz4", "lzma", "bzip2", "lzop"};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        AUTO(text_free) struct text image = {0};
        AUTO(initramfs_free) struct initramfs contents = {0};
        AUTO(initramfs_free) struct initramfs cut = {0};
        archive_add(&image, "kernel/early", 0100644, "x", 1);
        archive_add(&image, "TRAILER!!!", 0, "", 0);
        make_initramfs(&image, "usb-storage", "A=1\n", programs[i]);
        assert_int_equal(initramfs_read(&image, &contents), 0);
        assert_true(initramfs_flavour(&contents) && strings_contain(&contents.modules, "usb_storage"));
        assert_string_equal(contents.kernel_version, "6.1.0-1-arm64");
        assert_string_equal(setting_of(&contents, "conf/conf.d/local"), "A=1\n");
        AUTO(initramfs_free) struct initramfs again = {0};
        assert_int_equal(initramfs_read(&image, &again), 0);
        assert_true(again.is_readable && strings_contain(&again.modules, "usb_storage"));
        assert_string_equal(setting_of(&again, "conf/conf.d/local"), "A=1\n");
        image.size -= 30;
        assert_int_equal(initramfs_read(&image, &cut), 0);
        assert_false(cut.is_readable);
    }
}

static void additions_come_off_exactly_in_any_order(void **state)
{
    (void)state;
    for (unsigned round = 0; round < 8; round++) {
        AUTO(text_free) struct text original = {0};
        AUTO(text_free) struct text image = {0};
        AUTO(text_free) struct text archive = {0};
        const struct text none = {0};
        text_add(&original, "\x1f\x8bpacked", 4 + round % 4);
        if (round >= 4)
            wrap_in_uimage(&original, 3);
        text_add(&image, original.data, original.size);
        archive_add(&archive, "conf/conf.d/x", 0100644, "A=1", 3);
        assert_int_equal(initramfs_extend(&image, "one", &archive), 1);
        assert_int_equal(initramfs_extend(&image, "two", &archive), 1);
        assert_int_equal(initramfs_extend(&image, "two", &archive), 0);
        assert_int_equal(((char *)memmem(image.data, image.size, "070701", 6) - image.data) % 4, 0);
        assert_int_equal(initramfs_extend(&image, "one", &none), 1);
        assert_int_equal(initramfs_extend(&image, "two", &none), 1);
        assert_true(text_equal(&image, &original));
    }
}

static void a_missing_module_is_added_after_what_it_needs(void **state)
{
    struct boot_disk *disk = *state;
    AUTO(initramfs_free) struct initramfs contents = {0};
    put_system(disk, "ext4");
    assert_int_equal(disk_become_copy(disk), 0);
    read_back(disk, "/uInitrd", &contents);
    assert_non_null(memmem(disk->scratch.data, disk->scratch.size, "code of storage", 15));
    assert_non_null(strstr(setting_of(&contents, "conf/conf.d/bootshift-drivers-usb"),
                           "bootshift_load /bootshift/usbcore.ko\nbootshift_load /bootshift/usb_storage.ko\n"
                           "bootshift_load /bootshift/uas.ko\n"));
    assert_string_equal(disk_get(disk, 2, "/etc/initramfs-tools/modules"), "uas\nusb_storage\n");
}

static void a_copy_of_a_copy_keeps_the_modules_that_were_added(void **state)
{
    struct boot_disk *disk = *state;
    AUTO(initramfs_free) struct initramfs contents = {0};
    put_system(disk, "ext4");
    disk_put(disk, 2, MODULES "/modules.dep", "kernel/usb-storage.ko:\nkernel/nvme.ko:\n");
    disk_put(disk, 2, MODULES "/kernel/nvme.ko", "code of nvme");
    assert_int_equal(disk_become_copy(disk), 0);

    AUTO_FREE struct table *card = table_joined(&disk->card);
    disk->card = disk->copy;
    disk->copy = *card;
    disk->to.bus = BUS_NVME;
    assert_int_equal(disk_become_copy(disk), 0);
    read_back(disk, "/uInitrd", &contents);
    assert_non_null(strstr(setting_of(&contents, "conf/conf.d/bootshift-drivers-nvme"),
                           "bootshift_load /bootshift/nvme.ko\nbootshift_load /bootshift/usb_storage.ko\n"));
    assert_string_equal(setting_of(&contents, "bootshift/usb_storage.ko"), "code of storage");
}

static void a_complete_initramfs_is_untouched(void **state)
{
    struct boot_disk *disk = *state;
    put_system(disk, "usb-storage uas");
    disk_get(disk, 1, "/uInitrd");
    size_t size = disk->scratch.size;
    assert_int_equal(disk_become_copy(disk), 0);
    assert_true(chain_can_fall_back(&disk->chain));
    disk_get(disk, 1, "/uInitrd");
    assert_int_equal(disk->scratch.size, size);
}

static void what_cannot_be_mended_is_refused(void **state)
{
    struct boot_disk *disk = *state;
    put_system(disk, NULL);
    assert_int_equal(disk_become_copy(disk), ERROR_REFUSED);
    assert_non_null(
        strstr(error_last()->cause, "usb_storage to reach the drive, and no initramfs is loaded"));
    assert_false(chain_can_fall_back(&disk->chain));
    put_system(disk, "ext4");
    disk->to.bus = BUS_NVME;
    assert_int_equal(disk_become_copy(disk), ERROR_REFUSED);
    assert_non_null(strstr(error_last()->cause, "has no nvme driver"));
}

static void what_cannot_be_known_is_a_note(void **state)
{
    struct boot_disk *disk = *state;
    put_system(disk, "");
    disk_put(disk, 1, "/uInitrd", "something else");
    assert_int_equal(disk_become_copy(disk), 0);
    assert_true(disk_has_note(disk, "drivers-unchecked"));
}

static void a_root_stored_in_the_initramfs_moves(void **state)
{
    struct boot_disk *disk = *state;
    AUTO(text_free) struct text image = {0};
    AUTO(initramfs_free) struct initramfs contents = {0};
    make_initramfs(&image, "", "ROOT=\"UUID=" CARD_ROOT_UUID "\"\nRESUME=PARTUUID=5e3da3da-03\n", "gzip");
    disk_put_text(disk, 1, "/initrd.img-6.1", &image);
    disk_put(disk, 1, "/boot.ini",
             "setenv fk_kvers '6.1'\nload mmc 0 ${addr} ${prefix}initrd.img-${fk_kvers}\n");
    disk_put(disk, 2, "/etc/fstab", PLAIN_FSTAB);
    assert_int_equal(disk_become_copy(disk), 0);
    read_back(disk, "/initrd.img-6.1", &contents);
    assert_string_equal(setting_of(&contents, "conf/conf.d/local"),
                        "ROOT=\"UUID=" COPY_ROOT_UUID "\"\nRESUME=PARTUUID=0badcafe-03\n");
    assert_string_equal(disk_fault(disk, &disk->copy, &disk->card), "");
}

/* The lz4 program, like a kernel from before July 2021, takes nothing but LZ4 after LZ4. */
static void an_addition_to_lz4_is_lz4_too(void **state)
{
    (void)state;
    AUTO(text_free) struct text original = {0};
    AUTO(text_free) struct text image = {0};
    AUTO(text_free) struct text archive = {0};
    AUTO(text_free) struct text unpacked = {0};
    AUTO(initramfs_free) struct initramfs contents = {0};
    make_initramfs(&original, "ext4", "", "lz4");
    text_add(&image, original.data, original.size);
    archive_add(&archive, "conf/conf.d/x", 0100644, "A=added", 7);
    assert_int_equal(initramfs_extend(&image, "one", &archive), 1);
    assert_int_equal(initramfs_extend(&image, "two", &archive), 1);
    assert_int_equal(initramfs_extend(&image, "two", &archive), 0);
    assert_int_equal(get_le(image.data + original.size, 4), 0x184c2102);
    assert_int_equal(run(&(struct run){.argv = ARGV("lz4", "-dc"), .input = &image, .output = &unpacked}), 0);
    const char *added = memmem(unpacked.data, unpacked.size, archive.data, archive.size);
    assert_true(added && (added - unpacked.data) % 4 == 0);
    assert_int_equal(initramfs_read(&image, &contents), 0);
    assert_string_equal(setting_of(&contents, "conf/conf.d/x"), "A=added");
    assert_int_equal(initramfs_extend(&image, "one", &(struct text){0}), 1);
    assert_int_equal(initramfs_extend(&image, "two", &(struct text){0}), 1);
    assert_true(text_equal(&image, &original));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOOT_DISK_TEST(every_compression_is_read),
        BOOT_DISK_TEST(additions_come_off_exactly_in_any_order),
        BOOT_DISK_TEST(a_missing_module_is_added_after_what_it_needs),
        BOOT_DISK_TEST(a_copy_of_a_copy_keeps_the_modules_that_were_added),
        BOOT_DISK_TEST(a_complete_initramfs_is_untouched),
        BOOT_DISK_TEST(what_cannot_be_mended_is_refused),
        BOOT_DISK_TEST(what_cannot_be_known_is_a_note),
        BOOT_DISK_TEST(a_root_stored_in_the_initramfs_moves),
        BOOT_DISK_TEST(an_addition_to_lz4_is_lz4_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
