#include "bootshift/base/units.h"
#include "bootshift/migration/difference.h"
#include "cli/output.h"

#include <inttypes.h>

static void show_files(const struct sole_files *files, json_object *result)
{
    json_object *list = json_set_array(result, "files");
    json_set_number(result, "count", files->total);
    json_set_number(result, "bytes", files->bytes);
    json_set_number(result, "deleted", files->deleted.files);
    FOR_EACH (file, files) {
        json_object *entry = json_set_object(list, NULL);
        json_set_number(entry, "partition", file->partition);
        json_set_string(entry, "path", file->path);
        json_set_string(entry, "kind", sole_kind_name(file->kind));
        json_set_number(entry, "size", file->size);
        if (file == files->items || file[-1].partition != file->partition)
            say("Partition %u:", file->partition);
        say("  %-10s %10s  %s", sole_kind_name(file->kind), format_size(file->size).text, file->path);
    }
    if (files->total > files->count)
        say("  and %" PRIu64 " more", files->total - files->count);
}

static int run_diff(struct invocation *call)
{
    AUTO(difference_free) struct difference difference = {.with_deleted = option_given(call, "deleted")};
    const struct sole_files *files = &difference.files;
    const char *name = call->operands.items[0];
    TRY(difference_find(&call->settings, name, option_value(call, "from"), &difference, &call->notes));
    json_set_string(call->result, "disk", name);
    json_set_string(call->result, "source", difference.other);
    show_files(files, call->result);
    if (files->total)
        return with_remedy(fault("%s holds %" PRIu64 " %s (%s) that %s lacks", name, files->total,
                                 files->total == 1 ? "file" : "files", format_size(files->bytes).text,
                                 difference.other),
                           "To copy from it: sudo bootshift mount %s DIRECTORY", name);
    if (notes_first(&call->notes, NOTE_FAULT))
        return fault("not all of %s could be compared", name);
    say_folded("", "Apart from logs and caches, %s has had every file on %s.", difference.other, name);
    if (files->deleted.files)
        say_folded("", "It has deleted %" PRIu64 " of them since, such as %s. --deleted lists those.",
                   files->deleted.files, files->deleted_example);
    return 0;
}

const struct command command_diff = {
    .name = "diff",
    .operands = "DISK",
    .summary = "list the files that only DISK holds, or has changed",
    .fewest_operands = 1,
    .most_operands = 1,
    .options =
        (const struct option_spec[]){
            {"from", "SOURCE", "compare with this disk, not the one that holds /", 0},
            {"deleted", NULL, "also list the files that the other disk has had, and deleted", 0},
            KEY_FILE_OPTION,
            {0},
        },
    .run = run_diff,
};
