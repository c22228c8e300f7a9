"""Runs stress.c on each transport in turn. `make stress` calls this; docs/testing.md describes it."""

import argparse
import contextlib
import math
import random
import signal
import sys
import time
from typing import NamedTuple

import growth
import harness
import ofi
import pytest
import rigs
import ucx
from supervision import PROGRAM, Failure, Supervisor


class Job(NamedTuple):
    ranks: int
    level: str
    settings: str = ""
    spans_hosts: bool = False


# Two ranks have a core each on most machines, and below MPI_THREAD_MULTIPLE take the shortest paths.
JOBS = {
    "shm": Job(2, "single"),
    "shm-threads": Job(2, "multiple"),
    "shm-crowded": Job(5, "multiple"),
    "two-copies": Job(2, "single", "DUNLIN_SINGLE_COPY=off"),
    "two-copies-crowded": Job(4, "single", "DUNLIN_SINGLE_COPY=off DUNLIN_BUFFER_LIMIT=64K"),
    "strict": Job(2, "single", "DUNLIN_WAKEUPS=strict DUNLIN_SPIN_TIME=20"),
    "strict-crowded": Job(3, "multiple", "DUNLIN_WAKEUPS=strict"),
    "tcp": Job(2, "single", "DUNLIN_TRANSPORTS=tcp"),
    "tcp-crowded": Job(3, "multiple", "DUNLIN_TRANSPORTS=tcp DUNLIN_PROGRESS_THREAD=on"),
    "ucx": Job(2, "single", "DUNLIN_TRANSPORTS=ucx UCX_TLS=posix,cma"),
    "ucx-hosts": Job(3, "multiple", "DUNLIN_TRANSPORTS=shm,ucx UCX_TLS=tcp", spans_hosts=True),
    "ofi-hosts": Job(3, "single", "DUNLIN_TRANSPORTS=shm,ofi FI_PROVIDER=tcp", spans_hosts=True),
    "mixed-hosts": Job(5, "single", spans_hosts=True),
}


def start(job, seed, rounds, stack):
    settings = dict(setting.split("=") for setting in job.settings.split())
    if "UCX_TLS" in settings:
        ucx.need_module()
    if "FI_PROVIDER" in settings:
        ofi.need_module()
    words = ["-n", job.ranks, PROGRAM, job.level, rounds]
    if not job.spans_hosts:
        return Supervisor([harness.MPIEXEC, *words], settings, seed)
    cluster = stack.enter_context(rigs.Cluster())
    # A host that only a later spawn reached would look like a leak of mpiexec's descriptors.
    hosts = cluster.hosts[: math.ceil(job.ranks / 2)]
    command = [harness.MPIEXEC, "-hosts", ",".join(hosts), "-ppn", 2, *words]
    kept_per_child = growth.UCX_RECORD if "UCX_TLS" in settings else 0
    return Supervisor(command, cluster.environment | settings, seed, cluster.command, kept_per_child)


def report_failure(name, seed, rounds, supervisor, failure):
    print(f"{name}: FAILED in round {supervisor.round} with seed {seed}")
    print(*supervisor.remarks, failure, sep="\n")
    choices = f"STRESS_JOBS={name} TEST_SEED={seed} STRESS_ROUNDS={max(rounds, supervisor.round)}"
    print(f"repeat it with: make stress {choices} STRESS_SECONDS=0")


def run(name, seed, seconds, rounds):
    """Whether the job passed."""
    with contextlib.ExitStack() as stack:
        supervisor = start(JOBS[name], seed, rounds, stack)
        try:
            supervisor.run(JOBS[name].ranks, seconds)
        except Failure as failure:
            report_failure(name, seed, rounds, supervisor, failure)
            return False
    print(f"{name}: passed with seed {seed}: {supervisor.summary()}")
    return True


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"some of {', '.join(JOBS)}; by default all")
    parser.add_argument("--seconds", type=float, default=60, help="for all jobs together")
    parser.add_argument("--rounds", type=int, default=growth.LEAST_SAMPLES, help="the least for each job")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="of the first job")
    arguments = parser.parse_args()
    for name in set(arguments.jobs) - set(JOBS):
        parser.error(f"there is no job {name}; the jobs are {', '.join(JOBS)}")
    if not 0 <= arguments.seconds < math.inf or arguments.seed < 0:
        parser.error("the seconds and the seed must be numbers from 0 on")
    if arguments.rounds < growth.LEAST_SAMPLES:
        parser.error(f"it takes {growth.LEAST_SAMPLES} rounds to judge growth")
    return arguments


def main():
    arguments = parse_arguments()
    # Unwinding continues the stopped ranks and ends the job.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.stdout.reconfigure(line_buffering=True)
    names = arguments.jobs or list(JOBS)
    end = time.monotonic() + arguments.seconds
    outcomes = []
    for index, name in enumerate(names):
        share = (end - time.monotonic()) / (len(names) - index)
        try:
            outcomes.append(run(name, arguments.seed + index, share, arguments.rounds))
        except pytest.skip.Exception as reason:
            print(f"{name}: skipped: {reason}")
    print(f"stress: {sum(outcomes)} of {len(names)} jobs passed, {outcomes.count(False)} failed")
    return 0 if outcomes and all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
