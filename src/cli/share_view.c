#include "cli/share_view.h"

#include "bootshift/base/memory.h"
#include "bootshift/base/units.h"
#include "cli/output.h"

static void show_partition(const char *heading, const struct partition *partition, json_object *list)
{
    const struct fs_identity *fs = &partition->fs;
    const char *type = partition->extended ? "extended" : *fs->type ? fs->type : "unknown";
    AUTO_FREE char *lead = xformat("  %2u  ", partition->number);
    if (!json_length(list))
        say("%s:", heading);
    say_folded(lead, "%s%s%s%s, %s", type, *fs->label ? " \"" : "", fs->label, *fs->label ? "\"" : "",
               format_size(partition->size).text);
    json_object *entry = json_set_object(list, NULL);
    json_set_number(entry, "number", partition->number);
    json_set_string(entry, "type", type);
    json_set_number(entry, "start", partition->start);
    json_set_number(entry, "size", partition->size);
    json_set_string(entry, "partuuid", partition->partuuid);
    json_set_string(entry, "uuid", *fs->uuid ? fs->uuid : NULL);
    json_set_string(entry, "label", *fs->label ? fs->label : NULL);
}

void share_show(const struct table *table, bool erases, json_object *parent)
{
    json_object *kept = json_set_array(parent, "kept"), *erased = json_set_array(parent, "erased");
    FOR_EACH_KEPT(partition, table)
    show_partition("Kept, with their IDs", partition, kept);
    FOR_EACH (partition, table)
        if (erases)
            show_partition("Erased", partition, erased);
    if (!json_length(erased))
        say("Nothing is erased.");
}

void share_show_plan(const struct clone *clone, json_object *plan)
{
    share_show(&clone->facts.target_table, !clone->request.update, plan);
    json_object *left = json_set_array(plan, "left_on_source");
    FOR_EACH (partition, &clone->facts.source_table)
        if (!partition->extended && !mapping_from(&clone->plan.layout.mapping, partition->number))
            show_partition("Left on the source, and used from there", partition, left);
}
