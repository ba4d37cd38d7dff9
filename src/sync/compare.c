#include "bootshift/sync/compare.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/copy/partition.h"
#include "bootshift/fs/filesystem.h"
#include "sync/search.h"

#include <string.h>

void places_add(struct strings *places, unsigned partition, const char *path)
{
    strings_format(places, "%u %s", partition, path);
}

void places_on(const struct strings *places, unsigned partition, struct strings *paths)
{
    AUTO_FREE char *lead = xformat("%u ", partition);
    if (places)
        FOR_EACH (place, places)
            if (starts_with(*place, lead))
                strings_add(paths, *place + strlen(lead));
}

/* As a partition is that was made and never used. Encrypted data begins with a header. */
static int is_blank(const struct medium *medium, const struct partition *partition)
{
    size_t size = (size_t)min_u64(MIB, partition->size);
    AUTO_FREE char *head = xalloc_aligned(size);
    TRY(medium_read(medium, head, size, partition->start));
    return !*partition->fs.type && memcmp(head, head + 1, size - 1) == 0;
}

/* Data that bootshift cannot look into counts as one file. Release 0.1 kept nothing to judge it by. */
static int search_opaque(struct search *search, const struct earlier_partitions *earlier)
{
    const struct disk_comparison *comparison = search->comparison;
    AUTO(versions_free) struct versions own = {0};
    AUTO(versions_free) struct versions other = {0};
    bool is_alike = search->other && !filesystem_find(search->other->fs.type);
    if (!is_alike && TRY(is_blank(comparison->holder.medium, search->own)))
        return 0;
    if (search->other) {
        TRY(recall(comparison, search->own, search->other, &(struct earlier_partitions){0},
                   &search->trees.known));
        if ((!search->trees.known.has_lists && (is_alike || !earlier->had_lists)) ||
            comparison->is_half_copied)
            return 0;
        TRY(baseline_read_versions(&comparison->holder, search->own, &own));
        if (search->trees.known.has_lists && !earlier->other_went_back &&
            was_shared(search, "/", own.items[0], INT64_MAX))
            return 0;
    }
    if (is_alike) {
        TRY(baseline_read_versions(&comparison->other, search->other, &other));
        if (versions_contain(&other, own.items[0]))
            return 0;
    }
    search_add(search, (struct sole_file){search->own->number, "/", SOLE_CHANGED, search->own->size},
               own.count ? own.items[0] : 0);
    return 0;
}

/* `search` has no more than which files of which partitions are meant. */
static int compare_files(struct search *meant, struct earlier_partitions *earlier)
{
    AUTO(search_free) struct search search = *meant;
    const struct disk_comparison *comparison = search.comparison;
    const struct partition *own = search.own;
    const struct filesystem *filesystem = filesystem_find(own->fs.type);
    search.is_root = search.trees.part || (comparison->chain && comparison->chain->root == own->number);
    places_on(comparison->exempt, own->number, &search.exempt);
    if (strings_contain(&search.exempt, "/") || (!search.other && comparison->keeps_unpaired))
        return 0;
    if (!filesystem)
        return search_opaque(&search, earlier);
    int is_open = volumes_get(comparison->holder.volumes, own->number, &search.trees.own);
    if (is_open == ERROR_FAILED && comparison->ignores_unmountable)
        return interrupt_check();
    if (!TRY(is_open))
        return 0;
    /* An update that goes on in spite of a lost filesystem has been asked about that. */
    const struct filesystem *of_other = search.other ? filesystem_find(search.other->fs.type) : NULL;
    if (search.other && !of_other && comparison->keeps_unpaired)
        return 0;
    if (!of_other || of_other->holds_tree != filesystem->holds_tree ||
        !TRY(volumes_get(comparison->other.volumes, search.other->number, &search.trees.other)))
        search.other = NULL;
    if (search.other)
        TRY(recall(comparison, own, search.other, earlier, &search.trees.known));
    return filesystem->holds_tree ? search_tree(&search) : search_fat(&search);
}

static int compare_partition(struct search search, const struct parts *parts,
                             struct earlier_partitions *earlier)
{
    const struct disk_comparison *comparison = search.comparison;
    const struct table *others = comparison->other.table;
    AUTO(survivors_free) struct survivors survivors = {0};
    search.survivors = &survivors;
    if (!parts_write(parts, search.own->number)) {
        search.other = table_find(others, mapping_source(comparison->mapping, search.own->number));
        return compare_files(&search, earlier);
    }
    search.parts = parts;
    FOR_EACH (part, parts) {
        if (part->to != search.own->number)
            continue;
        if (search.other != table_find(others, part->from))
            survivors_free(&survivors);
        search.trees.part = part;
        search.other = table_find(others, part->from);
        TRY(compare_files(&search, earlier));
    }
    search.trees.part = NULL;
    search.other = NULL;
    return compare_files(&search, earlier);
}

/* No copy onto the holder touches its snapshots. */
static int find_parts(const struct disk_comparison *comparison, struct parts *out)
{
    parts_find(comparison->mapping, out);
    FOR_EACH (part, out) {
        struct volume *volume;
        if (mapping_converts(comparison->mapping) &&
            volumes_get(comparison->holder.volumes, part->to, &volume) > 0)
            part_leave_snapshots(part, volume_directory(volume), part->to_path);
    }
    return interrupt_check();
}

static int compare_partitions(const struct disk_comparison *comparison, struct shortcuts *shortcuts,
                              struct sole_files *out)
{
    AUTO(sole_list_finish) struct sole_list list = {.files = out};
    AUTO(parts_free) struct parts parts = {0};
    struct earlier_partitions earlier = {0};
    TRY(find_parts(comparison, &parts));
    for (int holds_tree = 1; holds_tree >= 0; holds_tree--)
        FOR_EACH (own, comparison->holder.table) {
            const struct search search = {
                .comparison = comparison, .own = own, .shortcuts = shortcuts, .list = &list};
            if ((filesystem_find(own->fs.type) || baseline_is_opaque(comparison->holder.table, own)) &&
                filesystem_kind(own->fs.type)->holds_tree == holds_tree)
                TRY(with_context(compare_partition(search, &parts, &earlier), "partition %u of %s",
                                 own->number, comparison->holder.medium->path));
        }
    return 0;
}

int compare_disks(const struct disk_comparison *comparison, struct sole_files *out)
{
    struct shortcuts shortcuts = {0};
    struct disk_comparison thorough = *comparison;
    TRY(compare_partitions(comparison, &shortcuts, out));
    shortcuts.endangered.files += out->deleted.files;
    shortcuts.endangered.bytes += out->deleted.bytes;
    if (!shortcuts.were_taken || !file_count_is_large(&shortcuts.endangered))
        return 0;
    sole_files_free(out);
    thorough.seeks_changes_only = false;
    return compare_partitions(&thorough, &shortcuts, out);
}

int compare_copies(const struct disk_comparison *comparison, struct sole_files *out)
{
    AUTO(lineage_free) struct lineage own = {0};
    AUTO(lineage_free) struct lineage lineage = {0};
    AUTO(mapping_free) struct mapping mapping = {0};
    struct disk_comparison paired = *comparison;
    TRY(lineage_read(&comparison->holder, &own));
    TRY(lineage_read(&comparison->other, &lineage));
    if (lineage_pair_disks(&lineage, &comparison->other, &own, &comparison->holder, &mapping) == KINSHIP_NONE)
        return 0;
    paired.mapping = &mapping;
    paired.lineage = &lineage;
    TRY(compare_disks(&paired, out));
    return 1;
}
