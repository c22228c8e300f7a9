/* Datatypes as they lie in files of other representations. */
#pragma once

#include "datatype/datatype.h"

/* Gives the size of a named type in some representation. It may run a user's callback. */
typedef int datatype_sizer(struct datatype *named, void *context, int64_t *size);

/* The same constructors, applied to unaligned runs of bytes of the sizes given. Displacements in elements
 * scale, and those in bytes stay. The result has no handle; the caller releases it. */
int datatype_rescale(struct datatype *datatype, datatype_sizer *sizer, void *context,
                     struct datatype **result);
