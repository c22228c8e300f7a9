#include "coll/schedule/schedule.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/library_lock.h"
#include "coll/algorithms/internal.h"
#include "engine/receive_fast_path.h"
#include "engine/revocation.h"

enum { SPARE_LIMIT = 16 };

/* A nonblocking plan looks for a message for about as long as it would take to record the rest and resume it.
 */
enum { NONBLOCKING_SPINS = 16 };

static const struct payload nothing;

/* Plans that ended, kept for the next nonblocking collectives. */
static struct plan *spares[SPARE_LIMIT];
static int spare_count;

static COLD void keep_error(struct plan *plan, int error)
{
    if (!plan->error)
        plan->error = error;
    if (error == MPIX_ERR_PROC_FAILED)
        comm_close_collectives(plan->team->comm);
    const struct journal_entry *entry = journal_find(plan->team->comm, plan->tag);
    plan->is_called_off = entry && entry->is_called_off;
    plan->is_draining |= !plan->is_direct || plan->is_called_off;
    plan->team->comm->coll_state->has_failed = true;
}

void plan_fail_for_memory(struct plan *plan)
{
    plan->error = fail_no_memory("the work space of a collective");
    plan->is_draining = true;
}

/* A copy of a full array with twice the capacity, or NULL. */
static NEVER_INLINE void *enlarge(struct plan *plan, const void *array, int *capacity, int64_t element_size)
{
    int64_t bytes = *capacity * element_size;
    void *larger = plan_scratch(plan, 2 * bytes);
    if (!larger)
        return NULL;
    *capacity *= 2;
    return memcpy(larger, array, bytes);
}

/* Taking steps */

static bool make_room_for_transfer(struct plan *plan)
{
    if (likely(plan->transfer_count < plan->transfer_capacity))
        return true;
    struct transfer *larger = enlarge(plan, plan->transfers, &plan->transfer_capacity, sizeof *larger);
    if (larger)
        plan->transfers = larger;
    return larger;
}

static ALWAYS_INLINE void start_transfer(struct plan *plan, bool is_send, struct comm *comm, int rank,
                                         const struct payload *payload)
{
    if (unlikely(plan->is_called_off) || !make_room_for_transfer(plan))
        return;
    if (unlikely(is_send ? plan->is_draining : plan->error == MPI_ERR_NO_MEM))
        payload = &nothing;
    struct envelope envelope = {comm, LANE_COLLECTIVE, rank, plan->tag};
    struct request *request;
    int error =
        is_send ? send_start(&envelope, payload, &request) : receive_start(&envelope, payload, &request);
    if (unlikely(error))
        keep_error(plan, error);
    else if (request)
        plan->transfers[plan->transfer_count++] = (struct transfer){request, is_send ? 0 : payload->bytes};
}

static COLD int explain_shortfall(const struct request *receive, int64_t expected)
{
    if (receive->payload.bytes == 0)
        return fail(MPI_ERR_OTHER, "rank %d of %s passed on no data, since the collective had failed there",
                    receive->entry.source, comm_name(receive->comm));
    return fail(MPI_ERR_NOT_SAME,
                "rank %d of %s sent %" PRId64 " bytes where %" PRId64 " were due; the ranks' counts or "
                "datatypes differ",
                receive->entry.source, comm_name(receive->comm), receive->payload.bytes, expected);
}

static void settle(struct plan *plan, const struct transfer *transfer)
{
    struct request *request = transfer->request;
    if (unlikely(request->error))
        keep_error(plan, request->error);
    bool is_short = transfer->expected > 0 && request->payload.bytes < transfer->expected;
    if (unlikely(is_short) && (!plan->is_direct || plan->has_exact_lengths) && !plan->error)
        keep_error(plan, explain_shortfall(request, transfer->expected));
    request_destroy(request);
}

/* A rank's messages for blocking collectives come in order. So if this rank has to wait for one while it
 * holds another from the same rank, the two have disagreed. */
static NEVER_INLINE void check_for_stray(struct plan *plan, const struct request *request)
{
    const struct comm *comm = plan->team->comm;
    const struct match_entry *first = match_first(&comm->lanes[LANE_COLLECTIVE].unexpected);
    if (request->state == REQUEST_POSTED && request->comm == comm && first->source == request->entry.source &&
        !comm->closed_lanes && !comm->coll_state->has_failed && plan_is_over(comm, first->tag))
        keep_error(plan, journal_explain_stray(comm, first));
}

