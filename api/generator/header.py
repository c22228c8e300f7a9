"""Writes mpi.h."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations

from .abis import MPICH, OPEN_MPI, STANDARD, Abi
from .kinds import HANDLES, STANDARD_HANDLES, Handle
from .signatures import signature
from .table import Area, Constant, Function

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
typedef {wide} MPI_Offset;
typedef {wide} MPI_Count;
typedef int MPI_Fint;
"""

DEPRECATION = """\
#if defined(__clang__) || (defined(__GNUC__) && __GNUC__ >= 5)
#define DUNLIN_REPLACED_BY(name) __attribute__((__deprecated__("MPI 3.0 removed it; use " #name)))
#else
#define DUNLIN_REPLACED_BY(name)
#endif
"""

# C++ puts the tags of structs into the names of functions, so a library's header needs those of its own MPI.
STRUCT_TAGS = {
    STANDARD: {},
    MPICH: {"MPI_Status": "MPI_Status", "MPI_File": "ADIOI_FileD"},
    OPEN_MPI: {
        **{handle.c_type: f"o{handle.c_type.lower()}_t" for handle in STANDARD_HANDLES},
        "MPI_Comm": "ompi_communicator_t",
        "MPI_Session": "ompi_instance_t",
        "MPI_Status": "ompi_status_public_t",
    },
}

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


def symbol_declaration(constant: Constant) -> str:
    """Programs hold copies of the objects, so the library must reach them through its GOT too."""
    is_function = constant.c_type.endswith("function*")
    declared = f"{constant.c_type[:-1]} {constant.symbol}" if is_function else f"char {constant.symbol}[]"
    return f'extern __attribute__((visibility("default"))) {declared};'


def fortran_statuses() -> Iterator[str]:
    for name in ("STATUS_IGNORE", "STATUSES_IGNORE"):
        yield f'extern __attribute__((visibility("default"))) MPI_Fint *MPI_F_{name};'
        yield f'extern __attribute__((visibility("default"))) MPI_F08_status *MPI_F08_{name};'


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


class Header:
    """Programs get the public header. The core's has no prototypes, since it never calls a binding."""

    def __init__(self, abi: Abi, constants: list[Constant], callbacks: Area, is_public: bool) -> None:
        self.abi = abi
        self.callbacks = callbacks
        self.is_public = is_public
        # Programs take MPI_ABI_VERSION as the sign of the standard ABI.
        hides_version = is_public and abi != STANDARD
        self.constants = [each for each in constants if not (hides_version and "_ABI_" in each.name)]
        self.is_for_open_mpi = is_public and abi == OPEN_MPI

    def warning(self, entry: Constant | Function) -> str:
        return f" DUNLIN_REPLACED_BY({entry.successor})" if self.is_public and entry.successor else ""

    def status(self) -> str:
        """Open MPI's is aligned, but the core also gets Fortran's, which are arrays of integers."""
        opening = ["typedef struct", "__attribute__((__aligned__(8)))" * self.is_for_open_mpi]
        opening.append(STRUCT_TAGS[self.abi].get("MPI_Status", ""))
        fields = "".join(f"    int {field};\n" for field in self.abi.status)
        return f"{' '.join(filter(None, opening))} {{\n{fields}}} MPI_Status;"

    def handle(self, handle: Handle) -> str:
        if self.abi.has_integer_handles and handle != HANDLES["file"]:
            return f"typedef int {handle.c_type};"
        tag = STRUCT_TAGS[self.abi].get(handle.c_type, handle.c_type.replace("_", "_ABI_"))
        return f"typedef struct {tag} *{handle.c_type};"

    def types(self) -> Iterator[str]:
        yield self.status()
        yield "typedef MPI_Status MPI_F08_status;\n"
        yield from map(self.handle, HANDLES.values())
        for name in TOOL_HANDLES:
            yield f"typedef struct MPI_T_{name}_t *MPI_T_{name};"
        for name in ENUMERATIONS:
            members = [f"    {each.name} = {each.value}" for each in self.constants if each.c_type == name]
            yield f"\ntypedef enum {name} {{\n" + ",\n".join(members) + f"\n}} {name};"
        yield ""
        for callback in self.callbacks.functions:
            yield f"typedef {signature(callback, callback.name)}{self.warning(callback)};"
            if callback.name.endswith("_errhandler_function"):
                yield f"typedef {callback.name} {callback.name.removesuffix('function')}fn;"

    def definition(self, constant: Constant) -> Iterator[str]:
        c_type = "MPI_Offset" if constant.name == "MPI_DISPLACEMENT_CURRENT" else constant.c_type
        if warning := self.warning(constant):
            # A macro cannot be deprecated, but the type that it casts to can.
            c_type = f"{constant.name}_type"
            yield f"typedef {constant.c_type} {c_type}{warning};"
        if c_type != "int":
            value = f"(({c_type}){constant.symbol or constant.value})"
        else:
            value = str(constant.value) if constant.value >= 0 else f"({constant.value})"
        yield f"#define {constant.name} {value}"

    def prototypes(self, areas: list[Area]) -> Iterator[str]:
        for prefix in ("", "P"):
            for area in areas:
                yield ""
                for each in area.functions:
                    if prefix or self.abi.has_large_counts or not each.large:
                        yield f"{signature(each, prefix + each.name)}{self.warning(each)};"

    def lines(self, areas: list[Area]) -> Iterator[str]:
        yield OPENING.format(abi=self.abi.name, wide="long long" if self.is_for_open_mpi else "int64_t")
        yield from [DEPRECATION] * self.is_public
        yield from self.types()
        yield ""
        yield from {each.symbol: symbol_declaration(each) for each in self.constants if each.symbol}.values()
        for constant in self.constants:
            if constant.c_type not in ENUMERATIONS:
                yield from self.definition(constant)
        if self.is_public:
            yield from self.prototypes(areas)
            yield from conversions_to_fortran() if self.abi == STANDARD else fortran_statuses()
            yield CUDA_MACROS
        yield CLOSING
