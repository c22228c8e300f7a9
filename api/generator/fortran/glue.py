"""Writes the C functions behind Fortran's procedures. They convert, and call the C interface."""

import re
from collections.abc import Iterator

from ..abis import Abi
from ..bindings import indent
from ..kinds import HANDLES, POINTER_KINDS
from ..signatures import element_type, is_callback
from ..table import Area, Constant, Parameter
from . import foreign
from .procedures import WITH_POINTER_FORM, Procedure, is_choice, is_text, procedures

# C counts the end of the string in these, and Fortran doesn't.
STRING_SIZES = {"buflen", "pset_len"}
AT_ROOT = "fortran_is_root(*comm, *root)"
ADDRESS_SUFFICES = re.compile("MPI_(Get_address|Free_mem|Win_detach|Fetch_and_op|Compare_and_swap|.*_end)")


class Glue:
    """The parts of one procedure's body, gathered parameter by parameter."""

    def __init__(self, abi: Abi, procedure: Procedure) -> None:
        self.abi = abi
        self.procedure = procedure
        self.function = procedure.function
        self.declarations: list[str] = []
        self.before: list[str] = []
        self.after: list[str] = []
        self.has_copies = False
        self.values = {each.name: self.convert(each) for each in procedure.parameters}
        if procedure.is_f08:
            for parameter in filter(is_choice, procedure.parameters):
                self.describe_section(parameter)
        if self.has_copies and "request" in self.values:
            is_persistent = str(procedure.stem.endswith("_init")).lower()
            self.after.append(f"copies_hold(&glue, *request, {is_persistent});")
        if procedure.has_error:
            self.declarations.append("int *ierror")
        self.declarations += [f"size_t {each.name}_length" for each in procedure.parameters if is_text(each)]

    def convert(self, parameter: Parameter) -> str:
        if is_choice(parameter):
            return self.choice(parameter.name)
        if is_text(parameter):
            return self.text(parameter)
        if parameter.kind in HANDLES:
            self.declarations.append(f"int *{parameter.name}")
            return self.handle(parameter) if parameter.length is None else self.handles(parameter)
        if is_callback(parameter):
            self.declarations.append(f"any_function *{parameter.name}")
            return parameter.name
        if parameter.kind == "old_aint":
            return self.narrow_address(parameter)
        if parameter.kind == "attribute" or parameter.name == "extra_state":
            return self.attribute(parameter)
        return (
            self.pointer(parameter) if parameter.kind in POINTER_KINDS | {"range"} else self.number(parameter)
        )

    def choice(self, name: str) -> str:
        self.declarations.append(f"void *{name}")
        if self.procedure.is_f08:
            reader = "shape_from_standard" if self.procedure.is_bound_to_c else "shape_from_native"
            self.before += [f"struct array_shape {name}_shape;", f"{reader}(&{name}_shape, {name});"]
        return f"fortran_address({name})"

    def number(self, parameter: Parameter) -> str:
        name = parameter.name
        self.declarations.append(f"{element_type(parameter, self.function.large)} *{name}")
        if name in STRING_SIZES:
            self.before.append(f"int {name}_c = *{name} > 0 ? *{name} + 1 : *{name};")
            self.after.append(f"*{name} = {name}_c > 0 ? {name}_c - 1 : 0;")
            return f"&{name}_c"
        if parameter.kind == "index":
            is_array = parameter.length is not None
            self.before.append(f"*{'outcount' if is_array else name} = MPI_UNDEFINED;")
            self.after.append(f"count_from_one({name}, {'*outcount' if is_array else 1});")
        if name == "array_of_errcodes":
            return f"fortran_error_codes({name})"
        if parameter.direction != "in" or parameter.length is not None:
            return name
        return f"fortran_keyval(*{name})" if name.endswith("keyval") else f"*{name}"

    def narrow_address(self, parameter: Parameter) -> str:
        name = parameter.name
        self.declarations.append(f"int *{name}")
        if parameter.length:
            return f"glue_widen(&glue, {name}, *{parameter.length})"
        if parameter.direction == "in":
            return f"*{name}"
        self.before.append(f"MPI_Aint {name}_c = 0;")
        self.after.append(f"*{name} = (int){name}_c;")
        return f"&{name}_c"

    def attribute(self, parameter: Parameter) -> str:
        name = parameter.name
        width = "int" if self.procedure.has_narrow_attributes else "MPI_Aint"
        self.declarations.append(f"{width} *{name}")
        if self.function.name == "MPI_Grequest_start":
            return name
        if parameter.direction == "in":
            return f"glue_attribute(&glue, *{name})" if parameter.kind == "attribute" else f"*{name}"
        keyval = next(each.name for each in self.function.parameters if each.name.endswith("keyval"))
        self.before.append(f"void *{name}_c = NULL;")
        value = f"fortran_attribute_value(fortran_keyval(*{keyval}), {name}_c)"
        self.after.append(f"if (!glue.error && *flag)\n    *{name} = ({width}){value};")
        return f"&{name}_c"

    def pointer(self, parameter: Parameter) -> str:
        name = parameter.name
        self.declarations.append(f"void *{name}")
        if name == "buffer_addr" and not self.procedure.is_f08:
            self.before.append(f"(void){name};")
            return "&(void *){NULL}"
        if name == "buffer_addr":
            self.after.append(
                f"if (!glue.error && *(void **){name} == MPI_BUFFER_AUTOMATIC)\n"
                f"    *(void **){name} = F08_SENTINEL(BUFFER_AUTOMATIC);"
            )
        return f"fortran_{parameter.kind}({name})" if parameter.kind in {"status", "weights"} else name

    def text(self, parameter: Parameter) -> str:
        name = parameter.name
        self.declarations.append(f"char *{name}")
        given = f"{name}, {name}_length"
        if name == "array_of_commands":
            return f"{AT_ROOT} ? glue_strings(&glue, {given}, *count) : NULL"
        if parameter.kind != "string":
            count = ", *count" * (parameter.kind == "argvs")
            return f"{AT_ROOT} ? glue_{parameter.kind}(&glue, {given}{count}) : NULL"
        if parameter.direction == "in":
            keeps_indent = self.function.name.endswith(("_set_name", "_error_string"))
            return f"glue_string(&glue, {given}, {str(keeps_indent).lower()})"
        self.before += [f"struct out_string {name}_c;", f"out_string_prepare(&{name}_c);"]
        self.after.append(f"out_string_copy_back(&{name}_c, {given});")
        return f"{name}_c.text"

    def handle(self, parameter: Parameter) -> str:
        name, handle = parameter.name, HANDLES[parameter.kind]
        given = f"P{handle.stem}_fromint(*{name})"
        if parameter.direction == "in" and parameter.kind != "request":
            return given
        initial = f"{handle.namespace}_{handle.prefix}_NULL" if parameter.direction == "out" else given
        self.before.append(f"{handle.c_type} {name}_c = {initial};")
        self.before += self.claims(parameter, f"*{name}", f"{name}_c")
        if parameter.direction == "in":
            return f"{name}_c"
        self.after.append(f"*{name} = P{handle.stem}_toint({name}_c);")
        return f"&{name}_c"

    def claims(self, parameter: Parameter, request: str, handle: str) -> list[str]:
        if parameter.kind != "request" or parameter.direction == "out":
            return []
        is_start = str(self.function.name.startswith("MPI_Start")).lower()
        return [f"copies_claim(&glue, {request}, &{handle}, {is_start});"]

    def array_length(self, parameter: Parameter) -> str:
        if parameter.length:
            return f"*{parameter.length}"
        if parameter.name in {"sendtypes", "recvtypes"}:
            is_outgoing = str(parameter.name == "sendtypes").lower()
            counter = "neighbors" if "eighbor" in self.function.name else "targets"
            count = f"fortran_count_{counter}(*comm{f', {is_outgoing}' * (counter == 'neighbors')})"
            sendbuf = "sendbuf_shape.address" if self.procedure.is_f08 else "fortran_address(sendbuf)"
            return f"{sendbuf} == MPI_IN_PLACE ? 0 : {count}" if parameter.name == "sendtypes" else count
        if parameter.name == "array_of_info":
            return f"{AT_ROOT} ? *count : 0"
        return "*max_datatypes" if parameter.kind == "datatype" else "*count"

    def handles(self, parameter: Parameter) -> str:
        name, handle = parameter.name, HANDLES[parameter.kind]
        each = f"for (int64_t i = 0; {name}_c && i < {name}_count; i++)\n    "
        initial = (
            f"MPI_{handle.prefix}_NULL"
            if parameter.direction == "out"
            else f"P{handle.stem}_fromint({name}[i])"
        )
        self.before += [
            f"int64_t {name}_count = {self.array_length(parameter)};",
            f"{handle.c_type} *{name}_c = glue_take(&glue, {name}_count, sizeof({handle.c_type}));",
            f"{each}{name}_c[i] = {initial};",
            *(each + claim for claim in self.claims(parameter, f"{name}[i]", f"{name}_c[i]")),
        ]
        if parameter.direction != "in":
            self.after.append(f"{each}{name}[i] = P{handle.stem}_toint({name}_c[i]);")
        return f"{name}_c"

    def describe_section(self, parameter: Parameter) -> None:
        """An array section with gaps becomes a derived datatype where it has one to itself, else a copy."""
        name, stem = parameter.name, self.procedure.stem
        shape = f"&{name}_shape"
        self.values[name] = f"{name}_shape.address"
        if parts := self.own_layout(parameter):
            count, datatype = parts
            self.before.append(
                f"struct typed_count {name}_layout = section_layout(&glue, {shape}, *{count}, *{datatype});"
            )
            self.values |= {count: f"{name}_layout.count", datatype: f"{name}_layout.datatype"}
        elif stem in {"MPI_Psend_init", "MPI_Precv_init"}:
            self.values["datatype"] = f"section_spread(&glue, {shape}, *datatype)"
        elif "attach" in stem or stem == "MPI_Win_create" or stem.endswith("_enqueue"):
            self.values[name] = f"section_contiguous(&glue, {shape})"
        elif not ADDRESS_SUFFICES.fullmatch(stem):
            self.values[name] = f"section_copy(&glue, {shape}, {str(parameter.direction != 'in').lower()})"
            self.has_copies = True

    def own_layout(self, parameter: Parameter) -> tuple[str, ...]:
        """The count and the datatype that describe all of this buffer, and no other."""
        if parameter.name == "origin_addr" and "origin_count" in self.values:
            return "origin_count", "origin_datatype"
        if self.procedure.stem == "MPI_Reduce_local":
            return ()
        return parameter.parts if parameter.kind == "buffer" or "bcast" in self.function.name.lower() else ()

    def call(self) -> tuple[list[str], str]:
        """Arguments that may fail are evaluated first."""
        early, arguments = [], []
        for each in self.function.visible:
            value = self.values.get(each.name, "0")
            if "&glue" in value:
                early.append(f"__auto_type {each.name}_argument = {value};")
            arguments.append(f"{each.name}_argument" if "&glue" in value else value)
        name = self.function.name
        if any(is_callback(each) for each in self.function.parameters):
            name = name.lower().replace("mpi_", "fortran_", 1)
        elif self.function.large and not self.abi.has_large_counts:
            name = f"P{name}"
        return early, f"{name}({', '.join(arguments)})"

    def owner(self) -> str:
        for each in self.function.parameters:
            if each.kind in HANDLES and HANDLES[each.kind].has_errhandler and each.direction != "out":
                return f"OWNER_{HANDLES[each.kind].prefix}, *{each.name}"
        return "OWNER_NONE, 0"

    def body(self) -> Iterator[str]:
        early, call = self.call()
        if not self.procedure.has_error:
            yield f"return {call};" if self.procedure.result else f"{call};"
            return
        begin = f'glue_begin(&glue, "{self.function.name}", {self.owner()});'
        yield from ["struct glue glue;", begin, *self.before, *early]
        yield f"if (!glue.error)\n    glue.error = {call};"
        yield from [*self.after, "glue_end(&glue, ierror);"]


