#include "cli/clone_view.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/packed.h"
#include "bootshift/fs/damage.h"
#include "bootshift/system/second_board.h"
#include "cli/exclude_file.h"
#include "cli/output.h"
#include "cli/passphrase.h"
#include "cli/share_view.h"

#define DAMAGED_FILES_SHOWN 200
#define LEFT_BLANK "The source and the boot order are unchanged, and the target has no partition table."

static const char *const conflicts[][2] = {
    {"update", "resume"},  {"update", "raw"},        {"update", "root-size"}, {"update", "boot-size"},
    {"raw", "exclude"},    {"no-grow", "root-size"}, {"raw", "exclude-from"}, {"shrink", "raw"},
    {"shrink", "resume"},  {"update", "hostname"},   {"update", "label"},     {"keep-ids", "hostname"},
    {"keep-ids", "label"}, {"update", "grow"},       {"update", "data"},      {"update", "fs"},
    {"grow", "no-grow"},   {"grow", "data"},         {"grow", "shrink"},      {"data", "no-grow"},
    {"data", "shrink"},    {"data", "raw"},          {"data", "keep-ids"},    {"fs", "raw"},
    {"fs", "keep-ids"},    {"encrypt", "raw"},       {"encrypt", "keep-ids"},
};

bool clone_option_suits_update(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(conflicts); i++)
        if ((streq(conflicts[i][0], "update") && streq(conflicts[i][1], name)) ||
            (streq(conflicts[i][1], "update") && streq(conflicts[i][0], name)))
            return false;
    return true;
}

static int refuse_pair(const char *one, const char *other)
{
    int status = bad_usage("--%s and --%s do not go together", one, other);
    if (!streq(one, "update") || streq(other, "resume") || streq(other, "raw"))
        return status;
    return with_remedy(status, "Give --%s only for the first copy, which is made without --update.", other);
}

static int check_combination(const struct invocation *call)
{
    for (size_t i = 0; i < COUNT_OF(conflicts); i++)
        if (option_given(call, conflicts[i][0]) && option_given(call, conflicts[i][1]))
            return refuse_pair(conflicts[i][0], conflicts[i][1]);
    return 0;
}

static int check_names(const struct clone_request *request)
{
    if (streq(request->target, "-") || streq(request->source, "-"))
        return with_remedy(bad_usage("'-' is not a disk: bootshift cannot copy to or from a pipe"),
                           "For a compressed image, name a file that ends in .gz, .xz or .zst.");
    if (is_packed_name(request->target) && (request->update || request->resume))
        return with_remedy(
            bad_usage("--%s cannot change a compressed image", request->update ? "update" : "resume"),
            "Leave it out. The earlier file is replaced only once the new one is whole.");
    if (request->hostname && !hostname_is_valid(request->hostname))
        return bad_usage("'%s' is no host name: use up to 63 letters, digits and inner dashes",
                         request->hostname);
    return 0;
}

static int read_encryption(const struct invocation *call, struct clone_request *request)
{
    const char *unlock = option_value(call, "unlock");
    request->options.encrypt = option_given(call, "encrypt");
    request->encryption.unlock = unlock_parse(unlock);
    request->encryption.is_at_console = user_is_at_console();
    if (unlock && !request->encryption.unlock)
        return bad_usage("--unlock is console, ssh or card, not '%s'", unlock);
    if (unlock && !request->options.encrypt)
        return bad_usage("--unlock goes with --encrypt. A copy of an encrypted system unlocks as that does");
    return passphrase_offer_files(call);
}

int clone_read_options(const struct invocation *call, struct clone_request *request)
{
    request->options = (struct plan_options){.raw = option_given(call, "raw"),
                                             .keep_ids = option_given(call, "keep-ids"),
                                             .no_grow = option_given(call, "no-grow"),
                                             .shrink = option_given(call, "shrink"),
                                             .label = option_value(call, "label"),
                                             .allowed = call->settings.allowed};
    request->update = option_given(call, "update");
    request->resume = option_given(call, "resume");
    request->rescue = option_given(call, "rescue");
    option_values(call, "exclude", &request->excludes);
    AUTO(strings_free) struct strings files = {0};
    option_values(call, "exclude-from", &files);
    FOR_EACH (file, &files)
        TRY(exclude_file_read(*file, &request->excludes));
    request->hostname = option_value(call, "hostname");
    TRY(check_names(request));
    TRY(read_encryption(call, request));
    option_values(call, "stop", &request->stop_units);
    TRY(option_root(call, &request->root));
    TRY(layout_read_options(call, &request->options));
    TRY(option_size(call, "root-size", &request->options.root_size));
    TRY(option_size(call, "boot-size", &request->options.boot_size));
    return check_combination(call);
}

