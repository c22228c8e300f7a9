#include "datatype/staged_copy.h"

#include "memory/gpu_buffer.h"

enum { PART_BYTES = GPU_STAGING_BYTES };

static bool needs_no_staging(const struct payload *payload, int64_t position, int64_t bytes)
{
    return bytes > PART_BYTES / 2 || position + bytes == payload->bytes;
}

static int begin_part(struct staging *staging, const struct payload *payload, int64_t position)
{
    if (!staging->memory)
        staging->memory = malloc(minimum(payload->bytes, PART_BYTES));
    staging->start = staging->end = position;
    return staging->memory ? MPI_SUCCESS : fail_no_memory("the host's copy of a GPU's buffer");
}

int staged_read_gpu(struct staging *staging, const struct payload *payload, int64_t position, void *to,
                    int64_t bytes)
{
    if (bytes == 0)
        return MPI_SUCCESS;
    if (position < staging->start || position + bytes > staging->end) {
        if (needs_no_staging(payload, position, bytes))
            return payload_read(payload, position, to, bytes);
        int64_t length = minimum(payload->bytes - position, PART_BYTES);
        int error = begin_part(staging, payload, position);
        if (!error)
            error = payload_read(payload, position, staging->memory, length);
        if (error)
            return error;
        staging->end += length;
    }
    memcpy(to, staging->memory + (position - staging->start), bytes);
    return MPI_SUCCESS;
}

int staged_write_gpu(struct staging *staging, const struct payload *payload, int64_t position,
                     const void *from, int64_t bytes)
{
    if (bytes == 0)
        return MPI_SUCCESS;
    if (staging->start == staging->end || position != staging->end ||
        position + bytes > staging->start + PART_BYTES) {
        int error = staged_flush(staging, payload);
        if (!error && needs_no_staging(payload, position, bytes))
            return payload_write(payload, position, from, bytes);
        if (!error)
            error = begin_part(staging, payload, position);
        if (error)
            return error;
    }
    memcpy(staging->memory + (position - staging->start), from, bytes);
    staging->end += bytes;
    return staging->end == payload->bytes ? staged_flush(staging, payload) : MPI_SUCCESS;
}

int staged_flush(struct staging *staging, const struct payload *payload)
{
    int64_t start = staging->start;
    staging->start = staging->end;
    return start == staging->end ? MPI_SUCCESS
                                 : payload_write(payload, start, staging->memory, staging->end - start);
}
