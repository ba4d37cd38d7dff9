#include "bootshift/fs/public_mount.h"

#include "bootshift/base/error.h"
#include "fs/volume.h"

#include <errno.h>
#include <fcntl.h>
#include <libmount/libmount.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

#define SAFE_FLAGS (MS_NOSUID | MS_NODEV | MS_NOATIME)

static void keep_options(const char *options, struct mountable *out)
{
    AUTO(strings_free) struct strings all = {0};
    AUTO(strings_free) struct strings kept = {0};
    const char *const *wanted = streq(out->type, "btrfs") ? ARGV("subvol=", "subvolid=")
                                : streq(out->type, "vfat")
                                    ? ARGV("uid=", "gid=", "umask=", "fmask=", "dmask=")
                                    : ARGV(NULL);
    strings_split(&all, options, ",");
    FOR_EACH (option, &all)
        for (const char *const *prefix = wanted; *prefix; prefix++)
            if (starts_with(*option, *prefix))
                strings_add(&kept, *option);
    AUTO_FREE char *joined = strings_join(&kept, ",");
    COPY_STRING(out->options, joined);
}

int volume_describe_mount(const struct volume *volume, const char *options, struct mountable *out)
{
    *out = (struct mountable){.type = "vfat"};
    if (volume->directory) {
        struct libmnt_table *mounts = mnt_new_table_from_file("/proc/self/mountinfo");
        struct libmnt_fs *own =
            mounts ? mnt_table_find_target(mounts, volume->mount.path, MNT_ITER_BACKWARD) : NULL;
        COPY_STRING(out->type, own ? mnt_fs_get_fstype(own) : "");
        mnt_unref_table(mounts);
        if (!*out->type)
            return fail("cannot find the mount of %s", volume->mount.node);
    }
    COPY_STRING(out->node, volume->directory ? volume->mount.node : volume->fat.loop.node);
    keep_options(options, out);
    return 0;
}

/* A mount is prepared here, so that it is read-only from the moment at which it appears. */
struct workbench {
    char *path;
};

static int workbench_make(struct workbench *bench)
{
    TRY(directory_make(RUNTIME_DIR, 0755));
    bench->path = xformat(RUNTIME_DIR "/mount.%ld", (long)getpid());
    return directory_make(bench->path, 0700);
}

static void workbench_clear(struct workbench *bench)
{
    if (bench->path) {
        umount2(bench->path, MNT_DETACH);
        rmdir(bench->path);
    }
    free(bench->path);
}

static int bind_onto(const char *from, int onto)
{
    AUTO_FREE char *target = xformat("/proc/self/fd/%d", onto);
    return mount(from, target, NULL, MS_BIND, NULL) < 0 ? fail_errno("cannot make the mount") : 0;
}

static int publish(const struct workbench *bench, int onto)
{
    if (mount(NULL, bench->path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | SAFE_FLAGS, NULL) < 0)
        return fail_errno("cannot make the mount read-only");
    return bind_onto(bench->path, onto);
}

static int mount_memory(const struct workbench *bench, const char *options)
{
    return mount("bootshift", bench->path, "tmpfs", SAFE_FLAGS, options) < 0
               ? fail_errno("cannot make a filesystem in memory")
               : 0;
}

/* For a kernel without vfat. */
static int copy_fat_to_memory(const struct mountable *volume, const struct workbench *bench)
{
    AUTO(strings_free) struct strings entries = {0};
    struct loop fat = LOOP_CLOSED;
    COPY_STRING(fat.node, volume->node);
    TRY(mount_memory(bench, *volume->options ? "mode=700" : "mode=755"));
    TRY(mtools_entries(&fat, "", false, &entries));
    return entries.count ? MTOOLS("mcopy", "-smQi", volume->node, "::/*", bench->path) : 0;
}

int public_mount(const struct mountable *volume, int onto)
{
    AUTO(workbench_clear) struct workbench bench = {0};
    TRY(workbench_make(&bench));
    int result = mount(volume->node, bench.path, volume->type, MS_RDONLY | SAFE_FLAGS, volume->options);
    /* The running system has it mounted for writing, and a second mount has to agree with that. */
    if (result < 0 && errno == EBUSY)
        result = mount(volume->node, bench.path, volume->type, SAFE_FLAGS, volume->options);
    if (result < 0 && errno == ENODEV && streq(volume->type, "vfat"))
        TRY(copy_fat_to_memory(volume, &bench));
    else if (result < 0)
        return fail_errno("cannot mount its %s", volume->type);
    return publish(&bench, onto);
}

int public_mount_bind(int from, int onto)
{
    AUTO_FREE char *source = xformat("/proc/self/fd/%d", from);
    return bind_onto(source, onto);
}

int public_mount_directories(const struct strings *names, int onto)
{
    AUTO(workbench_clear) struct workbench bench = {0};
    TRY(workbench_make(&bench));
    TRY(mount_memory(&bench, "mode=755"));
    FOR_EACH (name, names) {
        AUTO_FREE char *path = xformat("%s/%s", bench.path, *name);
        TRY(directory_make(path, 0755));
    }
    return publish(&bench, onto);
}
