#include "coll/schedule/schedule.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/library_lock.h"
#include "engine/receive_by_polling.h"
#include "engine/receive_fast_path.h"
#include "engine/revocation.h"

enum { FREE_SCHEDULE_LIMIT = 16 };

/* A nonblocking schedule polls about as long as recording and resuming its other steps would take. */
enum { NONBLOCKING_SPINS = 16 };

struct schedule_callbacks schedule_callbacks;

static const struct payload nothing;

/* Schedules that ended, kept for the next nonblocking collectives. */
static struct schedule *free_schedules[FREE_SCHEDULE_LIMIT];
static int free_schedule_count;

static COLD void keep_error(struct schedule *schedule, int error)
{
    if (!schedule->error)
        schedule->error = error;
    if (error == MPIX_ERR_PROC_FAILED)
        comm_close_collectives(schedule->team->comm);
    const struct history_entry *entry = history_find(schedule->team->comm, schedule->tag);
    schedule->is_cancelled = entry && entry->is_cancelled;
    schedule->is_draining |= !schedule->is_direct || schedule->is_cancelled;
    schedule->team->comm->coll_state->has_failed = true;
}

void schedule_fail_for_memory(struct schedule *schedule)
{
    schedule->error = fail_no_memory("the work space of a collective");
    schedule->is_draining = true;
}

/* A copy of a full array with twice the capacity, or NULL. */
static NEVER_INLINE void *enlarge(struct schedule *schedule, const void *array, int *capacity,
                                  int64_t element_size)
{
    int64_t bytes = *capacity * element_size;
    void *larger = schedule_scratch(schedule, 2 * bytes);
    if (!larger)
        return NULL;
    *capacity *= 2;
    return memcpy(larger, array, bytes);
}

/* Running steps */

static bool make_room_for_transfer(struct schedule *schedule)
{
    if (likely(schedule->transfer_count < schedule->transfer_capacity))
        return true;
    struct transfer *larger =
        enlarge(schedule, schedule->transfers, &schedule->transfer_capacity, sizeof *larger);
    if (larger)
        schedule->transfers = larger;
    return larger;
}

static ALWAYS_INLINE void start_transfer(struct schedule *schedule, bool is_send, struct comm *comm, int rank,
                                         const struct payload *payload)
{
    if (unlikely(schedule->is_cancelled) || !make_room_for_transfer(schedule))
        return;
    if (unlikely(is_send ? schedule->is_draining : schedule->error == MPI_ERR_NO_MEM))
        payload = &nothing;
    struct envelope envelope = {comm, LANE_COLLECTIVE, rank, schedule->tag};
    struct request *request;
    int error =
        is_send ? send_start(&envelope, payload, &request) : receive_start(&envelope, payload, &request);
    if (unlikely(error)) {
        keep_error(schedule, error);
        /* A GPU that has failed must not leave the receiver waiting. */
        if (!is_send || !payload->kind || send_start(&envelope, &nothing, &request) != MPI_SUCCESS)
            return;
    }
    if (request)
        schedule->transfers[schedule->transfer_count++] =
            (struct transfer){request, is_send ? 0 : payload->bytes};
}

static COLD int explain_short_message(const struct request *receive, int64_t expected)
{
    if (receive->payload.bytes == 0)
        return error_mark_secondary(
            fail(MPI_ERR_OTHER, "rank %d of %s passed on no data, since the collective had failed there",
                 receive->entry.source, comm_name(receive->comm)));
    return fail(MPI_ERR_NOT_SAME,
                "rank %d of %s sent %" PRId64 " bytes where %" PRId64 " were due; the ranks' counts or "
                "datatypes differ",
                receive->entry.source, comm_name(receive->comm), receive->payload.bytes, expected);
}

static void finish_transfer(struct schedule *schedule, const struct transfer *transfer)
{
    struct request *request = transfer->request;
    if (unlikely(request->error))
        keep_error(schedule, request->error);
    bool is_short = transfer->expected > 0 && request->payload.bytes < transfer->expected;
    if (unlikely(is_short) && (!schedule->is_direct || schedule->has_exact_lengths) && !schedule->error)
        keep_error(schedule, explain_short_message(request, transfer->expected));
    request_destroy(request);
}

/* Messages of blocking collectives arrive in order. So if this rank must wait for one while an earlier one
 * from the same rank lies unreceived, their calls were mismatched. */
