/* A buffer of an enqueued operation. If it is on the GPU, the operation works on a pinned copy in packed
 * form, which the program's own stream fills or empties. The host's memory is used where it is. */
#pragma once

#include "datatype/gpu_pack.h"
#include "stream/stream.h"

/* All zeros stands for no buffer. */
struct staging {
    struct buffer buffer; /* the program's; its datatype is retained */
    struct payload payload;
    struct gpu_buffer *pinned;
    struct gpu_upload upload;
    char *vector; /* from malloc; the copy with the datatype's holes, if a reduction needs that */
};

/* Takes all the memory that it needs, and puts nothing on the stream. Gives up the lock. */
int staging_open(struct staging *staging, const struct buffer *buffer, const struct cuda_queue *queue);

/* Also after an error. The stream must be past all that was put on it for this buffer. */
void staging_close(struct staging *staging);

/* Gives a buffer back without freeing any, since that would wait for the GPU's streams. */
void staging_give_back(struct gpu_buffer *buffer);

/* What the host sends or receives into. */
struct payload staging_host_payload(const struct staging *staging);

/* What the host reduces, and the copies between that and the pinned buffer. */
int staging_make_vector(struct staging *staging, char **vector);
void staging_fill_vector(const struct staging *staging);
void staging_empty_vector(const struct staging *staging);

/* These put work on the stream, and give up the lock. The first precedes either of the others. The last
 * copies as many bytes as the pinned `*bytes` says when the stream gets there. */
int staging_enqueue_layouts(struct staging *staging, const struct cuda_queue *queue);
int staging_enqueue_copy_to_host(const struct staging *staging, const struct cuda_queue *queue);
int staging_enqueue_copy_to_device(const struct staging *staging, const struct cuda_queue *queue,
                                   const int64_t *bytes);
