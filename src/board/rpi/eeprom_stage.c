/*
 * Making an EEPROM update and leaving it for the next boot. Only the vendor's file-to-file tools are run.
 * rpi-eeprom-update is not: its defaults file overrides the environment, so nothing can keep it from
 * flashing at once, which cannot be cancelled, or from staging on another partition.
 */
#include "board/rpi/rpi.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/probe/machine.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

#define CONFIG_LIMIT 4076
#define SHA256_DIGITS 64

/* A file in memory that a child can open by name, and that no crash leaves behind. */
struct memory_file {
    int fd;
    char *path;
};

static void memory_file_close(struct memory_file *file)
{
    close_descriptor(&file->fd);
    free_pointer(&file->path);
}

#define MEMORY_FILE(name) AUTO(memory_file_close) struct memory_file name = {.fd = -1}

static int memory_file_open(struct memory_file *file, const struct text *content)
{
    file->fd = memfd_create("eeprom", 0);
    file->path = xformat("/proc/self/fd/%d", file->fd);
    if (file->fd < 0)
        return fail_errno("cannot make a file in memory");
    return content ? write_exactly(file->fd, content->data, content->size, 0, "a file in memory") : 0;
}

int eeprom_config_of(const struct text *image, struct text *config)
{
    MEMORY_FILE(file);
    TRY(memory_file_open(&file, image));
    return run(
        &(struct run){.argv = ARGV("rpi-eeprom-config", file.path), .output = config, .timeout_seconds = 60});
}

/* The tools have no version to ask for, and some exit 0 on an unknown option. */
static bool tool_mentions(const char *tool, const char *word)
{
    AUTO_FREE char *path = program_find(tool);
    AUTO(text_free) struct text script = {0};
    return path && file_read(path, MIB, &script) > 0 && strstr(script.data, word);
}

/* Self-update skips a file that is not newer than the last one, and a Pi's clock may be behind. */
static uint64_t update_time(void)
{
    uint64_t last = 0;
    device_tree_number("chosen/bootloader/update-timestamp", &last);
    return max_u64((uint64_t)time(NULL), last + 1);
}

static int build_image(const struct eeprom *wanted, const char *stamp, struct text *out)
{
    MEMORY_FILE(base);
    MEMORY_FILE(config);
    MEMORY_FILE(result);
    AUTO(strings_free) struct strings command = {0};
    AUTO(text_free) struct text read_back = {0};
    TRY(memory_file_open(&base, &wanted->image));
    TRY(memory_file_open(&config, &wanted->config));
    TRY(memory_file_open(&result, NULL));
    STRINGS_ADD(&command, "rpi-eeprom-config", "--config", config.path, "--out", result.path);
    if (tool_mentions("rpi-eeprom-config", "--timestamp"))
        STRINGS_ADD(&command, "--timestamp", stamp);
    strings_add(&command, base.path);
    TRY(run(&(struct run){.argv = (const char *const *)command.items, .timeout_seconds = 60}));
    TRY(file_read(result.path, EEPROM_LIMIT, out));
    if (out->size != wanted->image.size || eeprom_config_of(out, &read_back) < 0 ||
        !rpi_config_equal(&read_back, &wanted->config) ||
        eeprom_number_after(out, "BUILD_TIMESTAMP=") != wanted->build_time)
        return fail("rpi-eeprom-config reported success, but its image lacks the settings asked for");
    return 0;
}

static int build_signature(const char *chip, const struct text *image, const char *stamp, struct text *out)
{
    AUTO(text_free) struct text sum = {0};
    TRY(run(&(struct run){.argv = ARGV("sha256sum"), .input = image, .output = &sum}));
    if (sum.size < SHA256_DIGITS)
        return fail("sha256sum printed no checksum");
    text_format(out, "%.*s\nts: %s\n", SHA256_DIGITS, sum.data, stamp);
    if (tool_mentions("rpi-eeprom-digest", "target-soc"))
        text_format(out, "target-soc: %s\n", chip);
    return 0;
}

