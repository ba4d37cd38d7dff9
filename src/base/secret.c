#include "bootshift/base/secret.h"

#include "bootshift/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    void **items;
    size_t count;
} alive;

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&lock);
}

/* A child inherits the pages, but not their locks. */
static void lock_again(void)
{
    FOR_EACH (pages, &alive)
        if (mlock(*pages, sizeof(struct secret)) < 0)
            explicit_bzero(*pages, sizeof(struct secret));
    after_fork();
}

int secret_new(struct secret **out)
{
    static bool watches_forks;
    void *pages = mmap(NULL, sizeof(**out), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return refuse_errno("cannot get memory for a key");
    pthread_mutex_lock(&lock);
    *out = *LIST_APPEND(&alive) = pages;
    watches_forks = watches_forks || pthread_atfork(before_fork, after_fork, lock_again) == 0;
    pthread_mutex_unlock(&lock);
    if (!watches_forks || mlock(pages, sizeof(**out)) < 0 ||
        madvise(pages, sizeof(**out), MADV_DONTDUMP) < 0) {
        int status = refuse_errno("cannot keep a key out of swap");
        secret_free(out);
        return status;
    }
    return 0;
}

void secret_free(struct secret **secret)
{
    if (!*secret)
        return;
    pthread_mutex_lock(&lock);
    FOR_EACH (pages, &alive)
        if (*pages == *secret) {
            *pages = alive.items[--alive.count];
            break;
        }
    pthread_mutex_unlock(&lock);
    explicit_bzero(*secret, sizeof(**secret));
    munmap(*secret, sizeof(**secret));
    *secret = NULL;
}

int secret_read(const char *path, struct secret **out)
{
    AUTO(secret_free) struct secret *secret = NULL;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return refuse_errno("cannot open the key file %s", path);
    TRY(secret_new(&secret));
    for (ssize_t got = 1; got > 0; secret->size += (size_t)got) {
        if (secret->size == SECRET_LIMIT)
            return refuse("the key file %s is over the limit of %d bytes", path, SECRET_LIMIT - 1);
        if ((got = TEMP_FAILURE_RETRY(read(fd, secret->data + secret->size, SECRET_LIMIT - secret->size))) <
            0)
            return refuse_errno("cannot read the key file %s", path);
    }
    if (!secret->size)
        return refuse("the key file %s is empty", path);
    *out = secret;
    secret = NULL;
    return 0;
}

bool secret_equal(const struct secret *a, const struct secret *b)
{
    return a->size == b->size && memcmp(a->data, b->data, a->size) == 0;
}

void shared_descriptor_path(int fd, char out[48])
{
    /* Not getpid(): /proc may be that of another PID namespace. */
    char self[16] = {0};
    bool is_known = readlink("/proc/self", self, sizeof(self) - 1) > 0;
    snprintf(out, 48, "/proc/%s/fd/%d", is_known ? self : "0", fd);
}

int secret_pipe_open(const struct secret *secret, struct secret_pipe *out)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno("cannot make a pipe");
    AUTO_CLOSE int writer = ends[1];
    out->fd = ends[0];
    shared_descriptor_path(out->fd, out->path);
    if (write(writer, secret->data, secret->size) != (ssize_t)secret->size)
        return fail_errno("cannot put a key into a pipe");
    return 0;
}

void secret_pipe_close(struct secret_pipe *pipe)
{
    close_descriptor(&pipe->fd);
}
