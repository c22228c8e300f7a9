/* Loads the UCX module, with defaults that keep UCX a good guest. `dunlin doctor` does so too. */
#pragma once

#include "transport/ucx/module.h"

bool host_has_rdma_device(void);

/* `folder` holds the module. Returns NULL, or a sentence that says why UCX cannot be used. */
const char *ucx_load(const char *folder, ucx_arrival *arrival, const struct ucx_module **module,
                     struct ucx_worker *worker);
