#include "system/edit/unlock.h"

#include "bootshift/base/disk_names.h"
#include "bootshift/base/error.h"
#include "bootshift/base/guards.h"
#include "bootshift/base/run.h"
#include "bootshift/disk/keys.h"
#include "bootshift/fs/filesystem.h"

#include <string.h>

#define CARD_KEY_PROGRAM "/usr/local/sbin/bootshift-card-key"
#define DRACUT_MODULE "/usr/lib/dracut/modules.d/91bootshift-unlock"
#define CARD_KEY_DROP_IN "etc/systemd/system/systemd-cryptsetup@.service.d/bootshift.conf"

/* The copy's root, where it is encrypted and the chain's is not. */
static const struct partition *newly_encrypted_root(const struct boot_chain *chain, const struct retarget *to)
{
    const struct partition *root = table_find(to->table, chain->root);
    return root && root->luks.is_open && !chain_root_is_encrypted(chain) ? root : NULL;
}

static bool gets_decrypted(const struct boot_chain *chain, const struct retarget *to)
{
    const struct partition *root = table_find(to->table, chain->root);
    return root && !*root->luks.uuid && chain_root_is_encrypted(chain);
}

static const struct initramfs_flavour *flavour_of(const struct boot_chain *chain)
{
    FOR_EACH (entry, &chain->details->entries)
        if (!entry->missing)
            return initramfs_flavour(entry_initramfs(chain, entry));
    return NULL;
}

static int check_entry(const struct boot_chain *chain, const struct retarget *to, struct boot_entry *entry,
                       struct notes *notes)
{
    const struct initramfs *initramfs = entry_initramfs(chain, entry);
    const struct initramfs_flavour *flavour = initramfs_flavour(initramfs);
    if (!entry->initramfs)
        return with_remedy(
            refuse("an encrypted root needs an initramfs, and the loader is not seen to load one"),
            "Install initramfs-tools and cryptsetup-initramfs, and have the loader load the initramfs "
            "(on Raspberry Pi OS: auto_initramfs=1 in config.txt).");
    if (!flavour || !flavour->crypttab)
        return refuse("bootshift encrypts systems that use initramfs-tools or dracut, and %s was made by %s",
                      entry->initramfs, flavour ? flavour->name : "something else");
    if (!initramfs_find_original(initramfs, flavour->unlocker) || !chain_has_cryptsetup(chain))
        return with_remedy(refuse("the system's initramfs, %s, cannot unlock a disk", entry->initramfs),
                           "On that system, run: %s", flavour->unlocker_remedy);
    if (newly_encrypted_root(chain, to)->luks.unlock != UNLOCK_SSH)
        return 0;
    if (flavour->unlocks_with_systemd)
        return with_remedy(
            refuse("--unlock ssh needs initramfs-tools, and this system uses %s", flavour->name),
            "Use --unlock card or --unlock console.");
    return ssh_check(chain, to, initramfs, notes);
}

static int check_kernel_is_readable(const struct boot_chain *chain, const struct retarget *to,
                                    struct notes *notes)
{
    if (to->root_only || chain->boot != chain->root)
        return 0;
    int status =
        refuse("the kernel lies in the root filesystem, where no loader can read it once that is encrypted");
    if (!chain_root_is_encrypted(chain))
        return with_remedy(
            status,
            reword_boot("Keep the kernel on the card: sudo bootshift migrate --mode root-only --encrypt"));
    TRY(guard(to->allowed, GUARD_ROOT_ONLY_SOURCE,
              with_remedy(status, "For a backup, add --keep-ids: that copy can take the source's place.")));
    note_add(notes, NOTE_WARNING, "boot-elsewhere",
             "No loader can read the copy's kernel, so it does not boot alone.");
    return 0;
}

int unlock_check(const struct boot_chain *chain, const struct retarget *to, bool for_card,
                 struct notes *notes)
{
    const struct partition *root = table_find(to->table, chain->root);
    if (!root || !root->luks.is_open)
        return 0;
    if (!for_card)
        TRY(check_kernel_is_readable(chain, to, notes));
    if (chain_root_is_encrypted(chain)) {
        if (for_card && !chain_unlocks_by_table(chain))
            return with_remedy(
                refuse(reword_boot("the card cannot be pointed at the drive, since its root is unlocked by "
                                   "kernel arguments or a token, and not by its initramfs's crypttab")),
                "Use --mode full, or make a copy with 'bootshift clone'.");
        if (chain->kernel_is_elsewhere || chain->boot == chain->root || chain_unlocks_root(chain))
            return 0;
        return with_remedy(
            refuse("no initramfs or kernel argument names the encrypted root by an ID, so the copy "
                   "might unlock the source instead"),
            "Name it as UUID=%s in /etc/crypttab and on the kernel's command line, and make the "
            "initramfs anew.",
            table_find(chain->details->table, chain->root)->luks.uuid);
    }

    if (!chain_loader_names_root(chain))
        return with_remedy(
            refuse("no boot file names the root, so none can be pointed into an encrypted one"),
            "Put root=PARTUUID=%s into the kernel's command line.",
            table_find(chain->details->table, chain->root)->partuuid);
    struct boot_entry unknown = {0};
    bool has_entry = false;
    FOR_EACH (entry, &chain->details->entries)
        if (!entry->missing) {
            TRY(check_entry(chain, to, entry, notes));
            has_entry = true;
        }
    return has_entry ? 0 : check_entry(chain, to, &unknown, notes);
}

static bool has_line_for(const struct text *text, const struct partition *partition)
{
    return strstr(text_string(text), partition->luks.uuid) || strstr(text_string(text), partition->partuuid);
}

