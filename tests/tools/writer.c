/*
 * A busy system: writer DIRECTORY PAUSE_MS [FILE_KIB] commits numbered rows to DIRECTORY/db until SIGTERM.
 * Before it commits row N it writes the file DIRECTORY/files/N, without flushing it, and afterwards it
 * removes file N - 200. One instant of that has a gapless table, and whole files for its newest rows.
 * At the end it prints the number of rows and the longest wait of a buffered write, in milliseconds.
 */
#include <fcntl.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define FILES_KEPT 200

static volatile sig_atomic_t stopping;

static void stop(int number)
{
    stopping = number;
}

static double now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static void require(int condition, const char *what)
{
    if (!condition) {
        perror(what);
        exit(1);
    }
}

/* The file is its number in 15 digits and a newline, over and over. */
static void write_file(long row, char *content, size_t size)
{
    char line[32], name[32];
    snprintf(line, sizeof(line), "%015ld\n", row);
    snprintf(name, sizeof(name), "files/%ld", row);
    for (size_t at = 0; at < size; at += 16)
        memcpy(content + at, line, 16);
    int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    require(fd >= 0 && write(fd, content, size) == (ssize_t)size && close(fd) == 0, name);
}

int main(int argc, char **argv)
{
    require(argc >= 3 && chdir(argv[1]) == 0, "usage: writer DIRECTORY PAUSE_MS [FILE_KIB]");
    size_t size = (argc > 3 ? strtoul(argv[3], NULL, 10) : 16) * 1024;
    char *content = malloc(size), text[128];
    sqlite3 *database;
    signal(SIGTERM, stop);
    require(content && mkdir("files", 0755) == 0 && sqlite3_open("db", &database) == SQLITE_OK, "db");
    sqlite3_busy_timeout(database, 10000);
    require(sqlite3_exec(database, "CREATE TABLE rows (n INTEGER PRIMARY KEY, data BLOB)", NULL, NULL,
                         NULL) == SQLITE_OK,
            "create");

    double longest = 0;
    long row = 0;
    while (!stopping) {
        double started = now_ms();
        write_file(++row, content, size);
        double waited = now_ms() - started;
        longest = waited > longest ? waited : longest;
        snprintf(text, sizeof(text), "INSERT INTO rows VALUES (%ld, randomblob(500))", row);
        require(sqlite3_exec(database, text, NULL, NULL, NULL) == SQLITE_OK, "commit");
        snprintf(text, sizeof(text), "files/%ld", row - FILES_KEPT);
        require(row <= FILES_KEPT || unlink(text) == 0, text);
        usleep((useconds_t)strtoul(argv[2], NULL, 10) * 1000);
    }
    printf("%ld %.0f\n", row, longest);
    free(content);
    return sqlite3_close(database) != SQLITE_OK;
}
