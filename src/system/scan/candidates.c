#include "system/scan/candidates.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/filesystem.h"
#include "system/details.h"

#include <stdlib.h>
#include <string.h>

#define SUBVOLUME_LIMIT 200

void candidates_free(struct candidates *candidates)
{
    FOR_EACH (candidate, candidates)
        free(candidate->top);
    free(candidates->items);
}

static int try_candidate(struct volume *volume, unsigned partition, const char *top, struct candidates *out)
{
    AUTO_FREE char *etc = xformat("%s/etc", top);
    AUTO_FREE char *usr = xformat("%s/usr", top);
    AUTO_FREE char *mark = xformat("%s" MOVED_TO_PATH, top);
    AUTO(strings_free) struct strings names = {0};
    TRY(volume_list(volume, etc, &names));
    struct candidate found = {.partition = partition, .has_fstab = strings_contain(&names, "fstab")};
    found.has_moved = strings_contain(&names, "bootshift") && TRY(volume_kind(volume, mark)) == FILE_REGULAR;
    found.has_usr = volume_kind(volume, usr) == FILE_DIRECTORY;
    if (!found.has_fstab && !found.has_moved && !found.has_usr &&
        !(*top && strings_contain(&names, "os-release")))
        return 0;
    found.top = xstrdup(top);
    *LIST_APPEND(out) = found;
    return 0;
}

int candidates_find(struct volume *volume, const struct partition *partition, struct candidates *out)
{
    size_t known = out->count;
    AUTO(strings_free) struct strings names = {0};
    if (!filesystem_kind(partition->fs.type)->holds_plain_files)
        TRY(try_candidate(volume, partition->number, "", out));
    if (filesystem_kind(partition->fs.type)->has_subvolumes && out->count == known)
        TRY(volume_list(volume, "/", &names));
    for (size_t i = 0; i < names.count && i < SUBVOLUME_LIMIT; i++) {
        AUTO_FREE char *top = xformat("/%s", names.items[i]);
        TRY(try_candidate(volume, partition->number, top, out));
    }
    return 0;
}

/* It may be nested too deeply for candidates_find(), or be gone. */
static int mark_mounted_subvolume(const struct boot_chain *chain, const struct partition *partition,
                                  struct candidates *candidates)
{
    struct volume *volume;
    AUTO_FREE char *top = NULL;
    TRY(chain_mounted_subvolume(chain, partition, &top));
    if (!top || !TRY(volumes_get(chain->details->volumes, partition->number, &volume)))
        return 0;
    FOR_EACH (known, candidates)
        if (known->partition == partition->number && streq(known->top, top)) {
            known->is_mounted = true;
            return 0;
        }
    size_t count = candidates->count;
    TRY(try_candidate(volume, partition->number, top, candidates));
    if (candidates->count == count)
        *LIST_APPEND(candidates) = (struct candidate){.partition = partition->number, .top = xstrdup(top)};
    candidates->items[count].is_mounted = true;
    return 0;
}

/* A card that was pointed at a drive says which of its own partitions each of the drive's stands for. */
static int number_before_the_move(const struct boot_chain *chain, const struct candidates *candidates,
                                  const struct reference *reference)
{
    FOR_EACH (candidate, candidates) {
        struct volume *volume;
        AUTO(text_free) struct text text = {0};
        AUTO_FREE char *path = xformat("%s" MOVED_TO_PATH, candidate->top);
        if (!candidate->has_moved ||
            !TRY(volumes_get(chain->details->volumes, candidate->partition, &volume)))
            continue;
        TRY(volume_read(volume, path, BOOT_FILE_LIMIT, &text));
        AUTO_FREE struct table *drive = moved_to_parse(&text);
        unsigned number;
        if (reference_match(reference, drive, &number))
            return (int)number;
    }
    return 0;
}

static int root_named_by(const struct boot_chain *chain, const struct candidates *candidates,
                         const struct chain_file *file)
{
    const struct mention *mention = file->dormant ? NULL : file_root(file);
    if (!mention)
        return 0;
    struct reference reference = reference_parse(&file->text, mention);
    unsigned number = chain_guess_partition(chain, file, mention);
    if (!number)
        number = (unsigned)TRY(number_before_the_move(chain, candidates, &reference));
    const struct partition *partition = table_find(chain->details->table, number);
    return partition && !partition->extended && !filesystem_kind(partition->fs.type)->holds_plain_files
               ? (int)number
               : 0;
}

