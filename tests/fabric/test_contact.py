"""The ranks of a job meet and part on the fabric, with no socket."""

import re

import gpu
import harness
import pytest
import rigs
import ucx

CONTACT = harness.program("fabric/contact")
# UCX's shared memory stands for a fabric that has no socket of its own, and notices no peer's exit.
WITHOUT_SOCKETS = ("newest", "posix")
REJECT_TCP = """
for family in -4 -6; do
    ip $family rule add pref 1 ipproto tcp prohibit
    ip $family rule add pref 2 lookup local
    ip $family rule del pref 0
done
"""


def on_this_host(ranks, *command, launcher=(harness.MPIEXEC,), **options):
    return harness.run(rigs.isolated([*launcher, "-n", ranks, *command]), **options)


def sockets(result):
    return [int(count) for count in re.findall(r"sockets (\d+)", result.stdout)]


@pytest.mark.parametrize("launcher", ["dunlin", "hydra", "mpirun"])
def test_ranks_need_no_socket(launcher):
    words = {
        "dunlin": lambda: [harness.MPIEXEC],
        "hydra": lambda: [harness.need_conda("mpich") / "bin/mpiexec"],
        "mpirun": lambda: [
            harness.need_conda("openmpi") / "bin/mpirun",
            "--allow-run-as-root",
            "--oversubscribe",
        ],
    }[launcher]()
    result = on_this_host(3, CONTACT, launcher=words, env=ucx.settings(*WITHOUT_SOCKETS))
    harness.assert_passed(result, 3)
    assert sockets(result) == [0, 0, 0]


def test_that_count_sees_the_sockets_of_tcp():
    assert sockets(on_this_host(3, CONTACT, env={"DUNLIN_TRANSPORTS": "tcp"})) == [2, 2, 2]


def test_a_busy_rank_behind_a_firewall_is_waited_for():
    """TCP fails meanwhile, which is no error, and the user is told."""
    settings = ucx.settings(*WITHOUT_SOCKETS) | {"DUNLIN_TRANSPORTS": "tcp,ucx", "DUNLIN_LINK_TIMEOUT": "3"}
    with rigs.Cluster(["node1"]) as cluster:
        cluster.shell(REJECT_TCP, "node1")
        job = cluster.start([harness.MPIEXEC, "-n", 2, CONTACT, "busy"], "node1", env=settings)
        warning = job.stderr.readline()
        output, errors = job.communicate("\n")
    assert re.search("rank 0 on node1 has not answered over the fabric.*TCP it cannot be reached", warning)
    assert (job.returncode, errors, output.count("passed")) == (0, "", 2)


def test_a_first_message_to_a_rank_that_has_ended_is_an_error(cluster):
    settings = ucx.settings(*WITHOUT_SOCKETS) | {"DUNLIN_DEADLOCK": "off"}
    job = cluster.start([harness.MPIEXEC, "-n", 2, CONTACT, "ended"], env=settings)
    assert job.stdout.readline() == "finalized\n"
    _, errors = job.communicate("\n")
    assert job.returncode != 0
    assert re.search(r"rank 1 on \S+ cannot be reached", errors)


def test_settings_that_conflict_are_an_error(cluster):
    words = ["-hosts", "node1,node2", "-n", 1, "-env", "DUNLIN_ALGORITHMS", "allgather-ring", CONTACT]
    result = cluster.run([harness.MPIEXEC, *words, ":", "-n", 1, CONTACT], env=ucx.settings("newest", "tcp"))
    assert result.returncode != 0
    assert "differs in DUNLIN_ALGORITHMS" in result.stderr


@pytest.mark.parametrize("transport", ["posix", "tcp"])
def test_nothing_is_lost_to_a_rank_that_has_finalized_before(transport):
    harness.assert_passed(on_this_host(4, CONTACT, "reopen", env=ucx.settings("newest", transport)), 4)


def test_device_memory_goes_to_a_provider_that_takes_it(tmp_path):
    program = harness.installed_in(tmp_path, "fabric/device_memory")
    harness.assert_passed(harness.mpiexec(2, program, env=gpu.added_to(ucx.settings("system", "posix"))), 2)
