/* An origin whose card does not reach a rank, or not yet, still shares that rank's locks with those whose
 * cards do. It sends the operation as a packet, and the rank has its own card do it. */
#include <stdlib.h>

#include "rma/rdma_queue.h"

/* The body of RMA_PACKET_RELAY. */
struct relay {
    uint64_t number;
    uint64_t address;
    int64_t bytes;
    uint64_t operand;
    uint64_t expected;
    uint8_t kind;
    uint8_t atomic_kind;
    bool is_on_control_block;
    _Alignas(uint64_t) char data[]; /* of a put */
};

/* The body of RMA_PACKET_RELAY_REPLY. */
struct relay_reply {
    uint64_t number;
    char data[]; /* what was fetched */
};

/* The data of an atomic that this process does for another. */
struct relayed_atomic {
    uint64_t old;
    uint64_t number;
    int origin;
};

static int send_with_data(struct win *win, int rank, enum rma_packet type, const void *start,
                          int64_t start_bytes, const void *data, int64_t data_bytes)
{
    char *body = malloc(start_bytes + data_bytes);
    if (!body)
        error_fatal("out of memory for operations on rank %d of a window", rank);
    memcpy(body, start, start_bytes);
    memcpy(body + start_bytes, data, data_bytes);
    int error = window_send_packet(win, rank, type, body, start_bytes + data_bytes);
    free(body);
    window_check_reply(win, rank, error);
    return error;
}

int rdma_send_relay(const struct rdma_operation *operation)
{
    const struct remote_operation *remote = &operation->remote;
    struct relay relay;
    memset(&relay, 0, sizeof relay);
    relay.number = operation->number;
    relay.address = remote->remote;
    relay.bytes = remote->bytes;
    relay.operand = operation->atomic.operand;
    relay.expected = operation->atomic.expected;
    relay.kind = operation->kind;
    relay.atomic_kind = operation->atomic.kind;
    relay.is_on_control_block = operation->is_on_control_block;
    return send_with_data(operation->queue->win, operation->queue->rank, RMA_PACKET_RELAY, &relay,
                          sizeof relay, remote->local, relay.kind == RDMA_PUT ? remote->bytes : 0);
}

void rdma_handle_relay_reply(struct win *win, int rank, const void *body, int64_t length)
{
    const struct relay_reply *reply = body;
    const struct rdma_queue *queue = win->targets[rank].rdma_queue;
    int64_t bytes = length - (int64_t)sizeof *reply;
    for (struct link *link = queue && bytes >= 0 ? queue->operations.first : NULL; link; link = link->next) {
        struct rdma_operation *operation = (struct rdma_operation *)link;
        if (operation->number != reply->number || operation->state != RDMA_RELAYED)
            continue;
        memcpy(operation->remote.local, reply->data, minimum(bytes, operation->remote.bytes));
        /* A handler must not call the card, so a further attempt is relayed too. */
        operation->remote.key = NULL;
        rdma_succeed(operation);
        return;
    }
}

/* The target's side */

static void reply(struct win *win, int origin, uint64_t number, const void *data, int64_t bytes)
{
    send_with_data(win, origin, RMA_PACKET_RELAY_REPLY, &number, sizeof number, data, bytes);
}

static bool reply_with_old_value(struct rdma_operation *operation)
{
    const struct relayed_atomic *atomic = (const struct relayed_atomic *)operation->data;
    reply(operation->queue->win, atomic->origin, atomic->number, &atomic->old, sizeof atomic->old);
    return true;
}

static bool start_atomics(struct task *task)
{
    struct rdma_window *rdma = CONTAINER_OF(task, struct rdma_window, relay_task);
    for (struct link *link; (link = rdma->relays.first);) {
        list_remove(&rdma->relays, link);
        rdma_start((struct rdma_operation *)link);
    }
    task_stop(task);
    return true;
}

/* A handler must not call the card, so a task does. */
static void keep_atomic(struct win *win, int origin, const struct relay *relay)
{
    struct rdma_window *rdma = win->rdma;
    struct rdma_queue *own = window_self(win)->rdma_queue;
    struct rdma_operation *operation = rdma_operation_create(own, RDMA_ATOMIC, sizeof(struct relayed_atomic));
    *(struct relayed_atomic *)operation->data = (struct relayed_atomic){0, relay->number, origin};
    operation->remote.remote = relay->address;
    operation->remote.bytes = sizeof(uint64_t);
    operation->remote.key = relay->is_on_control_block ? own->control_key : own->directory.latest->key;
    operation->atomic = (struct remote_atomic){relay->atomic_kind, relay->operand, relay->expected};
    operation->conclude = reply_with_old_value;
    rdma->relay_task.step = start_atomics;
    if (!rdma->relays.first)
        task_start(&rdma->relay_task);
    list_append(&rdma->relays, &operation->link);
}

static bool lies_within(const struct relay *relay, const void *start, int64_t bytes)
{
    return relay->bytes >= 0 && relay->bytes <= bytes &&
           relay->address - (uintptr_t)start <= (uint64_t)(bytes - relay->bytes);
}

static bool is_valid(const struct win *win, const struct relay *relay, int64_t length)
{
    const struct target *self = window_self(win);
    if (length < (int64_t)sizeof *relay ||
        length - (int64_t)sizeof *relay != (relay->kind == RDMA_PUT ? relay->bytes : 0))
        return false;
    if (relay->kind == RDMA_ATOMIC &&
        (!win->rdma->own_keys->accepts_atomics || relay->bytes != sizeof(uint64_t)))
        return false;
    if (relay->is_on_control_block)
        return win->rdma->control && lies_within(relay, win->rdma->control, control_block_bytes(win));
    return relay->kind == RDMA_ATOMIC && self->rdma_queue->directory.latest &&
           lies_within(relay, self->memory, self->size);
}

void rdma_handle_relay(struct win *win, int origin, const void *body, int64_t length)
{
    const struct relay *relay = body;
    if (!is_valid(win, relay, length))
        return;
    if (relay->kind == RDMA_ATOMIC) {
        keep_atomic(win, origin, relay);
        return;
    }
    char *memory = (char *)(uintptr_t)relay->address;
    if (relay->kind == RDMA_PUT)
        memcpy(memory, relay->data, relay->bytes);
    reply(win, origin, relay->number, memory, relay->kind == RDMA_PUT ? 0 : relay->bytes);
}
