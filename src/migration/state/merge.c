/* Two copies of a record become one state. */
#include "bootshift/migration/state.h"

static struct state combine(const struct state *card, const struct state *drive)
{
    bool is_level = card->goal == drive->goal && card->sequence == drive->sequence;
    bool drive_leads =
        card->goal != drive->goal ? drive->goal > card->goal : drive->sequence > card->sequence;
    struct state state = drive_leads ? *drive : *card;
    state.sequence = card->sequence > drive->sequence ? card->sequence : drive->sequence;
    state.proven = card->proven || drive->proven;
    bool card_went_on = card->goal == GOAL_GIVEN_UP || (card->behind && card->sequence >= drive->sequence);
    state.diverged =
        card->diverged || drive->diverged || (drive_leads && drive->goal == GOAL_DRIVE && card_went_on);
    if (is_level) {
        /* A crash between the two last saves leaves the run unfinished. */
        state.settled = card->settled && drive->settled;
        state.expects_drive = card->expects_drive && drive->expects_drive;
    }
    return state;
}

/* The other disk's migration is not this one's to overrule, so this one ends. */
static struct merged supersede(const struct state *own, enum side anchor)
{
    struct merged merged = {.state = *own, .is_superseded = true};
    struct state *state = &merged.state;
    enum goal goal = anchor == SIDE_DRIVE ? GOAL_RETIRED : GOAL_DRIVE;
    merged.is_ours[anchor] = true;
    if (state->goal >= goal)
        return merged;
    state->goal = goal;
    state->proven |= anchor == SIDE_CARD; /* a drive that has been moved on from was in use */
    state->behind = state->torn = state->expects_drive = false;
    state->sequence++;
    return merged;
}

struct merged merge(const struct world *world)
{
    enum side anchor = world->anchor, other = other_side(anchor);
    const struct state *own = &world->disks[anchor].copy, *theirs = &world->disks[other].copy;
    struct merged merged = {.state = *own, .is_ours = {[SIDE_CARD] = true, [SIDE_DRIVE] = true}};
    if (world->boot_disk_has_moved_on && anchor == SIDE_CARD)
        return supersede(own, anchor);
    if (world->disks[other].access < ACCESS_READ_ONLY)
        return merged;
    if (world->disks[other].status != COPY_GOOD) {
        /* A new migration is saved on the card first, so only the drive's copy can be missing from one that
         * was cut short. A card without one may have been flashed anew. */
        merged.is_ours[other] =
            other == SIDE_DRIVE && world->disks[other].status == COPY_NONE && !own->settled;
    } else if (theirs->id == own->id) {
        merged.state = combine(&world->disks[SIDE_CARD].copy, &world->disks[SIDE_DRIVE].copy);
    } else if (world->copies_are_of_one_pair) {
        /* A switch that never reached the card counts only once the drive has been used, and never against a
         * rollback. */
        const struct state *card = &world->disks[SIDE_CARD].copy, *drive = &world->disks[SIDE_DRIVE].copy;
        bool drive_leads = drive->proven && card->goal < GOAL_ROLLED_BACK && card->replaces != drive->id;
        merged.state = drive_leads ? *drive : *card;
        merged.state.diverged |= drive_leads;
    } else if (own->replaces != theirs->id) {
        return supersede(own, anchor);
    }
    return merged;
}
