#include "bootshift/probe/kernel_log.h"

#include "bootshift/base/error.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/probe/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LOG_LIMIT (32 * MIB) /* the largest that a kernel can be built with */
#define RECORD_LIMIT 8192
#define KERNEL_LEVELS 8 /* a higher one was written by a program */

enum event {
    EVENT_NONE,
    EVENT_ATTACHED,
    EVENT_RESET,
    EVENT_DROPPED, /* as is any drive that its owner unplugs */
    EVENT_IO_ERROR,
};

/* A message is `before`, the drive's name or its port, and `after`. The first match counts. */
static const struct {
    const char *before, *after;
    enum event event;
    bool by_port;
} messages[] = {
    {"sd *: \\[", "\\] Attached SCSI *", EVENT_ATTACHED, false},
    {"", ": mmc[0-9]*:*", EVENT_ATTACHED, false},
    /* A drive that lacks one of these two commands is sound. */
    {"* error, dev ", ", *(DISCARD)*", EVENT_NONE, false},
    {"* error, dev ", ", *(WRITE_ZEROES)*", EVENT_NONE, false},
    {"*not supported error, dev ", ", *", EVENT_NONE, false},
    {"* error, dev ", ", sector *", EVENT_IO_ERROR, false},
    {"usb ", ": reset * USB device number *", EVENT_RESET, true},
    {"usb ", ": USB disconnect*", EVENT_DROPPED, true},
    {"nvme ", ": controller is down; will reset*", EVENT_RESET, true},
    {"nvme ", ": * timeout, reset controller*", EVENT_RESET, true},
    {"", ": hard resetting link*", EVENT_RESET, true},
    {"", ".[0-9][0-9]: hard resetting link*", EVENT_RESET, true},
    {"", ": [Tt]imeout waiting for hardware *interrupt*", EVENT_RESET, true},
};

struct logged_drive logged_drive_of(const struct drive *drive)
{
    struct link link;
    link_describe(drive, &link);
    return (struct logged_drive){*drive, link_port(drive), streq(link.driver, "uas")};
}

bool kernel_log_read(struct strings *records)
{
    AUTO_FREE char *path = sys_path(KERNEL_LOG_PATH);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    AUTO(text_free) struct text log = {0};
    AUTO(strings_free) struct strings lines = {0};
    char piece[RECORD_LIMIT];
    if (fd < 0)
        return false;
    for (ssize_t got; log.size < LOG_LIMIT && (got = read(fd, piece, sizeof(piece))) != 0;) {
        if (got > 0)
            text_add(&log, piece, (size_t)got);
        else if (errno == EAGAIN)
            break;
        else if (errno != EPIPE && errno != EINTR) /* EPIPE: newer records have overtaken the reader */
            return false;
    }
    strings_split(&lines, text_string(&log), "\n");
    FOR_EACH (line, &lines) {
        char *end;
        if (strtoul(*line, &end, 10) < KERNEL_LEVELS && end != *line && *end == ',' && strchr(end, ';'))
            strings_add(records, *line);
    }
    return true;
}

static uint64_t sequence_of(const char *record)
{
    return strtoull(strchr(record, ',') + 1, NULL, 10);
}

static enum event classify(const char *record, const struct logged_drive *drive)
{
    const char *message = strchr(record, ';') + 1;
    /* The names of loop devices are used over and over, and their errors are those of another disk. */
    for (size_t i = 0; drive->drive.bus != BUS_OTHER && i < COUNT_OF(messages); i++) {
        const char *name = messages[i].by_port ? drive->port.text : drive->drive.name;
        if (!*name || !strstr(message, name))
            continue;
        AUTO_FREE char *pattern = xformat("%s%s%s", messages[i].before, name, messages[i].after);
        if (fnmatch(pattern, message, 0) == 0)
            return messages[i].event;
    }
    return EVENT_NONE;
}

/* The index of the first record that is not about an earlier drive of that name. */
static size_t since_attached(const struct strings *records, const struct logged_drive *drive)
{
    size_t first = records->count;
    while (first > 0 && classify(records->items[first - 1], drive) != EVENT_ATTACHED)
        first--;
    return first;
}

