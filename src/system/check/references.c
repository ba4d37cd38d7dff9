/* Whether each reference of a disk leads to the intended partition, and to no other. */
#include "bootshift/base/error.h"
#include "bootshift/disk/attached.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/system/fallback.h"
#include "system/details.h"

struct check {
    const struct boot_chain *chain;
    const struct attached_disk *disk, *others;
    size_t other_count;
    struct notes *notes;
};

/* Where a reference leads. */
struct outcome {
    size_t own_count;
    unsigned own, other_number;
    const struct attached_disk *other;
};

static struct outcome follow(const struct check *check, const struct reference *reference)
{
    struct outcome outcome = {0};
    outcome.own_count = reference_match(reference, check->disk->table, &outcome.own);
    for (size_t i = 0; i < check->other_count && !outcome.other; i++)
        if (reference_match(reference, check->others[i].table, &outcome.other_number))
            outcome.other = &check->others[i];
    return outcome;
}

static void check_wrong_root(const struct check *check, const struct chain_file *file,
                             const struct outcome *outcome, const char *described, bool is_live)
{
    const char *name = check->disk->name;
    bool is_generator = file->purpose == PURPOSE_GENERATOR;
    enum note_level level = is_live && (!is_generator || outcome->other) ? NOTE_FAULT : NOTE_WARNING;
    const char *when = is_generator ? "after a kernel upgrade " : is_live ? "" : "in a spare entry ";
    struct note *note;
    if (outcome->other)
        note = note_add(check->notes, level, "root-on-other-disk",
                        "%s: %sthe root is %s, which is partition %u of %s.", name, when, described,
                        outcome->other_number, outcome->other->name);
    else if (is_live)
        note = note_add(check->notes, level, "root-not-found",
                        "%s: %sthe root is %s, which is not its root partition.", name, when, described);
    else
        return;
    note_set_remedy(note, "Change it to PARTUUID=%s.",
                    table_find(check->disk->table, check->chain->root)->partuuid);
}

static bool is_on_a_kept_partition(const struct check *check, const struct chain_file *file,
                                   const struct mention *mention)
{
    struct reference reference = reference_parse(&file->text, mention);
    unsigned number;
    for (size_t i = 0; i <= check->other_count; i++) {
        AUTO_FREE struct table *whole = table_joined(i ? check->others[i - 1].table : check->disk->table);
        if (reference_match(&reference, whole, &number))
            return true;
    }
    return false;
}

/* The check of a copy is given the source alone, but fstab may well mount a third disk. */
static bool is_on_an_attached_disk(const struct chain_file *file, const struct mention *mention)
{
    struct reference reference = reference_parse(&file->text, mention);
    AUTO(drives_free) struct drives drives = {0};
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    unsigned number;
    drives_list(&drives);
    FOR_EACH (drive, &drives) {
        AUTO_FREE struct table *whole = attached_table(drive->name, table) ? table_joined(table) : NULL;
        if (whole && reference_match(&reference, whole, &number))
            return true;
    }
    return false;
}

static void check_foreign_mount(const struct check *check, const struct chain_file *file,
                                const struct mention *mention, const struct outcome *outcome,
                                const char *described)
{
    const struct boot_chain *chain = check->chain;
    const char *name = check->disk->name;
    AUTO_FREE char *mount_point = mention_mount_point(file, mention);
    bool should_be_own = mention_mounts_boot(file, mention) && chain->boot && chain->boot != chain->root &&
                         !chain->details->boots_elsewhere;
    if (should_be_own && outcome->other)
        note_set_remedy(
            note_add(check->notes, NOTE_FAULT, "boot-on-other-disk",
                     "%s would take / from itself but %s from %s (%s), so kernel upgrades would go astray.",
                     name, mount_point, outcome->other->name, described),
            "Change it to PARTUUID=%s.", table_find(check->disk->table, chain->boot)->partuuid);
    else if (!outcome->other && !mention_is_optional(file, mention) &&
             !is_on_a_kept_partition(check, file, mention) &&
             (should_be_own || !is_on_an_attached_disk(file, mention)))
        note_add(check->notes, should_be_own ? NOTE_FAULT : NOTE_WARNING, "mount-not-found",
                 "%s: %s is on no attached disk, and the boot waits for it.", name, described);
}

/* What a loader or an initramfs is told to use, beside the root. */
static void check_foreign_use(const struct check *check, const struct mention *mention,
                              const struct outcome *outcome, const char *described)
{
    const char *name = check->disk->name, *other = outcome->other ? outcome->other->name : "no attached disk";
    if (check->chain->is_appliance && mention->role == ROLE_IMAGE)
        note_add(check->notes, NOTE_FAULT, outcome->other ? "root-on-other-disk" : "root-not-found",
                 "%s: the system is to come from %s, which is on %s.", name, described, other);
    else if (outcome->other || mention->role == ROLE_DATA)
        note_add(check->notes, NOTE_WARNING, "loader-leads-elsewhere", "%s: %s is on %s.", name, described,
                 other);
}

