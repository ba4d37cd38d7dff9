/* Which of the disk's own partitions a mention means. */
#include "bootshift/base/run.h"
#include "bootshift/bootfiles/ids.h"
#include "bootshift/fs/filesystem.h"
#include "system/details.h"

bool mention_is_live(const struct chain_file *file, const struct mention *mention)
{
    return !file->dormant && !mention->dormant;
}

void file_live_arguments(const struct chain_file *file, struct argument_lists *out)
{
    AUTO(argument_lists_free) struct argument_lists lists = {0};
    if (file->purpose == PURPOSE_LOADER && !file->dormant)
        argument_lists_find(file->format, &file->text, &lists);
    FOR_EACH (list, &lists)
        if (!list->dormant)
            *LIST_APPEND(out) = *list;
}

const struct mention *file_root(const struct chain_file *file)
{
    FOR_EACH (mention, &file->mentions)
        if (mention->role == ROLE_ROOT && !mention->dormant &&
            reference_parse(&file->text, mention).form != FORM_NONE)
            return mention;
    return NULL;
}

bool chain_loader_names_root(const struct boot_chain *chain)
{
    FOR_EACH (file, &chain->details->files)
        if (file->purpose <= PURPOSE_INITRAMFS && !file->dormant && file_root(file))
            return true;
    return false;
}

char *mention_mount_point(const struct chain_file *file, const struct mention *mention)
{
    if (file->format != FORMAT_FSTAB)
        return NULL;
    return fstab_path(&file->text, fstab_entry_at(&file->text, mention->span.start).mount_point);
}

bool mention_mounts_boot(const struct chain_file *file, const struct mention *mention)
{
    AUTO_FREE char *mount_point = mention_mount_point(file, mention);
    for (const char *const *usual = ARGV(BOOT_MOUNT_POINTS); *usual; usual++)
        if (streq(mount_point, *usual))
            return true;
    return false;
}

bool mention_is_optional(const struct chain_file *file, const struct mention *mention)
{
    if (file->format != FORMAT_FSTAB)
        return false;
    AUTO_FREE char *options =
        span_copy(&file->text, fstab_entry_at(&file->text, mention->span.start).options);
    AUTO_FREE char *nofail = option_find(options, "nofail");
    AUTO_FREE char *noauto = option_find(options, "noauto");
    return nofail || noauto;
}

char *mention_describe(const struct chain_file *file, const struct mention *mention)
{
    AUTO_FREE char *written = span_copy(&file->text, mention->span);
    return xformat("%.200s in %s%s%s", written, file->path, file->member ? ":" : "",
                   file->member ? file->member : "");
}

static bool is_mounted_by_id(const struct boot_chain *chain, const struct chain_file *fstab,
                             unsigned partition)
{
    FOR_EACH (mention, &fstab->mentions)
        if (chain_resolve(chain, fstab, mention) == partition)
            return true;
    return false;
}

/* Whether every fstab line with that device name would make sense on this disk. */
static bool may_be_called(const struct boot_chain *chain, const char *name)
{
    const struct chain_file *fstab = chain_fstab(chain);
    for (size_t i = 0; fstab && i < fstab->mentions.count; i++) {
        const struct mention *mention = &fstab->mentions.items[i];
        struct reference reference = reference_parse(&fstab->text, mention);
        if (reference.form != FORM_DEVICE || !streq(reference.value, name))
            continue;
        const struct partition *own = table_find(chain->details->table, (unsigned)reference.number);
        struct span type = fstab_entry_at(&fstab->text, mention->span.start).type;
        if (!own || own->number == chain->root || is_mounted_by_id(chain, fstab, own->number))
            return false;
        AUTO_FREE char *named = span_copy(&fstab->text, type);
        bool is_same_kind = filesystem_find(named) && filesystem_find(named) == filesystem_find(own->fs.type);
        if (!is_same_kind && !span_is_any(&fstab->text, type, ARGV("auto", own->fs.type)))
            return false;
    }
    return true;
}

/* A disk has no fixed name, so its name is whatever its files call the root and the boot partition. */
void chain_learn_names(struct boot_chain *chain)
{
    struct strings *names = &chain->details->own_names;
    FOR_EACH_MENTION (file, mention, chain) {
        struct reference reference = reference_parse(&file->text, mention);
        bool names_root = mention->role == ROLE_ROOT && (unsigned)reference.number == chain->root;
        bool names_boot =
            (mention_mounts_boot(file, mention) || (mention->role == ROLE_IMAGE && !chain->root)) &&
            !chain->details->boots_elsewhere;
        if (reference.form == FORM_DEVICE && mention_is_live(file, mention) && (names_root || names_boot) &&
            !strings_contain(names, reference.value))
            strings_add(names, reference.value);
    }
    if (!names->count && !chain->details->boots_elsewhere && may_be_called(chain, "mmcblk0"))
        strings_add(names, "mmcblk0");
}

