/* The branches of a surveyed system, and which of its directories and partitions could be laid out otherwise.
 */
#include "bootshift/system/shape.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/copy/parts.h"
#include "bootshift/fs/filesystem.h"
#include "system/details.h"

#include <string.h>

/* Without one of these a system stops before it has mounted anything, or cannot be reached. */
#define VITAL_DIRECTORIES "/bin", "/boot", "/dev", "/etc", "/lib", "/proc", "/run", "/sbin", "/sys", "/usr"

static const struct mention *mount_at(const struct boot_chain *chain, const char *directory)
{
    const struct chain_file *fstab = chain_fstab(chain);
    const struct mention *last = NULL;
    for (size_t i = 0; fstab && i < fstab->mentions.count; i++) {
        AUTO_FREE char *mount_point = mention_mount_point(fstab, &fstab->mentions.items[i]);
        last = streq(mount_point, directory) ? &fstab->mentions.items[i] : last;
    }
    return last;
}

static char *options_of(const struct chain_file *fstab, const struct mention *mention)
{
    return mention ? span_copy(&fstab->text, fstab_entry_at(&fstab->text, mention->span.start).options)
                   : xstrdup("");
}

static void add_branch(const struct boot_chain *chain, const struct mention *mention, const char *directory,
                       unsigned number, const char *subvolume, struct shape *out)
{
    AUTO_FREE char *options = options_of(chain_fstab(chain), mention);
    struct branch *branch =
        shape_set(out, directory, volume_name_of(table_find(chain->details->table, number)));
    COPY_STRING(branch->volume.subvolume, subvolume);
    COPY_STRING(branch->options, options);
}

/* The same files at a second place are not a second branch: two copies would undo each other. */
static bool has_branch_of(const struct shape *shape, unsigned number, const char *subvolume)
{
    FOR_EACH (branch, &shape->branches)
        if (number && branch->volume.partition == number && streq(branch->volume.subvolume, subvolume))
            return true;
    return false;
}

static void add_mount(const struct boot_chain *chain, const struct mention *mention,
                      const struct shape *known, struct shape *out)
{
    const struct chain_file *fstab = chain_fstab(chain);
    AUTO_FREE char *directory = mention_mount_point(fstab, mention);
    AUTO_FREE char *options = options_of(fstab, mention);
    AUTO_FREE char *named = subvolume_option(options);
    const char *subvolume = named ? named : "";
    unsigned number = chain_resolve(chain, fstab, mention);
    const struct branch *earlier = shape_find(known, directory);
    if (mention->role == ROLE_ROOT || *directory != '/' || out->branches.count == BRANCH_LIMIT ||
        has_branch_of(out, number, subvolume))
        return;
    if (shape_branch_on(known, number) ||
        (number == chain->root && *subvolume && !ends_with(directory, SNAPSHOTS_NAME)))
        add_branch(chain, mention, directory, number, subvolume, out);
    else if (!number && earlier && !*earlier->volume.subvolume)
        shape_set(out, directory, (struct volume_name){0});
}

void chain_describe_shape(const struct boot_chain *chain, struct shape *shape)
{
    if (!chain->has_system)
        return;
    const struct chain_file *fstab = chain_fstab(chain);
    struct shape now = {.left_off = shape->left_off};
    add_branch(chain, mount_at(chain, "/"), "/", chain->root, chain->details->subvolume, &now);
    for (size_t i = 0; fstab && i < fstab->mentions.count; i++)
        add_mount(chain, &fstab->mentions.items[i], shape, &now);
    free_pointer(&shape->branches.items);
    *shape = now;
}

const char *chain_needs_partition(const struct boot_chain *chain, unsigned partition)
{
    if (partition == chain->root)
        return "is the root";
    if (partition == chain->boot)
        return "holds the boot files";
    if (!chain->details)
        return NULL;
    if (partition == chain_partition_in_role(chain, ROLE_IMAGE) ||
        partition == chain_partition_in_role(chain, ROLE_DATA))
        return "the loader names";
    AUTO_FREE char *mount_point = chain_mount_point_of(chain, partition);
    for (const char *const *vital = ARGV(VITAL_DIRECTORIES, BOOT_MOUNT_POINTS, "/var", "/var/lib"); *vital;
         vital++)
        if (streq(mount_point, *vital))
            return "holds a part of the system";
    return NULL;
}

unsigned chain_written_partition(const struct boot_chain *chain)
{
    unsigned overlay = 0;
    if (!chain->has_system || chain_upper_layer(chain, &overlay))
        return overlay;
    const struct chain_file *fstab = chain_fstab(chain);
    const struct partition *largest = NULL;
    bool is_read_only = false;
    for (size_t i = 0; fstab && i < fstab->mentions.count; i++) {
        const struct mention *mention = &fstab->mentions.items[i];
        const struct partition *partition =
            table_find(chain->details->table, chain_resolve(chain, fstab, mention));
        AUTO_FREE char *options =
            span_copy(&fstab->text, fstab_entry_at(&fstab->text, mention->span.start).options);
        AUTO_FREE char *flag = option_find(options, "ro");
        is_read_only |= mention->role == ROLE_ROOT && flag;
        if (partition && partition->number != chain->root && !mention_mounts_boot(fstab, mention) &&
            filesystem_kind(partition->fs.type)->holds_tree && (!largest || partition->size > largest->size))
            largest = partition;
    }
    return is_read_only && largest ? largest->number : 0;
}