static struct trouble count_from(const struct strings *records, size_t first,
                                 const struct logged_drive *drive)
{
    struct trouble trouble = {0};
    for (size_t i = first; i < records->count; i++) {
        enum event event = classify(records->items[i], drive);
        trouble.resets += event == EVENT_RESET || event == EVENT_DROPPED;
        trouble.io_errors += event == EVENT_IO_ERROR;
    }
    return trouble;
}

struct trouble trouble_count(const struct strings *records, const struct logged_drive *drive)
{
    return count_from(records, since_attached(records, drive), drive);
}

void trouble_extract(const struct strings *records, const struct logged_drive *drive, struct text *out)
{
    for (size_t i = since_attached(records, drive); i < records->count; i++)
        if (classify(records->items[i], drive) != EVENT_NONE)
            text_format(out, "%s\n", records->items[i]);
}

static const char *remedy_for_resets(const struct logged_drive *drive)
{
    switch (drive->drive.bus) {
    case BUS_USB:
        return drive->uses_uas
                   ? "Use the board's official supply or a powered hub, and another cable. If that "
                     "does not help: sudo bootshift tune no-uas on"
                   : "Use the board's official supply or a powered hub, and another cable.";
    case BUS_NVME:
        return "Check the supply, reseat the drive, and undo any faster PCIe setting of 'bootshift tune'. If "
               "that does not help, add nvme_core.default_ps_max_latency_us=0 pcie_aspm=off to the kernel's "
               "command line.";
    case BUS_SATA:
        return "Check the drive's power, and try another SATA cable.";
    default:
        return "Check the supply, and undo any overclocking of the card's slot.";
    }
}

void trouble_note(const struct logged_drive *drive, struct trouble trouble, const char *when,
                  struct notes *notes)
{
    const char *name = drive->drive.name;
    if (trouble.resets)
        note_set_remedy(note_add(notes, NOTE_WARNING, "drive-resets",
                                 "%s stopped answering %" PRIu64
                                 " time%s %s, and is likely to drop out again.",
                                 name, trouble.resets, trouble.resets == 1 ? "" : "s", when),
                        "%s", remedy_for_resets(drive));
    if (trouble.io_errors)
        note_set_remedy(note_add(notes, NOTE_WARNING, "io-errors", "%s had %" PRIu64 " I/O error%s %s.", name,
                                 trouble.io_errors, trouble.io_errors == 1 ? "" : "s", when),
                        "%s",
                        trouble.resets ? "They may end with the resets."
                                       : "It may be failing. 'bootshift clone --rescue' copies what can "
                                         "still be read.");
}

void trouble_watch_start(struct trouble_watch *watch, const struct drive *source, const struct drive *target)
{
    AUTO(strings_free) struct strings records = {0};
    struct health supply;
    if (source->bus == BUS_OTHER && target->bus == BUS_OTHER)
        return;
    health_read(&supply);
    kernel_log_read(&records);
    *watch = (struct trouble_watch){.is_on = true,
                                    .had_under_voltage = supply.under_voltage_since_boot,
                                    .first_sequence =
                                        records.count ? sequence_of(records.items[records.count - 1]) + 1 : 0,
                                    .drives = {logged_drive_of(source), logged_drive_of(target)}};
}

void trouble_watch_report(const struct trouble_watch *watch, struct notes *notes)
{
    AUTO(strings_free) struct strings records = {0};
    struct health supply;
    if (!watch->is_on)
        return;
    struct error earlier = *error_last();
    health_read(&supply);
    kernel_log_read(&records);
    bool sagged = supply.under_voltage || (supply.under_voltage_since_boot && !watch->had_under_voltage);
    size_t first = records.count;
    while (first > 0 && sequence_of(records.items[first - 1]) >= watch->first_sequence)
        sagged |= fnmatch("*Under*voltage detected*", records.items[--first], 0) == 0;
    for (size_t i = 0; i < COUNT_OF(watch->drives); i++)
        trouble_note(&watch->drives[i], count_from(&records, first, &watch->drives[i]), "during the copy",
                     notes);
    if (sagged)
        note_set_remedy(
            note_add(notes, NOTE_WARNING, "under-voltage",
                     "The supply voltage was too low during the copy. A drive can drop out then."),
            UNDER_VOLTAGE_REMEDY);
    *error_last() = earlier;
}
