"""Debian's own binaries, built for Open MPI or MPICH, give the right results on Dunlin."""

import re
from pathlib import Path

import harness
import pytest
from other_mpis import run_on_dunlin

PYTHON = "/usr/bin/python3"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

MELT = """
units lj
lattice fcc 0.8442
region cube block 0 10 0 10 0 10
create_box 1 cube
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
neighbor 0.3 bin
neigh_modify every 20 delay 0 check no
fix motion all nve
thermo_style custom step etotal
run 250
"""

WRITE_HDF5 = """
import h5py, numpy
from mpi4py import MPI
world = MPI.COMM_WORLD
with h5py.File("columns.h5", "w", driver="mpio", comm=world) as file:
    table = file.create_dataset("table", (1000, world.size), dtype="i8")
    with table.collective:
        table[:, world.rank] = numpy.arange(1000) * world.size + world.rank
if world.rank == 0:
    with h5py.File("columns.h5") as file:
        print(file["table"][:].ravel().tolist() == list(range(1000 * world.size)), world.size)
"""

SOLVE = """
from petsc4py import PETSc
size = 200
matrix = PETSc.Mat().createAIJ(size, nnz=3)
for row in range(*matrix.getOwnershipRange()):
    for column in range(max(row - 1, 0), min(row + 2, size)):
        matrix[row, column] = 2 if row == column else -1
matrix.assemble()
solution, load = matrix.createVecs()
load.set(2)
for method, preconditioner in ("cg", "bjacobi"), ("preonly", "lu"):
    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setType(method)
    solver.setTolerances(rtol=1e-12)
    solver.getPC().setType(preconditioner)
    solver.getPC().setFactorSolverType("mumps")
    solver.solve(load, solution)
    PETSc.Sys.Print(round(solution.max()[1], 4), PETSc.COMM_WORLD.size)
"""


@pytest.fixture(params=[2, 4])
def ranks(request):
    return request.param


@pytest.fixture
def run(ranks, tmp_path):
    return lambda *command, **settings: run_on_dunlin(
        ranks, *command, cwd=tmp_path, env=ONE_THREAD | settings
    )


def need_file(pattern, package):
    found = sorted(Path("/usr").glob(pattern))
    harness.need(found, f"Debian's {package}")
    return found[-1]


def test_lammps(run, ranks, tmp_path):
    (tmp_path / "melt").write_text(MELT)
    output = run(harness.need_program("lmp"), "-in", "melt", "-log", "none")
    assert re.search(r"^ +250 +-2\.2812174 ", output, re.MULTILINE), output
    assert f"on {ranks} procs" in output


def test_hpcc(run, ranks, tmp_path):
    settings = need_file("share/doc/hpcc/examples/_hpccinf.txt", "hpcc").read_text()
    for name, value in {"Ps": ranks // 2, "Ns": 300}.items():
        settings = re.sub(rf"^\d+( +{name})$", rf"{value}\1", settings, flags=re.MULTILINE)
    (tmp_path / "hpccinf.txt").write_text(settings)
    run("hpcc")
    report = (tmp_path / "hpccoutf.txt").read_text()
    assert {"Success=1", f"CommWorldProcs={ranks}", "MPIRandomAccess_Errors=0"} <= set(report.splitlines())
    assert "FAILED" not in report


@pytest.mark.parametrize("flavour", ["mpich", "openmpi"])
def test_scalapack(run, ranks, flavour, tmp_path):
    """Of the four grids of processes in the input, 1x1, 2x2, 1x4 and 4x1, the last three are halved for 2."""
    program = need_file(f"lib/*/scalapack/{flavour}-tests/xdlu", "scalapack-mpi-test")
    cases = program.with_name("LU.dat").read_text()
    for name, sides in {"P": "1 2 1 2", "Q": "1 1 2 1"}.items() if ranks == 2 else ():
        cases = re.sub(rf"^[\d ]+(\s+values of {name})$", rf"{sides}\1", cases, flags=re.MULTILINE)
    (tmp_path / "LU.dat").write_text(cases)
    output = run(program)
    assert re.search(r" [1-9]\d+ tests completed and passed", output), output
    assert " 0 tests completed and failed" in output
    assert " 0 tests skipped" in output


@pytest.mark.parametrize("program", ["NPopenmpi", "NPmpich2"])
def test_netpipe(run, ranks, program):
    """The first and the last rank exchange messages. Any others leave after one size, on every MPI."""
    abi = "openmpi" if "open" in program else "mpich"
    sizes, least = ("-u 262144", 26) if ranks == 2 else ("-p 0 -l 262144 -u 262145", 1)
    output = run("--abi", abi, "sh", "-c", f"{harness.need_program(program)} -i {sizes} -n 5 2>&1")
    assert output.count("Integrity check passed") >= least
    assert "failed" not in output


def test_parallel_h5py(run, ranks):
    need_file("lib/python3/dist-packages/h5py/_debian_h5py_mpi", "python3-h5py-mpi")
    assert run(PYTHON, "-c", WRITE_HDF5) == f"True {ranks}\n"


def test_petsc(run, ranks):
    """-u'' = 2 has a parabola as its solution, on the grid too. MUMPS calls MPI from Fortran."""
    package = need_file("lib/petscdir/*/*-real/lib/python3/dist-packages", "python3-petsc4py-real")
    assert run(PYTHON, "-c", SOLVE, PYTHONPATH=str(package)) == 2 * f"10100.0 {ranks}\n"
