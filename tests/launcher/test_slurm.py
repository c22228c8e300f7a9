"""What a job's options do to the agents' step and the ranks, in the real Slurm with made-up GPUs."""

import re
import resource
import shlex
import signal

import harness
import pytest
import rigs
from launching import RANK, complaint, lines, read_until, wait_until

MPIEXEC = str(harness.MPIEXEC)
SETTINGS = """
GresTypes=gpu
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
KillOnBadExit=1
WaitTime=1
ReturnToService=2
SrunPortRange=61000-61200
"""
TWO_HOSTS = "-w node1,node2 -N2"
WAITING = ["sh", "-c", "echo ready; until [ -e /run/rig/go ]; do sleep 0.05; done; hostname"]

# Only connections to SrunPortRange and to the controller get through.
FIREWALL = """nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; };
    add rule inet wall in tcp dport != { 6817, 61000-61200 } tcp flags & (syn | ack) == syn drop'"""

# It starts each host's agent on this one, and takes the names from the ranges as Slurm does.
LOCAL_SRUN = """#!/bin/bash
while [[ $1 = -* ]]; do [[ $1 = --nodelist=* ]] && list=${1#*=}; shift; done
read -r secret
for name in $(scontrol show hostnames $list); do SLURMD_NODENAME=$name "$@" <<< $secret & done
wait
"""


@pytest.fixture(scope="module")
def slurm():
    with rigs.Cluster() as cluster:
        cluster.shell("for n in 0 1 2 3; do mknod /run/rig/gpu$n c 1 $((n + 200)); done")
        cluster.write("/run/rig/gres.conf", "Name=gpu File=/run/rig/gpu[0-3]\n")
        cluster.start_slurm(SETTINGS, "RealMemory=1000 Gres=gpu:4")
        yield cluster


def salloc(allocation, *words):
    return ["salloc", "-Q", *allocation.split(), *words]


def show(*names):
    return ["-l", "sh", "-c", "echo " + "/".join(f"${{{name}-unset}}" for name in names)]


def values(result):
    return " ".join(line.partition(" ")[2] for line in lines(result))


def batch(slurm, allocation, *words):
    """What a batch job prints, in which mpiexec runs on the first host."""
    script = f"#!/bin/sh\n{shlex.join(words)} > /run/rig/new 2>&1\nmv /run/rig/new /run/rig/out\n"
    slurm.write("/run/rig/job", script)
    slurm.shell(f"rm -f /run/rig/out; sbatch -o /dev/null {allocation} /run/rig/job")
    slurm.await_condition("[ -e /run/rig/out ]")
    return " ".join(line.partition(" ")[2] for line in sorted(slurm.read("/run/rig/out").splitlines()))


def in_terminal(slurm, srun, typed=""):
    """What the terminal of `srun --pty` shows, with these lines typed at it."""
    job = slurm.start(["script", "-qec", f"srun -Q -w node1 -n4 --pty {srun}", "/dev/null"])
    job.stdin.write(typed)
    job.stdin.flush()
    output = job.stdout.read()
    job.communicate()
    return output


def test_one_step_has_each_hosts_whole_share_whatever_srun_would_read(slurm):
    leaks = "SRUN_CPUS_PER_TASK=1 SLURM_LABELIO=1 SLURM_EXACT=1 SLURM_STDINMODE=none SLURM_STDOUTMODE=none"
    leaks += (
        " SLURM_MEM_PER_NODE=10 SLURM_GRES=none SLURM_TASK_PROLOG=/bin/false SLURM_DISTRIBUTION=arbitrary"
    )
    describe = "scontrol -o show step $SLURM_JOB_ID.$SLURM_STEP_ID; echo $SLURM_LABELIO"
    # With --with-ft it is an ordinary step in every release, whose resources Slurm shows.
    command = ["env", *leaks.split(), MPIEXEC, "--with-ft", "ulfm", "-ppn", 1, "sh", "-c", describe]
    found = lines(slurm.run(salloc("-N3 --ntasks-per-node 2 -c2 --gres gpu:3", *command)))
    assert found[:3] == ["1"] * 3
    for step in found[3:]:
        assert re.search(r"StepId=\d+\.0 .* Nodes=3 .* TRES=cpu=12,.*mem=1200M,node=3", step), step


