/* A card made of plain directories, and the table that its copy would have. */
#pragma once

#include "bootshift/system/chain.h"

#define CARD_BOOT "5e3da3da-01"
#define CARD_ROOT "5e3da3da-02"
#define CARD_ROOT_UUID "e139ce78-9841-40fe-8823-96a304a09859"
#define COPY_BOOT "0badcafe-01"
#define COPY_ROOT "0badcafe-02"
#define COPY_ROOT_UUID "7c1d2e3f-aaaa-4bbb-8ccc-0123456789ab"
#define PLAIN_FSTAB                                                                                          \
    "PARTUUID=" CARD_BOOT " /boot/firmware vfat defaults 0 2\nPARTUUID=" CARD_ROOT " / ext4 rw 0 1\n"

/* Partition 1 is FAT, 2 is ext4 and 3 is swap. */
struct boot_disk {
    char top[64], boot[80], root[80];
    struct table card, copy;
    struct volumes *volumes;
    struct boot_chain chain;
    struct notes notes;
    struct retarget to;
    struct text scratch;
};

void boot_tables(struct table *card, struct table *copy);
int boot_disk_setup(void **state);
int boot_disk_teardown(void **state);
#define BOOT_DISK_TEST(test) cmocka_unit_test_setup_teardown(test, boot_disk_setup, boot_disk_teardown)

void disk_put(struct boot_disk *disk, unsigned partition, const char *path, const char *content);
void disk_put_text(struct boot_disk *disk, unsigned partition, const char *path, const struct text *content);
void disk_link(struct boot_disk *disk, unsigned partition, const char *path, const char *destination);
/* Valid until the next call; also left in `scratch`. NULL if it is missing. */
const char *disk_get(struct boot_disk *disk, unsigned partition, const char *path);
int disk_survey(struct boot_disk *disk);
/* Surveys, retargets and applies: the directories are the copy afterwards. */
int disk_become_copy(struct boot_disk *disk);
/* The code of the first fault of the directories under `table`, with `other` attached; "" if none. */
const char *disk_fault(struct boot_disk *disk, const struct table *table, const struct table *other);
bool disk_has_note(const struct boot_disk *disk, const char *code);

/* As mkimage would: type 6 is a script, and 3 a ramdisk. */
void wrap_in_uimage(struct text *text, char type);
/* What initramfs-tools would make for kernel 6.1.0-1-arm64, compressed by `program` unless that is NULL. */
void make_initramfs(struct text *out, const char *modules, const char *setting, const char *program);
