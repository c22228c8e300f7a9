/* Puts, gets and accumulates: checks each, and hands it to mapped memory, the card or an origin queue. */
#include <inttypes.h>

#include "rma/atomic_fast_path.h"
#include "rma/gpu_target.h"
#include "rma/lock.h"
#include "rma/origin_queue.h"
#include "rma/rdma.h"
#include "rma/rma.h"

static int open_target(struct win *win, int rank, bool has_request)
{
    if (has_request && !window_is_in_passive_epoch(win))
        return window_explain_epoch(win, "a passive-target epoch");
    if (likely(window_is_open(win, rank)))
        return MPI_SUCCESS;
    if (win->targets[rank].lock != LOCK_NONE)
        return lock_acquire(win, rank);
    if (win->epoch == EPOCH_AFTER_FENCE) {
        win->epoch = EPOCH_FENCE;
        return MPI_SUCCESS;
    }
    if (win->epoch == EPOCH_NONE)
        return window_explain_epoch(win, "an epoch opened by a fence, a start or a lock");
    return fail(MPI_ERR_RMA_SYNC, "the target, rank %d, is not %s", rank,
                win->epoch == EPOCH_START ? "in the group given to MPI_Win_start" : "locked by this process");
}

/* The bytes that the target buffer spans, from the start of its window. False if they overflow. */
static bool find_span(const struct target_buffer *target_buffer, int64_t offset, int64_t *first, int64_t *end)
{
    const struct datatype *datatype = target_buffer->datatype;
    int64_t last_element;
    return !__builtin_mul_overflow(target_buffer->count - 1, datatype->extent, &last_element) &&
           !__builtin_add_overflow(offset, datatype->true_lower_bound, first) &&
           !__builtin_add_overflow(*first, datatype->true_extent, end) &&
           !__builtin_add_overflow(*first, minimum(last_element, 0), first) &&
           !__builtin_add_overflow(*end, maximum(last_element, 0), end);
}

static int check_attached(const struct win *win, const struct payload *target)
{
    intptr_t start = (intptr_t)target->address;
    for (int64_t position = 0; position < target->bytes;) {
        struct run run = {0, target->bytes};
        if (target->layout)
            datatype_runs(target->layout, &position, target->bytes, &run, 1);
        else
            position = target->bytes;
        if (!window_exposes(win, start + run.offset, run.length))
            return fail(MPI_ERR_RMA_RANGE,
                        "the %" PRId64 " bytes at %#" PRIxPTR " are not attached to the window", run.length,
                        start + run.offset);
    }
    return MPI_SUCCESS;
}

/* Sets the address of a target buffer that is not empty, and checks it as far as this process can. */
static int locate(const struct win *win, const struct target_buffer *target_buffer, struct payload *payload)
{
    const struct target *target = &win->targets[target_buffer->rank];
    bool is_dynamic = win->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    int64_t offset;
    int64_t first;
    int64_t end;
    if (target_buffer->displacement < 0 && !is_dynamic)
        return fail(MPI_ERR_DISP, "target_disp is %" PRId64 ", but must be at least 0",
                    target_buffer->displacement);
    if (__builtin_mul_overflow(target_buffer->displacement, target->unit, &offset) ||
        !find_span(target_buffer, offset, &first, &end))
        return fail(MPI_ERR_RMA_RANGE, "the target buffer lies beyond all addresses");
    payload->address = address_add(payload->address, offset);
    if (is_dynamic)
        return target_buffer->rank == win->rank ? check_attached(win, payload) : MPI_SUCCESS;
    if (likely(first >= 0 && end <= target->size))
        return MPI_SUCCESS;
    return fail(MPI_ERR_RMA_RANGE,
                "the target buffer spans bytes %" PRId64 " to %" PRId64
                " of rank %d's window, which has %" PRId64,
                first, end - 1, target_buffer->rank, target->size);
}

static int check_fits(int64_t bytes, const char *source, int64_t room, const char *destination)
{
    if (likely(bytes <= room))
        return MPI_SUCCESS;
    return fail(MPI_ERR_TRUNCATE, "the %s's %" PRId64 " bytes do not fit the %" PRId64 "-byte %s buffer",
                source, bytes, room, destination);
}

/* As in a message, the source buffer decides how many bytes move. */
static ALWAYS_INLINE int measure(const struct target_buffer *target_buffer, bool fetches,
                                 struct operation *operation)
{
    int64_t bytes;
    if (__builtin_mul_overflow(target_buffer->count, target_buffer->datatype->size, &bytes))
        return fail(MPI_ERR_COUNT, "target_count is %" PRId64 ", which makes too many bytes",
                    target_buffer->count);
    int error = check_fits(operation->operand.bytes, "origin", bytes, "target");
    if (!error && fetches)
        error = check_fits(bytes, "target", operation->result.bytes, operation->basic ? "result" : "origin");
    operation->target =
        payload_as_kind(&(struct buffer){NULL, target_buffer->count, target_buffer->datatype}, NULL);
    if (fetches)
        operation->result.bytes = bytes;
    else
        operation->target.bytes = operation->operand.bytes;
    return error;
}

