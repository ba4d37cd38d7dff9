/* Listing FATs that mkfs.fat and mtools have made. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/fat_walk.h"
#include "bootshift/fs/mtools.h"
#include "fs/fat.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#undef fail /* cmocka has one too */
#include <cmocka.h>

#define LONG_NAME "/overlays/A name that takes several entries, with Größe and 日本語.txt"
#define MODIFIED 981173106 /* 2001-02-03 04:05:06 */

static const struct {
    const char *bits, *kibibytes;
} kinds[] = {{"-F12", "1024"}, {"-F16", "8192"}, {"-F32", "36000"}};

struct image {
    char directory[32];
    char *path, *file;
    int fd;
    struct fs_reader reader;
    struct fat_geometry fat;
};

static int read_image(void *context, void *data, size_t size, uint64_t offset)
{
    return read_exactly(((struct image *)context)->fd, data, size, offset, "the image");
}

static void put(const struct image *image, const char *path, size_t size, char fill)
{
    AUTO_FREE char *data = memset(xalloc(size + 1), fill, size);
    AUTO_FREE char *name = xformat("::%s", path);
    AUTO_CLOSE int fd = open(image->file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_int_equal(write(fd, data, size), size);
    assert_int_equal(futimens(fd, (struct timespec[]){{MODIFIED, 0}, {MODIFIED, 0}}), 0);
    assert_int_equal(MTOOLS("mcopy", "-omi", image->path, image->file, name), 0);
}

static void image_make(size_t kind, struct image *out)
{
    *out = (struct image){.directory = "/tmp/bootshift-unit.XXXXXX"};
    assert_non_null(mkdtemp(out->directory));
    out->path = xformat("%s/image", out->directory);
    out->file = xformat("%s/file", out->directory);
    assert_int_equal(RUN("mkfs.fat", "-Cs1", "-nLABEL", kinds[kind].bits, out->path, kinds[kind].kibibytes),
                     0);
    assert_int_equal(MTOOLS("mmd", "-i", out->path, "::/overlays"), 0);
    put(out, LONG_NAME, 1500, 'a');
    out->fd = open(out->path, O_RDWR | O_CLOEXEC);
    out->reader = (struct fs_reader){read_image, out, (uint64_t)lseek(out->fd, 0, SEEK_END)};
    assert_int_equal(fat_read_geometry(&out->reader, &out->fat), 0);
    assert_int_equal(out->fat.bits, strtol(kinds[kind].bits + 2, NULL, 10));
}

static void image_remove(struct image *image)
{
    close(image->fd);
    unlink(image->path);
    unlink(image->file);
    rmdir(image->directory);
    free(image->path);
    free(image->file);
}

static int list_file(void *listing, const struct fat_entry *file)
{
    assert_int_equal(file->modified, MODIFIED);
    strings_format(listing, "%s %u", file->path, (unsigned)file->size);
    return 0;
}

static int take_version(void *version, const struct fat_entry *file)
{
    *(uint64_t *)version = file->version;
    return 0;
}

static uint64_t last_version(const struct image *image)
{
    uint64_t version = 0;
    assert_int_equal(fat_walk(&image->reader, take_version, &version), 0);
    return version;
}

static void every_file_is_listed_by_its_name(void **state)
{
    (void)state;
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        AUTO(image_remove) struct image image;
        AUTO(strings_free) struct strings listing = {0};
        image_make(kind, &image);
        put(&image, "/config.txt", 0, 'b');
        put(&image, "/KERNEL8.IMG", 100 * KIB, 'c');
        put(&image, "/Deleted at once", 1, 'd');
        put(&image, "/exactly 13 ch", 2, 'e');
        assert_int_equal(MTOOLS("mdel", "-i", image.path, "::/Deleted at once"), 0);
        assert_int_equal(fat_walk(&image.reader, list_file, &listing), 0);
        strings_sort(&listing);
        AUTO_FREE char *found = strings_join(&listing, "|");
        assert_string_equal(found, "/KERNEL8.IMG 102400|/config.txt 0|/exactly 13 ch 2|" LONG_NAME " 1500");
    }
}

static void a_small_files_version_follows_its_content_alone(void **state)
{
    (void)state;
    uint64_t first = 0;
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        AUTO(image_remove) struct image image;
        image_make(kind, &image);
        first = kind ? first : last_version(&image);
        assert_int_equal(last_version(&image), first);
        put(&image, LONG_NAME, 1500, 'b');
        assert_int_not_equal(last_version(&image), first);
    }
}

static void patch(const struct image *image, uint64_t offset, uint64_t value, uint64_t mask)
{
    uint8_t field[4];
    assert_int_equal(pread(image->fd, field, 4, (off_t)offset), 4);
    put_le(field, 4, (get_le(field, 4) & ~mask) | value);
    assert_int_equal(pwrite(image->fd, field, 4, (off_t)offset), 4);
}

static void chain_to_itself(const struct image *image, uint64_t cluster)
{
    uint64_t bit = cluster * image->fat.bits;
    patch(image, image->fat.table_start + bit / 8, cluster << bit % 8,
          ((UINT64_C(1) << image->fat.bits) - 1) << bit % 8);
}

/* Where the entry with that short name is, in the first cluster of a directory. */
static uint64_t find_entry(const struct image *image, uint64_t start, const char *name, uint64_t *cluster)
{
    char entries[512];
    assert_int_equal(pread(image->fd, entries, sizeof(entries), (off_t)start), sizeof(entries));
    const char *entry = memmem(entries, sizeof(entries), name, strlen(name));
    assert_non_null(entry);
    *cluster = get_le(entry + 26, 2);
    return start + (uint64_t)(entry - entries);
}

static void loops_end(void **state)
{
    (void)state;
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        AUTO(image_remove) struct image image;
        uint64_t directory, file, version;
        image_make(kind, &image);
        find_entry(&image, image.fat.root_start, "OVERLAYS", &directory);
        uint64_t entry = find_entry(&image, image.fat.data_start + (directory - 2) * 512, "ANAME", &file);
        chain_to_itself(&image, file);
        assert_int_equal(fat_walk(&image.reader, take_version, &version), 0);
        /* The file becomes its own directory. */
        patch(&image, entry + 11, 0x10, 0xff);
        patch(&image, entry + 26, directory, 0xffff);
        assert_int_equal(fat_walk(&image.reader, take_version, &version), ERROR_REFUSED);
        chain_to_itself(&image, directory);
        assert_int_equal(fat_walk(&image.reader, take_version, &version), ERROR_FAULT);
        assert_string_equal(error_last()->cause, "the FAT's directory /overlays/ is damaged");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_file_is_listed_by_its_name),
        cmocka_unit_test(a_small_files_version_follows_its_content_alone),
        cmocka_unit_test(loops_end),
    };
    setenv("TZ", "UTC", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