static bool add_root_line(const struct boot_chain *chain, const struct partition *root, struct text *text)
{
    const struct initramfs_flavour *flavour = flavour_of(chain);
    if (!flavour || has_line_for(text, root))
        return false;
    /* Without tries=0, three slips of the finger would leave a headless board at a shell. */
    AUTO_FREE char *line =
        xformat("crypt_%.8s UUID=%s none luks,discard,tries=0,%s", root->luks.uuid, root->luks.uuid,
                flavour->unlocks_with_systemd      ? "x-initrd.attach"
                : root->luks.unlock == UNLOCK_CARD ? "initramfs,keyscript=" CARD_KEY_PROGRAM
                                                   : "initramfs");
    text_add_line(text, line);
    return true;
}

static bool remove_data_line(struct text *text)
{
    struct span line;
    for (size_t position = 0; next_line(text, &position, &line);)
        if (memmem(text_string(text) + line.start, line.length, DATA_KEY_PATH, strlen(DATA_KEY_PATH))) {
            text_remove_line(text, line);
            return true;
        }
    return false;
}

bool unlock_complete_table(const struct boot_chain *chain, const struct retarget *to,
                           const struct chain_file *file, struct text *text)
{
    const struct partition *root = newly_encrypted_root(chain, to);
    if (!root)
        return gets_decrypted(chain, to) && remove_data_line(text);
    bool has_changed = add_root_line(chain, root, text);
    FOR_EACH (data, to->table) {
        if (!data->luks.is_open || table_find(chain->details->table, data->number) ||
            (file && file->member) || has_line_for(text, data))
            continue;
        AUTO_FREE char *line = xformat("crypt_%.8s UUID=%s " DATA_KEY_PATH " luks,discard,nofail",
                                       data->luks.uuid, data->luks.uuid);
        text_add_line(text, line);
        has_changed = true;
    }
    return has_changed;
}

/* The key lies on the root of the chain's own disk. */
static int write_card_key_program(const struct boot_chain *chain, const struct retarget *to, struct text *out)
{
    const struct partition *card = table_find(chain->details->table, chain->root);
    const char *subvolume = source_root_subvolume(chain, to);
    if (strpbrk(subvolume, "'\n"))
        return refuse("the name of the root's subvolume has a quote in it");
    text_format(out, "#!/bin/sh\ncard=PARTUUID=%s\ntype=%s\noptions=ro%s\npath='%s" CARD_KEY_PATH "'\n%s",
                card->partuuid, card->fs.type,
                filesystem_kind(card->fs.type)->has_subvolumes ? ",subvolid=5" : "", subvolume,
                data_file("card-key.sh"));
    return 0;
}

int unlock_add_table(const struct boot_chain *chain, const struct retarget *to,
                     const struct chain_file *table, const struct text *text, struct text *archive)
{
    const struct partition *root = newly_encrypted_root(chain, to);
    const struct initramfs *initramfs = NULL;
    AUTO(text_free) struct text program = {0};
    FOR_EACH (entry, &chain->details->entries)
        if (streq(entry->initramfs, table->path))
            initramfs = &entry->contents;
    archive_add_file(archive, initramfs, table->member, 0644, text_string(text));
    if (!root)
        return 0;
    if (root->luks.unlock == UNLOCK_SSH)
        return ssh_add_members(chain, initramfs, archive);
    if (root->luks.unlock != UNLOCK_CARD)
        return 0;
    TRY(write_card_key_program(chain, to, &program));
    archive_add_file(archive, initramfs, &CARD_KEY_PROGRAM[1], 0755, program.data);
    if (initramfs_flavour(initramfs)->unlocks_with_systemd)
        archive_add_file(archive, initramfs, CARD_KEY_DROP_IN, 0644, data_file("card-key.conf"));
    return 0;
}

static int remove_settings(const struct boot_chain *chain, struct edits *edits)
{
    for (const char *const *path = ARGV(CARD_KEY_PROGRAM, DRACUT_MODULE "/module-setup.sh",
                                        DRACUT_MODULE "/card-key.conf", DRACUT_MODULE);
         *path; path++)
        if (system_has(chain, *path))
            TRY(system_edit(chain, EDIT_REMOVE, *path, NULL, "there is nothing to unlock", edits));
    return 0;
}

int unlock_keep_up(const struct boot_chain *chain, const struct retarget *to, struct edits *edits)
{
    const char *why = "unlock the root after kernel upgrades too";
    const struct partition *root = newly_encrypted_root(chain, to);
    AUTO(text_free) struct text text = {0};
    if (!root)
        return gets_decrypted(chain, to) ? remove_settings(chain, edits) : 0;
    if (!system_has(chain, "/etc/crypttab") && unlock_complete_table(chain, to, NULL, &text))
        TRY(system_edit(chain, EDIT_WRITE, "/etc/crypttab", text.data, why, edits));
    if (flavour_of(chain)->unlocks_with_systemd)
        TRY(system_edit(chain, EDIT_WRITE, DRACUT_MODULE "/module-setup.sh", data_file("dracut-unlock.sh"),
                        why, edits));
    if (root->luks.unlock == UNLOCK_SSH)
        return ssh_keep_up(chain, edits);
    if (root->luks.unlock != UNLOCK_CARD)
        return 0;

    text_free(&text);
    TRY(write_card_key_program(chain, to, &text));
    TRY(system_edit(chain, EDIT_WRITE, CARD_KEY_PROGRAM, text.data,
                    reword_boot("fetch the key from the card"), edits));
    if (!flavour_of(chain)->unlocks_with_systemd)
        return 0;
    return system_edit(chain, EDIT_WRITE, DRACUT_MODULE "/card-key.conf", data_file("card-key.conf"), why,
                       edits);
}
