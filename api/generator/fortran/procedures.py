"""Which functions of the table Fortran has, and under what names and parameters."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..abis import MPICH, Abi
from ..kinds import KINDS
from ..table import Area, Function, Parameter

C_ONLY = re.compile(r"MPI_T_.*|.*_(toint|fromint|[cf](08)?2[cf](08)?)")
# Only MPICH's own mpi_f08 has these.
GPU_CALLS = re.compile(r"MPIX_(Query_.*|.*_enqueue(_c)?|.*[sS]tream.*|Info_set_hex)")
NOT_IN_F08 = re.compile(r"MPI_(Keyval|Attr)_.*")
WITHOUT_COMMAND_LINE = {"MPI_Init", "MPI_Init_thread", "MPI_Info_create_env"}
WITH_POINTER_FORM = {"MPI_Alloc_mem", "MPI_Win_allocate", "MPI_Win_allocate_shared", "MPI_Win_shared_query"}


def is_choice(parameter: Parameter) -> bool:
    return parameter.kind in {"buffer", "blocks", "choice"} or (parameter.name, parameter.kind) == (
        "base",
        "pointer",
    )


def is_text(parameter: Parameter) -> bool:
    return parameter.kind in {"string", "argv", "argvs"}


@dataclass(frozen=True)
class Procedure:
    function: Function
    is_f08: bool
    has_extra_error: bool = False
    """MPICH's mpi_f08 gives MPI_Pcontrol an ierror, unlike the standard."""

    @property
    def stem(self) -> str:
        return self.function.name.removesuffix("_c")

    @property
    def parameters(self) -> list[Parameter]:
        absent = {"argc", "argv"} if self.stem in WITHOUT_COMMAND_LINE else set()
        return [each for each in self.function.visible if each.name not in absent]

    @property
    def has_choice(self) -> bool:
        return any(is_choice(each) for each in self.parameters)

    @property
    def is_gpu_call(self) -> bool:
        return bool(GPU_CALLS.fullmatch(self.function.name))

    @property
    def is_only_in_f08(self) -> bool:
        return self.function.large or self.is_gpu_call or self.has_extra_error

    @property
    def keeps_addresses(self) -> bool:
        """Its buffers may be used after it has returned."""
        lasting = re.search("_begin|_end|attach|Get_address", self.stem)
        return bool(lasting) or any(each.kind in {"request", "win"} for each in self.parameters)

    @property
    def is_bound_to_c(self) -> bool:
        """Otherwise gfortran passes a temporary for `points%x`. But then it cannot take vector subscripts."""
        return self.is_f08 and self.has_choice and self.keeps_addresses

    def symbol(self, name: str) -> str:
        return name if self.is_bound_to_c else f"{name.lower()}_"

    @property
    def result(self) -> str:
        """The C type of a Fortran function, and empty for a subroutine."""
        return self.function.returns if self.function.returns in {"double", "MPI_Aint"} else ""

    @property
    def has_error(self) -> bool:
        return self.has_extra_error or not (self.result or self.function.variadic)

    @property
    def has_narrow_attributes(self) -> bool:
        """The calls of MPI 1 keep attributes in default integers."""
        return bool(NOT_IN_F08.fullmatch(self.stem))

    @property
    def specific_name(self) -> str:
        """As the standard has it, so that profiling libraries can replace the procedure."""
        if not self.is_f08:
            return self.stem
        return self.function.name + ("_f08ts" if self.has_choice else "_f08")

    @property
    def generic_name(self) -> str:
        """A large form that its parameters don't tell apart keeps its own name."""
        return self.stem if not self.function.large or is_distinct(self.function) else self.function.name


def is_distinct(large: Function) -> bool:
    return any(
        each.large_only or (each.varies and KINDS[each.kind].plain == "int") for each in large.parameters
    )


def procedures(abi: Abi, areas: list[Area], is_f08: bool) -> Iterator[Procedure]:
    is_mpich_f08 = is_f08 and abi == MPICH
    for function in (each for area in areas for each in area.functions):
        if C_ONLY.fullmatch(function.name) or (GPU_CALLS.fullmatch(function.name) and not is_mpich_f08):
            continue
        is_old = NOT_IN_F08.fullmatch(function.name) or function.successor
        if not (is_old if is_f08 else function.large):
            yield Procedure(function, is_f08, has_extra_error=is_mpich_f08 and function.variadic)
