/* All loops are cases of a few switches, so there is no table of pointers to relocate. One switch is compiled
 * for each instruction set, and works on whole blocks; another takes single values and what is left over. */
#include "datatype/reduction_kernels.h"

#include "os/cpu_features.h"

enum {
    BLOCK_BYTES = 64,
    /* Wider vectors pay only from these lengths on, since the processor must first power them up. */
    AVX2_LEAST_BYTES = 256,
    AVX512_LEAST_BYTES = 2 * KIB,
};

/* The result may be an operand, but no iteration touches another's element. */
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety) unroll(disable)")
#else
#pragma GCC optimize("tree-vectorize", "fp-contract=off") /* fused, complex products would not commute */
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

#define KERNEL(op, format) ((op)*FORMATS + (format))

/* Applies an expression of `a` and `b` to all values, a block or a single one at a time. */
#define CASE(op, format, type, expression)                                                                   \
    case KERNEL(op, format): {                                                                               \
        typedef type __attribute__((aligned(1))) value;                                                      \
        const int64_t lanes = in_blocks ? BLOCK_BYTES / sizeof(type) : 1;                                    \
        for (int64_t done = 0; done < bytes; done += lanes * (int64_t)sizeof(type)) {                        \
            INDEPENDENT for (int64_t i = 0; i < lanes; i++)                                                  \
            {                                                                                                \
                type a = ((const value *)(left + done))[i];                                                  \
                type b = ((const value *)(right + done))[i];                                                 \
                ((value *)(result + done))[i] = (expression);                                                \
            }                                                                                                \
        }                                                                                                    \
        return true;                                                                                         \
    }

#define ORDER_CASES(format, type)                                                                            \
    CASE(OP_MIN, format, type, a < b ? a : b)                                                                \
    CASE(OP_MAX, format, type, a > b ? a : b)

#define REAL_CASES(format, type)                                                                             \
    ORDER_CASES(format, type)                                                                                \
    CASE(OP_SUM, format, type, a + b)                                                                        \
    CASE(OP_PROD, format, type, (a * b))

/* For the reals of 16 bits. A float holds their sums and products well enough that rounding twice does no
 * harm. */
