/* MPI_Type_create_subarray and MPI_Type_create_darray. Both check their arguments. */
#pragma once

#include "datatype/contents.h"
#include "datatype/typemap.h"

struct type_shape shape_of_subarray(struct builder *builder, const struct type_contents *contents);
struct type_shape shape_of_darray(struct builder *builder, const struct type_contents *contents);
