"""How Fortran sources are built for each interface and each ABI."""

from dataclasses import dataclass
from pathlib import Path

import harness
import other_mpis
import pytest

MPIFORT = harness.BUILD / "bin/mpifort"
INTERFACES = {"mpif.h": ["-w"], "module": ["-DUSE_MODULE"]}
MISMATCH = "-fallow-argument-mismatch"
DEBIAN_LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
FOREIGN_LIBRARIES = {"mpich": ["mpifort"], "openmpi": ["mpi_mpifh", "mpi_usempi_ignore_tkr"]}


def foreign_options(abi, interface):
    """conda-forge's MPICH has its module from a later gfortran than Debian's, which cannot read it."""
    if (abi, interface) == ("mpich", "module"):
        harness.need_program("mpif90.mpich")
        return harness.output_of(["mpif90.mpich", "-show"]).split()[1:]
    prefix = harness.need_conda(abi)
    libraries = [f"-l{name}" for name in (*FOREIGN_LIBRARIES[abi], "mpi")]
    return [MISMATCH, f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", *libraries]


@dataclass(frozen=True)
class Module:
    """Another MPI's mpi_f08."""

    source: str
    abi: str
    library: str
    macros: str
    """Tell the test programs what the module has."""

    def path(self):
        other_mpis.need_drop_ins()
        folder = harness.need_conda(self.abi) / "lib" if self.source == "conda" else DEBIAN_LIBRARIES
        harness.need((folder / self.library).exists(), self.library)
        return folder / self.library

    def build(self, folder, *arguments):
        other_mpis.need_drop_ins()
        if self.source == "debian":
            compiler, options = harness.need_program(f"mpifort.{self.abi}"), []
        elif self.abi == "mpich":
            (compiler,) = harness.need_conda("gfortran15").glob("bin/*-conda-linux-gnu-gfortran")
            options = foreign_options("mpich", "mpif.h")
        else:
            compiler, options = "gfortran", ["-lmpi_usempif08", *foreign_options("openmpi", "module")]
        macros = [f"-D{name}" for name in ("OTHER_MODULE", *self.macros.split())]
        common = ["-ffree-line-length-none", "-Wl,--allow-shlib-undefined", "-o", "program"]
        harness.output_of([compiler, *macros, *arguments, *options, *common], cwd=folder)
        return folder / "program"


MODULES = {
    "debian-mpich": Module("debian", "mpich", "libmpichfort.so.12", "NO_AUTOMATIC NO_LARGE_OPS"),
    "debian-openmpi": Module(
        "debian", "openmpi", "libmpi_usempif08.so.40", "NO_AUTOMATIC NO_LARGE_COUNTS NO_MPI_4"
    ),
    "conda-mpich": Module("conda", "mpich", "libmpifort.so.12", "HAS_AUTOMATIC"),
    "conda-openmpi": Module("conda", "openmpi", "libmpi_usempif08.so.40", "NO_AUTOMATIC NO_LARGE_COUNTS"),
}

# CI builds with Debian's alone. conda-forge's MPICH needs gfortran 15, which it does not install.
BUILDABLE = [pytest.param(name, marks=[pytest.mark.long] * ("conda" in name)) for name in MODULES]
