"""Jobs that are started apart, alone, on other hosts or by other launchers, and jobs that die."""

import contextlib
import os
import signal
import socket
import subprocess
import uuid
from pathlib import Path

import harness
import launching
import pytest
import rigs

SCENARIO = harness.program("dynamic/scenario")
ALONE = 0  # in place of a number of ranks: with no launcher


def command(ranks, *words):
    launcher = [harness.MPIEXEC, "-n", ranks] if ranks else []
    return [str(word) for word in (*launcher, SCENARIO, *words)]


def check(result, ranks):
    """The first line of a run that passed."""
    harness.assert_passed(result, ranks or 1)
    return result.stdout.partition("\n")[0]


def play(ranks, *words, **options):
    return check(harness.run(command(ranks, *words), **options), ranks)


@contextlib.contextmanager
def background(words, **options):
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(words, text=True, start_new_session=True, **streams, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def next_line(process):
    return launching.read_until(process.stdout, b"\n").decode().strip()


def finish(process, ranks):
    output, errors = process.communicate("\n", 60)
    check(subprocess.CompletedProcess(process.args, process.returncode, output, errors), ranks)


def descendants(pid):
    found = []
    with contextlib.suppress(OSError):
        for child in map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()):
            found += [child, *descendants(child)]
    return found


@pytest.fixture
def service():
    return f"a service/{uuid.uuid4()}"


def test_a_singleton_spawns():
    harness.assert_passed(harness.run([harness.program("dynamic/spawn")]), 1)


@pytest.mark.parametrize("ranks", [ALONE, 2])
@pytest.mark.sanitize
def test_finalizing_while_connected_loses_nothing(ranks):
    play(ranks, "finalize_connected")


@pytest.mark.parametrize("ranks", [ALONE, 3])
@pytest.mark.sanitize
def test_a_dying_child_is_an_error_and_the_parents_go_on(ranks):
    result = harness.run(command(ranks, "parent_of_dying_child"))
    assert (result.returncode, result.stdout.count("passed")) == (0, ranks or 1), result.stderr
    assert "rank 0 of the spawned" in launching.complaint(result, 0)


def test_a_killed_singleton_leaves_no_process():
    with background(command(ALONE, "idle_parent")) as parent:
        next_line(parent)
        family = descendants(parent.pid)
        assert len(family) >= 3
        parent.kill()
        launching.wait_until(lambda: all(launching.state_of(pid) == "Z" for pid in family))


@pytest.mark.parametrize(("servers", "clients"), [(ALONE, ALONE), (2, 3), (3, ALONE)])
def test_separate_jobs_meet_by_name(servers, clients, service):
    with background(command(servers, "server", service, "compute", *["accept", "exchange"] * 2)) as server:
        port = next_line(server)
        assert len(port) < 256
        assert play(clients, "look_up", service) == port
        print(file=server.stdin, flush=True)
        for _ in range(2):
            assert play(clients, "client", port).startswith("passed")
        finish(server, servers)
    assert play(clients, "look_up", service) == "unknown"
    assert "the port is dead" in play(clients, "client", port)


@pytest.mark.parametrize("ranks", [ALONE, 2])
def test_a_crash_leaves_no_name(ranks, service):
    def segments_of(pids):
        rows = [line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]]
        return [row for row in rows if int(row[4]) in pids]

    with background(command(ranks, "server", service, "compute")) as server:
        port = next_line(server)
        family = [server.pid, *descendants(server.pid)]
        assert segments_of(family)
        assert "published already" in harness.run(command(ALONE, "server", service)).stderr
        os.killpg(server.pid, signal.SIGKILL)
        launching.wait_until(lambda: all(launching.state_of(pid) == "Z" for pid in family))
    assert not segments_of(family)
    assert play(ALONE, "look_up", service) == "unknown"
    assert "the port is dead" in play(ALONE, "client", port)
    assert play(ALONE, "server", service) != port


def test_a_port_whose_process_never_answers_is_given_up(service):
    with background(command(ALONE, "server", service, "close", "compute")) as server:
        port = next_line(server)
        assert "DUNLIN_PORT_TIMEOUT" in play(ALONE, "client", port, env={"DUNLIN_PORT_TIMEOUT": "1"})
        finish(server, ALONE)


@pytest.mark.sanitize
def test_the_death_of_a_connected_job_is_an_error(service):
    with background(command(4, "server", service, "accept", "die")) as server:
        play(2, "client_of_dying_server", next_line(server))


