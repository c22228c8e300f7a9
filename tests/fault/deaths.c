/* What survivors see after deaths at known points. The argument names a scenario, most for five ranks. */
#include <pthread.h>
#include <sched.h>
#include <sys/time.h>

#include "faults.h"

enum { VICTIM = 3, SECOND_VICTIM = 1 };

static char data[LONG];
static const char *program;

static void die_if(int rank)
{
    if (world_rank != rank)
        return;
    printf("last words of rank %d\n", rank);
    raise(SIGKILL);
}

/* Frees the group, and gives the world rank of its last member. */
static int last_of(MPI_Group group, int expected_size)
{
    MPI_Group world;
    int size;
    int rank;
    MPI_Group_size(group, &size);
    CHECK_EQUAL(size, expected_size);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_translate_ranks(group, 1, &(int){size - 1}, world, &rank);
    MPI_Group_free(&world);
    MPI_Group_free(&group);
    return rank;
}

static int known_deaths(void)
{
    MPI_Group group;
    int count;
    MPIX_Comm_get_failed(MPI_COMM_WORLD, &group);
    MPI_Group_size(group, &count);
    MPI_Group_free(&group);
    return count;
}

static void await_deaths(int count)
{
    while (known_deaths() < count)
        continue;
}

/* A barrier that no death can fail, since it is an agreement. */
static void survivors_barrier(void)
{
    MPIX_Comm_agree(MPI_COMM_WORLD, &(int){0});
}

