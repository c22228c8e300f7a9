"""Windows over RDMA, on libfabric's checking layer, which poses as a card, and on UCX's software."""

import fabrics
import gpu
import harness
import ofi
import pytest
import rigs
import ucx

STOPPED_TARGET = harness.program("rma/stopped_target")
FAILURES = harness.program("rma/failures")
GPU_WINDOWS = harness.program("gpu/windows")
RANKS = {"attachments": 3, "errors": 2, "lock_cycles": 4, "objects": 3}
RANKS |= {"contention": 3, "model": 3, "threads": 3}
FORCED = {"DUNLIN_WINDOW_RDMA": "all"}
WAYS = {
    "card": lambda: ofi.settings("newest", "cxi"),
    "card without atomics": lambda: ofi.settings("newest", "efa-direct"),
    "long transfers in software": lambda: ofi.settings("newest", "tcp"),
    "software": lambda: ucx.settings("system", "tcp") | FORCED,
    # It has atomics within a host alone, so those from other hosts are relayed.
    "relay": lambda: ucx.settings("newest", "tcp") | FORCED,
}
IN_CI = [
    ("card", "attachments"),
    ("card", "lock_cycles"),
    ("card", "model"),
    ("card without atomics", "errors"),
    ("long transfers in software", "threads"),
]


def with_shared_memory(settings):
    return settings | {"DUNLIN_TRANSPORTS": f"shm,{settings['DUNLIN_TRANSPORTS']}"}


def cases():
    for way in WAYS:
        for name in RANKS:
            yield pytest.param(way, name, marks=[] if (way, name) in IN_CI else [pytest.mark.long])


@pytest.mark.parametrize(("way", "name"), list(cases()))
def test_on_mixed_hosts(cluster, way, name):
    settings = with_shared_memory(WAYS[way]())
    result = cluster.mpiexec(RANKS[name], harness.program(f"rma/{name}"), env=settings, timeout=300)
    harness.assert_passed(result, RANKS[name])


@pytest.mark.parametrize(
    ("way", "part"),
    [
        ("card", "counter-among-words"),
        ("card", "order-on-one-word"),
        ("card", "many-short-accumulates"),
        ("software", "long-accumulates"),
        ("software", "locks-exclude"),
        ("relay", "order-on-one-word"),
    ],
)
def test_contention(cluster, way, part):
    settings = with_shared_memory(WAYS[way]())
    harness.assert_passed(cluster.mpiexec(3, harness.program("rma/contention"), part, env=settings), 3)


@pytest.mark.long
@pytest.mark.parametrize("way", WAYS)
def test_random_programs(cluster, way):
    result = cluster.mpiexec(
        3, harness.program("stress/stress"), env=with_shared_memory(WAYS[way]()), timeout=300
    )
    harness.assert_passed(result, 3)


@pytest.mark.parametrize(("provider", "words"), [("cxi", ["atomics"]), ("efa-direct", [])])
def test_a_card_serves_a_stopped_target(cluster, provider, words):
    """One origin shares the target's host."""
    settings = with_shared_memory(ofi.settings("newest", provider))
    harness.assert_passed(cluster.mpiexec(3, STOPPED_TARGET, *words, env=settings), 3)


@pytest.mark.guest
@pytest.mark.parametrize(
    ("library", "release"),
    [
        pytest.param(*each, marks=[] if each == ("ofi", "system") else [pytest.mark.long])
        for each in fabrics.ON_VERBS
    ],
)
def test_soft_roce_serves_a_stopped_target(rdma_guests, library, release):
    harness.assert_passed(rdma_guests.mpiexec(2, STOPPED_TARGET, env=fabrics.on_verbs(library, release)), 2)


def with_last_rank(settings, program):
    return [program, ":", "-n", 1, "env", *settings, program]


@pytest.mark.parametrize("name", ["lock_cycles", pytest.param("contention", marks=pytest.mark.long)])
def test_a_rank_on_tcp_shares_locks_with_ranks_on_the_fabric(name):
    """The last rank's fabric reaches itself alone."""
    settings = (
        ucx.settings("system", "posix") | FORCED | {"DUNLIN_TRANSPORTS": "tcp,ucx", "UCX_LOG_LEVEL": "fatal"}
    )
    words = with_last_rank(["UCX_TLS=self"], harness.program(f"rma/{name}"))
    harness.assert_passed(harness.mpiexec(RANKS[name] - 1, *words, env=settings), RANKS[name])


@pytest.mark.parametrize("name", ["attachments", pytest.param("contention", marks=pytest.mark.long)])
def test_one_rank_may_do_without_rdma(name):
    words = with_last_rank(["DUNLIN_WINDOW_RDMA=off"], harness.program(f"rma/{name}"))
    harness.assert_passed(harness.mpiexec(2, *words, env=WAYS["card"]()), 3)


def test_a_deadlock_on_a_lock_is_reported():
    result = harness.mpiexec(2, FAILURES, "deadlock", env=WAYS["card"]())
    assert result.returncode != 0 and "deadlock" in result.stderr, result
    assert "holding the exclusive lock on a window, at rank 1" in result.stderr


def with_faults(cluster, ranks, per_host, *command):
    words = [
        harness.MPIEXEC,
        "--with-ft",
        "ulfm",
        "-hosts",
        ",".join(cluster.hosts),
        "-ppn",
        per_host,
        "-n",
        ranks,
    ]
    result = cluster.run([*words, *command], env=with_shared_memory(WAYS["card"]()))
    assert (result.returncode, result.stdout.count("passed on rank")) == (0, ranks - 1), result


def test_a_targets_death_is_an_error(cluster):
    with_faults(cluster, 3, 1, FAILURES, "death")


def test_a_dead_ranks_locks_are_dropped(cluster):
    with_faults(cluster, 5, 2, harness.program("fault/deaths"), "allocated-locks")


def test_a_card_accesses_windows_on_a_gpu():
    """Dunlin asks for device memory only on a host that lists a card."""
    script = 'mount -t tmpfs rig /sys/class; mkdir -p /sys/class/net /sys/class/cxi/cxi0; exec "$@"'
    settings = [f"{name}={value}" for name, value in gpu.added_to(WAYS["card"]()).items()]
    job = [harness.MPIEXEC, "-n", 2, "env", *settings, GPU_WINDOWS, "card"]
    harness.assert_passed(harness.run(rigs.isolated(["unshare", "-m", "sh", "-ec", script, "-", *job])), 2)


@pytest.mark.long
def test_device_memory_is_copied_for_a_fabric_that_does_not_take_it():
    harness.assert_passed(harness.mpiexec(2, GPU_WINDOWS, env=gpu.added_to(WAYS["software"]())), 2)


@pytest.mark.long
def test_checks_find_nothing():
    result = harness.mpiexec(3, "--check", harness.program("rma/model"), env=WAYS["card"]())
    assert (result.returncode, result.stderr) == (0, "mpiexec: the check found 0 errors and 0 warnings\n")
