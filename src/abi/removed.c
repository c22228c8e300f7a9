/* MPI_LB and MPI_UB, which MPI 3.0 removed. A struct with these markers is built without them, and resized.
 */
#include "abi/removed.h"

#include <stdlib.h>

#include "datatype/functions.h"

/* The arguments of the constructor. */
enum { COUNT, LENGTHS, DISPLACEMENTS };

/* The members that are not markers, and the bounds that the markers set. */
struct plain_members {
    int64_t count;
    int64_t *lengths;
    int64_t *displacements;
    MPI_Datatype *handles;
    int64_t lower; /* INT64_MAX without a marker */
    int64_t upper; /* INT64_MIN without one */
};

static bool is_marker(MPI_Datatype handle)
{
    return handle == MPI_LB || handle == MPI_UB;
}

static void separate_markers(struct plain_members *members, const struct numbers *arguments,
                             const MPI_Datatype *handles)
{
    for (int64_t index = 0; index < numbers_get(arguments[COUNT], 0); index++) {
        int64_t length = numbers_get(arguments[LENGTHS], index);
        int64_t displacement = numbers_get(arguments[DISPLACEMENTS], index);
        if (!is_marker(handles[index])) {
            members->lengths[members->count] = length;
            members->displacements[members->count] = displacement;
            members->handles[members->count++] = handles[index];
        } else if (length > 0 && handles[index] == MPI_LB) {
            members->lower = minimum(members->lower, displacement);
        } else if (length > 0) {
            members->upper = maximum(members->upper, displacement);
        }
    }
}

static int construct(const struct plain_members *members, bool is_large, struct datatype **result)
{
    struct datatype *plain;
    int error = datatype_construct_struct(
        is_large, ARGUMENTS(ONE(members->count), NUMBERS(members->lengths), NUMBERS(members->displacements)),
        members->handles, &plain);
    if (error)
        return error;
    /* The members' own markers count too. A side with no marker at all keeps the bound of the data. */
    bool has_lower = members->lower != INT64_MAX;
    bool has_upper = members->upper != INT64_MIN;
    int64_t lower = members->lower;
    int64_t upper = members->upper;
    if (!has_lower || plain->has_lower_marker)
        lower = minimum(lower, plain->lower_bound);
    if (!has_upper || plain->has_upper_marker)
        upper = maximum(upper, plain->lower_bound + plain->extent);
    int64_t extent = upper - lower;
    error = datatype_construct(COMBINER_RESIZED, is_large, ARGUMENTS(ONE(lower), ONE(extent)), plain, result);
    if (!error) {
        (*result)->has_lower_marker = has_lower || plain->has_lower_marker;
        (*result)->has_upper_marker = has_upper || plain->has_upper_marker;
    }
    datatype_free(&plain);
    return error;
}

int construct_struct_with_markers(bool is_large, const struct numbers *arguments, const MPI_Datatype *handles,
                                  struct datatype **result)
{
    int64_t count = numbers_get(arguments[COUNT], 0);
    int64_t first_marker = 0;
    while (first_marker < count && !is_marker(handles[first_marker]))
        first_marker++;
    if (first_marker == count)
        return datatype_construct_struct(is_large, arguments, handles, result);
    struct plain_members members = {.lengths = calloc(count, sizeof(int64_t)),
                                    .displacements = calloc(count, sizeof(int64_t)),
                                    .handles = calloc(count, sizeof(MPI_Datatype)),
                                    .lower = INT64_MAX,
                                    .upper = INT64_MIN};
    bool has_memory = members.lengths && members.displacements && members.handles;
    if (has_memory)
        separate_markers(&members, arguments, handles);
    int error = has_memory ? construct(&members, is_large, result) : fail_no_memory("a datatype");
    free(members.lengths);
    free(members.displacements);
    free(members.handles);
    return error;
}
