"""Device memory through Fortran, and in programs built for MPICH and Open MPI."""

from pathlib import Path

import gpu
import harness
import other_mpis
import pytest
from fortran_builds import INTERFACES, MPIFORT

HERE = Path(__file__).parent
FORTRAN_OPTIONS = INTERFACES | {"mpi_f08": ["-DUSE_F08"]}


@pytest.mark.parametrize("interface", FORTRAN_OPTIONS)
def test_fortran(tmp_path, interface):
    """It links the stand-in, whose soname finds the real driver as well."""
    harness.need_program("gfortran")
    sources = [HERE.parent / "fortran/check.f90", HERE / "arrays.F90", gpu.STAND_IN / "libcuda.so.1"]
    harness.output_of([MPIFORT, *FORTRAN_OPTIONS[interface], *sources, "-o", "program"], cwd=tmp_path)
    harness.assert_passed(harness.mpiexec(2, tmp_path / "program", env=gpu.settings()), 2)


@pytest.mark.parametrize("name", ["debian-mpich", "debian-openmpi"])
def test_other_abi(tmp_path, name):
    options = ["-D_GNU_SOURCE", f"-I{harness.ROOT}/src", "-pthread", "-ldl"]
    program = other_mpis.find(name).build(tmp_path / "program", HERE / "each_chapter.c", *options)
    output = other_mpis.run_on_dunlin(2, program, env=gpu.settings())
    assert sorted(output.splitlines()) == ["passed on rank 0 of 2", "passed on rank 1 of 2"]
