"""Every transport keeps the one interface."""

import re

import fabrics
import harness
import pytest
import ucx

CONFORMANCE = "transport/conformance"
ALERT_SLEEPERS = {"DUNLIN_SPIN_TIME": "0", "DUNLIN_WAKEUPS": "strict"}
SUMMARY = re.compile(r"at most (\d+) in flight, (.*)\n")


def summary_of(result):
    summary = SUMMARY.fullmatch(result.stderr)
    assert summary, result.stderr
    result.stderr = ""
    harness.assert_passed(result, 2)
    return int(summary[1]), summary[2]


@pytest.mark.sanitize
@pytest.mark.parametrize(("name", "remote_access"), [("shm", "get and put"), ("tcp", "packets")])
def test_built_in(tmp_path, name, remote_access):
    result = harness.mpiexec(
        2, harness.installed_in(tmp_path, CONFORMANCE), name, env=ALERT_SLEEPERS | {"DUNLIN_TRANSPORTS": name}
    )
    assert summary_of(result) == (0, remote_access)


@pytest.mark.parametrize(("release", "transport"), ucx.VARIANTS)
def test_ucx(tmp_path, release, transport):
    result = harness.mpiexec(
        2,
        harness.installed_in(tmp_path, CONFORMANCE),
        "ucx",
        env=ALERT_SLEEPERS | ucx.settings(release, transport),
    )
    most_in_flight, remote_access = summary_of(result)
    assert most_in_flight > 1 and remote_access == "atomics"


@pytest.mark.guest
@pytest.mark.parametrize(
    ("name", "release"),
    [pytest.param(*each, marks=[pytest.mark.long] * (each[1] == "system")) for each in fabrics.ON_VERBS],
)
def test_on_verbs(rdma_guests, name, release):
    prefix = rdma_guests.shared / f"{name}-{release}"
    prefix.mkdir()
    program = harness.installed_in(prefix, CONFORMANCE)
    result = rdma_guests.mpiexec(2, program, name, env=fabrics.on_verbs(name, release), timeout=200)
    assert summary_of(result)[1] == "get and put"
