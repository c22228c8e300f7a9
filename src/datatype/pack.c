/* MPI_Pack, MPI_Unpack and their external32 forms. The packed form is the data alone, with no header. */
#include <inttypes.h>

#include "datatype/external32.h"
#include "datatype/functions.h"
#include "memory/gpu_buffer.h"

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

/* The packed buffer is no `struct buffer` to the bindings, so nothing has waited for its producer yet. */
static ALWAYS_INLINE int locate_packed(const void *address, int64_t size, int64_t position, int64_t bytes,
                                       const char *name, struct payload *packed)
{
    int error = check_packed(address, size, position, bytes, name);
    *packed = payload_of_bytes(address_add(address, position), bytes);
    if (error || !cuda_may_be_loaded())
        return error;
    *packed = payload_of(&(struct buffer){packed->address, bytes, datatype_predefined(DATATYPE_BYTE)});
    return payload_await_producer(packed);
}

int datatype_pack(const struct buffer *in, void *out, int64_t size, int64_t *position)
{
    struct payload payload = payload_of(in);
    struct payload packed;
    int error = locate_packed(out, size, *position, payload.bytes, "outbuf", &packed);
    if (!error)
        error = packed.kind ? payload_copy(&packed, &payload)
                            : payload_read(&payload, 0, packed.address, payload.bytes);
    if (!error)
        *position += payload.bytes;
    return error;
}

int datatype_unpack(const void *in, int64_t size, int64_t *position, const struct buffer *out)
{
    struct payload payload = payload_of(out);
    struct payload packed;
    int error = locate_packed(in, size, *position, payload.bytes, "inbuf", &packed);
    if (!error)
        error = packed.kind ? payload_copy(&payload, &packed)
                            : payload_write(&payload, 0, packed.address, payload.bytes);
    if (!error)
        *position += payload.bytes;
    return error;
}

int datatype_pack_size(int64_t count, const struct datatype *datatype, int64_t *size)
{
    return packed_size(count, datatype->size, size);
}

/* The host converts, a long part at a time. */
static int convert_through_host(const struct external32_cursor *cursor, const struct payload *packed,
                                bool is_packing)
{
    char *part = malloc(minimum(packed->bytes, GPU_STAGING_BYTES));
    int error = part ? MPI_SUCCESS : fail_no_memory("converting data");
    for (int64_t done = 0, bytes; done < packed->bytes && !error; done += bytes) {
        bytes = minimum(packed->bytes - done, GPU_STAGING_BYTES);
        error = is_packing ? external32_write(cursor, part, &bytes) : payload_read(packed, done, part, bytes);
        if (!error)
            error =
                is_packing ? payload_write(packed, done, part, bytes) : external32_read(cursor, part, &bytes);
    }
    free(part);
    return error;
}

static int convert(const struct buffer *buffer, const struct payload *packed, bool is_packing)
{
    struct payload payload = payload_of(buffer);
    struct staging staging = {0};
    struct external32_cursor cursor = {buffer->datatype, &payload, &staging, &(int64_t){0}};
    int64_t bytes = packed->bytes;
    int error = packed->kind ? convert_through_host(&cursor, packed, is_packing)
                : is_packing ? external32_write(&cursor, packed->address, &bytes)
                             : external32_read(&cursor, packed->address, &bytes);
    staging_clear(&staging);
    return error;
}

int datatype_pack_external(const char *representation, const struct buffer *in, void *out, int64_t size,
                           int64_t *position)
{
    struct payload packed;
    int error = check_representation(representation);
    if (!error)
        error =
            locate_packed(out, size, *position, in->count * in->datatype->external_size, "outbuf", &packed);
    if (!error)
        error = external32_check(in);
    if (!error)
        error = convert(in, &packed, true);
    if (!error)
        *position += packed.bytes;
    return error;
}

int datatype_unpack_external(const char *representation, const void *in, int64_t size, int64_t *position,
                             const struct buffer *out)
{
    struct payload packed;
    int error = check_representation(representation);
    if (!error)
        error =
            locate_packed(in, size, *position, out->count * out->datatype->external_size, "inbuf", &packed);
    if (!error)
        error = convert(out, &packed, false);
    if (!error)
        *position += packed.bytes;
    return error;
}

int datatype_pack_external_size(const char *representation, int64_t count, const struct datatype *datatype,
                                int64_t *size)
{
    int error = check_representation(representation);
    return error ? error : packed_size(count, datatype->external_size, size);
}
