/* Finding the ranks of one host, and their shared memory, under a launcher that knows nothing of either. */
#pragma once

#include "boot/pmi.h"

/* Random, and known to the job's ranks alone. */
struct host_secret {
    uint64_t name[2];
    uint64_t password[2];
};

/* Fills boot.share, boot.is_oversubscribed and boot.job->hosts. All ranks call it together. */
int pmi_bootstrap_gather_host(const struct pmi *pmi, const struct host_secret *secret, bool marks_life);

/* After a gathering with `marks_life`: whether another rank of this host has ended, in order or not. */
bool pmi_bootstrap_has_ended(int rank);
