"""mpiexec -n RANKS python arrays.py LIBRARY: passes that library's arrays on the first GPU to mpi4py.

LIBRARY is cupy, torch or jax; or interface or dlpack, for bare memory of the driver's behind the CUDA Array
Interface or DLPack.
"""

import ctypes
import functools
import struct
import sys
import types
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_void_p

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
NEXT, PREVIOUS = (WORLD.rank + 1) % WORLD.size, (WORLD.rank - 1) % WORLD.size
PERIOD = 8  # the sums are then exact in bfloat16
STRUCT_CODES = {"float32": "f", "float16": "e"}


def pattern(count, start):
    return [start + index % PERIOD for index in range(count)]


def call(name, *arguments):
    result = getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments)
    assert result == 0, f"{name} gave {result}"


@functools.cache
def primary_context():
    context = c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    return context


class Memory:
    """A vector on the device that holds the pattern."""

    def __init__(self, count, start, dtype):
        self.count, self.item_size = count, struct.calcsize(STRUCT_CODES[dtype])
        self.layout = struct.Struct(f"{count}{STRUCT_CODES[dtype]}")
        self.address, size = c_void_p(), c_size_t(self.layout.size)
        call("cuCtxSetCurrent", primary_context())
        call("cuMemAlloc_v2", byref(self.address), size)
        call("cuMemcpyHtoD_v2", self.address, self.layout.pack(*pattern(count, start)), size)

    def tolist(self):
        data = ctypes.create_string_buffer(self.layout.size)
        call("cuMemcpyDtoH_v2", data, self.address, c_size_t(len(data)))
        return list(self.layout.unpack(data))


class InterfaceArray(Memory):
    @property
    def __cuda_array_interface__(self):
        data = (self.address.value, False)
        return {"version": 3, "shape": (self.count,), "typestr": f"<f{self.item_size}", "data": data}


class ManagedTensor(ctypes.Structure):
    """DLPack's DLManagedTensor."""

    _fields_ = [
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("dimensions", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", c_void_p),
        ("byte_offset", c_int64),
        ("manager", c_void_p),
        ("deleter", c_void_p),
    ]


class DlpackArray(Memory):
    CUDA = FLOAT = 2
    CAPSULE_NAME = b"dltensor"

    def __dlpack_device__(self):
        return self.CUDA, 0

    def __dlpack__(self, stream=None):
        shape = (c_int64 * 1)(self.count)
        self.tensor = ManagedTensor(self.address, (self.CUDA, 0), 1, self.FLOAT, 8 * self.item_size, 1, shape)
        signature = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)
        return signature(("PyCapsule_New", ctypes.pythonapi))(byref(self.tensor), self.CAPSULE_NAME, None)


# CuPy and PyTorch compute on the legacy default stream, for which Dunlin waits.
def cupy_array(count, start, dtype):
    import cupy

    return (cupy.arange(count) % PERIOD + start).astype(dtype)


def torch_array(count, start, dtype):
    import torch

    return (torch.arange(count, device="cuda") % PERIOD + start).to(getattr(torch, dtype))


def jax_array(count, start, dtype):
    """JAX has its own streams, so the program must wait. Its DLPack takes mpi4py's -1 for a stream."""
    import jax

    array = (jax.numpy.arange(count) % PERIOD + start).astype(dtype)
    assert [device.platform for device in array.devices()] == ["gpu"], "JAX does not use the GPU"
    array.block_until_ready()
    return types.SimpleNamespace(owner=array, __cuda_array_interface__=array.__cuda_array_interface__)


# What makes the arrays to send and to receive into. JAX's cannot be changed.
LIBRARIES = {
    "interface": (InterfaceArray, InterfaceArray),
    "dlpack": (DlpackArray, DlpackArray),
    "cupy": (cupy_array, cupy_array),
    "torch": (torch_array, torch_array),
    "jax": (jax_array, InterfaceArray),
}
make_source, make_target = LIBRARIES[sys.argv[1]]


def operands(count, dtype="float32"):
    return make_source(count, WORLD.rank + 1, dtype), make_target(count, -PERIOD, dtype)


def sums(count):
    return [WORLD.size * value + sum(range(WORLD.size)) for value in pattern(count, 1)]


def try_messages(count):
    source, target = operands(count)
    WORLD.Sendrecv(source, NEXT, recvbuf=target, source=PREVIOUS)
    assert target.tolist() == pattern(count, PREVIOUS + 1)

    source, target = operands(count)
    evens = MPI.FLOAT.Create_vector(count // 2, 1, 2).Commit()
    MPI.Request.Waitall([WORLD.Irecv([target, 1, evens], PREVIOUS), WORLD.Isend([source, 1, evens], NEXT)])
    evens.Free()
    values = target.tolist()
    assert (values[::2], values[1::2]) == (pattern(count, PREVIOUS + 1)[::2], pattern(count, -PERIOD)[1::2])


def try_collectives(count):
    source, target = operands(count)
    WORLD.Allreduce(source, target)
    assert target.tolist() == sums(count)

    source, target = operands(count)
    WORLD.Iallreduce(source, target, MPI.MAX).Wait()
    assert target.tolist() == pattern(count, WORLD.size)


def try_window(count):
    source, target = operands(count)
    window = MPI.Win.Create(target, comm=WORLD)
    window.Fence()
    window.Put(source, NEXT)
    window.Fence()
    window.Free()
    assert target.tolist() == pattern(count, PREVIOUS + 1)


def try_narrow_reals(count, dtype, name):
    """mpi4py has these datatypes from 4.1 on, if the MPI that it was built for has them."""
    datatype = getattr(MPI, name, MPI.DATATYPE_NULL)
    if datatype == MPI.DATATYPE_NULL:
        print(f"skipped {dtype}: this mpi4py has no MPI.{name}")
        return
    source, target = operands(count, dtype)
    WORLD.Allreduce([source, datatype], [target, datatype])
    assert target.tolist() == sums(count)


assert MPI.Get_library_version().startswith("Dunlin")
for length in (4, 40_000):
    try_messages(length)
    try_collectives(length)
    try_window(length)
try_narrow_reals(1000, "float16", "FLOAT16_T")
if make_target is torch_array:
    try_narrow_reals(1000, "bfloat16", "BFLOAT16_T")
sys.stdout.write(f"passed on rank {WORLD.rank} of {WORLD.size}\n")
