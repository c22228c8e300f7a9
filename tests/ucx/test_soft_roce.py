"""The choice of UCX on real verbs: two guests with Soft-RoCE, which runs over UDP port 4791 of eth0."""

import guest
import harness
import pytest
import ucx

pytestmark = pytest.mark.guest

CARRIER = harness.program("ucx/carrier")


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


def test_a_fabric_that_does_not_reach_the_peer_is_not_chosen(guests):
    """Both ports are active and on one subnet, so UCX takes the peer for reachable."""
    harness.need_program("nft")
    rule = "chain input { type filter hook input priority 0; udp dport 4791 drop; }"
    guests.shell(f"modprobe nf_tables; nft 'table inet wall {{ {rule}; }}'", "node2")
    result = guests.mpiexec(2, CARRIER, "tcp")
    guests.shell("nft flush ruleset", "node2")
    harness.assert_passed(result, 2)
