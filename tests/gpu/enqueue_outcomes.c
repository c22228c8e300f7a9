/* Jobs of two ranks with enqueued operations, whose output and end test_enqueue.py judges. The argument names
 * one. The program opens no session, since the deadlock detector would then suspect the driver's threads. */
#include "stream_comm.h"

static struct stream_comm on;
static int *numbers;

static void truncate_a_message(void)
{
    if (world_rank == 0)
        MPIX_Send_enqueue(numbers, 2, MPI_INT, 1, 0, on.comm);
    else
        MPIX_Recv_enqueue(numbers, 1, MPI_INT, 0, 0, on.comm, MPI_STATUS_IGNORE);
    CHECK_CUDA(cuStreamSynchronize(on.stream));
}

static void truncate_unseen(void)
{
    MPI_Comm_set_errhandler(on.comm, MPI_ERRORS_RETURN);
    truncate_a_message();
}

/* It stands for a kernel that runs for longer than the deadlock detector takes. */
static void compute(void *argument)
{
    (void)argument;
    sleep(3);
}

/* Meanwhile every rank is blocked in MPI, and no message is under way. */
static void send_late(void)
{
    int number;
    CHECK_CUDA(cuLaunchHostFunc(on.stream, compute, NULL));
    MPIX_Send_enqueue(numbers, 1, MPI_INT, 1 - world_rank, 0, on.comm);
    MPI_Recv(&number, 1, MPI_INT, 1 - world_rank, 0, on.comm, MPI_STATUS_IGNORE);
    CHECK_EQUAL(number, 1 - world_rank);
}

static void receive_in_vain(void)
{
    MPIX_Recv_enqueue(numbers, 1, MPI_INT, 1 - world_rank, 42, on.comm, MPI_STATUS_IGNORE);
}

/* The stream never gets to the send, since the kernel that packs it finds its buffer gone. */
static void fault_in_a_kernel(void)
{
    MPI_Datatype strided;
    MPI_Type_vector(2, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    int *gone = ints_of(FROM_POOL, 3, 0);
    atomic_uint *gate = stream_hold(on.stream);
    MPIX_Send_enqueue(gone, 1, strided, MPI_PROC_NULL, 0, on.comm);
    device_free(FROM_POOL, gone);
    stream_release(gate);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } jobs[] = {{"truncate", truncate_a_message},
                {"unseen", truncate_unseen},
                {"late", send_late},
                {"deadlock", receive_in_vain},
                {"fault", fault_in_a_kernel}};
    test_start();
    device_start(0);
    on = stream_comm_open(MPI_COMM_WORLD);
    numbers = ints_of(FROM_DEVICE, 2, world_rank);
    for (int i = 0; i < LENGTH_OF(jobs); i++)
        if (argc > 1 && strcmp(argv[1], jobs[i].name) == 0)
            jobs[i].run();
    return test_end();
}
