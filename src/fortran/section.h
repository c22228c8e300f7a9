/* Array sections with gaps, used in place through derived datatypes. */
#pragma once

#include "fortran/array_descriptor.h"

struct typed_count {
    MPI_Count count;
    MPI_Datatype datatype;
};

/* What describes `count` elements of the datatype, taken from the section as if it had no gaps. */
struct typed_count section_layout(struct glue *glue, const struct array_shape *shape, MPI_Count count,
                                  int datatype);

/* The datatype, with the extent that steps through the section. It serves any count and displacement, but
 * only a section whose elements are evenly spaced. */
MPI_Datatype section_spread(struct glue *glue, const struct array_shape *shape, int datatype);

/* For memory that MPI keeps, in which gaps are an error. */
void *section_contiguous(struct glue *glue, const struct array_shape *shape);
