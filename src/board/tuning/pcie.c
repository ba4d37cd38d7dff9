/* A faster PCIe link than the board's maker vouches for, in each distribution's way. */
#include "bootshift/base/error.h"
#include "bootshift/board/tuning.h"

#include <string.h>
#include <strings.h>

#define GEN3_KEY "dtparam=pciex1_gen"
#define INTERFACE_LINE "intfc:dtoverlay=pcie-gen2"
#define RADXA_OVERLAY "rk3399-pcie0-gen2.dtbo"

static struct text *rewrite(struct edits *edits, unsigned partition, const char *path,
                            const char *description)
{
    struct edit *edit = edits_add(edits, EDIT_WRITE, partition, path, "%s", description);
    edit->mode = 0644;
    return &edit->content;
}

struct settings_file {
    struct loader_file file;
    struct volume *volume;
    struct config config;
};

static void settings_file_free(struct settings_file *settings)
{
    config_free(&settings->config);
}

static int read_config(const struct tuning_subject *subject, struct settings_file *out)
{
    if (!chain_loader_file(subject->chain, FORMAT_CONFIG_TXT, &out->file) ||
        !TRY(volumes_get(chain_volumes(subject->chain), out->file.partition, &out->volume)))
        return refuse("this system has no config.txt");
    return volume_read_config(out->volume, out->file.path, &out->config);
}

static int gen3_is_set(const struct tuning_subject *subject)
{
    AUTO(settings_file_free) struct settings_file settings = {0};
    TRY(read_config(subject, &settings));
    return streq(config_get(&settings.config, &subject->board->config_view, GEN3_KEY), "3");
}

/* Takes the setting out of one of config.txt's files, wherever it applies to this board. */
static int remove_gen3(const struct tuning_subject *subject, const struct settings_file *settings,
                       const char *path, struct edits *edits)
{
    struct text *text = rewrite(edits, settings->file.partition, path, "remove " GEN3_KEY);
    size_t done_from = SIZE_MAX; /* a file may be included twice */
    TRY(volume_read(settings->volume, path, BOOT_FILE_LIMIT, text));
    for (size_t i = settings->config.count; i--;) {
        const struct config_setting *setting = &settings->config.items[i];
        if (streq(setting->file, path) && strcasecmp(setting->key, GEN3_KEY) == 0 &&
            setting->whole.start < done_from &&
            config_applies(&setting->filter, &subject->board->config_view)) {
            config_remove(text, setting);
            done_from = setting->whole.start;
        }
    }
    return 0;
}

static int gen3_plan(const struct tuning_subject *subject, bool on, struct edits *edits)
{
    AUTO(settings_file_free) struct settings_file settings = {0};
    AUTO(strings_free) struct strings files = {0};
    TRY(read_config(subject, &settings));
    if (on) {
        struct text *text = rewrite(edits, settings.file.partition, settings.file.path, GEN3_KEY "=3");
        text_add(text, text_string(settings.file.text), settings.file.text->size);
        config_append(text, &settings.config, GEN3_KEY "=3");
        return 0;
    }
    FOR_EACH (setting, &settings.config)
        if (strcasecmp(setting->key, GEN3_KEY) == 0 && !strings_contain(&files, setting->file) &&
            config_applies(&setting->filter, &subject->board->config_view)) {
            strings_add(&files, setting->file);
            TRY(remove_gen3(subject, &settings, setting->file, edits));
        }
    return 0;
}

static bool gen3_is_active(const struct link *link)
{
    return link->pcie_generation >= 3;
}

const struct tuning tuning_pcie_gen3 = {
    .name = "pcie-gen3",
    .summary = "run the PCIe link at gen 3",
    .risk = "The board is not certified for gen 3, and the link may be unstable. Have a backup.",
    .bus = BUS_NVME,
    .is_set = gen3_is_set,
    .plan = gen3_plan,
    .is_active = gen3_is_active,
    .if_inactive = "the drive or its adapter cannot do gen 3",
};

/* Where the loader's files are. */
struct boot_folder {
    const struct boot_chain *chain;
    struct volume *volume;
    unsigned partition;
    const char *path; /* "" or "/boot" */
};

/*
 * Each way returns 0 if this system is not of its kind. Otherwise it returns 1, sets *is_set, and appends the
 * edits that would reverse that.
 */