static int build_files(const struct profile *profile, const struct eeprom *wanted, const char *release_path,
                       struct firmware_change *change)
{
    AUTO_FREE char *stamp = xformat("%" PRIu64, update_time());
    AUTO_FREE char *folder = path_parent(release_path);
    AUTO_FREE char *flasher = xformat("%s" EEPROM_FLASHER, folder);
    struct staged_file *files = change->files;
    files[0].name = EEPROM_IMAGE;
    files[1].name = EEPROM_SIGNATURE;
    files[2].name = EEPROM_FLASHER;
    /* A locked board's ROM does not run the flasher; its bootloader updates itself from the first two. */
    change->file_count = profile->eeprom_locked ? 2 : 3;
    TRY(build_image(wanted, stamp, &files[0].content));
    TRY(build_signature(profile->chip, &files[0].content, stamp, &files[1].content));
    if (!profile->eeprom_locked && !TRY(file_read(flasher, EEPROM_LIMIT, &files[2].content)))
        return fail("%s is missing", flasher);
    return 0;
}

int eeprom_build(const struct profile *profile, const struct eeprom *wanted, const char *release_path,
                 struct firmware_change *change)
{
    TRY(program_require("rpi-eeprom-config", "rpi-eeprom"));
    if (wanted->config.size > CONFIG_LIMIT)
        return with_remedy(
            refuse("the bootloader's settings would pass their limit of %d bytes", CONFIG_LIMIT),
            "Shorten them with: sudo rpi-eeprom-config --edit");
    if (build_files(profile, wanted, release_path, change) < 0)
        return with_remedy(ERROR_REFUSED, "Run: sudo apt install --reinstall rpi-eeprom");
    return 0;
}

/* The flasher goes first: without it and the signature, the rest is inert. */
int eeprom_unstage(struct volume *boot)
{
    AUTO(strings_free) struct strings names = {0};
    TRY(volume_remove(boot, EEPROM_FLASHER));
    TRY(volume_remove(boot, EEPROM_SIGNATURE));
    TRY(volume_remove(boot, EEPROM_IMAGE));
    TRY(volume_remove(boot, "/pieeprom.bin"));
    /* Having run, the flasher renames itself to recovery.000. */
    TRY(volume_list(boot, "/", &names));
    FOR_EACH (name, &names) {
        AUTO_FREE char *path = xformat("/%s", *name);
        if (strncasecmp(*name, "recovery.0", strlen("recovery.0")) == 0)
            TRY(volume_remove(boot, path));
    }
    return 0;
}

static int place_file(struct volume *boot, const struct staged_file *file)
{
    static const char temporary[] = "/eeprom.new";
    AUTO(text_free) struct text read_back = {0};
    int status = volume_write(boot, temporary, file->content.data, file->content.size, 0644);
    if (status >= 0)
        status = volume_read(boot, temporary, EEPROM_LIMIT, &read_back);
    if (status >= 0)
        status = text_equal(&read_back, &file->content) ? volume_rename(boot, temporary, file->name)
                                                        : fail("it did not read back as it was written");
    if (status >= 0)
        return 0;
    struct error cause = *error_last();
    if (volume_remove(boot, temporary) == 0)
        eeprom_unstage(boot);
    *error_last() = cause;
    return with_context(status, "cannot stage %s on the boot partition", file->name + 1);
}

static int move_channel(const char *channel)
{
    AUTO_FREE char *path = sys_path(EEPROM_DEFAULTS);
    AUTO_FREE char *quoted = xformat("\"%s\"", channel);
    AUTO(text_free) struct text defaults = {0};
    TRY(file_read(path, MIB, &defaults));
    rpi_config_set(&defaults, "FIRMWARE_RELEASE_STATUS", quoted);
    return file_replace(path, defaults.data, defaults.size, 0644);
}

int eeprom_stage(const struct firmware_change *change, struct volume *boot)
{
    if (!boot)
        return fail("there is no boot partition to stage the update on");
    TRY(eeprom_unstage(boot));
    for (size_t i = 0; i < change->file_count; i++)
        TRY(place_file(boot, &change->files[i]));
    return *change->channel ? move_channel(change->channel) : 0;
}

uint64_t eeprom_checksum(const struct text *image)
{
    return crc32(0, (const Bytef *)text_string(image), (uInt)image->size);
}

bool eeprom_is_waiting(struct volume *boot, uint64_t checksum)
{
    AUTO(text_free) struct text image = {0};
    return boot && volume_kind(boot, EEPROM_FLASHER) == FILE_REGULAR &&
           volume_read(boot, EEPROM_IMAGE, EEPROM_LIMIT, &image) > 0 && eeprom_checksum(&image) == checksum;
}

uint64_t eeprom_number_after(const struct text *text, const char *label)
{
    const char *found = text->size ? memmem(text->data, text->size, label, strlen(label)) : NULL;
    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}
