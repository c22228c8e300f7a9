"""The settings that give a job a GPU: the stand-in for libcuda.so.1, or with TEST_GPU=real the machine's."""

import os
from pathlib import Path

import harness
import pytest

REAL = os.environ.get("TEST_GPU") == "real"
STAND_IN = harness.BUILD / "gpu-stand-in"
PTX = harness.ROOT / "src/datatype/gpu_kernels.ptx"
TOOLKITS = [harness.conda_prefix("cuda"), Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))]

only_on_stand_in = pytest.mark.skipif(REAL, reason="it needs the stand-in's counters or failures")


def stand_in_settings(**controls):
    """The stand-in, whatever TEST_GPU says. `devices=1` sets STAND_IN_DEVICES; see stand_in/controls.h."""
    assert (STAND_IN / "libcuda.so.1").exists(), "`make gpu-stand-in` builds the stand-in"
    path = os.pathsep.join(filter(None, [str(STAND_IN), os.environ.get("LD_LIBRARY_PATH")]))
    return {"LD_LIBRARY_PATH": path} | {
        f"STAND_IN_{name.upper()}": str(value) for name, value in controls.items()
    }


def settings():
    return {} if REAL else stand_in_settings()


def added_to(others):
    """Other settings with these, and with the folders of both on the library path."""
    paths = [each["LD_LIBRARY_PATH"] for each in (others, settings()) if "LD_LIBRARY_PATH" in each]
    return settings() | others | ({"LD_LIBRARY_PATH": os.pathsep.join(paths)} if paths else {})


def with_device_buffers(program, buffers="all"):
    """The command for an unchanged program with "all" or "some" of its buffers on the stand-in's device."""
    shim = harness.program("gpu/device_buffers.so")
    assert shim.exists(), "`make programs` builds it"
    settings = stand_in_settings() | {"LD_PRELOAD": shim, "TEST_GPU_BUFFERS": buffers}
    return ["env", *(f"{name}={value}" for name, value in settings.items()), program]
