/* Touches every chapter of the standard, and checks what it gets. All errors are fatal. It allocates nothing
 * itself, so whatever runs short is the library's.
 */
#include "check.h"

enum { LONG = 80000, SHORT = 64, RANK_LIMIT = 4 };

static int outgoing[LONG];
static int incoming[LONG];
static int next;
static int previous;

static void fill(int origin)
{
    for (int index = 0; index < LONG; index++)
        outgoing[index] = index + origin;
    memset(incoming, 0, sizeof incoming);
}

static void check_incoming(int count, int origin)
{
    for (int index = 0; index < count; index++)
        CHECK_EQUAL(incoming[index], index + origin);
}

/* The message has arrived before its receive is posted. */
static void pass_around(MPI_Comm comm, int count)
{
    MPI_Request send;
    MPI_Message message;
    fill(world_rank);
    MPI_Isend(outgoing, count, MPI_INT, next, 0, comm, &send);
    MPI_Mprobe(previous, 0, comm, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(incoming, count, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    check_incoming(count, previous);
}

static void use_messages(void)
{
    for (int count = 1; count <= LONG; count *= 40)
        pass_around(MPI_COMM_WORLD, count);
    fill(world_rank);
    MPI_Comm_attach_buffer(MPI_COMM_WORLD, MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(outgoing, LONG, MPI_INT, next, 1, MPI_COMM_WORLD);
    MPI_Recv(incoming, LONG, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check_incoming(LONG, previous);
    MPI_Sendrecv_replace(incoming, LONG, MPI_INT, previous, 2, next, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check_incoming(LONG, world_rank);

    MPI_Request requests[2];
    MPI_Psend_init(outgoing, 2, SHORT, MPI_INT, next, 3, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(incoming, 2, SHORT, MPI_INT, previous, 3, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready_range(0, 1, requests[0]);
    for (int index = 0; index < 2; index++) {
        MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
        MPI_Request_free(&requests[index]);
    }
    check_incoming(2 * SHORT, previous);
}

static void use_collectives(void)
{
    /* Repeated long calls get shared memory of their own. */
    for (int round = 0; round < 4; round++) {
        fill(world_rank + round);
        MPI_Allreduce(outgoing, incoming, LONG, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        check_incoming(LONG, world_size - 1 + round);
    }
    fill(world_rank);
    MPI_Scan(outgoing, incoming, LONG, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    check_incoming(LONG, 0);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, outgoing, SHORT, MPI_INT, MPI_COMM_WORLD);
    CHECK_EQUAL(outgoing[next * SHORT], world_rank * SHORT + next);

    MPI_Request request;
    fill(world_rank);
    MPI_Iallgather(outgoing, 1, MPI_INT, incoming, 1, MPI_INT, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_incoming(world_size, 0);
    MPI_Allreduce_init(outgoing, incoming, LONG, MPI_INT, MPI_MIN, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    check_incoming(LONG, 0);
}

static void use_and_free(MPI_Comm comm)
{
    pass_around(comm, SHORT);
    MPI_Comm_free(&comm);
}

static void use_communicators(void)
{
    MPI_Comm comm;
    MPI_Request request;
    int key;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, &next);
    MPI_Comm_idup(MPI_COMM_WORLD, &comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_set_name(comm, "duplicate");
    use_and_free(comm);
    MPI_Comm_free_keyval(&key);
    MPI_Comm_split(MPI_COMM_WORLD, 0, world_rank, &comm);
    use_and_free(comm);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    MPI_Comm_free(&comm);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, (int[]){true}, false, &comm);
    use_and_free(comm);
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &world_rank, (int[]){1}, &next, (int[]){1}, MPI_INFO_NULL, false,
                          &comm);
    MPI_Neighbor_allgather(&world_rank, 1, MPI_INT, incoming, 1, MPI_INT, comm);
    check_incoming(1, previous);
    use_and_free(comm);
}

static void use_session(void)
{
    MPI_Session session;
    MPI_Info info;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_SINGLE");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "workload", info, MPI_ERRORS_ARE_FATAL, &comm);
    use_and_free(comm);
    MPI_Group_free(&group);
    MPI_Info_free(&info);
    MPI_Session_finalize(&session);
}

/* SHORT integers, one in every RANK_LIMIT. */
static MPI_Datatype make_comb(void)
{
    MPI_Datatype pair;
    MPI_Datatype comb;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, RANK_LIMIT * sizeof(int)},
                           (MPI_Datatype[]){MPI_INT, MPI_INT}, &pair);
    MPI_Type_create_hvector(SHORT / 2, 1, sizeof(int) * 2 * RANK_LIMIT, pair, &comb);
    MPI_Type_free(&pair);
    MPI_Type_commit(&comb);
    return comb;
}

static void use_datatype(MPI_Datatype comb)
{
    fill(world_rank);
    MPI_Sendrecv(outgoing, 1, comb, next, 0, incoming, SHORT, MPI_INT, previous, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK_EQUAL(incoming[SHORT - 1], (SHORT - 1) * RANK_LIMIT + previous);
    MPI_Allreduce(outgoing, incoming, 1, comb, MPI_MIN, MPI_COMM_WORLD);
    CHECK_EQUAL(incoming[RANK_LIMIT], RANK_LIMIT);
}

static void use_window(MPI_Win window, const int *base, MPI_Datatype comb)
{
    fill(world_rank);
    MPI_Win_fence(0, window);
    MPI_Put(outgoing, LONG, MPI_INT, next, 0, LONG, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK_EQUAL(base[LONG - 1], LONG - 1 + previous);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
    MPI_Get_accumulate(outgoing, SHORT, MPI_INT, incoming, SHORT, MPI_INT, next, 0, 1, comb, MPI_SUM, window);
    MPI_Win_unlock(next, window);
    CHECK_EQUAL(incoming[1], RANK_LIMIT + world_rank);
    MPI_Win_free(&window);
}

static void use_windows(MPI_Datatype comb)
{
    static int own[LONG];
    MPI_Win window;
    int *base;
    MPI_Win_allocate(sizeof own, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    use_window(window, base, comb);
    MPI_Win_create(own, sizeof own, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    use_window(window, own, comb);
    MPI_Alloc_mem(sizeof own, MPI_INFO_NULL, &base);
    MPI_Free_mem(base);
}

static void use_file(MPI_Datatype comb)
{
    char name[32];
    int owner = getpid();
    MPI_File file;
    MPI_Bcast(&owner, 1, MPI_INT, 0, MPI_COMM_WORLD);
    snprintf(name, sizeof name, "workload-%d", owner);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    fill(world_rank);
    MPI_File_write_ordered(file, outgoing, SHORT, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_set_view(file, (MPI_Offset)sizeof(int) * world_rank, MPI_INT, comb, "external32", MPI_INFO_NULL);
    MPI_File_write_all(file, outgoing, SHORT, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, incoming, SHORT, MPI_INT, MPI_STATUS_IGNORE);
    check_incoming(SHORT, world_rank);
    MPI_File_close(&file);
}

static void merge_and_disconnect(MPI_Comm family, bool is_child)
{
    MPI_Comm merged;
    MPI_Intercomm_merge(family, is_child, &merged);
    fill(rank_in(merged));
    MPI_Allreduce(outgoing, incoming, LONG, MPI_INT, MPI_MAX, merged);
    check_incoming(LONG, size_of(merged) - 1);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&family);
}

int main(int count, char **words)
{
    MPI_Comm family;
    test_start();
    if (count > 1) {
        MPI_Comm_get_parent(&family);
        merge_and_disconnect(family, true);
        return MPI_Finalize();
    }
    next = (world_rank + 1) % world_size;
    previous = (world_rank + world_size - 1) % world_size;
    use_messages();
    use_collectives();
    use_communicators();
    use_session();
    MPI_Datatype comb = make_comb();
    use_datatype(comb);
    use_windows(comb);
    use_file(comb);
    MPI_Type_free(&comb);
    MPI_Comm_spawn(words[0], (char *[]){"child", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &family,
                   MPI_ERRCODES_IGNORE);
    merge_and_disconnect(family, false);
    return test_end();
}