static NEVER_INLINE void check_for_stray(struct schedule *schedule, const struct request *request)
{
    const struct comm *comm = schedule->team->comm;
    const struct match_entry *first = match_first(&comm->lanes[LANE_COLLECTIVE].unexpected);
    if (request->state == REQUEST_POSTED && request->comm == comm && first->source == request->entry.source &&
        !comm->closed_lanes && !comm->coll_state->has_failed && schedule_is_over(comm, first->tag))
        keep_error(schedule, history_explain_stray(comm, first));
}

/* Whether the round is over. It always is, for a blocking schedule. */
static bool end_round(struct schedule *schedule)
{
    for (; schedule->finished_count < schedule->transfer_count; schedule->finished_count++) {
        const struct transfer *transfer = &schedule->transfers[schedule->finished_count];
        if (transfer->request->state != REQUEST_COMPLETE) {
            if (schedule->request)
                return false;
            if (match_first(&schedule->team->comm->lanes[LANE_COLLECTIVE].unexpected))
                check_for_stray(schedule, transfer->request);
            request_wait(transfer->request);
        }
        finish_transfer(schedule, transfer);
    }
    schedule->finished_count = 0;
    schedule->transfer_count = 0;
    return true;
}

static void copy(struct schedule *schedule, const struct payload *to, const struct payload *from)
{
    if (unlikely(schedule->is_draining))
        return;
    int error = payload_copy(to, from);
    if (unlikely(error))
        keep_error(schedule, error);
    else if (unlikely(from->bytes > to->bytes))
        keep_error(schedule, fail(MPI_ERR_TRUNCATE,
                                  "this rank's own block of %" PRId64 " bytes does not fit the %" PRId64
                                  " bytes that are to receive it",
                                  from->bytes, to->bytes));
}

static ALWAYS_INLINE void combine(struct schedule *schedule, const char *left, const char *right,
                                  char *result, int64_t count)
{
    if (unlikely(schedule->is_draining) || count == 0)
        return;
    if (unlikely(schedule->gpu)) {
        int error = op_combine(schedule->op, schedule->datatype, left, right, result, count);
        if (error)
            keep_error(schedule, error);
    } else if (likely(schedule->op->is_predefined) || result != left) {
        op_combine_on_host(schedule->op, schedule->datatype, left, right, result, count);
    } else {
        struct payload to = payload_as_kind(&(struct buffer){result, count, schedule->datatype}, NULL);
        struct payload from =
            payload_as_kind(&(struct buffer){(char *)right, count, schedule->datatype}, NULL);
        op_combine_on_host(schedule->op, schedule->datatype, left, right, (char *)right, count);
        payload_copy(&to, &from);
    }
}

/* False if the step has to be tried again. */
static bool run_step(struct schedule *schedule, const struct step *step)
{
    if (step->kind == STEP_WAIT)
        return end_round(schedule);
    if (step->kind == STEP_COMBINE)
        combine(schedule, step->left, step->right, step->result, step->count);
    else if (step->kind == STEP_COPY)
        copy(schedule, &step->payload, &step->source);
    else
        start_transfer(schedule, step->kind == STEP_SEND, step->comm, step->rank, &step->payload);
    return true;
}

/* Adding steps */

static void for_each_layout(const struct step *step, void (*action)(struct datatype *))
{
    if (step->kind <= STEP_COPY && step->payload.layout)
        action(step->payload.layout);
    if (step->kind == STEP_COPY && step->source.layout)
        action(step->source.layout);
}

static void record(struct schedule *schedule, const struct step *step)
{
    if (schedule->step_count == schedule->step_capacity) {
        struct step *larger = enlarge(schedule, schedule->steps, &schedule->step_capacity, sizeof *larger);
        if (!larger)
            return;
        schedule->steps = larger;
    }
    schedule->steps[schedule->step_count++] = *step;
    for_each_layout(step, datatype_retain);
}

static NEVER_INLINE void add_transfer(struct schedule *schedule, int kind, const struct team *team,
                                      int member, const struct payload *payload)
{
    int rank = team_member(team, member);
    if (schedule->is_recording)
        record(schedule, &(struct step){kind, rank, .payload = *payload, .comm = team->comm});
    else
        start_transfer(schedule, kind == STEP_SEND, team->comm, rank, payload);
}

void schedule_send(struct schedule *schedule, const struct team *team, int to, const struct payload *payload)
{
    struct envelope envelope = {team->comm, LANE_COLLECTIVE, team_member(team, to), schedule->tag};
    if (unlikely(schedule->is_recording || schedule->error || payload->bytes > COPY_INLINE_LIMIT) ||
        !send_fast_path(&envelope, payload))
        add_transfer(schedule, STEP_SEND, team, to, payload);
}

