/* Waiting, testing, cancelling and freeing; persistent and generalized requests.
 *
 * run: 1 2
 */
#include <limits.h>

#include "pattern.h"

static void test_nothing_active(void)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Status status;
    int index;
    int flag;
    MPI_Recv_init(NULL, 0, MPI_BYTE, 0, 0, WORLD, &requests[1]);
    MPI_Waitany(2, requests, &index, &status);
    CHECK(index == MPI_UNDEFINED && status.MPI_SOURCE == MPI_ANY_SOURCE && status.MPI_TAG == MPI_ANY_TAG);
    MPI_Testany(2, requests, &index, &flag, &status);
    CHECK(flag && index == MPI_UNDEFINED);
    MPI_Waitsome(2, requests, &index, (int[2]){0}, MPI_STATUSES_IGNORE);
    CHECK_EQUAL(index, MPI_UNDEFINED);
    MPI_Testall(2, requests, &flag, MPI_STATUSES_IGNORE);
    CHECK(flag && requests[1] != MPI_REQUEST_NULL);
    MPI_Request_free(&requests[1]);
}

static void test_any_and_some(void)
{
    MPI_Request requests[3];
    MPI_Status statuses[3];
    int indices[3];
    int count;
    int flag;
    for (int tag = 0; tag < 3; tag++)
        MPI_Irecv(NULL, 0, MPI_BYTE, 0, INT_MAX - tag, MPI_COMM_SELF, &requests[tag]);
    MPI_Testany(3, requests, indices, &flag, statuses);
    CHECK(!flag && indices[0] == MPI_UNDEFINED);
    MPI_Testsome(3, requests, &count, indices, statuses);
    CHECK_EQUAL(count, 0);
    MPI_Ssend(NULL, 0, MPI_BYTE, 0, INT_MAX - 2, MPI_COMM_SELF);
    MPI_Request_get_status_any(3, requests, indices, &flag, statuses);
    CHECK(flag && indices[0] == 2 && statuses[0].MPI_TAG == INT_MAX - 2 && requests[2] != MPI_REQUEST_NULL);
    MPI_Testall(3, requests, &flag, statuses);
    CHECK(!flag && requests[2] != MPI_REQUEST_NULL);
    MPI_Ssend(NULL, 0, MPI_BYTE, 0, INT_MAX, MPI_COMM_SELF);
    MPI_Waitsome(3, requests, &count, indices, statuses);
    CHECK(count == 2 && indices[0] == 0 && indices[1] == 2 && statuses[0].MPI_TAG == INT_MAX);
    MPI_Send(NULL, 0, MPI_BYTE, 0, INT_MAX - 1, MPI_COMM_SELF);
    MPI_Waitany(3, requests, indices, statuses);
    CHECK(indices[0] == 1 && requests[1] == MPI_REQUEST_NULL);
}