#define NARROW_CASES(format, name)                                                                           \
    CASE(OP_MIN, format, uint16_t, name##_to_float(a) < name##_to_float(b) ? a : b)                          \
    CASE(OP_MAX, format, uint16_t, name##_to_float(a) > name##_to_float(b) ? a : b)                          \
    CASE(OP_SUM, format, uint16_t, name##_from_float(name##_to_float(a) + name##_to_float(b)))               \
    CASE(OP_PROD, format, uint16_t, name##_from_float(name##_to_float(a) * name##_to_float(b)))

/* Signed integers share these loops, and so wrap around too. */
#define UNSIGNED_CASES(CASE_OF, bits, type)                                                                  \
    CASE_OF(OP_SUM, bits, type, a + b)                                                                       \
    CASE_OF(OP_PROD, bits, type, 1U * a * b)                                                                 \
    CASE_OF(OP_BAND, bits, type, (a & b))                                                                    \
    CASE_OF(OP_BOR, bits, type, a | b)                                                                       \
    CASE_OF(OP_BXOR, bits, type, a ^ b)                                                                      \
    CASE_OF(OP_LAND, bits, type, (a != 0) & (b != 0))                                                        \
    CASE_OF(OP_LOR, bits, type, (a | b) != 0)                                                                \
    CASE_OF(OP_LXOR, bits, type, (a != 0) ^ (b != 0))

#define EITHER_SIGN_CASE(op, bits, type, expression)                                                         \
    case KERNEL(op, FORMAT_INT##bits):                                                                       \
        CASE(op, FORMAT_UINT##bits, type, expression)

#define INTEGER_CASES(bits)                                                                                  \
    ORDER_CASES(FORMAT_INT##bits, int##bits##_t)                                                             \
    ORDER_CASES(FORMAT_UINT##bits, uint##bits##_t)                                                           \
    UNSIGNED_CASES(EITHER_SIGN_CASE, bits, uint##bits##_t)

#define OPERANDS const char *left, const char *right, char *result, int64_t bytes

/* The formats that have SIMD instructions. False for any other.
 * NOLINTNEXTLINE(readability-function-size): it is long only once its macros are expanded. */
static ALWAYS_INLINE bool combine_common(uint32_t kernel, OPERANDS, bool in_blocks)
{
    switch (kernel) {
        INTEGER_CASES(8)
        INTEGER_CASES(16)
        INTEGER_CASES(32)
        INTEGER_CASES(64)
        REAL_CASES(FORMAT_FLOAT, float)
        REAL_CASES(FORMAT_DOUBLE, double)
        NARROW_CASES(FORMAT_HALF, half)
        NARROW_CASES(FORMAT_BFLOAT16, bfloat16)
    default:
        return false;
    }
}

static NEVER_INLINE bool combine_rare(uint32_t kernel, OPERANDS)
{
    const bool in_blocks = false;
    switch (kernel) {
        ORDER_CASES(FORMAT_INT128, __int128)
        UNSIGNED_CASES(CASE, FORMAT_INT128, unsigned __int128)
        REAL_CASES(FORMAT_LONG_DOUBLE, long double)
        REAL_CASES(FORMAT_QUAD, float128)
    default:
        return false;
    }
}

struct half_complex {
    uint16_t real;
    uint16_t imaginary;
};

static struct half_complex multiply_halves(struct half_complex a, struct half_complex b)
{
    _Complex float product = __builtin_complex(half_to_float(a.real), half_to_float(a.imaginary)) *
                             __builtin_complex(half_to_float(b.real), half_to_float(b.imaginary));
    return (struct half_complex){half_from_float(__real__ product), half_from_float(__imag__ product)};
}

/* Compiled for the baseline instruction set only, since fused multiply-adds would change the result. */
static NEVER_INLINE bool multiply_complex(enum format format, OPERANDS)
{
    const bool in_blocks = false;
    switch (KERNEL(OP_PROD, format)) {
        CASE(OP_PROD, FORMAT_HALF, struct half_complex, multiply_halves(a, b))
        CASE(OP_PROD, FORMAT_FLOAT, _Complex float, (a * b))
        CASE(OP_PROD, FORMAT_DOUBLE, _Complex double, (a * b))
        CASE(OP_PROD, FORMAT_LONG_DOUBLE, _Complex long double, (a * b))
        CASE(OP_PROD, FORMAT_QUAD, complex128, (a * b))
    default:
        return false;
    }
}

static NEVER_INLINE void combine_singly(uint32_t kernel, OPERANDS)
{
    if (!combine_common(kernel, left, right, result, bytes, false))
        combine_rare(kernel, left, right, result, bytes);
}

#if defined(__x86_64__)
__attribute__((target("avx2"))) static bool combine_avx2(uint32_t kernel, OPERANDS)
{
    return combine_common(kernel, left, right, result, bytes, true);
}

__attribute__((target("avx512f,avx512dq,avx512bw,avx512vl"))) static bool combine_avx512(uint32_t kernel,
                                                                                         OPERANDS)
{
    return combine_common(kernel, left, right, result, bytes, true);
}
#endif

static bool combine_blocks(uint32_t kernel, OPERANDS)
{
#if defined(__x86_64__)
    if (bytes >= AVX512_LEAST_BYTES && cpu_has(CPU_AVX512))
        return combine_avx512(kernel, left, right, result, bytes);
    if (bytes >= AVX2_LEAST_BYTES && cpu_has(CPU_AVX2))
        return combine_avx2(kernel, left, right, result, bytes);
#endif
    return combine_common(kernel, left, right, result, bytes, true);
}

static NEVER_INLINE void combine_many(uint32_t kernel, OPERANDS)
{
    int64_t whole = bytes - bytes % BLOCK_BYTES;
    int64_t done = combine_blocks(kernel, left, right, result, whole) ? whole : 0;
    if (done < bytes)
        combine_singly(kernel, left + done, right + done, result + done, bytes - done);
}

void kernel_combine(uint32_t op, const struct datatype *basic, const void *left, const void *right,
                    void *result, int64_t bytes)
{
    if (unlikely(basic->family == FAMILY_PAIR))
        kernel_minloc_maxloc(op, basic, left, right, result, bytes / basic->size, true);
    else if (unlikely(basic->family == FAMILY_COMPLEX && op == OP_PROD))
        multiply_complex(basic->format, left, right, result, bytes);
    else if (bytes < BLOCK_BYTES)
        combine_singly(KERNEL(op, basic->format), left, right, result, bytes);
    else
        combine_many(KERNEL(op, basic->format), left, right, result, bytes);
}
