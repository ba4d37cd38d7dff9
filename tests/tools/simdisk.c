/*
 * Simulated media: simdisk MOUNT_POINT NAME=IMAGE... serves each image as MOUNT_POINT/NAME, one request at
 * a time, with the timing and faults that are written to MOUNT_POINT/control, one command a line:
 *
 *   timing NAME READ_US READ_MBPS WRITE_US WRITE_MBPS
 *   bad NAME OFFSET SIZE       reads there fail
 *   flip NAME OFFSET           writes there lose a bit
 *   wrap NAME SIZE             the disk is really this large
 *   gone|full|no-flush NAME    every request, every write or every flush fails
 *   volatile NAME              writes are safe only once flushed
 *   cut PID SEED               power cut: kills PID, loses some unflushed writes, and all disks are gone
 *   kill PID
 *   heal                       ends all faults and zeroes the counters
 *   after-requests N COMMAND   runs COMMAND just before the Nth write or flush from now
 *   after-lines N COMMAND      runs COMMAND during the Nth write to MOUNT_POINT/log
 *
 * MOUNT_POINT/stats has the counters.
 */
#define FUSE_USE_VERSION 31
#include <errno.h>
#include <fuse.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define DISK_LIMIT 8
#define BAD_LIMIT 16

struct undo {
    struct undo *older;
    off_t offset;
    size_t size;
    char data[];
};

struct faults {
    uint64_t bad[BAD_LIMIT][2], flip, wrap;
    size_t bad_count;
    bool gone, full, no_flush;
};

static struct disk {
    const char *name;
    off_t size;
    double latency[2], bandwidth[2], busy_until; /* [0] reading, [1] writing */
    uint64_t bytes[2];
    int fd;
    bool is_volatile;
    struct undo *unflushed;
    struct faults faults;
} disks[DISK_LIMIT];

static size_t disk_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t requests, lines, due_request, due_line, fired;
static char due_command[256];

static struct disk *find_disk(const char *name)
{
    for (size_t i = 0; name && i < disk_count; i++)
        if (strcmp(disks[i].name, name) == 0)
            return &disks[i];
    return NULL;
}

/* Undoes the unflushed writes, newest first: all for an even seed, a random half for an odd one. */
static void settle(struct disk *disk, const unsigned *seed)
{
    unsigned state = seed ? *seed : 0;
    for (struct undo *undo; (undo = disk->unflushed); free(undo)) {
        bool lost = seed && (*seed % 2 == 0 || rand_r(&state) % 2);
        if (lost && pwrite(disk->fd, undo->data, undo->size, undo->offset) < 0)
            abort();
        disk->unflushed = undo->older;
    }
}

static int obey_disk_command(const char *verb, struct disk *disk, const uint64_t *value)
{
    struct faults *faults = &disk->faults;
    if (strcmp(verb, "timing") == 0) {
        for (size_t i = 0; i < 2; i++) {
            disk->latency[i] = (double)value[2 * i] / 1e6;
            disk->bandwidth[i] = (double)value[2 * i + 1] * 1e6;
        }
    } else if (strcmp(verb, "bad") == 0 && faults->bad_count < BAD_LIMIT) {
        memcpy(faults->bad[faults->bad_count++], value, sizeof(faults->bad[0]));
    } else if (strcmp(verb, "flip") == 0) {
        faults->flip = value[0];
    } else if (strcmp(verb, "wrap") == 0) {
        faults->wrap = value[0];
    } else {
        bool *flag = !strcmp(verb, "gone")       ? &faults->gone
                     : !strcmp(verb, "full")     ? &faults->full
                     : !strcmp(verb, "no-flush") ? &faults->no_flush
                     : !strcmp(verb, "volatile") ? &disk->is_volatile
                                                 : NULL;
        if (!flag)
            return -EINVAL;
        *flag = true;
    }
    return 0;
}

