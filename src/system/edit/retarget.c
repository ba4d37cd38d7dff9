/* Rewriting a chain's references so that they name the copy. */
#include "bootshift/base/disk_names.h"
#include "bootshift/base/error.h"
#include "bootshift/base/guards.h"
#include "bootshift/base/run.h"
#include "bootshift/bootfiles/ids.h"
#include "bootshift/copy/parts.h"
#include "bootshift/system/fallback.h"
#include "bootshift/system/shape.h"
#include "system/details.h"
#include "system/edit/unlock.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

/* These first-boot steps repartition the disk, give it another ID, or start another root. */
static const char *const first_boot_programs[] = {
    EARLY_SWITCH_PATH,
    "/usr/lib/raspi-config/init_resize.sh",
    "/usr/lib/raspberrypi-sys-mods/firstboot",
};
static const char *const staged_firmware[] = {"recovery.bin", "recovery.[0-9][0-9][0-9]", "pieeprom.*",
                                              "vl805.*"};

bool is_staged_firmware(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(staged_firmware); i++)
        if (fnmatch(staged_firmware[i], path + 1, FNM_CASEFOLD | FNM_PATHNAME) == 0)
            return true;
    return false;
}

struct rewriting {
    const struct boot_chain *chain;
    const struct retarget *to;
    bool is_for_card; /* only root and resume move, and nothing else is touched */
    bool is_homeward; /* `to` is the card itself, and only what names the drive moves */
};

/* PARTUUID is the one form that kernel, initramfs and mount all resolve and that is always new. */
static enum form choose_form(const struct rewriting *rewriting, const struct chain_file *file,
                             const struct mention *mention, const struct partition *old,
                             const struct partition *new)
{
    if (mention->spelling == SPELLING_BARE_UUID || mention->spelling == SPELLING_BARE_LABEL)
        return mention->spelling == SPELLING_BARE_UUID ? FORM_UUID : FORM_LABEL;
    /* An appliance's initramfs may know no other form than the one that it was given. */
    enum form given = reference_parse(&file->text, mention).form;
    if ((mention->role == ROLE_IMAGE || mention->role == ROLE_DATA || !rewriting->chain->has_system) &&
        new->fs.uuid[0])
        return given == FORM_DEVICE ? FORM_UUID : given == FORM_PARTLABEL ? FORM_PARTUUID : given;
    bool kernel_resolves = mention->role == ROLE_ROOT && file->format != FORMAT_FSTAB &&
                           chain_may_lack_initramfs(rewriting->chain);
    bool is_unique = new->fs.uuid[0] && (rewriting->is_homeward || !streq(old->fs.uuid, new->fs.uuid));
    return kernel_resolves                   ? FORM_PARTUUID
           : given == FORM_UUID && is_unique ? FORM_UUID
                                             : reference_best_form(new);
}

/* Whether it means an encrypted partition itself, and not the filesystem inside. */
static bool names_container(const struct chain_file *file, const struct mention *mention,
                            const struct partition *old)
{
    struct reference reference = reference_parse(&file->text, mention);
    return file->format == FORMAT_CRYPTTAB ||
           (mention->role == ROLE_OTHER && reference.form == FORM_PARTUUID) ||
           (reference.form == FORM_UUID && strcasecmp(reference.value, old->luks.uuid) == 0);
}

/* The filesystem inside has no PARTUUID, and its name under /dev/mapper is that of the source's too. */
static void rewrite_encrypted(const struct chain_file *file, const struct mention *mention,
                              const struct partition *old, const struct partition *new, size_t *done,
                              struct text *out)
{
    struct partition named = *new;
    enum form form = mention->spelling == SPELLING_BARE_LABEL ? FORM_LABEL : FORM_UUID;
    if (names_container(file, mention, old)) {
        COPY_STRING(named.fs.uuid, new->luks.uuid);
        if (reference_parse(&file->text, mention).form == FORM_PARTUUID)
            form = FORM_PARTUUID;
    }
    reference_rewrite(&file->text, mention, form, &named, done, out);
}

static void drop_line(const struct chain_file *file, const struct mention *mention, size_t *done,
                      struct text *out)
{
    struct span line = crypttab_entry_around(&file->text, mention->span).line;
    text_add(out, file->text.data + *done, line.start - *done);
    *done = span_end(line) + (file->text.data[span_end(line)] == '\n');
}

