#include "os/clock.h"

#include <errno.h>
#include <time.h>

int64_t clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t clock_offset_of_day(void)
{
    struct timespec day;
    clock_gettime(CLOCK_REALTIME, &day);
    return day.tv_sec * SECOND + day.tv_nsec - clock_now();
}

void clock_sleep(int64_t duration)
{
    struct timespec rest = {duration / SECOND, duration % SECOND};
    while (nanosleep(&rest, &rest) != 0 && errno == EINTR)
        continue;
}
