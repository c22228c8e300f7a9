#include "coll/schedule/tree.h"

void schedule_broadcast_by_tree(struct schedule *schedule, const struct team *team, int root,
                                const struct payload *data, int bits)
{
    struct tree tree = tree_at(team_shift(team, team->rank, -root), team->size, bits);
    if (team->rank != root)
        schedule_receive_last(schedule, team, team_shift(team, root, tree.parent), data);
    for (int child = tree.end; (child = tree_child_before(&tree, child)) != tree.member;)
        schedule_send(schedule, team, team_shift(team, root, child), data);
    schedule_wait(schedule);
}
