#include "bootshift/system/second_board.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/settings.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/mount.h"
#include "bootshift/system/system.h"
#include "system/details.h"

#include <ctype.h>
#include <fnmatch.h>
#include <regex.h>
#include <string.h>
#include <uuid/uuid.h>

#define FILE_LIMIT ((size_t)(64 * MIB)) /* a hosts file may be a list of blocked names */
#define HOSTNAME_LIMIT 64
#define LABEL_LIMIT 63
/* A setting of that name, outside a comment, whose value is a MAC address. */
#define MAC_AFTER(key) "^[^#;]*" key "[^#]*([0-9a-f]{2}[:-]){5}[0-9a-f]{2}"

bool hostname_is_valid(const char *name)
{
    for (const char *label = name;;) {
        size_t length = strspn(label, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-");
        if (!length || length > LABEL_LIMIT || *label == '-' || label[length - 1] == '-')
            return false;
        if (label[length] != '.')
            return !label[length] && strlen(name) <= HOSTNAME_LIMIT;
        label += length + 1;
    }
}

/* Appends the paths of the files that match; only the last part of `pattern` has wildcards. */
static int find_files(const struct boot_chain *chain, const char *pattern, struct strings *paths)
{
    AUTO_FREE char *directory = path_parent(pattern);
    AUTO(strings_free) struct strings names = {0};
    if (system_has(chain, directory))
        TRY(system_list(chain, directory, &names));
    FOR_EACH (name, &names)
        if (fnmatch(path_name(pattern), *name, 0) == 0)
            strings_format(paths, "%s/%s", directory, *name);
    return 0;
}

/* "old" becomes `name`, and "old.lan" keeps its domain. Returns whether the line had either. */
static bool rename_in_line(const char *line, size_t size, const char *old, const char *name, struct text *out)
{
    size_t old_length = strcspn(old, "."), at = strcspn(line, " \t#\n");
    bool found = false;
    text_add(out, line, at);
    while (at < size && line[at] != '#') {
        size_t length = strcspn(line + at, " \t\r\n#");
        bool is_old = old_length && length >= old_length && strncasecmp(line + at, old, old_length) == 0 &&
                      (length == old_length || line[at + old_length] == '.');
        size_t replaced = !is_old ? 0 : strchr(name, '.') ? length : old_length;
        length += !length;
        if (is_old)
            text_add(out, name, length == old_length ? strcspn(name, ".") : strlen(name));
        text_add(out, line + at + replaced, length - replaced);
        found |= is_old;
        at += length;
    }
    text_add(out, line + at, size - at);
    return found;
}

static int rename_host(const struct boot_chain *chain, const char *name, struct edits *edits)
{
    AUTO(text_free) struct text was = {0};
    AUTO(text_free) struct text hosts = {0};
    AUTO(text_free) struct text renamed = {0};
    AUTO(strings_free) struct strings lines = {0};
    TRY(system_read(chain, "/etc/hostname", FILE_LIMIT, &was));
    TRY(system_read(chain, "/etc/hosts", FILE_LIMIT, &hosts));
    strings_split(&lines, text_string(&was), "\r\n");
    const char *old = "";
    FOR_EACH (line, &lines)
        if (!*old && *trim(*line) != '#' && !starts_with(*line, "localhost"))
            old = *line;
    bool found = false;
    for (const char *line = text_string(&hosts); *line;) {
        size_t size = strcspn(line, "\n");
        size += line[size] == '\n';
        /* The other board keeps the old name at its address on the network. */
        bool is_own = starts_with(line + strspn(line, " \t"), "127.") || starts_with(line, "::1");
        found |= rename_in_line(line, size, is_own ? old : "", name, &renamed);
        line += size;
    }
    if (!found)
        text_format(&renamed, "%s127.0.1.1\t%s\n", renamed.size && !ends_with(renamed.data, "\n") ? "\n" : "",
                    name);
    AUTO_FREE char *line = xformat("%s\n", name);
    TRY(system_edit(chain, EDIT_WRITE, "/etc/hostname", line, name, edits));
    return system_edit(chain, EDIT_WRITE, "/etc/hosts", renamed.data, name, edits);
}

static int rename_in_seed(const struct boot_chain *chain, const char *path, const char *name,
                          struct edits *edits)
{
    AUTO(text_free) struct text seed = {0};
    AUTO(text_free) struct text renamed = {0};
    TRY(system_read(chain, path, FILE_LIMIT, &seed));
    for (const char *line = text_string(&seed); *line;) {
        size_t size = strcspn(line, "\r\n"), ending = strspn(line + size, "\r\n");
        if (starts_with(line, "hostname:") || starts_with(line, "fqdn:") ||
            starts_with(line, "local-hostname:"))
            text_format(&renamed, "%.*s: \"%s\"", (int)strcspn(line, ":"), line, name);
        else
            text_add(&renamed, line, size);
        text_add(&renamed, line + size, ending);
        line += size + ending;
    }
    return strlen(text_string(&seed)) != seed.size || text_equal(&seed, &renamed)
               ? 0
               : system_edit(chain, EDIT_WRITE, path, renamed.data, name, edits);
}

/* The instance keeps its ID: a new one would have cloud-init set users and passwords again. */
static int rename_in_cloud_init(const struct boot_chain *chain, const char *name, struct edits *edits)
{
    static const char *const patterns[] = {"/boot/firmware/*-data", "/boot/*-data",
                                           "/var/lib/cloud/seed/nocloud/*-data",
                                           "/var/lib/cloud/seed/nocloud-net/*-data"};
    AUTO(strings_free) struct strings seeds = {0};
    if (!system_has(chain, "/etc/cloud"))
        return 0;
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        TRY(find_files(chain, patterns[i], &seeds));
    FOR_EACH (path, &seeds)
        TRY(rename_in_seed(chain, *path, name, edits));
    AUTO_FREE char *setting = xformat("preserve_hostname: true\nhostname: \"%s\"\n", name);
    return system_edit(chain, EDIT_WRITE, "/etc/cloud/cloud.cfg.d/99-bootshift-hostname.cfg", setting, name,
                       edits);
}

static int renew_machine_id(const struct boot_chain *chain, struct edits *edits)
{
    static const char *const made_anew[] = {"/var/lib/systemd/random-seed",
                                            "/var/lib/urandom/random-seed",
                                            "/var/lib/NetworkManager/secret_key",
                                            "/var/lib/NetworkManager/*.lease",
                                            "/var/lib/dhcp/*.leases",
                                            "/var/lib/dhcpcd/*",
                                            "/var/lib/dhcpcd5/*.lease*",
                                            "/etc/dhcpcd.duid",
                                            "/etc/dhcpcd.secret",
                                            "/var/lib/cloud/instance/obj.pkl"};
    AUTO(text_free) struct text id = {0};
    AUTO(strings_free) struct strings paths = {0};
    uuid_t bytes;
    uuid_generate_random(bytes);
    for (size_t i = 0; i < sizeof(bytes); i++)
        text_format(&id, "%02x%s", bytes[i], i + 1 == sizeof(bytes) ? "\n" : "");
    for (const char *const *path = ARGV("/etc/machine-id", "/var/lib/dbus/machine-id"); *path; path++) {
        AUTO(text_free) struct text old = {0};
        /* One that is empty or "uninitialized" asks for a first boot, which makes it. */
        if (TRY(system_read(chain, *path, FILE_LIMIT, &old)) && isxdigit((unsigned char)*text_string(&old)))
            TRY(system_edit(chain, EDIT_WRITE, *path, id.data, "a new machine ID", edits));
    }
    for (size_t i = 0; i < COUNT_OF(made_anew); i++)
        TRY(find_files(chain, made_anew[i], &paths));
    FOR_EACH (path, &paths) {
        AUTO(text_free) struct text content = {0};
        if (TRY(system_read(chain, *path, FILE_LIMIT, &content)))
            TRY(system_edit(chain, EDIT_REMOVE, *path, NULL, "removed, to be made anew", edits));
    }
    return 0;
}

static int add_key_file(const struct boot_chain *chain, const char *path, const char *suffix,
                        const char *made, struct edits *edits)
{
    AUTO_FREE char *to = xformat("%s%s", path, suffix);
    TRY(system_edit(chain, EDIT_WRITE, to, NULL, "a new SSH host key", edits));
    struct edit *edit = &edits->items[edits->count - 1];
    edit->mode = *suffix ? 0644 : 0600;
    AUTO_FREE char *from = made ? xformat("%s%s", made, suffix) : NULL;
    return from && !TRY(file_read(from, FILE_LIMIT, &edit->content)) ? fail("no key was made for %s", to) : 0;
}

static int renew_key(const struct boot_chain *chain, const char *type, bool is_dropbear, const char *name,
                     bool only_foresee, struct edits *edits)
{
    AUTO_FREE char *path =
        xformat(is_dropbear ? "/etc/dropbear/dropbear_%s_host_key" : "/etc/ssh/ssh_host_%s_key", type);
    AUTO_FREE char *directory = NULL;
    AUTO_FREE char *made = NULL;
    AUTO_FREE char *comment = xformat("root@%s", name);
    if (!system_has(chain, path))
        return 0;
    TRY(is_dropbear ? program_require("dropbearkey", "dropbear-bin")
                    : program_require("ssh-keygen", "openssh-client"));
    if (!only_foresee) {
        TRY(scratch_directory(&directory));
        made = xformat("%s/key", directory);
        TRY(is_dropbear ? RUN("dropbearkey", "-t", type, "-f", made)
                        : RUN("ssh-keygen", "-q", "-t", type, "-N", "", "-C", comment, "-f", made));
    }
    TRY(add_key_file(chain, path, "", made, edits));
    return is_dropbear ? 0 : add_key_file(chain, path, ".pub", made, edits);
}

static int renew_keys(const struct boot_chain *chain, const char *name, bool only_foresee,
                      struct edits *edits)
{
    AUTO(strings_free) struct strings obsolete = {0};
    for (const char *const *type = ARGV("ed25519", "ecdsa", "rsa"); *type; type++) {
        TRY(renew_key(chain, *type, false, name, only_foresee, edits));
        TRY(renew_key(chain, *type, true, name, only_foresee, edits));
    }
    TRY(find_files(chain, "/etc/ssh/ssh_host_dsa_key*", &obsolete));
    TRY(find_files(chain, "/etc/dropbear/dropbear_dss_host_key", &obsolete));
    FOR_EACH (path, &obsolete)
        TRY(system_edit(chain, EDIT_REMOVE, *path, NULL, "removed, as DSA is obsolete", edits));
    return 0;
}

static bool has_line(const struct text *text, const char *expression)
{
    regex_t compiled;
    if (regcomp(&compiled, expression, REG_EXTENDED | REG_ICASE | REG_NEWLINE | REG_NOSUB) != 0)
        return true;
    bool found = regexec(&compiled, text_string(text), 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

static int note_shared(const struct boot_chain *chain, struct notes *notes)
{
    static const char address[] = "a static address", mac[] = "a MAC address";
    static const struct {
        const char *pattern, *line, *what;
    } kinds[] = {
        {"/etc/dhcpcd.conf", "^\\s*static\\s+ip6?_address", address},
        {"/etc/network/interfaces", "^\\s*iface\\s.*\\sstatic", address},
        {"/etc/network/interfaces.d/*", "^\\s*iface\\s.*\\sstatic", address},
        {"/etc/NetworkManager/system-connections/*", "^\\s*address(es)?1\\s*=", address},
        {"/etc/systemd/network/*.network", "^\\s*Address\\s*=", address},
        {"/etc/netplan/*.yaml", "^[^#]*[[-]\\s*[\"']?[0-9a-f.:]+/[0-9]+", address},
        {"/boot/*Env.txt", "^eth[0-9]?addr=", mac},
        {"/etc/netplan/*.yaml", MAC_AFTER("macaddress"), mac},
        {"/etc/NetworkManager/system-connections/*", MAC_AFTER("mac-address"), mac},
        {"/etc/NetworkManager/NetworkManager.conf", MAC_AFTER("mac-address"), mac},
        {"/etc/NetworkManager/conf.d/*.conf", MAC_AFTER("mac-address"), mac},
        {"/etc/systemd/network/*", MAC_AFTER("MACAddress"), mac},
        {"/etc/network/interfaces", MAC_AFTER("(hwaddress|hw +ether|address|bridge_hw)"), mac},
        {"/etc/network/interfaces.d/*", MAC_AFTER("(hwaddress|hw +ether|address|bridge_hw)"), mac},
        {"/etc/sysconfig/network-scripts/ifcfg-*", MAC_AFTER("(MACADDR|HWADDR)"), mac},
        {"/etc/udev/rules.d/*.rules", MAC_AFTER("address"), mac},
        {"/etc/config/network", MAC_AFTER("macaddr"), mac},
        {"/boot/*.txt", MAC_AFTER("mac_?addr"), mac},
        {"/boot/firmware/*.txt", MAC_AFTER("mac_?addr"), mac},
        {"/var/lib/tailscale/tailscaled.state", "", "a Tailscale identity"},
        {"/var/lib/zerotier-one/identity.secret", "", "a ZeroTier identity"},
        {"/etc/wireguard/*.conf", "", "a WireGuard key"},
        {"/etc/ssh/*-cert.pub", "", "a certificate for the old SSH host key"},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        AUTO(strings_free) struct strings paths = {0};
        TRY(find_files(chain, kinds[i].pattern, &paths));
        FOR_EACH (path, &paths) {
            AUTO(text_free) struct text content = {0};
            if (TRY(system_read(chain, *path, FILE_LIMIT, &content)) && has_line(&content, kinds[i].line))
                note_add(
                    notes, NOTE_WARNING, "stays-shared",
                    "Both boards will have %s in common, from %s. Change it on the copy before both run.",
                    kinds[i].what, *path);
        }
    }
    return 0;
}

static int remove_matching(const struct boot_chain *chain, const char *directory, const char *prefix,
                           struct edits *edits)
{
    AUTO(strings_free) struct strings names = {0};
    TRY(system_list(chain, directory, &names));
    FOR_EACH (name, &names) {
        AUTO_FREE char *path = xformat("%s/%s", directory, *name);
        if (starts_with(*name, prefix))
            TRY(system_edit(chain, EDIT_REMOVE, path, NULL, "leave out the first board's backups", edits));
    }
    return 0;
}

/* Or this board would back itself up over the first one's images. */
static int forget_backups(const struct boot_chain *chain, struct edits *edits)
{
    TRY(remove_matching(chain, "/etc/systemd/system/timers.target.wants", BACKUP_UNIT_PREFIX, edits));
    TRY(remove_matching(chain, "/etc/systemd/system", BACKUP_UNIT_PREFIX, edits));
    return remove_matching(chain, DEFAULT_STATE_DIR "/" BACKUP_LIST_NAME, "", edits);
}

static int renew_identity(const struct boot_chain *chain, const char *hostname, bool only_foresee,
                          struct edits *edits, struct notes *notes)
{
    TRY(rename_host(chain, hostname, edits));
    TRY(rename_in_cloud_init(chain, hostname, edits));
    TRY(renew_machine_id(chain, edits));
    TRY(forget_backups(chain, edits));
    TRY(renew_keys(chain, hostname, only_foresee, edits));
    return note_shared(chain, notes);
}

/* An overlay's files hide the root's. So those that it has change too, and it gets no others. */
static int renew_upper_layer(const struct boot_chain *chain, const char *hostname, bool only_foresee,
                             struct edits *edits, struct notes *notes)
{
    AUTO(edits_free) struct edits all = {0};
    struct boot_chain layer = {.has_system = true};
    const char *top = chain_upper_layer(chain, &layer.root);
    struct volume *volume;
    if (!top || !TRY(volumes_get(chain->details->volumes, layer.root, &volume)))
        return 0;
    AUTO_FREE char *subvolume = xstrdup(top);
    struct chain_details details = {
        .volumes = chain->details->volumes, .table = chain->details->table, .subvolume = subvolume};
    layer.details = &details;
    TRY(renew_identity(&layer, hostname, only_foresee, &all, notes));
    FOR_EACH (edit, &all)
        if (TRY(volume_kind(volume, edit->path)) == FILE_REGULAR) {
            *LIST_APPEND(edits) = *edit;
            *edit = (struct edit){0};
        }
    return 0;
}

int second_board_edits(const struct boot_chain *chain, const char *hostname, bool only_foresee,
                       struct edits *edits, struct notes *notes)
{
    if (!chain->has_system)
        return refuse("the source has no root filesystem for --hostname to act on");
    TRY(renew_identity(chain, hostname, only_foresee, edits, notes));
    return renew_upper_layer(chain, hostname, only_foresee, edits, notes);
}