@pytest.mark.sanitize
def test_join_leaves_the_socket_to_the_program():
    with contextlib.ExitStack() as stack:
        ends = [stack.enter_context(end).fileno() for end in socket.socketpair()]
        pair = [stack.enter_context(background(command(ALONE, "join", end), pass_fds=[end])) for end in ends]
        for process in pair:
            finish(process, ALONE)


@pytest.mark.parametrize("ranks", [ALONE, 2])
def test_rounds_of_spawning_leave_nothing(ranks):
    """TEST_ROUNDS=1000 gives the full 2,000. The last round's connections may not have closed yet."""
    rounds = int(os.environ.get("TEST_ROUNDS", "60"))
    uncached = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}  # cached blocks count as used
    with background(command(ranks, "rounds", rounds), env=uncached) as parent:
        samples = []
        for _ in range(2):
            own = [int(word) for word in parent.stdout.readline().split()]
            launching.wait_until(lambda: len(descendants(parent.pid)) <= ranks + 2)
            family = [parent.pid, *descendants(parent.pid)]
            samples.append([*own, sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in family)])
            print(file=parent.stdin, flush=True)
        finish(parent, ranks)
    print("descriptors, mappings, bytes, descriptors with mpiexec's:", samples)
    descriptors, mappings, heap, all_descriptors = (
        late - early for early, late in zip(*samples, strict=True)
    )
    # What the last round holds varies, but stays below what a leak of one in each round would come to.
    assert max(descriptors, all_descriptors) < 48
    assert harness.SANITIZED or (mappings < 48 and heap <= 16384)


@pytest.mark.parametrize("ranks", [ALONE, 2])
def test_parents_and_children_need_no_network(ranks):
    words = rigs.isolated(command(ranks, "parent"), loopback=False)
    check(harness.run(["env", "-u", "DUNLIN_TRANSPORTS", *words]), ranks)


@pytest.mark.skipif(harness.SANITIZED, reason="the programs are built without the sanitizer's runtime")
def test_jobs_of_different_abis_meet(tmp_path):
    programs = [SCENARIO]
    for abi in ("mpich", "openmpi"):
        folder = harness.BUILD / "lib/dunlin" / abi
        includes = [f"-I{harness.need_conda(abi)}/include", f"-I{harness.ROOT}/tests/support"]
        source = Path(__file__).with_name("scenario.c")
        programs.append(tmp_path / abi)
        harness.output_of(
            ["cc", *includes, source, f"-L{folder}", f"-Wl,-rpath,{folder}", "-lmpi", "-o", programs[-1]]
        )
    for parent, child in zip(programs, programs[1:] + programs[:1], strict=True):
        check(harness.mpiexec(2, parent, "other_abi_parent", child), 2)
        check(harness.run([parent, "other_abi_parent", child]), ALONE)


@pytest.mark.parametrize("ranks", [ALONE, 2])
def test_children_go_to_the_host_that_is_named(cluster, ranks):
    assert check(cluster.run(command(ranks, "spawn_on_host", "node2")), ranks) == "node2"


def test_jobs_on_different_hosts_meet(cluster, service):
    def spread(hosts, *words):
        return [harness.MPIEXEC, "-hosts", hosts, "-n", 2, SCENARIO, *words]

    with cluster.start(spread("node1,node2", "server", service, "accept", "exchange")) as server:
        port = next_line(server)
        assert check(cluster.run(spread("node3,node2", "look_up", service)), 2) == port
        assert check(cluster.run(command(ALONE, "look_up", service), "node1"), ALONE) == port
        assert check(cluster.run(spread("node3,node2", "client", port)), 2).startswith("passed")
        finish(server, 2)
    assert "the port is dead" in check(cluster.run(command(ALONE, "client", port), "node3"), ALONE)


@pytest.mark.parametrize(
    ("package", "options"), [("mpich", []), ("openmpi", ["--allow-run-as-root", "--oversubscribe"])]
)
def test_spawning_under_another_launcher(package, options):
    launcher = harness.need_conda(package) / "bin/mpiexec"
    words = rigs.isolated([launcher, *options, "-n", 2, SCENARIO, "finalize_connected"])
    check(harness.run(words, env={"ASAN_OPTIONS": "detect_leaks=0"}), 2)  # libpmix leaks
