"""UCX on real verbs: two guests with Soft-RoCE, which runs over UDP port 4791 of eth0."""

import re

import fabrics
import harness
import pytest
import ucx

pytestmark = pytest.mark.guest

CARRIER = harness.program("ucx/carrier")
# Silently, as it arrives. The rule must come before the one that finds the host's own addresses.
DROP_ROCE = """
for family in -4 -6; do
    ip $family rule add pref 1 iif eth0 ipproto udp blackhole
    ip $family rule add pref 2 lookup local
    ip $family rule del pref 0
done
"""
PASS_ROCE = """
for family in -4 -6; do
    ip $family rule add pref 0 lookup local
    ip $family rule del pref 1
    ip $family rule del pref 2
done
"""


@pytest.mark.parametrize("release", ucx.RELEASES)
def test_a_fabric_that_works_is_chosen_and_never_ucxs_tcp(rdma_guests, release):
    settings = {"DUNLIN_TRANSPORTS": "", "DUNLIN_INTERFACES": "192.0.2.0/24"}
    settings |= {"UCX_LOG_LEVEL": "info", "UCX_LOG_FILE": "stdout"}
    result = rdma_guests.mpiexec(2, CARRIER, "ucx", env=ucx.settings(release) | settings)
    harness.assert_passed(result, 2)
    assert "rc_verbs/rxe0:1" in result.stdout and "tcp/" not in result.stdout


def test_a_job_may_end_before_ucx_has_connected(rdma_guests):
    harness.assert_passed(rdma_guests.mpiexec(2, harness.program("network/scenario"), "greet"), 2)


@pytest.fixture
def severed(rdma_guests):
    """Both ports are active and on one subnet, so UCX takes the peer for reachable."""
    rdma_guests.shell(DROP_ROCE, "node2")
    yield rdma_guests
    rdma_guests.shell(PASS_ROCE, "node2")


def test_a_fabric_that_does_not_reach_the_peer_is_not_chosen(severed):
    harness.assert_passed(severed.mpiexec(2, CARRIER, "tcp"), 2)


def on_verbs(release):
    """A rendezvous of UCX's own, were Dunlin to let it make one, would crash 1.16 to 1.21 after a death."""
    return fabrics.on_verbs("ucx", release) | {"UCX_RNDV_THRESH": "1"}


def releases(in_ci=None):
    cases = [
        pytest.param(each, marks=[] if each == in_ci else [pytest.mark.long]) for each in ucx.ALL_RELEASES
    ]
    return pytest.mark.parametrize("release", cases)


@releases(in_ci="1.18")
def test_a_peer_may_die_in_the_midst_of_gets(rdma_guests, release):
    ucx.assert_survived(rdma_guests.run([harness.MPIEXEC, *ucx.DEATH_IN_TRANSFER], env=on_verbs(release)))


@releases()
def test_a_peer_may_die_before_it_has_answered(rdma_guests, release):
    words = ["--with-ft", "ulfm", "-hosts", "node1:2,node2:1", harness.program("ucx/bereaved"), "unmet"]
    settings = on_verbs(release) | {"LD_PRELOAD": harness.program("ucx/early_death.so")}
    result = rdma_guests.run([harness.MPIEXEC, *words], env=settings)
    assert (result.returncode, result.stdout.count("passed on rank")) == (0, 2), result
    assert "UCX" not in result.stderr


@releases()
def test_an_endpoint_may_close_before_it_is_answered(severed, release):
    command = [harness.MPIEXEC, "-hosts", "node1", "-n", 1, harness.program("ucx/spawner"), "node2", 2]
    settings = on_verbs(release) | {"DUNLIN_TRANSPORTS": "shm,tcp,ucx"}
    harness.assert_passed(severed.run(command, env=settings), 1)


@releases()
@pytest.mark.parametrize("name", ["dynamic/spawn", "p2p/departed"])
def test_peers_may_come_and_go(rdma_guests, release, name):
    harness.assert_passed(rdma_guests.mpiexec(2, harness.program(name), env=on_verbs(release)), 2)


@releases()
def test_ucx_registers_nothing_behind_the_cache(rdma_guests, release):
    settings = on_verbs(release) | {"LD_PRELOAD": harness.program("ucx/count_registrations.so")}
    result = rdma_guests.mpiexec(2, harness.program("ucx/repeated"), 24, env=settings)
    harness.assert_passed(result, 2)
    counts = [int(count) for count in re.findall(r"(\d+) registrations", result.stdout)]
    assert len(counts) == 2 and all(2 <= count <= 10 for count in counts), counts


@releases()
def test_remapped_buffers_arrive_whole(rdma_guests, release):
    result = rdma_guests.mpiexec(2, harness.program("ucx/probe"), env=on_verbs(release))
    harness.assert_passed(result, 2)
    assert "was patched" not in result.stdout


@pytest.mark.long
def test_long_messages_are_streamed_where_ucx_has_only_datagrams(rdma_guests):
    """That is its choice for a job of this size on a card without DC."""
    settings = on_verbs("newest") | {"UCX_NUM_EPS": "1000"}
    ucx.assert_survived(rdma_guests.run([harness.MPIEXEC, *ucx.DEATH_IN_TRANSFER], env=settings))
