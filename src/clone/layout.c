/* The facts and the refusals for --skip, --grow, --data and --fs, and for the layout that an update finds. */
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/attached.h"
#include "bootshift/system/shape.h"
#include "clone/steps.h"

#define NEW_PARTITION (PARTITION_LIMIT + 1) /* until the planner has given it a number */

static int find_named(const struct clone *clone, const char *option, unsigned number,
                      const struct partition **out)
{
    *out = table_find(&clone->facts.source_table, number);
    if (!*out || (*out)->extended)
        return with_remedy(refuse("--%s %u: %s has no such partition%s", option, number, clone->source.path,
                                  *out ? ", but for the frame around its logical ones" : ""),
                           "'lsblk %s' lists them.", clone->source.path);
    return 0;
}

static int choose_skipped(struct clone *clone)
{
    struct plan_input *input = &clone->plan.input;
    const struct partition *from;
    size_t kept = 0;
    for (unsigned number = 1; number <= PARTITION_LIMIT; number++)
        if (input->options.skips[number])
            TRY(find_named(clone, "skip", number, &from));
    FOR_EACH (partition, input->source) {
        struct partition_facts *facts = &input->facts[partition - input->source->items];
        const char *need = chain_needs_partition(&clone->facts.chain, partition->number);
        bool is_asked = input->options.skips[partition->number];
        /* A small one without a signature may hold a loader or a kernel. */
        facts->may_be_skipped = !need && (*partition->fs.type || partition->size > GIB);
        facts->is_skipped = is_asked || (!need && clone->request.update &&
                                         shape_leaves_off(&clone->facts.pairing.from, partition->number));
        if (is_asked && need)
            return refuse("the copy would not boot without partition %u, which %s", partition->number, need);
        if (facts->is_skipped && !*partition->fs.type)
            note_add(clone->notes, NOTE_WARNING, "system-unchecked",
                     "Partition %u has no filesystem. If it holds a boot loader, the copy will not boot.",
                     partition->number);
        if (facts->is_skipped &&
            !(clone->request.update && mapping_from(&clone->facts.pairing, partition->number)))
            *LIST_APPEND(&input->shape.left_off) = volume_name_of(partition);
        kept += !facts->is_skipped && !partition->extended;
    }
    return kept ? 0 : refuse("--skip leaves nothing to copy");
}

static int check_growing(const struct clone *clone)
{
    const struct plan_options *options = &clone->plan.input.options;
    const struct partition *from;
    if (!options->grow)
        return 0;
    TRY(find_named(clone, "grow", options->grow, &from));
    const struct filesystem *filesystem = filesystem_find(from->fs.type);
    if (options->skips[from->number])
        return bad_usage("partition %u cannot be both skipped and grown", from->number);
    if (options->root_size && from->number == clone->facts.chain.root)
        return bad_usage("the root cannot both grow and have the size of --root-size");
    if (!filesystem || filesystem->holds_swap || (options->raw && !filesystem->finish))
        return refuse("partition %u holds %s, which bootshift cannot grow%s%s", from->number,
                      *from->fs.type ? from->fs.type : "no filesystem", options->raw ? " with " : "",
                      options->raw ? plan_raw_options(&clone->plan.input) : "");
    return 0;
}

static int check_conversion(struct clone *clone)
{
    struct plan_input *input = &clone->plan.input;
    const struct boot_chain *chain = &clone->facts.chain;
    const struct partition *root = table_find(input->source, input->root);
    const char *type = input->options.fs;
    if (root && streq(root->fs.type, type))
        input->options.fs = type = NULL;
    if (!type)
        return 0;
    if (!root || !filesystem_kind(root->fs.type)->holds_tree)
        return refuse("the source has no root filesystem for --fs to act on");
    if (filesystem_kind(root->fs.type) == filesystem_kind(type))
        return with_remedy(refuse("the root is %s, which bootshift copies as it is", root->fs.type),
                           "Leave --fs out. tune2fs can add the newer features to the copy.");
    TRY(chain_check_conversion(chain, type));
    TRY(filesystem_require_programs(filesystem_find(type)));
    input->has_plain_home = chain_has_plain_directory(chain, "/home");
    input->swap_directory = chain_swap_directory(chain);
    return 0;
}

/* What an earlier --data made was meant to have the rest of the drive. */
static unsigned choose_written(const struct clone *clone)
{
    unsigned data = plan_find_data_branch(&clone->plan.input);
    return data ? data : chain_written_partition(&clone->facts.chain);
}

