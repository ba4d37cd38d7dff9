/* What keeps a move in force when packages are upgraded: settings that were absent, mounts and hooks. */
#include "bootshift/base/error.h"
#include "system/details.h"

#include <string.h>

#define BOOT_INI_PROGRAM "/usr/local/lib/bootshift/keep-boot-ini"

/* Debian's hook otherwise writes the root's device name, which changes with the disks attached. */
static int pin_raspi_firmware(const struct boot_chain *chain, const char *root, struct edits *edits)
{
    const char *path = "/etc/default/raspi-firmware";
    AUTO(text_free) struct text hook = {0};
    TRY(system_read(chain, "/etc/kernel/postinst.d/z50-raspi-firmware", BOOT_FILE_LIMIT, &hook));
    const struct chain_file *file = chain_find_file(chain, path);
    bool is_read = hook.size ? strstr(hook.data, "ROOTPART") != NULL : file != NULL;
    if (!is_read || (file && file_root(file)))
        return 0;
    AUTO(text_free) struct text text = {0};
    if (file)
        text_add(&text, text_string(&file->text), file->text.size);
    /* The hook adds the subvolume only while ROOTPART is not set, and in the same variable. */
    env_set(FORMAT_SHELL, &text, "ROOTPART", root);
    return system_edit(chain, EDIT_WRITE, path, text.data, "set ROOTPART for kernel upgrades", edits);
}

/* Without this file, Radxa's old generator writes the PARTUUID of the factory image. */
static int pin_radxa_generator(const struct boot_chain *chain, const char *root, struct edits *edits)
{
    if (!system_has(chain, "/usr/local/sbin/update_extlinux.sh") || system_has(chain, "/etc/kernel/cmdline"))
        return 0;
    AUTO_FREE char *line = xformat("root=%s\n", root);
    return system_edit(chain, EDIT_WRITE, "/etc/kernel/cmdline", line, "name the root for kernel upgrades",
                       edits);
}

/* Hardkernel's package has no setting for the root, and an upgrade replaces its template too. */
static int guard_boot_ini(const struct boot_chain *chain, const char *root, struct edits *edits)
{
    if (!system_has(chain, "/usr/share/bootini") || chain_find_file(chain, "/etc/bootshift/boot-ini.conf"))
        return 0;
    const char *why = "keep the root in boot.ini after an upgrade";
    AUTO_FREE char *setting = xformat(strchr(root, ' ') ? "ROOT=\"%s\"\n" : "ROOT=%s\n", root);
    TRY(system_edit(chain, EDIT_WRITE, "/etc/bootshift/boot-ini.conf", setting, why, edits));
    TRY(system_edit(chain, EDIT_WRITE, BOOT_INI_PROGRAM, data_file("keep-boot-ini.sh"), why, edits));
    return system_edit(chain, EDIT_WRITE, "/etc/dpkg/dpkg.cfg.d/bootshift-boot-ini",
                       "post-invoke=" BOOT_INI_PROGRAM " || true\n", why, edits);
}

int upkeep_generators(const struct boot_chain *chain, const struct retarget *to, struct edits *edits)
{
    const char *subvolume =
        chain_root_differs(chain, to->root) ? to->root->volume.subvolume : chain->details->subvolume;
    AUTO_FREE char *name = reference_to(table_find(to->table, chain->root));
    AUTO_FREE char *root = xformat("%s%s%s", name, *subvolume ? " rootflags=subvol=" : "", subvolume);
    TRY(pin_raspi_firmware(chain, root, edits));
    TRY(pin_radxa_generator(chain, root, edits));
    return guard_boot_ini(chain, root, edits);
}
