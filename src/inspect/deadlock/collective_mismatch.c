#include "inspect/deadlock/collective_mismatch.h"

#include <stdio.h>
#include <stdlib.h>

#include "coll/schedule/schedule.h"
#include "engine/peer.h"
#include "engine/protocol.h"

enum remark { REMARK_QUESTION, REMARK_DIFFERENT, REMARK_CALLED_OFF, REMARK_LONG_OVER };

/* The body of a PACKET_SIGNATURE, whose header has the asker's tag. */
struct statement {
    uint32_t remark;
    uint32_t sequence;
    struct coll_signature signature;
    char function[40];
};

struct question {
    struct link link;
    struct header header;
    struct statement statement;
};

static struct list questions;

/* A failure is left for the collective itself to find. */
static void say(struct comm *comm, int rank, int tag, struct statement statement,
                const struct history_entry *own)
{
    struct header header = packet_header(PACKET_SIGNATURE, comm, rank);
    header.tag = tag;
    if (own) {
        statement.signature = own->signature;
        snprintf(statement.function, sizeof statement.function, "%s", own->function);
    }
    struct peer *peer;
    if (comm_peer(comm, rank, &peer) == MPI_SUCCESS)
        packet_reply(peer, &header, &statement, sizeof statement);
}

static bool is_collective_message(const struct request *request)
{
    return request->kind <= REQUEST_RECEIVE && request_lane(request) == LANE_COLLECTIVE;
}

static bool awaits_its_match(const struct request *request)
{
    return is_collective_message(request) &&
           (request->state == REQUEST_POSTED || request->state == REQUEST_RTS_SENT);
}

/* A word stands for the ranks that were asked, by a hash that spreads the regular strides of algorithms. Of
 * two that share a bit only one is asked, and a mismatch with the other shows as a deadlock. */
static uint64_t bit_of(int rank)
{
    return UINT64_C(1) << (rank * UINT64_C(0x9e3779b97f4a7c15) >> 58);
}

static void ask_about(const struct request *request)
{
    struct history_entry *entry = history_find(request->comm, request->entry.tag);
    uint64_t bit = bit_of(request->entry.source);
    if (!entry || entry->asked & bit)
        return;
    entry->asked |= bit;
    say(request->comm, request->entry.source, entry->tag,
        (struct statement){.remark = REMARK_QUESTION, .sequence = entry->sequence}, entry);
}

void mismatch_ask(void)
{
    const struct request *request;
    for (uint32_t index = 0; (request = object_next(OBJECT_REQUEST, &index));)
        if (awaits_its_match(request))
            ask_about(request);
}

static struct history_entry *entry_for(const struct comm *comm, int tag, const struct statement *statement)
{
    struct history_entry *entry = history_find(comm, tag);
    return entry && entry->sequence == statement->sequence ? entry : NULL;
}

/* False if the question has to be kept. A collective on which the two agree may still be called off, unless
 * it is a blocking one that is over; a nonblocking one is given up on when the history forgets it. */
static bool answer(const struct question *question)
{
    const struct header *header = &question->header;
    struct comm *comm = comm_find(header->slot, header->generation);
    if (!comm || comm->closed_lanes)
        return true;
    if (!comm->coll_state)
        return false;
    struct statement reply = question->statement;
    int form = header->tag & TAG_FORM_MASK;
    /* How many collectives this process has started after that one; negative if it has yet to reach it. */
    int32_t later = (int32_t)(*schedule_count(comm, form) - 1 - reply.sequence);
    bool is_over = form == FORM_BLOCKING && later > 0;
    const struct history_entry *own = entry_for(comm, header->tag, &reply);
    if (own && !coll_signatures_agree(&own->signature, &reply.signature))
        reply.remark = REMARK_DIFFERENT;
    else if (own && own->is_called_off)
        reply.remark = REMARK_CALLED_OFF;
    else if (!own && is_over)
        reply.remark = REMARK_LONG_OVER;
    else
        return own ? is_over : later >= 0;
    say(comm, header->source, header->tag, reply, own);
    return true;
}

static void drop(struct question *question)
{
    list_remove(&questions, &question->link);
    free(question);
}

void mismatch_answer(void)
{
    for (struct link *link = questions.first, *next; link; link = next) {
        struct question *question = CONTAINER_OF(link, struct question, link);
        next = link->next;
        if (answer(question))
            drop(question);
    }
}

void mismatch_finish(void)
{
    while (questions.first)
        drop(CONTAINER_OF(questions.first, struct question, link));
}

/* Going through the older questions keeps them from piling up in a process that never waits long. Without
 * memory there is no answer, and the wait ends in a report of deadlock instead. */
static void take_question(const struct header *header, const struct statement *statement)
{
    struct question *question = malloc(sizeof *question);
    if (!question)
        return;
    *question = (struct question){.header = *header, .statement = *statement};
    list_append(&questions, &question->link);
    mismatch_answer();
}

static int explain(const struct comm *comm, const struct history_entry *own, int rank,
                   const struct statement *reply)
{
    if (reply->remark == REMARK_DIFFERENT)
        return signature_explain(comm, own->function, &own->signature, rank, reply->function,
                                 &reply->signature);
    char call[SIGNATURE_TEXT_LIMIT];
    coll_signature_describe(own->function, &own->signature, call);
    return fail(MPI_ERR_NOT_SAME, "mismatched collectives on %s: rank %d called %s, but rank %d %s",
                comm_name(comm), comm->rank, call, rank,
                reply->remark == REMARK_CALLED_OFF ? "has given that up, since another rank disagrees"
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
static void take_reply(const struct header *header, const struct statement *reply)
{
    const struct comm *comm = comm_find(header->slot, header->generation);
    struct history_entry *own = comm ? entry_for(comm, header->tag, reply) : NULL;
    if (!own || own->is_called_off || !still_waits_for(comm, own->tag, header->source))
        return;
    own->is_called_off = true;
    int error = explain(comm, own, header->source, reply);
    struct request *request;
    for (uint32_t index = 0; (request = object_next(OBJECT_REQUEST, &index));) {
        if (belongs_to(request, comm, own->tag)) {
            request->error = error;
            message_cancel(request);
        }
    }
}

static void take_packet(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    (void)peer;
    struct statement statement;
    if (length != sizeof statement)
        return;
    memcpy(&statement, body, sizeof statement);
    statement.function[sizeof statement.function - 1] = '\0';
    if (statement.remark == REMARK_QUESTION)
        take_question(header, &statement);
    else
        take_reply(header, &statement);
}

void mismatch_prepare(void)
{
    engine_callbacks.packet_handlers[PACKET_SIGNATURE] = take_packet;
}
