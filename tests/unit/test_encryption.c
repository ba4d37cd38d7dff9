/* LUKS headers and keys, the plan of an encrypted copy, and the edits by which it unlocks itself. */
#include "support_boot_disk.h"

#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "bootshift/bootfiles/initramfs.h"
#include "bootshift/clone/encryption.h"
#include "bootshift/clone/plan.h"
#include "bootshift/disk/keys.h"
#include "bootshift/system/fallback.h"
#include "bootshift/system/shared_boot.h"

#include <setjmp.h>
#include <string.h>

#undef fail
#include <cmocka.h>

#define MODULES "/lib/modules/6.1.0-1-arm64"
#define CARD_LUKS "aaaaaaaa-1111-4111-8111-111111111111"
#define COPY_LUKS "bbbbbbbb-2222-4222-8222-222222222222"
#define ROOT_LINE "crypt_bbbbbbbb UUID=" COPY_LUKS " none luks,discard,tries=0,initramfs"
#define UNLOCKER "scripts/local-top/cryptroot"
#define DROPBEAR                                                                                             \
    "scripts/init-premount/dropbear root-x/.ssh/authorized_keys etc/dropbear/dropbear_rsa_host_key"
#define assert_has(text, part) assert_non_null(strstr(text, part))

static struct secret *secret_of(const char *text)
{
    struct secret *secret = NULL;
    assert_int_equal(secret_new(&secret), 0);
    secret->size = strlen(text);
    memcpy(secret->data, text, secret->size);
    return secret;
}

static void a_renamed_header_keeps_its_keys(void **state)
{
    (void)state;
    AUTO(luks_header_close) struct luks_header made = LUKS_HEADER_CLOSED;
    AUTO(luks_header_close) struct luks_header copy = LUKS_HEADER_CLOSED;
    AUTO(secret_free) struct secret *passphrase = secret_of("right");
    AUTO(secret_free) struct secret *random_key = secret_of("0123456789abcdef");
    AUTO(secret_free)
    struct secret *wrong = secret_of("wrong, and as long as a volume key: sixty-four bytes, to the dot");
    AUTO(secret_free) struct secret *key = NULL;
    AUTO(secret_free) struct secret *again = NULL;
    struct luks wanted = {.uuid = CARD_LUKS, .cipher = LUKS_AES, .sector_size = 4096, .unlock = UNLOCK_CARD};
    assert_int_equal(luks_header_make(&wanted, &(struct derivation){MIB, 1}, passphrase, &made, &key), 0);
    assert_int_equal(luks_header_add_random_key(&made, key, random_key), 0);
    assert_int_equal(key->size, 64);
    assert_int_equal(made.luks.header_size, LUKS_NEW_HEADER_SIZE);
    assert_in_range(made.luks.used_size, 512 * KIB, MIB);

    COPY_STRING(wanted.uuid, COPY_LUKS);
    assert_int_equal(luks_header_load(&made.file, 0, &made.luks, &copy), 0);
    assert_int_equal(luks_header_rename(&copy, &wanted), 0);
    assert_string_equal(copy.luks.uuid, COPY_LUKS);
    assert_string_equal(copy.luks.key_id, made.luks.key_id);
    assert_string_equal(copy.luks.cipher, LUKS_AES);
    assert_int_equal(copy.luks.sector_size, 4096);
    assert_int_equal(copy.luks.unlock, UNLOCK_CARD);
    assert_int_equal(luks_header_unlock(&copy, wrong, &again), 0);
    assert_int_equal(luks_header_unlock(&copy, random_key, &again), 1);
    assert_true(secret_equal(key, again));
    assert_int_equal(luks_header_has_key(&copy, key), 1);
    assert_int_equal(luks_header_has_key(&copy, wrong), 0);

    AUTO(luks_header_close) struct luks_header resumed = LUKS_HEADER_CLOSED;
    assert_int_equal(luks_header_make(&wanted, &(struct derivation){MIB, 1}, passphrase, &resumed, &again),
                     0);
    assert_true(secret_equal(key, again));

    assert_int_equal(medium_write(&copy.file, "]", 1, 4096), 0);
    assert_int_equal(luks_read(&copy.file, 0, copy.file.size, &wanted), 0);
    assert_has(wanted.obstacle, "damaged");
}

