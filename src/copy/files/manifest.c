#include "copy/files/manifest.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/copy/journal.h"
#include "bootshift/fs/tree.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <xxhash.h>

#define ITEMS_A_PAGE 4096

/* The file is a journal of these records. Change RECORD_START with their layout. */
enum {
    RECORD_LARGE = 4,
    RECORD_DATA,
    RECORD_PIECES,
    RECORD_END,
    RECORD_START = 100
};

/* Kept out of the helper processes, each of which would come to hold a copy. Like xalloc(), it cannot fail.
 */
static void *map_unshared(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        abort();
    madvise(memory, size, MADV_DONTFORK);
    return memory;
}

static void unmap_slots(const struct lookup *lookup)
{
    if (lookup->slots)
        munmap(lookup->slots, lookup->slot_count * sizeof(*lookup->slots));
}

void *lookup_at(const struct lookup *lookup, size_t index)
{
    return lookup->pages[index / ITEMS_A_PAGE] + index % ITEMS_A_PAGE * lookup->item_size;
}

static uint64_t key_at(const struct lookup *lookup, size_t index)
{
    return *(const uint64_t *)lookup_at(lookup, index);
}

static uint32_t *slot_for(const struct lookup *lookup, uint64_t key)
{
    size_t slot = (size_t)(XXH3_64bits(&key, sizeof(key)) % lookup->slot_count);
    while (lookup->slots[slot] && key_at(lookup, lookup->slots[slot] - 1) != key)
        slot = (slot + 1) % lookup->slot_count;
    return &lookup->slots[slot];
}

void *lookup_find(const struct lookup *lookup, uint64_t key)
{
    uint32_t number = lookup->count ? *slot_for(lookup, key) : 0;
    return number ? lookup_at(lookup, number - 1) : NULL;
}

void *lookup_get(struct lookup *lookup, uint64_t key)
{
    if (lookup->count >= lookup->slot_count / 4 * 3) {
        unmap_slots(lookup);
        lookup->slot_count = lookup->count * 2 + 1024;
        lookup->slots = map_unshared(lookup->slot_count * sizeof(*lookup->slots));
        for (size_t i = 0; i < lookup->count; i++)
            *slot_for(lookup, key_at(lookup, i)) = (uint32_t)i + 1;
    }
    uint32_t *slot = slot_for(lookup, key);
    if (!*slot) {
        size_t page = lookup->count / ITEMS_A_PAGE;
        if (lookup->count % ITEMS_A_PAGE == 0) {
            lookup->pages = xrealloc(lookup->pages, (page + 1) * sizeof(*lookup->pages));
            lookup->pages[page] = map_unshared(ITEMS_A_PAGE * lookup->item_size);
        }
        *(uint64_t *)lookup_at(lookup, lookup->count) = key;
        *slot = (uint32_t)++lookup->count;
    }
    return lookup_at(lookup, *slot - 1);
}

static void lookup_free(struct lookup *lookup)
{
    for (size_t i = 0; i < lookup->count; i += ITEMS_A_PAGE)
        munmap(lookup->pages[i / ITEMS_A_PAGE], ITEMS_A_PAGE * lookup->item_size);
    free(lookup->pages);
    unmap_slots(lookup);
    *lookup = (struct lookup){.item_size = lookup->item_size};
}

struct manifest manifest_new(void)
{
    return (struct manifest){{.item_size = sizeof(struct node)},
                             {.item_size = sizeof(struct directory_node)},
                             {.item_size = sizeof(struct home)},
                             {.item_size = sizeof(struct sibling)},
                             {.item_size = sizeof(struct large_file)}};
}

void large_file_forget(struct manifest *manifest, uint64_t source)
{
    struct large_file *large = lookup_find(&manifest->large_files, source);
    if (!large)
        return;
    free(large->hashes);
    extents_free(&large->data);
    free(large->current.items);
    *large = (struct large_file){.source = source};
}

/* The record's kind is the index. */
static struct lookup *flat_table(const struct manifest *manifest, size_t kind)
{
    const struct lookup *tables[] = {&manifest->files, &manifest->directories, &manifest->homes,
                                     &manifest->siblings};
    return (struct lookup *)tables[kind];
}

void manifest_free(struct manifest *manifest)
{
    for (size_t i = 0; i < manifest->large_files.count; i++)
        large_file_forget(manifest, key_at(&manifest->large_files, i));
    lookup_free(&manifest->large_files);
    for (size_t kind = 0; kind < RECORD_LARGE; kind++)
        lookup_free(flat_table(manifest, kind));
}

void manifest_into_versions(struct manifest *manifest, struct versions *out)
{
    for (size_t i = 0; i < manifest->directories.count; i++) {
        const struct node *node = lookup_at(&manifest->directories, i);
        if (node->id && node->version)
            *LIST_APPEND(out) = node->version;
    }
    unmap_slots(&manifest->files);
    manifest->files.slots = NULL;
    for (size_t i = 0; i < manifest->files.count; i++) {
        const struct node *node = lookup_at(&manifest->files, i);
        if (node->id && node->version)
            *LIST_APPEND(out) = node->version;
        if ((i + 1) % ITEMS_A_PAGE == 0)
            madvise(manifest->files.pages[i / ITEMS_A_PAGE], ITEMS_A_PAGE * sizeof(*node), MADV_DONTNEED);
    }
    manifest_free(manifest);
}

void *node_find(const struct lookup *nodes, uint64_t key)
{
    struct node *node = lookup_find(nodes, key);
    return node && node->id ? node : NULL;
}

