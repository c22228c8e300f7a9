"""Jobs run, and deaths are noticed, on a real Linux 5.10 and with only the system calls of Linux 4.18."""

import sys

import guest
import harness
import pytest
from launching import RANK

LINUX_4_18 = harness.program("portability/linux_4_18")
CORE_PROGRAMS = ["exhaustion/workload", "p2p/requests", "p2p/threads", "rma/objects", "comm/sessions"]


@pytest.fixture(scope="module", params=["4.18", pytest.param("5.10", marks=pytest.mark.guest)])
def run(request):
    if request.param == "4.18":
        yield lambda command, **options: harness.run([LINUX_4_18, *command], **options)
        return
    with guest.Guests(kernel="old") as guests:
        assert guests.shell("uname -r").startswith("5.10.")
        yield guests.run


@pytest.fixture(params=["shm", "tcp"])
def mpiexec(request, run):
    settings = {"DUNLIN_TRANSPORTS": request.param}
    return lambda *words: run([harness.MPIEXEC, *words], env=settings, cwd=harness.BUILD)


def test_the_filter_reaches_the_ranks():
    script = "import os; os.pidfd_open(os.getpid())"
    result = harness.run([LINUX_4_18, harness.MPIEXEC, "-n", 1, sys.executable, "-c", script])
    assert "Function not implemented" in result.stderr


@pytest.mark.parametrize("name", CORE_PROGRAMS)
def test_core(mpiexec, name):
    harness.assert_passed(mpiexec("-n", 2, harness.program(name)), 2)


def test_a_death_ends_the_job(mpiexec):
    result = mpiexec("-n", 3, RANK, "raise", 9)
    assert result.returncode == 137 and "was killed by signal 9" in result.stderr


def test_survivors_learn_of_a_death(mpiexec):
    result = mpiexec("--with-ft", "ulfm", "-n", 5, harness.program("fault/deaths"), "messages")
    dead = result.stderr.count("was killed by signal 9")
    assert (result.returncode, result.stdout.count("passed on rank")) == (0, 5 - dead) and dead, result


def test_a_deadlock_is_reported(mpiexec):
    result = mpiexec("-n", 2, harness.program("deadlock/stuck"), "ring")
    assert result.returncode != 0 and "deadlock: every rank waits" in result.stderr
