/* In root-only mode, upgrades put the kernel on the card and its modules on the drive alone. */
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/run.h"
#include "bootshift/base/settings.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/fs/mount.h"
#include "bootshift/migration/rollback.h"
#include "bootshift/system/fallback.h"
#include "bootshift/system/system.h"

/* Reading does not replay a journal, so what was written just before a power cut does not show. */
static bool may_have_more_in_journal(const struct system_disk *disk)
{
    const struct partition *root = table_find(disk->table, disk->chain.root);
    const struct filesystem *filesystem = filesystem_find(root->fs.type);
    AUTO(users_free) struct users mounted = {0};
    struct site site = site_of(disk->medium, root);
    struct fs_reader reader = site_reader(&site);
    struct fs_facts facts;
    if (partition_mount_find(disk->medium, root, &mounted) != 0)
        return false;
    if (filesystem->needs_replay)
        return filesystem->needs_replay(&site) > 0;
    return filesystem->survey && filesystem->survey(&reader, false, &facts) >= 0 && facts.unclean;
}

static int find_versions(struct rollback *rollback, bool is_replayed)
{
    const struct boot_chain *drive = rollback->drive.chain.has_system ? &rollback->drive.chain : NULL;
    AUTO(strings_free) struct strings versions = {0};
    strings_free(&rollback->versions);
    if (rollback->record.mode == BOOT_MODE_ROOT_ONLY && rollback->record.stage != STAGE_ROLLED_BACK)
        TRY(chain_versions_without_modules(&rollback->card.chain, drive, &versions));
    FOR_EACH (version, &versions) {
        /* An upgrade writes this one last. */
        AUTO_FREE char *index = xformat("/lib/modules/%s/modules.dep", *version);
        if (drive &&
            (system_has(drive, index) || (!is_replayed && may_have_more_in_journal(&rollback->drive))))
            strings_add(&rollback->versions, *version);
        else if (record_is_in_force(&rollback->record)) /* otherwise the card starts its own root already */
            TRY(guard(migration_settings->allowed, GUARD_MISSING_MODULES,
                      with_remedy(
                          refuse("the card now starts kernel %s, and its own root has no modules for that",
                                 *version),
                          "%s Without them the board may come up with no network.",
                          drive ? "The drive has no whole set either; if an upgrade was cut short, finish it."
                                : "Attach the drive, from which they can be copied; if it cannot be read, "
                                  "run fsck on it.")));
    }
    return 0;
}

int rollback_check_modules(struct rollback *rollback)
{
    return find_versions(rollback, false);
}

static int real_path(const struct system_disk *disk, const char *path, struct volume **volume, char **inside,
                     char **real)
{
    unsigned partition;
    TRY(system_locate(&disk->chain, path, &partition, inside));
    if (!TRY(volumes_get(disk->volumes, partition, volume)) || !volume_directory(*volume))
        return fail("cannot reach %s on %s", path, disk->medium->path);
    *real = xformat("%s%s", volume_directory(*volume), *inside);
    return 0;
}

/* Under another name first, so that half a directory is never taken for the whole. */
static int copy_version(const struct rollback *rollback, const char *version)
{
    AUTO_FREE char *path = xformat("/lib/modules/%s", version);
    AUTO_FREE char *from = NULL, *to = NULL, *from_inside = NULL, *to_inside = NULL, *final = NULL;
    struct volume *volume;
    unsigned partition;
    progress_step("Copying the modules of kernel %s", version);
    TRY(real_path(&rollback->drive, path, &volume, &from_inside, &from));
    TRY(real_path(&rollback->card, "/lib/.bootshift-modules", &volume, &to_inside, &to));
    TRY(system_locate(&rollback->card.chain, path, &partition, &final));
    TRY(RUN("rm", "-rf", "--one-file-system", to));
    TRY(RUN("cp", "-aT", from, to));
    TRY(RUN("sync", "-f", to));
    return volume_rename(volume, to_inside, final);
}

int rollback_copy_modules(struct rollback *rollback)
{
    TRY(find_versions(rollback, true));
    FOR_EACH (version, &rollback->versions)
        TRY(copy_version(rollback, *version));
    return 0;
}
