/* MPIX_*_enqueue: operations keep their place among the work of a stream, and no call waits for one. The job
 * asks for MPI_THREAD_SINGLE, yet has a progress thread, so it is as threaded as one with
 * MPI_THREAD_MULTIPLE.
 *
 * run: 2 5
 * run: 2 5 DUNLIN_TRANSPORTS=tcp DUNLIN_WAKEUPS=strict
 */
#include "stream_comm.h"

enum { SHORT = 3, LONG = 35000, UNTOUCHED = -7 };

static int left;
static int right;

/* All is enqueued while the stream is held, and MPI is not called again before the results are there. */
static void keeps_the_order_of_the_stream(const struct stream_comm *on, enum allocator allocator, int count)
{
    int *sent = ints_of(allocator, count, UNTOUCHED);
    int *received = ints_of(allocator, count, UNTOUCHED);
    int *copy = ints_of(FROM_DEVICE, count, UNTOUCHED);
    MPI_Request requests[3] = {[1] = MPI_REQUEST_NULL};
    MPI_Status statuses[3];
    atomic_uint *gate = stream_hold(on->stream);
    enqueue_fill(on, sent, count, world_rank);
    enqueue_fill(on, received, count, UNTOUCHED);
    MPIX_Irecv_enqueue(received, count, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, on->comm, &requests[0]);
    MPIX_Isend_enqueue_c(sent, count, MPI_INT, right, count, on->comm, &requests[2]);
    MPIX_Waitall_enqueue(3, requests, statuses);
    enqueue_fill(on, sent, count, UNTOUCHED);
    CHECK_CUDA(
        cuMemcpyAsync(address_on_device(copy), address_on_device(received), count * sizeof(int), on->stream));
    CHECK(requests[0] == MPI_REQUEST_NULL && requests[2] == MPI_REQUEST_NULL);
    CHECK_EQUAL(cuStreamQuery(on->stream), CUDA_NOT_READY);
    stream_release(gate);
    CHECK_CUDA(cuStreamSynchronize(on->stream));
    CHECK_INTS(copy, count, left);
    CHECK(statuses[0].MPI_SOURCE == left && statuses[0].MPI_TAG == count &&
          statuses[0].MPI_ERROR == MPI_SUCCESS);
    CHECK_EQUAL(count_in(&statuses[0], MPI_INT), count);
    CHECK_EQUAL(statuses[1].MPI_SOURCE, MPI_ANY_SOURCE);
    device_free(allocator, sent);
    device_free(allocator, received);
    device_free(FROM_DEVICE, copy);
}

static void add_one(void *number)
{
    ++*(int *)number;
}

/* The number goes round the ring, through host functions that the operations must not overtake. */
static void orders_pageable_memory_too(const struct stream_comm *on)
{
    int number = 0;
    atomic_uint *gate = stream_hold(on->stream);
    if (world_rank > 0)
        MPIX_Recv_enqueue(&number, 1, MPI_INT, left, 0, on->comm, MPI_STATUS_IGNORE);
    CHECK_CUDA(cuLaunchHostFunc(on->stream, add_one, &number));
    MPIX_Send_enqueue(&number, 1, MPI_INT, right, 0, on->comm);
    if (world_rank == 0)
        MPIX_Recv_enqueue(&number, 1, MPI_INT, left, 0, on->comm, MPI_STATUS_IGNORE);
    stream_release(gate);
    CHECK_CUDA(cuStreamSynchronize(on->stream));
    CHECK_EQUAL(number, world_rank == 0 ? world_size : world_rank + 1);
}

