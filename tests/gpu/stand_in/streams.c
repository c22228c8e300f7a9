/* The calls for streams, and for the work that only orders them. */
#include "regions.h"
#include "work.h"

/* Its address names the thread. */
static _Thread_local char this_thread;

static _Thread_local unsigned capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static cuda_stream create(enum stream_role role, bool is_blocking)
{
    cuda_stream stream = NULL;
    FOR_EACH (struct CUstream_st, old, streams)
        if (old->role == STREAM_UNUSED && old->done == old->issued)
            stream = old;
    if (!stream) {
        stream = allocate_zeroed(sizeof *stream);
        list_append(&streams, &stream->link);
    }
    stream->role = role;
    stream->context = current_context();
    stream->thread = &this_thread;
    stream->is_blocking = is_blocking;
    counters[STAND_IN_STREAMS] += role == STREAM_CREATED;
    return stream;
}

/* Its work still runs. */
static void destroy(cuda_stream stream)
{
    counters[STAND_IN_STREAMS] -= stream->role == STREAM_CREATED;
    stream->role = STREAM_UNUSED;
    stream->is_capturing = false;
}

void streams_destroy_all(cuda_context context)
{
    FOR_EACH (struct CUstream_st, stream, streams)
        if (stream->context == context)
            destroy(stream);
}

static cuda_stream default_stream(enum stream_role role)
{
    FOR_EACH (struct CUstream_st, stream, streams)
        if (stream->role == role && stream->context == current_context() &&
            (role == STREAM_LEGACY || stream->thread == &this_thread))
            return stream;
    return create(role, true);
}

static cuda_result find_stream(cuda_stream *handle)
{
    if (!*handle || *handle == CUDA_LEGACY_STREAM || *handle == CUDA_PER_THREAD_STREAM) {
        TRY(context_health(current_context()));
        *handle = default_stream(*handle == CUDA_PER_THREAD_STREAM ? STREAM_PER_THREAD : STREAM_LEGACY);
        return CUDA_OK;
    }
    FOR_EACH (struct CUstream_st, stream, streams)
        if (stream == *handle && stream->role == STREAM_CREATED)
            return stream->context->fault;
    return CUDA_ERROR_INVALID_HANDLE;
}

cuda_result streams_check_captures(void)
{
    cuda_result result = CUDA_OK;
    FOR_EACH (struct CUstream_st, stream, streams) {
        struct capture *capture = &stream->capture;
        bool is_global =
            capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
        bool is_own = capture->thread == &this_thread && capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
                      capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
        if (stream->is_capturing && (is_global || is_own)) {
            capture->is_broken = true;
            result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
        }
    }
    return result;
}

/* A blocking stream that is being captured, if the stream is the legacy one of its context. */
static cuda_stream capture_in_the_way(cuda_stream stream)
{
    FOR_EACH (struct CUstream_st, other, streams)
        if (stream->role == STREAM_LEGACY && other->context == stream->context && other->is_blocking &&
            other->is_capturing)
            return other;
    return NULL;
}

/* Only empty graphs can be captured. */
cuda_result stream_resolve(cuda_stream *handle)
{
    TRY(find_stream(handle));
    cuda_stream captured = capture_in_the_way(*handle);
    if (captured) {
        captured->capture.is_broken = true;
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    }
    return (*handle)->is_capturing ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_OK;
}

cuda_result cuStreamCreate(cuda_stream *stream, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags <= CUDA_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE);
    *stream = create(STREAM_CREATED, flags != CUDA_STREAM_NON_BLOCKING);
    return CUDA_OK;
}

cuda_result cuStreamDestroy(cuda_stream stream)
{
    ENTER(NEEDS_CONTEXT);
    TRY(stream_resolve(&stream));
    REQUIRE(stream->role == STREAM_CREATED, CUDA_ERROR_INVALID_HANDLE);
    destroy(stream);
    return CUDA_OK;
}

cuda_result cuStreamGetCtx(cuda_stream stream, cuda_context *context)
{
    ENTER(NEEDS_INIT);
    TRY(find_stream(&stream));
    *context = stream->context;
    return CUDA_OK;
}

cuda_result cuStreamGetFlags(cuda_stream stream, unsigned *flags)
{
    ENTER(NEEDS_CONTEXT);
    TRY(stream_resolve(&stream));
    *flags = stream->is_blocking ? 0 : CUDA_STREAM_NON_BLOCKING;
    return CUDA_OK;
}

