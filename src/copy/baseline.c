#include "bootshift/copy/baseline.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/settings.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/partition.h"
#include "bootshift/fs/fat_walk.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/statvfs.h>
#include <xxhash.h>

/*
 * A list is a file: this head, the versions, and their hash, each in eight bytes with the lowest first. Its
 * name is OF.PEER.copied and a part's key, OF.PEER.shared if it holds for both filesystems, or OF.edited.
 */
#define HEAD "bsknown1"
#define WORD 8
#define LIST_LIMIT ((size_t)(512 * MIB))
#define GUESSES 12
#define EDITS_KEPT 4096
#define DIRECTORY "/" COPY_STATE_NAME "/" BASELINE_NAME

void versions_free(struct versions *versions)
{
    free_pointer(&versions->items);
    versions->count = 0;
}

static int compare_versions(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

/* A list is saved in order, and most that are put together end in one long such list. */
static void put_in_order(struct versions *versions)
{
    uint64_t *items = versions->items;
    size_t count = versions->count, tail = count - 1;
    while (tail && items[tail - 1] <= items[tail])
        tail--;
    if (tail > count / 8) {
        qsort(items, count, sizeof(*items), compare_versions);
        return;
    }
    AUTO_FREE uint64_t *head = memcpy(xalloc((tail + 1) * sizeof(*head)), items, tail * sizeof(*head));
    qsort(head, tail, sizeof(*head), compare_versions);
    for (size_t taken = 0, next = tail, put = 0; taken < tail; put++)
        items[put] = next < count && items[next] < head[taken] ? items[next++] : head[taken++];
}

void versions_sort(struct versions *versions)
{
    size_t kept = 0;
    if (versions->count)
        put_in_order(versions);
    FOR_EACH (version, versions)
        if (!kept || versions->items[kept - 1] != *version)
            versions->items[kept++] = *version;
    versions->count = kept;
}

/* Versions are hashes, so a value tells its place nearly. That spares most of a search's cache misses. */
bool versions_contain(const struct versions *sorted, uint64_t version)
{
    size_t low = 0, high = sorted->count;
    int64_t guess = (int64_t)((version >> 32) * sorted->count >> 32);
    for (int step = 0; low < high; step++) {
        size_t at = step < GUESSES && guess >= (int64_t)low && guess < (int64_t)high ? (size_t)guess
                                                                                     : low + (high - low) / 2;
        uint64_t found = sorted->items[at];
        if (found == version)
            return true;
        uint64_t distance =
            1 + (((found < version ? version - found : found - version) >> 32) * sorted->count >> 32);
        if (found < version)
            low = at + 1;
        else
            high = at;
        guess = found < version ? (int64_t)min_u64(at + distance, high - 1)
                                : (int64_t)(at - min_u64(distance, at - low));
    }
    return false;
}

static char *list_path(const char *top, const char *of, const char *peer, const char *kind)
{
    char *path =
        xformat("%s" DIRECTORY "/%s%s%s.%s", top, *of ? of : "none", peer ? "." : "", peer ? peer : "", kind);
    for (char *letter = path + strlen(top) + strlen(DIRECTORY "/"); *letter; letter++)
        if (*letter == '/')
            *letter = '-';
    return path;
}

/* One that is damaged counts as missing: its files then look new, and are compared. */
static int load(const char *top, const char *of, const char *peer, const char *kind, struct versions *out)
{
    AUTO_FREE char *path = list_path(top, of, peer, kind);
    AUTO(text_free) struct text list = {0};
    if (!TRY(file_read(path, LIST_LIMIT, &list)))
        return 0;
    if (list.size < 2 * WORD || list.size % WORD || memcmp(list.data, HEAD, WORD) != 0 ||
        XXH3_64bits(list.data, list.size - WORD) != get_le(list.data + list.size - WORD, WORD))
        return 1;
    for (size_t at = WORD; at < list.size - WORD; at += WORD)
        *LIST_APPEND(out) = get_le(list.data + at, WORD);
    return 1;
}

static int save(const char *top, const char *path, const struct versions *versions)
{
    size_t size = (versions->count + 2) * WORD;
    AUTO_FREE char *list = xalloc(size);
    memcpy(list, HEAD, sizeof(HEAD) - 1);
    for (size_t i = 0; i < versions->count; i++)
        put_le(list + (i + 1) * WORD, WORD, versions->items[i]);
    put_le(list + size - WORD, WORD, XXH3_64bits(list, size - WORD));
    int status = file_replace(path, list, size, 0600);
    if (status < 0)
        error_hide(top);
    return status;
}

int baseline_load_shared(const char *top, const char *of, const char *peer, struct versions *out)
{
    TRY(load(top, of, peer, "shared", out));
    versions_sort(out);
    return 0;
}

static char *copied_path(struct copied_list list)
{
    AUTO_FREE char *kind = xformat("copied%s", list.key);
    return list_path(list.top, list.of, list.peer, kind);
}

uint64_t baseline_count_copied(struct copied_list list)
{
    AUTO_FREE char *path = copied_path(list);
    struct stat found;
    return lstat(path, &found) == 0 && found.st_size > 2 * WORD ? (uint64_t)found.st_size / WORD - 2 : 0;
}

int baseline_load_copied(struct copied_list list, struct versions *out)
{
    AUTO_FREE char *kind = xformat("copied%s", list.key);
    return load(list.top, list.of, list.peer, kind, out);
}

int baseline_save_copied(struct copied_list list, struct versions *versions)
{
    AUTO_FREE char *path = copied_path(list);
    versions_sort(versions);
    return save(list.top, path, versions);
}

/* Returns how many lists there are. */
static int load_all_copied(const char *top, const char *of, const char *peer, struct versions *out)
{
    AUTO(strings_free) struct strings names = {0};
    AUTO_FREE char *path = list_path(top, of, peer, "copied");
    AUTO_FREE char *directory = path_parent(path);
    const char *stem = path_name(path);
    int lists = 0;
    TRY(directory_list(directory, &names));
    FOR_EACH (name, &names)
        if (starts_with(*name, stem) && !strchr(*name + strlen(stem), '.'))
            lists +=
                TRY(baseline_load_copied((struct copied_list){top, of, peer, *name + strlen(stem)}, out));
    return lists;
}

static bool holds_tree(const struct partition *partition)
{
    const struct filesystem *filesystem = filesystem_find(partition->fs.type);
    return filesystem && filesystem->holds_tree;
}

/* A FAT's lists are on the disk's first other filesystem. Returns 0 where there is none. */
static int find_top(const struct open_disk *disk, const struct partition *partition, const char **top)
{
    struct volume *volume;
    FOR_EACH (each, disk->table)
        if (!holds_tree(partition) && holds_tree(each))
            partition = each;
    if (!holds_tree(partition) || !TRY(volumes_get(disk->volumes, partition->number, &volume)))
        return 0;
    *top = volume_directory(volume);
    return 1;
}

struct gathering {
    struct versions *out;
    const struct strings *paths; /* NULL for all */
};

static int gather_from_fat(void *context, const struct fat_entry *file)
{
    const struct gathering *gathering = context;
    bool is_wanted = !gathering->paths;
    for (size_t i = 0; !is_wanted && i < gathering->paths->count; i++)
        is_wanted = strcasecmp(gathering->paths->items[i], file->path) == 0;
    if (is_wanted)
        *LIST_APPEND(gathering->out) = file->version;
    return 0;
}

static void take_version(void *out, const struct stat *found, uint64_t generation)
{
    (void)generation;
    *LIST_APPEND((struct versions *)out) = file_version(found);
}

static int gather_from_tree(void *out, const char *path, const struct stat *found)
{
    if (streq(path, "/" COPY_STATE_NAME))
        return TREE_SKIP;
    *LIST_APPEND((struct versions *)out) = file_version(found);
    return TREE_GO_ON;
}

/* What cannot be listed stays off the list, which errs on the safe side. */
static int gather_fat(const struct open_disk *disk, const struct partition *partition,
                      struct gathering gathering)
{
    struct region region = region_of(disk->medium, partition);
    struct fs_reader reader = region_reader(&region);
    int status = fat_walk(&reader, gather_from_fat, &gathering);
    return status == ERROR_FAULT || status == ERROR_REFUSED ? 0 : status;
}

bool baseline_is_opaque(const struct table *table, const struct partition *partition)
{
    return !partition->extended && !filesystem_find(partition->fs.type) &&
           !partition_is_loader(table, partition);
}

const char *baseline_key(const struct partition *partition)
{
    return filesystem_find(partition->fs.type) ? partition->fs.uuid : partition->partuuid;
}

static int hash_partition(const struct medium *medium, const struct partition *partition,
                          struct versions *out)
{
    AUTO_FREE char *piece = xalloc_aligned((size_t)MIB);
    uint64_t hash = 0;
    for (uint64_t at = 0; at < partition->size; at += MIB) {
        size_t size = (size_t)min_u64(MIB, partition->size - at);
        TRY(interrupt_check());
        TRY(medium_read(medium, piece, size, partition->start + at));
        hash = XXH3_64bits_withSeed(piece, size, hash);
    }
    *LIST_APPEND(out) = hash;
    return 0;
}

int baseline_read_versions(const struct open_disk *disk, const struct partition *partition,
                           struct versions *out)
{
    struct volume *volume;
    if (baseline_is_opaque(disk->table, partition))
        return hash_partition(disk->medium, partition, out);
    if (filesystem_kind(partition->fs.type)->holds_plain_files)
        return gather_fat(disk, partition, (struct gathering){out, NULL});
    const struct filesystem *filesystem = filesystem_kind(partition->fs.type);
    struct region region = region_of(disk->medium, partition);
    struct fs_reader reader = region_reader(&region);
    if (filesystem->read_inodes && TRY(filesystem->read_inodes(&reader, NULL, take_version, out)))
        return 0;
    if (!holds_tree(partition) || !TRY(volumes_get(disk->volumes, partition->number, &volume)))
        return 0;
    volume_warm(volume, partition);
    return tree_walk(volume_directory(volume), true, gather_from_tree, out);
}

bool baseline_has_room(const char *top, uint64_t bytes)
{
    struct statvfs usage;
    if (statvfs(top, &usage) < 0 || (usage.f_files && usage.f_ffree <= 16))
        return false;
    /* Root may use more than is available to all, but ext4 keeps up to 2% back, which counts as free. */
    uint64_t needed = bytes + 256 * KIB;
    uint64_t kept_back = min_u64((uint64_t)usage.f_blocks * usage.f_frsize / 50, 16 * MIB);
    return (uint64_t)usage.f_bavail * usage.f_frsize > needed ||
           (uint64_t)usage.f_bfree * usage.f_frsize > needed + kept_back;
}

int baseline_save_shared(const struct open_disk *disk, const struct partition *partition,
                         const struct partition *source, struct versions *versions)
{
    const char *top;
    if (!TRY(find_top(disk, partition, &top)) || !baseline_has_room(top, versions->count * WORD))
        return 0;
    AUTO_FREE char *path = list_path(top, baseline_key(partition), baseline_key(source), "shared");
    TRY(copy_make_state_directory(top, disk->medium->path, BASELINE_NAME));
    versions_sort(versions);
    return save(top, path, versions);
}

/* With the directories on the way, which the edit may have made or changed. */
static void gather_edits(struct volume *volume, const struct strings *paths, struct versions *out)
{
    AUTO(strings_free) struct strings places = {0};
    FOR_EACH (path, paths) {
        /* Our own records change all the time, and are never anybody's only copy. */
        if (strstr(*path, DEFAULT_STATE_DIR "/") || starts_with(*path, "/" COPY_STATE_NAME "/"))
            continue;
        for (const char *end = *path + strlen(*path); end && end > *path;
             end = memrchr(*path, '/', (size_t)(end - *path))) {
            AUTO_FREE char *place = xformat("%s%.*s", volume_directory(volume), (int)(end - *path), *path);
            if (!strings_contain(&places, place))
                strings_add(&places, place);
        }
    }
    FOR_EACH (place, &places) {
        struct stat found;
        if (lstat(*place, &found) == 0)
            *LIST_APPEND(out) = file_version(&found);
    }
}

static int note_edits(const struct open_disk *disk, const struct partition *partition,
                      const struct strings *paths)
{
    AUTO(versions_free) struct versions edited = {0};
    struct volume *volume;
    struct stat found;
    const char *top;
    if (!TRY(find_top(disk, partition, &top)))
        return 0;
    AUTO_FREE char *path = list_path(top, partition->fs.uuid, NULL, "edited");
    AUTO_FREE char *directory = path_parent(path);
    int64_t stamped;
    TRY(stamp_read_time(top, &stamped));
    bool has_directory = lstat(directory, &found) == 0;
    if (!has_directory && !stamped)
        return 0;
    TRY(load(top, partition->fs.uuid, NULL, "edited", &edited));
    size_t earlier = edited.count;
    if (!holds_tree(partition))
        TRY(gather_fat(disk, partition, (struct gathering){&edited, paths}));
    else if (TRY(volumes_get(disk->volumes, partition->number, &volume)))
        gather_edits(volume, paths, &edited);
    size_t dropped = earlier > EDITS_KEPT ? earlier - EDITS_KEPT : 0;
    if (edited.count == earlier || !baseline_has_room(top, edited.count * WORD))
        return 0;
    if (!has_directory)
        TRY(copy_make_state_directory(top, disk->medium->path, BASELINE_NAME));
    return save(top, path, &(struct versions){edited.items + dropped, edited.count - dropped});
}

int baseline_note_edits(const struct open_disk *disk)
{
    FOR_EACH (partition, disk->table) {
        AUTO(strings_free) struct strings paths = {0};
        volumes_take_changes(disk->volumes, partition->number, &paths);
        if (paths.count)
            TRY(note_edits(disk, partition, &paths));
    }
    return 0;
}

int baseline_load(const struct open_disk *disk, const struct partition *partition, const char *of,
                  const char *peer, struct versions *out)
{
    const char *top;
    if (!TRY(find_top(disk, partition, &top)))
        return 0;
    int lists = TRY(load_all_copied(top, of, peer, out));
    lists += TRY(load(top, of, peer, "shared", out));
    lists += TRY(load(top, peer, of, "shared", out));
    return lists > 0;
}

int baseline_load_edits(const struct open_disk *disk, const struct partition *partition, const char *of,
                        struct versions *out)
{
    const char *top;
    return TRY(find_top(disk, partition, &top)) ? load(top, of, NULL, "edited", out) : 0;
}

/* Whether the list is between two of those filesystems. */
static bool is_about(const char *name, const struct strings *uuids)
{
    AUTO(strings_free) struct strings parts = {0};
    strings_split(&parts, name, ".");
    return parts.count == 3 && strings_contain(uuids, parts.items[0]) &&
           strings_contain(uuids, parts.items[1]);
}

int baseline_inherit(const struct open_disk *source, const struct partition *from,
                     const struct open_disk *target, const struct partition *to, const struct strings *uuids)
{
    AUTO(strings_free) struct strings names = {0};
    const char *source_top, *top;
    if (!TRY(find_top(source, from, &source_top)) || !TRY(find_top(target, to, &top)))
        return 0;
    AUTO_FREE char *directory = xformat("%s" DIRECTORY, source_top);
    TRY(directory_list(directory, &names));
    FOR_EACH (name, &names) {
        AUTO(text_free) struct text list = {0};
        AUTO(text_free) struct text present = {0};
        AUTO_FREE char *old_path = xformat("%s/%s", directory, *name);
        AUTO_FREE char *path = xformat("%s" DIRECTORY "/%s", top, *name);
        if (!is_about(*name, uuids) || !TRY(file_read(old_path, LIST_LIMIT, &list)))
            continue;
        /* The target knows best what it has had itself. */
        if (TRY(file_read(path, LIST_LIMIT, &present)) &&
            (strstr(*name, baseline_key(to)) ||
             (present.size == list.size && memcmp(present.data, list.data, list.size) == 0)))
            continue;
        if (!baseline_has_room(top, list.size))
            continue;
        TRY(copy_make_state_directory(top, target->medium->path, BASELINE_NAME));
        TRY(file_replace(path, list.data, list.size, 0600));
    }
    return 0;
}
