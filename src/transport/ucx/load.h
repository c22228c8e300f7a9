/* Decides whether this process offers UCX to its peers, and if so loads the module, with defaults that keep
 * UCX a good guest. `dunlin doctor` does so too. */
#pragma once

#include "transport/ucx/module.h"

/* `folder` holds the module. Returns NULL, or a sentence that says why UCX cannot be used. Unless UCX is
 * named, it must be able to use an RDMA port. This needs a large stack. */
const char *ucx_load(const char *folder, ucx_arrival *arrival, const struct ucx_module **module,
                     struct ucx_worker *worker);