/* The receives are ordinary ones, and all have one tag. */
static void messages_do_not_overtake(const struct stream_comm *on)
{
    enum { MESSAGES = 40 };
    int *sent = ints_of(FROM_DEVICE, 1, UNTOUCHED);
    atomic_uint *gate = stream_hold(on->stream);
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Request request;
        enqueue_fill(on, sent, 1, i);
        MPIX_Isend_enqueue(sent, 1, MPI_INT, right, 0, on->comm, &request);
        MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE);
    }
    int has_come;
    MPI_Iprobe(left, 0, on->comm, &has_come, MPI_STATUS_IGNORE);
    CHECK(!has_come);
    MPI_Barrier(MPI_COMM_WORLD);
    stream_release(gate);
    for (int i = 0, number; i < MESSAGES; i++) {
        MPI_Recv(&number, 1, MPI_INT, left, 0, on->comm, MPI_STATUS_IGNORE);
        CHECK_EQUAL(number, i);
    }
    device_free(FROM_DEVICE, sent);
}

/* Each rank's first stream waits for what another's second sends, and that was enqueued later. */
static void streams_wait_for_each_other(const struct stream_comm *first, const struct stream_comm *second)
{
    MPIX_Stream handles[] = {first->handle, second->handle};
    MPI_Comm crossed[2];
    int *received = ints_of(FROM_DEVICE, LONG, UNTOUCHED);
    int *sent = ints_of(FROM_DEVICE, LONG, world_rank);
    for (int i = 0; i < 2; i++)
        MPIX_Stream_comm_create(MPI_COMM_WORLD, handles[(world_rank + i) % 2], &crossed[i]);
    int partner = (world_rank ^ 1) < world_size ? world_rank ^ 1 : MPI_PROC_NULL;
    MPI_Status status;
    MPIX_Recv_enqueue(received, LONG, MPI_INT, partner, 0, crossed[world_rank % 2], &status);
    MPIX_Send_enqueue(sent, LONG, MPI_INT, partner, 0, crossed[1 - world_rank % 2]);
    CHECK_CUDA(cuCtxSynchronize());
    CHECK_INTS(received, LONG, partner == MPI_PROC_NULL ? UNTOUCHED : partner);
    CHECK_EQUAL(status.MPI_SOURCE, partner);
    for (int i = 0; i < 2; i++)
        MPI_Comm_free(&crossed[i]);
    device_free(FROM_DEVICE, received);
    device_free(FROM_DEVICE, sent);
}

static void one_call_waits_on_two_streams(const struct stream_comm *first, const struct stream_comm *second)
{
    int *numbers = ints_of(FROM_DEVICE, 3, world_rank);
    MPI_Request requests[4];
    atomic_uint *gate = stream_hold(second->stream);
    MPIX_Irecv_enqueue(numbers, 1, MPI_INT, left, 0, first->comm, &requests[0]);
    MPIX_Irecv_enqueue(numbers + 1, 1, MPI_INT, left, 0, second->comm, &requests[1]);
    MPIX_Isend_enqueue(numbers + 2, 1, MPI_INT, right, 0, second->comm, &requests[2]);
    MPIX_Isend_enqueue(numbers + 2, 1, MPI_INT, right, 0, first->comm, &requests[3]);
    MPIX_Waitall_enqueue(4, requests, MPI_STATUSES_IGNORE);
    CHECK_CUDA(cuStreamSynchronize(first->stream));
    CHECK_INTS(numbers, 1, left);
    CHECK_INTS(numbers + 1, 1, world_rank);
    stream_release(gate);
    CHECK_CUDA(cuStreamSynchronize(second->stream));
    CHECK_INTS(numbers, 2, left);
    device_free(FROM_DEVICE, numbers);
}

static void exchange(const struct stream_comm *on, const void *sent, int sent_count, MPI_Datatype sent_type,
                     void *received, int received_count, MPI_Datatype received_type, MPI_Status *status)
{
    MPI_Request request;
    MPIX_Irecv_enqueue(received, received_count, received_type, left, 0, on->comm, &request);
    MPIX_Send_enqueue(sent, sent_count, sent_type, right, 0, on->comm);
    MPIX_Wait_enqueue(&request, status);
}

