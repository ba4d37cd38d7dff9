#include "bootshift/board/interpret.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"

#define A1_READ_IOPS 1500
#define A1_WRITE_IOPS 500
/* Protocol overhead takes the rest of a link, most of all with one request at a time. */
#define LINK_BOUND_SHARE 0.6
#define AS_PUBLISHED_SHARE 0.8

/* The built-in suites' names for a large sequential read. */
static bool is_streaming_figure(const struct published_figure *figure)
{
    static const char *const names[] = {"seq-read", "direct-read", "buffered-read", "sample-read", NULL};
    return name_index(names, figure->test) >= 0;
}

static const struct published_figure *streaming_figure(const struct profile *profile, const char *link)
{
    for (size_t i = 0; profile && i < profile->figure_count; i++)
        if (streq(profile->figures[i].link, link) && is_streaming_figure(&profile->figures[i]))
            return &profile->figures[i];
    return NULL;
}

static double streaming_speed(const struct bench_run *run)
{
    double fastest = 0;
    FOR_EACH (test, &run->tests)
        if (test->operation == OPERATION_READ && test->pattern != PATTERN_RANDOM &&
            test->cache != CACHE_WARM && test->block >= MIB && test->bytes_per_second > fastest)
            fastest = test->bytes_per_second;
    return fastest;
}

static void set_beside_published(const struct profile *profile, struct bench_run *run)
{
    const struct published_figure *streaming = streaming_figure(profile, run->link_kind);
    AUTO(text_free) struct text pairs = {0};
    const char *medium = "";
    for (size_t i = 0; profile && i < profile->figure_count; i++) {
        const struct published_figure *figure = &profile->figures[i];
        const struct bench_result *result = run_result(run, figure->test);
        if (!result || !streq(figure->link, run->link_kind))
            continue;
        if (!streq(medium, figure->medium))
            text_format(&pairs, "%s(%s): ", pairs.size ? "; " : "", figure->medium);
        else
            text_add_string(&pairs, ", ");
        medium = figure->medium;
        text_format(&pairs, "%s %s (here %.0f%%)", figure->test, format_speed(figure->bytes_per_second).text,
                    100 * result->bytes_per_second / figure->bytes_per_second);
    }
    if (!pairs.size && streaming && streaming_speed(run) > 0)
        text_format(&pairs, "(%s): sequential reads of %s (here %.0f%%)", streaming->medium,
                    format_speed(streaming->bytes_per_second).text,
                    100 * streaming_speed(run) / streaming->bytes_per_second);
    if (pairs.size)
        strings_format(&run->findings, "Published for this board and link %s.", pairs.data);
}

/* Links that have a better sibling on the same board. */
static const struct upgrade {
    const char *link, *better, *lack, *with;
} upgrades[] = {
    {"usb2", "uas", "the USB 2 connection", "on USB 3"},
    {"usb-storage", "uas", "the lack of UAS", "with it"},
    {"pcie-gen1", "pcie-gen2", "PCIe gen 1", "at gen 2"},
};

static void name_the_limit(const struct profile *profile, struct bench_run *run)
{
    double speed = streaming_speed(run), share = run->link_ceiling > 0 ? speed / run->link_ceiling : 0;
    const struct published_figure *published = streaming_figure(profile, run->link_kind);
    bool as_published = published && speed >= AS_PUBLISHED_SHARE * published->bytes_per_second;
    AUTO(text_free) struct text sentence = {0};
    if (share <= 0)
        return;
    text_format(&sentence, "Reads of %s use %.0f%% of the link's %s. ", format_speed(speed).text, 100 * share,
                format_speed(run->link_ceiling).text);
    for (const struct upgrade *upgrade = upgrades; upgrade < upgrades + COUNT_OF(upgrades); upgrade++) {
        const struct published_figure *better = streaming_figure(profile, upgrade->better);
        bool held_back = share >= LINK_BOUND_SHARE || streq(run->link_kind, "usb-storage");
        if (!streq(run->link_kind, upgrade->link) || !held_back ||
            (better && speed >= AS_PUBLISHED_SHARE * better->bytes_per_second))
            continue;
        text_format(&sentence, "The %slimit is %s", share >= LINK_BOUND_SHARE ? "" : "likely ",
                    upgrade->lack);
        if (better)
            text_format(&sentence, ": %s is known %s on this board",
                        format_speed(better->bytes_per_second).text, upgrade->with);
        strings_format(&run->findings, "%s.", sentence.data);
        return;
    }
    strings_format(&run->findings, "%s%s", sentence.data,
                   share >= LINK_BOUND_SHARE ? "With the protocol's overhead, the link is the limit."
                   : as_published            ? "That is about what this board is known to reach."
                   : published               ? "The limit is the drive or its adapter, not the link."
                               : "The limit is the drive, its adapter or the board, not the link.");
}

static double small_random_iops(const struct bench_run *run, enum operation operation)
{
    double most = 0;
    FOR_EACH (test, &run->tests)
        if (test->operation == operation && test->pattern == PATTERN_RANDOM && test->block == 4 * KIB &&
            test->cache == CACHE_DIRECT && test->iops > most)
            most = test->iops;
    return most;
}

static void judge_card(struct bench_run *run)
{
    double reads = small_random_iops(run, OPERATION_READ), writes = small_random_iops(run, OPERATION_WRITE);
    if (reads > 0 && writes > 0)
        strings_format(&run->findings,
                       "The card %s class A1: %.0f read and %.0f write IOPS, against %d and %d.",
                       reads >= A1_READ_IOPS && writes >= A1_WRITE_IOPS ? "reaches" : "falls short of", reads,
                       writes, A1_READ_IOPS, A1_WRITE_IOPS);
    else if (reads > 0)
        strings_format(&run->findings,
                       "The card %s class A1's %d read IOPS, with %.0f; writes were not measured.",
                       reads >= A1_READ_IOPS ? "reaches" : "falls short of", A1_READ_IOPS, reads);
}

static void list_skipped(struct bench_run *run)
{
    AUTO(text_free) struct text names = {0};
    const char *reason = NULL;
    FOR_EACH (test, &run->tests) {
        if (!*test->skipped)
            continue;
        if (reason && !streq(reason, test->skipped))
            text_format(&names, " (%s)", reason);
        text_format(&names, "%s%s", names.size ? ", " : "", test->name);
        reason = test->skipped;
    }
    if (reason)
        strings_format(&run->findings, "Not run: %s (%s).", names.data, reason);
}

void interpret_run(const struct profile *profile, struct bench_run *run)
{
    strings_free(&run->findings);
    if (*run->caveat)
        strings_add(&run->findings, run->caveat);
    if (run->under_voltage)
        strings_add(&run->findings, "The supply voltage was too low during the run, which slows the board.");
    if (run->throttled)
        strings_add(&run->findings, "The processor was throttled during the run.");
    list_skipped(run);
    if (*run->caveat)
        return;
    set_beside_published(profile, run);
    name_the_limit(profile, run);
    if (streq(run->link_kind, "sd"))
        judge_card(run);
}

int interpret_runs(struct bench_runs *runs)
{
    AUTO(profiles_free) struct profiles profiles = {0};
    TRY(profiles_load(&profiles));
    FOR_EACH (run, runs) {
        const struct profile *own = NULL;
        FOR_EACH (profile, &profiles)
            if (streq(profile->id, run->board_id))
                own = profile;
        interpret_run(own, run);
    }
    return 0;
}