void schedule_receive(struct schedule *schedule, const struct team *team, int from,
                      const struct payload *payload)
{
    add_transfer(schedule, STEP_RECEIVE, team, from, payload);
}

void schedule_wait(struct schedule *schedule)
{
    if (!schedule->is_recording && end_round(schedule))
        return;
    schedule->is_recording = true;
    record(schedule, &(struct step){.kind = STEP_WAIT});
}

void schedule_receive_last(struct schedule *schedule, const struct team *team, int from,
                           const struct payload *payload)
{
    struct envelope envelope = {team->comm, LANE_COLLECTIVE, team_member(team, from), schedule->tag};
    int tag;
    int64_t bytes = payload->bytes;
    int spins = schedule->request ? NONBLOCKING_SPINS : FAST_PATH_SPINS;
    if (!schedule->is_recording && schedule->transfer_count == 0 && !schedule->error &&
        (receive_fast_path(&envelope, payload, spins, &tag, &bytes) ||
         (!schedule->request && receive_by_polling(&envelope, payload, &tag, &bytes))))
        return;
    schedule_receive(schedule, team, from, payload);
    schedule_wait(schedule);
}

void schedule_copy(struct schedule *schedule, const struct payload *to, const struct payload *from)
{
    if (from->bytes == 0 || payloads_coincide(to, from))
        return;
    if (schedule->is_recording)
        record(schedule, &(struct step){STEP_COPY, .payload = *to, .source = *from});
    else
        copy(schedule, to, from);
}

void schedule_combine(struct schedule *schedule, const char *left, const char *right, char *result,
                      int64_t count)
{
    if (schedule->is_recording)
        record(schedule,
               &(struct step){STEP_COMBINE, .left = left, .right = right, .result = result, .count = count});
    else
        combine(schedule, left, right, result, count);
}

/* Schedules as requests */

/* Runs steps until one would wait. True once the last round is over. */
static bool advance(struct schedule *schedule)
{
    while (schedule->next_step < schedule->step_count &&
           run_step(schedule, &schedule->steps[schedule->next_step]))
        schedule->next_step++;
    return schedule->next_step == schedule->step_count && end_round(schedule);
}

static bool is_nonblocking(const struct schedule *schedule)
{
    return (schedule->tag & TAG_FORM_MASK) == FORM_NONBLOCKING;
}

/* Sequence numbers wrap around. A nonblocking schedule runs no step while an earlier one with the same tag
 * may be unfinished, so that their messages stay in order between any two ranks. */
static bool is_tag_busy(const struct schedule *schedule)
{
    const struct link *oldest = schedule->team->comm->coll_state->unfinished.first;
    return oldest && is_nonblocking(schedule) &&
           schedule->sequence - CONTAINER_OF(oldest, struct schedule, unfinished)->sequence >=
               TAG_SEQUENCE_LIMIT;
}

static bool resume(struct task *task)
{
    struct schedule *schedule = CONTAINER_OF(task, struct schedule, task);
    int first = schedule->next_step;
    if (is_tag_busy(schedule) || !advance(schedule))
        return schedule->next_step > first;
    task_stop(task);
    if (is_nonblocking(schedule))
        list_remove(&schedule->team->comm->coll_state->unfinished, &schedule->unfinished);
    request_complete(schedule->request, schedule->error);
    return true;
}

/* Starts the first round at once, so that it does not depend on the program's next call. */
static void launch(struct schedule *schedule)
{
    bool has_steps = schedule->step_count > 0 || schedule->transfer_count > 0;
    if (!has_steps || (!is_tag_busy(schedule) && advance(schedule))) {
        request_complete(schedule->request, schedule->error);
        return;
    }
    if (is_nonblocking(schedule))
        list_append(&schedule->team->comm->coll_state->unfinished, &schedule->unfinished);
    task_start(&schedule->task);
}

static int await_vector(const struct schedule *schedule, const char *vector, int64_t count)
{
    struct payload payload = payload_of(&(struct buffer){(char *)vector, count, schedule->datatype});
    return payload_await_producer(&payload);
}

