#include "sync/housekeeping.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/settings.h"
#include "bootshift/copy/selection.h"
#include "bootshift/fs/mtools.h"
#include "bootshift/fs/stamp.h"
#include "bootshift/probe/capture.h"
#include "bootshift/system/system.h"

#include <fnmatch.h>
#include <string.h>

static const char *const places[] = {
    /* Logs, also those that log2ram and the like keep. */
    "/var/log", "/var/log.hdd", "/var/hdd.log", "/var/lib/logrotate", "/var/lib/wtmpdb", "/var/lib/lastlog",
    /* Caches, and what is gone after any boot. */
    "/var/cache", "/var/lib/apt/lists", "/var/lib/apt/periodic", "/tmp", "/run",
    /* The clock, the random seed and the network's leases. */
    "/etc/fake-hwclock.data", "/etc/.updated", "/var/.updated", "/var/lib/systemd", "/var/lib/urandom",
    "/var/lib/chrony", "/var/lib/ntp", "/var/lib/ntpsec", "/var/lib/dhcp", "/var/lib/dhcpcd",
    "/var/lib/dhcpcd5", "/var/lib/NetworkManager", "/etc/resolv.conf", "/var/lib/alsa", "/var/lib/plymouth",
    "/var/spool/anacron",
    /* A migration gives each root the modules of the other's kernels. */
    "/lib/modules", "/usr/lib/modules"};

static const char *const own_state[] = {"migration.json",    "message",          "copied-modules",
                                        "bench-before.json", "bench-after.json", LAST_PLAN_NAME,
                                        BACKUP_LIST_NAME};

static const char *const own_directories[] = {"/etc", "/usr/local/lib", "/usr/lib/bootshift-helpers"};

static int add_located(const struct boot_chain *chain, unsigned partition, const char *path,
                       struct strings *out)
{
    AUTO_FREE char *there = NULL;
    unsigned number;
    TRY(system_locate(chain, path, &number, &there));
    /* A link may lead to a place that holds more than logs. */
    bool is_its_own = streq(path_name(there), path_name(path)) || system_is_mounted_apart(chain, path);
    if (number == partition && is_its_own)
        strings_add(out, streq(there, "/") ? "" : there);
    return 0;
}

int housekeeping_find(const struct boot_chain *chain, unsigned partition, struct housekeeping *out)
{
    AUTO(strings_free) struct strings records = {0};
    STRINGS_ADD(&out->places, "/" COPY_STATE_NAME);
    if (!chain || !chain->has_system)
        return 0;
    out->root = partition == chain->root ? chain_subvolume(chain) : NULL;
    system_list_records(&records);
    for (size_t i = 0; i < COUNT_OF(own_state); i++)
        strings_format(&records, DEFAULT_STATE_DIR "/%s", own_state[i]);
    FOR_EACH (path, &records)
        TRY(add_located(chain, partition, *path, &out->places));
    for (size_t i = 0; i < COUNT_OF(places); i++)
        TRY(add_located(chain, partition, places[i], &out->places));
    for (size_t i = 0; i < COUNT_OF(own_directories); i++)
        TRY(add_located(chain, partition, own_directories[i], &out->own_dirs));
    return 0;
}

static bool is_named_after_us(const char *name)
{
    return streq(name, "bootshift") || streq(name, "bootshift.sh") || ends_with(name, "zzz-bootshift") ||
           streq(name, "bootshift-helpers") || streq(name, "bootshift-backup") ||
           streq(name, "bootshift-backup.sh") ||
           (starts_with(name, "bootshift-") && (ends_with(name, ".service") || ends_with(name, ".timer")));
}

/* A login leaves these in a home, and Debian's timers those in /var/backups. */
static bool is_left_by_any_use(const char *path)
{
    for (const char *const *pattern =
             ARGV("*/.cache", "*/.bash_history", "*/.lesshst", "*/.viminfo", "*/.sudo_as_admin_successful",
                  "*/var/backups/dpkg.*", "*/var/backups/apt.extended_states.*",
                  "*/var/backups/alternatives.tar.*");
         *pattern; pattern++)
        if (fnmatch(*pattern, path, 0) == 0)
            return true;
    return false;
}

bool housekeeping_covers(const struct housekeeping *housekeeping, const char *path)
{
    const char *name = path_name(path);
    return paths_cover(&housekeeping->places, path) ||
           (*name == '.' && ends_with(name, REPLACEMENT_SUFFIX)) ||
           ((*name == '.' || strstr(path, "/var/backups/")) && is_left_by_any_use(path)) ||
           (is_named_after_us(name) && paths_cover(&housekeeping->own_dirs, path));
}

bool housekeeping_covers_fat(const char *path)
{
    /* Windows and macOS leave these on any card that is put into them. */
    for (const char *const *place = ARGV("/System Volume Information/", "/.fseventsd/", "/.Spotlight-V100/");
         *place; place++)
        if (starts_with(path, *place))
            return true;
    return strcasestr(path, "/" FAT_TEMPORARY_NAME) || is_staged_firmware(path);
}

void housekeeping_free(struct housekeeping *housekeeping)
{
    strings_free(&housekeeping->places);
    strings_free(&housekeeping->own_dirs);
}
