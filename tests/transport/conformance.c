/* Holds the transport between two ranks to transport/transport.h and transport/remote_access.h. The argument
 * is the name that it must have. A spy sits between the engine and the transport.
 *
 * internals: this program is linked with the library's objects.
 */
#include "check.h"

#undef LENGTH_OF
#include "engine/peer.h"
#include "engine/protocol.h"
#include "engine/wait.h"

enum { LONGEST = 3 * MIB, PACKETS = 400, KEY_LIMIT = KIB };

static struct peer *peer;
static const struct transport *real;
static int other;

static struct {
    int most_in_flight;
    bool has_atomics;
    int segments;
    int segments_before_short; /* as of the latest eager message */
} seen;

static int packets_taken;
static unsigned char pattern[LONGEST + UINT8_MAX];
static _Alignas(8) unsigned char buffer[2 * LONGEST];

static enum send_result spy_on_send(struct peer *to)
{
    const struct transmission *packet = &to->transmission;
    CHECK(to->packets_in_flight < real->send_depth);
    enum send_result result = real->send(to);
    CHECK(result != SEND_DONE || to->packets_in_flight == 0);
    if (result == SEND_BLOCKED)
        return result;
    seen.most_in_flight =
        (int)maximum(seen.most_in_flight, to->packets_in_flight + (result == SEND_IN_FLIGHT));
    if (packet->header.kind == PACKET_DATA)
        CHECK(packet->body.bytes <= real->segment_bytes && ++seen.segments);
    if (packet->header.kind == PACKET_EAGER)
        seen.segments_before_short = seen.segments;
    return result;
}