/* Every buffer of the program's is in some step. */
static NEVER_INLINE int await_producers(const struct schedule *schedule)
{
    int error = MPI_SUCCESS;
    for (const struct step *step = schedule->steps; step < schedule->steps + schedule->step_count && !error;
         step++) {
        if (step->kind <= STEP_COPY)
            error = payload_await_producer(&step->payload);
        if (step->kind == STEP_COPY && !error)
            error = payload_await_producer(&step->source);
        if (step->kind == STEP_COMBINE)
            error = first_error(await_vector(schedule, step->left, step->count),
                                first_error(await_vector(schedule, step->right, step->count),
                                            await_vector(schedule, step->result, step->count)));
    }
    return error;
}

static int replay(struct request *request)
{
    struct schedule *schedule = request->subject;
    request->error = MPI_SUCCESS;
    schedule->error = MPI_SUCCESS;
    schedule->is_draining = false;
    schedule->is_cancelled = false;
    schedule->next_step = 0;
    int error = cuda_may_be_loaded() && !is_stream_ordered ? await_producers(schedule) : MPI_SUCCESS;
    if (error)
        keep_error(schedule, error);
    launch(schedule);
    return MPI_SUCCESS;
}

static int destroy(struct request *request)
{
    struct schedule *schedule = request->subject;
    for (int i = 0; i < schedule->step_count; i++)
        for_each_layout(&schedule->steps[i], datatype_release);
    if (schedule->op) {
        op_release(schedule->op);
        datatype_release(schedule->datatype);
    }
    scratch_close(&schedule->scratch);
    if (free_schedule_count < FREE_SCHEDULE_LIMIT)
        free_schedules[free_schedule_count++] = schedule;
    else
        free(schedule);
    return MPI_SUCCESS;
}

static const struct request_class nonblocking_class = {
    .noun = "a nonblocking collective", .destroy = destroy, .must_complete = true};
static const struct request_class persistent_class = {
    .noun = "a persistent collective", .start = replay, .destroy = destroy, .must_complete = true};

static ALWAYS_INLINE struct schedule *create_with_request(struct comm *comm,
                                                          const struct request_class *class)
{
    struct schedule *schedule =
        free_schedule_count > 0 ? free_schedules[--free_schedule_count] : malloc(sizeof *schedule);
    if (!schedule) {
        (void)fail_no_memory(class->noun);
        return NULL;
    }
    if (request_create(class, comm, schedule, &schedule->request)) {
        free(schedule);
        return NULL;
    }
    schedule->steps = schedule->inline_steps;
    schedule->step_count = 0;
    schedule->step_capacity = INLINE_STEPS;
    schedule->next_step = 0;
    schedule->task = (struct task){.step = resume};
    return schedule;
}

/* Collective. Ranks free their requests at different times, so a number is free only if it is on all. */
static int restart_persistent_tags(struct comm *comm)
{
    struct number_pool *pool = &comm->coll_state->persistent_tags;
    if (!number_pool_restart(pool, TAG_SEQUENCE_LIMIT))
        error_fatal("out of memory for the tags of persistent collectives");
    const struct request *request;
    for (uint32_t index = 0; (request = object_next(OBJECT_REQUEST, &index));)
        if (request->kind == REQUEST_COMPOUND && request->class == &persistent_class && request->comm == comm)
            number_pool_reserve(pool, ((const struct schedule *)request->subject)->tag >> TAG_SEQUENCE_SHIFT);
    return schedule_callbacks.allreduce(comm->united ? comm->united : comm, pool->reserved,
                                        TAG_SEQUENCE_LIMIT / 8, DATATYPE_BYTE, OP_BOR);
}

/* The sequence number for the tag of a persistent schedule: one that no live schedule has, on any rank. */
static int number_persistent(struct comm *comm, uint32_t *number)
{
    struct number_pool *pool = &comm->coll_state->persistent_tags;
    if (number_pool_take(pool, TAG_SEQUENCE_LIMIT, number))
        return MPI_SUCCESS;
    int error = restart_persistent_tags(comm);
    if (error || number_pool_take(pool, TAG_SEQUENCE_LIMIT, number))
        return error;
    return fail(MPI_ERR_NO_MEM, "%s has %d persistent collectives, which is the limit; free some",
                comm_name(comm), TAG_SEQUENCE_LIMIT);
}

/* Enters the collective in the history, and returns its tag, which holds the low bits of `number`. */
static ALWAYS_INLINE int assign_tag(struct comm *comm, struct coll_signature signature, int form,
                                    uint32_t number)
{
    uint32_t sequence = (*schedule_count(comm, form))++;
    uint32_t flags = (comm_is_inter(comm) ? TAG_INTER : 0) | form;
    int tag =
        (int)((number << TAG_SEQUENCE_SHIFT | signature_digest(&signature) << TAG_DIGEST_SHIFT | flags) &
              INT32_MAX);
    history.entries[history.count++ % HISTORY_LENGTH] = (struct history_entry){.comm = comm_own_id(comm),
                                                                               .sequence = sequence,
                                                                               .tag = tag,
                                                                               .signature = signature,
                                                                               .function = caller.function};
    return tag;
}

