/* Which subvolume of a btrfs root the kernel would mount: the loader's, or else the default one. */
#include "bootshift/base/error.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/fs/subvolumes.h"
#include "system/details.h"

#include <string.h>

char *subvolume_option(const char *options)
{
    AUTO_FREE char *name = options ? option_find(options, "subvol") : NULL;
    if (!name)
        return NULL;
    const char *relative = name + strspn(name, "/");
    return xformat("%s%s", *relative ? "/" : "", relative);
}

static char *named_by(const struct chain_file *file, struct volume *volume)
{
    AUTO(argument_lists_free) struct argument_lists lists = {0};
    file_live_arguments(file, &lists);
    FOR_EACH (list, &lists) {
        AUTO_FREE char *flags = arguments_get(&file->text, list->span, "rootflags");
        AUTO_FREE char *top = subvolume_option(flags);
        /* A script's may be a variable, or lie in a branch that is not taken. */
        bool is_script = file->format == FORMAT_SCRIPT || file->format == FORMAT_GRUB;
        if (top && (!is_script || volume_kind(volume, top) == FILE_DIRECTORY))
            return xstrdup(top);
    }
    return NULL;
}

int chain_mounted_subvolume(const struct boot_chain *chain, const struct partition *partition, char **top)
{
    struct volume *volume;
    *top = NULL;
    if (!filesystem_kind(partition->fs.type)->has_subvolumes ||
        !TRY(volumes_get(chain->details->volumes, partition->number, &volume)))
        return 0;
    FOR_EACH (file, &chain->details->files)
        if (!*top)
            *top = named_by(file, volume);
    if (*top)
        return 0;
    /* Where the top level is the default, something that we cannot read may well choose another. */
    AUTO_FREE char *by_default = NULL;
    TRY(subvolumes_default(volume_directory(volume), &by_default));
    *top = by_default ? xformat("/%s", by_default) : NULL;
    return 0;
}

static bool loader_says(const struct boot_chain *chain, const char *words)
{
    FOR_EACH (file, &chain->details->files)
        for (const char *at = text_string(&file->text); (at = strstr(at, words)); at++)
            if (strchr(" ,\"\r\n\t", at[strlen(words)]))
                return true;
    return false;
}

bool chain_hints_at_subvolume(const struct boot_chain *chain, const char *top)
{
    const char *name = top + (*top == '/');
    AUTO_FREE char *relative = xformat("subvol=%s", name);
    AUTO_FREE char *absolute = xformat("subvol=/%s", name);
    return loader_says(chain, relative) || loader_says(chain, absolute);
}
