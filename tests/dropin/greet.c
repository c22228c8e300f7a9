/* Built for each ABI by the tests. Ranks check an exchange that uses the constants in which the ABIs differ,
 * and print their places and the first word of the library's version. Then the arguments say what to do.
 *
 * run: 2
 */
#include "check.h"

static void exchange(MPI_Comm comm, int rank, int size)
{
    double sent[3] = {rank, 0.5, -rank};
    double received[4];
    MPI_Status status;
    int count;
    MPI_Sendrecv(sent, 3, MPI_DOUBLE, (rank + 1) % size, 7, received, 4, MPI_DOUBLE, MPI_ANY_SOURCE,
                 MPI_ANY_TAG, comm, &status);
    MPI_Get_count(&status, MPI_DOUBLE, &count);
    CHECK_EQUAL(count, 3);
    CHECK_EQUAL(status.MPI_TAG, 7);
    CHECK_EQUAL(status.MPI_SOURCE, (rank + size - 1) % size);
    CHECK_EQUAL(received[2], -status.MPI_SOURCE);
    MPI_Send(sent, 1, MPI_DOUBLE, MPI_PROC_NULL, 0, comm);
    int pair[2] = {rank % 2, rank};
    MPI_Allreduce(MPI_IN_PLACE, pair, 1, MPI_2INT, MPI_MAXLOC, comm);
    CHECK_EQUAL(pair[1], size > 1);
}

static void accumulate(MPI_Comm comm, int rank, int size)
{
    long *total;
    MPI_Win window;
    MPI_Win_allocate(sizeof *total, 1, MPI_INFO_NULL, comm, &total, &window);
    *total = 0;
    long one = 1;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    MPI_Accumulate(&one, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_SUM, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK_EQUAL(*total, rank == 0 ? size : 0);
    MPI_Win_free(&window);
}

static void meet(MPI_Comm others, int is_child)
{
    MPI_Comm merged;
    int rank;
    int size;
    MPI_Intercomm_merge(others, is_child, &merged);
    MPI_Comm_rank(merged, &rank);
    MPI_Comm_size(merged, &size);
    exchange(merged, rank, size);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&others);
}

static void use_names(void)
{
    char port[MPI_MAX_PORT_NAME];
    if (world_rank == 0)
        MPI_Publish_name("service", MPI_INFO_NULL, "harbour");
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Lookup_name("service", MPI_INFO_NULL, port);
    CHECK(strcmp(port, "harbour") == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0)
        MPI_Unpublish_name("service", MPI_INFO_NULL, "harbour");
    MPI_Barrier(MPI_COMM_WORLD);
    test_return_errors();
    CHECK_ERROR(MPI_Lookup_name("service", MPI_INFO_NULL, port), MPI_ERR_NAME);
}

static void print_place(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Comm host;
    int length;
    int local_size;
    MPI_Get_library_version(version, &length);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &local_size);
    MPI_Comm_free(&host);
    printf("%.*s %d/%d, %d here\n", (int)strcspn(version, " "), version, world_rank, world_size, local_size);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    const char *action = argc > 1 ? argv[1] : "";
    MPI_Comm others;
    test_start();
    exchange(MPI_COMM_WORLD, world_rank, world_size);
    accumulate(MPI_COMM_WORLD, world_rank, world_size);
    print_place();
    MPI_Comm_get_parent(&others);
    if (others != MPI_COMM_NULL)
        meet(others, true);
    if (strcmp(action, "spawn") == 0) {
        MPI_Comm_spawn(argv[2], argv + 3, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others, MPI_ERRCODES_IGNORE);
        meet(others, false);
    } else if (strcmp(action, "system") == 0) {
        CHECK_EQUAL(system(argv[2]), 0);
    } else if (strcmp(action, "names") == 0) {
        use_names();
    } else if (strcmp(action, "abort") == 0) {
        if (world_rank == 1)
            MPI_Abort(MPI_COMM_WORLD, 42);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return test_end();
}
