import socket

import harness
import pytest


def test_a_program_runs_with_no_launcher():
    harness.assert_passed(harness.run([harness.program("runtime/side_effects")]), 1)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("early", "MPI_Barrier: it was called before MPI_Init"),
        ("late", "MPI_Barrier: it was called after MPI_Finalize"),
        ("twice", "MPI_Init: MPI was initialized before"),
        (
            "truncate",
            f"dunlin: rank 1 on {socket.gethostname()}: MPI_Recv: a message of 4096 bytes from rank 0 "
            "(tag 7, MPI_COMM_WORLD) does not fit the 1024-byte buffer [MPI_ERR_TRUNCATE]\n",
        ),
    ],
    ids=lambda value: value[:8],
)
def test_a_mistake_ends_the_job_with_its_explanation(mistake, message):
    result = harness.mpiexec(2, harness.program("runtime/misuse"), mistake)
    assert result.returncode != 0
    assert message in result.stderr