static ALWAYS_INLINE void open_schedule(struct schedule *schedule, struct comm *comm,
                                        struct coll_signature signature, int form, uint32_t number)
{
    schedule->team = &comm->coll_state->everyone;
    schedule->tag = assign_tag(comm, signature, form, number);
    schedule->error = MPI_SUCCESS;
    schedule->is_recording = form == FORM_PERSISTENT;
    schedule->is_draining = false;
    schedule->is_cancelled = false;
    schedule->is_direct = false;
    schedule->is_staged = false;
    schedule->has_exact_lengths = signature.bytes != BYTES_VARY;
    schedule->op = NULL;
    schedule->gpu = NULL;
    schedule->transfers = schedule->inline_transfers;
    schedule->transfer_count = 0;
    schedule->transfer_capacity = INLINE_TRANSFERS;
    schedule->finished_count = 0;
    scratch_open(&schedule->scratch);
}

static NEVER_INLINE struct schedule *begin_any(struct schedule *storage, struct comm *comm,
                                               struct coll_signature signature, int form)
{
    if (!comm->coll_state && coll_state_create(comm))
        return NULL;
    uint32_t number = *schedule_count(comm, form);
    int error = form == FORM_PERSISTENT ? number_persistent(comm, &number) : MPI_SUCCESS;
    struct schedule *schedule = storage;
    if (form != FORM_BLOCKING)
        schedule =
            create_with_request(comm, form == FORM_PERSISTENT ? &persistent_class : &nonblocking_class);
    if (unlikely(!schedule))
        return NULL;
    /* The two groups of an intercommunicator name the root differently, and may give different lengths. */
    if (unlikely(comm_is_inter(comm)))
        signature = (struct coll_signature){signature.collective, signature.op, -1, BYTES_VARY};
    open_schedule(schedule, comm, signature, form, number);
    schedule->sequence = number;
    schedule->error = error;
    schedule->is_recording |= is_tag_busy(schedule);
    if (unlikely(comm->closed_lanes))
        keep_error(schedule, comm_explain_closed_lane(comm));
    return schedule;
}

static NEVER_INLINE struct schedule *begin_nonblocking(struct comm *comm, struct coll_signature signature)
{
    struct schedule *schedule = create_with_request(comm, &nonblocking_class);
    if (unlikely(!schedule))
        return NULL;
    schedule->sequence = comm->coll_state->nonblocking_count;
    open_schedule(schedule, comm, signature, FORM_NONBLOCKING, schedule->sequence);
    schedule->is_recording = is_tag_busy(schedule);
    return schedule;
}

/* The usual forms on a sound intracommunicator have paths of their own. */
struct schedule *schedule_begin(struct schedule *storage, struct comm *comm, struct coll_signature signature,
                                const struct form *form)
{
    storage->request = NULL;
    if (unlikely(form->kind == FORM_PERSISTENT || !comm->coll_state || comm_is_inter(comm) ||
                 comm->closed_lanes))
        return begin_any(storage, comm, signature, form->kind);
    if (form->kind == FORM_NONBLOCKING)
        return begin_nonblocking(comm, signature);
    open_schedule(storage, comm, signature, FORM_BLOCKING, comm->collectives);
    return storage;
}

static NEVER_INLINE int return_request(struct schedule *schedule, const struct form *form)
{
    int error = schedule->error;
    if (schedule->op) {
        op_retain(schedule->op);
        datatype_retain(schedule->datatype);
    }
    if (form->kind == FORM_PERSISTENT && error) {
        request_destroy(schedule->request);
        return error;
    }
    *form->request = schedule->request;
    if (form->kind == FORM_NONBLOCKING)
        launch(schedule);
    return MPI_SUCCESS;
}

int schedule_end(struct schedule *schedule, const struct form *form)
{
    if (unlikely(schedule->is_staged)) {
        schedule_wait(schedule);
        schedule_copy(schedule, &schedule->staged_output[0], &schedule->staged_output[1]);
    }
    if (schedule->request)
        return return_request(schedule, form);
    if (schedule->transfer_count > 0)
        end_round(schedule);
    scratch_close(&schedule->scratch);
    return schedule->error;
}
