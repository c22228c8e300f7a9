#include "datatype/op.h"

#include <limits.h>
#include <stdlib.h>

#include "base/library_lock.h"
#include "datatype/gpu_reduce.h"
#include "datatype/reduction_kernels.h"

enum { CHUNK_BYTES = 2 * KIB }; /* two are on the stack */

/* Characters count as integers, and Fortran's integers as C's, which is more than the standard asks. */
static const uint8_t families[OP_PREDEFINED] = {
    [OP_SUM] = FAMILY_INTEGER | FAMILY_REAL | FAMILY_COMPLEX,
    [OP_PROD] = FAMILY_INTEGER | FAMILY_REAL | FAMILY_COMPLEX,
    [OP_MIN] = FAMILY_INTEGER | FAMILY_REAL,
    [OP_MAX] = FAMILY_INTEGER | FAMILY_REAL,
    [OP_BAND] = FAMILY_INTEGER | FAMILY_BYTE,
    [OP_BOR] = FAMILY_INTEGER | FAMILY_BYTE,
    [OP_BXOR] = FAMILY_INTEGER | FAMILY_BYTE,
    [OP_LAND] = FAMILY_INTEGER | FAMILY_LOGICAL,
    [OP_LOR] = FAMILY_INTEGER | FAMILY_LOGICAL,
    [OP_LXOR] = FAMILY_INTEGER | FAMILY_LOGICAL,
    [OP_MINLOC] = FAMILY_PAIR,
    [OP_MAXLOC] = FAMILY_PAIR,
};

static const char *op_name(const struct op *op)
{
    return abi_predefined[OBJECT_OP][object_index(op)].name;
}

static bool is_for_windows(const struct op *op)
{
    return object_index(op) == OP_REPLACE || object_index(op) == OP_NO_OP;
}

int op_prepare(void)
{
    for (uint32_t index = OP_NULL + 1; index < OP_PREDEFINED; index++) {
        struct op *op = object_predefine(OBJECT_OP, sizeof *op, index);
        if (!op)
            return fail_no_memory("the predefined operations");
        shared_object_open(&op->shared);
        op->is_predefined = true;
        op->is_commutative = !is_for_windows(op);
        op->families = families[index];
    }
    return MPI_SUCCESS;
}

void op_retain(struct op *op)
{
    op->shared.references++;
}

void op_release(struct op *op)
{
    if (--op->shared.references == 0)
        object_destroy(op);
}

int op_create(any_function *function, bool is_large, int is_commutative, struct op **result)
{
    if (!function)
        return fail(MPI_ERR_ARG, "user_fn is a null pointer");
    struct op *op = object_create(OBJECT_OP, sizeof *op);
    if (!op)
        return fail_no_memory("an operation");
    shared_object_open(&op->shared);
    op->function = function;
    op->is_large = is_large;
    op->is_commutative = is_commutative;
    *result = op;
    return MPI_SUCCESS;
}

int op_free(struct op **op)
{
    if ((*op)->is_predefined)
        return fail(MPI_ERR_OP, "%s is predefined, and cannot be freed", op_name(*op));
    shared_object_close(&(*op)->shared);
    op_release(*op);
    *op = NULL;
    return MPI_SUCCESS;
}

int op_commutative(const struct op *op, int *is_commutative)
{
    *is_commutative = op->is_commutative;
    return MPI_SUCCESS;
}

int check_op_applies(const struct op *op, const struct datatype *datatype)
{
    const struct datatype *basic = datatype->basic;
    if (likely(basic && basic->family & op->families) || !op->is_predefined)
        return MPI_SUCCESS;
    if (is_for_windows(op))
        return fail(MPI_ERR_OP, "%s is only for one-sided accumulates", op_name(op));
    if (basic)
        return fail(MPI_ERR_OP, "%s is not defined on %s", op_name(op), datatype_name(basic));
    if (datatype->size == 0)
        return MPI_SUCCESS;
    return fail(MPI_ERR_OP, "%s is not defined on %s, which mixes several predefined types", op_name(op),
                datatype_name(datatype));
}

int check_op_accumulates(const struct op *op, const struct datatype *datatype)
{
    if (!op->is_predefined)
        return fail(MPI_ERR_OP, "an accumulate takes only a predefined operation");
    if (!datatype->basic && datatype->size > 0)
        return fail(MPI_ERR_TYPE, "an accumulate cannot take %s, which mixes several predefined types",
                    datatype_name(datatype));
    return is_for_windows(op) ? MPI_SUCCESS : check_op_applies(op, datatype);
}

