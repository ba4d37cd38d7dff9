#include "bootshift/migration/system_disk.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/copy/baseline.h"
#include "bootshift/disk/attached.h"
#include "bootshift/disk/claim.h"
#include "bootshift/disk/share.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/fs/mount.h"
#include "bootshift/fs/packed_view.h"
#include "bootshift/system/unlock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static int open_with(int (*opener)(const char *, struct medium *), const char *name, struct system_disk *out)
{
    out->own_medium = xalloc(sizeof(*out->own_medium));
    *out->own_medium = MEDIUM_CLOSED;
    out->table = out->own_table = xalloc(sizeof(*out->own_table));
    TRY(opener(name, out->own_medium));
    out->medium = out->own_medium;
    return share_enter(out->own_medium, out->own_table);
}

int system_disk_open(const char *name, struct system_disk *out)
{
    return open_with(medium_open, name, out);
}

int system_disk_open_any(const char *name, struct system_disk *out)
{
    return open_with(is_packed_name(name) ? packed_open : medium_open, name, out);
}

int system_disk_browse(const char *name, struct system_disk *out)
{
    return open_with(is_packed_name(name) ? packed_browse : medium_open, name, out);
}

int system_disk_find(const struct recorded_disk *wanted, struct system_disk *out)
{
    AUTO(strings_free) struct strings candidates = {0};
    AUTO(drives_free) struct drives drives = {0};
    struct mounted_from root;
    if (drive_of_mount("/", &root) > 0)
        strings_add(&candidates, root.disk);
    if (wanted->path[0] == '/')
        strings_add(&candidates, wanted->path);
    drives_list(&drives);
    FOR_EACH (drive, &drives)
        strings_add(&candidates, drive->name);
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    FOR_EACH (candidate, &candidates) {
        AUTO_FREE char *node = sys_device(*candidate);
        if (attached_table(*candidate, table) && table_is(table, wanted)) {
            TRY(system_disk_open(node, out));
            share_recall(out->own_table, wanted->root, wanted->root_uuid);
            if (out->table->kept_count && !out->medium->fence.is_up)
                share_fence(out->own_medium, out->table);
            system_disk_take_root(out, wanted);
            return 1;
        }
    }
    return 0;
}

void system_disk_take_root(struct system_disk *disk, const struct recorded_disk *recorded)
{
    disk->root = recorded->root;
    FOR_EACH (partition, disk->table)
        if (!disk->root && *recorded->root_uuid && streq(partition->fs.uuid, recorded->root_uuid))
            disk->root = partition->number;
    disk->knows_subvolume = recorded->knows_subvolume;
    COPY_STRING(disk->subvolume, recorded->subvolume);
}

void system_disk_describe(const struct system_disk *disk, struct recorded_disk *out)
{
    AUTO_FREE char *path = realpath(disk->medium->path, NULL);
    out->root = disk->root ? disk->root : disk->chain.root;
    const struct partition *root = table_find(disk->table, out->root);
    COPY_STRING(out->id, disk->table->id);
    COPY_STRING(out->root_uuid, root ? root->fs.uuid : "");
    COPY_STRING(out->root_partuuid, root ? root->partuuid : "");
    COPY_STRING(out->root_luks_uuid, root ? root->luks.uuid : "");
    out->needs_card_key = root && root->luks.unlock == UNLOCK_CARD;
    out->knows_subvolume = disk->chain.has_system;
    COPY_STRING(out->subvolume, disk->chain.has_system ? chain_subvolume(&disk->chain) : "");
    COPY_STRING(out->path, path ? path : disk->medium->path);
    COPY_STRING(out->model, disk->medium->drive.model);
    out->bus = disk->medium->drive.bus;
}

static int find_appliance(struct system_disk *disk)
{
    /* With its boot files hidden, a drive is known only by its record. */
    FOR_EACH (partition, disk->table) {
        struct volume *volume;
        if ((partition->number == disk->chain.boot ||
             filesystem_kind(partition->fs.type)->holds_plain_files) &&
            TRY(volumes_get(disk->volumes, partition->number, &volume)) &&
            TRY(volume_kind(volume, APPLIANCE_RECORD_PATH)) == FILE_REGULAR) {
            disk->appliance_partition = partition->number;
            return 0;
        }
    }
    if (disk->chain.boot && TRY(chain_is_known_appliance(&disk->chain)))
        disk->appliance_partition = disk->chain.boot;
    return 0;
}

int system_disk_reload(struct system_disk *disk)
{
    const struct medium *medium = disk->medium;
    const struct root_hints hints = {
        .running_name = !medium->is_image && drive_holds_root(medium->drive.name) ? medium->drive.name : NULL,
        .root = disk->root,
        .subvolume = disk->knows_subvolume ? disk->subvolume : NULL};
    struct volume *root;
    chain_free(&disk->chain);
    disk->appliance_partition = 0;
    TRY(with_context(chain_load(disk->volumes, disk->table, &hints, &disk->chain), "%s", medium->path));
    /* No record is kept in an empty root, or in one of a kind that bootshift does not open. */
    if (disk->chain.has_system)
        disk->chain.has_system =
            !disk->chain.root_flaw && TRY(volumes_get(disk->volumes, disk->chain.root, &root));
    return disk->chain.has_system ? 0 : find_appliance(disk);
}

bool system_disk_can_start(const struct system_disk *disk)
{
    return disk->chain.has_system || disk->appliance_partition;
}

