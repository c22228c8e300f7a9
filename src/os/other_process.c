#include "os/other_process.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The oldest headers that Dunlin builds with, those of Linux 4.18, lack these. Calls added since Linux 5.1
 * have the same number on all the architectures that it supports. */
enum { PIDFD_OPEN = 434, PIDFD_GETFD = 438 };

void process_admit_siblings(void)
{
    (void)prctl(PR_SET_PTRACER, getppid(), 0, 0, 0);
}

int64_t process_copy(pid_t process, bool is_write, const struct iovec *local, int count, struct iovec remote)
{
    return (is_write ? process_vm_writev : process_vm_readv)(process, local, count, &remote, 1, 0);
}

int process_copy_descriptor(pid_t process, int descriptor)
{
    int handle = (int)syscall(PIDFD_OPEN, process, 0);
    if (handle < 0)
        return -1;
    int copy = (int)syscall(PIDFD_GETFD, handle, descriptor, 0);
    close(handle);
    return copy;
}