/* The copy to the GPU is on the stream before anyone knows how long the message is. */
static void a_short_message_leaves_the_rest(const struct stream_comm *on, int bytes)
{
    enum { ROOM = 256 };
    char expected[ROOM];
    MPI_Status status;
    char *sent = device_duplicate(FROM_DEVICE, memset(expected, 1, ROOM), ROOM);
    char *received = device_duplicate(FROM_DEVICE, memset(expected, 2, ROOM), ROOM);
    exchange(on, sent, bytes, MPI_BYTE, received, ROOM, MPI_BYTE, &status);
    CHECK_CUDA(cuStreamSynchronize(on->stream));
    CHECK_DEVICE_EQUAL(received, memset(expected, 1, bytes), ROOM);
    CHECK_EQUAL(count_in(&status, MPI_BYTE), bytes);
    device_free(FROM_DEVICE, sent);
    device_free(FROM_DEVICE, received);
}

enum { BLOCKS = 40, SPAN = 4 * BLOCKS, ELEMENTS = 3 };

static MPI_Datatype create_irregular(uint64_t *random)
{
    int lengths[BLOCKS];
    int displacements[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        lengths[i] = 1 + i % 2;
        displacements[i] = 4 * i + random_below(random, 2);
    }
    MPI_Datatype datatype;
    MPI_Type_indexed(BLOCKS, lengths, displacements, MPI_INT, &datatype);
    MPI_Type_commit(&datatype);
    return datatype;
}

/* The datatypes are new to the GPU, have gone before the stream moves, and give what they give on the host.
 */
