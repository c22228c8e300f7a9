"""Sentinels such as MPI_IN_PLACE are recognised in every library that is loaded with RTLD_LOCAL."""

import shutil
import sys

import harness
import other_mpis
import pytest
from fortran_builds import BUILDABLE, INTERFACES, MODULES, MPIFORT, foreign_options

SOURCE = harness.ROOT / "tests/fortran/plugin.F90"

# Each argument is a step: open:FILE, close:FILE, FUNCTION:FILE, or compare:FILE for how C sees a sentinel.
HOST = """
import ctypes, _ctypes, sys
libraries = {}
for action, name in (step.split(":") for step in sys.argv[1:]):
    if action == "open":
        libraries[name] = ctypes.CDLL(name, ctypes.RTLD_LOCAL)
    elif action == "close":
        _ctypes.dlclose(libraries.pop(name)._handle)
    elif action == "compare":
        library = libraries[name]
        library.status_ignore.restype = ctypes.c_void_p
        assert library.status_ignore() == ctypes.c_void_p.in_dll(library, "MPI_F_STATUS_IGNORE").value
    else:
        getattr(libraries[name], action)(None, None)
"""

CHILD = """
use mpi
if (command_argument_count() > 0) error stop
call MPI_Init(ierror)
call MPI_Comm_get_parent(iparent, ierror)
call MPI_Comm_disconnect(iparent, ierror)
call MPI_Finalize(ierror)
end
"""

MAIN = """
void initialize(void), use_sentinels(void), finalize(void);
int main(void) { initialize(), use_sentinels(), finalize(); }
"""

C_LIBRARIES = {"standard": "libmpi_abi.so.1", "mpich": "libmpi.so.12", "openmpi": "libmpi.so.40"}
OPTIONS = INTERFACES | {"mpi_f08": ["-DUSE_F08"]}
ORDERS = {
    "before MPI_Init": "open:a open:b initialize:b use_sentinels:a use_sentinels:b",
    "after MPI_Init": "open:C MPI_Init:C open:a use_sentinels:a open:b use_sentinels:b",
    "after dlclose": "open:C MPI_Init:C open:a close:a open:b use_sentinels:b open:c close:b use_sentinels:c "
    "open:a use_sentinels:a open:b",
}


@pytest.fixture(scope="module")
def child(tmp_path_factory):
    harness.need_program("gfortran")
    program = tmp_path_factory.mktemp("child") / "child"
    harness.output_of([MPIFORT, "-xf95", "-ffree-form", "-", "-xnone", "-o", program], stdin=CHILD)
    return program


def build_plugins(folder, child, compiler, *options):
    command = [compiler, "-shared", "-fPIC", "-ffree-line-length-none", SOURCE, *options]
    harness.output_of([*command, "-o", "a.so"], cwd=folder)
    for name in ("b.so", "c.so"):
        shutil.copy(folder / "a.so", folder / name)
    shutil.copy(child, folder)


def assert_recognised(folder, abi, order):
    files = {name: f"./{name}.so" for name in "abc"} | {"C": C_LIBRARIES[abi]}
    steps = [*ORDERS[order].split(), *(["compare:b"] if abi != "standard" else []), "finalize:b"]
    steps = [step[:-1] + files[step[-1]] for step in steps]
    result = harness.mpiexec(2, "--abi", abi, sys.executable, "-Sc", HOST, *steps, cwd=folder)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", ""), order


@pytest.mark.parametrize("interface", OPTIONS)
def test_libraries_with_common_blocks_of_their_own(tmp_path, child, interface):
    """gold, unlike GNU ld, keeps a common block that a shared library also defines."""
    harness.need_program("ld.gold")
    build_plugins(tmp_path, child, MPIFORT, *OPTIONS[interface], "-DHAS_AUTOMATIC", "-fuse-ld=gold")
    defined = harness.output_of(["nm", "-D", "--defined-only", tmp_path / "a.so"])
    assert interface == "mpi_f08" or "mpi_fortran_in_place_" in defined
    for order in ORDERS:
        assert_recognised(tmp_path, "standard", order)


@pytest.mark.parametrize("interface", OPTIONS)
def test_libraries_that_keep_their_symbols_private(tmp_path, child, interface):
    (tmp_path / "exports").write_text("{ global: initialize; finalize; use_sentinels; local: *; };")
    link = "-Wl,-Bsymbolic,--version-script=exports"
    build_plugins(tmp_path, child, MPIFORT, *OPTIONS[interface], "-DHAS_AUTOMATIC", link)
    assert_recognised(tmp_path, "standard", "before MPI_Init")


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("abi", ["mpich", "openmpi"])
def test_libraries_built_for_another_mpi(tmp_path, child, abi, interface):
    automatic = ["-DHAS_AUTOMATIC"] if (abi, interface) == ("mpich", "mpif.h") else []
    build_plugins(
        tmp_path, child, "gfortran", *OPTIONS[interface], *automatic, *foreign_options(abi, interface)
    )
    for order in ORDERS:
        assert_recognised(tmp_path, abi, order)


@pytest.mark.parametrize("name", BUILDABLE)
def test_program_with_copies_of_another_mpi_f08s_sentinels(tmp_path, child, name):
    (tmp_path / "main.c").write_text(MAIN)
    shutil.copy(child, tmp_path)
    program = MODULES[name].build(tmp_path, "-DUSE_F08", "-fno-pie", "-no-pie", SOURCE, "main.c")
    assert other_mpis.run_on_dunlin(2, program, cwd=tmp_path) == ""