/* Of one partition's files, a loader takes the first kind that it finds. Partition 0 stands for all. */
static int add_named_roots(const struct boot_chain *chain, unsigned partition, struct root_evidence *evidence)
{
    const struct chain_file *first = NULL;
    FOR_EACH (file, &chain->details->files) {
        bool is_outranked = first && first->partition == file->partition &&
                            (first->format != file->format || file->format == FORMAT_SCRIPT);
        if (is_outranked || (partition && file->partition != partition))
            continue;
        unsigned number = (unsigned)TRY(root_named_by(chain, &evidence->candidates, file));
        bool is_new = number != 0;
        FOR_EACH (named, &evidence->named)
            is_new &= *named != number;
        if (is_new)
            evidence->named.items[evidence->named.count++] = number;
        if (number)
            first = file;
    }
    return 0;
}

/* Raspberry Pi firmware reads the first FAT, and U-Boot the first partition that is flagged, or else the
 * first. */
static unsigned first_partition_read(const struct boot_chain *chain)
{
    const struct table *table = chain->details->table;
    bool has_firmware = chain_find_file(chain, "/config.txt") && chain_find_file(chain, "/cmdline.txt");
    if (chain->details->autoboot)
        return chain->details->autoboot;
    FOR_EACH (partition, table)
        if (has_firmware ? filesystem_kind(partition->fs.type)->firmware_reads : partition->bootable)
            return partition->number;
    return table->count ? table->items[0].number : 0;
}

static unsigned running_root(const char *running_name)
{
    struct mounted_from root;
    return running_name && drive_of_mount("/", &root) > 0 && streq(root.disk, running_name) ? root.partition
                                                                                            : 0;
}

int chain_choose_root(struct boot_chain *chain, const struct root_hints *hints, struct candidates *candidates)
{
    struct chain_details *details = chain->details;
    details->root_is_unknown = true;
    if (hints->root && !table_find(details->table, hints->root))
        return refuse("the root is said to be partition %u, and the disk has none of that number",
                      hints->root);
    FOR_EACH (partition, details->table)
        TRY(mark_mounted_subvolume(chain, partition, candidates));
    FOR_EACH (candidate, candidates)
        candidate->is_hinted = *candidate->top && chain_hints_at_subvolume(chain, candidate->top);
    struct root_evidence evidence = {
        .hints = *hints, .running = running_root(hints->running_name), .candidates = *candidates};
    if (!table_find(details->table, evidence.running))
        evidence.running = 0;
    TRY(add_named_roots(chain, first_partition_read(chain), &evidence));
    if (!evidence.named.count)
        TRY(add_named_roots(chain, 0, &evidence));
    struct root_choice choice;
    TRY(root_resolve(&evidence, &choice));
    details->root_is_unknown = false;
    chain->root = choice.partition;
    free(details->subvolume);
    details->subvolume = xstrdup(choice.subvolume);
    return 0;
}

struct table *moved_to_parse(const struct text *text)
{
    struct table *drive = xalloc(sizeof(*drive));
    struct span line;
    for (size_t position = 0; drive->count < PARTITION_LIMIT && next_line(text, &position, &line);) {
        AUTO_FREE char *copy = span_copy(text, line);
        AUTO(strings_free) struct strings fields = {0};
        strings_split(&fields, copy, " ");
        uint64_t number;
        if (fields.count < 2 || !parse_number(fields.items[0], &number))
            continue;
        struct partition *partition = &drive->items[drive->count++];
        partition->number = (unsigned)number;
        COPY_STRING(partition->partuuid, fields.items[1]);
        COPY_STRING(partition->fs.uuid, fields.count > 2 ? fields.items[2] : "");
        COPY_STRING(partition->fs.type, fields.count > 3 ? fields.items[3] : "");
        COPY_STRING(partition->luks.uuid, fields.count > 4 ? fields.items[4] : "");
    }
    return drive;
}
