"""Writes mpif.h, and the source of the modules mpi and mpi_f08."""

from collections import defaultdict
from collections.abc import Iterator

from ..abis import MPICH, PUBLIC_FIELDS, Abi
from ..kinds import HANDLES, STANDARD_HANDLES
from ..signatures import CALLBACKS_WITH_LARGE_TWIN, element_type, is_callback
from ..table import Area, Constant, Function, Parameter
from .procedures import WITH_POINTER_FORM, Procedure, is_choice, is_text, procedures

INTEGERS = {
    "int": "integer",
    "MPI_Aint": "integer(MPI_ADDRESS_KIND)",
    "MPI_Offset": "integer(MPI_OFFSET_KIND)",
    "MPI_Count": "integer(MPI_COUNT_KIND)",
}
FORTRAN_ONLY = {
    "MPI_INTEGER_KIND": 4,
    "MPI_ADDRESS_KIND": 8,
    "MPI_OFFSET_KIND": 8,
    "MPI_COUNT_KIND": 8,
}
SENTINELS = {
    "BOTTOM": ("integer", ""),
    "IN_PLACE": ("integer", ""),
    "BUFFER_AUTOMATIC": ("integer", ""),
    "ERRCODES_IGNORE": ("integer", "(1)"),
    "UNWEIGHTED": ("integer", "(1)"),
    "WEIGHTS_EMPTY": ("integer", "(1)"),
    "ARGV_NULL": ("character", "(1)"),
    "ARGVS_NULL": ("character", "(1, 1)"),
    "STATUS_IGNORE": ("integer", "(MPI_STATUS_SIZE)"),
    "STATUSES_IGNORE": ("integer", "(MPI_STATUS_SIZE, 1)"),
}
F08_SENTINELS = SENTINELS | {
    "STATUS_IGNORE": ("type(MPI_Status)", ""),
    "STATUSES_IGNORE": ("type(MPI_Status)", "(1)"),
}
# These two agree with src/fortran/sentinels.h. In the other ABIs each sentinel is a block of its own.
MPICH_BLOCKS = {
    "mpipriv1": ["BOTTOM", "IN_PLACE", "STATUS_IGNORE"],
    "mpipriv2": ["STATUSES_IGNORE", "ERRCODES_IGNORE"],
    "mpiprivc": ["ARGVS_NULL", "ARGV_NULL"],
    "mpifcmb5": ["UNWEIGHTED"],
    "mpifcmb9": ["WEIGHTS_EMPTY"],
    "mpifcmba": ["BUFFER_AUTOMATIC"],
}
MPICH_F08_SYMBOLS = {
    **{name: f"__mpi_f08_link_constants_MOD_mpi_{name.lower()}" for name in SENTINELS},
    **{name: f"MPIR_F08_MPI_{name}" for name in ("BOTTOM", "IN_PLACE")},
    **{name: f"MPIR_F08_MPI_{name}_OBJ" for name in ("STATUS_IGNORE", "STATUSES_IGNORE")},
}
HANDLE_TYPES = [handle.c_type for handle in STANDARD_HANDLES]
COMPARISONS = {"==": "equal", "/=": "unequal"}


def integer_constants(constants: list[Constant]) -> Iterator[tuple[str, str, int]]:
    """Types, names and values. C's limits on strings count a terminator."""
    yield from (("integer", name, value) for name, value in FORTRAN_ONLY.items())
    for each in constants:
        if each.name == "MPI_DISPLACEMENT_CURRENT":
            yield INTEGERS["MPI_Offset"], each.name, each.value
        elif each.name.startswith("MPI_F_"):
            yield "integer", each.name.replace("_F_", "_"), each.value + (each.name != "MPI_F_STATUS_SIZE")
        elif each.c_type == "int" and not each.name.startswith("MPI_T_"):
            yield "integer", each.name, each.value - each.name.startswith("MPI_MAX_")


def handle_constants(constants: list[Constant]) -> list[Constant]:
    return [each for each in constants if each.c_type in HANDLE_TYPES]


def predefined_callbacks(constants: list[Constant], is_f08: bool) -> list[Constant]:
    absent = (
        ("MPI_Copy_function*", "MPI_Delete_function*") if is_f08 else ("MPI_Datarep_conversion_function_c*",)
    )
    return [each for each in constants if "_function" in each.c_type and each.c_type not in absent]


def old_declarations(abi: Abi, constants: list[Constant]) -> Iterator[str]:
    """What mpif.h and the mpi module have beyond the integer constants."""
    for each in handle_constants(constants):
        yield f"integer {each.name}\nparameter ({each.name}={each.value})"
    for name in ("MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"):
        yield f"logical {name}\nparameter ({name}=.false.)"
    yield from (f"{fortran_type} MPI_{name}{shape}" for name, (fortran_type, shape) in SENTINELS.items())
    blocks = MPICH_BLOCKS if abi == MPICH else {f"mpi_fortran_{name.lower()}": [name] for name in SENTINELS}
    yield from (f"common /{block}/ MPI_{name}" for block, names in blocks.items() for name in names)
    yield from (f"external {each.name}" for each in predefined_callbacks(constants, is_f08=False))


