/* A struct with MPI_LB or MPI_UB is the struct without them, resized. */
#include <stdlib.h>

#include "abi/legacy/legacy.h"
#include "datatype/functions.h"

struct members {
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

static void sort_out(struct members *members, const struct numbers *arguments, const MPI_Datatype *handles)
{
    for (int64_t index = 0; index < numbers_get(arguments[0], 0); index++) {
        int64_t length = numbers_get(arguments[1], index);
        int64_t displacement = numbers_get(arguments[2], index);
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

static int construct(const struct members *members, bool is_large, struct datatype **result)
{
    struct datatype *plain;
    int error = datatype_construct_struct(
        is_large, ARGUMENTS(ONE(members->count), NUMBERS(members->lengths), NUMBERS(members->displacements)),
        members->handles, &plain);
    if (error)
        return error;
    int64_t lower = members->lower == INT64_MAX ? plain->lower_bound : members->lower;
    int64_t upper = members->upper == INT64_MIN ? plain->lower_bound + plain->extent : members->upper;
    int64_t extent = upper - lower;
    error = datatype_construct(COMBINER_RESIZED, is_large, ARGUMENTS(ONE(lower), ONE(extent)), plain, result);
    datatype_free(&plain);
    return error;
}

int legacy_construct_struct(bool is_large, const struct numbers *arguments, const MPI_Datatype *handles,
                            struct datatype **result)
{
    int64_t count = numbers_get(arguments[0], 0);
    int64_t first_marker = 0;
    while (first_marker < count && !is_marker(handles[first_marker]))
        first_marker++;
    if (first_marker == count)
        return datatype_construct_struct(is_large, arguments, handles, result);
    int64_t *room = calloc(count, 3 * sizeof *room);
    if (!room)
        return fail_no_memory("a datatype");
    struct members members = {0,         room,     room + count, (MPI_Datatype *)(room + 2 * count),
                              INT64_MAX, INT64_MIN};
    sort_out(&members, arguments, handles);
    int error = construct(&members, is_large, result);
    free(room);
    return error;
}
