#include "bootshift/base/held_name.h"

#include "bootshift/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#define LINK_LIMIT 40
#define DIRECTORY_FLAGS (O_PATH | O_DIRECTORY)

struct walk {
    struct held_name at;
    bool follows_links;
    unsigned links;
    unsigned open_foreign_links; /* other users' links, whose destinations are being walked */
};

bool is_another_user(uid_t user)
{
    const char *invoker = geteuid() == 0 ? getenv("SUDO_UID") : NULL;
    return user != 0 && user != geteuid() && !(invoker && strtoul(invoker, NULL, 10) == user);
}

bool directory_is_shared(int directory)
{
    struct stat found;
    return fstat(directory, &found) < 0 || is_another_user(found.st_uid) ||
           found.st_mode & (S_IWGRP | S_IWOTH);
}

int name_open(const struct held_name *entry, int flags)
{
    return openat(entry->directory, entry->name,
                  flags | O_CLOEXEC | O_NOCTTY | (entry->is_kernel_link ? 0 : O_NOFOLLOW), 0600);
}

int name_examine(const struct held_name *entry, struct stat *out)
{
    return fstatat(entry->directory, entry->name, out, entry->is_kernel_link ? 0 : AT_SYMLINK_NOFOLLOW);
}

char *name_as_path(const struct held_name *entry)
{
    return xformat("/proc/self/fd/%d/%s", entry->directory, entry->name);
}

static void set_name(struct held_name *entry, const char *name)
{
    free(entry->name);
    entry->name = xstrdup(name);
    entry->is_kernel_link = false;
}

static int enter(struct held_name *at)
{
    int inner = name_open(at, DIRECTORY_FLAGS);
    if (inner < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : fail_errno("cannot open %s", at->path);
    close_descriptor(&at->directory);
    at->directory = inner;
    set_name(at, ".");
    return 1;
}

static bool is_open_to(const struct stat *found, uid_t user)
{
    return found->st_uid == user || (S_ISDIR(found->st_mode) && found->st_mode & S_IWOTH);
}

/* Whether `user` could have changed or replaced it without root's help. */
static bool is_within_reach(const struct held_name *at, uid_t user)
{
    struct stat directory, found;
    if (fstat(at->directory, &directory) < 0)
        return false;
    if (name_examine(at, &found) < 0)
        return errno == ENOENT && is_open_to(&directory, user);
    if (S_ISDIR(found.st_mode) || S_ISBLK(found.st_mode))
        return is_open_to(&found, user);
    return found.st_uid == user ||
           (is_open_to(&directory, user) && (directory.st_uid == user || !(directory.st_mode & S_ISVTX)));
}

static int walk_path(struct walk *walk, const char *path);

static int refuse_link(const struct held_name *at, const char *destination)
{
    return with_remedy(
        refuse("%s leads through another user's link to %s, which is not that user's", at->path, destination),
        "If that is the place you mean, name it directly.");
}

/* Leaves the walk at a name that is no link. Owner and destination are read from one descriptor. */
static int follow_link(struct walk *walk)
{
    struct held_name *at = &walk->at;
    struct stat found;
    struct statfs filesystem;
    char destination[PATH_MAX] = {0};
    if (name_examine(at, &found) < 0 || !S_ISLNK(found.st_mode))
        return 1;
    AUTO_CLOSE int link = name_open(at, O_PATH);
    if (link < 0 || fstat(link, &found) < 0 || fstatfs(link, &filesystem) < 0 ||
        readlinkat(link, "", destination, sizeof(destination) - 1) < 0)
        return fail_errno("cannot follow %s", at->path);
    if (++walk->links > LINK_LIMIT)
        return refuse("%s is a loop of symbolic links", at->path);
    if (filesystem.f_type == PROC_SUPER_MAGIC) {
        at->is_kernel_link = true;
        return walk->open_foreign_links ? refuse_link(at, destination) : 1;
    }
    bool is_foreign = is_another_user(found.st_uid);
    walk->open_foreign_links += is_foreign;
    if (!TRY(walk_path(walk, destination)))
        return 0;
    walk->open_foreign_links -= is_foreign;
    return is_foreign && !is_within_reach(at, found.st_uid) ? refuse_link(at, destination) : 1;
}

static int walk_path(struct walk *walk, const char *path)
{
    AUTO(strings_free) struct strings names = {0};
    if (*path == '/' && walk->follows_links)
        strings_add(&names, "/");
    strings_split(&names, path, "/");
    if (ends_with(path, "/"))
        strings_add(&names, ".");
    FOR_EACH (name, &names) {
        if (name != names.items && !TRY(enter(&walk->at)))
            return 0;
        set_name(&walk->at, *name);
        if (walk->follows_links && !TRY(follow_link(walk)))
            return 0;
    }
    return 1;
}

static int find(const char *start, const char *path, bool follows_links, struct held_name *out)
{
    struct walk walk = {.at = {.directory = open(start, DIRECTORY_FLAGS | O_CLOEXEC), .path = xstrdup(path)},
                        .follows_links = follows_links};
    set_name(&walk.at, "");
    int status = walk.at.directory < 0 ? fail_errno("cannot open %s", path) : walk_path(&walk, path);
    int cause = errno;
    if (status > 0)
        *out = walk.at;
    else
        name_close(&walk.at);
    errno = cause;
    return status;
}

int name_find(const char *path, struct held_name *out)
{
    return find(*path == '/' ? "/" : ".", path, true, out);
}

int name_find_beneath(const char *top, const char *path, struct held_name *out)
{
    return find(top, path, false, out);
}

int name_beside(const struct held_name *entry, const char *suffix, struct held_name *out)
{
    *out = (struct held_name){.name = xformat("%s%s", entry->name, suffix),
                              .path = xformat("%s%s", entry->path, suffix),
                              .directory = fcntl(entry->directory, F_DUPFD_CLOEXEC, 0)};
    return out->directory < 0 ? fail_errno("cannot open the directory of %s", entry->path) : 0;
}

void name_close(struct held_name *entry)
{
    if (entry->name)
        close_descriptor(&entry->directory);
    free(entry->name);
    free(entry->path);
    *entry = (struct held_name){0};
}

int path_open(const char *path, int flags)
{
    AUTO(name_close) struct held_name entry = {0};
    int fd = TRY(name_find(path, &entry)) ? name_open(&entry, flags) : -1;
    return fd < 0 ? refuse_errno("cannot open %s", path) : fd;
}