/* Whether the round is over. It always is, for a blocking plan. */
static bool end_round(struct plan *plan)
{
    for (; plan->settled_count < plan->transfer_count; plan->settled_count++) {
        const struct transfer *transfer = &plan->transfers[plan->settled_count];
        if (transfer->request->state != REQUEST_COMPLETE) {
            if (plan->request)
                return false;
            if (match_first(&plan->team->comm->lanes[LANE_COLLECTIVE].unexpected))
                check_for_stray(plan, transfer->request);
            request_wait(transfer->request);
        }
        settle(plan, transfer);
    }
    plan->settled_count = 0;
    plan->transfer_count = 0;
    return true;
}

static void copy(struct plan *plan, const struct payload *to, const struct payload *from)
{
    if (unlikely(plan->is_draining))
        return;
    payload_copy(to, from);
    if (unlikely(from->bytes > to->bytes))
        keep_error(plan, fail(MPI_ERR_TRUNCATE,
                              "this rank's own block of %" PRId64 " bytes does not fit the %" PRId64
                              " bytes that are to receive it",
                              from->bytes, to->bytes));
}

static ALWAYS_INLINE void combine(struct plan *plan, const char *left, const char *right, char *result,
                                  int64_t count)
{
    if (unlikely(plan->is_draining) || count == 0)
        return;
    if (likely(plan->op->is_predefined) || result != left) {
        op_combine(plan->op, plan->datatype, left, right, result, count);
        return;
    }
    struct payload to = payload_of(&(struct buffer){result, count, plan->datatype});
    struct payload from = payload_of(&(struct buffer){(char *)right, count, plan->datatype});
    op_combine(plan->op, plan->datatype, left, right, (char *)right, count);
    payload_copy(&to, &from);
}

/* False if the step has to be tried again. */
static bool take_step(struct plan *plan, const struct step *step)
{
    if (step->kind == STEP_WAIT)
        return end_round(plan);
    if (step->kind == STEP_COMBINE)
        combine(plan, step->left, step->right, step->result, step->count);
    else if (step->kind == STEP_COPY)
        copy(plan, &step->payload, &step->source);
    else
        start_transfer(plan, step->kind == STEP_SEND, step->comm, step->rank, &step->payload);
    return true;
}

/* Naming steps */

static void for_each_layout(const struct step *step, void (*action)(struct datatype *))
{
    if (step->kind <= STEP_COPY && step->payload.layout)
        action(step->payload.layout);
    if (step->kind == STEP_COPY && step->source.layout)
        action(step->source.layout);
}

static void record(struct plan *plan, const struct step *step)
{
    if (plan->step_count == plan->step_capacity) {
        struct step *larger = enlarge(plan, plan->steps, &plan->step_capacity, sizeof *larger);
        if (!larger)
            return;
        plan->steps = larger;
    }
    plan->steps[plan->step_count++] = *step;
    for_each_layout(step, datatype_retain);
}

static NEVER_INLINE void name_transfer(struct plan *plan, int kind, const struct team *team, int member,
                                       const struct payload *payload)
{
    int rank = team_member(team, member);
    if (plan->is_recording)
        record(plan, &(struct step){kind, rank, .payload = *payload, .comm = team->comm});
    else
        start_transfer(plan, kind == STEP_SEND, team->comm, rank, payload);
}

void plan_send(struct plan *plan, const struct team *team, int to, const struct payload *payload)
{
    struct envelope envelope = {team->comm, LANE_COLLECTIVE, team_member(team, to), plan->tag};
    if (unlikely(plan->is_recording || plan->error || payload->bytes > COPY_INLINE_LIMIT) ||
        !send_express(&envelope, payload))
        name_transfer(plan, STEP_SEND, team, to, payload);
}

void plan_receive(struct plan *plan, const struct team *team, int from, const struct payload *payload)
{
    name_transfer(plan, STEP_RECEIVE, team, from, payload);
}

void plan_wait(struct plan *plan)
{
    if (!plan->is_recording && end_round(plan))
        return;
    plan->is_recording = true;
    record(plan, &(struct step){.kind = STEP_WAIT});
}

