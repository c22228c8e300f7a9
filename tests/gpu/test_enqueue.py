"""What a job with operations on GPU streams prints, and how it ends."""

import gpu
import harness
import other_mpis
import pytest


def outcome(name):
    return harness.mpiexec(2, harness.program("gpu/enqueue_outcomes"), name, env=gpu.settings())


def test_a_later_error_ends_the_job_and_names_the_call():
    result = outcome("truncate")
    assert result.returncode != 0
    assert "MPIX_Recv_enqueue: a message of 8 bytes from rank 0" in result.stderr
    assert "passed on rank 1" not in result.stdout


def test_an_error_that_the_program_cannot_see_is_printed():
    result = outcome("unseen")
    assert result.returncode == 0
    assert (
        "MPIX_Recv_enqueue failed on its stream, and has no status to say so: a message of 8" in result.stderr
    )


def test_a_stream_that_is_behind_is_no_deadlock():
    harness.assert_passed(outcome("late"), 2)


def test_streams_that_wait_in_vain_are_a_deadlock():
    result = outcome("deadlock")
    assert result.returncode != 0
    assert "deadlock" in result.stderr
    assert "tag 42" in result.stderr


@gpu.only_on_stand_in
def test_finalize_does_not_wait_for_a_stream_whose_kernel_failed():
    result = outcome("fault")
    assert result.returncode != 0
    assert "MPI_Finalize: the work before an enqueued operation failed for GPU 0" in result.stderr


@pytest.mark.parametrize("option", ["--check", "--profile"])
def test_the_observers_leave_enqueued_operations_working(option):
    result = harness.mpiexec(2, option, harness.program("gpu/enqueue"), env=gpu.settings())
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("passed on rank") == 2


def test_a_program_built_for_mpich_enqueues(tmp_path):
    """It binds every symbol at its start, as conda-forge's PETSc does."""
    source = harness.ROOT / "tests/gpu/enqueue.c"
    program = other_mpis.find("conda-mpich").build(
        tmp_path / "enqueue", "-D_GNU_SOURCE", "-Wl,-z,now", source
    )
    assert other_mpis.run_on_dunlin(2, program, env=gpu.settings()).count("passed on rank") == 2
