"""The stand-in catches what it is meant to, and `pytest --gpu` really puts buffers on its device."""

import gpu
import harness
import pytest

pytestmark = gpu.only_on_stand_in


def run_strictness(*arguments, **controls):
    program = harness.program("gpu/strictness")
    return harness.mpiexec(1, program, gpu.PTX, *arguments, env=gpu.stand_in_settings(**controls))


def test_work_is_late_and_counted():
    harness.assert_passed(run_strictness(), 1)


@pytest.mark.parametrize(
    "mistake", ["pageable", "short", "misaligned", "unmapped", "other-device", "other-context"]
)
def test_bad_access_of_a_kernel_breaks_its_context(mistake):
    result = run_strictness(mistake)
    assert result.returncode == 0, result.stderr
    assert result.stderr.startswith("CUDA stand-in: a kernel on GPU 0 touches 0x")


def test_a_broken_context_fails_only_calls_with_its_buffers():
    program = harness.program("gpu/coexistence")
    result = harness.mpiexec(2, program, "go_on_after_a_fault", env=gpu.stand_in_settings())
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("CUDA stand-in: a copy on GPU 0 touches 0x") == 2


@pytest.mark.parametrize(
    ("controls", "complaint"),
    [
        ({"fail": "cuMemFree:99:1,cuModuleLoadData:2+:218"}, "cuModuleLoadData(&module, ptx) is 218"),
        ({"fail": "cuMisspelt:1:1"}, "it has no function cuMisspelt"),
        ({"memory": 1024}, "cuMemAlloc(&address, bytes) is 2,"),
        ({"devices": 0}, "cuInit(0) is 100"),
        ({"version": 11080}, "cuCtxGetId is 0"),
    ],
)
def test_settings(controls, complaint):
    result = run_strictness(**controls)
    assert result.returncode != 0
    assert complaint in result.stderr


@pytest.mark.parametrize("buffers", ["all", "some"])
def test_unchanged_program_has_its_buffers_on_the_device(buffers):
    command = gpu.with_device_buffers(harness.program("datatype/ops"), buffers)
    result = harness.mpiexec(1, *command, env={"STAND_IN_FAIL": "cuLaunchKernel:1+:719"})
    assert "MPI_Reduce_local(" in result.stderr
