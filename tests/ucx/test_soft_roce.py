"""The choice of UCX on real verbs: two guests with Soft-RoCE, which runs over UDP port 4791 of eth0."""

import guest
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


@pytest.fixture(scope="module")
def guests():
    ucx.need_module()
    with guest.Guests(hosts=2) as hosts:
        hosts.start_soft_roce()
        hosts.start_ssh()
        yield hosts


@pytest.mark.parametrize("release", ucx.RELEASES)
def test_a_fabric_that_works_is_chosen_and_never_ucxs_tcp(guests, release):
    settings = {"DUNLIN_TRANSPORTS": "", "DUNLIN_INTERFACES": "192.0.2.0/24"}
    settings |= {"UCX_LOG_LEVEL": "info", "UCX_LOG_FILE": "stdout"}
    result = guests.mpiexec(2, CARRIER, "ucx", env=ucx.settings(release) | settings)
    harness.assert_passed(result, 2)
    assert "rc_verbs/rxe0:1" in result.stdout and "tcp/" not in result.stdout


def test_a_job_may_end_before_ucx_has_connected(guests):
    harness.assert_passed(guests.mpiexec(2, harness.program("network/scenario"), "greet"), 2)


def test_a_fabric_that_does_not_reach_the_peer_is_not_chosen(guests):
    """Both ports are active and on one subnet, so UCX takes the peer for reachable."""
    guests.shell(DROP_ROCE, "node2")
    result = guests.mpiexec(2, CARRIER, "tcp")
    guests.shell("ip -4 rule del pref 1; ip -6 rule del pref 1", "node2")
    harness.assert_passed(result, 2)
