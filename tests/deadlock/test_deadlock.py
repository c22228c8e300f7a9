"""The reports of deadlocks, and the programs that must get none."""

import os
import subprocess
from functools import partial

import harness
import pytest
import rigs
from launching import read_until, running

CERTAIN = "deadlock: every rank waits, and no message is on its way"
IN_FINALIZE = """in MPI_Finalize at MPI_Finalize()
    waiting for the other ranks to join MPI_Finalize on MPI_COMM_WORLD"""
RING = """in MPI_Recv at MPI_Recv()
    waiting for a message from rank r+1 with tag 0 on MPI_COMM_WORLD"""
SPAWNED = """
  rank 0: in MPI_Recv at MPI_Recv()
    waiting for a message from rank 1 of another job with tag 1 on an intercommunicator
  ranks 0-1 of the spawned stuck: in MPI_Recv at MPI_Recv()
    waiting for a message from rank 0 of another job with tag 2 on MPI_COMM_PARENT"""

# By scenario: the number of ranks, and the report after its heading.
REPORTS = {
    "wrong_tag": (
        4,
        f"""
  rank 0: in MPI_Recv at MPI_Recv()
    waiting for a message from rank 1 with tag 8 on MPI_COMM_WORLD
    rank 1 sent tag 7; you wait for tag 8
  ranks 1-3: {IN_FINALIZE}""",
    ),
    "ring": (40, f"\n  ranks r = 0-39: {RING}"),
    "near_misses": (
        3,
        f"""
  rank 0: in MPI_Probe at MPI_Probe()
    waiting for a message from rank 1 with tag 5 on MPI_COMM_WORLD
    rank 2 sent tag 5; you wait for rank 1
    rank 1 sent tag 5 on halo?%s; you wait on another communicator
  ranks 1-2: {IN_FINALIZE}""",
    ),
    "long_sends": (
        2,
        """
  rank 0: in MPI_Send at MPI_Send()
    waiting for rank 1 to receive 1048576 bytes with tag 3 on MPI_COMM_WORLD
    rank 1 sent tag 3 on MPI_COMM_WORLD, which is not received yet
  rank 1: in MPI_Send at MPI_Send()
    waiting for rank 0 to receive 1048576 bytes with tag 3 on MPI_COMM_WORLD
    rank 0 sent tag 3 on MPI_COMM_WORLD, which is not received yet""",
    ),
    "several_requests": (
        1,
        """
  rank 0: in MPI_Waitany at MPI_Waitany()
    waiting for a message from any rank with any tag on MPI_COMM_SELF
    a pending request waits for rank 0 to receive 0 bytes with tag 1 on MPI_COMM_WORLD
    a pending request waits for rank 0 to receive 0 bytes with tag 2 on MPI_COMM_WORLD
    a pending request waits for rank 0 to receive 0 bytes with tag 3 on MPI_COMM_WORLD
    requests pending besides: 2
    rank 0 sent tag 1 on MPI_COMM_WORLD; you wait on another communicator
    rank 0 sent tag 2 on MPI_COMM_WORLD; you wait on another communicator
    rank 0 sent tag 3 on MPI_COMM_WORLD; you wait on another communicator""",
    ),
    "skipped_collective": (
        8,
        """
  ranks 0-6 by 2: in MPI_Allreduce at MPI_Allreduce()
    waiting for the other ranks to join MPI_Allreduce (MPI_SUM, 4 bytes) on MPI_COMM_WORLD
  ranks 1-7 by 2: in MPI_Recv at MPI_Recv()
    waiting for a message from rank 0 with tag 0 on MPI_COMM_WORLD""",
    ),
    "held_lock": (
        2,
        """
  rank 0: in MPI_Barrier at MPI_Barrier()
    waiting for the other ranks to join MPI_Barrier on MPI_COMM_WORLD
    holding the exclusive lock on a window, at rank 1
  rank 1: in MPI_Win_lock at MPI_Win_lock()
    waiting for the lock on a window, at rank 1""",
    ),
    "spawned": (1, SPAWNED),
    "session": (
        2,
        """
  rank 0: in MPI_Recv at MPI_Recv()
    waiting for a message from rank 1 with tag 0 on a communicator of size 2
  rank 1: ended""",
    ),
}
CORRECT = ["slow_rank", "test_loop", "stopped_receiver", "stopped_locker", "threads_one_works"]
CORRECT += ["open_session_sends", "later_session_sends"]
UNKNOWN = ["open_port", "generalized"]
TCP = {"DUNLIN_TRANSPORTS": "tcp"}
OVER_TCP = ["wrong_tag", "held_lock"]


