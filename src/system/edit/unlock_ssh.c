/* Unlocking over SSH, through Debian's dropbear-initramfs. */
#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/probe/network.h"
#include "system/edit/unlock.h"

#include <stdlib.h>
#include <string.h>

/* Another port, since its host key is not the system's. A login can do nothing but unlock. */
#define OWN_OPTIONS "\"-p 2222 -s -j -k -c cryptroot-unlock\""

struct places {
    const char *settings, *keys, *member;
};

static struct places places_of(const struct boot_chain *chain)
{
    if (system_has(chain, "/etc/dropbear-initramfs/config")) /* Debian 11 */
        return (struct places){"/etc/dropbear-initramfs/config", "/etc/dropbear-initramfs/authorized_keys",
                               "etc/dropbear/config"};
    return (struct places){"/etc/dropbear/initramfs/dropbear.conf", "/etc/dropbear/initramfs/authorized_keys",
                           "etc/dropbear/dropbear.conf"};
}

/* That field of a line of passwd or group; empty if there is none. */
static char *field_of(const char *line, int number)
{
    for (; number > 0 && strchr(line, ':'); number--)
        line = strchr(line, ':') + 1;
    return xstrndup(line, number ? 0 : strcspn(line, ":\n"));
}

static int read_lines(const struct boot_chain *chain, const char *path, struct strings *lines)
{
    AUTO(text_free) struct text text = {0};
    TRY(system_read(chain, path, BOOT_FILE_LIMIT, &text));
    strings_split(lines, text_string(&text), "\r\n");
    return 0;
}

static int list_administrators(const struct boot_chain *chain, struct strings *names)
{
    AUTO(strings_free) struct strings groups = {0};
    strings_add(names, "root");
    TRY(read_lines(chain, "/etc/group", &groups));
    FOR_EACH (group, &groups) {
        AUTO_FREE char *members = field_of(*group, 3);
        if (starts_with(*group, "sudo:") || starts_with(*group, "wheel:") || starts_with(*group, "admin:"))
            strings_split(names, members, ",");
    }
    return 0;
}

/* A key with options before it is meant for one job only, such as a backup. */
static bool is_plain_key(const char *line)
{
    return starts_with(line, "ssh-ed25519 ") || starts_with(line, "ssh-rsa ") ||
           starts_with(line, "ecdsa-sha2-");
}

static bool has_a_key(const struct text *text)
{
    struct span line;
    return next_line(text, &(size_t){0}, &line);
}

/* Those that dropbear has been given, or else those of root and of whoever may use sudo. */
static int gather_keys(const struct boot_chain *chain, struct text *keys)
{
    AUTO(strings_free) struct strings administrators = {0};
    AUTO(strings_free) struct strings users = {0};
    TRY(system_read(chain, places_of(chain).keys, BOOT_FILE_LIMIT, keys));
    if (has_a_key(keys))
        return 0;
    TRY(list_administrators(chain, &administrators));
    TRY(read_lines(chain, "/etc/passwd", &users));
    FOR_EACH (user, &users) {
        AUTO(strings_free) struct strings lines = {0};
        AUTO_FREE char *name = field_of(*user, 0);
        AUTO_FREE char *home = field_of(*user, 5);
        AUTO_FREE char *path = xformat("%s/.ssh/authorized_keys", home);
        if (*home == '/' && strings_contain(&administrators, name))
            TRY(read_lines(chain, path, &lines));
        FOR_EACH (line, &lines)
            if (is_plain_key(*line) && !strstr(text_string(keys), *line))
                text_add_line(keys, *line);
    }
    return 0;
}

/* The owner's own options stay. */
static int gather_settings(const struct boot_chain *chain, struct text *settings)
{
    TRY(system_read(chain, places_of(chain).settings, BOOT_FILE_LIMIT, settings));
    AUTO_FREE char *options = env_get(FORMAT_SHELL, settings, "DROPBEAR_OPTIONS");
    if (!options || !*options)
        text_add_line(settings, "DROPBEAR_OPTIONS=" OWN_OPTIONS);
    return 0;
}

