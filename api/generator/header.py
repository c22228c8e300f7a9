"""Writes mpi.h."""

from collections.abc import Iterator
from itertools import permutations

from .abis import STANDARD, Abi
from .kinds import HANDLES, STANDARD_HANDLES
from .signatures import signature
from .table import Area, Constant

TOOL_HANDLES = ["enum", "cvar_handle", "pvar_handle", "pvar_session", "event_registration", "event_instance"]
ENUMERATIONS = ["MPI_T_source_order", "MPI_T_cb_safety"]

OPENING = """\
/* MPI 5.0 for C, with the {abi} ABI. Generated from Dunlin's API table. */
#ifndef MPI_H_ABI
#define MPI_H_ABI
#define MPI_INCLUDED

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

typedef intptr_t MPI_Aint;
typedef int64_t MPI_Offset;
typedef int64_t MPI_Count;
typedef int MPI_Fint;
"""

# These are not in mpi-ext.h, since AMReX and PyTorch include that only if OPEN_MPI is defined.
CUDA_MACROS = """
/* Programs test these before they call MPIX_Query_cuda_support. */
#define MPIX_CUDA_AWARE_SUPPORT 1
#define OMPI_HAVE_MPI_EXT_CUDA 1"""

CLOSING = """
#ifdef __cplusplus
}
#endif

#endif"""


def types(abi: Abi, constants: list[Constant], callbacks: Area) -> Iterator[str]:
    yield "typedef struct {\n" + "".join(f"    int {field};\n" for field in abi.status) + "} MPI_Status;"
    yield "typedef MPI_Status MPI_F08_status;\n"
    for kind, handle in HANDLES.items():
        pointer = f"struct {handle.c_type.replace('_', '_ABI_')} *"
        yield f"typedef {'int ' if abi.has_integer_handles and kind != 'file' else pointer}{handle.c_type};"
    for name in TOOL_HANDLES:
        yield f"typedef struct MPI_T_{name}_t *MPI_T_{name};"
    for name in ENUMERATIONS:
        members = [f"    {each.name} = {each.value}" for each in constants if each.c_type == name]
        yield f"\ntypedef enum {name} {{\n" + ",\n".join(members) + f"\n}} {name};"
    yield ""
    for callback in callbacks.functions:
        yield f"typedef {signature(callback, callback.name)};"
        if callback.name.endswith("_errhandler_function"):
            yield f"typedef {callback.name} {callback.name.removesuffix('function')}fn;"


def symbol_declaration(constant: Constant) -> str:
    """Programs hold copies of the objects, so the library must reach them through its GOT too."""
    is_function = constant.c_type.endswith("function*")
    declared = f"{constant.c_type[:-1]} {constant.symbol}" if is_function else f"char {constant.symbol}[]"
    return f'extern __attribute__((visibility("default"))) {declared};'


def conversions_to_fortran() -> Iterator[str]:
    yield "\n/* The standard ABI has no functions for these, but programs that mix languages expect them. */"
    for handle in STANDARD_HANDLES:
        yield f"#define {handle.stem}_c2f {handle.stem}_toint"
        yield f"#define {handle.stem}_f2c {handle.stem}_fromint"
    for name in ("STATUS_IGNORE", "STATUSES_IGNORE"):
        yield f"extern MPI_Fint mpi_fortran_{name.lower()}_[];"
        yield f"#define MPI_F_{name} mpi_fortran_{name.lower()}_"
        yield f"#define MPI_F08_{name} ((MPI_F08_status *)(void *)MPI_F_{name})"
    copy = "(*(MPI_Status *)(void *)(to) = *(const MPI_Status *)(const void *)(from), MPI_SUCCESS)"
    for source, target in permutations(("c", "f", "f08"), 2):
        yield f"#define MPI_Status_{source}2{target}(from, to) {copy}"


def definition(constant: Constant) -> str:
    if constant.symbol:
        value = f"(({constant.c_type}){constant.symbol})"
    elif constant.name == "MPI_DISPLACEMENT_CURRENT":
        value = f"((MPI_Offset){constant.value})"
    elif constant.c_type != "int":
        value = f"(({constant.c_type}){constant.value})"
    else:
        value = str(constant.value) if constant.value >= 0 else f"({constant.value})"
    return f"#define {constant.name} {value}"


def header(abi: Abi, constants: list[Constant], callbacks: Area, areas: list[Area]) -> Iterator[str]:
    yield OPENING.format(abi=abi.name)
    yield from types(abi, constants, callbacks)
    yield ""
    yield from {each.symbol: symbol_declaration(each) for each in constants if each.symbol}.values()
    yield from (definition(each) for each in constants if each.c_type not in ENUMERATIONS)
    for prefix in ("", "P"):
        for area in areas:
            yield ""
            yield from (f"{signature(each, prefix + each.name)};" for each in area.functions)
    if areas and abi == STANDARD:
        yield from conversions_to_fortran()
        yield CUDA_MACROS
    yield CLOSING