static void the_cipher_and_the_derivation_suit_the_board(void **state)
{
    (void)state;
    assert_string_equal(cipher_for(&(struct cipher_facts){.has_aes = true, .has_adiantum = true}), LUKS_AES);
    assert_string_equal(cipher_for(&(struct cipher_facts){.has_adiantum = true}), LUKS_ADIANTUM);
    assert_string_equal(cipher_for(&(struct cipher_facts){0}), LUKS_AES);
    assert_int_equal(derivation_for(&(struct cipher_facts){.memory = 512 * MIB}).memory, 128 * MIB);
    assert_int_equal(derivation_for(&(struct cipher_facts){.memory = 16 * GIB}).memory, GIB);
    assert_int_equal(derivation_for(&(struct cipher_facts){0}).memory, 64 * MIB);
}

static void the_filesystem_fits_behind_the_header(void **state)
{
    struct boot_disk *disk = *state;
    AUTO(plan_free) struct plan plan = {0};
    AUTO_FREE struct plan_input *input = xalloc(sizeof(*input));
    disk->card.sector_size = 512;
    disk->card.disk_size = GIB;
    for (size_t i = 0; i < 3; i++) {
        disk->card.items[i].start = (4 + 256 * i) * MIB;
        disk->card.items[i].size = 256 * MIB;
    }
    *input = (struct plan_input){.options = {.encrypt = true, .no_grow = true},
                                 .source = &disk->card,
                                 .root = 2,
                                 .boot = 1,
                                 .target_size = 2 * GIB,
                                 .target_sector_size = 512,
                                 .new_volume.cipher = LUKS_AES};
    for (size_t i = 0; i < 3; i++)
        input->facts[i].fs =
            (struct fs_facts){.size = 256 * MIB, .data = MIB, .largest_size = TIB, .unit = 4096};
    assert_int_equal(plan_clone(input, &plan, &disk->notes), ERROR_REFUSED);
    assert_has(error_last()->remedy, "--skip 3");

    disk->card.count = 2;
    for (int grows = 0; grows < 2; grows++) {
        plan_free(&plan);
        memset(&plan, 0, sizeof(plan));
        input->options.no_grow = !grows;
        assert_int_equal(plan_clone(input, &plan, &disk->notes), 0);
        const struct partition *root = &plan.table.items[1];
        assert_false(plan.table.items[0].luks.is_open);
        assert_int_equal(strlen(root->luks.uuid), 36);
        assert_string_not_equal(root->luks.uuid, root->fs.uuid);
        assert_int_equal(plan.steps[1].method, METHOD_BLOCKS);
        assert_int_equal(root->size, grows ? 2 * GIB - 260 * MIB : 272 * MIB);
        assert_int_equal(plan.steps[1].grow_to, grows ? root->size - 16 * MIB : 0);
    }
}

static void encrypt(struct partition *partition, const char *uuid, enum unlock unlock)
{
    partition->luks = (struct luks){.is_open = true, .cipher = LUKS_ADIANTUM, .unlock = unlock};
    COPY_STRING(partition->luks.uuid, uuid);
}

static void put_system(struct boot_disk *disk, const char *root, const char *members, const char *table)
{
    AUTO(text_free) struct text image = {0};
    AUTO(strings_free) struct strings names = {0};
    AUTO_FREE char *menu = xformat("label a\nlinux /Image\ninitrd /initrd\nappend %s\n", root);
    strings_split(&names, members, " ");
    FOR_EACH (name, &names)
        archive_add(&image, *name, 0100644, "", 0);
    archive_add(&image, "cryptroot/crypttab", 0100644, table, strlen(table));
    make_initramfs(&image, "dm-crypt", "", NULL);
    disk_put_text(disk, 1, "/initrd", &image);
    disk_put(disk, 1, "/Image", "kernel");
    disk_put(disk, 1, "/extlinux/extlinux.conf", menu);
    disk_put(disk, 2, "/etc/fstab", *table ? "/dev/mapper/vault / ext4 rw 0 1\n" : PLAIN_FSTAB);
    disk_put(disk, 2, "/etc/crypttab", table);
    disk_put(disk, 2, "/sbin/cryptsetup", "");
    disk_put(disk, 2, MODULES "/modules.builtin", "kernel/fs/ext4/ext4.ko\n");
    disk_put(disk, 2, MODULES "/modules.dep", "kernel/dm-crypt.ko:\nkernel/adiantum.ko:\n");
    disk_put(disk, 2, MODULES "/kernel/adiantum.ko", "elf");
}

