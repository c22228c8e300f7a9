/* Everything that takes a communicator, on ones that span two and three jobs.
 *
 * Rank 0 alone spawns two jobs. Its own job's other ranks then meet them, and they meet each other, only
 * through MPI_Intercomm_create.
 *
 * run: 1 3
 */
#include "family.h"

enum { FIRST_SIZE = 2, SECOND_SIZE = 1 };

static void check_collectives(MPI_Comm comm)
{
    int rank = rank_in(comm);
    int size = size_of(comm);
    int *values = test_allocate(LONG_COUNT * sizeof(int));
    for (int count = 1; count <= LONG_COUNT; count += LONG_COUNT - 1) {
        for (int index = 0; index < count; index++)
            values[index] = index + rank;
        MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, comm);
        CHECK_EQUAL(values[count - 1], (count - 1) * size + size * (size - 1) / 2);
        values[count - 1] = rank;
        MPI_Bcast(values, count, MPI_INT, size - 1, comm);
        CHECK_EQUAL(values[count - 1], size - 1);
    }
    for (int target = 0; target < size; target++)
        values[target] = rank * size + target;
    MPI_Request request;
    MPI_Ialltoall(values, 1, MPI_INT, values + size, 1, MPI_INT, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allgather(&rank, 1, MPI_INT, values, 1, MPI_INT, comm);
    for (int source = 0; source < size; source++)
        CHECK(values[source] == source && values[size + source] == source * size + rank);
    MPI_Scan(&(int){1}, values, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQUAL(values[0], rank + 1);
    MPI_Barrier(comm);
    free(values);
}

static void check_and_free(MPI_Comm comm, int size)
{
    CHECK_EQUAL(size_of(comm), size);
    exchange(comm, 1);
    check_collectives(comm);
    MPI_Comm_free(&comm);
}

static void check_group_constructors(MPI_Comm comm)
{
    int size = size_of(comm);
    MPI_Group all;
    MPI_Group reversed;
    MPI_Comm made;
    MPI_Comm_group(comm, &all);
    MPI_Group_range_incl(all, 1, (int[][3]){{size - 1, 0, -1}}, &reversed);
    MPI_Comm_create(comm, reversed, &made);
    CHECK_EQUAL(rank_in(made), size - 1 - rank_in(comm));
    check_and_free(made, size);
    MPI_Comm_create_group(comm, reversed, 3, &made);
    check_and_free(made, size);
    MPI_Comm_create_from_group(reversed, "reversed", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made);
    check_and_free(made, size);
    MPI_Group halves[2];
    int parity = rank_in(comm) % 2;
    for (int half = 0; half < 2; half++)
        MPI_Group_range_incl(all, 1, (int[][3]){{half, size - 1, 2}}, &halves[half]);
    MPI_Intercomm_create_from_groups(halves[parity], 0, halves[!parity], 0, "halves", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &made);
    exchange_and_disconnect(made);
    MPI_Group_free(&halves[0]);
    MPI_Group_free(&halves[1]);
    MPI_Group_free(&reversed);
    MPI_Group_free(&all);
}

static void check_shared_window(MPI_Comm comm)
{
    MPI_Comm host;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    int *own;
    MPI_Win window;
    MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, host, &own, &window);
    MPI_Win_fence(0, window);
    *own = rank_in(host);
    MPI_Win_fence(0, window);
    for (int rank = 0; rank < size_of(host); rank++)
        CHECK_EQUAL(own[rank - rank_in(host)], rank);
    MPI_Win_free(&window);
    check_and_free(host, size_of(host));
}

static void check_constructors(MPI_Comm comm)
{
    int rank = rank_in(comm);
    int size = size_of(comm);
    MPI_Comm made;
    MPI_Request request;
    MPI_Comm_idup(comm, &made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_and_free(made, size);
    MPI_Comm_split(comm, rank % 2, -rank, &made);
    check_and_free(made, (size + 1 - rank % 2) / 2);
    MPI_Cart_create(comm, 1, &size, (int[]){true}, false, &made);
    int neighbors[2];
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, neighbors, 1, MPI_INT, made);
    CHECK(neighbors[0] == (rank + size - 1) % size && neighbors[1] == (rank + 1) % size);
    check_and_free(made, size);
    MPI_Dist_graph_create(comm, 1, &rank, (int[]){1}, &neighbors[1], MPI_UNWEIGHTED, MPI_INFO_NULL, false,
                          &made);
    check_and_free(made, size);
    check_group_constructors(comm);
    check_shared_window(comm);
}

