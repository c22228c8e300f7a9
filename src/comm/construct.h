/* Communicator constructors.
 *
 * Each has the same three steps: every member allocates a draft, which gives it a local id; the members
 * gather each other's ids; every member completes its draft. They need not agree on a common context id.
 *
 * An intercommunicator comes with two private intracommunicators: `local` over its own group, and `united`
 * over both. Its constructors run on `united`, so they are those of an intracommunicator.
 */
#pragma once

#include "comm/communicator.h"
#include "comm/group_allgather.h"
#include "engine/request.h"

/* Collective. A live duplicate with no attributes, hints or topology. */
int comm_duplicate_bare(struct comm *parent, struct comm **comm);

/* The same, but the program has no handle to it. It belongs to the window or file `host`, which may be NULL.
 * Free it with comm_release. */
int comm_duplicate_private(struct comm *parent, void *host, struct comm **comm);

/* Collective over the call's group, whose members need share no communicator. The result is live, and has the
 * handler MPI_ERRORS_ARE_FATAL. */
int comm_from_group(const struct group_call *call, struct comm **comm);

enum { NO_COLOR = -1 };

/* MPI_Comm_split with wider colors. A process whose color is negative gets NULL. */
int comm_split_wide(struct comm *parent, int64_t color, int key, struct comm **comm);

/* Gives a new communicator the error handler and session of the one that it was made from. */
void comm_inherit(struct comm *comm, const struct comm *parent);

/* The three steps, for callers that exchange the ids themselves. */

enum { DRAFT_MAIN, DRAFT_LOCAL, DRAFT_UNITED, DRAFT_PARTS };

/* What each member sends to the others. An intracommunicator has only its main part. */
struct draft_ids {
    struct comm_id parts[DRAFT_PARTS];
};

/* The result is live and accepts messages. It ends with comm_release, whether completed or not. */
int comm_draft(bool is_inter, struct comm **comm, struct draft_ids *own);

/* There are ids for each rank of either group. For an intracommunicator, pass its group and ids twice. */
int comm_complete(struct comm *comm, struct group *group, const struct draft_ids *ids, struct group *remote,
                  const struct draft_ids *remote_ids);

/* The halves of comm_complete for a communicator with the members of another. In the second, the ids are in
 * the order of comm_everyone, and each is cut short after the parts that the communicator has. */
int comm_copy_groups(struct comm *comm, const struct comm *model);
int comm_take_ids(struct comm *comm, const struct comm_id *ids);

/* The MPI functions. A duplicate is made in the background if `request` is not NULL. */
int comm_duplicate(struct comm *parent, const struct info *hints, struct comm **comm,
                   struct request **request);
int comm_split(struct comm *parent, int color, int key, struct comm **comm);
int comm_split_type(struct comm *parent, int type, int key, struct info *info, struct comm **comm);
int comm_create(struct comm *parent, const struct group *group, struct comm **comm);
int comm_create_group(struct comm *parent, struct group *group, int tag, struct comm **comm);
int comm_create_from_group(MPI_Group group, const char *tag, MPI_Info info, MPI_Errhandler errhandler,
                           MPI_Comm *handle);
int intercomm_create(struct comm *local, int leader, MPI_Comm bridge, int remote_leader, int tag,
                     struct comm **comm);
int intercomm_create_from_groups(MPI_Group group, int leader, MPI_Group remote, int remote_leader,
                                 const char *tag, MPI_Info info, MPI_Errhandler errhandler, MPI_Comm *handle);
int intercomm_merge(struct comm *parent, bool is_high, struct comm **comm);
