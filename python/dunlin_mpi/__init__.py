"""Dunlin, an implementation of MPI 5.0. Programs use it through mpi4py; this holds its Python tools."""