static void check_mention(const struct check *check, const struct chain_file *file,
                          const struct mention *mention)
{
    const struct boot_chain *chain = check->chain;
    const char *name = check->disk->name;
    struct reference reference = reference_parse(&file->text, mention);
    struct outcome outcome = follow(check, &reference);
    bool is_live = mention_is_live(file, mention);
    unsigned meant = chain_resolve(chain, file, mention);
    AUTO_FREE char *described = mention_describe(file, mention);
    if (reference.form == FORM_NONE ||
        (reference.form == FORM_MAPPED && (mention->role != ROLE_ROOT || meant == chain->root)) ||
        (chain->is_appliance && mention->role == ROLE_ROOT))
        return;
    if (reference.form == FORM_DEVICE && meant && (mention->role != ROLE_ROOT || meant == chain->root)) {
        if (is_live)
            note_set_remedy(note_add(check->notes, NOTE_WARNING, "device-name",
                                     "%s: %s is right only while this disk has that name.", name, described),
                            "Change it to PARTUUID=%s.", table_find(check->disk->table, meant)->partuuid);
    } else if (outcome.own_count && (outcome.own_count > 1 || outcome.other)) {
        note_set_remedy(note_add(check->notes, is_live ? NOTE_FAULT : NOTE_WARNING, "ambiguous-reference",
                                 "%s: %s matches both its partition %u and a partition of %s.", name,
                                 described, outcome.own, outcome.other ? outcome.other->name : "its own"),
                        "Detach one of them, or copy again with `bootshift clone`, which gives new IDs.");
    } else if (mention->role == ROLE_ROOT && meant == chain->root && !outcome.own) {
        note_add(check->notes, outcome.other ? NOTE_INFO : NOTE_WARNING, "root-moved",
                 "%s starts the root that was migrated to %s.", name,
                 outcome.other ? outcome.other->name : "a drive that is not attached");
    } else if (mention->role == ROLE_ROOT && meant != chain->root) {
        check_wrong_root(check, file, &outcome, described, is_live);
    } else if (mention->role == ROLE_MOUNT && is_live && !meant && reference.form != FORM_DEVICE) {
        check_foreign_mount(check, file, mention, &outcome, described);
    } else if (mention->role >= ROLE_IMAGE && file->purpose == PURPOSE_LOADER && is_live && !meant) {
        check_foreign_use(check, mention, &outcome, described);
    }
}

static void check_entries(const struct check *check)
{
    const struct boot_chain *chain = check->chain;
    const char *name = check->disk->name;
    bool all_bare = chain->details->entries.count > 0;
    FOR_EACH (entry, &chain->details->entries)
        all_bare &= entry->lacks_initramfs;
    FOR_EACH_MENTION (file, mention, chain) {
        struct reference reference = reference_parse(&file->text, mention);
        if (!all_bare || mention->spelling == SPELLING_BARE_UUID || file->purpose != PURPOSE_LOADER ||
            mention->role != ROLE_ROOT || !mention_is_live(file, mention) ||
            (reference.form != FORM_UUID && reference.form != FORM_LABEL))
            continue;
        AUTO_FREE char *described = mention_describe(file, mention);
        note_set_remedy(note_add(check->notes, NOTE_FAULT, "needs-initramfs",
                                 "%s: only an initramfs can find %s, and none is loaded.", name, described),
                        "Change it to PARTUUID=%s.", table_find(check->disk->table, chain->root)->partuuid);
    }
    if (!chain_loader_names_root(chain) && (chain->boot || !chain->details->boots_elsewhere))
        note_add(check->notes, NOTE_WARNING, "root-not-named",
                 "%s: no boot file names the root outright, so the loader's part of the chain is unchecked.",
                 name);
}

static void check_unlocking(const struct check *check)
{
    const struct boot_chain *chain = check->chain;
    if (chain_root_is_encrypted(chain) && !chain->kernel_is_elsewhere &&
        (chain->boot == chain->root || !chain_unlocks_root(chain)))
        note_add(check->notes, NOTE_WARNING, "system-unchecked", "%s: its root is encrypted, and %s.",
                 check->disk->name,
                 chain->boot == chain->root ? "holds the kernel too, which few loaders can read there"
                                            : "no initramfs or kernel argument is seen to unlock it");
}

