#include "cli/layout_view.h"

#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "cli/output.h"

#include <string.h>

static int read_directory(const char *given, struct plan_options *options)
{
    AUTO(strings_free) struct strings names = {0};
    AUTO(text_free) struct text printable = {0};
    strings_split(&names, given, "/");
    AUTO_FREE char *joined = strings_join(&names, "/");
    AUTO_FREE char *directory = xformat("/%s", joined);
    text_add_printable(&printable, directory);
    if (*given != '/' || strings_contain(&names, ".") || strings_contain(&names, ".."))
        return bad_usage("--data takes a directory's whole path, such as /srv, not '%s'", given);
    if (!streq(printable.data, directory) || strpbrk(directory, "\"'") ||
        strlen(directory) >= sizeof(options->data_directory))
        return bad_usage("--data takes a path of up to %zu bytes, without quotes or control characters",
                         sizeof(options->data_directory) - 1);
    COPY_STRING(options->data_directory, directory);
    return 0;
}

int layout_read_options(const struct invocation *call, struct plan_options *options)
{
    AUTO(strings_free) struct strings skipped = {0};
    uint64_t number = 0;
    for (const char *const *name = ARGV("data", "grow"); *name; name++) {
        AUTO(strings_free) struct strings values = {0};
        option_values(call, *name, &values);
        if (values.count > 1)
            return bad_usage("--%s can be given only once: one partition gets the new space", *name);
    }
    TRY(option_count(call, "grow", PARTITION_LIMIT, &number));
    options->grow = (unsigned)number;
    option_values(call, "skip", &skipped);
    FOR_EACH (value, &skipped) {
        if (!parse_number(*value, &number) || !number || number > PARTITION_LIMIT)
            return bad_usage("--skip takes a partition's number, not '%s'", *value);
        options->skips[number] = true;
    }
    if (skipped.count && options->raw && options->keep_ids)
        return bad_usage("--skip changes fstab, and --raw with --keep-ids changes nothing: drop --raw");
    options->fs = option_value(call, "fs");
    if (options->fs && !filesystem_is_offered(options->fs))
        return bad_usage("--fs is ext4 or btrfs, not '%s'", options->fs);
    return option_given(call, "data") ? read_directory(option_value(call, "data"), options) : 0;
}

static void show_branches(const struct mapping *mapping, json_object *branches)
{
    const char *lead = "Mounts: ";
    FOR_EACH (branch, &mapping->to.branches) {
        const struct volume_name *volume = &branch->volume;
        bool is_root = streq(branch->directory, "/");
        json_object *entry = json_set_object(branches, NULL);
        json_set_string(entry, "directory", branch->directory);
        json_set_number(entry, "partition", volume->partition);
        json_set_string(entry, "subvolume", *volume->subvolume ? volume->subvolume + 1 : NULL);
        if (!volume->partition || !mapping_moves_branch(mapping, branch) || (is_root && !*volume->subvolume))
            continue;
        say_folded(lead, "%s from %s%s%spartition %u", branch->directory,
                   *volume->subvolume ? "the subvolume " : "",
                   volume->subvolume + (*volume->subvolume != '\0'), *volume->subvolume ? " of " : "",
                   volume->partition);
        lead = "        ";
    }
}

void layout_show_plan(const struct clone *clone, json_object *plan)
{
    const struct plan_input *input = &clone->plan.input;
    json_object *skipped = json_set_array(plan, "skipped");
    show_branches(&clone->plan.layout.mapping, json_set_array(plan, "mounts"));
    FOR_EACH (from, input->source) {
        if (!facts_of(input, from->number)->is_skipped)
            continue;
        AUTO_FREE char *mount_point =
            clone->facts.chain.has_system ? chain_mount_point_of(&clone->facts.chain, from->number) : NULL;
        json_set_number(skipped, NULL, from->number);
        say_folded("Skips:  ", "the source's partition %u (%s, %s%s%s)", from->number,
                   *from->fs.type ? from->fs.type : "unknown", format_size(from->size).text,
                   mount_point && *mount_point == '/' ? ", at " : "",
                   mount_point && *mount_point == '/' ? mount_point : "");
    }
}