typedef int overlay_way(const struct boot_folder *boot, bool *is_set, struct edits *edits);

/* Adds or removes a word of a list. Returns whether it was there. */
static bool toggle_word(const char *list, const char *word, struct text *out)
{
    AUTO(strings_free) struct strings words = {0};
    strings_split(&words, list, " \t\r");
    bool present = strings_contain(&words, word);
    if (!present)
        strings_add(&words, word);
    FOR_EACH (each, &words)
        if (!present || !streq(*each, word))
            text_format(out, "%s%s", out->size ? " " : "", *each);
    return present;
}

/* Armbian loads <overlay_prefix>-<name>.dtbo, and the file's name has changed between kernels. */
static int armbian_way(const struct boot_folder *boot, bool *is_set, struct edits *edits)
{
    struct loader_file env;
    if (!chain_loader_file(boot->chain, FORMAT_ENV, &env))
        return 0;
    AUTO_FREE char *named_prefix = env_get(FORMAT_ENV, env.text, "overlay_prefix");
    AUTO_FREE char *prefix = xformat("%s-", named_prefix ? named_prefix : "rockchip");
    AUTO_FREE char *folder = xformat("%s/dtb/rockchip/overlay", boot->path);
    AUTO_FREE char *overlays = env_get(FORMAT_ENV, env.text, "overlays");
    AUTO(strings_free) struct strings files = {0};
    TRY(volume_list(boot->volume, folder, &files));
    FOR_EACH (file, &files) {
        if (!starts_with(*file, prefix) || !ends_with(*file, "pcie-gen2.dtbo"))
            continue;
        AUTO_FREE char *name =
            xstrndup(*file + strlen(prefix), strlen(*file + strlen(prefix)) - strlen(".dtbo"));
        AUTO(text_free) struct text list = {0};
        *is_set = toggle_word(overlays ? overlays : "", name, &list);
        AUTO_FREE char *description = xformat("overlays=%s", text_string(&list));
        struct text *text = rewrite(edits, env.partition, env.path, description);
        text_add(text, env.text->data, env.text->size);
        env_set(FORMAT_ENV, text, "overlays", list.size ? list.data : NULL);
        return 1;
    }
    return 0;
}

/* Radxa's old U-Boot takes the name up to the line feed, so nothing may follow it. */
static int interface_file_way(const struct boot_folder *boot, bool *is_set, struct edits *edits)
{
    AUTO_FREE char *path = xformat("%s/hw_intfc.conf", boot->path);
    AUTO_FREE char *overlay = xformat("%s/overlays/pcie-gen2.dtbo", boot->path);
    AUTO(text_free) struct text old = {0};
    if (TRY(volume_kind(boot->volume, overlay)) != FILE_REGULAR ||
        !TRY(volume_read(boot->volume, path, BOOT_FILE_LIMIT, &old)))
        return 0;
    const char *found = NULL;
    *is_set = false;
    for (const char *line = text_string(&old); *line && !*is_set;
         line += strcspn(line, "\n"), line += *line == '\n') {
        *is_set = starts_with(line, INTERFACE_LINE "\n");
        if (*is_set || (!found && starts_with(line + strspn(line, "# \t"), INTERFACE_LINE)))
            found = line;
    }
    const char *start = text_string(&old), *from = found ? found : start + old.size;
    const char *rest = from + strcspn(from, "\n");
    const char *line = *is_set ? "#" INTERFACE_LINE : INTERFACE_LINE;
    text_format(rewrite(edits, boot->partition, path, line), "%.*s%s%s\n%s", (int)(from - start), start,
                from > start && from[-1] != '\n' ? "\n" : "", line, rest + (*rest == '\n'));
    return 1;
}

static const char *after_keyword(const char *line, const char *keyword)
{
    line += strspn(line, " \t");
    size_t length = strlen(keyword);
    return strncasecmp(line, keyword, length) == 0 && line[length] && strchr(" \t", line[length])
               ? line + length + 1
               : NULL;
}

