#include "runtime/abi_info.h"

#include "datatype/datatype.h"

enum { LARGEST_LOGICAL = 16 };

/* The properties of the Fortran compiler, as set by a Fortran binding that is built on this library. */
static struct {
    struct info *info;
    struct booleans {
        bool is_set;
        char true_value[LARGEST_LOGICAL];
        char false_value[LARGEST_LOGICAL];
    } booleans[LARGEST_LOGICAL + 1];
} fortran;

int abi_get_version(int *major, int *minor)
{
    *major = MPI_ABI_VERSION;
    *minor = MPI_ABI_SUBVERSION;
    return MPI_SUCCESS;
}

int abi_get_info(struct info **info)
{
    int error = info_create(info);
    if (!error)
        error = info_set_number(*info, "mpi_aint_size", sizeof(MPI_Aint));
    if (!error)
        error = info_set_number(*info, "mpi_count_size", sizeof(MPI_Count));
    if (!error)
        error = info_set_number(*info, "mpi_offset_size", sizeof(MPI_Offset));
    return info_deliver(info, error);
}

int abi_get_fortran_info(struct info **info)
{
    return fortran.info ? info_copy(fortran.info, info) : MPI_SUCCESS;
}

int abi_set_fortran_info(const struct info *info)
{
    static const struct {
        const char *key;
        uint32_t datatype;
    } sizes[] = {{"mpi_logical_size", DATATYPE_LOGICAL},
                 {"mpi_integer_size", DATATYPE_INTEGER},
                 {"mpi_real_size", DATATYPE_REAL},
                 {"mpi_double_precision_size", DATATYPE_DOUBLE_PRECISION}};
    if (fortran.info)
        return fail(MPI_ERR_ABI, "the Fortran info has already been set");
    for (size_t position = 0; position < LENGTH_OF(sizes); position++) {
        const char *key = sizes[position].key;
        int size = (int)datatype_predefined(sizes[position].datatype)->size;
        if (info_number(info, key, size) != size)
            return fail(MPI_ERR_ABI, "%s is %s, but this library's datatype has %d bytes", key,
                        info_find(info, key), size);
    }
    return info_copy(info, &fortran.info);
}

static int find_booleans(int size, struct booleans **booleans)
{
    if (size < 1 || size > LARGEST_LOGICAL || (size & (size - 1)) != 0)
        return fail(MPI_ERR_ARG, "logical_size is %d, but must be 1, 2, 4, 8 or 16", size);
    *booleans = &fortran.booleans[size];
    return MPI_SUCCESS;
}

int abi_get_fortran_booleans(int size, void *true_value, void *false_value, int *is_set)
{
    struct booleans *booleans;
    int error = find_booleans(size, &booleans);
    if (error)
        return error;
    *is_set = booleans->is_set;
    if (booleans->is_set) {
        memcpy(true_value, booleans->true_value, size);
        memcpy(false_value, booleans->false_value, size);
    }
    return MPI_SUCCESS;
}

int abi_set_fortran_booleans(int size, const void *true_value, const void *false_value)
{
    struct booleans *booleans;
    int error = find_booleans(size, &booleans);
    if (error)
        return error;
    if (booleans->is_set)
        return fail(MPI_ERR_ABI, "the booleans of %d bytes have already been set", size);
    memcpy(booleans->true_value, true_value, size);
    memcpy(booleans->false_value, false_value, size);
    booleans->is_set = true;
    return MPI_SUCCESS;
}
