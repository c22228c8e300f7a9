#include "p2p/wait_test.h"

#include "engine/receive_fast_path.h"
#include "engine/wait.h"
#include "object/errhandler.h"

struct request_array {
    int count;
    const MPI_Request *requests;
};

/* The statuses of a call that completes several requests. The standard has their MPI_ERROR set only if a
 * request fails. MPICH and Open MPI set it on success too, and programs read it, so Dunlin does as they do.
 */
struct outcome {
    MPI_Status *statuses;
    int count;
    int error;
};

static COLD int explain_bad_handle(MPI_Request handle, int index)
{
    struct request *request;
    if (index < 0)
        return check_request(handle, "request", &request);
    return fail(MPI_ERR_REQUEST,
                "array_of_requests[%d] is not a valid request; it may have been freed or never set", index);
}

/* `*request` is NULL for a null or inactive one. `index` is negative outside an array. */
static ALWAYS_INLINE int find_active(MPI_Request handle, int index, struct request **request)
{
    *request = request_from_handle(handle);
    if (unlikely(!*request))
        return handle == MPI_REQUEST_NULL ? MPI_SUCCESS : explain_bad_handle(handle, index);
    if (unlikely((*request)->state == REQUEST_INACTIVE))
        *request = NULL;
    return MPI_SUCCESS;
}

static NEVER_INLINE int finish_slowly(struct request *request, MPI_Status *status, MPI_Request *handle)
{
    int error = request_report(request, status);
    if (error == MPIX_ERR_PROC_FAILED_PENDING)
        engine_poll();
    if (error)
        request_blame(request, error);
    if (!handle || error == MPIX_ERR_PROC_FAILED_PENDING)
        return error;
    if (request_is_persistent(request)) {
        request->state = REQUEST_INACTIVE;
        request->error = MPI_SUCCESS;
        return error;
    }
    *handle = MPI_REQUEST_NULL;
    int destroy_error = request_destroy(request);
    return first_error(error, destroy_error);
}

static void fill_empty(MPI_Status *status)
{
    status_fill_empty(status);
    if (status)
        status->MPI_ERROR = MPI_SUCCESS;
}

/* Reports on a request that is complete or NULL, and with `handle`, consumes it. */
static ALWAYS_INLINE int finish(struct request *request, MPI_Status *status, MPI_Request *handle)
{
    if (unlikely(!request)) {
        fill_empty(status);
        return MPI_SUCCESS;
    }
    if (handle && request == request_already_complete) {
        status_fill_empty(status);
    } else if (handle && request_is_plain_receive(request)) {
        request_finish_plain_receive(request, status);
    } else {
        return finish_slowly(request, status, handle);
    }
    *handle = MPI_REQUEST_NULL;
    return MPI_SUCCESS;
}

static COLD void set_error_in_status(struct outcome *outcome, int index, int error)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    error_explanation(error, text);
    outcome->error = fail(MPI_ERR_IN_STATUS, "request %d failed with error %d: %s", index, error, text);
}

static ALWAYS_INLINE void finish_next(struct outcome *outcome, struct request *request, int index,
                                      MPI_Request *handles)
{
    MPI_Status *status = outcome->statuses ? &outcome->statuses[outcome->count] : NULL;
    int error = finish(request, status, handles ? &handles[index] : NULL);
    if (unlikely(error) && !outcome->error)
        set_error_in_status(outcome, index, error);
    if (status)
        status->MPI_ERROR = error;
    outcome->count++;
}

int complete_one(MPI_Request *handle, int *flag, MPI_Status *status, bool consumes)
{
    struct request *request;
    int error = find_active(*handle, -1, &request);
    if (error)
        return error;
    if (flag) {
        if (!request_is_complete(request))
            engine_test();
        *flag = request_is_complete(request);
        if (!*flag)
            return MPI_SUCCESS;
    } else if (!request_is_complete(request)) {
        request_wait(request);
    }
    error = finish(request, status, consumes ? handle : NULL);
    if (unlikely(error == MPIX_ERR_PROC_FAILED_PENDING) && flag)
        *flag = false;
    return error;
}

static int are_all_complete(int count, const MPI_Request *requests, int *flag)
{
    *flag = true;
    for (int index = 0; index < count && *flag; index++) {
        struct request *request;
        int error = find_active(requests[index], index, &request);
        if (error)
            return error;
        *flag = request_is_complete(request);
    }
    return MPI_SUCCESS;
}

