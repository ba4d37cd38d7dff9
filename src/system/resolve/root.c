#include "system/resolve/root.h"

#include "bootshift/base/error.h"

typedef bool rule(const struct candidate *candidate);

static bool is_whole_system(const struct candidate *candidate)
{
    return candidate->has_fstab && candidate->has_usr;
}

static bool has_signs_of_a_root(const struct candidate *candidate)
{
    return candidate->has_fstab || candidate->has_moved || candidate->is_hinted;
}

static bool is_mounted(const struct candidate *candidate)
{
    return candidate->is_mounted;
}

static bool is_hinted(const struct candidate *candidate)
{
    return candidate->is_hinted;
}

static bool is_top_level(const struct candidate *candidate)
{
    return !*candidate->top;
}

static bool has_the_usual_name(const struct candidate *candidate)
{
    return streq(candidate->top, "/@") && has_signs_of_a_root(candidate);
}

static void add_number(struct strings *numbers, unsigned number)
{
    AUTO_FREE char *written = xformat("%u", number);
    if (!strings_contain(numbers, written))
        strings_add(numbers, written);
}

static int refuse_partitions(const struct strings *numbers)
{
    AUTO_FREE char *listed = strings_join(numbers, ", ");
    return with_remedy(refuse("the root could be any of partitions %s", listed), "Name it with --root N.");
}

static int choose_partition(const struct root_evidence *evidence)
{
    static rule *const rules[] = {is_whole_system, has_signs_of_a_root};
    AUTO(strings_free) struct strings numbers = {0};
    if (evidence->hints.root)
        return (int)evidence->hints.root;
    if (evidence->running)
        return (int)evidence->running;
    unsigned found = 0;
    FOR_EACH (named, &evidence->named)
        add_number(&numbers, found = *named);
    for (size_t i = 0; i < COUNT_OF(rules) && !found; i++)
        FOR_EACH (candidate, &evidence->candidates)
            if (rules[i](candidate))
                add_number(&numbers, found = candidate->partition);
    return numbers.count > 1 ? refuse_partitions(&numbers) : (int)found;
}

static int choose_subvolume(const struct candidates *candidates, struct root_choice *out)
{
    static rule *const rules[] = {is_mounted,         is_hinted,       is_top_level,
                                  has_the_usual_name, is_whole_system, has_signs_of_a_root};
    AUTO(strings_free) struct strings tops = {0};
    for (size_t i = 0; i < COUNT_OF(rules) && !tops.count; i++)
        FOR_EACH (candidate, candidates)
            if (candidate->partition == out->partition && rules[i](candidate))
                strings_add(&tops, out->subvolume = candidate->top);
    if (tops.count <= 1)
        return 0;
    AUTO_FREE char *listed = strings_join(&tops, ", ");
    return with_remedy(
        refuse("the root on partition %u could be any of the subvolumes %s", out->partition, listed),
        "Name it with rootflags=subvol= on the kernel's command line.");
}

int root_resolve(const struct root_evidence *evidence, struct root_choice *out)
{
    *out = (struct root_choice){(unsigned)TRY(choose_partition(evidence)), ""};
    if (!evidence->hints.subvolume)
        return choose_subvolume(&evidence->candidates, out);
    out->subvolume = evidence->hints.subvolume;
    return 0;
}
