/* Rank 0 has a second handle to rank 1, which is stopped, and floods it. Rank 2 must still be within reach.
 * Rank 0 then disconnects in the midst of a get, whose buffer must stay as it is when rank 1 goes on. With
 * the argument "fatal" that costs the whole endpoint.
 *
 * internals: this program is linked with the library's objects.
 */
#include <sched.h>
#include <signal.h>

#include "check.h"

#undef LENGTH_OF
#include "engine/wait.h"
#include "os/kernel_file.h"
#include "transport/fabric/endpoint.h"

enum { BYTES = MIB, FLOOD = 4000, FLOOD_BYTES = 4 * KIB, POLLS = 2000, UNTOUCHED = 7 };

struct card {
    pid_t process;
    uint64_t memory;
    size_t address_length;
    size_t key_length;
    char address[256];
    char key[256];
};

static char buffer[BYTES];
static struct fabric_memory memory = {buffer, BYTES, .is_writable = true, .gpu = NO_GPU};

static struct card own_card(void)
{
    CHECK(provider->register_memory(&memory));
    struct card card = {getpid(), (uintptr_t)buffer, fabric_port.address_length, memory.key_length, "", ""};
    CHECK(card.address_length <= sizeof card.address && card.key_length <= sizeof card.key);
    memcpy(card.address, fabric_port.address, card.address_length);
    memcpy(card.key, memory.key, card.key_length);
    return card;
}

static void stop(pid_t process)
{
    CHECK(kill(process, SIGSTOP) == 0);
    for (char status[256] = ""; !strstr(status, ") T "); sched_yield())
        kernel_file_read(status, sizeof status, "/proc/%d/stat", process);
}

/* No endpoint has the id 0, so the receiver drops these. */
static void flood(struct fabric_handle *handle)
{
    static const char zeros[FLOOD_BYTES];
    for (int index = 0; index < FLOOD; index++)
        CHECK(!provider->send_copy(handle, zeros, LABEL_PIECE, zeros, sizeof zeros));
    for (int idle_polls = 0; idle_polls < POLLS;)
        idle_polls = provider->progress() ? 0 : idle_polls + 1;
}

static void disconnect_from_stopped(const struct card *card, bool is_fatal)
{
    struct fabric_handle *handle;
    CHECK(!provider->connect(card->address, card->address_length, true, &handle, &handle));
    struct remote_key *key = provider->open_key(handle, card->key, card->key_length);
    const struct fabric_memory *local = fabric_port.least_to_register <= BYTES ? &memory : NULL;
    struct fabric_access get = {FABRIC_GET, buffer, local, card->memory, BYTES, key, 0, 0};
    stop(card->process);
    if (!is_fatal) {
        struct fabric_handle *flooded;
        CHECK(!provider->connect(card->address, card->address_length, true, &flooded, &flooded));
        flood(flooded);
        MPI_Ssend(NULL, 0, MPI_BYTE, 2, 0, MPI_COMM_WORLD);
        provider->disconnect(flooded);
    }
    /* A provider may refuse it at first, and the layer that poses as a card does so at random. */
    struct fabric_operation gets[4];
    for (int index = 0; index < 4; index++)
        gets[index] = provider->start_access(handle, &get);
    provider->disconnect(handle);
    for (int index = 0; index < 4; index++)
        provider->abandon(&gets[index]);
    provider->close_key(key);
    memset(buffer, UNTOUCHED, BYTES);
    CHECK(kill(card->process, SIGCONT) == 0);
}

int main(int count, char **arguments)
{
    bool is_fatal = count > 1 && strcmp(arguments[1], "fatal") == 0;
    test_start();
    CHECK(world_size == 3 && provider);
    struct card cards[3];
    struct card own = own_card();
    MPI_Allgather(&own, sizeof own, MPI_BYTE, cards, sizeof own, MPI_BYTE, MPI_COMM_WORLD);
    MPI_Alltoall(buffer, 1, MPI_BYTE, buffer + 3, 1, MPI_BYTE, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0)
        disconnect_from_stopped(&cards[1], is_fatal);
    if (world_rank == 2 && !is_fatal)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int poll = 0; poll < POLLS; poll++)
        engine_progress();
    CHECK(world_rank != 0 || (buffer[0] == UNTOUCHED && memcmp(buffer, buffer + 1, BYTES - 1) == 0));
    MPI_Barrier(MPI_COMM_WORLD);
    provider->deregister(&memory);
    return test_end();
}
