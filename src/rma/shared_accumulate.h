/* Accumulates on memory that is mapped in this process. Each is complete on return, so they keep their order.
 *
 * In a direct window several processes update the same memory. An accumulate holds its target's accumulate
 * lock, and so can use vector instructions on elements of any type. Counters and flags need to be faster:
 * fetching a single integer adds the bytes around it to the target's lock-free span, which never shrinks.
 * From then on all ranks update the aligned integers in that span by CPU atomics, and single ones without the
 * lock.
 */
#pragma once

#include "rma/slice.h"
#include "rma/window.h"

/* The target is the host's memory. Only an origin or a result on a GPU can make it fail. */
int shared_accumulate(struct win *win, int rank, const struct operation *operation);

static inline bool is_integral(const struct datatype *basic)
{
    return !(basic->family & (FAMILY_REAL | FAMILY_COMPLEX | FAMILY_PAIR));
}

static inline bool is_word_type(const struct datatype *basic)
{
    return is_integral(basic) && basic->size <= (int64_t)sizeof(uint64_t);
}

static inline bool is_aligned(const void *word, int64_t width)
{
    return ((uintptr_t)word & (width - 1)) == 0;
}

/* Finds the integer of that width, if a CPU atomic may update it right now. */
static ALWAYS_INLINE bool find_word(const struct win *win, int rank, int64_t displacement, int64_t width,
                                    char **word)
{
    if (unlikely(!window_has_rank(win, rank) || !window_is_open(win, rank)))
        return false;
    const struct target *target = &win->targets[rank];
    int64_t offset;
    if (unlikely(__builtin_mul_overflow(displacement, target->unit, &offset) ||
                 offset < target->lock_free.first || offset > target->lock_free.end - width))
        return false;
    *word = target->memory + offset;
    return is_aligned(*word, width);
}

/* The operands of these functions need no alignment, and `old` gets the earlier value. */
#define DEFINE_WORD_OPERATIONS(bits)                                                                         \
    static inline void word_update_##bits(void *word, uint32_t op, const void *operand, void *old)           \
    {                                                                                                        \
        _Atomic uint##bits##_t *atomic = word;                                                               \
        uint##bits##_t value;                                                                                \
        if (op == OP_NO_OP) {                                                                                \
            value = atomic_load(atomic);                                                                     \
        } else {                                                                                             \
            memcpy(&value, operand, sizeof value);                                                           \
            value = op == OP_SUM ? atomic_fetch_add(atomic, value) : atomic_exchange(atomic, value);         \
        }                                                                                                    \
        memcpy(old, &value, sizeof value);                                                                   \
    }                                                                                                        \
    static inline void word_swap_##bits(void *word, const void *compare, const void *operand, void *old)     \
    {                                                                                                        \
        uint##bits##_t expected;                                                                             \
        uint##bits##_t value;                                                                                \
        memcpy(&expected, compare, sizeof value);                                                            \
        memcpy(&value, operand, sizeof value);                                                               \
        atomic_compare_exchange_strong((_Atomic uint##bits##_t *)word, &expected, value);                    \
        memcpy(old, &expected, sizeof value);                                                                \
    }                                                                                                        \
    static inline void word_store_##bits(void *word, const void *operand)                                    \
    {                                                                                                        \
        uint##bits##_t value;                                                                                \
        memcpy(&value, operand, sizeof value);                                                               \
        atomic_store_explicit((_Atomic uint##bits##_t *)word, value, memory_order_relaxed);                  \
    }

DEFINE_WORD_OPERATIONS(8)
DEFINE_WORD_OPERATIONS(16)
DEFINE_WORD_OPERATIONS(32)
DEFINE_WORD_OPERATIONS(64)

#define BY_WIDTH(width, function, ...)                                                                       \
    (likely((width) == 8) ? function##_64(__VA_ARGS__)                                                       \
     : (width) == 4       ? function##_32(__VA_ARGS__)                                                       \
     : (width) == 2       ? function##_16(__VA_ARGS__)                                                       \
                          : function##_8(__VA_ARGS__))

/* For OP_SUM, OP_REPLACE and OP_NO_OP. */
static ALWAYS_INLINE void word_update(void *word, int64_t width, uint32_t op, const void *operand, void *old)
{
    BY_WIDTH(width, word_update, word, op, operand, old);
}

static ALWAYS_INLINE void word_swap(void *word, int64_t width, const void *compare, const void *operand,
                                    void *old)
{
    BY_WIDTH(width, word_swap, word, compare, operand, old);
}
