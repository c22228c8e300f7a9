/* Errors of MPIX_*_enqueue: each names its cause, and none leaves a stream waiting. Calls that end a
 * communicator for good wait for its operations. With MPI_THREAD_MULTIPLE, threads also enqueue side by side.
 *
 * run: 2
 */
#include <pthread.h>

#include "stream_comm.h"

enum { UNTOUCHED = -7, THREADS = 3, LAST_TAG = 30 };

#define CHECK_EXPLAINED(call, expected, words)                                                               \
    do {                                                                                                     \
        CHECK_ERROR(call, expected);                                                                         \
        CHECK(is_explained_by(expected, words));                                                             \
    } while (0)

static bool is_explained_by(int code, const char *words)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    return strstr(text, words);
}

static void refuses_bad_streams(void)
{
    MPI_Info info;
    MPIX_Stream stream;
    char text[MPI_MAX_INFO_VAL + 1] = "";
    CHECK_EXPLAINED(create_mpix_stream(NULL, &stream), MPI_ERR_OTHER, "has not loaded libcuda.so.1");
    device_count();
    CHECK_EXPLAINED(create_mpix_stream(NULL, &stream), MPI_ERR_OTHER, "call cudaSetDevice first");
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "hipStream_t");
    CHECK_EXPLAINED(MPIX_Stream_create(info, &stream), MPI_ERR_INFO_VALUE, "hipStream_t");
    MPI_Info_set(info, "type", "cudaStream_t");
    CHECK_EXPLAINED(MPIX_Stream_create(info, &stream), MPI_ERR_INFO_NOKEY, "MPIX_Info_set_hex");
    MPIX_Info_set_hex(info, "value", "\x01\xfe", 2);
    CHECK_EXPLAINED(MPIX_Stream_create(info, &stream), MPI_ERR_INFO_VALUE, "\"01fe\"");
    MPI_Info_set(info, "value", "0x00000000000001");
    CHECK_ERROR(MPIX_Stream_create(info, &stream), MPI_ERR_INFO_VALUE);
    CHECK_ERROR(MPIX_Info_set_hex(info, "value", text, sizeof text), MPI_ERR_INFO_VALUE);
    CHECK_ERROR(MPIX_Info_set_hex(info, "value", NULL, 1), MPI_ERR_ARG);
    MPI_Info_free(&info);
    CHECK_EXPLAINED(MPIX_Stream_free(&(MPIX_Stream){MPIX_STREAM_NULL}), MPI_ERR_ARG, "MPIX_STREAM_NULL");
}

/* Such a communicator is an ordinary one. */
static void refuses_without_a_gpu_stream(MPIX_Stream stream)
{
    MPI_Comm comm;
    MPIX_Stream found;
    MPIX_Stream_comm_create(MPI_COMM_WORLD, stream, &comm);
    MPIX_Comm_get_stream(comm, 0, &found);
    CHECK(found == stream);
    CHECK_EXPLAINED(MPIX_Send_enqueue(NULL, 0, MPI_INT, 0, 0, comm), MPI_ERR_OTHER, "has no GPU stream");
    CHECK_ERROR(MPI_Barrier(comm), MPI_SUCCESS);
    MPI_Comm_free(&comm);
}

