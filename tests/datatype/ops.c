/* Every predefined operation on every predefined type against plain C, and users' operations.
 *
 * run: 1
 */
#include <complex.h>

#include "check.h"

typedef float quad __attribute__((mode(TF)));
typedef _Complex float complex_quad __attribute__((mode(TC)));

enum operation { SUM, PROD, MIN, MAX, BAND, BOR, BXOR, LAND, LOR, LXOR, MINLOC, MAXLOC, REPLACE, NO_OP };

enum {
    COMPLEX = 1 << SUM | 1 << PROD,
    REAL = COMPLEX | 1 << MIN | 1 << MAX,
    BITS = 1 << BAND | 1 << BOR | 1 << BXOR,
    LOGICAL = 1 << LAND | 1 << LOR | 1 << LXOR,
    INTEGER = REAL | BITS | LOGICAL,
    PAIR = 1 << MINLOC | 1 << MAXLOC,
    MOST_BYTES = 3000,
};

static uint64_t state;

static MPI_Op op_of(enum operation operation)
{
    return (MPI_Op[]){
        MPI_SUM,  MPI_PROD, MPI_MIN,  MPI_MAX,    MPI_BAND,   MPI_BOR,     MPI_BXOR,
        MPI_LAND, MPI_LOR,  MPI_LXOR, MPI_MINLOC, MPI_MAXLOC, MPI_REPLACE, MPI_NO_OP}[operation];
}

static unsigned __int128 random_integer(void)
{
    return random_below(&state, 3) ? (unsigned __int128)random_next(&state) << 64 | random_next(&state) : 0;
}

static double random_real(void)
{
    return (random_below(&state, 2001) - 1000) / 7.0;
}

/* Makes a random pair of operands, or tells whether a result is right for them. */
struct reference {
    int size;
    void (*fill)(void *value);
    bool (*is_right)(enum operation operation, const void *left, const void *right, const void *result);
};

