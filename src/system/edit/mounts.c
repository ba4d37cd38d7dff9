/* Making fstab fit a copy that has other partitions, subvolumes or filesystems than its source. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/copy/parts.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/system/shape.h"
#include "system/details.h"

#include <string.h>

/* Services wait for it, and a board whose data partition fails can still be reached. */
#define DATA_OPTIONS "nofail,x-systemd.before=local-fs.target"

struct refitting {
    const struct boot_chain *chain;
    const struct mapping *mapping;
    const struct table *copy;
    const struct chain_file *fstab;
    struct text text;        /* with the same lines, in the same order, and perhaps more after them */
    struct strings left_off; /* the mount points of what the copy lacks */
    bool lacks_container;    /* then there is no telling which filesystems it lacks */
    struct strings changes;
};

static void refitting_free(struct refitting *refitting)
{
    text_free(&refitting->text);
    strings_free(&refitting->left_off);
    strings_free(&refitting->changes);
}

static bool is_common_option(const char *option)
{
    for (const char *const *known = ARGV("defaults", "rw", "ro", "atime", "noatime", "relatime",
                                         "strictatime", "nodiratime", "lazytime", "nosuid", "nodev", "noexec",
                                         "sync", "async", "dirsync", "auto", "nofail", "discard");
         *known; known++)
        if (streq(option, *known))
            return true;
    return starts_with(option, "x-") || starts_with(option, "comment=") || strstr(option, "context=");
}

void mount_options_pick(const char *options, bool common, struct strings *out)
{
    AUTO(strings_free) struct strings all = {0};
    strings_split(&all, options, ",");
    FOR_EACH (option, &all)
        if (is_common_option(*option) == common && !starts_with(*option, "subvol") &&
            !strings_contain(out, *option))
            strings_add(out, *option);
}

static void note_change(struct refitting *refitting, const char *what, const char *where)
{
    AUTO_FREE char *change = xformat("%s %s", what, where);
    if (!strings_contain(&refitting->changes, change))
        strings_add(&refitting->changes, change);
}

static struct span line_at(const struct text *text, size_t start)
{
    struct span line = {start, 0};
    next_line(text, &start, &line);
    return line;
}

static char *escaped(const char *path)
{
    struct text text = {0};
    for (; *path; path++)
        text_format(&text, strchr(" \t\\", *path) ? "\\%03o" : "%c", *path);
    return text.data;
}

/* From its type to the end of the line. What any filesystem takes follows the source's root. */
static char *describe_mount(const struct refitting *refitting, const struct branch *branch)
{
    const struct filesystem *filesystem = filesystem_kind(branch->volume.type);
    AUTO(strings_free) struct strings options = {0};
    mount_options_pick(shape_find(&refitting->mapping->from, "/")->options, true, &options);
    if (!options.count)
        strings_add(&options, "defaults");
    mount_options_pick(branch->options, false, &options);
    if (shape_branch_on(&refitting->mapping->to, branch->volume.partition) &&
        system_has_systemd(refitting->chain))
        mount_options_pick(DATA_OPTIONS, true, &options);
    if (*branch->volume.subvolume)
        strings_format(&options, "subvol=%s", branch->volume.subvolume + 1);
    AUTO_FREE char *listed = strings_join(&options, ",");
    return xformat("%s %s 0 %d", branch->volume.type, listed,
                   filesystem->is_unchecked_at_boot ? 0
                   : streq(branch->directory, "/")  ? 1
                                                    : 2);
}

static char *device_of(const struct refitting *refitting, const struct branch *branch)
{
    FOR_EACH (partition, refitting->copy)
        if (partition->luks.is_open && streq(partition->partuuid, branch->volume.partuuid))
            return reference_to(partition);
    return xformat("PARTUUID=%s", branch->volume.partuuid);
}

/* The source mounts something there that is not its root's. Of two lines, systemd would take the first. */
static bool keeps_a_line_for(const struct refitting *refitting, const char *directory)
{
    const struct branch *own = shape_find(&refitting->mapping->from, directory);
    FOR_EACH (mention, &refitting->fstab->mentions) {
        AUTO_FREE char *mount_point = mention_mount_point(refitting->fstab, mention);
        if (streq(mount_point, directory) && !(own && own->volume.partition))
            return true;
    }
    return false;
}

