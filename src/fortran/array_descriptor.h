/* Decodes the array descriptors that mpi_f08 passes for buffers. */
#pragma once

#include "fortran/glue.h"

enum { DIMENSION_LIMIT = 15 };

/* An array as contiguous runs of `run` bytes, repeated along strided axes, the fastest first. A contiguous
 * array has no axes. */
struct array_shape {
    void *address; /* of the first element, or what a sentinel stands for */
    int64_t run;
    int axes;
    int64_t counts[DIMENSION_LIMIT];
    int64_t strides[DIMENSION_LIMIT];
};

/* An array of assumed rank comes with gfortran's own descriptor, or to a BIND(C) procedure with Fortran
 * 2018's. */
void shape_from_native(struct array_shape *shape, const void *descriptor);
void shape_from_standard(struct array_shape *shape, const void *descriptor);

/* The bytes that the first `axes` axes span, without gaps. */
int64_t bytes_within(const struct array_shape *shape, int axes);
