"""Pods as hosts of the rig: with an mpiexec in each, and under the MPI operator's variables and files."""

import os
import re
import signal
import socket

import harness
import pytest
import rigs
from launching import RANK, complaint, read_until, wait_until

MANIFEST = (harness.ROOT / "examples/indexed-job.yaml").read_text()
SECRET = "/run/rig/secret"
MEETING = ["--rendezvous", "node1", "--nnodes", 3, "--secret-file", SECRET]
WAITING = ["sh", "-c", "echo ready; exec tail -f /dev/null"]
IMPATIENT = {"DUNLIN_LINK_TIMEOUT": "3"}

# mpiexec is process 1 of its container.
CONTAINER = ["unshare", "-p", "-f", "--mount-proc", "--kill-child"]

# The operator's variables for each MPI, and a line of its host file.
ATTEMPTS = "-o ConnectionAttempts=10"
HOST_FILE = "/run/rig/hostfile"
OPERATOR = {
    "OpenMPI": (
        {
            "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
            "OMPI_MCA_orte_default_hostfile": HOST_FILE,
            "OMPI_MCA_plm_rsh_args": ATTEMPTS,
            "OMPI_MCA_orte_set_default_slots": "2",
        },
        "{}.pi.default.svc slots=2\n",
    ),
    "Intel": (
        {
            "I_MPI_HYDRA_HOST_FILE": HOST_FILE,
            "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS": ATTEMPTS,
            "I_MPI_PERHOST": "2",
        },
        "{}.pi.default.svc:2\n",
    ),
    "MPICH": ({"HYDRA_HOST_FILE": HOST_FILE, "HYDRA_LAUNCH_EXTRA_ARGS": ATTEMPTS}, "{}.pi.default.svc:2\n"),
}
LAUNCHER = {"K_MPI_JOB_ROLE": "launcher", "NVIDIA_VISIBLE_DEVICES": "", "NVIDIA_DRIVER_CAPABILITIES": ""}


@pytest.fixture(scope="module")
def pods():
    with rigs.Cluster() as cluster:
        cluster.write(SECRET, os.urandom(16).hex())
        yield cluster


def start(pods, host, index, *words, env=None, meeting=MEETING):
    variables = {} if index is None else {"JOB_COMPLETION_INDEX": str(index)}
    return pods.start([*CONTAINER, harness.MPIEXEC, *meeting, *words], host, variables | (env or {}))


def start_all(pods, *words, **options):
    return [start(pods, host, index, *words, **options) for index, host in enumerate(pods.hosts)]


def finish(jobs):
    """The status, output and errors of each."""
    streams = [job.communicate(timeout=60) for job in jobs]
    return [(job.returncode, *both) for job, both in zip(jobs, streams)]


def signal_pod(job, number):
    unshare = rigs.child_of(job)
    os.kill(int(harness.output_of(["pgrep", "-P", unshare])), number)


def publish(pods, name, host):
    pods.shell(f"echo 10.77.0.{pods.hosts.index(host) + 1} {name} >> /run/rig/hosts")


def field(name):
    [value] = re.findall(rf"^ +{name}: (\S+)", MANIFEST, re.MULTILINE)
    return value


def test_the_example_manifest(pods):
    """The pods start last to first, and the first one's name resolves only after that."""
    command = re.findall(r"- (\S+)", re.search(r"command:\n((?: +- .*\n)+)", MANIFEST)[1])
    name = re.search(r"kind: Job\nmetadata:\n  name: (\S+)", MANIFEST)[1]
    assert (field("completionMode"), field("clusterIP"), field("job-name")) == ("Indexed", "None", name)
    assert int(field("completions")) == int(field("parallelism")) == len(pods.hosts)
    key = re.search(rf"create secret generic {field('secretName')} --from-literal=(\w+)=", MANIFEST)[1]
    pods.shell(f"mkdir -p {field('mountPath')} && cp {SECRET} {field('mountPath')}/{key}")
    pods.shell(f"ln -s {harness.MPIEXEC} /run/rig/bin/mpiexec && ln -s {RANK} /run/rig/bin/program")
    jobs = []
    for index, host in reversed(list(enumerate(pods.hosts))):
        pod = [*CONTAINER, "-u", "sh", "-c", f'hostname {name}-{index} && exec "$@"', "-"]
        jobs.insert(0, pods.start([*pod, *command], host, {"JOB_COMPLETION_INDEX": str(index)}))
    pods.await_condition("ss -Hltn | grep -q .", "node1")
    publish(pods, f"{name}-0.{field('subdomain')}", "node1")
    first, *others = finish(jobs)
    assert (first[0], first[2], others) == (0, "", [(0, "", "")] * 2)
    expected = [f"{rank}/6 host={name}-{rank // 2} local=2 app=0 universe=6" for rank in range(6)]
    assert sorted(first[1].splitlines()) == expected


