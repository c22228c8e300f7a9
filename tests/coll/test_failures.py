"""Collectives that fail."""

import os

import harness


def test_the_rank_where_it_failed_first_ends_the_job(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    settings = {"DUNLIN_ALGORITHMS": "bcast-binomial"}
    result = harness.mpiexec(4, harness.program("coll/secondary_error"), tmp_path / "fifo", env=settings)
    assert "rank 2 of MPI_COMM_WORLD passed on no data" in result.stdout
    assert result.returncode == 42
