/* Reads or writes a payload in order, in short pieces. A copy to or from a GPU takes microseconds however
 * short it is, so the pieces of such a payload are served from, or collected in, a long part on the host. */
#pragma once

#include <stdlib.h>

#include "datatype/datatype.h"

/* For one payload and one direction. It starts as all zeros, and needs the library's lock for a GPU. */
struct staging {
    char *memory;
    int64_t start; /* the bytes of the packed form that it holds */
    int64_t end;
};

int staged_read_gpu(struct staging *staging, const struct payload *payload, int64_t position, void *to,
                    int64_t bytes);
int staged_write_gpu(struct staging *staging, const struct payload *payload, int64_t position,
                     const void *from, int64_t bytes);

/* As payload_read. */
static inline int staged_read(struct staging *staging, const struct payload *payload, int64_t position,
                              void *to, int64_t bytes)
{
    return unlikely(payload->kind) ? staged_read_gpu(staging, payload, position, to, bytes)
                                   : payload_read(payload, position, to, bytes);
}

/* As payload_write, but the data is in place only after a write of the payload's last byte, or a flush. */
static inline int staged_write(struct staging *staging, const struct payload *payload, int64_t position,
                               const void *from, int64_t bytes)
{
    return unlikely(payload->kind) ? staged_write_gpu(staging, payload, position, from, bytes)
                                   : payload_write(payload, position, from, bytes);
}

int staged_flush(struct staging *staging, const struct payload *payload);

/* Drops what was not flushed. */
static inline void staging_clear(struct staging *staging)
{
    if (unlikely(staging->memory)) {
        free(staging->memory);
        *staging = (struct staging){0};
    }
}