char *medium_describe(const struct medium *medium)
{
    const struct drive *drive = &medium->drive;
    const char *kind = !medium->is_image ? drive->model : medium->fd < 0 ? "a new image" : "an image";
    return xformat("%s%s%s%s%s, %s", medium->path, *kind ? ", " : "", kind, *drive->serial ? ", serial " : "",
                   drive->serial, format_size(medium->size).text);
}

char *table_describe(const struct table *split)
{
    AUTO_FREE struct table *table = table_joined(split);
    struct text text = {0};
    text_format(&text, "%s with %s", table->kind == TABLE_GPT ? "a GPT" : "an MBR",
                table->count ? "" : "no partitions");
    FOR_EACH (partition, table) {
        const struct fs_identity *fs = &partition->fs;
        text_format(&text, "%s%s", partition == table->items ? "" : ", ",
                    partition->extended ? "extended"
                    : *fs->type         ? fs->type
                                        : "unknown");
        if (*fs->label)
            text_format(&text, " \"%s\"", fs->label);
        text_format(&text, " (%s)", format_size(partition->size).text);
    }
    return text.data;
}

void medium_json(json_object *parent, const char *key, const struct medium *medium)
{
    json_object *entry = json_set_object(parent, key);
    json_set_string(entry, "path", medium->path);
    json_set_string(entry, "model", *medium->drive.model ? medium->drive.model : NULL);
    json_set_string(entry, "serial", *medium->drive.serial ? medium->drive.serial : NULL);
    json_set_number(entry, "size", medium->size);
    json_set_number(entry, "sector_size", medium->sector_size);
}

static char *describe_target_content(const struct clone *clone)
{
    if (clone->image.is_packed)
        return xstrdup("an earlier file, which stays until the new one is whole");
    if (clone->facts.found_mark)
        return xformat("an interrupted %s", clone->facts.mark.is_update ? "update" : "clone");
    if (*clone->facts.target_content.type)
        return xformat("%s \"%s\", without a table", clone->facts.target_content.type,
                       clone->facts.target_content.label);
    return clone->facts.target_table.kind == TABLE_NONE ? xstrdup("nothing that can be recognised")
                                                        : table_describe(&clone->facts.target_table);
}

static void show_step(const struct clone *clone, size_t index, json_object *partitions)
{
    static const char *const ways[] = {"left as it is", "used blocks", "every sector", "file by file",
                                       "made anew"};
    const struct partition *to = &clone->plan.layout.table.items[index],
                           *from = plan_source_of(&clone->plan.input, &clone->plan.layout, to);
    const struct step *step = &clone->plan.layout.steps[index];
    bool is_branch = from && !mapping_to(&clone->plan.layout.mapping, to->number);
    bool shows_change = from && !is_branch && !clone->request.update;
    const char *type = to->extended ? "extended" : *to->fs.type ? to->fs.type : "unknown";
    AUTO(text_free) struct text line = {0};
    if (shows_change && !streq(from->fs.type, to->fs.type))
        text_format(&line, "%s -> ", from->fs.type);
    text_format(&line, "%s, %s", type, format_size(shows_change ? from->size : to->size).text);
    if (shows_change && !streq(format_size(from->size).text, format_size(to->size).text))
        text_format(&line, " -> %s", format_size(to->size).text);
    if (to->luks.is_open)
        text_format(&line, ", encrypted with %s", to->luks.cipher);
    if (!to->extended)
        text_format(&line, ": %s", ways[step->method]);
    if (step->bytes && !step->reuse)
        text_format(&line, ", %s", format_size(step->bytes).text);
    if (from && facts_of(&clone->plan.input, from->number)->live && step->bytes)
        text_add_string(&line, ", while in use");
    if (step->reason)
        text_format(&line, " (%s)", step->reason);
    if (shows_change && !streq(from->fs.label, to->fs.label))
        text_format(&line, "; labelled \"%s\"", to->fs.label);
    if (from && !is_branch && from->number != to->number)
        text_format(&line, "; from partition %u", from->number);
    AUTO_FREE char *lead = xformat("  %2u  ", to->number);
    say_folded(lead, "%s", line.data);

    json_object *entry = json_set_object(partitions, NULL);
    json_set_number(entry, "number", to->number);
    json_set_number(entry, "source_number", from ? from->number : 0);
    json_set_string(entry, "type", type);
    json_set_string(entry, "method", copy_method_name(step->method));
    json_set_string(entry, "reason", step->reason);
    json_set_number(entry, "start", to->start);
    json_set_number(entry, "size", to->size);
    json_set_number(entry, "bytes", step->bytes);
    json_set_string(entry, "partuuid", to->partuuid);
    json_set_string(entry, "uuid", *to->fs.uuid ? to->fs.uuid : NULL);
    json_set_string(entry, "label", *to->fs.label ? to->fs.label : NULL);
    json_set_string(entry, "luks_uuid", *to->luks.uuid ? to->luks.uuid : NULL);
    json_set_string(entry, "cipher", to->luks.is_open ? to->luks.cipher : NULL);
    json_set_string(entry, "unlock", unlock_name(to->luks.unlock));
}

