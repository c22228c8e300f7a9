/* MPI_Pack, MPI_Unpack and their external32 forms, with either buffer or both on a GPU.
 *
 * run: 1
 */
#include "buffers.h"

enum { SHORT = 1000, LONG = 270001, START = 3 };

static int pack(bool is_external, const void *data, MPI_Datatype datatype, void *packed, MPI_Count size,
                MPI_Count *position)
{
    return is_external ? MPI_Pack_external_c("external32", data, 1, datatype, packed, size, position)
                       : MPI_Pack_c(data, 1, datatype, packed, size, position, MPI_COMM_WORLD);
}

static int unpack(bool is_external, void *data, MPI_Datatype datatype, const void *packed, MPI_Count size,
                  MPI_Count *position)
{
    return is_external ? MPI_Unpack_external_c("external32", packed, size, position, data, 1, datatype)
                       : MPI_Unpack_c(packed, size, position, data, 1, datatype, MPI_COMM_WORLD);
}

/* Returns the copies and kernels that both directions took. */
static int64_t test_round_trip(bool is_external, enum layout layout, int count, enum allocator for_data,
                               enum allocator for_packed)
{
    MPI_Datatype datatype = type_of(layout, count);
    MPI_Count size = START + count * (MPI_Count)sizeof(int);
    char *expected_packed = test_allocate(size);
    int *expected = values_of(-1, SPREAD * count);
    char *packed = device_duplicate(for_packed, expected_packed, size);
    int *in = device_values_of(for_data, 1, SPREAD * count);
    int *out = device_values_of(for_data, -1, SPREAD * count);
    for (int number = 0; number < count; number++) {
        int value = expected[place_of(layout, number)] = value_of(1, place_of(layout, number));
        value = is_external ? (int)__builtin_bswap32(value) : value;
        memcpy(expected_packed + START + number * sizeof value, &value, sizeof value);
    }
    MPI_Count positions[] = {START, START};
    int64_t before = copies_and_kernels();
    CHECK_EQUAL(pack(is_external, in, datatype, packed, size, &positions[0]), MPI_SUCCESS);
    CHECK_EQUAL(unpack(is_external, out, datatype, packed, size, &positions[1]), MPI_SUCCESS);
    int64_t cost = copies_and_kernels() - before;
    CHECK(positions[0] == size && positions[1] == size);
    CHECK_DEVICE_EQUAL(packed, expected_packed, size);
    CHECK_DEVICE_EQUAL(out, expected, sizeof(int) * SPREAD * count);
    device_free(for_packed, packed);
    device_free(for_data, in);
    device_free(for_data, out);
    free(expected_packed);
    free(expected);
    MPI_Type_free(&datatype);
    return cost;
}

/* A long has fewer bytes in external32, so a part ends at different places in the two forms. */
static void test_narrowing(void)
{
    long *values = test_allocate(LONG * sizeof(long));
    for (int i = 0; i < LONG; i++)
        values[i] = i % 2 ? i : -i;
    long *data = device_duplicate(FROM_DEVICE, values, LONG * sizeof(long));
    char *packed = device_allocate(FROM_DEVICE, LONG * sizeof(int));
    MPI_Aint size = LONG * sizeof(int);
    CHECK_EQUAL(MPI_Pack_external("external32", data, LONG, MPI_LONG, packed, size, &(MPI_Aint){0}),
                MPI_SUCCESS);
    device_fill(data, 1, LONG * sizeof(long));
    CHECK_ERROR(MPI_Pack_external("external32", data, LONG, MPI_LONG, packed, size, &(MPI_Aint){0}),
                MPI_ERR_CONVERSION);
    CHECK_EQUAL(MPI_Unpack_external("external32", packed, size, &(MPI_Aint){0}, data, LONG, MPI_LONG),
                MPI_SUCCESS);
    CHECK_DEVICE_EQUAL(data, values, LONG * sizeof(long));
    device_free(FROM_DEVICE, data);
    device_free(FROM_DEVICE, packed);
    free(values);
}

static void test_default_stream_and_failures(bool is_external)
{
    int *source = device_duplicate(FROM_DEVICE, &(int){0x01010101}, sizeof(int));
    int *packed = device_values_of(FROM_DEVICE, 0, 1);
    int host = 0;
    MPI_Count position = 0;
    struct late_copy copy;
    late_copy_begin(&copy, packed, source, sizeof(int));
    CHECK_EQUAL(unpack(is_external, &host, MPI_INT, packed, sizeof(int), &(MPI_Count){0}), MPI_SUCCESS);
    late_copy_end(&copy);
    CHECK_EQUAL(host, 0x01010101);
    if (has_stand_in()) {
        fail_copies_and_kernels(1);
        CHECK(names_the_failure(pack(is_external, &host, MPI_INT, packed, sizeof(int), &position)));
        CHECK(names_the_failure(pack(is_external, source, MPI_INT, &host, sizeof(int), &position)));
        CHECK(names_the_failure(unpack(is_external, &host, MPI_INT, packed, sizeof(int), &position)));
        CHECK(names_the_failure(unpack(is_external, source, MPI_INT, &host, sizeof(int), &position)));
        CHECK_EQUAL(position, 0);
        fail_copies_and_kernels(0);
    }
    device_free(FROM_DEVICE, source);
    device_free(FROM_DEVICE, packed);
}

int main(void)
{
    test_start();
    test_return_errors();
    device_start(0);
    for (int is_external = 0; is_external < 2; is_external++) {
        for (int data = 0; data < ALLOCATORS; data++)
            for (int packed = 0; packed < ALLOCATORS; packed++)
                test_round_trip(is_external, (data + packed) % LAYOUTS, SHORT, data, packed);
        CHECK_AT_MOST(test_round_trip(is_external, STRIDED, LONG, FROM_DEVICE, FROM_DEVICE),
                      is_external ? 9 : 3);
        CHECK_AT_MOST(test_round_trip(is_external, STRIDED, LONG, FROM_DEVICE, FROM_HOST), 5);
        CHECK_AT_MOST(test_round_trip(is_external, STRIDED, LONG, FROM_HOST, FROM_DEVICE), 4);
        test_default_stream_and_failures(is_external);
    }
    test_narrowing();
    return test_end();
}
