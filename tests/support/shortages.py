"""Runs exhaustion/workload.c while something is short, and judges how the job ended."""

import contextlib
import os
import re
import select
import signal
import struct
import subprocess
from dataclasses import dataclass, field
from typing import NamedTuple

import harness

WORKLOAD = harness.program("exhaustion/workload")
PRELOAD = harness.program("exhaustion/shortage.so")
TIMEOUT = 60

# Each variable costs mpiexec allocations, and jobs that do not spin take less of a busy machine.
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "DUNLIN_INTERFACES": "lo", "DUNLIN_SPIN_TIME": "0"}

# A rank that cannot accept a connection tries for this long.
SHORT_TIMEOUTS = {"DUNLIN_LINK_TIMEOUT": "3"}

# As in exhaustion/shortage.preload.c.
ROLES = ("mpiexec", "agent", "rank 0", "rank 1", "child")
RESOURCES = ("memory", "descriptors", "processes")
COUNTS = struct.Struct(f"{4 + len(ROLES) * len(RESOURCES)}q")

NAMES = {
    "memory": "out of memory|memory ran out|[Cc]annot allocate memory",
    "descriptors": "Too many open files|ulimit -H?n",
    "processes": "ulimit -u",
}


class Outcome(NamedTuple):
    status: "int | None"  # None if any process of the job stayed
    output: str
    errors: str


@dataclass
class Job:
    ranks: int
    options: "list | None"  # of mpiexec; None for a process that starts alone
    settings: dict = field(default_factory=dict)

    def command(self, mpiexec=harness.MPIEXEC, program=(WORKLOAD,)):
        return [*program] if self.options is None else [mpiexec, "-n", self.ranks, *self.options, *program]


# It drops the host's name, and so starts every host here.
SSH = "sh -c 'shift; exec sh -c \"$*\"' ssh"

JOBS = {
    "shm": Job(2, []),
    "tcp": Job(2, [], {"DUNLIN_TRANSPORTS": "tcp", "DUNLIN_PROGRESS_THREAD": "on"}),
    "hosts": Job(2, ["--ssh", SSH, "-host", "localhost,other"]),
    "observed": Job(2, ["--check", "--profile", "--tag-output"]),
    "alone": Job(1, None),
}


def run(command, settings, folder, **options):
    """Every process of the job inherits a pipe, which therefore ends when the last one has."""
    environment = ENVIRONMENT | {"HOME": folder, "TMPDIR": folder}
    reader, writer = os.pipe()
    with (
        open(reader) as lifeline,
        open(os.memfd_create("output"), "r+") as output,
        open(os.memfd_create("errors"), "r+", errors="replace") as errors,
        subprocess.Popen(
            [str(word) for word in command],
            env=environment | settings,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            pass_fds=[writer],
            start_new_session=True,
            **options,
        ) as process,
    ):
        os.close(writer)
        has_ended = select.select([lifeline], [], [], TIMEOUT)[0]
        if not has_ended:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        status = process.wait()
        output.seek(0)
        errors.seek(0)
        return Outcome(status if has_ended else None, output.read(), errors.read())


def judge(outcome, job, resource, folder):
    """What is wrong with the way in which a job ended, or None."""
    status, output, errors = outcome
    made = list(folder.iterdir())
    litter = [path.name for path in made if status == 0 or not path.name.startswith("workload-")]
    for path in made:
        path.unlink()
    if status is None:
        return f"a process stayed\n{errors}"
    if status < 0 or re.search(r"\bsignal\b|workload.c", errors):
        return f"it crashed or went wrong, with status {status}\n{errors}"
    if litter:
        return f"it left {litter}"
    if status == 0 and output.count("passed on rank") != job.ranks:
        return f"it succeeded without finishing\n{errors}"
    if status != 0 and not re.search(NAMES[resource], errors):
        return f"it failed with status {status} and did not name the shortage\n{errors}"
    return None


def run_rationed(job, folder, role="mpiexec", resource="memory", first=0, last=0, program=WORKLOAD):
    """Refuses a role's calls from `first` to `last`. Gives the outcome, and the counts of calls."""
    call_counts = folder.with_name("call_counts")
    header = (ROLES.index(role), RESOURCES.index(resource), first, last)
    call_counts.write_bytes(struct.pack("4q", *header).ljust(COUNTS.size, b"\0"))
    settings = job.settings | {"LD_PRELOAD": PRELOAD, "SHORTAGE_COUNTS": call_counts}
    if resource == "descriptors" and role not in ("mpiexec", "agent"):
        settings |= SHORT_TIMEOUTS
    outcome = run(job.command(program=[program]), settings, folder)
    calls = COUNTS.unpack(call_counts.read_bytes())[len(header) :]
    return outcome, dict(zip(((each, kind) for each in ROLES for kind in RESOURCES), calls))
