"""Exit statuses, signals, and what is left afterwards."""

import os
import signal

import pytest
from launching import HOST, RANK, complaint, lines, mpiexec, read_until, running, state_of, wait_until

pytestmark = pytest.mark.sanitize

# Prints its own pid, its agent's, a child's, and that of a child that has left its session and its parent.
WRAPPER = """
trap '' TERM HUP
(setsid sleep 100 & echo $!)
sleep 100 &
echo $$ $PPID $! ready
wait
"""


def read_pids(job, ranks):
    return [int(word) for word in read_until(job.stdout, b"ready\n", ranks).split() if word != b"ready"]


@pytest.mark.parametrize(
    ("how", "number", "status", "cause"),
    [
        ("exit", 3, 3, "exited with status 3"),
        ("exit", 0, 1, "exited without calling MPI_Finalize"),
        ("raise", 9, 137, "was killed by signal 9 (Killed)"),
        ("abort", 42, 42, "called MPI_Abort with code 42"),
        ("abort", 256, 1, "called MPI_Abort with code 256"),
        ("abort", -1, 255, "called MPI_Abort with code -1"),
        ("abort", 0, 0, "called MPI_Abort with code 0"),
    ],
)
def test_one_rank_ends_the_job(how, number, status, cause):
    result = mpiexec("-n", 4, RANK, how, number, env={"LSAN_OPTIONS": "detect_leaks=0"})
    assert complaint(result, status) == f"rank 3 on {HOST} {cause}"
    assert result.stdout == ("" if how == "raise" else "last words")


def test_a_fatal_error_is_reported_by_the_library_alone():
    result = mpiexec("-n", 3, RANK, "misuse", 0)
    assert result.returncode != 0
    assert [line.split(": ")[:3] for line in result.stderr.splitlines()] == [
        ["dunlin", f"rank 2 on {HOST}", "MPI_Send"]
    ]


def test_abort_before_init():
    result = mpiexec(RANK, "abort-early", ":", "sleep", 100)
    assert complaint(result, 9) == f"rank 0 on {HOST} called MPI_Abort with code 9"


def test_a_wrapper_cannot_hide_an_abort():
    assert "MPI_Abort" in complaint(mpiexec("-n", 2, "sh", "-c", '"$0" abort 5; sleep 100', RANK), 5)


def test_a_rank_that_the_others_would_wait_for_in_vain():
    assert complaint(mpiexec(RANK, ":", "true"), 1) == f"rank 1 on {HOST} exited without calling MPI_Init"


def test_a_failure_after_finalize_lets_the_others_finish():
    with running("-n", 2, "sh", "-c", '[ $PMI_RANK = 0 ] || echo $$; exec "$0" fail-late', RANK) as job:
        pid = int(read_until(job.stdout, b"\n"))
        wait_until(lambda: not os.path.exists(f"/proc/{pid}"))
        assert job.communicate() == (
            b"finished\n",
            f"mpiexec: rank 1 on {HOST} exited with status 7\n".encode(),
        )
        assert job.returncode == 7


def test_programs_that_cannot_start(tmp_path):
    (tmp_path / "text").write_text("not a program")
    start = f"rank 0 on {HOST} could not start: "
    assert complaint(mpiexec("-n", 3, "nowhere"), 127) == start + "there is no program nowhere"
    assert complaint(mpiexec("./text", cwd=tmp_path), 126) == start + "cannot run ./text: Permission denied"
    assert complaint(mpiexec("-wdir", "/none", "true"), 1).startswith(start + "cannot enter /none")


def test_timeout():
    result = mpiexec("--timeout", 1, "-n", 2, RANK, "wait")
    last_line = result.stderr.splitlines()[-1]
    assert (result.returncode, last_line) == (124, "mpiexec: ended the job at its timeout of 1 s")


def test_an_interrupt_reaches_each_rank_once_and_a_second_one_kills():
    with running(
        "-n", 2, "sh", "-c", "trap 'echo caught' INT; echo ready; while :; do sleep 100 & wait; done"
    ) as job:
        read_until(job.stdout, b"ready\n", 2)
        os.killpg(job.pid, signal.SIGINT)
        assert read_until(job.stdout, b"caught\n", 2) == b"caught\n" * 2
        assert job.poll() is None
        os.killpg(job.pid, signal.SIGINT)
        assert job.communicate() == (b"", b"mpiexec: killed the job at the second interrupt\n")
        assert job.returncode == 130


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGUSR1, signal.SIGTERM])
def test_signals_end_ranks_that_wait(number):
    with running("-n", 3, RANK, "wait") as job:
        read_until(job.stdout, b"ready\n", 3)
        job.send_signal(number)
        assert f"signal {number}".encode() in job.communicate()[1]
        assert job.returncode == 128 + number


def test_suspending_mpiexec_suspends_the_ranks():
    with running("-n", 2, "sh", "-c", "echo $$ ready; exec sleep 100") as job:
        pids = [job.pid, *read_pids(job, 2)]
        job.send_signal(signal.SIGTSTP)
        wait_until(lambda: all(state_of(pid) == "T" for pid in pids))
        job.send_signal(signal.SIGCONT)
        wait_until(lambda: all(state_of(pid) == "S" for pid in pids))


@pytest.mark.parametrize("victim", ["mpiexec", "group", "agent", "rank"])
def test_nothing_is_left_after_a_kill(victim):
    with running("-n", 2, "sh", "-c", WRAPPER) as job:
        pids = read_pids(job, 2)
        agent = max(pids, key=pids.count)
        rank = pids[pids.index(agent) - 1]
        os.kill({"mpiexec": job.pid, "group": -job.pid, "agent": agent, "rank": rank}[victim], signal.SIGKILL)
        assert job.wait() != 0
        wait_until(lambda: all(state_of(pid) == "Z" for pid in pids))


def test_ranks_that_ignore_a_termination_are_killed():
    with running("-n", 2, "sh", "-c", WRAPPER) as job:
        pids = read_pids(job, 2)
        job.terminate()
        assert job.wait() == 128 + signal.SIGTERM
        assert {state_of(pid) for pid in pids} == {"Z"}


def test_nothing_is_left_after_a_success():
    (pid,) = lines(mpiexec("sh", "-c", "setsid sleep 100 >/dev/null 2>&1 & echo $!"))
    assert state_of(pid) == "Z"
