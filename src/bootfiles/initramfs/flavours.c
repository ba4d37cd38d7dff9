#include "bootfiles/initramfs/flavours.h"

#include "bootshift/base/embedded.h"
#include "bootshift/base/run.h"

#include <string.h>
#include <sys/stat.h>

const struct initramfs_flavour *initramfs_flavour(const struct initramfs *initramfs)
{
    static const struct initramfs_flavour *const flavours[] = {&flavour_initramfs_tools, &flavour_dracut,
                                                               &flavour_mkinitcpio, NULL};
    for (size_t i = 0; initramfs->is_readable && flavours[i]; i++)
        if (flavours[i]->takes_hooks(initramfs))
            return flavours[i];
    return NULL;
}

void archive_add_script(struct text *archive, const char *name, const char *script)
{
    archive_add(archive, name, S_IFREG | 0755, script, strlen(script));
}

void archive_add_file(struct text *archive, const struct initramfs *initramfs, const char *name,
                      unsigned mode, const char *content)
{
    for (const char *slash = name; (slash = strchr(slash, '/')); slash++) {
        AUTO_FREE char *directory = xstrndup(name, (size_t)(slash - name));
        if (!initramfs_find_original(initramfs, directory))
            archive_add(archive, directory, S_IFDIR | 0755, "", 0);
    }
    archive_add(archive, name, S_IFREG | mode, content, strlen(content));
}

static bool has_program(const struct initramfs *initramfs, const char *name)
{
    for (const char *const *directory = ARGV("usr/bin", "usr/sbin", "bin", "sbin"); *directory; directory++) {
        AUTO_FREE char *path = xformat("%s/%s", *directory, name);
        if (initramfs_find(initramfs, path))
            return true;
    }
    return false;
}

bool initramfs_has_tools(const struct initramfs *initramfs)
{
    for (const char *const *name = ARGV("sh", "blkid", "ln", "mkdir", "modprobe", "mount", "sleep", "umount");
         *name; name++)
        if (!has_program(initramfs, *name))
            return false;
    return true;
}

void add_generic_hook(enum initramfs_hook hook, const char *name, const char *script, struct text *archive)
{
    AUTO_FREE char *path = xformat("bootshift/%s.%s", name, hook == HOOK_DRIVERS ? "drivers" : "root");
    archive_add_script(archive, "bootshift/generic", data_file("initramfs-generic.sh"));
    archive_add_script(archive, path, script);
}

bool init_can_be_wrapped(const struct initramfs *initramfs)
{
    const struct initramfs_member *init = initramfs_find_original(initramfs, "init");
    return init && (init->text.size || initramfs->init.size) && initramfs_has_tools(initramfs);
}

void wrap_init(const struct initramfs *initramfs, enum initramfs_hook hook, const char *name,
               const char *script, struct text *archive)
{
    /* It stays in the top directory, where a relative link still holds. */
    const struct initramfs_member *init = initramfs_find_original(initramfs, "init");
    const struct text *content = S_ISLNK(init->mode) ? &init->text : &initramfs->init;
    archive_add(archive, "init.original", init->mode, content->data, content->size);
    archive_add_script(archive, "init", data_file("initramfs-init.sh"));
    add_generic_hook(hook, name, script, archive);
}
