/* Which subvolume of a btrfs root the kernel would mount: the loader's, or else the default one. */
#include "bootshift/base/error.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/fs/subvolumes.h"
#include "system/details.h"

#include <stdlib.h>
#include <string.h>

#define BY_ID "subvolid="

char *subvolume_option(const char *options)
{
    AUTO_FREE char *name = options ? option_find(options, "subvol") : NULL;
    AUTO_FREE char *id = options ? option_find(options, "subvolid") : NULL;
    if (!name)
        return id && strtoull(id, NULL, 10) == TOP_LEVEL ? xstrdup("") : NULL;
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

/* `words` is a part of that file, and says how to mount that partition. */
static int check_ids_in(const struct boot_chain *chain, const struct chain_file *file, const char *words,
                        unsigned partition)
{
    for (const char *at = words; (at = strstr(at, BY_ID));) {
        at += strlen(BY_ID);
        uint64_t id = strtoull(at, NULL, 10);
        struct volume *volume;
        if (id == TOP_LEVEL)
            continue;
        int length = (int)strcspn(at, " ,\"'\r\n\t");
        bool is_open =
            id && volumes_get(chain->details->volumes, partition, &volume) > 0 && volume_directory(volume);
        AUTO_FREE char *path = is_open ? subvolume_with_id(volume_directory(volume), id) : NULL;
        return with_remedy(refuse("%s names a btrfs subvolume by " BY_ID
                                  "%.*s, and the copy's subvolumes get new numbers",
                                  file->path, length, at),
                           "In that file, change " BY_ID
                           "%.*s to subvol=%s, or just delete it where a subvol= stands beside it.",
                           length, at, path ? path : "PATH, with the path from 'btrfs subvolume list /'");
    }
    return 0;
}

/* Another disk's subvolumes keep their numbers. */
int chain_check_subvolume_ids(const struct boot_chain *chain)
{
    if (!chain->has_system)
        return 0;
    const struct partition *root = table_find(chain->details->table, chain->root);
    unsigned own_root = root && filesystem_kind(root->fs.type)->has_subvolumes ? root->number : 0;
    FOR_EACH (file, &chain->details->files) {
        if (!file->dormant && file->format != FORMAT_FSTAB && own_root)
            TRY(check_ids_in(chain, file, text_string(&file->text), own_root));
        if (file->dormant || file->format != FORMAT_FSTAB)
            continue;
        FOR_EACH (mention, &file->mentions) {
            unsigned number = mention->role == ROLE_ROOT ? own_root : chain_resolve(chain, file, mention);
            AUTO_FREE char *options =
                span_copy(&file->text, fstab_entry_at(&file->text, mention->span.start).options);
            if (number)
                TRY(check_ids_in(chain, file, options, number));
        }
    }
    return 0;
}
