/* The resets, I/O errors and under-voltage that the kernel has logged. Follows --sysroot. */
#pragma once

#include "bootshift/base/notes.h"
#include "bootshift/base/text.h"
#include "bootshift/probe/link.h"

#define KERNEL_LOG_PATH "/dev/kmsg"

/* What the log calls a drive. It is kept, since sysfs forgets a drive that drops out. */
struct logged_drive {
    struct drive drive;
    struct link_label port;
    bool uses_uas;
};

struct logged_drive logged_drive_of(const struct drive *drive);

struct trouble {
    uint64_t resets, io_errors;
};

/* Appends the kernel's own records, each "LEVEL,SEQUENCE,...;message". False if they cannot be read. */
bool kernel_log_read(struct strings *records);
/* Since the drive was attached, as far as the log goes back. */
struct trouble trouble_count(const struct strings *records, const struct logged_drive *drive);
/* `when` completes the sentence: "during the copy". */
void trouble_note(const struct logged_drive *drive, struct trouble trouble, const char *when,
                  struct notes *notes);
/* Appends the records that trouble_count() would count, as lines. They hold no serial number. */
void trouble_extract(const struct strings *records, const struct logged_drive *drive, struct text *out);

/* The two disks of a copy. {0} watches nothing. */
struct trouble_watch {
    bool is_on, had_under_voltage;
    uint64_t first_sequence;
    struct logged_drive drives[2];
};

void trouble_watch_start(struct trouble_watch *watch, const struct drive *source, const struct drive *target);
/* Warns of what has happened since the start. Leaves the last error alone. */
void trouble_watch_report(const struct trouble_watch *watch, struct notes *notes);
