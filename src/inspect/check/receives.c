#include "inspect/check/receives.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "boot/boot.h"
#include "engine/unexpected.h"
#include "inspect/allocation.h"
#include "inspect/awaited_rank.h"
#include "inspect/check/check.h"
#include "inspect/check/findings.h"
#include "inspect/check/leaks.h"
#include "inspect/check/type_matching.h"

struct send_metadata {
    struct peer *peer;
    struct held_send held_send;
    int dest;
    const char *site; /* these two point into `body` */
    struct reader types;
    /* Set when the message is queued as unexpected, since it may outlast its communicator. */
    char envelope[ENVELOPE_TEXT_LIMIT];
    uint8_t body[];
};

static struct pointer_table metadata_by_rank; /* for messages that have yet to arrive */
static struct pointer_table metadata_by_message;
static struct pointer_table sites_by_receive;

int metadata_send(struct peer *peer, int dest, const struct call_site *site, struct held_send held_send,
                  const struct datatype *datatype, int64_t bytes)
{
    struct writer body = {0};
    put_raw(&body, &held_send, sizeof held_send);
    put_number(&body, dest);
    put_text(&body, site->name);
    type_matching_encode(&body, datatype, bytes);
    struct header header = {.check = {PACKET_CHECK, CHECK_METADATA}};
    int error = body.failed ? fail_no_memory("a check")
                            : packet_send(peer, &header, body.bytes, (int64_t)body.length);
    free(body.bytes);
    return error;
}

static struct send_metadata *exchange(struct pointer_table *table, size_t index,
                                      struct send_metadata *metadata)
{
    void **item = pointer_table_at(table, index);
    struct send_metadata *old = *item;
    *item = metadata;
    return old;
}

/* Metadata that is still there for this peer belongs to a send that was cancelled before it left. */
void metadata_receive(struct peer *peer, struct reader body)
{
    struct send_metadata *metadata = require_memory(malloc(sizeof *metadata + body.left));
    metadata->peer = peer;
    metadata->types = reader_of(memcpy(metadata->body, body.next, body.left), body.left);
    get_raw(&metadata->types, &metadata->held_send, sizeof metadata->held_send);
    metadata->dest = get_number(&metadata->types, 0, INT32_MAX);
    metadata->site = get_text(&metadata->types);
    free(exchange(&metadata_by_rank, peer->process.rank, metadata));
}

static struct send_metadata *take_metadata(int rank)
{
    return rank == NOBODY ? NULL : exchange(&metadata_by_rank, rank, NULL);
}

static void report_unreceived(struct send_metadata *metadata)
{
    if (metadata)
        finding_add(SEVERITY_WARNING, metadata->envelope, "a message from %s was never received",
                    metadata->site);
    free(metadata);
}

/* The communicator may still be under construction, with no ranks. Metadata that is still at this index
 * belongs to a message that was dropped with its communicator. */
static void keep(const struct peer *peer, const struct header *header, const struct message *message)
{
    const struct comm *comm = comm_find(header->slot, header->generation);
    bool has_metadata = header->lane == LANE_USER && peer->process.job == boot.job;
    struct send_metadata *metadata = has_metadata ? take_metadata(peer->process.rank) : NULL;
    if (metadata)
        envelope_describe(metadata->envelope, message->bytes, header->source, metadata->dest, header->tag,
                          comm);
    report_unreceived(exchange(&metadata_by_message, object_index(message), metadata));
}

static void discard(const struct message *message)
{
    free(exchange(&metadata_by_message, object_index(message), NULL));
}

static bool is_user_receive(const struct request *receive)
{
    return request_lane(receive) == LANE_USER;
}

static void replace_payload(struct request *receive, struct payload payload)
{
    if (payload.layout)
        datatype_retain(payload.layout);
    if (receive->payload.layout)
        datatype_release(receive->payload.layout);
    receive->payload = payload;
}

/* The layout also keeps the receive off the fast path. */
static void prepare(struct request *receive)
{
    leaks_forget(receive);
    if (!is_user_receive(receive))
        return;
    *pointer_table_at(&sites_by_receive, object_index(receive)) = call_site_current();
    struct payload typed = receive->payload;
    payload_keep_type(&typed);
    if (!typed.layout)
        typed.layout = datatype_predefined(DATATYPE_BYTE);
    replace_payload(receive, typed);
}

static void compare_types(const struct send_metadata *metadata, const struct request *receive)
{
    const struct payload *payload = &receive->payload;
    struct type_mismatch found = type_matching_compare(metadata->types, payload->layout, payload->bytes);
    if (!found.sent)
        return;
    const struct call_site *site = *pointer_table_at(&sites_by_receive, object_index(receive));
    char envelope[ENVELOPE_TEXT_LIMIT];
    char example[ENVELOPE_TEXT_LIMIT + 64];
    envelope_describe(envelope, payload->bytes, receive->entry.source, receive->comm->rank,
                      receive->entry.tag, receive->comm);
    snprintf(example, sizeof example, "byte %" PRId64 " of %s", found.position, envelope);
    finding_add(SEVERITY_ERROR, example, "%s receives %s where %s sent %s", site->name,
                datatype_name(found.received), metadata->site, datatype_name(found.sent));
}

static void acknowledge_match(const struct send_metadata *metadata)
{
    struct header header = {
        .check = {PACKET_CHECK, CHECK_MATCHED, metadata->held_send.index, metadata->held_send.serial}};
    if (metadata->held_send.serial)
        packet_reply(metadata->peer, &header, NULL, 0);
}

static void match(struct request *receive, const struct message *message)
{
    if (!is_user_receive(receive))
        return;
    struct send_metadata *metadata = message
                                         ? exchange(&metadata_by_message, object_index(message), NULL)
                                         : take_metadata(job_rank_of(receive->comm, receive->entry.source));
    if (metadata) {
        compare_types(metadata, receive);
        acknowledge_match(metadata);
    }
    free(metadata);
    replace_payload(receive, payload_without_type(&receive->payload));
}

const struct match_observer receives_observer = {prepare, keep, match, discard};

void receives_report_unreceived(void)
{
    for (size_t index = 0; index < metadata_by_message.capacity; index++)
        report_unreceived(exchange(&metadata_by_message, index, NULL));
}
