/* The ports of this host's RDMA devices, as the kernel lists them. No library is needed for that. */
#pragma once

#include <stdbool.h>

/* The kernel's names have up to 63 characters. UCX aborts on a list of more than 64 devices. */
enum { RDMA_DEVICE_NAME_LIMIT = 64, RDMA_NAME_LIMIT = 80, RDMA_PORT_LIMIT = 64 };

struct rdma_port {
    char device[RDMA_DEVICE_NAME_LIMIT]; /* as in mlx5_0 */
    int number;                          /* from 1 */
    char name[RDMA_NAME_LIMIT];          /* as in mlx5_0:1 */
    char folder[2 * RDMA_NAME_LIMIT];    /* of its PCI device, for nearest_device() */
    bool is_infiniband;                  /* and not Ethernet */
    bool is_software;                    /* as Soft-RoCE is */
    int gigabits;                        /* a second */
};

struct rdma_ports {
    int count;
    struct rdma_port items[RDMA_PORT_LIMIT];
};

/* Those that are active and within DUNLIN_INTERFACES, in the same order for all ranks of the host. The list
 * lasts until the next call of this or of rdma_obstacle(). */
const struct rdma_ports *rdma_usable_ports(void);

bool host_lists_rdma_device(void);

/* NULL if there is a usable port, or else a sentence that says what is in the way. */
const char *rdma_obstacle(void);
