"""Allocations of the real Grid Engine, and of PBS, LSF and Flux, whose commands are stand-ins."""

import random
import re
import signal

import harness
import pytest
import rigs
from launching import RANK, complaint, lines, read_until, wait_until

# Prints the host's number, and the first letter of the stand-in that started the agent: "-" for none.
WHERE = ["-l", "sh", "-c", 'printf "%s%.1s\\n" $(tail -c 2 /proc/sys/kernel/hostname) ${LAUNCHER:--}']
SLURM = {"SLURM_JOB_ID": "1", "SLURM_JOB_NODELIST": "node[2-3]"}
LSF = {"LSB_JOBID": "1"}
FLUX = {"FLUX_URI": "local:///run/rig/flux"}
FILE = "/run/rig/nodes"


@pytest.fixture(scope="module")
def cluster():
    with rigs.Cluster() as cluster:
        cluster.imitate_schedulers()
        yield cluster


@pytest.fixture(scope="module")
def grid_engine():
    with rigs.Cluster() as cluster:
        cluster.start_grid_engine()
        yield cluster


def mpiexec(cluster, env, *words, **options):
    return cluster.run([harness.MPIEXEC, *words], host="node1", env=env, **options)


def places(cluster, env, *options):
    return " ".join(line.split()[1] for line in lines(mpiexec(cluster, env, *options, *WHERE)))


@pytest.mark.parametrize(
    ("nodes", "options", "expected"),
    [
        ("node1\nnode1\nnode2\nnode3\nnode2\n", "", "1- 1- 2p 3p 2p"),
        ("node1\nnode1\nnode2\nnode2\n", "-n 3", "1- 1- 2p"),
        ("node1\nnode1\nnode2\nnode2\nnode1\n", "-ppn 1", "1- 2p"),
        ("node1.example.org\nnode2.example.org\nnode3.example.org\n", "--fanout 1", "1- 2p 3p"),
        ("node1.a\nnode2.a\n", "-host NODE2:2,node1", "2p 2p 1-"),
        ("node1\nnode2\n", "-host node2,node3", "2p 3-"),
        ("node1\nnode2\n", "--ssh ssh", "1- 2-"),
        # Either could be this host, so neither is taken for it.
        ("node1.a\nnode1.b\n", "", "1p 1p"),
    ],
)
def test_pbs(cluster, nodes, options, expected):
    assert places(cluster, cluster.pbs_job(nodes), *options.split()) == expected


def test_torque_is_reached_by_ssh_whoever_saved_its_node_file(cluster):
    job = cluster.pbs_job("\ufeffnode1 \r\n\r\n\tnode2\r\nnode2")
    cluster.shell("mkdir -p /run/rig/torque && cp /run/rig/bin/ssh /run/rig/torque")
    assert places(cluster, job | {"PATH": "/run/rig/torque:/usr/bin:/bin"}) == "1- 2- 2-"


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_grid_engines_file_has_a_line_for_each_queue(cluster, end):
    rows = ["node1 1 a.q@node1 UNDEFINED", "node2 2 a.q@node2 0,0:0,1", "node2 1 b.q@node2 <NULL>"]
    cluster.write(FILE, end.join(rows))
    assert places(cluster, {"PE_HOSTFILE": FILE}) == "1- 2- 2- 2-"
    cluster.write(FILE, end.join([*rows, "", "node3"]))
    assert "line 5: no number" in complaint(mpiexec(cluster, {"PE_HOSTFILE": FILE}, "true"), 2)


def test_a_node_file_may_have_more_lines_than_a_job_may_have_hosts(cluster):
    job = cluster.pbs_job("node1\n" * 100_000 + "node2\n" * 100_000)
    assert lines(mpiexec(cluster, job, "-n", 1, RANK)) == ["0/1 host=node1 local=1 app=0 universe=200000"]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"LSB_MCPU_HOSTS": "node1 1 node3 2 node2 1 ", "LSB_HOSTS": "node1"}, "1- 3b 3b 2b"),
        ({"LSB_DJOB_HOSTFILE": FILE}, "1- 2b 2b"),
        ({"LSB_HOSTS": "node1 node1 node3"}, "1- 1- 3b"),
        ({"LSB_MCPU_HOSTS": "node1 1 node2 2 node3 1", "CSM_ALLOCATION_ID": "5"}, "2- 2- 3-"),
    ],
)
def test_lsf(cluster, variables, expected):
    cluster.write(FILE, "node1\nnode2\nnode2\n")
    assert places(cluster, LSF | variables) == expected


