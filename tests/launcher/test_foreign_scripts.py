"""The options and variables of other launchers that choose hosts, the remote shell and the environment."""

import itertools
import os
import re
import shlex
import signal

import harness
import machines
import pytest
import rigs
from launching import RANK, complaint, lines

WHERE = ["-l", "cat", "/proc/sys/kernel/hostname"]
SPAWN = harness.program("launcher/spawn_with_keys")

# Says where it ran and with which arguments, but for the agent's command.
LOGGING_SSH = """#!/bin/sh
echo "$(hostname) ${0##*/} $*" | sed 's/ exec .*//' >> /run/rig/log
PATH=/run/rig/bin:$PATH exec ssh "$@"
"""


@pytest.fixture(scope="module")
def cluster():
    with rigs.Cluster() as cluster:
        cluster.add_network("eth1", "10.1.0.{}/24")
        cluster.imitate_schedulers()
        cluster.shell("mkdir /run/rig/logging")
        for name in ("ssh", "rsh", "other"):
            cluster.write(f"/run/rig/logging/{name}", LOGGING_SSH)
        cluster.write("/run/rig/two", "node1 slots=2\nnode2:2\n")
        cluster.write("/run/rig/bare", "node1\nnode2\n")
        cluster.write("/run/rig/empty", "# none\n")
        yield cluster


def run(cluster, line, *words, env=None):
    """The line has variables, then options."""
    options = shlex.split(line)
    variables = {"PATH": f"/run/rig/logging:{cluster.environment['PATH']}"} | (env or {})
    while options and not options[0].startswith("-"):
        variables |= [options.pop(0).split("=", 1)]
    cluster.write("/run/rig/log", "")
    return cluster.run([harness.MPIEXEC, *options, *words], env=variables, cwd="/run/rig")


def places(result):
    """The last letter of each rank's host."""
    return "".join(line[-1] for line in sorted(lines(result), key=lambda line: int(line[1:].split("]")[0])))


def logins(cluster):
    return sorted(cluster.read("/run/rig/log").splitlines())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("OMPI_MCA_orte_default_hostfile=two", "1122"),
        ("PRTE_MCA_prte_default_hostfile=two", "1122"),
        ("OMPI_MCA_orte_default_hostfile=empty", "n"),
        ("OMPI_MCA_orte_default_hostfile=bare OMPI_MCA_orte_set_default_slots=3", "111222"),
        ("OMPI_MCA_orte_default_hostfile=none --mca orte_default_dash_host node3:2", "33"),
        ("OMPI_MCA_orte_default_hostfile=bare --default-hostfile two", "1122"),
        ("HYDRA_HOST_FILE=bare -n 4", "1212"),
        ("HYDRA_HOST_FILE=two -hosts node3", "3"),
        ("I_MPI_HYDRA_HOST_FILE=two", "1122"),
        ("-genv I_MPI_HYDRA_HOST_FILE two", "1122"),
        ("-machinefile bare -n 4", "1212"),
        ("--hostfile two -host node2,node1", "21"),
        ("-hosts-group node[2-3] -ppn 1", "23"),
        ("-launcher fork -hosts a,b", "nn"),
    ],
)
def test_hosts(cluster, line, expected):
    assert places(run(cluster, line, *WHERE)) == expected


def test_each_program_may_have_its_host_file(cluster):
    cluster.write("/run/rig/third", "node3 max_slots=2\n")
    assert places(run(cluster, "--hostfile two -n 1", *WHERE, ":", "--hostfile", "third", *WHERE)) == "133"


@pytest.mark.parametrize(
    ("line", "expected", "by_ssh"),
    [
        ("--hostfile bare", "112", 0),
        ("OMPI_MCA_orte_default_hostfile=two", "1123", 0),
        ("HYDRA_HOST_FILE=two", "1122", 0),
        ("-rmk user", "n", 0),
        ("--mca ras ^tm", "n", 0),
        ("--mca plm_rsh_agent other", "1123", 0),
        ("-bootstrap rsh -bootstrap-exec pbs_tmrsh", "1123", 0),
        ("I_MPI_HYDRA_BOOTSTRAP=pbs", "1123", 0),
        ("--mca plm ^slurm", "1123", 0),
        ("--mca plm ^tm", "1123", 3),
        ("--mca plm rsh", "1123", 3),
        ("HYDRA_LAUNCHER_EXTRA_ARGS=--external-launcher -launcher ssh", "1123", 3),
    ],
)
def test_in_an_allocation(cluster, line, expected, by_ssh):
    job = cluster.pbs_job("node1\nnode1\nnode2\nnode3\n")
    assert places(run(cluster, line, *WHERE, env=job)) == expected
    assert logins(cluster) == [f"login ssh node{n + 1}" for n in range(by_ssh)]


