"""mpi4py's own suites, unchanged, built from its source package with our mpicc.

MPI4PY_RANKS="1 2 3 5" chooses the numbers of ranks for the main suite.
"""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import harness
import pytest

VERSION = "4.1.2"
HOME = harness.BUILD / "mpi4py"
PYTHON = HOME / "bin/python"
SOURCE = HOME / f"mpi4py-{VERSION}"
TIME_LIMIT = 900
PARTS = 8

pytestmark = [pytest.mark.timeout(2 * TIME_LIMIT), pytest.mark.usefixtures("installed")]


def pip(*arguments, env=None):
    harness.output_of([PYTHON, "-m", "pip", *arguments], env=env, timeout=TIME_LIMIT)


def install():
    harness.output_of([sys.executable, "-m", "venv", HOME])
    pip("install", "--no-compile", "setuptools>=77", "cython", "numpy", "cffi")
    options = ["--no-deps", "--no-build-isolation", "--no-cache-dir"]
    pip("download", *options, "--no-binary", "mpi4py", "--dest", HOME, f"mpi4py=={VERSION}")
    archive = f"{SOURCE}.tar.gz"
    harness.output_of(["tar", "-C", HOME, "-xf", archive])
    # Unoptimized, it compiles several times as fast.
    pip("install", *options, archive, env={"MPICC": str(harness.MPICC), "CFLAGS": "-O0 -g0"})


@pytest.fixture(scope="module")
def installed():
    """Builds mpi4py once, and again only if the header has changed or the build folder has moved."""
    harness.need(Path(sysconfig.get_path("include"), "Python.h").exists(), "Python's C headers")
    stamp = HOME / "built-with"
    inputs = f"{SOURCE}\n{sys.version}\n{(harness.BUILD / 'include/mpi.h').read_text()}"
    if not stamp.exists() or stamp.read_text() != inputs:
        shutil.rmtree(HOME, ignore_errors=True)
        install()
        stamp.write_text(inputs)


def run_suite(command, folder):
    """Returns the number of tests that each process ran."""
    env = {"MPIEXEC": shlex.quote(str(harness.MPIEXEC)), "PYTHONPATH": "", "OPENBLAS_NUM_THREADS": "1"}
    # Other tests run beside these, and a rank that spins would keep them from the CPUs.
    env["DUNLIN_SPIN_TIME"] = "0"
    result = harness.run(command, env=env, cwd=folder, timeout=TIME_LIMIT)
    assert result.returncode == 0, result.stderr[-20000:]
    return [int(count) for count in re.findall(r"Ran (\d+) tests", result.stderr)]


def test_part_of_the_main_suite(tmp_path):
    """TEST_SEED chooses it."""
    modules = sorted(path.name for path in SOURCE.glob("test/test_*.py"))[int(harness.SEED) % PARTS :: PARTS]
    command = [harness.MPIEXEC, "-n", 2, PYTHON, SOURCE / "test/main.py", "-i", "|".join(modules)]
    first, second = run_suite(command, tmp_path)
    assert first == second > len(modules)


@pytest.mark.long
@pytest.mark.parametrize("ranks", [int(word) for word in os.environ.get("MPI4PY_RANKS", "2").split()])
def test_main_suite(ranks, tmp_path):
    command = [harness.MPIEXEC, "-n", ranks, PYTHON, SOURCE / "test/main.py", "--failfast"]
    assert run_suite(command, tmp_path) == [2127] * ranks


@pytest.mark.long
@pytest.mark.parametrize(
    ("ranks", "runner"), [(1, []), (2, ["-m", "mpi4py.futures"])], ids=["spawned", "shared"]
)
def test_futures(ranks, runner, tmp_path):
    command = [harness.MPIEXEC, "-n", ranks, PYTHON, *runner, SOURCE / "demo/futures/test_futures.py"]
    (count,) = run_suite(command, tmp_path)
    assert count > 100


def test_run(tmp_path):
    (count,) = run_suite([PYTHON, SOURCE / "demo/test-run/test_run.py"], tmp_path)
    assert count > 10
