"""The Fortran bindings: mpif.h, the mpi and mpi_f08 modules, and the C functions that they name."""
