#include "fortran/section.h"

#include <stdlib.h>

struct temporary_datatype {
    struct cleanup cleanup;
    MPI_Datatype datatype;
};

static void free_datatype(struct cleanup *cleanup)
{
    MPI_Datatype *datatype = &((struct temporary_datatype *)cleanup)->datatype;
    if (*datatype != MPI_DATATYPE_NULL)
        PMPI_Type_free(datatype);
    free(cleanup);
}

/* A variable for a datatype that is freed when the call ends. NULL after an error. */
static MPI_Datatype *temporary(struct glue *glue)
{
    struct temporary_datatype *holder = glue_defer(glue, sizeof *holder, free_datatype);
    if (!holder)
        return NULL;
    holder->datatype = MPI_DATATYPE_NULL;
    return &holder->datatype;
}

/* These three make temporary datatypes, and give MPI_DATATYPE_NULL after an error. */
static MPI_Datatype make_contiguous(struct glue *glue, int64_t count, MPI_Datatype element)
{
    MPI_Datatype *result = temporary(glue);
    if (!result)
        return MPI_DATATYPE_NULL;
    glue->error = PMPI_Type_contiguous_c(count, element, result);
    return *result;
}

static MPI_Datatype make_vector(struct glue *glue, int64_t count, int64_t stride, MPI_Datatype slice)
{
    MPI_Datatype *result = temporary(glue);
    if (!result)
        return MPI_DATATYPE_NULL;
    glue->error = PMPI_Type_create_hvector_c(count, 1, stride, slice, result);
    return *result;
}

static MPI_Datatype make_struct(struct glue *glue, MPI_Datatype first, MPI_Aint offset, MPI_Datatype second)
{
    MPI_Datatype *result = temporary(glue);
    if (!result)
        return MPI_DATATYPE_NULL;
    MPI_Datatype parts[] = {first, second};
    glue->error = PMPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, offset}, parts, result);
    return *result;
}

/* A datatype for the first `bytes` bytes along the first `axes` axes: whole slices, then a part of the next.
 */
static MPI_Datatype make_section_type(struct glue *glue, const struct array_shape *shape, int axes,
                                      int64_t bytes, MPI_Datatype element, MPI_Aint extent)
{
    if (axes == 0)
        return make_contiguous(glue, bytes / extent, element);
    int64_t slice_bytes = bytes_within(shape, axes - 1);
    int64_t slices = bytes / slice_bytes;
    int64_t stride = shape->strides[axes - 1];
    MPI_Datatype slice = make_section_type(glue, shape, axes - 1, slice_bytes, element, extent);
    MPI_Datatype whole = make_vector(glue, slices, stride, slice);
    if (bytes % slice_bytes == 0)
        return whole;
    MPI_Datatype rest = make_section_type(glue, shape, axes - 1, bytes % slice_bytes, element, extent);
    return make_struct(glue, whole, slices * stride, rest);
}

/* Zero after an error. */
static MPI_Aint extent_of(struct glue *glue, MPI_Datatype datatype, const struct array_shape *shape)
{
    MPI_Aint lower_bound;
    MPI_Aint extent = 0;
    if (!glue->error)
        glue->error = PMPI_Type_get_extent(datatype, &lower_bound, &extent);
    if (extent <= 0 || shape->run % extent != 0)
        glue_fail(glue, MPI_ERR_TYPE, "an element of the datatype would span a gap of the array section");
    return glue->error ? 0 : extent;
}

struct typed_count section_layout(struct glue *glue, const struct array_shape *shape, MPI_Count count,
                                  int datatype)
{
    struct typed_count layout = {count, PMPI_Type_fromint(datatype)};
    MPI_Aint extent = shape->axes > 0 && count > 0 ? extent_of(glue, layout.datatype, shape) : 0;
    if (!extent)
        return layout;
    if (count > bytes_within(shape, shape->axes) / extent) {
        glue_fail(glue, MPI_ERR_COUNT, "count exceeds the array section");
        return layout;
    }
    layout = (struct typed_count){
        1, make_section_type(glue, shape, shape->axes, count * extent, layout.datatype, extent)};
    if (!glue->error)
        glue->error = PMPI_Type_commit(&layout.datatype);
    return layout;
}

static void fail_for_gaps(struct glue *glue)
{
    glue_fail(glue, MPI_ERR_BUFFER, "this call cannot take that array section; pass a contiguous array");
}

MPI_Datatype section_spread(struct glue *glue, const struct array_shape *shape, int datatype)
{
    MPI_Datatype element = PMPI_Type_fromint(datatype);
    if (shape->axes == 0)
        return element;
    if (extent_of(glue, element, shape) != shape->run || shape->axes > 1)
        fail_for_gaps(glue);
    MPI_Datatype *spread = temporary(glue);
    if (spread)
        glue->error = PMPI_Type_create_resized(element, 0, shape->strides[0], spread);
    if (spread && !glue->error)
        glue->error = PMPI_Type_commit(spread);
    return spread ? *spread : element;
}

void *section_contiguous(struct glue *glue, const struct array_shape *shape)
{
    if (shape->axes > 0)
        fail_for_gaps(glue);
    return shape->address;
}
