"""The ways of running over libfabric that a machine without RDMA hardware has."""

import itertools

import harness

PROVIDERS = {"tcp": "tcp", "rxd": "udp;ofi_rxd"}
RELEASES = ("system", "newest")
VARIANTS = list(itertools.product(RELEASES, PROVIDERS))


def need_module():
    harness.need(
        (harness.BUILD / "lib/dunlin/libdunlin-ofi.so").exists(), "libfabric's headers at build time"
    )


def settings(release="system", provider=None):
    need_module()
    result = {"DUNLIN_TRANSPORTS": "ofi"}
    if release == "newest":
        result["LD_LIBRARY_PATH"] = str(harness.need_conda("libfabric") / "lib")
    return result | ({"FI_PROVIDER": PROVIDERS[provider]} if provider else {})
