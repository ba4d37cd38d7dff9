#include "bootshift/system/growth.h"

#include "bootshift/base/error.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/system/system.h"

#define PROGRAM "/usr/local/lib/bootshift/grow"
#define UNIT "/etc/systemd/system/bootshift-grow.service"
#define WANTED "/etc/systemd/system/sysinit.target.wants/bootshift-grow.service"

static bool has_program(const struct boot_chain *chain, const char *name)
{
    static const char *const folders[] = {"/usr/sbin", "/sbin", "/usr/bin", "/bin"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        AUTO_FREE char *path = xformat("%s/%s", folders[i], name);
        if (system_has(chain, path))
            return true;
    }
    return false;
}

static char *obstacle(const struct boot_chain *chain, const struct table *table,
                      const struct partition *grown)
{
    const char *resizer = filesystem_kind(grown->fs.type)->grow_mounted[0];
    FOR_EACH (other, table)
        if (other->start > grown->start)
            return xformat("partition %u lies behind partition %u", other->number, grown->number);
    if (!resizer)
        return xformat("%s cannot grow while it is mounted", grown->fs.type);
    if (!chain->has_system || !system_has(chain, "/lib/systemd/systemd"))
        return xstrdup("its system has no systemd");
    if (!has_program(chain, "sfdisk"))
        return xstrdup("its system lacks sfdisk, from the package fdisk");
    return has_program(chain, resizer) ? NULL : xformat("its system lacks %s", resizer);
}

int growth_add(const struct boot_chain *chain, const struct table *table, unsigned number,
               struct edits *edits, struct notes *notes)
{
    const char *why = "fill the disk at the first boot";
    AUTO_FREE char *reason = obstacle(chain, table, table_find(table, number));
    if (reason) {
        note_set_remedy(note_add(notes, NOTE_WARNING, "no-self-growth",
                                 "Written by dd or an imager, the image will stay small: %s.", reason),
                        "Restore it with 'bootshift clone', which fills the target.");
        return 0;
    }
    AUTO_FREE char *unit =
        xformat("%sExecStart=/bin/sh " PROGRAM " %u\n", data_file("bootshift-grow.service"), number);
    TRY(system_edit(chain, EDIT_WRITE, PROGRAM, data_file("grow.sh"), why, edits));
    TRY(system_edit(chain, EDIT_WRITE, UNIT, unit, why, edits));
    return system_edit(chain, EDIT_MAKE_LINK, WANTED, UNIT, why, edits);
}

bool growth_is_pending(const struct boot_chain *chain)
{
    return chain->has_system && system_has(chain, UNIT);
}

int growth_remove(const struct boot_chain *chain, struct edits *edits)
{
    static const char *const paths[] = {WANTED, UNIT, PROGRAM};
    for (size_t i = 0; i < COUNT_OF(paths) && growth_is_pending(chain); i++)
        TRY(system_edit(chain, EDIT_REMOVE, paths[i], NULL, "removed, as the copy has its size", edits));
    return 0;
}