#define REFERENCE(name, type, random, condition)                                                             \
    static void fill_##name(void *value)                                                                     \
    {                                                                                                        \
        type made = random;                                                                                  \
        memcpy(value, &made, sizeof made);                                                                   \
    }                                                                                                        \
    static bool is_right_##name(enum operation op, const void *left, const void *right, const void *result)  \
    {                                                                                                        \
        type a, b, c;                                                                                        \
        memcpy(&a, left, sizeof a);                                                                          \
        memcpy(&b, right, sizeof b);                                                                         \
        memcpy(&c, result, sizeof c);                                                                        \
        return condition;                                                                                    \
    }                                                                                                        \
    static const struct reference name = {sizeof(type), fill_##name, is_right_##name};

#define WIDE (unsigned __int128)
#define ORDERED (a < b ? a : b), (a > b ? a : b)
#define INTEGER_REFERENCE(name, type)                                                                        \
    REFERENCE(                                                                                               \
        name, type, (type)random_integer(),                                                                  \
        (c == (type[]){WIDE a + b, WIDE a * b, ORDERED, a & b, a | b, a ^ b, a && b, a || b, !a != !b}[op]))
#define REAL_REFERENCE(name, type)                                                                           \
    REFERENCE(name, type, (type)random_real(), (c == (type[]){a + b, a * b, ORDERED}[op]))
#define COMPLEX_REFERENCE(name, type)                                                                        \
    REFERENCE(name, type, (type)(random_below(&state, 99) + random_below(&state, 99) * I),                   \
              c == (op == SUM ? a + b : a * b))
#define PAIR_REFERENCE(name, value_type, index_type)                                                         \
    struct name {                                                                                            \
        value_type value;                                                                                    \
        index_type index;                                                                                    \
    };                                                                                                       \
    REFERENCE(name, struct name, ((struct name){random_below(&state, 4) - 2, random_below(&state, 9) - 4}),  \
              (a = (a.value == b.value ? a.index < b.index : (a.value < b.value) == (op == MINLOC)) ? a : b, \
               c.value == a.value && c.index == a.index))

INTEGER_REFERENCE(chars, char)
INTEGER_REFERENCE(int8s, int8_t)
INTEGER_REFERENCE(int16s, int16_t)
INTEGER_REFERENCE(int32s, int32_t)
INTEGER_REFERENCE(int64s, int64_t)
INTEGER_REFERENCE(int128s, __int128)
INTEGER_REFERENCE(uint8s, uint8_t)
INTEGER_REFERENCE(uint16s, uint16_t)
INTEGER_REFERENCE(uint32s, uint32_t)
INTEGER_REFERENCE(uint64s, uint64_t)
REAL_REFERENCE(floats, float)
REAL_REFERENCE(doubles, double)
REAL_REFERENCE(long_doubles, long double)
REAL_REFERENCE(quads, quad)
COMPLEX_REFERENCE(complex_floats, float complex)
COMPLEX_REFERENCE(complex_doubles, double complex)
COMPLEX_REFERENCE(complex_long_doubles, long double complex)
COMPLEX_REFERENCE(complex_quads, complex_quad)
PAIR_REFERENCE(short_int, short, int)
PAIR_REFERENCE(int_int, int, int)
PAIR_REFERENCE(long_int, long, int)
PAIR_REFERENCE(float_int, float, int)
PAIR_REFERENCE(double_int, double, int)
PAIR_REFERENCE(long_double_int, long double, int)
PAIR_REFERENCE(float_float, float, float)
PAIR_REFERENCE(double_double, double, double)

/* Reduces every `step`th of so many values, at an odd address. */
static void check_values(enum operation operation, MPI_Datatype type, const struct reference *reference,
                         int values, int step)
{
    static char memory[3][4 * MOST_BYTES];
    char *in = memory[0] + 1, *before = memory[1] + 3, *after = memory[2] + 3;
    int64_t size = reference->size;
    for (int i = 0; i <= values * step; i++) {
        reference->fill(in + i * size);
        reference->fill(before + i * size);
    }
    memcpy(memory[2], memory[1], sizeof memory[1]);
    CHECK_EQUAL(MPI_Reduce_local(in, after, values, type, op_of(operation)), MPI_SUCCESS);
    for (int i = 0; i <= values * step; i++) {
        if (i % step == 0 && i < values * step)
            CHECK(reference->is_right(operation, in + i * size, before + i * size, after + i * size));
        else
            CHECK(memcmp(before + i * size, after + i * size, size) == 0);
    }
}

/* Each of the lengths selects another instruction set, and leaves a remainder. */
static void check_type(MPI_Datatype type, const struct reference *reference, int operations)
{
    const int lengths[] = {0, reference->size, 200, 1000, MOST_BYTES};
    MPI_Datatype spaced;
    MPI_Type_create_resized(type, 0, 2L * reference->size, &spaced);
    MPI_Type_commit(&spaced);
    for (int operation = SUM; operation <= NO_OP; operation++) {
        if (!(operations >> operation & 1)) {
            CHECK_ERROR(MPI_Reduce_local(&(char[64]){0}, &(char[64]){0}, 1, type, op_of(operation)),
                        MPI_ERR_OP);
            continue;
        }
        for (int i = 0; i < LENGTH_OF(lengths); i++)
            check_values(operation, type, reference, lengths[i] / reference->size, 1);
        check_values(operation, spaced, reference, 5000 / reference->size, 2);
    }
    MPI_Type_free(&spaced);
}

#define CHECK_TYPES(reference, operations, ...)                                                              \
    for (int i = 0; i < LENGTH_OF(((MPI_Datatype[]){__VA_ARGS__})); i++)                                     \
    check_type((MPI_Datatype[]){__VA_ARGS__}[i], &(reference), operations)

static void test_integers(void)
{
    CHECK_TYPES(chars, INTEGER, MPI_CHAR, MPI_CHARACTER);
    CHECK_TYPES(int8s, INTEGER, MPI_SIGNED_CHAR, MPI_INT8_T, MPI_INTEGER1);
    CHECK_TYPES(int16s, INTEGER, MPI_SHORT, MPI_INT16_T, MPI_INTEGER2);
    CHECK_TYPES(int32s, INTEGER, MPI_INT, MPI_INT32_T, MPI_INTEGER, MPI_INTEGER4);
    CHECK_TYPES(int64s, INTEGER, MPI_LONG, MPI_LONG_LONG, MPI_INT64_T, MPI_INTEGER8, MPI_AINT, MPI_COUNT,
                MPI_OFFSET);
    CHECK_TYPES(int128s, INTEGER, MPI_INTEGER16);
    CHECK_TYPES(uint8s, INTEGER, MPI_UNSIGNED_CHAR, MPI_UINT8_T);
    CHECK_TYPES(uint16s, INTEGER, MPI_UNSIGNED_SHORT, MPI_UINT16_T);
    CHECK_TYPES(uint32s, INTEGER, MPI_UNSIGNED, MPI_UINT32_T);
    CHECK_TYPES(uint64s, INTEGER, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UINT64_T);
}

static void test_logicals_and_bytes(void)
{
    CHECK_TYPES(uint8s, LOGICAL, MPI_C_BOOL, MPI_CXX_BOOL, MPI_LOGICAL1);
    CHECK_TYPES(int16s, LOGICAL, MPI_LOGICAL2);
    CHECK_TYPES(int32s, LOGICAL, MPI_LOGICAL, MPI_LOGICAL4);
    CHECK_TYPES(int64s, LOGICAL, MPI_LOGICAL8);
    CHECK_TYPES(int128s, LOGICAL, MPI_LOGICAL16);
    CHECK_TYPES(uint8s, BITS, MPI_BYTE);
    CHECK_TYPES(uint8s, 0, MPI_PACKED);
    CHECK_TYPES(uint32s, 0, MPI_WCHAR);
}

static void test_reals(void)
{
    MPI_Datatype kind;
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &kind);
    CHECK_TYPES(floats, REAL, MPI_FLOAT, MPI_REAL, MPI_REAL4);
    CHECK_TYPES(doubles, REAL, MPI_DOUBLE, MPI_DOUBLE_PRECISION, MPI_REAL8, kind);
    CHECK_TYPES(long_doubles, REAL, MPI_LONG_DOUBLE);
    CHECK_TYPES(quads, REAL, MPI_REAL16);
    CHECK_TYPES(complex_floats, COMPLEX, MPI_C_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_COMPLEX, MPI_COMPLEX8);
    CHECK_TYPES(complex_doubles, COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_CXX_DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX,
                MPI_COMPLEX16);
    CHECK_TYPES(complex_long_doubles, COMPLEX, MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX);
    CHECK_TYPES(complex_quads, COMPLEX, MPI_COMPLEX32);
}

