/* Systems that start from a read-only image and keep their data apart, and systems with two slots. */
#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/system/tuning.h"
#include "system/details.h"
#include "system/scan/candidates.h"

#include <string.h>

static bool is_image_type(const struct partition *partition)
{
    return filesystem_kind(partition->fs.type)->is_sealed_image;
}

bool chain_root_is_an_image(const struct boot_chain *chain)
{
    const struct partition *root = table_find(chain->details->table, chain->root);
    return root && is_image_type(root);
}

unsigned chain_partition_in_role(const struct boot_chain *chain, enum role role)
{
    FOR_EACH_MENTION (file, mention, chain)
        if (file->purpose == PURPOSE_LOADER && mention->role == role && mention_is_live(file, mention) &&
            reference_parse(&file->text, mention).form != FORM_NONE &&
            chain_guess_partition(chain, file, mention))
            return chain_guess_partition(chain, file, mention);
    return 0;
}

static bool names_an_image(const struct boot_chain *chain)
{
    FOR_EACH_MENTION (file, mention, chain)
        if (file->purpose == PURPOSE_LOADER && mention->role == ROLE_IMAGE &&
            mention_is_live(file, mention) && reference_parse(&file->text, mention).form != FORM_NONE)
            return true;
    return false;
}

static bool has_second_slot(const struct boot_chain *chain, const struct candidates *candidates)
{
    const struct partition *root = table_find(chain->details->table, chain->root);
    FOR_EACH (candidate, candidates)
        if (candidate->partition != chain->root && candidate->has_usr && candidate->has_fstab)
            return true;
    FOR_EACH (partition, chain->details->table)
        if (root && partition != root && partition->size == root->size &&
            partition->number + 1 >= root->number && partition->number <= root->number + 1 &&
            (!*partition->fs.type || streq(partition->fs.type, root->fs.type)))
            return partition != &chain->details->table->items[chain->details->table->count - 1];
    return false;
}

static unsigned last_data_partition(const struct boot_chain *chain, const struct candidates *candidates)
{
    const struct partition *last = NULL;
    struct volume *volume;
    FOR_EACH (partition, chain->details->table)
        if (!partition->extended && (!last || partition->start > last->start))
            last = partition;
    if (!last || last->number == chain->boot || last->number == chain->root ||
        volumes_get(chain->details->volumes, last->number, &volume) <= 0)
        return 0;
    FOR_EACH (candidate, candidates)
        if (candidate->partition == last->number && candidate->has_usr)
            return 0;
    return last->number;
}

int chain_classify(struct boot_chain *chain, const struct candidates *candidates)
{
    chain->is_appliance =
        !chain->has_system && chain->boot &&
        (names_an_image(chain) || (!chain_loader_names_root(chain) && TRY(chain_has_a_kernel(chain))));
    if (!chain->is_appliance && !chain_root_is_an_image(chain) &&
        !(chain->has_system && has_second_slot(chain, candidates)))
        return 0;
    chain->data = chain_partition_in_role(chain, ROLE_DATA);
    if (!table_find(chain->details->table, chain->data))
        chain->data = last_data_partition(chain, candidates);
    return 0;
}

int chain_finds_its_image(const struct boot_chain *chain)
{
    FOR_EACH_MENTION (file, mention, chain) {
        struct volume *volume;
        if (mention->role != ROLE_IMAGE || !mention_is_live(file, mention) ||
            !TRY(volumes_get(chain->details->volumes, chain_resolve(chain, file, mention), &volume)))
            continue;
        for (const char *const *path =
                 ARGV("/SYSTEM", "/boot/batocera", "/boot/batocera.update", "/volumio_current.sqsh");
             *path; path++)
            if (TRY(volume_kind(volume, *path)) == FILE_REGULAR)
                return 1;
    }
    return 0;
}

int chain_is_known_appliance(const struct boot_chain *chain)
{
    if (chain->is_appliance)
        return chain_finds_its_image(chain);
    /* OpenWrt finds all else from the root that the loader names. */
    AUTO_FREE char *type = chain_argument(chain, "rootfstype");
    return chain_root_is_an_image(chain) && type && strstr(type, "squashfs") &&
           chain_loader_names_root(chain);
}

char *chain_fixed_ids_reason(const struct boot_chain *chain)
{
    size_t images = 0;
    if (!chain->details)
        return NULL;
    FOR_EACH (partition, chain->details->table) {
        if (starts_with(partition->name, "hassos-") || starts_with(partition->fs.label, "hassos-"))
            return xstrdup("Home Assistant OS has its partitions' IDs and labels built into its updater "
                           "(/etc/rauc/system.conf) and its system image");
        images += is_image_type(partition);
    }
    FOR_EACH (file, &chain->details->files) {
        const char *text = file->purpose == PURPOSE_LOADER ? text_string(&file->text) : "";
        if (strstr(text, "init=/nix/store/") || strstr(text, "system=/gnu/store/"))
            return xformat("%s starts a system from a store, which has the disk's labels or IDs built in",
                           file->path);
        if (chain_root_is_an_image(chain) && (strstr(text, "rauc.slot=") || strstr(text, "mender_")))
            return xformat("%s starts one of two slots, whose updater lies inside a read-only image",
                           file->path);
    }
    AUTO_FREE char *script = chain_mounts_by_scripts(chain) && chain_root_is_a_device_name(chain)
                                 ? chain_find_root_reader(chain)
                                 : NULL;
    if (script)
        return xformat("%s finds the disk by the device's name in root=, and could not read an ID there",
                       script);
    return images > 1 && chain_root_is_an_image(chain)
               ? xformat("the root, partition %u, is a read-only image that mounts further ones in a way "
                         "that cannot be read",
                         chain->root)
               : NULL;
}