def test_every_pod_exits_with_the_jobs_status(pods):
    first, *others = finish(start_all(pods, RANK, "exit", 7))
    assert first[0] == 7 and first[2].endswith("mpiexec: rank 2 on node3 exited with status 7\n")
    assert others == [(7, "", "mpiexec: the job failed with status 7; the output of node1 says why\n")] * 2


def test_ranks_have_their_own_pods_environment_and_a_pod_may_have_none(pods):
    results = finish(start_all(pods, "-n", 2, "-x", "A=a", "-l", "sh", "-c", "echo $A$JOB_COMPLETION_INDEX"))
    assert [status for status, _, _ in results] == [0, 0, 0]
    assert sorted(results[0][1].splitlines()) == ["[0] a0", "[1] a1"]


@pytest.mark.long
def test_one_pod_is_a_job_and_a_dry_run_ends_all(pods):
    assert finish([start(pods, "node1", 0, "--nnodes", 1, "hostname")]) == [(0, "node1\n", "")]
    results = finish(start_all(pods, "--dry-run", "false"))
    assert [status for status, _, _ in results] == [0, 0, 0] and "node3" in results[0][1]


@pytest.mark.long
def test_without_indexes_the_address_tells_the_first_and_names_may_repeat(pods):
    pods.write("/run/rig/saved", f"\ufeff{pods.read(SECRET)}\r\n")
    jobs = [start(pods, "node2", None, RANK), start(pods, "node1", None, RANK)]
    jobs.append(start(pods, "node1", None, "--secret-file", "/run/rig/saved", RANK))
    results = finish(jobs)
    assert [(status, errors) for status, _, errors in results] == [(0, "")] * 3
    assert results[0][1] == "" and "".join(output for _, output, _ in results).count("/3 host=") == 3


def test_a_wrong_secret_is_turned_away_and_the_job_waits_on(pods):
    pods.write("/run/rig/wrong", "0123456789abcdef")
    first = start(pods, "node1", 0, "true")
    [(status, _, errors)] = finish([start(pods, "node2", 1, "--secret-file", "/run/rig/wrong", "true")])
    assert status == 2 and "has another secret" in errors
    results = finish([first, start(pods, "node2", 1, "true"), start(pods, "node3", 2, "true")])
    assert results[0] == (0, "", "mpiexec: turned away an mpiexec from 10.77.0.2, which has another secret\n")


@pytest.mark.parametrize(
    ("index", "words", "env", "problem"),
    [
        (1, "true", {}, "node[23] and node[23] both have index 1"),
        (0, "true", {}, "node1 and node3 both have index 0"),
        (2, "--nnodes 4 true", {}, "node3 has --nnodes 4, but node1 has 3"),
        (2, "true 2", {}, "node1 and node3 name different programs or arguments.*"),
        (2, "true", {"DUNLIN_ENCRYPT": "off"}, "node1 and node3 differ in DUNLIN_ENCRYPT"),
    ],
)
def test_pods_that_disagree_all_fail(pods, index, words, env, problem):
    jobs = [start(pods, "node1", 0, "true")]
    if index == 1:
        jobs.append(start(pods, "node2", 1, "true"))
    jobs.append(start(pods, "node3", index, *words.split(), env=env))
    for status, _, errors in finish(jobs):
        assert status == 2 and re.fullmatch(f"mpiexec: {problem}\n", errors), errors


def test_a_missing_pod_is_named(pods):
    [(status, _, errors)] = finish([start(pods, "node1", 0, "--start-timeout", 0, "true")])
    assert status == 1 and errors.endswith("of 0 s, waiting for 2 of the 3 mpiexecs: index 1, 2\n")
    [(status, _, errors)] = finish(
        [start(pods, "node2", 1, "--start-timeout=0", "--rendezvous=none:7", "true")]
    )
    assert status == 1 and "waiting for the first mpiexec at none, port 7: " in errors


