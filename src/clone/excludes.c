/* What --exclude means for the plan: less data, and never less than a system needs. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "bootshift/clone/clone.h"
#include "bootshift/copy/selection.h"
#include "clone/steps.h"

/* Both the name and what it links to. */
static int check_not_excluded(const struct clone *clone, struct volume *root, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *real_parent = NULL;
    AUTO_FREE char *real = NULL;
    int kind = TRY(volume_kind(root, path));
    if (kind == FILE_MISSING)
        return 0;
    TRY(volume_resolve(root, parent, &real_parent));
    TRY(volume_resolve(root, path, &real));
    AUTO_FREE char *name = xformat("%s/%s", streq(real_parent, "/") ? "" : real_parent, path_name(path));
    for (const char *const *form = ARGV(name, streq(real, name) ? NULL : real); *form; form++)
        if (patterns_hide(&clone->request.excludes, *form, streq(*form, real) && kind == FILE_DIRECTORY))
            return with_remedy(refuse("--exclude leaves out %s, without which the copy would not boot", path),
                               "Use a narrower pattern, which keeps %s%s.", path,
                               kind == FILE_DIRECTORY ? " itself, even if empty" : "");
    return 0;
}

static int check_essentials(const struct clone *clone, struct volume *root)
{
    AUTO(strings_free) struct strings paths = {0};
    AUTO(strings_free) struct strings boot_files = {0};
    STRINGS_ADD(&paths, "/sbin", "/sbin/init", "/bin", "/bin/sh", "/lib", "/lib/modules", "/etc/fstab",
                "/etc/passwd", "/dev", "/proc", "/run", "/sys", "/boot");
    TRY(volume_list(root, "/boot", &boot_files));
    FOR_EACH (name, &boot_files)
        strings_format(&paths, "/boot/%s", *name);
    FOR_EACH (path, &paths)
        TRY(check_not_excluded(clone, root, *path));
    return 0;
}

int clone_apply_excludes(struct clone *clone)
{
    const struct partition *partition = table_find(&clone->source_table, clone->chain.root);
    struct volume *root;
    struct files_inspection selected;
    if (!partition || !clone->request.excludes.count ||
        !TRY(volumes_get(clone->source_files, partition->number, &root)) || !volume_directory(root))
        return 0;
    TRY(check_essentials(clone, root));
    TRY(copy_files_inspect(volume_directory(root), clone->source.path, &clone->request.excludes, &selected));
    struct fs_facts *facts = &clone->input.facts[partition - clone->source_table.items].fs;
    facts->data = min_u64(facts->data, selected.bytes);
    facts->file_count = min_u64(facts->file_count, selected.count);
    return 0;
}
