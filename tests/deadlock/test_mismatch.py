"""The errors of collectives whose ranks disagree."""

import re
from functools import partial

import harness
import pytest

PROGRAM = harness.program("deadlock/disagree")

# By scenario: what differs, and the calls of ranks 0 and 1. Either rank may be the one to say so.
SIDES = {
    "calls": ("calls", "MPI_Barrier", "MPI_Allreduce (MPI_SUM, 8 bytes)"),
    "finalize": ("calls", "MPI_Barrier", "MPI_Finalize"),
    "constructors": ("calls", "MPI_Comm_dup", "MPI_Comm_split"),
    "roots": ("roots", "MPI_Bcast (root 1, 4 bytes)", "MPI_Bcast (root 0, 4 bytes)"),
    "nonblocking": ("roots", "MPI_Ibcast (root 1, 4 bytes)", "MPI_Ibcast (root 0, 4 bytes)"),
    "persistent": ("roots", "MPI_Bcast_init (root 1, 4 bytes)", "MPI_Bcast_init (root 0, 4 bytes)"),
    "both_roots": ("roots", "MPI_Bcast (root 0, 4 bytes)", "MPI_Bcast (root 1, 4 bytes)"),
    "both_roots_then_barrier": ("roots", "MPI_Bcast (root 0, 4 bytes)", "MPI_Bcast (root 1, 4 bytes)"),
    "long_send": ("roots", "MPI_Bcast (root 0, 400000 bytes)", "MPI_Bcast (root 1, 400000 bytes)"),
    "operations": ("operations", "MPI_Allreduce (MPI_MAX, 4 bytes)", "MPI_Allreduce (MPI_SUM, 4 bytes)"),
    "long_sizes": ("sizes", "MPI_Allreduce (MPI_SUM, 400000 bytes)", "MPI_Allreduce (MPI_SUM, 200000 bytes)"),
    "zero": ("sizes", "MPI_Bcast (root 0, 0 bytes)", "MPI_Bcast (root 0, 4 bytes)"),
}
SENTENCES = {
    "short_blocks": r"MPI_Gather: rank 1 of MPI_COMM_WORLD sent 4 bytes where 8 were due",
    "zero_long_ago": r"rank 1 called MPI_Bcast \(root 0, 4 bytes\), but rank 0 is long past that collective",
    "both_roots_long_ago": r"rank [01] sent data that rank [01] had no use for in an earlier collective",
}
RETURNING = ["calls", "roots", "nonblocking", "operations", "long_sizes"]


@pytest.fixture(scope="module")
def runs(together):
    run = harness.mpiexec
    return together(
        {name: partial(run, 2, PROGRAM, name) for name in SIDES | SENTENCES}
        | {(name, "returns"): partial(run, 5, PROGRAM, name, "returns") for name in RETURNING}
        | {"tcp": partial(run, 5, PROGRAM, "long_sizes", "returns", env={"DUNLIN_TRANSPORTS": "tcp"})}
    )


@pytest.mark.parametrize("name", SIDES)
def test_the_error_names_both_sides(runs, name):
    what, *calls = SIDES[name]
    result = runs[name].result()
    sentences = [
        f": mismatched {what} on MPI_COMM_WORLD: "
        f"rank {own} called {calls[own]}, but rank {1 - own} called {calls[1 - own]} [MPI_ERR_"
        for own in (0, 1)
    ]
    assert result.returncode != 0
    assert any(sentence in result.stderr for sentence in sentences), result.stderr


@pytest.mark.parametrize("name", SENTENCES)
def test_the_error_says_what_is_known(runs, name):
    result = runs[name].result()
    assert result.returncode != 0
    assert re.search(SENTENCES[name], result.stderr), result.stderr


@pytest.mark.parametrize("name", [*((name, "returns") for name in RETURNING), "tcp"], ids=str)
def test_every_rank_returns_and_can_go_on(runs, name):
    harness.assert_passed(runs[name].result(), 5)