def include_file(abi: Abi, constants: list[Constant]) -> Iterator[str]:
    """Valid in fixed and in free form."""
    statements = [
        f"{kind} {name}\nparameter ({name}={value})" for kind, name, value in integer_constants(constants)
    ]
    statements += old_declarations(abi, constants)
    # -fdefault-real-8 would make double precision 16 bytes wide.
    results = {"real(8)": ("WTIME", "WTICK"), INTEGERS["MPI_Aint"]: ("AINT_ADD", "AINT_DIFF")}
    for result, names in results.items():
        statements += [f"{result} {p}MPI_{name}\nexternal {p}MPI_{name}" for name in names for p in ("", "P")]
    yield "! MPI 5.0 for Fortran. Generated from Dunlin's API table."
    yield from (f"      {line}" for statement in statements for line in statement.splitlines())


def pointer_type(parameter: Parameter, procedure: Procedure, wants_pointer: bool) -> str:
    if parameter.name.startswith("logical_"):
        return "logical"
    if parameter.name in {"baseptr", "buffer_addr"} and (procedure.is_f08 or wants_pointer):
        return "type(c_ptr)"
    return "integer" if procedure.has_narrow_attributes else INTEGERS["MPI_Aint"]


def type_of(parameter: Parameter, procedure: Procedure, wants_pointer: bool) -> str:
    kind = parameter.kind
    c_type = element_type(parameter, procedure.function.large)
    if is_text(parameter):
        return "character(len=*)"
    if kind in HANDLES or kind == "status":
        return f"type({c_type.removesuffix(' *')})" if procedure.is_f08 else "integer"
    if is_callback(parameter):
        return f"procedure({c_type.removesuffix(' *')})" if procedure.is_f08 else "external"
    if kind in {"pointer", "attribute"}:
        return pointer_type(parameter, procedure, wants_pointer)
    if kind == "old_aint":
        return "integer"
    return "logical" if kind == "logical" else INTEGERS[c_type.removesuffix(" *")]


def shape_of(parameter: Parameter, procedure: Procedure) -> str:
    is_array = parameter.length is not None
    if parameter.kind == "status" and not procedure.is_f08:
        return "(MPI_STATUS_SIZE, *)" if is_array else "(MPI_STATUS_SIZE)"
    shapes = {"range": "(3, *)", "argvs": "(count, *)", "argv": "(*)", "weights": "(*)"}
    return shapes.get(parameter.kind, "(*)" if is_array else "")


def name_of(parameter: Parameter) -> str:
    return "index" if parameter.name == "indx" else parameter.name


def declaration(parameter: Parameter, procedure: Procedure, wants_pointer: bool) -> str:
    """Outputs get no intent, since the compiler would take an ignored status for undefined."""
    name = name_of(parameter)
    if is_choice(parameter) and procedure.is_f08:
        # Without TARGET, gfortran 8 assumes that the address is not kept, and moves accesses across the wait.
        return f"type(*), dimension(..){', asynchronous, target' * procedure.keeps_addresses} :: {name}"
    if is_choice(parameter) or (parameter.name == "buffer_addr" and not procedure.is_f08):
        return f"!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\ntype(*), dimension(*) :: {name}"
    intent = ", intent(in)" if parameter.direction == "in" and not is_callback(parameter) else ""
    return f"{type_of(parameter, procedure, wants_pointer)}{intent} :: {name}{shape_of(parameter, procedure)}"


def heading(kind: str, name: str, dummies: list[str]) -> str:
    return f"{kind} {name}( &\n" + ", &\n".join(dummies) + ")"


def interface_body(procedure: Procedure, name: str) -> Iterator[str]:
    kind = "function" if procedure.result else "subroutine"
    dummies = [name_of(each) for each in procedure.parameters] + ["ierror"] * procedure.has_error
    yield heading(kind, name, dummies) + f' bind(C, name="{name}")' * procedure.is_bound_to_c
    yield "import"
    yield from (declaration(each, procedure, name.endswith("_cptr")) for each in procedure.parameters)
    if procedure.has_error:
        yield f"integer{', optional' * procedure.is_f08}, intent(out) :: ierror"
    if procedure.result:
        yield f"{INTEGERS.get(procedure.result, 'double precision')} :: {name}"
    yield f"end {kind}"


def interfaces(abi: Abi, areas: list[Area], is_f08: bool) -> Iterator[str]:
    generics = defaultdict(list)
    for procedure in procedures(abi, areas, is_f08):
        if not procedure.is_gpu_call:
            generics[procedure.generic_name].append(procedure)
    for prefix in ("", "P"):
        for name, specifics in generics.items():
            suffixes = ["", "_cptr"] if name in WITH_POINTER_FORM and not is_f08 else [""]
            yield f"interface {prefix}{name}" if is_f08 or len(suffixes) > 1 else "interface"
            for procedure in specifics:
                for suffix in suffixes:
                    yield from interface_body(procedure, prefix + procedure.specific_name + suffix)
            yield "end interface"