/* They follow the root's line, so that whatever is mounted inside them comes later. */
static void add_branches(struct refitting *refitting, size_t position, const char *root_device)
{
    const struct mapping *mapping = refitting->mapping;
    const char *line_ending = strstr(text_string(&refitting->text), "\r\n") ? "\r\n" : "\n";
    AUTO(strings_free) struct strings directories = {0};
    AUTO(text_free) struct text lines = {0};
    FOR_EACH (branch, &mapping->to.branches)
        if (!streq(branch->directory, "/") && branch->volume.partition &&
            mapping_moves_branch(mapping, branch) && !keeps_a_line_for(refitting, branch->directory))
            strings_add(&directories, branch->directory);
    strings_sort(&directories);
    FOR_EACH (directory, &directories) {
        const struct branch *branch = shape_find(&mapping->to, *directory);
        AUTO_FREE char *device = root_device && !shape_branch_on(&mapping->to, branch->volume.partition)
                                     ? xstrdup(root_device)
                                     : device_of(refitting, branch);
        AUTO_FREE char *mount_point = escaped(*directory);
        AUTO_FREE char *rest = describe_mount(refitting, branch);
        AUTO_FREE char *line = xformat("%s %s %s", device, mount_point, rest);
        if (root_device)
            text_format(&lines, "%s%s", line_ending, line);
        else
            text_add_line(&refitting->text, line);
        note_change(refitting, "mount", *directory);
    }
    text_splice(&refitting->text, (struct span){position, 0}, text_string(&lines));
}

static void refit_root(struct refitting *refitting, size_t start)
{
    struct text *text = &refitting->text;
    const struct branch *root = shape_find(&refitting->mapping->to, "/");
    struct fstab_entry entry = fstab_entry_at(text, start);
    struct span line = line_at(text, start);
    AUTO_FREE char *device = span_copy(text, entry.source);
    add_branches(refitting, span_end(line), device);
    if (!mapping_converts(refitting->mapping))
        return;
    AUTO_FREE char *rest = describe_mount(refitting, root);
    AUTO_FREE char *spaced = xformat("%s%s", entry.type.length ? "" : " ", rest);
    text_splice(text, span_between(entry.type.length ? entry.type.start : span_end(line), span_end(line)),
                spaced);
    note_change(refitting, "the root is", root->volume.type);
}

/* The options are the fourth word in crypttab too. */
static void make_optional(struct text *text, size_t start)
{
    struct fstab_entry entry = fstab_entry_at(text, start);
    AUTO_FREE char *options = span_copy(text, entry.options);
    AUTO_FREE char *present = option_find(options, "nofail");
    if (!present)
        text_splice(
            text,
            (struct span){entry.options.length ? span_end(entry.options) : span_end(line_at(text, start)), 0},
            entry.options.length ? ",nofail"
            : entry.type.length  ? " nofail"
                                 : " none nofail");
}

/* It goes on naming the source's partition, which is used where that is attached. */
static void leave_off(struct refitting *refitting, const struct chain_file *file, struct text *text,
                      const struct mention *mention, unsigned number)
{
    size_t line = mention->span.start;
    while (line && text->data[line - 1] != '\n')
        line--;
    make_optional(text, line);
    if (number && reference_parse(text, mention).form == FORM_DEVICE) {
        AUTO_FREE char *id =
            xformat("PARTUUID=%s", table_find(refitting->chain->details->table, number)->partuuid);
        text_splice(text, mention->span, id);
    }
    AUTO_FREE char *mount_point =
        file->format == FORMAT_FSTAB ? fstab_path(text, fstab_entry_at(text, line).mount_point) : NULL;
    note_change(refitting, "start without",
                mount_point && *mount_point == '/' ? mount_point : "what is left off");
}

static bool needs_left_off(const struct refitting *refitting, const struct mention *mention)
{
    const struct chain_file *fstab = refitting->fstab;
    AUTO_FREE char *device = fstab_path(&fstab->text, mention->span);
    AUTO_FREE char *mount_point = mention_mount_point(fstab, mention);
    FOR_EACH (directory, &refitting->left_off)
        if (path_lies_in(device, *directory) ||
            (path_lies_in(mount_point, *directory) && !streq(mount_point, *directory)))
            return true;
    bool is_device =
        starts_with(device, "/dev/") || starts_with(device, "UUID=") || starts_with(device, "LABEL=");
    return refitting->lacks_container && is_device && !chain_resolve(refitting->chain, fstab, mention) &&
           !mention_mounts_boot(fstab, mention);
}

