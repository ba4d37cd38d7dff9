#include "sync/strays.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/baseline.h"
#include "bootshift/fs/tree.h"
#include "sync/survivors.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#define PIECE ((size_t)(256 * KIB))

void strays_add(struct strays *strays, const char *path, const struct stat *found)
{
    *LIST_APPEND(strays) = (struct stray){xstrdup(path), *found, false};
}

void strays_free(struct strays *strays)
{
    FOR_EACH (stray, strays)
        free(stray->path);
    free(strays->items);
    *strays = (struct strays){0};
}

/* Of its size, time and content. Returns whether it could be read. */
static bool hash_file(struct volume *volume, const char *path, const struct stat *found, uint64_t *hash)
{
    AUTO(name_close) struct held_name name = {0};
    AUTO_FREE char *piece = xrealloc(NULL, PIECE);
    *hash = likeness_of(found);
    if (name_find_beneath(volume_directory(volume), path, &name) <= 0)
        return false;
    if (S_ISLNK(found->st_mode)) {
        ssize_t length = readlinkat(name.directory, name.name, piece, PIECE);
        *hash = XXH3_64bits_withSeed(piece, length < 0 ? 0 : (size_t)length, *hash);
        return length >= 0;
    }
    AUTO_CLOSE int fd = S_ISREG(found->st_mode) ? name_open(&name, O_RDONLY | O_NONBLOCK) : -1;
    for (uint64_t at = 0; at < (uint64_t)found->st_size; at += PIECE) {
        size_t length = (size_t)min_u64(PIECE, (uint64_t)found->st_size - at);
        if (interrupt_check() < 0 || read_exactly(fd, piece, length, at, "") < 0)
            return false;
        *hash = XXH3_64bits_withSeed(piece, length, *hash);
    }
    return true;
}

struct seeking {
    struct volume *other;
    struct versions sought, met, contents; /* the first two are likenesses */
};

static void seeking_free(struct seeking *seeking)
{
    versions_free(&seeking->sought);
    versions_free(&seeking->met);
    versions_free(&seeking->contents);
}

static int note_if_alike(void *context, const char *path, const struct stat *found)
{
    struct seeking *seeking = context;
    uint64_t content;
    if (!S_ISDIR(found->st_mode) && versions_contain(&seeking->sought, likeness_of(found)) &&
        hash_file(seeking->other, path, found, &content)) {
        *LIST_APPEND(&seeking->met) = likeness_of(found);
        *LIST_APPEND(&seeking->contents) = content;
    }
    return TREE_GO_ON;
}

int strays_seek(struct strays *strays, struct volume *own, struct volume *other)
{
    AUTO(seeking_free) struct seeking seeking = {.other = other};
    if (!strays->count)
        return 0;
    FOR_EACH (stray, strays)
        *LIST_APPEND(&seeking.sought) = likeness_of(&stray->found);
    versions_sort(&seeking.sought);
    TRY(tree_walk(volume_directory(other), true, note_if_alike, &seeking));
    versions_sort(&seeking.met);
    versions_sort(&seeking.contents);
    FOR_EACH (stray, strays) {
        uint64_t content;
        stray->is_elsewhere = versions_contain(&seeking.met, likeness_of(&stray->found)) &&
                              hash_file(own, stray->path, &stray->found, &content) &&
                              versions_contain(&seeking.contents, content);
    }
    return interrupt_check();
}
