/* Refusing a target for lack of room, with the partition to blame and what would really help. */
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/clone/plan.h"

/* Of those that have a size in `least`, and with `to_skip` could be skipped. NULL if there is none. */
static const struct partition *largest(const struct plan_input *input, const uint64_t *least, bool to_skip)
{
    const struct partition *found = NULL;
    for (size_t i = 0; i < input->source->count; i++)
        if (least[i] && (!to_skip || input->facts[i].may_be_skipped) &&
            (!found || least[i] > least[found - input->source->items]))
            found = &input->source->items[i];
    return found;
}

/* Returns what is still missing without the largest of them, which it names. */
static uint64_t skip_enough(const struct plan_input *input, const uint64_t *least, uint64_t missing,
                            struct text *options)
{
    uint64_t left[PARTITION_LIMIT];
    for (size_t i = 0; i < PARTITION_LIMIT; i++)
        left[i] = least[i];
    for (const struct partition *next; missing && (next = largest(input, left, true));) {
        size_t index = (size_t)(next - input->source->items);
        text_format(options, " --skip %u", next->number);
        missing -= min_u64(missing, left[index]);
        left[index] = 0;
    }
    return missing;
}

int plan_refuse_shortfall(const struct plan_input *input, const uint64_t *least, uint64_t missing)
{
    const struct plan_options *options = &input->options;
    const struct partition *blamed = largest(input, least, false);
    const struct partition *root = table_find(input->source, input->root);
    AUTO(text_free) struct text skips = {0};
    uint64_t still_missing = skip_enough(input, least, missing, &skips);
    uint64_t files = root ? facts_of(input, root->number)->fs.data : 0;
    if (options->data_directory[0])
        files += input->data_part.data;
    error_set("the target is too small by %s: it has %s and needs %s, of which partition %u takes %s",
              format_size(missing).text, format_size(input->target_size).text,
              format_size(input->target_size + missing).text, blamed->number,
              format_size(least[blamed - input->source->items]).text);
    if (options->raw)
        return with_remedy(ERROR_REFUSED, "Without %s only the data has to fit.", plan_raw_options(input));
    if (options->root_size || options->boot_size)
        return with_remedy(ERROR_REFUSED, "Ask for a smaller size.");
    if (!still_missing && (blamed != root || files <= missing))
        return with_remedy(ERROR_REFUSED, "Use a larger drive, or add%s.", skips.data);
    if (files > missing)
        return with_remedy(ERROR_REFUSED,
                           "Use a larger drive, delete files, or leave some out with --exclude.");
    if (files > still_missing)
        return with_remedy(
            ERROR_REFUSED,
            "Use a larger drive, or add%s and leave %s of the root's files out with --exclude.", skips.data,
            format_size(still_missing).text);
    return with_remedy(ERROR_REFUSED, "Use a larger drive.");
}

int plan_advise_on_room(const struct plan_input *input, const struct partition *from, int status)
{
    if (status != ERROR_REFUSED || from->number == plan_choose_resizable(input))
        return *error_last()->remedy ? status
                                     : with_remedy(status, "Delete files, or leave some out with --exclude.");
    if (facts_of(input, from->number)->may_be_skipped)
        return with_remedy(status, "Delete files from partition %u, or leave it out with --skip %u.",
                           from->number, from->number);
    return with_remedy(status, "Delete files from partition %u, or make a new copy.", from->number);
}