/* A local mount from or inside a new partition fails with it, and would stop the boot. */
static void follow_new_partition(struct refitting *refitting, const struct mention *mention, size_t start)
{
    const struct mapping *mapping = refitting->mapping;
    struct fstab_entry entry = fstab_entry_at(&refitting->text, start);
    AUTO_FREE char *device = fstab_path(&refitting->fstab->text, mention->span);
    AUTO_FREE char *mount_point = mention_mount_point(refitting->fstab, mention);
    AUTO_FREE char *options = span_copy(&refitting->text, entry.options);
    if (*mount_point != '/' || !*options || strstr(options, "nofail") || strstr(options, "noauto") ||
        strstr(options, "_netdev") || strchr(device, ':') || starts_with(device, "//") ||
        !system_has_systemd(refitting->chain))
        return;
    FOR_EACH (branch, &mapping->to.branches)
        if (shape_branch_on(&mapping->to, branch->volume.partition) &&
            mapping_moves_branch(mapping, branch) &&
            (path_lies_in(device, branch->directory) || path_lies_in(mount_point, branch->directory))) {
            text_splice(&refitting->text, (struct span){span_end(entry.options), 0}, "," DATA_OPTIONS);
            note_change(refitting, "start even without", mount_point);
            return;
        }
}

/* `mention` is the source's, and `now` the same in the text. */
static void refit_line(struct refitting *refitting, const struct mention *mention, const struct mention *now)
{
    const struct mapping *mapping = refitting->mapping;
    AUTO_FREE char *directory = mention_mount_point(refitting->fstab, mention);
    const struct branch *branch = shape_find(&mapping->from, directory);
    unsigned number = chain_resolve(refitting->chain, refitting->fstab, mention);
    bool is_left_off = shape_leaves_off(&mapping->from, number);
    if (mention->role == ROLE_ROOT) {
        refit_root(refitting, now->span.start);
    } else if (is_left_off || needs_left_off(refitting, mention)) {
        leave_off(refitting, refitting->fstab, &refitting->text, now, is_left_off ? number : 0);
    } else if (branch && number && branch->volume.partition == number &&
               mapping_moves_branch(mapping, branch)) {
        text_remove_line(&refitting->text, line_at(&refitting->text, now->span.start));
        note_change(refitting, "drop the line for", directory);
    } else if (number == refitting->chain->root && mapping_converts(mapping)) {
        text_splice(&refitting->text, (struct span){now->span.start, 0}, "# ");
        note_change(refitting, "do not mount", directory);
    } else {
        follow_new_partition(refitting, mention, now->span.start);
    }
}

static void list_left_off(struct refitting *refitting)
{
    FOR_EACH (name, &refitting->mapping->from.left_off) {
        AUTO_FREE char *mount_point =
            name->partition ? chain_mount_point_of(refitting->chain, name->partition) : NULL;
        if (mount_point && *mount_point == '/')
            strings_add(&refitting->left_off, mount_point);
        refitting->lacks_container |= name->partition && filesystem_container_name(name->type);
    }
}

static int refit_crypttab(struct refitting *refitting, struct edits *edits)
{
    const struct chain_file *file = chain_find_file(refitting->chain, "/etc/crypttab");
    AUTO(mentions_free) struct mentions now = {0};
    AUTO(text_free) struct text text = {0};
    if (!file)
        return 0;
    TRY(file_pending_text(file, edits, &text));
    mentions_find(file->format, &text, &now);
    for (size_t i = now.count < file->mentions.count ? now.count : file->mentions.count; i--;) {
        unsigned number = chain_resolve(refitting->chain, file, &file->mentions.items[i]);
        if (shape_leaves_off(&refitting->mapping->from, number))
            leave_off(refitting, file, &text, &now.items[i], number);
    }
    return file_edit_further(file, &text, "start without what is left off", edits);
}

int mounts_refit(const struct boot_chain *chain, const struct mapping *mapping, const struct table *copy,
                 struct edits *edits)
{
    AUTO(refitting_free)
    struct refitting refitting = {
        .chain = chain, .mapping = mapping, .copy = copy, .fstab = chain_fstab(chain)};
    AUTO(mentions_free) struct mentions now = {0};
    const struct chain_file *fstab = refitting.fstab;
    bool has_root = false;
    if (!fstab)
        return 0;
    TRY(file_pending_text(fstab, edits, &refitting.text));
    list_left_off(&refitting);
    FOR_EACH (mention, &fstab->mentions)
        has_root |= mention->role == ROLE_ROOT;
    if (!has_root)
        add_branches(&refitting, 0, NULL);
    mentions_find(FORMAT_FSTAB, &refitting.text, &now);
    for (size_t i = now.count < fstab->mentions.count ? now.count : fstab->mentions.count; i--;)
        refit_line(&refitting, &fstab->mentions.items[i], &now.items[i]);
    AUTO_FREE char *description = strings_join(&refitting.changes, "; ");
    TRY(file_edit_further(fstab, &refitting.text, description, edits));
    TRY(refit_crypttab(&refitting, edits));
    return swap_files_move(chain, mapping, edits);
}
