/* The verdicts on a source: what would make its copy fail to boot, said before anything is written. */
#include "bootshift/base/error.h"
#include "system/details.h"

#include <string.h>

static int refuse_overlay(const char *cause, const struct chain_file *file)
{
    return with_remedy(
        refuse("the root is an overlay (%s in %s), so changes to it live only in memory", cause, file->path),
        "Turn the overlay off (on Raspberry Pi OS: `raspi-config nonint disable_overlayfs`), "
        "reboot, and try again.");
}

static int check_overlay(const struct chain_file *file)
{
    AUTO(argument_lists_free) struct argument_lists lists = {0};
    file_live_arguments(file, &lists);
    FOR_EACH (list, &lists) {
        AUTO_FREE char *overlayroot = arguments_get(&file->text, list->span, "overlayroot");
        AUTO_FREE char *boot = arguments_get(&file->text, list->span, "boot");
        if (overlayroot && *overlayroot && !streq(overlayroot, "disabled"))
            return refuse_overlay("overlayroot=", file);
        if (streq(boot, "overlay"))
            return refuse_overlay("boot=overlay", file);
    }
    return 0;
}

static int check_mention(const struct boot_chain *chain, const struct chain_file *file,
                         const struct mention *mention, struct notes *notes)
{
    struct reference reference = reference_parse(&file->text, mention);
    if (reference.form == FORM_NONE || file->purpose == PURPOSE_GENERATOR || !mention_is_live(file, mention))
        return 0;
    unsigned number = chain_resolve(chain, file, mention);
    AUTO_FREE char *described = mention_describe(file, mention);
    if (mention->role == ROLE_ROOT && number != chain->root)
        return with_remedy(
            refuse("the root is given as %s, which is not this disk's root partition", described),
            "If that is a mistake, change it to PARTUUID=%s and try again.",
            table_find(chain->details->table, chain->root)->partuuid);
    if (number || mention->role != ROLE_MOUNT)
        return 0;

    bool is_boot = mention_mounts_boot(file, mention);
    if (is_boot && chain->boot && chain->boot != chain->root && !chain->details->boots_elsewhere &&
        !mention_is_optional(file, mention))
        return with_remedy(refuse("the boot partition is given as %s, which is not on this disk", described),
                           "If that is a mistake, change it to PARTUUID=%s and try again.",
                           table_find(chain->details->table, chain->boot)->partuuid);
    if (!is_boot && reference.form == FORM_DEVICE)
        note_set_remedy(note_add(notes, NOTE_WARNING, "device-name",
                                 "%s is another disk's name, which may fall to the copy.", described),
                        "Mount that disk by UUID= instead.");
    return 0;
}

/* fstab is then out of reach, so the copy would keep the old IDs. */
static int check_hidden_root(const struct boot_chain *chain)
{
    const struct partition *root = table_find(chain->details->table, chain->root);
    FOR_EACH (partition, chain->details->table) {
        const char *type = partition->fs.type;
        if (chain->boot && (!root || root == partition) && partition->luks.obstacle)
            return with_remedy(
                refuse("the root is in a LUKS volume that %s, on partition %u", partition->luks.obstacle,
                       partition->number),
                "`bootshift clone --raw --keep-ids` makes an exact copy, to use instead of this disk.");
        if (chain->boot && (!root || root == partition) &&
            (streq(type, "crypto_LUKS") || streq(type, "LVM2_member") || streq(type, "linux_raid_member")))
            return with_remedy(
                refuse("the root is inside %s on partition %u, where its fstab cannot be edited", type,
                       partition->number),
                "`bootshift clone --raw --keep-ids` makes an exact copy, to use instead of this disk.");
    }
    return 0;
}

int chain_refuse_overlay(const struct boot_chain *chain)
{
    if (chain->has_system)
        FOR_EACH (file, &chain->details->files)
            TRY(check_overlay(file));
    return 0;
}

int chain_survey(struct volumes *volumes, const struct table *table, const struct root_hints *hints,
                 struct boot_chain *out, struct notes *notes)
{
    TRY(chain_load(volumes, table, hints, out));
    TRY(check_hidden_root(out));
    TRY(chain_note_root(out, notes));
    TRY(chain_search_ids(out));
    if (!out->has_system)
        return 0;
    if (chain_refuse_overlay(out) < 0)
        note_add(notes, NOTE_INFO, "in-memory",
                 "The root is under an overlay. The copy is too, and lacks what a running board has only in "
                 "memory.");
    FOR_EACH_MENTION (file, mention, out)
        TRY(check_mention(out, file, mention, notes));
    return 0;
}
