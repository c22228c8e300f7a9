#include "inspect/deadlock/collective_mismatch.h"

#include <stdio.h>
#include <stdlib.h>

#include "coll/schedule/schedule.h"
#include "engine/peer.h"
#include "engine/protocol.h"
#include "inspect/awaited_rank.h"

enum signature_kind { SIGNATURE_QUERY, SIGNATURE_DIFFERS, SIGNATURE_CANCELLED, SIGNATURE_LONG_PAST };

/* The body of a PACKET_SIGNATURE, whose header has the tag of the collective that is queried. */
struct signature_message {
    uint32_t kind;
    uint32_t sequence;
    struct coll_signature signature;
    char function[40];
};

struct query {
    struct link link;
    struct header header;
    struct signature_message message;
};

static struct list queries;

/* A failure is left for the collective itself to find. */
static void send_signature(struct comm *comm, int rank, int tag, struct signature_message message,
                           const struct history_entry *own)
{
    struct header header = packet_header(PACKET_SIGNATURE, comm, rank);
    header.tag = tag;
    if (own) {
        message.signature = own->signature;
        snprintf(message.function, sizeof message.function, "%s", own->function);
    }
    struct peer *peer;
    if (comm_peer(comm, rank, &peer) == MPI_SUCCESS)
        packet_reply(peer, &header, &message, sizeof message);
}

static bool is_collective_message(const struct request *request)
{
    return request->kind <= REQUEST_RECEIVE && request_lane(request) == LANE_COLLECTIVE;
}

static bool awaits_its_match(const struct request *request)
{
    return is_collective_message(request) && request_is_unmatched(request);
}

/* The queried ranks are recorded in one word, by a hash that spreads the regular strides of algorithms. Of
 * two ranks that share a bit only one is queried, and a mismatch with the other shows as a deadlock. */
static uint64_t bit_of(int rank)
{
    return UINT64_C(1) << (rank * UINT64_C(0x9e3779b97f4a7c15) >> 58);
}

static void query_peer(const struct request *request)
{
    struct history_entry *entry = history_find(request->comm, request->entry.tag);
    uint64_t bit = bit_of(request->entry.source);
    if (!entry || entry->asked & bit)
        return;
    entry->asked |= bit;
    send_signature(request->comm, request->entry.source, entry->tag,
                   (struct signature_message){.kind = SIGNATURE_QUERY, .sequence = entry->sequence}, entry);
}

void mismatch_query(void)
{
    const struct request *request;
    for (uint32_t index = 0; (request = object_next(OBJECT_REQUEST, &index));)
        if (awaits_its_match(request))
            query_peer(request);
}

static struct history_entry *entry_for(const struct comm *comm, int tag,
                                       const struct signature_message *message)
{
    struct history_entry *entry = history_find(comm, tag);
    return entry && entry->sequence == message->sequence ? entry : NULL;
}

/* False if the query must be kept for later. A collective on which the two ranks agree may still be
 * cancelled, so its query is kept until a blocking one is over, or a nonblocking one leaves the history. */
static bool answer(const struct query *query)
{
    const struct header *header = &query->header;
    struct comm *comm = comm_find(header->slot, header->generation);
    if (!comm || comm->closed_lanes)
        return true;
    if (!comm->coll_state)
        return false;
    struct signature_message reply = query->message;
    int form = header->tag & TAG_FORM_MASK;
    /* How many collectives this process has started after that one; negative if it has yet to reach it. */
    int32_t later = (int32_t)(*schedule_count(comm, form) - 1 - reply.sequence);
    bool is_over = form == FORM_BLOCKING && later > 0;
    const struct history_entry *own = entry_for(comm, header->tag, &reply);
    if (own && !coll_signatures_agree(&own->signature, &reply.signature))
        reply.kind = SIGNATURE_DIFFERS;
    else if (own && own->is_cancelled)
        reply.kind = SIGNATURE_CANCELLED;
    else if (!own && is_over)
        reply.kind = SIGNATURE_LONG_PAST;
    else
        return own ? is_over : later >= 0;
    send_signature(comm, header->source, header->tag, reply, own);
    return true;
}

static void drop(struct query *query)
{
    list_remove(&queries, &query->link);
    free(query);
}

void mismatch_answer(void)
{
    for (struct link *link = queries.first, *next; link; link = next) {
        struct query *query = CONTAINER_OF(link, struct query, link);
        next = link->next;
        if (answer(query))
            drop(query);
    }
}

void mismatch_finish(void)
{
    while (queries.first)
        drop(CONTAINER_OF(queries.first, struct query, link));
}

/* Answering the older queries here keeps them from piling up in a process that never waits long. Without
 * memory there is no answer, and the wait ends in a report of deadlock instead. */
static void handle_query(const struct header *header, const struct signature_message *message)
{
    struct query *query = malloc(sizeof *query);
    if (!query)
        return;
    *query = (struct query){.header = *header, .message = *message};
    list_append(&queries, &query->link);
    mismatch_answer();
}

static int explain(const struct comm *comm, const struct history_entry *own, int rank,
                   const struct signature_message *reply)
{
    if (reply->kind == SIGNATURE_DIFFERS)
        return coll_signature_explain(comm, own->function, &own->signature, rank, reply->function,
                                      &reply->signature);
    char call[SIGNATURE_TEXT_LIMIT];
    coll_signature_describe(own->function, &own->signature, call);
    return fail(MPI_ERR_NOT_SAME, "mismatched collectives on %s: rank %d called %s, but rank %d %s",
                comm_name(comm), comm->rank, call, rank,
                reply->kind == SIGNATURE_CANCELLED ? "has given that up, since another rank disagrees"
                                                   : "is long past that collective, and took no part in it");
}

static bool belongs_to(const struct request *request, const struct comm *comm, int tag)
{
    return is_collective_message(request) && request->comm == comm && request->entry.tag == tag;
}

static bool still_waits_for(const struct comm *comm, int tag, int rank)
{
    const struct request *request;
    for (uint32_t index = 0; (request = object_next(OBJECT_REQUEST, &index));)
        if (belongs_to(request, comm, tag) && awaits_its_match(request) && request->entry.source == rank)
            return true;
    return false;
}

/* The reply comes after all that its sender did for the collective, so a message that is still unmatched will
 * stay so. The schedule finds the error in its requests. */
static void handle_reply(const struct header *header, const struct signature_message *reply)
{
    const struct comm *comm = comm_find(header->slot, header->generation);
    struct history_entry *own = comm ? entry_for(comm, header->tag, reply) : NULL;
    if (!own || own->is_cancelled || !still_waits_for(comm, own->tag, header->source))
        return;
    own->is_cancelled = true;
    int error = explain(comm, own, header->source, reply);
    struct request *request;
    for (uint32_t index = 0; (request = object_next(OBJECT_REQUEST, &index));) {
        if (belongs_to(request, comm, own->tag)) {
            request->error = error;
            message_cancel(request);
        }
    }
}

static void handle_packet(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    (void)peer;
    struct signature_message message;
    if (length != sizeof message)
        return;
    memcpy(&message, body, sizeof message);
    message.function[sizeof message.function - 1] = '\0';
    if (message.kind == SIGNATURE_QUERY)
        handle_query(header, &message);
    else
        handle_reply(header, &message);
}

void mismatch_prepare(void)
{
    engine_callbacks.packet_handlers[PACKET_SIGNATURE] = handle_packet;
}