@pytest.mark.parametrize(
    ("line", "command"),
    [
        ("--mca plm_rsh_agent 'absent : other -q'", "other -q"),
        ("OMPI_MCA_plm_rsh_agent=rsh --prtemca plm_ssh_agent other", "other"),
        ("OMPI_MCA_plm_rsh_args='-o ConnectionAttempts=10'", "ssh -o ConnectionAttempts=10"),
        ("HYDRA_LAUNCHER_EXEC=other HYDRA_LAUNCHER_EXTRA_ARGS=-q", "other -q"),
        ("HYDRA_BOOTSTRAP=slurm I_MPI_HYDRA_BOOTSTRAP=rsh", "rsh"),
        ("HYDRA_LAUNCHER_EXTRA_ARGS=--external-launcher I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=-q", "ssh -q"),
        ("HYDRA_LAUNCHER_EXEC=other --ssh rsh", "rsh"),
        ("I_MPI_HYDRA_BOOTSTRAP=rsh I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS='-p 22'", "rsh -p 22"),
        ("I_MPI_HYDRA_BOOTSTRAP=rsh -bootstrap ssh -bootstrap-exec-args -q -enable-x", "ssh -X -q"),
    ],
)
def test_remote_shell(cluster, line, command):
    assert places(run(cluster, line, "-host", "node1", *WHERE)) == "1"
    assert logins(cluster) == [f"login {command} node1"]


@pytest.mark.parametrize(
    ("line", "starter"),
    [
        ("I_MPI_HYDRA_BRANCH_COUNT=1", "node1"),
        ("I_MPI_HYDRA_BRANCH_COUNT=1 -branch-count 0", "login"),
        ("I_MPI_HYDRA_BRANCH_COUNT=1 --mca plm_rsh_no_tree_spawn 1", "login"),
    ],
)
def test_launch_tree(cluster, line, starter):
    assert places(run(cluster, line, "-f", "bare", *WHERE)) == "12"
    assert logins(cluster) == ["login ssh node1", f"{starter} ssh node2"]


def test_user_and_port(cluster):
    cluster.write("/run/rig/logins", "node1 user=ann port=2222 // Open MPI's comment\nnode2:1 username=bob\n")
    assert places(run(cluster, "-f logins", *WHERE)) == "12"
    assert logins(cluster) == ["login ssh -l ann -p 2222 node1", "login ssh -l bob node2"]


@pytest.mark.long
def test_user_and_port_reach_sshd():
    with rigs.Cluster(["node1"]) as cluster:
        cluster.start_ssh()
        cluster.shell("cd /run/rig; $(command -v sshd) -f sshd_config -p 2222; chmod 644 key.pub", "node1")
        cluster.await_condition("ss -Hltn sport = 2222 | grep -q .", "node1")
        cluster.write("/run/rig/logins", "node1 user=root port=2222\n")
        assert lines(run(cluster, "-f logins printenv SSH_CONNECTION"))[0].endswith(" 2222")
        cluster.write("/run/rig/logins", "node1 user=absent\n")
        assert "absent@node1" in complaint(run(cluster, "--ssh 'ssh -oBatchMode=yes' -f logins true"), 1)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("node1 user=-oProxyCommand", '"-oProxyCommand" is not a user\'s name'),
        ("node1 port=65536", '"65536" is not a port'),
        ("node1 slots=3 max_slots=2", "more slots than max_slots"),
        ("node1:2 ifhn=node1-ib", "name the network with -iface"),
        ("+n0", "list the hosts to use by their names"),
    ],
)
def test_bad_lines(cluster, line, problem):
    cluster.write("/run/rig/bad", line)
    assert problem in complaint(run(cluster, "HYDRA_HOST_FILE=bad", "true"), 2)


