"""Counters that wrap."""

import harness
import pytest


@pytest.mark.parametrize("options", [[], ["--with-ft", "ulfm"]], ids=["plain", "tolerant"])
def test_counters_pass_their_limits(options):
    result = harness.run([harness.MPIEXEC, *options, "-n", 6, harness.program("runtime/wrapping")])
    harness.assert_passed(result, 6)
