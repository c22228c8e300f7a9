/* A communicator with a CUDA stream, for the tests of MPIX_*_enqueue. */
#pragma once

#include "device.h"

struct stream_comm {
    cuda_stream stream;
    MPIX_Stream handle;
    MPI_Comm comm;
};

static inline int create_mpix_stream(cuda_stream stream, MPIX_Stream *handle)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", (void *)&stream, sizeof(cuda_stream));
    int error = MPIX_Stream_create(info, handle);
    MPI_Info_free(&info);
    return error;
}

static inline struct stream_comm stream_comm_on(MPI_Comm parent, cuda_stream stream)
{
    struct stream_comm made = {.stream = stream};
    CHECK_ERROR(create_mpix_stream(stream, &made.handle), MPI_SUCCESS);
    CHECK_ERROR(MPIX_Stream_comm_create(parent, made.handle, &made.comm), MPI_SUCCESS);
    return made;
}

static inline struct stream_comm stream_comm_open(MPI_Comm parent)
{
    cuda_stream stream;
    CHECK_CUDA(cuStreamCreate(&stream, CUDA_STREAM_NON_BLOCKING));
    return stream_comm_on(parent, stream);
}

/* Leaves the CUDA stream, and its work. */
static inline void stream_comm_free(struct stream_comm *made)
{
    CHECK_ERROR(MPIX_Stream_free(&made->handle), MPI_SUCCESS);
    CHECK(made->handle == MPIX_STREAM_NULL);
    CHECK_ERROR(MPI_Comm_free(&made->comm), MPI_SUCCESS);
}

static inline void stream_comm_close(struct stream_comm *made)
{
    stream_comm_free(made);
    CHECK_CUDA(cuStreamSynchronize(made->stream));
    CHECK_CUDA(cuStreamDestroy(made->stream));
}

static inline int *ints_of(enum allocator allocator, int count, int value)
{
    int *host = test_allocate(count * sizeof *host);
    for (int i = 0; i < count; i++)
        host[i] = value;
    int *memory = device_duplicate(allocator, host, count * sizeof *host);
    free(host);
    return memory;
}

#define CHECK_INTS(memory, count, value) check_ints(memory, count, value, __FILE__, __LINE__)

static inline void check_ints(const int *memory, int count, int value, const char *file, int line)
{
    int *host = device_duplicate(FROM_HOST, memory, count * sizeof *host);
    for (int i = 0; i < count; i++)
        check_equal(host[i], value, "an element", file, line);
    free(host);
}

static inline void enqueue_fill(const struct stream_comm *on, int *memory, int count, int value)
{
    CHECK_CUDA(cuMemsetD32Async(address_on_device(memory), value, count, on->stream));
}

static inline int count_in(const MPI_Status *status, MPI_Datatype datatype)
{
    int count;
    MPI_Get_count(status, datatype, &count);
    return count;
}