static void check_window(MPI_Comm comm, MPI_Win window, int *memory)
{
    int rank = rank_in(comm);
    int size = size_of(comm);
    memory[0] = 0;
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, (rank + 1) % size, 1, 1, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK_EQUAL(memory[1], (rank + size - 1) % size);
    for (int target = 0; target < size; target++) {
        int before;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
        MPI_Fetch_and_op(&(int){1}, &before, MPI_INT, target, 0, MPI_SUM, window);
        MPI_Win_unlock(target, window);
    }
    MPI_Win_fence(0, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK_EQUAL(memory[0], size);
    MPI_Win_free(&window);
}

static void check_windows(MPI_Comm comm)
{
    int own[2];
    int *allocated;
    MPI_Win window;
    MPI_Win_create(own, sizeof own, sizeof(int), MPI_INFO_NULL, comm, &window);
    check_window(comm, window, own);
    MPI_Win_allocate(sizeof own, sizeof(int), MPI_INFO_NULL, comm, &allocated, &window);
    check_window(comm, window, allocated);
}

static void check_file(MPI_Comm comm)
{
    int rank = rank_in(comm);
    int size = size_of(comm);
    char path[256];
    snprintf(path, sizeof path, "%.200s/dunlin-merged-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (rank == 0)
        CHECK_EQUAL(close(mkstemp(path)), 0);
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, comm);
    MPI_File file;
    CHECK_EQUAL(MPI_File_open(comm, path, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file), 0);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_Barrier(comm);
    MPI_File_write_shared(file, &(int){1}, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(comm);
    MPI_File_sync(file);
    int *values = test_allocate(2 * sizeof(int) * size);
    MPI_File_read_at_all(file, 0, values, 2 * size, MPI_INT, MPI_STATUS_IGNORE);
    for (int index = 0; index < 2 * size; index++)
        CHECK_EQUAL(values[index], index < size ? index : 1);
    free(values);
    MPI_File_close(&file);
}

static void check_intercommunicator(MPI_Comm comm)
{
    int sum;
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQUAL(sum, remote_size_of(comm));
    MPI_Comm made;
    MPI_Comm_dup(comm, &made);
    exchange_and_disconnect(made);
    MPI_Comm_split(comm, 0, -rank_in(comm), &made);
    exchange_and_disconnect(made);
}

/* Joins a group to the one whose leader is rank 0 at the other end of the bridge. */
static MPI_Comm unite(MPI_Comm local, MPI_Comm bridge, bool is_high)
{
    MPI_Comm between;
    MPI_Comm merged;
    MPI_Intercomm_create(local, 0, bridge, 0, 7, &between);
    exchange(between, 1);
    check_intercommunicator(between);
    MPI_Intercomm_merge(between, is_high, &merged);
    CHECK_EQUAL(rank_in(merged), rank_in(local) + (is_high ? remote_size_of(between) : 0));
    disconnect(between);
    exchange(merged, LONG_COUNT);
    check_collectives(merged);
    check_constructors(merged);
    check_windows(merged);
    check_file(merged);
    return merged;
}

int main(int count, char **arguments)
{
    program = arguments[0];
    test_start();
    MPI_Comm bridges[2] = {parent_of_job(), parent_of_job()};
    bool is_child = count > 1;
    if (!is_child && world_rank == 0) {
        bridges[0] = spawn_role("first", FIRST_SIZE, MPI_COMM_SELF);
        bridges[1] = spawn_role("second", SECOND_SIZE, MPI_COMM_SELF);
    }
    bool is_second = has_role(arguments, "second");
    MPI_Comm two = is_second ? MPI_COMM_WORLD : unite(MPI_COMM_WORLD, bridges[0], is_child);
    MPI_Comm three = unite(two, bridges[1], is_second);
    if (!is_second)
        disconnect(two);
    if (bridges[0] != MPI_COMM_NULL)
        disconnect(bridges[0]);
    if (!is_child && world_rank == 0)
        disconnect(bridges[1]);
    exchange_and_disconnect(three);
    return is_child ? child_end() : test_end();
}