int clone_choose_layout(struct clone *clone)
{
    struct plan_input *input = &clone->plan.input;
    const struct lineage *lineage = &clone->facts.lineage;
    const struct partition *root = table_find(input->source, input->root);
    shape_copy(&lineage->items[0].shape, &input->shape);
    chain_describe_shape(&clone->facts.chain, &input->shape);
    TRY(choose_skipped(clone));
    TRY(check_growing(clone));
    input->written = clone->request.update ? 0 : choose_written(clone);
    TRY(check_conversion(clone));
    if (input->options.data_directory[0] && (!root || !filesystem_kind(root->fs.type)->holds_tree))
        return refuse("the source has no root filesystem for --data to act on");
    return input->options.data_directory[0]
               ? chain_check_data_directory(&clone->facts.chain, input->options.data_directory)
               : 0;
}

/* Two of one UUID stop LVM and RAID from starting either. An image is seen by nobody. */
bool clone_would_attach_twin(const struct clone *clone, const struct partition *from)
{
    AUTO(drives_free) struct drives drives = {0};
    AUTO_FREE struct table *table = xalloc(sizeof(*table));
    if (clone->target.is_image || !clone->source.is_image)
        return !clone->target.is_image;
    drives_list(&drives);
    FOR_EACH (drive, &drives)
        if (!streq(drive->name, clone->target.drive.name) && attached_table(drive->name, table))
            FOR_EACH (partition, table)
                if (streq(partition->fs.uuid, from->fs.uuid))
                    return true;
    return false;
}

/* With the partitions' numbers as they are, or for a new copy as the source has them. */
static void foresee_mapping(const struct plan_input *input, struct mapping *out)
{
    struct partition data = {.number = NEW_PARTITION};
    FOR_EACH (from, input->source) {
        const struct partition *to =
            input->earlier ? table_find(input->earlier, mapping_target(input->pairing, from->number)) : from;
        if (!to || facts_of(input, from->number)->is_skipped)
            continue;
        struct transfer *transfer = mapping_add(out, from, to);
        if (from->number == input->root && input->options.fs)
            COPY_STRING(transfer->to.type, input->options.fs);
    }
    plan_shapes(input, input->options.data_directory[0] ? &data : NULL, out);
}

static int add_part(const struct clone *clone, const struct part *part, struct fs_facts *facts)
{
    struct files_inspection found;
    struct volume *volume;
    TRY(volumes_get(clone->source_files, part->from, &volume));
    TRY(copy_files_inspect_part(volume_directory(volume), clone->source.path, part, &clone->request.excludes,
                                &found));
    facts->data += found.bytes;
    facts->file_count += found.count;
    return 0;
}

/* Files that are shared or compressed stay so on a filesystem of the same kind. */
static void size_like(const struct fs_facts *whole, bool converts, const char *type, struct fs_facts *part)
{
    part->unshared = part->file_count * filesystem_kind(type)->bytes_a_file;
    if (!converts && part->data > whole->data)
        *part = *whole;
    part->unit = 4096;
    part->size = part->data;
    part->largest_size = 0;
}

int clone_measure_parts(struct clone *clone)
{
    struct plan_input *input = &clone->plan.input;
    AUTO(mapping_free) struct mapping mapping = {0};
    AUTO(parts_free) struct parts parts = {0};
    foresee_mapping(input, &mapping);
    parts_find(&mapping, &parts);
    parts_note_snapshots(&parts, clone->source_files, clone->notes);
    /* An update of a disk has no geometry to choose. */
    if (!parts.count || (input->earlier && !clone->target.is_image))
        return 0;
    const struct branch *root = shape_find(&mapping.to, "/");
    bool converts = mapping_converts(&mapping), has_one_source = true;
    FOR_EACH (part, &parts) {
        TRY(add_part(clone, part,
                     part->to == root->volume.partition ? &input->root_part : &input->data_part));
        has_one_source &= part->from == input->root;
    }
    size_like(&facts_of(input, input->root)->fs, converts || !has_one_source, root->volume.type,
              &input->root_part);
    size_like(&facts_of(input, input->root)->fs, converts, root->volume.type, &input->data_part);
    return 0;
}

int clone_place_edits(const struct clone *clone, struct edits *edits)
{
    const struct plan *plan = &clone->plan.layout;
    if (!plan->parts.count)
        return 0;
    TRY(edits_follow_mapping(edits, &plan->mapping));
    FOR_EACH (edit, edits)
        edit->partition =
            plan->projected.items[table_find(&plan->table, edit->partition) - plan->table.items].number;
    return 0;
}