static void refuses_bad_arguments(const struct stream_comm *on, int *numbers)
{
    MPI_Request requests[2];
    CHECK_ERROR(MPIX_Send_enqueue(NULL, 1, MPI_INT, 0, 0, on->comm), MPI_ERR_BUFFER);
    CHECK_ERROR(MPIX_Send_enqueue(numbers, 1, MPI_DATATYPE_NULL, 0, 0, on->comm), MPI_ERR_TYPE);
    CHECK_ERROR(MPIX_Allreduce_enqueue(numbers, numbers, 1, MPI_INT, MPI_SUM, on->comm), MPI_ERR_BUFFER);
    CHECK_ERROR(MPIX_Allreduce_enqueue(MPI_IN_PLACE, numbers, 1, MPI_FLOAT, MPI_BOR, on->comm), MPI_ERR_OP);
    MPIX_Isend_enqueue(numbers, 1, MPI_INT, MPI_PROC_NULL, 0, on->comm, &requests[0]);
    MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, on->comm, &requests[1]);
    CHECK_EXPLAINED(MPIX_Waitall_enqueue(2, requests, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST,
                    "MPIX_Irecv_enqueue");
    CHECK_ERROR(MPI_Wait(&requests[1], MPI_STATUS_IGNORE), MPI_SUCCESS);
    requests[1] = requests[0];
    CHECK_ERROR(MPIX_Waitall_enqueue(2, requests, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST);
    CHECK_CUDA(cuStreamSynchronize(on->stream));
}

static void refuses_memory_out_of_the_streams_reach(const struct stream_comm *on, int *numbers)
{
    int on_host = 0;
    MPI_Aint addresses[] = {(MPI_Aint)numbers, (MPI_Aint)&on_host};
    MPI_Datatype mixed;
    MPI_Type_create_hindexed_block(2, 1, addresses, MPI_INT, &mixed);
    MPI_Type_commit(&mixed);
    CHECK_EXPLAINED(MPIX_Send_enqueue(MPI_BOTTOM, 1, mixed, 0, 0, on->comm), MPI_ERR_BUFFER, "other memory");
    MPI_Type_free(&mixed);
    if (device_count() < 2)
        return;
    device_start(1);
    int *elsewhere = ints_of(FROM_DEVICE, 1, 0);
    CHECK_EXPLAINED(MPIX_Send_enqueue(elsewhere, 1, MPI_INT, 0, 0, on->comm), MPI_ERR_BUFFER, "is on GPU 1");
    device_free(FROM_DEVICE, elsewhere);
    device_start(0);
}

static void refuses_a_stream_that_is_being_captured(const struct stream_comm *on, int *numbers)
{
    cuda_graph graph;
    CHECK_CUDA(cuStreamBeginCapture(on->stream, 0));
    CHECK_EXPLAINED(MPIX_Send_enqueue(numbers, 1, MPI_INT, 0, 0, on->comm), MPI_ERR_OTHER, "CUDA graph");
    CHECK_CUDA(cuStreamEndCapture(on->stream, &graph));
    CHECK_CUDA(cuGraphDestroy(graph));
}

static int handled_class;
static bool names_the_call;

static void note_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm;
    handled_class = class_of(*code);
    names_the_call = is_explained_by(*code, "MPIX_Recv_enqueue: a message of 8 bytes");
}

static void raises_a_later_error(const struct stream_comm *on, int *numbers)
{
    MPI_Errhandler handler;
    MPI_Status status;
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(on->comm, handler);
    MPI_Errhandler_free(&handler);
    enqueue_fill(on, numbers, 2, UNTOUCHED);
    CHECK_ERROR(MPIX_Recv_enqueue(numbers, 1, MPI_INT, 1 - world_rank, 0, on->comm, &status), MPI_SUCCESS);
    MPI_Send((int[]){5, 6}, 2, MPI_INT, 1 - world_rank, 0, on->comm);
    CHECK_CUDA(cuStreamSynchronize(on->stream));
    CHECK_EQUAL(class_of(status.MPI_ERROR), MPI_ERR_TRUNCATE);
    CHECK_EQUAL(handled_class, MPI_ERR_TRUNCATE);
    CHECK(names_the_call);
    CHECK_DEVICE_EQUAL(numbers, ((int[]){5, UNTOUCHED}), 2 * sizeof(int));
    MPI_Comm_set_errhandler(on->comm, MPI_ERRORS_RETURN);
}

static void a_revocation_releases_the_stream(int *numbers)
{
    struct stream_comm on = stream_comm_open(MPI_COMM_WORLD);
    MPI_Status status;
    enqueue_fill(&on, numbers, 1, UNTOUCHED);
    MPIX_Recv_enqueue(numbers, 1, MPI_INT, 1 - world_rank, 0, on.comm, &status);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0)
        MPIX_Comm_revoke(on.comm);
    CHECK_CUDA(cuStreamSynchronize(on.stream));
    CHECK_EQUAL(class_of(status.MPI_ERROR), MPIX_ERR_REVOKED);
    CHECK_INTS(numbers, 1, UNTOUCHED);
    stream_comm_close(&on);
}

/* No message comes for the receive, and yet the stream ends. */
static void survives_a_failure_of(const char *function, const struct stream_comm *on, int *numbers)
{
    enqueue_fill(on, numbers, 1, UNTOUCHED);
    stand_in_fail(function, 1, false, CUDA_ERROR_UNKNOWN);
    CHECK_EXPLAINED(MPIX_Recv_enqueue(numbers, 1, MPI_INT, 1 - world_rank, 1, on->comm, MPI_STATUS_IGNORE),
                    MPI_ERR_OTHER, function);
    CHECK_CUDA(cuStreamSynchronize(on->stream));
    CHECK_INTS(numbers, 1, UNTOUCHED);
}

