"""Jobs on several hosts that are stopped, in whole or in part, and hosts that are really lost meanwhile.

Each scenario mostly waits, so all run at once, each on a cluster of its own.
"""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import harness
import pytest
import rigs
from launching import RANK, read_until, wait_until

IMPATIENT = {"DUNLIN_LINK_TIMEOUT": "3"}
PAUSE = 10  # seconds; more than three link timeouts, and more than TIMEOUT
TIMEOUT = ["--timeout", 9]
HOSTS = ["-hosts", "node1,node2"]
WORK = ["sh", "-c", f"echo ready; until [ -e /run/rig/go ]; do sleep 0.2; done; exec {RANK}"]
DONE = ["0/2 host=node1 local=1 app=0 universe=2", "1/2 host=node2 local=1 app=0 universe=2"]
SALLOC = ["salloc", "-Q", "-w", "node1,node2", "-n", 2, "--ntasks-per-node", 1]

# nsenter would stop with its child, so a shell stands between them.
SHELL = ["sh", "-c", '"$@"; exit $?', "-"]

# The remote shell, or mpiexec, is stopped before the agent starts.
STOPPING_SSH = '#!/bin/sh\nexec ssh $1 "kill -STOP \\$\\$; $2"\n'
STOPPING_MPIEXEC = '#!/bin/sh\n[ $1 = node1 ] && kill -STOP $PPID\nexec ssh "$@"\n'

# Only connections that the login host makes itself get through.
FIREWALL = """nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; };
    add rule inet wall in tcp flags & (syn | ack) == syn drop'"""

SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def start(cluster, *options, prefix=(), env=None, awaits_ranks=True):
    job = cluster.start([*prefix, *SHELL, harness.MPIEXEC, *options, *WORK], env=IMPATIENT | (env or {}))
    if awaits_ranks:
        read_until(job.stdout, b"ready\n", 2)
    return job


def signal_mpiexec(cluster, number):
    cluster.shell(f"kill -{number:d} {min(cluster.processes('mpiexec'))}")


def pause(send, stop=signal.SIGSTOP):
    send(stop)
    time.sleep(PAUSE)
    send(signal.SIGCONT)


def finish(cluster, job):
    """Lets the ranks form their world and end. Returns what mpiexec said."""
    job.send_signal(signal.SIGCONT)  # for nsenter, if the shell was stopped too
    cluster.write("/run/rig/go", "")
    output, errors = job.communicate(timeout=60)
    assert (job.returncode, sorted(output.replace("ready\n", "").splitlines())) == (0, DONE), errors
    return errors


def assert_lost(job, reason):
    errors = job.communicate(timeout=60)[1]
    assert (job.returncode, errors) == (1, f"mpiexec: rank 1 on node2 is lost: {reason}\n")


@scenario
def mpiexec_alone(cluster):
    job = start(cluster, *HOSTS, *TIMEOUT)
    pause(lambda number: signal_mpiexec(cluster, number))
    assert finish(cluster, job) == ""


@scenario
def control_z(cluster):
    job = start(cluster, *HOSTS, *TIMEOUT)
    pause(lambda number: signal_mpiexec(cluster, number), signal.SIGTSTP)
    assert finish(cluster, job) == ""


@scenario
def everything(cluster):
    cluster.start_ssh()
    job = start(cluster, *HOSTS, *TIMEOUT)
    pause(lambda number: [cluster.signal_host(host, number) for host in (rigs.LOGIN, *cluster.hosts)])
    assert finish(cluster, job) == ""


@scenario
def a_host_in_the_middle_of_the_tree(cluster):
    cluster.start_ssh()
    job = start(cluster, *HOSTS, "--fanout", 1)
    cluster.signal_host("node1", signal.SIGSTOP)
    note = read_until(job.stderr, b"\n").decode()
    assert note.startswith("mpiexec: still waiting for node1, whose agent has not answered for 9 s")
    cluster.signal_host("node1", signal.SIGCONT)
    assert finish(cluster, job) == ""


@scenario
def a_host_at_the_end_of_the_tree(cluster):
    job = start(cluster, *HOSTS, *TIMEOUT, "--fanout", 1)
    pause(lambda number: cluster.signal_host("node2", number))
    finish(cluster, job)


@scenario
def a_login_before_its_agent_starts(cluster):
    cluster.write("/run/rig/bin/stopping", STOPPING_SSH)
    job = start(cluster, *HOSTS, "--ssh", "stopping", awaits_ranks=False)
    assert b"whose agent has not started for 9 s" in read_until(job.stderr, b"\n")
    for host in cluster.hosts:
        cluster.signal_host(host, signal.SIGCONT)
    assert finish(cluster, job) == ""


