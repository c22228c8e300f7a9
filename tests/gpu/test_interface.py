"""Holds our declarations of the driver's interface against NVIDIA's cuda.h, and the kernels against ptxas."""

import re
from pathlib import Path

import gpu
import harness
import pytest

# The stand-in defines its functions with these same declarations.
COMPARISON = r"""
#include <cuda.h>

#include "cuda_api.h"

#if CUDA_VERSION >= 13000
#undef cuCtxCreate
#define cuCtxCreate cuCtxCreate_v2
CUresult cuCtxCreate(CUcontext *context, unsigned flags, CUdevice device);
#endif

#define SAME_TYPE(one, other) __builtin_types_compatible_p(one, other)
#define TEXT(name) #name

#define FUNCTION(name, suffix, parameters)                                                        \
    _Static_assert(SAME_TYPE(__typeof__(name), cuda_result parameters), "prototype of " #name);   \
    _Static_assert(__builtin_strcmp(TEXT(name), #name #suffix) == 0, "symbol of " #name);
ALL_CUDA_FUNCTIONS(FUNCTION)

#define CONSTANT(name, value) _Static_assert(name == (value), "value of " #name);
#define RENAMED_CONSTANT(ours, name, value) _Static_assert(name == (value), "value of " #name);
CUDA_CONSTANTS(RENAMED_CONSTANT)
MORE_CUDA_CONSTANTS(CONSTANT)

_Static_assert((size_t)CUDA_LEGACY_STREAM == (size_t)CU_STREAM_LEGACY, "the legacy stream");
_Static_assert((size_t)CUDA_PER_THREAD_STREAM == (size_t)CU_STREAM_PER_THREAD, "the per-thread stream");

#define FIELD(type, ours, theirs)                                                                 \
    _Static_assert(sizeof(struct type) == sizeof(type) &&                                         \
                   offsetof(struct type, ours) == offsetof(type, theirs) &&                       \
                   sizeof((struct type){0}.ours) == sizeof((type){0}.theirs), "field " #theirs);
FIELD(cuda_allocation_properties, type, type)
FIELD(cuda_allocation_properties, location.type, location.type)
FIELD(cuda_allocation_properties, location.id, location.id)
FIELD(cuda_access, location, location)
FIELD(cuda_access, flags, flags)

_Static_assert(sizeof(CUipcMemHandle) == HANDLE_SIZE, "the size of an IPC handle");
"""

HANDLE_SIZE = """
#include "cuda_api.h"
int main(void) { return __builtin_printf("%zu", sizeof(cuda_ipc_handle)) < 0; }
"""

SYMBOLS = """
#include "cuda_api.h"
#define SYMBOL(name, suffix, parameters) @name##suffix
ALL_CUDA_FUNCTIONS(SYMBOL)
"""


@pytest.fixture(scope="module")
def toolkit():
    """conda-forge's, whose release is known, or else the machine's."""
    found = [prefix for prefix in gpu.TOOLKITS if (prefix / "bin/ptxas").exists()]
    harness.need(found, f"CUDA's headers and ptxas in {' or '.join(map(str, gpu.TOOLKITS))}")
    return found[0]


def run_gcc(source, *options):
    command = [harness.need_program("gcc"), "-x", "c", "-I", Path(__file__).parent, *options, "-"]
    return harness.output_of(command, stdin=source)


def test_declarations_match_the_header(toolkit, tmp_path):
    run_gcc(HANDLE_SIZE, "-o", tmp_path / "size")
    size = harness.output_of([tmp_path / "size"])
    header = next(
        path for pattern in ("include", "targets/*/include") for path in toolkit.glob(f"{pattern}/cuda.h")
    )
    run_gcc(COMPARISON, "-fsyntax-only", "-I", header.parent, f"-DHANDLE_SIZE={size}")


@gpu.only_on_stand_in
def test_stand_in_exports_what_is_declared():
    declared = set(re.findall(r"@(\w+)", run_gcc(SYMBOLS, "-E")))
    symbols = harness.output_of(["nm", "--dynamic", "--defined-only", gpu.STAND_IN / "libcuda.so.1"])
    assert set(re.findall(r" (cu\w+)", symbols)) == declared


@pytest.mark.parametrize("choose", [min, max], ids=["oldest", "newest"])
def test_ptxas_accepts_the_kernels(toolkit, choose, tmp_path):
    ptxas = toolkit / "bin/ptxas"
    known = map(int, re.findall(r"'sm_(\d+)'", harness.output_of([ptxas, "--help"])))
    architecture = choose(number for number in known if number >= 50)
    harness.output_of(
        [ptxas, "--warning-as-error", f"--gpu-name=sm_{architecture}", gpu.PTX, "-o", tmp_path / "cubin"]
    )


def test_ptx_is_made_from_the_source(tmp_path):
    harness.need_program("clang-14")
    made = tmp_path / "made.ptx"
    harness.output_of(["make", "-C", harness.ROOT, "gpu-kernels", f"GPU_PTX={made}"], env={"MAKEFLAGS": ""})
    assert made.read_bytes() == gpu.PTX.read_bytes(), "`make gpu-kernels` brings it up to date"