unsigned chain_resolve(const struct boot_chain *chain, const struct chain_file *file,
                       const struct mention *mention)
{
    const struct chain_details *details = chain->details;
    struct reference reference = reference_parse(&file->text, mention);
    unsigned number = (unsigned)reference.number;
    if (reference.form == FORM_MAPPED)
        return number;
    if (reference.form == FORM_DEVICE)
        return strings_contain(&details->own_names, reference.value) && table_find(details->table, number)
                   ? number
                   : 0;
    if (!reference_match(&reference, details->table, &number) && details->moved_to &&
        file->purpose <= PURPOSE_INITRAMFS)
        reference_match(&reference, details->moved_to, &number);
    return table_find(details->table, number) ? number : 0;
}

unsigned chain_guess_partition(const struct boot_chain *chain, const struct chain_file *file,
                               const struct mention *mention)
{
    struct reference reference = reference_parse(&file->text, mention);
    return reference.form == FORM_DEVICE ? (unsigned)reference.number : chain_resolve(chain, file, mention);
}

static bool names_own_root(const struct boot_chain *chain, const struct chain_file *file)
{
    FOR_EACH (mention, &file->mentions)
        if (mention->role == ROLE_ROOT && mention_is_live(file, mention) &&
            chain_resolve(chain, file, mention) == chain->root)
            return true;
    return false;
}

/*
 * Which branch of a script, filter of config.txt or menu entry is taken cannot be told from the files.
 * Where one of them names this root, the others are taken for spares.
 */
void chain_excuse_alternatives(struct boot_chain *chain)
{
    FOR_EACH (file, &chain->details->files) {
        if (file->purpose != PURPOSE_LOADER || !names_own_root(chain, file))
            continue;
        bool one_a_file = file->format == FORMAT_CMDLINE || file->format == FORMAT_BLS;
        FOR_EACH_MENTION (other, mention, chain)
            if (other->purpose == PURPOSE_LOADER && mention->role == ROLE_ROOT &&
                (one_a_file ? other->format == file->format : other == file))
                mention->dormant |= chain_resolve(chain, other, mention) != chain->root;
    }
}

static bool uses(const struct boot_chain *chain, unsigned partition, enum form form)
{
    if (!chain->details)
        return false;
    FOR_EACH_MENTION (file, mention, chain)
        if (reference_parse(&file->text, mention).form == form &&
            chain_resolve(chain, file, mention) == partition)
            return true;
    FOR_EACH (file, &chain->details->files) {
        AUTO(id_uses_free) struct id_uses found = {0};
        ids_find(&file->text, chain->details->table, &found);
        FOR_EACH (use, &found)
            if (use->form == form && use->partition == partition)
                return true;
    }
    return false;
}

bool chain_uses_label(const struct boot_chain *chain, unsigned partition)
{
    return uses(chain, partition, FORM_LABEL);
}

bool chain_uses_uuid(const struct boot_chain *chain, unsigned partition)
{
    return uses(chain, partition, FORM_UUID);
}

bool chain_uses_partition_name(const struct boot_chain *chain, unsigned partition)
{
    return uses(chain, partition, FORM_PARTLABEL);
}

static bool is_rewritable(const struct chain_file *file, struct span span)
{
    FOR_EACH (mention, &file->mentions)
        if (mention->span.start <= span.start && span_end(span) <= span_end(mention->span))
            return mention->spelling <= SPELLING_FSTAB && mention->role != ROLE_IMAGE &&
                   mention->role != ROLE_DATA;
    return false;
}

bool chain_depends_on_fs_id(const struct boot_chain *chain, unsigned partition)
{
    FOR_EACH (file, &chain->details->files) {
        AUTO(id_uses_free) struct id_uses found = {0};
        ids_find(&file->text, chain->details->table, &found);
        FOR_EACH (use, &found)
            if ((use->form == FORM_UUID || use->form == FORM_LABEL) && use->partition == partition &&
                !(chain->has_system && is_rewritable(file, use->span)))
                return true;
    }
    return false;
}

struct chain_file *chain_fstab(const struct boot_chain *chain)
{
    FOR_EACH (file, &chain->details->files)
        if (file->format == FORMAT_FSTAB && !file->dormant)
            return file;
    return NULL;
}
