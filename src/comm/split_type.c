/* MPI_Comm_split_type. A process may pass MPI_UNDEFINED without knowing the others' type, so every type
 * begins with exactly one split of the parent. */
#include "coll/algorithms/internal.h"
#include "comm/construct.h"
#include "object/hardware_topology.h"
#include "object/session.h"

#define RESOURCE_KEY "mpi_hw_resource_type"

typedef bool relation(struct process one, struct process other);

static bool share_job(struct process one, struct process other)
{
    return one.job == other.job;
}

static bool share_host(struct process one, struct process other)
{
    return share_job(one, other) && job_host_of(one.job, one.rank) == job_host_of(other.job, other.rank);
}

/* The lowest rank among those related to this process. All of them compute it without communicating. */
static int64_t first_related(struct comm *parent, relation *are_related)
{
    const struct group *group = comm_everyone(parent)->group;
    struct process self = group_process(group, group->rank);
    int rank = 0;
    while (!are_related(self, group_process(group, rank)))
        rank++;
    return rank;
}

/* Instances are numbered within a host, so the color names the host too. */
static int64_t color_of_instance(struct comm *parent, int instance)
{
    return instance < 0 ? NO_COLOR : first_related(parent, share_host) << 32 | instance;
}

static int64_t color_of_resource(struct comm *parent, const char *name)
{
    int level = strcmp(name, "mpi_shared_memory") == 0 ? LEVEL_HOST : hardware_find_level(name);
    if (level < 0)
        return NO_COLOR;
    int instances[HARDWARE_LEVELS] = {0};
    if (level != LEVEL_HOST)
        hardware_locate(instances);
    return color_of_instance(parent, instances[level]);
}

static int64_t color_of_set(struct comm *parent, const char *name)
{
    enum process_set set = parent->session ? session_find_set(name) : PROCESS_SETS;
    if (set == PROCESS_SETS)
        return NO_COLOR;
    return set == SET_WORLD ? first_related(parent, share_job) : comm_everyone(parent)->rank;
}

/* Collective. The highest level at which the processes are not all alike, or else HARDWARE_LEVELS. */
static int find_dividing_level(struct comm *parent, const int instances[HARDWARE_LEVELS], int *level)
{
    struct {
        int64_t greatest;
        int64_t least_negated; /* so that one reduction finds both */
    } colors[HARDWARE_LEVELS];
    for (int each = 0; each < HARDWARE_LEVELS; each++) {
        colors[each].greatest = color_of_instance(parent, instances[each]);
        colors[each].least_negated = -colors[each].greatest;
    }
    int error =
        internal_allreduce(comm_everyone(parent), colors, 2 * HARDWARE_LEVELS, DATATYPE_INT64_T, OP_MAX);
    *level = 0;
    while (*level < HARDWARE_LEVELS && colors[*level].greatest == -colors[*level].least_negated)
        ++*level;
    return error;
}

static int split_unguided(struct comm *parent, struct info *info, struct comm **comm)
{
    int instances[HARDWARE_LEVELS];
    hardware_locate(instances);
    int level;
    int error = find_dividing_level(parent, instances, &level);
    if (error || level == HARDWARE_LEVELS)
        return error;
    error = comm_split_wide(parent, color_of_instance(parent, instances[level]), 0, comm);
    if (!error && *comm && info)
        error = info_set(info, RESOURCE_KEY, hardware_level_name(level));
    return comm_deliver(comm, error);
}

static int choose_color(struct comm *parent, int type, const struct info *info, int64_t *color)
{
    const char *resource = info_find(info, RESOURCE_KEY);
    const char *set = type == MPI_COMM_TYPE_RESOURCE_GUIDED ? info_find(info, "mpi_pset_name") : NULL;
    bool is_guided = type == MPI_COMM_TYPE_HW_GUIDED || type == MPI_COMM_TYPE_RESOURCE_GUIDED;
    if (type == MPI_COMM_TYPE_SHARED)
        *color = color_of_instance(parent, 0);
    else if (type == MPI_COMM_TYPE_HW_UNGUIDED)
        *color = 0;
    else if (!is_guided && type != MPI_UNDEFINED)
        return fail(MPI_ERR_ARG, "split_type is %d, which is no MPI_COMM_TYPE_ constant", type);
    else if (set && resource)
        return fail(MPI_ERR_INFO, "info has both mpi_pset_name and " RESOURCE_KEY "; give only one");
    else if (set)
        *color = color_of_set(parent, set);
    else
        *color = is_guided && resource ? color_of_resource(parent, resource) : NO_COLOR;
    return MPI_SUCCESS;
}

int comm_split_type(struct comm *parent, int type, int key, struct info *info, struct comm **comm)
{
    int64_t color;
    int error = choose_color(parent, type, info, &color);
    if (!error)
        error = comm_split_wide(parent, color, key, comm);
    if (!error && *comm && type == MPI_COMM_TYPE_HW_UNGUIDED) {
        struct comm *participants = *comm;
        *comm = NULL;
        error = split_unguided(participants, info, comm);
        comm_discard(&participants);
    }
    if (!error && *comm)
        error = comm_set_hints(*comm, info);
    return comm_deliver(comm, error);
}
