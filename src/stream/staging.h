/* A buffer of an enqueued operation. If it is on the GPU, the operation works on a pinned copy in packed
 * form, which the program's own stream fills or empties. The host's memory is used where it is. */
#pragma once

#include "datatype/gpu_pack.h"
#include "stream/stream.h"

/* Operations that follow each other on a stream share one, so that the pinned memory does not grow with how
 * far the program is ahead of its stream. None of them touches it before the stream has got to it. */
struct pinned_copy {
    struct link link; /* while it is spare */
    struct gpu_buffer *buffer;
    int64_t users;
    uint64_t spare_on; /* the id of a stream whose later operations may take it, or zero */
};

/* All zeros stands for no buffer. */
struct staging {
    struct buffer buffer; /* the program's; its datatype is retained */
    struct payload payload;
    struct pinned_copy *pinned;
    struct gpu_upload upload;
    char *vector; /* from malloc; the copy with the datatype's holes, if a reduction needs that */
};

/* Takes all the memory that it needs, and puts nothing on the stream. Gives up the lock. */
int staging_open(struct staging *staging, const struct buffer *buffer, const struct cuda_queue *queue);

/* All that uses the buffer is on that stream by now, so what is put there later may have its pinned copy. */
void staging_pass_on(const struct staging *staging, const struct cuda_queue *queue);

/* Also after an error. The stream must be past all that was put on it for this buffer. */
void staging_close(struct staging *staging);

/* Gives a buffer back without freeing any, since that would wait for the GPU's streams. */
void staging_give_back(struct gpu_buffer *buffer);

/* Frees the idle buffers that are too many, if the stream has no work that this would wait for. */
void staging_trim(const struct cuda_queue *queue);

/* What the host sends or receives into. */
struct payload staging_host_payload(const struct staging *staging);

/* What the host reduces, and the copies between that and the pinned buffer. */
int staging_make_vector(struct staging *staging, char **vector);
void staging_fill_vector(const struct staging *staging);
void staging_empty_vector(const struct staging *staging);
void staging_free_vector(struct staging *staging);

/* These put work on the stream, and give up the lock. The first precedes either of the others. The last
 * copies as many bytes as the pinned `*bytes` says when the stream gets there. */
int staging_enqueue_layouts(struct staging *staging, const struct cuda_queue *queue);
int staging_enqueue_copy_to_host(const struct staging *staging, const struct cuda_queue *queue);
int staging_enqueue_copy_to_device(const struct staging *staging, const struct cuda_queue *queue,
                                   const int64_t *bytes);
