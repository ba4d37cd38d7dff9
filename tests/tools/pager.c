/*
 * pager FILE RATE [COUNT]: overwrites that many random pages of the file a second, through the page cache,
 * until SIGTERM or COUNT. Then prints the longest that one write took, in milliseconds.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t stopping;

static void stop(int number)
{
    stopping = number;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    int fd = argc < 3 ? -1 : open(argv[1], O_WRONLY);
    off_t pages = lseek(fd, 0, SEEK_END) / 4096;
    if (pages <= 0)
        return fputs("usage: pager FILE RATE [COUNT]\n", stderr), 2;
    double longest = 0, due = now(), pause = 1 / strtod(argv[2], NULL);
    signal(SIGTERM, stop);
    for (long left = argc > 3 ? strtol(argv[3], NULL, 10) : -1; left-- && !stopping;) {
        unsigned page[1024];
        if (getrandom(page, sizeof(page), 0) < 0)
            return perror("pager"), 1;
        double started = now();
        if (pwrite(fd, page, sizeof(page), (off_t)(page[0] % (unsigned)pages) * 4096) != sizeof(page))
            return perror("pager"), 1;
        double ended = now();
        longest = ended - started > longest ? ended - started : longest;
        if ((due += pause) > ended)
            usleep((useconds_t)((due - ended) * 1e6));
    }
    printf("%.0f\n", longest * 1000);
    return 0;
}
