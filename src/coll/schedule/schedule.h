/* Schedules: how one algorithm serves the blocking, nonblocking and persistent form of its collective.
 *
 * An algorithm is straight-line code that adds steps to a schedule: send, receive, copy, combine, and wait,
 * which ends a round. It never looks at the data. A blocking schedule runs each step as it is added. A
 * nonblocking one does so until a round would have to wait, and records the rest for a task to resume. A
 * persistent one records all steps, and replays them at each start.
 *
 * Steps return no errors. A schedule keeps its first error, and then drains: it combines and copies nothing
 * more, but still receives every message and sends its own empty. So no rank is left waiting, and those that
 * lack data fail too. If the ranks' signatures differ, the schedule is cancelled instead, and exchanges
 * nothing more.
 *
 * All messages of a schedule have one tag, so two ranks must add those between them in the same order.
 */
#pragma once

#include "base/assert.h"
#include "coll/schedule/scratch.h"
#include "coll/schedule/signature.h"
#include "coll/schedule/team.h"
#include "engine/message.h"
#include "engine/wait.h"

/* What schedules need of the algorithms. */
struct schedule_callbacks {
    int (*allreduce)(struct comm *comm, void *values, int count, uint32_t datatype, uint32_t op);
};

extern INTERNAL struct schedule_callbacks schedule_callbacks;

struct form {
    enum { FORM_BLOCKING, FORM_NONBLOCKING, FORM_PERSISTENT } kind;
    struct request **request;
};

struct step {
    enum { STEP_SEND, STEP_RECEIVE, STEP_COPY, STEP_COMBINE, STEP_WAIT } kind;
    int rank;
    union {
        struct {
            struct payload payload; /* what is sent, or where a receive or a copy puts its data */
            union {
                struct comm *comm;
                struct payload source;
            };
        };
        struct {
            const char *left;
            const char *right;
            char *result;
            int64_t count;
        };
    };
};

struct transfer {
    struct request *request;
    int64_t expected; /* bytes, for a receive */
};

enum { INLINE_TRANSFERS = 16, INLINE_STEPS = 8 };

struct schedule {
    const struct team *team; /* the whole communicator */
    int tag;
    int error;
    bool is_recording;
    bool is_draining;
    bool is_cancelled;
    bool has_exact_lengths; /* the signature gives the length of each block */
    /* Set if no rank forwards what it received. An error then spoils only one block, so the schedule does not
     * drain. Without `has_exact_lengths`, a block may also be shorter than its buffer. */
    bool is_direct;
    bool is_staged; /* a reduction of a GPU's data runs on the host, and ends with a copy to
                       `staged_output[0]` */
    struct op *op;  /* with the next two, set by a reduction */
    struct datatype *datatype;
    struct gpu *gpu;         /* holds its work space; if NULL, all its vectors are the host's */
    struct request *request; /* NULL if blocking */

    struct transfer *transfers; /* those of the current round */
    int transfer_count;
    int transfer_capacity;
    int finished_count;

    /* A blocking schedule uses nothing from here to `scratch`. */
    struct step *steps;
    int step_count;
    int step_capacity;
    int next_step;
    struct task task;
    uint32_t sequence;      /* of a nonblocking schedule, among those of its communicator */
    struct link unfinished; /* in the communicator's list, while the task of a nonblocking schedule runs */
    struct step inline_steps[INLINE_STEPS];

    struct scratch scratch;
    struct payload staged_output[2];
    struct transfer inline_transfers[INLINE_TRANSFERS];
};

/* Takes the communicator's next sequence number. A blocking schedule lives in `storage`. NULL means
 * MPI_ERR_NO_MEM. One persistent schedule in a million waits here for the other ranks, to reuse tags. */
struct schedule *schedule_begin(struct schedule *storage, struct comm *comm, struct coll_signature signature,
                                const struct form *form);

/* The number of collectives of one form begun on a communicator, which must have its coll_state. */
static inline uint32_t *schedule_count(struct comm *comm, int form)
{
    if (form == FORM_BLOCKING)
        return &comm->collectives;
    return form == FORM_NONBLOCKING ? &comm->coll_state->nonblocking_count
                                    : &comm->coll_state->persistent_count;
}

/* Whether the tag belongs to a blocking collective before this rank's latest. Sequence numbers wrap around,
 * so only the last half of their range counts as before. */
static inline bool schedule_is_over(const struct comm *comm, int tag)
{
    uint32_t age = (comm->collectives - 1 - (tag >> TAG_SEQUENCE_SHIFT)) & TAG_SEQUENCE_MASK;
    return (tag & (TAG_FORM_MASK | TAG_INTER)) == (comm_is_inter(comm) ? TAG_INTER : 0) && age > 0 &&
           age <= TAG_SEQUENCE_MASK / 2;
}

/* Ends the last round. Returns a blocking schedule's error; the others become the form's request. */
int schedule_end(struct schedule *schedule, const struct form *form);

/* The payload's memory is in use until the schedule's next wait. */
void schedule_send(struct schedule *schedule, const struct team *team, int to, const struct payload *payload);
void schedule_receive(struct schedule *schedule, const struct team *team, int from,
                      const struct payload *payload);
void schedule_wait(struct schedule *schedule);

/* A receive that ends its round. A schedule that is not recording may take it straight from the ring. */
void schedule_receive_last(struct schedule *schedule, const struct team *team, int from,
                           const struct payload *payload);

/* Copying memory onto itself does nothing. */
void schedule_copy(struct schedule *schedule, const struct payload *to, const struct payload *from);

/* As op_combine. `result` may be `left` for any operation, if `right` may be overwritten. */
void schedule_combine(struct schedule *schedule, const char *left, const char *right, char *result,
                      int64_t count);

COLD void schedule_fail_for_memory(struct schedule *schedule);

/* Lasts as long as the schedule. If it is NULL the schedule drains, so steps may still be given it. */
static inline char *schedule_scratch(struct schedule *schedule, int64_t bytes)
{
    char *memory = scratch_take(&schedule->scratch, bytes);
    if (unlikely(!memory))
        schedule_fail_for_memory(schedule);
    return memory;
}

static inline struct payload schedule_scratch_payload(struct schedule *schedule, int64_t bytes)
{
    return payload_of_bytes(schedule_scratch(schedule, bytes), bytes);
}

/* The schedule's team within the local group, on an intercommunicator. */
static inline const struct team *schedule_local_team(const struct schedule *schedule)
{
    return schedule->team->comm->coll_state->local;
}

/* A whole round with one partner. */
static inline void schedule_swap(struct schedule *schedule, const struct team *team, int partner,
                                 const struct payload *outgoing, const struct payload *incoming)
{
    schedule_send(schedule, team, partner, outgoing);
    schedule_receive_last(schedule, team, partner, incoming);
}

/* Part of a payload that is one run. */
static inline struct payload payload_part(const struct payload *whole, int64_t start, int64_t end)
{
    ASSERT(payload_is_one_run(whole) && start <= end);
    return payload_of_kind(address_add(payload_start(whole), start), end - start, whole->kind);
}

static inline bool payloads_coincide(const struct payload *one, const struct payload *other)
{
    return one->address == other->address && one->layout == other->layout;
}