void plan_receive_last(struct plan *plan, const struct team *team, int from, const struct payload *payload)
{
    struct envelope envelope = {team->comm, LANE_COLLECTIVE, team_member(team, from), plan->tag};
    int tag;
    int64_t bytes = payload->bytes;
    int spins = plan->request ? NONBLOCKING_SPINS : EXPRESS_SPINS;
    if (!plan->is_recording && plan->transfer_count == 0 && !plan->error &&
        receive_express(&envelope, payload, spins, &tag, &bytes))
        return;
    plan_receive(plan, team, from, payload);
    plan_wait(plan);
}

void plan_copy(struct plan *plan, const struct payload *to, const struct payload *from)
{
    if (from->bytes == 0 || payloads_coincide(to, from))
        return;
    if (plan->is_recording)
        record(plan, &(struct step){STEP_COPY, .payload = *to, .source = *from});
    else
        copy(plan, to, from);
}

void plan_combine(struct plan *plan, const char *left, const char *right, char *result, int64_t count)
{
    if (plan->is_recording)
        record(plan,
               &(struct step){STEP_COMBINE, .left = left, .right = right, .result = result, .count = count});
    else
        combine(plan, left, right, result, count);
}

/* Plans as requests */

/* Takes what steps it can. True once the last round is over. */
static bool advance(struct plan *plan)
{
    while (plan->next_step < plan->step_count && take_step(plan, &plan->steps[plan->next_step]))
        plan->next_step++;
    return plan->next_step == plan->step_count && end_round(plan);
}

static bool is_nonblocking(const struct plan *plan)
{
    return (plan->tag & TAG_FORM_MASK) == FORM_NONBLOCKING;
}

/* A nonblocking plan takes no step while an earlier one with its tag may be unfinished. The messages of the
 * two then keep their order between any two ranks. */
static bool is_tag_busy(const struct plan *plan)
{
    const struct link *oldest = plan->team->comm->coll_state->unfinished.first;
    return oldest && is_nonblocking(plan) &&
           plan->sequence - CONTAINER_OF(oldest, struct plan, unfinished)->sequence >= TAG_SEQUENCE_LIMIT;
}

static bool resume(struct task *task)
{
    struct plan *plan = CONTAINER_OF(task, struct plan, task);
    int first = plan->next_step;
    if (is_tag_busy(plan) || !advance(plan))
        return plan->next_step > first;
    task_stop(task);
    if (is_nonblocking(plan))
        list_remove(&plan->team->comm->coll_state->unfinished, &plan->unfinished);
    request_complete(plan->request, plan->error);
    return true;
}

/* The first round leaves at once, whatever the program does next. */
static void launch(struct plan *plan)
{
    if (!is_tag_busy(plan) && advance(plan)) {
        request_complete(plan->request, plan->error);
        return;
    }
    if (is_nonblocking(plan))
        list_append(&plan->team->comm->coll_state->unfinished, &plan->unfinished);
    task_start(&plan->task);
}

static int replay(struct request *request)
{
    struct plan *plan = request->subject;
    request->error = MPI_SUCCESS;
    plan->error = MPI_SUCCESS;
    plan->is_draining = false;
    plan->is_called_off = false;
    plan->next_step = 0;
    launch(plan);
    return MPI_SUCCESS;
}

static int destroy(struct request *request)
{
    struct plan *plan = request->subject;
    for (int i = 0; i < plan->step_count; i++)
        for_each_layout(&plan->steps[i], datatype_release);
    if (plan->op) {
        op_release(plan->op);
        datatype_release(plan->datatype);
    }
    scratch_close(&plan->scratch);
    if (spare_count < SPARE_LIMIT)
        spares[spare_count++] = plan;
    else
        free(plan);
    return MPI_SUCCESS;
}

static const struct request_class nonblocking_class = {
    .noun = "a nonblocking collective", .destroy = destroy, .must_complete = true};
static const struct request_class persistent_class = {
    .noun = "a persistent collective", .start = replay, .destroy = destroy, .must_complete = true};

static struct plan *create_with_request(struct comm *comm, const struct request_class *class)
{
    struct plan *plan = spare_count > 0 ? spares[--spare_count] : malloc(sizeof *plan);
    if (!plan) {
        (void)fail_no_memory(class->noun);
        return NULL;
    }
    if (request_create(class, comm, plan, &plan->request)) {
        free(plan);
        return NULL;
    }
    plan->steps = plan->steps_at_hand;
    plan->step_count = 0;
    plan->step_capacity = STEPS_AT_HAND;
    plan->next_step = 0;
    plan->task = (struct task){.step = resume};
    return plan;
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
            number_pool_reserve(pool, ((const struct plan *)request->subject)->tag >> TAG_SEQUENCE_SHIFT);
    return service_allreduce(comm->united ? comm->united : comm, pool->reserved, TAG_SEQUENCE_LIMIT / 8,
                             DATATYPE_BYTE, OP_BOR);
}

