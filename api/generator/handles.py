"""Writes the conversions between an ABI's handles and the core's objects.

Predefined objects have the first indices of their slabs, in the order of the table of constants,
so an index means the same in every ABI and may cross the wire.
"""

from collections.abc import Iterator

from .abis import STANDARD, Abi
from .kinds import HANDLES, Handle
from .table import Constant

CONVERSIONS = """
struct {kind};

/* The live object behind a handle, or NULL. */
static inline struct {kind} *{kind}_from_handle({c_type} handle)
{{
    return object_find({tag}, abi_index({tag}, (uintptr_t)handle));
}}

/* The null handle stands for NULL. */
static inline {c_type} {kind}_to_handle(const struct {kind} *object)
{{
    return ({c_type})abi_handle({tag}, object ? object_index(object) : 0);
}}

static inline int check_{kind}({c_type} handle, const char *name, struct {kind} **object)
{{
    *object = {kind}_from_handle(handle);
    if (likely(*object))
        return MPI_SUCCESS;
    if (handle == {null})
        return fail({error_class}, "%s is {null}", name);
    return fail({error_class}, "%s is not a valid {noun}; it may have been freed or never set", name);
}}"""

# Open MPI's programs copy this many bytes of a predefined object, and the loader checks the number.
OBJECT_SIZES = {
    "comm": 512,
    "datatype": 512,
    "win": 512,
    "session": 512,
    "op": 2048,
    "errhandler": 1024,
    "file": 1536,
}
USUAL_OBJECT_SIZE = 256

PredefinedObjects = dict[str, list[Constant]]


def predefined_objects(constants: list[Constant]) -> PredefinedObjects:
    """For each kind, one constant for each distinct value, the null handle first."""
    objects = {}
    for kind, handle in HANDLES.items():
        distinct: dict[int, Constant] = {}
        for constant in constants:
            if constant.c_type == handle.c_type:
                distinct.setdefault(constant.value, constant)
        objects[kind] = list(distinct.values())
    return objects


def index_name(handle: Handle, constant: Constant) -> str:
    stem = constant.name.removeprefix(f"{handle.namespace}_").removeprefix(f"{handle.prefix}_")
    return f"{handle.prefix}_{stem}"


def indices_header(objects: PredefinedObjects) -> Iterator[str]:
    yield "/* The kinds of object and the indices of the predefined ones. Generated. */"
    yield "#pragma once\n"
    yield "enum object_kind {"
    yield from (f"    OBJECT_{handle.prefix}," for handle in HANDLES.values())
    yield "    OBJECT_KINDS\n};"
    for kind, handle in HANDLES.items():
        yield "\nenum {"
        yield from (f"    {index_name(handle, constant)}," for constant in objects[kind])
        yield f"    {handle.prefix}_PREDEFINED\n}};"
    counts = ", ".join(f"{handle.prefix}_PREDEFINED" for handle in HANDLES.values())
    yield f"\n#define OBJECT_PREDEFINED_COUNTS {{{counts}}}"


def handles_header(abi: Abi, objects: PredefinedObjects) -> Iterator[str]:
    yield "/* Conversions between handles and objects. Generated. */"
    yield "#pragma once\n"
    yield f'#include "base/abi_{abi.name}.h"\n#include "base/error.h"'
    for kind, handle in HANDLES.items():
        yield CONVERSIONS.format(
            kind=kind, tag=f"OBJECT_{handle.prefix}", null=objects[kind][0].name, **vars(handle)
        )


def index_table(objects: PredefinedObjects) -> Iterator[str]:
    yield "const uint8_t abi_predefined_index[OBJECT_KINDS][ABI_PREDEFINED_LIMIT] = {"
    for kind, handle in HANDLES.items():
        cells = (f"[{each.value}] = {index_name(handle, each)}" for each in objects[kind])
        yield f"    {{{', '.join(cells)}}},"
    yield "};\n"


def exported_symbols(constants: list[Constant]) -> Iterator[str]:
    sizes = {handle.c_type: OBJECT_SIZES.get(kind, USUAL_OBJECT_SIZE) for kind, handle in HANDLES.items()}
    for each in {each.symbol: each for each in constants if each.symbol}.values():
        if each.c_type in sizes:
            yield f"_Alignas(16) char {each.symbol}[{sizes[each.c_type]}];"
        else:
            role = next(role for role in ("DUP", "COPY", "DELETE") if role in each.name)
            owner = {"TYPE": "MPI_Datatype", "WIN": "MPI_Win"}.get(each.name.split("_")[1], "MPI_Comm")
            yield f"PREDEFINED_{role}_CALLBACK({each.symbol}, {owner})"
    for each in constants:
        if each.is_variable:
            yield f"#undef {each.name}"
            yield f"EXPORT {each.c_type} const {each.name} = ({each.c_type}){each.value};"


def handles_source(abi: Abi, constants: list[Constant], objects: PredefinedObjects) -> Iterator[str]:
    yield "/* The values and names of the predefined handles. Generated. */"
    yield '#include "abi/callbacks.h"\n#include "api/handles.h"\n'
    if abi == STANDARD:
        yield from index_table(objects)
    yield "const struct predefined *const abi_predefined[OBJECT_KINDS] = {"
    for kind in HANDLES:
        cells = (f'{{(uintptr_t){each.name}, "{each.name}", {each.value}}}' for each in objects[kind])
        yield f"    (const struct predefined[]){{{', '.join(cells)}}},"
    yield "};\n"
    yield from exported_symbols(constants)
