/* An MPI program that does what its first argument says, for the launcher's tests. */
#include <signal.h>

#include "check.h"

enum { LONG_MESSAGE = 4 << 20 };

static int sum_of_ones(void)
{
    int sum = 0;
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

static int attribute(int key)
{
    int *value;
    int is_set;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &is_set);
    CHECK(is_set);
    return *value;
}

static int count_local_ranks(void)
{
    MPI_Comm local;
    int size;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &local);
    MPI_Comm_size(local, &size);
    MPI_Comm_free(&local);
    return size;
}

static void describe(void)
{
    char host[MPI_MAX_PROCESSOR_NAME];
    MPI_Get_processor_name(host, &(int){0});
    printf("%d/%d host=%s local=%d app=%d universe=%d\n", world_rank, sum_of_ones(), host,
           count_local_ranks(), attribute(MPI_APPNUM), attribute(MPI_UNIVERSE_SIZE));
}

static void print_info(const char *key)
{
    char value[MPI_MAX_INFO_VAL] = "";
    MPI_Info_get_string(MPI_INFO_ENV, key, &(int){sizeof value}, value, &(int){0});
    puts(value);
}

/* Short and long messages go round the ring, between ranks that all share memory. */
static void exchange(void)
{
    CHECK_EQUAL(count_local_ranks(), world_size);
    int next = (world_rank + 1) % world_size;
    int previous = (world_rank + world_size - 1) % world_size;
    char *sent = memset(test_allocate(LONG_MESSAGE), world_rank + 1, LONG_MESSAGE);
    char *received = test_allocate(LONG_MESSAGE);
    for (int length = 1; length <= LONG_MESSAGE; length *= 4) {
        MPI_Sendrecv(sent, length, MPI_CHAR, next, 0, received, length, MPI_CHAR, previous, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        for (int i = 0; i < length; i++)
            CHECK_EQUAL(received[i], previous + 1);
        memset(received, 0, length);
    }
    free(sent);
    free(received);
}

/* The last rank ends as it is told to, while the others are in a collective. */
static void fail_last_rank(const char *how, int number)
{
    sum_of_ones();
    if (world_rank == world_size - 1) {
        printf("last words");
        if (strcmp(how, "abort") == 0)
            MPI_Abort(MPI_COMM_WORLD, number);
        if (strcmp(how, "raise") == 0)
            raise(number);
        if (strcmp(how, "misuse") == 0)
            MPI_Send(NULL, -1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        exit(number);
    }
    sum_of_ones();
}

static void wait_for_ever(void)
{
    sum_of_ones();
    puts("ready");
    fflush(stdout);
    MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Rank 1 fails after MPI_Finalize, and rank 0 goes on until its input ends. */
static int fail_late(void)
{
    MPI_Finalize();
    if (world_rank == 1)
        return 7;
    while (getchar() != EOF)
        continue;
    puts("finished");
    return 0;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "describe";
    if (strcmp(mode, "abort-early") == 0)
        MPI_Abort(MPI_COMM_WORLD, 9);
    if (strcmp(mode, "wait") == 0)
        CHECK(setenv("DUNLIN_DEADLOCK", "off", true) == 0);
    test_start();
    if (strcmp(mode, "fail-late") == 0)
        return fail_late();
    if (strcmp(mode, "exchange") == 0) {
        exchange();
        return test_end();
    }
    if (strcmp(mode, "describe") == 0)
        describe();
    else if (strcmp(mode, "info") == 0)
        print_info(argv[2]);
    else if (strcmp(mode, "system") == 0)
        CHECK_EQUAL(system(argv[2]), 0);
    else if (strcmp(mode, "wait") == 0)
        wait_for_ever();
    else
        fail_last_rank(mode, atoi(argv[2]));
    return MPI_Finalize();
}