def test_flux(cluster):
    cluster.write("/run/rig/R.instance", "rank[0,2]/core[0,4-5],gpu[0-3] rank1/core7\nnode[1-3]\n0-2\n")
    cluster.write("/run/rig/R.f1", "rank0/core0 rank2/core[0-1]\nnode[1,3]\n0,2\n")
    assert places(cluster, FLUX) == "1- 1- 1- 2f 3f 3f 3f"
    assert places(cluster, FLUX | {"FLUX_JOB_ID": "f1", "JOB_HOSTS": "node1 node3"}) == "1- 3f 3f"
    assert places(cluster, FLUX | {"OWNER": "500"}) == "1-"


def test_the_innermost_allocation_that_has_this_host_counts(cluster):
    cluster.write("/run/rig/R.instance", "rank[0,2]/core0\nnode[1,3]\n0,2\n")
    pbs = cluster.pbs_job("node1\nnode2\n")
    assert places(cluster, FLUX | pbs | SLURM | {"SLURM_JOB_NODELIST": "node[1-3]"}) == "1- 3f"
    assert places(cluster, SLURM | pbs) == "1- 2p"
    assert places(cluster, SLURM | {"PBS_NODEFILE": "/absent"}, "--ssh", "ssh") == "2- 3-"


@pytest.mark.parametrize(
    ("variables", "text", "problem"),
    [
        ({"PBS_NODEFILE": "/absent"}, "", "PBS: PBS_NODEFILE is /absent: No such file or directory"),
        ({"PBS_NODEFILE": FILE}, "\n", f"PBS: PBS_NODEFILE is {FILE}: it names no host"),
        ({"PBS_NODEFILE": FILE}, "node1\n$(id)\n", 'line 2: "$(id)" is not a host name'),
        ({"PE_HOSTFILE": "/run"}, "", "Grid Engine: PE_HOSTFILE is /run: Is a directory"),
        ({"PE_HOSTFILE": FILE}, "node1 2 q\nnode2\n", "line 2: no number of slots follows node2"),
        ({"PE_HOSTFILE": FILE}, "node1 q@node1\n", 'line 1: "q@node1" is not a number of slots'),
        (LSF, "", "LSF: LSB_JOBID is set, but none of"),
        (LSF | {"LSB_MCPU_HOSTS": " "}, "", "LSF: LSB_MCPU_HOSTS: it names no host"),
        (LSF | {"LSB_MCPU_HOSTS": "node1 2 node2"}, "", "LSB_MCPU_HOSTS: no number of slots follows node2"),
        (SLURM | {"SLURM_HET_SIZE": "2"}, "", "Slurm: SLURM_JOB_NODELIST_HET_GROUP_0 is not set"),
        (FLUX, "", "Flux: FLUX_URI is set, but the flux command does not tell the resources"),
        (FLUX, "rank0/core0\nnode[1-2]\n0\n", "did not give a rank for each host"),
    ],
)
def test_an_allocation_that_cannot_be_read(cluster, variables, text, problem):
    cluster.write(FILE, text)
    cluster.write("/run/rig/R.instance", text)
    assert problem in complaint(mpiexec(cluster, variables, "-n", 2, "true"), 2)
    assert places(cluster, variables, "-host", "localhost") == "1-"


@pytest.mark.parametrize(("host", "expected"), [("node1", "1223"), ("node2", "2222")])
def test_a_program_without_mpiexec_spawns_on_the_allocation_from_its_first_host(cluster, host, expected):
    job = cluster.pbs_job("node1\nnode1\nnode2\nnode2\nnode3\n")
    result = cluster.run([harness.program("launcher/spawner")], host=host, env=job)
    assert "".join(line[-1] for line in lines(result)) == expected


def test_ranks_get_the_environment_but_what_the_scheduler_sets_on_their_host(cluster):
    job = cluster.pbs_job("node1\nnode2\n") | {"A": "a 'b' $c", "TMPDIR": "/run", "CUDA_VISIBLE_DEVICES": "1"}
    show = 'echo "$A|$PBS_NODENUM|$TMPDIR|$CUDA_VISIBLE_DEVICES|$PBS_NODEFILE"'
    found = lines(mpiexec(cluster, job, "sh", "-c", show))
    assert found == [f"a 'b' $c|0|/run|1|{FILE}", "a 'b' $c|node2|/dev/shm|1|"]
    result = mpiexec(cluster, LSF | {"LSB_HOSTS": "node1 node2"}, "env")
    assert "LAUNCHER=blaunch" in lines(result) and "MPIEXEC_AGENT_SECRET" not in result.stdout


def test_input_output_and_status_through_a_call_back(cluster):
    data = random.Random(harness.SEED).randbytes(5_000_000)
    result = mpiexec(cluster, cluster.pbs_job("node2\n"), "sh", "-c", "cat; exit 3", stdin=data)
    assert (result.returncode, result.stdout == data) == (3, True)
    assert result.stderr == b"mpiexec: rank 0 on node2 exited with status 3\n"


