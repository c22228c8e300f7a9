/* Sets each counter of the engine and the collectives to just below its limit, and takes it past.
 *
 * internals: this program is linked with the library's objects.
 */
#include "check.h"

#undef LENGTH_OF
#include "coll/shm/shm_barrier.h"
#include "engine/message.h"
#include "p2p/partitioned.h"

enum { LAPS = 8 };

static struct comm *internals_of(MPI_Comm handle)
{
    return comm_from_handle(handle);
}

/* One that has had a collective, and so has its coll_state. */
static MPI_Comm used_duplicate(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Barrier(comm);
    return comm;
}

/* Enough receives are pending for the queue to get its index, which orders wildcards by their numbers. */
static void test_old_wildcard_receive_comes_first(void)
{
    enum { OTHERS = 200, TAG = OTHERS };
    int values[OTHERS + 2] = {0};
    MPI_Request requests[OTHERS + 2];
    for (int tag = 0; tag < OTHERS; tag++)
        MPI_Irecv(&values[tag], 1, MPI_INT, 0, tag, MPI_COMM_SELF, &requests[tag]);
    MPI_Irecv(&values[TAG], 1, MPI_INT, MPI_ANY_SOURCE, TAG, MPI_COMM_SELF, &requests[TAG]);
    receives_posted += UINT32_MAX - 1;
    MPI_Irecv(&values[TAG + 1], 1, MPI_INT, 0, TAG, MPI_COMM_SELF, &requests[TAG + 1]);
    for (int tag = OTHERS - 1; tag >= OTHERS / 2; tag--)
        MPI_Send(&tag, 1, MPI_INT, 0, tag, MPI_COMM_SELF);
    for (int value = 1; value <= 2; value++)
        MPI_Send(&value, 1, MPI_INT, 0, TAG, MPI_COMM_SELF);
    for (int tag = 0; tag < OTHERS / 2; tag++)
        MPI_Send(&tag, 1, MPI_INT, 0, tag, MPI_COMM_SELF);
    MPI_Waitall(OTHERS + 2, requests, MPI_STATUSES_IGNORE);
    CHECK(values[TAG] == 1 && values[TAG + 1] == 2);
}

/* A packet for a communicator that is gone must never find a later one. */
static void test_ids_are_never_reused(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    struct comm_id first = comm_own_id(internals_of(comm));
    for (int count = 0; count <= UINT16_MAX + LAPS; count++) {
        MPI_Comm_free(&comm);
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        CHECK(!comm_find(first.slot, first.generation));
    }
    MPI_Comm_free(&comm);
}

static void test_blocking_collectives_and_agreements(uint32_t limit)
{
    MPI_Comm comm = used_duplicate();
    internals_of(comm)->collectives = limit - LAPS;
    internals_of(comm)->votes = limit - LAPS / 2;
    for (int lap = 0; lap < LAPS; lap++) {
        int value = world_rank == 0 ? lap : -1;
        MPI_Bcast(&value, 1, MPI_INT, 0, comm);
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
        CHECK_EQUAL(value, lap * world_size);
        int flag = ~(1 << world_rank);
        MPIX_Comm_agree(comm, &flag);
        CHECK_EQUAL(flag, ~((1 << world_size) - 1));
    }
    MPI_Comm_free(&comm);
}

/* The last rank starts late, so the others would send the second's first round before the first's second. */
static void test_nonblocking_collectives_with_one_tag(uint32_t first_number)
{
    MPI_Comm comm = used_duplicate();
    struct coll_state *state = internals_of(comm)->coll_state;
    int values[] = {1, 1000};
    MPI_Request requests[2];
    if (world_rank == world_size - 1)
        MPI_Barrier(MPI_COMM_WORLD);
    for (int index = 0; index < 2; index++) {
        state->nonblocking_count = first_number + index * TAG_SEQUENCE_LIMIT;
        MPI_Iscan(MPI_IN_PLACE, &values[index], 1, MPI_INT, MPI_SUM, comm, &requests[index]);
    }
    if (world_rank != world_size - 1)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(values[0] == world_rank + 1 && values[1] == 1000 * (world_rank + 1));
    MPI_Comm_free(&comm);
}

/* The ranks start the two in different orders. A request between them is freed by one rank only. */
static void test_old_persistent_collective(MPI_Comm comm, int addends)
{
    int operands[] = {1, 1000};
    int sums[2];
    MPI_Request requests[2];
    MPI_Request straggler;
    MPI_Allreduce_init(&operands[0], &sums[0], 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &requests[0]);
    MPI_Barrier_init(comm, MPI_INFO_NULL, &straggler);
    if (world_rank == 0)
        MPI_Request_free(&straggler);
    internals_of(comm)->coll_state->persistent_tags.next = TAG_SEQUENCE_LIMIT - LAPS / 2;
    for (int lap = 0; lap < LAPS; lap++) {
        MPI_Allreduce_init(&operands[1], &sums[1], 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &requests[1]);
        MPI_Start(&requests[world_rank % 2]);
        MPI_Start(&requests[1 - world_rank % 2]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(sums[0] == addends && sums[1] == 1000 * addends);
        MPI_Request_free(&requests[1]);
    }
    MPI_Request_free(&requests[0]);
    if (world_rank != 0)
        MPI_Request_free(&straggler);
    MPI_Comm_free(&comm);
}

static MPI_Comm even_and_odd_ranks(void)
{
    MPI_Comm half;
    MPI_Comm inter;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - world_rank % 2, 0, &inter);
    MPI_Comm_free(&half);
    return inter;
}

static void make_partitioned_pair(int *outgoing, int *incoming, MPI_Request requests[2])
{
    MPI_Psend_init(outgoing, 1, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(incoming, 1, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &requests[1]);
}

/* The later send is ready first. */
static void test_old_partitioned_send(void)
{
    int outgoing[] = {1, 2};
    MPI_Request requests[4];
    int incoming[2];
    make_partitioned_pair(&outgoing[0], &incoming[0], &requests[0]);
    partitioned_streams.next = PARTITIONED_STREAM_LIMIT - LAPS / 2;
    for (int lap = 0; lap < LAPS; lap++) {
        make_partitioned_pair(&outgoing[1], &incoming[1], &requests[2]);
        MPI_Startall(4, requests);
        MPI_Pready(0, requests[2]);
        MPI_Pready(0, requests[0]);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        CHECK(incoming[0] == 1 && incoming[1] == 2);
        MPI_Request_free(&requests[2]);
        MPI_Request_free(&requests[3]);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

int main(void)
{
    test_start();
    test_old_wildcard_receive_comes_first();
    test_ids_are_never_reused();
    test_blocking_collectives_and_agreements(TAG_SEQUENCE_LIMIT);
    test_blocking_collectives_and_agreements(UINT32_C(1) << 31);
    test_blocking_collectives_and_agreements(0);
    test_nonblocking_collectives_with_one_tag(0);
    test_nonblocking_collectives_with_one_tag(UINT32_MAX);
    test_old_persistent_collective(used_duplicate(), world_size);
    test_old_persistent_collective(even_and_odd_ranks(), (world_size + world_rank % 2) / 2);
    test_old_partitioned_send();
    return test_end();
}