static unsigned partition_to_move(const struct rewriting *rewriting, const struct chain_file *file,
                                  const struct mention *mention)
{
    struct reference reference = reference_parse(&file->text, mention);
    enum form form = reference.form;
    unsigned number;
    if (rewriting->is_homeward)
        return reference_match(&reference, rewriting->chain->details->moved_to, &number) ? number : 0;
    if (file->format == FORMAT_CRYPTTAB &&
        chain_resolve(rewriting->chain, file, mention) == rewriting->chain->root)
        return rewriting->chain->root;
    if (form == FORM_NONE ||
        (rewriting->is_for_card && mention->role != ROLE_ROOT && mention->role != ROLE_RESUME))
        return 0;
    /* Where this disk's partition is empty, the name may well mean another disk's. */
    if (form == FORM_DEVICE && rewriting->chain->root_flaw)
        return 0;
    /* A script's default, which the environment file overrides. */
    if (form == FORM_DEVICE && file->format == FORMAT_SCRIPT && mention->dormant)
        return 0;
    number = chain_resolve(rewriting->chain, file, mention);
    /* Whatever a generator was told before, it must produce this root from now on. */
    bool must_be_root = file->purpose == PURPOSE_GENERATOR || ends_with(file->path, "/boot.ini.default");
    return mention->role == ROLE_ROOT && must_be_root ? rewriting->chain->root : number;
}

static void rewrite_mentions(const struct rewriting *rewriting, const struct chain_file *file,
                             struct text *out, struct strings *changes)
{
    const struct boot_chain *chain = rewriting->chain;
    size_t done = 0;
    FOR_EACH (mention, &file->mentions) {
        unsigned number = partition_to_move(rewriting, file, mention);
        const struct partition *old = table_find(chain->details->table, number);
        const struct partition *new = table_find(rewriting->to->table, number);
        bool stays = rewriting->to->root_only && number != chain->root && (number == chain->boot || !new);
        if (!old || (!new && !stays) || mention->span.start < done)
            continue;
        if (stays) {
            /* It stays the card's, whose device name will not be the same with the drive attached. */
            if (reference_parse(&file->text, mention).form != FORM_DEVICE)
                continue;
            new = old;
        }
        bool unlocked_it = file->format == FORMAT_CRYPTTAB && (old->luks.is_open || number == chain->root);
        if (new->luks.is_open)
            rewrite_encrypted(file, mention, old, new, &done, out);
        else if (unlocked_it && !*new->luks.uuid)
            drop_line(file, mention, &done, out);
        else
            reference_rewrite(&file->text, mention, choose_form(rewriting, file, mention, old, new), new,
                              &done, out);
        AUTO_FREE char *change = mention->role == ROLE_ROOT || number == chain->root
                                     ? xstrdup("root")
                                     : xformat("partition %u", number);
        if (!strings_contain(changes, change))
            strings_add(changes, change);
    }
    text_add(out, text_string(&file->text) + done, file->text.size - done);
}

static bool is_first_boot_program(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(first_boot_programs); i++)
        if (streq(path, first_boot_programs[i]))
            return true;
    return false;
}

/* Without an initramfs, the kernel gives up on a root that takes a second to appear. */
static bool needs_rootwait(const struct rewriting *rewriting, const struct text *text, struct span list)
{
    AUTO_FREE char *root = arguments_get(text, list, "root");
    const char *data = text_string(text);
    return root && rewriting->to->bus != BUS_OTHER && chain_may_lack_initramfs(rewriting->chain) &&
           !strstr(data, "rootwait") && !strstr(data, "rootdelay");
}

