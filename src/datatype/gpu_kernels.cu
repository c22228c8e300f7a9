/* The kernels that pack datatypes and reduce on a GPU. `make gpu-kernels` compiles them into gpu_kernels.ptx
 * with clang, which needs nothing of CUDA. They are also C, for whoever defines the four macros below.
 *
 * They compute what reduction_kernels.c and minloc_maxloc.c do, bit for bit, except for the payloads of NaNs.
 */
#ifdef __CUDA__
#pragma clang force_cuda_host_device begin
#endif

#include "datatype/format.h"
#include "datatype/gpu_kernels.h"

#ifdef __CUDA__
#define KERNEL extern "C" __attribute__((global))
#define THREAD_INDEX()                                                                                       \
    ((uint64_t)__nvvm_read_ptx_sreg_ctaid_x() * __nvvm_read_ptx_sreg_ntid_x() + __nvvm_read_ptx_sreg_tid_x())
#define THREAD_COUNT() ((uint64_t)__nvvm_read_ptx_sreg_nctaid_x() * __nvvm_read_ptx_sreg_ntid_x())
#define AT(type, address) (*(type *)(address))
#endif

typedef uint32_t word16 __attribute__((vector_size(16)));

/* Packing */

static struct gpu_piece piece_in_list(uint64_t pieces, uint64_t count, uint64_t position)
{
    for (; count > 1; count -= count / 2) {
        uint64_t middle = pieces + count / 2 * sizeof(struct gpu_piece);
        if (AT(uint64_t, middle) <= position)
            pieces = middle;
    }
    return AT(struct gpu_piece, pieces);
}

/* Where a byte of the packed form is in memory. */
static uint64_t address_of(struct gpu_piece piece, uint64_t layouts, uint64_t address, uint64_t position)
{
    for (;;) {
        address += piece.displacement + position / piece.unit * piece.stride;
        position %= piece.unit;
        if (!piece.layout)
            return address + position;
        struct gpu_layout layout = AT(struct gpu_layout, layouts + piece.layout);
        uint64_t items = layouts + piece.layout + sizeof layout;
        if (layout.run_length > 0)
            return address + AT(uint64_t, items + position / layout.run_length * sizeof(uint64_t)) +
                   position % layout.run_length;
        piece = piece_in_list(items, layout.count, position);
        position -= piece.position;
    }
}

static void move_word(uint64_t to, uint64_t from, uint32_t word)
{
    if (word == sizeof(word16))
        AT(word16, to) = AT(word16, from);
    else if (word == sizeof(uint64_t))
        AT(uint64_t, to) = AT(uint64_t, from);
    else if (word == sizeof(uint32_t))
        AT(uint32_t, to) = AT(uint32_t, from);
    else if (word == sizeof(uint16_t))
        AT(uint16_t, to) = AT(uint16_t, from);
    else
        AT(uint8_t, to) = AT(uint8_t, from);
}

/* Reducing */

#define ORDER_CASES                                                                                          \
    case GPU_MIN:                                                                                            \
        return a < b ? a : b;                                                                                \
    case GPU_MAX:                                                                                            \
        return a > b ? a : b;

/* The values are extended to 64 bits, and the caller keeps the low ones of the result. */
static uint64_t combine_unsigned(uint32_t op, uint64_t a, uint64_t b)
{
    switch (op) {
        ORDER_CASES
    case GPU_SUM:
        return a + b;
    case GPU_PROD:
        return a * b;
    case GPU_BAND:
        return a & b;
    case GPU_BOR:
        return a | b;
    case GPU_BXOR:
        return a ^ b;
    case GPU_LAND:
        return a && b;
    case GPU_LOR:
        return a || b;
    default:
        return !a != !b;
    }
}

static int64_t combine_signed(uint32_t op, int64_t a, int64_t b)
{
    switch (op) {
        ORDER_CASES
    default:
        return (int64_t)combine_unsigned(op, (uint64_t)a, (uint64_t)b);
    }
}

/* The product of complex numbers is that of Annex G of the C standard: if a factor is infinite, so is the
 * result, though the formula gives NaNs. */
