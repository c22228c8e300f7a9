#include "mpiexec/placement/shares.h"

#include "base/assert.h"

struct division {
    const struct topology *topology;
    struct runs units; /* cores or hardware threads */
    int least;         /* units in a share */
};

/* A way to part some units and their ranks in two. */
struct cut {
    int units; /* in the first part */
    int ranks;
    enum level level;
    double smaller_share;
    int imbalance; /* between the numbers of ranks */
};

static bool is_better(const struct cut *cut, const struct cut *other)
{
    if (cut->level != other->level)
        return cut->level < other->level;
    if (cut->smaller_share != other->smaller_share)
        return cut->smaller_share > other->smaller_share;
    return cut->imbalance < other->imbalance;
}

/* The caches below L3 are not worth reading at every start (agent/read_topology.h). */
static enum level boundary_before(const struct division *division, struct run unit)
{
    enum level level = topology_boundary(division->topology, unit.first);
    return level == LEVEL_L2 || level == LEVEL_L1 ? LEVEL_CORE : level;
}

static struct cut choose_cut(const struct division *division, const struct run *units, int count, int ranks)
{
    struct cut best = {.level = LEVELS};
    for (int left = 1; left < count; left++) {
        enum level level = boundary_before(division, units[left]);
        int fair = ranks * left / count;
        for (int taken = (int)maximum(fair, 1); taken <= fair + 1 && taken < ranks; taken++) {
            double first = (double)left / taken;
            double second = (double)(count - left) / (ranks - taken);
            struct cut cut = {left, taken, level, first < second ? first : second, abs(ranks - 2 * taken)};
            if (cut.smaller_share >= division->least && is_better(&cut, &best))
                best = cut;
        }
    }
    ASSERT(best.level < LEVELS);
    return best;
}

static void divide(const struct division *division, const struct run *units, int count, int ranks,
                   struct cpu_mask *masks)
{
    if (ranks == 1) {
        topology_add_to_mask(division->topology, (struct run){units[0].first, units[count - 1].end}, masks);
        return;
    }
    struct cut cut = choose_cut(division, units, count, ranks);
    divide(division, units, cut.units, cut.ranks, masks);
    divide(division, units + cut.units, count - cut.units, ranks - cut.ranks, masks + cut.ranks);
}

void shares_divide(const struct topology *topology, int ranks, struct cpu_mask *masks)
{
    ASSERT(ranks <= topology->count);
    enum level unit = ranks <= topology_count(topology, LEVEL_CORE) ? LEVEL_CORE : LEVEL_HWTHREAD;
    struct runs units = topology_objects(topology, unit, topology_whole(topology));
    divide(&(struct division){topology, units, units.count / ranks}, units.items, units.count, ranks, masks);
    free(units.items);
}