static unsigned long port_in(const struct text *settings)
{
    AUTO_FREE char *options = env_get(FORMAT_SHELL, settings, "DROPBEAR_OPTIONS");
    const char *flag = options ? strstr(options, "-p") : NULL;
    if (!flag)
        return 22;
    flag += 2 + strspn(flag + 2, " ");
    AUTO_FREE char *place = xstrndup(flag, strcspn(flag, " "));
    return strtoul(strrchr(place, ':') ? strrchr(place, ':') + 1 : place, NULL, 10);
}

/* "root-AbCdEf/.ssh/authorized_keys": the hook makes up that name each time. */
static const char *keys_member(const struct initramfs *initramfs)
{
    FOR_EACH (member, &initramfs->members)
        if (starts_with(member->name, "root") && ends_with(member->name, "/.ssh/authorized_keys"))
            return member->name;
    return NULL;
}

static bool has_host_key(const struct initramfs *initramfs)
{
    FOR_EACH (member, &initramfs->members)
        if (starts_with(member->name, "etc/dropbear/") && ends_with(member->name, "_host_key"))
            return true;
    return false;
}

static int find_address(const struct boot_chain *chain, const struct retarget *to, char **address)
{
    AUTO(strings_free) struct strings wired = {0};
    AUTO(strings_free) struct strings names = {0};
    if (*chain->details->running_version) {
        network_list_wired(&wired);
        if (!wired.count && !to->has_card)
            return with_remedy(
                refuse("--unlock ssh needs a network cable, and the board has none plugged in"),
                "An initramfs has no Wi-Fi. Plug one in, or use --unlock card or --unlock console.");
        *address = network_address(&wired);
    }
    TRY(read_lines(chain, "/etc/hostname", &names));
    if (!*address)
        *address = xstrdup(names.count ? names.items[0] : "ADDRESS");
    return 0;
}

int ssh_check(const struct boot_chain *chain, const struct retarget *to, const struct initramfs *initramfs,
              struct notes *notes)
{
    AUTO(text_free) struct text keys = {0};
    AUTO(text_free) struct text settings = {0};
    AUTO_FREE char *address = NULL;
    if (!initramfs_find(initramfs, "scripts/init-premount/dropbear") || !keys_member(initramfs) ||
        !has_host_key(initramfs))
        return with_remedy(
            refuse("--unlock ssh needs an SSH server in the initramfs, which has none"),
            "On that system, run: sudo apt install dropbear-initramfs && sudo update-initramfs -u");
    TRY(gather_keys(chain, &keys));
    if (!has_a_key(&keys))
        return with_remedy(
            refuse("nobody could log in to unlock the board: it takes no passwords then, and neither "
                   "root nor a user of sudo has an SSH key"),
            "Run ssh-copy-id from your computer, or put a public key into %s.", places_of(chain).keys);
    TRY(gather_settings(chain, &settings));
    TRY(find_address(chain, to, &address));
    note_set_remedy(
        note_add(notes, NOTE_INFO, "unlock-ssh",
                 "At each start the board waits for the passphrase, on its network cable, at the address "
                 "that DHCP gives it. From your computer, run:"),
        "ssh -t -p %lu root@%s cryptroot-unlock", port_in(&settings), address);
    return 0;
}

int ssh_add_members(const struct boot_chain *chain, const struct initramfs *initramfs, struct text *archive)
{
    AUTO(text_free) struct text keys = {0};
    AUTO(text_free) struct text settings = {0};
    TRY(gather_keys(chain, &keys));
    TRY(gather_settings(chain, &settings));
    archive_add_file(archive, initramfs, keys_member(initramfs), 0600, text_string(&keys));
    archive_add_file(archive, initramfs, places_of(chain).member, 0644, settings.data);
    return 0;
}

int ssh_keep_up(const struct boot_chain *chain, struct edits *edits)
{
    AUTO(text_free) struct text keys = {0};
    AUTO(text_free) struct text settings = {0};
    TRY(gather_keys(chain, &keys));
    TRY(gather_settings(chain, &settings));
    TRY(system_edit(chain, EDIT_WRITE, places_of(chain).keys, text_string(&keys), "who may unlock over SSH",
                    edits));
    edits->items[edits->count - 1].mode = 0600;
    return system_edit(chain, EDIT_WRITE, places_of(chain).settings, settings.data, "unlock over SSH", edits);
}
