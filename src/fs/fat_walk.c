#include "bootshift/fs/fat_walk.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "fs/fat.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <xxhash.h>

#define ENTRY_SIZE 32
#define DIRECTORY_LIMIT (65536 * ENTRY_SIZE) /* FAT's own */
#define DEPTH_LIMIT 128
#define TABLE_WINDOW 16384 /* entries */
#define UNITS_AN_ENTRY 13
#define LONG_NAME_ENTRIES 20
/* A board with no clock dates every edit alike, so files as small as a configuration are read. */
#define READ_UP_TO (64 * KIB)

enum {
    ATTRIBUTE_LABEL = 0x08,
    ATTRIBUTE_DIRECTORY = 0x10,
    ATTRIBUTES_OF_LONG_NAME = 0x0f,
    LOWER_CASE_NAME = 0x08,
    LOWER_CASE_EXTENSION = 0x10,
    MARK_DELETED = 0xe5,
};

struct walk {
    const struct fs_reader *reader;
    struct fat_geometry fat;
    uint8_t table[TABLE_WINDOW * 4];
    uint64_t table_first; /* the entry that it starts with */
    uint64_t directories;
    fat_visitor *visit;
    void *context;
    bool lists_only, visits_directories;
    struct extents *written; /* for fat_list() */
    const char *hashed;      /* the path for fat_hash(), which visits nothing */
    uint64_t hash;
    bool is_found;
};

static int next_cluster(struct walk *walk, uint64_t *cluster)
{
    const struct fat_geometry *fat = &walk->fat;
    uint64_t first = round_down(*cluster, TABLE_WINDOW),
             count = min_u64(TABLE_WINDOW, fat->clusters + 2 - first);
    if (first != walk->table_first)
        TRY(walk->reader->read(walk->reader->context, walk->table, (size_t)(count * fat->bits + 7) / 8,
                               fat->table_start + first * fat->bits / 8));
    walk->table_first = first;
    *cluster = fat_table_entry(walk->table, *cluster - first, fat->bits);
    return 0;
}

/* Up to the end of the chain, or `limit` bytes, and moves `next` on. Returns whether the chain ended first.
 */
static int read_chain(struct walk *walk, uint64_t *next, uint64_t limit, struct text *out)
{
    const struct fat_geometry *fat = &walk->fat;
    uint64_t cluster = *next;
    while (out->size < limit) {
        uint64_t first = cluster, count = 0;
        if (cluster < 2 || cluster >= fat->clusters + 2)
            return 1;
        while (cluster == first + count && cluster < fat->clusters + 2 &&
               out->size + count * fat->cluster < limit) {
            TRY(next_cluster(walk, &cluster));
            count++;
        }
        AUTO_FREE char *data = xalloc_aligned((size_t)(count * fat->cluster));
        TRY(walk->reader->read(walk->reader->context, data, (size_t)(count * fat->cluster),
                               fat->data_start + (first - 2) * fat->cluster));
        text_add(out, data, (size_t)(count * fat->cluster));
        *next = cluster;
    }
    return 0;
}

struct long_name {
    uint16_t units[LONG_NAME_ENTRIES * UNITS_AN_ENTRY + 1];
    uint8_t checksum;
};

static void take_long_name_part(struct long_name *name, const uint8_t *entry)
{
    static const uint8_t offsets[UNITS_AN_ENTRY] = {1, 3, 5, 7, 9, 14, 16, 18, 20, 22, 24, 28, 30};
    size_t part = (size_t)(entry[0] & 0x1f) - 1;
    if (entry[0] & 0x40)
        *name = (struct long_name){.checksum = entry[13]};
    for (size_t i = 0; part < LONG_NAME_ENTRIES && i < UNITS_AN_ENTRY; i++)
        name->units[part * UNITS_AN_ENTRY + i] = (uint16_t)get_le(entry + offsets[i], 2);
}

static void add_code_point(struct text *out, uint32_t point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    text_add(out, &(uint8_t){(uint8_t)(leads[more] | point >> 6 * more)}, 1);
    while (more--)
        text_add(out, &(uint8_t){(uint8_t)(0x80 | (point >> 6 * more & 0x3f))}, 1);
}

