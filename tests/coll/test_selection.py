"""DUNLIN_ALGORITHMS."""

import harness


def test_unknown_algorithm_is_refused_with_the_known_ones():
    settings = {"DUNLIN_ALGORITHMS": "bcast-binomial,bcast-binary"}
    result = harness.mpiexec(1, harness.program("coll/neighbors"), env=settings)
    assert result.returncode != 0
    assert 'DUNLIN_ALGORITHMS names "bcast-binary"' in result.stderr
    assert "barrier-dissemination" in result.stderr
    assert "pretend-interleaved-hosts" in result.stderr
