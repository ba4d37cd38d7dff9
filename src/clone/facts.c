/* Everything that the planner needs to know of the source. Reads only. */
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/clone/clone.h"
#include "bootshift/copy/tracker.h"
#include "bootshift/fs/tree.h"
#include "bootshift/probe/ram_mounts.h"
#include "bootshift/probe/writers.h"
#include "bootshift/system/shape.h"
#include "clone/steps.h"

#include <string.h>
#include <sys/statvfs.h>

/* With --rescue, what cannot be read is a warning. */
static int tolerate(const struct clone *clone, int status, const char *consequence)
{
    if (status >= 0 || !clone->request.rescue)
        return status;
    note_add(clone->notes, NOTE_WARNING, "source-damaged", "%s; %s.", error_last()->cause, consequence);
    return 1;
}

static int directory_of(const struct clone *clone, const struct partition *partition, const char **directory)
{
    struct volume *volume = NULL;
    TRY(volumes_get(clone->source_files, partition->number, &volume));
    *directory = volume_directory(volume);
    return 0;
}

/* The kernel's figures include what it has not written out yet. */
static int measure_mounted(const struct clone *clone, const struct partition *partition,
                           struct fs_facts *facts)
{
    const char *directory;
    struct statvfs usage;
    TRY(directory_of(clone, partition, &directory));
    if (statvfs(directory, &usage) < 0)
        return fail_errno("cannot measure the filesystem");
    facts->data = (usage.f_blocks - usage.f_bfree) * usage.f_frsize;
    const struct filesystem *filesystem = filesystem_kind(partition->fs.type);
    facts->file_count = filesystem->counts_files ? usage.f_files - usage.f_ffree : 0;
    return filesystem->measure ? filesystem->measure(directory, facts) : 0;
}

static int survey_filesystem(const struct clone *clone, const struct partition *partition,
                             const struct source_access *access, struct fs_facts *facts)
{
    const struct filesystem *filesystem = filesystem_find(partition->fs.type);
    const struct plan_options *options = &clone->request.options;
    struct fs_reader reader = region_reader(&access->region);
    bool live = access->mount && access->mount->writable;
    *facts = (struct fs_facts){.size = partition_content_size(partition)};
    if (filesystem->survey)
        TRY(filesystem->survey(&reader, live, facts));
    if (options->raw || !filesystem->holds_tree)
        return 0;
    if (filesystem->describe)
        TRY(filesystem->describe(&reader, facts));
    if (!filesystem->survey)
        facts->size = partition_content_size(partition);
    if (filesystem->needs_replay && !access->mount)
        facts->unclean = TRY(filesystem->needs_replay(&access->region));
    /* Such a kind is whole without its log, and a dying card may no longer take the writes of a replay. */
    if (facts->unclean && filesystem->never_overwrites && clone->request.rescue) {
        note_add(clone->notes, NOTE_WARNING, "source-damaged",
                 "Partition %u was not cleanly unmounted; the copy lacks its last writes.",
                 partition->number);
        facts->unclean = false;
    }
    return live || !filesystem->survey ? measure_mounted(clone, partition, facts) : 0;
}

static void note_what_is_in_memory(const struct clone *clone, const struct user *root)
{
    AUTO(strings_free) struct strings in_memory = {0};
    ram_mounts_below(root->mount_point, &in_memory);
    FOR_EACH (path, &in_memory)
        note_add(clone->notes, NOTE_INFO, "in-memory",
                 "%s is in memory: the copy gets the files beneath it, not those in it now.", *path);
}

void clone_note_running_services(const struct clone *clone)
{
    AUTO(strings_free) struct strings running = {0};
    AUTO(text_free) struct text flags = {0};
    if (!clone->facts.copies_live_root || clone->request.will_catch_up)
        return;
    writers_list_services(&running);
    FOR_EACH (unit, &running) {
        AUTO_FREE char *short_name = xstrndup(*unit, strlen(*unit) - strlen(".service"));
        if (!strings_contain(&clone->request.stop_units, *unit) &&
            !strings_contain(&clone->request.stop_units, short_name))
            text_format(&flags, " --stop %s", *unit);
    }
    if (flags.size)
        note_set_remedy(note_add(clone->notes, NOTE_WARNING, "running-services",
                                 "Databases or containers are running. What they write after the snapshot "
                                 "stays on the source."),
                        "To lose nothing, add%s", flags.data);
}

static int is_held(const struct clone *clone, const struct partition *partition)
{
    AUTO(users_free) struct users users = {0};
    struct place place = clone->source.place;
    place.offset += partition->start;
    TRY(users_of(&place, partition->size, &users));
    FOR_EACH (user, &users)
        if (*user->holder && user->place.offset == place.offset)
            return 1;
    return 0;
}

