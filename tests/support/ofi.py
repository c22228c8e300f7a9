"""The ways of running over libfabric that a machine without RDMA hardware has."""

import itertools

import harness

SOFTWARE = {"tcp": "tcp", "rxd": "udp;ofi_rxd"}
# The profiles of tests/ofi/checker, and the provider that each poses as. Dunlin takes these for cards:
CARDS = {"efa": "efa", "efa-direct": "efa", "cxi": "cxi"}
PROFILES = CARDS | {"efa-old": "efa", "strict": "strict"}
PROVIDERS = [*SOFTWARE, *CARDS]
RELEASES = ("system", "newest")
VARIANTS = list(itertools.product(RELEASES, PROVIDERS))


def need_module():
    harness.need(
        (harness.BUILD / "lib/dunlin/libdunlin-ofi.so").exists(), "libfabric's headers at build time"
    )


def behind_checker(profile):
    """The layer itself needs the real provider for TCP, which 1.17 calls "net"."""
    checker = harness.program("ofi/checker.so")
    assert checker.exists(), "the target ofi_checker builds it"
    return {
        "LD_PRELOAD": str(checker),
        "CHECKER_PROFILE": profile,
        "FI_PROVIDER": f"{PROFILES[profile]},tcp,net",
    }


def settings(release="system", provider=None):
    need_module()
    result = {"DUNLIN_TRANSPORTS": "ofi"}
    if release == "newest":
        result["LD_LIBRARY_PATH"] = str(harness.need_conda("libfabric") / "lib")
    if provider in PROFILES:
        return result | behind_checker(provider)
    return result | ({"FI_PROVIDER": SOFTWARE[provider]} if provider else {})
