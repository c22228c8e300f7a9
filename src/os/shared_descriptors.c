#include "os/shared_descriptors.h"

#include "os/memfd.h"
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

bool host_share_create(struct host_share *share, int wakeup_fds_wanted)
{
    *share = (struct host_share){.memory = memfd_open("dunlin")};
    if (share->memory < 0)
        return false;
    while (share->wakeup_fd_count < minimum(wakeup_fds_wanted, WAKEUP_FD_LIMIT)) {
        int wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (wakeup_fd < 0) {
            host_share_close(share);
            return false;
        }
        share->wakeup_fds[share->wakeup_fd_count++] = wakeup_fd;
    }
    return true;
}

void host_share_close(struct host_share *share)
{
    close(share->memory);
    while (share->wakeup_fd_count > 0)
        close(share->wakeup_fds[--share->wakeup_fd_count]);
}