static void adjust_arguments(const struct rewriting *rewriting, const struct chain_file *file,
                             struct text *text, struct text *description)
{
    AUTO(argument_lists_free) struct argument_lists lists = {0};
    AUTO(text_free) struct text original = {0};
    text_add(&original, text->data, text->size);
    argument_lists_find(file->format, &original, &lists);
    /* From the end, so that the earlier lists stay where they are. */
    for (size_t i = lists.count; i--;) {
        struct span list = lists.items[i].span;
        size_t after = text->size - span_end(list);
        AUTO_FREE char *init = arguments_get(&original, list, "init");
        AUTO_FREE char *resize =
            file->format == FORMAT_CMDLINE ? arguments_get(&original, list, "resize") : NULL;
        if (is_first_boot_program(init))
            arguments_set(text, list, "init", NULL);
        if (streq(resize, ""))
            arguments_set(text, span_between(list.start, text->size - after), "resize", NULL);
        if ((is_first_boot_program(init) || streq(resize, "")) && !strstr(description->data, "resize"))
            text_add_string(description, "; no first-boot resize");
        if (!needs_rootwait(rewriting, &original, list))
            continue;
        arguments_set(text, span_between(list.start, text->size - after), "rootwait", "");
        if (!strstr(description->data, "rootwait"))
            text_add_string(description, "; rootwait");
    }
}

/* This addition replaces the last one of its tag, so it starts with what that had. */
static struct edit *begin_addition(const struct rewriting *rewriting, const struct chain_file *file,
                                   struct edits *edits)
{
    struct edit *edit =
        edits_add(edits, EDIT_EXTEND_INITRAMFS, file->partition, file->path, "name the copy's partitions");
    edit->tag = rewriting->is_for_card ? "card-" REFERENCES_TAG : REFERENCES_TAG;
    FOR_EACH (entry, &rewriting->chain->details->entries)
        if (streq(entry->initramfs, file->path) && !edit->content.size)
            FOR_EACH (member, &entry->contents.members)
                if (streq(member->tag, edit->tag))
                    archive_add(&edit->content, member->name, member->mode, text_string(&member->text),
                                member->text.size);
    return edit;
}

/* An archive cannot remove a link, but systemd ignores an empty file in its place. */
static int add_initramfs_member(const struct rewriting *rewriting, const struct chain_file *file,
                                const struct text *text, size_t first_edit, struct edits *edits)
{
    struct edit *edit = NULL;
    for (size_t i = first_edit; i < edits->count; i++)
        if (streq(edits->items[i].path, file->path))
            edit = &edits->items[i];
    if (!edit)
        edit = begin_addition(rewriting, file, edits);
    if (file->format == FORMAT_CRYPTTAB)
        return unlock_add_table(rewriting->chain, rewriting->to, file, text, &edit->content);
    if (S_ISLNK(file->member_mode))
        archive_add(&edit->content, file->member, S_IFREG | 0644, "", 0);
    else
        archive_add(&edit->content, file->member, file->member_mode, text->data, text->size);
    return 0;
}

static int refuse_new_ids(const char *cause)
{
    return with_remedy(
        refuse("the copy cannot get IDs of its own: %s", cause),
        "Copy it with 'bootshift clone --keep-ids', and take the source out before you start the copy.");
}

static int require_editable(const struct boot_chain *chain, const struct chain_file *file)
{
    const char *reason = file->sealed_because, *name = file->member ? file->member : file->path;
    struct volume *volume;
    AUTO_FREE char *signature = xformat("%s.sig", file->path);
    if (strstr(name, "nix/store/") || strstr(name, "gnu/store/"))
        reason = "is in a store that must not be edited";
    else if (TRY(volumes_get(chain->details->volumes, file->partition, &volume)) &&
             TRY(volume_kind(volume, signature)) == FILE_REGULAR)
        reason = "is signed";
    AUTO_FREE char *cause =
        reason ? xformat("the source's are in %s%s%s on partition %u, which %s", file->path,
                         file->member ? ":" : "", file->member ? file->member : "", file->partition, reason)
               : NULL;
    return cause ? refuse_new_ids(cause) : 0;
}

/* Those that no parser knew for what they are. */
static int rewrite_other_ids(const struct rewriting *rewriting, const struct chain_file *file,
                             struct text *text, struct strings *changes)
{
    const struct boot_chain *chain = rewriting->chain;
    if (rewriting->is_for_card)
        return 0;
    unsigned kept = rewriting->to->root_only && chain->boot != chain->root ? chain->boot : 0;
    int count =
        with_context(ids_replace(text, chain->details->table, rewriting->to->table, kept), "%s", file->path);
    if (count < 0) {
        AUTO_FREE char *cause = xstrdup(error_last()->cause);
        return refuse_new_ids(cause);
    }
    if (count)
        strings_format(changes, "%d %smention%s of the source", count, changes->count ? "other " : "",
                       count == 1 ? "" : "s");
    return changes->count ? require_editable(chain, file) : 0;
}

