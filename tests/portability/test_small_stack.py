"""Every family of calls works on a thread with a stack of 32 KiB. The programs' own frames count too."""

import harness
import pytest
import ucx
from launching import RANK

PRELOAD = harness.program("portability/small_stack.so")
PROGRAMS = [
    "exhaustion/workload",
    "p2p/requests",
    "p2p/partitioned",
    "coll/errors",
    "coll/requests",
    "comm/constructors",
    "comm/errors",
    "comm/hardware",
    "comm/info",
    "comm/sessions",
    "comm/topologies",
    "datatype/corners",
    "rma/errors",
    "rma/model",
    "rma/objects",
    "io/calls",
    "io/errors",
    "io/model",
    "dynamic/ports",
    "dynamic/merged",
    "fault/calls",
    "mpit/events",
]
each_transport = pytest.mark.parametrize("transport", ["shm", "tcp"])


@pytest.fixture(autouse=True)
def needs_plain_frames():
    harness.need(not harness.SANITIZED, "a build without sanitizers")


def mpiexec(*words, transport="shm", **env):
    command = [harness.MPIEXEC, "-genv", "LD_PRELOAD", PRELOAD, *words]
    return harness.run(command, env={"DUNLIN_TRANSPORTS": transport} | env)


@pytest.mark.parametrize(("kibibytes", "status"), [(16, 0), (32, 139)])
def test_the_stack_is_that_small(tmp_path, kibibytes, status):
    source = f"int main(void) {{ volatile char frame[{kibibytes} << 10]; frame[0] = 0; return frame[0]; }}"
    harness.output_of(["cc", "-x", "c", "-", "-o", tmp_path / "frame"], stdin=source)
    assert mpiexec("-n", 1, tmp_path / "frame").returncode == status


@each_transport
@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name, transport):
    harness.assert_passed(mpiexec("-n", 2, harness.program(name), transport=transport), 2)


@pytest.mark.parametrize("release", ucx.RELEASES)
def test_ucx(release):
    result = mpiexec("-n", 2, harness.program("exhaustion/workload"), **ucx.settings(release))
    harness.assert_passed(result, 2)


def test_pmix():
    mpirun = [harness.need_conda("openmpi") / "bin/mpirun", "--allow-run-as-root", "--oversubscribe"]
    output = harness.output_of(
        [*mpirun, "-x", f"LD_PRELOAD={PRELOAD}", "-n", 2, harness.program("coll/requests")]
    )
    assert output.count("passed on rank") == 2 and " of 2" in output


@each_transport
def test_checks_and_profiles(transport):
    result = mpiexec(
        "--check", "--profile", "-n", 2, harness.program("exhaustion/workload"), transport=transport
    )
    assert result.stdout.count("passed on rank") == 2, result.stderr
    assert "the check found 0 errors" in result.stderr and "profile of 2 ranks" in result.stderr


def test_a_deadlock_report(tmp_path):
    source = """#include <mpi.h>
        int main(void) { MPI_Init(0, 0); MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }"""
    (tmp_path / "stuck.c").write_text(source)
    harness.output_of([harness.MPICC, "-g", "stuck.c", "-o", "stuck"], cwd=tmp_path)
    assert "in MPI_Probe at stuck.c:2" in mpiexec("-n", 2, tmp_path / "stuck").stderr


def test_survivors_of_a_death():
    result = mpiexec("--with-ft", "ulfm", "-n", 5, harness.program("fault/deaths"), "collectives")
    assert result.returncode == 0 and "passed on rank" in result.stdout, result.stderr
    assert "signal 11" not in result.stderr


def test_a_fatal_error_while_starting():
    result = mpiexec("-n", 1, RANK, "exchange", DUNLIN_SINGLE_COPY="of")
    assert "DUNLIN_SINGLE_COPY" in result.stderr and result.returncode != 139


def test_fortran(tmp_path):
    harness.need_program("gfortran")
    sources = [harness.ROOT / "tests/fortran" / name for name in ("check.f90", "modern.F90")]
    harness.output_of([harness.BUILD / "bin/mpifort", *sources, "-o", "program"], cwd=tmp_path)
    harness.assert_passed(mpiexec("-n", 2, tmp_path / "program"), 2)


def test_other_libraries_get_a_large_stack():
    result = harness.run([harness.program("portability/large_stack")])
    assert (result.returncode, result.stderr) == (0, "")
