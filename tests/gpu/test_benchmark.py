"""The benchmark of `make check-gpu` checks its data and judges the goals. No test here judges a time."""

import os
import sys

import gpu
import harness
import pytest

CASES = ["device", "pageable", "pinned", "latency", "allreduce", "face"]

# A profiling layer under which no data arrives after the first message.
LOSSY = """
#include <mpi.h>
int MPI_Recv(void *data, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm, MPI_Status *status) {
    static double elsewhere[1 << 17];
    static int calls;
    return PMPI_Recv(calls++ ? elsewhere : data, count, type, from, tag, comm, status);
}
int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    return PMPI_Allreduce(in, out, count, type, op == MPI_SUM ? MPI_MAX : op, comm);
}
"""


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_a_trial_runs_each_case_beside_a_peer_and_gives_no_times(tmp_path):
    """Dunlin poses as an Open MPI that fails over UCX, and on the face."""
    facts = [f"path:incdir:{harness.BUILD}/include", f"path:libdir:{tmp_path}"]
    facts += ["mca:mpi:base:param:mpi_built_with_cuda_support:value:true"]
    (tmp_path / "facts").write_text("\n".join(facts))
    (tmp_path / "libmpi.so").symlink_to(harness.LIBRARY)
    (tmp_path / harness.LIBRARY.name).symlink_to(harness.LIBRARY)
    script(tmp_path / "ompi_info", 'cat "${0%/*}/facts"')
    script(
        tmp_path / "mpiexec", f'case "$OMPI_MCA_pml $*" in ucx*|*face) exit 3; esac; "{harness.MPIEXEC}" "$@"'
    )
    command = [sys.executable, "-B", harness.ROOT / "bench/gpu_report.py", harness.BUILD, "--trial"]
    result = harness.run(command, env=gpu.settings() | {"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert result.returncode == 0, result.stderr
    rows = [f"| {case} | right | {'–' if case == 'face' else 'right'} |" for case in CASES]
    assert result.stdout.splitlines()[-len(CASES) :] == rows
    assert "Open MPI, UCX is left out from device on" in result.stderr
    assert "Open MPI is left out from face on" in result.stderr


def test_wrong_data_is_noticed(tmp_path):
    options = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-o", tmp_path / "gpu"]
    (tmp_path / "lossy.c").write_text(LOSSY)
    harness.output_of([harness.MPICC, *options, harness.ROOT / "bench/gpu.c", tmp_path / "lossy.c", "-ldl"])
    for case in CASES:
        result = harness.mpiexec(2, tmp_path / "gpu", "--small", case, env=gpu.settings())
        assert result.stdout == "" and "the data that arrived is wrong" in result.stderr, case


@pytest.mark.parametrize(
    ("name", "seconds", "other", "verdict"),
    [
        ("device", 1.11, None, "met"),
        ("pageable", 1.12, 100, "MISSED"),
        ("latency", 1.19, 0.1, "met"),
        ("latency", 1.21, None, "MISSED"),
        ("allreduce", 5, 15.1, "met"),
        ("face", 0.5, 4.9, "MISSED"),
        ("face", 0.5, None, "not judged"),
    ],
)
def test_goals_beside_a_copy_of_one_second(name, seconds, other, verdict, monkeypatch):
    monkeypatch.syspath_prepend(harness.ROOT / "bench")
    import gpu_report

    (case,) = [case for case in gpu_report.CASES if case.name == name]
    row = dict(zip(gpu_report.HEADINGS, gpu_report.cells(case, seconds, 1, other), strict=True))
    assert (row["speed to copy"], row["verdict"]) == (f"{1 / seconds:.2f}", verdict)
