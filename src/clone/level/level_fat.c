#include "clone/level/level_fat.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/task.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/selection.h"
#include "bootshift/fs/mtools.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define LIST_LIMIT ((size_t)(256 * MIB))
#define LISTS "/" COPY_STATE_NAME "/fat"

struct fat_file {
    char *path, *folded; /* FAT knows no letter case */
    bool is_directory;
    uint64_t size, hash;
};

struct fat_tree {
    struct fat_file *items; /* directories before what is in them */
    size_t count;
};

static void fat_tree_free(struct fat_tree *tree)
{
    FOR_EACH (file, tree) {
        free(file->path);
        free(file->folded);
    }
    free(tree->items);
}

static char *fold(const char *path)
{
    char *folded = xstrdup(path);
    for (char *letter = folded; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return folded;
}

static bool is_covered(const struct strings *paths, const struct fat_file *file, bool or_above)
{
    AUTO(strings_free) struct strings folded = {0};
    FOR_EACH (path, paths) {
        AUTO_FREE char *one = fold(*path);
        strings_add(&folded, one);
    }
    return paths_cover(&folded, file->folded) || (or_above && paths_lie_under(&folded, file->folded));
}

static const struct fat_file *find(const struct fat_tree *tree, const struct fat_file *like)
{
    FOR_EACH (file, tree)
        if (streq(file->folded, like->folded) && file->is_directory == like->is_directory)
            return file;
    return NULL;
}

struct hashing {
    XXH3_state_t *state;
    uint64_t size;
};

static int hash_piece(void *context, const char *data, size_t size)
{
    struct hashing *hashing = context;
    XXH3_64bits_update(hashing->state, data, size);
    hashing->size += size;
    return 0;
}

/* Sets the size and the hash. A directory has those of an empty file. */
static int measure_file(struct volume *volume, const char *path, struct fat_file *out)
{
    struct hashing hashing = {XXH3_createState(), 0};
    XXH3_64bits_reset(hashing.state);
    int status = out->is_directory ? 0 : volume_scan(volume, path, hash_piece, &hashing);
    out->size = hashing.size;
    out->hash = XXH3_64bits_digest(hashing.state);
    XXH3_freeState(hashing.state);
    return status;
}

static int read_tree(struct volume *volume, const char *directory, struct fat_tree *out)
{
    AUTO(strings_free) struct strings names = {0};
    TRY(volume_list(volume, *directory ? directory : "/", &names));
    FOR_EACH (name, &names) {
        AUTO_FREE char *path = xformat("%s/%s", directory, *name);
        bool is_directory = TRY(volume_kind(volume, path)) == FILE_DIRECTORY;
        TRY(interrupt_check());
        struct fat_file *file = LIST_APPEND(out);
        *file = (struct fat_file){.path = xstrdup(path), .folded = fold(path), .is_directory = is_directory};
        TRY(measure_file(volume, path, file));
        if (is_directory)
            TRY(read_tree(volume, path, out));
    }
    return 0;
}

static char *line_for(const struct fat_file *file)
{
    return xformat("%016" PRIx64 " %s", file->hash, file->folded);
}

/* Returns 1 and the first filesystem that can hold the lists, or 0. */
static int find_holder(const struct table *table, struct volumes *volumes, struct volume **out)
{
    FOR_EACH (partition, table) {
        const struct filesystem *filesystem = filesystem_find(partition->fs.type);
        if (filesystem && filesystem->holds_tree)
            return volumes_get(volumes, partition->number, out);
    }
    return 0;
}

static int save_list(const struct medium *medium, struct volume *holder, unsigned number,
                     const struct strings *lines)
{
    AUTO_FREE char *path = xformat(LISTS "/%u", number);
    AUTO_FREE char *list = strings_join(lines, "\n");
    TRY(copy_make_state_directory(volume_directory(holder), medium->path, path_name(LISTS)));
    return volume_write(holder, path, list, strlen(list), 0600);
}

static void add_lines(const struct fat_tree *tree, struct strings *lines)
{
    FOR_EACH (file, tree) {
        AUTO_FREE char *line = line_for(file);
        if (!file->is_directory && !strings_contain(lines, line))
            strings_add(lines, line);
    }
}

int fat_stamp(const struct medium *medium, const struct table *table, struct volumes *volumes,
              unsigned number)
{
    AUTO(fat_tree_free) struct fat_tree tree = {0};
    AUTO(strings_free) struct strings lines = {0};
    struct volume *volume, *holder;
    if (!TRY(find_holder(table, volumes, &holder)) || !TRY(volumes_get(volumes, number, &volume)))
        return 0;
    TRY(read_tree(volume, "", &tree));
    add_lines(&tree, &lines);
    return save_list(medium, holder, number, &lines);
}

/* Whether `path` can be used as it is. A link that was set aside earlier must not be followed. */
static int is_free(struct volume *volume, const char *path, bool for_directory)
{
    AUTO_FREE char *resolved = NULL;
    int status = volume_resolve(volume, path, &resolved);
    if (status == ERROR_REFUSED || (TRY(status) == 0 && !streq(resolved, path)))
        return 0;
    int kind = TRY(volume_kind(volume, path));
    return kind == FILE_MISSING || (for_directory && kind == FILE_DIRECTORY);
}

int level_find_aside(const struct level *level, struct volume *volume, const char *path, char **aside)
{
    AUTO(strings_free) struct strings names = {0};
    strings_split(&names, path, "/");
    TRY(volume_make_private_directory(volume, level->aside));
    *aside = xstrdup(level->aside);
    FOR_EACH (name, &names) {
        AUTO_FREE char *parent = *aside;
        *aside = xformat("%s/%s", parent, *name);
        for (unsigned number = 2; !TRY(is_free(volume, *aside, name[1])); number++) {
            free(*aside);
            *aside = xformat("%s/%s.%u", parent, *name, number);
        }
    }
    AUTO_FREE char *parent = path_parent(*aside);
    return volume_make_directory(volume, parent);
}

struct fat_job {
    struct level *level;
    struct level_partition *partition;
    struct volumes *source_files, *target_files;
    struct volume *source, *target;
    struct fat_tree wanted, present;
    struct strings stamped; /* the lines of the files that bootshift left there */
    bool has_list;
};

static void fat_job_free(struct fat_job *job)
{
    volumes_release(&job->source_files);
    volumes_release(&job->target_files);
    fat_tree_free(&job->wanted);
    fat_tree_free(&job->present);
    strings_free(&job->stamped);
}

static bool is_due(const struct fat_job *job, const struct fat_file *file)
{
    const struct fat_file *present = find(&job->present, file);
    return !is_covered(&job->partition->spared, file, false) && (!present || present->hash != file->hash);
}

static int read_list(struct fat_job *job)
{
    AUTO(text_free) struct text list = {0};
    AUTO_FREE char *path = xformat(LISTS "/%u", job->partition->number);
    struct volume *holder;
    job->has_list = TRY(find_holder(job->level->target_table, job->target_files, &holder)) &&
                    TRY(volume_read(holder, path, LIST_LIMIT, &list));
    strings_split(&job->stamped, text_string(&list), "\n");
    return 0;
}

/* Without a list, any file that differs may be somebody's, and is kept where that was asked for. */
static bool is_foreign(const struct fat_job *job, const struct fat_file *file)
{
    AUTO_FREE char *line = line_for(file);
    return !file->is_directory && !ends_with(file->folded, "/" FAT_TEMPORARY_NAME) &&
           !is_covered(&job->partition->ignored, file, false) &&
           (job->has_list ? !strings_contain(&job->stamped, line) : job->level->aside != NULL);
}

static int clear_away(struct fat_job *job, const struct fat_file *file)
{
    const struct fat_file *wanted = find(&job->wanted, file);
    if (is_covered(&job->partition->spared, file, true) || (wanted && wanted->hash == file->hash))
        return 0;
    if (is_foreign(job, file)) {
        AUTO_FREE char *aside = NULL;
        strings_add(&job->partition->changed_on_target, file->path);
        if (job->level->aside) {
            TRY(level_find_aside(job->level, job->target, file->path, &aside));
            return volume_rename(job->target, file->path, aside);
        }
    }
    return wanted ? 0 : volume_remove(job->target, file->path);
}

/* The file takes its name only once it has been read back. */
static int replace_file(struct fat_job *job, const struct fat_file *file)
{
    AUTO_FREE char *parent = path_parent(file->path);
    AUTO_FREE char *temporary = xformat("%s/" FAT_TEMPORARY_NAME, streq(parent, "/") ? "" : parent);
    struct fat_file found = {0};
    TRY(volume_copy(job->source, file->path, job->target, temporary));
    TRY(measure_file(job->target, temporary, &found));
    if (found.hash == file->hash)
        return volume_rename(job->target, temporary, file->path);
    TRY(volume_remove(job->target, temporary));
    TRY(measure_file(job->source, file->path, &found));
    return found.hash == file->hash ? fault("%s does not read back as it was written", file->path)
                                    : fail("%s changed while it was being copied", file->path);
}

static int bring_over(struct fat_job *job, const struct fat_file *file)
{
    AUTO_FREE char *line = line_for(file);
    TRY(interrupt_check());
    if (file->is_directory)
        return volume_make_directory(job->target, file->path);
    if (!find(&job->present, file) && strings_contain(&job->stamped, line) &&
        !is_covered(&job->partition->ignored, file, false))
        strings_add(&job->partition->changed_on_target, file->path);
    TRY(replace_file(job, file));
    job->level->totals.bytes_read += file->size;
    job->level->totals.bytes_written += file->size;
    return 0;
}

static int read_present(void *context)
{
    struct fat_job *job = context;
    return read_tree(job->target, "", &job->present);
}

static int open_job(struct fat_job *job, bool writable)
{
    AUTO(task_release) struct task meanwhile = {0};
    const struct level *level = job->level;
    job->source_files = volumes_open(level->source, level->source_table, false);
    job->target_files = volumes_open(level->target, level->target_table, writable);
    TRY(volumes_get(job->source_files, job->partition->number, &job->source));
    TRY(volumes_get(job->target_files, job->partition->number, &job->target));
    task_start(&meanwhile, read_present, job);
    TRY(read_tree(job->source, "", &job->wanted));
    return task_finish(&meanwhile);
}

static int check_room(const struct fat_job *job, uint64_t *due)
{
    uint64_t size = table_find(job->level->target_table, job->partition->number)->size, largest = 0;
    uint64_t cluster = size > 8 * GIB ? 32 * KIB : size > 256 * MIB ? 4 * KIB : 2 * KIB, needed = size / 128;
    FOR_EACH (file, &job->wanted) {
        const struct fat_file *present = find(&job->present, file);
        needed += is_covered(&job->partition->spared, file, false) ? 0 : round_up(file->size, cluster);
        *due += is_due(job, file) ? file->size : 0;
        /* A file is replaced at one stroke, so both versions are there for a moment. */
        largest = max_u64(largest, present && is_due(job, file) ? present->size : 0);
    }
    FOR_EACH (file, &job->present)
        needed += is_covered(&job->partition->spared, file, false) ? round_up(file->size, cluster) : 0;
    if (*due && needed + largest > size)
        return refuse("partition %u of %s is too small by %s", job->partition->number,
                      job->level->target->path, format_size(needed + largest - size).text);
    return 0;
}

static int attempt(struct partition_copy *copy, const struct source_access *access)
{
    AUTO(fat_job_free) struct fat_job job = *(struct fat_job *)copy->context;
    AUTO(strings_free) struct strings either = {0};
    struct volume *holder;
    (void)access;
    TRY(open_job(&job, true));
    TRY(read_list(&job));
    /* Should this be cut short, the new files must not look like somebody else's. */
    FOR_EACH (line, &job.stamped)
        strings_add(&either, *line);
    add_lines(&job.wanted, &either);
    if (job.has_list && either.count != job.stamped.count &&
        TRY(find_holder(job.level->target_table, job.target_files, &holder)))
        TRY(save_list(job.level->target, holder, job.partition->number, &either));
    for (size_t i = job.present.count; i-- > 0;)
        TRY(clear_away(&job, &job.present.items[i]));
    FOR_EACH (file, &job.wanted)
        if (is_due(&job, file))
            TRY(bring_over(&job, file));
    return volumes_close(&job.target_files);
}

int fat_level(struct level *level, struct level_partition *partition, uint64_t *due)
{
    AUTO(fat_job_free) struct fat_job job = {.level = level, .partition = partition};
    AUTO(source_access_close) struct source_access access = {0};
    struct partition_copy copy = {
        .source = level->source, .from = table_find(level->source_table, partition->number), .context = &job};
    if (due) {
        TRY(open_job(&job, false));
        return check_room(&job, due);
    }
    TRY(source_access_open(copy.source, copy.from, &access));
    TRY(copy_while_quiet(&copy, &access, attempt));
    partition->instant = copy.origin.instant;
    partition->write_mark = copy.write_mark;
    return 0;
}
