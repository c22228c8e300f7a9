#include "datatype/gpu_reduce.h"

#include "datatype/gpu_kernels.h"
#include "datatype/gpu_launch.h"
#include "datatype/gpu_pack.h"

enum { SEGMENT_BYTES = 32 * MIB };
enum { RESULT, LEFT, RIGHT, OPERANDS };

bool gpu_can_reduce(const struct op *op, const struct datatype *datatype)
{
    return op->is_predefined && datatype->basic && datatype->basic->format != FORMAT_LONG_DOUBLE &&
           format_size(datatype->basic->format) <= (int)sizeof(uint64_t);
}

static struct gpu_reduce job_for(const struct op *op, const struct datatype *basic)
{
    static const uint8_t ops[OP_PREDEFINED] = {
        [OP_SUM] = GPU_SUM,   [OP_PROD] = GPU_PROD, [OP_MIN] = GPU_MIN,       [OP_MAX] = GPU_MAX,
        [OP_BAND] = GPU_BAND, [OP_BOR] = GPU_BOR,   [OP_BXOR] = GPU_BXOR,     [OP_LAND] = GPU_LAND,
        [OP_LOR] = GPU_LOR,   [OP_LXOR] = GPU_LXOR, [OP_MINLOC] = GPU_MINLOC, [OP_MAXLOC] = GPU_MAXLOC};
    struct gpu_reduce job = {
        .op = ops[object_index(op)], .format = basic->format, .index_format = basic->index_format};
    if (basic->family == FAMILY_COMPLEX && job.op == GPU_PROD)
        job.op = GPU_COMPLEX_PROD;
    job.size = job.op < GPU_COMPLEX_PROD ? (uint32_t)format_size(basic->format) : (uint32_t)basic->size;
    return job;
}

/* An operand that the kernel cannot use where it is goes through a buffer on the device. */
struct operand {
    const struct payload *payload;
    struct gpu_buffer *buffer;
    struct payload packed;
};

static int prepare(struct operand *operand, struct gpu *gpu, const struct datatype *basic, int64_t segment)
{
    const struct payload *payload = operand->payload;
    int alignment = basic->family == FAMILY_PAIR ? (int)sizeof(uint16_t) : format_size(basic->format);
    if (payload->kind == &gpu->kind && payload_is_one_run(payload) &&
        (uintptr_t)payload_start(payload) % alignment == 0)
        return MPI_SUCCESS;
    int error = gpu_buffer_take(gpu, BUFFER_ON_DEVICE, segment, &operand->buffer);
    if (!error)
        operand->packed = payload_of_kind(operand->buffer->address, segment, &gpu->kind);
    return error;
}

static uint64_t address_at(const struct operand *operand, int64_t position)
{
    return (uintptr_t)(operand->buffer ? operand->buffer->address
                                       : payload_start(operand->payload) + position);
}

static int reduce_segment(struct gpu *gpu, struct gpu_reduce job, const struct operand *operands,
                          int64_t position)
{
    int64_t bytes = (int64_t)job.bytes;
    int error = MPI_SUCCESS;
    for (const struct operand *input = operands + LEFT; input < operands + OPERANDS && !error; input++)
        if (input->buffer)
            error = gpu_payload_copy(&input->packed, 0, input->payload, position, bytes);
    job.left = address_at(&operands[LEFT], position);
    job.right = address_at(&operands[RIGHT], position);
    job.result = address_at(&operands[RESULT], position);
    if (!error)
        error = gpu_finish(gpu, gpu_launch(gpu, NULL, GPU_REDUCE_KERNEL, &job, bytes / job.size));
    if (!error && operands[RESULT].buffer)
        error = gpu_payload_copy(operands[RESULT].payload, position, &operands[RESULT].packed, 0, bytes);
    return error;
}

int gpu_reduce(const struct op *op, const struct datatype *basic, const struct payload *left,
               const struct payload *right, const struct payload *result)
{
    struct operand operands[OPERANDS] = {
        [RESULT].payload = result, [LEFT].payload = left, [RIGHT].payload = right};
    struct gpu *gpu = (result->kind ? result : left->kind ? left : right)->kind->gpu;
    struct gpu_reduce job = job_for(op, basic);
    int64_t segment = minimum(result->bytes, SEGMENT_BYTES - SEGMENT_BYTES % basic->size);
    int error = MPI_SUCCESS;
    for (int i = 0; i < OPERANDS && !error; i++)
        error = prepare(&operands[i], gpu, basic, segment);
    if (!operands[RESULT].buffer && !operands[LEFT].buffer && !operands[RIGHT].buffer)
        segment = result->bytes;
    for (int64_t position = 0; position < result->bytes && !error; position += segment) {
        job.bytes = minimum(segment, result->bytes - position);
        error = reduce_segment(gpu, job, operands, position);
    }
    for (int i = 0; i < OPERANDS; i++)
        gpu_buffer_give_back(operands[i].buffer);
    return error;
}