static ALWAYS_INLINE int execute(struct win *win, int rank, const struct operation *operation)
{
    struct payload target = operation->target;
    target.address = address_add(win->targets[rank].memory, (intptr_t)target.address);
    int error;
    if (operation->basic)
        error = shared_accumulate(win, rank, operation);
    else if (operation->op == OP_REPLACE)
        error = payload_copy(&target, &operation->operand);
    else
        error = payload_copy(&operation->result, &target);
    win->has_unfenced_stores |= operation->op != OP_NO_OP;
    if (operation->result.bytes > 0)
        window_poll(win);
    return error;
}

/* For this process's own memory, of which CUDA knows some. */
static NEVER_INLINE int execute_near_gpu(struct win *win, const struct operation *operation)
{
    int error = window_await_gpus(win);
    if (error)
        return error;
    struct operation own = *operation;
    own.target = window_own_payload(win, &operation->target);
    if (!own.target.kind)
        return execute(win, win->rank, operation);
    error = gpu_apply_operation(&own);
    if (!error && operation->result.bytes > 0)
        window_poll(win);
    return error;
}

static ALWAYS_INLINE int apply_mapped(struct win *win, int rank, const struct operation *operation)
{
    return unlikely(win->gpu_count) ? execute_near_gpu(win, operation) : execute(win, rank, operation);
}

int window_apply_mapped(struct win *win, int rank, const struct operation *operation)
{
    return apply_mapped(win, rank, operation);
}

/* Outside a direct window, only the memory's owner can keep accumulates atomic. */
static ALWAYS_INLINE bool needs_owner(const struct win *win, int rank, const struct operation *operation)
{
    return !win->is_direct && rank != win->rank && (operation->basic || !win->targets[rank].is_mapped);
}

static ALWAYS_INLINE int issue(struct win *win, const struct target_buffer *target_buffer,
                               struct operation *operation, bool fetches, struct request **request)
{
    int rank = target_buffer->rank;
    if (!target_buffer->datatype->is_committed)
        return fail(MPI_ERR_TYPE, "target_datatype is not committed; call MPI_Type_commit first");
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    if (!window_has_rank(win, rank))
        return window_explain_rank(win, rank, "target_rank");
    int error = measure(target_buffer, fetches, operation);
    if (!error && operation->target.bytes > 0)
        error = locate(win, target_buffer, &operation->target);
    if (!error)
        error = open_target(win, rank, request != NULL);
    if (error || operation->target.bytes == 0)
        return error;
    if (operation->basic && rdma_does_accumulates(win))
        return rdma_accumulate(win, rank, operation, request);
    if (!needs_owner(win, rank, operation))
        return apply_mapped(win, rank, operation);
    return win->rdma && !operation->basic ? rdma_transfer(win, rank, operation, request)
                                          : origin_queue_issue(win, rank, operation, request);
}

static ALWAYS_INLINE int start(struct win *win, const struct target_buffer *target_buffer,
                               struct operation *operation, bool fetches, struct request **request)
{
    int error = issue(win, target_buffer, operation, fetches, request);
    if (!error && request && !*request) {
        /* The program needs no flush to rely on what was fetched, so this orders it before later accesses. */
        atomic_thread_fence(memory_order_acquire);
        *request = request_already_complete;
    }
    return error;
}

int window_put(struct win *win, const struct target_buffer *target_buffer, const struct buffer *origin,
               struct request **request)
{
    if (win->rdma && !request && rdma_try_short_put(win, target_buffer, origin))
        return MPI_SUCCESS;
    return start(win, target_buffer, &(struct operation){.operand = payload_of(origin), .op = OP_REPLACE},
                 false, request);
}

int window_get(struct win *win, const struct target_buffer *target_buffer, const struct buffer *origin,
               struct request **request)
{
    return start(win, target_buffer, &(struct operation){.result = payload_of(origin), .op = OP_NO_OP}, true,
                 request);
}

static int check_same_elements(const struct buffer *buffer, const char *name,
                               const struct target_buffer *target_buffer)
{
    const struct datatype *own = buffer->datatype->basic;
    const struct datatype *other = target_buffer->datatype->basic;
    if (own == other || buffer->count * buffer->datatype->size == 0 || !other)
        return MPI_SUCCESS;
    struct element elements[] = {own ? element_of(own) : (struct element){0}, element_of(other)};
    if (memcmp(&elements[0], &elements[1], sizeof *elements) == 0)
        return MPI_SUCCESS;
    return fail(MPI_ERR_TYPE, "%s is made of %s, but target_datatype of %s", name,
                own ? datatype_name(own) : "several types", datatype_name(other));
}

/* Either buffer may be NULL. */
static int accumulate(struct win *win, const struct target_buffer *target_buffer, const struct buffer *origin,
                      const struct buffer *result, const struct op *op, struct request **request)
{
    struct operation operation = {.basic = target_buffer->datatype->basic, .op = object_index(op)};
    /* Programs describe an empty buffer as MPI_BYTE, whatever the operation. */
    int error = target_buffer->count == 0 && op->is_predefined
                    ? MPI_SUCCESS
                    : check_op_accumulates(op, target_buffer->datatype);
    if (!error && origin) {
        operation.operand = payload_of(origin);
        error = check_same_elements(origin, "origin_datatype", target_buffer);
    }
    if (!error && result) {
        operation.result = payload_of(result);
        error = check_same_elements(result, "result_datatype", target_buffer);
    }
    return error ? error : start(win, target_buffer, &operation, result != NULL, request);
}