def test_prefix(cluster):
    """Dunlin is in that folder on the other host alone. Another MPI's folder is passed over."""
    cluster.shell(f"mkdir -p /dev/shm/dunlin/bin; cp {harness.MPIEXEC} /dev/shm/dunlin/bin", "node1")
    show = ["-host", "node1", "sh", "-c", "readlink /proc/$PPID/exe; echo ${LD_LIBRARY_PATH##*dunlin/}"]
    result = run(cluster, "LD_LIBRARY_PATH=/a --prefix /dev/shm/dunlin --abi none", *show)
    assert lines(result) == ["/dev/shm/dunlin/bin/mpiexec", "lib:/a"]
    cluster.shell("mkdir -p /run/rig/openmpi/bin; cp /bin/false /run/rig/openmpi/bin/mpiexec")
    result = run(cluster, "LD_LIBRARY_PATH=/a --prefix /run/rig/openmpi --abi none", *show)
    assert lines(result) == sorted(["/a", os.path.realpath(harness.MPIEXEC)])


@pytest.mark.parametrize(
    ("line", "first", "second"),
    [
        ("-genvlist A,DISPLAY", "a//d/home", "a//d/home"),
        ("-genvnone -genv B 2", "/2//home", "/2//home"),
        ("-genvexcl A,HOME", "/b//home", "/b//home"),
        ("-envnone", "///home", "a/b//own"),
        ("-genvnone -envall", "a/b//own", "///home"),
        ("HYDRA_ENV=none -envlist B", "/b//home", "///home"),
    ],
)
def test_variables_that_other_hosts_get(cluster, line, first, second):
    show = ["sh", "-c", "echo $PMI_RANK $A/$B/$DISPLAY/$HOME"]
    shell = ["--ssh", "env HOME=home ssh", "-host", "node1:2", "-n", 1]
    variables = {"A": "a", "B": "b", "DISPLAY": "d", "HOME": "own"}
    assert lines(run(cluster, line, *shell, *show, ":", *show, env=variables)) == [
        f"0 {first}",
        f"1 {second}",
    ]


@pytest.mark.parametrize(
    ("line", "subnet"),
    [
        ("-iface eth1", "10.1.0"),
        ("--mca btl_tcp_if_exclude lo,10.77.0.0/16", "10.1.0"),
        ("-iface eth0", "10.77.0"),
    ],
)
def test_interfaces(cluster, line, subnet):
    """The agents' own connections, to the fourth host, do not count."""
    command = [
        harness.MPIEXEC,
        *line.split(),
        "-hosts",
        "node1,node2",
        harness.program("network/scenario"),
        "idle",
    ]
    with cluster.start(command) as job:
        assert job.stdout.readline() == "ready\n"
        sockets = cluster.shell("ss -Htn state established", "node1")
        os.kill(rigs.child_of(job), signal.SIGTERM)
    assert set(re.findall(r"(10\.\d+\.0)\.2\b", sockets)) == {subnet}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (["env", "A=1 = 2\nB"], ["0 login 1 = 2/b", "1 login 1 = 2/b"]),
        (["hostfile", "one"], ["0 node2 /b", "1 node3 /b"]),
        (["add-hostfile", "one", "host", "node3"], ["0 node3 /b", "1 node3 /b"]),
        (["hosts", "node1,node2"], ["0 node1 /b", "1 node2 /b"]),
    ],
)
def test_spawn_keys(cluster, keys, expected):
    cluster.write("/run/rig/one", "node2:1\nnode3 slots=1\n")
    assert lines(run(cluster, "B=b", SPAWN, 2, *keys)) == expected


@pytest.fixture(scope="module")
def unlike_hosts():
    """node1 has 16 cores on two sockets, and odd has 6 on three."""
    with machines.Machines() as cluster:
        cluster.write("/run/rig/bare", "odd\nnode1\n")
        cluster.write("/run/rig/mixed", "node1\nodd\nnode2 max_slots=3\nnode1\n")
        yield cluster


def hosts_of(cluster, line, launcher=(harness.MPIEXEC,)):
    places = cluster.places(f"{line} --bind-to none", launcher=launcher)
    return " ".join(f"{host}:{len(list(run))}" for host, run in itertools.groupby(host for host, _ in places))


HOST_FILE_LINES = {
    "--hostfile bare": "odd:6 node1:16",
    "--machinefile bare -n 8": "odd:6 node1:2",
    "--hostfile mixed": "node1:2 odd:6 node2:3",
    "--hostfile bare --host node1": "node1:1",
    "--default-hostfile bare": "odd:6 node1:16",
    "--mca orte_set_default_slots sockets --hostfile bare": "odd:3 node1:2",
}


@pytest.mark.parametrize("line", HOST_FILE_LINES)
def test_a_bare_host_has_a_slot_for_each_core(unlike_hosts, line):
    assert hosts_of(unlike_hosts, line) == HOST_FILE_LINES[line]


