/* Performance variables: the engine's counters.
 *
 * The engine always counts, and knows nothing of tools. A handle to a total keeps the difference that it saw
 * while it was started, so each session can start, stop and reset its own. A level is simply read.
 */
#include <stdlib.h>

#include "engine/counters.h"
#include "mpit/catalogue.h"
#include "transport/fabric/fabric.h"

struct pvar {
    struct item_label label;
    const uint64_t *counter;
    int pvar_class;
};

struct MPI_T_pvar_session_t {
    struct link link;
    struct list handles;
};

struct MPI_T_pvar_handle_t {
    struct link link;
    const struct pvar *pvar;
    bool is_started;
    uint64_t offset; /* the value, less the counter while it is started */
};

#define PVAR(field, pvar_class, description)                                                                 \
    {                                                                                                        \
        {#field, description}, &counters.field, MPI_T_PVAR_CLASS_##pvar_class                                \
    }

#define FABRIC_PVAR(field, description)                                                                      \
    {                                                                                                        \
        {"fabric_" #field, description}, &fabric_counters.field, MPI_T_PVAR_CLASS_COUNTER                    \
    }

static const struct pvar pvar_table[] = {
    PVAR(messages_sent, COUNTER, "Messages sent, including those within collectives, windows and files."),
    PVAR(bytes_sent, AGGREGATE, "The bytes of those messages, without headers."),
    PVAR(messages_received, COUNTER, "Messages that were matched with a receive."),
    PVAR(bytes_received, AGGREGATE, "The bytes of those messages, without headers."),
    PVAR(single_copy_bytes, AGGREGATE, "Bytes that this rank copied straight from or to another's memory."),
    PVAR(sleeps, COUNTER, "Times that this rank went to sleep while it waited."),
    PVAR(posted_receives, LEVEL, "Receives that wait for a message."),
    PVAR(unexpected_messages, LEVEL, "Messages that wait for a receive."),
    PVAR(unexpected_bytes, LEVEL, "The memory that holds them, which DUNLIN_BUFFER_LIMIT bounds."),
    FABRIC_PVAR(connections, "Peers to which this rank has begun to send over UCX or libfabric."),
    FABRIC_PVAR(registrations, "Times that this rank has registered the program's memory with a fabric."),
};

_Static_assert(LENGTH_OF(pvar_table) * sizeof(uint64_t) == sizeof counters + sizeof fabric_counters,
               "every counter has a variable");

static struct list sessions;

static struct item_label pvar_label(int index)
{
    return pvar_table[index].label;
}

const struct catalogue pvars = {LENGTH_OF(pvar_table), pvar_label};

static bool is_level(const struct pvar *pvar)
{
    return pvar->pvar_class == MPI_T_PVAR_CLASS_LEVEL;
}

int pvar_find(const char *name, int pvar_class, int *index)
{
    int found;
    int error = catalogue_find(&pvars, name, &found);
    if (error)
        return error;
    if (pvar_table[found].pvar_class != pvar_class)
        return MPI_T_ERR_INVALID_NAME;
    *index = found;
    return MPI_SUCCESS;
}

int pvar_describe(int index, struct tool_labels labels, int *verbosity, int *pvar_class,
                  MPI_Datatype *datatype, MPI_T_enum *enumeration, int *bind, int *is_read_only,
                  int *is_continuous, int *is_atomic)
{
    int error = catalogue_describe(&pvars, index, labels);
    if (error)
        return error;
    const struct pvar *pvar = &pvar_table[index];
    STORE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    STORE(pvar_class, pvar->pvar_class);
    STORE(datatype, MPI_UNSIGNED_LONG_LONG);
    STORE(enumeration, MPI_T_ENUM_NULL);
    STORE(bind, MPI_T_BIND_NO_OBJECT);
    STORE(is_read_only, is_level(pvar));
    STORE(is_continuous, is_level(pvar));
    STORE(is_atomic, !is_level(pvar));
    return MPI_SUCCESS;
}

int pvar_session_create(MPI_T_pvar_session *session)
{
    int error = tool_check_initialized();
    if (error)
        return error;
    *session = calloc(1, sizeof **session);
    if (!*session)
        return MPI_T_ERR_OUT_OF_SESSIONS;
    list_append(&sessions, &(*session)->link);
    return MPI_SUCCESS;
}

static void destroy_session(MPI_T_pvar_session session)
{
    for (struct link *link = session->handles.first, *next; link; link = next) {
        next = link->next;
        free(link);
    }
    list_remove(&sessions, &session->link);
    free(session);
}

static int check_pvar_session(MPI_T_pvar_session session)
{
    return tool_check_member(&sessions, session, MPI_T_ERR_INVALID_SESSION);
}

static int check_handle(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    int error = check_pvar_session(session);
    return error ? error : tool_check_member(&session->handles, handle, MPI_T_ERR_INVALID_HANDLE);
}

int pvar_session_free(MPI_T_pvar_session *session)
{
    int error = check_pvar_session(*session);
    if (error)
        return error;
    destroy_session(*session);
    *session = MPI_T_PVAR_SESSION_NULL;
    return MPI_SUCCESS;
}

void pvar_sessions_free_all(void)
{
    while (sessions.first)
        destroy_session((MPI_T_pvar_session)sessions.first);
}

int pvar_open(MPI_T_pvar_session session, int index, const void *object, MPI_T_pvar_handle *handle,
              int *count)
{
    (void)object;
    int error = check_pvar_session(session);
    if (!error)
        error = catalogue_check(&pvars, index);
    if (error)
        return error;
    *handle = calloc(1, sizeof **handle);
    if (!*handle)
        return MPI_T_ERR_OUT_OF_HANDLES;
    (*handle)->pvar = &pvar_table[index];
    (*handle)->is_started = is_level(&pvar_table[index]);
    list_append(&session->handles, &(*handle)->link);
    *count = 1;
    return MPI_SUCCESS;
}

int pvar_close(MPI_T_pvar_session session, MPI_T_pvar_handle *handle)
{
    int error = check_handle(session, *handle);
    if (error)
        return error;
    list_remove(&session->handles, &(*handle)->link);
    free(*handle);
    *handle = MPI_T_PVAR_HANDLE_NULL;
    return MPI_SUCCESS;
}

static uint64_t value_of(MPI_T_pvar_handle handle)
{
    return handle->offset + (handle->is_started ? *handle->pvar->counter : 0);
}

static int set_value(MPI_T_pvar_handle handle, uint64_t value)
{
    if (is_level(handle->pvar))
        return MPI_T_ERR_PVAR_NO_WRITE;
    handle->offset += value - value_of(handle);
    return MPI_SUCCESS;
}

static int apply(MPI_T_pvar_handle handle, enum pvar_change change)
{
    if (change == PVAR_RESET)
        return set_value(handle, 0);
    if (is_level(handle->pvar))
        return MPI_T_ERR_PVAR_NO_STARTSTOP;
    uint64_t value = value_of(handle);
    handle->is_started = change == PVAR_START;
    return set_value(handle, value);
}

int pvar_change(MPI_T_pvar_session session, MPI_T_pvar_handle handle, enum pvar_change change)
{
    if (handle != MPI_T_PVAR_ALL_HANDLES) {
        int error = check_handle(session, handle);
        return error ? error : apply(handle, change);
    }
    int error = check_pvar_session(session);
    if (error)
        return error;
    for (struct link *link = session->handles.first; link; link = link->next)
        (void)apply((MPI_T_pvar_handle)link, change); /* the standard ignores continuous variables here */
    return MPI_SUCCESS;
}

static int check_access(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *buffer)
{
    int error = check_handle(session, handle);
    if (error)
        return error;
    return buffer ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}

int pvar_read(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *buffer)
{
    int error = check_access(session, handle, buffer);
    if (!error)
        *(unsigned long long *)buffer = value_of(handle);
    return error;
}

int pvar_read_and_reset(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *buffer)
{
    int error = pvar_read(session, handle, buffer);
    return error ? error : set_value(handle, 0);
}

int pvar_write(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *buffer)
{
    int error = check_access(session, handle, buffer);
    return error ? error : set_value(handle, *(const unsigned long long *)buffer);
}
