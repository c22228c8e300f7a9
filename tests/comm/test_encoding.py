"""Groups as bytes, tested apart from the library."""

import harness


def test_group_that_spans_jobs():
    result = harness.run([harness.program("comm/encoding")])
    assert (result.returncode, result.stderr) == (0, "")
