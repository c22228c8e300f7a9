/* Ports, names, joining and disconnecting within one job.
 *
 * run: 2 5
 */
#include <pthread.h>
#include <sys/socket.h>

#include "family.h"

enum { THREADS = 3 };

static void open_shared_port(char port[MPI_MAX_PORT_NAME])
{
    memset(port, 0, MPI_MAX_PORT_NAME);
    if (world_rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, MPI_MAX_PORT_NAME, MPI_CHAR, 0, MPI_COMM_WORLD);
    CHECK(strlen(port) < 256);
}

static void close_shared_port(const char *port)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0)
        CHECK_EQUAL(MPI_Close_port(port), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void test_halves(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm half;
    MPI_Comm other;
    open_shared_port(port);
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, -world_rank, &half);
    int root = size_of(half) - 1;
    const char *name = rank_in(half) == root ? port : NULL;
    if (world_rank % 2 == 0)
        MPI_Comm_accept(name, MPI_INFO_NULL, root, half, &other);
    else
        MPI_Comm_connect(name, MPI_INFO_NULL, root, half, &other);
    CHECK_EQUAL(remote_size_of(other), world_size - size_of(half));
    exchange_and_disconnect(other);
    disconnect(half);
    close_shared_port(port);
}

/* Each client first gives up once, which must cost the server nothing. */
static void test_queue_of_clients(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other;
    MPI_Info brief = info_of("timeout", "0.01");
    open_shared_port(port);
    if (world_rank == 0)
        CHECK_ERROR(MPI_Comm_accept(port, brief, 0, MPI_COMM_SELF, &other), MPI_ERR_PORT);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank > 0)
        CHECK_ERROR(MPI_Comm_connect(port, brief, 0, MPI_COMM_SELF, &other), MPI_ERR_PORT);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int client = 1; world_rank == 0 && client < world_size; client++) {
        CHECK_EQUAL(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other), MPI_SUCCESS);
        exchange_and_disconnect(other);
    }
    if (world_rank > 0) {
        char padded[MPI_MAX_PORT_NAME + 8];
        snprintf(padded, sizeof padded, " %s \r\n", port);
        CHECK_EQUAL(MPI_Comm_connect(padded, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other), MPI_SUCCESS);
        exchange_and_disconnect(other);
    }
    MPI_Info_free(&brief);
    close_shared_port(port);
}

static int try_connect(const char *port, MPI_Info info)
{
    MPI_Comm other = MPI_COMM_SELF;
    int code = MPI_Comm_connect(port, info, world_size - 1, MPI_COMM_WORLD, &other);
    CHECK(other == MPI_COMM_NULL);
    return code;
}

static void test_bad_ports(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other;
    MPI_Info nonsense = info_of("timeout", "soon");
    open_shared_port(port);
    CHECK_ERROR(try_connect(NULL, MPI_INFO_NULL), MPI_ERR_ARG);
    CHECK_ERROR(try_connect(port, nonsense), MPI_ERR_INFO_VALUE);
    CHECK_ERROR(MPI_Comm_accept(port, MPI_INFO_NULL, 1, MPI_COMM_WORLD, &other), MPI_ERR_PORT);
    for (size_t length = 0; length < strlen(port); length += 3) {
        char spoiled[MPI_MAX_PORT_NAME];
        strcpy(spoiled, port);
        spoiled[length] = spoiled[length] == '0' ? '1' : '0';
        CHECK_ERROR(try_connect(spoiled, MPI_INFO_NULL), MPI_ERR_PORT);
        spoiled[length] = '\0';
        CHECK_ERROR(try_connect(spoiled, MPI_INFO_NULL), MPI_ERR_PORT);
    }
    close_shared_port(port);
    int code = try_connect(port, MPI_INFO_NULL);
    CHECK_ERROR(code, MPI_ERR_PORT);
    check_text(code, "the port is closed");
    CHECK_ERROR(MPI_Close_port(port), MPI_ERR_PORT);
    MPI_Info_free(&nonsense);
}

