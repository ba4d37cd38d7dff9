/* The parsers: seeded properties over files as people save them, and setting values in them. */
#include "support_boot_disk.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/bootfiles/uimage.h"
#include "bootshift/system/system.h"
#include "bootshift/system/tuning.h"

#include <setjmp.h>
#include <string.h>

#undef fail
#include <cmocka.h>

#define ROUNDS 60

/* In a template: ~ is a gap, | ends a line, @ is the root, and ^ upper-cases the next word if the style does.
 */
static const struct {
    unsigned partition;
    bool takes_quotes;
    const char *path, *template;
} files[] = {
    {2, true, "/etc/fstab", "proc~/proc~proc~defaults|@~/~ext4~defaults,noatime~0~1|"},
    {1, true, "/cmdline.txt", "console=tty1~root=@~myroot=x~rootwait|"},
    {1, true, "/extlinux/extlinux.conf",
     "^default~b|^label~a|~^append~root=@~single|^label~b|~^append~root=@|"},
    {1, true, "/loader/entries/a.conf", "title~root=x|^options~ro~root=@|"},
    {1, true, "/EFI/debian/grub.cfg", "menuentry a {|~linux~/vmlinuz~root=@~ro|}|"},
    {1, true, "/armbianEnv.txt", "verbosity=1|^rootdev=@|rootfstype=ext4|"},
    {1, true, "/uEnv.txt", "mmcargs=console=ttyS0~root=@~rw|"},
    {1, false, "/boot.ini", "ODROIDXU-UBOOT-CONFIG|setenv~bootargs~\"a=#~root=@~ro\"|echo~root=x|"},
    {1, false, "/boot.cmd", "if~true;~then~setenv~rootpart~'@';~fi|setenv~bootargs~ro~\\|~root=@;~boot|"},
    {2, false, "/etc/default/u-boot", "export~U_BOOT_ROOT=\"root=@\"~#~root=x|"},
    {2, false, "/etc/kernel/cmdline", "root=@~quiet|"},
};

static const char *const references[][2] = {
    {"PARTUUID=" CARD_ROOT, "PARTUUID=" COPY_ROOT},   {"PARTUUID=5E3DA3DA-02", "PARTUUID=" COPY_ROOT},
    {"UUID=" CARD_ROOT_UUID, "UUID=" COPY_ROOT_UUID}, {"PARTLABEL=system", "PARTUUID=" COPY_ROOT},
    {"/dev/mmcblk0p2", "PARTUUID=" COPY_ROOT},
};

static unsigned draw(uint64_t *seed, size_t limit)
{
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (unsigned)((*seed >> 33) % limit);
}

static void end_line(const char *template, const char *ending, uint64_t *seed, struct text *out)
{
    text_format(out, "%s%s", draw(seed, 4) ? "" : " ", ending);
    if (!draw(seed, 3) && template[-1] != '\\')
        text_format(out, "# root=PARTUUID=" CARD_ROOT " / it's \"old%s%s", ending, ending);
}

/* The same seed gives the same file, naming the card (side 0) or the copy (side 1). */
static void generate(size_t file, uint64_t seed, unsigned side, struct text *out)
{
    static const char *const gaps[] = {" ", "\t", "   ", " \t"};
    const char *ending = draw(&seed, 2) ? "\n" : "\r\n";
    bool shouts = !draw(&seed, 3), is_upper = false, has_last_newline = draw(&seed, 2);
    text_add_string(out, draw(&seed, 4) ? "" : "\xef\xbb\xbf");
    for (const char *at = files[file].template; *at; at++) {
        const char *quote = files[file].takes_quotes && !draw(&seed, 3) ? "\"" : "";
        is_upper = *at == '^' ? shouts : is_upper && *at >= 'a' && *at <= 'z';
        if (*at == '~')
            text_add_string(out, gaps[draw(&seed, COUNT_OF(gaps))]);
        else if (*at == '@')
            text_format(out, "%s%s%s", quote, references[draw(&seed, COUNT_OF(references))][side], quote);
        else if (*at == '|' && (at[1] || has_last_newline))
            end_line(at, ending, &seed, out);
        else if (*at != '^' && *at != '|')
            text_format(out, "%c", is_upper ? *at - 'a' + 'A' : *at);
    }
}

static void assert_files_are(struct boot_disk *disk, uint64_t seed)
{
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO(text_free) struct text expected = {0};
        generate(i, seed + i, 1, &expected);
        assert_string_equal(disk_get(disk, files[i].partition, files[i].path), expected.data);
    }
}

static void a_rewrite_changes_only_references_and_twice_equals_once(void **state)
{
    struct boot_disk *disk = *state;
    for (uint64_t seed = 0; seed < ROUNDS * COUNT_OF(files); seed += COUNT_OF(files)) {
        for (size_t i = 0; i < COUNT_OF(files); i++) {
            AUTO(text_free) struct text text = {0};
            generate(i, seed + i, 0, &text);
            disk_put_text(disk, files[i].partition, files[i].path, &text);
        }
        assert_int_equal(disk_become_copy(disk), 0);
        assert_files_are(disk, seed);
        assert_string_equal(disk_fault(disk, &disk->copy, &disk->card), "");

        AUTO(edits_free) struct edits again = {0};
        chain_free(&disk->chain);
        assert_int_equal(chain_load(disk->volumes, &disk->card, NULL, &disk->chain), 0);
        assert_int_equal(chain_retarget(&disk->chain, &disk->to, &again, &disk->notes), 0);
        assert_int_equal(edits_apply(&again, disk->volumes), 0);
        assert_files_are(disk, seed);
    }
}

