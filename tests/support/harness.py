"""Where the build under test is, and how to run things in it."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TEST_BUILD", ROOT / "build")).resolve()
MPIEXEC = Path(os.environ.get("TEST_MPIEXEC", BUILD / "bin/mpiexec")).resolve()
MPICC = BUILD / "bin/mpicc"
DUNLIN = BUILD / "bin/dunlin"
LIBRARY = BUILD / "lib/libmpi_abi.so.1"
SEED = os.environ.get("TEST_SEED", "1")
SANITIZED = "DUNLIN_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text()
EMULATED = "\nCMAKE_CROSSCOMPILING_EMULATOR:" in (BUILD / "CMakeCache.txt").read_text()


def program(name):
    """The built form of tests/NAME.c."""
    return BUILD / "tests" / name


def installed_in(prefix, name):
    """A copy of a program that holds the library, which lies where that would and so finds its modules."""
    (prefix / "lib").mkdir()
    (prefix / "lib/dunlin").symlink_to(BUILD / "lib/dunlin")
    return shutil.copy(program(name), prefix / "lib")


def need(condition, what):
    """Skips a test that lacks something, except in CI, where everything must be there."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_program(name):
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/sbin")
    need(path, name)
    return path


def conda_prefix(package):
    return Path(os.environ.get("MPI_PEERS", Path.home() / ".cache/mpi-peers")) / package


def need_conda(package):
    """The prefix of conda-forge's mpich, openmpi, ucx or apptainer, as .ci/run installs them."""
    prefix = conda_prefix(package)
    need((prefix / "bin").is_dir(), f"conda-forge's {package} in {prefix}")
    return prefix


def run(command, env=None, stdin="", timeout=100, cwd=None):
    """Runs a command to its end. `env` adds to the environment; bytes as input give bytes as output."""
    with subprocess.Popen(
        [str(word) for word in command],
        env=os.environ | {"TEST_SEED": SEED} | (env or {}),
        cwd=cwd,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=isinstance(stdin, str),
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(stdin, timeout)
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def output_of(command, **options):
    """The standard output of a command that must succeed."""
    result = run(command, **options)
    assert result.returncode == 0, f"{result.stdout}{result.stderr}"
    return result.stdout


def mpiexec(ranks, *command, **options):
    return run([MPIEXEC, "-n", ranks, *command], **options)


def assert_passed(result, ranks):
    """Every rank of a program that uses check.h reached test_end, and nothing complained."""
    report = f"TEST_SEED={SEED}\n{result.stdout}{result.stderr}"
    assert (result.returncode, result.stderr) == (0, ""), report
    passed = sorted(line for line in result.stdout.splitlines() if line.startswith("passed on rank"))
    assert passed == sorted(f"passed on rank {rank} of {ranks}" for rank in range(ranks)), report
