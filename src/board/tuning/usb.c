/* Settings for one USB bridge: keeping it off UAS, and letting it pass TRIM. */
#include "bootshift/base/error.h"
#include "bootshift/base/guards.h"
#include "bootshift/base/run.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/board/tuning.h"

#include <stdlib.h>
#include <string.h>

#define QUIRKS_ARGUMENT "usb-storage.quirks"
#define QUIRKS_LIMIT 127
#define RUNNING_QUIRKS "/sys/module/usb_storage/parameters/quirks"

/* The flags of an entry for that bridge, or NULL. The kernel takes any case, and a 0x before each ID. */
static const char *flags_for(const char *entry, const char *bridge)
{
    char *end, *bridge_end;
    if (strtoul(entry, &end, 16) != strtoul(bridge, &bridge_end, 16) || *end != ':' || *bridge_end != ':' ||
        strtoul(end + 1, &end, 16) != strtoul(bridge_end + 1, NULL, 16) || *end != ':')
        return NULL;
    return end + 1;
}

bool quirks_have_no_uas(const char *quirks, const char *bridge)
{
    AUTO(strings_free) struct strings entries = {0};
    strings_split(&entries, quirks ? quirks : "", ",");
    FOR_EACH (entry, &entries)
        if (flags_for(*entry, bridge))
            return strpbrk(flags_for(*entry, bridge), "uU"); /* only the first entry counts */
    return false;
}

char *quirks_with_no_uas(const char *quirks, const char *bridge, bool on)
{
    AUTO(strings_free) struct strings entries = {0};
    AUTO(strings_free) struct strings kept = {0};
    bool listed = false;
    strings_split(&entries, quirks ? quirks : "", ",");
    FOR_EACH (entry, &entries) {
        const char *flags = flags_for(*entry, bridge);
        AUTO(text_free) struct text edited = {0};
        for (const char *at = *entry; *at; at++)
            if (!flags || on || at < flags || !strchr("uU", *at))
                text_add(&edited, at, 1);
        if (flags && on && !listed && !strpbrk(flags, "uU"))
            text_add_string(&edited, "u");
        if (!flags || !ends_with(edited.data, ":"))
            strings_add(&kept, edited.data);
        listed |= flags != NULL;
    }
    if (on && !listed)
        strings_format(&kept, "%s:u", bridge);
    return strings_join(&kept, ",");
}

bool quirks_bar_uas(const char *bridge)
{
    AUTO_FREE char *quirks = sys_read(RUNNING_QUIRKS);
    return quirks_have_no_uas(quirks, bridge);
}

static int no_uas_is_set(const struct tuning_subject *subject)
{
    AUTO_FREE char *quirks = chain_argument(subject->chain, QUIRKS_ARGUMENT);
    return quirks_have_no_uas(quirks, subject->link.bridge);
}

static int no_uas_plan(const struct tuning_subject *subject, bool on, struct edits *edits)
{
    AUTO_FREE char *old = chain_argument(subject->chain, QUIRKS_ARGUMENT);
    AUTO_FREE char *booted_with = sys_read("/proc/cmdline");
    /* An argument replaces what modprobe.d gives the module, so that has to come along. */
    if (!old && on && booted_with && !strstr(booted_with, "storage.quirks="))
        old = sys_read(RUNNING_QUIRKS);
    AUTO_FREE char *quirks = quirks_with_no_uas(old, subject->link.bridge, on);
    if (strlen(quirks) > QUIRKS_LIMIT)
        return with_remedy(
            refuse(QUIRKS_ARGUMENT " would pass the kernel's limit of %d characters", QUIRKS_LIMIT),
            "Remove the entries of adapters that you no longer use.");
    return chain_set_argument(subject->chain, QUIRKS_ARGUMENT, *quirks ? quirks : NULL, edits);
}

static bool no_uas_is_active(const struct link *link)
{
    return streq(link->driver, "usb-storage");
}

const struct tuning tuning_no_uas = {
    .name = "no-uas",
    .summary = "keep a troublesome USB bridge off UAS",
    .risk = "Without UAS the drive is slower. Use this for a bridge that stalls or drops out.",
    .bus = BUS_USB,
    .is_set = no_uas_is_set,
    .plan = no_uas_plan,
    .is_active = no_uas_is_active,
    .if_inactive = "see whether /proc/cmdline has " QUIRKS_ARGUMENT,
};

static char *trim_rule_path(const struct link *link)
{
    return xformat("/etc/udev/rules.d/60-bootshift-trim-%.4s-%.4s.rules", link->bridge, link->bridge + 5);
}

static int trim_is_set(const struct tuning_subject *subject)
{
    AUTO_FREE char *path = trim_rule_path(&subject->link);
    struct volume *root;
    return TRY(volumes_get(subject->volumes, subject->chain->root, &root)) &&
           TRY(volume_kind(root, path)) == FILE_REGULAR;
}

/* The LBPU bit of the drive's provisioning page: 1, 0, or -1 where it cannot be read. */
static int claims_unmap(const char *name)
{
    AUTO(text_free) struct text page = {0};
    AUTO_FREE char *node = sys_device(name);
    if (!sys_read_bytes(&page, "/sys/block/%s/device/vpd_pgb2", name) &&
        run(&(struct run){.argv = ARGV("sg_vpd", "--raw", "--page=lbpv", node),
                          .output = &page,
                          .timeout_seconds = 10}) < 0)
        return -1;
    return page.size > 5 ? (uint8_t)page.data[5] >> 7 : -1;
}

static int trim_plan(const struct tuning_subject *subject, bool on, struct edits *edits)
{
    const char *bridge = subject->link.bridge;
    AUTO_FREE char *path = trim_rule_path(&subject->link);
    if (!on) {
        edits_add(edits, EDIT_REMOVE, subject->chain->root, path, "remove the rule");
        return 0;
    }
    int claim = claims_unmap(subject->drive->name);
    if (claim == 0)
        return refuse("bridge %s says that it cannot pass TRIM", bridge);
    if (claim < 0)
        TRY(guard(subject->allowed, GUARD_UNCHECKED_TRIM,
                  with_remedy(refuse("cannot learn whether bridge %s passes TRIM", bridge),
                              "Run 'sudo apt install sg3-utils', and try again.")));
    struct edit *edit =
        edits_add(edits, EDIT_WRITE, subject->chain->root, path, "provisioning_mode=unmap for %s", bridge);
    edit->mode = 0644;
    text_format(&edit->content,
                "# Written by 'bootshift tune trim on'; 'bootshift tune trim off' removes it.\n"
                "ACTION==\"add|change\", SUBSYSTEM==\"scsi_disk\", ATTRS{idVendor}==\"%.4s\", "
                "ATTRS{idProduct}==\"%.4s\", ATTR{provisioning_mode}=\"unmap\"\n",
                bridge, bridge + 5);
    return 0;
}

static bool trim_is_active(const struct link *link)
{
    return link->trim;
}

const struct tuning tuning_trim = {
    .name = "trim",
    .is_in_root = true,
    .summary = "let a USB bridge pass TRIM to its SSD",
    .risk = "Some bridges claim TRIM and then corrupt data, or die, when they get it. Have a backup.",
    .bus = BUS_USB,
    .is_set = trim_is_set,
    .plan = trim_plan,
    .is_active = trim_is_active,
    .if_inactive = "the bridge has probably rejected it",
};
