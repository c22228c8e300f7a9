"""TCP between hosts: routes, strangers on the ports, and the loss of a peer or a link."""

import contextlib
import os
import random
import re
import signal
import socket
import struct
import subprocess
import time

import harness
import pytest
import rigs

SCENARIO = harness.program("network/scenario")
TRAFFIC = harness.program("network/traffic")
IMPATIENT = {"DUNLIN_LINK_TIMEOUT": "3"}
GREETING_SIZE = 224
WIRE_VERSION = 3


@pytest.fixture
def cluster():
    with rigs.Cluster() as cluster:
        yield cluster


def start(cluster, scenario, env=None, hosts="node1,node2"):
    """Runs a rank in each slot, up to the scenario's cue."""
    job = cluster.start([harness.MPIEXEC, "-hosts", hosts, SCENARIO, scenario], env=env)
    assert job.stdout.readline() == "ready\n"
    return job


def cue(job):
    job.stdin.write("\n")
    job.stdin.flush()


def outcome(job):
    output, errors = job.communicate(timeout=60)
    return subprocess.CompletedProcess(job.args, job.returncode, output, errors)


def port_of(cluster, host):
    cluster.await_condition("ss -Hltn | grep -q .", host)
    return int(re.search(r":(\d+) ", cluster.shell("ss -Hltn", host))[1])


def read_to_end(client):
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while piece := client.recv(4096):
            received += piece
    return received


def test_shared_memory_within_a_host_and_tcp_between(cluster):
    harness.assert_passed(cluster.mpiexec(6, TRAFFIC), 6)


def test_ipv6_only():
    with rigs.Cluster(subnet=rigs.IPV6) as cluster:
        for host in cluster.hosts:
            cluster.shell("ip address del 127.0.0.1/8 dev lo", host)
        harness.assert_passed(cluster.mpiexec(4, TRAFFIC), 4)


def test_awkward_routes():
    """The same docker0 address everywhere, two dead networks first, and names that lead nowhere."""
    with rigs.Cluster(subnet=None) as cluster:
        cluster.write("/run/rig/hosts", "127.0.1.1 node1 node2\n")
        cluster.add_network("docker0", "172.17.0.1/16")
        cluster.add_network("dead", "10.1.0.{}/24")
        cluster.add_network("apart", "10.2.{}.1/24")
        cluster.add_network("eth0", "10.3.0.{}/24")
        for host in cluster.hosts:
            cluster.cut(host, "docker0")
            cluster.cut(host, "dead")
        harness.assert_passed(cluster.mpiexec(5, TRAFFIC), 5)


def test_a_firewall_that_lets_only_one_side_dial(cluster):
    harness.need_program("nft")
    rule = "chain input { type filter hook input priority 0; tcp flags == syn drop; }"
    cluster.shell(f"nft 'table inet wall {{ {rule}; }}'", "node1")
    harness.assert_passed(cluster.mpiexec(2, TRAFFIC), 2)


@pytest.mark.parametrize("interfaces", ["eth1", "ib*,10.1.0.0/16"])
def test_interfaces_can_be_narrowed(cluster, interfaces):
    cluster.add_network("eth1", "10.1.0.{}/24")
    job = start(cluster, "idle", {"DUNLIN_INTERFACES": interfaces})
    addresses = set(re.findall(r"10\.\d+\.0\.\d", cluster.shell("ss -Htn", "node1")))
    assert addresses - {"10.1.0.4"} == {
        "10.1.0.1",
        "10.1.0.2",
    }  # the agent may be connected to mpiexec's host
    os.kill(rigs.child_of(job), signal.SIGTERM)
    outcome(job)


def test_a_choice_of_no_interface_is_an_error():
    settings = {"DUNLIN_TRANSPORTS": "tcp", "DUNLIN_INTERFACES": "ib0,10.0.0.0/33"}
    result = harness.run(rigs.isolated([harness.MPIEXEC, "-n", 2, TRAFFIC]), env=settings)
    assert result.returncode != 0
    assert 'DUNLIN_INTERFACES is "ib0,10.0.0.0/33", but no interface' in result.stderr


