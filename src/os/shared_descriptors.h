/* What the ranks of one job on one host have in common. */
#pragma once

#include "os/compiler.h"

enum { WAKEUP_FD_LIMIT = 16 };

/* All descriptors close on exec. */
struct host_share {
    int memory; /* a memfd, empty at first; the library alone knows its layout */
    /* Nonblocking eventfds that wake ranks sleeping in epoll. There is at least one, and one for each local
     * rank unless the limit or a shortage of descriptors makes ranks share them. */
    int wakeup_fds[WAKEUP_FD_LIMIT];
    int wakeup_fd_count;
};

/* False with errno set, and nothing left open, on failure. */
bool host_share_create(struct host_share *share, int wakeup_fds_wanted);
void host_share_close(struct host_share *share);
