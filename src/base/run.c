#include "bootshift/base/run.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTPUT_LIMIT (256 * MIB)
#define LAST_WORDS 600
#define CHILD_STACK ((size_t)(64 * KIB))

static char *search_path(void)
{
    const char *path = getenv("PATH");
    return xformat("%s:/usr/local/sbin:/usr/sbin:/sbin:/usr/local/bin:/usr/bin:/bin", path ? path : "");
}

char *program_find(const char *name)
{
    if (strchr(name, '/'))
        return access(name, X_OK) == 0 ? xstrdup(name) : NULL;
    AUTO_FREE char *path = search_path();
    AUTO(strings_free) struct strings folders = {0};
    strings_split(&folders, path, ":");
    FOR_EACH (folder, &folders) {
        char *candidate = xformat("%s/%s", *folder, name);
        struct stat found;
        if (stat(candidate, &found) == 0 && S_ISREG(found.st_mode) && access(candidate, X_OK) == 0)
            return candidate;
        free(candidate);
    }
    return NULL;
}

int program_require(const char *name, const char *package)
{
    AUTO_FREE char *path = program_find(name);
    if (path)
        return 0;
    error_set("%s is not installed", name);
    return with_remedy(ERROR_NO_PROGRAM, "Run: sudo apt install %s", package);
}

static void build_environment(const struct run *request, struct strings *out)
{
    AUTO_FREE char *path = search_path();
    strings_add_all(out, request->environment);
    strings_add(out, "LC_ALL=C");
    strings_format(out, "PATH=%s", path + (path[0] == ':'));
    strings_add_all(out, (const char *const *)environ);

    /* The first of each name wins. Shells would take the last, so drop the others. */
    struct strings unique = {0};
    FOR_EACH (entry, out) {
        bool seen = false;
        FOR_EACH (kept, &unique)
            seen |= strncmp(*kept, *entry, strcspn(*entry, "=") + 1) == 0;
        if (!seen)
            strings_add(&unique, *entry);
    }
    strings_free(out);
    *out = unique;
}

struct child {
    const char *path;
    const struct run *request;
    char **environment;
    int streams[3];
    pid_t parent;
};

