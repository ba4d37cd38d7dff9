#include "migration/follower.h"

#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/sync/file_sync.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_SECONDS 60

int follower_remember_namespace(void)
{
    return open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
}

/* It goes back to the first namespace: in ours it would keep the card mounted after its owner has unmounted
 * it. */
static _Noreturn void become_follower(const char *program, const char *source, int mount_namespace)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (setsid() < 0 || nothing < 0 || setns(mount_namespace, CLONE_NEWNS) < 0)
        _exit(1);
    pid_t pid = fork();
    if (pid == 0 && dup2(nothing, 0) >= 0 && dup2(nothing, 1) >= 0 && dup2(nothing, 2) >= 0)
        execv(program, (char *const *)ARGV(program, "catch-up", "--follow", "--from", source));
    _exit(pid < 0);
}

static int detach_follower(const char *program, const char *source, int mount_namespace)
{
    int status;
    pid_t pid = fork();
    if (pid == 0)
        become_follower(program, source, mount_namespace);
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return fail_errno("cannot start the follower");
    return status == 0 ? 0 : fail("cannot start the follower");
}

int follower_launch(const struct medium *source, bool as_unit, int mount_namespace)
{
    AUTO_FREE char *program = program_path();
    AUTO_FREE char *path = realpath(source->path, NULL);
    if (!path)
        return fail_errno("cannot find %s", source->path);
    TRY(follow_stop(source));
    if (as_unit && sysroot_forbids("start units") == 0)
        TRY(RUN("systemd-run", "--quiet", "--description=Keep note of the changes for the catch-up",
                "--property=DefaultDependencies=no", "--property=IgnoreOnIsolate=yes", program, "catch-up",
                "--follow", "--from", path));
    else
        TRY(detach_follower(program, path, mount_namespace));
    for (double deadline = monotonic_seconds() + PATIENCE_SECONDS; monotonic_seconds() < deadline;
         usleep(20000))
        if (TRY(follow_is_running(source)))
            return 0;
    return fail("the follower did not start");
}
