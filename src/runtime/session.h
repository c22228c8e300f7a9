/* The MPI functions of sessions. Each session is one user of the library, which runs while any is open. */
#pragma once

#include "object/session.h"

int session_init(MPI_Info info, MPI_Errhandler errhandler, MPI_Session *handle);
int session_finalize(struct session **session);
int session_get_info(const struct session *session, struct info **info);
int session_count_sets(int *count);
int session_get_set_name(int position, int *length, char *name);
int session_get_set_info(const char *name, struct info **info);
int session_get_set_group(struct session *session, const char *name, struct group **group);
