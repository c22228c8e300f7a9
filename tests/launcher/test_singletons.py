"""A program that cannot join its job makes the job fail, instead of running as a world of one."""

import contextlib
import shlex
import sys

import harness
import other_mpis
import pytest
from launching import RANK, complaint, lines, mpiexec

ALLOW = {"DUNLIN_SINGLETONS": "allow"}

# Runs the arguments under the tmux server at $0, with the rank's variables, and ignores their status.
IN_TMUX = """
export -p >variables$PMI_RANK
run=". ./variables$PMI_RANK; $* >out$PMI_RANK 2>&1; tmux -S $0 wait-for -S $PMI_RANK"
tmux -S "$0" new-session -d "bash -c '$run'"
tmux -S "$0" wait-for $PMI_RANK
"""

WIPING = """
import os, subprocess, sys
subprocess.run(sys.argv[1], env={"PATH": os.defpath, "HOME": "/"}, shell=True)
"""

# Stands in for a container's client. With --until-seen it lasts until its command line has been read.
CLIENT = """
import ctypes, os, sys
if "--until-seen" in sys.argv:
    libc, IN_CLOSE_NOWRITE = ctypes.CDLL(None), 0x10
    events = libc.inotify_init()
    assert libc.inotify_add_watch(events, f"/proc/{os.getpid()}/cmdline".encode(), IN_CLOSE_NOWRITE) >= 0
    os.read(events, 4096)
"""


def outputs(folder):
    return [path.read_text() for path in sorted(folder.glob("out?"))]


def last_line(result):
    assert result.returncode == 1, result.stderr
    return result.stderr.splitlines()[-1]


@contextlib.contextmanager
def tmux_server(folder):
    tmux = [harness.need_program("tmux"), "-S", folder / "tmux", "-f", "/dev/null"]
    harness.output_of([*tmux, "new-session", "-d", "cat"])
    try:
        yield
    finally:
        harness.output_of([*tmux, "kill-server"])