cuda_result cuStreamBeginCapture(cuda_stream stream, unsigned mode)
{
    ENTER(NEEDS_CONTEXT);
    TRY(stream_resolve(&stream));
    REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(stream->role != STREAM_LEGACY, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    stream->is_capturing = true;
    stream->capture = (struct capture){.thread = &this_thread, .mode = mode};
    return CUDA_OK;
}

cuda_result cuThreadExchangeStreamCaptureMode(unsigned *mode)
{
    ENTER(NEEDS_INIT);
    REQUIRE(*mode <= CU_STREAM_CAPTURE_MODE_RELAXED, CUDA_ERROR_INVALID_VALUE);
    unsigned previous = capture_mode;
    capture_mode = *mode;
    *mode = previous;
    return CUDA_OK;
}

cuda_result cuStreamIsCapturing(cuda_stream stream, unsigned *status)
{
    ENTER(NEEDS_CONTEXT);
    TRY(find_stream(&stream));
    REQUIRE(!capture_in_the_way(stream), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    *status = stream->is_capturing;
    return CUDA_OK;
}

cuda_result cuStreamEndCapture(cuda_stream stream, cuda_graph *graph)
{
    ENTER(NEEDS_CONTEXT);
    TRY(find_stream(&stream));
    REQUIRE(stream->is_capturing, CUDA_ERROR_INVALID_VALUE);
    stream->is_capturing = false;
    REQUIRE(!stream->capture.is_broken, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    *graph = allocate_zeroed(1);
    return CUDA_OK;
}

cuda_result cuGraphDestroy(cuda_graph graph)
{
    ENTER(NEEDS_INIT);
    free(graph);
    return CUDA_OK;
}

cuda_result cuStreamQuery(cuda_stream stream)
{
    ENTER(NEEDS_NO_CAPTURE);
    TRY(stream_resolve(&stream));
    return work_check_stream(stream, work_poll) ? stream->context->fault : CUDA_NOT_READY;
}

cuda_result cuStreamSynchronize(cuda_stream stream)
{
    ENTER_WAIT();
    TRY(stream_resolve(&stream));
    work_check_stream(stream, work_finish);
    return admission ? admission : stream->context->fault;
}

cuda_result cuLaunchHostFunc(cuda_stream stream, cuda_host_function *function, void *argument)
{
    ENTER(NEEDS_CONTEXT);
    TRY(stream_resolve(&stream));
    REQUIRE(function, CUDA_ERROR_INVALID_VALUE);
    struct work *work = allocate_zeroed(sizeof *work);
    *work = (struct work){.host_function = function, .argument = argument, .is_visible = true};
    work_add(stream, work);
    return CUDA_OK;
}

struct value_work {
    struct work work;
    cuda_address address;
    uint32_t value;
    unsigned comparison;
};

static uint32_t *word_of(cuda_context context, cuda_address address)
{
    struct span span = span_at(address, context);
    return span.size >= sizeof(uint32_t) ? (uint32_t *)span.contents : NULL;
}

static bool run_value_work(struct work *work, cuda_context context)
{
    const struct value_work *job = (struct value_work *)work;
    uint32_t *word = word_of(context, job->address);
    if (!word) {
        context_fault(context, CUDA_ERROR_ILLEGAL_ADDRESS, "a stream's wait or write", job->address);
        return true;
    }
    if (work->is_visible) {
        __atomic_store_n(word, job->value, __ATOMIC_RELEASE);
        return true;
    }
    uint32_t seen = __atomic_load_n(word, __ATOMIC_ACQUIRE);
    const bool outcomes[] = {[CU_STREAM_WAIT_VALUE_GEQ] = (int32_t)(seen - job->value) >= 0,
                             [CU_STREAM_WAIT_VALUE_EQ] = seen == job->value,
                             [CU_STREAM_WAIT_VALUE_AND] = (seen & job->value) != 0,
                             [CU_STREAM_WAIT_VALUE_NOR] = ~(seen | job->value) != 0};
    return outcomes[job->comparison];
}

/* The documentation rules out managed memory. */
static cuda_result add_value_work(cuda_stream stream, struct value_work model)
{
    TRY(stream_resolve(&stream));
    REQUIRE(model.address % sizeof(uint32_t) == 0 && word_of(stream->context, model.address) &&
                region_at(model.address)->kind != REGION_MANAGED,
            CUDA_ERROR_INVALID_VALUE);
    struct value_work *job = allocate_zeroed(sizeof *job);
    *job = model;
    job->work.run = run_value_work;
    work_add(stream, &job->work);
    return CUDA_OK;
}

cuda_result cuStreamWaitValue32(cuda_stream stream, cuda_address address, unsigned value, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags <= CU_STREAM_WAIT_VALUE_NOR, CUDA_ERROR_NOT_SUPPORTED);
    return add_value_work(stream,
                          (struct value_work){.address = address, .value = value, .comparison = flags});
}

cuda_result cuStreamWriteValue32(cuda_stream stream, cuda_address address, unsigned value, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags <= 1, CUDA_ERROR_INVALID_VALUE);
    return add_value_work(stream,
                          (struct value_work){.work.is_visible = true, .address = address, .value = value});
}