int window_accumulate(struct win *win, const struct target_buffer *target_buffer, const struct buffer *origin,
                      const struct op *op, struct request **request)
{
    if (object_index(op) == OP_NO_OP)
        return fail(MPI_ERR_OP, "MPI_NO_OP is only for the calls that fetch");
    return accumulate(win, target_buffer, origin, NULL, op, request);
}

int window_get_accumulate(struct win *win, const struct target_buffer *target_buffer, const void *origin,
                          int64_t count, MPI_Datatype datatype, const struct buffer *result,
                          const struct op *op, struct request **request)
{
    if (object_index(op) == OP_NO_OP)
        return accumulate(win, target_buffer, NULL, result, op, request);
    if (count < 0)
        return fail(MPI_ERR_COUNT, "origin_count is %" PRId64 ", but must be at least 0", count);
    struct buffer buffer = {(char *)origin, count, NULL};
    int error = check_datatype(datatype, "origin_datatype", &buffer.datatype);
    if (!error)
        error = check_buffer(&buffer, buffer.datatype, "origin_addr", "origin_datatype");
    return error ? error : accumulate(win, target_buffer, &buffer, result, op, request);
}

static int check_element(const void *address, const char *name, struct datatype *datatype, int rank)
{
    if (!datatype->is_predefined)
        return fail(MPI_ERR_TYPE, "datatype is derived, but must be predefined");
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    return check_buffer(&(struct buffer){(char *)address, 1, datatype}, datatype, name, "datatype");
}

static ALWAYS_INLINE bool is_on_gpu(const void *address, struct datatype *datatype)
{
    return payload_of(&(struct buffer){(char *)address, 1, datatype}).kind;
}

int window_fetch_and_op(const void *origin, void *result, MPI_Datatype datatype_handle, int rank,
                        int64_t displacement, MPI_Op op_handle, struct win *win)
{
    struct datatype *datatype;
    struct op *op = NULL;
    bool has_operand = op_handle != MPI_NO_OP;
    int error = check_datatype(datatype_handle, "datatype", &datatype);
    if (!error)
        error = check_op(op_handle, "op", &op);
    if (!error)
        error = check_element(result, "result_addr", datatype, rank);
    if (!error && has_operand)
        error = check_element(origin, "origin_addr", datatype, rank);
    if (error)
        return error;
    /* The fast path takes the later calls with this type. */
    if (datatype->family == FAMILY_INTEGER && is_word_type(datatype)) {
        win->counter_type = datatype_handle;
        win->counter_width = datatype->size;
        if (!is_on_gpu(result, datatype) && !(has_operand && is_on_gpu(origin, datatype)) &&
            try_fetch_and_op(origin, result, datatype_handle, rank, displacement, op_handle, win)) {
            window_poll(win);
            return MPI_SUCCESS;
        }
    }
    struct buffer operand = {(char *)origin, 1, datatype};
    return accumulate(win, TARGET_BUFFER(rank, displacement, 1, datatype), has_operand ? &operand : NULL,
                      &(struct buffer){result, 1, datatype}, op, NULL);
}

int window_compare_and_swap(const void *origin, const void *compare, void *result, struct datatype *datatype,
                            int rank, int64_t displacement, struct win *win)
{
    int error = check_element(origin, "origin_addr", datatype, rank);
    if (!error)
        error = check_element(compare, "compare_addr", datatype, rank);
    if (!error)
        error = check_element(result, "result_addr", datatype, rank);
    if (!error && !is_integral(datatype))
        error = fail(MPI_ERR_TYPE, "datatype is %s, but must be an integer, logical or byte type",
                     datatype_name(datatype));
    if (error)
        return error;
    char *word;
    if (is_word_type(datatype) && find_word(win, rank, displacement, datatype->size, &word) &&
        !is_on_gpu(origin, datatype) && !is_on_gpu(compare, datatype) && !is_on_gpu(result, datatype)) {
        word_swap(word, datatype->size, compare, origin, result);
        window_poll(win);
        return MPI_SUCCESS;
    }
    struct operation operation = {.operand = payload_of(&(struct buffer){(char *)origin, 1, datatype}),
                                  .result = payload_of(&(struct buffer){result, 1, datatype}),
                                  .compare = compare,
                                  .basic = datatype,
                                  .op = OP_REPLACE};
    char compared[COMPARED_LIMIT];
    struct payload given = payload_of(&(struct buffer){(char *)compare, 1, datatype});
    if (unlikely(given.kind) && rank != MPI_PROC_NULL) {
        error = payload_read(&given, 0, compared, given.bytes);
        operation.compare = compared;
    }
    return error ? error : issue(win, TARGET_BUFFER(rank, displacement, 1, datatype), &operation, true, NULL);
}
