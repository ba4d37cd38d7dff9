/*
 * churn DIRECTORY SEED FIRST [LAST]: takes those steps of a random history of a tree, or all from FIRST until
 * SIGTERM. Each step is one call or one store, and then its number goes into the file "step". So a copy of
 * any instant is the replay of that many steps, or of one more. A step that fails does so in the replay too.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define LARGE (6 << 20)
#define PAGE 4096

static uint64_t state;
static volatile sig_atomic_t stopping;

static unsigned below(unsigned limit)
{
    uint64_t mixed = state += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return (unsigned)((mixed ^ mixed >> 31) % limit);
}

static void stop(int number)
{
    stopping = number;
}

/* Few names, so that they collide. Now and then a file takes a directory's. */
static void pick(char *path, int is_directory)
{
    for (unsigned depth = below(3); depth; depth--)
        path += sprintf(path, "d%u/", below(3));
    unsigned number = below(3);
    sprintf(path, "%c%u", is_directory || !below(40) ? 'd' : 'f', number);
}

static void store_through_map(int fd, off_t offset, char value)
{
    struct stat found;
    if (fstat(fd, &found) < 0 || !found.st_size)
        return;
    char *map = mmap(NULL, (size_t)found.st_size, PROT_WRITE, MAP_SHARED, fd, 0);
    map[offset % found.st_size] = value;
    munmap(map, (size_t)found.st_size);
}

static int change_content(const char *path, unsigned kind)
{
    char data[PAGE];
    off_t offset = below(below(4) ? 20000 : LARGE);
    size_t size = 1 + below(PAGE - (unsigned)(offset % PAGE));
    memset(data, 1 + (int)below(255), size);
    int fd = open(path, O_RDWR | O_NOFOLLOW), result = 0;
    if (kind < 4)
        result = (int)pwrite(fd, data, size, offset);
    else if (kind == 4)
        store_through_map(fd, offset, *data);
    else if (kind == 5)
        result = ftruncate(fd, offset);
    else
        result = fallocate(fd, kind == 6 ? FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE : 0, offset,
                           1 + below(90000));
    close(fd);
    return result;
}

static int take_step(char *mapped)
{
    static const struct timespec long_ago[] = {{1000000000, 5}, {1000000000, 5}};
    char path[32], other[32], name[16];
    unsigned kind = below(30);
    int is_directory = kind >= 24 || (kind >= 20 && below(2));
    pick(path, is_directory);
    pick(other, is_directory);
    sprintf(name, "user.%u", below(3));
    if (kind < 8)
        return change_content(below(6) ? path : "database", kind);
    switch (kind) {
    case 8:
        return mapped[below(LARGE)] = 'm';
    case 9:
    case 10:
    case 11:
        return mknod(path, S_IFREG | 0644, 0);
    case 12:
        return unlink(path);
    case 13:
        return link(path, other);
    case 14:
        return below(4) ? 0 : symlink(name, path);
    case 15:
    case 24:
        return rename(path, other);
    case 16:
    case 25:
        return renameat2(AT_FDCWD, path, AT_FDCWD, other, RENAME_EXCHANGE);
    case 17:
    case 18:
    case 19:
        return utimensat(AT_FDCWD, below(6) ? path : "database", long_ago, AT_SYMLINK_NOFOLLOW);
    case 20:
        return lsetxattr(path, name, other, strlen(other), 0);
    case 21:
        return lremovexattr(path, name);
    case 22:
        return chmod(path, 0700 | below(64));
    case 23:
        return lchown(path, below(3), (gid_t)-1);
    case 26:
        return rmdir(path);
    default:
        return mkdir(path, 0755);
    }
}

int main(int argc, char **argv)
{
    if (argc < 4 || chdir(argv[1]) < 0)
        return fputs("usage: churn DIRECTORY SEED FIRST [LAST]\n", stderr), 2;
    int counter = open("step", O_WRONLY | O_CREAT, 0644), map_file = open("mapped", O_RDWR | O_CREAT, 0644);
    uint64_t seed = strtoull(argv[2], NULL, 10), last = argc > 4 ? strtoull(argv[4], NULL, 10) : UINT64_MAX;
    close(open("database", O_WRONLY | O_CREAT, 0644));
    char *mapped =
        ftruncate(map_file, LARGE) < 0 ? MAP_FAILED : mmap(NULL, LARGE, PROT_WRITE, MAP_SHARED, map_file, 0);
    if (mapped == MAP_FAILED)
        return perror("churn"), 1;
    signal(SIGTERM, stop);
    for (uint64_t step = strtoull(argv[3], NULL, 10); step <= last && !stopping; step++) {
        char line[24];
        state = seed << 32 ^ step * 0xd1342543de82ef95U;
        take_step(mapped);
        if (pwrite(counter, line, (size_t)sprintf(line, "%-12llu\n", (unsigned long long)step), 0) < 0)
            return perror("churn"), 1;
        if (argc == 4)
            usleep(1000);
    }
    return 0;
}