static void test_error_in_status(void)
{
    MPI_Request requests[3];
    MPI_Status statuses[3];
    int values[3];
    for (int tag = 0; tag < 3; tag++) {
        MPI_Irecv(&values[tag], 1, MPI_INT, 0, tag, MPI_COMM_SELF, &requests[tag]);
        MPI_Send((int[]){tag, tag}, tag == 1 ? 2 : 1, MPI_INT, 0, tag, MPI_COMM_SELF);
        statuses[tag].MPI_ERROR = -1;
    }
    CHECK_ERROR(MPI_Waitall(3, requests, statuses), MPI_ERR_IN_STATUS);
    for (int tag = 0; tag < 3; tag++)
        CHECK_ERROR(statuses[tag].MPI_ERROR, tag == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
}

static void test_cancelled_send(int bytes)
{
    unsigned char *data = pattern_make(bytes, 0);
    MPI_Request request;
    MPI_Status status;
    int flag;
    MPI_Issend(data, bytes, MPI_BYTE, next_rank(), 9, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    CHECK(was_cancelled(&status));
    MPI_Barrier(WORLD);
    MPI_Iprobe(MPI_ANY_SOURCE, 9, WORLD, &flag, &status);
    CHECK(!flag);

    MPI_Request receive;
    unsigned char *incoming = test_allocate(bytes);
    MPI_Irecv(incoming, bytes, MPI_BYTE, previous_rank(), 10, WORLD, &receive);
    MPI_Barrier(WORLD);
    MPI_Issend(data, bytes, MPI_BYTE, next_rank(), 10, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    CHECK(!was_cancelled(&status));
    MPI_Wait(&receive, &status);
    CHECK(pattern_holds(incoming, bytes, 1, 0));
    free(incoming);
    free(data);
}

/* The datatype and the communicator may be freed while a request still uses them. */
static void test_persistent(int count)
{
    unsigned char *outgoing = test_allocate(count);
    unsigned char *incoming = test_allocate(2 * (size_t)count);
    MPI_Datatype spaced = spaced_bytes(2);
    MPI_Comm comm;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Comm_dup(WORLD, &comm);
    MPI_Recv_init(incoming, count, spaced, previous_rank(), MPI_ANY_TAG, comm, &requests[0]);
    MPI_Ssend_init(outgoing, count, MPI_BYTE, next_rank(), 3, comm, &requests[1]);
    MPI_Type_free(&spaced);
    MPI_Comm_free(&comm);
    MPI_Start(&requests[0]);
    CHECK_ERROR(MPI_Start(&requests[0]), MPI_ERR_REQUEST);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], statuses);
    CHECK(was_cancelled(statuses));
    MPI_Barrier(WORLD);
    for (int round = 0; round < 3; round++) {
        pattern_fill(outgoing, count, 1, round);
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
        CHECK(pattern_holds(incoming, count, 2, round) && statuses[0].MPI_TAG == 3 &&
              !was_cancelled(statuses));
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    free(outgoing);
    free(incoming);
}

static void test_exchanges(int bytes)
{
    unsigned char *data = pattern_make(bytes, world_rank);
    unsigned char *other = test_allocate(bytes);
    MPI_Request request;
    MPI_Status status;
    MPI_Sendrecv_replace(data, bytes, MPI_BYTE, next_rank(), 1, previous_rank(), 1, WORLD, &status);
    CHECK(pattern_holds(data, bytes, 1, previous_rank()) && bytes_in(&status) == bytes);
    MPI_Isendrecv_replace(data, bytes, MPI_BYTE, previous_rank(), 2, next_rank(), MPI_ANY_TAG, WORLD,
                          &request);
    MPI_Wait(&request, &status);
    CHECK(pattern_holds(data, bytes, 1, world_rank) && status.MPI_TAG == 2);
    MPI_Isend(data, bytes, MPI_BYTE, next_rank(), 3, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Isendrecv(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, other, bytes, MPI_BYTE, previous_rank(), 3, WORLD,
                  &request);
    MPI_Wait(&request, &status);
    CHECK(pattern_holds(other, bytes, 1, previous_rank()));
    MPI_Barrier(WORLD);
    free(data);
    free(other);
}

static void test_null_process(void)
{
    MPI_Status status;
    MPI_Message message;
    int flag;
    MPI_Recv(&flag, 1, MPI_INT, MPI_PROC_NULL, 4, WORLD, &status);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG && bytes_in(&status) == 0);
    MPI_Improbe(MPI_PROC_NULL, 4, WORLD, &flag, &message, &status);
    CHECK(flag && message == MPI_MESSAGE_NO_PROC);
    status.MPI_SOURCE = 0;
    MPI_Mrecv(&flag, 1, MPI_INT, &message, &status);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && message == MPI_MESSAGE_NULL);
}

static int query(void *state, MPI_Status *status)
{
    (void)state;
    return MPI_Status_set_elements(status, MPI_INT, 3);
}

static int release(void *state)
{
    *(int *)state += 1;
    return MPI_SUCCESS;
}

static int cancel(void *state, int is_complete)
{
    *(int *)state += is_complete ? 100 : 10;
    return MPI_ERR_OTHER;
}

static void test_generalized(void)
{
    MPI_Request request;
    MPI_Status status;
    int calls = 0;
    int flag;
    MPI_Grequest_start(query, release, cancel, &calls, &request);
    MPI_Test(&request, &flag, &status);
    CHECK(!flag);
    CHECK_ERROR(MPI_Cancel(&request), MPI_ERR_OTHER);
    MPI_Grequest_complete(request);
    MPI_Wait(&request, &status);
    CHECK(calls == 11 && bytes_in(&status) == 3 * sizeof(int));

    MPI_Grequest_start(query, release, cancel, &calls, &request);
    MPI_Request copy = request;
    MPI_Request_free(&request);
    CHECK_EQUAL(calls, 11);
    MPI_Grequest_complete(copy);
    CHECK_EQUAL(calls, 12);
}

static void test_buffers(void)
{
    enum { BYTES = 200 * KIB, SIZE = BYTES + MPI_BSEND_OVERHEAD };
    unsigned char *data = pattern_make(BYTES, 1);
    void *buffer = test_allocate(SIZE);
    void *detached;
    MPI_Request flush;
    int flag;
    CHECK_ERROR(MPI_Bsend(data, 1, MPI_BYTE, 0, 0, MPI_COMM_SELF), MPI_ERR_BUFFER);
    MPI_Comm_attach_buffer(MPI_COMM_SELF, buffer, SIZE);
    CHECK_ERROR(MPI_Comm_attach_buffer(MPI_COMM_SELF, buffer, SIZE), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Bsend(data, BYTES, MPI_BYTE, 0, 0, MPI_COMM_SELF), MPI_SUCCESS);
    CHECK_ERROR(MPI_Bsend(data, BYTES, MPI_BYTE, 0, 0, MPI_COMM_SELF), MPI_ERR_BUFFER);
    memset(data, 0, BYTES);
    MPI_Comm_iflush_buffer(MPI_COMM_SELF, &flush);
    MPI_Test(&flush, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    MPI_Recv(data, BYTES, MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK(pattern_holds(data, BYTES, 1, 1));
    MPI_Comm_detach_buffer(MPI_COMM_SELF, &detached, &flag);
    CHECK(detached == buffer && flag == SIZE);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    free(buffer);
    free(data);
}

/* A poll stops at each long message, and the one that frees the buffer comes after several. */
static void test_room_behind_long_messages(void)
{
    enum { BYTES = 200 * KIB, SIZE = BYTES + MPI_BSEND_OVERHEAD, AHEAD = 8, AHEAD_BYTES = 4 * KIB };
    unsigned char *data = pattern_make(BYTES, 1);
    unsigned char *received = test_allocate(BYTES);
    void *buffer = test_allocate(SIZE);
    MPI_Request requests[AHEAD + 1];
    MPI_Comm_attach_buffer(MPI_COMM_SELF, buffer, SIZE);
    MPI_Irecv(received, BYTES, MPI_BYTE, 0, 0, MPI_COMM_SELF, &requests[AHEAD]);
    for (int index = 0; index < AHEAD; index++)
        MPI_Isend(data, AHEAD_BYTES, MPI_BYTE, 0, 1, MPI_COMM_SELF, &requests[index]);
    for (int round = 0; round < 2; round++)
        CHECK_ERROR(MPI_Bsend(data, BYTES, MPI_BYTE, 0, 0, MPI_COMM_SELF), MPI_SUCCESS);
    MPI_Wait(&requests[AHEAD], MPI_STATUS_IGNORE);
    for (int index = 0; index <= AHEAD; index++)
        MPI_Recv(received, BYTES, MPI_BYTE, 0, MPI_ANY_TAG, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK(pattern_holds(received, BYTES, 1, 1));
    MPI_Waitall(AHEAD, requests, MPI_STATUSES_IGNORE);
    MPI_Comm_detach_buffer(MPI_COMM_SELF, &(void *){NULL}, &(int){0});
    free(buffer);
    free(received);
    free(data);
}

static void test_bad_arguments(void)
{
    int value = 0;
    MPI_Request request;
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, world_size, 0, WORLD), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG);
    CHECK_ERROR(MPI_Send(&value, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Send_c(&value, INT64_MAX, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Sendrecv(NULL, 0, MPI_DATATYPE_NULL, 0, 0, NULL, 0, MPI_DATATYPE_NULL, 0, 0,
                             MPI_COMM_SELF, MPI_STATUS_IGNORE),
                MPI_SUCCESS);
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, 0, 0, (MPI_Comm)&value), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Irecv(&value, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Mrecv(&value, 1, MPI_INT, &(MPI_Message){MPI_MESSAGE_NULL}, MPI_STATUS_IGNORE),
                MPI_ERR_REQUEST);
    CHECK_ERROR(MPI_Get_count(MPI_STATUS_IGNORE, MPI_INT, &value), MPI_ERR_ARG);
    MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    CHECK_ERROR(MPI_Start(&request), MPI_ERR_REQUEST);
    CHECK_ERROR(MPI_Grequest_complete(request), MPI_ERR_REQUEST);
    MPI_Request stale = request;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_ERROR(MPI_Wait(&stale, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    CHECK_ERROR(MPI_Waitall(1, &stale, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST);
    CHECK_ERROR(MPI_Request_free(&request), MPI_ERR_REQUEST);
}

int main(void)
{
    test_start();
    test_return_errors();
    test_nothing_active();
    test_any_and_some();
    test_error_in_status();
    for (int bytes = 4; bytes <= MIB; bytes *= 64) {
        test_cancelled_send(bytes);
        test_persistent(bytes);
        test_exchanges(bytes);
    }
    test_null_process();
    test_generalized();
    test_buffers();
    test_room_behind_long_messages();
    test_bad_arguments();
    return test_end();
}
