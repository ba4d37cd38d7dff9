#include "bootshift/probe/drive.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/sysroot.h"

#include <libmount/libmount.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

const char *bus_name(enum bus bus)
{
    static const char *const names[] = {"other", "sd", "emmc", "usb", "nvme", "sata"};
    return names[bus];
}

static enum bus find_bus(const char *name, const char *device_path)
{
    AUTO_FREE char *card_type = sys_read("/sys/block/%s/device/type", name);
    if (strstr(device_path, "/usb"))
        return BUS_USB;
    if (starts_with(name, "nvme") || strstr(device_path, "/nvme"))
        return BUS_NVME;
    if (starts_with(name, "mmcblk") || strstr(device_path, "/mmc_host/"))
        return streq(card_type, "MMC") ? BUS_EMMC : BUS_SD;
    return strstr(device_path, "/ata") ? BUS_SATA : BUS_OTHER;
}

static char *find_serial(const char *name, const char *device_path, enum bus bus)
{
    char *serial = sys_read("/sys/block/%s/device/serial", name);
    if (serial || (serial = sys_read("/sys/block/%s/serial", name)))
        return serial;
    /* The drive's own comes first: cheap bridges all share one. */
    AUTO(text_free) struct text page = {0};
    if (sys_read_bytes(&page, "/sys/block/%s/device/vpd_pg80", name) && page.size > 4)
        return trim(xstrdup(page.data + 4));
    AUTO_FREE char *path = xstrdup(device_path);
    for (char *slash; bus == BUS_USB && (slash = strrchr(path, '/')); *slash = '\0')
        if (sys_exists("%s/idVendor", path))
            return sys_read("%s/serial", path);
    return NULL;
}

bool drive_describe(const char *name, struct drive *out)
{
    uint64_t sectors, sector_size = 512;
    if (!sys_read_number(&sectors, "/sys/block/%s/size", name))
        return false;
    sys_read_number(&sector_size, "/sys/block/%s/queue/logical_block_size", name);
    AUTO_FREE char *path = sys_resolve("/sys/block/%s/device", name);
    if (!path)
        path = sys_resolve("/sys/block/%s", name);
    *out = (struct drive){
        .bus = find_bus(name, path ? path : ""), .size = sectors * 512, .sector_size = (uint32_t)sector_size};

    AUTO_FREE char *vendor = sys_read("/sys/block/%s/device/vendor", name);
    AUTO_FREE char *model = sys_read("/sys/block/%s/device/model", name);
    if (!model)
        model = sys_read("/sys/block/%s/device/name", name);
    bool vendor_helps = model && vendor && !streq(vendor, "ATA") && !starts_with(model, vendor);
    AUTO_FREE char *full_model = xformat("%s %s", vendor_helps ? vendor : "", model ? model : "");
    AUTO_FREE char *serial = find_serial(name, path ? path : "", out->bus);
    COPY_STRING(out->name, name);
    COPY_STRING(out->model, trim(full_model));
    COPY_STRING(out->serial, serial);
    return true;
}

