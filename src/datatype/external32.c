/* Values are big-endian. Those that are wider here must fit in fewer bytes, and long double is binary128. */
#include "datatype/external32.h"

#include <inttypes.h>

#include "datatype/type_signature.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "native values are little-endian");

enum { CHUNK_BYTES = 4 * KIB };

/* Copies the first `width` bytes of each value in reverse order. */
static ALWAYS_INLINE void reverse_each(char *to, int to_size, const char *from, int from_size, int width,
                                       int64_t count)
{
    for (; count > 0; count--, to += to_size, from += from_size) {
        for (int done = 0, step = (int)minimum(width, 8); done < width; done += step) {
            uint64_t word = 0;
            memcpy(&word, from + done, step);
            word = __builtin_bswap64(word) >> (64 - 8 * step);
            memcpy(to + width - done - step, &word, step);
        }
    }
}

static void reverse(char *to, int to_size, const char *from, int from_size, int64_t count)
{
    switch (minimum(to_size, from_size)) {
    case 1:
        copy_user_data(to, from, count);
        break;
    case 2:
        reverse_each(to, to_size, from, from_size, 2, count);
        break;
    case 4:
        reverse_each(to, to_size, from, from_size, 4, count);
        break;
    case 8:
        reverse_each(to, to_size, from, from_size, 8, count);
        break;
    default:
        reverse_each(to, to_size, from, from_size, 16, count);
    }
}

static int external_width(const struct datatype *scalar)
{
    return (int)(scalar->family == FAMILY_COMPLEX ? scalar->external_size / 2 : scalar->external_size);
}

/* These three work in place, on `bytes` bytes of native values. */

static void long_doubles_to_quads(char *values, int64_t bytes)
{
    for (int64_t at = 0; at < bytes; at += sizeof(long double)) {
        long double value;
        memcpy(&value, values + at, sizeof value);
        memcpy(values + at, &(float128){value}, sizeof(float128));
    }
}

static void quads_to_long_doubles(char *values, int64_t bytes)
{
    for (int64_t at = 0; at < bytes; at += sizeof(long double)) {
        float128 quad;
        long double value;
        memcpy(&quad, values + at, sizeof quad);
        memset(&value, 0, sizeof value); /* x86 leaves six bytes of it unused */
        value = (long double)quad;
        memcpy(values + at, &value, sizeof value);
    }
}

/* Fills the upper bytes of integers of which only the lower ones were stored. */
static void widen_integers(enum format format, int stored, char *values, int64_t bytes)
{
    int width = format_size(format);
    for (int64_t at = 0; at < bytes; at += width) {
        bool is_negative = format == FORMAT_INT64 && (signed char)values[at + stored - 1] < 0;
        memset(values + at + stored, is_negative ? -1 : 0, width - stored);
    }
}

/* Overwrites the native values. */
static void encode(const struct datatype *scalar, char *native, char *external, int64_t bytes)
{
    int width = format_size(scalar->format);
    if (scalar->format == FORMAT_LONG_DOUBLE)
        long_doubles_to_quads(native, bytes);
    reverse(external, external_width(scalar), native, width, bytes / width);
}

static void decode(const struct datatype *scalar, char *native, const char *external, int64_t bytes)
{
    int width = format_size(scalar->format);
    int stored = external_width(scalar);
    reverse(native, width, external, stored, bytes / width);
    if (stored < width)
        widen_integers(scalar->format, stored, native, bytes);
    if (scalar->format == FORMAT_LONG_DOUBLE)
        quads_to_long_doubles(native, bytes);
}

/* Converts the whole elements that lie both in a chunk of the packed form and in the `*room` bytes at
 * `*external`, which it uses up. Returns their native size. */
static int64_t convert_chunk(const struct datatype *datatype, int64_t position, char *chunk, int64_t length,
                             char **external, int64_t *room, bool is_encoding)
{
    int64_t done = 0;
    while (done < length) {
        int64_t bytes = length - done;
        const struct datatype *scalar = type_signature_at(datatype, position + done, &bytes);
        int64_t count = minimum(bytes / scalar->size, *room / scalar->external_size);
        if (count == 0)
            break;
        if (is_encoding)
            encode(scalar, chunk + done, *external, count * scalar->size);
        else
            decode(scalar, chunk + done, *external, count * scalar->size);
        done += count * scalar->size;
        *external += count * scalar->external_size;
        *room -= count * scalar->external_size;
    }
    return done;
}

static int convert(const struct external32_cursor *cursor, char *external, int64_t *bytes, bool is_encoding)
{
    const struct payload *payload = cursor->payload;
    char chunk[CHUNK_BYTES];
    int64_t room = *bytes;
    int64_t done;
    do {
        int64_t position = *cursor->position;
        int64_t length = minimum(payload->bytes - position, CHUNK_BYTES);
        int error =
            is_encoding ? staged_read(cursor->staging, payload, position, chunk, length) : MPI_SUCCESS;
        if (error)
            return error;
        done = convert_chunk(cursor->datatype, position, chunk, length, &external, &room, is_encoding);
        error = is_encoding ? MPI_SUCCESS : staged_write(cursor->staging, payload, position, chunk, done);
        if (error)
            return error;
        *cursor->position += done;
    } while (done > 0 && room > 0);
    *bytes -= room;
    return MPI_SUCCESS;
}

/* For the native values of an integer type that is narrower in external32. */
static int check_range(const struct datatype *scalar, const char *values, int64_t bytes)
{
    int64_t span = INT64_C(1) << 8 * scalar->external_size;
    int64_t least = scalar->format == FORMAT_INT64 ? -span / 2 : 0;
    for (int64_t at = 0; at < bytes; at += scalar->size) {
        int64_t value = 0;
        memcpy(&value, values + at, scalar->size);
        if (value < least || value >= least + span)
            return fail(MPI_ERR_CONVERSION,
                        "the value %#" PRIx64 " does not fit the %" PRId64
                        " bytes that %s has in external32; "
                        "use a type of fixed width, such as MPI_INT64_T",
                        (uint64_t)value, scalar->external_size, datatype_name(scalar));
    }
    return MPI_SUCCESS;
}

int external32_check(const struct buffer *buffer)
{
    if (buffer->datatype->external_size == buffer->datatype->size)
        return MPI_SUCCESS;
    struct payload payload = payload_of(buffer);
    struct staging staging = {0};
    char chunk[CHUNK_BYTES];
    int error = MPI_SUCCESS;
    for (int64_t position = 0, bytes; position < payload.bytes && !error; position += bytes) {
        bytes = payload.bytes - position;
        const struct datatype *scalar = type_signature_at(buffer->datatype, position, &bytes);
        if (scalar->external_size == scalar->size)
            continue;
        bytes = minimum(bytes, CHUNK_BYTES);
        error = staged_read(&staging, &payload, position, chunk, bytes);
        if (!error)
            error = check_range(scalar, chunk, bytes);
    }
    staging_clear(&staging);
    return error;
}

int external32_write(const struct external32_cursor *cursor, void *external, int64_t *bytes)
{
    return convert(cursor, external, bytes, true);
}

int external32_read(const struct external32_cursor *cursor, const void *external, int64_t *bytes)
{
    return convert(cursor, (char *)external, bytes, false);
}

int external32_sizer(struct datatype *named, void *context, int64_t *size)
{
    (void)context;
    *size = named->external_size;
    return MPI_SUCCESS;
}
