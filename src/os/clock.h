/* The clock. */
#pragma once

#include "os/compiler.h"

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define FOREVER INT64_C(-1)

/* Nanoseconds on a clock that all processes of a host share. */
int64_t clock_now(void);

/* What to add to that clock to get the time of day, on which hosts roughly agree. */
int64_t clock_offset_of_day(void);

/* Signals do not cut it short. */
void clock_sleep(int64_t duration);

/* The earlier of two times, either of which may be FOREVER. */
static inline int64_t earlier(int64_t left, int64_t right)
{
    return left == FOREVER || right == FOREVER ? maximum(left, right) : minimum(left, right);
}
