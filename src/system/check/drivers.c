/* Whether the kernel that will be loaded can reach the drive, and adding the modules that it lacks. */
#include "bootshift/base/decompress.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/filesystem.h"
#include "bootshift/probe/network.h"
#include "bootshift/system/unlock.h"
#include "system/details.h"

#include <libkmod.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define INDEX_LIMIT ((size_t)(32 * MIB))
#define ADDED_MODULE "bootshift/%s.ko"
#define MODULE_SIZE_LIMIT ((size_t)(64 * MIB))

static const struct {
    const char *needed; /* no such drive works without these */
    const char *useful; /* the likely controllers too: added wherever something is added */
} bus_modules[] = {
    [BUS_OTHER] = {"", ""},
    [BUS_SD] = {"mmc_block", ""},
    [BUS_EMMC] = {"mmc_block", ""},
    [BUS_USB] = {"usb_storage sd_mod", "uas xhci_pci xhci_plat_hcd ehci_platform ehci_pci dwc2 dwc3"},
    [BUS_NVME] = {"nvme", "pcie_rockchip_host phy_rockchip_pcie pcie_brcmstb"},
    [BUS_SATA] = {"sd_mod", "ahci ahci_platform ahci_sunxi"},
};

struct kernel {
    const struct boot_chain *chain;
    char *version, *directory;
    struct text builtin, dependencies; /* modules.builtin and modules.dep; empty if missing */
    const struct initramfs *initramfs;
};

static void kernel_free(struct kernel *kernel)
{
    free(kernel->version);
    free(kernel->directory);
    text_free(&kernel->builtin);
    text_free(&kernel->dependencies);
}

static int kernel_read_index(struct kernel *kernel, const struct boot_entry *entry)
{
    kernel->version = entry_version(kernel->chain, entry);
    if (!kernel->version)
        return 0;
    kernel->directory = xformat("%s/lib/modules/%s", system_has(kernel->chain, "/lib/modules") ? "" : "/usr",
                                kernel->version);
    AUTO_FREE char *builtin = xformat("%s/modules.builtin", kernel->directory);
    AUTO_FREE char *dependencies = xformat("%s/modules.dep", kernel->directory);
    TRY(system_read(kernel->chain, builtin, INDEX_LIMIT, &kernel->builtin));
    return system_read(kernel->chain, dependencies, INDEX_LIMIT, &kernel->dependencies);
}

/* The module's line in either index, or NULL. */
static char *index_line(const struct text *index, const char *module)
{
    struct span line, path, rest;
    for (size_t position = 0; next_line(index, &position, &line);) {
        span_split(index, line, ':', &path, &rest);
        AUTO_FREE char *file = span_copy(index, path);
        AUTO_FREE char *name = module_name(file);
        if (streq(name, module))
            return span_copy(index, line);
    }
    return NULL;
}

static bool index_has(const struct text *index, const char *module)
{
    AUTO_FREE char *line = index_line(index, module);
    return line != NULL;
}

static void add_driver(const char *device, struct strings *modules)
{
    AUTO_FREE char *module = sys_resolve("%s/driver/module", device);
    if (module && !strings_contain(modules, path_name(module)))
        strings_add(modules, path_name(module));
}

/* The modules that drive it right now, from the disk up to the system bus, with their PHYs and clocks. */
static void add_bound_modules(const char *class, const char *device_name, struct strings *modules)
{
    AUTO_FREE char *device = sys_resolve("/sys/%s/%s/device", class, device_name);
    for (char *slash; device && (slash = strrchr(device, '/')); *slash = '\0') {
        AUTO(strings_free) struct strings names = {0};
        add_driver(device, modules);
        sys_list(&names, "%s", device);
        FOR_EACH (name, &names) {
            AUTO_FREE char *supplier = xformat("%s/%s/supplier", device, *name);
            if (starts_with(*name, "supplier:"))
                add_driver(supplier, modules);
        }
    }
}

/* NULL unless the copy encrypts a root that is not. An encrypted system has its modules already. */
static const struct luks *new_encryption(const struct boot_chain *chain, const struct retarget *to)
{
    const struct partition *root = table_find(to->table, chain->root);
    return root && root->luks.is_open && !chain_root_is_encrypted(chain) ? &root->luks : NULL;
}

