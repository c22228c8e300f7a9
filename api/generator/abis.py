"""The three ABIs. Their constants are in constants.txt, and their handles' encodings in src/abi."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Abi:
    name: str
    column: int
    """Among the values in constants.txt."""
    status: tuple[str, ...]
    """The integers of MPI_Status, which are also those of a Fortran status."""
    has_integer_handles: bool = False
    """For all kinds but files."""
    has_large_counts: bool = True
    """Otherwise the _c forms are exported under their profiling names alone; see openmpi.map."""


PUBLIC_FIELDS = ("MPI_SOURCE", "MPI_TAG", "MPI_ERROR")

STANDARD = Abi("standard", 0, (*PUBLIC_FIELDS, "MPI_internal[5]"))
MPICH = Abi("mpich", 1, ("count_low", "count_high_and_cancelled", *PUBLIC_FIELDS), has_integer_handles=True)
OPEN_MPI = Abi("openmpi", 2, (*PUBLIC_FIELDS, "is_cancelled", "bytes[2]"), has_large_counts=False)

ABIS = {abi.name: abi for abi in (STANDARD, MPICH, OPEN_MPI)}