/* The program may have freed the datatype while the reduction was pending, yet its function may use it. */
static void call_function(const struct op *op, struct datatype *datatype, char *in, char *inout,
                          int64_t count)
{
    any_function *function = op->function;
    bool is_large = op->is_large;
    datatype_lend(datatype);
    struct caller outer = callback_begin();
    for (int64_t done = 0, step; done < count; done += step) {
        MPI_Datatype handle = datatype_to_handle(datatype);
        int64_t offset = done * datatype->extent;
        step = is_large ? count : minimum(count - done, INT_MAX);
        if (is_large)
            ((MPI_User_function_c *)function)(in, inout, &(MPI_Count){step}, &handle);
        else
            ((MPI_User_function *)function)(address_add(in, offset), address_add(inout, offset),
                                            &(int){(int)step}, &handle);
    }
    callback_end(outer);
    datatype_take_back(datatype);
}

static void combine_scattered(uint32_t op, const struct datatype *datatype, const char *left,
                              const char *right, char *result, int64_t bytes)
{
    _Alignas(CACHE_LINE) char lefts[CHUNK_BYTES];
    _Alignas(CACHE_LINE) char rights[CHUNK_BYTES];
    for (int64_t position = 0, length; position < bytes; position += length) {
        length = minimum(bytes - position, CHUNK_BYTES - CHUNK_BYTES % datatype->basic->size);
        datatype_gather(datatype, left, position, lefts, length);
        datatype_gather(datatype, right, position, rights, length);
        kernel_combine(op, datatype->basic, lefts, rights, rights, length);
        datatype_scatter(datatype, result, position, rights, length);
    }
}

static NEVER_INLINE void combine_slowly(const struct op *op, struct datatype *datatype, char *left,
                                        char *right, char *result, int64_t count)
{
    if (!op->is_predefined) {
        struct payload to = payload_as_kind(&(struct buffer){result, count, datatype}, NULL);
        struct payload from = payload_as_kind(&(struct buffer){right, count, datatype}, NULL);
        payload_copy(&to, &from);
        call_function(op, datatype, left, result, count);
    } else if (datatype->basic == datatype && datatype->family == FAMILY_PAIR) {
        kernel_minloc_maxloc(object_index(op), datatype, left, right, result, count, false);
    } else {
        combine_scattered(object_index(op), datatype, left, right, result, count * datatype->size);
    }
}

void op_combine_on_host(const struct op *op, struct datatype *datatype, const void *left, const void *right,
                        void *result, int64_t count)
{
    int64_t offset = datatype->true_lower_bound;
    if (likely(op->is_predefined && datatype->is_contiguous && datatype->basic))
        kernel_combine(object_index(op), datatype->basic, address_add(left, offset),
                       address_add(right, offset), address_add(result, offset), count * datatype->size);
    else
        combine_slowly(op, datatype, (char *)left, (char *)right, result, count);
}

static int combine_staged(const struct op *op, struct datatype *datatype, const struct payload *left,
                          const struct payload *right, const struct payload *result, int64_t count)
{
    struct array_span span = datatype_array_span(datatype, count);
    char *memory = malloc(2 * span.bytes);
    if (!memory)
        return fail_no_memory("the host's copy of a reduction's operands");
    struct buffer in = {address_add(memory, span.origin), count, datatype};
    struct buffer inout = {address_add(in.address, span.bytes), count, datatype};
    struct payload staged_left = payload_as_kind(&in, NULL);
    struct payload staged_right = payload_as_kind(&inout, NULL);
    int error = payload_copy(&staged_left, left);
    if (!error)
        error = payload_copy(&staged_right, right);
    if (!error) {
        datatype_retain(datatype);
        op_combine_on_host(op, datatype, in.address, inout.address, inout.address, count);
        error = payload_copy(result, &staged_right);
        datatype_release(datatype);
    }
    free(memory);
    return error;
}

int op_combine(const struct op *op, struct datatype *datatype, const void *left, const void *right,
               void *result, int64_t count)
{
    struct payload lefts = payload_of(&(struct buffer){(char *)left, count, datatype});
    struct payload rights = payload_of(&(struct buffer){(char *)right, count, datatype});
    struct payload results = payload_of(&(struct buffer){result, count, datatype});
    if (lefts.kind || rights.kind || results.kind)
        return gpu_can_reduce(op, datatype) ? gpu_reduce(op, datatype->basic, &lefts, &rights, &results)
                                            : combine_staged(op, datatype, &lefts, &rights, &results, count);
    op_combine_on_host(op, datatype, left, right, result, count);
    return MPI_SUCCESS;
}

void op_apply(const struct op *op, const struct datatype *basic, void *target, const void *origin,
              int64_t bytes)
{
    if (bytes == 0 || object_index(op) == OP_NO_OP)
        return;
    if (object_index(op) == OP_REPLACE)
        copy_user_data(target, origin, bytes);
    else
        kernel_combine(object_index(op), basic, target, origin, target, bytes);
}

int op_reduce_local(const struct buffer *in, const struct buffer *inout, const struct op *op)
{
    int error = check_op_applies(op, in->datatype);
    if (error)
        return error;
    if (in->address == inout->address && in->count > 0 && in->datatype->size > 0)
        return fail(MPI_ERR_BUFFER, "inbuf and inoutbuf are the same buffer");
    return op_combine(op, in->datatype, in->address, inout->address, inout->address, in->count);
}
