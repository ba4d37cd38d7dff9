#include "bootshift/sync/admit.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"

#include <inttypes.h>

static int check_kinship(const struct sync_facts *facts)
{
    if (facts->kind != SYNC_UPDATE || facts->kinship == KINSHIP_SAME_SYSTEM)
        return 0;
    if (facts->kinship == KINSHIP_NONE)
        return with_remedy(refuse("%s is not a clone of %s", facts->target, facts->source),
                           "Make the first copy without --update.");
    return guard(
        facts->allowed, GUARD_OTHER_BOARD,
        with_remedy(refuse("%s holds another board's system than %s does", facts->target, facts->source),
                    "An update would give it the source's name, machine ID, SSH host keys and files."));
}

static int check_source(const struct sync_facts *facts)
{
    if (facts->source_is_retired)
        TRY(guard(
            facts->allowed, GUARD_RETIRED_SOURCE,
            with_remedy(refuse("the board has moved on from %s, whose old data would replace the copy in %s",
                               facts->source, facts->target),
                        "Name the disk that the board runs from now; 'bootshift status' shows it.")));
    if (!facts->loss)
        return 0;
    return guard(facts->allowed, GUARD_BROKEN_SOURCE,
                 with_remedy(refuse("%s is damaged, and its copy would replace the earlier one in %s",
                                    facts->source, facts->target),
                             "%s Mend the source, or restore it from the copy.", facts->loss));
}

static int check_sole_files(const struct sync_facts *facts)
{
    const struct sole_files *sole = facts->sole;
    if (!sole || !sole->total || sole->digest == facts->dismissed || facts->kind == SYNC_CATCH_UP)
        return 0;
    AUTO_FREE char *named = sole_files_describe(sole, facts->is_unattended);
    return guard(
        facts->allowed, GUARD_NEWER_TARGET,
        with_remedy(refuse("only %s%s has %s", facts->role ? "the " : "",
                           facts->role ? facts->role : facts->target, named),
                    "Going on would lose that. 'sudo bootshift diff %s --from %s' lists all such files. Copy "
                    "what you need first.%s",
                    facts->target, facts->source,
                    facts->is_image ? "" : " To start that disk as it is, there is 'bootshift switch'."));
}

static int check_deletions(const struct sync_facts *facts)
{
    if (facts->kind != SYNC_UPDATE || !facts->sole)
        return 0;
    const struct file_count *all = &facts->sole->all, *gone = &facts->sole->deleted;
    bool is_large_share = gone->files > all->files / 4 || gone->bytes > all->bytes / 4;
    if (!is_large_share || !file_count_is_large(gone))
        return 0;
    return guard(
        facts->allowed, GUARD_MASS_DELETION,
        with_remedy(refuse("the update would delete %" PRIu64 " of the %" PRIu64 " files on %s (%s of %s), "
                           "such as %s",
                           gone->files, all->files, facts->target, format_size(gone->bytes).text,
                           format_size(all->bytes).text, facts->sole->deleted_example),
                    "'sudo bootshift diff --deleted %s --from %s' lists them. If they went by mistake, copy "
                    "them back first.",
                    facts->target, facts->source));
}

int sync_admit(const struct sync_facts *facts)
{
    TRY(check_kinship(facts));
    TRY(check_source(facts));
    TRY(check_sole_files(facts));
    return check_deletions(facts);
}
