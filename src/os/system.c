#include "os/system.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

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

/* A changed word, a signal and a timeout all mean the same to the caller: look again. */
void futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t timeout)
{
    struct timespec limit = {timeout / SECOND, timeout % SECOND};
    syscall(SYS_futex, word, FUTEX_WAIT, expected, timeout == FOREVER ? NULL : &limit, NULL, 0);
}

void futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, 1, NULL, NULL, 0);
}
