#include "inspect/check/send_cycles.h"

#include "boot/boot.h"
#include "engine/protocol.h"
#include "inspect/awaited_rank.h"
#include "inspect/check/sends.h"
#include "os/clock.h"

#define TIME_BEFORE_PROBING (2 * MILLISECOND)

struct token {
    int64_t timestamp;
    int64_t rank; /* that started the probe */
};

/* The state of the sleeping wait, or all zeros if there is none. */
static struct {
    const struct wait *wait;
    struct token token; /* of the newest probe that this rank sent or forwarded */
    struct peer *previous;
    int64_t next_probe;
} chain;

/* The request that blocks the wait, or NULL if anything but one rank's next call might end it. */
static const struct request *blocking_request(int *target)
{
    const struct wait *wait = chain.wait;
    if (!wait || wait->ended_by || wait->is_over(wait) || !check_is_only_caller())
        return NULL;
    const struct request *request = wait->request;
    while (request && request->kind == REQUEST_COMPOUND) {
        *target = sends_held_for(request);
        if (*target != MPI_PROC_NULL)
            return request;
        request = request->class->part ? request->class->part(request) : NULL;
    }
    /* The target of a window or a file answers from inside any MPI call. */
    if (!request || request->comm->host || !request_is_unmatched(request))
        return NULL;
    *target = request->entry.source;
    return job_rank_of(request->comm, *target) == NOBODY ? NULL : request;
}

static void pass_token(struct peer *peer, enum check_packet kind)
{
    packet_reply(peer, &(struct header){.check = {PACKET_CHECK, kind}}, &chain.token, sizeof chain.token);
}

static void probe(const struct request *request, int target)
{
    struct peer *peer;
    if (comm_peer(request->comm, target, &peer) == MPI_SUCCESS)
        pass_token(peer, CHECK_PROBE);
}

int64_t cycles_before_sleep(const struct wait *wait)
{
    int64_t limit = sends_expire();
    if (chain.wait != wait) {
        cycles_after_wait();
        chain.wait = wait;
        chain.next_probe = wait->began + TIME_BEFORE_PROBING;
    }
    int target;
    const struct request *request = limit == FOREVER ? NULL : blocking_request(&target);
    if (!request || request->kind != REQUEST_COMPOUND)
        return limit;
    int64_t now = clock_now();
    if (now >= chain.next_probe) {
        chain.token =
            (struct token){maximum(now + clock_offset_of_day(), chain.token.timestamp + 1), boot.rank};
        chain.next_probe = now + maximum((now - wait->began) / 2, TIME_BEFORE_PROBING);
        probe(request, target);
    }
    return earlier(limit, chain.next_probe - now);
}

void cycles_after_wait(void)
{
    memset(&chain, 0, sizeof chain);
}

/* The sender of a long message may look blocked until its receiver has the data. */
static bool is_receiving(void)
{
    const struct request *request;
    for (uint32_t index = 0; (request = object_next(OBJECT_REQUEST, &index));)
        if (request->state == REQUEST_MATCHED)
            return true;
    return false;
}

/* Whether this is the newest probe that passed here, and this rank has been blocked since. */
static bool is_current(struct token token)
{
    return token.timestamp == chain.token.timestamp && token.rank == chain.token.rank && !is_receiving();
}

static void handle_probe(struct peer *peer, struct token token, const struct request *request, int target)
{
    if (token.rank == boot.rank) {
        if (is_current(token))
            pass_token(peer, CHECK_CONFIRM);
    } else if (token.timestamp > chain.token.timestamp) {
        chain.token = token;
        chain.previous = peer;
        probe(request, target);
    }
}

static void handle_confirmation(struct token token, const struct request *request)
{
    if (!is_current(token))
        return;
    if (token.rank != boot.rank)
        pass_token(chain.previous, CHECK_CONFIRM);
    else if (request->kind == REQUEST_COMPOUND)
        sends_break_cycle(request);
}

void cycles_receive(struct peer *peer, enum check_packet kind, struct reader body)
{
    struct token token;
    get_raw(&body, &token, sizeof token);
    int target;
    const struct request *request = blocking_request(&target);
    if (request && kind == CHECK_PROBE)
        handle_probe(peer, token, request, target);
    else if (request)
        handle_confirmation(token, request);
}
