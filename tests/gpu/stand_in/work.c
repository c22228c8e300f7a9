#include "work.h"

#include <signal.h>
#include <time.h>

/* Nothing announces a change to a value that a stream waits for. */
enum { POLL_NANOSECONDS = 200000, NANOSECONDS = 1000000000 };

struct list streams;

static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static bool is_queue_shared;

void stand_in_share_queue(bool is_shared)
{
    pthread_mutex_lock(&driver_lock);
    is_queue_shared = is_shared;
    pthread_mutex_unlock(&driver_lock);
}

static bool is_reached(struct mark mark)
{
    return !mark.stream || mark.stream->done >= mark.count;
}

static struct mark end_of(cuda_stream stream)
{
    return (struct mark){stream, stream->issued};
}

static void call_host_function(cuda_stream stream, const struct work *work)
{
    stream->is_calling = is_in_host_function = true;
    pthread_mutex_unlock(&driver_lock);
    work->host_function(work->argument);
    pthread_mutex_lock(&driver_lock);
    stream->is_calling = is_in_host_function = false;
    pthread_cond_broadcast(&changed);
}

/* Runs work until the mark is reached, or until it is held up. A broken context drops its work. */
static bool advance(struct mark mark, bool may_call)
{
    cuda_stream stream = mark.stream;
    while (!is_reached(mark)) {
        struct work *work = (struct work *)stream->queue.first;
        uint64_t done = stream->done;
        if (stream->is_calling || !advance(work->prerequisite, may_call))
            return false;
        if (stream->done != done) /* by another thread, while a host function of the prerequisite ran */
            continue;
        if (!stream->context->fault) {
            if ((work->host_function && !may_call) || (work->run && !work->run(work, stream->context)))
                return false;
            if (work->host_function)
                call_host_function(stream, work);
        }
        list_remove(&stream->queue, &work->link);
        free(work);
        stream->done++;
    }
    return true;
}

static void pause_briefly(void)
{
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_nsec += POLL_NANOSECONDS;
    end.tv_sec += end.tv_nsec / NANOSECONDS;
    end.tv_nsec %= NANOSECONDS;
    pthread_cond_timedwait(&changed, &driver_lock, &end);
}

static bool has_visible_work(void)
{
    FOR_EACH (struct CUstream_st, stream, streams)
        if (stream->done < stream->visible)
            return true;
    return false;
}

static void *run_visible_work(void *may_call)
{
    pthread_mutex_lock(&driver_lock);
    for (;;) {
        FOR_EACH (struct CUstream_st, stream, streams)
            advance((struct mark){stream, stream->visible}, may_call);
        if (has_visible_work())
            pause_briefly();
        else
            pthread_cond_wait(&changed, &driver_lock);
    }
    return NULL;
}

static void start_threads(void)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (uintptr_t may_call = 0; may_call < 2; may_call++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, run_visible_work, (void *)may_call) != 0)
            give_up("it cannot start a thread");
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void append(cuda_stream stream, struct work *work)
{
    list_append(&stream->queue, &work->link);
    stream->issued++;
}

static void append_wait(cuda_stream stream, struct mark mark)
{
    if (is_reached(mark))
        return;
    struct work *work = allocate_zeroed(sizeof *work);
    work->prerequisite = mark;
    append(stream, work);
}

static bool are_ordered(cuda_stream one, cuda_stream other)
{
    return one != other && one->context == other->context && one->is_blocking && other->is_blocking &&
           (one->role == STREAM_LEGACY || other->role == STREAM_LEGACY);
}

struct mark work_add(cuda_stream stream, struct work *work)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    FOR_EACH (struct CUstream_st, other, streams)
        if (are_ordered(stream, other) ||
            (is_queue_shared && other != stream && other->context == stream->context))
            append_wait(stream, end_of(other));
    append(stream, work);
    if (work->is_visible) {
        stream->visible = stream->issued;
        pthread_once(&once, start_threads);
        pthread_cond_broadcast(&changed);
    }
    return end_of(stream);
}

bool work_poll(struct mark mark)
{
    if (!is_reached(mark)) {
        uint64_t left = mark.count - mark.stream->done;
        advance((struct mark){mark.stream, mark.stream->done + minimum(seeded_below(2 * left), left)}, false);
    }
    return is_reached(mark);
}

bool work_finish(struct mark mark)
{
    while (!advance(mark, false))
        pause_briefly();
    return true;
}

void work_finish_all(cuda_context context)
{
    FOR_EACH (struct CUstream_st, stream, streams)
        if (!context || stream->context == context)
            work_finish(end_of(stream));
}

bool work_check_stream(cuda_stream stream, bool (*check)(struct mark mark))
{
    FOR_EACH (struct CUstream_st, other, streams)
        if (stream->role == STREAM_LEGACY && are_ordered(stream, other) && !check(end_of(other)))
            return false;
    return check(end_of(stream));
}
