/* The receiver's side of gpu_message.h. */
#include "datatype/gpu_pack.h"
#include "engine/gpu_message.h"
#include "memory/gpu_ipc.h"

static void keep_error(struct request *receive, int error)
{
    if (error)
        receive->error = error;
}

/* A receive into host memory borrows the context that its thread has, and makes none. It does not while one
 * of the program's streams waits for a message: the copy might queue behind that wait, and keep it from
 * ending. */
bool gpu_receive_by_ipc(const struct peer *peer, struct request *receive, const struct request_to_send *offer)
{
    const struct payload *target = &receive->payload;
    struct gpu *gpu = target->kind ? target->kind->gpu : gpu_streams_held == 0 ? gpu_current() : NULL;
    struct ipc_key key;
    if (!gpu || offer->key_length != sizeof key)
        return false;
    memcpy(&key, offer->key, sizeof key);
    char *allocation = ipc_map(gpu, peer->process.rank, &key);
    struct payload source = payload_of_kind(address_add(allocation, (int64_t)(offer->address - key.start)),
                                            target->bytes, &gpu->kind);
    bool is_copied = allocation && payload_copy(target, &source) == MPI_SUCCESS;
    ipc_trim(gpu);
    return is_copied;
}

void gpu_receive_begin(struct reception *reception, struct request *receive, int64_t offset, int64_t bytes)
{
    keep_error(receive,
               gpu_buffer_take(receive->payload.kind->gpu, BUFFER_PINNED, bytes, &reception->staging));
    reception->staged_for = receive;
    reception->layout_offset = offset;
    reception->target =
        reception->staging ? payload_of_bytes(reception->staging->address, bytes) : payload_of_bytes(NULL, 0);
}

void gpu_receive_end(struct reception *reception, bool is_last)
{
    struct request *receive = reception->staged_for;
    int error = MPI_SUCCESS;
    if (reception->staging)
        error = gpu_start_scatter(&receive->payload, reception->layout_offset, reception->staging,
                                  reception->target.bytes);
    keep_error(receive, is_last ? gpu_finish(receive->payload.kind->gpu, error) : error);
    gpu_receive_abort(reception);
}

void gpu_receive_abort(struct reception *reception)
{
    gpu_buffer_give_back(reception->staging);
    reception->staging = NULL;
    reception->staged_for = NULL;
}
