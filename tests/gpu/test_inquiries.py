"""The queries for GPU support, the info keys on kinds of memory and the doctor, with each sort of driver."""

import re
import sys

import gpu
import harness
import pytest


def only_driver(folder):
    return {"LD_LIBRARY_PATH": str(folder)}


def no_driver(folder):
    """A file that does not load hides the machine's own driver."""
    (folder / "libcuda.so.1").touch()
    return only_driver(folder)


def toolkit_stub(folder):
    stubs = [stub for prefix in gpu.TOOLKITS for stub in prefix.glob("targets/*/lib/stubs/libcuda.so")]
    harness.need(stubs, f"CUDA's stub of libcuda.so in {' or '.join(map(str, gpu.TOOLKITS))}")
    (folder / "libcuda.so.1").symlink_to(stubs[0])
    return only_driver(folder)


def stand_in(**controls):
    return lambda folder: gpu.stand_in_settings(**controls)


@pytest.mark.parametrize(
    ("driver", "answer"),
    [(lambda folder: gpu.settings(), 1), (no_driver, 0), (toolkit_stub, 0), (stand_in(version=11080), 0)],
    ids=["fit", "none", "stub", "old"],
)
def test_answers(driver, answer, tmp_path):
    request = ["-memory-alloc-kinds", "cuda:device,rocm,mpi:alloc_mem"]
    result = harness.mpiexec(2, *request, harness.program("gpu/inquiries"), answer, env=driver(tmp_path))
    harness.assert_passed(result, 2)


@pytest.mark.parametrize("abi", ["mpich", "openmpi"])
def test_drop_in_libraries_answer_alike(abi, tmp_path):
    library = harness.BUILD / "lib/dunlin" / abi / "libmpi.so"
    harness.need(library.exists(), "the drop-in libraries")
    ask = [
        sys.executable,
        "-c",
        f"import ctypes; print(ctypes.CDLL({str(library)!r}).MPIX_Query_cuda_support())",
    ]
    assert [harness.output_of(ask, env=env) for env in (gpu.settings(), no_driver(tmp_path))] == [
        "1\n",
        "0\n",
    ]


def doctor(settings):
    """Its lines on GPUs, without the subject. It fails exactly if one says so."""
    result = harness.run([harness.DUNLIN, "doctor"], env=settings)
    lines = [" ".join(line) for line in re.findall(r"^  (\w+) +GPU +(.*)", result.stdout, re.MULTILINE)]
    assert (result.returncode, result.stderr) == (int("\n  broken " in result.stdout), ""), result.stdout
    return "\n".join(lines)


def test_the_doctor_runs_the_kernels():
    expected = r"ok the driver of CUDA \d+\.\d loads, and Dunlin's kernels run on (\d) of \1 devices? \(.+\)"
    assert re.fullmatch(expected, doctor(gpu.settings()))


ONE_WORKS = r"\nok .* on 1 of 2 devices \(Stand-in GPU\)"
DIAGNOSES = {
    "none": (no_driver, "absent NVIDIA's libcuda.so.1 does not load; .*"),
    "stub": (toolkit_stub, "absent libcuda.so.1 is the toolkit's stub, .*"),
    "old": (stand_in(version=11080), r"broken the driver of CUDA 11.8 is too old .* \(CUDA 12.0\) or later"),
    "no device": (stand_in(devices=0), "absent the driver of CUDA 13.0 finds no device; .*"),
    "mismatch": (stand_in(fail="cuInit:1:803"), "broken .* does not start: .*; after an upgrade, reboot .*"),
    "busy": (stand_in(fail="cuDevicePrimaryCtxRetain:1:46"), "absent 0 .* is busy or full, .*" + ONE_WORKS),
    "failing": (stand_in(fail="cuMemAlloc:1:999"), "broken 0 .* fails: .*" + ONE_WORKS),
    "no compiler": (
        stand_in(fail="cuModuleLoadData:2:221"),
        r"broken 1 .* does not run Dunlin's kernels, .*: cuModuleLoadData failed .* 221\).*" + ONE_WORKS,
    ),
}


@pytest.mark.parametrize(("driver", "expected"), DIAGNOSES.values(), ids=DIAGNOSES)
def test_the_doctor_names_the_cause(driver, expected, tmp_path):
    lines = doctor(driver(tmp_path))
    assert re.fullmatch(expected, lines), lines
