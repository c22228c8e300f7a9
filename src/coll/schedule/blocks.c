#include "coll/schedule/blocks.h"

#include "object/argument_checks.h"

static int check_regular(struct blocks *blocks, int number)
{
    struct buffer all = {.address = blocks->address};
    int error = check_count(blocks->count, blocks->names.count);
    if (error)
        return error;
    if (__builtin_mul_overflow(blocks->count, number, &all.count) ||
        __builtin_mul_overflow(blocks->count, blocks->datatype->extent, &blocks->stride))
        return fail(MPI_ERR_COUNT, "%s is %" PRId64 ", which is more than memory can hold",
                    blocks->names.count, blocks->count);
    return check_buffer(&all, blocks->datatype, blocks->names.address, blocks->names.datatype);
}

static int check_irregular_block(const struct blocks *blocks, int index)
{
    struct buffer block = {blocks->address, numbers_get(blocks->counts, index), blocks->datatype};
    if (block.count < 0)
        return fail(MPI_ERR_COUNT, "%s[%d] is %" PRId64 ", but must be at least 0", blocks->names.count,
                    index, block.count);
    if (blocks->has_handles && block.count == 0)
        return MPI_SUCCESS;
    if (blocks->has_handles)
        block.datatype = datatype_from_handle(blocks->handles[index]);
    if (!block.datatype)
        return fail(MPI_ERR_TYPE, "%s[%d] is not a valid datatype", blocks->names.datatype, index);
    int64_t offset = numbers_get(blocks->displacements, index);
    if (!blocks->has_handles && __builtin_mul_overflow(offset, block.datatype->extent, &offset))
        return fail(MPI_ERR_ARG, "%s[%d] lies beyond all memory", blocks->names.displacements, index);
    /* From MPI_BOTTOM, a displacement may be an absolute address. */
    if (block.address == MPI_BOTTOM ? offset >= LOWEST_ADDRESS : block.address != MPI_IN_PLACE)
        block.address = address_add(block.address, offset);
    return check_buffer(&block, block.datatype, blocks->names.address, blocks->names.datatype);
}

static int check_irregular(const struct blocks *blocks, int number)
{
    int error = check_array(blocks->counts.values, number, blocks->names.count);
    if (!error)
        error = check_array(blocks->displacements.values, number, blocks->names.displacements);
    if (!error && blocks->has_handles)
        error = check_array(blocks->handles, number, blocks->names.datatype);
    for (int index = 0; index < number && !error; index++)
        error = check_irregular_block(blocks, index);
    return error;
}

int check_blocks(struct blocks *blocks, int number)
{
    if (!blocks->has_handles) {
        int64_t count = blocks_are_regular(blocks) ? blocks->count : 1;
        int error = check_element_type(blocks->handle, blocks->names.datatype, count, &blocks->datatype);
        if (error)
            return error;
    }
    return blocks_are_regular(blocks) ? check_regular(blocks, number) : check_irregular(blocks, number);
}

int check_block(struct blocks *blocks, struct payload *payload)
{
    int error = check_blocks(blocks, 1);
    if (!error)
        *payload = blocks_run(blocks, 0, 1);
    return error;
}

int check_distinct(const struct payload *sent, const struct payload *received)
{
    if (likely(!payloads_coincide(sent, received) || sent->bytes == 0 || received->bytes == 0))
        return MPI_SUCCESS;
    return fail(MPI_ERR_BUFFER, "sendbuf and recvbuf name the same memory; use MPI_IN_PLACE for that");
}

int check_own_block(struct blocks *own, const struct blocks *all, int rank, struct payload *payload)
{
    struct payload own_block = blocks_get(all, rank);
    if (own->address == MPI_IN_PLACE) {
        *payload = own_block;
        return MPI_SUCCESS;
    }
    int error = check_block(own, payload);
    return error ? error : check_distinct(payload, &own_block);
}

struct payload blocks_get_irregular(const struct blocks *blocks, int index)
{
    int64_t count = numbers_get(blocks->counts, index);
    if (count == 0)
        return payload_of_bytes(NULL, 0);
    struct datatype *datatype =
        blocks->has_handles ? datatype_from_handle(blocks->handles[index]) : blocks->datatype;
    int64_t offset = numbers_get(blocks->displacements, index) * (blocks->has_handles ? 1 : datatype->extent);
    return payload_of(&(struct buffer){address_add(blocks->address, offset), count, datatype});
}

int64_t blocks_bytes(const struct blocks *blocks, int first, int end)
{
    if (blocks_are_regular(blocks))
        return (end - first) * blocks->count * blocks->datatype->size;
    int64_t bytes = 0;
    for (int index = first; index < end; index++)
        bytes += blocks_get_irregular(blocks, index).bytes;
    return bytes;
}

static void copy_packed(struct schedule *schedule, bool is_packing, const char *packed,
                        const struct blocks *blocks, int first, int number)
{
    bool is_regular = blocks_are_regular(blocks);
    for (int done = 0; done < number;) {
        int index = (first + done) % number;
        int run = is_regular ? (int)minimum(number - index, number - done) : 1;
        struct payload spread =
            is_regular ? blocks_run(blocks, index, index + run) : blocks_get(blocks, index);
        struct payload dense = payload_of_bytes(packed, spread.bytes);
        schedule_copy(schedule, is_packing ? &dense : &spread, is_packing ? &spread : &dense);
        packed = address_add(packed, spread.bytes);
        done += run;
    }
}

void schedule_pack(struct schedule *schedule, char *packed, const struct blocks *blocks, int first,
                   int number)
{
    copy_packed(schedule, true, packed, blocks, first, number);
}

void schedule_unpack(struct schedule *schedule, const struct blocks *blocks, const char *packed, int first,
                     int number)
{
    copy_packed(schedule, false, packed, blocks, first, number);
}

/* If memory runs out, the blocks stay regular and empty, and the schedule drains. */
struct blocks blocks_side_by_side(struct schedule *schedule, const void *address, struct datatype *datatype,
                                  int number)
{
    struct blocks blocks = {.address = (char *)address, .datatype = datatype};
    int64_t *counts = (int64_t *)schedule_scratch(schedule, 2 * (int64_t)sizeof *counts * number);
    if (counts) {
        blocks.counts = NUMBERS(counts);
        blocks.displacements = NUMBERS(counts + number);
    }
    return blocks;
}

void blocks_append(struct blocks *blocks, int index, int64_t count)
{
    if (blocks_are_regular(blocks))
        return;
    int64_t *counts = (int64_t *)blocks->counts.values;
    int64_t *displacements = (int64_t *)blocks->displacements.values;
    counts[index] = count;
    displacements[index] = index == 0 ? 0 : displacements[index - 1] + counts[index - 1];
}

struct blocks blocks_divide(struct schedule *schedule, const struct buffer *whole, int number)
{
    struct blocks blocks = blocks_side_by_side(schedule, whole->address, whole->datatype, number);
    int64_t each = whole->count / number;
    int64_t remainder = whole->count % number;
    for (int index = 0; index < number; index++)
        blocks_append(&blocks, index, each + (index < remainder));
    return blocks;
}
