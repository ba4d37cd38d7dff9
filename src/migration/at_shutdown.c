/* The shutdown unit's work. Nobody is there to read a refusal, so it goes on record for the next boot to
 * tell. */
#include "bootshift/migration/admit.h"
#include "bootshift/migration/apply.h"
#include "bootshift/migration/catch_up.h"
#include "bootshift/migration/observe.h"
#include "bootshift/migration/running.h"
#include "bootshift/migration/shutdown.h"
#include "migration/recheck.h"

/* By the running system's own record, since a program that is left over may keep the disks from being opened.
 */
static bool seems_due(const struct settings *settings)
{
    AUTO(record_free) struct record record = {0};
    return running_record(settings, &record) > 0 && running_side(&record) &&
           shutdown_target(&record.state, running_side(&record));
}

static int review(struct pair *pair)
{
    if (state_phase(&pair->facts.record.state) == PHASE_TRIAL && pair->facts.world.running == SIDE_CARD) {
        recheck_plan(pair);
        if (pair->facts.world.is_hindered || pair->facts.record.was_hindered) {
            for (enum side side = SIDE_CARD; side < SIDE_COUNT; side++) {
                pair_make_writable(pair, side);
                pair->outcome.has_unsaved[side] = true;
            }
            pair_observe(pair);
            COPY_STRING(pair->facts.record.catch_up_news, pair->facts.hindrance);
            pair->facts.record.was_hindered = pair->facts.world.is_hindered;
        }
    }
    pair_run(pair, EVENT_REVIEW);
    return pair->outcome.has_failure ? pair_fail(pair, "") : 0;
}

int catch_up_at_shutdown(struct catch_up *catch_up, const char *from, enum shutdown_kind kind)
{
    struct pair *pair = catch_up->pair;
    pair->request.is_unattended = true;
    catch_up->ends_writers = !from && shutdown_is_under_way();
    bool ends_first = catch_up->ends_writers && seems_due(pair->request.settings);
    /* Should this fail, the check of the source still finds any write. */
    if (ends_first && shutdown_end_writers(pair->request.notes) < 0)
        note_add(pair->request.notes, NOTE_WARNING, "writers-left", "%s.", error_last()->cause);
    if (!TRY(pair_open(pair, from)))
        return 0;
    pair->facts.world.will_power_off = kind == SHUTDOWN_POWEROFF;
    if (kind == SHUTDOWN_KEXEC)
        recheck_hinder_by_kexec(pair);
    catch_up->target = shutdown_target(&pair->facts.record.state, pair->facts.world.running);
    if (catch_up->target == SIDE_NEITHER)
        return review(pair);
    catch_up->is_last = true;
    catch_up->ends_writers &= pair->facts.world.running != SIDE_NEITHER;
    int status = catch_up->ends_writers && !ends_first ? shutdown_end_writers(pair->request.notes) : 0;
    /* What a power cut left in the card's journal may be somebody's only copy. */
    if (catch_up->target == SIDE_CARD && pair->facts.disks[SIDE_CARD].hides_journal) {
        pair_make_writable(pair, SIDE_CARD);
        pair_observe(pair);
    }
    if (status >= 0)
        status = catch_up_check(catch_up);
    TRY(status < 0 ? catch_up_record_failure(catch_up, status) : catch_up_run(catch_up));
    return 1;
}