/* A fabric takes over a peer only after some polls. Every send then goes through the spy. */
static void find_transport(const char *name)
{
    static struct transport spy;
    for (int is_ready = false; !is_ready;) {
        CHECK(comm_peer(comm_predefined(COMM_WORLD), other, &peer) == MPI_SUCCESS);
        is_ready = strcmp(peer->transport->name, name) == 0;
        MPI_Allreduce(MPI_IN_PLACE, &is_ready, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    }
    real = peer->transport;
    CHECK(real->send_depth >= 1 && real->segment_bytes > 0 && real->segment_bytes % SEGMENT_UNIT == 0);
    spy = *real;
    spy.send = spy_on_send;
    spy.send_at_once = NULL;
    peer->transport = &spy;
    peer->ring_body_limit = -1;
    peer_update_fast_path(peer);
}

static void take_packet(struct peer *from, const struct header *header, const void *body, int64_t length)
{
    CHECK(from == peer && (length == 0 || (uintptr_t)body % 8 == 0));
    CHECK_EQUAL(header->tag, packets_taken++);
    CHECK_EQUAL(header->source, length);
    CHECK(length == 0 || memcmp(body, pattern + header->tag % UINT8_MAX, length) == 0);
}

static bool has_heard(const struct wait *wait)
{
    return packets_taken >= *(int *)wait->subject;
}

static void send_packet(int number, int length)
{
    struct header header = {.kind = PACKET_CHECK, .source = length, .tag = number};
    CHECK(packet_send(peer, &header, pattern + number % UINT8_MAX, length) == MPI_SUCCESS);
}

/* Both ranks send everything before they poll, so the transports fill up and must still take in. */
static void test_packets_arrive_whole_and_in_order(void)
{
    uint64_t random = test_seed() + world_rank;
    for (int number = 0; number < PACKETS; number++)
        send_packet(number,
                    number < 50 ? number : random_below(&random, LONGEST >> random_below(&random, 18)));
    engine_wait(&(struct wait){.is_over = has_heard, .subject = &(int){PACKETS}});
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Ranks sleep at once in this test, and have no timeouts, so a lost wake-up is a hang. */
static void test_a_packet_wakes_a_sleeper(void)
{
    for (int number = PACKETS; number < PACKETS + 20; number++) {
        if (world_rank == 1)
            engine_wait(&(struct wait){.is_over = has_heard, .subject = &(int){number + 1}});
        usleep(500);
        send_packet(number, 8);
        engine_wait(&(struct wait){.is_over = has_heard, .subject = &(int){number + 1}});
    }
}

static MPI_Datatype every_other_run(int bytes)
{
    enum { RUN = 100 };
    MPI_Datatype type;
    MPI_Type_vector(bytes / RUN, RUN, 2 * RUN, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

/* The sender spoils its buffer as soon as the send is complete. The receiver's layout rules out a get. */
static void test_a_sent_body_is_free(int bytes)
{
    MPI_Datatype type = every_other_run(bytes);
    if (world_rank == 0) {
        MPI_Send(memcpy(buffer, pattern, bytes), bytes, MPI_BYTE, other, 0, MPI_COMM_WORLD);
        memset(buffer, 0, bytes);
    } else {
        usleep(2000);
        MPI_Recv(buffer, 1, type, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (ptrdiff_t index = 0; index < bytes; index += 100)
            CHECK(memcmp(buffer + 2 * index, pattern + index, 100) == 0);
    }
    MPI_Type_free(&type);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Rank 0 sends a short message once the first segment of a strided one has left. */
static void test_segments_take_turns(void)
{
    enum { BYTES = 8 * MIB / 100 * 100 };
    MPI_Datatype type = every_other_run(BYTES);
    char *spread = test_allocate(2 * (size_t)BYTES);
    MPI_Request requests[2];
    seen.segments = 0;
    if (world_rank == 0) {
        MPI_Isend(spread, 1, type, other, 0, MPI_COMM_WORLD, &requests[0]);
        while (seen.segments == 0)
            engine_progress();
        int before = seen.segments;
        MPI_Isend(NULL, 0, MPI_BYTE, other, 1, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK_EQUAL(seen.segments, round_up(BYTES, real->segment_bytes) / real->segment_bytes);
        CHECK(seen.segments_before_short <= before + 1 && seen.segments_before_short < seen.segments);
    } else {
        MPI_Irecv(spread, 1, type, other, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(NULL, 0, MPI_BYTE, other, 1, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Type_free(&type);
    free(spread);
}

/* Remote access */

static enum access_result outcome;

static void note_end(struct remote_operation *operation, bool has_failed)
{
    (void)operation;
    outcome = has_failed ? ACCESS_FAILED : ACCESS_DONE;
}

static bool has_ended(const struct wait *wait)
{
    (void)wait;
    return outcome != ACCESS_IN_FLIGHT;
}

static enum access_result await_end(enum access_result result)
{
    CHECK(result != ACCESS_IN_FLIGHT || real->remote_access->register_memory);
    outcome = result;
    engine_wait(&(struct wait){.is_over = has_ended});
    return outcome;
}

static void await_success(enum access_result result)
{
    CHECK_EQUAL(await_end(result), ACCESS_DONE);
}

struct exposure {
    uint64_t address;
    int64_t key_length;
    char key[KEY_LIMIT];
    struct remote_key *opened;
};

static struct remote_operation operation_on(const struct exposure *target, int64_t offset, void *local,
                                            int64_t bytes)
{
    return (struct remote_operation){local, target->address + offset, bytes, target->opened,
                                     .complete = note_end};
}

static void test_get_and_put(const struct exposure *target, int64_t offset, int64_t bytes)
{
    const struct remote_access *access = real->remote_access;
    unsigned char *own = buffer + LONGEST;
    struct remote_operation put = operation_on(target, offset, pattern + bytes % UINT8_MAX, bytes);
    struct remote_operation get = operation_on(target, offset, memset(own, 0, bytes), bytes);
    await_success(access->put(peer, &put));
    if (access->flush)
        await_success(access->flush(peer, &(struct remote_operation){.complete = note_end}));
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(memcmp(buffer + offset, put.local, bytes) == 0);
    await_success(access->get(peer, &get));
    CHECK(memcmp(own, put.local, bytes) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
}

static uint64_t update(const struct exposure *target, struct remote_atomic atomic)
{
    uint64_t earlier;
    struct remote_operation operation = operation_on(target, 0, &earlier, sizeof earlier);
    await_success(real->remote_access->atomic(peer, &operation, atomic));
    return earlier;
}

static void test_atomics(const struct exposure *target)
{
    seen.has_atomics = true;
    memcpy(buffer, &(uint64_t){5}, sizeof(uint64_t));
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQUAL(update(target, (struct remote_atomic){.kind = ATOMIC_ADD, .operand = 2}), 5);
    CHECK_EQUAL(update(target, (struct remote_atomic){ATOMIC_COMPARE_SWAP, .operand = 1, .expected = 6}), 7);
    CHECK_EQUAL(update(target, (struct remote_atomic){ATOMIC_COMPARE_SWAP, .operand = 9, .expected = 7}), 7);
    CHECK_EQUAL(update(target, (struct remote_atomic){.kind = ATOMIC_ADD}), 9);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void test_remote_access(void)
{
    const struct remote_access *access = real->remote_access;
    struct registration *registration = NULL;
    struct exposure own = {.address = (uintptr_t)buffer};
    struct exposure target;
    CHECK(access->reach(peer) == REACH_NOW);
    if (access->register_memory) {
        registration =
            access->register_memory(&(struct payload){.address = (char *)buffer, .bytes = LONGEST}, true);
        CHECK(registration && registration->key_length <= KEY_LIMIT);
        memcpy(own.key, registration->key, registration->key_length);
        own.key_length = registration->key_length;
    }
    MPI_Sendrecv(&own, sizeof own, MPI_BYTE, other, 0, &target, sizeof target, MPI_BYTE, other, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(!registration || (target.opened = access->open_key(peer, target.key, target.key_length)));
    for (int64_t bytes = 1; bytes < LONGEST; bytes = bytes * 11 + 3)
        test_get_and_put(&target, bytes % 13, bytes);
    if (access->atomic && access->has_atomics(peer))
        test_atomics(&target);
    if (!registration)
        return;
    access->close_key(target.opened);
    access->deregister(registration);
}

int main(int argc, char **argv)
{
    test_start();
    CHECK(argc == 2 && world_size == 2);
    other = 1 - world_rank;
    uint64_t random = test_seed();
    for (size_t index = 0; index < sizeof pattern; index++)
        pattern[index] = (unsigned char)random_next(&random);
    engine_callbacks.packet_handlers[PACKET_CHECK] = take_packet;
    find_transport(argv[1]);
    test_packets_arrive_whole_and_in_order();
    test_a_packet_wakes_a_sleeper();
    for (int bytes = 100; bytes <= LONGEST; bytes *= 5)
        test_a_sent_body_is_free(bytes);
    test_segments_take_turns();
    if (real->remote_access)
        test_remote_access();
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0)
        fprintf(stderr, "at most %d in flight, %s\n", seen.most_in_flight,
                seen.has_atomics      ? "atomics"
                : real->remote_access ? "get and put"
                                      : "packets");
    peer->transport = real;
    return test_end();
}
