/* Queries on communicators, their hints and attributes, and freeing them. */
#pragma once

#include "engine/comm_state.h"

/* The intracommunicator over all processes of a collective call: both groups of an intercommunicator. */
static inline struct comm *comm_everyone(struct comm *comm)
{
    return comm->united ? comm->united : comm;
}

/* The ranks in comm_everyone at which the local and the remote group start. */
static inline int comm_local_offset(const struct comm *comm)
{
    return comm->united ? comm->united->rank - comm->rank : 0;
}

static inline int comm_remote_offset(const struct comm *comm)
{
    return comm->united && comm_local_offset(comm) == 0 ? comm->size : 0;
}

/* Retires and releases a communicator, if any, and clears the pointer. It must have no attributes. */
static inline void comm_discard(struct comm **comm)
{
    if (!*comm)
        return;
    object_retire(*comm);
    comm_release(*comm);
    *comm = NULL;
}

/* For the end of a constructor: discards the communicator after an error, and returns the error. */
static inline int comm_deliver(struct comm **comm, int error)
{
    if (error)
        comm_discard(comm);
    return error;
}

int comm_require_subgroup(const struct comm *comm, const struct group *group);
int comm_require_intra(const struct comm *comm);
int comm_require_inter(const struct comm *comm);

/* Deletes the attributes and closes the attached buffer, as must happen before a handle goes. */
int comm_prepare_free(struct comm *comm);

/* The MPI functions. */
int comm_get_rank(const struct comm *comm, int *rank);
int comm_get_size(const struct comm *comm, int *size);
int comm_get_group(const struct comm *comm, struct group **group);
int comm_get_remote_size(const struct comm *comm, int *size);
int comm_get_remote_group(const struct comm *comm, struct group **group);
int comm_test_inter(const struct comm *comm, int *flag);
int comm_compare(const struct comm *left, const struct comm *right, int *result);
int comm_set_name(struct comm *comm, const char *name);
int comm_get_name(const struct comm *comm, char *name, int *length);
int comm_set_hints(struct comm *comm, const struct info *info);
int comm_get_hints(const struct comm *comm, struct info **info);
int comm_get_attribute(const struct comm *comm, int keyval, void *value, int *flag);
int comm_free(struct comm **comm);
