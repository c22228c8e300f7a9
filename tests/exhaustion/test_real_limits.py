"""The kernel's own limits on a job, from too tight to start up to wide enough to finish."""

import os
import shutil
import tempfile
from pathlib import Path

import harness
import pytest
import shortages

MIB = 1 << 20
JOBS = ["shm", "tcp", "alone"]


def loosen(name, resource, limits, start, folder):
    """Runs the job under each limit in turn, until one lets it finish."""
    job = shortages.JOBS[name]
    statuses = []
    for limit in limits:
        outcome = start(job, limit)
        fault = shortages.judge(outcome, job, resource, folder)
        assert not fault, f"under a limit of {limit}, {fault}"
        statuses.append(outcome.status)
        if outcome.status == 0:
            break
    assert statuses[0] != 0
    assert statuses[-1] == 0, outcome.errors


def prlimit(option, limit):
    return [harness.need_program("prlimit"), f"--{option}={limit}"]


def test_descriptors_of_the_ranks(tmp_path):
    def start(job, limit):
        command = job.command(program=[*prlimit("nofile", limit), shortages.WORKLOAD])
        return shortages.run(command, job.settings | shortages.SHORT_TIMEOUTS, tmp_path)

    loosen("shm", "descriptors", range(5, 64), start, tmp_path)


@pytest.mark.parametrize("name", ["shm", "alone"])
def test_descriptors_of_the_whole_job(name, tmp_path):
    def start(job, limit):
        return shortages.run([*prlimit("nofile", limit), *job.command()], job.settings, tmp_path)

    loosen(name, "descriptors", [*range(5, 16), 64, *range(218, 256)], start, tmp_path)


@pytest.mark.parametrize("name", JOBS)
def test_address_space(name, tmp_path):
    def start(job, limit):
        return shortages.run([*prlimit("as", limit), *job.command()], job.settings, tmp_path)

    def can_load(limit):
        """Told to be a child that has no parent, the workload ends with a message of the library's."""
        return "dunlin: " in harness.run([*prlimit("as", limit), shortages.WORKLOAD, "child"]).stderr

    least = next(limit for limit in range(4 * MIB, 256 * MIB, MIB) if can_load(limit))
    loosen(name, "memory", (least + step**2 * MIB // 32 for step in range(128)), start, tmp_path)


@pytest.fixture
def public_copy():
    """What a job needs, where any user can reach it."""
    with tempfile.TemporaryDirectory() as name:
        prefix = Path(name)
        for part, file in (("bin", harness.MPIEXEC), ("bin", shortages.WORKLOAD), ("lib", harness.LIBRARY)):
            (prefix / part).mkdir(exist_ok=True)
            shutil.copy(file, prefix / part)
        (prefix / "job").mkdir()
        (prefix / "job").chmod(0o777)
        prefix.chmod(0o755)
        yield prefix


@pytest.mark.parametrize("name", JOBS)
def test_processes(name, public_copy):
    harness.need(os.geteuid() == 0, "root, to become a user who has no other processes")

    def start(job, limit):
        # A new user each time, since an earlier job's orphans count until init has reaped them.
        user = 2_000_000 + 16 * (os.getpid() * len(JOBS) + JOBS.index(name)) + limit
        command = job.command(public_copy / "bin/mpiexec", [public_copy / "bin/workload"])
        settings = job.settings | {"LD_LIBRARY_PATH": public_copy / "lib"}
        return shortages.run([*prlimit("nproc", limit), *command], settings, public_copy / "job", user=user)

    loosen(name, "processes", range(1, 16), start, public_copy / "job")