static void packs_derived_datatypes(const struct stream_comm *on, uint64_t *random)
{
    enum { ROUNDS = 3 };
    int source[ELEMENTS * SPAN];
    int expected[ELEMENTS * SPAN];
    for (int i = 0; i < ELEMENTS * SPAN; i++) {
        source[i] = 1000 * world_rank + i;
        expected[i] = UNTOUCHED;
    }
    int *sent = device_duplicate(FROM_DEVICE, source, sizeof source);
    int *received[ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        received[round] = device_duplicate(FROM_DEVICE, expected, sizeof expected);
    MPI_Datatype sent_type = create_irregular(random);
    MPI_Datatype received_type = create_irregular(random);
    MPI_Sendrecv(source, ELEMENTS - 1, sent_type, right, 0, expected, ELEMENTS, received_type, left, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    exchange(on, sent, ELEMENTS - 1, sent_type, received[0], ELEMENTS, received_type, MPI_STATUS_IGNORE);
    CHECK_CUDA(cuStreamSynchronize(on->stream));
    atomic_uint *gate = stream_hold(on->stream);
    MPI_Datatype copy;
    MPI_Type_create_hvector(1, ELEMENTS, 0, received_type, &copy);
    MPI_Type_commit(&copy);
    int64_t copies = has_stand_in() ? stand_in_calls("cuMemcpyAsync") : 0;
    exchange(on, sent, ELEMENTS - 1, sent_type, received[1], ELEMENTS, received_type, MPI_STATUS_IGNORE);
    CHECK(!has_stand_in() || stand_in_calls("cuMemcpyAsync") == copies);
    exchange(on, sent, ELEMENTS - 1, sent_type, received[2], 1, copy, MPI_STATUS_IGNORE);
    MPI_Type_free(&copy);
    MPI_Type_free(&sent_type);
    MPI_Type_free(&received_type);
    stream_release(gate);
    CHECK_CUDA(cuStreamSynchronize(on->stream));
    for (int round = 0; round < ROUNDS; round++) {
        CHECK_DEVICE_EQUAL(received[round], expected, sizeof expected);
        device_free(FROM_DEVICE, received[round]);
    }
    device_free(FROM_DEVICE, sent);
}

/* Only odd ranks' streams move while the host's collective on the same communicator begins. */
static void reduces(const struct stream_comm *on, enum allocator from, enum allocator to, int count)
{
    int *input = ints_of(from, count, UNTOUCHED);
    int *output = ints_of(to, count, UNTOUCHED);
    int ranks = 1;
    MPI_Request request;
    atomic_uint *gate = stream_hold(on->stream);
    enqueue_fill(on, input, count, world_rank + 1);
    MPIX_Allreduce_enqueue(input, output, count, MPI_INT, MPI_SUM, on->comm);
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, output, count, MPI_INT, MPI_SUM, on->comm);
    if (world_rank % 2)
        stream_release(gate);
    MPI_Iallreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, on->comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    stream_release(gate);
    CHECK_CUDA(cuStreamSynchronize(on->stream));
    CHECK_EQUAL(ranks, world_size);
    CHECK_INTS(output, count, world_size * world_size * (world_size + 1) / 2);
    device_free(from, input);
    device_free(to, output);
}

/* On the first and third of each three ints. It does not commute. */
static void append_digits(void *in, void *inout, int *count, MPI_Datatype *datatype)
{
    (void)datatype;
    for (int i = 0; i < 3 * *count; i++) {
        int shift = 1;
        while (i % 3 != 1 && shift <= ((int *)inout)[i])
            shift *= 10;
        if (i % 3 != 1)
            ((int *)inout)[i] += ((int *)in)[i] * shift;
    }
}

static void reduces_with_holes_and_an_own_operation(const struct stream_comm *on)
{
    int *input = ints_of(FROM_DEVICE, 6, world_rank % 9 + 1);
    int *output = ints_of(FROM_DEVICE, 6, UNTOUCHED);
    int digits = 0;
    for (int rank = 0; rank < world_size; rank++)
        digits = 10 * digits + rank % 9 + 1;
    MPI_Datatype datatype;
    MPI_Op op;
    MPI_Type_vector(2, 1, 2, MPI_INT, &datatype);
    MPI_Type_commit(&datatype);
    MPI_Op_create(append_digits, false, &op);
    atomic_uint *gate = stream_hold(on->stream);
    MPIX_Allreduce_enqueue(input, output, 2, datatype, op, on->comm);
    MPI_Op_free(&op);
    MPI_Type_free(&datatype);
    /* The progress thread must not call the driver, where it might queue behind a call that waits for the
     * stream. */
    int64_t calls = has_stand_in() ? stand_in_calls(NULL) : 0;
    stream_release(gate);
    CHECK_CUDA(cuStreamSynchronize(on->stream));
    if (has_stand_in())
        CHECK_EQUAL(stand_in_calls(NULL) - calls, 1);
    const int expected[] = {digits, UNTOUCHED, digits, digits, UNTOUCHED, digits};
    CHECK_DEVICE_EQUAL(output, expected, sizeof expected);
    device_free(FROM_DEVICE, input);
    device_free(FROM_DEVICE, output);
}

static void the_host_may_complete_requests(const struct stream_comm *on)
{
    int *numbers = ints_of(FROM_DEVICE, 3, world_rank);
    MPI_Request receive;
    MPI_Request cancelled;
    MPI_Request send;
    MPI_Status status;
    int flag;
    atomic_uint *gate = stream_hold(on->stream);
    MPIX_Irecv_enqueue(numbers, 1, MPI_INT, left, 0, on->comm, &receive);
    MPIX_Irecv_enqueue(numbers + 1, 1, MPI_INT, left, 1, on->comm, &cancelled);
    MPIX_Isend_enqueue(numbers + 2, 1, MPI_INT, right, 0, on->comm, &send);
    MPI_Request_free(&send);
    MPI_Cancel(&cancelled);
    MPI_Test(&receive, &flag, &status);
    CHECK(!flag);
    stream_release(gate);
    MPI_Wait(&receive, &status);
    CHECK(status.MPI_SOURCE == left && count_in(&status, MPI_INT) == 1);
    CHECK_INTS(numbers, 1, left);
    MPIX_Wait_enqueue(&cancelled, &status);
    CHECK_CUDA(cuStreamSynchronize(on->stream));
    MPI_Test_cancelled(&status, &flag);
    CHECK(flag);
    CHECK_INTS(numbers + 1, 2, world_rank);
    device_free(FROM_DEVICE, numbers);
}

static void buffers_are_used_again(const struct stream_comm *on)
{
    int *numbers = ints_of(FROM_DEVICE, 2, 0);
    int64_t allocations = stand_in_calls("cuMemHostAlloc");
    for (int round = 0; round < 40; round++) {
        exchange(on, numbers, 1, MPI_INT, numbers + 1, 1, MPI_INT, MPI_STATUS_IGNORE);
        CHECK_CUDA(cuStreamSynchronize(on->stream));
    }
    CHECK(stand_in_calls("cuMemHostAlloc") - allocations <= 4);
    device_free(FROM_DEVICE, numbers);
}

/* As PETSc does it: a stream communicator for each of several objects, all on the default stream. */
static void serves_the_default_stream(void)
{
    struct stream_comm made[] = {stream_comm_on(MPI_COMM_WORLD, NULL), stream_comm_on(MPI_COMM_WORLD, NULL)};
    for (int i = 0; i < LENGTH_OF(made); i++) {
        MPIX_Stream handle;
        MPIX_Comm_get_stream(made[i].comm, 0, &handle);
        CHECK(handle == made[i].handle);
        keeps_the_order_of_the_stream(&made[i], FROM_DEVICE, SHORT);
        keeps_the_order_of_the_stream(&made[i], FROM_PINNED, SHORT);
        reduces(&made[i], FROM_DEVICE, FROM_DEVICE, SHORT);
        MPIX_Waitall_enqueue(0, NULL, MPI_STATUSES_IGNORE);
        stream_comm_free(&made[i]);
    }
}

/* The stream and the communicator are freed before any of the operations has started. */
static int finalizes_with_operations_pending(void)
{
    struct stream_comm on = stream_comm_open(MPI_COMM_WORLD);
    int *sent = ints_of(FROM_DEVICE, LONG, world_rank);
    int *received = ints_of(FROM_DEVICE, LONG, UNTOUCHED);
    MPI_Request unmatched;
    atomic_uint *gate = stream_hold(on.stream);
    MPIX_Irecv_enqueue(NULL, 0, MPI_INT, left, 1, on.comm, &unmatched);
    exchange(&on, sent, LONG, MPI_INT, received, LONG, MPI_INT, MPI_STATUS_IGNORE);
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, sent, LONG, MPI_INT, MPI_MAX, on.comm);
    stream_comm_free(&on);
    stream_release(gate);
    int result = test_end();
    CHECK_CUDA(cuStreamSynchronize(on.stream));
    CHECK_INTS(received, LONG, left);
    CHECK_INTS(sent, LONG, world_size - 1);
    return result;
}