static int rewrite_files(const struct rewriting *rewriting, struct edits *edits)
{
    const struct boot_chain *chain = rewriting->chain;
    size_t first_edit = edits->count;
    FOR_EACH (file, &chain->details->files) {
        if (rewriting->is_for_card && file->purpose > PURPOSE_INITRAMFS)
            continue;
        AUTO(text_free) struct text text = {0};
        AUTO(text_free) struct text description = {0};
        AUTO(strings_free) struct strings changes = {0};
        rewrite_mentions(rewriting, file, &text, &changes);
        TRY(rewrite_other_ids(rewriting, file, &text, &changes));
        AUTO_FREE char *listed = strings_join(&changes, ", ");
        text_format(&description, "%s%s",
                    changes.count ? "new IDs for " : reword_boot("mount the card's boot files"), listed);
        bool unlocks =
            file->format == FORMAT_CRYPTTAB && unlock_complete_table(chain, rewriting->to, file, &text);
        if (unlocks && !changes.count) {
            text_free(&description);
            text_add_string(&description, "unlock the root");
        }
        if (file->member) {
            if (changes.count || unlocks)
                TRY(add_initramfs_member(rewriting, file, &text, first_edit, edits));
            continue;
        }
        if (changes.count)
            adjust_arguments(rewriting, file, &text, &description);
        if (file == chain_fstab(chain) && rewriting->to->root_only)
            TRY(upkeep_root_only(chain, rewriting->to, &text, edits));
        TRY(file_edit(file, &text, description.data, edits));
    }
    return 0;
}

static int drop_staged_firmware(const struct boot_chain *chain, struct edits *edits)
{
    struct volume *volume;
    AUTO(strings_free) struct strings names = {0};
    if (chain->boot && chain->boot != chain->root &&
        TRY(volumes_get(chain->details->volumes, chain->boot, &volume)))
        TRY(volume_list(volume, "/", &names));
    FOR_EACH (name, &names) {
        AUTO_FREE char *path = xformat("/%s", *name);
        if (is_staged_firmware(path))
            edits_add(edits, EDIT_REMOVE, chain->boot, path, "leave out staged firmware");
    }
    return 0;
}

/* They are about the source, and would mislead the copy. */
static int drop_records(const struct boot_chain *chain, const struct retarget *to, struct edits *edits)
{
    AUTO(strings_free) struct strings records = {0};
    system_list_records(&records);
    FOR_EACH (path, &records)
        if (system_has(chain, *path) && !(to->has_own_record && streq(*path, RECORD_PATH)))
            TRY(system_edit(chain, EDIT_REMOVE, *path, NULL, "leave out the record of a migration", edits));
    return 0;
}

static int retarget_appliance(const struct boot_chain *chain, const struct retarget *to, struct edits *edits,
                              struct notes *notes)
{
    const struct partition *boot = table_find(chain->details->table, chain->boot);
    if (chain_uses_label(chain, chain->boot))
        note_set_remedy(note_add(notes, NOTE_WARNING, "label-changed",
                                 "The copy's boot partition gets another label. An update that replaces the "
                                 "loader's files looks for %s again.",
                                 boot->fs.label),
                        "For a copy that is never attached beside the source, use --keep-ids.");
    TRY(rewrite_files(&(struct rewriting){.chain = chain, .to = to}, edits));
    return drop_staged_firmware(chain, edits);
}

static int follow_layout(const struct boot_chain *chain, const struct retarget *to, struct edits *edits)
{
    if (to->mapping)
        TRY(mounts_refit(chain, to->mapping, to->table, edits));
    bool converts = to->mapping && mapping_converts(to->mapping);
    if (!converts && !chain_root_differs(chain, to->root))
        return 0;
    if (converts && !to->root_only && !to->has_card)
        TRY(chain_check_loader_reads(
            chain, to->root->volume.type,
            "Keep the kernel on this disk, with 'bootshift migrate --mode root-only'; or "
            "leave --fs out."));
    return root_arguments_convert(chain, to->root, true, edits);
}

