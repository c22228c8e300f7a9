/* Plays the scenario that its argument names. Rank 0 prints "ready" and then waits for a line of input, so
 * that a test can change the network in between. */
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "check.h"

enum { MESSAGE = 100000, MESSAGES = 150, COMPUTE_SECONDS = 5 };

static _Alignas(int) char messages[MESSAGES][MESSAGE];

static void await_cue(void)
{
    if (world_rank != 0)
        return;
    printf("ready\n");
    fflush(stdout);
    CHECK_EQUAL(getchar(), '\n');
}

static void send_word(int rank)
{
    MPI_Send(&world_rank, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
}

static void receive_word(int rank)
{
    int word = -1;
    MPI_Recv(&word, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQUAL(word, rank);
}

/* Rank 0 connects, and the others answer. */
static void greet(void)
{
    for (int rank = 1; rank < world_size && world_rank == 0; rank++) {
        send_word(rank);
        receive_word(rank);
    }
    if (world_rank != 0) {
        receive_word(0);
        send_word(0);
    }
}

/* More than the sockets hold, in messages that do not wait for their receives. */
static void flood(int sender, int receiver)
{
    for (int index = 0; index < MESSAGES && world_rank == sender; index++) {
        memset(messages[index], index, MESSAGE);
        MPI_Send(messages[index], MESSAGE, MPI_CHAR, receiver, 1, MPI_COMM_WORLD);
    }
    for (int index = 0; index < MESSAGES && world_rank == receiver; index++) {
        MPI_Recv(messages[index], MESSAGE, MPI_CHAR, sender, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(messages[index][0] == (char)index && messages[index][MESSAGE - 1] == (char)index);
    }
}

static void connect_late(void)
{
    await_cue();
    greet();
}

static void stay_connected(void)
{
    greet();
    await_cue();
    greet();
}

/* In the next three, rank 1 never calls MPI again, so it is rank 0 that reports. */
static void connect_and_lose_rank_1(void)
{
    greet();
    if (world_rank == 1)
        pause();
}

static void wait_idle(void)
{
    connect_and_lose_rank_1();
    await_cue();
    receive_word(1);
}

static void wait_sending(void)
{
    connect_and_lose_rank_1();
    await_cue();
    send_word(1);
    receive_word(1);
}

static void wait_with_full_buffers(void)
{
    static MPI_Request requests[MESSAGES];
    connect_and_lose_rank_1();
    for (int index = 0; index < MESSAGES; index++)
        MPI_Isend(messages[index], MESSAGE, MPI_CHAR, 1, 1, MPI_COMM_WORLD, &requests[index]);
    await_cue();
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
}

/* While rank 1 computes, rank 0 fills its buffers and rank 2 connects to it. Rank 3 connects to rank 0 and
 * goes off to compute in the middle of the handshake. */
static void compute(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (world_rank == 0)
        send_word(1);
    if (world_rank == 1)
        receive_word(0);
    if (world_rank == 3)
        MPI_Isend(&world_rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    if (world_rank % 2 == 1)
        sleep(COMPUTE_SECONDS);
    flood(0, 1);
    if (world_rank == 2)
        send_word(1);
    if (world_rank < 2)
        receive_word(3 - world_rank);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* All others call rank 0, which stays outside MPI until it has a line of input. */
static void call_busy_rank(void)
{
    await_cue();
    for (int rank = 1; rank < world_size && world_rank == 0; rank++)
        receive_word(rank);
    if (world_rank != 0)
        send_word(0);
}

/* Until rank 0 has a line of input, rank 1 has a full connection to it, and rank 2 a call that is unanswered.
 */
static void wait_in_every_state(void)
{
    if (world_rank == 1)
        send_word(0);
    if (world_rank == 0)
        receive_word(1);
    if (world_rank == 2)
        receive_word(1);
    if (world_rank == 1)
        send_word(2);
    await_cue();
    flood(1, 0);
    if (world_rank == 2)
        send_word(0);
    if (world_rank == 0)
        receive_word(2);
}

/* To the network this looks like death, but the launcher sees nothing. */
static void vanish(void)
{
    greet();
    for (int descriptor = 0; descriptor < 100 && world_rank == 1; descriptor++) {
        struct sockaddr address;
        if (getpeername(descriptor, &address, &(socklen_t){sizeof address}) == 0 &&
            address.sa_family != AF_UNIX)
            shutdown(descriptor, SHUT_RDWR);
    }
    if (world_rank == 1)
        pause();
    receive_word(1);
}

static void die(void)
{
    greet();
    if (world_rank == 1)
        raise(SIGKILL);
    receive_word(1);
}

static void abort_job(void)
{
    greet();
    if (world_rank == 1)
        MPI_Abort(MPI_COMM_WORLD, 7);
    receive_word(1);
}

/* Rank 1 has nothing left to wait for long before its messages have crossed a slow link. */
static void finalize_early(void)
{
    flood(1, 0);
}

/* The child is this program, which must find itself alone, with or without what MPI_Init added to the
 * environment. */
static void run_child(void)
{
    char command[100];
    snprintf(command, sizeof command, "/proc/%d/exe alone >/dev/null", getpid());
    CHECK_EQUAL(system(command), 0);
    unsetenv("DUNLIN_BOOT_CLAIM");
    CHECK_EQUAL(system(command), 0);
    greet();
}

/* A little of each kind of operation that depends on a setting. */
static void mix(void)
{
    int *sums = (int *)messages;
    int count = (int)(sizeof messages / sizeof *sums / 10);
    for (int index = 0; index < count; index++)
        sums[index] = index;
    MPI_Allreduce(MPI_IN_PLACE, sums, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(sums[count - 1], (count - 1) * world_size);
    for (int round = 0; round < 100; round++)
        MPI_Barrier(MPI_COMM_WORLD);
    flood(0, world_size - 1);
    flood(world_size - 1, 0);
    int *total;
    MPI_Win window;
    MPI_Win_allocate(sizeof *total, sizeof *total, MPI_INFO_NULL, MPI_COMM_WORLD, &total, &window);
    *total = 0;
    MPI_Win_fence(0, window);
    MPI_Accumulate(&(int){1}, 1, MPI_INT, world_size - 1 - world_rank, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    CHECK_EQUAL(*total, 1);
    MPI_Win_free(&window);
}

/* The last rank sends and prints what a test looks for on the wire. Rank 0 has had no message before. */
static void show_marker(void)
{
    static const char marker[] = "marker in a message";
    for (size_t position = 0; position + sizeof marker <= MESSAGE; position += sizeof marker)
        memcpy(messages[0] + position, marker, sizeof marker);
    if (world_rank == world_size - 1) {
        MPI_Send(messages[0], MESSAGE, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
        printf("marker in the output\n");
    } else if (world_rank == 0) {
        MPI_Recv(messages[1], MESSAGE, MPI_CHAR, world_size - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(memcmp(messages[0], messages[1], MESSAGE) == 0);
    }
}

/* After each send, rank 1 stays outside MPI until rank 0 has the message. */
static void hand_over(void)
{
    if (world_rank == 0)
        CHECK(mkfifo("receipts", S_IRWXU) == 0);
    greet();
    FILE *receipts = fopen("receipts", world_rank == 0 ? "w" : "r");
    CHECK(receipts);
    for (int length = MESSAGE; length > 0; length /= 2) {
        if (world_rank == 1) {
            MPI_Send(messages[0], length, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
            CHECK_EQUAL(fgetc(receipts), '.');
        } else {
            MPI_Recv(messages[0], length, MPI_CHAR, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK(fputc('.', receipts) == '.' && fflush(receipts) == 0);
        }
    }
    fclose(receipts);
}

/* All ranks live at the same time. */
static void meet(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

static void be_alone(void)
{
    CHECK_EQUAL(world_size, 1);
}

static const struct {
    const char *name;
    void (*play)(void);
} scenarios[] = {
    {"connect-late", connect_late},
    {"connected", stay_connected},
    {"idle", wait_idle},
    {"sending", wait_sending},
    {"full", wait_with_full_buffers},
    {"compute", compute},
    {"busy", call_busy_rank},
    {"every-state", wait_in_every_state},
    {"vanish", vanish},
    {"die", die},
    {"abort", abort_job},
    {"finalize", finalize_early},
    {"child", run_child},
    {"alone", be_alone},
    {"mix", mix},
    {"greet", greet},
    {"meet", meet},
    {"marker", show_marker},
    {"hand-over", hand_over},
};

int main(int argc, char **argv)
{
    test_start();
    for (int index = 0; index < LENGTH_OF(scenarios) && argc == 2; index++) {
        if (strcmp(argv[1], scenarios[index].name) == 0) {
            scenarios[index].play();
            return test_end();
        }
    }
    return 2;
}