int main(void)
{
    test_start();
    device_start(world_rank);
    left = (world_rank + world_size - 1) % world_size;
    right = (world_rank + 1) % world_size;
    uint64_t random = test_seed();
    struct stream_comm first = stream_comm_open(MPI_COMM_WORLD);
    struct stream_comm second = stream_comm_open(MPI_COMM_WORLD);
    for (enum allocator allocator = FROM_DEVICE; allocator <= FROM_PINNED; allocator++)
        keeps_the_order_of_the_stream(&first, allocator, SHORT);
    keeps_the_order_of_the_stream(&first, FROM_DEVICE, LONG);
    orders_pageable_memory_too(&first);
    messages_do_not_overtake(&first);
    streams_wait_for_each_other(&first, &second);
    one_call_waits_on_two_streams(&first, &second);
    for (int bytes = 0; bytes <= 48; bytes += bytes < 4 ? 1 : 22)
        a_short_message_leaves_the_rest(&first, bytes);
    packs_derived_datatypes(&first, &random);
    reduces(&first, FROM_DEVICE, FROM_DEVICE, LONG);
    reduces(&first, FROM_PINNED, FROM_MANAGED, SHORT);
    reduces(&first, FROM_DEVICE, FROM_PINNED, SHORT);
    reduces_with_holes_and_an_own_operation(&first);
    the_host_may_complete_requests(&first);
    if (has_stand_in())
        buffers_are_used_again(&first);
    stream_comm_close(&first);
    stream_comm_close(&second);
    serves_the_default_stream();
    return finalizes_with_operations_pending();
}
