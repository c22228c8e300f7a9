/* Two jobs of one process each drive the transport through a stand-in for the engine, so that they can force
 * what MPI calls leave to chance. Its arguments are a scenario and a number of rounds.
 *
 * sources: src/net/address.c src/net/connect*.c src/net/f?*.c src/net/handshake*.c
 * sources: src/net/listener.c src/net/local_pipes.c src/net/net.c src/net/socket_stream.c
 * sources: src/transport/tcp/?*.c src/node/timer.c src/node/watch.c src/boot/job.c
 * sources: src/memory/copy.c
 */
#include <dirent.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/settings.h"
#include "boot/boot.h"
#include "net/connection.h"
#include "net/liveness.h"
#include "net/net.h"
#include "node/doorbell.h"
#include "node/node.h"
#include "os/clock.h"
#include "transport/tcp/tcp.h"

#define CHECK(condition) ((condition) ? (void)0 : error_fatal("line %d: not %s", __LINE__, #condition))

enum { LONGEST = 700000 };

static struct {
    char packed_addresses[2][ADDRESS_TEXT_LIMIT];
    _Atomic int arrivals;
} * shared;

struct boot boot;

static int side;
static unsigned seed;
static struct process other;
static int sent, received, failure;
static char pattern[LONGEST + 256], inbox[LONGEST];

int node_local_rank_of(struct process process)
{
    return process.job == boot.job ? 0 : -1;
}

int liveness_start(void)
{
    return MPI_SUCCESS;
}

bool liveness_may_leave(void)
{
    return true;
}

int doorbell_descriptor(void)
{
    return eventfd(0, 0);
}

void doorbell_wake_self(void)
{
}

int boot_publish_address(const struct packed_address *packed_address, struct reader fabric_address)
{
    error_fatal("a job of one rank published %zu bytes", packed_address->length + fabric_address.left);
}

int boot_look_up_fabric_address(int rank, size_t length, struct writer *address)
{
    return boot_look_up_address(rank + (int)length, address);
}

bool boot_has_ended(int rank)
{
    return boot_look_up_address(rank, NULL);
}

int boot_look_up_address(int rank, struct writer *fabric_address)
{
    (void)fabric_address;
    error_fatal("a job of one rank looked up rank %d", rank);
}

/* Bodies here have no layout. */
int payload_gather(const struct payload *payload, int64_t position, void *to, int64_t bytes)
{
    (void)payload, (void)position, (void)to, (void)bytes;
    abort();
}

static struct peer *peer_of(struct process process)
{
    struct peer **slot = &process.job->peers[process.rank];
    if (!*slot) {
        CHECK((*slot = calloc(1, sizeof **slot)));
        (*slot)->process = other = process;
        job_retain(process.job);
    }
    return *slot;
}

static void packet_arrived(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    CHECK(peer->process.job == other.job && (uintptr_t)body % 8 == 0);
    CHECK(header->tag == received++ && header->source == length);
    CHECK(memcmp(body, pattern + header->tag % 256, length) == 0);
}

static void packet_begin(struct peer *peer, const struct header *header, int64_t length)
{
    peer->reception =
        (struct reception){.target = payload_of_bytes(inbox, length), .length = length, .header = *header};
}

static void packet_advance(struct peer *peer, int64_t bytes)
{
    struct reception *reception = &peer->reception;
    reception->position += bytes;
    if (reception->position == reception->length)
        packet_arrived(peer, &reception->header, inbox, reception->length);
}

static void packet_continue(struct peer *peer, const void *piece, int64_t bytes)
{
    memcpy(inbox + peer->reception.position, piece, bytes);
    packet_advance(peer, bytes);
}

const struct transport_callbacks transport_callbacks = {.peer_of = peer_of,
                                                        .packet_arrived = packet_arrived,
                                                        .packet_begin = packet_begin,
                                                        .packet_continue = packet_continue,
                                                        .packet_advance = packet_advance};

static void fail_process(struct process process, int error)
{
    peer_of(process)->error = failure = error;
}

static void forget(void)
{
    struct peer *peer = peer_of(other);
    net_forget(other);
    other.job->peers[other.rank] = NULL;
    free(peer);
    job_release(other.job);
}

static int below(int limit)
{
    return rand_r(&seed) % limit;
}