static void test_pairs(void)
{
    CHECK_TYPES(short_int, PAIR, MPI_SHORT_INT);
    CHECK_TYPES(int_int, PAIR, MPI_2INT, MPI_2INTEGER);
    CHECK_TYPES(long_int, PAIR, MPI_LONG_INT);
    CHECK_TYPES(float_int, PAIR, MPI_FLOAT_INT);
    CHECK_TYPES(double_int, PAIR, MPI_DOUBLE_INT);
    CHECK_TYPES(long_double_int, PAIR, MPI_LONG_DOUBLE_INT);
    CHECK_TYPES(float_float, PAIR, MPI_2REAL);
    CHECK_TYPES(double_double, PAIR, MPI_2DOUBLE_PRECISION);
}

static void test_halves(void)
{
    const struct {
        enum operation operation;
        uint16_t left, right, result;
    } cases[] = {
        {SUM, 0x3c00, 0x4000, 0x4200},  /* 1 + 2 */
        {SUM, 0x6800, 0x3c00, 0x6800},  /* 2048 + 1 rounds down to even */
        {SUM, 0x6801, 0x3c00, 0x6802},  /* 2050 + 1 rounds up to even */
        {SUM, 0x7bff, 0x4c00, 0x7c00},  /* 65504 + 16 overflows */
        {SUM, 0x03ff, 0x0001, 0x0400},  /* from subnormal to normal */
        {SUM, 0xfc00, 0x3c00, 0xfc00},  /* minus infinity stays */
        {PROD, 0x0003, 0x3800, 0x0002}, /* half of three of the least steps rounds to even */
        {PROD, 0xc000, 0x4200, 0xc600}, /* -2 * 3 */
        {MIN, 0xc000, 0x3c00, 0xc000},  {MAX, 0xc000, 0xbc00, 0xbc00},
    };
    for (int i = 0; i < LENGTH_OF(cases); i++) {
        uint16_t result = cases[i].right;
        MPI_Reduce_local(&cases[i].left, &result, 1, MPI_REAL2, op_of(cases[i].operation));
        CHECK_EQUAL(result, cases[i].result);
    }
    uint16_t product[] = {0x4200, 0x4400}; /* (1 + 2i)(3 + 4i) = -5 + 10i */
    MPI_Reduce_local((uint16_t[]){0x3c00, 0x4000}, product, 1, MPI_COMPLEX4, MPI_PROD);
    CHECK(product[0] == 0xc500 && product[1] == 0x4900);
}

