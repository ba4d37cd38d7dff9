/* Hiding a disk from every loader by renaming the files that they look for, and undoing that. */
#include "bootshift/base/error.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/system/fallback.h"
#include "system/details.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* A program comes before its configuration, so that a crash halfway leaves none that starts without it. */
static const struct {
    const char *pattern;
    bool is_firmwares; /* counts only at the top of a FAT */
} entry_files[] = {
    {"bootcode.bin", true},  {"start*.elf", true},      {"config.txt", true},
    {"EFI/*/*.efi", false},  {"EFI/*/grub.cfg", false}, {"grub*/grub.cfg", false},
    {"boot.scr", false},     {"boot.scr.uimg", false},  {"extlinux/extlinux.conf", false},
    {"boot.ini", false},     {"kboot.conf", false},     {"loader/entries/*.conf", false},
    {"*_autoscript", false},
};

struct entry_file {
    unsigned partition;
    char *path; /* under its own name */
    bool is_visible, is_hidden;
};

struct entry_file_list {
    struct entry_file *items;
    size_t count;
};

static void entry_file_list_free(struct entry_file_list *list)
{
    FOR_EACH (entry_file, list)
        free(entry_file->path);
    free(list->items);
}

struct search {
    struct volume *volume;
    unsigned partition;
    struct entry_file_list *found;
};

static int add_entry_file(const struct search *search, const char *path)
{
    FOR_EACH (known, search->found)
        if (known->partition == search->partition && streq(known->path, path))
            return 0;
    AUTO_FREE char *hidden = xformat("%s" HIDDEN_SUFFIX, path);
    struct entry_file entry_file = {.partition = search->partition,
                                    .is_visible = TRY(volume_kind(search->volume, path)) == FILE_REGULAR,
                                    .is_hidden = TRY(volume_kind(search->volume, hidden)) == FILE_REGULAR};
    if (entry_file.is_visible || entry_file.is_hidden) {
        entry_file.path = xstrdup(path);
        *LIST_APPEND(search->found) = entry_file;
        return 0;
    }
    /* Release 0.1.0 renamed a link's destination, and left the link dangling. */
    AUTO_FREE char *destination = NULL;
    TRY(volume_resolve(search->volume, path, &destination));
    return streq(destination, path) ? 0 : add_entry_file(search, destination);
}

/* `names` are those in `directory`. */
static int add_matches(const struct search *search, const char *directory, const struct strings *names,
                       const char *pattern)
{
    const char *slash = strchr(pattern, '/');
    AUTO_FREE char *first = xstrndup(pattern, strcspn(pattern, "/"));
    FOR_EACH (name, names) {
        AUTO_FREE char *original = unhidden_name(*name);
        AUTO_FREE char *path = xformat("%s/%s", directory, original);
        AUTO(strings_free) struct strings inside = {0};
        if (fnmatch(first, original, FNM_CASEFOLD | FNM_PERIOD) != 0)
            continue;
        if (!slash)
            TRY(add_entry_file(search, path));
        else if (TRY(volume_list(search->volume, path, &inside)))
            TRY(add_matches(search, path, &inside, slash + 1));
    }
    return 0;
}

static int search_directory(const struct search *search, const char *directory, bool is_firmwares)
{
    AUTO(strings_free) struct strings names = {0};
    TRY(volume_list(search->volume, *directory ? directory : "/", &names));
    for (size_t i = 0; i < COUNT_OF(entry_files); i++)
        if (is_firmwares || !entry_files[i].is_firmwares)
            TRY(add_matches(search, directory, &names, entry_files[i].pattern));
    return 0;
}

static int find_entry_files(const struct boot_chain *chain, struct entry_file_list *found)
{
    AUTO_FREE char *inner_boot = xformat("%s/boot", chain->details->subvolume);
    FOR_EACH (partition, chain->details->table) {
        struct search search = {.partition = partition->number, .found = found};
        if (partition->extended ||
            !TRY(volumes_get(chain->details->volumes, partition->number, &search.volume)))
            continue;
        TRY(search_directory(&search, "", filesystem_kind(partition->fs.type)->firmware_reads));
        TRY(search_directory(&search, "/boot", false));
        if (partition->number == chain->root && *chain->details->subvolume)
            TRY(search_directory(&search, inner_boot, false));
    }
    return 0;
}

int chain_hide(const struct boot_chain *chain, struct edits *edits)
{
    AUTO(entry_file_list_free) struct entry_file_list found = {0};
    TRY(find_entry_files(chain, &found));
    FOR_EACH (entry_file, &found) {
        AUTO_FREE char *hidden = xformat("%s" HIDDEN_SUFFIX, entry_file->path);
        if (!entry_file->is_visible)
            continue;
        if (entry_file->is_hidden)
            edits_add(edits, EDIT_REMOVE, entry_file->partition, hidden, "remove the older hidden file");
        struct edit *edit = edits_add(edits, EDIT_RENAME, entry_file->partition, entry_file->path,
                                      "hide it from the firmware");
        text_add_string(&edit->content, hidden);
    }
    return 0;
}

int chain_reveal(const struct boot_chain *chain, struct edits *edits)
{
    AUTO(entry_file_list_free) struct entry_file_list found = {0};
    TRY(find_entry_files(chain, &found));
    for (size_t i = found.count; i--;) {
        const struct entry_file *entry_file = &found.items[i];
        AUTO_FREE char *hidden = xformat("%s" HIDDEN_SUFFIX, entry_file->path);
        if (entry_file->is_hidden && entry_file->is_visible)
            edits_add(edits, EDIT_REMOVE, entry_file->partition, hidden, "remove the older hidden file");
        else if (entry_file->is_hidden)
            text_add_string(
                &edits_add(edits, EDIT_RENAME, entry_file->partition, hidden, "show it to the firmware")
                     ->content,
                entry_file->path);
    }
    return 0;
}

bool chain_is_hidden(const struct boot_chain *chain)
{
    AUTO(entry_file_list_free) struct entry_file_list found = {0};
    if (find_entry_files(chain, &found) < 0)
        return false;
    FOR_EACH (entry_file, &found)
        if (entry_file->is_visible)
            return false;
    return true;
}

bool chain_has_hidden_files(const struct boot_chain *chain)
{
    AUTO(entry_file_list_free) struct entry_file_list found = {0};
    if (find_entry_files(chain, &found) < 0)
        return true;
    FOR_EACH (entry_file, &found)
        if (entry_file->is_hidden)
            return true;
    return false;
}

char *chain_hidden_file(const struct boot_chain *chain)
{
    AUTO(entry_file_list_free) struct entry_file_list found = {0};
    if (find_entry_files(chain, &found) < 0)
        return NULL;
    FOR_EACH (entry_file, &found)
        if (entry_file->is_hidden && !entry_file->is_visible)
            return xformat("%s" HIDDEN_SUFFIX, entry_file->path);
    return NULL;
}