static void check_hidden(const struct check *check)
{
    const struct boot_chain *chain = check->chain;
    const char *name = check->disk->name;
    /* A root-only drive's are hidden on purpose. */
    AUTO_FREE char *hidden = chain->details->boots_elsewhere ? NULL : chain_hidden_file(chain);
    if (hidden)
        note_set_remedy(note_add(check->notes, NOTE_WARNING, CHAIN_HIDDEN,
                                 "%s: its boot files were renamed when a migration was undone (%s).", name,
                                 hidden),
                        "To boot it again, take " HIDDEN_SUFFIX " off their names.");
}

/* The other disk must not be led astray by this one, either. One that cannot be read is not our concern. */
static void check_other(const struct check *check, const struct attached_disk *other)
{
    AUTO(chain_free) struct boot_chain chain = {0};
    if (!other->volumes || chain_load(other->volumes, other->table, &other->hints, &chain) < 0)
        return;
    FOR_EACH_MENTION (file, mention, &chain) {
        struct reference reference = reference_parse(&file->text, mention);
        unsigned there, here;
        if (!mention_is_live(file, mention) || !reference_match(&reference, other->table, &there) ||
            !reference_match(&reference, check->disk->table, &here))
            continue;
        AUTO_FREE char *described = mention_describe(file, mention);
        /* No copy could help that, so it is the other disk's file that has to change. */
        const struct partition *twin = table_find(other->table, there);
        bool is_unavoidable =
            !filesystem_find(twin->fs.type) && reference.form != FORM_PARTUUID && mention->role != ROLE_ROOT;
        note_set_remedy(
            note_add(check->notes, is_unavoidable ? NOTE_WARNING : NOTE_FAULT, "ambiguous-reference",
                     "%s: %s matches both its partition %u and a partition of %s.", other->name, described,
                     there, check->disk->name),
            "Before %s starts with both attached, change it to PARTUUID=%s.", other->name, twin->partuuid);
    }
}

int chain_check(const struct attached_disk *disk, const struct attached_disk *others, size_t other_count,
                struct notes *notes)
{
    AUTO(chain_free) struct boot_chain chain = {0};
    int status = chain_load(disk->volumes, disk->table, &disk->hints, &chain);
    if (status == ERROR_REFUSED && !chain.details->root_is_unknown) {
        note_add(notes, NOTE_FAULT, "bad-boot-file", "%s: %s.", disk->name, error_last()->cause);
        return 1;
    }
    TRY(status);
    TRY(chain_note_root(&chain, notes));
    if (!chain.has_system && !chain.is_appliance)
        return 0;
    const struct check check = {&chain, disk, others, other_count, notes};
    FOR_EACH_MENTION (file, mention, &chain)
        if (!file->dormant || file->format != FORMAT_FSTAB)
            check_mention(&check, file, mention);
    if (chain.has_system)
        check_entries(&check);
    TRY(chain_check_kernel(&chain, disk->name, notes));
    check_unlocking(&check);
    check_hidden(&check);
    for (size_t i = 0; i < other_count; i++)
        check_other(&check, &others[i]);
    return !chain.root_flaw;
}

static bool is_needed_mount(const struct chain_file *file, const struct mention *mention)
{
    return mention->role == ROLE_MOUNT && mention_is_live(file, mention) &&
           !mention_is_optional(file, mention);
}

char *chain_find_mount_of(const struct boot_chain *chain, unsigned number)
{
    FOR_EACH_MENTION (file, mention, chain)
        if (is_needed_mount(file, mention) && chain_resolve(chain, file, mention) == number)
            return mention_describe(file, mention);
    return NULL;
}

char *chain_mount_point_of(const struct boot_chain *chain, unsigned number)
{
    const struct chain_file *fstab = chain_fstab(chain);
    for (size_t i = 0; fstab && i < fstab->mentions.count; i++)
        if (chain_resolve(chain, fstab, &fstab->mentions.items[i]) == number)
            return mention_mount_point(fstab, &fstab->mentions.items[i]);
    return NULL;
}

char *chain_find_needed_mount(const struct boot_chain *chain, const struct table *other,
                              const char *other_name)
{
    FOR_EACH_MENTION (file, mention, chain) {
        struct reference reference = reference_parse(&file->text, mention);
        unsigned number;
        if (!is_needed_mount(file, mention) || chain_resolve(chain, file, mention))
            continue;
        if (reference.form == FORM_DEVICE
                ? streq(reference.value, other_name) &&
                      (!other->is_shared || table_find(other, (unsigned)reference.number))
                : reference_match(&reference, other, &number) > 0)
            return mention_describe(file, mention);
    }
    return NULL;
}
