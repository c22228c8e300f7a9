/* Programs for test_check.py, of which the argument names one. The test finds lines by their comments. */
#include <stddef.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { LONG = 100000 };

struct particle {
    int kind;
    double mass;
};

static int numbers[LONG];
static double space[LONG];
static MPI_Request request;

static MPI_Datatype particle_type(MPI_Datatype second)
{
    MPI_Datatype type;
    MPI_Aint offsets[] = {offsetof(struct particle, kind), offsetof(struct particle, mass)};
    MPI_Type_create_struct(2, (int[]){1, 1}, offsets, (MPI_Datatype[]){MPI_INT, second}, &type);
    MPI_Type_commit(&type);
    return type;
}

static void transfer(int count, MPI_Datatype sent, int room, MPI_Datatype received)
{
    if (world_rank == 0)
        MPI_Send(numbers, count, sent, 1, 5, WORLD); /* transfer's send */
    else if (world_rank == 1)
        MPI_Recv(space, room, received, 0, 5, WORLD, IGNORE); /* transfer's receive */
}

static void mistype(void)
{
    MPI_Datatype with_double = particle_type(MPI_DOUBLE);
    MPI_Datatype with_long = particle_type(MPI_LONG);
    transfer(2, MPI_INT, 2, MPI_FLOAT);
    transfer(LONG, MPI_INT, LONG, MPI_FLOAT);
    transfer(3, with_double, 3, with_long);
    transfer(5, MPI_INT, 2, with_double);
    MPI_Type_free(&with_double);
    MPI_Type_free(&with_long);
}

static void mistype_in_other_ways(void)
{
    MPI_Message message;
    if (world_rank == 0)
        MPI_Send_init(numbers, 1, MPI_SHORT, 1, 0, WORLD, &request);
    else
        MPI_Recv_init(space, 1, MPI_FLOAT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
    MPI_Start(&request);
    MPI_Wait(&request, IGNORE);
    MPI_Request_free(&request);
    MPI_Sendrecv_replace(space, 1, world_rank ? MPI_LONG : MPI_DOUBLE, !world_rank, 0, !world_rank, 0, WORLD,
                         IGNORE);
    MPI_Issend(numbers, 4, MPI_CHAR, !world_rank, 0, WORLD, &request);
    MPI_Mprobe(!world_rank, 0, WORLD, &message, IGNORE);
    MPI_Mrecv(space, 1, MPI_INT, &message, IGNORE);
    MPI_Wait(&request, IGNORE);
}

/* A message may arrive while its receiver is still making the communicator. */
static void exchange_on_new_communicators(void)
{
    for (int round = 0; round < 50 && world_rank < 2; round++) {
        MPI_Comm pair;
        MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, !world_rank, 1, &pair);
        MPI_Sendrecv(&round, 1, MPI_INT, 0, 0, space, 1, MPI_INT, 0, 0, pair, IGNORE);
        MPI_Comm_free(&pair);
    }
}

static void behave(void)
{
    MPI_Datatype particle = particle_type(MPI_DOUBLE);
    MPI_Datatype column;
    MPI_Type_vector(10, 1, 3, MPI_INT, &column);
    MPI_Type_commit(&column);
    transfer(1, MPI_INT, 4, particle);
    transfer(0, MPI_FLOAT, 1, MPI_INT);
    transfer(2, column, 25, MPI_INT);
    transfer(7, MPI_INT, 1, column);
    transfer(3, particle, 100, MPI_PACKED);
    transfer(24, MPI_PACKED, 2, particle);
    transfer(8, MPI_BYTE, 8, MPI_BYTE);
    transfer(1, MPI_DOUBLE, 8, MPI_BYTE);
    transfer(2, MPI_DOUBLE_INT, 2, MPI_DOUBLE_INT);
    transfer(3, MPI_2INT, 6, MPI_INT32_T);
    MPI_Type_free(&particle);
    MPI_Type_free(&column);
    exchange_on_new_communicators();
    /* A receiver that is merely late. */
    if (world_rank == 1)
        usleep(20000);
    transfer(1, MPI_INT, 1, MPI_INT);
    for (int round = 0; round < 200; round++) {
        MPI_Irecv(space, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
        MPI_Send(&round, 1, MPI_INT, (world_rank + 1) % world_size, 0, WORLD);
        MPI_Wait(&request, IGNORE);
    }
}

static void rely_on_buffering(void)
{
    for (int round = 0; round < 50; round++) {
        MPI_Send(&round, 1, MPI_INT, (world_rank + 1) % world_size, 0, WORLD); /* ring's send */
        MPI_Recv(numbers, 1, MPI_INT, (world_rank + world_size - 1) % world_size, 0, WORLD, IGNORE);
        CHECK_EQUAL(numbers[0], round);
    }
}

static void send_across_barrier(void)
{
    if (world_rank == 0)
        transfer(1, MPI_INT, 1, MPI_INT);
    MPI_Barrier(WORLD);
    if (world_rank == 1)
        transfer(1, MPI_INT, 1, MPI_INT);
}

static void change_buffer(void)
{
    MPI_Isend(numbers, 1001, MPI_INT, !world_rank, 0, WORLD, &request); /* changed send */
    numbers[1000] += world_rank;
    MPI_Recv(space, 1001, MPI_INT, !world_rank, 0, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);
}

static void share_buffer(void)
{
    int value = world_rank;
    if (world_rank == 1) {
        MPI_Irecv(&value, 1, MPI_INT, 0, 0, WORLD, &request);
        MPI_Ssend(&value, 1, MPI_INT, 0, 0, WORLD); /* shared send */
        MPI_Wait(&request, IGNORE);
    } else {
        MPI_Probe(1, 0, WORLD, IGNORE);
        MPI_Ssend(&value, 1, MPI_INT, 1, 0, WORLD);
        MPI_Recv(space, 1, MPI_INT, 1, 0, WORLD, IGNORE);
    }
}

static void leak(void)
{
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Win window;
    for (int round = 0; round < 3; round++)
        MPI_Comm_dup(WORLD, &comm); /* leaked communicator */
    MPI_Comm_free(&comm);
    MPI_Win_create(space, 8, 1, MPI_INFO_NULL, WORLD, &window); /* leaked window */
    if (world_rank != 1)
        MPI_Type_contiguous(2, MPI_INT, &type); /* leaked datatype */
    if (world_rank == 0) {
        MPI_Isend(numbers, 2, MPI_INT, 1, 9, WORLD, &request); /* lost send */
        MPI_Request_free(&request);
        MPI_Irecv(space, 1, MPI_INT, 1, 1, WORLD, &request); /* leaked receive */
    }
    transfer(0, MPI_INT, 0, MPI_INT);
}

/* No barrier's message follows these through their ring. */
static void lose_long_messages(void)
{
    for (int round = 0; round < 8; round++) {
        MPI_Isend(numbers, 1024, MPI_INT, world_rank, 0, WORLD, &request); /* long send to nobody */
        MPI_Request_free(&request);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } programs[] = {
        {"mistype", mistype},
        {"ways", mistype_in_other_ways},
        {"behave", behave},
        {"ring", rely_on_buffering},
        {"barrier", send_across_barrier},
        {"change", change_buffer},
        {"share", share_buffer},
        {"leak", leak},
        {"lose", lose_long_messages},
    };
    CHECK_EQUAL(argc, 2);
    test_start();
    for (int index = 0; index < LENGTH_OF(programs); index++)
        if (strcmp(argv[1], programs[index].name) == 0)
            programs[index].run();
    return MPI_Finalize();
}
