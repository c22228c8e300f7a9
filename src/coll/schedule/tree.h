/* K-nomial trees over a team, and a broadcast down one. */
#pragma once

#include "base/assert.h"
#include "coll/schedule/schedule.h"

/* A tree over members 0 to size - 1 with 0 at its top. Read in base 2^bits, a member's parent is the member
 * with its lowest nonzero digit cleared, so each subtree is a run of members. One bit gives a binomial
 * tree. */
struct tree {
    int parent;
    int end; /* of this member's subtree */
    int member;
    int bits;
};

enum { BINOMIAL_TREE = 1, RADIX_4_TREE = 2, RADIX_64_TREE = 6 };

/* The place value of the highest digit of a positive number. */
static inline int tree_place_value(int number, int bits)
{
    ASSERT(number > 0);
    return 1 << (31 - __builtin_clz(number)) / bits * bits;
}

static inline struct tree tree_at(int member, int size, int bits)
{
    if (member == 0)
        return (struct tree){-1, size, member, bits};
    int shift = __builtin_ctz(member) / bits * bits;
    int parent = (int)((int64_t)member >> (shift + bits) << (shift + bits));
    return (struct tree){parent, (int)minimum(size, member + (INT64_C(1) << shift)), member, bits};
}

/* The child whose subtree ends at `end`: the last child for the tree's own end, the one before it for that
 * child, and so on down to the member itself. */
static inline int tree_child_before(const struct tree *tree, int end)
{
    int last = end - 1 - tree->member;
    return last == 0 ? tree->member : tree->member + (last & -tree_place_value(last, tree->bits));
}

/* Ends its last round. */
void schedule_broadcast_by_tree(struct schedule *schedule, const struct team *team, int root,
                                const struct payload *data, int bits);
