import re

import harness
import pytest


def figures(trial, ranks, label, env=None):
    result = harness.mpiexec(ranks, harness.program("p2p/limits"), trial, env=env)
    harness.assert_passed(result, ranks)
    return [int(number) for number in re.findall(rf"^{label} (\d+)$", result.stdout, re.MULTILINE)]


def test_a_flood_of_unexpected_messages_takes_under_100_mib():
    peaks = figures("flood", 2, "peak KiB")
    assert len(peaks) == 2
    assert max(peaks) < 100 * 1024


@pytest.mark.parametrize("single_copy", ["auto", "off"])
def test_a_message_may_exceed_4_gib(single_copy):
    result = harness.mpiexec(
        2, harness.program("p2p/limits"), "huge", env={"DUNLIN_SINGLE_COPY": single_copy}
    )
    harness.assert_passed(result, 2)


@pytest.mark.parametrize(("ranks", "transports"), [(2, "shm"), (4, "shm"), (4, "tcp")])
def test_a_waiting_rank_uses_under_a_hundredth_of_a_core(ranks, transports):
    used = figures("idle", ranks, "processor microseconds", env={"DUNLIN_TRANSPORTS": transports})
    assert len(used) == ranks
    assert max(used) < 10_000
