/* Under PMI or PMIx: finds the ranks that share this host, and gives them their shared memory. */
#pragma once

#include "base/siphash.h"
#include "boot/pmi.h"

/* Random, and known to the job's ranks alone. */
struct host_secret {
    uint64_t name[2];
    struct token password;
};

/* Fills boot.share, boot.is_oversubscribed and boot.job->hosts. All ranks call it together. */
int pmi_find_local_ranks(const struct pmi *pmi, const struct host_secret *secret, bool tracks_liveness);

/* Whether another rank of this host has ended, normally or not. Needs `tracks_liveness` above. */
bool pmi_bootstrap_has_ended(int rank);
