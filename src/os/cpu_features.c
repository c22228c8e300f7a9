#include "os/cpu_features.h"

_Atomic unsigned cpu_features;

#if defined(__x86_64__)
#include <cpuid.h>

static unsigned ask_processor(void)
{
    /* Vector registers are of use only if the kernel saves them, which xgetbv tells. */
    enum { SAVES_AVX = 0x06, SAVES_AVX512 = 0xe6, FAST_SHORT_STRINGS = 1 << 4 };
    const unsigned avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
    unsigned eax, ebx, ecx, edx, saved;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_OSXSAVE) ||
        !__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx))
        return 0;
    /* Fast short strings mark the generations whose long ones are fast between cores too. */
    unsigned features = edx & FAST_SHORT_STRINGS ? CPU_FAST_STRINGS : 0;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
    if (ebx & bit_AVX2 && (saved & SAVES_AVX) == SAVES_AVX)
        features |= CPU_AVX2;
    if ((ebx & avx512) == avx512 && (saved & SAVES_AVX512) == SAVES_AVX512)
        features |= CPU_AVX512;
    return features;
}
#else
static unsigned ask_processor(void)
{
    return 0;
}
#endif

unsigned cpu_detect(void)
{
    unsigned features = ask_processor() | CPU_IS_KNOWN;
    atomic_store_explicit(&cpu_features, features, memory_order_relaxed);
    return features;
}