/* Valid until the next call. */
static const char *member_of(struct boot_disk *disk, const char *name)
{
    AUTO(initramfs_free) struct initramfs contents = {0};
    assert_non_null(disk_get(disk, 1, "/initrd"));
    assert_int_equal(initramfs_read(&disk->scratch, &contents), 0);
    const struct initramfs_member *member = initramfs_find(&contents, name);
    assert_non_null(member);
    text_free(&disk->scratch);
    text_add_string(&disk->scratch, text_string(&member->text));
    return disk->scratch.data;
}

static void a_plain_system_learns_to_unlock_and_unlearns_it(void **state)
{
    struct boot_disk *disk = *state;
    encrypt(&disk->copy.items[1], COPY_LUKS, UNLOCK_CARD);
    put_system(disk, "root=PARTUUID=" CARD_ROOT, "", "");
    assert_int_equal(disk_become_copy(disk), ERROR_REFUSED);
    assert_has(error_last()->remedy, "apt install cryptsetup-initramfs");

    put_system(disk, "root=PARTUUID=" CARD_ROOT, UNLOCKER, "");
    assert_int_equal(disk_become_copy(disk), 0);
    assert_has(disk_get(disk, 1, "/extlinux/extlinux.conf"), "root=UUID=" COPY_ROOT_UUID);
    assert_has(disk_get(disk, 2, "/etc/fstab"), "UUID=" COPY_ROOT_UUID " / ");
    assert_string_equal(disk_get(disk, 2, "/etc/crypttab"),
                        ROOT_LINE ",keyscript=/usr/local/sbin/bootshift-card-key\n");
    assert_has(member_of(disk, "cryptroot/crypttab"), ROOT_LINE);
    assert_has(member_of(disk, "usr/local/sbin/bootshift-card-key"), "card=PARTUUID=" CARD_ROOT);
    assert_string_equal(member_of(disk, "bootshift/adiantum.ko"), "elf");
    assert_string_equal(disk_get(disk, 2, "/etc/initramfs-tools/modules"), "dm_crypt\nadiantum\n");
    assert_string_equal(disk_fault(disk, &disk->copy, &disk->card), "");

    AUTO_FREE struct table *card = table_joined(&disk->card);
    disk->card = disk->copy;
    disk->copy = *card;
    assert_int_equal(disk_become_copy(disk), 0);
    assert_string_equal(disk_get(disk, 2, "/etc/crypttab"), "");
    assert_string_equal(member_of(disk, "cryptroot/crypttab"), "");
    assert_null(disk_get(disk, 2, "/usr/local/sbin/bootshift-card-key"));
}

static void only_administrators_may_unlock_over_ssh(void **state)
{
    struct boot_disk *disk = *state;
    encrypt(&disk->copy.items[1], COPY_LUKS, UNLOCK_SSH);
    put_system(disk, "root=PARTUUID=" CARD_ROOT, UNLOCKER, "");
    assert_int_equal(disk_become_copy(disk), ERROR_REFUSED);
    assert_has(error_last()->remedy, "dropbear-initramfs");

    put_system(disk, "root=PARTUUID=" CARD_ROOT, UNLOCKER " " DROPBEAR, "");
    disk_put(disk, 2, "/etc/passwd",
             "pi:x:1000:1000::/home/pi:/bin/sh\nguest:x:1001:1001::/home/guest:/bin/sh\n");
    disk_put(disk, 2, "/etc/group", "sudo:x:27:pi\n");
    disk_put(disk, 2, "/home/guest/.ssh/authorized_keys", "ssh-rsa GUEST\n");
    assert_int_equal(disk_become_copy(disk), ERROR_REFUSED);
    assert_has(error_last()->cause, "nobody could log in");

    disk_put(disk, 2, "/home/pi/.ssh/authorized_keys",
             "command=\"rrsync\" ssh-rsa BACKUP\nssh-ed25519 OWNER\n");
    disk_put(disk, 2, "/etc/hostname", "shelf\n");
    disk_put(disk, 2, "/etc/dropbear/initramfs/dropbear.conf", "DROPBEAR_OPTIONS=\"-p 0.0.0.0:4022\"\n");
    assert_int_equal(disk_become_copy(disk), 0);
    assert_string_equal(member_of(disk, "root-x/.ssh/authorized_keys"), "ssh-ed25519 OWNER\n");
    assert_string_equal(disk_get(disk, 2, "/etc/dropbear/initramfs/authorized_keys"), "ssh-ed25519 OWNER\n");
    const char *command = "";
    FOR_EACH (note, &disk->notes)
        command = streq(note->code, "unlock-ssh") ? note->remedy : command;
    assert_string_equal(command, "ssh -t -p 4022 root@shelf cryptroot-unlock");
}

