/* For test programs that spawn themselves. A child's first argument names its role. */
#pragma once

#include "check.h"

enum { LONG_COUNT = 100000 }; /* integers in a message that waits for its receive */

static char *program;

static inline int remote_size_of(MPI_Comm comm)
{
    int size;
    MPI_Comm_remote_size(comm, &size);
    return size;
}

static inline MPI_Comm parent_of_job(void)
{
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    return parent;
}

static inline bool has_role(char **arguments, const char *role)
{
    return arguments[1] && strcmp(arguments[1], role) == 0;
}

static inline MPI_Info info_of(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

/* The last rank is the root. */
static inline MPI_Comm spawn_role(char *role, int count, MPI_Comm comm)
{
    MPI_Comm children;
    CHECK_EQUAL(MPI_Comm_spawn(program, (char *[]){role, NULL}, count, MPI_INFO_NULL, size_of(comm) - 1, comm,
                               &children, MPI_ERRCODES_IGNORE),
                MPI_SUCCESS);
    CHECK_EQUAL(remote_size_of(children), count);
    return children;
}

static inline void disconnect(MPI_Comm comm)
{
    CHECK_EQUAL(MPI_Comm_disconnect(&comm), MPI_SUCCESS);
    CHECK(comm == MPI_COMM_NULL);
}

/* Every rank sends to every target, of either kind of communicator. */
static inline void exchange(MPI_Comm comm, int count)
{
    int is_inter;
    MPI_Comm_test_inter(comm, &is_inter);
    int targets = is_inter ? remote_size_of(comm) : size_of(comm);
    int *outgoing = test_allocate(sizeof(int) * count * 2);
    int *incoming = outgoing + count;
    MPI_Request *sends = test_allocate(targets * sizeof(MPI_Request));
    for (int index = 0; index < count; index++)
        outgoing[index] = index ^ rank_in(comm);
    for (int target = 0; target < targets; target++)
        MPI_Isend(outgoing, count, MPI_INT, target, 5, comm, &sends[target]);
    for (int source = 0; source < targets; source++) {
        CHECK_EQUAL(MPI_Recv(incoming, count, MPI_INT, source, 5, comm, MPI_STATUS_IGNORE), MPI_SUCCESS);
        for (int index = 0; index < count; index++)
            CHECK_EQUAL(incoming[index], index ^ source);
    }
    for (int target = 0; target < targets; target++)
        CHECK_EQUAL(MPI_Wait(&sends[target], MPI_STATUS_IGNORE), MPI_SUCCESS);
    free(sends);
    free(outgoing);
}

static inline void exchange_and_disconnect(MPI_Comm comm)
{
    exchange(comm, 1);
    exchange(comm, LONG_COUNT);
    disconnect(comm);
}

/* The error's text holds the words. */
static inline void check_text(int code, const char *words)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    if (!strstr(text, words))
        fprintf(stderr, "\"%s\" lacks \"%s\"\n", text, words);
    CHECK(strstr(text, words));
}

/* Only the first job reports to the runner; mpiexec does so for a child that fails. */
static inline int child_end(void)
{
    CHECK_EQUAL(MPI_Finalize(), MPI_SUCCESS);
    return 0;
}
