"""Several hosts, over a stand-in for ssh, the real one, and Slurm."""

import random
import shutil
import signal

import harness
import pytest
import rigs
from launching import RANK, complaint, lines, read_until, wait_until

ALL = ["-hosts", "node1,node2,node3"]
WHERE = ["-l", "cat", "/proc/sys/kernel/hostname"]
WAITING = ["sh", "-c", "setsid sleep 1000 & echo ready; exec sleep 1000"]


@pytest.fixture(scope="module")
def real():
    with rigs.Cluster() as cluster:
        cluster.start_ssh()
        yield cluster


@pytest.fixture(scope="module")
def slurm():
    with rigs.Cluster() as cluster:
        cluster.start_slurm()
        yield cluster


def mpiexec(cluster, *words, **options):
    return cluster.run([harness.MPIEXEC, *words], **options)


def places(result):
    """The last letter of each rank's host."""
    return "".join(line[-1] for line in lines(result))


def start_waiting(cluster, *options, ranks=3, prefix=(), **arguments):
    job = cluster.start([*prefix, harness.MPIEXEC, *options, *WAITING], **arguments)
    read_until(job.stdout, b"ready\n", ranks)
    return job


def assert_nothing_is_left(cluster):
    """Each host of the rig has one sleep of its own."""
    names = ("sleep", "dunlin-agent", "ssh", "srun")
    wait_until(lambda: sum(len(cluster.processes(name)) for name in names) == len(cluster.hosts))


def kill(cluster, name, number=signal.SIGKILL, index=0):
    cluster.shell(f"kill -{number:d} {sorted(cluster.processes(name))[index]}")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-hosts node1,node2", "12"),
        ("--host node1:2,node2 -n 5", "11211"),
        ("-host node1,node1,node2,localhost,login", "112nn"),
        ("-H node3,node1,node3 -ppn 2", "3311"),
        ("-hosts node1,node2,node3 -N 2 -n 5", "11223"),
        ("-hosts node1:4,node2:4 --map-by node -n 4", "1212"),
        ("-hosts node1,node2 --map-by ppr:2:node", "1122"),
        ("-hosts node1,node2,nowhere -n 2", "12"),
    ],
)
def test_placement(cluster, options, expected):
    assert places(mpiexec(cluster, *options.split(), *WHERE)) == expected


def test_each_section_may_have_its_hosts(cluster):
    result = mpiexec(
        cluster, "-host", "node2,node3", "-n", 1, *WHERE, ":", "-host", "node1:2", *WHERE, ":", *WHERE
    )
    assert places(result) == "2113"


@pytest.mark.parametrize(("option", "expected"), [("-f", "122331"), ("--hostfile", "112233")])
def test_host_file(cluster, tmp_path, option, expected):
    text = "\ufeffnode1\r\n# a comment\r\n\r\n\tnode2:2  # two\nnode3\tslots=2 max_slots=8\nnode1 slots = 1"
    (tmp_path / "hosts").write_bytes(text.encode())
    assert places(mpiexec(cluster, option, tmp_path / "hosts", *WHERE)) == expected


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (b"node1\n\nnode2:many\n", 'line 3: "many" is not a number of slots'),
        (b"node1 node2\n", 'line 1: "node2" is not understood'),
        (b"node1\n-oProxyCommand\n", 'line 2: "-oProxyCommand" is not a host name'),
        (b"$(reboot)\n", 'line 1: "$(reboot)" is not a host name'),
        (b"# nothing\n", "it names no host"),
        ("node1\n".encode("utf-16"), "it is not plain text"),
    ],
)
def test_bad_host_file(cluster, tmp_path, text, problem):
    (tmp_path / "hosts").write_bytes(text)
    assert complaint(mpiexec(cluster, "-f", "hosts", "true", cwd=tmp_path), 2).startswith(f"hosts: {problem}")


def test_ranks_know_their_hosts(cluster):
    result = mpiexec(cluster, "-hosts", "node1,node2,node1:2", "-n", 3, RANK)
    assert lines(result) == [
        "0/3 host=node1 local=2 app=0 universe=4",
        "1/3 host=node2 local=1 app=0 universe=4",
        "2/3 host=node1 local=2 app=0 universe=4",
    ]
    result = mpiexec(cluster, "-hosts", "node1,node2,node1", "-l", "printenv", "MPI_LOCALRANKID")
    assert places(result) == "001"