static int gather_partition(struct clone *clone, const struct partition *partition,
                            struct partition_facts *facts)
{
    AUTO(source_access_close) struct source_access access = {0};
    const struct filesystem *filesystem = filesystem_find(partition->fs.type);
    facts->is_held = !filesystem && TRY(is_held(clone, partition));
    /* No loader is ever in use, so it needs no signature to pass for data. */
    facts->may_be_skipped |= facts->is_held && !chain_needs_partition(&clone->facts.chain, partition->number);
    if (facts->is_held)
        return 0;
    facts->meets_its_twin =
        filesystem_is_pooled(partition->fs.type) && clone_would_attach_twin(clone, partition);
    TRY(source_access_open(&clone->source, partition, &access));
    facts->live = access.mount && access.mount->writable;
    facts->traceable = facts->live && (clone->request.rescue || tracker_available(access.mount));
    if (clone->facts.chain.has_system || clone->facts.chain.is_appliance) {
        facts->label_in_use = chain_uses_label(&clone->facts.chain, partition->number);
        facts->uuid_in_use = chain_uses_uuid(&clone->facts.chain, partition->number);
        if (!filesystem && !chain_depends_on_fs_id(&clone->facts.chain, partition->number))
            facts->label_in_use = facts->uuid_in_use = false;
        facts->name_in_use = chain_uses_partition_name(&clone->facts.chain, partition->number);
    }
    if (facts->live && partition->number == clone->facts.chain.root) {
        clone->facts.copies_live_root = true;
        note_what_is_in_memory(clone, access.mount);
    }
    if (!filesystem)
        return 0;
    TRY(filesystem_require_programs(filesystem));
    int status = with_context(survey_filesystem(clone, partition, &access, &facts->fs), "partition %u of %s",
                              partition->number, clone->source.path);
    if (TRY(tolerate(clone, status, "it is copied whole")))
        facts->fs = (struct fs_facts){.size = partition_content_size(partition),
                                      .largest_size = partition_content_size(partition),
                                      .unit = clone->target.sector_size,
                                      .unclean = true};
    return 0;
}

/* Before the first mount, which would fail without a cause. */
static int check_size(const struct clone *clone, const struct partition *partition)
{
    const struct filesystem *filesystem = filesystem_find(partition->fs.type);
    struct region region = region_of(&clone->source, partition);
    struct fs_reader reader = region_reader(&region);
    struct fs_facts facts = {0};
    if (!filesystem || !filesystem->describe || clone->request.options.raw || clone->request.rescue)
        return 0;
    TRY(filesystem->describe(&reader, &facts));
    if (facts.size <= region.size)
        return 0;
    return with_remedy(refuse("partition %u of %s: its filesystem is larger than the partition, by %s",
                              partition->number, clone->source.path,
                              format_size(facts.size - region.size).text),
                       "Make the partition as large as it was, and check the filesystem.");
}

int clone_survey_source(struct clone *clone)
{
    const struct plan_options *options = &clone->request.options;
    FOR_EACH (partition, &clone->facts.source_table)
        if (!options->skips[partition->number])
            TRY(check_size(clone, partition));
    clone->source_files = volumes_open(&clone->source, &clone->facts.source_table, false);
    /* An exact copy is dd: it takes whatever the disk holds, and needs to know root only to grow it. */
    bool exact = options->raw && options->keep_ids;
    int status = exact && options->no_grow ? 0 : clone_survey_boot_chain(clone);
    if ((exact && status < 0) ||
        TRY(tolerate(clone, status, "the boot files are read from the copy instead"))) {
        chain_free(&clone->facts.chain);
        clone->facts.chain = (struct boot_chain){0};
    }
    clone->plan.input.root = clone->facts.chain.root;
    clone->plan.input.boot = clone->facts.chain.boot;
    clone->plan.input.data = clone->facts.chain.data;
    return 0;
}

int clone_gather_facts(struct clone *clone)
{
    FOR_EACH (partition, &clone->facts.source_table)
        if (!partition->extended && !facts_of(&clone->plan.input, partition->number)->is_skipped)
            TRY(gather_partition(clone, partition,
                                 &clone->plan.input.facts[partition - clone->facts.source_table.items]));
    TRY(clone_find_card(clone));
    TRY(tolerate(clone, clone_find_board_keys(clone), "a board's keys there may be lost"));
    TRY(clone_apply_excludes(clone));
    TRY(tolerate(clone, clone_find_loader_sectors(clone), "a boot loader there may be damaged"));
    return 0;
}
