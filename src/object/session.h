/* Sessions. Each is one user of the runtime, so the library runs for as long as any is open.
 *
 * Groups and communicators point to the session that they derive from, until it is finalized.
 */
#pragma once

#include "engine/group.h"

struct session {
    struct owner owner;
    int thread_level;
    struct bsend_pool *bsend_pool;
};

enum process_set { SET_WORLD, SET_SELF, PROCESS_SETS };

/* PROCESS_SETS if no set has the name. */
enum process_set session_find_set(const char *name);

/* The MPI functions. */
int session_init(MPI_Info info, MPI_Errhandler errhandler, MPI_Session *handle);
int session_finalize(struct session **session);
int session_get_info(const struct session *session, struct info **info);
int session_count_sets(int *count);
int session_get_set_name(int position, int *length, char *name);
int session_get_set_info(const char *name, struct info **info);
int session_get_set_group(struct session *session, const char *name, struct group **group);