def abstract_interface(callback: Function) -> Iterator[str]:
    """Without intents, as the standard has them."""
    procedure = Procedure(callback, is_f08=True)
    has_error = not callback.returns
    yield heading(
        "subroutine", callback.name, [each.name for each in callback.parameters] + ["ierror"] * has_error
    )
    yield "import"
    for each in callback.parameters:
        yield f"{'type(c_ptr), value' if is_choice(each) else type_of(each, procedure, False)} :: {each.name}"
    yield from ["integer :: ierror"] * has_error
    yield "end subroutine"


def status_type(abi: Abi) -> Iterator[str]:
    yield "type, bind(C) :: MPI_Status"
    for field in abi.status:
        declared = field.replace("[", "(").replace("]", ")")
        yield f"integer{', private' * (field not in PUBLIC_FIELDS)} :: {declared}"
    yield "end type"


def types_module(abi: Abi, constants: list[Constant]) -> Iterator[str]:
    yield "module mpi_types\nimplicit none"
    yield from (
        f"{kind}, parameter :: {name} = {value}" for kind, name, value in integer_constants(constants)
    )
    yield from (f"type, bind(C) :: {name}\ninteger :: MPI_VAL\nend type" for name in HANDLE_TYPES)
    yield from status_type(abi)
    for operator, verb in COMPARISONS.items():
        yield from (f"private :: {name}_{verb}" for name in HANDLE_TYPES)
        yield f"interface operator({operator})"
        yield from (f"module procedure {name}_{verb}" for name in HANDLE_TYPES)
        yield "end interface"
    yield from (IRREGULAR_INTERFACES.replace("@", prefix) for prefix in ("", "P"))
    yield "contains"
    for operator, verb in COMPARISONS.items():
        for name in HANDLE_TYPES:
            yield f"elemental logical function {name}_{verb}(left, right)"
            yield f"type({name}), intent(in) :: left, right"
            yield f"{name}_{verb} = left%MPI_VAL {operator} right%MPI_VAL\nend function"
    yield "end module"


IRREGULAR_INTERFACES = """\
interface @MPI_Sizeof
subroutine @MPI_Sizeof_f08ts(x, size, ierror)
type(*), dimension(..), intent(in) :: x
integer, intent(out) :: size
integer, optional, intent(out) :: ierror
end subroutine
end interface
interface
subroutine @MPI_F_sync_reg(buf)
!GCC$ ATTRIBUTES NO_ARG_CHECK :: buf
type(*), dimension(*) :: buf
end subroutine
subroutine @MPI_Status_f2f08(f_status, f08_status, ierror)
import
integer, intent(in) :: f_status(MPI_STATUS_SIZE)
type(MPI_Status), intent(out) :: f08_status
integer, optional, intent(out) :: ierror
end subroutine
subroutine @MPI_Status_f082f(f08_status, f_status, ierror)
import
type(MPI_Status), intent(in) :: f08_status
integer, intent(out) :: f_status(MPI_STATUS_SIZE)
integer, optional, intent(out) :: ierror
end subroutine
end interface"""

MODULE_OPENING = (
    "use, intrinsic :: iso_c_binding, only: c_ptr\nuse mpi_types\nimplicit none\nprivate :: c_ptr"
)


def f08_module(abi: Abi, constants: list[Constant], callbacks: Area, areas: list[Area]) -> Iterator[str]:
    yield f"module mpi_f08\n{MODULE_OPENING}"
    for each in handle_constants(constants):
        yield f"type({each.c_type}), parameter :: {each.name} = {each.c_type}({each.value})"
    yield "logical, parameter :: MPI_SUBARRAYS_SUPPORTED = .true., MPI_ASYNC_PROTECTS_NONBLOCKING = .true."
    for name, (fortran_type, shape) in F08_SENTINELS.items():
        symbol = MPICH_F08_SYMBOLS[name] if abi == MPICH else f"mpi_fortran_{name.lower()}_"
        yield f'{fortran_type}, target, bind(C, name="{symbol}") :: &\nMPI_{name}{shape}'
    yield "abstract interface"
    for callback in callbacks.functions:
        is_current = not callback.name.startswith(("MPI_T_", "MPI_Copy_", "MPI_Delete_", "MPI_Handler_"))
        if is_current and (
            not callback.large or callback.name.removesuffix("_c") in CALLBACKS_WITH_LARGE_TWIN
        ):
            yield from abstract_interface(callback)
    yield "end interface"
    yield from (
        f"procedure({each.c_type[:-1]}) :: {each.name}"
        for each in predefined_callbacks(constants, is_f08=True)
    )
    yield from interfaces(abi, areas, is_f08=True)
    yield "end module"


def source(abi: Abi, constants: list[Constant], callbacks: Area, areas: list[Area]) -> Iterator[str]:
    yield "! Generated from the API table."
    yield from types_module(abi, constants)
    yield from f08_module(abi, constants, callbacks, areas)
    yield f"module mpi\n{MODULE_OPENING}"
    yield from old_declarations(abi, constants)
    yield from interfaces(abi, areas, is_f08=False)
    yield "end module"
    # Programs written for Open MPI look for extensions in these; ours are in the modules above.
    yield from (f"module {name}\nend module" for name in ("mpi_ext", "mpi_f08_ext"))
