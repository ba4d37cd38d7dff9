#include "migration/appliance.h"

#include "bootshift/base/error.h"
#include "bootshift/base/sysroot.h"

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
