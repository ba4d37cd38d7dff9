/* Getting at the root of an encrypted disk. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/disk/keys.h"
#include "bootshift/system/unlock.h"
#include "system/details.h"

#include <fcntl.h>

int require_unlocked(const struct medium *medium, const struct partition *partition)
{
    if (!partition_is_closed(partition))
        return 0;
    if (partition->luks.obstacle)
        return refuse("partition %u of %s is a LUKS volume that %s", partition->number, medium->path,
                      partition->luks.obstacle);
    return with_remedy(refuse("partition %u of %s is encrypted, and its key is not at hand",
                              partition->number, medium->path),
                       "Run the command on a terminal, or give the passphrase with --key-file FILE.");
}

static int open_quietly(const struct medium *medium, struct table *table)
{
    FOR_EACH (partition, table)
        if (partition_is_closed(partition))
            TRY(partition_unlock(medium, partition, false));
    return 0;
}

/* One that cannot be read is only a key less to try. */
static void offer_key_files(const struct boot_chain *chain)
{
    FOR_EACH_MENTION (file, mention, chain) {
        if (file->format != FORMAT_CRYPTTAB || file->member || !chain_resolve(chain, file, mention))
            continue;
        AUTO_FREE char *path = fstab_path(&file->text, crypttab_entry_around(&file->text, mention->span).key);
        AUTO_FREE char *there = NULL;
        struct volume *volume;
        unsigned number;
        if (*path == '/' && system_locate(chain, path, &number, &there) >= 0 &&
            volumes_get(chain->details->volumes, number, &volume) > 0 && volume_directory(volume) &&
            volume_kind(volume, there) == FILE_REGULAR) {
            AUTO_FREE char *resolved = NULL;
            AUTO_FREE char *real = volume_resolve(volume, there, &resolved) < 0
                                       ? NULL
                                       : xformat("%s%s", volume_directory(volume), resolved);
            if (real)
                keys_offer_file(real, false);
        }
    }
}

/* Returns the number of the locked partition that is to be asked for, or 0. */
static unsigned look_for_root(const struct medium *medium, const struct table *table, unsigned root,
                              bool insists)
{
    AUTO(volumes_release) struct volumes *files = volumes_open(medium, table, false);
    AUTO(chain_free) struct boot_chain chain = {0};
    /* What is wrong with the disk is for the caller's own survey to say. */
    bool is_loaded = chain_load(files, table, &(struct root_hints){.root = root}, &chain) >= 0;
    if (is_loaded && chain.has_system) {
        offer_key_files(&chain);
        return partition_is_closed(table_find(table, chain.root)) ? chain.root : 0;
    }
    FOR_EACH (partition, table)
        if (is_loaded && (chain.boot || insists) && partition_is_locked(partition))
            return partition->number;
    return 0;
}

int system_unlock(const struct medium *medium, struct table *table, unsigned root, bool insists)
{
    bool has_luks = false;
    FOR_EACH (partition, table)
        has_luks |= *partition->luks.uuid != '\0';
    if (!has_luks)
        return 0;
    TRY(open_quietly(medium, table));
    for (unsigned number; (number = look_for_root(medium, table, root, insists));) {
        struct partition *partition = &table->items[table_find(table, number) - table->items];
        TRY(partition_unlock(medium, partition, true));
        if (!partition->luks.is_open)
            break;
    }
    return open_quietly(medium, table);
}

int system_write_key(const struct boot_chain *chain, const char *path, const struct secret *key)
{
    AUTO_FREE char *there = NULL;
    struct volume *volume;
    unsigned number;
    TRY(system_locate(chain, path, &number, &there));
    if (number != chain->root || !TRY(volumes_get(chain->details->volumes, number, &volume)))
        return fail("%s is not on the root filesystem", path);

    /* volume_write() reads a file back into ordinary memory, so the key goes in afterwards. */
    AUTO(name_close) struct held_name name = {0};
    AUTO_FREE char *resolved = NULL;
    TRY(volume_remove(volume, there));
    TRY(volume_write(volume, there, "", 0, 0600));
    TRY(volume_resolve(volume, there, &resolved));
    TRY(name_find_beneath(volume_directory(volume), resolved, &name));
    AUTO_CLOSE int fd = name_open(&name, O_WRONLY);
    if (fd < 0)
        return fail_errno("cannot open %s", path);
    TRY(write_exactly(fd, key->data, key->size, 0, path));
    return close_written(&fd, path);
}
