"""`dunlin ps`, `dunlin status` and the report at a timeout."""

import json
import os
import re
import signal
import socket
from pathlib import Path

import harness
import pytest
import rigs
from launching import HOST, mpiexec, running, wait_until

STATES = ["blocked outside MPI", "computing", "stopped", "waiting", "waiting"]
WAIT = "waiting for a message from rank 0 with tag 4 on MPI_COMM_WORLD"
NOBODY = 65534
ODD_WORD = b'"quoted\\\xff\xc3\xa9\n'


def dunlin(*words):
    return harness.run([harness.DUNLIN, *words], stdin=b"")


def ranks_of(job):
    result = dunlin("status", job.pid, "--json")
    return json.loads(result.stdout)["ranks"] if result.returncode == 0 else []


def has_settled(ranks):
    return [rank["state"] for rank in ranks] == STATES and all(rank["details"] for rank in ranks[3:])


@pytest.fixture(scope="module")
def job(stuck):
    """Each rank is behind a wrapper, which the agent must see past."""
    with running("-n", 5, "sh", "-c", '"$0" busy; true', stuck, os.fsdecode(ODD_WORD)) as process:
        wait_until(lambda: has_settled(ranks_of(process)))
        yield process


def address_of(job):
    return (
        "\0"
        + re.search(rf"@(dunlin-job/\d+/{job.pid}/\w+)", Path("/proc/net/unix").read_text(errors="replace"))[
            1
        ]
    )


def test_ps_lists_the_job(job):
    lines = dunlin("ps").stdout.decode(errors="replace").splitlines()
    assert lines[0].split() == ["JOB", "RANKS", "WAITING", "TIME", "COMMAND"]
    assert sum(bool(re.match(rf" *{job.pid} +5 +2 +0:\d\d:\d\d  sh -c ", line)) for line in lines) == 1


def test_status_shows_ranks_that_cannot_answer_too(job, plain):
    heading, _, rest = dunlin("status", job.pid).stdout.decode(errors="replace").partition("\n")
    assert re.match(rf"job {job.pid}, running for \d+ s: sh -c ", heading)
    assert re.search(
        rf"rank 1 on {HOST} \(pid \d+\): computing, .*, no long wait for \d+ s, at \d+% CPU\n", rest
    )
    assert (
        plain(rest)
        == f"""\
  rank 0: blocked outside MPI, last noted call MPI_Barrier
  rank 1: computing, last noted call MPI_Barrier
  rank 2: stopped, last noted call MPI_Barrier
  ranks 3-4: in MPI_Recv at MPI_Recv()
    {WAIT}
"""
    )


def test_no_time_is_claimed_for_the_calls_of_ranks_that_never_wait(stuck):
    """Their latest calls are moments old, however long ago they last waited."""
    figures = r"no long wait for \d+ s, at \d+% CPU"
    expected = [
        rf"  rank 0 on .*: communicating, last noted call MPI_\w+, {figures}",
        rf"  rank 1 on .*: computing, last noted call MPI_Iprobe, {figures}",
    ]
    with running("-n", 2, stuck, "restless") as process:

        def shows_both():
            lines = dunlin("status", process.pid).stdout.decode().splitlines()[1:]
            return len(lines) == len(expected) and all(map(re.fullmatch, expected, lines))

        wait_until(shows_both)


def test_status_as_json(job, stuck):
    status = json.loads(dunlin("status", "--json", job.pid).stdout)
    assert (status["job"], status["command"][-11:]) == (job.pid, '"quoted\\\ufffd\xe9?')
    rank = status["ranks"][4]
    assert 0.5 <= rank.pop("seconds") <= status["seconds"]
    assert re.fullmatch(r"stuck\.c:\d+", rank.pop("place"))
    assert Path(f"/proc/{rank.pop('pid')}/exe").readlink() == stuck
    assert rank.pop("cpu_percent") >= 0
    assert rank == {
        "spawn": 0,
        "rank": 4,
        "host": HOST,
        "state": "waiting",
        "call": "MPI_Recv",
        "details": [WAIT],
    }


def test_silent_and_senseless_clients_shut_nobody_out(job):
    clients = [socket.socket(socket.AF_UNIX) for _ in range(40)]
    for client in clients:
        client.connect(address_of(job))
    clients[-1].send(b"?")
    assert clients[-1].recv(1) == b""
    clients[-2].send(b"t")
    clients[-2].close()
    assert has_settled(ranks_of(job))
    for client in clients:
        client.close()


def test_only_the_owner_can_ask(job):
    harness.need(os.geteuid() == 0, "root, to be another user")
    address = address_of(job)
    with socket.socket(socket.AF_UNIX) as client:
        os.seteuid(NOBODY)
        try:
            client.connect(address)
        finally:
            os.seteuid(0)
        client.settimeout(30)
        assert client.recv(1) == b""


def test_a_suspended_mpiexec_is_listed(job):
    job.send_signal(signal.SIGSTOP)
    try:
        listing = dunlin("ps").stdout
    finally:
        job.send_signal(signal.SIGCONT)
    assert re.search(
        rb" %d [ -]+\(mpiexec does not answer; is it suspended\?\)" % job.pid,
        b" " + listing.replace(b"\n", b" "),
    )


@pytest.mark.parametrize("words", [[], ["x"], ["1x"], ["0"], ["1", "2"], ["1", "--jsno"]])
def test_bad_arguments(words):
    result = dunlin("status", *words)
    assert (result.returncode, result.stdout) == (2, b"")
    assert result.stderr.startswith(b"dunlin: status needs a job's number")


def test_a_job_that_is_not_there():
    result = dunlin("status", os.getpid())
    expected = f"dunlin: you have no job {os.getpid()} on this host; `dunlin ps` lists yours\n"
    assert (result.returncode, result.stderr.decode()) == (1, expected)


def test_the_timeout_shows_the_same(plain):
    result = mpiexec("--timeout", 1, "-n", 2, "sleep", 100)
    assert (result.returncode, plain(result.stderr)) == (
        124,
        "mpiexec: at the timeout:\n  ranks 0-1: not initialized\n"
        "mpiexec: ended the job at its timeout of 1 s\n",
    )


def test_ranks_on_other_hosts(stuck):
    with rigs.Cluster() as cluster:
        job = cluster.start([harness.MPIEXEC, "-hosts", "node1,node2", "-n", 5, stuck, "busy"])
        ranks = []

        def ask():
            for line in cluster.run([harness.DUNLIN, "ps"]).stdout.splitlines()[1:]:
                answer = cluster.run([harness.DUNLIN, "status", line.split()[0], "--json"]).stdout
                ranks[:] = json.loads(answer)["ranks"]
            return has_settled(ranks)

        wait_until(ask)
    job.communicate()
    assert [rank["host"] for rank in ranks] == ["node1", "node2", "node1", "node2", "node1"]
