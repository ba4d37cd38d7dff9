/* A libFuzzer target for each parser. scripts/fuzz links the program under each target's name. */
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/bootfiles/config_txt.h"
#include "bootshift/bootfiles/initramfs.h"
#include "bootshift/bootfiles/reference.h"
#include "bootshift/bootfiles/scan.h"
#include "bootshift/bootfiles/uimage.h"
#include "bootshift/fs/fat_walk.h"
#include "bootshift/migration/explain.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FAT_SIZE (256 * KIB)
#define REQUIRE(condition) ((condition) ? (void)0 : broken(#condition))

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static _Noreturn void broken(const char *condition)
{
    fprintf(stderr, "not true: %s\n", condition);
    abort();
}

static const struct table card = {
    .count = 2,
    .items = {
        {.number = 1, .partuuid = "5e3da3da-01", .fs = {"vfat", "4EF5-6F55", "boot"}},
        {.number = 2, .partuuid = "5e3da3da-02", .name = "system", .fs = {"ext4", "e139ce78", "my root"}}}};
static const struct partition copy = {.partuuid = "0badcafe-02", .fs = {"ext4", "7c1d2e3f", "copy"}};

static void copy_text(const struct text *from, struct text *to)
{
    text_add(to, text_string(from), from->size);
}

/* Mentions lie apart, and rewriting one keeps every byte before and after it. */
static void check_mentions(enum format format, const struct text *text)
{
    AUTO(mentions_free) struct mentions mentions = {0};
    mentions_find(format, text, &mentions);
    size_t previous_end = 0;
    FOR_EACH (mention, &mentions) {
        REQUIRE(mention->span.start >= previous_end && span_end(mention->span) <= text->size);
        REQUIRE(span_end(mention->name) <= text->size);
        previous_end = span_end(mention->span);
        struct reference reference = reference_parse(text, mention);
        unsigned number;
        if (!reference_match(&reference, &card, &number) && reference.form != FORM_DEVICE)
            continue;
        AUTO(text_free) struct text out = {0};
        size_t done = 0;
        reference_rewrite(text, mention,
                          mention->spelling < SPELLING_BARE_UUID ? FORM_PARTUUID : reference.form, &copy,
                          &done, &out);
        REQUIRE(done > mention->span.start && done <= span_end(mention->span));
        REQUIRE(out.size > mention->span.start && memcmp(out.data, text->data, mention->span.start) == 0);
    }
}

/* Setting an argument touches nothing outside its list. */
static void check_lists(enum format format, const struct text *text)
{
    AUTO(argument_lists_free) struct argument_lists lists = {0};
    argument_lists_find(format, text, &lists);
    FOR_EACH (list, &lists) {
        REQUIRE(span_end(list->span) <= text->size);
        AUTO(text_free) struct text changed = {0};
        size_t after = text->size - span_end(list->span);
        copy_text(text, &changed);
        arguments_set(&changed, list->span, "root", "x");
        REQUIRE(memcmp(changed.data, text->data, list->span.start) == 0);
        REQUIRE(memcmp(changed.data + changed.size - after, text->data + text->size - after, after) == 0);
    }
}

static void fuzz_fstab(enum format format, const struct text *text)
{
    (void)format;
    struct span line;
    for (size_t position = 0; next_line(text, &position, &line);) {
        struct fstab_entry entry = fstab_entry_at(text, line.start);
        AUTO_FREE char *path = fstab_path(text, entry.mount_point);
        AUTO_FREE char *options = span_copy(text, entry.options);
        AUTO_FREE char *subvolume = option_find(options, "subvol");
        REQUIRE(strlen(path) <= entry.mount_point.length);
        REQUIRE(!subvolume || strstr(options, subvolume));
    }
}

static void fuzz_menu(enum format format, const struct text *text)
{
    AUTO(strings_free) struct strings includes = {0};
    struct menu_entry entry = format == FORMAT_BLS ? bls_entry(text) : extlinux_default_entry(text);
    extlinux_includes(text, &includes);
    REQUIRE(span_end(entry.kernel) <= text->size && span_end(entry.initramfs) <= text->size);
}

static void fuzz_script(enum format format, const struct text *text)
{
    (void)format;
    AUTO(strings_free) struct strings names = {0};
    script_file_names(text, &names);
    FOR_EACH (name, &names)
        REQUIRE(!strchr(*name, '/'));
}

static int load_config(void *text, const char *path, struct text *out)
{
    if (streq(path, "/config.txt"))
        copy_text(text, out);
    return 0;
}

/* What is appended applies everywhere, and can be taken out again. */
static void fuzz_config_txt(enum format format, const struct text *text)
{
    (void)format;
    AUTO(config_free) struct config before = {0};
    AUTO(config_free) struct config after = {0};
    AUTO(text_free) struct text changed = {0};
    copy_text(text, &changed);
    if (config_read("config.txt", load_config, &changed, &before) < 0)
        return;
    config_append(&changed, &before, "dtparam=a,key=1");
    if (config_read("config.txt", load_config, &changed, &after) < 0)
        return;
    REQUIRE(streq(config_get(&after, &(struct config_filter){0}, "dtparam=key"), "1"));
    size_t size = changed.size;
    config_remove(&changed, &after.items[after.count - 1]);
    REQUIRE(changed.size == size - strlen(",key=1"));
}

