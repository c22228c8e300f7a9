#include "transport/ofi/ofi.h"

static const char *start(const char *folder, const struct fabric_user *user, struct fabric_port *port)
{
    (void)user;
    (void)port;
    const char *failure;
    fabric_module_load(&ofi_library, folder, &failure);
    return failure;
}

static enum fabric_fit fit(void)
{
    return FIT_NONE;
}

const struct fabric_library ofi_library = {"ofi", "libfabric", TRANSPORT_OFI, fit, start};
