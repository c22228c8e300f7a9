#include "rma/shared_accumulate.h"

#include "memory/copy.h"
#include "rma/lock.h"

enum { LOCK_FREE_MARGIN = KIB };

static void combine_word(char *word, const struct datatype *basic, uint32_t op, const char *operand,
                         char *old)
{
    char expected[sizeof(uint64_t)];
    char value[sizeof(uint64_t)];
    word_update(word, basic->size, OP_NO_OP, NULL, old);
    do {
        memcpy(expected, old, basic->size);
        memcpy(value, old, basic->size);
        op_apply(op_predefined(op), basic, value, operand, basic->size);
        word_swap(word, basic->size, expected, value, old);
    } while (memcmp(expected, old, basic->size) != 0);
}

static void apply_to_word(const struct slice *slice, const struct datatype *basic, char *word,
                          int64_t position, char *old)
{
    const char *operand = slice_operand(slice) + position;
    if (slice->flags & SLICE_COMPARES)
        word_swap(word, basic->size, operand + basic->size, operand, old);
    else if (slice->op == OP_REPLACE && !(slice->flags & SLICE_FETCHES))
        BY_WIDTH(basic->size, word_store, word, operand);
    else if (slice->op == OP_SUM || slice->op == OP_REPLACE || slice->op == OP_NO_OP)
        word_update(word, basic->size, slice->op, operand, old);
    else
        combine_word(word, basic, slice->op, operand, old);
}

static void apply_to_words(const struct slice *slice, const struct datatype *basic, char *memory, char *old)
{
    int64_t width = basic->size;
    int64_t position = 0;
    for (const struct run *run = slice->runs; run < slice->runs + slice->run_count; run++) {
        char *word = memory + run->offset;
        for (char *end = word + run->length; word < end; word += width, position += width) {
            if (likely(is_aligned(word, width))) {
                apply_to_word(slice, basic, word, position, old + position);
                continue;
            }
            /* Nobody updates a misaligned word without the accumulate lock. */
            uint64_t copy;
            copy_between_cores(&copy, word, width);
            apply_to_word(slice, basic, (char *)&copy, position, old + position);
            copy_between_cores(word, &copy, width);
        }
    }
}

/* Whether another process may be updating some of the elements without the accumulate lock. */
static bool needs_atomics(const struct accumulate_lock *lock, const struct datatype *basic,
                          const struct run *runs, int count)
{
    if (!lock || !is_word_type(basic))
        return false;
    for (const struct run *run = runs; run < runs + count; run++)
        if (run->offset < lock->lock_free.end && run->offset + run->length > lock->lock_free.first)
            return true;
    return false;
}

/* Lets this process's later operations on and near the word skip the lock. */
static void widen_lock_free_span(struct target *target, struct accumulate_lock *lock, int64_t offset)
{
    struct memory_span *span = &lock->lock_free;
    int64_t first = offset - offset % LOCK_FREE_MARGIN;
    span->first = span->end > 0 ? minimum(span->first, first) : first;
    span->end = maximum(span->end, minimum(offset + LOCK_FREE_MARGIN, target->size));
    target->lock_free = *span;
}

static NEVER_INLINE int apply_in_slices(const struct operation *operation, char *memory,
                                        const struct accumulate_lock *lock)
{
    static union slice_space space;
    static char old[SLICE_BYTES];
    const struct slice *slice = &space.slice;
    struct staging operands = {0};
    struct staging results = {0};
    int error = MPI_SUCCESS;
    for (int64_t position = operation->start; position < operation->target.bytes && !error;
         position += slice->bytes) {
        error = slice_cut(operation, position, &operands, &space);
        if (error)
            break;
        if (needs_atomics(lock, operation->basic, slice->runs, (int)slice->run_count))
            apply_to_words(slice, operation->basic, memory, old);
        else
            slice_apply(slice, memory, old);
        if (slice->flags & SLICE_FETCHES)
            error = staged_write(&results, &operation->result, position, old, slice->bytes);
    }
    staging_clear(&operands);
    staging_clear(&results);
    return error;
}

int shared_accumulate(struct win *win, int rank, const struct operation *operation)
{
    struct target *target = &win->targets[rank];
    const struct datatype *basic = operation->basic;
    struct run run = {(intptr_t)operation->target.address, operation->target.bytes};
    struct accumulate_lock *lock = win->is_direct ? accumulate_lock_acquire(win, rank) : NULL;
    bool is_one_run = !operation->target.layout && !operation->operand.layout && operation->start == 0;
    int error;
    if (!is_one_run || operation->compare || needs_atomics(lock, basic, &run, 1)) {
        error = apply_in_slices(operation, target->memory, lock);
    } else {
        char *elements = address_add(target->memory, run.offset);
        error = payload_write(&operation->result, 0, elements, operation->result.bytes);
        if (!error)
            op_apply(op_predefined(operation->op), basic, elements, operation->operand.address,
                     operation->operand.bytes);
    }
    if (!lock)
        return error;
    bool fetches_one_word =
        is_word_type(basic) && operation->result.bytes == basic->size && !operation->target.layout;
    if (fetches_one_word)
        widen_lock_free_span(target, lock, run.offset);
    accumulate_lock_release(lock);
    return error;
}
