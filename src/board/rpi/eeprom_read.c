/* Finding bootloaders: the running one, a staged one, and the installed releases. */
#include "board/rpi/rpi.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/settings.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/probe/machine.h"

#include <stdlib.h>
#include <string.h>

void eeprom_free(struct eeprom *eeprom)
{
    text_free(&eeprom->config);
    text_free(&eeprom->image);
}

struct day eeprom_day(uint64_t build_time)
{
    struct day day;
    copy_string(day.text, sizeof("2020-09-03"), format_instant((int64_t)build_time).text);
    return day;
}

uint64_t eeprom_running_time(void)
{
    uint64_t seconds = 0;
    AUTO(text_free) struct text version = {0};
    if (device_tree_number("chosen/bootloader/build-timestamp", &seconds) ||
        run(&(struct run){
            .argv = ARGV("vcgencmd", "bootloader_version"), .output = &version, .timeout_seconds = 10}) < 0)
        return seconds;
    return eeprom_number_after(&version, "timestamp ");
}

/* The firmware leaves a copy of its settings in reserved memory, which the kernel shows as an nvmem. */
static char *find_reserved_copy(void)
{
    AUTO(strings_free) struct strings alias = {0};
    AUTO(strings_free) struct strings memories = {0};
    device_tree_strings("aliases/blconfig", &alias);
    sys_list(&memories, "/sys/bus/nvmem/devices");
    FOR_EACH (memory, &memories) {
        AUTO_FREE char *node = sys_resolve("/sys/bus/nvmem/devices/%s/of_node", *memory);
        if (node && alias.count && ends_with(node, alias.items[0]))
            return xformat("/sys/bus/nvmem/devices/%s/nvmem", *memory);
    }
    return NULL;
}

int eeprom_read_running(struct eeprom *out)
{
    AUTO(text_free) struct text config = {0};
    out->build_time = eeprom_running_time();
    AUTO_FREE char *copy = find_reserved_copy();
    if (!(copy && sys_read_bytes(&config, "%s", copy)) &&
        run(&(struct run){.argv = ARGV("rpi-eeprom-config"), .output = &config, .timeout_seconds = 30}) < 0 &&
        run(&(struct run){
            .argv = ARGV("vcgencmd", "bootloader_config"), .output = &config, .timeout_seconds = 30}) < 0)
        return with_remedy(
            refuse("neither the kernel nor rpi-eeprom-config tells the bootloader's settings"),
            "Install the rpi-eeprom package, or start the board from Raspberry Pi OS for this.");
    text_add_string(&out->config, text_string(&config));
    if (!out->build_time || !strchr(out->config.data, '='))
        return with_remedy(refuse("the firmware does not tell the bootloader's version and settings"),
                           "Run 'sudo apt full-upgrade' and reboot.");
    return 0;
}

/* The other settings may hold serial numbers, addresses and keys. */
char *eeprom_capture(struct text *content)
{
    static const char *const keys[] = {"BOOT_ORDER", "PCIE_PROBE", "ENABLE_SELF_UPDATE", "FREEZE_VERSION",
                                       "BOOT_UART"};
    AUTO(eeprom_free) struct eeprom running = {0};
    if (eeprom_read_running(&running) < 0)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        AUTO_FREE char *value = rpi_config_get(running.config.data, keys[i]);
        rpi_config_set(content, keys[i], value);
    }
    return find_reserved_copy();
}

static bool will_be_flashed(struct volume *boot)
{
    AUTO(text_free) struct text signature = {0};
    uint64_t last_update = UINT64_MAX;
    device_tree_number("chosen/bootloader/update-timestamp", &last_update);
    return volume_read(boot, EEPROM_SIGNATURE, 4 * KIB, &signature) > 0 &&
           (volume_kind(boot, EEPROM_FLASHER) == FILE_REGULAR ||
            eeprom_number_after(&signature, "ts: ") > last_update);
}

int eeprom_read_staged(struct volume *boot, const struct eeprom *running, struct eeprom *out)
{
    if (!boot || !will_be_flashed(boot) || !TRY(volume_read(boot, EEPROM_IMAGE, EEPROM_LIMIT, &out->image)))
        return 0;
    out->build_time = eeprom_number_after(&out->image, "BUILD_TIMESTAMP=");
    if (!out->build_time || eeprom_config_of(&out->image, &out->config) < 0)
        return 0; /* damaged: its signature will not match either */
    return out->build_time != running->build_time || !rpi_config_equal(&out->config, &running->config);
}

char *eeprom_default(const char *name)
{
    AUTO_FREE char *defaults = sys_read(EEPROM_DEFAULTS);
    AUTO_FREE char *value = defaults ? rpi_config_get(defaults, name) : NULL;
    const char *bare = value ? value + strspn(value, "\"'") : NULL;
    return bare ? xstrndup(bare, strcspn(bare, "\"'")) : NULL;
}

static void list_channel(const char *root, const char *channel, bool is_configured,
                         struct eeprom_releases *out)
{
    AUTO(strings_free) struct strings names = {0};
    sys_list(&names, "%s/%s", root, channel);
    FOR_EACH (name, &names) {
        AUTO_FREE char *path = sys_path("%s/%s/%s", root, channel, *name);
        AUTO(text_free) struct text image = {0};
        if (!starts_with(*name, "pieeprom-") || !ends_with(*name, ".bin") ||
            file_read(path, EEPROM_LIMIT, &image) <= 0)
            continue;
        struct eeprom_release *release = LIST_APPEND(out);
        COPY_STRING(release->path, path);
        COPY_STRING(release->channel, channel);
        release->is_configured_channel = is_configured;
        release->build_time = eeprom_number_after(&image, "BUILD_TIMESTAMP=");
    }
}

void eeprom_releases_list(const struct profile *profile, struct eeprom_releases *out)
{
    static const char *const channels[] = {"default", "latest", "critical", "stable"};
    AUTO_FREE char *configured = eeprom_default("FIRMWARE_RELEASE_STATUS");
    AUTO_FREE char *named_root = eeprom_default("FIRMWARE_ROOT");
    const char *base = named_root ? named_root : "/lib/firmware/raspberrypi/bootloader";
    AUTO_FREE char *chip_root = xformat("%s-%s", base, profile->chip);
    const char *root = sys_exists("%s", chip_root) ? chip_root : base;
    const char *first = configured ? configured : channels[0];
    list_channel(root, first, true, out);
    for (size_t i = 0; i < COUNT_OF(channels); i++)
        if (!streq(channels[i], first))
            list_channel(root, channels[i], false, out);
}

void eeprom_releases_free(struct eeprom_releases *releases)
{
    free(releases->items);
    *releases = (struct eeprom_releases){0};
}
