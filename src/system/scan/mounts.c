#include "bootshift/system/mounts.h"

#include "bootshift/base/error.h"
#include "system/details.h"

#include <stdlib.h>
#include <string.h>

void system_mounts_free(struct system_mounts *mounts)
{
    FOR_EACH (mount, mounts) {
        free(mount->point);
        free(mount->bound);
        free(mount->options);
    }
    free(mounts->items);
    *mounts = (struct system_mounts){0};
}

static char *follow_links(const struct boot_chain *chain, const struct text *fstab, struct span field)
{
    AUTO_FREE char *path = fstab_path(fstab, field);
    char *resolved = NULL;
    return *path == '/' && resolve_on_root(chain, path, &resolved) > 0 ? resolved : xstrdup(path);
}

static unsigned partition_of_line(const struct boot_chain *chain, const struct chain_file *fstab,
                                  struct span line)
{
    FOR_EACH (mention, &fstab->mentions)
        if (mention->role == ROLE_MOUNT && mention->span.start >= line.start &&
            mention->span.start < span_end(line))
            return chain_resolve(chain, fstab, mention);
    return 0;
}

/* systemd orders mounts by their paths, so fstab may list /boot/efi before /boot. */
static void move_before_inner_mounts(struct system_mounts *mounts)
{
    struct system_mount last = mounts->items[mounts->count - 1];
    AUTO_FREE char *prefix = xformat("%s/", last.point);
    for (size_t i = 1; i + 1 < mounts->count; i++)
        if (starts_with(mounts->items[i].point, prefix) ||
            (mounts->items[i].bound && starts_with(mounts->items[i].bound, prefix))) {
            memmove(&mounts->items[i + 1], &mounts->items[i], (mounts->count - 1 - i) * sizeof(last));
            mounts->items[i] = last;
            return;
        }
}

int chain_list_mounts(const struct boot_chain *chain, struct system_mounts *out)
{
    const struct chain_file *fstab = chain_fstab(chain);
    const char *subvolume = chain_subvolume(chain);
    struct span line;
    *LIST_APPEND(out) = (struct system_mount){xstrdup("/"), chain->root, NULL,
                                              xformat("subvol=%s", *subvolume ? subvolume : "/")};
    for (size_t position = 0; fstab && next_line(&fstab->text, &position, &line);) {
        struct fstab_entry entry = fstab_entry_at(&fstab->text, line.start);
        AUTO_FREE char *options = span_copy(&fstab->text, entry.options);
        AUTO_FREE char *point = follow_links(chain, &fstab->text, entry.mount_point);
        AUTO_FREE char *bind = option_find(options, "bind");
        unsigned partition = partition_of_line(chain, fstab, line);
        if (*point != '/' || !point[1] || (!partition && !bind))
            continue;
        if (out->count > PARTITION_LIMIT * (size_t)8)
            return refuse("/etc/fstab has over %d mounts", PARTITION_LIMIT * 8);
        *LIST_APPEND(out) = (struct system_mount){
            xstrdup(point), partition, partition ? NULL : follow_links(chain, &fstab->text, entry.source),
            xstrdup(options)};
        move_before_inner_mounts(out);
    }
    return 0;
}

char *chain_mount_from(const struct boot_chain *chain, const struct table *other)
{
    const struct chain_file *fstab = chain_fstab(chain);
    for (size_t i = 0; fstab && i < fstab->mentions.count; i++) {
        const struct mention *mention = &fstab->mentions.items[i];
        struct reference reference = reference_parse(&fstab->text, mention);
        unsigned number;
        if (!chain_resolve(chain, fstab, mention) && reference_match(&reference, other, &number) > 0)
            return mention_mount_point(fstab, mention);
    }
    return NULL;
}
