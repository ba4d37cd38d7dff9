#include "bootshift/probe/link.h"

#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/sysroot.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void read_driver(const char *device, struct link *link)
{
    AUTO_FREE char *driver = sys_resolve("%s/driver", device);
    if (driver)
        COPY_STRING(link->driver, path_name(driver));
}

static unsigned read_count(const char *device, const char *attribute)
{
    uint64_t number = 0;
    return sys_read_number(&number, "%s/%s", device, attribute) && number <= 1000000 ? (unsigned)number : 0;
}

/* From "5 GT/s" or "5.0 GT/s PCIe". */
static unsigned generation_of(const char *speed)
{
    static const double gigatransfers[] = {2.5, 5, 8, 16, 32, 64};
    double rate = speed ? strtod(speed, NULL) : 0;
    unsigned generation = 0;
    while (generation < COUNT_OF(gigatransfers) && rate >= gigatransfers[generation])
        generation++;
    return generation;
}

static bool describe_usb(const char *interface, struct link *link)
{
    AUTO_FREE char *vendor = sys_read("%s/../idVendor", interface);
    AUTO_FREE char *product = sys_read("%s/../idProduct", interface);
    if (!vendor || !product)
        return false;
    snprintf(link->bridge, sizeof(link->bridge), "%.4s:%.4s", vendor, product);
    link->usb_mbps = read_count(interface, "../speed");
    read_driver(interface, link);
    return true;
}

/* Old vendor kernels have no link attributes. */
static void ask_lspci(const char *address, struct link *link)
{
    AUTO(text_free) struct text listing = {0};
    AUTO_FREE char *bus = sys_path("/sys/bus/pci");
    AUTO_FREE char *path = xformat("sysfs.path=%s", bus);
    if (run(&(struct run){.argv = ARGV("lspci", "-A", "linux-sysfs", "-O", path, "-vv", "-s", address),
                          .output = &listing}) < 0)
        return;
    const char *status = strstr(text_string(&listing), "LnkSta:");
    const char *speed = status ? strstr(status, "Speed ") : NULL;
    const char *width = status ? strstr(status, "Width x") : NULL;
    if (speed && width) {
        link->pcie_generation = generation_of(speed + strlen("Speed "));
        link->pcie_lanes = (unsigned)strtoul(width + strlen("Width x"), NULL, 10);
    }
}

static bool describe_pcie(const char *device, struct link *link)
{
    if (!sys_exists("%s/class", device) || !sys_exists("%s/vendor", device))
        return false;
    AUTO_FREE char *speed = sys_read("%s/current_link_speed", device);
    AUTO_FREE char *most = sys_read("%s/max_link_speed", device);
    link->pcie_generation = generation_of(speed);
    link->pcie_lanes = read_count(device, "current_link_width");
    link->pcie_drive_generation = generation_of(most);
    link->pcie_drive_lanes = read_count(device, "max_link_width");
    read_driver(device, link);
    if (!speed)
        ask_lspci(path_name(device), link);
    return true;
}

/* With native multipath a namespace hangs under its subsystem, which links to the controllers. */
static char *device_of(const struct drive *drive)
{
    char *device = sys_resolve("/sys/block/%s/device", drive->name);
    if (!device || !strstr(device, "/nvme-subsystem/"))
        return device;
    AUTO_FREE char *subsystem = device;
    AUTO(strings_free) struct strings names = {0};
    sys_list(&names, "%s", subsystem);
    FOR_EACH (name, &names)
        if (starts_with(*name, "nvme") && !strchr(*name + strlen("nvme"), 'n'))
            return sys_resolve("%s/%s", subsystem, *name);
    return NULL;
}

void link_describe(const struct drive *drive, struct link *out)
{
    *out = (struct link){.bus = drive->bus};
    if (!*drive->name)
        return;
    uint64_t discard = 0;
    out->trim = sys_read_number(&discard, "/sys/block/%s/queue/discard_max_bytes", drive->name) && discard;
    AUTO_FREE char *device = device_of(drive);
    if (!device)
        return;
    read_driver(device, out);
    for (char *slash; (slash = strrchr(device, '/')) && slash != device; *slash = '\0')
        if ((drive->bus == BUS_USB && describe_usb(device, out)) ||
            (drive->bus == BUS_NVME && describe_pcie(device, out)))
            return;
}

struct link_label link_port(const struct drive *drive)
{
    static const char *const patterns[] = {[BUS_OTHER] = "",          [BUS_SD] = "mmc[0-9]*",
                                           [BUS_EMMC] = "mmc[0-9]*",  [BUS_USB] = "[0-9]*-[0-9]*",
                                           [BUS_NVME] = "nvme[0-9]*", [BUS_SATA] = "ata[0-9]*"};
    struct link_label port = {""};
    AUTO_FREE char *device = *drive->name ? device_of(drive) : NULL;
    AUTO(strings_free) struct strings names = {0};
    strings_split(&names, device ? device : "", "/");
    /* The last one, since hubs come before it. A colon marks an interface or a card. */
    FOR_EACH (name, &names)
        if (fnmatch(patterns[drive->bus], *name, 0) == 0 && !strchr(*name, ':'))
            COPY_STRING(port.text, *name);
    return port;
}

const char *bus_title(enum bus bus)
{
    static const char *const buses[] = {[BUS_OTHER] = "other", [BUS_SD] = "SD",     [BUS_EMMC] = "eMMC",
                                        [BUS_USB] = "USB",     [BUS_NVME] = "NVMe", [BUS_SATA] = "SATA"};
    return buses[bus];
}

struct link_label link_summary(const struct link *link)
{
    struct link_label label;
    bool gigabit = link->usb_mbps >= 1000;
    if (link->usb_mbps)
        snprintf(label.text, sizeof(label.text), "USB %u %s, %.16s, %s",
                 gigabit ? link->usb_mbps / 1000 : link->usb_mbps, gigabit ? "Gb/s" : "Mb/s", link->driver,
                 link->bridge);
    else if (link->pcie_generation)
        snprintf(label.text, sizeof(label.text), "PCIe gen %u x%u", link->pcie_generation, link->pcie_lanes);
    else
        COPY_STRING(label.text, bus_title(link->bus));
    return label;
}

struct link_label link_kind(const struct link *link)
{
    struct link_label label;
    if (link->pcie_generation)
        snprintf(label.text, sizeof(label.text), "pcie-gen%u", link->pcie_generation);
    else if (link->usb_mbps)
        COPY_STRING(label.text, link->usb_mbps <= 480 ? "usb2" : link->driver);
    else
        COPY_STRING(label.text, bus_name(link->bus));
    return label;
}

double link_ceiling(const struct link *link)
{
    static const double lane_rates[] = {0, 250e6, 500e6, 984.6e6, 1969e6, 3938e6, 7563e6};
    if (link->pcie_generation && link->pcie_generation < COUNT_OF(lane_rates))
        return lane_rates[link->pcie_generation] * link->pcie_lanes;
    if (link->usb_mbps == 480)
        return 13 * 512 * 8000.0; /* bulk packets in each microframe */
    double coding = link->usb_mbps == 5000 ? 8.0 / 10 : link->usb_mbps > 5000 ? 128.0 / 132 : 1;
    return link->usb_mbps * 1e6 / 8 * coding;
}
