/*
 * level follow|stop SOURCE
 * level stamp TARGET
 * level clone SOURCE TARGET: the copy that a migration makes when a catch-up is to follow
 * level measure|run SOURCE TARGET [--aside DIRECTORY] [--spare PATH] [--ignore PATH]...
 * Acts on every partition, and prints the outcome a fact a line.
 */
#include "bootshift/clone/level.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/clone/clone.h"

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

static int stamp(const struct disk *disk)
{
    AUTO(volumes_release) struct volumes *files = volumes_open(&disk->medium, &disk->table, true);
    TRY(level_stamp(&disk->medium, &disk->table, files));
    return volumes_close(&files);
}

static int level_disks(const char *verb, const struct disk *source, const struct disk *target, char **options)
{
    AUTO(notes_free) struct notes notes = {0};
    AUTO(level_free)
    struct level level = {&source->medium, &target->medium, &source->table, &target->table, .notes = &notes};
    FOR_EACH (from, &source->table) {
        struct level_partition *partition = level_add(&level, from->number);
        for (char **option = options; option[0] && option[1]; option += 2)
            if (streq(*option, "--aside"))
                level.aside = option[1];
            else
                strings_add(streq(*option, "--spare") ? &partition->spared : &partition->ignored, option[1]);
    }
    uint64_t due = 0;
    TRY(streq(verb, "measure") ? level_measure(&level, &due) : level_run(&level));
    printf("due %" PRIu64 "\nread %" PRIu64 "\nwritten %" PRIu64 "\nheld-ms %.0f\n", due,
           level.totals.bytes_read, level.totals.bytes_written, level.freeze_seconds * 1000);
    FOR_EACH (partition, &level.partitions) {
        if (partition->followed)
            printf("followed %u\n", partition->number);
        FOR_EACH (path, &partition->changed_on_target)
            printf("changed %u:%s\n", partition->number, *path);
    }
    return 0;
}

static int clone_for_levelling(const char *source, const char *target)
{
    AUTO(notes_free) struct notes notes = {0};
    AUTO(clone_free) struct clone *clone = clone_new(&notes);
    clone->request = (struct clone_request){source, target, .will_level = true, .tolerate_outrun = true};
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
        return bad_usage("see tests/drivers/level.c");
    interrupt_defer();
    if (streq(argv[1], "clone") && argc == 4)
        return clone_for_levelling(argv[2], argv[3]);
    TRY(open_disk(argv[2], &first));
    if (streq(argv[1], "follow"))
        return follow_run(&(struct follow){&first.medium, &first.table, say_ready, NULL});
    if (streq(argv[1], "stop"))
        return TRY(follow_stop(&first.medium)) ? 0 : fail("it has no follower");
    if (argc == 3)
        return stamp(&first);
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