@pytest.mark.long
def test_those_that_came_hear_who_is_missing(pods):
    jobs = [
        start(pods, host, index, "--start-timeout", 5, "true", env=IMPATIENT)
        for host, index in (("node1", 0), ("node3", 2))
    ]
    first, other = finish(jobs)
    verdict = "mpiexec: gave up after the --start-timeout of 5 s, waiting for 1 of the 3 mpiexecs: index 1\n"
    assert first[2].startswith("mpiexec: waiting up to 5 s for ") and first[2].endswith(verdict)
    assert first[0] == other[0] == 1 and other[2].endswith(verdict)


@pytest.mark.parametrize(
    ("words", "env", "problem"),
    [
        ("--rendezvous a --nnodes 2", {}, "needs --rendezvous, --nnodes and --secret-file"),
        ("--rendezvous a:port", {}, '--rendezvous needs HOST or HOST:PORT, not "a:port"'),
        ("--secret-file /dev/null", {}, "the secret in /dev/null has fewer than 16 bytes"),
        ("--secret-file /absent", {}, "cannot read /absent: No such file"),
        (f"--rendezvous a --nnodes 2 --secret-file {__file__} --node-rank 2", {}, "must be below --nnodes"),
        (f"--rendezvous a --nnodes 2 --secret-file {__file__}", {"JOB_COMPLETION_INDEX": "x"}, 'not "x"'),
    ],
)
def test_mistakes(words, env, problem):
    assert problem in complaint(harness.run([harness.MPIEXEC, *words.split(), "true"], env=env), 2)


@pytest.mark.long
def test_ports_and_encryption_follow_the_settings_and_a_late_pod_is_refused(pods):
    env = {"DUNLIN_PORTS": "20000-20010", "DUNLIN_ENCRYPT": "on"}
    with pods.socket("node1", kind=socket.SOCK_RAW, protocol=socket.IPPROTO_TCP) as tap:
        jobs = start_all(pods, *WAITING, env=env)
        read_until(jobs[0].stdout, b"ready\n", 3)
        tap.setblocking(False)
        packets = b""
        with pytest.raises(BlockingIOError):
            while True:
                packets += tap.recv(65536)
    assert packets and b"ready" not in packets and b"node2" not in packets
    ports = re.findall(r"10\.77\.0\.1\]?:(\d+)", pods.shell("ss -Htn state established", "node1"))
    assert "20000" in ports and all(20000 <= int(port) <= 20010 for port in ports)
    [late] = finish([start(pods, "node3", 1, *WAITING, env=env)])
    assert late == (2, "", "mpiexec: node2 and node3 both have index 1\n")
    signal_pod(jobs[2], signal.SIGTERM)
    assert [status for status, _, _ in finish(jobs)] == [128 + signal.SIGTERM] * 3


@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.long
def test_a_killed_pod_ends_the_others(pods, victim):
    jobs = start_all(pods, *WAITING)
    read_until(jobs[0].stdout, b"ready\n", 3)
    signal_pod(jobs[victim], signal.SIGKILL)
    results = finish(jobs)
    assert results[2][0] == 1
    if victim:
        assert results[0][0] == 1 and results[0][2].startswith(
            "mpiexec: rank 1 on node2 is lost: its mpiexec"
        )
    else:
        assert results[2][2].startswith("mpiexec: lost the first mpiexec at node1")
    wait_until(lambda: not pods.processes("tail"))


@pytest.mark.long
def test_a_pod_that_falls_silent_ends_the_job_and_itself(pods):
    jobs = start_all(pods, *WAITING, env=IMPATIENT)
    read_until(jobs[0].stdout, b"ready\n", 3)
    pods.cut("node2")
    try:
        results = finish(jobs)
    finally:
        pods.mend("node2")
    assert [status for status, _, _ in results] == [1, 1, 1]
    assert re.match("mpiexec: rank 1 on node2 is lost: .*did not answer", results[0][2])


