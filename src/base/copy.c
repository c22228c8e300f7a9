#include "base/copy.h"

#include "base/cpu.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum { STRIDE = 128, LEAST_FOR_STRINGS = 16 * KIB };

/* For at least one stride. The last may overlap the one before. */
static ALWAYS_INLINE void copy_strides(char *to, const char *from, size_t bytes)
{
    typedef char vector __attribute__((vector_size(32), aligned(1)));
    for (size_t offset = 0; offset < bytes; offset += STRIDE) {
        size_t start = offset + STRIDE <= bytes ? offset : bytes - STRIDE;
        const vector *source = (const vector *)(from + start);
        vector *target = (vector *)(to + start);
        target[0] = source[0];
        target[1] = source[1];
        target[2] = source[2];
        target[3] = source[3];
    }
}

#if defined(__x86_64__)
__attribute__((target("avx2"))) static void copy_with_avx(char *to, const char *from, size_t bytes)
{
    copy_strides(to, from, bytes);
}

/* Zen 3 copies a string a few bytes at a time if its target is just further into a page than its source. */
static bool suits_strings(const void *to, const void *from, size_t bytes)
{
    enum { PAGE = 4 * KIB };
    uintptr_t lead = ((uintptr_t)to - (uintptr_t)from) % PAGE;
    return bytes >= LEAST_FOR_STRINGS && (lead == 0 || lead >= CACHE_LINE);
}

/* Without fast strings, vector loads and stores do better, as they keep more lines in flight. */
static void copy_long(void *to, const void *from, size_t bytes)
{
    if (suits_strings(to, from, bytes) && cpu_has(CPU_FAST_STRINGS))
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
    else if (cpu_has(CPU_AVX2))
        copy_with_avx(to, from, bytes);
    else
        copy_strides(to, from, bytes);
}

void copy_bypassing(char *to, const char *from, size_t bytes)
{
    size_t head = minimum((int64_t)(-(uintptr_t)to % CACHE_LINE), (int64_t)bytes);
    memcpy(to, from, head);
    to += head;
    from += head;
    bytes -= head;
    size_t whole_lines = bytes & -(size_t)CACHE_LINE;
#pragma GCC unroll 4
    for (size_t offset = 0; offset < whole_lines; offset += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(to + offset), _mm_loadu_si128((const __m128i *)(from + offset)));
    memcpy(to + whole_lines, from + whole_lines, bytes - whole_lines);
}

void copy_end_bypassing(void)
{
    _mm_sfence();
}
#else
void copy_bypassing(char *to, const char *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

void copy_end_bypassing(void)
{
}

static void copy_long(void *to, const void *from, size_t bytes)
{
    copy_strides(to, from, bytes);
}
#endif

void copy_between_cores(void *to, const void *from, size_t bytes)
{
    if (bytes < STRIDE)
        memcpy(to, from, bytes);
    else
        copy_long(to, from, bytes);
}
