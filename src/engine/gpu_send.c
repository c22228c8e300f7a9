/* The sender's side of gpu_message.h. */
#include <stdlib.h>

#include "boot/boot.h"
#include "datatype/gpu_pack.h"
#include "engine/gpu_message.h"
#include "memory/gpu_ipc.h"
#include "node/node.h"

/* Sends hold no more device memory than this for their copies. */
enum { MOST_STAGED_ON_DEVICE = 512 * MIB };

/* A part of a streamed message, on its way to the host. */
struct part {
    struct gpu_buffer *buffer;
    int64_t start;
    int64_t end;
};

struct gpu_send {
    struct gpu_buffer *copy; /* that is offered in place of the program's buffer */
    struct part parts[2];    /* the one being sent, and the next */
    uint64_t offer[(sizeof(struct request_to_send) + sizeof(struct ipc_key)) / sizeof(uint64_t)];
};

static int copy_to_host(struct request *send)
{
    char *copy = malloc(send->payload.bytes + 1);
    int error = copy ? payload_read(&send->payload, 0, copy, send->payload.bytes)
                     : fail_no_memory("a copy of the message");
    datatype_release(send->payload.layout);
    send->payload = payload_of_bytes(copy, send->payload.bytes);
    send->flags |= REQUEST_OWNS_PAYLOAD;
    return error;
}

static bool offer_memory(struct request *send, const char *address, const struct memory_info *memory)
{
    struct request_to_send *offer = (struct request_to_send *)send->gpu_send->offer;
    struct ipc_key key;
    if ((uintptr_t)address + send->payload.bytes > memory->start + memory->size || !ipc_export(memory, &key))
        return false;
    *offer = (struct request_to_send){.bytes = send->payload.bytes,
                                      .address = (uintptr_t)address,
                                      .token = object_index(send),
                                      .key_length = sizeof key,
                                      .is_ipc = true};
    memcpy(offer->key, &key, sizeof key);
    return true;
}

/* A device with no room for the copy leaves the message to be streamed. */
static int offer_copy(struct request *send)
{
    struct gpu *gpu = send->payload.kind->gpu;
    struct gpu_buffer **copy = &send->gpu_send->copy;
    if (gpu_buffer_take(gpu, BUFFER_ON_DEVICE, send->payload.bytes, copy) != MPI_SUCCESS)
        return MPI_SUCCESS;
    struct payload packed = payload_of_kind((*copy)->address, send->payload.bytes, &gpu->kind);
    struct memory_info memory = memory_query(packed.address);
    int error = payload_copy(&packed, &send->payload);
    if (!error)
        offer_memory(send, packed.address, &memory);
    return error;
}

/* The receiver would not keep a huge allocation mapped, and mapping it for each message costs more than a
 * copy on the device. */
static int offer_by_ipc(struct request *send)
{
    const struct payload *payload = &send->payload;
    bool may_copy = gpu_buffer_bytes_taken[BUFFER_ON_DEVICE] + payload->bytes <= MOST_STAGED_ON_DEVICE;
    if (payload_is_one_run(payload)) {
        struct memory_info memory = memory_query(payload_start(payload));
        bool is_worth_mapping = memory.size <= IPC_CACHE_BYTES / 2 || payload->bytes > MOST_STAGED_ON_DEVICE;
        if (is_worth_mapping && offer_memory(send, payload_start(payload), &memory))
            return MPI_SUCCESS;
    }
    return may_copy ? offer_copy(send) : MPI_SUCCESS;
}

int gpu_send_prepare(const struct peer *peer, struct request *send)
{
    if (send->payload.bytes <= peer->transport->eager_limit)
        return copy_to_host(send);
    send->gpu_send = calloc(1, sizeof *send->gpu_send);
    if (!send->gpu_send)
        return fail_no_memory("a send from a GPU");
    return node_is_local(peer->process) && peer->process.rank != boot.rank ? offer_by_ipc(send) : MPI_SUCCESS;
}

struct request_to_send *gpu_send_offer(const struct request *send)
{
    struct request_to_send *offer = (struct request_to_send *)send->gpu_send->offer;
    return offer->is_ipc ? offer : NULL;
}

static int start_part(const struct request *send, struct part *part, int64_t start)
{
    const struct payload *payload = &send->payload;
    int error = MPI_SUCCESS;
    part->start = start;
    part->end = minimum(start + GPU_STAGING_BYTES, payload->bytes);
    if (part->start == part->end)
        return MPI_SUCCESS;
    if (!part->buffer)
        error = gpu_buffer_take(payload->kind->gpu, BUFFER_PINNED, part->end - start, &part->buffer);
    return error ? error : gpu_start_gather(payload, start, part->buffer, part->end - start);
}

int gpu_send_segment(struct request *send, int64_t offset, struct payload *segment)
{
    struct part *parts = send->gpu_send->parts;
    int error = MPI_SUCCESS;
    if (offset == 0) {
        gpu_send_release(send);
        error = start_part(send, &parts[1], 0);
    }
    if (!error && offset == parts[1].start) {
        struct part sent = parts[0];
        parts[0] = parts[1];
        parts[1] = sent;
        error = start_part(send, &parts[1], parts[0].end);
    }
    if (!error)
        error = gpu_buffer_await(parts[0].buffer);
    if (!error)
        *segment = payload_of_bytes(parts[0].buffer->address + (offset - parts[0].start),
                                    minimum(segment->bytes, parts[0].end - offset));
    return error;
}

/* A copy to the host may still be reading the program's buffer, if the send has failed. */
static void release_buffer(struct gpu_buffer **buffer)
{
    if (*buffer && (*buffer)->is_busy)
        gpu_finish((*buffer)->gpu, MPI_ERR_OTHER);
    gpu_buffer_give_back(*buffer);
    *buffer = NULL;
}

void gpu_send_release(struct request *send)
{
    struct gpu_send *state = send->gpu_send;
    if (!state)
        return;
    release_buffer(&state->copy);
    release_buffer(&state->parts[0].buffer);
    release_buffer(&state->parts[1].buffer);
}

void gpu_send_free(struct request *send)
{
    gpu_send_release(send);
    free(send->gpu_send);
}
