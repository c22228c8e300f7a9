/* The kernels give what the host gives: for random nested datatypes, and for every operation on every type.
 *
 * run: 1
 */
#include <math.h>

#include "../datatype/model.h"
#include "device.h"

enum { TYPES = 400, MOST_SPAN = 1 << 20, VALUES = 1500, LARGEST_VALUE = 32 };

static void *random_bytes(int64_t bytes)
{
    unsigned char *memory = test_allocate(bytes);
    for (int64_t i = 0; i < bytes; i++)
        memory[i] = (unsigned char)random_next(&state);
    return memory;
}

static void send_to_self(const void *from, int count, MPI_Datatype type, void *to, int room,
                         MPI_Datatype other)
{
    MPI_Sendrecv(from, count, type, 0, 0, to, room, other, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

/* Elements that overlap get the same bytes from each, since those are packed from one memory. */
static void test_datatype(const struct model *model, int count)
{
    int64_t reach = (count - 1) * extent_of(model);
    int64_t origin = between(0, 1) * 16 + between(0, 1) - model->true_lower - (reach < 0 ? reach : 0);
    int64_t span = model->true_upper - model->true_lower + llabs(reach) + 32;
    int bytes = (int)(count * model->size);
    if (span > MOST_SPAN || bytes == 0)
        return;
    char *source = random_bytes(span);
    char *target = random_bytes(span);
    char *packed = test_allocate(bytes);
    char *seen = test_allocate(bytes);
    char *device_source = device_duplicate(FROM_DEVICE, source, span);
    char *device_target = device_duplicate(FROM_DEVICE, target, span);
    send_to_self((void *)MPI_Aint_add((MPI_Aint)source, origin), count, model->type, packed, bytes,
                 MPI_PACKED);
    send_to_self((void *)MPI_Aint_add((MPI_Aint)device_source, origin), count, model->type, seen, bytes,
                 MPI_PACKED);
    CHECK(memcmp(seen, packed, bytes) == 0);
    send_to_self(packed, bytes, MPI_PACKED, (void *)MPI_Aint_add((MPI_Aint)target, origin), count,
                 model->type);
    send_to_self(packed, bytes, MPI_PACKED, (void *)MPI_Aint_add((MPI_Aint)device_target, origin), count,
                 model->type);
    CHECK_DEVICE_EQUAL(device_target, target, span);
    device_free(FROM_DEVICE, device_source);
    device_free(FROM_DEVICE, device_target);
    free(source);
    free(target);
    free(packed);
    free(seen);
}

static const struct kind {
    MPI_Datatype type;
    int real_size; /* of each floating-point number in it, if it has nothing else */
    bool is_on_host;
} kinds[] = {
    {.type = MPI_INT8_T},
    {.type = MPI_UINT8_T},
    {.type = MPI_INT16_T},
    {.type = MPI_UINT16_T},
    {.type = MPI_INT32_T},
    {.type = MPI_UINT32_T},
    {.type = MPI_INT64_T},
    {.type = MPI_UINT64_T},
    {.type = MPI_BYTE},
    {.type = MPI_C_BOOL},
    {.type = MPI_SHORT_INT},
    {.type = MPI_2INT},
    {.type = MPI_LONG_INT},
    {.type = MPI_FLOAT_INT},
    {.type = MPI_DOUBLE_INT},
    {.type = MPI_2REAL},
    {.type = MPI_2DOUBLE_PRECISION},
    {MPI_REAL2, 2, false},
    {MPI_COMPLEX4, 2, false},
    {MPI_FLOAT, 4, false},
    {MPI_C_FLOAT_COMPLEX, 4, false},
    {MPI_DOUBLE, 8, false},
    {MPI_C_DOUBLE_COMPLEX, 8, false},
    {MPI_INTEGER16, 0, true},
};

/* Random bits, with many ties, zeros, infinities and NaNs among them. */
static char *random_values(const struct kind *kind, int bytes)
{
    static const double specials[] = {0.0, -0.0, 1.0, INFINITY, -INFINITY, NAN, 1e300, 1e30};
    char *values = random_bytes(bytes);
    int step = kind->real_size ? kind->real_size : 8;
    for (int at = 0; at + step <= bytes; at += step) {
        double special = specials[between(0, LENGTH_OF(specials) - 1)];
        if (between(0, 1))
            continue;
        if (kind->real_size == sizeof(double))
            memcpy(values + at, &special, step);
        else if (kind->real_size == sizeof(float))
            memcpy(values + at, &(float){(float)special}, step);
        else
            memset(values + at, 0, step);
    }
    return values;
}

/* A NaN's sign and payload are not promised. */
static void make_nans_alike(char *values, int bytes, int size)
{
    uint64_t infinity = size == 2 ? 0x7c00 : size == 4 ? 0x7f800000 : UINT64_C(0x7ff) << 52;
    for (int at = 0; size > 0 && at + size <= bytes; at += size) {
        uint64_t bits = 0;
        memcpy(&bits, values + at, size);
        if ((bits & ~(UINT64_C(1) << (8 * size - 1))) > infinity)
            memset(values + at, UINT8_MAX, size);
    }
}

static void test_operation(MPI_Op op, const struct kind *kind, enum allocator allocator, int misalignment)
{
    enum { BYTES = VALUES * LARGEST_VALUE };
    char *in = random_values(kind, BYTES);
    char *inout = random_values(kind, BYTES);
    char *device_in = device_allocate(allocator, BYTES + misalignment);
    char *device_inout = device_duplicate(FROM_DEVICE, inout, BYTES);
    device_copy(device_in + misalignment, in, BYTES);
    int error = MPI_Reduce_local(in, inout, VALUES, kind->type, op);
    int64_t launches = has_stand_in() ? stand_in_calls("cuLaunchKernel") : 0;
    CHECK_EQUAL(MPI_Reduce_local(device_in + misalignment, device_inout, VALUES, kind->type, op), error);
    if (has_stand_in() && !error) {
        launches = stand_in_calls("cuLaunchKernel") - launches;
        CHECK(kind->is_on_host ? launches == 0 : launches >= 1 && launches <= 4);
    }
    device_copy(in, device_inout, BYTES);
    make_nans_alike(in, BYTES, kind->real_size);
    make_nans_alike(inout, BYTES, kind->real_size);
    CHECK(memcmp(in, inout, BYTES) == 0);
    device_free(allocator, device_in);
    device_free(FROM_DEVICE, device_inout);
    free(in);
    free(inout);
}

int main(void)
{
    const MPI_Op ops[] = {MPI_SUM,  MPI_PROD, MPI_MIN, MPI_MAX,  MPI_BAND,   MPI_BOR,
                          MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_MINLOC, MPI_MAXLOC};
    device_start(0);
    test_start();
    test_return_errors();
    state = test_seed();
    for (int round = 0; round < TYPES; round++) {
        struct model model = random_model(between(1, 5), round % 20 ? 200 : 20000);
        MPI_Type_commit(&model.type);
        test_datatype(&model, between(1, 4));
        model_free(&model);
    }
    for (int op = 0; op < LENGTH_OF(ops); op++)
        for (int kind = 0; kind < LENGTH_OF(kinds); kind++)
            test_operation(ops[op], &kinds[kind], between(0, 3) ? FROM_DEVICE : FROM_HOST,
                           between(0, 3) == 0);
    return test_end();
}
