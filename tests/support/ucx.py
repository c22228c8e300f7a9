"""The ways of running over UCX that a machine without RDMA hardware has."""

import itertools

import harness

# cma moves long messages only, so it needs another transport beside it.
TRANSPORTS = {"tcp": "tcp", "posix": "posix", "sysv": "sysv", "cma": "posix,cma"}
RELEASES = ("system", "newest")
VARIANTS = list(itertools.product(RELEASES, TRANSPORTS))


def need_module():
    harness.need((harness.BUILD / "lib/dunlin/libdunlin-ucx.so").exists(), "UCX's headers at build time")


def settings(release="system", transport=None):
    need_module()
    result = {"DUNLIN_TRANSPORTS": "ucx"}
    if release == "newest":
        result["LD_LIBRARY_PATH"] = str(harness.need_conda("ucx") / "lib")
    return result | ({"UCX_TLS": TRANSPORTS[transport]} if transport else {})
