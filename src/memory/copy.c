#include "memory/copy.h"

#include "os/cpu_features.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

enum { STRIDE = 2 * CACHE_LINE, LEAST_FOR_HALVES = 16 * KIB, LONGEST_FOR_VECTORS = 128 * KIB };

static ALWAYS_INLINE void copy_line(char *to, const char *from, size_t offset)
{
    typedef char vector __attribute__((vector_size(CACHE_LINE / 2), aligned(1)));
    const vector *source = (const vector *)(from + offset);
    vector *target = (vector *)(to + offset);
    target[0] = source[0];
    target[1] = source[1];
}

/* For STRIDE bytes or more. The two halves of a long copy go side by side, since the processor fetches only
 * so far ahead in each stream. */
static ALWAYS_INLINE void copy_strides(char *to, const char *from, size_t bytes)
{
    size_t half = bytes >= LEAST_FOR_HALVES ? bytes / STRIDE * CACHE_LINE : 0;
    for (size_t offset = 0; offset < half; offset += CACHE_LINE) {
        copy_line(to, from, offset);
        copy_line(to + half, from + half, offset);
    }
    for (size_t offset = 2 * half; offset < bytes; offset += STRIDE) {
        size_t start = offset + STRIDE <= bytes ? offset : bytes - STRIDE;
        copy_line(to, from, start);
        copy_line(to, from, start + CACHE_LINE);
    }
}

#if defined(__x86_64__)
__attribute__((target("avx2"))) static void copy_with_avx(char *to, const char *from, size_t bytes)
{
    copy_strides(to, from, bytes);
}

static void copy_vectors(void *to, const void *from, size_t bytes)
{
    if (cpu_has(CPU_AVX2))
        copy_with_avx(to, from, bytes);
    else
        copy_strides(to, from, bytes);
}

/* Strings start slowly. Zen 3 also copies one a few bytes at a time if its target is just further into a page
 * than its source. */
static bool suits_strings(const void *to, const void *from, size_t bytes)
{
    enum { PAGE = 4 * KIB, LEAST_FOR_STRINGS = 16 * KIB };
    uintptr_t lead = ((uintptr_t)to - (uintptr_t)from) % PAGE;
    return bytes >= LEAST_FOR_STRINGS && (lead == 0 || lead >= CACHE_LINE);
}

void copy_overwriting(void *to, const void *from, size_t bytes)
{
    if (bytes < STRIDE)
        memcpy(to, from, bytes);
    else if (suits_strings(to, from, bytes) && cpu_has(CPU_FAST_STRINGS))
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
    else
        copy_vectors(to, from, bytes);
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

static void copy_vectors(void *to, const void *from, size_t bytes)
{
    copy_strides(to, from, bytes);
}

void copy_overwriting(void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
}
#endif

void copy_between_cores(void *to, const void *from, size_t bytes)
{
    if (bytes < STRIDE)
        memcpy(to, from, bytes);
    else if (bytes > LONGEST_FOR_VECTORS)
        copy_overwriting(to, from, bytes);
    else
        copy_vectors(to, from, bytes);
}