/* Setting twice equals setting once, and what is removed is gone. */
static void fuzz_settings(enum format format, const struct text *text)
{
    AUTO(text_free) struct text once = {0};
    AUTO(text_free) struct text twice = {0};
    copy_text(text, &once);
    env_set(format, &once, "key", "1");
    copy_text(&once, &twice);
    env_set(format, &twice, "key", "1");
    REQUIRE(text_equal(&once, &twice));
    env_set(format, &twice, "key", NULL);
    AUTO_FREE char *left = env_get(format, &twice, "key");
    REQUIRE(!left);
}

/* The fuzzer would never hit both checksums, so they are mended first. */
static void fuzz_uimage(enum format format, const struct text *text)
{
    (void)format;
    AUTO(text_free) struct text image = {0};
    struct span payload;
    copy_text(text, &image);
    if (uimage_payload(&image, &payload) < 0 && image.size >= 64)
        uimage_seal(&image, image.size - 64);
    if (uimage_payload(&image, &payload) < 0)
        return;
    REQUIRE(span_end(payload) <= image.size);
    REQUIRE(uimage_replace_payload(&image, text) == 0 && uimage_payload(&image, &payload) == 0);
    REQUIRE(payload.length == text->size && memcmp(image.data + payload.start, text->data, text->size) == 0);
}

static void fuzz_initramfs(enum format format, const struct text *text)
{
    (void)format;
    AUTO(initramfs_free) struct initramfs contents = {0};
    AUTO(text_free) struct text image = {0};
    AUTO(text_free) struct text archive = {0};
    REQUIRE(initramfs_read(text, &contents) == 0);
    copy_text(text, &image);
    archive_add(&archive, "a", 0100644, "b", 1);
    bool is_pristine = initramfs_original_size(text->data, text->size) == text->size && !uimage_is(text);
    if (initramfs_extend(&image, "fuzz", &archive) >= 0)
        REQUIRE(initramfs_extend(&image, "fuzz", &(struct text){0}) == 1);
    REQUIRE(!is_pristine || text_equal(&image, text));
}

static void fuzz_record(enum format format, const struct text *text)
{
    (void)format;
    AUTO(record_free) struct record record = {0};
    AUTO(text_free) struct text words = {0};
    if (record_parse(text, &record) < 0)
        return;
    explain_record(&record, record.kept_on, &words);
    REQUIRE(words.size > 0);
    record_print(&record, record.kept_on, &words);
}

/* The input is the start of a disk whose rest is empty. */
static int read_fat(void *context, void *data, size_t size, uint64_t offset)
{
    const struct text *text = context;
    REQUIRE(offset <= FAT_SIZE && size <= FAT_SIZE - offset);
    memset(data, 0, size);
    if (offset < text->size)
        memcpy(data, text->data + offset, (size_t)min_u64(size, text->size - offset));
    return 0;
}

static int check_fat_entry(void *context, const struct fat_entry *file)
{
    (void)context;
    REQUIRE(file->path[0] == '/' && file->size <= UINT32_MAX);
    return 0;
}

static void fuzz_fat(enum format format, const struct text *text)
{
    (void)format;
    fat_walk(&(struct fs_reader){read_fat, (void *)text, FAT_SIZE}, check_fat_entry, NULL);
}

static const struct target {
    const char *name;
    enum format format; /* FORMAT_COUNT for what is not text */
    void (*more)(enum format format, const struct text *text);
} targets[] = {
    {"fstab", FORMAT_FSTAB, fuzz_fstab},
    {"crypttab", FORMAT_CRYPTTAB, NULL},
    {"cmdline", FORMAT_CMDLINE, NULL},
    {"config-txt", FORMAT_CONFIG_TXT, fuzz_config_txt},
    {"extlinux", FORMAT_EXTLINUX, fuzz_menu},
    {"bls", FORMAT_BLS, fuzz_menu},
    {"grub", FORMAT_GRUB, NULL},
    {"env", FORMAT_ENV, fuzz_settings},
    {"shell", FORMAT_SHELL, fuzz_settings},
    {"script", FORMAT_SCRIPT, fuzz_script},
    {"cloud-init", FORMAT_CLOUD_INIT, NULL},
    {"uimage", FORMAT_COUNT, fuzz_uimage},
    {"initramfs", FORMAT_COUNT, fuzz_initramfs},
    {"fat", FORMAT_COUNT, fuzz_fat},
    {"record", FORMAT_COUNT, fuzz_record},
};

static const struct target *target;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        if (streq(path_name(**argv), targets[i].name))
            target = &targets[i];
    REQUIRE(target);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* No spare room after the text, so that the sanitizer sees any read past it. */
    AUTO_FREE char *exact = xalloc(size + 1);
    memcpy(exact, data, size);
    const struct text text = {.data = exact, .size = size};
    if (target->format != FORMAT_COUNT) {
        check_mentions(target->format, &text);
        check_lists(target->format, &text);
    }
    if (target->more)
        target->more(target->format, &text);
    return 0;
}
