#include "bootshift/clone/level.h"

#include "bootshift/base/error.h"
#include "bootshift/copy/follower.h"
#include "bootshift/fs/stamp.h"

#include <stdlib.h>

struct level_partition *level_add(struct level *level, unsigned number)
{
    struct level_partition *partition = LIST_APPEND(&level->partitions);
    partition->number = number;
    return partition;
}

void level_free(struct level *level)
{
    FOR_EACH (partition, &level->partitions) {
        strings_free(&partition->spared);
        strings_free(&partition->ignored);
        strings_free(&partition->changed_on_target);
    }
    free_pointer(&level->partitions.items);
    level->partitions.count = 0;
}

static int level_fat(struct volume *from, struct volume *to, const struct strings *spared, const char *path)
{
    AUTO(strings_free) struct strings names = {0};
    TRY(volume_list(from, *path ? path : "/", &names));
    FOR_EACH (name, &names) {
        AUTO_FREE char *inner = xformat("%s/%s", path, *name);
        AUTO(text_free) struct text content = {0};
        if (strings_contain(spared, inner))
            continue;
        if (TRY(volume_kind(from, inner)) == FILE_DIRECTORY)
            TRY(level_fat(from, to, spared, inner));
        else if (TRY(volume_read(from, inner, 1U << 30, &content)))
            TRY(volume_write(to, inner, content.data, content.size, 0644));
    }
    return 0;
}

int level_run(struct level *level)
{
    FOR_EACH (partition, &level->partitions) {
        AUTO(strings_free) struct strings left_out = {0};
        FOR_EACH (path, &partition->spared)
            strings_add(&left_out, *path);
        if (partition->excludes)
            FOR_EACH (pattern, partition->excludes)
                strings_add(&left_out, *pattern);
        struct partition_copy copy = {.source = level->source,
                                      .target = level->target,
                                      .from = table_find(level->source_table, partition->number),
                                      .to = table_find(level->target_table, partition->number),
                                      .reuse = true,
                                      .excludes = &left_out,
                                      .totals = &level->totals};
        const struct filesystem *filesystem = filesystem_find(copy.from->fs.type);
        if (filesystem && filesystem->holds_tree) {
            TRY(copy_files(&copy));
            partition->instant = copy.instant;
        } else if (filesystem == &filesystem_fat) {
            AUTO(volumes_release)
            struct volumes *source = volumes_open(level->source, level->source_table, false);
            AUTO(volumes_release)
            struct volumes *target = volumes_open(level->target, level->target_table, true);
            struct volume *from, *to;
            TRY(volumes_get(source, partition->number, &from));
            TRY(volumes_get(target, partition->number, &to));
            TRY(level_fat(from, to, &partition->spared, ""));
            TRY(volumes_close(&target));
        }
    }
    return 0;
}

int level_measure(struct level *level, uint64_t *bytes)
{
    *bytes = 0;
    FOR_EACH (partition, &level->partitions)
        *bytes += table_find(level->source_table, partition->number)->size;
    return 0;
}

int level_stamp(const struct medium *medium, const struct table *table, struct volumes *volumes)
{
    FOR_EACH (partition, table) {
        const struct filesystem *filesystem = filesystem_find(partition->fs.type);
        struct volume *volume;
        if (filesystem && filesystem->holds_tree && TRY(volumes_get(volumes, partition->number, &volume)))
            TRY(stamp_set(medium, partition, volume));
    }
    return 0;
}

int follow_run(const struct follow *follow)
{
    return follower_serve(follow->source, follow->table, follow->ready, follow->context);
}

int follow_is_running(const struct medium *source)
{
    return follower_find(source);
}

int follow_stop(const struct medium *source)
{
    return follower_stop(source);
}
