"""The ways of running over UCX that a machine without RDMA hardware has."""

import itertools
import os

import harness

# cma moves long messages only, so it needs another transport beside it.
TRANSPORTS = {"tcp": "tcp", "posix": "posix", "sysv": "sysv", "cma": "posix,cma"}
RELEASES = ("system", "newest")
VARIANTS = list(itertools.product(RELEASES, TRANSPORTS))

# The releases from 1.16 to 1.21 end a lost peer's transfers in ways of their own, so tests of deaths add one.
ALL_RELEASES = ("system", "1.18", "newest")
CONDA_PREFIXES = {"1.18": "ucx118", "newest": "ucx"}


def need_module():
    harness.need((harness.BUILD / "lib/dunlin/libdunlin-ucx.so").exists(), "UCX's headers at build time")


def settings(release="system", transport=None):
    need_module()
    result = {"DUNLIN_TRANSPORTS": "ucx"}
    if release != "system":
        result["LD_LIBRARY_PATH"] = str(harness.need_conda(CONDA_PREFIXES[release]) / "lib")
    return result | ({"UCX_TLS": TRANSPORTS[transport]} if transport else {})


DEATH_IN_TRANSFER = [
    "--with-ft",
    "ulfm",
    "-hosts",
    "node1:1,node2:2",
    harness.program("ucx/death_in_transfer"),
]


def assert_survived(result):
    """For DEATH_IN_TRANSFER. Only mpiexec speaks of the death."""
    assert result.returncode == 0, result
    assert "passed on rank 0" in result.stdout and "passed on rank 2" in result.stdout, result
    assert result.stderr == "mpiexec: rank 1 on node2 was killed by signal 9 (Killed)\n"


def two_ranks_on_one_cpu(*command):
    """Without a card, long messages go by a get only then. With a core each, the ranks stream them."""
    return ["taskset", "-c", min(os.sched_getaffinity(0)), harness.MPIEXEC, "-n", 2, *command]
