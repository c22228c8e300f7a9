"""What the tests need to treat UCX and libfabric alike."""

import ofi
import ucx

LIBRARIES = {"ucx": ucx, "ofi": ofi}
ON_VERBS = [(name, release) for name in LIBRARIES for release in ("system", "newest")]


def on_verbs(name, release):
    """Settings for guests with Soft-RoCE. They rule out TCP, so a test cannot pass on that."""
    choice = {"UCX_NET_DEVICES": "rxe0:1"} if name == "ucx" else {"FI_PROVIDER": "verbs;ofi_rxm"}
    return LIBRARIES[name].settings(release) | choice | {"DUNLIN_TRANSPORTS": f"shm,{name}"}