@pytest.mark.long
@pytest.mark.parametrize("line", HOST_FILE_LINES)
def test_open_mpi_reads_host_files_so(unlike_hosts, line):
    launcher = [harness.need_program("mpirun.openmpi"), "--allow-run-as-root"]
    assert hosts_of(unlike_hosts, line, launcher) == HOST_FILE_LINES[line]


def test_the_universe_has_the_cores_of_all_bare_hosts(unlike_hosts):
    result = unlike_hosts.launch(f"--hostfile /run/rig/bare -n 1 {RANK}")
    assert lines(result)[0].endswith("universe=22")


def test_a_spawn_waits_for_the_cores_of_bare_hosts(unlike_hosts):
    result = unlike_hosts.launch(f"-n 1 {SPAWN} 7 hostfile /run/rig/bare")
    assert [line.split()[1] for line in lines(result)] == 6 * ["odd"] + ["node1"]
    unlike_hosts.write("/run/rig/lost", "odd\nnowhere\n")
    result = unlike_hosts.launch(f"-n 1 {SPAWN} 7 hostfile /run/rig/lost")
    assert "nowhere is lost: ssh exited with status 255" in lines(result)[0]


def test_a_spawn_fails_for_a_bad_key(cluster):
    assert "cannot read /run/rig/absent" in lines(run(cluster, "", SPAWN, 1, "hostfile", "absent"))[0]
    assert "names no variable" in lines(run(cluster, "", SPAWN, 1, "env", "=1"))[0]


def test_a_program_that_spawns_without_mpiexec_heeds_the_variables(cluster):
    cluster.write("/run/rig/log", "")
    variables = {"HYDRA_HOST_FILE": "/run/rig/two", "OMPI_MCA_plm_rsh_agent": "/run/rig/logging/other"}
    assert lines(cluster.run([SPAWN, 2], env=variables)) == ["0 node1 /", "1 node2 /"]
    assert logins(cluster) == ["login other node1", "login other node2"]


@pytest.mark.long
def test_the_manuals_scripts_run(tmp_path):
    """Slurm is real, PBS's command is a stand-in, and no host here has the GPUs of the last example."""
    modules = "/usr/share/modules/init/bash"
    harness.need(os.path.exists(modules), "environment-modules")
    manual = (harness.ROOT / "docs/migrating.md").read_text()
    for name, script in re.findall(r"### (\w+)\n\n```sh\n(.*?)```", manual, re.DOTALL):
        (tmp_path / name).write_text(script)
    (tmp_path / "program").write_text("#!/bin/sh\necho $(hostname) $PMI_SIZE $OMP_NUM_THREADS\n")
    (tmp_path / "program").chmod(0o755)
    site = {"BASH_ENV": modules, "MODULEPATH": f"{harness.BUILD}/share/modulefiles"}
    with rigs.Cluster(["node1", "node2"]) as cluster:
        cluster.start_slurm()
        for name, ranks, rest in (("Slurm", 4, "8"), ("OpenMP", 2, "4 2")):
            lines(cluster.run(["sbatch", "--wait", "-Q", "-o", "out", name], env=site, cwd=tmp_path))
            output = sorted((tmp_path / "out").read_text().splitlines())
            assert output == ranks * [f"node1 {rest}"] + ranks * [f"node2 {rest}"]
        cluster.imitate_schedulers()
        job = cluster.pbs_job(4 * "node1\n" + 4 * "node2\n") | {"PBS_O_WORKDIR": str(tmp_path)}
        result = cluster.run(["bash", tmp_path / "PBS"], "node1", env=site | job)
        assert lines(result) == 4 * ["node1 8"] + 4 * ["node2 8"]


@pytest.mark.long
@pytest.mark.parametrize("variable", ["PRTE_MCA_plm_slurm_args", "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"])
def test_arguments_for_srun(variable):
    """Slurm 23.11 and later set the other two themselves."""
    variables = dict.fromkeys(("OMPI_MCA_plm_slurm_args", "HYDRA_LAUNCHER_EXTRA_ARGS"), "--external-launcher")
    show = ["sh", "-c", "scontrol -o show step $SLURM_JOB_ID | grep -o Network=mine"]
    with rigs.Cluster(["node1", "node2"]) as cluster:
        cluster.start_slurm()
        variables[variable] = "--network=mine"
        result = cluster.run(["salloc", "-Q", "-N2", harness.MPIEXEC, *show], env=variables)
        assert lines(result) == 2 * ["Network=mine"]