static void test_names(void)
{
    char service[MPI_MAX_PORT_NAME];
    char port[MPI_MAX_PORT_NAME];
    char found[MPI_MAX_PORT_NAME];
    open_shared_port(service); /* a name that no other run has */
    CHECK_ERROR(MPI_Lookup_name(service, MPI_INFO_NULL, found), MPI_ERR_NAME);
    MPI_Barrier(MPI_COMM_WORLD);
    snprintf(port, sizeof port, "any text %d", world_rank);
    int code = MPI_Publish_name(service, MPI_INFO_NULL, port);
    CHECK(code == MPI_SUCCESS || class_of(code) == MPI_ERR_SERVICE);
    int winners;
    MPI_Allreduce(&(int){code == MPI_SUCCESS}, &winners, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(winners, 1);
    CHECK_EQUAL(MPI_Lookup_name(service, MPI_INFO_NULL, found), MPI_SUCCESS);
    CHECK_EQUAL(strcmp(found, port) == 0, code == MPI_SUCCESS);
    if (code != MPI_SUCCESS)
        CHECK_ERROR(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (code == MPI_SUCCESS)
        CHECK_EQUAL(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_ERROR(MPI_Lookup_name(service, MPI_INFO_NULL, found), MPI_ERR_NAME);
    CHECK_ERROR(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    CHECK_ERROR(MPI_Publish_name("", MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    close_shared_port(service);
}

static void test_bad_sockets(void)
{
    MPI_Comm other;
    int ends[2];
    CHECK_ERROR(MPI_Comm_join(-1, &other), MPI_ERR_ARG);
    CHECK_EQUAL(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    char text[256] = "not a port";
    CHECK_EQUAL(write(ends[1], text, sizeof text), sizeof text);
    CHECK_ERROR(MPI_Comm_join(ends[0], &other), MPI_ERR_OTHER);
    shutdown(ends[1], SHUT_WR);
    CHECK_ERROR(MPI_Comm_join(ends[0], &other), MPI_ERR_OTHER);
    close(ends[0]);
    close(ends[1]);
}

/* Both requests are freed, so only the disconnect can ensure that the data has come. */
static void test_disconnect_completes_messages(void)
{
    MPI_Comm comm;
    MPI_Request request;
    int *values = test_allocate(2 * sizeof(int) * LONG_COUNT);
    values[LONG_COUNT - 1] = 42;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Isend(values, LONG_COUNT, MPI_INT, (world_rank + 1) % world_size, 0, comm, &request);
    MPI_Request_free(&request);
    MPI_Irecv(values + LONG_COUNT, LONG_COUNT, MPI_INT, MPI_ANY_SOURCE, 0, comm, &request);
    MPI_Request_free(&request);
    disconnect(comm);
    CHECK_EQUAL(values[2 * LONG_COUNT - 1], 42);
    free(values);
}

struct strand {
    pthread_t thread;
    MPI_Comm self;
    const char *port;
};

static void *meet_and_spawn(void *subject)
{
    const struct strand *strand = subject;
    MPI_Comm other;
    CHECK_EQUAL((world_rank ? MPI_Comm_connect : MPI_Comm_accept)(strand->port, MPI_INFO_NULL, 0,
                                                                  strand->self, &other),
                MPI_SUCCESS);
    exchange_and_disconnect(other);
    exchange_and_disconnect(spawn_role("child", 1, strand->self));
    return NULL;
}

static void test_threads(void)
{
    char port[MPI_MAX_PORT_NAME];
    struct strand strands[THREADS];
    open_shared_port(port);
    for (int index = 0; world_rank < 2 && index < THREADS; index++) {
        strands[index].port = port;
        MPI_Comm_dup(MPI_COMM_SELF, &strands[index].self);
        CHECK_EQUAL(pthread_create(&strands[index].thread, NULL, meet_and_spawn, &strands[index]), 0);
    }
    for (int index = 0; world_rank < 2 && index < THREADS; index++) {
        pthread_join(strands[index].thread, NULL);
        disconnect(strands[index].self);
    }
    close_shared_port(port);
}

int main(int count, char **arguments)
{
    program = arguments[0];
    test_start_threads(MPI_THREAD_MULTIPLE);
    if (count > 1) {
        exchange_and_disconnect(parent_of_job());
        return child_end();
    }
    test_return_errors();
    test_halves();
    test_queue_of_clients();
    test_bad_ports();
    test_names();
    test_bad_sockets();
    test_disconnect_completes_messages();
    test_threads();
    return test_end();
}
