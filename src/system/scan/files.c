/* Reading the files of a chain, and the list of those on the root filesystem. */
#include "bootshift/base/error.h"
#include "bootshift/bootfiles/uimage.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/system/fallback.h"
#include "system/details.h"

#include <string.h>
#include <strings.h>

#define MENTION_LIMIT 2000

static const struct {
    const char *path; /* a directory, where `ending` picks its files */
    const char *ending;
    enum format format;
    enum purpose purpose;
} system_files[] = {
    {"/etc/crypttab", NULL, FORMAT_CRYPTTAB, PURPOSE_SYSTEM},
    {"/etc/initramfs-tools/initramfs.conf", NULL, FORMAT_SHELL, PURPOSE_SYSTEM},
    {"/etc/initramfs-tools/conf.d", "", FORMAT_SHELL, PURPOSE_SYSTEM},
    {"/etc/cloud/cloud.cfg", NULL, FORMAT_CLOUD_INIT, PURPOSE_SYSTEM},
    {"/etc/cloud/cloud.cfg.d", ".cfg", FORMAT_CLOUD_INIT, PURPOSE_SYSTEM},
    {"/etc/kernel/cmdline", NULL, FORMAT_CMDLINE, PURPOSE_GENERATOR},
    {"/etc/default/u-boot", NULL, FORMAT_SHELL, PURPOSE_GENERATOR},
    {"/usr/share/u-boot-menu/conf.d", ".conf", FORMAT_SHELL, PURPOSE_GENERATOR},
    {"/etc/u-boot-menu/conf.d", ".conf", FORMAT_SHELL, PURPOSE_GENERATOR},
    {"/etc/default/extlinux", NULL, FORMAT_SHELL, PURPOSE_GENERATOR},
    {"/etc/default/flash-kernel", NULL, FORMAT_SHELL, PURPOSE_GENERATOR},
    {"/etc/default/grub", NULL, FORMAT_SHELL, PURPOSE_GENERATOR},
    {"/etc/default/raspi-firmware", NULL, FORMAT_SHELL, PURPOSE_GENERATOR},
    {"/etc/default/raspi-extra-cmdline", NULL, FORMAT_CMDLINE, PURPOSE_GENERATOR},
    {"/usr/share/bootini/boot.ini", NULL, FORMAT_SCRIPT, PURPOSE_GENERATOR},
    {"/etc/bootshift/boot-ini.conf", NULL, FORMAT_SHELL, PURPOSE_GENERATOR},
};

static int unwrap(struct chain_file *file)
{
    const char *data = text_string(&file->text);
    if (starts_with(data, "\xff\xfe") || starts_with(data, "\xfe\xff"))
        return with_remedy(refuse("it is saved as UTF-16, which nothing reads at boot"),
                           "Save it as plain text.");
    if (file->format != FORMAT_SCRIPT)
        return 0;
    if (uimage_is_fit(&file->text) && (memmem(data, file->text.size, "root=UUID=", 10) ||
                                       memmem(data, file->text.size, "root=PARTUUID=", 14)))
        return with_remedy(refuse("it is a FIT image that names a root, and those cannot be edited"),
                           "Rebuild it with `mkimage -C none -T script -d boot.cmd boot.scr`.");
    if (uimage_is_fit(&file->text))
        text_free(&file->text);
    if (!uimage_is(&file->text))
        return 0;
    struct span script;
    TRY(with_remedy(uimage_payload(&file->text, &script),
                    "Rebuild it with `mkimage -C none -T script -d boot.cmd boot.scr`, or remove it."));
    file->image = file->text;
    file->text = (struct text){0};
    text_add(&file->text, file->image.data + script.start, script.length);
    return 0;
}