/* The sequence number for the tag of a persistent plan: one that no live plan has, on any rank. */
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

/* Enters the collective in the journal, and returns its tag, which holds the low bits of `number`. */
static ALWAYS_INLINE int take_turn(struct comm *comm, struct terms terms, int form, uint32_t number)
{
    uint32_t sequence = (*plan_count(comm, form))++;
    uint32_t manner = (comm_is_inter(comm) ? TAG_INTER : 0) | form;
    int tag =
        (int)((number << TAG_SEQUENCE_SHIFT | terms_digest(&terms) << TAG_DIGEST_SHIFT | manner) & INT32_MAX);
    journal.entries[journal.count++ % JOURNAL_LENGTH] = (struct journal_entry){.comm = comm_own_id(comm),
                                                                               .sequence = sequence,
                                                                               .tag = tag,
                                                                               .terms = terms,
                                                                               .function = caller.function};
    return tag;
}

static ALWAYS_INLINE void open_plan(struct plan *plan, struct comm *comm, struct terms terms, int form,
                                    uint32_t number)
{
    plan->team = &comm->coll_state->everyone;
    plan->tag = take_turn(comm, terms, form, number);
    plan->error = MPI_SUCCESS;
    plan->is_recording = form == FORM_PERSISTENT;
    plan->is_draining = false;
    plan->is_called_off = false;
    plan->is_direct = false;
    plan->has_exact_lengths = terms.bytes != BYTES_VARY;
    plan->op = NULL;
    plan->transfers = plan->transfers_at_hand;
    plan->transfer_count = 0;
    plan->transfer_capacity = TRANSFERS_AT_HAND;
    plan->settled_count = 0;
    scratch_open(&plan->scratch);
}

static NEVER_INLINE struct plan *begin_any(struct plan *storage, struct comm *comm, struct terms terms,
                                           int form)
{
    if (!comm->coll_state && coll_state_create(comm))
        return NULL;
    uint32_t number = *plan_count(comm, form);
    int error = form == FORM_PERSISTENT ? number_persistent(comm, &number) : MPI_SUCCESS;
    struct plan *plan = storage;
    if (form != FORM_BLOCKING)
        plan = create_with_request(comm, form == FORM_PERSISTENT ? &persistent_class : &nonblocking_class);
    if (unlikely(!plan))
        return NULL;
    /* The two groups of an intercommunicator name the root differently, and may give different lengths. */
    if (unlikely(comm_is_inter(comm)))
        terms = (struct terms){terms.collective, terms.op, -1, BYTES_VARY};
    open_plan(plan, comm, terms, form, number);
    plan->sequence = number;
    plan->error = error;
    plan->is_recording |= is_tag_busy(plan);
    if (unlikely(comm->closed_lanes))
        keep_error(plan, comm_explain_closure(comm));
    return plan;
}

/* The usual case makes no call. */
struct plan *plan_begin(struct plan *storage, struct comm *comm, struct terms terms, const struct form *form)
{
    storage->request = NULL;
    if (form->kind != FORM_BLOCKING ||
        unlikely(!comm->coll_state || comm_is_inter(comm) || comm->closed_lanes))
        return begin_any(storage, comm, terms, form->kind);
    open_plan(storage, comm, terms, FORM_BLOCKING, comm->collectives);
    return storage;
}

static NEVER_INLINE int hand_over(struct plan *plan, const struct form *form)
{
    int error = plan->error;
    if (plan->op) {
        op_retain(plan->op);
        datatype_retain(plan->datatype);
    }
    if (form->kind == FORM_PERSISTENT && error) {
        request_destroy(plan->request);
        return error;
    }
    *form->request = plan->request;
    if (form->kind == FORM_NONBLOCKING)
        launch(plan);
    return MPI_SUCCESS;
}

int plan_end(struct plan *plan, const struct form *form)
{
    if (plan->request)
        return hand_over(plan, form);
    if (plan->transfer_count > 0)
        end_round(plan);
    scratch_close(&plan->scratch);
    return plan->error;
}
