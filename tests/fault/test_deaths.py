"""Jobs whose ranks die, with and without --with-ft. TEST_KILLS is the number of random runs of each kind."""

import os
import re
import signal

import fabrics
import harness
import pytest
import rigs
from launching import read_until, running

TOLERANT = [harness.MPIEXEC, "--with-ft", "ulfm"]
CHAOS = harness.program("fault/chaos")
DEATHS = harness.program("fault/deaths")
KILLS = int(os.environ.get("TEST_KILLS", "8"))
DEATH = re.compile(r"mpiexec: rank (\d+) (?:of the spawned \S+ )?on \S+ was killed by signal 9.*")
SCENARIOS = [
    "messages",
    "wildcards",
    "collectives",
    "agreements",
    "intercommunicators",
    "sent-before-death",
    "threads",
    "epochs",
    "created-locks",
    "allocated-locks",
    "accumulates",
    "window-memory",
    "shared-pointers",
    "aggregation",
]


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    program = tmp_path_factory.mktemp("example") / "recover"
    harness.output_of([harness.MPICC, "-Wall", "-Werror", harness.ROOT / "examples/recover.c", "-o", program])
    return program


ON_VERBS = [pytest.param(name, marks=[pytest.mark.guest, pytest.mark.long]) for name in fabrics.LIBRARIES]


@pytest.fixture(params=["shm", "tcp", "hosts", *ON_VERBS])
def run(request):
    """Runs mpiexec with the words that follow it."""

    def run_there(command, **env):
        if request.param in fabrics.LIBRARIES:
            words = [command[0], "-hosts", "node1:2,node2:3", *command[1:]]
            settings = fabrics.on_verbs(request.param, "newest") | env
            return request.getfixturevalue("rdma_guests").run(words, env=settings)
        if request.param == "hosts":
            words = [command[0], "-ppn", 2, "-f", hosts, *command[1:]]
            return cluster.run(words, env=env, timeout=60)
        return harness.run(command, env=env | {"DUNLIN_TRANSPORTS": request.param}, timeout=60)

    if request.param == "hosts":
        cluster = request.getfixturevalue("cluster")
        hosts = "/run/fault-hosts"
        cluster.write(hosts, "node1\nnode2\nnode3\n")
    return run_there


def dead_ranks(result, status=0):
    """Those that mpiexec reported. It must have said nothing else."""
    matches = [DEATH.fullmatch(line) for line in result.stderr.splitlines()]
    assert result.returncode == status and matches and all(matches), result
    return [int(match[1]) for match in matches]


def check_survivors(result, ranks):
    """What the dead printed is not lost, and all others passed."""
    dead = dead_ranks(result)
    expected = [
        f"last words of rank {rank}" if rank in dead else f"passed on rank {rank} of {ranks}"
        for rank in range(ranks)
    ]
    assert sorted(result.stdout.splitlines()) == sorted(expected)


def check_answer(result, ranks):
    """All survivors got the right answer, by way of the same agreements."""
    answers = result.stdout.splitlines()
    assert len(answers) + len(dead_ranks(result)) == ranks, result
    assert len(set(answers)) == 1 and answers[0].startswith(f"answer {12 * 500500},"), result


def seeds():
    first = int(harness.SEED) * KILLS
    return [(str(seed), 2 + seed % 5) for seed in range(first, first + KILLS)]


def test_the_calls_work_while_nobody_dies(run):
    harness.assert_passed(run([*TOLERANT, "-n", 5, harness.program("fault/calls"), "tolerant"]), 5)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_survivors_get_errors(run, scenario):
    check_survivors(run([*TOLERANT, "-n", 5, DEATHS, scenario]), 5)


def test_many_ranks_shrink():
    check_survivors(harness.run([*TOLERANT, "-n", 70, DEATHS, "many-ranks"]), 70)


def test_a_late_member_of_a_failed_build_spoils_no_memory():
    env = {"DUNLIN_ALGORITHMS": "barrier-meeting", "DUNLIN_TRANSPORTS": "shm"}
    check_survivors(harness.run([*TOLERANT, "-n", 5, DEATHS, "late-member"], env=env), 5)


