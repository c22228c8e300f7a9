/* The constructors that select part of an array of several dimensions. Both check their arguments. */
#pragma once

#include "datatype/contents.h"
#include "datatype/typemap.h"

struct type_shape shape_of_subarray(struct builder *builder, const struct type_contents *type_contents);
struct type_shape shape_of_darray(struct builder *builder, const struct type_contents *type_contents);
