/* Copies between two payloads of which at least one is on a GPU. Each has ended when its call returns. */
#include "datatype/gpu_pack.h"

enum { LEAST_WORTH_ASKING = 64 * KIB, DEVICE_SEGMENT = 32 * MIB };

/* One end of a copy. */
struct end {
    const struct payload *payload;
    int64_t position;
};

static struct gpu *gpu_of(struct end end)
{
    return end.payload->kind ? end.payload->kind->gpu : NULL;
}

/* Whether the driver can copy the other end, which is on a GPU, straight to or from this one. */
static bool is_packed_form_for(struct end end, struct end other, int64_t bytes)
{
    if (!gpu_of(other) || !payload_is_one_run(end.payload))
        return false;
    if (gpu_of(end))
        return gpu_of(end) == gpu_of(other) || payload_is_one_run(other.payload);
    if (bytes < LEAST_WORTH_ASKING || !payload_is_one_run(other.payload))
        return false;
    char *start = payload_start(end.payload) + end.position;
    struct memory_info memory = memory_query(start);
    return memory.type == MEMORY_PINNED && (uintptr_t)start + bytes <= memory.start + memory.size;
}

static int copy_directly(struct end spread, struct end packed, int64_t bytes, bool is_gather)
{
    char *address = payload_start(packed.payload) + packed.position;
    return gpu_finish(gpu_of(spread),
                      gpu_start_copy(&(struct gpu_copy){spread.payload, spread.position, address, bytes,
                                                        .is_gather = is_gather}));
}

static int fill(struct gpu_buffer *buffer, struct end from, int64_t done, int64_t bytes)
{
    int error = gpu_buffer_await(buffer);
    if (error)
        return error;
    return gpu_of(from) ? gpu_start_gather(from.payload, from.position + done, buffer, bytes)
                        : payload_read(from.payload, from.position + done, buffer->address, bytes);
}

/* A buffer's event belongs to its own GPU, so a copy to another is waited for at once. */
static int empty(struct gpu_buffer *buffer, struct end to, int64_t done, int64_t bytes)
{
    if (gpu_of(to) == buffer->gpu)
        return gpu_start_scatter(to.payload, to.position + done, buffer, bytes);
    int error = gpu_buffer_await(buffer);
    if (error || !gpu_of(to))
        return error ? error : payload_write(to.payload, to.position + done, buffer->address, bytes);
    return gpu_finish(gpu_of(to),
                      gpu_start_copy(&(struct gpu_copy){to.payload, to.position + done, buffer->address,
                                                        bytes, .is_gather = false}));
}

/* One buffer is filled while the other is emptied. */
static int copy_through_buffers(struct end to, struct end from, int64_t bytes)
{
    struct gpu *gpu = gpu_of(from) ? gpu_of(from) : gpu_of(to);
    enum gpu_buffer_place place = gpu_of(from) == gpu_of(to) ? BUFFER_ON_DEVICE : BUFFER_PINNED;
    int64_t segment = minimum(bytes, place == BUFFER_PINNED ? GPU_STAGING_BYTES : DEVICE_SEGMENT);
    struct gpu_buffer *buffers[2] = {NULL, NULL};
    int error = gpu_buffer_take(gpu, place, segment, &buffers[0]);
    if (!error && bytes > segment)
        error = gpu_buffer_take(gpu, place, segment, &buffers[1]);
    if (!error)
        error = fill(buffers[0], from, 0, segment);
    for (int64_t done = 0, turn = 0; done < bytes && !error; done += segment, turn ^= 1) {
        int64_t next = done + segment;
        if (next < bytes)
            error = fill(buffers[!turn], from, next, minimum(segment, bytes - next));
        if (!error)
            error = empty(buffers[turn], to, done, minimum(segment, bytes - done));
    }
    if (error || gpu_of(to) == gpu)
        error = gpu_finish(gpu, error);
    gpu_buffer_give_back(buffers[0]);
    gpu_buffer_give_back(buffers[1]);
    return error;
}

/* A single pinned buffer needs no event, which would add to the latency of a short message. */
static int copy_short(struct end device, char *host, int64_t bytes, bool is_gather)
{
    struct gpu_buffer *buffer;
    int error = gpu_buffer_take(gpu_of(device), BUFFER_PINNED, bytes, &buffer);
    if (error)
        return error;
    if (!is_gather)
        copy_user_data(buffer->address, host, bytes);
    struct payload pinned = payload_of_bytes(buffer->address, bytes);
    error = copy_directly(device, (struct end){&pinned, 0}, bytes, is_gather);
    if (is_gather && !error)
        copy_user_data(host, buffer->address, bytes);
    gpu_buffer_give_back(buffer);
    return error;
}

static int copy(struct end to, struct end from, int64_t bytes)
{
    if (bytes <= 0)
        return MPI_SUCCESS;
    if (is_packed_form_for(to, from, bytes))
        return copy_directly(from, to, bytes, true);
    if (is_packed_form_for(from, to, bytes))
        return copy_directly(to, from, bytes, false);
    if (bytes <= GPU_STAGING_BYTES && !to.payload->layout)
        return copy_short(from, to.payload->address + to.position, bytes, true);
    if (bytes <= GPU_STAGING_BYTES && !from.payload->layout)
        return copy_short(to, from.payload->address + from.position, bytes, false);
    return copy_through_buffers(to, from, bytes);
}

int gpu_payload_copy(const struct payload *to, int64_t to_position, const struct payload *from,
                     int64_t from_position, int64_t bytes)
{
    return copy((struct end){to, to_position}, (struct end){from, from_position}, bytes);
}
