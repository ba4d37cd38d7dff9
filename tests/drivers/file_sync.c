/*
 * file_sync follow|stop SOURCE
 * file_sync clone SOURCE TARGET: the copy that a migration makes when a catch-up is to follow
 * file_sync measure|run SOURCE TARGET [--aside DIRECTORY] [--spare PATH] [--stage NUMBER]...
 * Acts on every partition, and prints the outcome a fact a line.
 */
#include "bootshift/sync/file_sync.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/clone/clone.h"
#include "bootshift/sync/compare.h"
#include "bootshift/sync/set_aside.h"

#include <inttypes.h>
#include <stdio.h>

struct disk {
    struct medium medium;
    struct table table;
};

static int open_disk(const char *name, struct disk *out)
{
    TRY(medium_open(name, &out->medium));
    return table_read(&out->medium, &out->table);
}

static int say_ready(void *context)
{
    (void)context;
    puts("ready");
    return fflush(stdout) == 0 ? 0 : fail_errno("cannot write");
}

static void take_place(void *places, const struct sole_file *file)
{
    places_add(places, file->partition, file->path);
}

/* As a catch-up does, with what the migration's record would tell it. */
static int set_changes_aside(const struct file_sync *file_sync, const struct lineage *lineage,
                             const struct mapping *mapping, const char *aside, const struct open_disk *source)
{
    AUTO(volumes_release)
    struct volumes *files = volumes_open(file_sync->target, file_sync->target_table, true);
    AUTO(sole_files_free) struct sole_files unused = {0};
    AUTO(strings_free) struct strings exempt = {0};
    AUTO(strings_free) struct strings places = {0};
    struct origin origin;
    struct volume *volume;
    FOR_EACH (partition, &file_sync->partitions)
        FOR_EACH (path, &partition->spared)
            places_add(&exempt, partition->to->number, *path);
    TRY(volumes_get(files, 2, &volume));
    TRY(origin_read(volume_directory(volume), &origin));
    TRY(compare_disks(&(struct disk_comparison){{file_sync->target, file_sync->target_table, files},
                                                *source,
                                                mapping,
                                                lineage,
                                                .exempt = &exempt,
                                                .seeks_changes_only = true,
                                                .is_half_copied = origin.unfinished,
                                                .take = take_place,
                                                .context = &places},
                      &unused));
    strings_sort(&places);
    FOR_EACH (place, &places) {
        printf("changed %c:%s\n", **place, *place + 2);
        TRY(volumes_get(files, (unsigned)(**place - '0'), &volume));
        if (aside)
            TRY(set_aside(volume, aside, *place + 2));
    }
    return volumes_close(&files);
}

static int level_disks(const char *verb, const struct disk *source, const struct disk *target, char **options)
{
    AUTO(file_sync_free)
    struct file_sync file_sync = {.source = &source->medium,
                                  .target = &target->medium,
                                  .source_table = &source->table,
                                  .target_table = &target->table};
    AUTO(volumes_release) struct volumes *files = volumes_open(&source->medium, &source->table, false);
    AUTO(file_sync_ending_free) struct file_sync_ending ending = {0};
    AUTO(lineage_free) struct lineage lineage = {0};
    AUTO(mapping_free) struct mapping mapping = {0};
    const struct open_disk from = {&source->medium, &source->table, files};
    const char *aside = NULL;
    FOR_EACH (each, &source->table) {
        struct file_sync_partition *partition =
            file_sync_add(&file_sync, each, table_find(&target->table, each->number));
        mapping_add(&mapping, partition->from, partition->to);
        for (char **option = options; option[0] && option[1]; option += 2) {
            aside = streq(*option, "--aside") ? option[1] : aside;
            if (streq(*option, "--stage"))
                file_sync.stage = (unsigned)(*option[1] - '0');
            else
                strings_add(&partition->spared, option[1]);
        }
    }
    uint64_t due = 0;
    TRY(lineage_read(&from, &lineage));
    if (!streq(verb, "run")) {
        TRY(file_sync_measure(&file_sync, &due));
    } else {
        TRY(set_changes_aside(&file_sync, &lineage, &mapping, aside, &from));
        TRY(volumes_close(&files));
        TRY(file_sync_run(&file_sync));
        lineage_descend(&(struct descent){.source = &lineage, .mapping = &mapping}, target->table.id,
                        &ending.lineage);
        TRY(file_sync_commit(&file_sync, &ending));
    }
    printf("due %" PRIu64 "\nread %" PRIu64 "\nwritten %" PRIu64 "\nheld-ms %.0f\n", due,
           file_sync.totals.bytes_read, file_sync.totals.bytes_written, file_sync.freeze_seconds * 1000);
    FOR_EACH (partition, &file_sync.partitions)
        if (partition->followed)
            printf("followed %u\n", partition->from->number);
    return 0;
}

static int clone_for_levelling(const char *source, const char *target)
{
    AUTO(notes_free) struct notes notes = {0};
    AUTO(clone_free) struct clone *clone = clone_new(&notes);
    clone->request = (struct clone_request){source, target, .will_catch_up = true, .tolerate_outrun = true};
    TRY(clone_prepare(clone, false));
    TRY(clone_prepare_edits(clone));
    TRY(clone_claim(clone));
    TRY(clone_blank(clone));
    TRY(clone_copy(clone));
    TRY(clone_finish(clone));
    printf("held-ms %.0f\n", clone->outcome.freeze_seconds * 1000);
    return 0;
}

static int carry_out(int argc, char **argv)
{
    static struct disk first, second;
    if (argc < 3)
        return bad_usage("see tests/drivers/file_sync.c");
    interrupt_defer();
    if (streq(argv[1], "clone") && argc == 4)
        return clone_for_levelling(argv[2], argv[3]);
    TRY(open_disk(argv[2], &first));
    if (streq(argv[1], "follow"))
        return follow_run(&(struct follow){&first.medium, &first.table, say_ready, NULL});
    if (streq(argv[1], "stop"))
        return TRY(follow_stop(&first.medium)) ? 0 : fail("it has no follower");
    if (argc == 3)
        return bad_usage("see tests/drivers/file_sync.c");
    TRY(open_disk(argv[3], &second));
    return level_disks(argv[1], &first, &second, argv + 4);
}

int main(int argc, char **argv)
{
    int status = carry_out(argc, argv);
    if (status < 0)
        fprintf(stderr, "level: %s\n", error_last()->cause);
    return status < 0 ? exit_status_of(status) : 0;
}
