/* One-sided operations, and the slices into which they are cut.
 *
 * A slice is a bounded part of an operation that is self-contained: it lists the runs of bytes that it
 * touches, and carries its operands. So a target needs no datatype and keeps no state, long operations are
 * pipelined, and accumulates keep their order because packets do.
 */
#pragma once

#include "datatype/op.h"
#include "datatype/staged_copy.h"

/* A put is MPI_REPLACE and a get MPI_NO_OP, both without a `basic`. */
struct operation {
    struct payload target;  /* its address is an offset in the target's window */
    struct payload operand; /* if it is shorter than `target`, the remainder is only fetched */
    struct payload result;  /* empty, or as long as `target` */
    const void *compare;    /* for MPI_Compare_and_swap, else NULL; in the host's memory */
    struct datatype *basic;
    int64_t start; /* of an accumulate on the host's memory: the bytes before it are left out */
    uint32_t op;
};

enum { SLICE_BYTES = 16 * KIB, SLICE_RUNS = 512, COMPARED_LIMIT = 16 };
enum slice_flags { SLICE_FETCHES = 1, SLICE_COMPARES = 2, SLICE_WANTS_REPLY = 4 };

/* What a reduction needs to know of a predefined type. It is sent in full, since some such types have no
 * index. */
struct element {
    uint8_t family;
    uint8_t format;
    uint8_t index_format;
    uint8_t size;
};

static inline struct element element_of(const struct datatype *basic)
{
    return (struct element){basic->family, basic->format, basic->index_format, (uint8_t)basic->size};
}

/* As much of the type as op_apply reads. */
static inline struct datatype datatype_of_element(struct element element)
{
    return (struct datatype){.size = element.size,
                             .family = element.family,
                             .format = element.format,
                             .index_format = element.index_format};
}

/* The runs are followed by the operand, if there is one, and then by the value to compare with. */
struct slice {
    uint64_t mark; /* for the reply to repeat */
    uint32_t bytes;
    struct element element;
    uint32_t run_count;
    uint16_t op;
    uint16_t flags;
    struct run runs[];
};

/* Too large for a small thread's stack. Its users keep it in static memory, and neither poll nor release the
 * library's lock while it is in use. */
union slice_space {
    struct slice slice;
    char room[sizeof(struct slice) + SLICE_RUNS * sizeof(struct run) + SLICE_BYTES];
};

static inline const char *slice_operand(const struct slice *slice)
{
    return (const char *)(slice->runs + slice->run_count);
}

/* Cuts as many whole elements as fit, from byte `position` of the operation on. Only reading an operand that
 * is on a GPU can fail. */
int slice_cut(const struct operation *operation, int64_t position, struct staging *operand_staging,
              union slice_space *space);

/* The slice's bytes, with its runs and operands. */
int64_t slice_length(const struct slice *slice);

/* Whether bytes that arrived are a slice whose lengths add up. */
bool slice_is_valid(const struct slice *slice, int64_t length);

/* Applies the slice with plain loads and stores. `old` gets the earlier values if the slice fetches. */
void slice_apply(const struct slice *slice, char *memory, char *old);