static void a_copy_unlocks_itself_and_not_its_source(void **state)
{
    struct boot_disk *disk = *state;
    encrypt(&disk->card.items[1], CARD_LUKS, UNLOCK_UNKNOWN);
    encrypt(&disk->copy.items[1], COPY_LUKS, UNLOCK_UNKNOWN);
    put_system(disk, "root=/dev/mapper/vault cryptopts=source=/dev/mmcblk0p2", UNLOCKER,
               "vault /dev/mmcblk0p2 none luks\n");
    assert_int_equal(disk_become_copy(disk), ERROR_REFUSED);
    assert_has(error_last()->remedy, "UUID=" CARD_LUKS);

    put_system(disk, "root=/dev/mapper/vault cryptdevice=UUID=" CARD_LUKS ":vault", UNLOCKER,
               "vault /dev/mmcblk0p2 none luks\n");
    assert_int_equal(disk_become_copy(disk), 0);
    assert_has(disk_get(disk, 1, "/extlinux/extlinux.conf"),
               "root=UUID=" COPY_ROOT_UUID " cryptdevice=UUID=" COPY_LUKS ":vault");
    assert_string_equal(disk_get(disk, 2, "/etc/crypttab"), "vault UUID=" COPY_LUKS " none luks\n");
    assert_string_equal(member_of(disk, "cryptroot/crypttab"), "vault UUID=" COPY_LUKS " none luks\n");
    assert_string_equal(disk_fault(disk, &disk->copy, &disk->card), "");
}

/* After an upgrade on the drive, the card's initramfs itself asks for the drive. */
static void a_card_that_is_pointed_home_stops_asking(void **state)
{
    struct boot_disk *disk = *state;
    AUTO(text_free) struct text mark = {0};
    AUTO(edits_free) struct edits edits = {0};
    encrypt(&disk->copy.items[1], COPY_LUKS, UNLOCK_CONSOLE);
    put_system(disk, "root=UUID=" COPY_ROOT_UUID, UNLOCKER, ROOT_LINE "\n");
    disk_put(disk, 2, "/etc/fstab", PLAIN_FSTAB);
    disk_put(disk, 2, "/etc/crypttab", "");
    moved_to_add(&disk->copy, &mark);
    disk_put(disk, 2, "/etc/bootshift/moved-to", mark.data);
    assert_int_equal(disk_survey(disk), 0);
    assert_int_equal(chain_point_root_at_card(&disk->chain, &edits), 0);
    assert_int_equal(edits_apply(&edits, disk->volumes), 0);
    assert_has(disk_get(disk, 1, "/extlinux/extlinux.conf"), "root=UUID=" CARD_ROOT_UUID);
    assert_string_equal(member_of(disk, "cryptroot/crypttab"), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_renamed_header_keeps_its_keys),
        cmocka_unit_test(the_cipher_and_the_derivation_suit_the_board),
        BOOT_DISK_TEST(the_filesystem_fits_behind_the_header),
        BOOT_DISK_TEST(a_plain_system_learns_to_unlock_and_unlearns_it),
        BOOT_DISK_TEST(only_administrators_may_unlock_over_ssh),
        BOOT_DISK_TEST(a_copy_unlocks_itself_and_not_its_source),
        BOOT_DISK_TEST(a_card_that_is_pointed_home_stops_asking),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
