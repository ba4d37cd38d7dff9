#include "migration/appliance.h"

#include "bootshift/base/error.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/fs/filesystem.h"

static int open_partition(const struct system_disk *disk, struct volume **volume)
{
    if (!TRY(volumes_get(disk->volumes, disk->appliance_partition, volume)))
        return fail("cannot open the boot partition of %s", disk->medium->path);
    return 0;
}

int appliance_read_record(const struct system_disk *disk, struct text *out)
{
    struct volume *volume;
    TRY(open_partition(disk, &volume));
    return volume_read(volume, APPLIANCE_RECORD_PATH, RECORD_SIZE_LIMIT, out);
}

int appliance_write_record(const struct system_disk *disk, const struct text *document)
{
    AUTO(edits_free) struct edits edits = {0};
    struct edit *edit =
        edits_add(&edits, EDIT_WRITE, disk->appliance_partition, APPLIANCE_RECORD_PATH, "keep the record");
    text_add_string(&edit->content, text_string(document));
    return edits_apply(&edits, disk->volumes);
}

const char *appliance_mount_point(void)
{
    static const char *const points[] = {"/flash" /* LibreELEC's */, BOOT_MOUNT_POINTS};
    for (size_t i = 0; i < COUNT_OF(points); i++) {
        AUTO_FREE char *path = xformat("%s" APPLIANCE_RECORD_PATH, points[i]);
        if (sys_exists("%s", path))
            return points[i];
    }
    return NULL;
}