static void show_scratch(const struct clone *clone, json_object *plan)
{
    const struct medium *source = clone->damaged_source.path ? &clone->damaged_source : &clone->source;
    json_set_string(plan, "scratch", NULL);
    if (!source->is_scratch_copy && !clone_needs_scratch(clone))
        return;
    json_object *scratch = json_set_object(plan, "scratch");
    json_set_string(scratch, "directory", scratch_copy_directory());
    json_set_number(scratch, "bytes", source->scratch_size);
    say_folded("Unpack: ", "%s in %s, until the copy is done, since this image cannot be read %s",
               format_size(source->scratch_size).text, scratch_copy_directory(),
               source->is_scratch_copy ? "where it lies" : "file by file where it lies");
}

void clone_show_plan(const struct clone *clone, json_object *result)
{
    const struct table *table = &clone->plan.layout.table;
    AUTO_FREE char *source = medium_describe(&clone->source);
    AUTO_FREE char *target = medium_describe(&clone->target);
    AUTO_FREE char *found = describe_target_content(clone);
    AUTO_FREE char *content = damage_describe(&clone->target, &clone->facts.target_table, found);
    medium_json(result, "source", &clone->source);
    medium_json(result, "target", &clone->target);
    say_folded("From:   ", "%s%s", source, clone->facts.source_is_running ? ", running" : "");
    say_folded("To:     ", "%s", target);
    if (clone->target.fd >= 0)
        say_folded("Holds:  ", "%s", content);

    json_object *plan = json_set_object(result, "plan");
    show_scratch(clone, plan);
    json_set_string(plan, "table", table_kind_name(table->kind));
    json_set_string(plan, "disk_id", table->id);
    json_set_number(plan, "bytes", clone->plan.layout.bytes);
    json_set_real(plan, "expected_seconds", clone_expected_seconds(clone));
    json_object *partitions = json_set_array(plan, "partitions"), *edits = json_set_array(plan, "edits");
    say("Partitions (%s%s, %s):",
        table->kind == plan_loader_table(&clone->plan.input)->kind || clone->request.update ||
                table->is_shared
            ? ""
            : "MBR converted to ",
        table->kind == TABLE_GPT ? "GPT" : "MBR",
        clone->request.update                ? "the target keeps its IDs"
        : table->is_shared                   ? "added to the drive's"
        : clone->plan.input.options.keep_ids ? "the source's IDs"
                                             : "new IDs");
    for (size_t i = 0; i < table->count; i++)
        show_step(clone, i, partitions);
    layout_show_plan(clone, plan);
    if (clone->target.fence.is_up)
        share_show_plan(clone, plan);
    json_set_real(plan, "expected_wait_seconds", clone_expected_wait(clone));
    if (clone_expected_wait(clone) > 0)
        say("Writers to the source will wait for up to about %s.",
            format_duration(clone_expected_wait(clone)).text);
    if (clone->plan.edits.count)
        say("Edits on the copy:");
    FOR_EACH (edit, &clone->plan.edits) {
        unsigned number = mapping_target(&clone->plan.layout.mapping, edit->partition);
        AUTO_FREE char *lead = xformat("  %2u  ", number);
        say_folded(lead, "%s: %s", edit->path, edit->description);
        json_object *entry = json_set_object(edits, NULL);
        json_set_number(entry, "partition", number);
        json_set_string(entry, "path", edit->path);
        json_set_string(entry, "change", edit->description);
    }
}

static void show_verdict(const struct clone *clone)
{
    enum verdict verdict = notes_verdict(clone->notes, NULL);
    if (verdict == VERDICT_SHOULD_BOOT) {
        say_folded("", "The copy should boot: its boot files and fstab all point to it.");
        return;
    }
    say("%s",
        verdict == VERDICT_UNCHECKED ? "Whether the copy boots is unchecked:" : "The copy will not boot:");
    FOR_EACH (note, clone->notes)
        if (note_verdict(note) == verdict)
            say_folded("  ", "%s", note->text);
}

