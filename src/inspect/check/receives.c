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

struct send_label {
    struct peer *peer;
    struct receipt receipt;
    int dest;
    const char *site; /* these two point into `body` */
    struct reader types;
    /* Set once it waits with its message, which may outlast the communicator. */
    char envelope[ENVELOPE_TEXT_LIMIT];
    uint8_t body[];
};

static struct checked_memory labels_by_rank; /* those whose message is still to come */
static struct checked_memory labels_by_message;
static struct checked_memory sites_by_receive;

int labels_send(struct peer *peer, int dest, const struct site *site, struct receipt receipt,
                const struct datatype *datatype, int64_t bytes)
{
    struct writer body = {0};
    put_raw(&body, &receipt, sizeof receipt);
    put_number(&body, dest);
    put_text(&body, site->name);
    typing_put(&body, datatype, bytes);
    struct header header = {.check = {PACKET_CHECK, CHECK_LABEL}};
    int error = body.failed ? fail_no_memory("a check")
                            : packet_send(peer, &header, body.bytes, (int64_t)body.length);
    free(body.bytes);
    return error;
}

static struct send_label *exchange(struct checked_memory *checked_memory, size_t index,
                                   struct send_label *label)
{
    void **item = checked_memory_at(checked_memory, index);
    struct send_label *old = *item;
    *item = label;
    return old;
}

/* It replaces the label of a send that was cancelled before it left. */
void labels_receive(struct peer *peer, struct reader body)
{
    struct send_label *label = require_memory(malloc(sizeof *label + body.left));
    label->peer = peer;
    label->types = reader_of(memcpy(label->body, body.next, body.left), body.left);
    get_raw(&label->types, &label->receipt, sizeof label->receipt);
    label->dest = get_number(&label->types, 0, INT32_MAX);
    label->site = get_text(&label->types);
    free(exchange(&labels_by_rank, peer->process.rank, label));
}

static struct send_label *take_label(int rank)
{
    return rank == NOBODY ? NULL : exchange(&labels_by_rank, rank, NULL);
}

static void report_unreceived(struct send_label *label)
{
    if (label)
        finding_add(SEVERITY_WARNING, label->envelope, "a message from %s was never received", label->site);
    free(label);
}

/* The communicator may still be a draft, with no ranks. A label that is still there went with a message that
 * was dropped with its communicator. */
static void keep(const struct peer *peer, const struct header *header, const struct message *message)
{
    const struct comm *comm = comm_find(header->slot, header->generation);
    bool is_labelled = header->lane == LANE_USER && peer->process.job == boot.job;
    struct send_label *label = is_labelled ? take_label(peer->process.rank) : NULL;
    if (label)
        envelope_describe(label->envelope, message->bytes, header->source, label->dest, header->tag, comm);
    report_unreceived(exchange(&labels_by_message, object_index(message), label));
}

static void discard(const struct message *message)
{
    free(exchange(&labels_by_message, object_index(message), NULL));
}

static bool is_programs(const struct request *receive)
{
    return request_lane(receive) == LANE_USER;
}

/* The layout also keeps the receive off the fast path. */
static void prepare(struct request *receive)
{
    leaks_forget(receive);
    if (!is_programs(receive))
        return;
    *checked_memory_at(&sites_by_receive, object_index(receive)) = site_of_call();
    if (receive->payload.layout)
        return;
    payload_keep_type(&receive->payload);
    if (!receive->payload.layout)
        receive->payload.layout = datatype_predefined(DATATYPE_BYTE);
    datatype_retain(receive->payload.layout);
}

static void compare_types(const struct send_label *label, const struct request *receive)
{
    const struct payload *payload = &receive->payload;
    struct disagreement found = typing_compare(label->types, payload->layout, payload->bytes);
    if (!found.sent)
        return;
    const struct site *site = *checked_memory_at(&sites_by_receive, object_index(receive));
    char envelope[ENVELOPE_TEXT_LIMIT];
    char example[ENVELOPE_TEXT_LIMIT + 64];
    envelope_describe(envelope, payload->bytes, receive->entry.source, receive->comm->rank,
                      receive->entry.tag, receive->comm);
    snprintf(example, sizeof example, "byte %" PRId64 " of %s", found.position, envelope);
    finding_add(SEVERITY_ERROR, example, "%s receives %s where %s sent %s", site->name,
                datatype_name(found.received), label->site, datatype_name(found.sent));
}

static void send_receipt(const struct send_label *label)
{
    struct header header = {
        .check = {PACKET_CHECK, CHECK_TAKEN, label->receipt.index, label->receipt.serial}};
    if (label->receipt.serial)
        packet_reply(label->peer, &header, NULL, 0);
}

static void match(struct request *receive, const struct message *message)
{
    if (!is_programs(receive))
        return;
    struct send_label *label = message ? exchange(&labels_by_message, object_index(message), NULL)
                                       : take_label(job_rank_of(receive->comm, receive->entry.source));
    if (label) {
        compare_types(label, receive);
        send_receipt(label);
    }
    free(label);
    struct datatype *datatype = receive->payload.layout;
    receive->payload = payload_without_type(&receive->payload);
    if (!receive->payload.layout)
        datatype_release(datatype);
}

const struct match_observer labels_observer = {prepare, keep, match, discard};

void labels_report_unreceived(void)
{
    for (size_t index = 0; index < labels_by_message.capacity; index++)
        report_unreceived(exchange(&labels_by_message, index, NULL));
}
