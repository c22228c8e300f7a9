/* Programs that deadlock, and some that only seem to. The first argument picks one. */
#include <pthread.h>
#include <signal.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD

enum { LONG_ENOUGH = 4 }; /* seconds: twice what a report takes */

static char *program;
static int value;

static void receive(int source, int tag, MPI_Comm comm)
{
    CHECK_EQUAL(MPI_Recv(&value, 1, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE), MPI_SUCCESS);
}

static void send(int dest, int tag, MPI_Comm comm)
{
    MPI_Send(&world_rank, 1, MPI_INT, dest, tag, comm);
}

static void wrong_tag(void)
{
    printf("rank %d got this far\n", world_rank);
    if (world_rank == 1)
        send(0, 7, WORLD);
    if (world_rank == 0)
        receive(1, 8, WORLD);
}

static void ring(void)
{
    receive((world_rank + 1) % world_size, 0, WORLD);
}

static void near_misses(void)
{
    MPI_Comm halo;
    MPI_Comm_dup(WORLD, &halo);
    MPI_Comm_set_name(halo, "halo\n%s");
    if (world_rank == 0)
        MPI_Probe(1, 5, WORLD, MPI_STATUS_IGNORE);
    else
        send(0, 5, world_rank == 1 ? halo : WORLD);
}

static void long_sends(void)
{
    static char data[1 << 20];
    MPI_Send(data, sizeof data, MPI_CHAR, 1 - world_rank, 3, WORLD);
}

static void several_requests(void)
{
    MPI_Request requests[6];
    MPI_Recv_init(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, &requests[0]);
    MPI_Start(&requests[0]);
    for (int tag = 1; tag < LENGTH_OF(requests); tag++)
        MPI_Issend(NULL, 0, MPI_INT, 0, tag, WORLD, &requests[tag]);
    MPI_Waitany(LENGTH_OF(requests), requests, &value, MPI_STATUS_IGNORE);
}

static void skipped_collective(void)
{
    if (world_rank % 2 == 0)
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD);
    else
        receive(0, 0, WORLD);
}

static void held_lock(void)
{
    MPI_Win win;
    void *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &win);
    if (world_rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
    MPI_Barrier(WORLD);
    if (world_rank == 1)
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
    MPI_Barrier(WORLD);
}

/* An earlier child comes and goes first. */
static void spawned(void)
{
    MPI_Comm child;
    MPI_Comm_spawn(program, (char *[]){"child_leaves", NULL}, 1, MPI_INFO_NULL, 0, WORLD, &child,
                   MPI_ERRCODES_IGNORE);
    MPI_Comm_disconnect(&child);
    MPI_Comm_spawn(program, (char *[]){"child_waits", NULL}, 2, MPI_INFO_NULL, 0, WORLD, &child,
                   MPI_ERRCODES_IGNORE);
    receive(1, 1, child);
}

static void child_leaves(void)
{
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    MPI_Comm_disconnect(&parent);
}

static void child_waits(void)
{
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    receive(0, 2, parent);
}

static void start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, argument) == 0 && pthread_detach(thread) == 0);
}

static void *receive_too(void *unused)
{
    static int own;
    MPI_Recv(&own, 1, MPI_INT, 0, 9, WORLD, MPI_STATUS_IGNORE);
    return unused;
}

static void threads_all_wait(void)
{
    start_thread(receive_too, NULL);
    ring();
}

/* It reads the test's input, which ends when the test has seen enough. */
static void *send_at_end_of_input(void *unused)
{
    CHECK(read(STDIN_FILENO, &(char){0}, 1) == 0);
    /* Its own rank comes last, since that message lets the main thread finalize. */
    for (int rank = world_size - 1; rank >= 0; rank--)
        send(rank, 0, WORLD);
    return unused;
}

static void threads_one_idle(void)
{
    if (world_rank == 0)
        start_thread(send_at_end_of_input, NULL);
    receive(0, 0, WORLD);
}

static void *work_now_and_then(void *unused)
{
    for (int turn = 0; turn < 12; turn++)
        sleep(1);
    return send_at_end_of_input(unused);
}

static void threads_one_works(void)
{
    if (world_rank == 0)
        start_thread(work_now_and_then, NULL);
    receive(0, 0, WORLD);
}

/* It is left open, which is no failure after MPI_Finalize. */
static MPI_Comm open_session(void)
{
    MPI_Info info;
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_MULTIPLE");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "late", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    return comm;
}

static void *send_late(void *comm)
{
    sleep(LONG_ENOUGH);
    send(1, 0, comm ? *(MPI_Comm *)comm : open_session());
    return NULL;
}

