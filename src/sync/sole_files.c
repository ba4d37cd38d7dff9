#include "bootshift/sync/sole_files.h"

#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/tree.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

bool file_count_is_large(const struct file_count *count)
{
    return count->files >= 100 || count->bytes >= 100 * MIB;
}

void sole_files_free(struct sole_files *files)
{
    FOR_EACH (file, files)
        free(file->path);
    free(files->items);
    strings_free(&files->examples);
    strings_free(&files->public_examples);
    *files = (struct sole_files){0};
}

const char *sole_kind_name(enum sole_kind kind)
{
    static const char *const names[] = {"new", "changed", "unreadable", "deleted"};
    return names[kind];
}

char *sole_files_describe(const struct sole_files *files, bool is_public)
{
    const struct strings *shown = is_public ? &files->public_examples : &files->examples;
    AUTO_FREE char *examples = strings_join(shown, ", ");
    if (files->total == shown->count)
        return xstrdup(examples);
    return xformat("%" PRIu64 " files, such as %s", files->total, examples);
}

/* An owner knows a photo by its name, and not the files of a service. */
static unsigned rank_of(const char *path)
{
    bool is_hidden = *path_name(path) == '.';
    if (starts_with(path, "/etc/"))
        return 2;
    for (const char *const *place = ARGV("/var/lib/", "/var/spool/", "/var/tmp/", "/usr/", "/boot/"); *place;
         place++)
        if (starts_with(path, *place))
            return 3;
    return is_hidden;
}

static bool comes_first(unsigned rank, const char *path, const struct example *other)
{
    return !other->full || rank < other->rank || (rank == other->rank && strcmp(path, other->full) < 0);
}

static void offer_example(struct sole_list *list, const struct sole_file *file, const char *top,
                          const char *root)
{
    size_t skipped =
        root && starts_with(file->path, root) && file->path[strlen(root)] == '/' ? strlen(root) : 0;
    unsigned rank = rank_of(file->path + skipped);
    struct example *last = &list->examples[COUNT_OF(list->examples) - 1];
    if (!comes_first(rank, file->path + skipped, last))
        return;
    AUTO_FREE char *where = root ? xstrdup("") : xformat(" on partition %u", file->partition);
    AUTO_FREE char *public = top ? tree_public_path(top, file->path) : xstrdup(file->path);
    free(last->full);
    free(last->public);
    *last = (struct example){rank, xformat("%s%s", file->path + skipped, where),
                             xformat("%.100s%s", public + (strlen(public) > skipped ? skipped : 0), where)};
    for (; last > list->examples && comes_first(rank, last->full, last - 1); last--) {
        struct example lower = last[-1];
        last[-1] = *last;
        *last = lower;
    }
}

void sole_list_add(struct sole_list *list, struct sole_file file, uint64_t version, const char *top,
                   const char *root)
{
    struct sole_files *files = list->files;
    files->total++;
    files->bytes += file.size;
    files->digest += XXH3_64bits_withSeed(file.path, strlen(file.path), version);
    offer_example(list, &file, top, root);
    if (files->count < SOLE_FILES_LIMIT) {
        file.path = xstrdup(file.path);
        *LIST_APPEND(files) = file;
    }
}

static int compare_files(const void *a, const void *b)
{
    const struct sole_file *first = a, *second = b;
    if (first->partition != second->partition)
        return first->partition < second->partition ? -1 : 1;
    return strcmp(first->path, second->path);
}

void sole_list_finish(struct sole_list *list)
{
    struct sole_files *files = list->files;
    if (files->count)
        qsort(files->items, files->count, sizeof(*files->items), compare_files);
    for (size_t i = 0; i < COUNT_OF(list->examples) && list->examples[i].full; i++) {
        strings_add(&files->examples, list->examples[i].full);
        if (!strings_contain(&files->public_examples, list->examples[i].public))
            strings_add(&files->public_examples, list->examples[i].public);
        free_pointer(&list->examples[i].full);
        free_pointer(&list->examples[i].public);
    }
}
