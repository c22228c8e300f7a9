#include "stream/staging.h"

#include <stdlib.h>

static struct list spare_copies;

/* A stream's kernels reach only its own GPU, and a copy from pageable memory would block the call. */
static int find_payload(struct staging *staging, struct gpu *gpu)
{
    struct payload *payload = &staging->payload;
    *payload = payload_of(&staging->buffer);
    if (!payload->kind || payload->kind == &gpu->kind)
        return MPI_SUCCESS;
    if (payload->kind->is_mixed)
        return fail(MPI_ERR_BUFFER,
                    "the datatype joins a GPU's memory with other memory, which one stream cannot copy; "
                    "use an operation for each part");
    if (memory_query(payload_start(payload)).type != MEMORY_MANAGED)
        return fail(MPI_ERR_BUFFER,
                    "the buffer is on GPU %d, in another CUDA context than the stream, which is on GPU %d",
                    payload->kind->gpu->device, gpu->device);
    payload->kind = &gpu->kind;
    return MPI_SUCCESS;
}

static struct pinned_copy *find_spare(const struct cuda_queue *queue, int64_t bytes)
{
    int64_t capacity = gpu_buffer_capacity_for(bytes);
    for (struct link *link = spare_copies.last; link; link = link->previous) {
        struct pinned_copy *copy = CONTAINER_OF(link, struct pinned_copy, link);
        if (copy->spare_on == queue->id && copy->buffer->gpu == queue->gpu &&
            copy->buffer->capacity == capacity)
            return copy;
    }
    return NULL;
}

static void withdraw(struct pinned_copy *copy)
{
    if (copy->spare_on)
        list_remove(&spare_copies, &copy->link);
    copy->spare_on = 0;
}

static int take_copy(const struct cuda_queue *queue, int64_t bytes, struct pinned_copy **result)
{
    struct pinned_copy *copy = find_spare(queue, bytes);
    if (!copy && !(copy = calloc(1, sizeof *copy)))
        return fail_no_memory("a staging buffer");
    int error = copy->buffer
                    ? MPI_SUCCESS
                    : gpu_buffer_take_for(queue->handle, queue->gpu, BUFFER_PINNED, bytes, &copy->buffer);
    if (error) {
        free(copy);
        return error;
    }
    withdraw(copy);
    copy->users++;
    *result = copy;
    return MPI_SUCCESS;
}

static void release_copy(struct pinned_copy *copy)
{
    if (!copy || --copy->users > 0)
        return;
    withdraw(copy);
    gpu_buffer_give_back(copy->buffer);
    free(copy);
}

int staging_open(struct staging *staging, const struct buffer *buffer, const struct cuda_queue *queue)
{
    staging->buffer = *buffer;
    datatype_retain(buffer->datatype);
    int error = find_payload(staging, queue->gpu);
    if (error || !staging->payload.kind)
        return error;
    error = take_copy(queue, staging->payload.bytes, &staging->pinned);
    return error ? error : gpu_upload_prepare(&staging->upload, &staging->payload, queue->handle);
}

void staging_pass_on(const struct staging *staging, const struct cuda_queue *queue)
{
    if (!staging->pinned)
        return;
    staging->pinned->spare_on = queue->id;
    list_append(&spare_copies, &staging->pinned->link);
}

void staging_give_back(struct gpu_buffer *buffer)
{
    gpu_streams_held++;
    gpu_buffer_give_back(buffer);
    gpu_streams_held--;
}

/* The datatype may have buffers too. */
void staging_close(struct staging *staging)
{
    if (!staging->buffer.datatype)
        return;
    gpu_streams_held++;
    release_copy(staging->pinned);
    gpu_upload_finish(&staging->upload, staging->buffer.datatype);
    datatype_release(staging->buffer.datatype);
    gpu_streams_held--;
    staging_free_vector(staging);
}

void staging_trim(const struct cuda_queue *queue)
{
    if (gpu_streams_held > 0 || !gpu_buffers_need_trimming(queue->gpu) || !gpu_push(queue->gpu))
        return;
    bool is_idle = cuda.cuStreamQuery(queue->handle) == CUDA_OK;
    gpu_pop();
    if (is_idle)
        gpu_buffers_trim(queue->gpu);
}

struct payload staging_host_payload(const struct staging *staging)
{
    return staging->pinned ? payload_of_bytes(staging->pinned->buffer->address, staging->payload.bytes)
                           : staging->payload;
}

static char *vector_origin(const struct staging *staging)
{
    return address_add(staging->vector,
                       datatype_array_span(staging->buffer.datatype, staging->buffer.count).origin);
}

int staging_make_vector(struct staging *staging, char **vector)
{
    const struct buffer *buffer = &staging->buffer;
    if (!staging->pinned) {
        *vector = buffer->address;
    } else if (buffer->datatype->is_contiguous) {
        *vector = address_add(staging->pinned->buffer->address, -buffer->datatype->true_lower_bound);
    } else {
        staging->vector = malloc(datatype_array_span(buffer->datatype, buffer->count).bytes);
        if (!staging->vector)
            return fail_no_memory("the host's copy of a reduction's operands");
        *vector = vector_origin(staging);
    }
    return MPI_SUCCESS;
}

void staging_fill_vector(const struct staging *staging)
{
    if (staging->vector)
        datatype_scatter(staging->buffer.datatype, vector_origin(staging), 0,
                         staging->pinned->buffer->address, staging->payload.bytes);
}

void staging_empty_vector(const struct staging *staging)
{
    if (staging->vector)
        datatype_gather(staging->buffer.datatype, vector_origin(staging), 0, staging->pinned->buffer->address,
                        staging->payload.bytes);
}

void staging_free_vector(struct staging *staging)
{
    free(staging->vector);
    staging->vector = NULL;
}

int staging_enqueue_layouts(struct staging *staging, const struct cuda_queue *queue)
{
    return gpu_upload_start(&staging->upload, queue->handle);
}

static int enqueue_copy(const struct staging *staging, const struct cuda_queue *queue, const int64_t *limit)
{
    if (!staging->pinned)
        return MPI_SUCCESS;
    return gpu_start_copy(&(struct gpu_copy){.payload = &staging->payload,
                                             .packed = staging->pinned->buffer->address,
                                             .bytes = staging->payload.bytes,
                                             .is_gather = !limit,
                                             .stream = queue->handle,
                                             .layouts = staging->upload.on_device,
                                             .limit = limit});
}

int staging_enqueue_copy_to_host(const struct staging *staging, const struct cuda_queue *queue)
{
    return enqueue_copy(staging, queue, NULL);
}

int staging_enqueue_copy_to_device(const struct staging *staging, const struct cuda_queue *queue,
                                   const int64_t *bytes)
{
    return enqueue_copy(staging, queue, bytes);
}
