/*
 * populate DIRECTORY ENTRIES [aged]: fills a directory with about that many files and directories, of the
 * sizes found in a root filesystem, the same each time. "aged" writes twice as many files and deletes every
 * other one at random, which leaves free space in small holes among the rest.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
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

int main(int argc, char **argv)
{
    static uint64_t noise[2 * LARGEST / 8];
    char path[96];
    require(argc >= 3 && chdir(argv[1]) == 0, "usage: populate DIRECTORY ENTRIES [aged]");
    int aged = argc > 3;
    long files = strtol(argv[2], NULL, 10) * FILES_A_DIRECTORY / (FILES_A_DIRECTORY + 1) * (aged ? 2 : 1);
    for (size_t i = 0; i < sizeof(noise) / sizeof(*noise); i++)
        noise[i] = next_random();
    for (long file = 0; file < files; file++) {
        size_t size = random_size();
        name_file(path, sizeof(path), file);
        int fd = open(path, O_WRONLY | O_CREAT, 0644);
        require(fd >= 0 && write(fd, (char *)noise + next_random() % LARGEST, size) == (ssize_t)size &&
                    close(fd) == 0,
                path);
    }
    if (!aged)
        return 0;
    require(syncfs(open(".", O_RDONLY)) == 0, "sync");
    for (long file = 0; file < files; file++) {
        name_file(path, sizeof(path), file);
        require(next_random() % 2 || unlink(path) == 0, path);
    }
    return 0;
}
