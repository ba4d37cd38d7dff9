/* Making a change to a copy, at once or from its journal. */
#include "copy/files/target.h"

#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/stamp.h"
#include "copy/files/attributes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int set_attributes(struct target *target, struct handle file, const void *data, size_t size)
{
    struct attributes wanted;
    struct stat found;
    AUTO_CLOSE int fd = TRY(target_unlock(target, file, false, &found));
    memcpy(&wanted, data, sizeof(wanted));
    if (attributes_set(&target->tree, fd, &found, data, size) < 0)
        return target_failure(target, "set the attributes of", file);
    struct lock lock = {file,
                        wanted.flags & LOCK_FLAGS,
                        id_is_subvolume(&target->tree, file.id),
                        wanted.is_read_only,
                        wanted.is_default,
                        S_ISDIR(found.st_mode)};
    FOR_EACH (earlier, &target->locks)
        if (handle_equal(earlier->file, file)) {
            *earlier = lock;
            return 0;
        }
    if (lock.flags || lock.is_subvolume)
        *LIST_APPEND(&target->locks) = lock;
    return 0;
}

/* Each entry is its handle, a letter for its kind, and its name with a NUL. */
void entries_pack(const struct entries *entries, struct text *out)
{
    FOR_EACH (entry, entries) {
        text_add(out, &entry->handle, sizeof(entry->handle));
        text_add(out, entry->is_directory ? "d" : "f", 1);
        text_add(out, entry->name, strlen(entry->name) + 1);
    }
}

const char *entry_unpack(const char *packed, struct entry *out)
{
    memcpy(&out->handle, packed, sizeof(out->handle));
    out->is_directory = packed[sizeof(out->handle)] == 'd';
    out->name = (char *)packed + sizeof(out->handle) + 1;
    return out->name + strlen(out->name) + 1;
}

static int set_entries(struct target *target, struct handle directory, const char *packed, size_t size)
{
    AUTO(entries_free) struct entries present = {0};
    struct stat found;
    struct entry wanted;
    AUTO_CLOSE int fd = TRY(target_unlock(target, directory, false, &found));
    /* A project's directory takes no files of another. */
    if (flags_change(fd, FS_PROJINHERIT_FL, 0) < 0 ||
        entries_read(&target->tree, directory, fd, &present) < 0)
        return target_failure(target, "list", directory);
    AUTO_FREE bool *stays = xalloc(present.count + 1);
    for (const char *next = packed; next < packed + size;) {
        next = entry_unpack(next, &wanted);
        const struct entry *entry = entries_find(&present, wanted.name);
        if (entry && entry->handle.id == wanted.handle.id)
            stays[entry - present.items] = true;
    }
    bool is_top = directory.id == target->tree.top.id || id_is_subvolume(&target->tree, directory.id);
    FOR_EACH (entry, &present)
        if (!stays[entry - present.items] &&
            !(is_top && entry->is_directory && streq(entry->name, COPY_STATE_NAME)))
            TRY(pool_take(target, directory, fd, entry));
    for (const char *next = packed; next < packed + size;) {
        next = entry_unpack(next, &wanted);
        const struct entry *entry = entries_find(&present, wanted.name);
        if (!entry || !stays[entry - present.items])
            TRY(pool_give(target, directory, fd, &wanted));
    }
    return 0;
}

/* ext2 and ext3 files can have no holes punched in old kernels. */
static int punch(int fd, uint64_t offset, uint64_t length)
{
    static const char zeros[4096];
    if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)length) == 0)
        return 0;
    for (uint64_t done = 0; errno == EOPNOTSUPP; done += sizeof(zeros)) {
        if (done >= length)
            return 0;
        size_t size = (size_t)min_u64(sizeof(zeros), length - done);
        if (pwrite(fd, zeros, size, (off_t)(offset + done)) != (ssize_t)size)
            return errno = EIO, -1;
    }
    return -1;
}

/*
 * When ftruncate() or fallocate() moves an ext4 file's data out of its inode, the new block goes through the
 * journal, whose checkpoint later undoes what was written to it meanwhile. A write moves the data safely.
 */
static int move_data_out_of_inode(int fd, const struct change *change)
{
    const off_t past_any_inode = 4095;
    struct stat found;
    if (change->kind == CHANGE_WRITE || !(flags_of(fd) & FS_INLINE_DATA_FL))
        return 0;
    if (fstat(fd, &found) < 0)
        return -1;
    if (change->kind == CHANGE_RESIZE && change->length <= (uint64_t)found.st_size)
        return 0;
    return pwrite(fd, "", 1, past_any_inode) != 1 || fdatasync(fd) < 0 ? -1 : ftruncate(fd, found.st_size);
}

static int change_content(struct target *target, struct handle file, const struct change *change,
                          const char *data)
{
    struct stat found;
    AUTO_CLOSE int fd = TRY(target_unlock(target, file, true, &found));
    if (move_data_out_of_inode(fd, change) < 0)
        return target_failure(target, "write", file);
    int result = 0;
    if (target->is_replaying && fstat(fd, &found) < 0)
        return target_failure(target, "examine", file);
    if (change->kind == CHANGE_RESIZE)
        result = ftruncate(fd, (off_t)change->length);
    else if (change->kind == CHANGE_PUNCH)
        result = punch(fd, change->offset, change->length);
    else if (change->kind == CHANGE_ALLOCATE)
        result = -!!(errno = posix_fallocate(fd, (off_t)change->offset, (off_t)change->length));
    else
        result = write_exactly(fd, data, change->size, change->offset, "a file");
    /* Should this be cut short, a newer time means that somebody else has written since. */
    if (result < 0 ||
        (target->is_replaying && futimens(fd, (struct timespec[]){found.st_atim, found.st_mtim}) < 0))
        return target_failure(target, "write", file);
    return change->size ? read_back_add(&target->read_back, file, change->offset, data, change->size) : 0;
}

static int make_change(void *context, const struct change *change, const void *data)
{
    struct target *target = context;
    struct handle file = {change->id, change->generation};
    switch (change->kind) {
    case CHANGE_ATTRIBUTES:
        return set_attributes(target, file, data, change->size);
    case CHANGE_ENTRIES:
        return set_entries(target, file, data, change->size);
    case CHANGE_ROUND:
        return read_back_finish(&target->read_back);
    default:
        return change_content(target, file, change, data);
    }
}

int target_change(struct target *target, bool later, enum change_kind kind, struct handle file,
                  uint64_t offset, uint64_t length, const void *data, size_t size)
{
    struct change change = {kind, (uint32_t)size, file.id, file.generation, offset, length};
    return later && target->journal.path ? journal_add(&target->journal, &change, data)
                                         : make_change(target, &change, data);
}

int target_replay(struct target *target, const char *journal)
{
    target->is_replaying = true;
    TRY(journal_replay(journal, make_change, target));
    return read_back_finish(&target->read_back);
}
