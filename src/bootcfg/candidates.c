#include "bootshift/bootcfg/candidates.h"

#include "bootshift/base/error.h"
#include "bootshift/bootcfg/details.h"

#include <stdlib.h>
#include <string.h>

#define SUBVOLUME_LIMIT 200

void candidates_free(struct candidates *candidates)
{
    free(candidates->items);
}

static int try_candidate(struct volume *volume, unsigned partition, const char *top, struct candidates *out)
{
    AUTO_FREE char *etc = xformat("%s/etc", top);
    AUTO_FREE char *usr = xformat("%s/usr", top);
    AUTO_FREE char *mark = xformat("%s" MOVED_TO_PATH, top);
    AUTO(strings_free) struct strings names = {0};
    TRY(volume_list(volume, etc, &names));
    struct candidate found = {.partition = partition, .has_fstab = strings_contain(&names, "fstab")};
    found.has_moved = strings_contain(&names, "bootshift") && TRY(volume_kind(volume, mark)) == FILE_REGULAR;
    if (!found.has_fstab && !found.has_moved && !(*top && strings_contain(&names, "os-release")))
        return 0;
    found.has_usr = volume_kind(volume, usr) == FILE_DIRECTORY;
    COPY_STRING(found.top, top);
    *LIST_APPEND(out) = found;
    return 0;
}

int candidates_find(struct volume *volume, const struct partition *partition, struct candidates *out)
{
    size_t known = out->count;
    AUTO(strings_free) struct strings names = {0};
    if (!streq(partition->fs.type, "vfat"))
        TRY(try_candidate(volume, partition->number, "", out));
    if (streq(partition->fs.type, "btrfs") && out->count == known)
        TRY(volume_list(volume, "/", &names));
    for (size_t i = 0; i < names.count && i < SUBVOLUME_LIMIT; i++) {
        AUTO_FREE char *top = xformat("/%s", names.items[i]);
        TRY(try_candidate(volume, partition->number, top, out));
    }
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

static unsigned root_by_loader(const struct boot_chain *chain)
{
    FOR_EACH (file, &chain->details->files) {
        const struct mention *mention = file->dormant ? NULL : file_root(file);
        if (!mention)
            continue;
        struct reference reference = reference_parse(&file->text, mention);
        unsigned number = (unsigned)reference.number;
        if (reference.form != FORM_DEVICE)
            reference_match(&reference, chain->details->table, &number);
        const struct partition *partition = table_find(chain->details->table, number);
        if (partition && !streq(partition->fs.type, "vfat"))
            return number;
    }
    return 0;
}

/* Negative where it is not the root. `named` is the loader's partition, or 0. */
static int rate(const struct boot_chain *chain, const struct candidates *candidates,
                const struct candidate *candidate, unsigned named)
{
    const char *name = candidate->top + (*candidate->top == '/');
    AUTO_FREE char *relative = xformat("subvol=%s", name);
    AUTO_FREE char *absolute = xformat("subvol=/%s", name);
    bool is_chosen = loader_says(chain, relative) || loader_says(chain, absolute);
    if (!candidate->has_fstab && !is_chosen && (named || !candidate->has_moved))
        return -1;
    /* The mark tells the partition alone: snapshots keep it after a rollback. */
    bool is_marked = false;
    FOR_EACH (other, candidates)
        is_marked |= other->has_moved && other->partition == candidate->partition;
    return 16 * (candidate->partition == named) + 8 * is_chosen + 4 * is_marked + 2 * streq(name, "@") +
           candidate->has_usr;
}

void chain_choose_root(struct boot_chain *chain, const struct candidates *candidates)
{
    const struct candidate *best = NULL;
    unsigned named = root_by_loader(chain);
    int best_score = -1;
    FOR_EACH (candidate, candidates) {
        int score = rate(chain, candidates, candidate, named);
        if (score > best_score) {
            best = candidate;
            best_score = score;
        }
    }
    chain->root = best ? best->partition : named;
    free(chain->details->subvolume);
    chain->details->subvolume = xstrdup(best ? best->top : "");
}