static int obey(char *command)
{
    char *rest;
    const char *verb = strtok_r(command, " \n", &rest), *subject = strtok_r(NULL, " \n", &rest);
    uint64_t number = subject ? strtoull(subject, NULL, 0) : 0, value[4];
    if (!verb)
        return -EINVAL;
    if (strncmp(verb, "after-", 6) == 0) {
        *(verb[6] == 'r' ? &due_request : &due_line) = number + (verb[6] == 'r' ? requests : lines);
        snprintf(due_command, sizeof(due_command), "%s", rest);
        return 0;
    }
    for (size_t i = 0; i < 4; i++)
        value[i] = strtoull(rest, &rest, 0);
    if (find_disk(subject))
        return obey_disk_command(verb, find_disk(subject), value);

    bool cut = strcmp(verb, "cut") == 0, heal = strcmp(verb, "heal") == 0;
    if (!cut && !heal && strcmp(verb, "kill") != 0)
        return -EINVAL;
    if (!heal && number > 1)
        kill((pid_t)number, SIGKILL);
    unsigned seed = (unsigned)value[0];
    for (struct disk *disk = disks; (cut || heal) && disk < disks + disk_count; disk++) {
        settle(disk, cut ? &seed : NULL);
        disk->faults = (struct faults){.gone = cut};
        if (heal)
            disk->bytes[0] = disk->bytes[1] = requests = lines = due_request = due_line = fired = 0;
    }
    return 0;
}

