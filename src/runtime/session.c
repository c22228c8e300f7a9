#include "runtime/session.h"

#include <stdlib.h>

#include "base/thread_level.h"
#include "boot/boot.h"
#include "comm/communicator.h"
#include "comm/memory_kinds.h"
#include "engine/wait.h"
#include "object/argument_checks.h"
#include "object/errhandler.h"
#include "object/group_operations.h"
#include "object/info.h"
#include "p2p/buffered.h"
#include "runtime/init_finalize.h"
#include "stream/operation.h"

/* A component that opens a session cannot know what threads the others use, so the default is the safest. */
static int read_thread_level(const struct info *info, int *level)
{
    const char *name = info_find(info, "thread_level");
    *level = MPI_THREAD_MULTIPLE;
    if (!name || thread_level_find(name, level))
        return MPI_SUCCESS;
    return fail(MPI_ERR_INFO_VALUE, "thread_level is \"%s\", but must be a name such as MPI_THREAD_MULTIPLE",
                name);
}

static void destroy_session(struct session *session)
{
    free(session->memory_kinds);
    object_destroy(session);
}

static int open_session(const struct info *info, struct errhandler *errhandler, MPI_Session *handle)
{
    int level;
    int error = read_thread_level(info, &level);
    if (error)
        return error;
    struct session *session = object_create(OBJECT_SESSION, sizeof *session);
    if (!session)
        return fail_no_memory("a session");
    const char *kinds = info_find(info, MEMORY_KINDS_KEY);
    session->memory_kinds = kinds ? strdup(kinds) : NULL;
    error = kinds && !session->memory_kinds ? fail_no_memory("a session") : runtime_acquire(level);
    if (error) {
        destroy_session(session);
        return error;
    }
    session->thread_level = level;
    errhandler_attach(&session->owner, errhandler);
    *handle = session_to_handle(session);
    return MPI_SUCCESS;
}

/* The arguments are checked here and not in the binding, since their errors go to the handler among them. */
int session_init(MPI_Info info, MPI_Errhandler errhandler, MPI_Session *handle)
{
    struct errhandler *handler;
    struct info *hints = NULL;
    int error = errhandler_for_new_object(OBJECT_SESSION, errhandler, &handler);
    if (error)
        return error;
    error = check_pointer(handle, "session");
    if (!error && info != MPI_INFO_NULL)
        error = check_info(info, "info", &hints);
    if (!error)
        error = open_session(hints, handler, handle);
    if (error && handler)
        errhandler_blame_new_object(OBJECT_SESSION, handler);
    return error;
}

/* Frees the communicators that the program left. One that pending operations keep outlasts the session. */
static int release_objects(const struct session *session)
{
    struct comm *comm;
    for (uint32_t index = 0; (comm = object_next(OBJECT_COMM, &index));) {
        if (comm->session != session)
            continue;
        comm->session = NULL;
        int error = object_find(OBJECT_COMM, index) ? comm_free(&comm) : MPI_SUCCESS;
        if (error)
            return error;
    }
    struct group *group;
    for (uint32_t index = 0; (group = object_next(OBJECT_GROUP, &index));)
        if (group->session == session)
            group->session = NULL;
    return MPI_SUCCESS;
}

int session_finalize(struct session **session)
{
    int error = stream_operations_await(NULL, *session);
    if (!error)
        error = release_objects(*session);
    if (!error)
        error = bsend_pool_close(&(*session)->bsend_pool);
    if (error)
        return error;
    engine_flush();
    error = runtime_release();
    if (error)
        errhandler_blame(&(*session)->owner);
    errhandler_attach(&(*session)->owner, NULL);
    destroy_session(*session);
    *session = NULL;
    return error;
}

int session_get_info(const struct session *session, struct info **info)
{
    int error = info_create(info);
    if (!error)
        error = info_set(*info, "thread_level", thread_level_name(session->thread_level));
    if (!error)
        error = memory_kinds_of_session(session, *info);
    return info_deliver(info, error);
}

int session_count_sets(int *count)
{
    *count = PROCESS_SETS;
    return MPI_SUCCESS;
}

int session_get_set_name(int position, int *length, char *name)
{
    if (position >= PROCESS_SETS)
        return fail(MPI_ERR_ARG, "n is %d, but there are %d process sets", position, PROCESS_SETS);
    int error = check_natural(*length, "pset_len");
    if (!error)
        error = check_array(name, *length, "pset_name");
    if (!error)
        copy_text_out(process_set_names[position], length, name);
    return error;
}

/* Every process set is a range of the job's ranks. */
static int find_ranks(const char *name, int *first, int *size)
{
    enum process_set set = session_find_set(name);
    if (set == PROCESS_SETS)
        return fail(MPI_ERR_ARG, "no process set is named \"%s\"; there are %s and %s", name,
                    process_set_names[SET_WORLD], process_set_names[SET_SELF]);
    *first = set == SET_WORLD ? 0 : boot.rank;
    *size = set == SET_WORLD ? boot.job->size : 1;
    return MPI_SUCCESS;
}

int session_get_set_info(const char *name, struct info **info)
{
    int first;
    int size;
    int error = find_ranks(name, &first, &size);
    if (!error)
        error = info_create(info);
    return error ? error : info_deliver(info, info_set_number(*info, "mpi_size", size));
}

int session_get_set_group(struct session *session, const char *name, struct group **group)
{
    int first;
    int size;
    int error = find_ranks(name, &first, &size);
    if (!error)
        error = group_of_range(boot.job, first, 1, size, group);
    if (!error)
        *group = group_publish(*group, session);
    return error;
}