def test_parents_and_children_survive_each_other(run):
    result = run([*TOLERANT, "-n", 5, DEATHS, "children"])
    assert sorted(dead_ranks(result)) == [1, 3]
    assert result.stdout.count("passed on rank") == 5, result


def test_a_host_may_fall_silent():
    words = ["--timeout", 30, "-hosts", "node1:2,node2:2,node3:1", DEATHS, "lost-host"]
    with rigs.Cluster() as cluster:
        cluster.start_ssh()
        job = cluster.start([*TOLERANT, *words], env={"DUNLIN_LINK_TIMEOUT": "3"})
        read_until(job.stdout, b"ready\n", 5)
        cluster.cut("node2")
        output, errors = job.communicate()
    assert job.returncode == 0 and output.count("passed on rank") == 3, output + errors
    assert re.findall(r"rank (\d) on node2", errors) == ["2", "3"]


def test_jobs_of_two_launchers_agree():
    words = ["--with-ft", "ulfm", "-n", 2, DEATHS, "two-launchers"]
    with running(*words) as server:
        port = server.stdout.readline().decode().strip()
        harness.assert_passed(harness.run([harness.MPIEXEC, *words], env={"TEST_PORT": port}), 2)
        assert server.wait(timeout=60) == 0


@pytest.mark.parametrize("family", ["messages", "collectives", "communicators", "windows", "files"])
def test_random_kills_leave_the_right_answer(run, family):
    for seed, ranks in seeds():
        print("seed", seed)
        check_answer(run([*TOLERANT, "-n", ranks, CHAOS], TEST_SEED=seed, TEST_FAMILY=family), ranks)


@pytest.mark.parametrize("release", ["system", "newest"])
@pytest.mark.parametrize("name", fabrics.LIBRARIES)
def test_random_kills_over_a_fabric(cluster, name, release):
    """UCX may use all its transports, and ranks die on their own host and on others."""
    settings = fabrics.LIBRARIES[name].settings(release, "tcp" if name == "ofi" else None)
    for seed, ranks in seeds()[release == "system" :: 2]:
        command = [*TOLERANT, "-hosts", "node1,node2,node3", "-ppn", 2, "-n", ranks, CHAOS]
        result = cluster.run(command, env=settings | {"TEST_SEED": seed})
        check_answer(result, ranks)


def test_a_rank_may_die_as_it_starts(run):
    for seed, ranks in seeds()[::4]:
        words = ["-n", 1, CHAOS, "early", ":", "-n", ranks - 1, CHAOS, "spared"]
        check_answer(run([*TOLERANT, *words], TEST_SEED=seed), ranks)


def test_without_the_option_a_random_kill_ends_the_job(run):
    for seed, ranks in seeds()[::2]:
        result = run([harness.MPIEXEC, "-n", ranks, CHAOS], TEST_SEED=seed)
        assert len(dead_ranks(result, 128 + signal.SIGKILL)) == 1


def test_the_example_replaces_its_dead(run, example):
    result = run([*TOLERANT, "-n", 4, example])
    assert len(dead_ranks(result)) == 3
    assert "pi is 3.141592654, by 4 ranks after 3 repairs\n" in result.stdout


def test_a_fatal_error_still_ends_the_job():
    result = harness.run([*TOLERANT, "-n", 5, DEATHS, "fatal"])
    assert result.returncode != 0 and "passed" not in result.stdout
    assert re.search(
        r"MPI_Recv: rank 3 on \S+ was killed by signal 9.*\[MPIX_ERR_PROC_FAILED\]", result.stderr
    )


def test_a_job_without_survivors_fails():
    result = harness.run([*TOLERANT, "-n", 2, CHAOS, "early"])
    assert result.returncode == 128 + signal.SIGKILL
    assert result.stderr.endswith("mpiexec: no rank survived to finalize\n")


def test_the_option_checks_its_value():
    result = harness.run([harness.MPIEXEC, "--with-ft", "maybe", "true"])
    assert (result.returncode, result.stderr) == (2, 'mpiexec: --with-ft needs ulfm or no, not "maybe"\n')
