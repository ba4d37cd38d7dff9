/* A clone up to the question: both disks are opened, everything is checked, and nothing is written. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/guards.h"
#include "bootshift/base/units.h"
#include "bootshift/clone/clone.h"
#include "bootshift/disk/claim.h"
#include "bootshift/disk/loop.h"
#include "bootshift/disk/packed.h"
#include "bootshift/disk/share.h"
#include "clone/steps.h"

#define FINISHING_SECONDS 3
#define CHECKED_A_SECOND 5e11       /* bytes of an ext filesystem, however empty */
#define SECONDS_A_FROZEN_FILE 20e-6 /* a guess for a small board, at five times what a PC takes */

static int read_source_table(struct clone *clone)
{
    const char *path = clone->source.path;
    struct table *table = &clone->facts.source_table;
    if (TRY(clone_parse_source_table(clone, table))) {
        note_set_remedy(note_add(clone->notes, NOTE_WARNING, "source-unfinished",
                                 "An update of %s was cut short: its files are a mixture of old and new.",
                                 path),
                        "If it still takes writes, first try 'bootshift clone --update %s'.", path);
        return 0;
    }
    if (!table->count)
        TRY(packed_refuse_misnamed(&clone->source));
    if (!table->count)
        return with_remedy(refuse("%s has no %s", path,
                                  table->kind == TABLE_NONE ? "MBR or GPT partition table" : "partitions"),
                           "Name a whole disk or an image of one: plain, .gz, .xz or .zst.");
    AUTO(notes_free) struct notes findings = {0};
    table_check_geometry(table, &findings);
    if (findings.count)
        return with_remedy(refuse("%s: %s", path, findings.items[0].text),
                           "If it is an image that only lacks its free space, 'bootshift clone' copies it.");
    if (table_check(&clone->source, table, &findings) < 0 && !clone->request.rescue)
        return ERROR_FAILED;
    const struct note *damage = notes_first(&findings, NOTE_FAULT);
    clone->plan.input.source_table_sound = !damage;
    if (damage)
        note_add(clone->notes, NOTE_WARNING, damage->code, "%s; the copy gets a sound one.", damage->text);
    FOR_EACH (partition, table)
        if (!partition->extended &&
            partition_identify(&clone->source, partition, !clone->request.options.raw) < 0 &&
            !clone->request.rescue)
            return with_remedy(ERROR_FAILED, RESCUE_REMEDY);
    if (!clone->request.options.raw || !clone->request.options.keep_ids)
        share_recognise(&clone->source, table);
    return 0;
}

static int open_disks(struct clone *clone, bool will_edit_source)
{
    const struct clone_request *request = &clone->request;
    struct medium *source = &clone->source;
    TRY(require_root("copy a disk"));
    TRY(loop_require());
    TRY(request->source ? image_open_source(clone, will_edit_source) : medium_open_root(source));
    TRY(claim_check_sysroot(source)); /* even a clone freezes it */
    clone->facts.source_is_running = !source->is_image && drive_holds_root(source->drive.name);
    TRY(image_open_target(clone));
    if (!will_edit_source)
        TRY(clone_pad_source(clone));
    if (!clone->damaged_source.path)
        TRY(clone_mend_source(clone));
    if (clone->damaged_source.path)
        source = &clone->damaged_source;
    TRY(read_source_table(clone));
    TRY(clone_unlock_source(clone));
    TRY(clone_check_target(clone));
    /* Two freezes of one filesystem would collide, so even a clone has a mounted source to itself. */
    AUTO(users_free) struct users users = {0};
    bool mounted = false;
    TRY(users_of(&source->place, source->size, &users));
    FOR_EACH (user, &users) {
        mounted |= user->writable;
        if (*user->holder && request->options.raw)
            return with_remedy(refuse("%s is in use by %s (LVM, LUKS or RAID), which cannot be frozen",
                                      user->node, user->holder),
                               "Copy the disk on another computer.");
    }
    return claim_share(source, will_edit_source || mounted);
}

