"""An installed mpi4py, built for any of the three ABIs, passes arrays that are on the GPU."""

import shutil
import sys
from pathlib import Path

import gpu
import harness
import pytest

SCRIPT = Path(__file__).with_name("arrays.py")
FIND = (
    "import importlib.util as u, sys; print(*(u.find_spec(name).origin for name in sys.argv[1:]), sep='\\n')"
)


def python_with(*packages):
    """This Python or the PATH's, and its folder of mpi4py; or None."""
    for python in filter(None, [sys.executable, shutil.which("python3")]):
        result = harness.run([python, "-c", FIND, "mpi4py", *packages])
        if result.returncode == 0:
            return python, Path(result.stdout.splitlines()[0]).parent
    return None


def abi_of(folder):
    """A wheel has a module for each ABI, and takes the one that it is told to."""
    if any(folder.glob("MPI.mpich.*")):
        return "mpich"
    module = next(folder.glob("MPI.*so")).read_bytes()
    return "standard" if b"libmpi_abi.so" in module else "openmpi" if b"libmpi.so.40" in module else "mpich"


def pass_arrays(python, abi, library, ranks):
    # JAX would take three quarters of the device's memory in each rank.
    settings = gpu.settings() | {"MPI4PY_MPIABI": abi, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    result = harness.mpiexec(ranks, "--abi", abi, python, "-m", "mpi4py", SCRIPT, library, env=settings)
    if library in ("cupy", "torch", "jax"):
        result.stderr = result.stderr if result.returncode else ""  # they warn of all sorts of things
    harness.assert_passed(result, ranks)


@pytest.mark.parametrize(("protocol", "ranks"), [("interface", 2), ("dlpack", 3)])
def test_protocol(protocol, ranks):
    found = python_with()
    harness.need(found, "mpi4py")
    python, folder = found
    takes_turn = protocol == "dlpack" and any(folder.glob("MPI.openmpi.*"))
    pass_arrays(python, "openmpi" if takes_turn else abi_of(folder), protocol, ranks)


@pytest.mark.skipif(not gpu.REAL, reason="these libraries need a real GPU")
@pytest.mark.parametrize("library", ["cupy", "torch", "jax"])
def test_library(library):
    found = python_with(library)
    if not found:
        pytest.skip(f"needs a Python with mpi4py and {library}")
    python, folder = found
    pass_arrays(python, abi_of(folder), library, 2)
