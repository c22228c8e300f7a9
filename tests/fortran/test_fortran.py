"""The Fortran interfaces: Dunlin's own, and those that programs built for MPICH and Open MPI bring."""

import re
from pathlib import Path

import harness
import pytest
from fortran_builds import FOREIGN_LIBRARIES, INTERFACES, MPIFORT, foreign_options

HERE = Path(__file__).parent
LIBRARY = harness.BUILD / "lib/libmpifort_abi.so.1"
STRICT = ["-Wall", "-Werror", "-std=f2018"]


@pytest.fixture(autouse=True)
def gfortran():
    harness.need_program("gfortran")


def build_and_run(folder, compiler, source, *options):
    harness.output_of([compiler, HERE / "check.f90", HERE / source, *options, "-o", "program"], cwd=folder)
    harness.assert_passed(harness.mpiexec(3, folder / "program", cwd=folder), 3)


def procedures(*libraries):
    listing = harness.output_of(["nm", "-D", "--defined-only", *libraries])
    return set(re.findall(r" [TW] (\w+)$", listing, re.MULTILINE))


def test_fixed_form(tmp_path):
    build_and_run(tmp_path, MPIFORT, "fixed.f", "-Wall", "-Werror")


@pytest.mark.parametrize("interface", INTERFACES)
def test_classic(tmp_path, interface):
    build_and_run(tmp_path, MPIFORT, "classic.F90", *INTERFACES[interface])


def test_mpi_f08(tmp_path):
    build_and_run(tmp_path, MPIFORT, "modern.F90", *STRICT)


def test_array_sections(tmp_path):
    build_and_run(tmp_path, MPIFORT, "sections.f90", "-O2", *STRICT)


def test_example(tmp_path):
    harness.output_of([MPIFORT, *STRICT, harness.ROOT / "examples/life.f90", "-o", tmp_path / "life"])
    output = harness.output_of([harness.MPIEXEC, "-n", 4, tmp_path / "life"])
    assert output == "The glider is home after 128 steps.\n"


@pytest.mark.parametrize("module", ["mpi", "mpi_f08"])
def test_every_procedure_exists(tmp_path, module):
    """The standard gives Fortran all of C's functions but those for tools and for handles as integers."""
    header = (harness.need_conda("mpich") / "include/mpi_abi.h").read_text()
    names = set(re.findall(r"^\w+ (P?MPI_(?!T_)\w+)(?<!_toint)(?<!_fromint)\(", header, re.MULTILINE))
    absent = r".*_c" if module == "mpi" else r"P?MPI_(Attr|Keyval)_.*"
    names = {name for name in names if not re.fullmatch(absent, name)}
    assert len(names) > 800
    suffix = "_" if module == "mpi" else "_f08_"
    exported = {re.sub("_f08ts_?", "_f08_", symbol.lower()) for symbol in procedures(LIBRARY)}
    assert {name for name in names if name.lower() + suffix not in exported} == set()
    generics = {name.removesuffix("_c") for name in names} | {"MPI_Sizeof", "MPI_F_sync_reg"}
    (tmp_path / "uses.f90").write_text(f"use {module}, only: " + ", &\n".join(generics) + "\nend\n")
    harness.output_of([MPIFORT, "-fsyntax-only", "-fmax-errors=0", tmp_path / "uses.f90"])


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("abi", FOREIGN_LIBRARIES)
def test_program_built_for_another_mpi(tmp_path, abi, interface):
    options = [*INTERFACES[interface], *foreign_options(abi, interface), "-Wl,--allow-shlib-undefined"]
    build_and_run(tmp_path, "gfortran", "classic.F90", *options)


def test_one_procedure_too_many_for_open_mpis_abi(tmp_path):
    names = [f"add{number}" for number in range(65)]
    lines = [
        "include 'mpif.h'",
        "character(MPI_MAX_ERROR_STRING) :: text",
        *(f"external {name}" for name in names),
        "call MPI_Init(ierror)",
        "call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN, ierror)",
        *(
            f"call MPI_Op_create({name}, .true., iop, ierror); if (ierror /= 0) print '(a)', '{name}'"
            for name in names
        ),
        "call MPI_Error_string(ierror, text, length, ignored)",
        "print '(a)', text(:length)",
        "call MPI_Finalize(ierror)",
        "end",
        *(f"subroutine {name}; end" for name in names),
    ]
    (tmp_path / "many.f90").write_text("\n".join(lines) + "\n")
    options = [*foreign_options("openmpi", "mpif.h"), "-Wl,--allow-shlib-undefined"]
    harness.output_of(["gfortran", "many.f90", *options, "-o", "many"], cwd=tmp_path)
    assert harness.output_of([harness.MPIEXEC, "-n", 1, tmp_path / "many"]) == (
        "add64\nOpen MPI's ABI allows 64 different Fortran procedures for each kind of callback\n"
    )


@pytest.mark.parametrize("abi", FOREIGN_LIBRARIES)
def test_drop_in_has_what_the_mpi_module_imports(abi):
    folder = harness.need_conda(abi) / "lib"
    theirs = procedures(*(folder / f"lib{name}.so" for name in FOREIGN_LIBRARIES[abi]))
    ours = procedures(harness.BUILD / f"lib/dunlin/{abi}/lib{FOREIGN_LIBRARIES[abi][0]}.so")
    wanted = r"mpi_[a-z0-9_]*[a-z0-9]_|__mpi_(constants|sizeofs|types)_MOD_[a-z].*"
    missing = {name for name in theirs - ours if re.fullmatch(wanted, name)}
    assert {name for name in missing if "stream" not in name} == set()


@pytest.mark.parametrize("interface", ["include 'mpif.h'", "use mpi"])
def test_the_clock_with_wider_default_reals(tmp_path, interface):
    check = "print *, MPI_Wtick() > 1e-12 .and. MPI_Wtick() < 0.1"
    source = f"{interface}\ncall MPI_Init(i)\n{check}\ncall MPI_Finalize(i)\nend\n"
    (tmp_path / "clock.f90").write_text(source)
    harness.output_of([MPIFORT, "-fdefault-real-8", "clock.f90"], cwd=tmp_path)
    assert harness.output_of([tmp_path / "a.out"]).split() == ["T"]


def test_a_conversion_function_is_not_given_a_count_that_has_wrapped(tmp_path):
    build_and_run(tmp_path, MPIFORT, "long_conversion.f90")
