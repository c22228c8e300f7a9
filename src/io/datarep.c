#include "io/datarep.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "base/library_lock.h"
#include "datatype/external32.h"
#include "datatype/file_representation.h"

static const struct datarep external32 = {.kind = DATAREP_EXTERNAL32, .name = "external32"};
static const struct datarep internal = {.kind = DATAREP_NATIVE, .name = "internal", .next = &external32};
static const struct datarep native = {.kind = DATAREP_NATIVE, .name = "native", .next = &internal};
static const struct datarep *datareps = &native;

const struct datarep *datarep_find(const char *name)
{
    const struct datarep *datarep = datareps;
    while (datarep && strcmp(datarep->name, name) != 0)
        datarep = datarep->next;
    return datarep;
}

int datarep_register(const char *name, any_function *read, any_function *write,
                     MPI_Datarep_extent_function *get_extent, void *state, bool is_large)
{
    size_t length = name ? strnlen(name, MPI_MAX_DATAREP_STRING) : 0;
    if (length == 0 || length == MPI_MAX_DATAREP_STRING)
        return fail(MPI_ERR_ARG, "datarep must have 1 to %d characters", MPI_MAX_DATAREP_STRING - 1);
    if (!get_extent)
        return fail(MPI_ERR_ARG, "dtype_file_extent_fn is a null pointer");
    if (datarep_find(name))
        return fail(MPI_ERR_DUP_DATAREP, "there already is a data representation named '%s'", name);
    struct datarep *datarep = malloc(sizeof *datarep);
    if (!datarep)
        return fail_no_memory("a data representation");
    *datarep = (struct datarep){.kind = DATAREP_USER,
                                .next = datareps,
                                .convert = {read, write},
                                .is_large = is_large,
                                .get_extent = get_extent,
                                .state = state};
    memcpy(datarep->name, name, length);
    datareps = datarep;
    return MPI_SUCCESS;
}

static int ask_extent(struct datatype *named, void *context, int64_t *size)
{
    const struct datarep *datarep = context;
    MPI_Aint extent = 0;
    struct caller outer = callback_begin();
    int code = datarep->get_extent(datatype_to_handle(named), &extent, datarep->state);
    callback_end(outer);
    *size = extent;
    if (code == MPI_SUCCESS && extent > 0)
        return MPI_SUCCESS;
    if (code == MPI_SUCCESS && extent == MPI_UNDEFINED)
        return fail(MPI_ERR_VALUE_TOO_LARGE, "the extent of %s in '%s' is too large", datatype_name(named),
                    datarep->name);
    return fail(MPI_ERR_CONVERSION,
                "the extent function of '%s' returned %d and the extent %" PRId64 " for %s", datarep->name,
                code, *size, datatype_name(named));
}

int datarep_lay_out(const struct datarep *datarep, struct datatype *datatype, struct datatype **stored)
{
    if (datarep->kind != DATAREP_NATIVE) {
        datatype_sizer *sizer = datarep->kind == DATAREP_USER ? ask_extent : external32_sizer;
        return datatype_rescale(datatype, sizer, (void *)datarep, stored);
    }
    datatype_retain(datatype);
    *stored = datatype;
    return MPI_SUCCESS;
}

int datarep_convert(const struct datarep *datarep, bool is_write, const struct buffer *buffer, int64_t first,
                    int64_t count, void *stored)
{
    if (!datarep->is_large && count > INT_MAX)
        return fail(MPI_ERR_VALUE_TOO_LARGE,
                    "'%s' must be registered with MPI_Register_datarep_c to convert "
                    "a datatype of so many elements",
                    datarep->name);
    any_function *convert = datarep->convert[is_write];
    MPI_Datatype datatype = datatype_to_handle(buffer->datatype);
    struct caller outer = callback_begin();
    int code = datarep->is_large
                   ? ((MPI_Datarep_conversion_function_c *)convert)(buffer->address, datatype, count, stored,
                                                                    first, datarep->state)
                   : ((MPI_Datarep_conversion_function *)convert)(buffer->address, datatype, (int)count,
                                                                  stored, first, datarep->state);
    callback_end(outer);
    if (code == MPI_SUCCESS)
        return MPI_SUCCESS;
    return fail(MPI_ERR_CONVERSION, "the %s conversion function of '%s' returned %d",
                is_write ? "write" : "read", datarep->name, code);
}

int datarep_stored_size(const struct datarep *datarep, struct datatype *datatype, int64_t *size)
{
    if (datarep->kind != DATAREP_USER) {
        *size = datarep->kind == DATAREP_NATIVE ? datatype->size : datatype->external_size;
        return MPI_SUCCESS;
    }
    struct datatype *stored;
    int error = datarep_lay_out(datarep, datatype, &stored);
    if (!error) {
        *size = stored->size;
        datatype_release(stored);
    }
    return error;
}
