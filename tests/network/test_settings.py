"""Ranks whose settings differ either work together, or fail with a message that names them and the values."""

import re

import harness
import pytest

SCENARIO = harness.program("network/scenario")
SPAWNER = harness.program("ucx/spawner")
ONE_HOST = "node1:4"
TWO_HOSTS = "node1:2,node2:2"


def run_halves(cluster, hosts, name, values, *command):
    """Ranks 0 and 1 get the first value, and ranks 2 and 3 the second."""
    first, second = (["-n", 2, "-env", f"DUNLIN_{name}", value, *command] for value in values)
    return cluster.run([harness.MPIEXEC, "--timeout", 60, "-hosts", hosts, *first, ":", *second])


@pytest.mark.parametrize(
    ("hosts", "name", "values"),
    [
        (ONE_HOST, "TRANSPORTS", ("tcp", "")),
        (TWO_HOSTS, "TRANSPORTS", ("shm", "tcp")),
        (TWO_HOSTS, "TRANSPORTS", ("", "shm")),
        (ONE_HOST, "CHECK", ("on", "off")),
        (TWO_HOSTS, "CHECK", ("off", "on")),
        (ONE_HOST, "ALGORITHMS", ("", "bcast-binomial")),
        (TWO_HOSTS, "ALGORITHMS", ("bcast-binomial", "allreduce-halving")),
    ],
)
def test_a_difference_that_matters_is_named(cluster, hosts, name, values):
    result = run_halves(cluster, hosts, name, values, SCENARIO, "greet")
    pattern = (
        rf": rank (\d)(?: on \w+)? [^:]*:? ?DUNLIN_{name}(?:, which)? is (\S+) there and (\S+) for rank (\d)"
    )
    found = re.search(pattern, result.stderr)
    assert result.returncode != 0 and found, result.stderr
    for rank, value in (found.group(1, 2), found.group(4, 3)):
        assert value == (values[int(rank) // 2] or "unset")


@pytest.mark.parametrize("hosts", [ONE_HOST, TWO_HOSTS])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("TRANSPORTS", ("tcp,shm", "")),
        ("ALGORITHMS", ("bcast-binomial,allreduce-halving", "allreduce-halving, bcast-binomial")),
        ("BUFFER_LIMIT", ("0", "")),
        ("SINGLE_COPY", ("off", "")),
        ("PROFILE", ("on", "")),
        ("PROGRESS_THREAD", ("on", "")),
        ("WAKEUPS", ("strict", "")),
    ],
)
def test_other_differences_do_no_harm(cluster, hosts, name, values):
    result = run_halves(cluster, hosts, name, values, SCENARIO, "mix")
    result.stderr = result.stderr.partition("mpiexec: profile of")[0]
    harness.assert_passed(result, 4)


def test_one_host_may_do_without_shared_memory(cluster):
    harness.assert_passed(run_halves(cluster, TWO_HOSTS, "TRANSPORTS", ("tcp", ""), SCENARIO, "mix"), 4)


@pytest.mark.parametrize(
    ("name", "values"), [("TRANSPORTS", ("shm", "tcp")), ("ALGORITHMS", ("", "bcast-binomial"))]
)
def test_a_child_whose_settings_conflict_with_its_parents_is_named(name, values):
    variable = f"DUNLIN_{name}"
    command = ["env", f"{variable}={values[0]}", SPAWNER, "localhost", 1]
    result = harness.mpiexec(1, "--timeout", 60, *command, env={variable: values[1]})
    assert result.returncode != 0
    assert re.search(rf"of another job.*{variable}.* is \S+ there and \S+ for rank 0", result.stderr), result