/* What u-boot-update would write, so that it need not be run and the disk need not be the running one. */
static void edit_menu(const char *menu, const char *overlay, bool on, struct text *out)
{
    bool has_lists = strcasestr(menu, "\tfdtoverlays ") || strcasestr(menu, " fdtoverlays ");
    for (size_t length; *menu; menu += length + (menu[length] == '\n')) {
        length = strcspn(menu, "\n");
        AUTO_FREE char *line = xstrndup(menu, length);
        AUTO(text_free) struct text list = {0};
        const char *listed = after_keyword(line, "fdtoverlays");
        if (!listed || toggle_word(listed, overlay, &list) == on)
            text_add(out, menu, length + (menu[length] == '\n'));
        else if (list.size)
            text_format(out, "%.*s%s\n", (int)(listed - line), line, list.data);
        if (on && !has_lists && (after_keyword(line, "linux") || after_keyword(line, "kernel")))
            text_format(out, "%s\tfdtoverlays %s\n", menu[length] ? "" : "\n", overlay);
    }
}

static int overlay_folder_way(const struct boot_folder *boot, bool *is_set, struct edits *edits)
{
    AUTO_FREE char *enabled = xformat("%s/dtbo/" RADXA_OVERLAY, boot->path);
    AUTO_FREE char *disabled = xformat("%s.disabled", enabled);
    AUTO(text_free) struct text overlay = {0};
    struct loader_file menu;
    if (!chain_loader_file(boot->chain, FORMAT_EXTLINUX, &menu))
        return 0;
    *is_set = TRY(volume_read(boot->volume, enabled, BOOT_FILE_LIMIT, &overlay));
    if (!*is_set && !TRY(volume_read(boot->volume, disabled, BOOT_FILE_LIMIT, &overlay)))
        return 0;
    /* In this order, the menu never names a missing file. */
    text_add(rewrite(edits, boot->partition, *is_set ? disabled : enabled, "the overlay's new name"),
             overlay.data, overlay.size);
    /* The loader sees /boot in a path only where that is no filesystem of its own. */
    const char *listed =
        strstr(text_string(menu.text), " /boot/") ? "/boot/dtbo/" RADXA_OVERLAY : "/dtbo/" RADXA_OVERLAY;
    edit_menu(text_string(menu.text), listed, !*is_set,
              rewrite(edits, menu.partition, menu.path, "fdtoverlays"));
    edits_add(edits, EDIT_REMOVE, boot->partition, *is_set ? enabled : disabled, "remove its old name");
    return 1;
}

static int gen2_reverse(const struct tuning_subject *subject, struct edits *edits)
{
    static overlay_way *const ways[] = {armbian_way, interface_file_way, overlay_folder_way};
    static const char *const paths[] = {"/boot", ""};
    struct boot_folder boot = {.chain = subject->chain, .partition = subject->chain->boot};
    bool is_set = false;
    bool readable = boot.partition && TRY(volumes_get(subject->volumes, boot.partition, &boot.volume));
    for (size_t i = 0; readable && i < COUNT_OF(paths) * 3; i++) {
        boot.path = paths[i % COUNT_OF(paths)];
        if (TRY(ways[i / COUNT_OF(paths)](&boot, &is_set, edits)))
            return is_set;
    }
    return with_remedy(refuse("this system's kernel comes with no pcie-gen2 overlay"),
                       "Newer kernels have dropped gen 2, and Radxa's newest use it already. "
                       "'bootshift status' shows the link.");
}

static int gen2_is_set(const struct tuning_subject *subject)
{
    AUTO(edits_free) struct edits unused = {0};
    return gen2_reverse(subject, &unused);
}

static int gen2_plan(const struct tuning_subject *subject, bool on, struct edits *edits)
{
    return TRY(gen2_is_set(subject)) == on ? 0 : gen2_reverse(subject, edits);
}

static bool gen2_is_active(const struct link *link)
{
    return link->pcie_generation >= 2;
}

const struct tuning tuning_pcie_gen2 = {
    .name = "pcie-gen2",
    .summary = "run the PCIe link at gen 2",
    .risk = "Rockchip warns that gen 2 on the RK3399 can fail and lose data. For that reason kernels since "
            "2026 ignore this setting and stay at gen 1. Have a backup.",
    .bus = BUS_NVME,
    .is_set = gen2_is_set,
    .plan = gen2_plan,
    .is_active = gen2_is_active,
    .if_inactive = "this kernel ignores it, or the drive could not train at gen 2",
};