def warning_of(ranks, *command, **environment):
    """The first lines of a job that is left running, and how it ends when its input does."""
    with running("-n", ranks, *command, env=os.environ | environment) as job:
        seen = read_until(job.stderr, b" on MPI_COMM_WORLD\n")
        try:
            _, later = job.communicate(timeout=3 if environment else 60)
        except subprocess.TimeoutExpired as still_running:
            later = still_running.stderr or b""
        return (seen + later).decode(), job.returncode


def across_hosts(stuck):
    with rigs.Cluster() as cluster:
        return cluster.run([harness.MPIEXEC, "-hosts", "node1,node2,node3", "-n", 6, stuck, "ring"])


@pytest.fixture(scope="module")
def runs(together, stuck):
    run = harness.mpiexec
    return together(
        {name: partial(run, ranks, stuck, name) for name, (ranks, _) in REPORTS.items()}
        | {(name, "tcp"): partial(run, REPORTS[name][0], stuck, name, env=TCP) for name in OVER_TCP}
        | {name: partial(run, 2, stuck, name) for name in [*CORRECT, "threads_all_wait"]}
        | {name: partial(run, 2, "--timeout", 4, stuck, name) for name in UNKNOWN}
        | {(name, "alone"): partial(harness.run, [stuck, name]) for name in ("ring", "spawned")}
        | {
            "slow_target": partial(run, 2, stuck, "slow_target", env={"DUNLIN_PROGRESS_THREAD": "on"}),
            "off": partial(run, 2, "--timeout", 4, stuck, "ring", env={"DUNLIN_DEADLOCK": "off"}),
            "warn": partial(warning_of, 3, stuck, "ring", DUNLIN_DEADLOCK="warn"),
            "traced": lambda: warning_of(
                3, harness.need_program("strace"), "-o", os.devnull, stuck, "ring", DUNLIN_DEADLOCK="abort"
            ),
            "threads_one_idle": partial(warning_of, 2, stuck, "threads_one_idle"),
            "hosts": partial(across_hosts, stuck),
        }
    )


def report_of(run, plain):
    result = run.result()
    assert result.returncode == 1, result.stderr
    return plain(result.stderr).removeprefix(f"mpiexec: {CERTAIN}").removesuffix("\n")


@pytest.mark.parametrize("name", REPORTS)
def test_report(runs, plain, name):
    assert report_of(runs[name], plain) == REPORTS[name][1]


@pytest.mark.parametrize("name", OVER_TCP)
def test_report_over_tcp(runs, plain, name):
    assert report_of(runs[name, "tcp"], plain) == REPORTS[name][1]


def test_report_across_hosts(runs, plain):
    assert report_of(runs["hosts"], plain) == f"\n  ranks r = 0-5 on 3 hosts: {RING}"


def test_what_ranks_printed_is_not_lost(runs):
    printed = sorted(runs["wrong_tag"].result().stdout.splitlines())
    assert printed == [f"rank {rank} got this far" for rank in range(4)]


def test_a_process_without_mpiexec_reports_its_own_deadlock(runs, plain):
    assert (
        report_of(runs["ring", "alone"], plain)
        == f"""dunlin: rank 0: {CERTAIN}
  in MPI_Recv at MPI_Recv()
    waiting for a message from rank 0 with tag 0 on MPI_COMM_WORLD"""
    )


def test_a_process_without_mpiexec_and_its_children(runs, plain):
    assert report_of(runs["spawned", "alone"], plain) == SPAWNED


def test_threads_that_all_wait_are_certain(runs, plain):
    report = report_of(runs["threads_all_wait"], plain)
    assert report.count("another thread is in MPI_Recv, waiting for a message from rank ") == 2


def test_a_thread_that_may_yet_call_mpi_gets_one_warning(runs, plain):
    text, status = runs["threads_one_idle"].result()
    assert (plain(text), status) == (
        """mpiexec: possible deadlock: every rank waits, no message is on its way, and no other thread has \
run for 10 s
  ranks 0-1: in MPI_Recv at MPI_Recv()
    waiting for a message from rank 0 with tag 0 on MPI_COMM_WORLD
""",
        0,
    )


@pytest.mark.parametrize("name", ["warn", "traced"])
def test_a_job_may_be_left_running(runs, plain, name):
    text, status = runs[name].result()
    expected = f"mpiexec: {CERTAIN}; the job is left running\n  ranks r = 0-2: {RING}\n"
    assert (plain(text), status) == (expected, None)


@pytest.mark.parametrize("name", [*CORRECT, "slow_target"])
def test_a_correct_program_raises_no_alarm(runs, name):
    harness.assert_passed(runs[name].result(), 2)


@pytest.mark.parametrize("name", [*UNKNOWN, "off"])
def test_no_report_without_certainty(runs, name):
    result = runs[name].result()
    assert (result.returncode, "deadlock" in result.stderr) == (124, False), result.stderr
