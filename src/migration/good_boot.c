#include "migration/good_boot.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/system/fallback.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define WATCH_PATH RUNTIME_DIR "/watch"           /* the initramfs's own deadline reads it */
#define NO_DEADLINE_PATH RUNTIME_DIR "/good-boot" /* and systemd's this one */

static char *word_for(const struct record *record)
{
    return xformat("%016" PRIx64 "\n", record->state.id);
}

int good_boot_stop_deadlines(void)
{
    AUTO_FREE char *watch = sys_path(WATCH_PATH);
    AUTO_FREE char *directory = sys_path(RUNTIME_DIR);
    AUTO_FREE char *flag = sys_path(NO_DEADLINE_PATH);
    if (sys_exists(WATCH_PATH))
        TRY(file_poke(watch, "off\n"));
    TRY(directory_make(directory, 0755));
    return file_replace(flag, "", 0, 0644);
}

static int open_gate(void)
{
    AUTO_FREE char *gate = sys_path(ON_TRIAL_PATH);
    AUTO_FREE char *parent = path_parent(gate);
    if (unlink(gate) < 0)
        return errno == ENOENT ? 0 : fail_errno("cannot remove " ON_TRIAL_PATH);
    /* The initramfs mounts the root, and so replays its journal. */
    AUTO_CLOSE int directory = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return directory < 0 || fsync(directory) < 0 ? fail_errno("cannot flush %s", parent) : 0;
}

int good_boot_declare(const struct record *record)
{
    AUTO_FREE char *role = sys_read(ROLE_PATH);
    AUTO_FREE char *path = sys_path(GOOD_BOOT_PATH);
    AUTO_FREE char *word = record ? word_for(record) : NULL;
    if (!streq(role, "trial"))
        return 0;
    /* Each is worth having without the others. */
    bool has_failed = good_boot_stop_deadlines() < 0;
    has_failed |= word && file_replace(path, word, strlen(word), 0644) < 0;
    has_failed |= open_gate() < 0;
    return has_failed ? ERROR_FAILED : 0;
}

bool good_boot_is_declared(const struct system_disk *drive, const struct record *record)
{
    AUTO_FREE char *word = word_for(record);
    return drive->chain.has_system && system_disk_holds(drive, GOOD_BOOT_PATH, word);
}

bool trial_is_spent(const struct system_disk *drive)
{
    return drive->chain.has_system && system_disk_holds(drive, ON_TRIAL_PATH, "started\n");
}
