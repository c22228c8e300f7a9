/* Starts copies between a payload on a GPU and its packed form: one call of the driver for each, whatever the
 * datatype. Only a payload of mixed kind takes one for each run. */
#pragma once

#include "datatype/datatype.h"
#include "memory/gpu_buffer.h"

/* `bytes` bytes of the packed form, from `position` on. */
struct gpu_copy {
    const struct payload *payload;
    int64_t position;
    char *packed; /* on the payload's GPU, or pinned */
    int64_t bytes;
    bool is_gather;     /* towards the packed form */
    cuda_stream stream; /* NULL for Dunlin's own */
};

int gpu_start_copy(const struct gpu_copy *copy);

/* The same on Dunlin's stream, with the start of a buffer as the packed form. The buffer is then busy. */
int gpu_start_gather(const struct payload *payload, int64_t position, struct gpu_buffer *to, int64_t bytes);
int gpu_start_scatter(const struct payload *payload, int64_t position, struct gpu_buffer *from,
                      int64_t bytes);

/* Frees the copies of a datatype's layouts that GPUs hold. */
void gpu_forget_layouts(struct datatype *datatype);
