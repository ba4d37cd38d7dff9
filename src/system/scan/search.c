/* Searching whatever a loader, an initramfs or the start of the system may read for the disk's own IDs. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/bootfiles/ids.h"
#include "bootshift/bootfiles/uimage.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/fs/mtools.h"
#include "system/details.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#define DEPTH_LIMIT 6
#define NAME_LIMIT 5000
#define SEARCH_SIZE_LIMIT ((size_t)(96 * MIB))

/* Nothing reads these at boot, or they are compressed, or their makers cannot know a disk's IDs. */
static const char passed_over[] = "*.log *.log.* log logs *.bak *.bak[-._0-9]* *.old *.orig *.save *.backup "
                                  "backup* *~ *.dpkg-* *.rpm* *.pac* "
                                  "*.ucf-* .* lost+found System?Volume?Information $RECYCLE.BIN FSCK*.REC "
                                  "README* LICEN[CS]E* COPYING* *.md *.htm* "
                                  "overlay overlays dtb dtbs dtb-* dtbo *.dtb *.dtbo *.elf *.dat "
                                  "bootcode.bin recovery.* pieeprom.* vl805.* "
                                  "kernel*.img KERNEL SYSTEM vmlinu* Image Image[-.]* [uz]Image* linux "
                                  "initr* uInitrd* System.map* config-* "
                                  "batocera batocera.update rufomaculata* *.sqsh *.squashfs modloop* *.gz "
                                  "*.xz *.zst *.tar *.zip *.apk *.tcz "
                                  "*.mod *.pf2 *.mo *.png *.bmp *.jpg *.mp4 tryline.txt " FAT_TEMPORARY_NAME;

/* Beside the boot directories, from the top of a partition or of the root's subvolume. */
static const char *const further_files[] = {
    "ostree/deploy/*/deploy/*/etc/fstab",
    "ostree/deploy/*/deploy/*/etc/crypttab",
    "dyn/etc/fstab",
    "upper/etc/fstab",
    "upper/etc/config/fstab",
    "etc/config/fstab",
    "etc/systemd/system/*.mount",
    "etc/systemd/system/*.swap",
    "etc/default/grub.d/*.cfg",
    "etc/dracut.conf.d/*.conf",
    "etc/cmdline.d/*.conf",
    "etc/fw_env.config",
    "etc/rauc/system.conf",
    "etc/openmediavault/config.xml", /* from which it writes fstab anew */
};

struct walk {
    const struct boot_chain *chain;
    struct volume *volume;
    unsigned partition;
    struct strings patterns, seen;
};

static void walk_free(struct walk *walk)
{
    strings_free(&walk->patterns);
    strings_free(&walk->seen);
}

static bool has_ids(const struct boot_chain *chain, const struct text *text)
{
    AUTO(id_uses_free) struct id_uses uses = {0};
    ids_find(text, chain->details->table, &uses);
    return uses.count > 0;
}

static bool name_has_ids(const struct boot_chain *chain, const char *name)
{
    return has_ids(chain, &(struct text){.data = (char *)name, .size = strlen(name)});
}

static bool is_listed(const struct boot_chain *chain, unsigned partition, const char *path,
                      const char *member)
{
    FOR_EACH (file, &chain->details->files)
        if (file->partition == partition && strcasecmp(file->path, path) == 0 &&
            (member ? streq(file->member, member) : !file->member))
            return true;
    return false;
}

/* Takes the text out of `model`. */
static int keep(const struct boot_chain *chain, struct chain_file *model, const char *path,
                const char *member)
{
    if (chain->details->files.count >= CHAIN_FILE_LIMIT)
        return refuse("the boot chain has more than the limit of %d files", CHAIN_FILE_LIMIT);
    struct chain_file *file = LIST_APPEND(&chain->details->files);
    *file = *model;
    file->format = FORMAT_UNKNOWN;
    file->purpose = PURPOSE_UNKNOWN;
    file->dormant = true;
    file->path = xstrdup(path);
    file->member = member ? xstrdup(member) : NULL;
    model->text = model->image = (struct text){0};
    return 0;
}