/* MPI_Init gave one thread, but another uses a session, which may be opened only by that thread. */
static void wait_for_session(MPI_Comm *comm)
{
    if (world_rank == 0) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, send_late, comm) == 0);
        receive(1, 0, WORLD);
        CHECK(pthread_join(thread, NULL) == 0);
    } else {
        receive(0, 0, comm ? *comm : open_session());
        send(0, 0, WORLD);
    }
}

static void open_session_sends(void)
{
    MPI_Comm comm = open_session();
    wait_for_session(&comm);
}

static void later_session_sends(void)
{
    wait_for_session(NULL);
}

static void slow_rank(void)
{
    if (world_rank == 0)
        sleep(LONG_ENOUGH);
    MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
}

static void test_loop(void)
{
    int has_come = false;
    for (double start = MPI_Wtime(); world_rank == 0 && MPI_Wtime() - start < LONG_ENOUGH; usleep(10000))
        MPI_Iprobe(1, 0, WORLD, &has_come, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

/* The progress thread of rank 0 waits while the rank itself does not. */
static void slow_target(void)
{
    MPI_Win win;
    MPI_Win_create(&value, sizeof value, 1, MPI_INFO_NULL, WORLD, &win);
    if (world_rank == 0)
        sleep(LONG_ENOUGH);
    MPI_Win_free(&win);
}

/* Stops a rank once it has reported its wait to mpiexec. It continues long after its message has arrived. */
static void stop_for_a_while(pid_t pid)
{
    sleep(1);
    CHECK(kill(pid, SIGSTOP) == 0);
    if (fork() == 0) {
        sleep(LONG_ENOUGH);
        _exit(kill(pid, SIGCONT));
    }
}

static void stopped_receiver(void)
{
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 1, WORLD);
    if (world_rank == 0) {
        stop_for_a_while(pid);
        send(1, 0, WORLD);
    } else {
        receive(0, 0, WORLD);
    }
}

/* No packet shows that the lock has been passed on. */
static void stopped_locker(void)
{
    MPI_Win win;
    void *base;
    int pid = getpid();
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &win);
    if (world_rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Allreduce(MPI_IN_PLACE, &pid, 1, MPI_INT, MPI_SUM, WORLD);
    if (world_rank == 0)
        stop_for_a_while(pid - getpid());
    else
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Win_unlock(0, win);
    MPI_Win_free(&win);
}

static void open_port(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm client;
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &client);
}

static void generalized(void)
{
    MPI_Request request;
    MPI_Grequest_start(NULL, NULL, NULL, NULL, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Rank 0 reads its input, rank 1 computes until the job is ended, rank 2 stops, and the others wait. */
static void busy(void)
{
    MPI_Barrier(WORLD);
    if (world_rank == 0)
        CHECK(read(STDIN_FILENO, &value, 1) >= 0);
    for (volatile unsigned count = 0; world_rank == 1;)
        count++;
    if (world_rank == 2)
        raise(SIGSTOP);
    receive(0, 4, WORLD);
}

/* Until the job is ended, rank 0 sends to itself and the others poll. */
static void restless(void)
{
    for (;;) {
        if (world_rank == 0) {
            send(0, 0, WORLD);
            receive(0, 0, WORLD);
        } else {
            MPI_Iprobe(0, 0, WORLD, &value, MPI_STATUS_IGNORE);
        }
    }
}

/* Rank 1 ends in good order without sending. */
static int use_session(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "stuck", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &world_rank);
    if (world_rank == 0)
        receive(1, 0, comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    return MPI_Session_finalize(&session);
}

#define SCENARIO(name)                                                                                       \
    {                                                                                                        \
#name, name                                                                                          \
    }

static const struct {
    const char *name;
    void (*run)(void);
} scenarios[] = {
    SCENARIO(wrong_tag),
    SCENARIO(ring),
    SCENARIO(near_misses),
    SCENARIO(long_sends),
    SCENARIO(several_requests),
    SCENARIO(skipped_collective),
    SCENARIO(held_lock),
    SCENARIO(spawned),
    SCENARIO(child_leaves),
    SCENARIO(child_waits),
    SCENARIO(threads_all_wait),
    SCENARIO(threads_one_idle),
    SCENARIO(threads_one_works),
    SCENARIO(open_session_sends),
    SCENARIO(later_session_sends),
    SCENARIO(slow_rank),
    SCENARIO(test_loop),
    SCENARIO(slow_target),
    SCENARIO(stopped_receiver),
    SCENARIO(stopped_locker),
    SCENARIO(open_port),
    SCENARIO(generalized),
    SCENARIO(busy),
    SCENARIO(restless),
};

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    program = argv[0];
    if (strcmp(argv[1], "session") == 0)
        return use_session();
    test_start_threads(strstr(argv[1], "threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    for (int index = 0; index < LENGTH_OF(scenarios); index++)
        if (strcmp(argv[1], scenarios[index].name) == 0)
            scenarios[index].run();
    return test_end();
}