static void survives_failures_of_the_driver(const struct stream_comm *on, int *numbers)
{
    enum { UNUSUAL_BYTES = 1 << 20 };
    void *longer = device_allocate(FROM_DEVICE, UNUSUAL_BYTES);
    stand_in_fail("cuMemHostAlloc", 1, true, CUDA_OUT_OF_MEMORY);
    CHECK_EXPLAINED(MPIX_Send_enqueue(longer, UNUSUAL_BYTES, MPI_BYTE, 0, 0, on->comm), MPI_ERR_NO_MEM,
                    "cuMemHostAlloc");
    stand_in_fail("cuMemHostAlloc", 0, false, CUDA_OK);
    device_free(FROM_DEVICE, longer);
    survives_a_failure_of("cuLaunchHostFunc", on, numbers);
    survives_a_failure_of("cuStreamWaitValue32", on, numbers);
    survives_a_failure_of("cuLaunchKernel", on, numbers);
    survives_a_failure_of("cuStreamWriteValue32", on, numbers);
}

/* The operations are many, so that they are far from done when the call that must wait for them begins. */
static void enqueue_many(const struct stream_comm *on, int *numbers, MPI_Status *last)
{
    atomic_uint *gate = stream_hold(on->stream);
    last->MPI_TAG = -1;
    for (int tag = 0; tag <= LAST_TAG; tag++) {
        MPIX_Send_enqueue(numbers, 1, MPI_INT, 1 - world_rank, tag, on->comm);
        MPIX_Recv_enqueue(numbers, 1, MPI_INT, 1 - world_rank, tag, on->comm,
                          tag == LAST_TAG ? last : MPI_STATUS_IGNORE);
    }
    stream_release(gate);
}

static void disconnecting_and_ending_a_session_wait(cuda_stream stream, int *numbers)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm parent;
    MPI_Status last;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "enqueue", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &parent);
    MPI_Group_free(&group);
    struct stream_comm on = stream_comm_on(parent, stream);
    enqueue_many(&on, numbers, &last);
    MPI_Comm_disconnect(&on.comm);
    CHECK_EQUAL(last.MPI_TAG, LAST_TAG);
    MPIX_Stream_comm_create(parent, on.handle, &on.comm);
    MPIX_Stream_free(&on.handle);
    enqueue_many(&on, numbers, &last);
    MPI_Session_finalize(&session);
    CHECK_EQUAL(last.MPI_TAG, LAST_TAG);
}

static void *add_up_on_own_stream(void *argument)
{
    enum { ROUNDS = 20 };
    const struct stream_comm *on = argument;
    device_start(0);
    int *number = ints_of(FROM_POOL, 1, 1);
    for (int round = 0; round < ROUNDS; round++)
        CHECK_ERROR(MPIX_Allreduce_enqueue(MPI_IN_PLACE, number, 1, MPI_INT, MPI_SUM, on->comm), MPI_SUCCESS);
    CHECK_CUDA(cuStreamSynchronize(on->stream));
    CHECK_INTS(number, 1, 1 << ROUNDS);
    device_free(FROM_POOL, number);
    return NULL;
}

static void threads_enqueue_side_by_side(void)
{
    struct stream_comm made[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        made[i] = stream_comm_open(MPI_COMM_WORLD);
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, add_up_on_own_stream, &made[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++)
        stream_comm_close(&made[i]);
}

int main(void)
{
    test_start_threads(MPI_THREAD_MULTIPLE);
    test_return_errors();
    refuses_bad_streams();
    MPIX_Stream plain;
    MPIX_Stream_create(MPI_INFO_NULL, &plain);
    refuses_without_a_gpu_stream(plain);
    refuses_without_a_gpu_stream(MPIX_STREAM_NULL);
    MPIX_Stream_free(&plain);
    device_start(0);
    struct stream_comm on = stream_comm_open(MPI_COMM_WORLD);
    int *numbers = ints_of(FROM_DEVICE, 2, 0);
    refuses_bad_arguments(&on, numbers);
    refuses_memory_out_of_the_streams_reach(&on, numbers);
    refuses_a_stream_that_is_being_captured(&on, numbers);
    if (has_stand_in())
        survives_failures_of_the_driver(&on, numbers);
    raises_a_later_error(&on, numbers);
    a_revocation_releases_the_stream(numbers);
    disconnecting_and_ending_a_session_wait(on.stream, numbers);
    stream_comm_close(&on);
    device_free(FROM_DEVICE, numbers);
    threads_enqueue_side_by_side();
    return test_end();
}