static void count(uint64_t *counter, uint64_t due)
{
    if (++*counter == due && obey(due_command) == 0)
        fired++;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Called with the lock, which it gives up. A queued request starts as the one before it ends. */
static void take_time(struct disk *disk, int direction, size_t size, double arrival)
{
    double end = arrival > disk->busy_until ? arrival : disk->busy_until;
    if (disk->bandwidth[direction] > 0)
        end += disk->latency[direction] + (double)size / disk->bandwidth[direction];
    disk->busy_until = end;
    disk->bytes[direction] += size;
    pthread_mutex_unlock(&lock);
    struct timespec until = {(time_t)end, (long)((end - (double)(time_t)end) * 1e9)};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

static off_t real_offset(const struct disk *disk, off_t offset)
{
    return disk->faults.wrap ? offset % (off_t)disk->faults.wrap : offset;
}

static int read_stats(char *buffer, size_t size)
{
    int length = snprintf(buffer, size, "requests %" PRIu64 "\nlines %" PRIu64 "\nfired %" PRIu64 "\n",
                          requests, lines, fired);
    for (struct disk *disk = disks; disk < disks + disk_count && (size_t)length < size; disk++)
        length +=
            snprintf(buffer + length, size - (size_t)length, "%s-read %" PRIu64 "\n%s-written %" PRIu64 "\n",
                     disk->name, disk->bytes[0], disk->name, disk->bytes[1]);
    return length;
}

static int on_read(const char *path, char *buffer, size_t size, off_t offset, struct fuse_file_info *file)
{
    (void)file;
    double arrival = now();
    struct disk *disk = find_disk(path + 1);
    if (!disk)
        return offset ? 0 : read_stats(buffer, size);
    pthread_mutex_lock(&lock);
    bool fails = disk->faults.gone;
    for (size_t i = 0; i < disk->faults.bad_count; i++)
        fails |= disk->faults.bad[i][0] < (uint64_t)offset + size &&
                 (uint64_t)offset < disk->faults.bad[i][0] + disk->faults.bad[i][1];
    int result = fails ? -EIO : (int)pread(disk->fd, buffer, size, real_offset(disk, offset));
    take_time(disk, 0, size, arrival);
    return result;
}

static int store(struct disk *disk, const char *data, size_t size, off_t offset)
{
    if (disk->faults.gone || disk->faults.full)
        return disk->faults.gone ? -EIO : -ENOSPC;
    if (disk->is_volatile) {
        struct undo *undo = malloc(sizeof(*undo) + size);
        if (!undo || pread(disk->fd, undo->data, size, offset) < 0)
            abort();
        undo->older = disk->unflushed;
        undo->offset = offset;
        undo->size = size;
        disk->unflushed = undo;
    }
    int result = (int)pwrite(disk->fd, data, size, offset);
    off_t flip = (off_t)disk->faults.flip;
    if (flip && flip >= offset && flip < offset + (off_t)size) {
        char flipped = (char)(data[flip - offset] ^ 1);
        result = pwrite(disk->fd, &flipped, 1, flip) < 0 ? -EIO : result;
    }
    return result;
}

static int on_write(const char *path, const char *data, size_t size, off_t offset,
                    struct fuse_file_info *file)
{
    (void)file;
    double arrival = now();
    struct disk *disk = find_disk(path + 1);
    int result = (int)size;
    pthread_mutex_lock(&lock);
    if (disk) {
        count(&requests, due_request);
        result = store(disk, data, size, real_offset(disk, offset));
        take_time(disk, 1, size, arrival);
        return result;
    }
    char command[256];
    snprintf(command, sizeof(command), "%.*s", (int)size, data);
    if (strcmp(path, "/log") == 0) {
        fprintf(stderr, "%.*s", (int)size, data);
        count(&lines, due_line);
    } else if (obey(command) < 0) {
        result = -EINVAL;
    }
    pthread_mutex_unlock(&lock);
    return result;
}

static int on_fsync(const char *path, int data_only, struct fuse_file_info *file)
{
    (void)data_only, (void)file;
    struct disk *disk = find_disk(path + 1);
    if (!disk)
        return 0;
    pthread_mutex_lock(&lock);
    count(&requests, due_request);
    bool fails = disk->faults.gone || disk->faults.no_flush;
    if (!fails)
        settle(disk, NULL);
    pthread_mutex_unlock(&lock);
    return fails ? -EIO : 0;
}

static int on_getattr(const char *path, struct stat *status, struct fuse_file_info *file)
{
    (void)file;
    const struct disk *disk = find_disk(path + 1);
    if (!disk && path[1] && strcmp(path, "/control") != 0 && strcmp(path, "/stats") != 0 &&
        strcmp(path, "/log") != 0)
        return -ENOENT;
    *status = (struct stat){.st_mode = path[1] ? S_IFREG | 0600 : S_IFDIR | 0700,
                            .st_nlink = 1,
                            .st_size = disk ? disk->size : 0};
    return 0;
}

static int on_open(const char *path, struct fuse_file_info *file)
{
    file->direct_io = !find_disk(path + 1);
    return 0;
}

static void *on_init(struct fuse_conn_info *connection, struct fuse_config *config)
{
    connection->max_background = 64;
    config->attr_timeout = config->entry_timeout = 3600;
    return NULL;
}

int main(int argc, char **argv)
{
    static const struct fuse_operations operations = {.init = on_init,
                                                      .getattr = on_getattr,
                                                      .open = on_open,
                                                      .read = on_read,
                                                      .write = on_write,
                                                      .fsync = on_fsync};
    for (int i = 2; i < argc && disk_count < DISK_LIMIT; i++) {
        struct disk *disk = &disks[disk_count++];
        char *image = argv[i];
        disk->name = strsep(&image, "=");
        disk->fd = image ? open(image, O_RDWR) : -1;
        if (disk->fd < 0 || (disk->size = lseek(disk->fd, 0, SEEK_END)) < 0) {
            perror(disk->name);
            return 1;
        }
    }
    prctl(PR_SET_TIMERSLACK, 1UL);
    /* A simulated disk that waits its turn for the CPU would be slower than it was told to be. */
    if (nice(-10) == -1)
        perror("nice");
    char *fuse_arguments[] = {argv[0], "-f", argv[1]};
    return argc > 2 ? fuse_main(3, fuse_arguments, &operations, NULL) : 2;
}
