/* What random datatypes don't reach: predefined types, names, external32's bytes, extreme sizes and depths,
 * and bad arguments.
 *
 * run: 1
 */
#include <limits.h>
#include <wchar.h>

#include "check.h"

static MPI_Count size_of_type(MPI_Datatype type)
{
    MPI_Count size, same;
    CHECK_EQUAL(MPI_Type_size_c(type, &size), MPI_SUCCESS);
    MPI_Type_size_x(type, &same);
    CHECK_EQUAL(same, size);
    return size;
}

static int combiner_of(MPI_Datatype type)
{
    int unused, combiner;
    CHECK_EQUAL(MPI_Type_get_envelope(type, &unused, &unused, &unused, &combiner), MPI_SUCCESS);
    return combiner;
}

static void check_name(MPI_Datatype type, const char *expected)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Type_get_name(type, name, &length);
    CHECK(strcmp(name, expected) == 0);
    CHECK_EQUAL(length, strlen(expected));
}

static void test_names(void)
{
    char long_name[2 * MPI_MAX_OBJECT_NAME] = {0};
    MPI_Datatype type;
    check_name(MPI_DATATYPE_NULL, "MPI_DATATYPE_NULL");
    check_name(MPI_DOUBLE_INT, "MPI_DOUBLE_INT");
    MPI_Type_set_name(MPI_FLOAT, " single  ");
    check_name(MPI_FLOAT, " single");
    MPI_Type_dup(MPI_FLOAT, &type);
    check_name(type, "");
    MPI_Type_set_name(type, memset(long_name, 'x', sizeof long_name - 1));
    long_name[MPI_MAX_OBJECT_NAME - 1] = '\0';
    check_name(type, long_name);
    MPI_Type_free(&type);
    CHECK(type == MPI_DATATYPE_NULL);
}

static void test_fortran_kinds(void)
{
    MPI_Datatype type, again;
    int arguments[2];
    MPI_Type_create_f90_integer(10, &type);
    CHECK_EQUAL(size_of_type(type), 8);
    MPI_Type_create_f90_complex(6, 38, &type);
    CHECK_EQUAL(size_of_type(type), 16);
    MPI_Type_create_f90_real(MPI_UNDEFINED, 37, &type);
    MPI_Type_create_f90_real(MPI_UNDEFINED, 37, &again);
    CHECK(type == again);
    CHECK_EQUAL(size_of_type(type), 4);
    CHECK_EQUAL(combiner_of(type), MPI_COMBINER_F90_REAL);
    MPI_Type_get_contents(type, 2, 0, 0, arguments, NULL, NULL);
    CHECK(arguments[0] == MPI_UNDEFINED && arguments[1] == 37);
    CHECK_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Type_create_f90_real(34, 1, &type), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Type_create_f90_real(MPI_UNDEFINED, MPI_UNDEFINED, &type), MPI_ERR_ARG);
    MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 32, &type);
    CHECK(type == MPI_COMPLEX32);
    CHECK_ERROR(MPI_Type_match_size(MPI_TYPECLASS_REAL, 3, &type), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Type_match_size(-1, 4, &type), MPI_ERR_ARG);
}

static void test_value_index(void)
{
    MPI_Datatype pair;
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &pair);
    CHECK(pair == MPI_DOUBLE_INT);
    CHECK_EQUAL(combiner_of(pair), MPI_COMBINER_NAMED);
    MPI_Type_get_value_index(MPI_INT, MPI_FLOAT, &pair);
    CHECK(pair == MPI_DATATYPE_NULL);
}

static void check_external(MPI_Datatype type, const void *value, const char *bytes, MPI_Aint length)
{
    char external[64], native[64], again[64];
    MPI_Aint size, position = 0;
    MPI_Pack_external_size("external32", 1, type, &size);
    CHECK_EQUAL(size, length);
    MPI_Pack_external("external32", value, 1, type, external, length, &position);
    CHECK(position == length && memcmp(external, bytes, length) == 0);
    MPI_Unpack_external("external32", bytes, length, &(MPI_Aint){0}, native, 1, type);
    MPI_Pack_external("external32", native, 1, type, again, length, &(MPI_Aint){0});
    CHECK(memcmp(again, bytes, length) == 0);
}

#define CHECK_EXTERNAL(type, value, bytes) check_external(type, value, bytes, sizeof(bytes) - 1)