int chain_add_file(struct boot_chain *chain, struct chain_file model, const char *path)
{
    struct chain_details *details = chain->details;
    struct volume *volume;
    if (!TRY(volumes_get(details->volumes, model.partition, &volume)) ||
        TRY(volume_kind(volume, path)) != FILE_REGULAR)
        return 0;
    AUTO_FREE char *resolved = NULL;
    TRY(volume_resolve(volume, path, &resolved));
    bool ignores_case = filesystem_kind(table_find(details->table, model.partition)->fs.type)->ignores_case;
    FOR_EACH (known, &details->files)
        if (known->partition == model.partition &&
            (ignores_case ? strcasecmp : strcmp)(known->path, resolved) == 0) {
            known->dormant &= model.dormant;
            return 0;
        }
    if (details->files.count == CHAIN_FILE_LIMIT)
        return refuse("the boot chain has more than the limit of %d files", CHAIN_FILE_LIMIT);

    struct chain_file *file = LIST_APPEND(&details->files);
    *file = model;
    file->path = xstrdup(resolved);
    TRY(volume_read(volume, resolved, BOOT_FILE_LIMIT, &file->text));
    TRY(with_context(unwrap(file), "%s", resolved));
    mentions_find(file->format, &file->text, &file->mentions);
    if (file->mentions.count > MENTION_LIMIT)
        return refuse("%s names more than the limit of %d filesystems", resolved, MENTION_LIMIT);
    return 1;
}

static int add_system_file(struct boot_chain *chain, struct chain_file model, const char *path)
{
    AUTO_FREE char *there = NULL;
    TRY(system_locate(chain, path, &model.partition, &there));
    return chain_add_file(chain, model, there);
}

/* It may be a link into the boot partition, whose mount point only fstab itself can tell. */
static int add_fstab(struct boot_chain *chain)
{
    struct chain_file model = {.format = FORMAT_FSTAB, .purpose = PURPOSE_SYSTEM};
    AUTO_FREE char *there = NULL;
    TRY(system_locate(chain, "/etc/fstab", &model.partition, &there));
    if (TRY(chain_add_file(chain, model, there)) || !strstr(there, "/boot/"))
        return 0;
    const char *rest = strstr(there, "/boot/") + strlen("/boot");
    rest += starts_with(rest, "/firmware/") ? strlen("/firmware") : 0;
    FOR_EACH (partition, chain->details->table) {
        model.partition = partition->number;
        if (partition->number != chain->root && TRY(chain_add_file(chain, model, rest)))
            break;
    }
    return 0;
}

int chain_add_system_files(struct boot_chain *chain)
{
    TRY(add_fstab(chain));
    for (size_t i = 0; i < COUNT_OF(system_files); i++) {
        struct chain_file model = {.format = system_files[i].format, .purpose = system_files[i].purpose};
        AUTO(strings_free) struct strings names = {0};
        if (system_files[i].ending)
            TRY(system_list(chain, system_files[i].path, &names));
        else
            TRY(add_system_file(chain, model, system_files[i].path));
        FOR_EACH (name, &names) {
            AUTO_FREE char *path = xformat("%s/%s", system_files[i].path, *name);
            if (ends_with(*name, system_files[i].ending))
                TRY(add_system_file(chain, model, path));
        }
    }
    return 0;
}

struct chain_file *chain_find_file(const struct boot_chain *chain, const char *path_ending)
{
    FOR_EACH (file, &chain->details->files) {
        AUTO_FREE char *path = unhidden_name(file->path);
        if (ends_with(path, path_ending))
            return file;
    }
    return NULL;
}

int file_edit(const struct chain_file *file, const struct text *text, const char *description,
              struct edits *edits)
{
    if (text_equal(text, &file->text))
        return 0;
    struct edit *edit = edits_add(edits, EDIT_WRITE, file->partition, file->path, "%s", description);
    const struct text *content = file->image.size ? &file->image : text;
    text_add(&edit->content, text_string(content), content->size);
    return file->image.size ? uimage_replace_payload(&edit->content, text) : 0;
}

char *unhidden_name(const char *name)
{
    return xstrndup(name, strlen(name) - (ends_with(name, HIDDEN_SUFFIX) ? strlen(HIDDEN_SUFFIX) : 0));
}
