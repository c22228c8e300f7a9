"""--check, --profile and deadlock reports, with buffers on a GPU."""

import re

import gpu
import harness
import pytest

each_transport = pytest.mark.parametrize("transport", ["shm", "tcp"])


def run(options, *arguments, transport="shm"):
    command = [*options, harness.program("gpu/each_chapter"), *arguments]
    return harness.mpiexec(2, *command, env=gpu.settings() | {"DUNLIN_TRANSPORTS": transport})


@each_transport
def test_a_correct_program_raises_no_alarm(transport):
    result = run(["--check"], transport=transport)
    assert (result.returncode, result.stderr) == (0, "mpiexec: the check found 0 errors and 0 warnings\n")


@each_transport
def test_mistakes_are_found(transport):
    result = run(["--check"], "mistakes", transport=transport)
    errors = [re.sub(r" (at|in) \S+", "", error) for error in re.findall(r"error: (.*)", result.stderr)]
    assert (result.returncode, sorted(errors)) == (
        1,
        [
            "MPI_Recv receives MPI_FLOAT where MPI_Send sent MPI_INT",
            "MPI_Start had its buffer changed before the send was completed",
            "MPI_Start receives MPI_DOUBLE where MPI_Start sent MPI_UNSIGNED",
        ],
    ), result.stderr


def test_profile():
    result = run(["--profile"])
    assert result.returncode == 0, result.stderr
    assert "MPI_Sendrecv" in result.stderr


def test_deadlock_report():
    result = run([], "deadlock")
    assert result.returncode != 0
    assert "deadlock" in result.stderr
    assert "1200000 bytes" in result.stderr