static int receive_from(int source, int tag)
{
    return MPI_Recv(data, LONG, MPI_CHAR, source, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void messages(void)
{
    MPI_Request request;
    MPI_Isend(data, LONG, MPI_CHAR, VICTIM, 0, MPI_COMM_WORLD, &request);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int rank = 0; world_rank == VICTIM && rank < world_size; rank++) {
        MPI_Ssend(NULL, 0, MPI_CHAR, rank == VICTIM ? MPI_PROC_NULL : rank, 9, MPI_COMM_WORLD);
        MPI_Isend(data, LONG, MPI_CHAR, rank, 2, MPI_COMM_WORLD, &request);
        MPI_Send("last words", 11, MPI_CHAR, rank, 1, MPI_COMM_WORLD);
    }
    die_if(VICTIM);
    receive_from(VICTIM, 9);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(receive_from(VICTIM, 1), MPI_SUCCESS);
    CHECK(strcmp(data, "last words") == 0);
    CHECK_ERROR(receive_from(VICTIM, 2), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(receive_from(VICTIM, 3), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Probe(VICTIM, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Isend(data, 1, MPI_CHAR, VICTIM, 0, MPI_COMM_WORLD, &request), MPI_SUCCESS);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(MPIX_ERR_PROC_FAILED, text, &(int){0});
    CHECK(strstr(text, "rank 3 on") && strstr(text, "signal 9"));
    if (world_rank == 0)
        CHECK_ERROR(MPI_Send(data, LONG, MPI_CHAR, 4, 4, MPI_COMM_WORLD), MPI_SUCCESS);
    if (world_rank == 4)
        CHECK_ERROR(receive_from(0, 4), MPI_SUCCESS);
}

static void wildcards(void)
{
    MPI_Request requests[3];
    MPI_Status status;
    int values[3] = {0};
    int flag;
    MPI_Irecv(&values[0], 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Recv_init(&values[1], 1, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Start(&requests[1]);
    die_if(VICTIM);
    CHECK_ERROR(receive_from(MPI_ANY_SOURCE, 3), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Irecv(&values[2], 1, MPI_INT, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, &requests[2]),
                MPI_SUCCESS);
    for (int index = 0; index < LENGTH_OF(requests); index++)
        CHECK_ERROR(MPI_Wait(&requests[index], &status), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_ERROR(MPI_Test(&requests[0], &flag, &status), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK(!flag);
    CHECK_ERROR(MPI_Waitall(1, requests, &status), MPI_ERR_IN_STATUS);
    CHECK_EQUAL(status.MPI_ERROR, MPIX_ERR_PROC_FAILED_PENDING);

    /* A stalled receive can still be matched. */
    MPI_Ssend(&(int){7}, 1, MPI_INT, world_rank, 0, MPI_COMM_WORLD);
    CHECK_ERROR(MPI_Wait(&requests[0], &status), MPI_SUCCESS);
    MPI_Cancel(&requests[2]);
    CHECK_ERROR(MPI_Wait(&requests[2], &status), MPI_SUCCESS);
    MPIX_Comm_ack_failed(MPI_COMM_WORLD, 1, &flag);
    CHECK_ERROR(MPI_Test(&requests[1], &flag, &status), MPI_SUCCESS);
    CHECK(!flag);
    MPI_Send(&(int){8}, 1, MPI_INT, world_rank, 1, MPI_COMM_WORLD);
    CHECK_ERROR(MPI_Wait(&requests[1], &status), MPI_SUCCESS);
    CHECK(values[0] == 7 && values[1] == 8 && values[2] == 0);
    MPI_Request_free(&requests[1]);
}

static void collectives(void)
{
    MPI_Comm comms[5];
    MPI_Comm unharmed;
    MPI_Comm made;
    MPI_Group group;
    MPI_Request request;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank == VICTIM, 0, &unharmed);
    for (int index = 0; index < LENGTH_OF(comms); index++)
        comms[index] = duplicate(MPI_COMM_WORLD);
    die_if(VICTIM);
    CHECK_ERROR(MPI_Barrier(comms[0]), MPIX_ERR_PROC_FAILED);
    MPIX_Comm_get_failed(comms[0], &group);
    CHECK_EQUAL(last_of(group, 1), VICTIM);
    CHECK_ERROR(MPI_Allreduce(MPI_IN_PLACE, data, LONG, MPI_BYTE, MPI_BOR, comms[1]), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Ibcast(data, 1, MPI_CHAR, VICTIM, comms[2], &request), MPI_SUCCESS);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Comm_split(comms[3], 0, 0, &made), MPIX_ERR_PROC_FAILED);
    MPI_Comm_group(comms[4], &group);
    CHECK_ERROR(MPI_Comm_create_group(comms[4], group, 0, &made), MPIX_ERR_PROC_FAILED);
    MPI_Group_free(&group);
    for (int index = 0; index < LENGTH_OF(comms); index++)
        CHECK_ERROR(MPI_Comm_free(&comms[index]), MPI_SUCCESS);
    check_works(unharmed, world_size - 1);
}

static void check_agreement(MPI_Comm comm, int expected_error, int voters)
{
    int flag = ~(1 << world_rank);
    CHECK_ERROR(MPIX_Comm_agree(comm, &flag), expected_error);
    CHECK_EQUAL(~flag, voters);
}

static void agreements(void)
{
    MPI_Group group;
    int count;
    die_if(VICTIM);
    check_agreement(MPI_COMM_WORLD, MPIX_ERR_PROC_FAILED, 0x17);
    MPIX_Comm_ack_failed(MPI_COMM_WORLD, world_rank > 0, &count);
    CHECK_EQUAL(count, world_rank > 0);
    check_agreement(MPI_COMM_WORLD, MPIX_ERR_PROC_FAILED, 0x17);
    MPIX_Comm_failure_ack(MPI_COMM_WORLD);
    check_agreement(MPI_COMM_WORLD, MPI_SUCCESS, 0x17);
    die_if(SECOND_VICTIM);
    await_deaths(2);
    MPIX_Comm_get_failed(MPI_COMM_WORLD, &group);
    CHECK_EQUAL(last_of(group, 2), SECOND_VICTIM);
    MPIX_Comm_failure_get_acked(MPI_COMM_WORLD, &group);
    CHECK_EQUAL(last_of(group, 1), VICTIM);
    MPIX_Comm_ack_failed(MPI_COMM_WORLD, 0, &count);
    CHECK_EQUAL(count, 1);
    MPI_Comm shrunk;
    CHECK_ERROR(MPIX_Comm_shrink(MPI_COMM_WORLD, &shrunk), MPI_SUCCESS);
    CHECK_EQUAL(rank_in(shrunk), world_rank / 2);
    check_works(shrunk, world_size - 2);
}

static void intercommunicators(void)
{
    MPI_Comm inter = make_intercomm();
    MPI_Comm shrunk;
    MPI_Group group;
    bool is_even = world_rank % 2 == 0;
    check_agreement(inter, MPI_SUCCESS, is_even ? 0x0a : 0x15);
    die_if(VICTIM);
    CHECK_ERROR(MPI_Barrier(inter), MPIX_ERR_PROC_FAILED);
    MPIX_Comm_get_failed(inter, &group);
    CHECK_EQUAL(last_of(group, 1), VICTIM);
    CHECK_ERROR(MPIX_Comm_shrink(inter, &shrunk), MPI_SUCCESS);
    check_works(shrunk, is_even ? 1 : 3);
    check_agreement(inter, MPIX_ERR_PROC_FAILED, is_even ? 0x02 : 0x15);
    die_if(SECOND_VICTIM);
    CHECK_ERROR(MPIX_Comm_shrink(inter, &shrunk), MPIX_ERR_PROC_FAILED);
    MPI_Comm_free(&inter);
}

static void sent_before_death(void)
{
    MPI_Comm comm = duplicate(MPI_COMM_WORLD);
    if (world_rank == VICTIM)
        MPIX_Comm_revoke(comm);
    die_if(VICTIM);
    CHECK_ERROR(MPI_Recv(data, 1, MPI_CHAR, world_rank, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    MPI_Comm_free(&comm);
}

static void *wait_for_victim(void *unused)
{
    CHECK_ERROR(MPI_Recv(NULL, 0, MPI_CHAR, VICTIM, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                MPIX_ERR_PROC_FAILED);
    return unused;
}

static void threads(void)
{
    pthread_t others[2];
    for (int index = 0; index < LENGTH_OF(others); index++)
        CHECK_EQUAL(pthread_create(&others[index], NULL, wait_for_victim, NULL), 0);
    check_agreement(MPI_COMM_WORLD, MPI_SUCCESS, 0x1f);
    die_if(VICTIM);
    check_agreement(MPI_COMM_WORLD, MPIX_ERR_PROC_FAILED, 0x17);
    for (int index = 0; index < LENGTH_OF(others); index++)
        pthread_join(others[index], NULL);
}

static MPI_Win open_window(bool is_allocated)
{
    MPI_Win win;
    if (is_allocated)
        MPI_Win_allocate(LONG, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &(void *){NULL}, &win);
    else
        MPI_Win_create(data, LONG, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    return win;
}

static MPI_Group group_of_victim(void)
{
    MPI_Group world;
    MPI_Group victim;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &(int){VICTIM}, &victim);
    MPI_Group_free(&world);
    return victim;
}

/* The failed fence comes first, since it closes the fast paths of the window's communicator. */
static void epochs(void)
{
    MPI_Group victim = group_of_victim();
    MPI_Win win = open_window(false);
    survivors_barrier();
    die_if(VICTIM);
    CHECK_ERROR(MPI_Win_fence(0, win), MPIX_ERR_PROC_FAILED);
    MPI_Win_post(victim, 0, win);
    CHECK_ERROR(MPI_Win_wait(win), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Win_start(victim, 0, win), MPIX_ERR_PROC_FAILED);
    MPI_Win_complete(win);
    CHECK_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, VICTIM, 0, win), MPIX_ERR_PROC_FAILED);
    MPI_Win_unlock(VICTIM, win);
    CHECK_ERROR(MPI_Win_free(&win), MPIX_ERR_PROC_FAILED);
    MPI_Group_free(&victim);
}

static void die_now(int signal_number)
{
    (void)signal_number;
    raise(SIGKILL);
}

static void die_soon_if(int rank)
{
    enum { LIFE_MICROSECONDS = 20000 };
    if (world_rank != rank)
        return;
    printf("last words of rank %d\n", rank);
    signal(SIGALRM, die_now);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = LIFE_MICROSECONDS}, NULL);
}

static void lock_and_put(MPI_Win win, int type, int target, int expected)
{
    CHECK_ERROR(MPI_Win_lock(type, target, 0, win), expected);
    CHECK_ERROR(MPI_Put("x", 1, MPI_CHAR, target, world_rank, 1, MPI_CHAR, win), MPI_SUCCESS);
    CHECK_ERROR(MPI_Win_unlock(target, win), MPI_SUCCESS);
}

/* The victim has rank 1 to itself and shares rank 2. It dies in the queue for rank 0, which rank 0 holds. */
static void locks(bool is_allocated)
{
    MPI_Win win = open_window(is_allocated);
    if (world_rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    if (world_rank == VICTIM) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        MPI_Win_lock(MPI_LOCK_SHARED, 2, 0, win);
    }
    survivors_barrier();
    die_soon_if(VICTIM);
    if (world_rank == VICTIM)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    lock_and_put(win, world_rank % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 1, MPIX_ERR_PROC_FAILED);
    lock_and_put(win, MPI_LOCK_EXCLUSIVE, 2, MPI_SUCCESS);
    if (world_rank == 0) {
        await_deaths(1);
        MPI_Win_unlock(0, win);
    }
    survivors_barrier();
    lock_and_put(win, MPI_LOCK_EXCLUSIVE, 0, MPI_SUCCESS);
    survivors_barrier();
    CHECK_ERROR(MPI_Win_free(&win), MPIX_ERR_PROC_FAILED);
}

static void created_locks(void)
{
    locks(false);
}

static void allocated_locks(void)
{
    locks(true);
}

/* In shared memory the victim spends nearly all its time in the accumulate lock of rank 0. */
static void accumulates(void)
{
    MPI_Win win = open_window(true);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    survivors_barrier();
    die_soon_if(VICTIM);
    while (world_rank == VICTIM)
        MPI_Accumulate(data, LONG, MPI_BYTE, 0, 0, LONG, MPI_BYTE, MPI_BOR, win);
    await_deaths(1);
    CHECK_ERROR(MPI_Accumulate(data, 2, MPI_BYTE, 0, 0, 2, MPI_BYTE, MPI_BOR, win), MPI_SUCCESS);
    CHECK_ERROR(MPI_Win_flush(0, win), MPI_SUCCESS);
    survivors_barrier();
    MPI_Win_unlock_all(win);
    CHECK_ERROR(MPI_Win_free(&win), MPIX_ERR_PROC_FAILED);
}

/* Rank 0 gets the memory for its host. Its MPI_Win_free fails without waiting for the others to finish. */
static void window_memory(void)
{
    MPI_Win win;
    char *memory;
    MPI_Win_allocate(LONG, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    memset(memory, 'x', LONG);
    survivors_barrier();
    die_if(VICTIM);
    CHECK_ERROR(MPI_Win_fence(0, win), MPIX_ERR_PROC_FAILED);
    if (world_rank == 0)
        CHECK_ERROR(MPI_Win_free(&win), MPIX_ERR_PROC_FAILED);
    survivors_barrier();
    if (world_rank == 0)
        return;
    CHECK_EQUAL(memory[LONG / 2], 'x');
    CHECK_ERROR(MPI_Win_free(&win), MPIX_ERR_PROC_FAILED);
}

/* `owner` becomes the file's rank 0, which holds the shared pointer. */
static MPI_File open_sink(int owner)
{
    MPI_Comm comm;
    MPI_File file;
    MPI_Comm_split(MPI_COMM_WORLD, 0, world_rank != owner, &comm);
    CHECK_ERROR(MPI_File_open(comm, "/dev/null", MPI_MODE_WRONLY, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_Comm_free(&comm);
    return file;
}

static int use_shared_pointer(MPI_File file)
{
    if (world_rank % 2)
        return MPI_File_get_position_shared(file, &(MPI_Offset){0});
    return MPI_File_write_shared(file, data, 1, MPI_CHAR, MPI_STATUS_IGNORE);
}

/* A pointer in shared memory needs no owner, and goes on working. */
static void check_works_or_fails(int error)
{
    if (error)
        CHECK_ERROR(error, MPIX_ERR_PROC_FAILED);
}

/* Rank 0 of one file dies with requests for the shared pointer unanswered. That of the other closes it
 * early. */
static void shared_pointers(void)
{
    MPI_File orphaned = open_sink(VICTIM);
    MPI_File deserted = open_sink(0);
    survivors_barrier();
    die_if(VICTIM);
    while (known_deaths() == 0)
        check_works_or_fails(use_shared_pointer(orphaned));
    CHECK_ERROR(MPI_File_close(&orphaned), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_File_sync(deserted), MPIX_ERR_PROC_FAILED);
    if (world_rank == 0)
        CHECK_ERROR(MPI_File_close(&deserted), MPIX_ERR_PROC_FAILED);
    survivors_barrier();
    if (world_rank == 0)
        return;
    check_works_or_fails(use_shared_pointer(deserted));
    CHECK_ERROR(MPI_File_close(&deserted), MPIX_ERR_PROC_FAILED);
}

/* The victim dies at any step of a collective access, so that only some ranks notice in that one. */
static void aggregation(void)
{
    enum { BYTES = 100 };
    MPI_File file = open_sink(0);
    MPI_Datatype dealt;
    MPI_Type_create_resized(MPI_CHAR, 0, world_size, &dealt);
    MPI_Type_commit(&dealt);
    MPI_File_set_view(file, world_rank, MPI_CHAR, dealt, "native", MPI_INFO_NULL);
    MPI_Type_free(&dealt);
    survivors_barrier();
    die_soon_if(VICTIM);
    int error = MPI_SUCCESS;
    while (!error)
        error = MPI_File_write_at_all(file, 0, data, BYTES, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK_ERROR(error, MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_File_close(&file), MPIX_ERR_PROC_FAILED);
}

/* The test cuts off the host of ranks 2 and 3. */
static void lost_host(void)
{
    MPI_Comm shrunk;
    MPI_Barrier(MPI_COMM_WORLD);
    puts("ready");
    CHECK_ERROR(receive_from(VICTIM, 0), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPIX_Comm_shrink(MPI_COMM_WORLD, &shrunk), MPI_SUCCESS);
    check_works(shrunk, world_size - 2);
}

/* Children that die before their MPI_Init fail the spawn, and those that die later are dead ranks like
 * others. */
static void children(void)
{
    MPI_Comm family;
    MPI_Comm_get_parent(&family);
    bool is_child = family != MPI_COMM_NULL;
    if (!is_child) {
        CHECK_ERROR(MPI_Comm_spawn("false", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &family,
                                   MPI_ERRCODES_IGNORE),
                    MPI_ERR_SPAWN);
        CHECK_ERROR(MPI_Comm_spawn(program, (char *[]){"children", NULL}, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                                   &family, MPI_ERRCODES_IGNORE),
                    MPI_SUCCESS);
    }
    MPI_Comm_set_errhandler(family, MPI_ERRORS_RETURN);
    MPIX_Comm_agree(family, &(int){0});
    die_if(is_child ? SECOND_VICTIM : VICTIM);
    CHECK_ERROR(MPI_Barrier(family), MPIX_ERR_PROC_FAILED);
    MPI_Comm shrunk;
    CHECK_ERROR(MPIX_Comm_shrink(family, &shrunk), MPI_SUCCESS);
    check_works(shrunk, is_child ? 4 : 1);
    MPI_Comm_free(&family);
}

/* With a job of another launcher, whose port is TEST_PORT; without it, prints its own. */
static void two_launchers(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter;
    MPI_Comm shrunk;
    const char *given = getenv("TEST_PORT");
    if (!given && world_rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        puts(port);
    }
    CHECK_ERROR((given ? MPI_Comm_connect : MPI_Comm_accept)(given ? given : port, MPI_INFO_NULL, 0,
                                                             MPI_COMM_WORLD, &inter),
                MPI_SUCCESS);
    if (given && world_rank == 1)
        MPIX_Comm_revoke(inter);
    CHECK_ERROR(MPI_Barrier(inter), MPIX_ERR_REVOKED);
    check_agreement(inter, MPI_SUCCESS, (1 << world_size) - 1);
    CHECK_ERROR(MPIX_Comm_shrink(inter, &shrunk), MPI_SUCCESS);
    check_works(shrunk, world_size);
    MPI_Comm_free(&inter);
}

/* The result of the vote is longer than one message of the launcher's. */
static void many_ranks(void)
{
    MPI_Comm shrunk;
    die_if(VICTIM);
    CHECK_ERROR(MPIX_Comm_shrink(MPI_COMM_WORLD, &shrunk), MPI_SUCCESS);
    check_works(shrunk, world_size - 1);
}

/* For barrier-meeting on one host. Rank 1 learns where the barrier's region is only after the others have
 * freed it. The ranks keep step through a window, since a call would tell them of the death. */
static void late_member(void)
{
    enum { LATE = 1, BYTES = 4096 };
    _Atomic int *steps;
    char *later;
    MPI_Win windows[2];
    MPI_Comm survivors;
    MPI_Aint size = world_rank == 0 ? sizeof *steps : 0;
    MPI_Win_allocate_shared(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &steps, &windows[0]);
    MPI_Win_shared_query(windows[0], 0, &(MPI_Aint){0}, &(int){0}, &steps);
    /* Sends from rank 0 then take the path that does not poll. */
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, data, 1, MPI_CHAR, MPI_COMM_WORLD);
    ++*steps;
    int awaited = world_rank == LATE ? 2 * world_size - 2 : world_size;
    while (*steps < awaited)
        sched_yield();
    die_if(VICTIM);
    CHECK_ERROR(MPI_Barrier(MPI_COMM_WORLD), MPIX_ERR_PROC_FAILED);
    ++*steps;
    MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors);
    MPI_Win_allocate_shared(BYTES, 1, MPI_INFO_NULL, survivors, &later, &windows[1]);
    memset(later, 0, BYTES);
    MPI_Barrier(survivors);
    CHECK_EQUAL(*steps, 2 * world_size - 1);
}

static void fatal(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    die_if(VICTIM);
    receive_from(world_rank == 0 ? VICTIM : 0, 0);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"messages", messages},
        {"wildcards", wildcards},
        {"collectives", collectives},
        {"agreements", agreements},
        {"intercommunicators", intercommunicators},
        {"sent-before-death", sent_before_death},
        {"threads", threads},
        {"epochs", epochs},
        {"created-locks", created_locks},
        {"allocated-locks", allocated_locks},
        {"accumulates", accumulates},
        {"window-memory", window_memory},
        {"shared-pointers", shared_pointers},
        {"aggregation", aggregation},
        {"late-member", late_member},
        {"fatal", fatal},
        {"lost-host", lost_host},
        {"children", children},
        {"two-launchers", two_launchers},
        {"many-ranks", many_ranks},
    };
    CHECK_EQUAL(argc, 2);
    program = argv[0];
    test_start_threads(strcmp(argv[1], "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    test_return_errors();
    for (int index = 0; index < LENGTH_OF(scenarios); index++)
        if (strcmp(argv[1], scenarios[index].name) == 0)
            scenarios[index].run();
    return test_end();
}