int chain_retarget(const struct boot_chain *chain, const struct retarget *to, struct edits *edits,
                   struct notes *notes)
{
    if (!chain->has_system && !chain->is_appliance)
        return 0;
    if (streq(chain->details->table->id, to->table->id))
        return follow_layout(chain, to, edits);
    AUTO_FREE char *fixed = chain_fixed_ids_reason(chain);
    if (fixed)
        return refuse_new_ids(fixed);
    TRY(chain_search_ids(chain));
    FOR_EACH (path, &chain->details->unsearched)
        note_add(notes, NOTE_WARNING, "files-unsearched", "%s could not be searched for the source's IDs.",
                 *path);
    if (chain->is_appliance)
        return retarget_appliance(chain, to, edits, notes);
    if (!table_find(to->table, chain->root))
        return fail("the copy lacks the root partition, number %u", chain->root);
    if (chain->kernel_is_elsewhere && !to->root_only && !to->has_card) {
        TRY(guard(to->allowed, GUARD_ROOT_ONLY_SOURCE,
                  with_remedy(refuse("the source boots through another disk, which holds its loader and "
                                     "kernel, so a copy of it would not boot"),
                              "For a backup, add --keep-ids: that copy can take the source's place.")));
        note_add(notes, NOTE_WARNING, "boot-elsewhere",
                 "The loader and the kernel are on another disk, which does not start this copy.");
    }
    if (to->root_only && !chain_fstab(chain))
        return with_remedy(
            refuse(reword_boot("the system has no /etc/fstab in which to mount the card's boot files")),
            "Write one that mounts / and the boot partition.");
    TRY(unlock_check(chain, to, false, notes));
    TRY(rewrite_files(&(struct rewriting){.chain = chain, .to = to}, edits));
    TRY(upkeep_generators(chain, to, edits));
    TRY(unlock_keep_up(chain, to, edits));
    TRY(follow_layout(chain, to, edits));
    TRY(drop_staged_firmware(chain, edits));
    TRY(drop_records(chain, to, edits));
    TRY(chain_check_drivers(chain, to, edits, notes));
    if (to->root_only)
        edits_confine(edits, to->table);
    return 0;
}

int chain_redirect(const struct boot_chain *chain, const struct retarget *to, struct edits *edits,
                   struct notes *notes)
{
    if (!chain->has_system || !chain_loader_names_root(chain))
        return with_remedy(
            refuse(
                reword_boot("no boot file on the card names the root, so it cannot be pointed at the drive")),
            reword_boot("If its kernel or initramfs goes by root=, put root=PARTUUID=... into the command "
                        "line and try "
                        "again. "
                        "Otherwise only a whole copy, by 'bootshift clone', can take the card's place."));
    TRY(unlock_check(chain, to, true, notes));
    /* The drivers go first: the card must not name a root that it cannot reach. */
    AUTO(edits_free) struct edits drivers = {0};
    TRY(chain_check_drivers(chain, to, &drivers, notes));
    FOR_EACH (edit, &drivers)
        if (edit->kind == EDIT_EXTEND_INITRAMFS) {
            edit->tag = CARD_DRIVERS_TAG;
            *LIST_APPEND(edits) = *edit;
            *edit = (struct edit){0};
        }
    TRY(rewrite_files(&(struct rewriting){.chain = chain, .to = to, .is_for_card = true}, edits));
    return chain_root_differs(chain, to->root) ? root_arguments_convert(chain, to->root, false, edits) : 0;
}

int chain_point_root_at_card(const struct boot_chain *chain, struct edits *edits)
{
    const struct retarget home = {.table = chain->details->table};
    const struct rewriting rewriting = {
        .chain = chain, .to = &home, .is_for_card = true, .is_homeward = true};
    AUTO(shape_free) struct shape own = {0};
    if (!chain->details->moved_to)
        return 0;
    TRY(rewrite_files(&rewriting, edits));
    chain_describe_shape(chain, &own);
    const struct branch *root = shape_find(&own, "/");
    return chain_starts_moved_root(chain) && chain_root_differs(chain, root)
               ? root_arguments_convert(chain, root, false, edits)
               : 0;
}