def test_agents_start_as_a_tree_through_a_chatty_shell(cluster):
    script = '#!/bin/sh\necho $1-$(hostname)-$2 >> /run/rig/log\necho Welcome\nshift\nexec ssh "$@"\n'
    cluster.write("/run/rig/bin/other", script)
    assert places(mpiexec(cluster, *ALL, "--ssh", "other 'a b'", "--fanout", 2, *WHERE)) == "123"
    log = sorted(cluster.read("/run/rig/log").splitlines())
    assert log == ["a b-login-node1", "a b-login-node2", "a b-node1-node3"]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (
            "-hosts node1,nowhere",
            "rank 1 on nowhere is lost: ssh exited with status 255: ssh: no such host: nowhere",
        ),
        ("-hosts nowhere,node1 --fanout 1", "rank 0 on nowhere is lost: ssh exited with status 255"),
        (
            "-hosts node1 --ssh absent",
            "rank 0 on node1 is lost: cannot run absent: No such file or directory",
        ),
    ],
)
def test_a_host_that_cannot_be_reached(cluster, options, problem):
    assert complaint(mpiexec(cluster, *options.split(), "sleep", 1000), 1).startswith(problem)
    assert_nothing_is_left(cluster)


def test_an_agent_of_another_version_says_so(cluster):
    cluster.write("/run/rig/bin/newer", '#!/bin/sh\nexec ssh "$1" "$2"000\n')
    assert "install the same on all hosts" in complaint(mpiexec(cluster, "--ssh", "newer", *ALL, "true"), 1)


def test_a_failure_on_one_host_is_the_one_reported(cluster):
    result = mpiexec(cluster, *ALL, "-ppn", 2, RANK, "raise", signal.SIGKILL.value)
    assert result.returncode == 137
    assert result.stderr.endswith("mpiexec: rank 5 on node3 was killed by signal 9 (Killed)\n")


def test_words_arrive_as_typed_over_ssh(real, tmp_path):
    awkward = "a  b 'c' \"d\" $HOME `id` \\ ;*"
    folder = tmp_path / awkward
    folder.mkdir()
    shutil.copy(harness.MPIEXEC, folder)
    show = ["sh", "-c", 'printf "%s|" "$1" "$2" "$A" "$B" "$(pwd)"; echo', "-", awkward, ""]
    command = [folder / "mpiexec", *ALL, "--fanout", 1, "-genv", "A", awkward, *show]
    result = real.run(command, env={"B": awkward}, cwd=folder)
    assert lines(result) == [f"{awkward}||{awkward}|{awkward}|{folder}|"] * 3


def test_input_and_output_over_ssh(real):
    data = random.Random(harness.SEED).randbytes(5_000_000)
    result = mpiexec(real, "-hosts", "node1,node2", "cat", stdin=data)
    assert (result.returncode, result.stderr, result.stdout == data) == (0, b"", True)


def test_an_interrupt_from_the_keyboard_goes_through_ssh(real):
    job = start_waiting(real, *ALL, prefix=["setsid"])
    real.shell(f"kill -INT -{real.processes('mpiexec')[0]}")
    assert "was killed by signal 2" in job.communicate()[1]
    assert job.returncode == 130
    assert_nothing_is_left(real)


def test_nothing_is_left_when_mpiexec_is_killed(real):
    job = start_waiting(real, *ALL, "--fanout", 2)
    kill(real, "mpiexec")
    job.communicate()
    assert_nothing_is_left(real)


def test_an_ssh_that_dies_ends_the_job(real):
    job = start_waiting(real, *ALL)
    kill(real, "ssh", index=1)
    assert job.communicate()[1] == "mpiexec: rank 1 on node2 is lost: ssh was killed by signal 9 (Killed)\n"
    assert job.returncode == 1
    assert_nothing_is_left(real)


def test_a_host_that_falls_silent_ends_the_job_and_cleans_up_by_itself(real):
    job = start_waiting(real, "-hosts", "node3", ranks=1, env={"DUNLIN_LINK_TIMEOUT": "3"})
    real.cut("node3")
    try:
        assert "rank 0 on node3 is lost: it did not answer" in job.communicate()[1]
        assert_nothing_is_left(real)
    finally:
        real.mend("node3")