static void test_external32(void)
{
    struct {
        long value;
        int index;
    } pair = {-2, 3};
    CHECK_EXTERNAL(MPI_C_BOOL, &(bool){true}, "\1");
    CHECK_EXTERNAL(MPI_WCHAR, &(wchar_t){0x20ac}, "\x20\xac");
    CHECK_EXTERNAL(MPI_INT, &(int){0x01020304}, "\1\2\3\4");
    CHECK_EXTERNAL(MPI_AINT, &(MPI_Aint){258}, "\0\0\0\0\0\0\1\2");
    CHECK_EXTERNAL(MPI_DOUBLE, &(double){-1.5}, "\xbf\xf8\0\0\0\0\0\0");
    CHECK_EXTERNAL(MPI_C_COMPLEX, ((float[]){1, -2}), "\x3f\x80\0\0\xc0\0\0\0");
    CHECK_EXTERNAL(MPI_LONG_DOUBLE, &(long double){-1.5L - 0x1p-63L},
                   "\xbf\xff\x80\0\0\0\0\0\0\2\0\0\0\0\0\0");
    CHECK_EXTERNAL(MPI_LONG_INT, &pair, "\xff\xff\xff\xfe\0\0\0\3");
    MPI_Unpack_external("external32", "\xff\xff\xff\xfd", 4, &(MPI_Aint){0}, &pair.value, 1, MPI_LONG);
    CHECK_EQUAL(pair.value, -3);
    MPI_Unpack_external("external32", "\xff\xff\xff\xfd", 4, &(MPI_Aint){0}, &pair.value, 1,
                        MPI_UNSIGNED_LONG);
    CHECK_EQUAL(pair.value, 0xfffffffd);
}

static int pack_external(const void *values, int count, MPI_Datatype type)
{
    static char packed[1 << 16];
    MPI_Aint position = 0;
    int error = MPI_Pack_external("external32", values, count, type, packed, sizeof packed, &position);
    CHECK_EQUAL(position == 0, error != MPI_SUCCESS);
    return error;
}

static void test_external32_ranges(void)
{
    enum { COUNT = 2000 };
    static long values[COUNT] = {INT32_MIN, INT32_MAX};
    static struct {
        long value;
        int index;
    } pairs[COUNT] = {{INT32_MIN, INT32_MIN}};
    CHECK_ERROR(pack_external(values, COUNT, MPI_LONG), MPI_SUCCESS);
    CHECK_ERROR(pack_external(pairs, COUNT, MPI_LONG_INT), MPI_SUCCESS);
    values[COUNT - 1] = INT32_MAX + 1L;
    pairs[COUNT - 1].value = INT32_MIN - 1L;
    CHECK_ERROR(pack_external(values, COUNT, MPI_LONG), MPI_ERR_CONVERSION);
    CHECK_ERROR(pack_external(pairs, COUNT, MPI_LONG_INT), MPI_ERR_CONVERSION);
    CHECK_ERROR(pack_external(values, COUNT, MPI_INT64_T), MPI_SUCCESS);
    CHECK_ERROR(pack_external(&(unsigned long){UINT32_MAX}, 1, MPI_UNSIGNED_LONG), MPI_SUCCESS);
    CHECK_ERROR(pack_external(&(unsigned long){UINT32_MAX + 1UL}, 1, MPI_UNSIGNED_LONG), MPI_ERR_CONVERSION);
    CHECK_ERROR(pack_external(&(unsigned long){UINT64_MAX}, 1, MPI_UNSIGNED_LONG), MPI_ERR_CONVERSION);
    CHECK_ERROR(pack_external(&(wchar_t){0xffff}, 1, MPI_WCHAR), MPI_SUCCESS);
    CHECK_ERROR(pack_external(&(wchar_t){0x10000}, 1, MPI_WCHAR), MPI_ERR_CONVERSION);
}