void clone_show_outcome(const struct clone *clone)
{
    const struct clone_outcome *outcome = &clone->outcome;
    say_folded("", "\n%s %s to %s in %s: %s read, %s written and read back.",
               clone->request.update ? "Updated from" : "Copied", clone->source.path, clone->target.path,
               format_duration(outcome->seconds).text, format_size(outcome->totals.bytes_read).text,
               format_size(outcome->totals.bytes_written).text);
    for (size_t i = 0; i < clone->plan.layout.table.count; i++) {
        unsigned number = clone->plan.layout.table.items[i].number;
        unsigned from = mapping_source(&clone->plan.layout.mapping, number);
        if (outcome->instants[i] && from && facts_of(&clone->plan.input, from)->live &&
            outcome->consistency != CONSISTENCY_NONE)
            say("Partition %u is a snapshot of %s.", number,
                format_instant(outcome->instants[i] / 1000000000).text);
    }
    if (outcome->consistency == CONSISTENCY_SNAPSHOT || outcome->consistency == CONSISTENCY_FILES)
        say_folded("", "Writers were held for %.0f ms. Later writes %s.", outcome->freeze_seconds * 1000,
                   clone->request.will_catch_up ? "follow with the catch-up" : "stay on the source");
    show_verdict(clone);
    trouble_watch_report(&clone->watch, clone->notes);
    for (size_t i = 0; i < outcome->damaged_files.count && i < DAMAGED_FILES_SHOWN && !output_mode.json; i++)
        tell("Damaged: ", "%s", outcome->damaged_files.items[i]);
    if (outcome->damaged_files.count > DAMAGED_FILES_SHOWN && !output_mode.json)
        tell("Damaged: ", "%zu more; --json lists them all",
             outcome->damaged_files.count - DAMAGED_FILES_SHOWN);
}

int clone_conclude(struct invocation *call, const struct clone *clone, int status)
{
    static const char *const consistencies[] = {"offline", "snapshot", "files", "none"};
    const struct clone_outcome *outcome = &clone->outcome;
    json_object *result = call->result;
    if (status < 0)
        trouble_watch_report(&clone->watch, clone->notes);
    json_set_string(result, "consistency", outcome->verified ? consistencies[outcome->consistency] : "none");
    json_set_real(result, "freeze_ms", outcome->freeze_seconds * 1000);
    json_set_number(result, "bytes_read", outcome->totals.bytes_read);
    json_set_number(result, "bytes_written", outcome->totals.bytes_written);
    json_set_bool(result, "verified", outcome->verified);
    AUTO(strings_free) struct strings reasons = {0};
    json_set_string(result, "verdict",
                    outcome->verified ? verdict_name(notes_verdict(clone->notes, &reasons)) : NULL);
    json_set_strings(result, "verdict_reasons", &reasons);
    json_set_string(result, "snapshot_time",
                    outcome->verified ? format_instant(outcome->instant / 1000000000).text : NULL);
    json_set_real(result, "seconds", outcome->seconds);
    json_set_number(result, "unreadable_bytes", outcome->unreadable_bytes);
    json_set_strings(result, "damaged_files", &outcome->damaged_files);

    if (clone->outcome.stage == STAGE_UNTOUCHED)
        call->state = "The target was not written to.";
    else if (clone->image.is_made_aside)
        call->state = "No image was made. The source, and any earlier file of that name, are unchanged.";
    else if (clone->outcome.stage == STAGE_COMPLETE)
        call->state = call->state ? call->state : "The copy is complete, and the source is unchanged.";
    else if (clone->outcome.stage == STAGE_REHEARSING)
        call->state = "The source is unchanged, and the target still holds its earlier copy, whole.";
    else if (clone->target.fence.is_up)
        call->state =
            clone->outcome.stage == STAGE_COMMITTING
                ? "The source and the kept partitions are unchanged. The copy's root shows no filesystem "
                  "until the same command, or 'bootshift clone --update TARGET', has finished the update."
                : "The source, the boot order and the kept partitions are unchanged. Run the same "
                  "command again.";
    else if (clone->outcome.stage == STAGE_COMMITTING)
        call->state =
            "The source is unchanged. The target shows no partition table until the update is finished: "
            "by the same command, or without the source by 'bootshift clone --update TARGET'.";
    else if (clone->request.update)
        call->state = "The source is unchanged. The target shows no partition table until the same command "
                      "has finished the update.";
    else
        call->state = status == ERROR_FAULT || !outcome->totals.bytes_written ? LEFT_BLANK
                                                                              : LEFT_BLANK
                          " Add --resume to keep what was copied.";
    return status;
}
