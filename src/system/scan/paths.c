/* Files of a surveyed system, by the paths that it uses itself once booted. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/disk/keys.h"
#include "bootshift/system/fallback.h"
#include "system/details.h"

#include <stdlib.h>
#include <string.h>

/* A volume follows an absolute link from its own top, which for btrfs lies above the root's subvolume. */
int resolve_on_root(const struct boot_chain *chain, const char *path, char **resolved)
{
    const char *top = chain->details->subvolume;
    struct volume *volume;
    if (!TRY(volumes_get(chain->details->volumes, chain->root, &volume)))
        return 0;
    AUTO_FREE char *current = xstrdup(path);
    for (unsigned tries = 0; tries < INCLUDE_DEPTH_LIMIT; tries++) {
        AUTO_FREE char *inside = xformat("%s%s", top, current);
        free_pointer(&current);
        current = NULL;
        TRY(volume_resolve(volume, inside, &current));
        if (path_lies_in(current, top)) {
            *resolved = xstrdup(current + strlen(top));
            return 1;
        }
    }
    return refuse("%s: too many symbolic links", path);
}

static char *subvolume_of(const struct chain_file *fstab, const struct mention *mention)
{
    AUTO_FREE char *options =
        span_copy(&fstab->text, fstab_entry_at(&fstab->text, mention->span.start).options);
    char *top = subvolume_option(options);
    return top ? top : xstrdup("");
}

int system_locate(const struct boot_chain *chain, const char *path, unsigned *partition, char **path_there)
{
    AUTO_FREE char *resolved = NULL;
    if (!chain->root || !TRY(resolve_on_root(chain, path, &resolved)))
        resolved = xstrdup(path);
    *partition = chain->root;
    *path_there = xformat("%s%s", chain->details->subvolume, resolved);

    const struct chain_file *fstab = chain_fstab(chain);
    const struct shape *shape = chain->details->shape;
    size_t longest = 1;
    for (size_t i = 0; shape && i < shape->branches.count; i++) {
        const struct branch *branch = &shape->branches.items[i];
        if (strlen(branch->directory) <= longest || !path_lies_in(resolved, branch->directory) ||
            !branch->volume.partition)
            continue;
        longest = strlen(branch->directory);
        free(*path_there);
        *path_there = xformat("%s%s", branch->volume.subvolume, resolved[longest] ? resolved + longest : "/");
        *partition = branch->volume.partition;
    }
    if (!fstab)
        return 0;
    FOR_EACH (mention, &fstab->mentions) {
        AUTO_FREE char *mount_point = mention_mount_point(fstab, mention);
        if (strlen(mount_point) <= longest || !path_lies_in(resolved, mount_point))
            continue;
        unsigned number = chain_resolve(chain, fstab, mention);
        struct volume *volume;
        if (!number ||
            (shape && (number == chain->root || !TRY(volumes_get(chain->details->volumes, number, &volume)))))
            continue;
        longest = strlen(mount_point);
        AUTO_FREE char *top = subvolume_of(fstab, mention);
        free(*path_there);
        *path_there = xformat("%s%s", top, resolved[longest] ? resolved + longest : "/");
        *partition = number;
    }
    return 0;
}

bool system_is_mounted_apart(const struct boot_chain *chain, const char *path)
{
    const struct chain_file *fstab = chain_fstab(chain);
    AUTO_FREE char *resolved = NULL;
    if (!fstab || resolve_on_root(chain, path, &resolved) <= 0)
        return false;
    FOR_EACH (mention, &fstab->mentions) {
        AUTO_FREE char *mount_point = mention_mount_point(fstab, mention);
        if (mount_point && strlen(mount_point) > 1 && !streq(mount_point, "/usr") &&
            path_lies_in(resolved, mount_point))
            return true;
    }
    return false;
}

void system_list_records(struct strings *paths)
{
    STRINGS_ADD(paths, MOVED_TO_PATH, ON_TRIAL_PATH, RECORD_PATH, MESSAGE_PATH, ROLE_PATH, GOOD_BOOT_PATH,
                SSH_ONLY_PATH, CARD_KEY_PATH);
    for (unsigned i = 1; i <= RESERVE_FILES; i++)
        strings_format(paths, RESERVE_PATH_FORMAT, i);
}

static int find(const struct boot_chain *chain, const char *path, struct volume **volume, char **path_there)
{
    unsigned partition;
    TRY(system_locate(chain, path, &partition, path_there));
    return partition ? volumes_get(chain->details->volumes, partition, volume) : 0;
}

const char *system_closed_type(const struct boot_chain *chain, const char *path)
{
    unsigned number;
    struct volume *volume;
    AUTO_FREE char *there = NULL;
    if (system_locate(chain, path, &number, &there) < 0 ||
        volumes_get(chain->details->volumes, number, &volume) != 0)
        return NULL;
    const struct partition *partition = table_find(chain->details->table, number);
    return partition && *partition->fs.type ? partition->fs.type : "an unknown filesystem";
}

int system_read(const struct boot_chain *chain, const char *path, size_t limit, struct text *out)
{
    struct volume *volume;
    AUTO_FREE char *there = NULL;
    if (!TRY(find(chain, path, &volume, &there)) || TRY(volume_kind(volume, there)) != FILE_REGULAR)
        return 0;
    return volume_read(volume, there, limit, out);
}

int system_list(const struct boot_chain *chain, const char *path, struct strings *names)
{
    struct volume *volume;
    AUTO_FREE char *there = NULL;
    return TRY(find(chain, path, &volume, &there)) ? volume_list(volume, there, names) : 0;
}

bool system_has(const struct boot_chain *chain, const char *path)
{
    struct volume *volume;
    AUTO_FREE char *there = NULL;
    return find(chain, path, &volume, &there) > 0 && volume_kind(volume, there) > FILE_MISSING;
}

bool system_has_program(const struct boot_chain *chain, const char *name)
{
    for (const char *const *directory = ARGV("/usr/sbin", "/usr/bin", "/sbin", "/bin"); *directory;
         directory++) {
        AUTO_FREE char *path = xformat("%s/%s", *directory, name);
        if (system_has(chain, path))
            return true;
    }
    return false;
}

bool system_has_systemd(const struct boot_chain *chain)
{
    return system_has(chain, "/lib/systemd/systemd") || system_has(chain, "/usr/lib/systemd/systemd");
}

int system_edit(const struct boot_chain *chain, enum edit_kind kind, const char *path, const char *content,
                const char *description, struct edits *edits)
{
    unsigned partition;
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *directory = NULL;
    TRY(system_locate(chain, parent, &partition, &directory));
    AUTO_FREE char *there = xformat("%s/%s", streq(directory, "/") ? "" : directory, path_name(path));
    struct edit *edit = edits_add(edits, kind, partition, there, "%s", description);
    if (content)
        text_add_string(&edit->content, content);
    if (content && starts_with(content, "#!"))
        edit->mode = 0755;
    return 0;
}
