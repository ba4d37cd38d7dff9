/*
 * populate DIRECTORY ENTRIES [aged|riddled|tiny]: fills a directory with about that many files and
 * directories, of the sizes found in a root filesystem, the same each time. aged     then replaces a third of
 * the files, three times over, as package upgrades do riddled  writes twice as many files and deletes half at
 * random, so that every other file is a hole tiny     leaves nineteen files in twenty empty, for measures of
 * the number of files alone
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILES_A_DIRECTORY 9
#define DIRECTORIES_A_PARENT 40
#define LARGEST (4 << 20)

static uint64_t next_random(void)
{
    static uint64_t state = 88172645463325252U;
    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}

static void require(int condition, const char *what)
{
    if (!condition) {
        perror(what);
        exit(1);
    }
}

/* Most files are tiny, and a few large ones hold much of the data. */
static size_t random_size(void)
{
    uint64_t draw = next_random() % 1000;
    return 1 + (size_t)(next_random() % (draw < 650   ? 4096
                                         : draw < 950 ? 20000
                                         : draw < 998 ? 180000
                                                      : LARGEST));
}

static void name_file(char *path, size_t size, long file)
{
    long directory = file / FILES_A_DIRECTORY;
    snprintf(path, size, "p%ld", directory / DIRECTORIES_A_PARENT);
    mkdir(path, 0755);
    snprintf(path, size, "p%ld/d%ld", directory / DIRECTORIES_A_PARENT, directory);
    mkdir(path, 0755);
    snprintf(path, size, "p%ld/d%ld/f%ld", directory / DIRECTORIES_A_PARENT, directory, file);
}

static int is_tiny;

static void write_file(const char *path)
{
    static uint64_t noise[2 * LARGEST / 8];
    for (size_t i = 0; !noise[2 * LARGEST / 8 - 1]; i++)
        noise[i] = next_random();
    size_t size = !is_tiny ? random_size() : next_random() % 20 ? 0 : 1000;
    int fd = open(path, O_WRONLY | O_CREAT, 0644);
    require(fd >= 0 && write(fd, (char *)noise + next_random() % LARGEST, size) == (ssize_t)size &&
                close(fd) == 0,
            path);
}

int main(int argc, char **argv)
{
    char path[96], new_path[100];
    require(argc >= 3 && chdir(argv[1]) == 0, "usage: populate DIRECTORY ENTRIES [aged|riddled|tiny]");
    is_tiny = argc > 3 && strcmp(argv[3], "tiny") == 0;
    int riddled = argc > 3 && strcmp(argv[3], "riddled") == 0, top = open(".", O_RDONLY);
    long files = strtol(argv[2], NULL, 10) * FILES_A_DIRECTORY / (FILES_A_DIRECTORY + 1) * (riddled ? 2 : 1);
    for (long file = 0; file < files; file++) {
        name_file(path, sizeof(path), file);
        write_file(path);
    }
    for (int rounds = riddled ? 1 : argc > 3 && !is_tiny ? 3 : 0; rounds > 0; rounds--) {
        require(syncfs(top) == 0, "sync");
        for (long file = 0; file < files; file++) {
            if (next_random() % (riddled ? 2 : 3))
                continue;
            name_file(path, sizeof(path), file);
            snprintf(new_path, sizeof(new_path), "%s.new", path);
            if (!riddled)
                write_file(new_path);
            require((riddled ? unlink(path) : rename(new_path, path)) == 0, path);
        }
    }
    return 0;
}
