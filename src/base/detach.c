#include "bootshift/base/detach.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void cut_loose(const char *name, int channel)
{
    static const int ignored[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGTSTP};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    setsid();
    prctl(PR_SET_NAME, name);
    progress_mute(true);
    file_poke("/proc/self/oom_score_adj",
              "-1000"); /* a container may forbid it; the work goes on regardless */

    AUTO(strings_free) struct strings open_files = {0};
    uint64_t fd;
    directory_list("/proc/self/fd", &open_files);
    FOR_EACH (name_of_fd, &open_files)
        if (parse_number(*name_of_fd, &fd) && (int)fd != channel)
            close((int)fd);
    for (int stream = 0; stream < 3; stream++)
        if (open("/dev/null", O_RDWR) != stream)
            _exit(1);
}

int helper_start(const char *name, void (*work)(int, const void *), const void *context, struct helper *out)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("cannot start a helper process");
    pid_t pid = fork();
    if (pid == 0) {
        cut_loose(name, ends[1]);
        if (send(ends[1], "", 1, MSG_NOSIGNAL) == 1)
            work(ends[1], context);
        _exit(0);
    }
    close_descriptor(&ends[1]);
    if (pid < 0) {
        close_descriptor(&ends[0]);
        return fail_errno("cannot start a helper process");
    }
    /* Until it answers, a kill of our process group would take it too. */
    char ready;
    *out = (struct helper){pid, ends[0]};
    return TEMP_FAILURE_RETRY(recv(ends[0], &ready, 1, 0)) == 1 ? 0 : fail("a helper process died at birth");
}

int helper_finish(struct helper *helper)
{
    pid_t pid = helper->pid;
    int outcome;
    if (pid == 0)
        return 0;
    helper->pid = 0;
    shutdown(helper->channel, SHUT_RDWR);
    close_descriptor(&helper->channel);
    if (TEMP_FAILURE_RETRY(waitpid(pid, &outcome, 0)) < 0)
        return fail_errno("cannot wait for a helper process");
    return WIFEXITED(outcome) && WEXITSTATUS(outcome) == 0 ? 0 : fail("a helper process could not clean up");
}

void helper_release(struct helper *helper)
{
    struct error earlier = *error_last();
    helper_finish(helper);
    *error_last() = earlier;
}

struct chore {
    int (*undo)(const void *context);
    const void *context;
};

static void wait_and_undo(int channel, const void *context)
{
    const struct chore *chore = context;
    char dismissal;
    if (TEMP_FAILURE_RETRY(recv(channel, &dismissal, 1, 0)) != 1 && chore->undo(chore->context) < 0)
        _exit(1);
}

int janitor_start(int (*undo)(const void *), const void *context, struct helper *out)
{
    TRY(helper_start("clone-janitor", wait_and_undo, &(struct chore){undo, context}, out));
    /* Our programs inherit the channel, so that it undoes nothing while one of them is still at work. */
    return fcntl(out->channel, F_SETFD, 0) < 0 ? fail_errno("cannot start a helper process") : 0;
}

void janitor_dismiss(struct helper *janitor)
{
    if (janitor->pid)
        send(janitor->channel, "", 1, MSG_NOSIGNAL); /* if it has died, it will undo nothing either */
    helper_release(janitor);
}
