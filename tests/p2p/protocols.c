/* Every send mode, at the lengths where the protocol changes, with and without holes, whichever end comes
 * first.
 *
 * run: 1 2 3
 * run: 2 DUNLIN_SINGLE_COPY=off
 * run: 2 DUNLIN_BUFFER_LIMIT=0
 * run: 2 DUNLIN_WAKEUPS=strict DUNLIN_SPIN_TIME=0
 */
#include "pattern.h"

enum mode { STANDARD, SYNCHRONOUS, BUFFERED, MODES };
enum order { RECEIVE_FIRST, SEND_FIRST, PROBED, ORDERS };

struct trial {
    int bytes;
    int room;
    enum mode mode;
    enum order order;
    int send_stride;
    int receive_stride;
};

static const int lengths[] = {0,      1,   4,          8,    2,       3,           17,       33,
                              40,     41,  1064,       1065, 4 * KIB, 4 * KIB + 1, 64 * KIB, 64 * KIB + 1,
                              300001, MIB, 2 * MIB + 5};
static MPI_Datatype by_stride[3];

static void start_send(const struct trial *trial, const void *data, MPI_Request *request)
{
    int (*const calls[MODES])(const void *, int, MPI_Datatype, int, int, MPI_Comm,
                              MPI_Request *) = {MPI_Isend, MPI_Issend, MPI_Ibsend};
    calls[trial->mode](data, trial->bytes, by_stride[trial->send_stride], next_rank(), 5, WORLD, request);
}

static void exchange(const struct trial *trial, const void *outgoing, void *incoming, MPI_Request requests[2])
{
    MPI_Datatype datatype = by_stride[trial->receive_stride];
    MPI_Message message;
    MPI_Status status;
    if (trial->order == RECEIVE_FIRST) {
        MPI_Irecv(incoming, trial->room, datatype, MPI_ANY_SOURCE, 5, WORLD, &requests[0]);
        MPI_Barrier(WORLD);
    }
    start_send(trial, outgoing, &requests[1]);
    if (trial->order == SEND_FIRST) {
        MPI_Barrier(WORLD);
        MPI_Irecv(incoming, trial->room, datatype, previous_rank(), MPI_ANY_TAG, WORLD, &requests[0]);
    } else if (trial->order == PROBED) {
        MPI_Mprobe(previous_rank(), 5, WORLD, &message, &status);
        CHECK_EQUAL(bytes_in(&status), trial->bytes);
        MPI_Imrecv(incoming, trial->room, datatype, &message, &requests[0]);
        CHECK(message == MPI_MESSAGE_NULL);
    }
}

static void run(const struct trial *trial)
{
    static int key;
    int kept = trial->bytes < trial->room ? trial->bytes : trial->room;
    unsigned char *outgoing = test_allocate((size_t)trial->bytes * trial->send_stride);
    unsigned char *incoming = test_allocate((size_t)trial->room * trial->receive_stride);
    pattern_fill(outgoing, trial->bytes, trial->send_stride, ++key);
    MPI_Request requests[2];
    MPI_Status status;
    exchange(trial, outgoing, incoming, requests);
    CHECK_ERROR(MPI_Wait(&requests[0], &status), kept < trial->bytes ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_ERROR(MPI_Wait(&requests[1], MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_EQUAL(status.MPI_SOURCE, previous_rank());
    CHECK_EQUAL(status.MPI_TAG, 5);
    CHECK_EQUAL(bytes_in(&status), kept);
    CHECK(pattern_holds(incoming, kept, trial->receive_stride, key));
    CHECK_EQUAL(incoming[(size_t)kept * trial->receive_stride], 0);
    free(outgoing);
    free(incoming);
}

static void run_length(int bytes, int turn)
{
    for (int order = 0; order < ORDERS; order++) {
        run(&(struct trial){bytes, bytes, STANDARD, order, 1, 1});
        run(&(struct trial){bytes, bytes + 3, (turn + order) % MODES, order, 1 + order % 2, 1 + (order > 0)});
        run(&(struct trial){bytes, bytes - bytes / 4, (turn + order + 1) % MODES, order, 1 + (order == 0),
                            1});
    }
    run(&(struct trial){bytes, 0, STANDARD, turn % ORDERS, 1, 1});
}

int main(void)
{
    test_start();
    test_return_errors();
    by_stride[1] = MPI_BYTE;
    by_stride[2] = spaced_bytes(2);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int index = 0; index < LENGTH_OF(lengths); index++)
        run_length(lengths[index], index);
    MPI_Type_free(&by_stride[2]);
    return test_end();
}