@pytest.fixture(scope="module")
def for_open_mpi(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    names = ["debian-openmpi", "conda-openmpi"]
    return {name: other_mpis.find(name).build(folder / name, other_mpis.GREET) for name in names}


@pytest.mark.parametrize("name", ["dunlin", "conda-openmpi"])
def test_a_child_of_tmux_fails_the_job(name, for_open_mpi, tmp_path):
    with tmux_server(tmp_path):
        result = mpiexec("-n", 2, "bash", "-c", IN_TMUX, "tmux", for_open_mpi.get(name, RANK), cwd=tmp_path)
    assert "cannot join the job: a daemon" in complaint(result, 1)
    assert [output for output in outputs(tmp_path) if "0/1" in output] == []


def test_a_child_of_tmux_runs_alone_if_allowed(tmp_path):
    with tmux_server(tmp_path):
        lines(mpiexec("-n", 2, "bash", "-c", IN_TMUX, "tmux", RANK, cwd=tmp_path, env=ALLOW))
    assert [output.split()[0] for output in outputs(tmp_path)] == ["0/1", "0/1"]


def test_tmux_as_the_ranks_command_is_refused(tmp_path):
    """Its server would give the program none of the rank's variables."""
    with tmux_server(tmp_path):
        result = mpiexec("-n", 2, "tmux", "-S", tmp_path / "tmux", "new-window", RANK)
    assert "has tmux start a program" in complaint(result, 126)


def test_variables_that_outlive_their_job(tmp_path):
    lines(mpiexec("-n", 2, "bash", "-c", "export -p >variables$PMI_RANK", cwd=tmp_path))
    result = harness.run(["bash", "-c", '. ./variables1; exec "$0"', RANK], cwd=tmp_path)
    assert (result.returncode != 0, result.stdout) == (True, "")
    assert "has the variables of one of 2 ranks" in result.stderr


def test_a_program_with_one_ranks_socket_and_anothers_variables(tmp_path):
    """As under a daemon that rank 0 started. Rank 1 lends its variables, and never runs a program."""
    harness.output_of(["mkfifo", "variables", "never"], cwd=tmp_path)
    stray = shlex.join(["bash", "-c", f'eval "$(cat variables)"; {RANK}'])
    as_rank = "import fcntl, os, sys; fcntl.lockf(219, fcntl.LOCK_EX); os.system(sys.argv[1])"
    script = f"""
        if [ $PMI_RANK = 1 ]; then export -p >variables; exec cat never; fi
        exec {sys.executable} -Sc "{as_rank}" "$0"
    """
    result = mpiexec("-n", 2, "bash", "-c", script, stray, cwd=tmp_path)
    assert (last_line(result).startswith("mpiexec: rank 1 "), result.stdout) == (True, "")


@pytest.mark.parametrize("environment", ["", ". ./variables$PMI_RANK;"], ids=["the rank's", "an older copy"])
def test_an_orphan_that_a_rank_starts_is_a_job_of_its_own(environment, tmp_path):
    harness.output_of(["mkfifo", "go0", "go1"], cwd=tmp_path)
    orphan = f"{environment} cat go$PMI_RANK; exec {RANK}"
    child = f"{{ (bash -c {shlex.quote(orphan)} &); : >go$PMI_RANK; }} | cat"
    script = 'export -p >variables$PMI_RANK; exec "$@"'
    result = mpiexec("-n", 2, "bash", "-c", script, "-", RANK, "system", child, cwd=tmp_path)
    assert [line.split()[0] for line in lines(result)] == ["0/1", "0/1"]


def test_a_wrapper_that_clears_variables_and_closes_descriptors():
    result = mpiexec("-n", 2, sys.executable, "-Sc", WIPING, RANK)
    if result.stdout:
        assert [line.split()[0] for line in lines(result)] == ["0/2", "1/2"]
    else:
        assert "close_fds=False" in result.stderr  # the kernel lends no descriptors


@pytest.mark.parametrize("name", ["debian-openmpi", "conda-openmpi"])
def test_open_mpis_own_library_fails_the_job(name, for_open_mpi):
    """A static link or a container has the effect of --abi none. The script ignores the program's status."""
    result = mpiexec("-n", 2, "--abi", "none", "sh", "-c", '"$0"; true', for_open_mpi[name])
    assert ("runs Open MPI's own library" in last_line(result), result.stdout) == (True, "")


def test_open_mpis_own_library_runs_alone_if_allowed(for_open_mpi):
    command = ["--abi", "none", for_open_mpi["conda-openmpi"]]
    assert other_mpis.places(mpiexec("-n", 2, *command, env=ALLOW).stdout) == 2 * other_mpis.job("Open", 1)
    assert other_mpis.places(mpiexec("-n", 1, *command).stdout) == other_mpis.job("Open", 1)


@pytest.mark.parametrize("name", ["debian-openmpi", "conda-openmpi"])
def test_open_mpi_without_the_variables_is_found(name, for_open_mpi):
    result = mpiexec("-n", 2, sys.executable, "-Sc", WIPING, f"{for_open_mpi[name]} system 'sleep 1000'")
    assert "without the job's variables" in last_line(result)


def test_showing_the_variables_or_an_old_complaint_is_no_failure(for_open_mpi, tmp_path):
    (tmp_path / "log").write_text(mpiexec("-n", 2, "--abi", "none", for_open_mpi["debian-openmpi"]).stderr)
    output = "\n".join(lines(mpiexec("-n", 2, "sh", "-c", "env; cat log", cwd=tmp_path)))
    assert "OMPI_MCA_hook=Open-MPI" in output and "Component: Open-MPI" in output


@pytest.fixture
def docker(tmp_path):
    (tmp_path / "docker").write_text(f"#!{sys.executable}\n{CLIENT}")
    (tmp_path / "docker").chmod(0o755)
    return tmp_path / "docker"


def test_a_container_from_a_daemon_is_refused(docker):
    assert "Run mpiexec inside the container" in complaint(mpiexec("-n", 2, docker, "run", "image"), 126)
    assert lines(mpiexec("-n", 2, docker, "pull", "image")) == []
    assert lines(mpiexec("-n", 2, docker, "run", "image", env=ALLOW)) == []
    assert lines(mpiexec("-n", 1, docker, "run", "image")) == []


def test_a_container_from_a_daemon_in_a_script(docker):
    result = mpiexec("-n", 2, "sh", "-c", f"{docker} run --until-seen image")
    assert "never joined the job. It has docker start a program" in complaint(result, 1)
    result = mpiexec("-n", 2, "sh", "-c", f"{docker} run --until-seen image; {RANK}")
    assert [line.split()[0] for line in lines(result)] == ["0/2", "1/2"]