def test_ranks_see_the_jobs_values_and_their_own_places(slurm):
    names = ("SLURM_NTASKS", "SLURM_NNODES", "SLURM_TASKS_PER_NODE", "SLURM_CPUS_PER_TASK", "SLURM_NODEID")
    names += ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_GTIDS", "SLURMD_NODENAME", "SLURM_STEP_NUM_TASKS")
    found = batch(slurm, f"{TWO_HOSTS} -n4 --ntasks-per-node 2 -c2", MPIEXEC, *show(*names))
    tasks = ("0/0/0/0,1/node1", "0/1/1/0,1/node1", "1/2/0/2,3/node2", "1/3/1/2,3/node2")
    assert found.split() == [f"4/2/2(x2)/2/{task}/unset" for task in tasks]


def long(*arguments):
    return pytest.param(*arguments, marks=pytest.mark.long)


@pytest.mark.parametrize("options", ["", long("--with-ft ulfm")])
@pytest.mark.parametrize(
    ("allocation", "expected"),
    [
        ("--ntasks-per-node 2 --gpus-per-task 2", "0,1 2,3 0,1 2,3"),
        long("--ntasks-per-node 1 --gpus 8", "0,1,2,3 0,1,2,3"),
        long("-n8 --ntasks-per-gpu 1", "0 1 2 3 0 1 2 3"),
        long("--ntasks-per-node 2 --gpus-per-task 1 --gpu-bind none", "0,1 0,1 0,1 0,1"),
        long("--ntasks-per-node 2 --gpus-per-node 3 --gpu-bind map_gpu:2,0", "2 0 2 0"),
        long("--ntasks-per-node 1 --gres gpu:2 --cpus-per-gpu 2 --mem-per-gpu 50", "0,1 0,1"),
        long("--ntasks-per-node 1", "unset unset"),
    ],
)
def test_gpus(slurm, allocation, options, expected):
    command = salloc(f"{TWO_HOSTS} {allocation}", MPIEXEC, *options.split(), *show("CUDA_VISIBLE_DEVICES"))
    assert values(slurm.run(command)) == expected


@pytest.mark.long
def test_gpus_of_a_batch_job_and_of_each_component(slurm):
    command = [MPIEXEC, *show("CUDA_VISIBLE_DEVICES")]
    assert batch(slurm, "-N3 --ntasks-per-node 2 --gpus-per-task 1", *command) == "0 1 0 1 0 1"
    assert batch(slurm, "-N3 --ntasks-per-node 1 --gpus 12", *command) == " ".join(["0,1,2,3"] * 3)
    components = "-N1 -n2 --gpus-per-task 2 : -N1 -n1 -w node2 : -N1 -n2 -w node3 --gpus-per-task 1"
    assert values(slurm.run(salloc(components, *command))) == "0,1 2,3 unset 0 1"


@pytest.mark.parametrize(
    ("variables", "options", "expected"),
    [
        ("SLURM_GPUS_PER_TASK=a100:1", "", "a b c d a"),
        ("SLURM_TRES_PER_TASK=cpu=4,gres/gpu:a100=2", "", "a,b c,d a,b c,d a,b"),
        ("SLURM_TRES_PER_TASK=gres:gpu:2", "", "a,b c,d a,b c,d a,b"),
        ("SLURM_NTASKS_PER_GPU=2", "", "a a b b c"),
        ("SLURM_TRES_PER_TASK=cpu=4", "", " ".join(["a,b,c,d"] * 5)),
        ("SLURM_TRES_BIND=gres/gpu:verbose,single:2+gres/nic:none", "", "a a b b c"),
        ("SLURM_GPU_BIND=map_gpu:3*2,0x1", "", "d d b d d"),
        ("SLURM_GPU_BIND=mask_gpu:0xc,3,f", "", "c,d a,b a,b,c,d c,d a,b"),
        ("SLURM_GPUS_PER_TASK=1", "-x CUDA_VISIBLE_DEVICES=e", "e e e e e"),
    ],
)
def test_each_releases_way_to_bind_gpus(variables, options, expected):
    job = {"SLURM_JOB_ID": "1", "CUDA_VISIBLE_DEVICES": "a,b,c,d"} | dict([variables.split("=", 1)])
    command = [MPIEXEC, "-n", 5, *options.split(), *show("CUDA_VISIBLE_DEVICES")]
    assert values(harness.run(command, env=job)) == expected


