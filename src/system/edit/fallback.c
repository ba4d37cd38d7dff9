#include "bootshift/system/fallback.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"

#include "bootshift/base/disk_names.h"
#include "bootshift/copy/parts.h"
#include "bootshift/system/tuning.h"
#include "system/details.h"

#include <string.h>
#include <sys/stat.h>

/* The fallback knows the drive by the ID in root=, which a script may fill in at boot. */
static bool root_is_given_by_id(const struct boot_chain *chain)
{
    FOR_EACH (file, &chain->details->files)
        if (file->purpose == PURPOSE_LOADER && !file->dormant && strstr(text_string(&file->text), "UUID=$"))
            return true;
    return chain_loader_names_root(chain);
}

bool chain_can_fall_back(const struct boot_chain *chain)
{
    size_t able = 0;
    FOR_EACH (entry, &chain->details->entries) {
        if (entry->missing)
            continue;
        if (!initramfs_flavour(entry_initramfs(chain, entry)))
            return false;
        able++;
    }
    return able > 0 && root_is_given_by_id(chain) &&
           (!chain_root_is_encrypted(chain) || chain_unlocks_by_table(chain));
}

/* Where the two roots are of different kinds, the kernel's arguments fit only one. Free it. */
static char *describe_root(const struct fallback *fallback, bool is_card, const char *prefix)
{
    if (!fallback->mapping || !mapping_converts(fallback->mapping))
        return xstrdup("");
    const struct branch *root = shape_find(is_card ? &fallback->mapping->from : &fallback->mapping->to, "/");
    AUTO_FREE char *flags = branch_root_flags(root);
    flags[strcspn(flags, "'")] = '\0';
    return xformat("%stype=%s\n%sflags='%s'\n", prefix, root->volume.type, prefix, flags);
}

static char *fallback_script(const struct fallback *fallback, const char *prologue)
{
    const struct partition *drive = fallback->drive_root;
    AUTO_FREE char *card = reference_to(fallback->card_root);
    AUTO_FREE char *kind = describe_root(fallback, true, "bootshift_card_");
    AUTO_FREE char *unlocking = xformat(
        "bootshift_drive_luks=%s\nbootshift_card_luks=%s\nbootshift_card_uuid=%s\n%s", drive->luks.uuid,
        fallback->card_root->luks.uuid, fallback->card_root->fs.uuid, data_file("initramfs-unlock.sh"));
    return xformat("bootshift_card=%s\n%s"
                   "bootshift_drive_partuuid=%s\n"
                   "bootshift_drive_uuid=%s\n"
                   "bootshift_kernel_may_age=%s\n%s%s%s",
                   card, kind, drive->partuuid, drive->fs.uuid[0] ? drive->fs.uuid : drive->partuuid,
                   fallback->kernel_may_age ? "yes" : "", prologue, *drive->luks.uuid ? unlocking : "",
                   data_file("initramfs-fallback.sh"));
}

void chain_add_fallback(const struct boot_chain *chain, const struct fallback *fallback, struct edits *edits)
{
    AUTO_FREE char *script = fallback_script(fallback, data_file("initramfs-watch.sh"));
    AUTO(strings_free) struct strings done = {0};
    FOR_EACH (entry, &chain->details->entries) {
        const struct initramfs_flavour *flavour = initramfs_flavour(entry_initramfs(chain, entry));
        if (!flavour || strings_contain(&done, entry->initramfs))
            continue;
        strings_add(&done, entry->initramfs);
        struct edit *edit = edits_add(edits, EDIT_EXTEND_INITRAMFS, entry->partition, entry->initramfs,
                                      reword("fall back to the card"));
        edit->tag = FALLBACK_TAG;
        archive_add(&edit->content, "bootshift", S_IFDIR | 0755, "", 0);
        flavour->add_hook(&entry->contents, HOOK_ROOT, FALLBACK_TAG, script, &edit->content);
    }
}

bool chain_can_switch_early(const struct boot_chain *chain)
{
    for (const char *const *name = ARGV("sh", "blkid", "init", "mount", "mountpoint", "pivot_root", "umount");
         *name; name++)
        if (!system_has_program(chain, *name))
            return false;
    AUTO_FREE char *init = chain_argument(chain, "init");
    AUTO(edits_free) struct edits edits = {0};
    return (!init || streq(init, EARLY_SWITCH_PATH)) && system_has(chain, "/tmp") &&
           !system_is_mounted_apart(chain, EARLY_SWITCH_PATH) && chain_loader_names_root(chain) &&
           chain_set_loader_argument(chain, "init", EARLY_SWITCH_PATH, &edits) >= 0;
}