/* Their names vary with the kernel and the processor. Debian's hook misses Adiantum's. */
static void add_unlocking_modules(const struct boot_chain *chain, const struct luks *luks,
                                  struct strings *modules)
{
    AUTO(strings_free) struct strings wired = {0};
    bool is_running = *chain->details->running_version;
    strings_split(modules,
                  streq(luks->cipher, LUKS_AES)
                      ? "ecb aes_generic aes_ce_blk aes_arm_ce aesni_intel"
                      : "aes_generic chacha chacha_generic chacha_neon nhpoly1305 nhpoly1305_neon",
                  " ");
    if (luks->unlock == UNLOCK_CARD) {
        const struct partition *card = table_find(chain->details->table, chain->root);
        const char *driver = filesystem_kind(card->fs.type)->driver;
        STRINGS_ADD(modules, "mmc_block", driver ? driver : card->fs.type);
    }
    if (luks->unlock == UNLOCK_CARD && is_running)
        add_bound_modules("block", chain->details->own_names.items[0], modules);
    if (luks->unlock == UNLOCK_SSH && is_running)
        network_list_wired(&wired);
    FOR_EACH (name, &wired) {
        AUTO_FREE char *phy = xformat("/sys/class/net/%s/phydev", *name);
        add_driver(phy, modules);
        add_bound_modules("class/net", *name, modules);
    }
}

/* Unpacked, because the initramfs's insmod may know no compression. */
static int pack_module(const struct kernel *kernel, const char *file, struct text *archive,
                       struct text *script)
{
    AUTO_FREE char *name = module_name(file);
    AUTO_FREE char *line = xformat("bootshift_load /bootshift/%s.ko\n", name ? name : "");
    if (!name || strstr(script->data, line))
        return 0;
    AUTO_FREE char *path = xformat("%s/%s", kernel->directory, file);
    AUTO_FREE char *member = xformat(ADDED_MODULE, name);
    AUTO(text_free) struct text stored = {0};
    AUTO(text_free) struct text unpacked = {0};
    if (!TRY(system_read(kernel->chain, path, MODULE_SIZE_LIMIT, &stored)))
        return refuse("%s is missing", path);
    int was_packed =
        with_context(decompress_to_text(stored.data, stored.size, MODULE_SIZE_LIMIT, &unpacked), "%s", path);
    if (was_packed < 0)
        return ERROR_REFUSED;
    const struct text *module = was_packed ? &unpacked : &stored;
    archive_add(archive, member, S_IFREG | 0644, module->data, module->size);
    text_add_string(script, line);
    return 0;
}

/* libkmod passes no context to the function below. */
static _Thread_local struct strings *loading_order;

static void note_file(struct kmod_module *module, bool is_command, const char *options)
{
    (void)options;
    const char *path = is_command ? NULL : kmod_module_get_path(module);
    if (path)
        strings_add(loading_order, path);
}

/* What modprobe would load for it, soft dependencies included. Nothing where depmod has made no index. */
static int ask_kmod(const struct kernel *kernel, const char *name, struct strings *files)
{
    unsigned partition;
    struct volume *volume;
    AUTO_FREE char *there = NULL;
    TRY(system_locate(kernel->chain, kernel->directory, &partition, &there));
    if (!TRY(volumes_get(kernel->chain->details->volumes, partition, &volume)) || !volume_directory(volume))
        return 0;
    AUTO_FREE char *directory = xformat("%s%s", volume_directory(volume), there);
    AUTO(strings_free) struct strings paths = {0};
    struct kmod_ctx *context = kmod_new(directory, (const char *const[]){NULL});
    struct kmod_module *module = NULL;
    if (!context)
        return fail("cannot start libkmod");
    kmod_set_log_priority(context, 0);
    loading_order = &paths;
    if (kmod_module_new_from_name(context, name, &module) == 0)
        kmod_module_probe_insert_module(module, KMOD_PROBE_DRY_RUN | KMOD_PROBE_IGNORE_LOADED, NULL, NULL,
                                        NULL, note_file);
    loading_order = NULL;
    kmod_module_unref(module);
    kmod_unref(context);
    FOR_EACH (path, &paths)
        if (starts_with(*path, directory))
            strings_add(files, *path + strlen(directory) + 1);
    return 0;
}

