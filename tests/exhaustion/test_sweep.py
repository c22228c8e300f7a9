"""Refuses each call for memory, descriptors or processes in turn: that call alone, and all from it on.

A seeded sample of the calls is tried, or with TEST_SWEEP=all, every one.
"""

import os
import random

import harness
import pytest
import shortages

SAMPLE = {"memory": 8, "descriptors": 3, "processes": 1}
FOREVER = 2**62


def refusals(resource, count, generator):
    every = [(first, last) for first in range(1, count + 1) for last in (first, FOREVER)]
    if os.environ.get("TEST_SWEEP") == "all":
        return every
    return generator.sample(every, min(SAMPLE[resource], len(every)))


@pytest.mark.parametrize("name", shortages.JOBS)
def test_a_job_ends_well_or_names_the_shortage(name, tmp_path):
    job, folder = shortages.JOBS[name], tmp_path / "job"
    folder.mkdir()
    outcome, calls = shortages.run_rationed(job, folder)
    assert (outcome.status, shortages.judge(outcome, job, "memory", folder)) == (0, None), outcome.errors
    assert all(calls[role, "memory"] > 0 for role in ("mpiexec", "agent", "rank 0", "child"))

    generator = random.Random(harness.SEED + name)
    faults, statuses = [], []
    for (role, resource), count in calls.items():
        for first, last in refusals(resource, count, generator):
            outcome, _ = shortages.run_rationed(job, folder, role, resource, first, last)
            statuses.append(outcome.status)
            if fault := shortages.judge(outcome, job, resource, folder):
                faults.append(f"{role}, {resource}, call {first}{'' if last == first else ' on'}: {fault}")
    print(f"{len(statuses)} runs, of which {statuses.count(0)} got by")
    assert not faults, "\n".join([f"TEST_SEED={harness.SEED}", *faults])
    assert any(statuses)


@pytest.mark.parametrize("options", [[], None], ids=["mpiexec", "alone"])
def test_a_session_that_failed_to_open_leaves_the_library_as_it_was(options, tmp_path):
    job, folder = shortages.Job(1, options), tmp_path / "job"
    folder.mkdir()
    program = harness.program("exhaustion/retry")
    _, calls = shortages.run_rationed(job, folder, program=program)
    faults, outputs = [], []
    for call in range(1, calls["rank 0", "memory"] + 1):
        outcome, _ = shortages.run_rationed(job, folder, "rank 0", "memory", call, call, program)
        outputs.append(outcome.output)
        if fault := shortages.judge(outcome, job, "memory", folder):
            faults.append(f"call {call}: {fault}")
    assert not faults, "\n".join(faults)
    assert any("after a failure" in output for output in outputs)
