/* The first state of a migration, and the copies that the world starts from. */
#include "bootshift/migration/state.h"

void state_begin(struct state *state, const struct boot_strategy *strategy, bool catches_up,
                 enum side running)
{
    state->strategy = *strategy;
    state->behind = catches_up;
    state->strategy.catches_up = catches_up && running == SIDE_CARD;
}

/* A drive that has the newer data is not put on a trial that could send the board back for good. */
void state_adopt(struct state *state, const struct state *earlier, enum side running)
{
    if (running != SIDE_DRIVE && !(earlier && earlier->goal == GOAL_DRIVE))
        return;
    state->goal = GOAL_DRIVE;
    state->proven = true;
}

struct state state_handed_over(const struct state *ended, uint64_t id)
{
    return (struct state){
        .id = id, .replaces = ended->id, .strategy = ended->strategy, .goal = GOAL_DRIVE, .proven = true};
}

void world_take_confirmation(struct world *world)
{
    struct observed_disk *drive = &world->disks[SIDE_DRIVE];
    if (drive->status != COPY_GOOD || state_phase(&drive->copy) != PHASE_TRIAL)
        return;
    drive->copy.goal = GOAL_DRIVE;
    drive->copy.proven = drive->is_outdated = true;
}

void world_anchor(struct world *world, const struct state *known, bool is_new)
{
    struct observed_disk *own = &world->disks[world->anchor],
                         *other = &world->disks[other_side(world->anchor)];
    if (own->status != COPY_GOOD || (is_new && own->copy.id != known->id)) {
        own->copy = *known;
        own->status = COPY_GOOD;
        own->is_outdated = true;
    }
    /* Whatever the other disk has on record, the owner has just asked for this migration. */
    if (is_new && other->copy.id != known->id)
        other->status = COPY_NONE;
}
