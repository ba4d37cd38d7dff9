#include "bootshift/disk/attached.h"

#include "bootshift/base/sysroot.h"

bool attached_table(const char *name, struct table *out)
{
    AUTO(medium_close) struct medium medium = MEDIUM_CLOSED;
    AUTO_FREE char *node = sys_device(name);
    return medium_open(node, &medium) >= 0 && table_read(&medium, out) >= 0;
}
