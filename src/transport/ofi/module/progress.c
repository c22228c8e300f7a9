/* Polls the completion queue, retries what the provider has refused, and says how long the process may sleep.
 */
#include <poll.h>
#include <stdlib.h>
#include <time.h>

#include "os/clock.h"
#include "transport/ofi/module/endpoint.h"

/* No fewer than a provider takes in at one poll, or a flood would pile up there. */
enum { BATCH = 64 };

/* What nothing announces is looked for after this share of the time that has passed without it. */
enum { BACK_OFF = 16 };
#define SHORTEST_SLEEP (50 * MICROSECOND)
#define LONGEST_SLEEP_UNWOKEN (10 * MILLISECOND)
#define LONGEST_SLEEP (100 * MILLISECOND)

static int64_t idle_since; /* zero if something has happened since the last sleep */

static int64_t monotonic_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* An injected message has no context, so its failure names no peer. Asking each for a confirmation finds it.
 */
static NEVER_INLINE bool take_error(void)
{
    struct fi_cq_err_entry entry = {0};
    if (fi_cq_readerr(ofi.cq, &entry, 0) != 1)
        return false;
    struct context *context = entry.op_context;
    if (context && context->is_receive)
        receive_complete(context, 0, false);
    else if (context)
        request_complete(CONTAINER_OF(context, struct request, context),
                         fi_strerror(entry.err < 0 ? -entry.err : entry.err));
    else
        handles_confirm_all();
    return true;
}

bool take_completions(bool is_deferred)
{
    struct fi_cq_msg_entry entries[BATCH];
    ssize_t count = fi_cq_read(ofi.cq, entries, BATCH);
    if (likely(count == -FI_EAGAIN))
        return false;
    if (unlikely(count == -FI_EAVAIL))
        return take_error();
    if (unlikely(count < 0 && count != -FI_EINTR))
        handles_fail_all(fi_strerror((int)-count));
    for (ssize_t index = 0; index < count; index++) {
        struct context *context = entries[index].op_context;
        if (unlikely(!context))
            continue;
        if (context->is_receive)
            receive_complete(context, entries[index].len, is_deferred);
        else
            request_complete(CONTAINER_OF(context, struct request, context), NULL);
    }
    return count > 0;
}

/* A provider with connections tries to make one at each attempt, also to a peer that is gone. */
static bool retry(struct fabric_handle *handle, int64_t now)
{
    if (now < handle->retry_at)
        return false;
    bool has_posted = requests_post_queued(handle);
    if (has_posted || !handle->refused_since)
        handle->refused_since = now;
    handle->retry_at = now + minimum((now - handle->refused_since) / BACK_OFF, LONGEST_SLEEP);
    if (!handle->queue.first && !handle->failure) {
        handle->refused_since = 0;
        handle_set_waiting(handle, false);
    }
    return has_posted;
}

static NEVER_INLINE bool serve_waiting_handles(void)
{
    bool has_progressed = false;
    int64_t now = monotonic_time();
    for (struct link *link = waiting_handles.first, *next; link; link = next) {
        struct fabric_handle *handle = CONTAINER_OF(link, struct fabric_handle, waiting);
        next = link->next;
        has_progressed |= handle->failure || retry(handle, now);
        if (handle->failure) {
            requests_fail(handle, false);
            handle_set_waiting(handle, false);
            ofi.user->failed(handle->peer, handle->failure);
        }
    }
    return has_progressed;
}

bool progress(void)
{
    bool has_progressed = receives_are_kept();
    if (unlikely(has_progressed))
        receives_deliver_kept();
    if (likely(ofi.ep)) {
        receives_post();
        has_progressed |= take_completions(false);
    }
    if (unlikely(waiting_handles.first))
        has_progressed |= serve_waiting_handles();
    if (has_progressed)
        idle_since = 0;
    return has_progressed;
}

/* A peer that is gone also fails the operations to it, or the launcher tells of it. Any other error may have
 * cost a message from anyone. */
static void take_events(void)
{
    for (struct fi_eq_err_entry entry = {0}; ofi.eq && fi_eq_readerr(ofi.eq, &entry, 0) > 0;
         entry = (struct fi_eq_err_entry){0}) {
        int error = abs(entry.err);
        if (error != FI_EHOSTUNREACH && error != FI_ECONNABORTED && error != FI_ENOTCONN)
            handles_fail_all(fi_strerror(error));
    }
}

/* The descriptor is watched for changes, so it must not be readable already. Libfabric's result. */
static int arm_descriptor(void)
{
    struct fid *queue = &ofi.cq->fid;
    int result = ofi.descriptor < 0 ? -FI_ENOSYS : fi_trywait(ofi.fabric, &queue, 1);
    bool is_readable =
        result == 0 && poll(&(struct pollfd){.fd = ofi.descriptor, .events = POLLIN}, 1, 0) > 0;
    return is_readable ? -FI_EAGAIN : result;
}

static int64_t limit_for_polling(int64_t now, int64_t longest)
{
    if (!idle_since)
        idle_since = now;
    return minimum(maximum((now - idle_since) / BACK_OFF, SHORTEST_SLEEP), longest);
}

int64_t prepare_sleep(void)
{
    if (receives_are_kept())
        return 0;
    take_events();
    int64_t now = monotonic_time();
    int64_t limit = FOREVER;
    for (struct link *link = waiting_handles.first; link; link = link->next) {
        const struct fabric_handle *handle = CONTAINER_OF(link, struct fabric_handle, waiting);
        limit = earlier(limit, handle->failure ? 0 : maximum(handle->retry_at - now, SHORTEST_SLEEP));
    }
    if (!ofi.ep)
        return limit;
    bool are_all_posted = receives_post() == 0;
    int result = arm_descriptor();
    if (result == -FI_EAGAIN)
        return 0;
    if (result != 0 || !are_all_posted)
        return earlier(limit, limit_for_polling(now, LONGEST_SLEEP_UNWOKEN));
    return ofi.traits->waking == WAKES_ALWAYS ? limit : earlier(limit, limit_for_polling(now, LONGEST_SLEEP));
}
