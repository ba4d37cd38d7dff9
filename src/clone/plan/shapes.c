/* Where the copy keeps the root's files, and what it does without. */
#include "bootshift/clone/plan.h"
#include "bootshift/system/shape.h"

static void follow_source(const struct plan_input *input, struct mapping *mapping)
{
    FOR_EACH (branch, &mapping->from.branches) {
        const struct transfer *transfer = mapping_from(mapping, branch->volume.partition);
        bool is_converted = input->options.fs && branch->volume.partition == input->root;
        /* The copy's directory is then only a mount point, which must never pass for the files. */
        if (!transfer)
            shape_set(&mapping->to, branch->directory, (struct volume_name){0});
        if (!transfer || (is_converted && !streq(branch->directory, "/")))
            continue;
        struct branch *copy = shape_set(&mapping->to, branch->directory, transfer->to);
        COPY_STRING(copy->volume.subvolume, is_converted ? "" : branch->volume.subvolume);
        COPY_STRING(copy->options, is_converted ? "" : branch->options);
    }
}

static void add_subvolume(struct mapping *mapping, const char *directory, const char *subvolume)
{
    struct volume_name volume = shape_find(&mapping->to, "/")->volume;
    COPY_STRING(volume.subvolume, subvolume);
    shape_set(&mapping->to, directory, volume);
}

void plan_shapes(const struct plan_input *input, const struct partition *data, struct mapping *mapping)
{
    const struct plan_options *options = &input->options;
    shape_copy(&input->shape, &mapping->from);
    if (input->earlier) {
        shape_copy(&input->pairing->to, &mapping->to);
        return;
    }
    follow_source(input, mapping);
    if (options->fs && filesystem_kind(options->fs)->has_subvolumes) {
        add_subvolume(mapping, "/", ROOT_SUBVOLUME);
        if (input->has_plain_home)
            add_subvolume(mapping, "/home", HOME_SUBVOLUME);
        if (input->swap_directory)
            add_subvolume(mapping, input->swap_directory, SWAP_SUBVOLUME);
    }
    if (data)
        shape_set(&mapping->to, options->data_directory, volume_name_of(data));
}