int system_disk_unload(struct system_disk *disk)
{
    int noted = disk->is_writable && disk->volumes
                    ? baseline_note_edits(&(struct open_disk){disk->medium, disk->table, disk->volumes})
                    : 0;
    int repaid = room_give_back(&disk->loans);
    chain_free(&disk->chain);
    disk->appliance_partition = 0;
    if (disk->borrows_volumes)
        disk->volumes = NULL;
    disk->is_writable = disk->borrows_volumes = false;
    TRY(volumes_close(&disk->volumes));
    return noted < 0 ? noted : repaid;
}

int system_disk_load(struct system_disk *disk, bool writable)
{
    if (writable)
        TRY(claim_share(disk->medium, true));
    TRY(system_disk_unload(disk));
    if (disk->own_table && !disk->has_sought_keys) {
        disk->has_sought_keys = true;
        TRY(system_unlock(disk->medium, disk->own_table, disk->root, false));
    }
    TRY(require_unlocked(disk->medium, table_find(disk->table, disk->root)));
    disk->volumes = writable ? volumes_open(disk->medium, disk->table, true)
                             : volumes_open_replayed(disk->medium, disk->table);
    int status = system_disk_reload(disk);
    /* A kernel may be unable to show a journal, and the record is wanted all the same. */
    disk->hides_journal = status == ERROR_FAILED && !writable && system_disk_awaits_replay(disk);
    if (disk->hides_journal) {
        TRY(system_disk_unload(disk));
        disk->volumes = volumes_open(disk->medium, disk->table, false);
        status = system_disk_reload(disk);
    }
    TRY(status);
    disk->is_writable = writable;
    return writable ? room_make(&disk->chain, &disk->loans) : 0;
}

int system_disk_close(struct system_disk *disk)
{
    int status = system_disk_unload(disk);
    if (disk->own_medium)
        medium_close(disk->own_medium);
    free(disk->own_medium);
    free(disk->own_table);
    *disk = (struct system_disk){0};
    return status;
}

void system_disk_release(struct system_disk *disk)
{
    struct error earlier = *error_last();
    system_disk_close(disk);
    *error_last() = earlier;
}

bool system_disk_awaits_replay(const struct system_disk *disk)
{
    const struct partition *root = table_find(disk->table, disk->root ? disk->root : disk->chain.root);
    const struct filesystem *filesystem = root ? filesystem_find(root->fs.type) : NULL;
    AUTO(users_free) struct users mounted = {0};
    if (!filesystem || disk->is_writable || partition_mount_find(disk->medium, root, &mounted) != 0)
        return false;
    struct region region = region_of(disk->medium, root);
    struct fs_reader reader = region_reader(&region);
    struct fs_facts facts;
    if (filesystem->needs_replay)
        return filesystem->needs_replay(&region) > 0;
    return filesystem->survey && filesystem->survey(&reader, false, &facts) >= 0 && facts.unclean;
}

struct volume *system_disk_boot(const struct system_disk *disk)
{
    struct volume *volume;
    return disk->volumes && volumes_get(disk->volumes, disk->chain.boot, &volume) > 0 ? volume : NULL;
}

int system_disk_change(const struct system_disk *disk, enum edit_kind kind, const char *path,
                       const char *content)
{
    AUTO(edits_free) struct edits edits = {0};
    if (kind == EDIT_WRITE && system_disk_holds(disk, path, content))
        return 0;
    TRY(system_edit(&disk->chain, kind, path, content, "", &edits));
    return edits_apply(&edits, disk->volumes);
}

bool system_disk_holds(const struct system_disk *disk, const char *path, const char *content)
{
    AUTO(text_free) struct text found = {0};
    return system_read(&disk->chain, path, strlen(content), &found) > 0 &&
           streq(text_string(&found), content);
}

static int appliance_read_record(const struct system_disk *disk, struct text *out)
{
    struct volume *volume;
    if (!TRY(volumes_get(disk->volumes, disk->appliance_partition, &volume)))
        return fail("cannot open the boot partition of %s", disk->medium->path);
    return volume_read(volume, APPLIANCE_RECORD_PATH, RECORD_SIZE_LIMIT, out);
}

int system_disk_read_record(const struct system_disk *disk, struct record *out)
{
    AUTO(text_free) struct text text = {0};
    const char *path = disk->appliance_partition ? APPLIANCE_RECORD_PATH : RECORD_PATH;
    int found = disk->appliance_partition ? appliance_read_record(disk, &text)
                : disk->chain.has_system  ? system_read(&disk->chain, path, RECORD_SIZE_LIMIT, &text)
                                          : 0;
    if (found == 0 || found == ERROR_NO_PROGRAM)
        return found;
    if (found < 0 || with_context(record_parse(&text, out), "%s on %s", path, disk->medium->path) < 0)
        return ERROR_BAD_RECORD;
    return 1;
}

int system_disk_real_path(const struct system_disk *disk, const char *path, char **real)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *inside = NULL;
    struct volume *volume;
    unsigned partition;
    TRY(system_locate(&disk->chain, parent, &partition, &inside));
    if (!TRY(volumes_get(disk->volumes, partition, &volume)) || !volume_directory(volume))
        return fail("cannot reach %s on %s", path, disk->medium->path);
    /* system_locate() follows the links of the root filesystem only. */
    AUTO_FREE char *resolved = NULL;
    TRY(volume_resolve(volume, inside, &resolved));
    *real = xformat("%s%s/%s", volume_directory(volume), resolved, path_name(path));
    return 0;
}

int system_disk_remove_tree(const struct system_disk *disk, const char *path)
{
    AUTO_FREE char *real = NULL;
    struct stat found;
    TRY(system_disk_real_path(disk, path, &real));
    if (lstat(real, &found) < 0)
        return 0;
    return run(&(struct run){.argv = ARGV("rm", "-rf", "--one-file-system", real), .uninterruptible = true});
}
