"""Signals that are passed on, the grace period for checkpoints, and detached helpers."""

import os
import re
import signal
import time
from pathlib import Path

import harness
import pytest
import rigs
from launching import HOST, lines, mpiexec, read_until, running, state_of, wait_until

CHECKPOINTER = harness.program("launcher/checkpointer")
SHELL = ["sh", "-c", '"$@"; exit $?', "-"]
OWN_GROUP = ["sh", "-c", 'setsid -w "$@"; exit $?', "-"]
PIPELINE = ["sh", "-c", 'sleep 1000 & "$@" | cat', "-"]
EXIT_TRAP = ["bash", "-c", 'trap "echo trapped >&2" EXIT; "$@"; trap - EXIT', "-"]
TERMINATED = b"mpiexec: ended the job on signal 15 (Terminated)\n"
HOSTS = ["-hosts", "node1,node2,node3"]


def programs(number, go, *manners):
    """One rank for each manner, which may be a list of a wrapper's words and the manner."""
    words = []
    for each in manners:
        *wrapper, manner = [each] if isinstance(each, str) else each
        words += [":", "-n", 1, *wrapper, CHECKPOINTER, int(number), manner, go]
    return words[1:]


def await_ready(job, ranks):
    """The pid for each manner."""
    found = re.findall(r"(\w+) (\d+) ready", read_until(job.stdout, b"ready\n", ranks).decode())
    return {manner: int(pid) for manner, pid in found}


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def family_of(pid):
    return [pid, *(member for child in children_of(pid) for member in family_of(child))]


def saved(signals, ranks):
    return f"saved after {signals} signals to {ranks} ranks\n".encode() * ranks


@pytest.mark.parametrize("transport", ["shm", pytest.param("tcp", marks=pytest.mark.long)])
def test_handlers_checkpoint_together_while_the_others_end(tmp_path, transport):
    manners = ["catch", "once", "sigwait", [*PIPELINE, "catch"], [*OWN_GROUP, "catch"], "default", "ignore"]
    settings = ["-genv", "DUNLIN_TRANSPORTS", transport]
    with running(*settings, *programs(signal.SIGTERM, tmp_path / "go", *manners)) as job:
        pids = await_ready(job, 7)
        job.terminate()
        read_until(job.stdout, b"signalled\n", 5)
        wait_until(lambda: state_of(pids["default"]) == state_of(pids["ignore"]) == "Z")
        if transport == "tcp":
            time.sleep(3)  # past the time for which the library and mpiexec wait for each other
        (tmp_path / "go").touch()
        assert job.communicate(timeout=20) == (saved(5, 5), TERMINATED)
        assert job.returncode == 128 + signal.SIGTERM


def test_a_failure_lets_the_others_checkpoint(tmp_path):
    with running(*programs(signal.SIGTERM, tmp_path / "go", "catch", "catch", "default")) as job:
        os.kill(await_ready(job, 3)["default"], signal.SIGKILL)
        read_until(job.stdout, b"signalled\n", 2)
        (tmp_path / "go").touch()
        cause = f"mpiexec: rank 2 on {HOST} was killed by signal 9 (Killed)\n"
        assert job.communicate(timeout=20) == (saved(2, 2), cause.encode())


@pytest.mark.long
def test_handlers_that_wait_for_a_dead_rank_are_not_waited_for():
    with running("--grace-period", 1000, *programs(signal.SIGTERM, "-", "stuck", "stuck", "default")) as job:
        os.kill(await_ready(job, 3)["default"], signal.SIGKILL)
        assert b"the remaining ranks are stuck in MPI" in job.communicate(timeout=60)[1]
        assert job.returncode == 128 + signal.SIGKILL


@pytest.mark.long
def test_a_stuck_rank_with_a_child_gets_its_whole_grace_period():
    with_child = ["sh", "-c", 'sleep 1000 & exec "$@"', "-", "stuck"]
    with running("--grace-period", 10, *programs(signal.SIGTERM, "-", with_child, "default")) as job:
        os.kill(await_ready(job, 2)["default"], signal.SIGKILL)
        assert b"at the end of the grace period of 10 s" in job.communicate(timeout=60)[1]


@pytest.mark.parametrize("seconds", [0, pytest.param(3, marks=pytest.mark.long)])
def test_the_grace_period_ends(seconds):
    with running("--grace-period", seconds, *programs(signal.SIGTERM, "-", "catch")) as job:
        pid = await_ready(job, 1)["catch"]
        job.terminate()
        errors = job.communicate(timeout=20)[1]
        assert errors.endswith(TERMINATED) and state_of(pid) == "Z"
        assert not seconds or b"killed 1 rank at the end of the grace period of 3 s" in errors


@pytest.mark.parametrize("second", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.long)])
def test_a_second_signal_cuts_the_grace_period_short(second):
    with running("--grace-period", 1000, *programs(signal.SIGTERM, "-", "catch")) as job:
        await_ready(job, 1)
        job.terminate()
        read_until(job.stdout, b"signalled\n")
        wait_until(lambda: job.send_signal(second) or job.poll() is not None)
        assert job.returncode == 128 + signal.SIGTERM


