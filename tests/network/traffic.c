/* Every rank connects to every other at once, and they exchange messages of all sizes and layouts in order.
 * At the end each has exactly one TCP connection to every rank that it cannot reach through shared memory or
 * a fabric.
 *
 * run: 2 5 DUNLIN_TRANSPORTS=tcp
 * run: 3
 */
#include <sys/socket.h>

#include "check.h"

enum { LONGEST = 3 * 1024 * 1024 + 5, DESCRIPTOR_LIMIT = 1024 };

static const int lengths[] = {0, 1, 7, 24, 2047, 2049, 16360, 16385, 70001, 131072, 131073, LONGEST};

static char byte_at(int sender, int tag, int position)
{
    return (char)(sender * 31 + tag * 7 + position % 251);
}

/* Both sides use every `stride`th byte of their buffers. */
static void exchange(int length, int tag, int stride)
{
    MPI_Datatype type;
    MPI_Type_vector(length, 1, stride, MPI_CHAR, &type);
    MPI_Type_commit(&type);
    char *out = test_allocate((size_t)length * stride);
    char *in = test_allocate((size_t)length * stride);
    MPI_Request *requests = test_allocate(world_size * sizeof(MPI_Request));
    for (int position = 0; position < length; position++)
        out[position * stride] = byte_at(world_rank, tag, position);
    for (int rank = 0; rank < world_size; rank++)
        MPI_Isend(out, 1, type, rank, tag, MPI_COMM_WORLD, &requests[rank]);
    for (int rank = 0; rank < world_size; rank++) {
        MPI_Status status;
        MPI_Recv(in, 1, type, rank, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        CHECK_EQUAL(status.MPI_TAG, tag);
        for (int position = 0; position < length; position++)
            if (in[position * stride] != byte_at(rank, tag, position))
                CHECK_EQUAL(position, -1);
    }
    MPI_Waitall(world_size, requests, MPI_STATUSES_IGNORE);
    MPI_Type_free(&type);
    free(requests);
    free(in);
    free(out);
}

/* The part that does not fit must leave the stream, and not the buffer's end. */
static void truncate_message(void)
{
    static char out[100000], in[60000];
    int next = (world_rank + 1) % world_size, previous = (world_rank + world_size - 1) % world_size;
    MPI_Request request;
    memset(out, 1, sizeof out);
    MPI_Irecv(in, sizeof in - 1, MPI_CHAR, previous, 0, MPI_COMM_WORLD, &request);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(out, sizeof out, MPI_CHAR, next, 0, MPI_COMM_WORLD);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    CHECK_EQUAL(in[sizeof in - 1], 0);
}

static int count_remote_ranks(void)
{
    const char *transports = getenv("DUNLIN_TRANSPORTS");
    if (transports && !strstr(transports, "shm"))
        return world_size - 1;
    char(*hosts)[MPI_MAX_PROCESSOR_NAME] = test_allocate(world_size * sizeof *hosts);
    MPI_Get_processor_name(hosts[world_rank], &(int){0});
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, hosts, sizeof *hosts, MPI_CHAR, MPI_COMM_WORLD);
    int count = 0;
    for (int rank = 0; rank < world_size; rank++)
        count += strcmp(hosts[rank], hosts[world_rank]) != 0;
    free(hosts);
    return count;
}

static int socket_option(int descriptor, int option)
{
    int value = 0;
    getsockopt(descriptor, SOL_SOCKET, option, &value, &(socklen_t){sizeof value});
    return value;
}

/* Dunlin has the kernel probe its network sockets, which tells them from those of a launcher's library. */
static int count_sockets(bool is_listening)
{
    int count = 0;
    for (int descriptor = 0; descriptor < DESCRIPTOR_LIMIT; descriptor++)
        count += socket_option(descriptor, SO_KEEPALIVE) &&
                 socket_option(descriptor, SO_ACCEPTCONN) == is_listening;
    return count;
}

int main(void)
{
    CHECK(setenv("UCX_TCP_KEEPIDLE", "inf", true) == 0); /* so that UCX's sockets are not counted */
    test_start();
    test_return_errors();
    for (int index = 0; index < LENGTH_OF(lengths); index++) {
        exchange(lengths[index], 2 * index, 1);
        exchange(lengths[index] / 2, 2 * index + 1, 2);
    }
    truncate_message();

    /* A connection that lost a race ends when its end has been read. */
    int remote_ranks = count_remote_ranks();
    int sockets = test_names_fabric() ? 0 : remote_ranks;
    for (double start = MPI_Wtime(); count_sockets(false) > sockets && MPI_Wtime() < start + 30;)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
    CHECK_EQUAL(count_sockets(false), sockets);
    CHECK_EQUAL(count_sockets(true), remote_ranks > 0);
    return test_end();
}