/* Of code page 850, in which mtools reads a name that has no long form. */
static const uint16_t upper_half[128] = {
    0xc7,   0xfc,   0xe9,   0xe2,   0xe4,   0xe0,   0xe5,   0xe7,   0xea,   0xeb,   0xe8,   0xef,   0xee,
    0xec,   0xc4,   0xc5,   0xc9,   0xe6,   0xc6,   0xf4,   0xf6,   0xf2,   0xfb,   0xf9,   0xff,   0xd6,
    0xdc,   0xf8,   0xa3,   0xd8,   0xd7,   0x192,  0xe1,   0xed,   0xf3,   0xfa,   0xf1,   0xd1,   0xaa,
    0xba,   0xbf,   0xae,   0xac,   0xbd,   0xbc,   0xa1,   0xab,   0xbb,   0x2591, 0x2592, 0x2593, 0x2502,
    0x2524, 0xc1,   0xc2,   0xc0,   0xa9,   0x2563, 0x2551, 0x2557, 0x255d, 0xa2,   0xa5,   0x2510, 0x2514,
    0x2534, 0x252c, 0x251c, 0x2500, 0x253c, 0xe3,   0xc3,   0x255a, 0x2554, 0x2569, 0x2566, 0x2560, 0x2550,
    0x256c, 0xa4,   0xf0,   0xd0,   0xca,   0xcb,   0xc8,   0x131,  0xcd,   0xce,   0xcf,   0x2518, 0x250c,
    0x2588, 0x2584, 0xa6,   0xcc,   0x2580, 0xd3,   0xdf,   0xd4,   0xd2,   0xf5,   0xd5,   0xb5,   0xfe,
    0xde,   0xda,   0xdb,   0xd9,   0xfd,   0xdd,   0xaf,   0xb4,   0xad,   0xb1,   0x2017, 0xbe,   0xb6,
    0xa7,   0xf7,   0xb8,   0xb0,   0xa8,   0xb7,   0xb9,   0xb3,   0xb2,   0x25a0, 0xa0};

static void add_short_part(struct text *out, const uint8_t *part, size_t length, bool is_lower)
{
    while (length && part[length - 1] == ' ')
        length--;
    for (size_t i = 0; i < length; i++)
        if (part[i] >= 0x80)
            add_code_point(out, upper_half[part[i] - 0x80]);
        else
            text_add(out, &(char){(char)(is_lower ? tolower(part[i]) : part[i])}, 1);
}

static void add_name(struct text *out, const uint8_t *entry, const struct long_name *name)
{
    uint8_t sum = 0;
    for (size_t i = 0; i < 11; i++)
        sum = (uint8_t)((sum << 7 | sum >> 1) + entry[i]);
    if (name->units[0] && name->checksum == sum) {
        for (const uint16_t *unit = name->units; *unit; unit++) {
            bool is_pair = (*unit & 0xfc00) == 0xd800 && (unit[1] & 0xfc00) == 0xdc00;
            add_code_point(out, is_pair ? 0x10000 + ((*unit & 0x3ffU) << 10 | (unit[1] & 0x3ffU)) : *unit);
            unit += is_pair;
        }
        return;
    }
    add_short_part(out, entry, 8, entry[12] & LOWER_CASE_NAME);
    text_add_string(out, entry[8] == ' ' ? "" : ".");
    add_short_part(out, entry + 8, 3, entry[12] & LOWER_CASE_EXTENSION);
}

static int64_t time_of(const uint8_t *entry)
{
    int clock = (int)get_le(entry + 22, 2), date = (int)get_le(entry + 24, 2);
    return timegm(&(struct tm){.tm_year = 80 + (date >> 9),
                               .tm_mon = (date >> 5 & 15) - 1,
                               .tm_mday = date & 31,
                               .tm_hour = clock >> 11,
                               .tm_min = clock >> 5 & 63,
                               .tm_sec = (clock & 31) * 2});
}

