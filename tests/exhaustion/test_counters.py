"""Counters near their limits."""

import harness
import pytest


@pytest.mark.sanitize
def test_counters_pass_their_limits():
    result = harness.run([harness.program("exhaustion/counters")])
    assert (result.returncode, result.stderr) == (0, ""), f"TEST_SEED={harness.SEED}"