def test_amds_other_variables_count_within_its_own():
    rigs.need_namespaces()
    names = ("ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
    job = {"SLURM_JOB_ID": "1", "SLURM_GPUS_PER_TASK": "1"} | dict.fromkeys(names, "0,1")
    with_driver = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs rig /dev && touch /dev/kfd && exec "$@"', "-"]
    assert values(harness.run([*with_driver, MPIEXEC, "-n", 2, *show(*names)], env=job)) == "0/0 1/0"


def test_ranks_are_not_confined_to_the_task_that_runs_mpiexec(slurm):
    """The rig's Slurm binds nothing, so taskset stands in for it."""
    allowed = int(slurm.shell("nproc"))
    harness.need(allowed > 1, "two CPUs")
    job = shlex.join([MPIEXEC, "--bind-to", "none", "-l", "sh", "-c", "echo $(hostname)/$(nproc)"])
    script = f"[ $SLURM_PROCID != 0 ] || taskset -c 0 {job}"
    found = values(
        slurm.run(salloc("-N3 -n12", "srun", "--wait=0", "-N1", "-n2", "-w", "node2", "sh", "-c", script))
    )
    assert found.split() == [f"node2/{allowed}"] * 2


@pytest.mark.parametrize(
    ("step", "ranks", "expected"),
    [
        ("-c2 -w node2", 2, ["node2: 2"]),
        ("-c1 -w node2", 6, ["node1: 4", "node2: 2"]),
        long("-c1 -w node1 --pty", 6, ["node1: 4", "node2: 2"]),
        long("-c1 -w node2 --pty", 1, ["node1: 1"]),
    ],
)
def test_a_steps_only_task_keeps_a_job_that_fits_it(slurm, step, ranks, expected):
    command = (
        f"salloc -Q {TWO_HOSTS} --ntasks-per-node 4 srun -N1 -n1 {step} {MPIEXEC} --dry-run -n {ranks} true"
    )
    with slurm.start(["script", "-qec", command, "/dev/null"]) as job:
        output = job.stdout.read()
    assert re.findall(r"(node\d: \d+) rank", output) == expected, output


@pytest.mark.long
def test_nolocal_avoids_mpiexecs_host_within_a_step(slurm):
    script = f"[ $SLURM_PROCID != 0 ] || {MPIEXEC} --nolocal -n 2 hostname"
    step = ["srun", "--wait=0", "sh", "-c", script]
    assert lines(slurm.run(salloc(f"{TWO_HOSTS} --ntasks-per-node 2", *step))) == ["node2"] * 2


@pytest.mark.parametrize("plugin", ["none", long("pmi2"), long("pmix")])
def test_a_program_run_by_hand_in_a_steps_shell_is_alone(slurm, plugin):
    typed = f"{RANK}; {MPIEXEC} {RANK}; exit\n"
    output = in_terminal(slurm, f"--mpi={plugin} --wait=0 bash --norc", typed)
    assert re.findall(r"\d/(\d) host=node1", output) == ["1"] + ["4"] * 4


@pytest.mark.long
def test_a_task_with_a_terminal_is_still_a_task(slurm):
    nested = f"srun --overlap --mpi=none --kill-on-bad-exit=0 -n2 sh -c '{RANK}; true'; exit\n"
    assert in_terminal(slurm, "--mpi=none --wait=0 bash --norc", nested).count("use srun --mpi=pmi2") == 2
    assert "use srun --mpi=pmi2" in in_terminal(slurm, f"--mpi=none --kill-on-bad-exit=0 {RANK}")
    assert "0/4 host=node1" in in_terminal(slurm, f"--mpi=pmi2 sh -c '{RANK}; true'")


@pytest.mark.long
def test_a_spawn_starts_a_step_for_the_hosts_that_it_adds(slurm):
    command = salloc("-N3 --ntasks-per-node 2", MPIEXEC, "-n", 1, harness.program("launcher/spawner"))
    assert values(slurm.run(command)) == "node1 node2 node2 node3"


def start_waiting(slurm, *options, allocation="-N3"):
    slurm.shell("rm -f /run/rig/go")
    job = slurm.start(salloc(allocation, MPIEXEC, *options, *WAITING), env={"DUNLIN_LINK_TIMEOUT": "3"})
    read_until(job.stdout, b"ready\n", 3)
    return job


def kill_agent(slurm, host):
    find = f"grep -lz SLURMD_NODENAME={host} " + " ".join(
        f"/proc/{pid}/environ" for pid in slurm.processes("dunlin-agent")
    )
    slurm.shell(f"kill -{signal.SIGKILL:d} {slurm.shell(find).split('/')[2]}")


def test_a_killed_agent_is_the_host_that_is_lost(slurm):
    job = start_waiting(slurm)
    kill_agent(slurm, "node2")
    errors = job.communicate()[1]
    assert re.fullmatch(r"mpiexec: rank 1 on node2 is lost: .*node2: task 1: Killed\n", errors), errors
    wait_until(lambda: not slurm.processes("dunlin-agent") and not slurm.processes("srun"))


@pytest.mark.long
def test_an_agent_that_cannot_start_is_the_host_that_is_lost(slurm):
    slurm.shell(f"mount --bind /bin/false {MPIEXEC}", "node3")
    try:
        result = slurm.run(salloc("-N3", MPIEXEC, "sleep", 1000))
    finally:
        slurm.shell(f"umount {MPIEXEC}", "node3")
    assert re.fullmatch(r"rank 2 on node3 is lost: .*Exited with exit code 1", complaint(result, 1))


@pytest.mark.long
def test_a_host_outside_the_allocation_is_the_one_that_is_lost(slurm):
    result = slurm.run(salloc(TWO_HOSTS, MPIEXEC, "-host", "node1,node3", "sleep", 1000))
    assert complaint(result, 1).startswith("rank 1 on node3 is lost: srun exited")


@pytest.mark.long
@pytest.mark.parametrize("loss", ["agent", "network", "node"])
def test_the_step_outlasts_a_host_in_a_job_that_tolerates_faults(slurm, loss):
    program = ["sh", "-c", f'exec {RANK} system "$0"', WAITING[2]]
    slurm.shell("rm -f /run/rig/go")
    command = salloc("-N3 --no-kill", MPIEXEC, "--with-ft", "ulfm", *program)
    job = slurm.start(command, env={"DUNLIN_LINK_TIMEOUT": "3"})
    read_until(job.stdout, b"ready\n", 3)
    try:
        if loss == "agent":
            kill_agent(slurm, "node2")
        elif loss == "network":
            slurm.cut("node2")
        else:
            slurm.shell("scontrol update nodename=node2 state=down reason=test")
        read_until(job.stderr, b"rank 1 on node2 is lost")
        slurm.write("/run/rig/go", "")
        assert sorted(job.communicate()[0].split()) == ["node1", "node3"]
    finally:
        slurm.mend("node2")
        slurm.shell("scontrol update nodename=node2 state=resume || true")


@pytest.mark.long
def test_agents_reach_a_login_host_as_srun_is_reached(slurm):
    harness.need_program("nft")
    slurm.add_network("ib0", "10.88.0.{}/24")
    slurm.shell(f"ip address flush ib0; {FIREWALL}")
    try:
        result = slurm.run(salloc(TWO_HOSTS, MPIEXEC, RANK), env={"DUNLIN_INTERFACES": "10.88.0.0/24"})
    finally:
        slurm.shell("nft flush ruleset")
    assert [line[:3] for line in lines(result)] == ["0/2", "1/2"]


@pytest.mark.long
def test_input_passes_when_agents_encrypt(slurm):
    result = slurm.run(salloc(TWO_HOSTS, MPIEXEC, "cat"), env={"DUNLIN_ENCRYPT": "on"}, stdin="input\n")
    assert lines(result) == ["input"]


@pytest.mark.parametrize(
    ("nodes", "count"), [("a[8-11,13,15-16],b,c[01-02,04],r1n5,r2n5,7", 14), long("n[0001-2000]", 2000)]
)
def test_one_srun_starts_all_hosts(slurm, nodes, count):
    harness.need(resource.getrlimit(resource.RLIMIT_NOFILE)[1] > 4 * count, "more descriptors")
    slurm.shell("mkdir -p /run/rig/local; : > /run/rig/calls")
    slurm.write("/run/rig/local/srun", LOCAL_SRUN.replace("read -r", "echo $list >> /run/rig/calls; read -r"))
    job = {"SLURM_JOB_ID": "1", "SLURM_JOB_NODELIST": nodes, "PATH": "/run/rig/local:/usr/bin:/bin"}
    found = lines(slurm.run([MPIEXEC, "printenv", "SLURMD_NODENAME"], env=job))
    assert len(found) == count and found == sorted(slurm.shell(f"scontrol show hostnames {nodes}").split())
    [call] = slurm.read("/run/rig/calls").splitlines()
    assert len(call) < 100
