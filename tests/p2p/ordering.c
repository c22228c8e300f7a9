/* Random traffic with wildcards, checked against MPI's rules: every message arrives once and whole, no
 * message overtakes another that its receive would have taken, and no receive stays idle beside a message
 * that fits it.
 *
 * run: 1 2 5
 * run: 3 DUNLIN_BUFFER_LIMIT=20K
 * run: 4 DUNLIN_WAKEUPS=strict DUNLIN_SPIN_TIME=0 DUNLIN_SINGLE_COPY=off
 */
#include "pattern.h"

enum { ROUNDS = 12, MOST_MESSAGES = 400, LONGEST = 80 * KIB };

struct receive {
    int source;
    int tag;
    MPI_Request request;
    MPI_Status status;
    int number; /* of the message among its sender's, or -1 */
    unsigned char *data;
};

static uint64_t generator;
static MPI_Comm control;

/* Both ends can work out a message's length. It starts with its number. */
static int length_of(int source, int number)
{
    uint64_t state = test_seed() + (uint64_t)source * MOST_MESSAGES + number;
    int scales[] = {12, 12, 12, 100, 2 * KIB, 2 * KIB, 10 * KIB, LONGEST - (int)sizeof(int)};
    return (int)sizeof(int) + random_below(&state, scales[random_below(&state, LENGTH_OF(scales))]);
}

static void *send_one(int number, int tags, int *sent_to, MPI_Request *request)
{
    int bytes = length_of(world_rank, number);
    int dest = random_below(&generator, world_size);
    unsigned char *data = pattern_make(bytes, number);
    memcpy(data, &number, sizeof number);
    (random_below(&generator, 8) ? MPI_Isend : MPI_Issend)(data, bytes, MPI_BYTE, dest,
                                                           random_below(&generator, tags), WORLD, request);
    sent_to[dest]++;
    return data;
}

static void post(struct receive *receive, int source, int tag)
{
    *receive = (struct receive){.source = source, .tag = tag, .data = malloc(LONGEST)};
    CHECK(receive->data);
    MPI_Irecv(receive->data, LONGEST, MPI_BYTE, source, tag, WORLD, &receive->request);
}

static void post_random(struct receive *receive, int tags, int wildcard_odds)
{
    int source =
        random_below(&generator, wildcard_odds) ? random_below(&generator, world_size) : MPI_ANY_SOURCE;
    post(receive, source,
         random_below(&generator, wildcard_odds) ? random_below(&generator, tags) : MPI_ANY_TAG);
}

static bool accepts(const struct receive *receive, const MPI_Status *message)
{
    return (receive->source == MPI_ANY_SOURCE || receive->source == message->MPI_SOURCE) &&
           (receive->tag == MPI_ANY_TAG || receive->tag == message->MPI_TAG);
}

/* Whether it got a message. */
static bool finish(struct receive *receive)
{
    MPI_Wait(&receive->request, &receive->status);
    receive->number = -1;
    if (!was_cancelled(&receive->status)) {
        memcpy(&receive->number, receive->data, sizeof(int));
        int bytes = bytes_in(&receive->status);
        CHECK(accepts(receive, &receive->status));
        CHECK_EQUAL(bytes, length_of(receive->status.MPI_SOURCE, receive->number));
        pattern_fill(receive->data, sizeof(int), 1, receive->number);
        CHECK(pattern_holds(receive->data, bytes, 1, receive->number));
    }
    free(receive->data);
    return receive->number >= 0;
}

static void check_order(const struct receive *receives, int count)
{
    for (const struct receive *later = receives; later < receives + count; later++) {
        for (const struct receive *earlier = receives; earlier < later && later->number >= 0; earlier++) {
            if (!accepts(earlier, &later->status))
                continue;
            CHECK(earlier->number >= 0);
            CHECK(earlier->status.MPI_SOURCE != later->status.MPI_SOURCE || earlier->number < later->number);
        }
    }
}

/* The counts follow the messages, so once they are here, whatever could match has. */
static int await_all_envelopes(const int *sent_to)
{
    int expected = 0;
    for (int step = 0; step < world_size; step++) {
        int dest = (world_rank + step) % world_size;
        int count;
        MPI_Sendrecv(&sent_to[dest], 1, MPI_INT, dest, 0, &count, 1, MPI_INT,
                     (world_rank + world_size - step) % world_size, 0, control, MPI_STATUS_IGNORE);
        expected += count;
    }
    return expected;
}

static void receive_the_rest(struct receive *receives, int posted, int expected)
{
    for (int index = 0; index < posted; index++)
        MPI_Cancel(&receives[index].request);
    for (int index = 0; index < posted; index++)
        expected -= finish(&receives[index]);
    for (; expected > 0; expected--, posted++) {
        post(&receives[posted], MPI_ANY_SOURCE, MPI_ANY_TAG);
        CHECK(finish(&receives[posted]));
    }
    CHECK_EQUAL(expected, 0);
    check_order(receives, posted);
}

static void run_round(int tags)
{
    struct receive *receives = test_allocate(sizeof *receives * MOST_MESSAGES * (world_size + 1));
    int *sent_to = test_allocate(world_size * sizeof(int));
    MPI_Request sends[MOST_MESSAGES];
    void *data[MOST_MESSAGES];
    int eagerness = 1 + random_below(&generator, 9);
    int wildcard_odds = 2 + random_below(&generator, 10);
    int sent = 0;
    int posted = 0;
    int flag;
    while (sent < MOST_MESSAGES || posted < MOST_MESSAGES) {
        if (posted == MOST_MESSAGES || (sent < MOST_MESSAGES && random_below(&generator, 10) < eagerness)) {
            data[sent] = send_one(sent, tags, sent_to, &sends[sent]);
            sent++;
        } else {
            post_random(&receives[posted++], tags, wildcard_odds);
        }
        if (random_below(&generator, 16) == 0)
            MPI_Iprobe(MPI_ANY_SOURCE, tags, WORLD, &flag, MPI_STATUS_IGNORE);
    }
    receive_the_rest(receives, posted, await_all_envelopes(sent_to));
    MPI_Waitall(sent, sends, MPI_STATUSES_IGNORE);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    MPI_Barrier(control);
    for (int index = 0; index < sent; index++)
        free(data[index]);
    free(sent_to);
    free(receives);
}

int main(void)
{
    test_start();
    generator = test_seed() * 1000 + world_rank;
    MPI_Comm_dup(WORLD, &control);
    for (int round = 0; round < ROUNDS; round++)
        run_round(1 << round % 8);
    MPI_Comm_free(&control);
    return test_end();
}
