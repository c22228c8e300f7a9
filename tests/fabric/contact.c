/* contact SCENARIO: how the ranks of a job meet, and part, on a fabric. */
#include <dirent.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD

/* Launchers pass on sockets of their own, so only a difference counts. */
static int connected_tcp_sockets(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        struct tcp_info info;
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        count += entry->d_name[0] != '.' &&
                 getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
                 info.tcpi_state == TCP_ESTABLISHED;
    }
    if (folder)
        closedir(folder);
    return count;
}

static void talk_to_all(void)
{
    for (int step = 1; step < world_size; step++) {
        int source = (world_rank + world_size - step) % world_size;
        int value = world_rank;
        MPI_Sendrecv_replace(&value, 1, MPI_INT, (world_rank + step) % world_size, 0, source, 0, WORLD,
                             MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, source);
    }
}

static void count_sockets(void)
{
    int before = connected_tcp_sockets();
    talk_to_all();
    printf("sockets %d\n", connected_tcp_sockets() - before);
    MPI_Barrier(WORLD);
}

/* Rank 0 stays outside MPI until it gets a line. */
static void call_a_busy_rank(void)
{
    if (world_rank == 0)
        CHECK(getchar() == '\n');
    talk_to_all();
}

static MPI_Group open_session(MPI_Session *session)
{
    MPI_Group group;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &group);
    MPI_Group_rank(group, &world_rank);
    MPI_Group_size(group, &world_size);
    return group;
}

static MPI_Comm comm_of(MPI_Group group)
{
    MPI_Comm comm;
    MPI_Comm_create_from_group(group, "contact", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

/* Rank 0 gets a line once rank 1 has finalized. */
static int call_a_rank_that_ends(void)
{
    MPI_Session session;
    MPI_Group group = open_session(&session);
    if (world_rank == 0 && getchar() == '\n')
        MPI_Barrier(comm_of(group));
    MPI_Session_finalize(&session);
    puts("finalized");
    return 0;
}

/* In each session all ranks send to one, which is slow to receive, and finalize at once. */
static int reopen(void)
{
    enum { SESSIONS = 4, MESSAGES = 20, INTS = 2000 };
    static int values[INTS];
    for (int round = 0; round < SESSIONS; round++) {
        MPI_Session session;
        MPI_Comm comm = comm_of(open_session(&session));
        int root = round % world_size;
        values[INTS - 1] = round;
        for (int index = 0; world_rank != root && index < MESSAGES; index++)
            MPI_Send(values, INTS, MPI_INT, root, 0, comm);
        usleep(world_rank == root ? 50000 : 0);
        for (int index = 0; world_rank == root && index < MESSAGES * (world_size - 1); index++) {
            values[INTS - 1] = -1;
            MPI_Recv(values, INTS, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
            CHECK_EQUAL(values[INTS - 1], round);
        }
        MPI_Session_finalize(&session);
    }
    printf("passed on rank %d of %d\n", world_rank, world_size);
    return 0;
}

int main(int count, char **arguments)
{
    const char *scenario = count == 2 ? arguments[1] : "";
    if (strcmp(scenario, "reopen") == 0)
        return reopen();
    if (strcmp(scenario, "ended") == 0)
        return call_a_rank_that_ends();
    test_start();
    if (strcmp(scenario, "busy") == 0)
        call_a_busy_rank();
    else
        count_sockets();
    return test_end();
}