/* In the order of loading. */
static int list_files(const struct kernel *kernel, const char *module, struct strings *files)
{
    TRY(ask_kmod(kernel, module, files));
    AUTO_FREE char *line = files->count ? NULL : index_line(&kernel->dependencies, module);
    AUTO(strings_free) struct strings listed = {0};
    strings_split(&listed, line ? line : "", ": \t");
    /* modules.dep lists a module before what it needs. */
    for (size_t i = listed.count; i--;)
        strings_add(files, listed.items[i]);
    return 0;
}

/* An earlier addition is replaced, and may hold what unlocks or mounts the root. */
static void list_added_earlier(const struct initramfs *initramfs, struct strings *modules)
{
    FOR_EACH (member, &initramfs->members) {
        AUTO_FREE char *name = starts_with(member->name, "bootshift/") ? module_name(member->name) : NULL;
        if (name)
            strings_add(modules, name);
    }
}

static int add_to_initramfs(const struct kernel *kernel, enum bus bus, const struct boot_entry *entry,
                            const struct strings *modules, struct edits *edits)
{
    AUTO_FREE char *listed = strings_join(modules, ", ");
    struct edit *edit =
        edits_add(edits, EDIT_EXTEND_INITRAMFS, entry->partition, entry->initramfs, "add %s", listed);
    edit->tag = "drivers";
    archive_add(&edit->content, "bootshift", S_IFDIR | 0755, "", 0);
    AUTO(text_free) struct text script = {0};
    text_add_string(&script, data_file("initramfs-drivers.sh"));
    AUTO(strings_free) struct strings all = {0};
    strings_append(&all, modules);
    list_added_earlier(kernel->initramfs, &all);
    FOR_EACH (module, &all) {
        AUTO(strings_free) struct strings files = {0};
        TRY(list_files(kernel, *module, &files));
        FOR_EACH (file, &files)
            TRY(pack_module(kernel, *file, &edit->content, &script));
    }
    AUTO_FREE char *name = xformat("drivers-%s", bus_name(bus));
    initramfs_flavour(kernel->initramfs)
        ->add_hook(kernel->initramfs, HOOK_DRIVERS, name, script.data, &edit->content);
    return 0;
}

/* The driver that the copy's root needs and the source's does not; or NULL. */
static const char *new_root_driver(const struct boot_chain *chain, const struct retarget *to)
{
    return chain_root_differs(chain, to->root) ? filesystem_kind(to->root->volume.type)->driver : NULL;
}

static int refuse_module(const struct kernel *kernel, const struct retarget *to, const char *module,
                         const char *lack)
{
    if (streq(module, new_root_driver(kernel->chain, to)))
        return with_remedy(refuse("kernel %s needs the module %s to mount the new root, and %s",
                                  kernel->version, module, lack),
                           "Install initramfs-tools, have the loader load its initramfs (on a Raspberry Pi: "
                           "auto_initramfs=1 in "
                           "config.txt), reboot, and try again.");
    return with_remedy(
        refuse("kernel %s needs the module %s to reach the drive, and %s", kernel->version, module, lack),
        "Have the loader load an initramfs with that module in it, reboot, and try again.");
}

/* A drive's driver is nearly always there. One for another filesystem is not. */
static int note_unknown(const struct kernel *kernel, const struct retarget *to, const char *module,
                        const char *reason, struct notes *notes)
{
    if (streq(module, new_root_driver(kernel->chain, to)))
        return with_remedy(refuse("there is no telling whether the kernel can mount a root on %s: %s",
                                  to->root->volume.type, reason),
                           "Install the kernel's package anew, or leave --fs out.");
    note_add(notes, NOTE_INFO, "drivers-unchecked",
             "Whether the kernel has drivers for a %s drive is unchecked: %s.", bus_name(to->bus), reason);
    return 0;
}