/* Sleeps as the engine does, without a limit, so a lost wake-up is a hang. */
static void await_event(bool (*is_over)(void))
{
    char text[MPI_MAX_ERROR_STRING];
    if (failure && error_explanation(failure, text))
        error_fatal("%s", text);
    for (int yields = below(3); yields > 0; yields--)
        sched_yield();
    tcp_transport.prepare_sleep();
    if (!tcp_transport.poll() && !watch_poll() && !is_over())
        watch_sleep(FOREVER);
    tcp_transport.wake_up();
}

static void await(bool (*is_over)(void))
{
    while (!is_over())
        await_event(is_over);
}

/* Gives up after a while, so that one side's failure does not leave the other spinning. */
static void meet(bool is_polling)
{
    static int expected;
    expected += 2;
    int64_t deadline = clock_now() + 60 * SECOND;
    for (shared->arrivals++; shared->arrivals < expected; sched_yield()) {
        CHECK(clock_now() < deadline);
        if (is_polling && !tcp_transport.poll())
            watch_poll();
    }
}

static bool has_left(void)
{
    struct peer *peer = peer_of(other);
    if (peer->is_transmitting && tcp_transport.send(peer) == SEND_DONE)
        peer->is_transmitting = false;
    return !peer->is_transmitting;
}

static void start_send(void)
{
    int length = below(50) == 0 ? below(LONGEST) : below(3000);
    struct peer *peer = peer_of(other);
    CHECK(peer->link || tcp_transport.attach(peer));
    peer->transmission = (struct transmission){.header = {.source = length, .tag = sent},
                                               .body = payload_of_bytes(pattern + sent % 256, length)};
    peer->is_transmitting = true;
    sent++;
    has_left();
}

static void send_packet(void)
{
    start_send();
    await(has_left);
}

static bool is_level(void)
{
    return received >= sent;
}

static bool is_behind(void)
{
    return received > sent;
}

static void read_other_packed_address(void)
{
    const char *packed_address = shared->packed_addresses[!side];
    CHECK(net_read_address_text(packed_address, strlen(packed_address), &other) == MPI_SUCCESS);
}

static int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static int idle_descriptors;

static bool has_one_connection(void)
{
    return count_descriptors() == idle_descriptors + 1;
}

static bool has_nothing_left(void)
{
    return count_descriptors() == idle_descriptors && jobs.first == jobs.last;
}

/* Both have connected before either has polled. */
static void cross(void)
{
    read_other_packed_address();
    start_send();
    meet(false);
    await(has_left);
    send_packet();
    await(is_level);
    await(has_one_connection);
    CHECK(stream_is_local(&connection_find(other)->frames.stream) == settings_allow_transport("shm"));
    meet(true);
    forget();
    job_release(other.job);
    await(has_nothing_left);
    meet(true);
}

/* Side 0 has no network address of side 1, and knows nothing of its job between the rounds. */
static void visit(void)
{
    if (side == 1) {
        read_other_packed_address();
        send_packet();
        await(is_level);
        job_release(other.job);
    } else {
        await(is_behind);
        send_packet();
    }
    forget();
    await(has_nothing_left);
    meet(true);
}

/* Close messages cross packets, new connections and each other. */
static void come_and_go(void)
{
    if (!other.job)
        read_other_packed_address();
    send_packet();
    if (below(2))
        await(is_level);
    const struct connection *connection = connection_find(other);
    if (below(2) && connection->frames.body_left == 0)
        forget();
}

static bool has_failed(void)
{
    return failure;
}

static bool is_disconnected(void)
{
    return !open_connections.first;
}

static bool may_exit(void)
{
    return net_is_flushed(true);
}

static void finish(void)
{
    await(may_exit);
}

static void expect_failure(int error, const char *words)
{
    char text[MPI_MAX_ERROR_STRING];
    await(has_failed);
    CHECK(failure == error && error_explanation(error, text));
    CHECK(strstr(text, "rank 0 of another job on there") && strstr(text, words));
}

static void end_side_1(bool is_orderly)
{
    read_other_packed_address();
    send_packet();
    await(is_level);
    /* A wait looks again after its first yes, and may have answered a packet in between. */
    if (side == 1 && is_orderly)
        finish();
    send_packet();
    await(is_level);
    if (side == 1 && is_orderly)
        finish();
    meet(true);
    if (side == 1)
        _exit(0);
}

