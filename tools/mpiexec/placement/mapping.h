/* The first step of placement: which host each rank runs on. Nothing here does I/O or keeps state.
 *
 * Ranks are dealt out to the hosts until their slots are full, and then the next round begins. `--rank-by`
 * then keeps each host's number of ranks, and deals their numbers out again in another order.
 */
#pragma once

#include "mpiexec/allocation/hostlist.h"
#include "mpiexec/placement/topology.h"

/* How many consecutive ranks a host gets at its turn. */
enum turn_kind { TURN_UNSET, TURN_ALL, TURN_PER_OBJECT };

struct turn {
    enum turn_kind kind;
    enum level level; /* LEVEL_HOST makes it one rank */
};

/* A line of a rank file. */
struct fixed_rank {
    int host;         /* its position in the mapping's `named_hosts` */
    bool is_relative; /* or rather among the job's hosts */
    char *cpus;       /* an item of a binding's list, or NULL */
};

/* All zeros fills each host's slots in turn. */
struct mapping {
    int ranks_per_object; /* takes the place of the hosts' slots, unless it is 0 */
    enum level object;
    int cpus_per_rank;     /* a host has room for no more ranks than have so many CPUs each; or 0 */
    enum level cpu_group;  /* within one of which a rank has those CPUs */
    int most_per_host;     /* in a round; or 0 */
    bool counts_hwthreads; /* as CPUs and as slots, in place of cores */
    bool fills_own_host;   /* where no hosts are named, this one has a slot for each CPU */
    bool counts_lines;     /* a host has a slot for each of its lines in the host file */
    bool avoids_own_host;
    bool has_one_round;
    bool spreads_excess; /* later rounds give each host one rank */
    struct turn dealing;
    struct turn ranking;

    struct fixed_rank *fixed; /* by rank; these replace all of the above */
    int fixed_count;
    bool repeats_fixed; /* for further ranks */
    struct host_list named_hosts;
};

struct site {
    const struct host_entry *entry;
    const struct topology *topology; /* NULL if it is not known */
    bool is_own_host;
    int taken; /* of its slots in the first round, by programs that name their own hosts */
};

struct sites {
    struct site *items;
    int count;
};

/* Whether the ranks that a host gets depend on its topology. Without that it has room for one rank. */
bool mapping_needs_topology(const struct mapping *mapping, const struct host_entry *entry);

/* The ranks of one round, and the most that the hosts may get in all. */
int64_t mapping_count_slots(const struct mapping *mapping, struct sites sites);
int64_t mapping_limit(const struct mapping *mapping, struct sites sites);

/* Gives each of `count` ranks the position of its site, after `earlier` ranks have had theirs. Together they
 * must be within the limit. */
void mapping_choose(const struct mapping *mapping, struct sites sites, int64_t earlier, int count,
                    int *chosen);