/* Each level adds a byte in front of the last level's or behind them, at a distance that nothing folds. */
static void test_deep_nesting(void)
{
    enum { DEPTH = 20000, SPAN = 3 * DEPTH + 8 };
    static unsigned char memory[2 * SPAN], packed[2 * DEPTH], expected[2 * DEPTH];
    static int offsets[2 * DEPTH];
    uint64_t state = test_seed();
    int first = DEPTH, end = DEPTH, size = 0;
    MPI_Datatype type, outer;
    MPI_Type_contiguous(0, MPI_BYTE, &type);
    for (int level = 0; level < DEPTH; level++) {
        bool goes_first = random_below(&state, 2);
        MPI_Datatype types[] = {type, level % 2 ? MPI_CHAR : MPI_BYTE, type};
        MPI_Aint displacements[] = {0, 3 * level + random_below(&state, 2), 0};
        offsets[goes_first ? --first : end++] = (int)displacements[1];
        MPI_Type_create_struct(2, (int[]){1, 1}, displacements + goes_first, types + goes_first, &outer);
        MPI_Type_free(&type);
        type = outer;
    }
    MPI_Type_create_resized(type, 0, SPAN, &outer);
    MPI_Type_free(&type);
    MPI_Type_commit(&outer);
    for (int i = 0; i < 2 * SPAN; i++)
        memory[i] = random_next(&state);
    for (int i = 0; i < 2 * DEPTH; i++)
        expected[i] = memory[i / DEPTH * SPAN + offsets[first + i % DEPTH]];
    MPI_Pack(memory, 2, outer, packed, sizeof packed, &size, MPI_COMM_SELF);
    CHECK(size == sizeof packed && memcmp(packed, expected, size) == 0);
    MPI_Status status;
    MPI_Sendrecv(memory, 1, outer, 0, 0, memory + SPAN, 1, outer, 0, 0, MPI_COMM_SELF, &status);
    for (int i = 0; i < DEPTH; i++)
        CHECK_EQUAL(memory[SPAN + offsets[first + i]], expected[i]);
    MPI_Status_set_elements(&status, MPI_BYTE, DEPTH + DEPTH / 2);
    MPI_Get_elements(&status, outer, &size);
    CHECK_EQUAL(size, DEPTH + DEPTH / 2);
    MPI_Type_free(&outer);
}

