/* Copies to and from payloads that have a layout. */
#include "datatype/datatype.h"

enum { BOUNCE_BYTES = 4 * KIB };

int payload_gather(const struct payload *payload, int64_t position, void *to, int64_t bytes)
{
    if (unlikely(payload->kind))
        return gpu_payload_copy(&(struct payload){.address = to, .bytes = bytes}, 0, payload, position,
                                bytes);
    datatype_gather(payload->layout, payload->address, position, to, bytes);
    return MPI_SUCCESS;
}

int payload_scatter(const struct payload *payload, int64_t position, const void *from, int64_t bytes)
{
    if (unlikely(payload->kind))
        return gpu_payload_copy(payload, position, &(struct payload){.address = (char *)from, .bytes = bytes},
                                0, bytes);
    datatype_scatter(payload->layout, payload->address, position, from, bytes);
    return MPI_SUCCESS;
}

static NEVER_INLINE void copy_through_bounce(const struct payload *to, const struct payload *from,
                                             int64_t bytes)
{
    char bounce[BOUNCE_BYTES];
    for (int64_t position = 0; position < bytes; position += BOUNCE_BYTES) {
        int64_t length = minimum(bytes - position, BOUNCE_BYTES);
        payload_read(from, position, bounce, length);
        payload_write(to, position, bounce, length);
    }
}

int payload_copy(const struct payload *to, const struct payload *from)
{
    int64_t bytes = minimum(to->bytes, from->bytes);
    if (to->address == from->address && to->layout == from->layout)
        return MPI_SUCCESS;
    if (!to->layout)
        return payload_read(from, 0, to->address, bytes);
    if (!from->layout)
        return payload_write(to, 0, from->address, bytes);
    if (to->kind || from->kind)
        return gpu_payload_copy(to, 0, from, 0, bytes);
    copy_through_bounce(to, from, bytes);
    return MPI_SUCCESS;
}
