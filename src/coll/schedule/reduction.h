/* The order of operands in reductions, and the steps that their algorithms share.
 *
 * Every algorithm brackets the members' values in the same way, lower ranks on the left, so a result's bits
 * do not depend on the algorithm, the count, the root or oversubscription. With P members, and L the greatest
 * power of two up to P, the first P - L pairs are combined. That leaves L values, the leaves of a perfect
 * binary tree. A team that spans hosts applies this within each host, and then among the hosts.
 *
 * A vector is an array of elements of the schedule's datatype. `input` may equal `output`.
 */
#pragma once

#include "coll/schedule/blocks.h"

struct bracketing {
    int leaves;
    int pairs;
};

static inline struct bracketing bracketing_of(const struct team *team)
{
    int leaves = 1 << (31 - __builtin_clz(team->size));
    return (struct bracketing){leaves, team->size - leaves};
}

static inline int leaf_of_member(struct bracketing bracketing, int member)
{
    return member < 2 * bracketing.pairs ? member / 2 : member - bracketing.pairs;
}

static inline int first_member_of_leaf(struct bracketing bracketing, int leaf)
{
    return leaf + (int)minimum(leaf, bracketing.pairs);
}

static inline char *vector_at(const struct schedule *schedule, const char *vector, int64_t index)
{
    return address_add(vector, index * schedule->datatype->extent);
}

static inline struct payload vector_payload(const struct schedule *schedule, const char *vector,
                                            int64_t count)
{
    struct buffer buffer = {(char *)vector, count, schedule->datatype};
    return payload_as_kind(
        &buffer, unlikely(schedule->gpu) ? buffer_kind(buffer.address, count, buffer.datatype) : NULL);
}

static inline void vector_send(struct schedule *schedule, const struct team *team, int to, const char *vector,
                               int64_t count)
{
    struct payload payload = vector_payload(schedule, vector, count);
    schedule_send(schedule, team, to, &payload);
}

static inline void vector_receive(struct schedule *schedule, const struct team *team, int from, char *vector,
                                  int64_t count)
{
    struct payload payload = vector_payload(schedule, vector, count);
    schedule_receive(schedule, team, from, &payload);
}

void vector_copy(struct schedule *schedule, char *to, const char *from, int64_t count);

/* Scratch memory for a vector, whatever its datatype's bounds. */
char *vector_create(struct schedule *schedule, int64_t count);

/* The operands of all members, collected at one. Each has a slot, but this member's operand is at `own`. */
struct operands {
    const struct team *team;
    char *slots;
    int64_t stride;
    const char *own;
    int64_t count;
};

static inline char *slot_of(const struct operands *operands, int member)
{
    return address_add(operands->slots, member * operands->stride);
}

/* Overwrites the slots. */
void combine_operands(struct schedule *schedule, const struct operands *operands, char *output);

/* Two levels reorder the operands, unless each host's ranks are consecutive. */
static inline bool reduces_by_host(const struct schedule *schedule, const struct team *team)
{
    return team->hosts && (schedule->op->is_commutative || team->hosts->are_consecutive);
}

/* The root gets everyone's vector, and combines them. `output` matters at the root alone, here and below. */
void schedule_reduce_flat(struct schedule *schedule, const struct team *team, int root, const char *input,
                          char *output, int64_t count);
void schedule_reduce_by_tree(struct schedule *schedule, const struct team *team, int root, const char *input,
                             char *output, int64_t count);

/* A member's part of a vector that is divided among the team. */
struct buffer slice_of(const struct schedule *schedule, const struct blocks *slices, int member);

/* Each member gets the reduction of its own slice of the inputs. `output` may be that slice of its input. */
void schedule_reduce_slices(struct schedule *schedule, const struct team *team, const struct blocks *slices,
                            char *output);

/* A reduction's arguments on this rank. A count of zero leaves its buffer unchecked. */
struct reduction {
    const void *input;
    int64_t input_count;
    void *output;
    int64_t output_count;
    struct datatype *datatype;
    struct op *op;
};

/* Checks the arguments, and replaces MPI_IN_PLACE by the output where that is allowed. */
int check_any_reduction(struct reduction *reduction, bool may_be_in_place);

/* The same, without a call for the usual arguments. */
static ALWAYS_INLINE int check_reduction(struct reduction *reduction, bool may_be_in_place)
{
    const struct datatype *datatype = reduction->datatype;
    const void *input = reduction->input;
    const void *output = reduction->output;
    bool is_usual = datatype->is_predefined && datatype->family & reduction->op->families && input &&
                    input != MPI_IN_PLACE && output && output != MPI_IN_PLACE && input != output &&
                    (uint64_t)(reduction->input_count | reduction->output_count) <= INT32_MAX;
    return likely(is_usual && !cuda_may_be_loaded()) ? MPI_SUCCESS
                                                     : check_any_reduction(reduction, may_be_in_place);
}

/* Decides whether a reduction of a GPU's data runs there or on the host, and then replaces its buffers by
 * copies. */
void reduction_choose_memory(struct schedule *schedule, struct reduction *reduction);

/* May change the reduction's buffers. */
static inline struct schedule *reduction_begin(struct schedule *storage, struct reduction *reduction,
                                               struct comm *comm, enum collective collective, int root,
                                               const struct form *form)
{
    int64_t bytes = reduction->datatype ? reduction->input_count * reduction->datatype->size : 0;
    struct schedule *schedule = schedule_begin(
        storage, comm, (struct coll_signature){collective, signature_op(reduction->op), root, bytes}, form);
    if (schedule) {
        schedule->op = reduction->op;
        schedule->datatype = reduction->datatype;
        if (cuda_may_be_loaded() && reduction->datatype)
            reduction_choose_memory(schedule, reduction);
    }
    return schedule;
}
