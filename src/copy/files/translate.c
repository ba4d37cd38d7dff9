/* From the versions of a source's files to those of their copies, by way of the manifest. */
#include "bootshift/base/error.h"
#include "copy/files/job.h"

/* A manifest has only the first bits of a copy's version. */
static uint64_t mark_as_version(uint32_t mark)
{
    return (uint64_t)mark << MARK_SHIFT;
}

static void sort_marks(const struct lookup *nodes, const struct versions *sources, struct versions *wanted,
                       struct versions *others)
{
    for (size_t i = 0; i < nodes->count; i++) {
        const struct node *node = lookup_at(nodes, i);
        struct versions *marks = versions_contain(sources, node->version) ? wanted : others;
        *LIST_APPEND(marks) = mark_as_version(node->mark);
    }
}

int baseline_translate(const char *top, const char *own, const struct versions *sources, struct versions *out)
{
    AUTO(manifest_free) struct manifest manifest = manifest_new();
    AUTO(versions_free) struct versions wanted = {0};
    AUTO(versions_free) struct versions others = {0};
    AUTO(versions_free) struct versions left = {0};
    AUTO_FREE char *path = xformat("%s/" COPY_STATE_NAME "/" MANIFEST, top);
    struct origin origin;
    if (!TRY(origin_read(top, &origin)) ||
        !TRY(manifest_load(path, manifest_id(origin.source, &origin), &manifest)))
        return 0;
    sort_marks(&manifest.files, sources, &wanted, &others);
    sort_marks(&manifest.directories, sources, &wanted, &others);
    versions_sort(&wanted);
    versions_sort(&others);
    TRY(baseline_load_copied((struct copied_list){top, own, origin.source, ""}, &left));
    FOR_EACH (version, &left) {
        uint64_t mark = mark_as_version((uint32_t)(*version >> MARK_SHIFT));
        if (versions_contain(&wanted, mark) && !versions_contain(&others, mark))
            *LIST_APPEND(out) = *version;
    }
    return 0;
}
