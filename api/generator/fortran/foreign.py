"""The symbols that programs import from MPICH's and Open MPI's own Fortran libraries.

Their procedures take the same arguments as some of ours, so each is another name for one of those.
What does not follow from the table is in src/fortran/module_imports.c and module_types.c.
"""

from collections.abc import Iterator

from ..abis import MPICH, OPEN_MPI, Abi
from ..table import Constant
from .modules import handle_constants
from .procedures import Procedure

# Only Open MPI has these names. A program that uses one loads, but calls refuse the two pairs.
OPEN_MPI_HANDLES = {"mpi_2complex": 26, "mpi_2double_complex": 27, "mpi_cxx_complex": 55}


def mpich_names(procedure: Procedure) -> list[str]:
    """Its mpi_f08 passes array descriptors. MPICH 4.0 has other names for large forms and for MPI_Remove_."""
    if not procedure.is_f08:
        return []
    name = f"{procedure.specific_name.lower()}_"
    names = [name, name.replace("_c_f08", "_f08") + "large_"] if procedure.function.large else [name]
    names.append(name.replace("_remove_error_", "_delete_error_"))
    return names + ["p" + each.replace("_", "r_", 1) for each in names]


def open_mpi_names(procedure: Procedure) -> list[str]:
    """Its mpi_f08 passes a buffer's address, as mpif.h does. Version 4's persistent collectives are MPIX_."""
    if procedure.function.large or procedure.function.successor:
        return []
    stem = procedure.stem.lower()
    is_extension = procedure.function.form == "FORM_PERSISTENT"
    stems = [stem, stem.replace("mpi_", "mpix_", 1)] if is_extension else [stem]
    endings = [] if procedure.is_f08 else ["_"]
    if procedure.is_f08 != procedure.has_choice:
        endings.append("_f08_")
    return [prefix + each + ending for prefix in ("", "p") for each in stems for ending in endings]


def names(abi: Abi, procedure: Procedure) -> list[str]:
    """These may repeat the procedure's own names."""
    if abi == MPICH:
        return mpich_names(procedure)
    return open_mpi_names(procedure) if abi == OPEN_MPI else []


def handle_variables(abi: Abi, constants: list[Constant]) -> Iterator[str]:
    """gfortran gives a named constant of a derived type storage in its module's library."""
    values = {each.name.lower(): each.value for each in handle_constants(constants)}
    if abi == MPICH:
        values["mpix_stream_null"] = next(each.value for each in constants if each.name == "MPIX_STREAM_NULL")
        for name, value in values.items():
            yield f"EXPORT const int __mpi_f08_compile_constants_MOD_{name} = {value};"
    elif abi == OPEN_MPI:
        for name, value in (values | OPEN_MPI_HANDLES).items():
            yield f"EXPORT const int __mpi_f08_types_MOD_{name} = {value};"
            yield f"EXPORT const int ompi_f08_{name.removesuffix('_t')} = {value};"