static void die(void)
{
    end_side_1(false);
    expect_failure(MPI_ERR_PROC_ABORTED, "without finalizing");
}

static void exit_in_order(void)
{
    end_side_1(true);
    await(is_disconnected);
    CHECK(waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOWAIT) == 0);
    watch_poll();
    CHECK(!failure);
    start_send();
    expect_failure(MPI_ERR_OTHER, "cannot be reached");
}

/* Each slip in a short network address is noticed, and a network address with the wrong secret gets nobody
 * in. */
static void forge(void)
{
    char *text = shared->packed_addresses[1];
    size_t length = strlen(text);
    for (size_t index = 0; index < length && side == 0; index++) {
        char original = text[index];
        text[index] = original == 'A' ? 'B' : 'A';
        CHECK(net_read_address_text(text, length, &other) == MPI_ERR_PORT);
        text[index] = original;
        CHECK(net_read_address_text(text, index, &other) == MPI_ERR_PORT);
    }
    if (side == 0) {
        struct net_address net_address;
        read_other_packed_address();
        CHECK(!net_address_decode(job_address(other), &net_address));
        net_address.secret.words[1] ^= 1;
        net_address_encode(&net_address, PACKED_ADDRESS_LIMIT, other.job->packed_addresses[0]);
        start_send();
        expect_failure(MPI_ERR_OTHER, "refused the connection");
    }
    meet(true);
    CHECK(side == 0 || jobs.first == jobs.last);
}

/* The expected values are those of `openssl mac SIPHASH`. */
static void hash(void)
{
    uint8_t bytes[63];
    struct token key;
    for (size_t index = 0; index < sizeof bytes; index++)
        bytes[index] = (uint8_t)index;
    memcpy(&key, bytes, sizeof key);
    CHECK(tokens_are_equal(siphash(key, bytes, 0), (struct token){{0xe6a825ba047f81a3, 0x930255c71472f66d}}));
    CHECK(
        tokens_are_equal(siphash(key, bytes, 63), (struct token){{0x4a83502f77d15051, 0x7cbd3f979a063e50}}));
}

static bool has_expired;

static void expire(struct timer *timer)
{
    (void)timer;
    has_expired = true;
}

/* To a timer, a process that sleeps outside the library is like one that is stopped. */
static void outlast_stop(void)
{
    struct timer timer = {.expire = expire};
    timer_set(&timer, 4100 * MILLISECOND);
    usleep(4200 * 1000);
    watch_poll();
    CHECK(!has_expired);
    while (!has_expired) {
        watch_sleep(FOREVER);
        watch_poll();
    }
}

static const struct {
    const char *name;
    void (*play_round)(void);
} scenarios[] = {{"cross", cross}, {"visit", visit},        {"come-and-go", come_and_go},
                 {"die", die},     {"exit", exit_in_order}, {"forge", forge},
                 {"hash", hash},   {"stop", outlast_stop}};

static void start_job(void)
{
    const char *seed_text = getenv("TEST_SEED");
    seed = 2 * (seed_text ? strtoul(seed_text, NULL, 10) : 1) + side;
    strcpy(boot.host, side ? "there" : "here");
    error_set_identity(0, boot.host);
    CHECK((boot.job = job_intern((struct job_id){{side + 1}}, 1)));
    int descriptors = count_descriptors();
    net_callbacks.process_lost = fail_process;
    CHECK(settings_load() == MPI_SUCCESS && tcp_transport.open() == MPI_SUCCESS && net_open() == MPI_SUCCESS);
    CHECK(count_descriptors() == descriptors);
    CHECK(net_own_address_text(shared->packed_addresses[side]) == MPI_SUCCESS);
    idle_descriptors = count_descriptors();
    meet(false);
}

int main(int argc, char **argv)
{
    for (size_t index = 0; index < sizeof pattern; index++)
        pattern[index] = (char)below(256);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(argc == 3 && shared != MAP_FAILED);
    side = fork() == 0;
    start_job();
    size_t index = 0;
    while (strcmp(scenarios[index].name, argv[1]) != 0)
        CHECK(++index < LENGTH_OF(scenarios));
    for (long round = strtol(argv[2], NULL, 10); round > 0; round--)
        scenarios[index].play_round();
    if (!failure) {
        await(is_level);
        finish();
    }
    int status = 0;
    CHECK(side == 1 || (wait(&status) > 0 && status == 0));
    return 0;
}
