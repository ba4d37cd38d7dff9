#include "bootshift/migration/running.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/disk/attached.h"
#include "bootshift/system/system.h"
#include "migration/appliance.h"

#include <unistd.h>

static int load_file(const char *path, struct record *out)
{
    AUTO(text_free) struct text text = {0};
    if (!TRY(file_read(path, RECORD_SIZE_LIMIT, &text)))
        return 0;
    TRY(with_context(record_parse(&text, out), "%s", path));
    return 1;
}

char *state_dir_record_path(const struct settings *settings)
{
    return streq(settings->state_dir, DEFAULT_STATE_DIR)
               ? NULL
               : xformat("%s/%s", settings->state_dir, path_name(RECORD_PATH));
}

const char *running_mount_point(void)
{
    const char *point = sys_exists(RECORD_PATH) ? NULL : appliance_mount_point();
    return point ? point : "/";
}

int running_record(const struct settings *settings, struct record *out)
{
    const char *point = running_mount_point();
    AUTO_FREE char *path =
        streq(point, "/") ? xstrdup(RECORD_PATH) : xformat("%s" APPLIANCE_RECORD_PATH, point);
    AUTO_FREE char *own = sys_path("%s", path);
    AUTO_FREE char *copy = state_dir_record_path(settings);
    return TRY(load_file(own, out)) ? 1 : copy ? load_file(copy, out) : 0;
}

enum side running_side(const struct record *record)
{
    struct mounted_from root;
    struct drive drive;
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    if (drive_of_mount(running_mount_point(), &root) <= 0)
        return SIDE_NEITHER;
    if (attached_table(root.disk, table))
        return record_side_of(record, table);
    /* Without root, or in a captured tree, there are no IDs to read. */
    if (record->kept_on != SIDE_NEITHER || !drive_describe(root.disk, &drive) || drive.bus == BUS_OTHER)
        return record->kept_on;
    return drive.bus == BUS_SD || drive.bus == BUS_EMMC ? SIDE_CARD : SIDE_DRIVE;
}

void running_boot_id(char out[BOOT_ID_SIZE])
{
    AUTO_FREE char *id = sys_read("/proc/sys/kernel/random/boot_id");
    copy_string(out, BOOT_ID_SIZE, id);
}

bool running_under_systemd(void)
{
    return sys_exists("/run/systemd/system");
}

void board_mark_not_this_machine(struct board *board, struct notes *notes)
{
    struct mounted_from root;
    int is_mounted = drive_of_mount("/", &root);
    AUTO_FREE char *node = is_mounted > 0 ? sys_device(root.disk) : NULL;
    /* A machine whose root disk has no node cannot be seen to run from another disk. */
    if (!board->is_this_machine || board->is_generic || !is_mounted || (node && access(node, F_OK) < 0))
        return;
    board->is_this_machine = false;
    if (notes)
        note_add(notes, NOTE_INFO, "another-board",
                 "This machine runs from another disk, so its firmware is not taken for that of the "
                 "source's board.");
}

int board_of_record(const struct settings *settings, const struct record *record, struct board *out)
{
    struct settings named = *settings;
    named.board = settings->board ? settings->board : record->board;
    /* Its profile may have been a local one, on another machine. */
    if (board_detect(&named, out, NULL) < 0)
        TRY(board_detect(settings, out, NULL));
    if (record->may_update_firmware)
        out->allowed |= GUARD_BIT(GUARD_FIRMWARE_UPDATE);
    return 0;
}
