/* Starts a job with no remote shell: each pod or container runs mpiexec, and they meet at the first one's
 * address.
 *
 * The first becomes the head, and the others are the hosts of its allocation. Each of these guests keeps its
 * connection to the first, runs an agent when it is told to, and exits with the status that it is given.
 */
#pragma once

#include "mpiexec/allocation/allocation.h"

enum { ANY_INDEX = -1, FIRST_INDEX = 0 };

struct rendezvous {
    char *host; /* NULL without a rendezvous */
    int port;   /* 0 for the default */
    int count;
    int index;
    char *secret;
    uint64_t programs; /* a hash of what the command line runs */
};

/* Returns only in the first mpiexec, once all others have come. Quits if that takes longer than `timeout`
 * seconds. */
void rendezvous_meet(struct rendezvous *rendezvous, int timeout, const char *own_name,
                     struct allocation *allocation);

/* Gives the job's status to the guests, if there are any. */
void rendezvous_finish(int status);
