"""With several networks, TCP takes the fastest that works. The hosts get a sysfs that describes cards."""

import os
import re

import harness
import pytest
import rigs

SCENARIO = harness.program("network/scenario")
NETWORKS = {"eth0": "10.77.0.", "eth1": "10.1.0.", "eth2": "10.2."}


def card(name, speed):
    return {f"{name}/speed": speed, f"{name}/device/vendor": ""}


SLOW = card("eth0", 25000)
FAST = SLOW | card("eth1", 100000)
INFINIBAND = {"eth1/dev_port": 1, "eth1/device/infiniband/mlx5_0/ports/1/rate": "10 Gb/sec (4X SDR)"}


@pytest.fixture(scope="module")
def cluster():
    """eth2 has a subnet for each host, and a router."""
    with rigs.Cluster() as cluster:
        cluster.add_network("eth1", "10.1.0.{}/24")
        router = cluster.add_network("eth2", "10.2.{}.1/24")[rigs.LOGIN]
        cluster.shell("ip route add 10.2.0.0/16 dev eth2; echo 1 > /proc/sys/net/ipv4/ip_forward")
        for host in cluster.hosts:
            route = f"ip route add 10.2.0.0/16 via {router} dev eth2 onlink"
            cluster.shell(f"{route}; mount -t tmpfs cards /sys/class/net", host)
            cluster.await_condition("[ $(ip -br link | grep -c ' UP ') = 3 ]", host)
        yield cluster


def describe(cluster, host, files):
    script = "".join(
        f"mkdir -p {os.path.dirname(path)}; echo '{text}' > {path}\n" for path, text in files.items()
    )
    cluster.shell(f"cd /sys/class/net; rm -rf ./*\n{script}", host)


def networks_used(cluster, hosts="node1,node2"):
    """By the connections of rank 0, in the order of the other hosts."""
    with cluster.start([harness.MPIEXEC, "-hosts", hosts, SCENARIO, "connected"]) as job:
        assert job.stdout.readline() == "ready\n"
        sockets = cluster.shell("ss -Htnp state established", "node1")
        job.communicate("\n", timeout=60)
    assert job.returncode == 0
    peers = re.findall(r" (\S+):\d+ +users:\(\(\"scenario", sockets)
    peers.sort(key=lambda address: address[-1])
    return [name for peer in peers for name, prefix in NETWORKS.items() if prefix in peer]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        pytest.param(FAST, "eth1", id="cards"),
        pytest.param(SLOW | card("eth1", 25000), "eth0", id="equals"),
        pytest.param(SLOW | card("eth1", 2**32 - 1), "eth0", id="unknown"),
        pytest.param(FAST | card("eth2", 200000), "eth2", id="routed"),
        pytest.param(
            SLOW | INFINIBAND | {"eth1/device/infiniband/mlx5_0/ports/2/rate": "200 Gb/sec (4X HDR)"},
            "eth1",
            id="IPoIB",
        ),
        pytest.param(
            SLOW
            | {"eth1/lower_b/x": "", "b/bonding/mode": "", "b/speed": 50000, "b/lower_a/x": ""}
            | card("a", 25000),
            "eth1",
            id="VLAN on a bond",
        ),
        pytest.param(SLOW | {"eth1/lower_a/x": "", "eth1/speed": -1} | card("a", 40000), "eth1", id="bridge"),
        pytest.param(
            SLOW
            | {"eth1/speed": 100000, "eth1/lower_a/x": "", "eth1/lower_v/x": "", "v/speed": 100000}
            | card("a", 1000),
            "eth0",
            id="bridge with a guest",
        ),
        pytest.param(SLOW | {"eth1/speed": 100000, "eth1/tun_flags": 1}, "eth0", id="tunnel"),
    ],
)
def test_the_fastest_is_taken(cluster, files, expected):
    for host in ("node1", "node2"):
        describe(cluster, host, files)
    assert networks_used(cluster) == [expected]


@pytest.mark.parametrize("hosts", [("node1", "node2"), ("node2", "node1")])
def test_the_slower_end_counts(cluster, hosts):
    describe(cluster, hosts[0], FAST)
    describe(cluster, hosts[1], SLOW | card("eth1", 10000))
    assert networks_used(cluster) == ["eth0"]


def test_a_dead_link_costs_only_its_own_host_the_fast_network(cluster):
    for host in cluster.hosts:
        describe(cluster, host, FAST)
    cluster.cut("node2", "eth1")
    try:
        assert networks_used(cluster, "node1,node2,node3") == ["eth0", "eth1"]
    finally:
        cluster.mend("node2", "eth1")


def test_the_kernels_own_sysfs_is_understood():
    """A veth states 10 Gbit/s, and a bridge with no card below it has no speed."""
    with rigs.Cluster(hosts=("node1", "node2"), subnet=None) as cluster:
        for host in cluster.hosts:
            cluster.shell("ip link add first up type bridge", host)
        addresses = cluster.add_network("eth0", rigs.IPV4)
        cluster.add_network("eth1", "10.1.0.{}/24")
        for host in cluster.hosts:
            move = f"ip address flush dev eth0; ip address add {addresses[host]}/24 dev first"
            cluster.shell(f"ip link set eth0 master first; {move}", host)
            cluster.await_condition("[ $(ip -br link | grep -c ' UP ') = 3 ]", host)
        assert networks_used(cluster) == ["eth1"]
