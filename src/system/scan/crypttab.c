/* What a system's crypttabs say: the one in each initramfs, and what /dev/mapper/NAME means. */
#include "bootshift/bootfiles/ids.h"
#include "system/details.h"

#include <string.h>
#include <sys/stat.h>

#define MAPPER_DIRECTORY "/dev/mapper/"

bool chain_root_is_encrypted(const struct boot_chain *chain)
{
    const struct partition *root = table_find(chain->details->table, chain->root);
    return root && root->luks.is_open;
}

bool chain_has_cryptsetup(const struct boot_chain *chain)
{
    return system_has(chain, "/sbin/cryptsetup") || system_has(chain, "/usr/sbin/cryptsetup");
}

static const struct chain_file *table_in(const struct boot_chain *chain, const struct boot_entry *entry)
{
    FOR_EACH (file, &chain->details->files)
        if (file->format == FORMAT_CRYPTTAB && file->member && streq(file->path, entry->initramfs))
            return file;
    return NULL;
}

/* One that is missing is listed as empty, so that a line can be added. */
static void add_table(struct boot_chain *chain, struct boot_entry *entry)
{
    const struct initramfs_flavour *flavour = initramfs_flavour(entry_initramfs(chain, entry));
    if (!flavour || !flavour->crypttab || table_in(chain, entry))
        return;
    const struct initramfs_member *member = initramfs_find(&entry->contents, flavour->crypttab);
    struct chain_file *file = LIST_APPEND(&chain->details->files);
    *file = (struct chain_file){.format = FORMAT_CRYPTTAB,
                                .purpose = PURPOSE_INITRAMFS,
                                .partition = entry->partition,
                                .path = xstrdup(entry->initramfs),
                                .member = xstrdup(flavour->crypttab),
                                .member_mode = S_IFREG | 0644};
    text_add_string(&file->text, member ? text_string(&member->text) : "");
    mentions_find(file->format, &file->text, &file->mentions);
}

static unsigned partition_opened_as(const struct boot_chain *chain, const char *name)
{
    FOR_EACH_MENTION (file, mention, chain) {
        if (file->format != FORMAT_CRYPTTAB ||
            !span_is(&file->text, crypttab_entry_around(&file->text, mention->span).name, name))
            continue;
        const struct partition *partition =
            table_find(chain->details->table, chain_resolve(chain, file, mention));
        if (partition && partition->luks.is_open)
            return partition->number;
    }
    return 0;
}

void chain_add_crypttabs(struct boot_chain *chain)
{
    if (!chain->has_system || (!chain_root_is_encrypted(chain) && !chain_has_cryptsetup(chain)))
        return;
    FOR_EACH (entry, &chain->details->entries)
        if (entry->initramfs)
            add_table(chain, entry);
}

void chain_resolve_mapped_names(struct boot_chain *chain)
{
    FOR_EACH_MENTION (file, mention, chain) {
        AUTO_FREE char *written = span_copy(&file->text, span_unquote(&file->text, mention->span));
        if (!starts_with(written, MAPPER_DIRECTORY) || file->format == FORMAT_CRYPTTAB)
            continue;
        mention->mapped = partition_opened_as(chain, written + strlen(MAPPER_DIRECTORY));
        /* The root's name may be given by any of a dozen kernel arguments instead. */
        if (!mention->mapped && mention->role == ROLE_ROOT && !file->dormant &&
            chain_root_is_encrypted(chain))
            mention->mapped = chain->root;
    }
}

static const struct mention *root_line(const struct boot_chain *chain, const struct chain_file *table)
{
    for (size_t i = 0; table && i < table->mentions.count; i++)
        if (chain_resolve(chain, table, &table->mentions.items[i]) == chain->root)
            return &table->mentions.items[i];
    return NULL;
}

static bool has_ids_of_container(const struct boot_chain *chain, const struct text *text)
{
    AUTO(id_uses_free) struct id_uses uses = {0};
    ids_find(text, chain->details->table, &uses);
    FOR_EACH (use, &uses)
        if (use->partition == chain->root && (use->is_of_container || use->form != FORM_UUID))
            return true;
    return false;
}

static bool loader_says(const struct boot_chain *chain, const char *words)
{
    FOR_EACH (file, &chain->details->files)
        if (file->purpose == PURPOSE_LOADER && !file->dormant && strstr(text_string(&file->text), words))
            return true;
    return false;
}

static bool entry_unlocks_root(const struct boot_chain *chain, struct boot_entry *entry)
{
    /* That argument takes the table's place. */
    if (root_line(chain, table_in(chain, entry)) && !loader_says(chain, "cryptopts="))
        return true;
    FOR_EACH (file, &chain->details->files)
        if (file->purpose == PURPOSE_LOADER && !file->dormant && has_ids_of_container(chain, &file->text))
            return true;
    FOR_EACH (member, &entry_initramfs(chain, entry)->members)
        if (starts_with(member->name, "etc/") && member == initramfs_find(&entry->contents, member->name) &&
            has_ids_of_container(chain, &member->text))
            return true;
    return loader_says(chain, "rd.auto");
}

bool chain_unlocks_root(const struct boot_chain *chain)
{
    FOR_EACH (entry, &chain->details->entries)
        if (entry->initramfs && entry_unlocks_root(chain, entry))
            return true;
    return false;
}

bool chain_unlocks_by_table(const struct boot_chain *chain)
{
    FOR_EACH (entry, &chain->details->entries) {
        const struct chain_file *table = table_in(chain, entry);
        const struct mention *line = root_line(chain, table);
        if (!line)
            return false;
        const struct initramfs_member *arguments =
            initramfs_find(&entry->contents, "etc/cmdline.d/90crypt.conf");
        struct crypttab_entry fields = crypttab_entry_around(&table->text, line->span);
        AUTO_FREE char *rest = span_copy(&table->text, span_between(fields.key.start, span_end(fields.line)));
        /* Under systemd, a key on another device or in a token needs udev, which runs after the fallback. */
        if ((arguments && arguments->text.size) ||
            (initramfs_flavour(&entry->contents)->unlocks_with_systemd &&
             (strstr(rest, "-device=") || strstr(rest, "-uri=") || strchr(rest, ':'))))
            return false;
    }
    return chain->details->entries.count && !loader_says(chain, "cryptopts=") &&
           !loader_says(chain, "rd.luks.");
}
