#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/commands/bench.h"
#include "bootshift/disk/claim.h"
#include "bootshift/disk/signatures.h"
#include "bootshift/disk/table_write.h"

#include <stdlib.h>
#include <sys/stat.h>

/* Of the largest filesystem that can take a scratch file, on that one device if `only` is not 0. */
static int find_mount_point(const struct place *place, uint64_t size, dev_t only, char **directory)
{
    AUTO(users_free) struct users users = {0};
    const struct user *best = NULL;
    TRY(users_of(place, size, &users));
    FOR_EACH (user, &users)
        if (user->mount_point && user->writable && (!only || user->device == only) &&
            (!best || user->size > best->size) && bench_check_directory(user->mount_point) == 0)
            best = user;
    *directory = best ? xstrdup(best->mount_point) : NULL;
    return 0;
}

static int open_disk(const char *path, bool destructive, struct bench_operand *out)
{
    TRY(medium_open(path, &out->medium));
    /* Not the name that was given: one under /dev/disk/by-id has the serial number in it. */
    out->label = xstrdup(path_name(out->medium.path));
    if (out->medium.size < MIB)
        return refuse("%s is too small to benchmark", out->medium.path);
    if (!destructive)
        return find_mount_point(&out->medium.place, out->medium.size, 0, &out->directory);
    return claim_check(&out->medium);
}

int bench_operand_open(const char *path, bool destructive, struct bench_operand *out)
{
    struct stat found;
    *out = (struct bench_operand){.medium = MEDIUM_CLOSED};
    if (stat(path, &found) == 0 && S_ISDIR(found.st_mode)) {
        out->label = xstrdup(path);
        out->directory = xstrdup(path);
        return bench_check_directory(path);
    }
    int status = open_disk(path, destructive, out);
    if (status == 0 || destructive || out->label || stat(path, &found) < 0 || !S_ISBLK(found.st_mode))
        return status;

    /* A partition, or a disk that only root may open, still serves if it is mounted. */
    struct error refusal = *error_last();
    struct place place = place_of_device(found.st_rdev);
    AUTO_FREE char *node = realpath(path, NULL);
    out->label = xstrdup(path_name(node ? node : path));
    if (find_mount_point(&place, 1, found.st_rdev, &out->directory) == 0 && out->directory)
        return 0;
    *error_last() = refusal;
    return status;
}

void bench_operand_close(struct bench_operand *operand)
{
    free(operand->label);
    free(operand->directory);
    medium_close(&operand->medium);
}

int bench_operand_clear(struct bench_operand *operand)
{
    AUTO(signatures_free) struct signatures signatures = {0};
    TRY(signatures_find(&operand->medium, &signatures));
    FOR_EACH (signature, &signatures) {
        AUTO_FREE void *zeros = xalloc(signature->size);
        TRY(medium_write(&operand->medium, zeros, signature->size, signature->offset));
    }
    TRY(medium_flush(&operand->medium));
    return table_announce(&operand->medium, NULL);
}