static int find_untouched_place(struct walk *walk, uint64_t cluster, struct fat_entry *file)
{
    const struct fat_geometry *fat = &walk->fat;
    uint64_t place = fat->cluster;
    for (uint64_t done = 0; done < file->size; done += fat->cluster) {
        uint64_t start = fat->data_start + (cluster - 2) * fat->cluster;
        if (cluster < 2 || cluster >= fat->clusters + 2 || extents_touch(walk->written, start, fat->cluster))
            return 0;
        place = XXH3_64bits((uint64_t[]){place, start}, 2 * sizeof(place));
        TRY(next_cluster(walk, &cluster));
    }
    file->untouched_place = place;
    return 0;
}

static int visit_file(struct walk *walk, const uint8_t *entry, uint64_t cluster, const char *path)
{
    struct fat_entry file = {.path = path, .size = get_le(entry + 28, 4), .modified = time_of(entry)};
    AUTO(text_free) struct text facts = {0};
    if (!walk->lists_only && file.size <= READ_UP_TO && !ends_with(path, ".dtbo") &&
        !ends_with(path, ".dtb")) {
        TRY(read_chain(walk, &cluster, file.size, &facts));
        facts.size = (size_t)min_u64(facts.size, file.size);
    } else {
        text_add(&facts, entry + 22, 4);
        file.is_unread = true;
        if (walk->written)
            TRY(find_untouched_place(walk, cluster, &file));
    }
    text_add(&facts, entry + 28, 4);
    for (const char *letter = path; *letter; letter++)
        text_add(&facts, &(char){(char)tolower((unsigned char)*letter)}, 1);
    file.version = XXH3_64bits(facts.data, facts.size);
    return walk->visit(walk->context, &file);
}

/* The sum does not depend on the order of a directory's entries. */
static int hash_entry(struct walk *walk, const uint8_t *entry, uint64_t cluster, const char *path)
{
    const char *name = path + strlen(walk->hashed);
    uint64_t hash = XXH3_64bits(name, strlen(name));
    walk->is_found = true;
    for (uint64_t left = entry[11] & ATTRIBUTE_DIRECTORY ? 0 : get_le(entry + 28, 4); left;) {
        AUTO(text_free) struct text piece = {0};
        uint64_t size = min_u64(left, MIB);
        TRY(interrupt_check());
        if (TRY(read_chain(walk, &cluster, size, &piece)))
            return fault("%s on the FAT has lost a part of its data", path);
        hash = XXH3_64bits_withSeed(piece.data, (size_t)size, hash);
        left -= size;
    }
    walk->hash += hash;
    return 0;
}

static int walk_directory(struct walk *walk, uint64_t cluster, const char *path, unsigned depth);

static bool lies_in(const char *path, const char *place)
{
    size_t length = strlen(place);
    return strncasecmp(path, place, length) == 0 && (!path[length] || path[length] == '/');
}

static int visit_entry(struct walk *walk, const uint8_t *entry, const char *path, unsigned depth)
{
    uint64_t first = get_le(entry + 26, 2) | (walk->fat.bits == 32 ? get_le(entry + 20, 2) << 16 : 0);
    bool is_directory = entry[11] & ATTRIBUTE_DIRECTORY;
    if (walk->hashed && lies_in(path, walk->hashed))
        TRY(hash_entry(walk, entry, first, path));
    else if (walk->hashed && !lies_in(walk->hashed, path))
        return 0;
    else if (!walk->hashed && !is_directory)
        return visit_file(walk, entry, first, path);
    else if (walk->visits_directories)
        TRY(walk->visit(walk->context, &(struct fat_entry){.path = path, .is_directory = true}));
    return is_directory ? walk_directory(walk, first, path, depth + 1) : 0;
}

static int read_directory(struct walk *walk, uint64_t cluster, const char *path, struct text *out)
{
    const struct fat_geometry *fat = &walk->fat;
    if (*path || fat->bits == 32) {
        /* Directories that hold each other, or a chain that returns to itself. */
        if (++walk->directories > fat->clusters || !TRY(read_chain(walk, &cluster, DIRECTORY_LIMIT + 1, out)))
            return fault("the FAT's directory %s/ is damaged", path);
        return 0;
    }
    AUTO_FREE char *data = xalloc((size_t)(fat->data_start - fat->root_start) + 1);
    TRY(walk->reader->read(walk->reader->context, data, (size_t)(fat->data_start - fat->root_start),
                           fat->root_start));
    text_add(out, data, (size_t)(fat->data_start - fat->root_start));
    return 0;
}

