/* Updating a shrunk image: it stays self-growing, and is enlarged once the data has outgrown it. */
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/system/growth.h"
#include "bootshift/system/system.h"
#include "clone/steps.h"

#include <unistd.h>

#define EXT_GROUP (128 * MIB)

static bool target_grows_itself(const struct clone *clone)
{
    AUTO(volumes_release)
    struct volumes *files = volumes_open(&clone->target, &clone->facts.target_table, false);
    AUTO(chain_free) struct boot_chain chain = {0};
    return chain_load(
               files, &clone->facts.target_table,
               &(struct root_hints){.root = mapping_target(&clone->facts.pairing, clone->plan.input.root)},
               &chain) >= 0 &&
           growth_is_pending(&chain);
}

const struct partition *clone_find_shrunk(const struct clone *clone, const struct table *table,
                                          const struct mapping *mapping)
{
    const struct partition *data = NULL;
    FOR_EACH (partition, table)
        if (shape_branch_on(&mapping->to, partition->number) &&
            filesystem_kind(partition->fs.type)->holds_tree && (!data || partition->start > data->start))
            data = partition;
    return data ? data
                : table_find(table, mapping_target(mapping, plan_choose_resizable(&clone->plan.input)));
}

int enlarge_plan(struct clone *clone)
{
    const struct plan_input *input = &clone->plan.input;
    struct table *table = &clone->image.enlarged;
    *table = clone->facts.target_table;
    const struct partition *to = clone_find_shrunk(clone, table, &clone->facts.pairing);
    if (!clone->target.is_image || !to)
        return 0;
    /* A partition from --data that the source lacks is filled from its root. */
    unsigned paired = mapping_source(&clone->facts.pairing, to->number);
    const struct partition *from = table_find(input->source, paired ? paired : input->root);
    bool has_parts = from && from->number == input->root && input->root_part.file_count;
    if (!from || (!has_parts && (!paired || !streq(to->fs.type, from->fs.type))))
        return 0;
    clone->image.grows_itself |= target_grows_itself(clone);
    struct partition *last = &table->items[to - table->items];
    const struct filesystem *filesystem = filesystem_find(to->fs.type);
    struct region region = region_of(&clone->target, last);
    struct fs_reader reader = region_reader(&region);
    struct fs_facts present = {0};
    /* An image of a whole card keeps its size, so that it still fits that card. */
    bool is_shrunk =
        clone->image.grows_itself || clone->request.options.shrink || (paired && last->size < from->size);
    if (!is_shrunk || clone->facts.found_mark)
        return 0;
    /* By the filesystem's size: an earlier run may have been cut short after it enlarged the partition. */
    TRY(filesystem->describe(&reader, &present));
    const struct fs_facts *facts = !has_parts ? &facts_of(input, from->number)->fs
                                   : paired   ? &input->root_part
                                              : &input->data_part;
    uint64_t least = filesystem_room_for(filesystem, facts), wanted = plan_shrunk_size(to->fs.type, facts);
    bool lacks_inodes = present.most_files && facts->file_count + facts->file_count / 8 > present.most_files;
    /* Inodes come with the groups that growing adds, in the proportion that the filesystem has. */
    if (lacks_inodes)
        wanted = max_u64(wanted, (present.size + EXT_GROUP) / present.most_files *
                                     (facts->file_count + facts->file_count / 2));
    else if (present.size >= min_u64(least + (wanted - min_u64(least, wanted)) / 2,
                                     round_down(partition_content_size(from), MIB)))
        return 0;
    if (last->start + last->size + 2 * MIB < clone->target.size) {
        note_set_remedy(
            note_add(
                clone->notes, NOTE_WARNING, "image-cannot-grow",
                "Partition %u of %s is filling up, and cannot be enlarged, since it does not end the image.",
                last->number, clone->target.path),
            "Make a new image in its place, with 'bootshift clone --shrink'.");
        return 0;
    }
    wanted = max_u64(wanted, filesystem->smallest_grown);
    uint64_t more = round_up(wanted - min_u64(wanted, partition_content_size(last)), MIB);
    FOR_EACH (partition, table)
        if (partition == last || (partition->extended && partition_is_logical(table, last)))
            partition->size += more;
    table->disk_size += more;
    clone->image.is_outgrown = true;
    clone->plan.input.earlier = table;
    note_add(clone->notes, NOTE_INFO, "image-enlarged", "The data has outgrown %s, which is enlarged to %s.",
             clone->target.path, format_size(table->disk_size).text);
    return 0;
}

int enlarge_image(struct clone *clone)
{
    struct medium *target = &clone->target;
    const struct table *table = &clone->plan.layout.table;
    AUTO(patches_free) struct patches sectors = {0};
    progress_step("Enlarging %s", target->path);
    TRY(table_render(table, &sectors));
    writing_begins();
    clone->outcome.stage = STAGE_REHEARSING;
    if (!target->is_view && ftruncate(target->fd, (off_t)table->disk_size) < 0)
        return fail_errno("cannot enlarge %s", target->path);
    target->size = table->disk_size;
    TRY(table_write(target, &sectors));
    TRY(filesystem_grow(target, clone_find_shrunk(clone, table, &clone->plan.layout.mapping), clone->notes));
    TRY(table_read(target, &clone->facts.target_table));
    TRY(update_measure(clone));
    patches_free(&clone->plan.table_sectors); /* of a rehearsal that found no room */
    return clone_prepare_table_sectors(clone);
}
