/* Swap files go to a subvolume of their own, so that the root can be snapshotted. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/copy/parts.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/system/shape.h"
#include "system/details.h"

#include <string.h>

#define DPHYS_SETTINGS "/etc/dphys-swapfile"
#define DPHYS_VARIABLE "CONF_SWAPFILE"

static bool is_on_root(const struct boot_chain *chain, const char *path)
{
    AUTO_FREE char *there = NULL;
    unsigned number;
    return *path == '/' && !starts_with(path, "/dev/") && !strpbrk(path, " \t\\$") &&
           system_has(chain, path) && system_locate(chain, path, &number, &there) == 0 &&
           number == chain->root;
}

/* NULL unless the line is a swap file's. Free it. */
static char *swap_file_of(const struct boot_chain *chain, const struct text *fstab,
                          const struct mention *mention)
{
    AUTO_FREE char *path = fstab_path(fstab, mention->span);
    AUTO_FREE char *type = span_copy(fstab, fstab_entry_at(fstab, mention->span.start).type);
    return filesystem_kind(type)->holds_swap && is_on_root(chain, path) ? xstrdup(path) : NULL;
}

/* The same for Raspberry Pi OS up to Debian 12. */
static char *dphys_file(const struct boot_chain *chain, const struct text *settings)
{
    AUTO_FREE char *set = env_get(FORMAT_SHELL, settings, DPHYS_VARIABLE);
    const char *path = set ? set : "/var/swap";
    return system_has(chain, DPHYS_SETTINGS) && is_on_root(chain, path) ? xstrdup(path) : NULL;
}

void chain_list_swap_files(const struct boot_chain *chain, struct strings *paths)
{
    const struct chain_file *fstab = chain_fstab(chain);
    AUTO(text_free) struct text settings = {0};
    for (size_t i = 0; fstab && i < fstab->mentions.count; i++) {
        AUTO_FREE char *path = swap_file_of(chain, &fstab->text, &fstab->mentions.items[i]);
        if (path)
            strings_add(paths, path);
    }
    AUTO_FREE char *path = system_read(chain, DPHYS_SETTINGS, BOOT_FILE_LIMIT, &settings) > 0
                               ? dphys_file(chain, &settings)
                               : NULL;
    if (path)
        strings_add(paths, path);
}

/* Returns 1 and its new path, or 0 if it stays. */
static int move(const struct boot_chain *chain, const struct mapping *mapping, const char *directory,
                const char *path, char **moved, struct edits *edits)
{
    AUTO_FREE char *from = NULL;
    AUTO_FREE char *to = NULL;
    unsigned number;
    FOR_EACH (branch, &mapping->to.branches)
        if (path && path_lies_in(path, branch->directory) &&
            (streq(branch->directory, directory) || shape_branch_on(&mapping->to, branch->volume.partition)))
            return 0;
    if (!path)
        return 0;
    *moved = xformat("%s%s", directory, path);
    for (char *slash = *moved + strlen(directory) + 1; (slash = strchr(slash, '/'));)
        *slash = '-';
    TRY(system_locate(chain, *moved, &number, &to));
    TRY(system_locate(chain, path, &number, &from));
    text_add_string(&edits_add(edits, EDIT_MOVE_SWAP, number, from, "move it to %s", *moved)->content, to);
    return 1;
}

static int move_dphys_file(const struct boot_chain *chain, const struct mapping *mapping,
                           const char *directory, struct edits *edits)
{
    AUTO(system_file_free) struct chain_file settings = {0};
    AUTO(text_free) struct text text = {0};
    AUTO_FREE char *moved = NULL;
    TRY(system_file_load(chain, DPHYS_SETTINGS, FORMAT_SHELL, &settings));
    TRY(file_pending_text(&settings, edits, &text));
    AUTO_FREE char *path = dphys_file(chain, &text);
    if (!TRY(move(chain, mapping, directory, path, &moved, edits)))
        return 0;
    env_set(FORMAT_SHELL, &text, DPHYS_VARIABLE, moved);
    return file_edit_further(&settings, &text, "the swap file's new place", edits);
}

int swap_files_move(const struct boot_chain *chain, const struct mapping *mapping, struct edits *edits)
{
    const struct chain_file *fstab = chain_fstab(chain);
    AUTO(mentions_free) struct mentions mentions = {0};
    AUTO(text_free) struct text text = {0};
    const char *directory = NULL;
    FOR_EACH (branch, &mapping->to.branches)
        directory = streq(branch->volume.subvolume, SWAP_SUBVOLUME) ? branch->directory : directory;
    if (!directory || !mapping_converts(mapping))
        return 0;
    TRY(file_pending_text(fstab, edits, &text));
    mentions_find(FORMAT_FSTAB, &text, &mentions);
    for (size_t i = mentions.count; i--;) {
        AUTO_FREE char *path = swap_file_of(chain, &text, &mentions.items[i]);
        AUTO_FREE char *moved = NULL;
        if (TRY(move(chain, mapping, directory, path, &moved, edits)))
            text_splice(&text, mentions.items[i].span, moved);
    }
    TRY(file_edit_further(fstab, &text, "the swap file's new place", edits));
    return move_dphys_file(chain, mapping, directory, edits);
}