def test_hosts_come_from_slurm(slurm):
    allocation = ["salloc", "-Q", "-N", 3, "--ntasks-per-node", 2]
    found = lines(slurm.run([*allocation, harness.MPIEXEC, RANK]))
    assert found == [f"{n}/6 host=node{n // 2 + 1} local=2 app=0 universe=6" for n in range(6)]


def test_input_output_and_status_through_srun(slurm):
    data = random.Random(harness.SEED).randbytes(1_000_000)
    result = slurm.run(["salloc", "-Q", "-N", 1, harness.MPIEXEC, "sh", "-c", "cat; exit 3"], stdin=data)
    assert (result.returncode, result.stdout == data) == (3, True)
    assert result.stderr == b"mpiexec: rank 0 on node1 exited with status 3\n"


def test_nothing_is_left_in_an_allocation_when_mpiexec_is_killed(slurm):
    job = start_waiting(slurm, ranks=2, prefix=["salloc", "-Q", "-N", 2, "sh", "-c", '"$@"; read end', "-"])
    kill(slurm, "mpiexec")
    assert_nothing_is_left(slurm)
    job.communicate("\n")


@pytest.mark.parametrize(
    ("victim", "number", "cause"),
    [
        ("mpiexec", signal.SIGINT, "was killed by signal 2"),
        ("srun", signal.SIGKILL, "is lost: srun was killed"),
    ],
)
def test_signals_in_an_allocation(slurm, victim, number, cause):
    job = start_waiting(slurm, ranks=2, prefix=["salloc", "-Q", "-N", 2])
    kill(slurm, victim, number)
    assert cause in job.communicate()[1]
    assert_nothing_is_left(slurm)


@pytest.mark.parametrize(
    "arguments",
    [
        "-N1 -n1 -w node3 : -N2 --ntasks-per-node 2",
        "-N1 -n1 -w node3 : -N1 -n2 -w node1 : -N1 -n2 -w node2",
    ],
)
def test_a_heterogeneous_allocation(slurm, arguments):
    assert places(slurm.run(["salloc", "-Q", *arguments.split(), harness.MPIEXEC, *WHERE])) == "31122"


def test_a_heterogeneous_batch_job(slurm):
    script = f"#!/bin/sh\n{harness.MPIEXEC} {RANK} > /run/rig/new 2>&1\nmv /run/rig/new /run/rig/out\n"
    slurm.write("/run/rig/job", script)
    slurm.shell("sbatch -o /dev/null -N1 -n1 -w node2 : -N1 -n2 -w node1 /run/rig/job")
    slurm.await_condition("[ -e /run/rig/out ]")
    assert sorted(slurm.read("/run/rig/out").splitlines()) == [
        "0/3 host=node2 local=1 app=0 universe=3",
        "1/3 host=node1 local=2 app=0 universe=3",
        "2/3 host=node1 local=2 app=0 universe=3",
    ]


def test_slurm_refuses_a_host_outside_the_allocation(slurm):
    result = slurm.run(["salloc", "-Q", "-w", "node1", harness.MPIEXEC, "-host", "node2", "true"])
    assert complaint(result, 1).startswith("rank 0 on node2 is lost: srun exited")


def test_slurms_lists(cluster):
    cluster.write("/run/rig/bin/echoing", '#!/bin/sh\nexec ssh node1 "export NAME=$1; $2"\n')
    slurm = {
        "SLURM_JOB_ID": "1",
        "SLURM_JOB_NODELIST": "a[08-10,3],r[1-2]n[5],b",
        "SLURM_TASKS_PER_NODE": "1(x6),2",
    }
    found = lines(mpiexec(cluster, "--ssh", "echoing", "-l", "printenv", "NAME", env=slurm))
    assert [line.split()[1] for line in found] == ["a08", "a09", "a10", "a3", "r1n5", "r2n5", "b", "b"]


def test_lengths_of_frames_and_sums_of_slots_do_not_wrap():
    assert harness.output_of([harness.program("launcher/limits")]) == "1 0 0\n16777216\n16777216 1\n"