#define REAL_FUNCTIONS(type, copy_sign)                                                                      \
    static type combine_##type(uint32_t op, type a, type b)                                                  \
    {                                                                                                        \
        switch (op) {                                                                                        \
            ORDER_CASES                                                                                      \
        default:                                                                                             \
            return op == GPU_SUM ? a + b : a * b;                                                            \
        }                                                                                                    \
    }                                                                                                        \
                                                                                                             \
    static type direction_##type(type part, bool is_infinite)                                                \
    {                                                                                                        \
        if (is_infinite)                                                                                     \
            return copy_sign(__builtin_isinf(part) ? 1 : 0, part);                                           \
        return __builtin_isnan(part) ? copy_sign(0, part) : part;                                            \
    }                                                                                                        \
                                                                                                             \
    static type product_##type(type a, type b, type c, type d, bool wants_real)                              \
    {                                                                                                        \
        type real = a * c - b * d;                                                                           \
        type imaginary = a * d + b * c;                                                                      \
        bool is_left_infinite = __builtin_isinf(a) || __builtin_isinf(b);                                    \
        bool is_right_infinite = __builtin_isinf(c) || __builtin_isinf(d);                                   \
        bool overflows = __builtin_isinf(a * c) || __builtin_isinf(b * d) || __builtin_isinf(a * d) ||       \
                         __builtin_isinf(b * c);                                                             \
        if (!__builtin_isnan(real) || !__builtin_isnan(imaginary) ||                                         \
            !(is_left_infinite || is_right_infinite || overflows))                                           \
            return wants_real ? real : imaginary;                                                            \
        a = direction_##type(a, is_left_infinite);                                                           \
        b = direction_##type(b, is_left_infinite);                                                           \
        c = direction_##type(c, is_right_infinite);                                                          \
        d = direction_##type(d, is_right_infinite);                                                          \
        return (type)__builtin_inf() * (wants_real ? a * c - b * d : a * d + b * c);                         \
    }

REAL_FUNCTIONS(float, __builtin_copysignf)
REAL_FUNCTIONS(double, __builtin_copysign)

static float narrow_to_float(uint32_t format, uint16_t value)
{
    return format == FORMAT_HALF ? half_to_float(value) : bfloat16_to_float(value);
}

/* For the two formats of 16 bits. */
static uint16_t combine_narrow(uint32_t op, uint32_t format, uint16_t a, uint16_t b)
{
    float left = narrow_to_float(format, a);
    float right = narrow_to_float(format, b);
    if (op == GPU_MIN || op == GPU_MAX)
        return (op == GPU_MIN ? left < right : left > right) ? a : b;
    float result = combine_float(op, left, right);
    return format == FORMAT_HALF ? half_from_float(result) : bfloat16_from_float(result);
}

#define VALUE_CASE(format, type, expression)                                                                 \
    case format: {                                                                                           \
        type a = AT(type, left);                                                                             \
        type b = AT(type, right);                                                                            \
        AT(type, result) = (type)(expression);                                                               \
        return;                                                                                              \
    }