/* Zeros of both signs and NaNs, where the order of a comparison's operands shows. */
static void test_same_bits_at_any_length(void)
{
    enum { COUNT = 512 };
    const double values[] = {0.0, -0.0, __builtin_nan(""), __builtin_inf(), 1e-310, 1.0 / 3};
    double in[COUNT], singly[COUNT], together[COUNT];
    for (int operation = SUM; operation <= MAX; operation++) {
        for (int count = 16; count <= COUNT; count *= 2) {
            for (int i = 0; i < count; i++) {
                in[i] = values[random_below(&state, LENGTH_OF(values))];
                singly[i] = together[i] = values[random_below(&state, LENGTH_OF(values))];
                MPI_Reduce_local(&in[i], &singly[i], 1, MPI_DOUBLE, op_of(operation));
            }
            MPI_Reduce_local(in, together, count, MPI_DOUBLE, op_of(operation));
            CHECK(memcmp((char *)singly, (char *)together, count * sizeof(double)) == 0);
        }
    }
}

/* A fused multiplication would leave a rounding error as the imaginary part, with the operands' order as its
 * sign. */
static void test_products_of_conjugates_are_real(void)
{
    float complex narrow = 0.1F + 0.3F * I;
    double complex wide = 0.1 + 0.3 * I;
    MPI_Reduce_local(&(float complex){conjf(narrow)}, &narrow, 1, MPI_C_COMPLEX, MPI_PROD);
    MPI_Reduce_local(&(double complex){conj(wide)}, &wide, 1, MPI_C_DOUBLE_COMPLEX, MPI_PROD);
    CHECK(crealf(narrow) > 0 && cimagf(narrow) == 0);
    CHECK(creal(wide) > 0 && cimag(wide) == 0);
}

/* NOLINTBEGIN(readability-non-const-parameter): the standard fixes these types. */
static void subtract(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(*type == MPI_INT);
    for (int i = 0; i < *count; i++)
        ((int *)inout)[i] = ((int *)in)[i] - ((int *)inout)[i];
}
/* NOLINTEND(readability-non-const-parameter) */

static void test_user_operations(void)
{
    MPI_Op op;
    int values[] = {1, 2}, commutes;
    MPI_Op_create(subtract, false, &op);
    MPI_Op_commutative(op, &commutes);
    CHECK(!commutes);
    MPI_Reduce_local((int[]){10, 20}, values, 2, MPI_INT, op);
    CHECK(values[0] == 9 && values[1] == 18);
    MPI_Op freed = op;
    MPI_Op_free(&op);
    CHECK(op == MPI_OP_NULL);
    CHECK_ERROR(MPI_Op_free(&freed), MPI_ERR_OP);
    CHECK_ERROR(MPI_Op_free(&(MPI_Op){MPI_SUM}), MPI_ERR_OP);
    CHECK_ERROR(MPI_Op_create(NULL, true, &op), MPI_ERR_ARG);
}

static void test_bad_arguments(void)
{
    int values[4] = {0};
    MPI_Datatype mixed;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4}, (MPI_Datatype[]){MPI_INT, MPI_FLOAT},
                           &mixed);
    MPI_Type_commit(&mixed);
    CHECK_ERROR(MPI_Reduce_local(values, values + 2, 1, mixed, MPI_SUM), MPI_ERR_OP);
    CHECK_ERROR(MPI_Reduce_local(values, values + 2, 1, MPI_INT, MPI_OP_NULL), MPI_ERR_OP);
    CHECK_ERROR(MPI_Reduce_local(values, values, 1, MPI_INT, MPI_SUM), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Reduce_local(MPI_IN_PLACE, values, 1, MPI_INT, MPI_SUM), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Reduce_local(values, values + 2, -1, MPI_INT, MPI_SUM), MPI_ERR_COUNT);
    MPI_Type_free(&mixed);
}

int main(void)
{
    test_start();
    test_return_errors();
    state = test_seed();
    test_integers();
    test_logicals_and_bytes();
    test_reals();
    test_pairs();
    test_halves();
    test_same_bits_at_any_length();
    test_products_of_conjugates_are_real();
    test_user_operations();
    test_bad_arguments();
    return test_end();
}