/* It shares the parent's memory until the exec, so it makes system calls and nothing else. */
static int become(void *context)
{
    const struct child *child = context;
    /* Its own session: Ctrl-C and a hang-up reach bootshift alone, which decides what they mean. */
    setsid();
    signal(SIGHUP, SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    if (!child->request->uninterruptible &&
        (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != child->parent))
        return 127;
    for (int i = 0; i < 3; i++)
        if (dup2(child->streams[i], i) < 0)
            return 127;
    execve(child->path, (char *const *)child->request->argv, child->environment);
    return 127;
}

/* fork() would copy the page tables for each of hundreds of programs, and posix_spawn() sets no death signal.
 */
static pid_t spawn(struct child *child)
{
    AUTO_FREE char *stack = xalloc(CHILD_STACK);
    return clone(become, stack + CHILD_STACK, CLONE_VM | CLONE_VFORK | SIGCHLD, child);
}

static void keep_last_words(struct text *words, const char *data, size_t size)
{
    text_add(words, data, size);
    if (words->size > LAST_WORDS) {
        memmove(words->data, words->data + words->size - LAST_WORDS, LAST_WORDS + 1);
        words->size = LAST_WORDS;
    }
}

static int deliver(const struct run *request, bool is_output, const char *data, size_t size,
                   struct text *words)
{
    struct text *collector = is_output ? request->output : request->errors;
    if (is_output && request->on_output)
        return request->on_output(request->context, data, size);
    if (collector && collector->size + size > OUTPUT_LIMIT)
        return fail("%s printed more than %s", request->argv[0], format_size(OUTPUT_LIMIT).text);
    if (collector)
        text_add(collector, data, size);
    keep_last_words(words, data, size);
    return 0;
}

static int collect(const struct run *request, int output, int errors, struct text *words)
{
    struct pollfd streams[] = {{.fd = output, .events = POLLIN}, {.fd = errors, .events = POLLIN}};
    double started = monotonic_seconds();
    while (streams[0].fd >= 0 || streams[1].fd >= 0) {
        if (!request->uninterruptible)
            TRY(interrupt_check());
        if (request->timeout_seconds > 0 && monotonic_seconds() - started > request->timeout_seconds)
            return fail("%s did not finish within %s", request->argv[0],
                        format_duration(request->timeout_seconds).text);
        if (poll(streams, 2, 200) < 0) {
            if (errno == EINTR)
                continue;
            return fail_errno("cannot wait for %s", request->argv[0]);
        }
        for (size_t i = 0; i < 2; i++) {
            char piece[32768];
            if (!streams[i].revents)
                continue;
            ssize_t got = read(streams[i].fd, piece, sizeof(piece));
            if (got < 0)
                return fail_errno("cannot read from %s", request->argv[0]);
            if (got == 0)
                streams[i].fd = -1;
            int status = got ? deliver(request, i == 0, piece, (size_t)got, words) : 0;
            explicit_bzero(piece, (size_t)got); /* it may be a key */
            TRY(status);
        }
    }
    return 0;
}

static int judge(const struct run *request, int outcome, struct text *words)
{
    text_add(words, "", 0);
    for (char *at = words->data; (at = strchr(at, '\n'));)
        *at = ' ';
    const char *said = trim(words->data), *colon = *said ? ": " : "";
    if (WIFSIGNALED(outcome))
        return fail("%s was killed by signal %d%s%s", request->argv[0], WTERMSIG(outcome), colon, said);
    if (WEXITSTATUS(outcome) > request->highest_success)
        return fail("%s failed with status %d%s%s", request->argv[0], WEXITSTATUS(outcome), colon, said);
    return WEXITSTATUS(outcome);
}

int run(const struct run *request)
{
    const char *name = request->argv[0];
    AUTO_FREE char *path = program_find(name);
    if (!path)
        return fail("%s is not installed", name);
    AUTO(strings_free) struct strings environment = {0};
    AUTO(strings_free) struct strings arguments = {0};
    build_environment(request, &environment);
    strings_add_all(&arguments, request->argv);
    AUTO_FREE char *shown = strings_join(&arguments, " ");
    progress_detail("running %s", shown);

    AUTO_CLOSE int input =
        request->input ? memfd_create("input", MFD_CLOEXEC) : open("/dev/null", O_RDONLY | O_CLOEXEC);
    int output[2] = {-1, -1}, errors[2] = {-1, -1};
    int status = input < 0 || pipe2(output, O_CLOEXEC) < 0 || pipe2(errors, O_CLOEXEC) < 0
                     ? fail_errno("cannot start %s", name)
                     : 0;
    AUTO_CLOSE int from_output = output[0];
    AUTO_CLOSE int from_errors = errors[0];
    if (status == 0 && request->input)
        status = write_exactly(input, request->input->data, request->input->size, 0, name);
    struct child description = {path, request, environment.items, {input, output[1], errors[1]}, getpid()};
    pid_t child = status == 0 ? spawn(&description) : -1;
    close_descriptor(&output[1]);
    close_descriptor(&errors[1]);
    if (child < 0)
        return status < 0 ? status : fail_errno("cannot start %s", name);

    AUTO(text_free) struct text words = {0};
    status = collect(request, from_output, from_errors, &words);
    if (status < 0 && kill(-child, SIGKILL) < 0)
        kill(child, SIGKILL);
    int outcome;
    while (waitpid(child, &outcome, 0) < 0)
        if (errno != EINTR)
            return fail_errno("cannot wait for %s", name);
    return status < 0 ? status : judge(request, outcome, &words);
}

char *program_path(void)
{
    const char *launcher = getenv("BOOTSHIFT_LAUNCHER");
    char *path = realpath(launcher ? launcher : "/proc/self/exe", NULL);
    return path ? path : xstrdup("/proc/self/exe");
}
