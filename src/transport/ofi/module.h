/* What libfabric's provider has beyond transport/fabric/provider.h. */
#pragma once

#include <sys/socket.h>

#include "transport/fabric/provider.h"

/* One way in which one of libfabric's providers can reach the network. */
struct ofi_domain {
    const char *name;               /* as in "mlx5_0", "rdmap16s27-rdm", "cxi0" or "eth0" */
    const struct sockaddr *address; /* NULL if the network does not use IP's */
    bool is_card;
};

enum { OFI_DOMAIN_LIMIT = 64 };

/* Libfabric makes CUDA contexts of its own with some cards, on the first GPU. */
enum ofi_gpu_use { OFI_NO_GPU, OFI_ANY_GPU, OFI_FIRST_GPU };

struct ofi_choices {
    /* The position of the domain to use, or -1 if none may be used. */
    int (*choose_domain)(const struct ofi_domain *domains, int count, int local_rank);
    enum ofi_gpu_use gpu_use; /* by the program */

    /* Where a provider that uses sockets may listen. With a count of zero, anywhere. */
    int first_port;
    int ports;
};

struct ofi_module {
    /* NULL, or a sentence that says why libfabric cannot be used. */
    const char *(*open)(const struct ofi_choices *choices, const struct fabric_user *user,
                        struct fabric_port *port);
};
