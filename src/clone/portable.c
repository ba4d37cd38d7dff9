/* Refusing, before the first write, a filesystem whose copy could not be made or edited on this machine. */
#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/mount.h"
#include "clone/steps.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <uuid/uuid.h>

#define SAMPLE_SIZE (256 * MIB) /* sparse */

struct sample {
    const struct clone *clone;
    const struct partition *model; /* its start is 0 for a new one with the usual features */
    const char *path;
};

/* Returns 1 if a new, empty filesystem with the same features cannot be mounted for writing. */
static int is_sample_unwritable(const struct sample *sample)
{
    AUTO(medium_close) struct medium source = MEDIUM_CLOSED;
    AUTO(medium_close) struct medium image = MEDIUM_CLOSED;
    AUTO(private_mount_release) struct private_mount mount = PRIVATE_MOUNT_CLOSED;
    struct partition partition = {.size = SAMPLE_SIZE, .fs = sample->model->fs};
    struct statvfs state;
    uuid_t own;
    uuid_generate(own);
    uuid_unparse(own, partition.fs.uuid);
    AUTO_CLOSE int fd = open(sample->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, SAMPLE_SIZE) < 0)
        return 0;
    TRY(medium_open_node(sample->clone->source.path, &source));
    TRY(medium_open_node(sample->path, &image));
    TRY(filesystem_find(partition.fs.type)
            ->make(&(struct fs_make){sample->model->start ? region_of(&source, sample->model)
                                                          : (struct region){0},
                                     region_of(&image, &partition), &partition.fs, &(struct fs_facts){0}}));
    return private_mount_open(&image, &partition, true, NULL, &mount) < 0 ||
           (statvfs(mount.path, &state) == 0 && state.f_flag & ST_RDONLY);
}

/* In a process of its own, since its writes are to no disk, and must not count as the job's. */
static void try_sample(int channel, const void *context)
{
    bool is_unwritable = is_sample_unwritable(context) == 1;
    unlink(((const struct sample *)context)->path);
    send(channel, &is_unwritable, sizeof(is_unwritable), MSG_NOSIGNAL);
}

/* Returns as is_sample_unwritable() does, and 0 where no sample can be made. */
static int ask_kernel(const struct clone *clone, const struct partition *from)
{
    AUTO(helper_release) struct helper helper = {0};
    AUTO_FREE char *directory = NULL;
    bool is_unwritable = false;
    TRY(scratch_directory(&directory));
    AUTO_FREE char *path = xformat("%s/sample", directory);
    TRY(helper_start("sample-mount", try_sample, &(struct sample){clone, from, path}, &helper));
    return recv(helper.channel, &is_unwritable, sizeof(is_unwritable), 0) > 0 ? is_unwritable
                                                                              : interrupt_check();
}

static int inspect_files(struct clone *clone, const struct partition *to, struct fs_facts *facts)
{
    struct partition_copy copy = clone_describe_copy(clone, to);
    struct files_inspection found;
    TRY(copy_files_check_kernel());
    /* Not for the depth alone: an update that fails leaves the old copy, and a dying card needs sparing. */
    if (!facts->may_hold_unportable && (copy.reuse || copy.rescue))
        return 0;
    TRY(copy_files_inspect_partition(copy.source, copy.from, copy.excludes, &found));
    /* zlib leaves no trace in the superblock, and the others leave theirs for ever. */
    facts->compression = !found.is_compressed ? NULL : facts->compression ? facts->compression : "compress";
    return 0;
}

static int check_new_filesystem(const struct clone *clone)
{
    struct partition wanted = {0};
    COPY_STRING(wanted.fs.type, clone->plan.input.options.fs);
    if (!*wanted.fs.type || !TRY(ask_kernel(clone, &wanted)))
        return 0;
    return with_remedy(refuse("the kernel that runs here cannot mount a new %s for writing", wanted.fs.type),
                       "After a kernel upgrade, reboot first. Otherwise install a kernel that has %s.",
                       wanted.fs.type);
}

int clone_check_files(struct clone *clone)
{
    TRY(check_new_filesystem(clone));
    for (size_t i = 0; i < clone->plan.layout.table.count && !clone->plan.layout.exact; i++) {
        const struct partition *to = &clone->plan.layout.table.items[i];
        const struct partition *from = plan_source_of(&clone->plan.input, &clone->plan.layout, to);
        if (clone->plan.layout.steps[i].method == METHOD_NONE ||
            !mapping_to(&clone->plan.layout.mapping, to->number))
            continue;
        struct partition_facts *facts = &clone->plan.input.facts[from - clone->facts.source_table.items];
        if (facts->fs.is_unwritable ||
            (facts->fs.may_be_unwritable && !facts->live && TRY(ask_kernel(clone, from))))
            return with_remedy(
                refuse("partition %u has a feature with which this kernel cannot mount it for writing, so "
                       "the copy could not be edited",
                       from->number),
                "dmesg may name it. Use a kernel that has it, or copy with --raw --keep-ids --no-grow.");
        const struct filesystem *filesystem = filesystem_find(from->fs.type);
        struct region region = region_of(&clone->source, from);
        if (filesystem && filesystem->check_tools)
            TRY(with_context(filesystem->check_tools(&region), "partition %u", from->number));
        if (filesystem && filesystem->holds_tree && clone->plan.layout.steps[i].method == METHOD_FILES)
            TRY(inspect_files(clone, to, &facts->fs));
    }
    return 0;
}