/* Leaves in `loadable` those that are modules, the needed ones first, and returns how many are needed. */
static int sort_modules(const struct kernel *kernel, const struct retarget *to, struct strings *loadable,
                        struct notes *notes)
{
    AUTO(strings_free) struct strings wanted = {0};
    const char *driver = new_root_driver(kernel->chain, to);
    strings_split(&wanted, driver ? driver : "", " ");
    strings_split(&wanted, bus_modules[to->bus].needed, " ");
    const struct luks *luks = new_encryption(kernel->chain, to);
    if (luks)
        STRINGS_ADD(&wanted, "dm_crypt", streq(luks->cipher, LUKS_AES) ? "xts" : "adiantum");
    size_t essential = wanted.count;
    if (to->drive_name)
        add_bound_modules("block", to->drive_name, &wanted);
    if (luks)
        add_unlocking_modules(kernel->chain, luks, &wanted);
    size_t needed = wanted.count;
    strings_split(&wanted, bus_modules[to->bus].useful, " ");

    int count = 0;
    for (size_t i = 0; i < wanted.count; i++) {
        const char *module = wanted.items[i];
        if (index_has(&kernel->builtin, module) || strings_contain(loadable, module))
            continue;
        if (index_has(&kernel->dependencies, module)) {
            strings_add(loadable, module);
            count += i < needed;
        } else if (i < essential && kernel->builtin.size && kernel->dependencies.size) {
            return with_remedy(refuse("kernel %s has no %s driver, so it cannot %s", kernel->version, module,
                                      streq(module, driver) ? "mount the new root" : "reach the drive"),
                               "Install a kernel that has one.");
        } else if (i < essential) {
            TRY(note_unknown(kernel, to, module, "its list of modules is incomplete", notes));
        }
    }
    return count;
}

static int check_entry(const struct boot_chain *chain, struct boot_entry *entry, const struct retarget *to,
                       struct strings *added, struct edits *edits, struct notes *notes)
{
    AUTO(kernel_free) struct kernel kernel = {.chain = chain};
    AUTO(strings_free) struct strings loadable = {0};
    AUTO(strings_free) struct strings lacking = {0};
    AUTO_FREE char *guess = entry_version(chain, entry);
    if (!guess)
        entry_initramfs(chain, entry);
    TRY(kernel_read_index(&kernel, entry));
    size_t needed = (size_t)TRY(sort_modules(&kernel, to, &loadable, notes));
    if (!needed)
        return 0;
    if (entry->lacks_initramfs)
        return refuse_module(&kernel, to, loadable.items[0], "no initramfs is loaded");
    kernel.initramfs = entry_initramfs(chain, entry);
    if (!kernel.initramfs->is_readable)
        return note_unknown(&kernel, to, loadable.items[0], "the initramfs could not be found or unpacked",
                            notes);
    if (guess && kernel.initramfs->kernel_version[0] && !streq(guess, kernel.initramfs->kernel_version))
        return check_entry(chain, entry, to, added, edits, notes);

    const char *first_needed = NULL;
    for (size_t i = loadable.count; i--;)
        if (!strings_contain(&kernel.initramfs->modules, loadable.items[i])) {
            strings_add(&lacking, loadable.items[i]);
            first_needed = i < needed ? loadable.items[i] : first_needed;
        }
    /* An initramfs that is made on the drive may leave out what this one has for the card's sake. */
    const struct strings *lasting = new_encryption(chain, to) ? &loadable : &lacking;
    for (size_t i = 0; i < lasting->count && (first_needed || lasting == &loadable); i++)
        if (!strings_contain(added, lasting->items[i]))
            strings_add(added, lasting->items[i]);
    if (!first_needed)
        return 0;
    if (!initramfs_flavour(kernel.initramfs))
        return refuse_module(&kernel, to, first_needed, "its initramfs lacks it");
    return add_to_initramfs(&kernel, to->bus, entry, &lacking, edits);
}

static int keep_for_next_initramfs(const struct boot_chain *chain, const struct strings *added,
                                   struct edits *edits)
{
    const struct initramfs_flavour *flavour = NULL;
    FOR_EACH (entry, &chain->details->entries)
        flavour = flavour ? flavour : initramfs_flavour(&entry->contents);
    if (!flavour || !added->count)
        return 0;
    AUTO(text_free) struct text text = {0};
    AUTO(strings_free) struct strings lines = {0};
    TRY(system_read(chain, flavour->module_list, BOOT_FILE_LIMIT, &text));
    strings_split(&lines, text_string(&text), "\r\n");
    size_t old_size = text.size;
    FOR_EACH (module, added) {
        AUTO_FREE char *line = xformat("%s%s%s", flavour->before_module, *module, flavour->after_module);
        if (!strings_contain(&lines, line))
            text_add_line(&text, line);
    }
    if (text.size == old_size)
        return 0;
    return system_edit(chain, EDIT_WRITE, flavour->module_list, text.data, "keep the drive's drivers", edits);
}