static void release_texts(struct chain_file *file)
{
    text_free(&file->text);
    text_free(&file->image);
}

static int search_file(struct walk *walk, const char *path)
{
    AUTO(release_texts) struct chain_file file = {.partition = walk->partition};
    if (is_listed(walk->chain, walk->partition, path, NULL))
        return 0;
    int status = volume_read(walk->volume, path, SEARCH_SIZE_LIMIT, &file.text);
    if (status == ERROR_REFUSED)
        strings_add(&walk->chain->details->unsearched, path);
    if (status == ERROR_REFUSED || !TRY(status) || !has_ids(walk->chain, &file.text))
        return 0;
    struct span script;
    if (uimage_is(&file.text) && uimage_payload(&file.text, &script) >= 0) {
        file.image = file.text;
        file.text = (struct text){0};
        text_add(&file.text, file.image.data + script.start, script.length);
    }
    if (memchr(text_string(&file.text), '\0', file.text.size))
        file.sealed_because = "is not a text";
    else if (name_has_ids(walk->chain, path_name(path)))
        file.sealed_because = "is named after one of them";
    return keep(walk->chain, &file, path, NULL);
}

static bool is_passed_over(const struct walk *walk, const char *name)
{
    /* With no other word on the root, the kernel takes its command line from the device tree. */
    if ((starts_with(name, "dtb") || ends_with(name, ".dtb")) && !chain_loader_names_root(walk->chain))
        return false;
    FOR_EACH (pattern, &walk->patterns)
        if (fnmatch(*pattern, name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static int walk_directory(struct walk *walk, const char *directory, unsigned depth)
{
    AUTO(strings_free) struct strings names = {0};
    TRY(volume_list(walk->volume, *directory ? directory : "/", &names));
    FOR_EACH (name, &names) {
        AUTO_FREE char *path = xformat("%s/%s", directory, *name);
        AUTO_FREE char *resolved = NULL;
        if (is_passed_over(walk, *name))
            continue;
        TRY(volume_resolve(walk->volume, path, &resolved));
        if (strings_contain(&walk->seen, resolved))
            continue;
        strings_add(&walk->seen, resolved);
        int kind = TRY(volume_kind(walk->volume, resolved));
        bool is_own_directory = kind == FILE_DIRECTORY && streq(path, resolved);
        if (walk->seen.count > NAME_LIMIT || (is_own_directory && depth == DEPTH_LIMIT)) {
            strings_add(&walk->chain->details->unsearched, *directory ? directory : "/");
            break;
        }
        if (is_own_directory)
            TRY(walk_directory(walk, path, depth + 1));
        else if (kind == FILE_REGULAR)
            TRY(search_file(walk, resolved));
    }
    return 0;
}

static int search_matches(struct walk *walk, const char *directory, const char *pattern)
{
    AUTO(strings_free) struct strings names = {0};
    AUTO_FREE char *first = xstrndup(pattern, strcspn(pattern, "/"));
    const char *rest = pattern + strlen(first);
    if (strchr(first, '*'))
        TRY(volume_list(walk->volume, directory, &names));
    else
        strings_add(&names, first);
    FOR_EACH (name, &names) {
        AUTO_FREE char *path = xformat("%s/%s", directory, *name);
        AUTO_FREE char *resolved = NULL;
        if (fnmatch(first, *name, FNM_PERIOD) != 0)
            continue;
        int kind = TRY(volume_kind(walk->volume, path));
        if (*rest && kind == FILE_DIRECTORY)
            TRY(search_matches(walk, path, rest + 1));
        if (*rest || kind != FILE_REGULAR)
            continue;
        TRY(volume_resolve(walk->volume, path, &resolved));
        TRY(search_file(walk, resolved));
    }
    return 0;
}

/* A whole partition counts where a loader's file lies outside its /boot, unless a system does too. */
static int is_boot_partition(const struct walk *walk)
{
    bool has_files = false;
    FOR_EACH (file, &walk->chain->details->files)
        has_files |= file->partition == walk->partition && file->purpose == PURPOSE_LOADER &&
                     !strstr(file->path, "/boot/");
    if (walk->partition == walk->chain->root || TRY(volume_kind(walk->volume, "/usr")) == FILE_DIRECTORY)
        return 0;
    return has_files || walk->partition == walk->chain->boot ||
           TRY(volume_kind(walk->volume, "/EFI")) == FILE_DIRECTORY;
}

static int search_partition(const struct boot_chain *chain, const struct partition *partition)
{
    AUTO(walk_free) struct walk walk = {.chain = chain, .partition = partition->number};
    if (partition->extended || !TRY(volumes_get(chain->details->volumes, partition->number, &walk.volume)))
        return 0;
    const char *top = partition->number == chain->root ? chain->details->subvolume : "";
    AUTO_FREE char *boot = xformat("%s/boot", top);
    unsigned upper = 0;
    const char *layer = chain_upper_layer(chain, &upper);
    top = layer && upper == partition->number ? layer : top;
    strings_split(&walk.patterns, passed_over, " ");
    bool has_loader = false;
    FOR_EACH (file, &chain->details->files)
        has_loader |= file->partition == partition->number && file->purpose == PURPOSE_LOADER;
    if (TRY(is_boot_partition(&walk)))
        TRY(walk_directory(&walk, "", 0));
    else if (has_loader || (partition->number == chain->root && !chain->boot))
        TRY(walk_directory(&walk, boot, 0));
    for (size_t i = 0; i < COUNT_OF(further_files) && !filesystem_kind(partition->fs.type)->holds_plain_files;
         i++)
        TRY(search_matches(&walk, top, further_files[i]));
    return top == layer ? search_matches(&walk, top, "etc/fstab") : 0;
}

static int search_initramfs(const struct boot_chain *chain, struct boot_entry *entry)
{
    const struct initramfs *contents = entry_initramfs(chain, entry);
    if (!contents->is_readable)
        strings_add(&chain->details->unsearched, entry->initramfs);
    bool is_remade_here = chain->has_system && initramfs_flavour(contents);
    FOR_EACH (member, &contents->members) {
        /* systemd waits for a device that such a link names. */
        bool awaits =
            S_ISLNK(member->mode) && (strstr(member->name, ".wants/") || strstr(member->name, ".requires/"));
        bool is_ours = *member->tag && !ends_with(member->tag, REFERENCES_TAG);
        if (is_ours || (!awaits && !S_ISREG(member->mode)) || strstr(member->name, "lib/udev/") ||
            !(awaits ? name_has_ids(chain, member->name) : has_ids(chain, &member->text)) ||
            member != initramfs_find(contents, member->name) ||
            is_listed(chain, entry->partition, entry->initramfs, member->name))
            continue;
        struct chain_file file = {.partition = entry->partition, .member_mode = member->mode};
        text_add_string(&file.text, awaits ? member->name : member->text.data);
        if (!is_remade_here && !awaits && !strstr(member->name, "dracut/hooks/") &&
            !starts_with(member->name, "etc/"))
            file.sealed_because = "an update would put back as it was";
        int status = keep(chain, &file, entry->initramfs, member->name);
        release_texts(&file);
        TRY(status);
    }
    return 0;
}

int chain_search_ids(const struct boot_chain *chain)
{
    struct chain_details *details = chain->details;
    if (details->is_searched || (!chain->has_system && !chain->is_appliance))
        return 0;
    details->is_searched = true;
    FOR_EACH (partition, details->table)
        TRY(search_partition(chain, partition));
    FOR_EACH (entry, &details->entries)
        if (entry->initramfs)
            TRY(search_initramfs(chain, entry));
    return 0;
}