static int make_plan(struct clone *clone)
{
    struct plan_input *input = &clone->plan.input;
    input->subvolume = clone->facts.chain.has_system ? chain_subvolume(&clone->facts.chain) : NULL;
    input->options.excludes = clone->request.excludes.count > 0;
    input->target_size = clone->image.is_made_aside ? clone->source.size : clone->target.size;
    if (clone->image.is_made_aside)
        clone->target.sector_size = input->options.raw ? clone->source.sector_size : 512;
    input->target_sector_size = clone->target.sector_size;
    if (clone->request.update) {
        input->earlier = &clone->facts.target_table;
        input->pairing = &clone->facts.pairing;
        input->options.keep_ids = streq(clone->facts.target_table.id, clone->facts.source_table.id);
        if (clone->request.options.keep_ids && !input->options.keep_ids)
            return with_remedy(refuse("%s has IDs of its own, which an update keeps", clone->target.path),
                               "Make a new copy, without --update.");
    }
    TRY(clone_measure_parts(clone));
    if (clone->request.update && !clone->target.fence.is_up)
        TRY(enlarge_plan(clone));
    input->seed = clone->facts.mark.seed;
    if (!clone->request.resume || !clone->facts.found_mark)
        TRY(random_fill(&input->seed, sizeof(input->seed)));
    TRY(plan_clone(input, &clone->plan.layout, clone->notes));
    if (clone->image.is_made_aside && clone->target.fd < 0)
        clone->target.size = clone->plan.layout.table.disk_size;
    TRY(clone_check_files(clone));
    TRY(image_check_room(clone));
    if (input->host)
        return beside_check_plan(clone);
    if (clone->request.update)
        TRY(update_plan(clone));
    return clone->image.is_outgrown || clone->target.fence.is_up ? 0 : clone_prepare_table_sectors(clone);
}

/* With that filesystem gone, both the source and the copy would stop in emergency mode. */
static int check_target_is_not_in_fstab(const struct clone *clone)
{
    if (!clone->facts.chain.has_system || clone->request.update)
        return 0;
    AUTO_FREE struct table *present = xalloc(sizeof(*present));
    *present = clone->facts.target_table;
    if (*clone->facts.target_content.type)
        present->items[present->count++] = (struct partition){.number = 1, .fs = clone->facts.target_content};
    AUTO_FREE char *mount = chain_find_needed_mount(&clone->facts.chain, present, clone->target.drive.name);
    if (!mount)
        return 0;
    return with_remedy(
        refuse("the system cannot boot without %s, which would be erased: %s", clone->target.path, mount),
        "Remove that line from /etc/fstab, or give it the option nofail.");
}

/* What has stayed on the card is mounted from there. */
static bool lacks_a_counterpart(const struct clone *clone)
{
    FOR_EACH (from, &clone->facts.source_table)
        if (!from->extended && !mapping_from(&clone->plan.layout.mapping, from->number) &&
            !facts_of(&clone->plan.input, from->number)->is_skipped &&
            !parts_read(&clone->plan.layout.parts, from->number))
            return clone->plan.layout.table.is_shared;
    return false;
}

/* The kernel must not see such a UUID twice, so that copy cannot be mounted, and has to be an exact one. */
static void choose_exact_copy(struct clone *clone)
{
    struct clone_request *request = &clone->request;
    FOR_EACH (partition, &clone->facts.source_table)
        if (filesystem_kind(partition->fs.type)->needs_unique_uuid && request->options.keep_ids &&
            !request->options.raw && !request->options.shrink && !request->update &&
            !request->excludes.count) {
            request->options.raw = request->options.is_raw_implied = true;
            note_add(clone->notes, NOTE_INFO, "exact-copy",
                     "With its own UUID, %s is copied sector by sector.", partition->fs.type);
        }
}

