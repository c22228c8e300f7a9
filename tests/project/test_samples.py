"""The example and the benchmark build cleanly with mpicc, and run."""

import harness
import pytest


def build(source, folder):
    options = ["-std=c11", "-O2", "-Wall", "-Wextra", "-Werror", "-pthread"]
    harness.output_of([harness.MPICC, *options, harness.ROOT / source, "-o", folder / "sample", "-lm"])
    return folder / "sample"


@pytest.fixture(scope="module")
def heat(tmp_path_factory):
    return build("examples/heat.c", tmp_path_factory.mktemp("heat"))


def test_heat_gives_the_same_answer_on_any_grid(heat):
    outputs = [harness.output_of([harness.MPIEXEC, "-n", ranks, heat]) for ranks in (1, 3, 4)]
    (verdict,) = {output.splitlines()[-1] for output in outputs}
    assert verdict.endswith(": correct")


def test_bench_runs_the_cases_asked_for(tmp_path):
    bench = build("bench/bench.c", tmp_path)
    rows = harness.output_of([harness.MPIEXEC, "-n", 2, bench, "barrier", "fetch-add"]).splitlines()[2:]
    assert [row.split()[0] for row in rows] == ["barrier", "fetch-add"]
    assert all(float(row.split()[2]) > 0 for row in rows)
    for mistake in ("no-such-case", "latency:", "latency:-1", "latency:4k", "threads", "--sample=x"):
        assert harness.mpiexec(2, bench, mistake).returncode == 2
