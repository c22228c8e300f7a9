/* MPIX_Stream objects, and the communicators that have one. */
#pragma once

#include "engine/comm_state.h"
#include "memory/gpu.h"

/* One of the program's CUDA streams. */
struct cuda_queue {
    struct gpu *gpu;    /* NULL in an MPIX_Stream that stands for none */
    cuda_stream handle; /* never NULL with a GPU, since that means Dunlin's own stream to the layers below */
    uint64_t id;        /* names it among those of its GPU; never reused, unlike the handle */
};

struct gpu_stream {
    struct object object;
    int64_t references; /* the handle, and each communicator */
    struct cuda_queue queue;
};

/* The communicator's CUDA stream, if work can be put on it now. */
int stream_find_queue(const struct comm *comm, struct cuda_queue *queue);

/* The MPI functions. */
int stream_info_set_hex(struct info *info, const char *key, const void *value, int bytes);
int stream_create(const struct info *info, struct gpu_stream **stream);
int stream_free(struct gpu_stream **stream);
int stream_comm_create(struct comm *parent, struct gpu_stream *stream, struct comm **comm);
int stream_get(const struct comm *comm, int index, struct gpu_stream **stream);