@pytest.mark.long
def test_a_job_that_tolerates_faults_outlives_an_evicted_pod(pods):
    work = "echo ready; until [ -e /run/rig/go ]; do sleep 0.05; done; hostname"
    jobs = start_all(pods, "--with-ft", "ulfm", RANK, "system", work)
    read_until(jobs[0].stdout, b"ready\n", 3)
    signal_pod(jobs[1], signal.SIGTERM)
    assert finish(jobs[1:2])[0][0] == 128 + signal.SIGTERM
    pods.write("/run/rig/go", "")
    first, last = finish(jobs[::2])
    assert sorted(first[1].split()) == ["node1", "node3"] and first[0] == last[0]
    assert "rank 1 on node2 is lost: its mpiexec got signal 15" in first[2]


@pytest.fixture(scope="module")
def workers():
    """The operator's images run sshd, and take any host's key."""
    with rigs.Cluster() as cluster:
        cluster.start_ssh()
        cluster.write("/run/rig/ssh_config", rigs.SSH_CLIENT + "StrictHostKeyChecking no\n")
        yield cluster


@pytest.mark.parametrize(
    "flavor", [*(pytest.param(name, marks=pytest.mark.long) for name in ("Intel", "MPICH")), "OpenMPI"]
)
def test_under_the_operator_a_workers_name_may_resolve_late(workers, flavor):
    """The launcher is a worker too, and has no sshd."""
    variables, line = OPERATOR[flavor]
    workers.write(HOST_FILE, "".join(line.format(name) for name in (rigs.LOGIN, "node1", "node2")))
    workers.write("/run/rig/hosts", "127.0.0.1 localhost\n10.77.0.1 node1.pi.default.svc\n")
    job = workers.start([harness.MPIEXEC, "-n", 6, RANK], env=variables | LAUNCHER)
    note = read_until(job.stderr, b"\n").decode()
    assert note.startswith("mpiexec: waiting up to 600 s for node2.pi.default.svc to come up: ssh"), note
    publish(workers, "node2.pi.default.svc", "node2")
    output, _ = job.communicate(timeout=60)
    hosts = [host for host in (rigs.LOGIN, "node1", "node2") for _ in range(2)]
    expected = [f"{rank}/6 host={host} local=2 app=0 universe=6" for rank, host in enumerate(hosts)]
    assert (job.returncode, sorted(output.splitlines())) == (0, expected)


@pytest.mark.long
def test_only_a_pod_waits_for_a_name_and_not_for_ever(workers):
    typo = [harness.MPIEXEC, "-host", "typo", "true"]
    assert "ssh exited with status 255: ssh: Could not resolve" in complaint(workers.run(typo), 1)
    result = workers.run([*typo[:1], "--start-timeout", 1, *typo[1:]])
    assert result.returncode == 1
    assert (
        "rank 0 on typo is lost: it did not come up within the --start-timeout of 1 s: ssh" in result.stderr
    )


@pytest.mark.long
def test_a_worker_that_drops_packets_is_waited_for(workers):
    wall = "add table inet wall; add chain inet wall in { type filter hook input priority 0; policy drop; }"
    workers.shell(f"{harness.need_program('nft')} '{wall}'", "node1")
    try:
        job = workers.start([harness.MPIEXEC, "-host", "10.77.0.1", "hostname"], env=LAUNCHER | IMPATIENT)
        note = read_until(job.stderr, b"does not answer").decode()
    finally:
        workers.shell("nft delete table inet wall", "node1")
    output, _ = job.communicate(timeout=60)
    assert (job.returncode, output) == (0, "node1\n")
    assert "waiting up to 600 s for 10.77.0.1" in note


@pytest.mark.long
def test_a_refused_login_is_not_waited_for(workers):
    result = workers.run(
        [
            harness.MPIEXEC,
            "-host",
            "10.77.0.1",
            "--ssh",
            "ssh -o BatchMode=yes -o PubkeyAuthentication=no",
            "true",
        ],
        env=LAUNCHER,
    )
    assert "Permission denied" in complaint(result, 1)


@pytest.mark.long
def test_a_signal_ends_the_wait(workers):
    job = workers.start([harness.MPIEXEC, "-host", "typo", "true"], env=LAUNCHER)
    read_until(job.stderr, b"waiting up to")
    os.kill(rigs.child_of(job), signal.SIGTERM)
    job.communicate(timeout=60)
    assert job.returncode == 128 + signal.SIGTERM
