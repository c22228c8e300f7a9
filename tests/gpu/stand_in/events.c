#include "work.h"

/* It is never freed, so that a destroyed one is detected until its handle serves again. */
struct CUevent_st {
    struct link link;              /* while it is unused */
    const struct CUevent_st *self; /* while it is used */
    cuda_context context;
    unsigned long long context_id;
    struct mark mark;
};

static struct list all_unused;

static cuda_result check_event(cuda_event event)
{
    REQUIRE(event && event->self == event, CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(event->context->id == event->context_id, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    return event->context->fault;
}

cuda_result cuEventCreate(cuda_event *result, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags < 8, CUDA_ERROR_INVALID_VALUE);
    cuda_event event = (cuda_event)all_unused.last;
    if (event)
        list_remove(&all_unused, &event->link);
    else
        event = allocate_zeroed(sizeof *event);
    *event =
        (struct CUevent_st){.self = event, .context = current_context(), .context_id = current_context()->id};
    counters[STAND_IN_EVENTS]++;
    *result = event;
    return CUDA_OK;
}

cuda_result cuEventDestroy(cuda_event event)
{
    ENTER(NEEDS_CONTEXT);
    TRY(check_event(event));
    event->self = NULL;
    list_append(&all_unused, &event->link);
    counters[STAND_IN_EVENTS]--;
    return CUDA_OK;
}

cuda_result cuEventRecord(cuda_event event, cuda_stream stream)
{
    ENTER(NEEDS_CONTEXT);
    TRY(check_event(event));
    TRY(stream_resolve(&stream));
    REQUIRE(event->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
    event->mark = work_add(stream, allocate_zeroed(sizeof(struct work)));
    return CUDA_OK;
}

cuda_result cuEventQuery(cuda_event event)
{
    ENTER(NEEDS_NO_CAPTURE);
    TRY(check_event(event));
    return work_poll(event->mark) ? event->context->fault : CUDA_NOT_READY;
}

cuda_result cuEventSynchronize(cuda_event event)
{
    ENTER_WAIT();
    TRY(check_event(event));
    work_finish(event->mark);
    return admission ? admission : event->context->fault;
}

cuda_result cuStreamWaitEvent(cuda_stream stream, cuda_event event, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    TRY(check_event(event));
    TRY(stream_resolve(&stream));
    REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
    struct work *work = allocate_zeroed(sizeof *work);
    work->prerequisite = event->mark;
    work_add(stream, work);
    return CUDA_OK;
}
