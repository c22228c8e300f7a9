"""Programs that were compiled with MPICH's or Open MPI's own mpi_f08 module run on Dunlin."""

import re
import sys
from pathlib import Path

import harness
import other_mpis
import pytest
from fortran_builds import BUILDABLE, MODULES

HERE = Path(__file__).parent

# Extensions that Dunlin lacks in C too, a function internal to Open MPI, and a name that it misspells.
LEFT_OUT = re.compile(
    r"p?mpixr?_(.*threadcomm|.*progress|request_is_complete|stream_(i?send|i?recv|comm_create_multiplex)).*"
    r"|p?ompi_buffer_detach_f08|pmpi_ineighbor_alltoallv_init_f08_"
)

READ_INTEGERS = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
print(*(ctypes.c_int.in_dll(library, name).value for name in sys.argv[2:]))
"""


def own_libraries(module):
    fortran = "libmpifort.so.12" if module.abi == "mpich" else "libmpi_mpifh.so.40"
    return [other_mpis.SUPPLIED / module.abi / name for name in (fortran, "libmpi.so")]


def run(program, ranks):
    output = other_mpis.run_on_dunlin(ranks, program, cwd=program.parent)
    assert sorted(output.splitlines()) == [f"passed on rank {rank} of {ranks}" for rank in range(ranks)]


@pytest.mark.parametrize("name", MODULES)
def test_every_symbol_is_there(name):
    """A program copies the data that it imports, so its size must agree too."""
    module = MODULES[name]
    exported = other_mpis.symbols(module.path())
    theirs = {
        symbol: size
        for symbol, size in exported.items()
        if re.search("(?i)f08|_MOD___", symbol) and not LEFT_OUT.fullmatch(symbol)
    }
    assert len(theirs) > 900
    ours = other_mpis.symbols(*own_libraries(module))
    assert {symbol: size for symbol, size in theirs.items() if ours.get(symbol) != size} == {}


@pytest.mark.long
@pytest.mark.parametrize("name", MODULES)
def test_named_handles_have_their_values(name):
    module = MODULES[name]
    pattern = r"(__mpi_f08_(types|compile_constants)_MOD_|ompi_f08_)mpi.*(?<!_integer16)"
    names = [
        each
        for each, size in other_mpis.symbols(module.path()).items()
        if size and re.fullmatch(pattern, each)
    ]
    assert len(names) > 90
    theirs, ours = (
        dict(
            zip(
                names,
                harness.output_of([sys.executable, "-Sc", READ_INTEGERS, library, *names]).split(),
                strict=True,
            )
        )
        for library in (module.path(), own_libraries(module)[0])
    )
    assert ours == theirs


@pytest.mark.parametrize("name", BUILDABLE)
def test_callbacks_statuses_and_large_counts(name, tmp_path):
    run(MODULES[name].build(tmp_path, HERE / "check.f90", HERE / "modern.F90"), 3)


@pytest.mark.long
@pytest.mark.parametrize("name", [each for each in BUILDABLE if "mpich" in each.values[0]])
def test_array_sections(name, tmp_path):
    """With MPICH's module, gfortran passes an array of components as a temporary, unfit for MPI_Irecv."""
    source = (HERE / "sections.f90").read_text().replace("call test_components()", "")
    (tmp_path / "sections.f90").write_text(source)
    run(MODULES[name].build(tmp_path, HERE / "check.f90", "sections.f90"), 3)
