#include "comm/communicator.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/object_name.h"
#include "boot/boot.h"
#include "comm/memory_kinds.h"
#include "object/attribute.h"
#include "object/error_codes.h"
#include "object/group_operations.h"
#include "object/info.h"
#include "p2p/buffered.h"

/* No code uses these assertions. They are kept only for MPI_Comm_get_info. */
static const char *const assertions[] = {
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
};

int comm_require_subgroup(const struct comm *comm, const struct group *group)
{
    int common;
    int error = group_count_common(group, comm->group, &common);
    if (error || common == group->size)
        return error;
    return fail(MPI_ERR_GROUP, "%d of the group's processes are not in %s", group->size - common,
                comm_name(comm));
}

int comm_require_intra(const struct comm *comm)
{
    if (!comm_is_inter(comm))
        return MPI_SUCCESS;
    return fail(MPI_ERR_COMM, "%s is an intercommunicator; this call needs an intracommunicator",
                comm_name(comm));
}

int comm_require_inter(const struct comm *comm)
{
    return comm_is_inter(comm) ? MPI_SUCCESS
                               : fail(MPI_ERR_COMM, "%s is not an intercommunicator", comm_name(comm));
}

int comm_get_rank(const struct comm *comm, int *rank)
{
    *rank = comm->rank;
    return MPI_SUCCESS;
}

int comm_get_size(const struct comm *comm, int *size)
{
    *size = comm->size;
    return MPI_SUCCESS;
}

int comm_get_group(const struct comm *comm, struct group **group)
{
    *group = group_open(comm->group);
    return MPI_SUCCESS;
}

int comm_get_remote_size(const struct comm *comm, int *size)
{
    int error = comm_require_inter(comm);
    if (!error)
        *size = comm->target_count;
    return error;
}

int comm_get_remote_group(const struct comm *comm, struct group **group)
{
    int error = comm_require_inter(comm);
    if (!error)
        *group = group_open(comm->targets);
    return error;
}

int comm_test_inter(const struct comm *comm, int *flag)
{
    *flag = comm_is_inter(comm);
    return MPI_SUCCESS;
}

int comm_compare(const struct comm *left, const struct comm *right, int *result)
{
    int local;
    int remote;
    int error = group_compare(left->group, right->group, &local);
    if (!error)
        error = group_compare(left->targets, right->targets, &remote);
    if (error)
        return error;
    if (local == MPI_UNEQUAL || remote == MPI_UNEQUAL)
        *result = MPI_UNEQUAL;
    else if (local == MPI_SIMILAR || remote == MPI_SIMILAR)
        *result = MPI_SIMILAR;
    else
        *result = left == right ? MPI_IDENT : MPI_CONGRUENT;
    return MPI_SUCCESS;
}

int comm_set_name(struct comm *comm, const char *name)
{
    return name_replace(&comm->name, name, "a communicator's name");
}

int comm_get_name(const struct comm *comm, char *name, int *length)
{
    const char *text = comm ? comm->name : "MPI_COMM_NULL";
    *length = snprintf(name, MPI_MAX_OBJECT_NAME, "%s", text ? text : "");
    return MPI_SUCCESS;
}

/* A communicator gets an info object only once a hint differs from its default. */
int comm_set_hints(struct comm *comm, const struct info *info)
{
    int error = memory_kinds_keep_assertion(comm, info);
    for (size_t position = 0; info && position < LENGTH_OF(assertions) && !error; position++) {
        const char *key = assertions[position];
        bool previous = info_boolean(comm->hints, key, false);
        if (info_boolean(info, key, previous) == previous)
            continue;
        if (!comm->hints)
            error = info_create(&comm->hints);
        if (!error)
            error = info_set_boolean(comm->hints, key, !previous);
    }
    return error;
}

int comm_get_hints(const struct comm *comm, struct info **info)
{
    int error = info_create(info);
    for (size_t position = 0; position < LENGTH_OF(assertions) && !error; position++) {
        const char *key = assertions[position];
        error = info_set_boolean(*info, key, info_boolean(comm->hints, key, false));
    }
    if (!error)
        error = memory_kinds_of_comm(comm, *info);
    return info_deliver(info, error);
}

/* False unless the keyval is predefined. The value is NULL for one that is not set. */
static bool find_predefined(int keyval, int **value)
{
    static int greatest_tag = INT_MAX;
    static int any_rank = MPI_ANY_SOURCE;
    static int no_rank = MPI_PROC_NULL;
    static int yes = true;
    static int no = false;
    switch (keyval) {
    case MPI_TAG_UB:
        *value = &greatest_tag;
        return true;
    case MPI_IO:
        *value = &any_rank;
        return true;
    case MPI_HOST:
        *value = &no_rank;
        return true;
    case MPI_WTIME_IS_GLOBAL:
        *value = boot.job->hosts ? &no : &yes;
        return true;
    case MPIX_FT:
        *value = boot.tolerates_faults ? &yes : &no;
        return true;
    case MPI_APPNUM:
        *value = boot.app_number >= 0 ? &boot.app_number : NULL;
        return true;
    case MPI_UNIVERSE_SIZE:
        *value = boot.universe_size > 0 ? &boot.universe_size : NULL;
        return true;
    case MPI_LASTUSEDCODE:
        *value = &code_last_class;
        return true;
    default:
        return false;
    }
}

/* Every communicator has the predefined attributes, since a program with sessions has no world to ask. */
int comm_get_attribute(const struct comm *comm, int keyval, void *value, int *flag)
{
    int *predefined;
    if (!find_predefined(keyval, &predefined))
        return attribute_get(comm, &comm->attributes, keyval, value, flag);
    *flag = predefined != NULL;
    if (predefined)
        *(int **)value = predefined;
    return MPI_SUCCESS;
}

int comm_prepare_free(struct comm *comm)
{
    int error = attributes_clear(comm, &comm->attributes);
    return error ? error : bsend_pool_close(&comm->bsend_pool);
}

int comm_free(struct comm **comm)
{
    if (object_index(*comm) < COMM_PREDEFINED)
        return fail(MPI_ERR_COMM, "%s cannot be freed",
                    abi_predefined[OBJECT_COMM][object_index(*comm)].name);
    int error = comm_prepare_free(*comm);
    if (!error)
        comm_discard(comm);
    return error;
}