int chain_add_early_switch(const struct boot_chain *chain, const struct fallback *fallback,
                           struct edits *edits)
{
    const char *why = "start the drive's root on trial";
    AUTO_FREE char *drive = describe_root(fallback, false, "bootshift_");
    AUTO_FREE char *prologue = xformat("bootshift_drive=PARTUUID=%s\nbootshift_root=$bootshift_drive\n%s",
                                       fallback->drive_root->partuuid, drive);
    AUTO_FREE char *script = fallback_script(fallback, prologue);
    TRY(system_edit(chain, EDIT_WRITE, EARLY_SWITCH_PATH ".d/fallback", script, why, edits));
    TRY(system_edit(chain, EDIT_WRITE, EARLY_SWITCH_PATH ".d/generic", data_file("initramfs-generic.sh"), why,
                    edits));
    TRY(system_edit(chain, EDIT_WRITE, EARLY_SWITCH_PATH ".d/watch", data_file("initramfs-watch.sh"), why,
                    edits));
    TRY(system_edit(chain, EDIT_WRITE, EARLY_SWITCH_PATH, data_file("early-switch.sh"), why, edits));
    return chain_set_loader_argument(chain, "init", EARLY_SWITCH_PATH, edits);
}

bool chain_switches_early(const struct boot_chain *chain)
{
    AUTO_FREE char *init = chain_argument(chain, "init");
    return streq(init, EARLY_SWITCH_PATH);
}

/* The argument goes first: a kernel that does not find its init panics. */
int chain_remove_early_switch(const struct boot_chain *chain, struct edits *edits)
{
    if (chain_switches_early(chain))
        TRY(chain_set_loader_argument(chain, "init", NULL, edits));
    for (const char *const *ending = ARGV("", ".d/fallback", ".d/generic", ".d/watch", ".d"); *ending;
         ending++) {
        AUTO_FREE char *path = xformat(EARLY_SWITCH_PATH "%s", *ending);
        if (system_has(chain, path))
            TRY(system_edit(chain, EDIT_REMOVE, path, NULL, "end the trial", edits));
    }
    return 0;
}

static struct span first_line(const struct text *text)
{
    size_t position = 0;
    struct span line;
    return next_line(text, &position, &line) ? line : (struct span){text->size, 0};
}

/* An initramfs gives up by itself. The kernel alone waits for ever, so it gets a fixed time instead. */
static void limit_wait(const struct boot_chain *chain, struct text *cmdline)
{
    AUTO_FREE char *delay = arguments_get(cmdline, first_line(cmdline), "rootdelay");
    if (chain_may_lack_initramfs(chain)) {
        arguments_set(cmdline, first_line(cmdline), "rootwait", NULL);
        arguments_set(cmdline, first_line(cmdline), "rootdelay", delay ? delay : "15");
    }
    arguments_set(cmdline, first_line(cmdline), "panic", "10");
    AUTO(strings_free) struct strings arguments = {0};
    FOR_EACH (entry, &chain->details->entries) {
        const struct initramfs_flavour *flavour = initramfs_flavour(entry_initramfs(chain, entry));
        strings_split(&arguments, flavour && flavour->reset_arguments ? flavour->reset_arguments : "", " =");
    }
    for (size_t i = 0; i + 1 < arguments.count; i += 2)
        arguments_set(cmdline, first_line(cmdline), arguments.items[i], arguments.items[i + 1]);
}

bool chain_resets_by_arguments(const struct boot_chain *chain)
{
    FOR_EACH (entry, &chain->details->entries) {
        const struct initramfs_flavour *flavour = initramfs_flavour(entry_initramfs(chain, entry));
        if (flavour && !flavour->reset_arguments)
            return false;
    }
    return true;
}

static bool is_live_cmdline(const struct chain_file *file)
{
    return file->purpose == PURPOSE_LOADER && file->format == FORMAT_CMDLINE && !file->dormant;
}

int chain_limit_wait(const struct boot_chain *chain, struct edits *edits)
{
    FOR_EACH (file, &chain->details->files) {
        AUTO(text_free) struct text text = {0};
        if (!is_live_cmdline(file))
            continue;
        text_add(&text, text_string(&file->text), file->text.size);
        limit_wait(chain, &text);
        TRY(file_edit(file, &text, "reset if the root does not come up", edits));
    }
    return 0;
}

