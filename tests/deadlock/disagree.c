/* Collectives on which rank 0 disagrees with the others. The first argument picks one. With a second, errors
 * return, and every rank must come out of the call and be able to go on.
 */
#include "check.h"

#define WORLD MPI_COMM_WORLD

enum { LONG = 100000 };

static int in[LONG], out[LONG];
static const char *scenario;

static bool is(const char *name)
{
    return strcmp(scenario, name) == 0;
}

static int start_with_other_root(int root)
{
    MPI_Request request;
    if (is("persistent")) {
        MPI_Bcast_init(in, 1, MPI_INT, root, WORLD, MPI_INFO_NULL, &request);
        MPI_Start(&request);
    } else {
        MPI_Ibcast(in, 1, MPI_INT, root, WORLD, &request);
    }
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* No rank waits in the broadcast itself. */
static int broadcast_from_both(void)
{
    MPI_Bcast(in, 1, MPI_INT, world_rank, WORLD);
    for (int turn = 0; is("both_roots_long_ago") && turn < 100; turn++)
        MPI_Bcast(in, 0, MPI_INT, 0, WORLD);
    /* Rank 0 holds the stray message once it has the one after it. Rank 1 then takes a second to join it. */
    if (is("both_roots_then_barrier")) {
        MPI_Sendrecv(NULL, 0, MPI_INT, 1 - world_rank, 0, NULL, 0, MPI_INT, 1 - world_rank, 0, WORLD,
                     MPI_STATUS_IGNORE);
        if (world_rank == 1)
            sleep(1);
        MPI_Barrier(WORLD);
    }
    return MPI_SUCCESS;
}

static int skip_by_count(bool is_odd_one)
{
    int error = MPI_Bcast(in, is_odd_one ? 0 : 1, MPI_INT, 0, WORLD);
    for (int turn = 0; is("zero_long_ago") && is_odd_one && turn < 100; turn++)
        MPI_Barrier(MPI_COMM_SELF);
    return error;
}

static int disagree(bool is_odd_one)
{
    MPI_Comm comm;
    if (is("calls"))
        return is_odd_one ? MPI_Barrier(WORLD) : MPI_Allreduce(out, in, 2, MPI_INT, MPI_SUM, WORLD);
    if (is("finalize"))
        return is_odd_one ? MPI_Barrier(WORLD) : MPI_SUCCESS;
    if (is("constructors"))
        return is_odd_one ? MPI_Comm_dup(WORLD, &comm) : MPI_Comm_split(WORLD, 0, 0, &comm);
    if (is("roots"))
        return MPI_Bcast(in, 1, MPI_INT, is_odd_one, WORLD);
    if (is("nonblocking") || is("persistent"))
        return start_with_other_root(is_odd_one);
    if (strstr(scenario, "both_roots"))
        return broadcast_from_both();
    if (is("operations"))
        return MPI_Allreduce(out, in, 1, MPI_INT, is_odd_one ? MPI_MAX : MPI_SUM, WORLD);
    if (is("long_sizes"))
        return MPI_Allreduce(out, in, is_odd_one ? LONG : LONG / 2, MPI_INT, MPI_SUM, WORLD);
    if (is("long_send"))
        return MPI_Bcast(in, LONG, MPI_INT, world_rank, WORLD);
    if (is("short_blocks"))
        return MPI_Gather(out, is_odd_one ? 2 : 1, MPI_INT, in, 2, MPI_INT, 0, WORLD);
    CHECK(is("zero") || is("zero_long_ago"));
    return skip_by_count(is_odd_one);
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    scenario = argv[1];
    test_start();
    if (argc == 2) {
        disagree(world_rank == 0);
        return test_end();
    }
    test_return_errors();
    int error = class_of(disagree(world_rank == 0));
    CHECK(error == MPI_ERR_NOT_SAME || error == MPI_ERR_TRUNCATE);
    int sum = 1;
    CHECK_EQUAL(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD), MPI_SUCCESS);
    CHECK_EQUAL(sum, world_size);
    return test_end();
}
