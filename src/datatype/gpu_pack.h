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
    bool is_gather; /* towards the packed form */

    /* The rest is NULL on Dunlin's own stream. With one of the program's, the library's lock is given up, and
     * the kind is not mixed. */
    cuda_stream stream;
    const struct gpu_buffer *layouts; /* those of a gpu_upload, if the GPU had none */
    const int64_t *limit; /* pinned; the stream reads it when it copies, and copies only that many bytes */
};

int gpu_start_copy(const struct gpu_copy *copy);

/* The same on Dunlin's stream, with the start of a buffer as the packed form. The buffer is then busy. */
int gpu_start_gather(const struct payload *payload, int64_t position, struct gpu_buffer *to, int64_t bytes);
int gpu_start_scatter(const struct payload *payload, int64_t position, struct gpu_buffer *from,
                      int64_t bytes);

/* A datatype's layouts on their way to a GPU. Both buffers are NULL if it needs none, or has them. */
struct gpu_upload {
    struct gpu_buffer *pinned;
    struct gpu_buffer *on_device;
    int64_t bytes;
    bool is_started;
};

/* A copy on Dunlin's own stream takes these steps itself, and waits for the second. For one of the program's,
 * the caller takes them, the last also after an error, but only once the stream has no more use for the
 * buffers. */
int gpu_upload_prepare(struct gpu_upload *upload, const struct payload *payload, cuda_stream stream);
int gpu_upload_start(struct gpu_upload *upload, cuda_stream stream);
void gpu_upload_finish(const struct gpu_upload *upload, struct datatype *datatype);

/* Frees the copies of a datatype's layouts that GPUs hold. */
void gpu_forget_layouts(struct datatype *datatype);
