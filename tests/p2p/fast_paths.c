/* The fast paths, which skip the queues and the look-up of handles, give the same results as the others. They
 * apply only once two ranks have exchanged messages, so each case repeats.
 *
 * run: 1 2
 * run: 2 DUNLIN_SINGLE_COPY=off
 */
#include "pattern.h"

enum { REPEATS = 50, BURST = 100 };

/* Waiting for the newer of two receives must not let it overtake the older. */
static void wait_out_of_order(int bytes, int older_source)
{
    unsigned char *sent[2] = {pattern_make(bytes, 1), pattern_make(bytes, 2)};
    unsigned char *received[2] = {test_allocate(bytes), test_allocate(bytes)};
    MPI_Request receives[2];
    MPI_Request sends[2];
    MPI_Irecv(received[0], bytes, MPI_BYTE, older_source, MPI_ANY_TAG, WORLD, &receives[0]);
    MPI_Irecv(received[1], bytes, MPI_BYTE, previous_rank(), MPI_ANY_TAG, WORLD, &receives[1]);
    for (int index = 0; index < 2; index++)
        MPI_Isend(sent[index], bytes, MPI_BYTE, next_rank(), 10 + index, WORLD, &sends[index]);
    for (int index = 1; index >= 0; index--) {
        MPI_Status status;
        MPI_Wait(&receives[index], &status);
        CHECK_EQUAL(status.MPI_TAG, 10 + index);
        CHECK(pattern_holds(received[index], bytes, 1, 1 + index));
        free(received[index]);
    }
    MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
    free(sent[0]);
    free(sent[1]);
}

static void receive_with_room(int bytes, int room)
{
    unsigned char *sent = pattern_make(bytes, room);
    unsigned char *received = test_allocate(room);
    int kept = bytes < room ? bytes : room;
    MPI_Status status;
    CHECK_ERROR(MPI_Sendrecv(sent, bytes, MPI_BYTE, next_rank(), 3, received, room, MPI_BYTE, previous_rank(),
                             MPI_ANY_TAG, WORLD, &status),
                kept < bytes ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_EQUAL(status.MPI_TAG, 3);
    CHECK_EQUAL(bytes_in(&status), kept);
    CHECK(pattern_holds(received, kept, 1, room));
    CHECK_EQUAL(received[kept], 0);
    free(sent);
    free(received);
}

/* Runs of messages on one communicator alternate with runs on the other. */
static void stream(MPI_Comm other, int run_length)
{
    int received[BURST];
    MPI_Request receives[BURST];
    for (int index = 0; index < BURST; index++)
        MPI_Irecv(&received[index], 1, MPI_INT, previous_rank(), index % 3,
                  index / run_length % 2 ? other : WORLD, &receives[index]);
    for (int index = 0; index < BURST; index++)
        MPI_Send(&index, 1, MPI_INT, next_rank(), index % 3, index / run_length % 2 ? other : WORLD);
    MPI_Waitall(BURST, receives, MPI_STATUSES_IGNORE);
    for (int index = 0; index < BURST; index++)
        CHECK_EQUAL(received[index], index);
}

static void use_dead_handles(MPI_Comm freed)
{
    int value = 0;
    MPI_Request request;
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, next_rank(), 0, freed), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Irecv(&value, 1, MPI_INT, previous_rank(), 0, freed, &request), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, next_rank(), 0, (MPI_Comm)0), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Send(&value, 1, (MPI_Datatype)0, next_rank(), 0, WORLD), MPI_ERR_TYPE);
}

/* A message this long is copied with streaming stores, in whole cache lines. */
static void receive_long_unaligned(void)
{
    enum { BYTES = 9 * MIB + 7, OFFSET = 3 };
    unsigned char *sent = pattern_make(BYTES, 9);
    unsigned char *received = test_allocate(OFFSET + BYTES);
    MPI_Sendrecv(sent, BYTES, MPI_BYTE, next_rank(), 0, received + OFFSET, BYTES, MPI_BYTE, previous_rank(),
                 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(pattern_holds(received + OFFSET, BYTES, 1, 9));
    CHECK_EQUAL(received[OFFSET - 1], 0);
    CHECK_EQUAL(received[OFFSET + BYTES], 0);
    free(sent);
    free(received);
}

int main(void)
{
    static const int lengths[] = {8, 1000, 8 * KIB, 16 * KIB + 1};
    test_start();
    test_return_errors();
    MPI_Comm other;
    MPI_Comm_dup(WORLD, &other);
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        for (int index = 0; index < LENGTH_OF(lengths); index++) {
            wait_out_of_order(lengths[index], repeat % 2 ? MPI_ANY_SOURCE : previous_rank());
            for (int spare = -1; spare <= 1; spare++)
                receive_with_room(lengths[index], lengths[index] + spare);
        }
        stream(other, 1 + repeat);
    }
    MPI_Comm freed = other;
    MPI_Comm_free(&other);
    use_dead_handles(freed);
    receive_long_unaligned();
    return test_end();
}
