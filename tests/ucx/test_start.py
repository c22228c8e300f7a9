"""What UCX is given as it starts: devices, ports, and the size of the job."""

import re

import harness
import pytest
import rigs
import ucx

CARRIER = harness.program("ucx/carrier")
SPY = {"LD_PRELOAD": str(harness.program("ucx/spy.so"))}
ADDRESS_LIMIT = 1536
# All that the kernel would show of these ports, with nothing behind them.
FAKE_PORTS = """
mount -t tmpfs rig /sys/class
mkdir /sys/class/net
ln -s /sys/devices/virtual/net/* /sys/class/net
add() {
    port=/sys/class/infiniband/$1/ports/1
    mkdir -p $port
    echo $2 > $port/link_layer
    echo "$3 Gb/sec (4X)" > $port/rate
    echo "${4:-4: ACTIVE}" > $port/state
}
add fake0 Ethernet 400
add fake1 InfiniBand 100
add fake2 InfiniBand 200
add fake3 InfiniBand 400 '1: DOWN'
add fake4 InfiniBand 200
"""
MANY_INTERFACES = """
for n in $(seq 30); do
    echo link add a$n up type veth peer name b$n
    echo link set b$n up
    echo address add 10.2.$n.1/24 dev a$n
    echo address add 10.2.$n.2/24 dev b$n
done | ip -batch -
"""


@pytest.fixture(scope="module")
def cluster():
    ucx.need_module()
    with rigs.Cluster(["node1", "node2"]) as hosts:
        hosts.shell(FAKE_PORTS, "node2")
        yield hosts


def spied(cluster, host, settings):
    """What spy.so has seen in each of two ranks."""
    command = [harness.MPIEXEC, "-n", 2, "--bind-to", "none", CARRIER, "ucx"]
    result = cluster.run(command, host, env=settings | SPY)
    harness.assert_passed(result, 2)
    return result.stdout


@pytest.mark.parametrize(
    ("devices", "expected"),
    [
        ("all", ["fake2:1", "fake4:1"]),
        ("^fake2:1,fake4:1", ["fake1:1", "fake1:1"]),
        ("lo,fake0:1,fake1:1", ["fake0:1,fake1:1", "fake0:1,fake1:1"]),
    ],
)
def test_ranks_share_out_the_fastest_ports_unless_the_user_lists_some(cluster, devices, expected):
    output = spied(
        cluster, "node2", ucx.settings("newest") | {"UCX_NET_DEVICES": devices, "UCX_LOG_LEVEL": "error"}
    )
    lists = re.findall(r"UCX_NET_DEVICES=(\S+)", output)
    assert sorted(",".join(re.findall(r"fake\d:1", each)) for each in lists) == expected


def test_ucx_is_told_the_size_of_the_job_and_of_the_host(cluster):
    command = [harness.MPIEXEC, "-hosts", "node1:2,node2:1", harness.program("ucx/probe")]
    result = cluster.run(command, env=ucx.settings() | SPY)
    harness.assert_passed(result, 3)
    assert sorted(re.findall(r"(\d) ranks, (\d) here", result.stdout)) == [("3", "1"), ("3", "2"), ("3", "2")]


def test_the_address_stays_short_on_a_host_with_many_interfaces():
    with rigs.Cluster(["node1"]) as cluster:
        cluster.shell(MANY_INTERFACES, "node1")
        output = spied(cluster, "node1", ucx.settings("newest"))
    lengths = [int(length) for length in re.findall(r"address of (\d+) bytes", output)]
    assert len(lengths) == 2 and max(lengths) < ADDRESS_LIMIT * 2 // 3, "an RDMA port needs room too"


@pytest.mark.parametrize("release", ucx.RELEASES)
def test_ucxs_tcp_listens_within_the_ports(cluster, release):
    """The first port is taken."""
    settings = ucx.settings(release, "tcp") | {"DUNLIN_PORTS": "21000-21020"}
    with cluster.socket("node1") as taken:
        taken.bind(("0.0.0.0", 21000))
        taken.listen()
        ports = {int(port) for port in re.findall(r"listens on (\d+)", spied(cluster, "node1", settings))}
        assert len(ports) >= 4 and ports <= set(range(21001, 21020))
        result = cluster.run(
            [CARRIER, "ucx"], "node1", env=settings | {"DUNLIN_PORTS": "21000-21001"}, timeout=20
        )
    assert "UCX's tcp finds no free port in DUNLIN_PORTS" in result.stderr