int clone_prepare(struct clone *clone, bool will_edit_source)
{
    TRY(services_check(&clone->request.stop_units));
    TRY(open_disks(clone, will_edit_source));
    clone->plan.input.source = &clone->facts.source_table;
    choose_exact_copy(clone);
    if (!will_edit_source)
        TRY(clone_replay_source(clone));
    clone->plan.input.options = clone->request.options;
    TRY(clone_judge_damage(clone, clone_survey_source(clone)));
    TRY(clone_relate(clone));
    TRY(clone_choose_layout(clone));
    TRY(clone_gather_facts(clone));
    if (clone->facts.source_table.kept_count)
        note_add(
            clone->notes, NOTE_INFO, "source-shared",
            "The system shares %s with other partitions. Only its own are copied, %s%s.", clone->source.path,
            clone->plan.input.card ? "with the boot loader and the kind of table of " : "and no boot loader",
            clone->plan.input.card ? clone->card.path : "");
    TRY(check_target_is_not_in_fstab(clone));
    TRY(clone_choose_encryption(clone));
    TRY(make_plan(clone));
    clone->plan.retarget = (struct retarget){
        .table = &clone->plan.layout.projected,
        .bus = clone->target.drive.bus,
        .allowed = clone->request.options.allowed,
        .has_own_record = clone->request.update,
        .mapping = &clone->plan.layout.mapping,
        .root = shape_find(&clone->plan.layout.mapping.to, "/"),
        .root_only = clone->request.update && lacks_a_counterpart(clone),
        .drive_name =
            clone->facts.source_is_running && !clone->target.is_image ? clone->target.drive.name : NULL};
    if (clone->plan.input.options.keep_ids)
        note_add(clone->notes, NOTE_WARNING, "keep-ids",
                 "The copy has the source's IDs. With both attached the board may boot either, or half of "
                 "each, and the copy's boot chain is not checked.");
    if (clone->request.rescue)
        note_add(clone->notes, NOTE_WARNING, "rescue",
                 "--rescue takes no snapshot, and writes zeros for what cannot be read.");
    return 0;
}

int clone_prepare_edits(struct clone *clone)
{
    clone_note_running_services(clone);
    if (!clone->facts.chain.details || clone->plan.layout.exact)
        return 0;
    TRY(clone_advise_keeping_ids(
        clone, chain_retarget(&clone->facts.chain, &clone->plan.retarget, &clone->plan.edits, clone->notes)));
    TRY(clone_personalise(clone, &clone->facts.chain, true, &clone->plan.edits));
    return clone_check_encryption(clone);
}

double clone_expected_seconds(const struct clone *clone)
{
    enum bus bus = clone->target.drive.bus;
    double writing = bus == BUS_SD ? 15e6 : bus == BUS_EMMC ? 35e6 : 150e6; /* with the read-back */
    double reading = clone->facts.source_bytes_per_second > 0 ? clone->facts.source_bytes_per_second : 10e6;
    double seconds =
        FINISHING_SECONDS + (double)clone->plan.layout.bytes / (reading < writing ? reading : writing);
    for (size_t i = 0; i < clone->plan.layout.table.count; i++) {
        const struct partition *to = &clone->plan.layout.table.items[i];
        if (clone->plan.layout.steps[i].method == METHOD_FILES)
            seconds += (double)clone->plan.layout.steps[i].bytes / reading / 4; /* files come more slowly */
        if (filesystem_kind(to->fs.type)->check_grows_with_size)
            seconds += (double)to->size / CHECKED_A_SECOND;
    }
    return seconds;
}

double clone_expected_wait(const struct clone *clone)
{
    double longest = 0;
    for (size_t i = 0; i < clone->plan.layout.table.count && !clone->request.rescue; i++) {
        const struct partition *to = &clone->plan.layout.table.items[i];
        const struct partition *from = plan_source_of(&clone->plan.input, &clone->plan.layout, to);
        const struct filesystem *filesystem = from ? filesystem_find(from->fs.type) : NULL;
        if (clone->plan.layout.steps[i].method == METHOD_NONE || !filesystem || !filesystem->holds_tree)
            continue;
        const struct partition_facts *facts = facts_of(&clone->plan.input, from->number);
        bool walks = clone->plan.layout.steps[i].method == METHOD_FILES &&
                     (!facts->traceable || !filesystem->changed_inodes);
        double seconds = 1 + (walks ? (double)facts->fs.file_count * SECONDS_A_FROZEN_FILE : 0);
        if (facts->live && seconds > longest)
            longest = seconds;
    }
    return longest;
}
