/* Array sections with gaps, used in place through derived datatypes. */
#pragma once

#include "fortran/array_descriptor.h"

struct typed_count {
    MPI_Count count;
    MPI_Datatype datatype;
};

/* The count and datatype that select the section's first `count` elements, skipping its gaps. */
struct typed_count section_layout(struct glue *glue, const struct array_shape *shape, MPI_Count count,
                                  int datatype);

/* The datatype, resized to the section's stride. It works for any count and displacement, but only if the
 * section's elements are evenly spaced. */
MPI_Datatype section_spread(struct glue *glue, const struct array_shape *shape, int datatype);

/* The section's address, for memory that MPI keeps. Gaps are an error. */
void *section_contiguous(struct glue *glue, const struct array_shape *shape);