struct node *copied_node(const struct manifest *manifest, uint64_t source, bool is_directory)
{
    if (!is_directory)
        return node_find(&manifest->files, source);
    const struct home *home = lookup_find(&manifest->homes, source);
    struct directory_node *copy = home ? node_find(&manifest->directories, home->place) : NULL;
    return copy && copy->source == source ? &copy->node : NULL;
}

struct handle node_handle(const struct node *node)
{
    return (struct handle){node->id, node->generation};
}

void node_attach(struct node *node, struct handle target, unsigned state)
{
    *node = (struct node){.key = node->key,
                          .id = target.id,
                          .generation = (uint32_t)target.generation,
                          .state = (uint8_t)(state | NODE_TOUCHED)};
}

uint64_t hash_numbers(uint64_t a, uint64_t b)
{
    return XXH3_64bits((uint64_t[]){a, b}, 2 * sizeof(a)) | 1;
}

uint64_t place_key(uint64_t parent, const char *name)
{
    /* Not as a seed: with short names, XXH3 lets a change of the seed cancel a change of the name. */
    return hash_numbers(parent, XXH3_64bits(name, strlen(name)));
}

uint32_t mark_of(const struct stat *found)
{
    return (uint32_t)(file_version(found) >> MARK_SHIFT);
}

static bool is_worth_keeping(const struct manifest *manifest, size_t kind, const void *item)
{
    const struct sibling *sibling = item;
    if (kind < 2)
        return ((const struct node *)item)->id;
    if (kind == 2)
        return node_find(&manifest->directories, ((const struct home *)item)->place);
    return node_find(&manifest->files, sibling->source);
}

static int put(struct journal *file, size_t kind, uint64_t id, uint64_t length, const void *data, size_t size)
{
    return journal_add(
        file, &(struct change){.kind = (uint32_t)kind, .size = (uint32_t)size, .id = id, .length = length},
        data);
}

static int save_table(const struct manifest *manifest, size_t kind, struct journal *file)
{
    const struct lookup *table = flat_table(manifest, kind);
    AUTO(text_free) struct text page = {0};
    for (size_t i = 0; i < table->count; i++) {
        if (is_worth_keeping(manifest, kind, lookup_at(table, i)))
            text_add(&page, lookup_at(table, i), table->item_size);
        if ((i + 1) % ITEMS_A_PAGE == 0 || i + 1 == table->count) {
            TRY(put(file, kind, 0, 0, page.data, page.size));
            page.size = 0;
        }
    }
    return 0;
}

int manifest_save(const struct manifest *manifest, const char *path, uint64_t id)
{
    AUTO(journal_close) struct journal file = {0};
    TRY(journal_create(path, &file));
    TRY(put(&file, RECORD_START, id, 0, NULL, 0));
    for (size_t kind = 0; kind < RECORD_LARGE; kind++)
        TRY(save_table(manifest, kind, &file));
    for (size_t i = 0; i < manifest->large_files.count; i++) {
        const struct large_file *large = lookup_at(&manifest->large_files, i);
        if (!large->chunk || !node_find(&manifest->files, large->source))
            continue;
        TRY(put(&file, RECORD_LARGE, large->source, large->chunk, large->hashes,
                large->hash_count * sizeof(*large->hashes)));
        TRY(put(&file, RECORD_DATA, large->source, 0, large->data.items,
                large->data.count * sizeof(*large->data.items)));
        TRY(put(&file, RECORD_PIECES, large->source, 0, large->current.items,
                large->current.count * sizeof(*large->current.items)));
    }
    TRY(put(&file, RECORD_END, 0, 0, NULL, 0));
    return journal_finish(&file);
}

struct loading {
    struct manifest *manifest;
    uint64_t id;
    bool started, ended;
};

static void load_large(struct large_file *large, const struct change *record, const void *data)
{
    if (record->kind == RECORD_LARGE) {
        large->chunk = record->length;
        large->hash_count = record->size / sizeof(*large->hashes);
        large->hashes = memcpy(xrealloc(large->hashes, (size_t)record->size + 1), data, record->size);
    }
    const struct extent *ranges = data;
    for (size_t i = 0; record->kind == RECORD_DATA && i < record->size / sizeof(*ranges); i++)
        extents_add(&large->data, ranges[i].start, ranges[i].end - ranges[i].start);
    const struct piece *pieces = data;
    for (size_t i = 0; record->kind == RECORD_PIECES && i < record->size / sizeof(*pieces); i++)
        *LIST_APPEND(&large->current) = pieces[i];
}

static int load_record(void *context, const struct change *record, const void *data)
{
    struct loading *loading = context;
    if (!loading->started) {
        loading->started = true;
        return record->kind == RECORD_START && record->id == loading->id ? 0 : fail("another manifest");
    }
    loading->ended = record->kind == RECORD_END;
    if (record->kind >= RECORD_LARGE) {
        if (!loading->ended)
            load_large(lookup_get(&loading->manifest->large_files, record->id), record, data);
        return 0;
    }
    struct lookup *table = flat_table(loading->manifest, record->kind);
    for (size_t at = 0; at + table->item_size <= record->size; at += table->item_size) {
        const void *item = (const char *)data + at;
        memcpy(lookup_get(table, *(const uint64_t *)item), item, table->item_size);
    }
    return 0;
}

int manifest_load(const char *path, uint64_t id, struct manifest *out)
{
    struct loading loading = {.manifest = out, .id = id};
    if (id && journal_replay(path, load_record, &loading) > 0 && loading.ended)
        return 1;
    manifest_free(out);
    return interrupt_check();
}