/* Returns an enum file_kind. A link there, or on the way, is FILE_OTHER. */
static int kind_on_root(const struct boot_chain *chain, const char *directory, bool *is_on_root)
{
    AUTO_FREE char *there = NULL;
    AUTO_FREE char *real = NULL;
    struct volume *volume;
    unsigned number;
    TRY(system_locate(chain, directory, &number, &there));
    *is_on_root = number == chain->root;
    if (!TRY(volumes_get(chain->details->volumes, number, &volume)))
        return FILE_OTHER;
    AUTO_FREE char *plain = xformat("%s%s", chain->details->subvolume, directory);
    TRY(volume_resolve(volume, *is_on_root ? plain : there, &real));
    return *is_on_root && !streq(real, plain) ? FILE_OTHER : volume_kind(volume, there);
}

/* The mount point of fstab's, other than the root's own subvolumes, that holds it. Free it. */
static char *foreign_mount_over(const struct boot_chain *chain, const char *directory)
{
    const struct chain_file *fstab = chain_fstab(chain);
    for (size_t i = 0; fstab && i < fstab->mentions.count; i++) {
        const struct mention *mention = &fstab->mentions.items[i];
        AUTO_FREE char *mount_point = mention_mount_point(fstab, mention);
        if (mention->role != ROLE_ROOT && *mount_point == '/' && path_lies_in(directory, mount_point) &&
            chain_resolve(chain, fstab, mention) != chain->root)
            return xstrdup(mount_point);
    }
    return NULL;
}

int chain_check_data_directory(const struct boot_chain *chain, const char *directory)
{
    bool is_on_root;
    if (!chain->has_system || !chain_fstab(chain))
        return refuse("--data needs a system with an /etc/fstab, in which to mount the new partition");
    for (const char *const *vital = ARGV(VITAL_DIRECTORIES); *vital; vital++)
        if (streq(directory, "/") || path_lies_in(directory, *vital))
            return with_remedy(refuse("the system needs %s before it mounts any other partition", directory),
                               "Name a directory of data, such as /srv, /home or /var/lib/docker.");
    AUTO_FREE char *mount_point = foreign_mount_over(chain, directory);
    if (mount_point)
        return with_remedy(
            refuse("%s is not on the root: /etc/fstab mounts something else at %s", directory, mount_point),
            "Name another directory, or give a partition of this disk the room with --grow N.");
    int kind = TRY(kind_on_root(chain, directory, &is_on_root));
    if (kind != FILE_DIRECTORY && kind != FILE_MISSING)
        return with_remedy(refuse("%s is a file or a link, or lies behind a link", directory),
                           "Name a real directory, or one that does not exist yet.");
    return 0;
}

bool chain_has_plain_directory(const struct boot_chain *chain, const char *directory)
{
    bool is_on_root;
    return !mount_at(chain, directory) && kind_on_root(chain, directory, &is_on_root) == FILE_DIRECTORY &&
           is_on_root;
}

const char *chain_swap_directory(const struct boot_chain *chain)
{
    static const char *const choices[] = {"/swap", "/swap.d"};
    AUTO(strings_free) struct strings files = {0};
    chain_list_swap_files(chain, &files);
    for (size_t i = 0; files.count && i < COUNT_OF(choices); i++)
        if (!mount_at(chain, choices[i]) &&
            (!system_has(chain, choices[i]) || chain_has_plain_directory(chain, choices[i])))
            return choices[i];
    return NULL;
}

int chain_check_conversion(const struct boot_chain *chain, const char *type)
{
    const struct filesystem *filesystem = filesystem_kind(type);
    AUTO(strings_free) struct strings layers = {0};
    if (!chain->has_system || !chain_fstab(chain))
        return refuse("--fs needs a system with an /etc/fstab");
    if (!system_has_program(chain, filesystem->programs[0]))
        return with_remedy(
            refuse("the system that is copied has no programs for %s, with which to check its root", type),
            "Install %s on it.", filesystem->package);
    TRY(system_list(chain, "/var/lib/docker/btrfs/subvolumes", &layers));
    if (layers.count && !filesystem->has_subvolumes)
        return with_remedy(refuse("Docker keeps its images in subvolumes, and would not start on %s", type),
                           "Move Docker to its overlay2 driver first, and delete /var/lib/docker/btrfs.");
    return 0;
}

int chain_check_loader_reads(const struct boot_chain *loader, const char *type, const char *remedy)
{
    const struct partition *root = table_find(loader->details->table, loader->root);
    bool reads_root = !loader->boot || loader->boot == loader->root;
    FOR_EACH (file, &loader->details->files)
        reads_root |=
            file->purpose == PURPOSE_LOADER && file->format == FORMAT_GRUB && file->partition == loader->root;
    if (!root || !reads_root || filesystem_kind(root->fs.type) == filesystem_kind(type))
        return 0;
    return with_remedy(
        refuse("the loader reads the kernel from the root itself, and is not known to read %s", type), "%s",
        remedy);
}

int edits_follow_mapping(struct edits *edits, const struct mapping *mapping)
{
    FOR_EACH (edit, edits) {
        AUTO_FREE char *path = edit->path;
        unsigned from = edit->partition;
        edit->partition = mapping_follow(mapping, from, path, &edit->path);
        if (!edit->partition)
            return refuse("%s on partition %u has to be changed, and has no place on the other disk", path,
                          from);
        if (edit->kind != EDIT_RENAME && edit->kind != EDIT_MOVE_SWAP)
            continue;
        AUTO_FREE char *destination = NULL;
        mapping_follow(mapping, from, edit->content.data, &destination);
        edit->content.size = 0;
        text_add_string(&edit->content, destination);
    }
    return 0;
}
