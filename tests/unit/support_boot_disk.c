#include "support_boot_disk.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/bootfiles/initramfs.h"
#include "bootshift/bootfiles/uimage.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef fail
#include <cmocka.h>

void boot_tables(struct table *card, struct table *copy)
{
    *card = (struct table){
        .kind = TABLE_MBR,
        .id = "5e3da3da",
        .count = 3,
        .items = {
            {.number = 1, .partuuid = CARD_BOOT, .name = "firm", .fs = {"vfat", "4EF5-6F55", "system-boot"}},
            {.number = 2, .partuuid = CARD_ROOT, .name = "system", .fs = {"ext4", CARD_ROOT_UUID, "my root"}},
            {.number = 3,
             .partuuid = "5e3da3da-03",
             .fs = {"swap", "11111111-2222-4333-8444-555555555555", ""}}}};
    *copy = (struct table){
        .kind = TABLE_MBR,
        .id = "0badcafe",
        .count = 3,
        .items = {{.number = 1, .partuuid = COPY_BOOT, .fs = {"vfat", "A1B2-C3D4", "boot-0bad"}},
                  {.number = 2, .partuuid = COPY_ROOT, .fs = {"ext4", COPY_ROOT_UUID, "root-0bad"}},
                  {.number = 3,
                   .partuuid = "0badcafe-03",
                   .fs = {"swap", "99999999-2222-4333-8444-555555555555", ""}}}};
}

int boot_disk_setup(void **state)
{
    struct boot_disk *disk = *state = xalloc(sizeof(*disk));
    COPY_STRING(disk->top, "/tmp/bootshift-unit.XXXXXX");
    if (!mkdtemp(disk->top))
        return -1;
    snprintf(disk->boot, sizeof(disk->boot), "%s/boot/firmware", disk->top);
    COPY_STRING(disk->root, disk->top);
    boot_tables(&disk->card, &disk->copy);
    disk->to.table = &disk->copy;
    disk->volumes =
        volumes_over_directories(&disk->card, (const char *const[]){disk->boot, disk->root, NULL});
    return directory_make(disk->boot, 0700);
}

int boot_disk_teardown(void **state)
{
    struct boot_disk *disk = *state;
    int status = RUN("rm", "-rf", disk->top);
    chain_free(&disk->chain);
    volumes_release(&disk->volumes);
    notes_free(&disk->notes);
    text_free(&disk->scratch);
    free(disk);
    return status;
}

static struct volume *volume_of(struct boot_disk *disk, unsigned partition)
{
    struct volume *volume = NULL;
    assert_int_equal(volumes_get(disk->volumes, partition, &volume), 1);
    return volume;
}

void disk_put_text(struct boot_disk *disk, unsigned partition, const char *path, const struct text *content)
{
    assert_int_equal(
        volume_write(volume_of(disk, partition), path, text_string(content), content->size, 0644), 0);
}

void disk_put(struct boot_disk *disk, unsigned partition, const char *path, const char *content)
{
    disk_put_text(disk, partition, path, &(struct text){.data = (char *)content, .size = strlen(content)});
}

void disk_link(struct boot_disk *disk, unsigned partition, const char *path, const char *destination)
{
    assert_int_equal(volume_make_link(volume_of(disk, partition), path, destination), 0);
}

const char *disk_get(struct boot_disk *disk, unsigned partition, const char *path)
{
    text_free(&disk->scratch);
    return volume_read(volume_of(disk, partition), path, INITRAMFS_LIMIT, &disk->scratch) > 0
               ? disk->scratch.data
               : NULL;
}

int disk_survey(struct boot_disk *disk)
{
    chain_free(&disk->chain);
    return chain_survey(disk->volumes, &disk->card, NULL, &disk->chain, &disk->notes);
}

int disk_become_copy(struct boot_disk *disk)
{
    AUTO(edits_free) struct edits edits = {0};
    TRY(disk_survey(disk));
    TRY(chain_retarget(&disk->chain, &disk->to, &edits, &disk->notes));
    return edits_apply(&edits, disk->volumes);
}

const char *disk_fault(struct boot_disk *disk, const struct table *table, const struct table *other)
{
    notes_free(&disk->notes);
    assert_int_equal(chain_check(&(struct attached_disk){"this", table, disk->volumes, {0}},
                                 &(struct attached_disk){"other", other, NULL, {0}}, other != NULL,
                                 &disk->notes),
                     1);
    const struct note *found = notes_first(&disk->notes, NOTE_FAULT);
    return found ? found->code : "";
}

bool disk_has_note(const struct boot_disk *disk, const char *code)
{
    FOR_EACH (note, &disk->notes)
        if (streq(note->code, code))
            return true;
    return false;
}

void wrap_in_uimage(struct text *text, char type)
{
    char header[72] = {[28] = 5, [29] = 2, [30] = type};
    put_be(header, 4, 0x27051956);
    put_be(header + 64, 4, text->size);
    struct text image = {0};
    text_add(&image, header, type == 6 ? 72 : 64);
    text_add(&image, text->data, text->size);
    uimage_seal(&image, image.size - 64);
    text_free(text);
    *text = image;
}

void make_initramfs(struct text *out, const char *modules, const char *setting, const char *program)
{
    AUTO(text_free) struct text archive = {0};
    AUTO(strings_free) struct strings names = {0};
    strings_split(&names, modules, " ");
    archive_add(&archive, "scripts/functions", 0100644, "", 0);
    archive_add(&archive, "conf/initramfs.conf", 0100644, "", 0);
    archive_add(&archive, "conf/conf.d/local", 0100644, setting, strlen(setting));
    FOR_EACH (name, &names) {
        AUTO_FREE char *path = xformat("usr/lib/modules/6.1.0-1-arm64/kernel/%s.ko", *name);
        archive_add(&archive, path, 0100644, "elf", 3);
    }
    archive_add(&archive, "TRAILER!!!", 0, "", 0);
    const char *flags = streq(program, "lz4") ? "-lc" : "-c";
    if (program)
        assert_int_equal(run(&(struct run){.argv = ARGV(program, flags), .input = &archive, .output = out}),
                         0);
    else
        text_add(out, archive.data, archive.size);
}