#define INTEGER_CASES(bits)                                                                                  \
    VALUE_CASE(FORMAT_INT##bits, int##bits##_t, combine_signed(op, a, b))                                    \
    VALUE_CASE(FORMAT_UINT##bits, uint##bits##_t, combine_unsigned(op, a, b))

static void combine_values(uint32_t op, uint32_t format, uint64_t left, uint64_t right, uint64_t result)
{
    switch (format) {
        INTEGER_CASES(8)
        INTEGER_CASES(16)
        INTEGER_CASES(32)
        INTEGER_CASES(64)
        VALUE_CASE(FORMAT_FLOAT, float, combine_float(op, a, b))
        VALUE_CASE(FORMAT_DOUBLE, double, combine_double(op, a, b))
    case FORMAT_HALF:
        VALUE_CASE(FORMAT_BFLOAT16, uint16_t, combine_narrow(op, format, a, b))
    default:
        return;
    }
}

#define COMPLEX_CASE(format, stored, type, load, store)                                                      \
    case format: {                                                                                           \
        type a = load(AT(stored, left));                                                                     \
        type b = load(AT(stored, left + sizeof(stored)));                                                    \
        type c = load(AT(stored, right));                                                                    \
        type d = load(AT(stored, right + sizeof(stored)));                                                   \
        AT(stored, result) = store(product_##type(a, b, c, d, true));                                        \
        AT(stored, result + sizeof(stored)) = store(product_##type(a, b, c, d, false));                      \
        return;                                                                                              \
    }

static void multiply_complex(uint32_t format, uint64_t left, uint64_t right, uint64_t result)
{
    switch (format) {
        COMPLEX_CASE(FORMAT_HALF, uint16_t, float, half_to_float, half_from_float)
        COMPLEX_CASE(FORMAT_FLOAT, float, float, , )
        COMPLEX_CASE(FORMAT_DOUBLE, double, double, , )
    default:
        return;
    }
}

union pair_part {
    uint64_t bits;
    int16_t int16;
    int32_t int32;
    int64_t int64;
    float real32;
    double real64;
};

static uint32_t part_size(uint32_t format)
{
    return format == FORMAT_INT16 ? 2 : format == FORMAT_INT32 || format == FORMAT_FLOAT ? 4 : 8;
}

/* The parts of a packed pair are aligned to 2 bytes only. */
static union pair_part load_part(uint32_t format, uint64_t address)
{
    union pair_part part = {0};
    for (uint32_t offset = 0; offset < part_size(format); offset += sizeof(uint16_t))
        part.bits |= (uint64_t)AT(uint16_t, address + offset) << 8 * offset;
    return part;
}

static bool is_less(uint32_t format, union pair_part a, union pair_part b)
{
    if (format == FORMAT_FLOAT || format == FORMAT_DOUBLE)
        return format == FORMAT_FLOAT ? a.real32 < b.real32 : a.real64 < b.real64;
    return format == FORMAT_INT16   ? a.int16 < b.int16
           : format == FORMAT_INT32 ? a.int32 < b.int32
                                    : a.int64 < b.int64;
}

static void select_pair(const struct gpu_reduce *job, uint64_t left, uint64_t right, uint64_t result)
{
    union pair_part a = load_part(job->format, left);
    union pair_part b = load_part(job->format, right);
    bool is_lower = is_less(job->format, a, b);
    bool left_wins = is_lower == (job->op == GPU_MINLOC);
    if (is_lower == is_less(job->format, b, a))
        left_wins = is_less(job->index_format, load_part(job->index_format, left + part_size(job->format)),
                            load_part(job->index_format, right + part_size(job->format)));
    for (uint32_t offset = 0; offset < job->size; offset += sizeof(uint16_t))
        AT(uint16_t, result + offset) = AT(uint16_t, (left_wins ? left : right) + offset);
}

#ifdef __CUDA__
#pragma clang force_cuda_host_device end
#endif

/* Neighbouring threads take neighbouring words of the packed form. */
KERNEL void dunlin_pack(struct gpu_pack job)
{
    if (job.limit)
        job.bytes = AT(uint64_t, job.limit);
    while (job.bytes & (job.word - 1))
        job.word /= 2;
    for (uint64_t offset = THREAD_INDEX() * job.word; offset < job.bytes;
         offset += THREAD_COUNT() * job.word) {
        uint64_t memory = address_of(job.stream, job.layouts, job.memory, job.position + offset);
        uint64_t packed = job.packed + offset;
        move_word(job.is_gather ? packed : memory, job.is_gather ? memory : packed, job.word);
    }
}

KERNEL void dunlin_reduce(struct gpu_reduce job)
{
    for (uint64_t offset = THREAD_INDEX() * job.size; offset < job.bytes;
         offset += THREAD_COUNT() * job.size) {
        if (job.op < GPU_COMPLEX_PROD)
            combine_values(job.op, job.format, job.left + offset, job.right + offset, job.result + offset);
        else if (job.op == GPU_COMPLEX_PROD)
            multiply_complex(job.format, job.left + offset, job.right + offset, job.result + offset);
        else
            select_pair(&job, job.left + offset, job.right + offset, job.result + offset);
    }
}