@pytest.mark.parametrize("name", ["USR1", "USR2", "ALRM", "XCPU", "URG", "RTMIN", "WINCH"])
def test_a_notice_reaches_each_program_once_and_spares_its_wrapper(tmp_path, name):
    number = signal.Signals[f"SIG{name}"]
    manners = [["timeout", 100, "catch"], [*EXIT_TRAP, "sigwait"], [*OWN_GROUP, "catch"]]
    with running("--forward-signals", "SIGWINCH", *programs(number, tmp_path / "go", *manners)) as job:
        await_ready(job, 3)
        job.send_signal(number)
        read_until(job.stdout, b"signalled\n", 3)
        (tmp_path / "go").touch()
        assert job.communicate(timeout=20) == (saved(3, 3), b"")
        assert job.returncode == 0


def test_signals_can_be_withheld():
    script = "trap 'echo usr1' USR1; trap 'echo usr2; exit' USR2; echo ready"
    script += "; while :; do sleep 100 >&- 2>&- & wait; done"
    with running("--forward-signals", "none,USR2", "sh", "-c", script) as job:
        read_until(job.stdout, b"ready\n")
        job.send_signal(signal.SIGUSR1)
        job.send_signal(signal.SIGUSR2)
        assert job.communicate(timeout=20)[0] == b"usr2\n"


def test_a_signal_to_the_head_and_its_agent_counts_once(tmp_path):
    """Real-time signals are queued, so each one counts. The status passes the agent after them."""
    with running(*programs(signal.SIGRTMIN, tmp_path / "go", "catch", "catch")) as job:
        await_ready(job, 2)
        os.kill(children_of(job.pid)[0], signal.SIGRTMIN)
        job.send_signal(signal.SIGRTMIN)
        read_until(job.stdout, b"signalled\n", 2)
        harness.output_of([harness.DUNLIN, "status", job.pid])
        (tmp_path / "go").touch()
        assert job.communicate(timeout=20) == (saved(2, 2), b"")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGALRM])
@pytest.mark.parametrize("order", [1, -1])
def test_a_scheduler_may_signal_every_process(tmp_path, number, order):
    with running(*programs(number, tmp_path / "go", "catch", [*SHELL, "catch"])) as job:
        await_ready(job, 2)
        family = family_of(job.pid)
        for pid in family[::order]:
            if state_of(pid) != "Z":
                os.kill(pid, number)
        read_until(job.stdout, b"signalled\n", 2)
        (tmp_path / "go").touch()
        assert job.communicate(timeout=20)[0].count(b"saved") == 2


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGXCPU])
def test_a_signal_to_one_agent_reaches_all_hosts(cluster, tmp_path, number):
    words = programs(number, tmp_path / "go", "catch", [*SHELL, "catch"], "catch")
    with cluster.start([harness.MPIEXEC, "--timeout", 60, *HOSTS, *words]) as job:
        await_ready(job, 3)
        cluster.shell(f"kill -{int(number)} $(pgrep -n dunlin-agent)")
        read_until(job.stdout, b"signalled\n", 3)
        time.sleep(3)  # past the time in which hosts must ask for more
        (tmp_path / "go").touch()
        assert job.communicate(timeout=20)[0].encode() == saved(3, 3)


@pytest.mark.long
@pytest.mark.parametrize("name", ["TERM", "USR1"])
def test_slurm_signals_the_steps_of_a_job(tmp_path, name):
    words = programs(signal.Signals[f"SIG{name}"], tmp_path / "go", "catch", "catch", [*SHELL, "catch"])
    with rigs.Cluster() as cluster:
        cluster.start_slurm()
        with cluster.start(["salloc", "-Q", "-N3", "-n3", harness.MPIEXEC, "--timeout", 60, *words]) as job:
            await_ready(job, 3)
            cluster.shell(f"scancel -s {name} 1")
            read_until(job.stdout, b"signalled\n", 3)
            time.sleep(3)
            (tmp_path / "go").touch()
            assert job.communicate(timeout=20)[0].count("saved") == 3


def test_intel_mpis_choice_of_signal(tmp_path):
    (tmp_path / "go").touch()
    words = programs(signal.SIGUSR2, tmp_path / "go", "catch", "default")
    with running("-genv", "I_MPI_JOB_ABORT_SIGNAL", int(signal.SIGUSR2), *words) as job:
        os.kill(await_ready(job, 2)["default"], signal.SIGKILL)
        assert job.communicate(timeout=20)[0] == b"signalled\n" + saved(1, 1)


def test_an_option_spares_detached_helpers():
    script = """
        for how in setsid nohup env; do
            $how sh -c 'echo $0 $$; exec sleep 100 >&- 2>&-' $how 2>&1 &
        done | cat
    """
    pids = dict(line.split() for line in lines(mpiexec("--keep-detached", "sh", "-c", script)))
    alive = {how for how, pid in pids.items() if state_of(pid) != "Z"}
    for how in alive:
        os.kill(int(pids[how]), signal.SIGKILL)
    assert alive == {"setsid", "nohup"}
