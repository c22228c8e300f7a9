#include "io/collective_outcome.h"

#include <stdio.h>

#include "base/assert.h"
#include "coll/algorithms/internal.h"

/* A class crosses the wire as its position here. The first stands for any that is missing. */
static const int classes[] = {
    MPI_ERR_IO,
    MPI_ERR_ACCESS,
    MPI_ERR_AMODE,
    MPI_ERR_ARG,
    MPI_ERR_BAD_FILE,
    MPI_ERR_CONVERSION,
    MPI_ERR_FILE_EXISTS,
    MPI_ERR_NO_MEM,
    MPI_ERR_FILE_IN_USE,
    MPI_ERR_NO_SPACE,
    MPI_ERR_QUOTA,
    MPI_ERR_NO_SUCH_FILE,
    MPI_ERR_TYPE,
    MPI_ERR_READ_ONLY,
    MPI_ERR_UNSUPPORTED_DATAREP,
    MPI_ERR_UNSUPPORTED_OPERATION,
    MPIX_ERR_PROC_FAILED,
};

struct error_report {
    uint32_t position;
    char text[252];
};

static struct error_report report_of(int error)
{
    struct error_report report = {0};
    for (uint32_t position = 0; position < LENGTH_OF(classes); position++)
        if (classes[position] == error)
            report.position = position;
    char text[MPI_MAX_ERROR_STRING];
    snprintf(report.text, sizeof report.text, "%s", error_reason(error, text));
    return report;
}

static int spread_error(struct comm *comm, int source, int error)
{
    struct error_report report = report_of(error);
    int failure = internal_broadcast(comm, source, &report, sizeof report);
    if (error || failure)
        return first_error(error, failure);
    return fail(classes[report.position], "on rank %d: %s", source, report.text);
}

int agree_on_least(struct comm *comm, int error, int64_t *values, int count)
{
    ASSERT(count <= 2 * AGREE_VALUE_LIMIT);
    int64_t least[1 + 2 * AGREE_VALUE_LIMIT] = {error ? comm->rank : comm->size};
    for (int index = 0; index < count; index++)
        least[1 + index] = values[index];
    int failure = internal_allreduce(comm, least, 1 + count, DATATYPE_INT64_T, OP_MIN);
    if (failure)
        return failure;
    if (least[0] < comm->size)
        return spread_error(comm, (int)least[0], error);
    for (int index = 0; index < count; index++)
        values[index] = least[1 + index];
    return error;
}

/* The minimum of the complements gives the maximum, so one allreduce finds both. */
int agree_on_values(struct comm *comm, int error, const int64_t *values, int count, const char *name)
{
    int64_t least[2 * AGREE_VALUE_LIMIT];
    for (int index = 0; index < count; index++) {
        least[index] = values[index];
        least[count + index] = ~values[index];
    }
    error = agree_on_least(comm, error, least, 2 * count);
    for (int index = 0; index < count && !error; index++)
        if (least[index] != ~least[count + index])
            return fail(MPI_ERR_NOT_SAME, "%s must be the same on all ranks", name);
    return error;
}

int agree_on_outcome(struct comm *comm, int error)
{
    return agree_on_least(comm, error, NULL, 0);
}
