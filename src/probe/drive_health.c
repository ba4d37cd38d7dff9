#include "bootshift/probe/drive_health.h"

#include "bootshift/base/error.h"
#include "bootshift/base/json.h"
#include "bootshift/base/run.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/probe/link.h"
#include "bootshift/probe/place.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/nvme_ioctl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define NVME_GET_LOG 2
#define NVME_HEALTH_LOG 2
#define NVME_ALL_NAMESPACES UINT32_MAX
#define SMARTCTL_SECONDS 30
#define ANSWER_LIMIT MIB

static int ask_nvme(const char *node, struct text *answer)
{
    AUTO_FREE uint8_t *log = xalloc_aligned(NVME_LOG_SIZE);
    struct nvme_admin_cmd command = {.opcode = NVME_GET_LOG,
                                     .nsid = NVME_ALL_NAMESPACES,
                                     .addr = (uintptr_t)log,
                                     .data_len = NVME_LOG_SIZE,
                                     .cdw10 = (NVME_LOG_SIZE / 4 - 1) << 16 | NVME_HEALTH_LOG};
    AUTO_CLOSE int fd = open(node, O_RDONLY | O_CLOEXEC);
    int result = fd < 0 ? -1 : ioctl(fd, NVME_IOCTL_ADMIN_CMD, &command);
    if (result)
        return result < 0 ? fail_errno("it cannot be asked") : fail("it declines to say");
    text_add(answer, log, NVME_LOG_SIZE);
    return 0;
}

/* Not -a or -x: reading the self-test log resets some bridges. The exit status is a mask of findings. */
static int ask_smartctl(const char *node, struct text *answer)
{
    AUTO_FREE char *program = program_find("smartctl");
    AUTO(text_free) struct text chatter = {0};
    if (!program)
        return fail("that needs the package smartmontools");
    TRY(run(&(struct run){.argv = ARGV(program, "-j", "-H", "-A", node),
                          .output = answer,
                          .errors = &chatter,
                          .highest_success = 255,
                          .timeout_seconds = SMARTCTL_SECONDS}));
    return answer->size > ANSWER_LIMIT ? fail("smartctl's answer is too long") : 0;
}

static bool some_disk_is_claimed(void)
{
    AUTO_FREE char *path = sys_path(RUNTIME_DIR "/lock");
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct flock any = {.l_type = F_WRLCK};
    return fd >= 0 && (fcntl(fd, F_OFD_GETLK, &any) < 0 || any.l_type != F_UNLCK);
}

static int ask(const struct drive *drive, bool asks_bridge, struct text *answer)
{
    AUTO_FREE char *node = sys_device(drive->name);
    if (drive->bus != BUS_NVME && drive->bus != BUS_SATA && drive->bus != BUS_USB)
        return fail("%s", drive->bus == BUS_SD ? "SD cards do not tell" : "it is no physical drive");
    if (sys_read_bytes(answer, RECORDED_HEALTH_FORMAT, drive->name))
        return 0;
    if (drive->bus == BUS_USB && !asks_bridge)
        return fail("a drive behind USB is asked only by 'bootshift status --smart'");
    if (drive->bus == BUS_USB && some_disk_is_claimed())
        return fail("a drive behind USB is not asked while another bootshift is at work");
    if (!starts_with(drive->name, "loop"))
        TRY(sysroot_forbids("ask a drive"));
    if (geteuid() != 0)
        return fail("only root may ask it");
    return drive->bus == BUS_NVME ? ask_nvme(node, answer) : ask_smartctl(node, answer);
}

/* These are the kernel's own notes. No command goes to the card. */
static void read_mmc(const struct drive *drive, struct drive_health *health)
{
    AUTO_FREE char *life_time = sys_read("/sys/block/%s/device/life_time", drive->name);
    AUTO_FREE char *pre_eol_info = sys_read("/sys/block/%s/device/pre_eol_info", drive->name);
    AUTO_FREE char *errors = sys_read("/sys/kernel/debug/%s/err_stats", link_port(drive).text);
    if (drive->bus == BUS_EMMC)
        health_parse_emmc(life_time, pre_eol_info, health);
    if (errors)
        health_parse_mmc_errors(errors, health);
}

void drive_health_read(const struct drive *drive, bool asks_bridge, struct drive_health *out)
{
    AUTO(text_free) struct text answer = {0};
    *out = (struct drive_health){0};
    if (ask(drive, asks_bridge, &answer) < 0)
        COPY_STRING(out->reason, error_last()->cause);
    else if (drive->bus == BUS_NVME && answer.size == NVME_LOG_SIZE)
        health_parse_nvme((const uint8_t *)answer.data, out);
    else
        health_parse_smartctl(text_string(&answer), out);
    if (drive->bus == BUS_SD || drive->bus == BUS_EMMC)
        read_mmc(drive, out);
}

void drive_health_record(const struct drive *drive, bool asks_bridge, struct text *answer)
{
    if (ask(drive, asks_bridge, answer) < 0)
        text_free(answer);
    if (drive->bus == BUS_NVME || !answer->size)
        return;
    AUTO(json_release) json_object *whole = json_tokener_parse(answer->data);
    AUTO(json_release) json_object *kept = json_object_new_object();
    text_free(answer);
    for (const char *const *key = ARGV("smartctl", "smart_status", "ata_smart_attributes", "temperature",
                                       "power_on_time", "nvme_smart_health_information_log");
         *key; key++)
        json_object_object_add(kept, *key, json_object_get(json_get(whole, *key, json_type_object)));
    if (whole)
        json_print(kept, answer);
}

void drive_health_note(const struct drive *drive, const struct drive_health *health, struct notes *notes)
{
    if (health->condition == CONDITION_FAILING)
        note_set_remedy(note_add(notes, NOTE_WARNING, "drive-failing", "%s reports that it is failing: %s.",
                                 drive->name, health->reason),
                        "Replace it. If it holds your data, copy that now: sudo bootshift clone --rescue "
                        "/dev/%s TARGET",
                        drive->name);
    if (health->condition == CONDITION_WORN)
        note_set_remedy(
            note_add(notes, NOTE_WARNING, "drive-worn", "%s is worn: %s.", drive->name, health->reason),
            "Keep a backup, and plan to replace it.");
    if (health->is_too_hot)
        note_set_remedy(
            note_add(notes, NOTE_WARNING, "drive-hot", "%s is outside its safe temperature.", drive->name),
            "Give it a heat sink or more air.");
    /* A card's count starts anew at each boot. A SATA drive's may be from a cable of long ago. */
    if (drive->bus == BUS_SD && health->figures[FIGURE_LINK_ERRORS])
        note_set_remedy(
            note_add(notes, NOTE_WARNING, "card-errors",
                     "Transfers to or from %s have failed since boot: %" PRIu64 ".", drive->name,
                     health->figures[FIGURE_LINK_ERRORS]),
            "With the power off, clean the card and put it in again. If that goes on, replace it.");
}
