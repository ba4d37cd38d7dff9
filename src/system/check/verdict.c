/* What keeps a disk from starting though its references are right, and the verdict from all that was found.
 */
#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/fs/filesystem.h"
#include "system/details.h"

#include <fnmatch.h>

static bool may_be_a_kernel(const char *name)
{
    for (const char *const *pattern = ARGV("*kernel*", "*linu[xz]*", "*image*", "*.itb", "*.img", "*.efi*",
                                           "efi", "u-boot*", "ostree", "nixos");
         *pattern; pattern++)
        if (fnmatch(*pattern, name, FNM_CASEFOLD) == 0)
            return fnmatch("extlinux*", name, FNM_CASEFOLD) != 0 &&
                   fnmatch("init*", name, FNM_CASEFOLD) != 0 && fnmatch("LICEN*", name, FNM_CASEFOLD) != 0 &&
                   fnmatch("COPYING*", name, FNM_CASEFOLD) != 0;
    return false;
}

static int directory_has_a_kernel(struct volume *volume, const char *directory)
{
    AUTO(strings_free) struct strings names = {0};
    TRY(volume_list(volume, directory, &names));
    FOR_EACH (name, &names) {
        AUTO_FREE char *path = xformat("%s/%s", streq(directory, "/") ? "" : directory, *name);
        if (may_be_a_kernel(*name) && TRY(volume_kind(volume, path)) != FILE_MISSING &&
            volume_is_empty(volume, path) <= 0)
            return 1;
    }
    return 0;
}

int chain_has_a_kernel(const struct boot_chain *chain)
{
    FOR_EACH (entry, &chain->details->entries)
        if (entry->kernel)
            return 1;
    FOR_EACH (partition, chain->details->table) {
        struct volume *volume;
        bool is_root = partition->number == chain->root;
        AUTO_FREE char *boot = xformat("%s/boot", is_root ? chain->details->subvolume : "");
        if (!partition->extended && TRY(volumes_get(chain->details->volumes, partition->number, &volume)) &&
            (TRY(directory_has_a_kernel(volume, boot)) ||
             (!is_root && TRY(directory_has_a_kernel(volume, "/")))))
            return 1;
    }
    return 0;
}

/* A kernel may lie in a partition without a filesystem, or in an image. */
static bool has_closed_partition(const struct boot_chain *chain)
{
    FOR_EACH (partition, chain->details->table) {
        struct volume *volume;
        if (!partition->extended && !filesystem_kind(partition->fs.type)->holds_swap &&
            volumes_get(chain->details->volumes, partition->number, &volume) == 0)
            return true;
    }
    return false;
}

/* Without config.txt, it is not certain which loader reads it. */
static bool has_only_a_command_line(const struct boot_chain *chain)
{
    return chain_find_file(chain, "/cmdline.txt") && !chain_find_file(chain, "/config.txt");
}

static bool is_pi_firmware(const char *name)
{
    for (const char *const *pattern = ARGV("bootcode.bin", "start*.elf", "fixup*.dat", "u*boot*.bin");
         *pattern; pattern++)
        if (fnmatch(*pattern, name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

/* Of every entry: a card has a kernel for each model, and a sound one for another model does not help. */
int chain_find_empty_boot_file(const struct boot_chain *chain, char **path)
{
    AUTO(strings_free) struct strings loaded = {0};
    AUTO(strings_free) struct strings top = {0};
    struct volume *volume;
    if (!chain->boot || !TRY(volumes_get(chain->details->volumes, chain->boot, &volume)))
        return 0;
    FOR_EACH (entry, &chain->details->entries) {
        if (entry->kernel)
            strings_add(&loaded, entry->kernel);
        if (entry->initramfs)
            strings_add(&loaded, entry->initramfs);
    }
    if (chain->boot != chain->root)
        TRY(volume_list(volume, "/", &top));
    FOR_EACH (name, &top)
        if (is_pi_firmware(*name))
            strings_format(&loaded, "/%s", *name);
    /* One that cannot be read is for the filesystem's check to name. */
    FOR_EACH (each, &loaded)
        if (volume_is_empty(volume, *each) > 0) {
            *path = xstrdup(*each);
            return 1;
        }
    return 0;
}

int chain_check_kernel(const struct boot_chain *chain, const char *name, struct notes *notes)
{
    const char *missing = NULL;
    bool any_whole = false;
    FOR_EACH (entry, &chain->details->entries) {
        any_whole |= !entry->missing;
        missing = entry->missing ? entry->missing : missing;
    }
    if (missing && !any_whole) {
        note_add(notes, NOTE_WARNING, CHAIN_MISSING_KERNEL,
                 "%s: the loader's configuration names %s, which is not there.", name, missing);
        return 0;
    }
    if (chain->kernel_is_elsewhere || chain->root_flaw)
        return 0;
    AUTO_FREE char *empty = NULL;
    if (TRY(chain_find_empty_boot_file(chain, &empty))) {
        note_add(notes, NOTE_WARNING, CHAIN_MISSING_KERNEL, "%s: the boot file %s on partition %u is empty.",
                 name, empty, chain->boot);
        return 0;
    }
    if (TRY(chain_has_a_kernel(chain)))
        return chain_check_root_driver(chain, name, notes);
    if (has_closed_partition(chain) || has_only_a_command_line(chain))
        note_add(notes, NOTE_WARNING, "kernel-not-found",
                 "%s: no kernel was found, and where its loader takes one from is not understood.", name);
    else
        note_add(notes, NOTE_WARNING, CHAIN_MISSING_KERNEL, "%s holds no kernel.", name);
    return 0;
}

void chain_check_initramfs(const struct boot_chain *chain, const char *name, struct notes *notes)
{
    FOR_EACH (entry, &chain->details->entries)
        if (entry->initramfs && !entry_initramfs(chain, entry)->is_readable)
            note_add(notes, NOTE_WARNING, "files-unsearched", "%s: %s cannot be unpacked.", name,
                     entry->initramfs);
}

static bool has_code(const struct note *note, const char *const *codes)
{
    for (; *codes; codes++)
        if (streq(note->code, *codes))
            return true;
    return false;
}

enum verdict note_verdict(const struct note *note)
{
    if (note->level == NOTE_FAULT ||
        has_code(note, ARGV(CHAIN_NO_SYSTEM, CHAIN_MISSING_KERNEL, CHAIN_MISSING_INIT, CHAIN_HIDDEN,
                            "missing-root-driver")))
        return VERDICT_WILL_NOT_BOOT;
    return has_code(note, ARGV("root-not-named", "init-not-found", "kernel-not-found", "drivers-unchecked",
                               "system-unchecked", "files-unsearched", "loader-leads-elsewhere",
                               "card-unchecked", "boot-elsewhere", "old-start-file", "keep-ids"))
               ? VERDICT_UNCHECKED
               : VERDICT_SHOULD_BOOT;
}

enum verdict notes_verdict(const struct notes *notes, struct strings *reasons)
{
    enum verdict worst = VERDICT_SHOULD_BOOT;
    FOR_EACH (note, notes)
        if (note_verdict(note) > worst)
            worst = note_verdict(note);
    FOR_EACH (note, notes)
        if (reasons && worst != VERDICT_SHOULD_BOOT && note_verdict(note) == worst)
            strings_add(reasons, note->code);
    return worst;
}

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = {"should-boot", "unchecked", "will-not-boot"};
    return names[verdict];
}
