"""With --with-ft, a rank dies at each kind of place in a call on a file."""

import harness
import pytest


def check_survivors(folder, place, victim, transports):
    command = ["--with-ft", "ulfm", harness.program("io/deaths"), place, victim]
    settings = {"DUNLIN_TRANSPORTS": transports, "DUNLIN_LINK_TIMEOUT": "3"}
    result = harness.mpiexec(3, *command, env=settings, cwd=folder)
    expected = [f"passed on rank {rank} of 3" for rank in range(3) if rank != victim]
    assert (result.returncode, sorted(result.stdout.splitlines())) == (0, expected), result.stderr


@pytest.mark.parametrize("transports", ["shm", "tcp"])
@pytest.mark.parametrize("victim", [0, 2])
@pytest.mark.parametrize("place", ["open", "lock", "aggregator", "pointer", "flush"])
def test_survivors_return(tmp_path, place, victim, transports):
    check_survivors(tmp_path, place, victim, transports)


def test_a_lock_that_outlives_its_holder(tmp_path):
    check_survivors(tmp_path, "orphaned-lock", 1, "shm")


def test_a_forked_child_does_not_keep_the_lock(tmp_path):
    check_survivors(tmp_path, "lock-and-child", 1, "shm")