def needs_own_glue(procedure: Procedure) -> bool:
    detaches = any(each.name == "buffer_addr" for each in procedure.parameters)
    return not procedure.is_f08 or procedure.is_only_in_f08 or procedure.has_choice or detaches


def definition(abi: Abi, procedure: Procedure) -> Iterator[str]:
    glue = Glue(abi, procedure)
    name = procedure.specific_name
    target = procedure.symbol("P" + (name if needs_own_glue(procedure) else procedure.stem))

    def prototype(symbol: str) -> str:
        return f"EXPORT {procedure.result or 'void'} {symbol}({', '.join(glue.declarations) or 'void'})"

    if needs_own_glue(procedure):
        yield f"\n{prototype(target)}\n{{"
        yield from (indent(line) for line in glue.body())
        yield "}"
    names = [name, f"{name}_cptr"] if name in WITH_POINTER_FORM else [name]
    own = [procedure.symbol(prefix + each) for each in names for prefix in ("", "P")]
    for alias in dict.fromkeys(own + foreign.names(abi, procedure)):
        if alias != target:
            yield f"{prototype(alias)} WEAK_ALIAS({target});"
    if successor := procedure.function.successor:
        yield f'LINK_WARNING({procedure.symbol(name)}, "MPI 3.0 removed {name}; use {successor}");'


def source(abi: Abi, constants: list[Constant], areas: list[Area]) -> Iterator[str]:
    yield "/* Generated from the API table. */"
    yield from (f'#include "fortran/{name}.h"' for name in ("callbacks", "copies", "section"))
    yield '#pragma GCC diagnostic ignored "-Wdeprecated-declarations"'
    for is_f08 in (False, True):
        for procedure in procedures(abi, areas, is_f08):
            yield from definition(abi, procedure)
    yield from foreign.handle_variables(abi, constants)
