#include "fortran/array_descriptor.h"

/* The layout since gfortran 8. Strides count units of `span` bytes. */
struct native_descriptor {
    char *base;
    size_t offset;
    size_t element_bytes;
    int version;
    signed char rank;
    signed char type;
    short attribute;
    ptrdiff_t span;
    struct {
        ptrdiff_t stride;
        ptrdiff_t lower;
        ptrdiff_t upper;
    } dimensions[];
};

/* CFI_cdesc_t as gfortran has it. Strides count bytes. */
struct standard_descriptor {
    char *base;
    size_t element_bytes;
    int version;
    signed char rank;
    signed char attribute;
    short type;
    struct {
        ptrdiff_t lower;
        ptrdiff_t count;
        ptrdiff_t stride;
    } dimensions[];
};

static void begin_shape(struct array_shape *shape, void *base, size_t element_bytes)
{
    shape->address = fortran_address(base);
    shape->run = base ? (int64_t)element_bytes : 0;
    shape->axes = 0;
}

/* An array that is unallocated, empty or of assumed size is treated as contiguous, with a run of 0. */
static void add_dimension(struct array_shape *shape, int64_t count, int64_t stride)
{
    int last = shape->axes - 1;
    if (count <= 0 || shape->run == 0) {
        shape->run = 0;
        shape->axes = 0;
    } else if (last < 0 && stride == shape->run) {
        shape->run *= count;
    } else if (last >= 0 && stride == shape->strides[last] * shape->counts[last]) {
        shape->counts[last] *= count;
    } else if (count > 1) {
        shape->counts[shape->axes] = count;
        shape->strides[shape->axes++] = stride;
    }
}

void shape_from_native(struct array_shape *shape, const void *descriptor)
{
    const struct native_descriptor *array = descriptor;
    int64_t unit = array->span ? array->span : (int64_t)array->element_bytes;
    begin_shape(shape, array->base, array->element_bytes);
    for (int index = 0; index < array->rank; index++)
        add_dimension(shape, array->dimensions[index].upper - array->dimensions[index].lower + 1,
                      array->dimensions[index].stride * unit);
}

/* gfortran 8, which RHEL 8 has, passes its native descriptor to bind(C) procedures too. That one has the top
 * bytes of an element's size, which are zero, where the standard one has its attribute and its type. */
void shape_from_standard(struct array_shape *shape, const void *descriptor)
{
    const struct standard_descriptor *array = descriptor;
    if (array->attribute == 0 && array->type == 0) {
        shape_from_native(shape, descriptor);
        return;
    }
    begin_shape(shape, array->base, array->element_bytes);
    for (int index = 0; index < array->rank; index++)
        add_dimension(shape, array->dimensions[index].count, array->dimensions[index].stride);
}

int64_t bytes_within(const struct array_shape *shape, int axes)
{
    int64_t bytes = shape->run;
    for (int axis = 0; axis < axes; axis++)
        bytes *= shape->counts[axis];
    return bytes;
}

EXPORT void pmpi_sizeof_f08ts_(const struct native_descriptor *array, int *size, int *error)
{
    *size = (int)array->element_bytes;
    if (error)
        *error = MPI_SUCCESS;
}

#define SIZEOF_ALIAS(name)                                                                                   \
    EXPORT void name(const struct native_descriptor *array, int *size, int *error)                           \
        WEAK_ALIAS(pmpi_sizeof_f08ts_);

SIZEOF_ALIAS(mpi_sizeof_f08ts_)

#ifdef ABI_IS_MPICH
/* MPICH's mpi_f08 has a module procedure for each type. */
#define SIZEOF(type) SIZEOF_ALIAS(__mpi_f08_types_MOD_mpi_sizeof_##type)

SIZEOF(character)
SIZEOF(logical)
SIZEOF(xint8)
SIZEOF(xint16)
SIZEOF(xint32)
SIZEOF(xint64)
SIZEOF(xreal32)
SIZEOF(xreal64)
SIZEOF(xreal128)
SIZEOF(xcomplex32)
SIZEOF(xcomplex64)
SIZEOF(xcomplex128)
#endif
