/* What --exclude means for the plan: less data, and never less than a system needs. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/clone/clone.h"
#include "bootshift/copy/selection.h"
#include "bootshift/system/system.h"
#include "clone/steps.h"

struct root {
    const struct boot_chain *chain;
    struct volume *volume;
    struct selection selection;
};

static void root_free(struct root *root)
{
    selection_free(&root->selection);
}

/* From the top of the root's filesystem; NULL where it lies on another. */
static int locate(const struct root *root, const char *path, char **there)
{
    unsigned number;
    TRY(system_locate(root->chain, path, &number, there));
    if (number != root->chain->root)
        free_pointer(there);
    return 0;
}

/* Both the name, which may be a link or a mount point, and what it leads to. */
static int check_not_excluded(const struct root *root, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *real_parent = NULL;
    AUTO_FREE char *real = NULL;
    TRY(locate(root, parent, &real_parent));
    TRY(locate(root, path, &real));
    if (!real_parent)
        return 0;
    AUTO_FREE char *name = xformat("%s/%s", streq(real_parent, "/") ? "" : real_parent, path_name(path));
    int kind = TRY(volume_kind(root->volume, real ? real : name));
    bool is_directory = kind == FILE_DIRECTORY;
    if (kind == FILE_MISSING ||
        (!selection_hides(&root->selection, name, is_directory && (!real || streq(name, real))) &&
         !(real && selection_hides(&root->selection, real, is_directory))))
        return 0;
    return with_remedy(refuse("--exclude leaves out %s, without which the copy would not boot", path),
                       "Use a narrower pattern, which keeps %s%s.", path,
                       is_directory ? " itself, even if empty" : "");
}

static int check_essentials(const struct root *root)
{
    AUTO(strings_free) struct strings paths = {0};
    AUTO(strings_free) struct strings boot_files = {0};
    AUTO_FREE char *boot = NULL;
    STRINGS_ADD(&paths, "/sbin", "/sbin/init", "/bin", "/bin/sh", "/lib", "/lib/modules", "/etc/fstab",
                "/etc/passwd", "/dev", "/proc", "/run", "/sys", "/boot");
    TRY(locate(root, "/boot", &boot));
    if (boot)
        TRY(volume_list(root->volume, boot, &boot_files));
    FOR_EACH (name, &boot_files)
        strings_format(&paths, "/boot/%s", *name);
    FOR_EACH (path, &paths)
        TRY(check_not_excluded(root, *path));
    return 0;
}

int clone_apply_excludes(struct clone *clone)
{
    const struct partition *partition = table_find(&clone->facts.source_table, clone->facts.chain.root);
    AUTO(root_free)
    struct root root = {.chain = &clone->facts.chain, .selection.excludes = &clone->request.excludes};
    struct files_inspection selected;
    if (!partition || !clone->request.excludes.count ||
        !TRY(volumes_get(clone->source_files, partition->number, &root.volume)) ||
        !volume_directory(root.volume))
        return 0;
    TRY(copy_files_inspect(volume_directory(root.volume), clone->source.path, &root.selection, &selected));
    TRY(check_essentials(&root));
    struct fs_facts *facts = &clone->plan.input.facts[partition - clone->facts.source_table.items].fs;
    if (selected.count < facts->file_count)
        facts->unshared =
            (uint64_t)((double)facts->unshared * (double)selected.count / (double)facts->file_count);
    facts->data = min_u64(facts->data, selected.bytes);
    facts->file_count = min_u64(facts->file_count, selected.count);
    return 0;
}