static void a_script_image_matches_mkimage(void **state)
{
    (void)state;
    AUTO(text_free) struct text image = {0};
    AUTO(text_free) struct text script = {0};
    text_add_string(&image, "something longer\n");
    text_add_string(&script, "echo hello\n");
    wrap_in_uimage(&image, 6);
    assert_int_equal(uimage_replace_payload(&image, &script), 0);
    assert_int_equal(image.size, 83);
    assert_int_equal(get_be(image.data + 4, 4), 0xf0f5c2f4);
    assert_int_equal(get_be(image.data + 24, 4), 0x3db55e6f);
}

static void arguments_are_set_in_place(void **state)
{
    static const char *const cases[][3] = {
        {"a  b", "1", "a  b x-y=1"},
        {"a x_y=0\tb", "1", "a x-y=1\tb"},
        {"x-y=0 a x-y=2", "1", "x-y=1 a"},
        {"x-y=0 a", NULL, "a"},
        {"a x-y b", NULL, "a b"},
        {"", "", "x-y"},
        {"a=\"b x-y=0\"", NULL, "a=\"b x-y=0\""},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(text_free) struct text text = {0};
        text_add_string(&text, cases[i][0]);
        arguments_set(&text, (struct span){0, text.size}, "x-y", cases[i][1]);
        assert_string_equal(text.data, cases[i][2]);
    }
}

static void settings_keep_the_files_habits(void **state)
{
    (void)state;
    AUTO(text_free) struct text env = {0};
    text_add_string(&env, "a='1'\r\nb=2\r\nc=3");
    env_set(FORMAT_SHELL, &env, "a", "x y");
    env_set(FORMAT_SHELL, &env, "b", NULL);
    env_set(FORMAT_SHELL, &env, "d", "x y");
    assert_string_equal(env.data, "a='x y'\r\nc=3\r\nd=\"x y\"\r\n");
}

static void tune(struct boot_disk *disk, const char *value)
{
    AUTO(edits_free) struct edits edits = {0};
    chain_free(&disk->chain);
    assert_int_equal(chain_survey_mounted(disk->top, &disk->chain), 0);
    assert_int_equal(chain_set_argument(&disk->chain, "usb-storage.quirks", value, &edits), 0);
    assert_int_equal(edits_apply(&edits, chain_volumes(&disk->chain)), 0);
}

static void an_argument_reaches_the_generator_and_goes_again(void **state)
{
    struct boot_disk *disk = *state;
    const char *menu = "label a\n\tappend root=UUID=x ro\n";
    disk_put(disk, 2, "/boot/extlinux/extlinux.conf", menu);
    disk_put(disk, 2, "/etc/kernel/cmdline", "root=UUID=x ro\n");
    tune(disk, "152d:0578:u");
    assert_string_equal(disk_get(disk, 2, "/boot/extlinux/extlinux.conf"),
                        "label a\n\tappend root=UUID=x ro usb-storage.quirks=152d:0578:u\n");
    assert_string_equal(disk_get(disk, 2, "/etc/kernel/cmdline"),
                        "root=UUID=x ro usb-storage.quirks=152d:0578:u\n");
    tune(disk, NULL);
    assert_string_equal(disk_get(disk, 2, "/boot/extlinux/extlinux.conf"), menu);
    assert_string_equal(disk_get(disk, 2, "/etc/kernel/cmdline"), "root=UUID=x ro\n");
}

static void config_txt_is_read_as_the_firmware_reads_it(void **state)
{
    static const struct {
        struct config_filter view;
        const char *kernel, *gen;
    } cases[] = {
        {{.model = "pi3"}, "a", "2"},
        {{.model = "cm4"}, "four", "2"},
        {{.model = "pi500"}, "a", "3"},
        {{.model = "pi5", .other = "gpio4=1"}, "both", "3"},
        {{.model = "pi4", .other = "gpio4=1"}, "four", "2"},
        {{.tryboot = true}, "try", "2"},
    };
    struct boot_disk *disk = *state;
    struct volume *volume = NULL;
    AUTO(config_free) struct config config = {0};
    AUTO_FREE char *text =
        xformat("kernel=a\r\ndtparam=audio,gen=2\r\n[PI4]\r\nkernel=four # mine\r\ninclude more.txt\r\n"
                "[gpio4=1]\nkernel=both\n[none]\n[pi3]\nkernel=never\n[all]\n"
                "dtparam=%090d,gen=9\n[tryboot]\nkernel=try\n",
                0);
    disk_put(disk, 1, "/config.txt", text);
    disk_put(disk, 1, "/more.txt", "[pi5]\ndtparam=gen=3,spi=on");
    assert_int_equal(volumes_get(disk->volumes, 1, &volume), 1);
    assert_int_equal(volume_read_config(volume, "/config.txt", &config), 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_string_equal(config_get(&config, &cases[i].view, "kernel"), cases[i].kernel);
        assert_string_equal(config_get(&config, &cases[i].view, "dtparam=gen"), cases[i].gen);
        assert_string_equal(config_get(&config, &cases[i].view, "dtparam=audio"), "on");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOOT_DISK_TEST(a_rewrite_changes_only_references_and_twice_equals_once),
        BOOT_DISK_TEST(a_script_image_matches_mkimage),
        BOOT_DISK_TEST(arguments_are_set_in_place),
        BOOT_DISK_TEST(settings_keep_the_files_habits),
        BOOT_DISK_TEST(an_argument_reaches_the_generator_and_goes_again),
        BOOT_DISK_TEST(config_txt_is_read_as_the_firmware_reads_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
