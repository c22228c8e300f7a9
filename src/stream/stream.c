#include "stream/stream.h"

#include <stdio.h>
#include <stdlib.h>

#include "comm/construct.h"
#include "datatype/gpu_launch.h"
#include "engine/thread_admission.h"
#include "memory/gpu_buffer.h"
#include "object/argument_checks.h"
#include "object/info.h"
#include "rma/progress_thread.h"
#include "stream/stream_wait.h"

enum { HEX = 16 };

/* What ends a communicator that has no stream. */
static void (*finish_plain_comm)(struct comm *comm);

static uint64_t last_queue_id;

/* Two digits for each byte, in the order of memory. */
int stream_info_set_hex(struct info *info, const char *key, const void *value, int bytes)
{
    char text[MPI_MAX_INFO_VAL + 1] = "";
    int error = check_array(value, bytes, "value");
    if (error)
        return error;
    if (bytes > MPI_MAX_INFO_VAL / 2)
        return fail(MPI_ERR_INFO_VALUE, "value_size is %d, but an info value holds at most %d bytes in hex",
                    bytes, MPI_MAX_INFO_VAL / 2);
    for (size_t i = 0; i < (size_t)bytes; i++)
        snprintf(text + 2 * i, sizeof "ff", "%02x", ((const unsigned char *)value)[i]);
    return info_store(info, key, text);
}

static bool read_hex(const char *text, void *value, size_t bytes)
{
    if (strlen(text) != 2 * bytes || text[strspn(text, "0123456789abcdefABCDEF")])
        return false;
    for (size_t i = 0; i < bytes; i++)
        ((unsigned char *)value)[i] =
            (unsigned char)strtoul((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, HEX);
    return true;
}

/* Loading the kernels may wait for all streams of their GPU. It happens here, before Dunlin holds any. */
static int open_queue(const char *type, const char *value, struct cuda_queue *queue)
{
    if (strcmp(type, "cudaStream_t") != 0)
        return fail(MPI_ERR_INFO_VALUE,
                    "the info key \"type\" is \"%s\", but Dunlin supports only \"cudaStream_t\"", type);
    if (!value)
        return fail(MPI_ERR_INFO_NOKEY,
                    "the info key \"value\" is not set; give it the stream with MPIX_Info_set_hex");
    if (!read_hex(value, (void *)&queue->handle, sizeof(cuda_stream)))
        return fail(MPI_ERR_INFO_VALUE,
                    "the info key \"value\" is \"%s\", but must be the %zu bytes of a cudaStream_t, set by "
                    "MPIX_Info_set_hex",
                    value, sizeof(cuda_stream));
    if (!queue->handle)
        queue->handle = CUDA_LEGACY_STREAM;
    queue->id = ++last_queue_id;
    int error = gpu_of_stream(queue->handle, &queue->gpu);
    return error ? error : gpu_load_kernels(queue->gpu);
}

int stream_create(const struct info *info, struct gpu_stream **stream)
{
    struct cuda_queue queue = {0};
    const char *type = info_find(info, "type");
    int error = type ? open_queue(type, info_find(info, "value"), &queue) : MPI_SUCCESS;
    if (error)
        return error;
    *stream = object_create(OBJECT_STREAM, sizeof **stream);
    if (!*stream)
        return fail_no_memory("a stream");
    (*stream)->references = 1;
    (*stream)->queue = queue;
    return MPI_SUCCESS;
}

static void release(struct gpu_stream *stream)
{
    if (--stream->references == 0)
        object_destroy(stream);
}

int stream_free(struct gpu_stream **stream)
{
    stream_waits_collect();
    if ((*stream)->queue.gpu)
        gpu_buffers_trim((*stream)->queue.gpu);
    object_retire(*stream);
    release(*stream);
    *stream = NULL;
    return MPI_SUCCESS;
}

static void finish_comm(struct comm *comm)
{
    if (comm->stream->queue.gpu)
        progress_thread_release_later();
    release(comm->stream);
    finish_plain_comm(comm);
}

/* From here on the program's calls take the lock, whatever thread level it asked for. */
static int start_progress(void)
{
    library_set_threaded();
    library_lock_if_threaded();
    locking_require();
    return progress_thread_acquire();
}

/* Each operation retains its communicator, so the progress thread runs while there is one. */
static int attach(struct comm *comm, struct gpu_stream *stream)
{
    int error = stream->queue.gpu ? start_progress() : MPI_SUCCESS;
    if (error)
        return error;
    comm->stream = stream;
    stream->references++;
    finish_plain_comm = comm->finish;
    comm->finish = finish_comm;
    return MPI_SUCCESS;
}

int stream_comm_create(struct comm *parent, struct gpu_stream *stream, struct comm **comm)
{
    int error = comm_duplicate_bare(parent, comm);
    return error || !stream ? error : comm_deliver(comm, attach(*comm, stream));
}

/* A stream that the program has freed no longer has a handle. */
int stream_get(const struct comm *comm, int index, struct gpu_stream **result)
{
    const struct gpu_stream *stream = index == 0 ? comm->stream : NULL;
    *result = stream ? object_find(OBJECT_STREAM, object_index(stream)) : NULL;
    return MPI_SUCCESS;
}

/* That handle stands for another stream in each thread. */
static uint64_t id_of_per_thread_stream(void)
{
    static _Thread_local uint64_t id;
    if (!id)
        id = ++last_queue_id;
    return id;
}

/* A graph would run an operation's host function many times, and long after the operation has gone. */
int stream_find_queue(const struct comm *comm, struct cuda_queue *queue)
{
    const struct gpu_stream *stream = comm->stream;
    if (!stream || !stream->queue.gpu)
        return fail(MPI_ERR_OTHER,
                    "%s has no GPU stream to put this on; make one that has with MPIX_Stream_comm_create",
                    comm_name(comm));
    *queue = stream->queue;
    if (queue->handle == CUDA_PER_THREAD_STREAM)
        queue->id = id_of_per_thread_stream();
    unsigned capture = CUDA_STREAM_NOT_CAPTURING;
    int error = GPU_CALL(queue->gpu, cuStreamIsCapturing, queue->handle, &capture);
    if (!error && capture != CUDA_STREAM_NOT_CAPTURING)
        return fail(MPI_ERR_OTHER,
                    "the stream of %s is being captured, and a CUDA graph cannot hold MPI operations",
                    comm_name(comm));
    return error;
}
