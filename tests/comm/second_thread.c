/* A second thread opens a session, at MPI_THREAD_MULTIPLE, while the first is in a call that took no lock.
 * That happens once in a process's life, so TEST_CALL chooses the call. With "handover", the first thread
 * opens the session, at MPI_THREAD_SERIALIZED, and the second only uses it.
 *
 * run: 1 2 TEST_CALL=messages
 * run: 1 2 TEST_CALL=wait
 * run: 1 TEST_CALL=callback
 * run: 1 TEST_CALL=handover
 */
#include <pthread.h>
#include <stdatomic.h>

#include "check.h"

enum { ROUNDS = 3000 };

static pthread_t second_thread;
static _Atomic bool may_come;
static _Atomic bool has_finished;
static MPI_Session session = MPI_SESSION_NULL;
static MPI_Request signal_request = MPI_REQUEST_NULL;

static void exchange_with_self(MPI_Comm comm, int value)
{
    MPI_Request requests[2];
    int received = -1;
    MPI_Irecv(&received, 1, MPI_INT, rank_in(comm), 0, comm, &requests[0]);
    MPI_Isend(&value, 1, MPI_INT, rank_in(comm), 0, comm, &requests[1]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    CHECK_EQUAL(received, value);
}

static void open_serialized_session(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_SERIALIZED");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
}

static void *use_session(void *unused)
{
    MPI_Group group;
    MPI_Comm comm;
    while (!may_come)
        sched_yield();
    if (session == MPI_SESSION_NULL)
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "second_thread", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    for (int round = 0; round < ROUNDS; round++)
        exchange_with_self(comm, round);
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    if (signal_request != MPI_REQUEST_NULL)
        MPI_Grequest_complete(signal_request);
    MPI_Session_finalize(&session);
    has_finished = true;
    return unused;
}

static void pass_messages(void)
{
    for (int round = 0; !has_finished; round++) {
        exchange_with_self(MPI_COMM_WORLD, round);
        if (round == ROUNDS)
            may_come = true;
    }
}

static int report_nothing(void *state, MPI_Status *status)
{
    (void)state;
    return MPI_Status_set_cancelled(status, false);
}

static int free_nothing(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

static int cancel_nothing(void *state, int is_complete)
{
    (void)is_complete;
    return free_nothing(state);
}

/* Only the second thread can end this wait. */
static void wait_for_second_thread(void)
{
    MPI_Request request;
    MPI_Grequest_start(report_nothing, free_nothing, cancel_nothing, NULL, &request);
    signal_request = request;
    may_come = true;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static int outlast_second_thread(MPI_Comm comm, int key, void *value, void *state)
{
    (void)key;
    (void)value;
    exchange_with_self(comm, 1);
    may_come = true;
    while (!has_finished)
        sched_yield();
    return free_nothing(state);
}

static void run_callback(void)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, outlast_second_thread, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, NULL);
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
    MPI_Comm_free_keyval(&key);
}

int main(void)
{
    const char *call = getenv("TEST_CALL");
    CHECK(call);
    test_start_threads(MPI_THREAD_FUNNELED);
    bool is_handover = strcmp(call, "handover") == 0;
    if (is_handover)
        open_serialized_session();
    CHECK_EQUAL(pthread_create(&second_thread, NULL, use_session, NULL), 0);
    if (is_handover || strcmp(call, "messages") == 0)
        pass_messages();
    else if (strcmp(call, "wait") == 0)
        wait_for_second_thread();
    else
        run_callback();
    CHECK_EQUAL(pthread_join(second_thread, NULL), 0);
    exchange_with_self(MPI_COMM_WORLD, 0);
    return test_end();
}