static int walk_directory(struct walk *walk, uint64_t cluster, const char *path, unsigned depth)
{
    AUTO(text_free) struct text entries = {0};
    struct long_name name = {0};
    if (depth > DEPTH_LIMIT)
        return refuse("the FAT's directories are nested more than %d deep", DEPTH_LIMIT);
    TRY(interrupt_check());
    TRY(read_directory(walk, cluster, path, &entries));
    for (size_t at = 0; at + ENTRY_SIZE <= entries.size && entries.data[at]; at += ENTRY_SIZE) {
        const uint8_t *entry = (const uint8_t *)entries.data + at;
        if (entry[0] != MARK_DELETED && (entry[11] & 0x3f) == ATTRIBUTES_OF_LONG_NAME) {
            take_long_name_part(&name, entry);
            continue;
        }
        if (entry[0] != MARK_DELETED && entry[0] != '.' && !(entry[11] & ATTRIBUTE_LABEL)) {
            AUTO(text_free) struct text child = {0};
            text_format(&child, "%s/", path);
            add_name(&child, entry, &name);
            TRY(visit_entry(walk, entry, child.data, depth));
        }
        name.units[0] = 0;
    }
    return 0;
}

static int walk_all(const struct fs_reader *reader, struct walk *walk)
{
    walk->reader = reader;
    walk->table_first = UINT64_MAX;
    TRY(fat_read_geometry(reader, &walk->fat));
    return walk_directory(walk, get_le(walk->fat.boot_sector + 44, 4), "", 0);
}

int fat_walk(const struct fs_reader *reader, fat_visitor *visit, void *context)
{
    AUTO_FREE struct walk *walk = xalloc(sizeof(*walk));
    walk->visit = visit;
    walk->context = context;
    return walk_all(reader, walk);
}

int fat_walk_names(const struct fs_reader *reader, fat_visitor *visit, void *context)
{
    AUTO_FREE struct walk *walk = xalloc(sizeof(*walk));
    walk->visit = visit;
    walk->context = context;
    walk->lists_only = true;
    return walk_all(reader, walk);
}

int fat_hash(const struct fs_reader *reader, const char *path, uint64_t *hash)
{
    AUTO_FREE struct walk *walk = xalloc(sizeof(*walk));
    walk->hashed = path;
    TRY(walk_all(reader, walk));
    *hash = walk->hash;
    return walk->is_found;
}

static int add_to_tree(void *tree, const struct fat_entry *entry)
{
    struct fat_entry *added = LIST_APPEND((struct fat_tree *)tree);
    *added = *entry;
    added->path = xstrdup(entry->path);
    return 0;
}

/* A slash comes before every other character. */
static int compare_entries(const void *a, const void *b)
{
    const unsigned char *first = (const void *)((const struct fat_entry *)a)->path,
                        *second = (const void *)((const struct fat_entry *)b)->path;
    for (; *first && *first == *second; first++)
        second++;
    return (*first == '/' ? 1 : *first) - (*second == '/' ? 1 : *second);
}

int fat_list(const struct fs_reader *reader, struct extents *written, struct fat_tree *out)
{
    AUTO_FREE struct walk *walk = xalloc(sizeof(*walk));
    walk->visit = add_to_tree;
    walk->context = out;
    walk->visits_directories = true;
    walk->written = written;
    TRY(walk_all(reader, walk));
    out->cluster = walk->fat.cluster;
    if (out->count)
        qsort(out->items, out->count, sizeof(*out->items), compare_entries);
    return 0;
}

const struct fat_entry *fat_tree_find(const struct fat_tree *tree, const char *path)
{
    const struct fat_entry key = {.path = path};
    return tree->count ? bsearch(&key, tree->items, tree->count, sizeof(key), compare_entries) : NULL;
}

void fat_tree_free(struct fat_tree *tree)
{
    FOR_EACH (entry, tree)
        free((char *)entry->path);
    free(tree->items);
    *tree = (struct fat_tree){0};
}

bool fat_paths_cover(const struct strings *paths, const char *path)
{
    for (size_t i = 0; paths && i < paths->count; i++)
        if (lies_in(path, paths->items[i]))
            return true;
    return false;
}
