"""Ends `make check-gpu` before it builds anything, unless NVIDIA's driver has a device."""

import ctypes
import sys

ADVICE = "`make check-gpu TEST_GPU=stand-in` runs the same steps without one."

try:
    result = ctypes.CDLL("libcuda.so.1").cuInit(0)
except OSError as error:
    sys.exit(f"There is no GPU to check: {error}. {ADVICE}")
if result != 0:
    sys.exit(f"There is no GPU to check: cuInit fails with error {result}. {ADVICE}")