@scenario
def mpiexec_while_it_starts(cluster):
    cluster.write("/run/rig/bin/stopping", STOPPING_MPIEXEC)
    job = start(cluster, *HOSTS, *TIMEOUT, "--ssh", "stopping", awaits_ranks=False)
    cluster.await_condition("grep -qs '(mpiexec) T' /proc/[0-9]*/stat")
    time.sleep(PAUSE)
    signal_mpiexec(cluster, signal.SIGCONT)
    assert finish(cluster, job) == ""


@scenario
def agents_that_called_back(cluster):
    cluster.imitate_schedulers()
    job = start(cluster, env=cluster.pbs_job("node1\nnode2\n"))
    pause(lambda number: [cluster.signal_host(host, number) for host in (rigs.LOGIN, "node2")])
    assert finish(cluster, job) == ""


@scenario
def scancel(cluster):
    cluster.start_slurm()
    job = start(cluster, prefix=SALLOC)
    pause(lambda number: cluster.shell(f"scancel -s {number:d} 1"))
    finish(cluster, job)


@scenario
def scontrol_suspend(cluster):
    cluster.start_slurm()
    job = start(cluster, prefix=SALLOC)
    cluster.shell("scontrol suspend 1")
    read_until(job.stderr, b"still waiting")
    cluster.shell("scontrol resume 1")
    finish(cluster, job)


@scenario
def mpiexec_after_an_outage_that_spared_the_channel(cluster):
    job = start(cluster, *HOSTS)
    cluster.await_condition("! ss -Hltn | grep -q .")
    cluster.cut("node2")
    cluster.await_condition("ss -Hltn | grep -q .")  # mpiexec has invited the agent to a new connection
    cluster.mend("node2")
    cluster.await_condition("! ss -Hltn | grep -q .")
    pause(lambda number: signal_mpiexec(cluster, number))
    assert finish(cluster, job) == ""


@scenario
def a_stopped_host_that_is_then_lost(cluster):
    cluster.start_ssh()
    job = start(cluster, *HOSTS)
    cluster.signal_host("node2", signal.SIGSTOP)
    time.sleep(4)
    assert job.poll() is None
    cluster.cut("node2")
    assert_lost(job, "it did not answer within DUNLIN_LINK_TIMEOUT")


@scenario
def a_stopped_mpiexec_that_is_then_lost(cluster):
    cluster.start_ssh()
    job = start(cluster, *HOSTS)
    signal_mpiexec(cluster, signal.SIGSTOP)
    time.sleep(4)
    assert len(cluster.processes("dunlin-agent")) == 3
    cluster.cut("node2")
    wait_until(lambda: len(cluster.processes("dunlin-agent")) == 2)
    signal_mpiexec(cluster, signal.SIGCONT)
    assert_lost(job, "it did not answer within DUNLIN_LINK_TIMEOUT")


@scenario
def behind_a_firewall(cluster):
    harness.need_program("nft")
    cluster.start_ssh()
    cluster.shell(FIREWALL)
    job = start(cluster, *HOSTS)
    cluster.signal_host("node2", signal.SIGSTOP)
    read_until(job.stderr, b"\n")
    cluster.cut("node2")
    assert_lost(job, "it did not answer within DUNLIN_LINK_TIMEOUT")


@scenario
def a_host_that_is_lost_during_the_login(cluster):
    cluster.write("/run/rig/bin/hanging", '#!/bin/sh\n[ $1 = node1 ] && exec ssh "$@"\nexec sleep 1000\n')
    cluster.cut("node2")
    job = start(cluster, *HOSTS, "--ssh", "hanging", awaits_ranks=False)
    assert_lost(job, "hanging did not reach it, and it does not answer")


@scenario
def the_timeout_still_comes_after_a_stop(cluster):
    job = start(cluster, *HOSTS, *TIMEOUT)
    cluster.signal_host("node2", signal.SIGSTOP)
    time.sleep(2)
    cluster.signal_host("node2", signal.SIGCONT)
    assert job.communicate(timeout=60)[1].endswith("ended the job at its timeout of 9 s\n")


def play(function):
    with rigs.Cluster(hosts=("node1", "node2")) as cluster:
        function(cluster)


@pytest.fixture(scope="module")
def outcomes(request):
    chosen = [item.callspec.params["name"] for item in request.session.items if item.path == request.path]
    with ThreadPoolExecutor(len(chosen)) as pool:
        yield {name: pool.submit(play, SCENARIOS[name]) for name in chosen}


@pytest.mark.parametrize("name", SCENARIOS)
def test_stopping(outcomes, name):
    outcomes[name].result()