static int test_all(int count, const MPI_Request *requests, int *flag)
{
    int error = are_all_complete(count, requests, flag);
    if (error || *flag)
        return error;
    engine_test();
    return are_all_complete(count, requests, flag);
}

/* MPI_Waitall's fast path: frees requests from `index` on while they succeed. Returns the next index. */
static NEVER_INLINE int consume_plain(int count, MPI_Request *handles, int index)
{
    MPI_Request already_complete = request_to_handle(request_already_complete);
    for (; index < count; handles[index++] = MPI_REQUEST_NULL) {
        if (handles[index] == already_complete)
            continue;
        uintptr_t slot = (uintptr_t)handles[index] - abi_first_handle(OBJECT_REQUEST);
        struct request *request = object_find(OBJECT_REQUEST, slot);
        if (unlikely(!request || !request_is_plain_receive(request)))
            break;
        if (request->state == REQUEST_COMPLETE)
            request_give_back(request);
        else if (likely(receive_fast_path_posted(request)))
            request_give_back_contiguous(request);
        else
            break;
    }
    return index;
}

int complete_all(int count, const MPI_Request *requests, int *flag, MPI_Status *statuses,
                 MPI_Request *handles)
{
    int error = flag ? test_all(count, requests, flag) : MPI_SUCCESS;
    if (error || (flag && !*flag))
        return error;
    struct outcome outcome = {statuses, 0, MPI_SUCCESS};
    for (int index = 0; index < count; index++) {
        if (handles && !statuses)
            index = consume_plain(count, handles, index);
        if (index == count)
            break;
        struct request *request;
        error = find_active(requests[index], index, &request);
        if (unlikely(error))
            return error;
        if (!request_is_complete(request))
            request_wait(request);
        finish_next(&outcome, request, index, handles);
    }
    return outcome.error;
}

/* The index of the first complete request from `start` on, or the count. */
static int first_complete(const struct request_array *array, int start)
{
    int index = start;
    for (; index < array->count; index++) {
        const struct request *request = request_from_handle(array->requests[index]);
        if (request && request_is_complete(request))
            break;
    }
    return index;
}

static bool is_any_complete(const struct wait *wait)
{
    const struct request_array *array = wait->subject;
    return first_complete(array, 0) < array->count;
}

static const struct request *first_that_ended(const struct wait *wait)
{
    const struct request_array *array = wait->subject;
    int index = first_complete(array, 0);
    return index < array->count ? request_from_handle(array->requests[index]) : NULL;
}

/* Waits or tests for the first of the requests. `*index` is the count if none is complete, and MPI_UNDEFINED
 * if none is active. */
static int await_first(struct request_array *array, bool waits, int *index)
{
    struct wait wait = {.is_over = is_any_complete, .subject = array, .ended_by = first_that_ended};
    for (*index = 0; *index < array->count; ++*index) {
        struct request *request;
        int error = find_active(array->requests[*index], *index, &request);
        if (error || (request && request_is_complete(request)))
            return error;
        if (!wait.request)
            wait.request = request;
    }
    if (!wait.request) {
        *index = MPI_UNDEFINED;
        return MPI_SUCCESS;
    }
    if (waits)
        engine_wait(&wait);
    else
        engine_test();
    *index = first_complete(array, 0);
    return MPI_SUCCESS;
}

int complete_any(int count, const MPI_Request *requests, int *index, int *flag, MPI_Status *status,
                 MPI_Request *handles)
{
    int error = await_first(&(struct request_array){count, requests}, !flag, index);
    if (error)
        return error;
    if (flag)
        *flag = *index != count;
    if (*index == MPI_UNDEFINED)
        return finish(NULL, status, NULL);
    if (*index < count)
        return finish(request_from_handle(requests[*index]), status, handles ? &handles[*index] : NULL);
    *index = MPI_UNDEFINED;
    return MPI_SUCCESS;
}

int complete_some(int count, const MPI_Request *requests, bool waits, int *completed, int *indices,
                  MPI_Status *statuses, MPI_Request *handles)
{
    struct request_array array = {count, requests};
    int first;
    /* A request that is always complete must not starve the others. */
    engine_progress();
    int error = await_first(&array, waits, &first);
    *completed = MPI_UNDEFINED;
    if (error || first == MPI_UNDEFINED)
        return error;
    struct outcome outcome = {statuses, 0, MPI_SUCCESS};
    for (int index = first; index < count; index = first_complete(&array, index + 1)) {
        indices[outcome.count] = index;
        finish_next(&outcome, request_from_handle(requests[index]), index, handles);
    }
    *completed = outcome.count;
    return outcome.error;
}