def test_loopback_alone_is_enough_and_no_interface_only_stops_tcp():
    command = [harness.MPIEXEC, "-n", 3, TRAFFIC]
    forced = {"DUNLIN_TRANSPORTS": "tcp"}
    harness.assert_passed(harness.run(rigs.isolated(command), env=forced), 3)
    harness.assert_passed(harness.run(rigs.isolated(command, loopback=False)), 3)
    result = harness.run(rigs.isolated(command, loopback=False), env=forced)
    assert result.returncode != 0
    assert "no network interface is up" in result.stderr


@pytest.mark.sanitize
def test_strangers_are_dropped_and_the_job_goes_on(cluster):
    job = start(cluster, "connect-late")
    address = ("10.77.0.2", port_of(cluster, "node2"))
    noise = random.Random(harness.SEED).randbytes

    def answer_to(message):
        with cluster.socket() as client:
            client.connect(address)
            client.sendall(message)
            return read_to_end(client)

    assert answer_to(b"GET / HTTP/1.0\r\n\r\n") == b""
    assert answer_to(b"\xff" * 4096) == b""
    refusal = answer_to(b"dunlin" + struct.pack("<H", 999))
    assert refusal == (b"dunlin" + struct.pack("<HI", WIRE_VERSION, 5)).ljust(GREETING_SIZE, b"\0")
    for step in (0, 1, 2, 3, 2**32 - 1):
        assert (
            answer_to(b"dunlin" + struct.pack("<HI", WIRE_VERSION, step) + noise(GREETING_SIZE - 12))
            == refusal
        )

    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(cluster.socket()) for _ in range(300)]
        for client in silent:
            client.connect(address)
        for client in silent[:-64]:
            assert len(read_to_end(client)) == GREETING_SIZE
        cue(job)
        harness.assert_passed(outcome(job), 2)


@pytest.mark.parametrize(
    ("answer", "explanation"),
    [
        (b"dunlin" + struct.pack("<H", 999), f"it speaks wire version 999, and this Dunlin {WIRE_VERSION}"),
        (b"SSH-2.0\r\n", "something else answered"),
        (None, "something else answered"),
    ],
    ids=["another version", "another service", "an echo"],
)
def test_only_the_handshake_says_who_answered(cluster, answer, explanation):
    job = start(cluster, "connect-late")
    port = port_of(cluster, "node2")
    cluster.cut("node2")
    cluster.shell("ip address add 10.77.0.2/24 dev eth0", "node3")
    with cluster.socket("node3") as impostor:
        impostor.bind(("10.77.0.2", port))
        impostor.listen()
        cue(job)
        with impostor.accept()[0] as call:
            hello = call.recv(GREETING_SIZE, socket.MSG_WAITALL)
            call.sendall(answer or hello)
            assert read_to_end(call) == b""
    errors = outcome(job).stderr
    assert f"rank 1 on node2 cannot be reached at port {port}" in errors
    assert f"10.77.0.2 ({explanation}" in errors


def test_a_cut_link_is_an_error_that_names_the_rank_and_host(cluster):
    cluster.add_network("apart", "10.2.{}.1/24")
    jobs = {name: start(cluster, name, IMPATIENT) for name in ("idle", "sending", "full", "connect-late")}
    cluster.cut("node2")
    for job in jobs.values():
        cue(job)
    results = {name: outcome(job) for name, job in jobs.items()}
    assert all(result.returncode != 0 for result in results.values())
    unreached = results.pop("connect-late").stderr
    assert "rank 1 on node2 cannot be reached" in unreached
    assert "10.77.0.2 (" in unreached and "10.2.2.1 (Network is unreachable)" in unreached
    for result in results.values():
        assert "rank 1 on node2 is lost: its host has not answered for 3 seconds" in result.stderr