/* The type map has 2^50 entries, so this ends only if nothing walks it. */
static void test_nothing_is_flattened(void)
{
    MPI_Datatype type, outer;
    MPI_Count lower, extent = 1;
    int size;
    MPI_Type_dup(MPI_BYTE, &type);
    for (int level = 0; level < 25; level++) {
        MPI_Type_create_struct(3, (int[]){1, 2, 1}, (MPI_Aint[]){0, extent + 1, 3 * extent + 3},
                               (MPI_Datatype[]){type, type, type}, &outer);
        MPI_Type_free(&type);
        type = outer;
        extent = 4 * extent + 3;
    }
    MPI_Type_commit(&type);
    CHECK_EQUAL(size_of_type(type), INT64_C(1) << 50);
    MPI_Type_get_true_extent_x(type, &lower, &extent);
    CHECK_EQUAL(extent, (INT64_C(1) << 51) - 1);
    MPI_Type_size(type, &size);
    CHECK_EQUAL(size, MPI_UNDEFINED);
    MPI_Pack_size(1, type, MPI_COMM_SELF, &size);
    CHECK_EQUAL(size, MPI_UNDEFINED);
    char start[8] = "........";
    MPI_Sendrecv("abcd", 4, MPI_BYTE, 0, 0, start, 1, type, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK(memcmp(start, "a.bc..d.", sizeof start) == 0);
    CHECK_ERROR(MPI_Type_contiguous(INT_MAX, type, &outer), MPI_ERR_VALUE_TOO_LARGE);
    CHECK_ERROR(MPI_Pack(start, INT_MAX, type, start, 8, &(int){0}, MPI_COMM_SELF), MPI_ERR_COUNT);
    MPI_Type_free(&type);
}

static void test_overflows(void)
{
    MPI_Datatype type;
    const MPI_Count huge[] = {INT64_MAX / 2, 3}, ones[] = {1, 1}, zeros[] = {0, 0};
    const MPI_Count ends[] = {INT64_MIN, INT64_MAX - 9};
    CHECK_ERROR(MPI_Type_vector_c(2, 1, INT64_MAX, MPI_INT, &type), MPI_ERR_VALUE_TOO_LARGE);
    CHECK_ERROR(MPI_Type_create_hvector_c(INT64_MAX, 1, 0, MPI_INT, &type), MPI_ERR_VALUE_TOO_LARGE);
    CHECK_ERROR(MPI_Type_create_resized(MPI_INT, 1, INT64_MAX, &type), MPI_ERR_VALUE_TOO_LARGE);
    CHECK_ERROR(MPI_Type_create_hindexed_block_c(2, 1, ends, MPI_INT, &type), MPI_ERR_VALUE_TOO_LARGE);
    CHECK_ERROR(MPI_Type_create_subarray_c(2, huge, ones, zeros, MPI_ORDER_C, MPI_BYTE, &type),
                MPI_ERR_VALUE_TOO_LARGE);
}

static int subarray(int size, int length, int start, int order)
{
    MPI_Datatype type;
    return MPI_Type_create_subarray(1, &size, &length, &start, order, MPI_INT, &type);
}

static int darray(int size, int rank, int distribution, int block, int processes)
{
    MPI_Datatype type;
    return MPI_Type_create_darray(size, rank, 1, &(int){10}, &distribution, &block, &processes, MPI_ORDER_C,
                                  MPI_INT, &type);
}

static void test_bad_constructors(void)
{
    MPI_Datatype type;
    CHECK_ERROR(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Type_contiguous(1, MPI_INT, NULL), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Type_vector(1, -1, 1, MPI_INT, &type), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Type_indexed(2, (int[]){1, -1}, (int[]){0, 1}, MPI_INT, &type), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Type_indexed(1, (int[]){1}, NULL, MPI_INT, &type), MPI_ERR_ARG);
    CHECK_ERROR(
        MPI_Type_create_struct(1, (int[]){1}, (MPI_Aint[]){0}, &(MPI_Datatype){MPI_DATATYPE_NULL}, &type),
        MPI_ERR_TYPE);
    CHECK_ERROR(subarray(0, 0, 0, MPI_ORDER_C), MPI_ERR_ARG);
    CHECK_ERROR(subarray(4, 5, 0, MPI_ORDER_C), MPI_ERR_ARG);
    CHECK_ERROR(subarray(4, 2, 3, MPI_ORDER_C), MPI_ERR_ARG);
    CHECK_ERROR(subarray(4, 2, 0, -1), MPI_ERR_ARG);
    CHECK_ERROR(darray(2, 2, MPI_DISTRIBUTE_CYCLIC, 1, 2), MPI_ERR_ARG);
    CHECK_ERROR(darray(2, 0, MPI_DISTRIBUTE_CYCLIC, 1, 1), MPI_ERR_ARG);
    CHECK_ERROR(darray(2, 0, MPI_DISTRIBUTE_CYCLIC, 1, 0), MPI_ERR_ARG);
    CHECK_ERROR(darray(2, 0, MPI_DISTRIBUTE_CYCLIC, 0, 2), MPI_ERR_ARG);
    CHECK_ERROR(darray(2, 0, MPI_DISTRIBUTE_BLOCK, 4, 2), MPI_ERR_ARG);
    CHECK_ERROR(darray(2, 0, -1, 1, 2), MPI_ERR_ARG);
}

static void test_bad_uses(void)
{
    MPI_Datatype type, old;
    MPI_Comm self = MPI_COMM_SELF;
    int values[2] = {0}, position = 0;
    char packed[8];
    MPI_Type_contiguous_c(2, MPI_INT, &type);
    CHECK_ERROR(MPI_Pack(values, 1, type, packed, 8, &position, self), MPI_ERR_TYPE);
    MPI_Type_commit(&type);
    CHECK_ERROR(MPI_Pack(values, 1, type, packed, 7, &position, self), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Pack(NULL, 1, type, packed, 8, &position, self), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Pack(values, 1, type, NULL, 8, &position, self), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Unpack(packed, 8, &(int){1}, values, 1, type, self), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Unpack(packed, 8, &(int){-1}, values, 1, type, self), MPI_ERR_ARG);
    CHECK_EQUAL(position, 0);
    CHECK_ERROR(MPI_Pack_external_size("native", 1, type, &(MPI_Aint){0}), MPI_ERR_UNSUPPORTED_DATAREP);
    CHECK_ERROR(MPI_Type_get_envelope(type, values, values, values, values), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Type_get_contents_c(type, 0, 0, 0, 1, NULL, NULL, NULL, &old), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Type_get_contents(MPI_INT, 0, 0, 0, NULL, NULL, NULL), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Type_free(&(MPI_Datatype){MPI_INT}), MPI_ERR_TYPE);
    old = type;
    MPI_Type_free(&type);
    CHECK_ERROR(MPI_Type_free(&old), MPI_ERR_TYPE);
}

/* A type that the program freed lives on in those built from it, and can be had again from them. */
static void test_freed_contents(void)
{
    MPI_Datatype inner, outer;
    MPI_Type_contiguous(3, MPI_INT, &inner);
    MPI_Type_dup(inner, &outer);
    MPI_Type_free(&inner);
    MPI_Type_get_contents(outer, 0, 0, 1, NULL, NULL, &inner);
    MPI_Type_free(&outer);
    CHECK_EQUAL(size_of_type(inner), 12);
    CHECK_EQUAL(MPI_Type_free(&inner), MPI_SUCCESS);
}

int main(void)
{
    test_start();
    test_return_errors();
    test_names();
    test_fortran_kinds();
    test_value_index();
    test_external32();
    test_external32_ranges();
    test_deep_nesting();
    test_nothing_is_flattened();
    test_overflows();
    test_bad_constructors();
    test_bad_uses();
    test_freed_contents();
    return test_end();
}
