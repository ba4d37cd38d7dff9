/* Whether the partition that a disk's loader names holds a system that could start. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/guards.h"
#include "bootshift/base/run.h"
#include "bootshift/fs/filesystem.h"
#include "system/details.h"

#include <string.h>

#define PROGRAM_HEAD 4096

static bool has_usr_elsewhere(const struct boot_chain *chain)
{
    const struct chain_file *fstab = chain_fstab(chain);
    if (!fstab)
        return false;
    FOR_EACH (mention, &fstab->mentions) {
        AUTO_FREE char *mount_point = mention_mount_point(fstab, mention);
        if (streq(mount_point, "/usr") && !chain_resolve(chain, fstab, mention))
            return true;
    }
    return false;
}

static bool has_named_init(const struct boot_chain *chain)
{
    FOR_EACH (file, &chain->details->files) {
        AUTO(argument_lists_free) struct argument_lists lists = {0};
        file_live_arguments(file, &lists);
        FOR_EACH (list, &lists) {
            AUTO_FREE char *init = arguments_get(&file->text, list->span, "init");
            if (init && *init == '/' && system_has(chain, init))
                return true;
        }
    }
    return false;
}

static bool is_in_unknown_subvolume(const struct boot_chain *chain)
{
    const struct partition *root = table_find(chain->details->table, chain->root);
    return filesystem_kind(root->fs.type)->has_subvolumes && !*chain->details->subvolume &&
           !chain_fstab(chain);
}

static int take_head(void *head, const char *data, size_t size)
{
    text_add(head, data, size);
    return ((struct text *)head)->size < PROGRAM_HEAD ? 0 : refuse("enough");
}

/* A program whose dynamic loader is gone, as with /usr/lib, does not start. The name is near its beginning.
 */
static bool can_run(const struct boot_chain *chain, const char *path)
{
    AUTO(text_free) struct text head = {0};
    AUTO_FREE char *there = NULL;
    struct volume *volume;
    unsigned number;
    if (!system_has(chain, path))
        return false;
    if (system_locate(chain, path, &number, &there) == 0 &&
        volumes_get(chain->details->volumes, number, &volume) > 0)
        volume_scan(volume, there, take_head, &head);
    size_t size = head.size < PROGRAM_HEAD ? head.size : PROGRAM_HEAD;
    const char *loader =
        head.data && starts_with(head.data, "\177ELF") ? memmem(head.data, size, "/lib", 4) : NULL;
    return !loader || !strstr(loader, "/ld-") ||
           (loader > head.data && loader[-1] > ' ' && loader[-1] <= '~') || system_has(chain, loader);
}

static bool is_dead_link(const struct boot_chain *chain, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO(strings_free) struct strings names = {0};
    return system_list(chain, parent, &names) > 0 && strings_contain(&names, path_name(path)) &&
           !can_run(chain, path);
}

/* False where the root cannot be looked into. */
static bool lacks_init(const struct boot_chain *chain)
{
    struct volume *root;
    if (volumes_get(chain->details->volumes, chain->root, &root) <= 0 || is_in_unknown_subvolume(chain) ||
        has_usr_elsewhere(chain) || system_closed_type(chain, "/usr") || has_named_init(chain))
        return false;
    /* What the kernel or an initramfs would try, and the stores of systems that build their root at boot. */
    for (const char *const *path = ARGV("/sbin/init", "/bin/init", "/init", "/bin/sh", "/lib/systemd/systemd",
                                        "/usr/lib/systemd/systemd", "/ostree", "/nix", "/system-data");
         *path; path++)
        /* The kernel falls back to a shell, but a system whose init is a dead link has not started by that.
         */
        if (can_run(chain, *path) && !(streq(*path, "/bin/sh") && is_dead_link(chain, "/sbin/init")))
            return false;
    return true;
}

/* A layout without any init may be one that we do not know. These are the remains of an ordinary one. */
static bool has_lost_init(const struct boot_chain *chain)
{
    if (!lacks_init(chain))
        return false;
    for (const char *const *path = ARGV("/sbin", "/bin", "/lib", "/sbin/init", "/bin/sh"); *path; path++)
        if (is_dead_link(chain, *path))
            return true;
    return system_has(chain, "/etc/systemd/system.conf") || system_has(chain, "/etc/inittab");
}

int chain_require_init(const struct boot_chain *chain, const char *name, guard_set allowed)
{
    if (!has_lost_init(chain))
        return 0;
    return guard(allowed, GUARD_MISSING_INIT,
                 with_remedy(refuse("the root of %s has lost /sbin/init, so the board would not start", name),
                             "Put its system back first."));
}

const char *chain_root_flaw(const struct boot_chain *chain)
{
    const struct partition *root = table_find(chain->details->table, chain->root);
    if (!root || chain_fstab(chain))
        return NULL;
    if (!*root->fs.type)
        return "holds no filesystem";
    return lacks_init(chain) ? "holds no system" : NULL;
}

static void note_own_ways(const struct boot_chain *chain, struct notes *notes)
{
    unsigned upper;
    AUTO_FREE char *script = system_has_systemd(chain) || chain_root_is_a_device_name(chain)
                                 ? NULL
                                 : chain_find_root_reader(chain);
    if (chain_root_is_an_image(chain))
        return;
    if (script)
        note_add(notes, NOTE_WARNING, "system-unchecked",
                 "%s reads root=, and may expect a device's name there.", script);
    else if (chain_upper_layer(chain, &upper))
        note_add(notes, NOTE_WARNING, "system-unchecked",
                 "The root's changes lie in an overlay on partition %u, and how the system finds that is "
                 "unchecked.",
                 upper);
    else if (chain_mounts_by_scripts(chain) && chain->boot && chain->boot != chain->root &&
             system_has(chain, "/etc/init.d"))
        note_add(notes, NOTE_WARNING, "system-unchecked",
                 "/etc/fstab names no partition, and how the system's scripts find them is unchecked.");
}

int chain_note_root(const struct boot_chain *chain, struct notes *notes)
{
    if (chain->has_system)
        note_own_ways(chain, notes);
    if (chain->is_appliance && TRY(chain_finds_its_image(chain)))
        return 0;
    if (chain->is_appliance)
        note_add(
            notes, NOTE_WARNING, "system-unchecked",
            "The loader names no root partition, and how its kernel finds the system is not understood.");
    else if (chain_root_is_an_image(chain))
        note_add(notes, NOTE_WARNING, "system-unchecked",
                 "The root, partition %u, is a read-only image, so what it mounts is unchecked.",
                 chain->root);
    else if (chain->root_flaw)
        note_set_remedy(note_add(notes, NOTE_WARNING, CHAIN_NO_SYSTEM,
                                 "The loader's root, partition %u, %s, so this disk does not boot.",
                                 chain->root, chain->root_flaw),
                        "If it should hold one, run fsck on a copy of it.");
    else if (!chain->has_system)
        note_add(notes, NOTE_INFO, CHAIN_NO_SYSTEM,
                 "The disk holds no Linux system, so there is no boot chain to follow.");
    else if (has_lost_init(chain))
        note_add(notes, NOTE_WARNING, CHAIN_MISSING_INIT,
                 "The root, partition %u, has lost /sbin/init, and has nothing to start in its place.",
                 chain->root);
    else if (lacks_init(chain))
        note_add(notes, NOTE_WARNING, "init-not-found",
                 "No init was found on the root, partition %u. It boots only if its initramfs brings one.",
                 chain->root);
    return 0;
}
