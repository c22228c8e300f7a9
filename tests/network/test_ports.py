"""DUNLIN_PORTS keeps a job within the ports that a firewall lets through."""

import re
import socket

import harness
import pytest
import rigs

SCENARIO = harness.program("network/scenario")
FIREWALL = """
table inet wall {
    chain input {
        type filter hook input priority 0
        tcp flags == syn tcp dport != 20000-20100 counter reject
    }
}
"""


@pytest.fixture(scope="module")
def cluster():
    harness.need_program("nft")
    with rigs.Cluster() as cluster:
        cluster.imitate_schedulers()
        for host in (*cluster.hosts, rigs.LOGIN):
            cluster.shell(f"nft '{FIREWALL}'", host)
        yield cluster
        for host in (*cluster.hosts, rigs.LOGIN):
            assert "counter packets 0 " in cluster.shell("nft list ruleset", host), host


def test_ranks_and_a_tree_of_agents_stay_within_the_range(cluster):
    """The setting is an option here, so no agent finds it in its environment."""
    options = ["-genv", "DUNLIN_PORTS", "20000-20100", "--fanout", 1]
    harness.assert_passed(cluster.mpiexec(6, *options, harness.program("network/traffic")), 6)


def test_spawned_jobs_stay_within_the_range(cluster):
    command = [harness.program("ucx/spawner"), "node2", 2]
    result = cluster.run(command, "node1", env={"DUNLIN_PORTS": "20000:20100"})
    assert (result.returncode, result.stderr) == (0, "")


def test_all_agents_call_back_to_one_port(cluster):
    job = cluster.pbs_job("node1\nnode2\nnode3\n") | {"DUNLIN_PORTS": "20007"}
    result = cluster.run([harness.MPIEXEC, "hostname"], env=job)
    assert (sorted(result.stdout.split()), result.stderr) == (list(cluster.hosts), "")


def on_one_host(cluster, ranks, ports):
    command = [harness.MPIEXEC, "-n", ranks, SCENARIO, "meet"]
    return cluster.run(command, "node3", env={"DUNLIN_PORTS": ports, "DUNLIN_TRANSPORTS": "tcp"})


def test_a_port_for_each_rank_is_enough_for_job_after_job(cluster):
    with cluster.socket("node3") as server, cluster.socket("node3") as client:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        server.bind(("127.0.0.1", 20050))
        server.listen()
        client.connect(("127.0.0.1", 20050))
        server.accept()[0].close()
    cluster.await_condition("ss -Htn state time-wait sport = 20050 | grep -q .", "node3")
    for _ in range(2):
        harness.assert_passed(on_one_host(cluster, 16, "20050-20065"), 16)


def test_a_full_range_is_an_error(cluster):
    result = on_one_host(cluster, 3, "20000-20001")
    assert result.returncode != 0
    assert re.search(
        r"rank \d on node3: MPI_Init\w*: DUNLIN_PORTS is 20000-20001, and all of those ports are in use",
        result.stderr,
    )


def test_mpiexec_says_when_it_finds_no_port(cluster):
    with cluster.socket() as occupant:
        occupant.bind(("0.0.0.0", 20099))
        occupant.listen()
        job = cluster.pbs_job("node2\n") | {"DUNLIN_PORTS": "20099"}
        result = cluster.run([harness.MPIEXEC, "true"], env=job)
    assert result.returncode == 1
    assert "its agent cannot connect to mpiexec: DUNLIN_PORTS is 20099, and all of those" in result.stderr


def test_ports_that_need_root_are_an_error(cluster):
    command = [harness.need_program("setpriv"), "--bounding-set=-net_bind_service", harness.MPIEXEC, "-n", 2]
    settings = {"DUNLIN_PORTS": "600-700", "DUNLIN_TRANSPORTS": "tcp"}
    result = cluster.run([*command, SCENARIO, "greet"], env=settings)
    assert result.returncode != 0
    assert "DUNLIN_PORTS is 600-700, and this user may not listen on those ports" in result.stderr
