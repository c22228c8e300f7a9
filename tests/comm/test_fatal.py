"""A fatal error ends the job, and says where it happened and why."""

import re

import harness
import pytest

MPI_ERR_ARG = 13
MPI_ERR_INFO = 34
BAD_COLOR = "MPI_Comm_split: color is -7, but must be at least 0 or MPI_UNDEFINED [MPI_ERR_ARG]"


@pytest.mark.parametrize(
    ("mistake", "status", "message"),
    [
        ("fatal", MPI_ERR_ARG, BAD_COLOR),
        ("abort", MPI_ERR_ARG, BAD_COLOR),
        ("added", 1, "MPI_Comm_call_errhandler: the mesh is %s torn [error code 16384]"),
    ],
)
def test_error_in_one_rank(mistake, status, message):
    result = harness.mpiexec(2, harness.program("comm/fatal"), mistake)
    assert (result.returncode, result.stdout) == (status, "")
    assert re.search(rf"^dunlin: rank 1 on \S+: {re.escape(message)}$", result.stderr, re.MULTILINE)


def test_error_before_init():
    result = harness.run([harness.program("comm/fatal"), "early"])
    assert result.returncode == MPI_ERR_INFO
    assert result.stderr == "dunlin: MPI_Info_set: info is MPI_INFO_NULL [MPI_ERR_INFO]\n"


def test_initial_handler_that_returns():
    result = harness.mpiexec(
        1, "-initial-errhandler", "mpi_errors_return", harness.program("comm/fatal"), "loose"
    )
    harness.assert_passed(result, 1)
