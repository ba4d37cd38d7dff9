/* The kernel and the initramfs of a boot entry. */
#include "bootshift/base/decompress.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/fs/filesystem.h"
#include "system/details.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

/* Unpacking takes seconds on a board, so it waits until somebody asks. */
const struct initramfs *entry_initramfs(const struct boot_chain *chain, struct boot_entry *entry)
{
    struct volume *volume;
    AUTO(text_free) struct text image = {0};
    if (!entry->is_unpacked && entry->initramfs &&
        volumes_get(chain->details->volumes, entry->partition, &volume) > 0 &&
        volume_read(volume, entry->initramfs, INITRAMFS_LIMIT, &image) > 0 &&
        initramfs_read(&image, &entry->contents) < 0)
        initramfs_free(&entry->contents);
    entry->is_unpacked = true;
    return &entry->contents;
}

/* An initramfs remembers the swap partition, and flash-kernel stores the root in it. */
static bool initramfs_may_name_partitions(const struct boot_chain *chain)
{
    FOR_EACH (partition, chain->details->table)
        if (filesystem_kind(partition->fs.type)->holds_swap)
            return true;
    return !chain_loader_names_root(chain) ||
           (system_has(chain, "/usr/share/flash-kernel") && !chain_find_file(chain, "/config.txt"));
}

int chain_add_initramfs_files(struct boot_chain *chain)
{
    if (!initramfs_may_name_partitions(chain))
        return 0;
    bool loader_names_root = chain_loader_names_root(chain);
    FOR_EACH (entry, &chain->details->entries) {
        if (!entry->initramfs || chain_find_file(chain, entry->initramfs))
            continue;
        const struct initramfs *contents = entry_initramfs(chain, entry);
        FOR_EACH (setting, &contents->members) {
            bool is_setting =
                streq(setting->name, "conf/param.conf") || starts_with(setting->name, "conf/conf.d/");
            if (!is_setting || !S_ISREG(setting->mode) || strstr(setting->name, "/bootshift-") ||
                setting != initramfs_find(contents, setting->name))
                continue;
            struct chain_file *file = LIST_APPEND(&chain->details->files);
            *file = (struct chain_file){.format = FORMAT_SHELL,
                                        .purpose = PURPOSE_INITRAMFS,
                                        .partition = entry->partition,
                                        .path = xstrdup(entry->initramfs),
                                        .member_mode = setting->mode,
                                        .member = xstrdup(setting->name)};
            text_add(&file->text, text_string(&setting->text), setting->text.size);
            mentions_find(file->format, &file->text, &file->mentions);
            /* conf.d holds defaults for the command line, while param.conf overrides it. */
            FOR_EACH (mention, &file->mentions)
                mention->dormant |= mention->role == ROLE_ROOT && loader_names_root &&
                                    !streq(file->member, "conf/param.conf");
        }
    }
    return 0;
}

/* What is left of "6.6.31+rpt-rpi-v8" without its numbers. */
static const char *flavour(const char *version)
{
    while (*version && !isalpha((unsigned char)*version))
        version++;
    return version;
}

bool same_flavour(const char *version, const char *other)
{
    return streq(flavour(version), flavour(other));
}

/* Firmware kernels carry their flavour in the name: kernel8.img is some "-v8". */
static bool fits_kernel_name(const char *version, const char *name)
{
    if (!starts_with(name, "kernel") || !ends_with(name, ".img"))
        return false;
    name += strlen("kernel");
    name += *name == '_';
    AUTO_FREE char *ending = xformat("%.*s", (int)strcspn(name, "."), name);
    AUTO_FREE char *plain = xstrndup(version, strlen(version) - ends_with(version, "+"));
    if (!*ending)
        return !*flavour(plain) || ends_with(plain, "v6");
    return *flavour(plain) && ends_with(plain, ending);
}

char *entry_version(const struct boot_chain *chain, const struct boot_entry *entry)
{
    if (entry && entry->contents.kernel_version[0])
        return xstrdup(entry->contents.kernel_version);
    AUTO(strings_free) struct strings versions = {0};
    if (system_list(chain, "/lib/modules", &versions) <= 0)
        system_list(chain, "/usr/lib/modules", &versions);
    const char *kernel = entry && entry->kernel ? path_name(entry->kernel) : "";
    const char *initramfs = entry && entry->initramfs ? entry->initramfs : "";
    const char *best = NULL;
    FOR_EACH (version, &versions) {
        if (ends_with(kernel, *version) || ends_with(initramfs, *version))
            return xstrdup(*version);
        if (fits_kernel_name(*version, kernel) && (!best || strverscmp(*version, best) > 0))
            best = *version;
    }
    if (!best && strings_contain(&versions, chain->details->running_version))
        best = chain->details->running_version;
    if (!best && versions.count == 1)
        best = versions.items[0];
    return best ? xstrdup(best) : NULL;
}

#define BANNER "Linux version "
#define BANNER_ROOM 128

struct banner_search {
    struct text window;
    char *version;
};

static int look_for_banner(void *context, const char *data, size_t size)
{
    struct banner_search *search = context;
    struct text *window = &search->window;
    text_add(window, data, size);
    const char *end = window->data + window->size;
    for (const char *at = window->data;
         !search->version && (at = memmem(at, (size_t)(end - at), BANNER, strlen(BANNER)));) {
        at += strlen(BANNER);
        size_t length = strcspn(at, " /\n");
        if (isdigit((unsigned char)*at) && at[length] == ' ')
            search->version = xstrndup(at, length);
    }
    size_t kept = window->size < BANNER_ROOM ? window->size : BANNER_ROOM;
    memmove(window->data, end - kept, kept + 1);
    window->size = kept;
    return 0;
}

char *entry_banner_version(const struct boot_chain *chain, const struct boot_entry *entry)
{
    struct volume *volume;
    AUTO(text_free) struct text image = {0};
    struct banner_search search = {0};
    if (!entry->kernel || volumes_get(chain->details->volumes, entry->partition, &volume) <= 0 ||
        volume_read(volume, entry->kernel, INITRAMFS_LIMIT, &image) <= 0 || !image.size)
        return NULL;
    look_for_banner(&search, image.data, image.size);
    /* A zImage has its gzip data behind a small unpacker. Whatever follows that data is no error here. */
    const char *packed = memmem(image.data, image.size, "\x1f\x8b\x08", 3);
    if (!search.version && packed)
        decompress(packed, image.size - (size_t)(packed - image.data), NULL, look_for_banner, &search);
    text_free(&search.window);
    return search.version;
}

bool chain_may_lack_initramfs(const struct boot_chain *chain)
{
    FOR_EACH (entry, &chain->details->entries)
        if (entry->lacks_initramfs)
            return true;
    return false;
}