def test_nothing_is_left_when_mpiexec_is_killed(cluster):
    words = [harness.MPIEXEC, "sh", "-c", "echo ready; exec tail -f /dev/null"]
    job = cluster.start(words, env=cluster.pbs_job("node2\nnode3\n"))
    read_until(job.stdout, b"ready\n", 2)
    cluster.shell(f"kill -{signal.SIGKILL:d} {cluster.processes('mpiexec')[0]}")
    job.communicate()
    wait_until(lambda: not any(cluster.processes(name) for name in ("tail", "dunlin-agent", "pbs_tmrsh")))


def test_an_agent_without_the_secret_is_turned_away(cluster):
    job = cluster.pbs_job("node2\n") | {"PBS_JOBCOOKIE": "another"}
    assert "rank 0 on node2 is lost: pbs_tmrsh exited" in complaint(mpiexec(cluster, job, "true"), 1)
    assert "the agent cannot connect to mpiexec" in cluster.read("/run/rig/job.out")


def test_silent_strangers_do_not_keep_an_agent_out(cluster):
    cluster.write(
        "/run/rig/bin/late", '#!/bin/sh\nuntil [ -e /run/rig/go ]; do sleep 0.02; done\nexec "$@"\n'
    )
    cluster.shell(
        "mkdir /run/rig/late && sed 's/^task/late task/' /run/rig/bin/blaunch > /run/rig/late/blaunch"
    )
    cluster.shell("chmod +x /run/rig/late/blaunch")
    env = LSF | {"LSB_HOSTS": "node2", "LSF_BINDIR": "/run/rig/late"}
    job = cluster.start([harness.MPIEXEC, *WHERE], host="node1", env=env)
    cluster.await_condition("ss -Hltn | grep -q .", "node1")
    strangers = []
    for port in re.findall(r":(\d+) ", cluster.shell("ss -Hltn", "node1")):
        for _ in range(40):
            strangers.append(cluster.socket("node1"))
            strangers[-1].connect(("127.0.0.1", int(port)))
        strangers[-1].sendall(bytes(24))
        assert strangers[-1].recv(16) == b""
    cluster.write("/run/rig/go", "")
    assert job.communicate() == ("[0] 2b\n", "")
    for stranger in strangers:
        stranger.close()


def test_agents_connect_only_through_the_interfaces_that_are_allowed():
    with rigs.Cluster() as cluster:
        cluster.imitate_schedulers()
        cluster.add_network("wg0", "10.88.0.{}/24")
        job = cluster.pbs_job("node2\n") | {"DUNLIN_INTERFACES": "wg0"}
        connections = lines(mpiexec(cluster, job, "ss", "-Htn"))
        assert connections and all("10.88.0.1:" in line for line in connections)
        problem = complaint(mpiexec(cluster, job | {"DUNLIN_INTERFACES": "ib0"}, "true"), 1)
        assert 'its agent cannot connect to mpiexec: DUNLIN_INTERFACES is "ib0"' in problem


def run_in_grid_engine(cluster, environment, script):
    """The sorted output of a job with two slots on each of the three hosts."""
    out = f"/run/rig/{environment}.out"
    cluster.write(f"/run/rig/{environment}", f"#!/bin/sh\n({script}) > {out}.new 2>&1\nmv {out}.new {out}\n")
    cluster.shell(f"qsub -b y -o /dev/null -j y -pe {environment} 6 /run/rig/{environment}")
    cluster.await_condition(f"[ -e {out} ]")
    return sorted(cluster.read(out).splitlines())


def test_grid_engine_starts_the_agents(grid_engine):
    script = f"""
        {harness.MPIEXEC} {RANK}
        {harness.MPIEXEC} -ppn 1 sh -c 'echo spool ${{SGE_JOB_SPOOL_DIR##*/}} $(hostname)'
        cat {harness.LIBRARY} {harness.MPIEXEC} > /run/rig/data
        last=$(tail -n 1 $PE_HOSTFILE | cut -d' ' -f1)
        {harness.MPIEXEC} -host $last cat < /run/rig/data | cmp - /run/rig/data
    """
    found = run_in_grid_engine(grid_engine, "tight", script)
    assert [re.sub(r"node\d", "N", line) for line in found[:6]] == [
        f"{rank}/6 host=N local=2 app=0 universe=6" for rank in range(6)
    ]
    # A task has a spool folder of its own, named for its host.
    assert len(found) == 9 and sum(bool(re.fullmatch(r"spool \d\.(\w+) \1", line)) for line in found) == 2


def test_ssh_starts_the_agents_where_grid_engine_would_refuse(grid_engine):
    found = run_in_grid_engine(grid_engine, "loose", f"PATH=/run/rig/bin:$PATH {harness.MPIEXEC} hostname")
    assert found == sorted(2 * grid_engine.hosts)
