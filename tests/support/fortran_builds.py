"""How Fortran sources are built for each interface and each ABI."""

import harness

MPIFORT = harness.BUILD / "bin/mpifort"
INTERFACES = {"mpif.h": ["-fallow-argument-mismatch", "-w"], "module": ["-DUSE_MODULE"]}
FOREIGN_LIBRARIES = {"mpich": ["mpifort"], "openmpi": ["mpi_mpifh", "mpi_usempi_ignore_tkr"]}


def foreign_options(abi, interface):
    """conda-forge's MPICH has its module from a later gfortran than Debian's, which cannot read it."""
    if (abi, interface) == ("mpich", "module"):
        harness.need_program("mpif90.mpich")
        return harness.output_of(["mpif90.mpich", "-show"]).split()[1:]
    prefix = harness.need_conda(abi)
    libraries = [f"-l{name}" for name in (*FOREIGN_LIBRARIES[abi], "mpi")]
    return [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", *libraries]
