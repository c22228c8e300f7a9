/* MPI_Pack, MPI_Unpack and their external32 forms. The packed form is the data alone, with no header. */
#include <inttypes.h>

#include "datatype/external32.h"
#include "datatype/functions.h"

/* Checks that `bytes` bytes at `position` lie in a packed buffer. */
static int check_packed(const void *packed, int64_t size, int64_t position, int64_t bytes, const char *name)
{
    if (size < 0)
        return fail(MPI_ERR_COUNT, "the size of %s is %" PRId64 ", but must be at least 0", name, size);
    if (position < 0 || position > size)
        return fail(MPI_ERR_ARG, "position is %" PRId64 ", outside the %" PRId64 " bytes of %s", position,
                    size, name);
    if (bytes > size - position)
        return fail(MPI_ERR_TRUNCATE,
                    "the data takes %" PRId64 " bytes, but %s has only %" PRId64 " after position %" PRId64,
                    bytes, name, size - position, position);
    if (bytes > 0 && (!packed || packed == MPI_IN_PLACE))
        return fail(MPI_ERR_ARG, "%s is a null pointer or MPI_IN_PLACE", name);
    return MPI_SUCCESS;
}

static int check_representation(const char *representation)
{
    if (strcmp(representation, "external32") == 0)
        return MPI_SUCCESS;
    return fail(MPI_ERR_UNSUPPORTED_DATAREP, "datarep is \"%s\", but must be \"external32\"", representation);
}

static int packed_size(int64_t count, int64_t element_size, int64_t *size)
{
    if (__builtin_mul_overflow(count, element_size, size))
        *size = MPI_UNDEFINED;
    return MPI_SUCCESS;
}

int datatype_pack(const struct buffer *in, void *out, int64_t size, int64_t *position)
{
    struct payload payload = payload_of(in);
    int error = check_packed(out, size, *position, payload.bytes, "outbuf");
    if (error)
        return error;
    payload_read(&payload, 0, address_add(out, *position), payload.bytes);
    *position += payload.bytes;
    return MPI_SUCCESS;
}

int datatype_unpack(const void *in, int64_t size, int64_t *position, const struct buffer *out)
{
    struct payload payload = payload_of(out);
    int error = check_packed(in, size, *position, payload.bytes, "inbuf");
    if (error)
        return error;
    payload_write(&payload, 0, address_add(in, *position), payload.bytes);
    *position += payload.bytes;
    return MPI_SUCCESS;
}

int datatype_pack_size(int64_t count, const struct datatype *datatype, int64_t *size)
{
    return packed_size(count, datatype->size, size);
}

int datatype_pack_external(const char *representation, const struct buffer *in, void *out, int64_t size,
                           int64_t *position)
{
    int64_t bytes = in->count * in->datatype->external_size;
    int error = check_representation(representation);
    if (!error)
        error = check_packed(out, size, *position, bytes, "outbuf");
    if (!error)
        error = external32_check(in);
    if (!error)
        *position += external32_write(in, &(int64_t){0}, address_add(out, *position), bytes);
    return error;
}

int datatype_unpack_external(const char *representation, const void *in, int64_t size, int64_t *position,
                             const struct buffer *out)
{
    int64_t bytes = out->count * out->datatype->external_size;
    int error = check_representation(representation);
    if (!error)
        error = check_packed(in, size, *position, bytes, "inbuf");
    if (!error)
        *position += external32_read(out, &(int64_t){0}, address_add(in, *position), bytes);
    return error;
}

int datatype_pack_external_size(const char *representation, int64_t count, const struct datatype *datatype,
                                int64_t *size)
{
    int error = check_representation(representation);
    return error ? error : packed_size(count, datatype->external_size, size);
}
