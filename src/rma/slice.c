#include "rma/slice.h"

#include "base/assert.h"
#include "memory/copy.h"

/* Lists the runs of up to `*bytes` bytes, and sets it to the bytes that they hold. */
static int list_runs(const struct payload *target, int64_t position, int64_t *bytes, struct run *runs)
{
    int count = 1;
    if (target->layout) {
        int64_t reached = position;
        count = datatype_runs(target->layout, &reached, position + *bytes, runs, SLICE_RUNS);
        *bytes = reached - position;
    } else {
        runs[0] = (struct run){position, *bytes};
    }
    for (int index = 0; index < count; index++)
        runs[index].offset = (intptr_t)address_add(target->address, runs[index].offset);
    return count;
}

int slice_cut(const struct operation *operation, int64_t position, struct staging *operand_staging,
              union slice_space *space)
{
    ASSERT(position < operation->target.bytes);
    struct slice *slice = &space->slice;
    bool has_operand = position < operation->operand.bytes;
    int64_t end = has_operand ? operation->operand.bytes : operation->target.bytes;
    int64_t bytes = minimum(end - position, SLICE_BYTES);
    slice->run_count = list_runs(&operation->target, position, &bytes, slice->runs);
    if (operation->basic && position + bytes < end && bytes % operation->basic->size != 0) {
        bytes -= bytes % operation->basic->size;
        slice->run_count = list_runs(&operation->target, position, &bytes, slice->runs);
    }
    slice->mark = 0;
    slice->bytes = bytes;
    slice->element = operation->basic ? element_of(operation->basic) : (struct element){.size = 1};
    slice->op = has_operand ? operation->op : OP_NO_OP;
    slice->flags =
        (operation->result.bytes > 0 ? SLICE_FETCHES : 0) | (operation->compare ? SLICE_COMPARES : 0);

    char *operand = (char *)slice_operand(slice);
    if (operation->compare)
        copy_bytes(operand + bytes, operation->compare, bytes);
    return has_operand ? staged_read(operand_staging, &operation->operand, position, operand, bytes)
                       : MPI_SUCCESS;
}

int64_t slice_length(const struct slice *slice)
{
    int64_t operands = (slice->op != OP_NO_OP) + ((slice->flags & SLICE_COMPARES) != 0);
    return (int64_t)(sizeof *slice + slice->run_count * sizeof(struct run)) + operands * slice->bytes;
}

bool slice_is_valid(const struct slice *slice, int64_t length)
{
    if (length < (int64_t)sizeof *slice || length != slice_length(slice) || slice->bytes > SLICE_BYTES)
        return false;
    int64_t remaining = slice->bytes;
    for (const struct run *run = slice->runs; run < slice->runs + slice->run_count; run++) {
        if (run->length < 0 || run->length > remaining)
            return false;
        remaining -= run->length;
    }
    if ((slice->flags & SLICE_COMPARES) && (slice->run_count != 1 || slice->op != OP_REPLACE ||
                                            slice->bytes > COMPARED_LIMIT || !(slice->flags & SLICE_FETCHES)))
        return false;
    return remaining == 0 && slice->op > OP_NULL && slice->op < OP_PREDEFINED;
}

static void gather(const struct slice *slice, const char *memory, char *packed)
{
    for (const struct run *run = slice->runs; run < slice->runs + slice->run_count; run++) {
        copy_bytes(packed, address_add(memory, run->offset), run->length);
        packed += run->length;
    }
}

static void scatter(const struct slice *slice, char *memory, const char *packed)
{
    for (const struct run *run = slice->runs; run < slice->runs + slice->run_count; run++) {
        copy_bytes(address_add(memory, run->offset), packed, run->length);
        packed += run->length;
    }
}

/* Several runs are combined in packed form, which takes one call and suits elements that have holes. */
static void combine(const struct slice *slice, char *memory)
{
    const struct op *op = op_predefined(slice->op);
    const struct datatype basic = datatype_of_element(slice->element);
    if (slice->run_count == 1) {
        op_apply(op, &basic, address_add(memory, slice->runs[0].offset), slice_operand(slice), slice->bytes);
        return;
    }
    static _Alignas(CACHE_LINE) char packed[SLICE_BYTES];
    gather(slice, memory, packed);
    op_apply(op, &basic, packed, slice_operand(slice), slice->bytes);
    scatter(slice, memory, packed);
}

void slice_apply(const struct slice *slice, char *memory, char *old)
{
    const char *operand = slice_operand(slice);
    if (slice->flags & SLICE_FETCHES)
        gather(slice, memory, old);
    if ((slice->flags & SLICE_COMPARES) &&
        memcmp(address_add(memory, slice->runs[0].offset), operand + slice->bytes, slice->bytes) != 0)
        return;
    if (slice->op == OP_REPLACE)
        scatter(slice, memory, operand);
    else if (slice->op != OP_NO_OP)
        combine(slice, memory);
}
