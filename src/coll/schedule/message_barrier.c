#include "coll/schedule/message_barrier.h"

#include "coll/schedule/selection.h"
#include "coll/schedule/tree.h"

/* A signal is not empty, since an empty message means that its sender has failed. Its value is never read, so
 * all signals may be received into one word. */
static int64_t sent_word, received_word;
static const struct payload signal = {(char *)&sent_word, sizeof sent_word, NULL, NULL};
static const struct payload received_signal = {(char *)&received_word, sizeof received_word, NULL, NULL};

static void schedule_dissemination_barrier(struct schedule *schedule, const struct team *team)
{
    for (int64_t distance = 1; distance < team->size; distance *= 2) {
        schedule_send(schedule, team, team_shift(team, team->rank, (int)distance), &signal);
        schedule_receive_last(schedule, team, team_shift(team, team->rank, (int)-distance), &received_signal);
    }
}

static int tree_bits(const struct team *team)
{
    return team->is_oversubscribed ? RADIX_64_TREE : RADIX_4_TREE;
}

/* Member 0 finishes this only once all members have entered it. */
static void schedule_fan_in(struct schedule *schedule, const struct team *team)
{
    struct tree tree = tree_at(team->rank, team->size, tree_bits(team));
    for (int child = tree.end; (child = tree_child_before(&tree, child)) != team->rank;)
        schedule_receive(schedule, team, child, &received_signal);
    schedule_wait(schedule);
    if (team->rank != 0)
        schedule_send(schedule, team, tree.parent, &signal);
}

static void schedule_fan_out(struct schedule *schedule, const struct team *team)
{
    schedule_broadcast_by_tree(schedule, team, 0, team->rank == 0 ? &signal : &received_signal,
                               tree_bits(team));
}

/* When oversubscribed, each round costs every rank a context switch. A wide tree has the fewest rounds. */
static enum algorithm choose(const struct team *team)
{
    bool wants_tree = team->is_oversubscribed && team->size > 2;
    return forced_or(BARRIER_DISSEMINATION, BARRIER_TREE, wants_tree ? BARRIER_TREE : BARRIER_DISSEMINATION);
}

void schedule_barrier(struct schedule *schedule, const struct team *team)
{
    if (!team->hosts && choose(team) == BARRIER_DISSEMINATION) {
        schedule_dissemination_barrier(schedule, team);
        return;
    }
    const struct team *within = team->hosts ? &team->hosts->within : team;
    schedule_fan_in(schedule, within);
    if (team->hosts && within->rank == 0)
        schedule_barrier(schedule, &team->hosts->leaders);
    schedule_fan_out(schedule, within);
}

void schedule_barrier_between_groups(struct schedule *schedule)
{
    const struct team *local = schedule_local_team(schedule);
    schedule_fan_in(schedule, local);
    if (local->rank == 0)
        schedule_swap(schedule, schedule->team, 0, &signal, &received_signal);
    schedule_fan_out(schedule, local);
}