static bool is_drive_name(const char *name)
{
    static const char *const others[] = {"ram", "zram", "dm-", "md", "mtdblock", "sr"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (starts_with(name, others[i]))
            return false;
    return !strstr(name, "boot") && !ends_with(name, "rpmb");
}

void drives_list(struct drives *out)
{
    AUTO(strings_free) struct strings names = {0};
    sys_list(&names, "/sys/block");
    FOR_EACH (name, &names) {
        struct drive drive;
        if (is_drive_name(*name) && drive_describe(*name, &drive) && drive.size > 0)
            *LIST_APPEND(out) = drive;
    }
}

void drives_free(struct drives *drives)
{
    free(drives->items);
    *drives = (struct drives){0};
}

/* By number where the mount has one: "/dev/root" names nothing. btrfs has only the name. */
static bool is_mounted_device(const char *directory, dev_t number, const char *source)
{
    AUTO_FREE char *found = sys_read("%s/dev", directory);
    AUTO_FREE char *wanted = xformat("%u:%u", major(number), minor(number));
    return found && major(number) ? streq(found, wanted) : streq(path_name(directory), source);
}

static bool find_mounted_device(dev_t number, const char *source, struct mounted_from *out)
{
    AUTO(strings_free) struct strings disks = {0};
    sys_list(&disks, "/sys/block");
    FOR_EACH (disk, &disks) {
        AUTO(strings_free) struct strings children = {0};
        AUTO_FREE char *directory = xformat("/sys/block/%s", *disk);
        *out = (struct mounted_from){0};
        COPY_STRING(out->disk, *disk);
        COPY_STRING(out->device, *disk);
        if (is_mounted_device(directory, number, source))
            return true;
        sys_list(&children, "%s", directory);
        FOR_EACH (child, &children) {
            AUTO_FREE char *child_directory = xformat("%s/%s", directory, *child);
            uint64_t partition;
            if (sys_read_number(&partition, "%s/partition", child_directory) &&
                is_mounted_device(child_directory, number, source)) {
                COPY_STRING(out->device, *child);
                out->partition = (unsigned)partition;
                return true;
            }
        }
    }
    return false;
}

static void step_under_luks(struct mounted_from *mounted)
{
    AUTO(strings_free) struct strings beneath = {0};
    AUTO_FREE char *mapping = sys_read("/sys/block/%s/dm/uuid", mounted->disk);
    struct mounted_from container;
    if (mapping && starts_with(mapping, "CRYPT-LUKS"))
        sys_list(&beneath, "/sys/block/%s/slaves", mounted->disk);
    if (beneath.count == 1 && find_mounted_device(0, beneath.items[0], &container)) {
        *mounted = container;
        mounted->is_encrypted = true;
    }
}

static int describe_mount(struct libmnt_fs *mount, const char *mount_point, struct mounted_from *out)
{
    const char *type = mnt_fs_get_fstype(mount), *source = mnt_fs_get_source(mount);
    if (streq(type, "overlay") || streq(type, "aufs"))
        return with_remedy(refuse("%s is an overlay, whose changes live in memory", mount_point),
                           "Turn the overlay off (raspi-config or overlayroot.conf), reboot and try again.");
    AUTO_FREE char *node = source && *source == '/' ? sys_resolve("%s", source) : NULL;
    if (!find_mounted_device(mnt_fs_get_devno(mount), path_name(node ? node : source ? source : ""), out))
        return with_remedy(refuse("%s (%s) is not on a disk", mount_point, type ? type : "unknown type"),
                           "Name the disk that is meant.");
    step_under_luks(out);
    if (!starts_with(out->disk, "dm-") && !starts_with(out->disk, "md"))
        return 1;
    AUTO_FREE char *mapping = sys_read("/sys/block/%s/dm/uuid", out->disk);
    const char *kind = !mapping                        ? "RAID"
                       : starts_with(mapping, "CRYPT") ? "dm-crypt"
                       : starts_with(mapping, "LVM")   ? "LVM"
                                                       : "device-mapper";
    return with_remedy(
        refuse("%s is on a %s volume (%s), which bootshift cannot move", mount_point, kind, out->disk),
        "Use that volume's own tools (pvmove, mdadm), or shut down and copy the disk on "
        "another computer with 'bootshift clone --raw --keep-ids --no-grow'.");
}

int drive_of_mount(const char *mount_point, struct mounted_from *out)
{
    AUTO_FREE char *path = sys_path("/proc/self/mountinfo");
    struct libmnt_table *mounts = mnt_new_table_from_file(path);
    if (!mounts)
        return fail_errno("cannot read %s", path);
    struct libmnt_fs *mount = mnt_table_find_target(mounts, mount_point, MNT_ITER_BACKWARD);
    int status =
        mount && !streq(mnt_fs_get_fstype(mount), "autofs") ? describe_mount(mount, mount_point, out) : 0;
    mnt_unref_table(mounts);
    return status;
}

bool drive_holds_root(const char *name)
{
    struct mounted_from root;
    return drive_of_mount("/", &root) > 0 && streq(root.disk, name);
}