/* On a bus that has no row above, such as UFS or virtio, only the running kernel can name the drivers. */
static bool knows_drivers(const struct retarget *to)
{
    AUTO(strings_free) struct strings bound = {0};
    if (to->drive_name)
        add_bound_modules("block", to->drive_name, &bound);
    return to->bus != BUS_OTHER || bound.count;
}

int chain_check_drivers(const struct boot_chain *chain, const struct retarget *to, struct edits *edits,
                        struct notes *notes)
{
    if (!chain->has_system ||
        (!knows_drivers(to) && !new_root_driver(chain, to) && !new_encryption(chain, to)))
        return 0;
    const struct chain_details *details = chain->details;
    AUTO(strings_free) struct strings added = {0};
    /* After an upgrade, the initramfs must still be able to fall back to the source's root. */
    const char *old_driver = filesystem_kind(table_find(details->table, chain->root)->fs.type)->driver;
    if (new_root_driver(chain, to) && old_driver)
        strings_add(&added, old_driver);
    struct boot_entry unknown = {0};
    if (!details->entries.count)
        return check_entry(chain, &unknown, to, &added, edits, notes);

    /* A card may carry kernels for other models, which need not reach this drive. */
    size_t refusals = 0;
    FOR_EACH (entry, &details->entries) {
        AUTO(edits_free) struct edits own = {0};
        int status = check_entry(chain, entry, to, &added, &own, notes);
        AUTO_FREE char *version = entry_version(chain, entry);
        bool is_ours =
            version && details->running_version[0] && same_flavour(version, details->running_version);
        if (status < 0 && (status != ERROR_REFUSED || is_ours || ++refusals == details->entries.count))
            return status;
        if (status < 0) {
            note_add(notes, NOTE_WARNING, "driver-missing", "On a model that starts %s: %s.",
                     entry->kernel ? entry->kernel : "another kernel", error_last()->cause);
            continue;
        }
        FOR_EACH (edit, &own)
            *LIST_APPEND(edits) = *edit;
        own.count = 0;
    }
    return keep_for_next_initramfs(chain, &added, edits);
}

/* Returns 1 where the filesystem's driver is certainly a module that nothing would load. */
static int lacks_module(const struct boot_chain *chain, struct boot_entry *entry, const char *module)
{
    AUTO(kernel_free) struct kernel kernel = {.chain = chain};
    TRY(kernel_read_index(&kernel, entry));
    if (!index_has(&kernel.dependencies, module))
        return 0;
    const struct initramfs *initramfs = entry_initramfs(chain, entry);
    AUTO_FREE char *added = xformat(ADDED_MODULE, module);
    FOR_EACH (member, &initramfs->members)
        if (streq(member->name, added))
            return 0;
    return entry->lacks_initramfs ||
           (initramfs_flavour(initramfs) && streq(kernel.version, initramfs->kernel_version) &&
            !strings_contain(&initramfs->modules, module));
}

int chain_check_root_driver(const struct boot_chain *chain, const char *name, struct notes *notes)
{
    const struct partition *root = table_find(chain->details->table, chain->root);
    if (!root || !chain->details->entries.count)
        return 0;
    const char *driver = filesystem_kind(root->fs.type)->driver, *module = driver ? driver : root->fs.type;
    FOR_EACH (entry, &chain->details->entries)
        if (!TRY(lacks_module(chain, entry, module)))
            return 0;
    note_set_remedy(
        note_add(notes, NOTE_WARNING, "missing-root-driver",
                 "%s: the kernel needs the module %s to mount its root, and no initramfs brings it.", name,
                 module),
        "Have the loader load an initramfs with that module in it.");
    return 0;
}

bool chain_kernels_have(const struct boot_chain *chain, const char *module)
{
    FOR_EACH (entry, &chain->details->entries) {
        AUTO(kernel_free) struct kernel kernel = {.chain = chain};
        if (!entry->missing &&
            (kernel_read_index(&kernel, entry) < 0 ||
             (!index_has(&kernel.builtin, module) && !index_has(&kernel.dependencies, module))))
            return false;
    }
    return true;
}
