/* What Dunlin knows of each of libfabric's providers, and the search for the one to use. */
#pragma once

#include <rdma/fabric.h>

#include "transport/ofi/module.h"

struct traits {
    const char *name; /* NULL for any other provider that FI_PROVIDER names */
    bool is_card;
    bool is_offloaded; /* EFA says for itself whether it is */
    bool has_atomics;  /* in the card; those in software are slower than a message of Dunlin's own */

    /* Messages pass the wire in order, so when one has arrived, those before it have. Only then can they be
     * injected, which gives no completion to wait for. */
    bool is_ordered;

    /* It goes on after an outage has cost a message, and only a completion says whose that was. */
    bool may_lose_injected;

    /* A get from a process that has died may never end, and messages are as fast. */
    bool prefers_messages;

    enum {
        WAKES_ALWAYS,
        WAKES_MOSTLY, /* its descriptor may miss an event, or it has timers */
        WAKES_NEVER,  /* it has no descriptor, or starts a polling thread for one */
    } waking;
    enum ofi_gpu_use least_gpu_use; /* for taking device memory; OFI_NO_GPU if it never does */

    size_t message_limit;
    size_t eager_limit;

    /* Zero, unless it leaves a message in its socket until there is a buffer. Few buffers stay in the cache.
     */
    int receives;
    int window; /* zero, or the most operations to one peer, of which none is then longer than a message */
};

/* Starts on a domain. NULL, or a sentence that says why it cannot. */
typedef const char *domain_opener(const struct traits *traits, struct fi_info *info, bool *is_port_taken);

/* Tries the providers, the best first. NULL once one has started, or else a sentence. */
const char *discover(const struct ofi_choices *choices, const struct fabric_user *user, domain_opener *open);
