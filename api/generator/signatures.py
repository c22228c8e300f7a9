"""The C signature of a function of the table."""

from .kinds import HANDLES, KINDS, POINTER_KINDS, READ_ONLY_KINDS
from .table import Function, Parameter

CALLBACKS_WITH_LARGE_TWIN = {"MPI_User_function", "MPI_Datarep_conversion_function"}


def is_callback(parameter: Parameter) -> bool:
    return parameter.kind.endswith("_function")


def element_type(parameter: Parameter, large: bool) -> str:
    if parameter.kind in HANDLES:
        return HANDLES[parameter.kind].c_type
    if parameter.kind in KINDS:
        kind = KINDS[parameter.kind]
        return kind.large if large and kind.large else kind.plain
    twin = "_c" if large and parameter.kind in CALLBACKS_WITH_LARGE_TWIN else ""
    return f"{parameter.kind}{twin} *" if is_callback(parameter) else parameter.kind


def declaration(parameter: Parameter, large: bool) -> str:
    c_type, name = element_type(parameter, large), parameter.name
    is_input = parameter.direction == "in"
    if parameter.kind == "range":
        return f"int {name}[][3]"
    if parameter.kind in POINTER_KINDS or is_callback(parameter):
        const = "const " if is_input and parameter.kind in READ_ONLY_KINDS else ""
        return f"{const}{c_type}{name}"
    if parameter.length is not None:
        return f"{'const ' if is_input else ''}{c_type} {name}[]"
    return f"{c_type} {name}" if is_input else f"{c_type} *{name}"


def parameter_list(function: Function) -> str:
    declarations = [declaration(parameter, function.large) for parameter in function.visible]
    return ", ".join(declarations + ["..."] * function.variadic) or "void"


def signature(function: Function, name: str) -> str:
    return f"{function.returns or 'int'} {name}({parameter_list(function)})"
