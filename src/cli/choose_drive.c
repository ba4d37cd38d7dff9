#include "cli/choose_drive.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/damage.h"
#include "cli/clone_view.h"
#include "cli/output.h"

static char *describe_content(const struct drive *drive)
{
    AUTO_FREE char *node = sys_device(drive->name);
    AUTO(medium_close) struct medium medium = MEDIUM_CLOSED;
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    struct fs_identity whole;
    if (medium_open(node, &medium) < 0 || table_read(&medium, table) < 0 ||
        (table->kind == TABLE_NONE && fs_identity_read(&medium, 0, medium.size, &whole) < 0))
        return xformat("what it holds is unknown: %s", error_last()->cause);
    AUTO_FREE char *found = table->kind != TABLE_NONE ? table_describe(table)
                            : *whole.type             ? xformat("%s \"%s\"", whole.type, whole.label)
                                                      : xstrdup("nothing that can be recognised");
    return damage_describe(&medium, table, found);
}

int choose_drive(struct invocation *call, const char *source)
{
    AUTO(drives_free) struct drives drives = {0};
    AUTO(strings_free) struct strings nodes = {0};
    drives_list(&drives);
    FOR_EACH (drive, &drives) {
        if (drive_holds_root(drive->name) || (source && streq(path_name(source), drive->name)))
            continue;
        strings_format(&nodes, "/dev/%s", drive->name);
        AUTO_FREE char *content = describe_content(drive);
        AUTO_FREE char *lead = xformat("%3zu  ", nodes.count);
        tell(lead, "/dev/%s, %s%s%s", drive->name, drive->model, *drive->model ? ", " : "",
             format_size(drive->size).text);
        tell("     ", "%s", content);
    }
    if (!nodes.count)
        return with_remedy(bad_usage("migrate needs TARGET, and no other drive is attached"),
                           "Attach one. 'bootshift status' may say why a drive does not show.");
    if (!can_ask())
        return with_remedy(bad_usage("migrate needs TARGET"), "Name a drive, as in 'bootshift migrate %s'.",
                           nodes.items[0]);
    AUTO_FREE char *answer = ask("Move the system to which drive? Its number, or Enter for none: ");
    uint64_t number = 0;
    parse_number(answer, &number);
    FOR_EACH (node, &nodes)
        if (number == (uint64_t)(node - nodes.items) + 1 || streq(answer, *node) ||
            streq(answer, path_name(*node))) {
            strings_add(&call->operands, *node);
            return 0;
        }
    return *answer ? bad_usage("'%s' is not on the list", answer) : refuse("no drive was chosen");
}