def test_computing_is_not_death(cluster):
    settings = IMPATIENT | {"DUNLIN_TRANSPORTS": "tcp"}
    job = cluster.start(
        [harness.MPIEXEC, "-hosts", "node1,node2", "-n", 4, SCENARIO, "compute"], env=settings
    )
    harness.assert_passed(outcome(job), 4)


def test_a_first_message_outlasts_an_outage(cluster):
    """The kernel reports the first kind after failing to find the neighbour, and the second at once."""
    cluster.shell("echo 100 > /proc/sys/net/ipv4/neigh/eth0/retrans_time_ms", "node1")
    jobs = [start(cluster, "connect-late", hosts=hosts) for hosts in ("node1,node2", "node3,node1")]
    cluster.cut("node2")
    cluster.shell("ip route add unreachable 10.77.0.1", "node3")
    for job in jobs:
        cue(job)
    time.sleep(2)
    cluster.mend("node2")
    cluster.shell("ip route del unreachable 10.77.0.1", "node3")
    for job in jobs:
        harness.assert_passed(outcome(job), 2)


def test_a_callee_may_compute_while_its_accept_queue_is_full(cluster):
    """The second job's pings are refused within its range, and the third's accepted by another program."""
    with cluster.socket("node1") as occupant:
        occupant.bind(("0.0.0.0", 20019))
        occupant.listen(100)
        cluster.shell("echo 1 > /proc/sys/net/core/somaxconn", "node1")
        jobs = [
            start(cluster, "busy", IMPATIENT | {"DUNLIN_PORTS": ports}, "node1,node2:3,node3:3")
            for ports in ("", "20000-20009", "20010-20019")
        ]
        cluster.await_condition("nstat -asz TcpExtListenOverflows | grep -q ' [1-9]'", "node1")
        time.sleep(5)
        for job in jobs:
            cue(job)
            harness.assert_passed(outcome(job), 7)


def is_to_stop(cluster, pid):
    variables = dict(item.partition("=")[::2] for item in cluster.read(f"/proc/{pid}/environ").split("\0"))
    return variables["PMI_RANK"] in variables["STOP"]


def test_ranks_may_be_stopped_for_longer_than_the_link_timeout(cluster):
    """A connection is full and a call unanswered. The jobs differ in which of the two ends is stopped."""
    jobs = [
        start(cluster, "every-state", IMPATIENT | {"STOP": ranks}, "node1,node2,node3")
        for ranks in ("0", "12", "012")
    ]
    cluster.await_condition("[ $(ss -Htn state established | awk '$2 > 100000' | wc -l) = 3 ]", "node2")
    stopped = " ".join(str(pid) for pid in cluster.processes("scenario") if is_to_stop(cluster, pid))
    assert len(stopped.split()) == 6
    cluster.shell(f"kill -STOP {stopped}; sleep 5; kill -CONT {stopped}")
    for job in jobs:
        cue(job)
        harness.assert_passed(outcome(job), 3)


def test_a_peer_that_vanishes_is_named(cluster):
    result = cluster.mpiexec(2, SCENARIO, "vanish")
    assert result.returncode != 0
    assert "rank 1 on node2 is lost: it ended without finalizing" in result.stderr


@pytest.mark.parametrize(("scenario", "status"), [("die", 128 + signal.SIGKILL), ("abort", 7)])
def test_the_other_ranks_leave_the_report_of_a_death_to_the_launcher(cluster, scenario, status):
    result = cluster.mpiexec(3, SCENARIO, scenario, env={"DUNLIN_TRANSPORTS": "tcp"})
    assert (result.returncode, len(result.stderr.splitlines())) == (status, 1), result.stderr


def test_finalize_loses_nothing_on_a_slow_link(cluster):
    harness.need_program("tc")
    cluster.shell("tc qdisc add dev eth0 root tbf rate 200mbit burst 32k limit 64k", "node2")
    harness.assert_passed(cluster.mpiexec(2, SCENARIO, "finalize"), 2)