static const struct chain_file *only_cmdline(const struct boot_chain *chain)
{
    const struct chain_file *found = NULL;
    FOR_EACH (file, &chain->details->files)
        if (is_live_cmdline(file)) {
            if (found)
                return NULL;
            found = file;
        }
    return found && file_root(found) ? found : NULL;
}

static int read_config(const struct boot_chain *chain, struct loader_file *file, struct config *out)
{
    struct volume *volume;
    if (!chain_loader_file(chain, FORMAT_CONFIG_TXT, file) ||
        !TRY(volumes_get(chain->details->volumes, file->partition, &volume)))
        return fail(reword_boot("the card has no config.txt"));
    return volume_read_config(volume, file->path, out);
}

bool chain_can_tryboot(const struct boot_chain *chain)
{
    struct loader_file file;
    struct volume *volume;
    AUTO(config_free) struct config config = {0};
    AUTO(text_free) struct text present = {0};
    if (!only_cmdline(chain) || read_config(chain, &file, &config) < 0 ||
        chain_autoboot_partition(chain) != 0)
        return false;
    FOR_EACH (setting, &config)
        if (setting->filter.tryboot)
            return false;
    return volumes_get(chain->details->volumes, chain->boot, &volume) > 0 &&
           volume_kind(volume, "/autoboot.txt") == FILE_MISSING &&
           (volume_read(volume, "/" TRIAL_CONFIG, BOOT_FILE_LIMIT, &present) == 0 ||
            strstr(text_string(&present), TRIAL_CMDLINE));
}

static bool sets_a_prefix(const struct config *config)
{
    FOR_EACH (setting, config)
        if (strcasecmp(setting->key, "os_prefix") == 0)
            return true;
    return false;
}

int chain_add_tryboot(const struct boot_chain *chain, const struct retarget *to, struct edits *edits,
                      struct notes *notes)
{
    struct loader_file config;
    const struct chain_file *cmdline = only_cmdline(chain);
    AUTO(edits_free) struct edits redirection = {0};
    AUTO(config_free) struct config settings = {0};
    if (!cmdline)
        return fail(reword_boot("the card's boot files do not allow a tryboot"));
    TRY(read_config(chain, &config, &settings));
    TRY(chain_redirect(chain, to, &redirection, notes));
    FOR_EACH (edit, &redirection) {
        if (streq(edit->path, cmdline->path)) {
            struct edit *trial =
                edits_add(edits, EDIT_WRITE, chain->boot, "/" TRIAL_CMDLINE, "name the new root");
            text_add(&trial->content, edit->content.data, edit->content.size);
            limit_wait(chain, &trial->content);
        } else if (streq(edit->tag, CARD_DRIVERS_TAG)) {
            *LIST_APPEND(edits) = *edit;
            *edit = (struct edit){0};
        }
    }
    struct text *text =
        &edits_add(edits, EDIT_WRITE, chain->boot, "/" TRIAL_CONFIG, "for the trial boot")->content;
    text_add(text, text_string(config.text), config.text->size);
    text_add_line(text, "[all]");
    /* A leading slash keeps os_prefix off the name. */
    text_add_line(text, sets_a_prefix(&settings) ? "cmdline=/" TRIAL_CMDLINE : "cmdline=" TRIAL_CMDLINE);
    return 0;
}

static char *loaded_version(const struct boot_chain *card, const struct boot_chain *drive,
                            struct boot_entry *entry)
{
    const char *name = entry->kernel ? path_name(entry->kernel) : "";
    if (starts_with(name, "vmlinuz-"))
        return xstrdup(name + strlen("vmlinuz-"));
    char *version =
        entry_initramfs(card, entry)->kernel_version[0] ? NULL : entry_banner_version(card, entry);
    return version ? version : entry_version(drive ? drive : card, entry);
}

int chain_versions_without_modules(const struct boot_chain *loader, const struct boot_chain *root,
                                   const struct boot_chain *other, struct strings *versions)
{
    AUTO(strings_free) struct strings present = {0};
    TRY(system_list(root, "/lib/modules", &present));
    FOR_EACH (entry, &loader->details->entries) {
        AUTO_FREE char *version = present.count ? loaded_version(loader, other, entry) : NULL;
        if (version && *version != '.' && !strings_contain(&present, version) &&
            !strings_contain(versions, version))
            strings_add(versions, version);
    }
    return 0;
}
