#include "os/futex.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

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

bool membarrier_all_threads(void)
{
    return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0 &&
           syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0;
}

/* This compares the word, and then wakes and moves no waiter. Unlike process_vm_readv, no sandbox forbids it.
 */
bool address_is_readable(const void *address)
{
    uintptr_t word = (uintptr_t)address & -sizeof(uint32_t);
    return syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, NULL, word, 0) >= 0 || errno != EFAULT;
}
