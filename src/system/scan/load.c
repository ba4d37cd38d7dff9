/* Gathering a disk's files into a chain, and finding its boot partition. */
#include "bootshift/base/error.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/filesystem.h"
#include "system/details.h"
#include "system/scan/candidates.h"

#include <stdlib.h>
#include <string.h>

static int scan_partition(struct boot_chain *chain, const struct partition *partition, struct candidates *out)
{
    struct volume *volume;
    if (partition->extended || !TRY(volumes_get(chain->details->volumes, partition->number, &volume)))
        return 0;
    size_t known = out->count;
    TRY(candidates_find(volume, partition, out));
    /* cmdline.txt on a root filesystem is a placeholder: the firmware reads only its own partition. */
    if (out->count == known)
        TRY(chain_add_config_txt(chain, partition->number));
    TRY(chain_add_loader_files(chain, partition->number, ""));
    return chain_add_loader_files(chain, partition->number, "/boot");
}

static bool is_mounted_as_boot(const struct boot_chain *chain, unsigned partition)
{
    FOR_EACH_MENTION (file, mention, chain)
        if (mention_mounts_boot(file, mention) && !file->dormant &&
            chain_guess_partition(chain, file, mention) == partition)
            return true;
    return false;
}

static void choose_boot(struct boot_chain *chain)
{
    int best_score = -1;
    FOR_EACH (file, &chain->details->files) {
        if (file->purpose != PURPOSE_LOADER || file->dormant)
            continue;
        const struct partition *partition = table_find(chain->details->table, file->partition);
        bool is_spare_menu = file->format == FORMAT_BLS || file->format == FORMAT_GRUB;
        const struct mention *root = file_root(file);
        int score = 64 * (root && chain->root && chain_guess_partition(chain, file, root) == chain->root) +
                    32 * (file->partition == chain->details->autoboot) + 16 * (root != NULL) +
                    8 * !is_spare_menu + 4 * is_mounted_as_boot(chain, file->partition) +
                    2 * partition->bootable + (file->partition == chain->root);
        if (score > best_score) {
            chain->boot = file->partition;
            best_score = score;
        }
    }
}

static void entry_free(struct boot_entry *entry)
{
    free(entry->kernel);
    free(entry->initramfs);
    free(entry->missing);
    initramfs_free(&entry->contents);
}

static void drop_other_entries(struct boot_chain *chain)
{
    size_t kept = 0;
    FOR_EACH (entry, &chain->details->entries)
        if (entry->partition == chain->boot)
            chain->details->entries.items[kept++] = *entry;
        else
            entry_free(entry);
    chain->details->entries.count = kept;
}

static int read_marks(struct boot_chain *chain)
{
    chain->details->boots_elsewhere = system_has(chain, ROOT_ONLY_PATH);
    AUTO(text_free) struct text text = {0};
    if (TRY(system_read(chain, MOVED_TO_PATH, BOOT_FILE_LIMIT, &text)))
        chain->details->moved_to = moved_to_parse(&text);
    return 0;
}

static int add_root(struct boot_chain *chain, const struct candidates *candidates)
{
    AUTO_FREE char *boot = xformat("%s/boot", chain->details->subvolume);
    if (*chain->details->subvolume)
        TRY(chain_add_loader_files(chain, chain->root, boot));
    TRY(read_marks(chain));
    TRY(chain_add_system_files(chain));
    /* A second system on the disk gets new IDs too. */
    FOR_EACH (candidate, candidates) {
        AUTO_FREE char *path = xformat("%s/etc/fstab", candidate->top);
        struct chain_file model = {.format = FORMAT_FSTAB,
                                   .purpose = PURPOSE_SYSTEM,
                                   .partition = candidate->partition,
                                   .dormant = true};
        if (candidate->partition != chain->root)
            TRY(chain_add_file(chain, model, path));
    }
    return 0;
}

static bool mounts_boot_from_elsewhere(const struct boot_chain *chain)
{
    const struct chain_file *fstab = chain_fstab(chain);
    if (!fstab)
        return false;
    FOR_EACH (mention, &fstab->mentions) {
        bool is_foreign = reference_parse(&fstab->text, mention).form != FORM_NONE
                              ? !chain_resolve(chain, fstab, mention)
                              : span_starts_with(&fstab->text, mention->span, "/media/mmcboot");
        if (is_foreign && mention_mounts_boot(fstab, mention) && !mention_is_optional(fstab, mention))
            return true;
    }
    return false;
}

int chain_load(struct volumes *volumes, const struct table *table, const struct root_hints *hints,
               struct boot_chain *out)
{
    struct chain_details *details = xalloc(sizeof(*details));
    *details = (struct chain_details){.volumes = volumes, .table = table, .subvolume = xstrdup("")};
    *out = (struct boot_chain){.details = details};
    const struct root_hints known = hints ? *hints : (struct root_hints){0};
    const char *running_name = known.running_name;
    details->shape = known.shape;
    AUTO_FREE char *release = running_name ? sys_read("/proc/sys/kernel/osrelease") : NULL;
    if (release)
        COPY_STRING(details->running_version, release);
    if (running_name)
        strings_add(&details->own_names, running_name);

    AUTO(candidates_free) struct candidates candidates = {0};
    FOR_EACH (partition, table)
        TRY(scan_partition(out, partition, &candidates));
    chain_apply_environments(out);
    details->autoboot = (unsigned)TRY(chain_autoboot_partition(out));
    TRY(chain_choose_root(out, &known, &candidates));
    out->has_system = out->root != 0;
    if (out->has_system)
        TRY(add_root(out, &candidates));
    choose_boot(out);
    drop_other_entries(out);
    TRY(chain_settle_loaders(out));
    TRY(chain_add_initramfs_files(out));
    chain_add_crypttabs(out);
    chain_learn_names(out);
    chain_resolve_mapped_names(out);
    chain_excuse_alternatives(out);

    out->root_flaw = chain_root_flaw(out);
    out->kernel_is_elsewhere = details->boots_elsewhere || mounts_boot_from_elsewhere(out);
    return chain_classify(out, &candidates);
}

const char *chain_subvolume(const struct boot_chain *chain)
{
    return chain->details->subvolume;
}

void chain_free(struct boot_chain *chain)
{
    struct chain_details *details = chain->details;
    *chain = (struct boot_chain){0};
    if (!details)
        return;
    FOR_EACH (file, &details->files) {
        free(file->path);
        free(file->member);
        text_free(&file->text);
        text_free(&file->image);
        mentions_free(&file->mentions);
    }
    FOR_EACH (entry, &details->entries)
        entry_free(entry);
    if (details->own_table)
        volumes_release(&details->volumes);
    strings_free(&details->unsearched);
    strings_free(&details->own_names);
    strings_free(&details->directories);
    free(details->files.items);
    free(details->entries.items);
    free(details->own_table);
    free(details->moved_to);
    free(details->subvolume);
    free(details);
}
