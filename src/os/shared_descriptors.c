#include "os/shared_descriptors.h"

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

bool host_share_create(struct host_share *share, int bells_wanted)
{
    *share = (struct host_share){.memory = memfd_create("dunlin", MFD_CLOEXEC)};
    if (share->memory < 0)
        return false;
    while (share->bell_count < minimum(bells_wanted, BELL_LIMIT)) {
        int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (bell < 0) {
            host_share_close(share);
            return false;
        }
        share->bells[share->bell_count++] = bell;
    }
    return true;
}

void host_share_close(struct host_share *share)
{
    close(share->memory);
    while (share->bell_count > 0)
        close(share->bells[--share->bell_count]);
}
