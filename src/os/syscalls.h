/* The numbers of system calls that are newer than the oldest headers Dunlin builds with, those of Linux 4.18.
 * A kernel that lacks such a call answers ENOSYS, so every caller needs another way. Calls added since
 * Linux 5.1 have the same number on all the architectures that Dunlin supports. */
#pragma once

#include <sys/syscall.h>

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif
