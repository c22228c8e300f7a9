#include "io/user_data.h"

#include <stdlib.h>

#include "datatype/external32.h"
#include "memory/gpu_buffer.h"

enum { STAGING_BYTES = 256 * KIB };

static int measure(struct user_data *data)
{
    struct datatype *datatype = data->buffer.datatype;
    struct datatype *unit = datatype->basic ? datatype->basic : datatype;
    data->unit_in_memory = unit->size;
    int error = datarep_stored_size(data->datarep, unit, &data->unit_in_file);
    if (error)
        return error;
    if (__builtin_mul_overflow(data->payload.bytes / unit->size, data->unit_in_file, &data->bytes))
        return fail(MPI_ERR_COUNT, "the buffer's size in '%s' overflows", data->datarep->name);
    return MPI_SUCCESS;
}

static int prepare_conversion(struct user_data *data)
{
    const struct datarep *datarep = data->datarep;
    int error = measure(data);
    if (error)
        return error;
    bool is_user = datarep->kind == DATAREP_USER;
    if (is_user && !datarep->convert[data->is_write]) {
        if (data->bytes == data->payload.bytes)
            return MPI_SUCCESS;
        return fail(MPI_ERR_CONVERSION, "'%s' changes the size of %s, but has no conversion function",
                    datarep->name, datatype_name(data->buffer.datatype));
    }
    int64_t wanted = data->payload.kind ? GPU_STAGING_BYTES : STAGING_BYTES;
    int64_t capacity = is_user ? round_up(wanted, data->unit_in_file) : wanted;
    data->staging_capacity = minimum(capacity, data->bytes);
    data->staging = malloc(data->staging_capacity);
    return data->staging ? MPI_SUCCESS : fail_no_memory("converting data");
}

/* The program's conversion needs a valid handle, even if the program frees its own in the meantime. */
static bool needs_handle(const struct user_data *data)
{
    return data->staging && data->datarep->kind == DATAREP_USER;
}

int user_data_open(struct user_data *data, const struct buffer *buffer, const struct datarep *datarep,
                   bool is_write)
{
    struct payload payload = payload_of(buffer);
    *data = (struct user_data){.buffer = *buffer,
                               .payload = payload,
                               .datarep = datarep,
                               .is_write = is_write,
                               .bytes = payload.bytes};
    datatype_retain(buffer->datatype);
    int error = datarep->kind != DATAREP_NATIVE && payload.bytes > 0 ? prepare_conversion(data) : MPI_SUCCESS;
    if (error)
        datatype_release(buffer->datatype);
    else if (needs_handle(data))
        datatype_lend(buffer->datatype);
    return error;
}

int user_data_check_values(const struct user_data *data)
{
    bool may_not_fit = data->is_write && data->datarep->kind == DATAREP_EXTERNAL32;
    return may_not_fit ? external32_check(&data->buffer) : MPI_SUCCESS;
}

void user_data_close(struct user_data *data)
{
    if (needs_handle(data))
        datatype_take_back(data->buffer.datatype);
    datatype_release(data->buffer.datatype);
    free(data->staging);
    staging_clear(&data->gpu_staging);
}

/* The program's conversion gets an array on the host in place of its buffer on a GPU. Of that array only the
 * items exist that hold the payload's bytes up to `end`, and only those bytes are copied. */
static int convert_on_host(struct user_data *data, int64_t end, int64_t first, int64_t count)
{
    struct datatype *datatype = data->buffer.datatype;
    int64_t position = data->position;
    int64_t item = position / datatype->size;
    struct array_span span = datatype_array_span(datatype, (end - 1) / datatype->size + 1 - item);
    char *memory = malloc(span.bytes);
    if (!memory)
        return fail_no_memory("the host's copy of a GPU's buffer");
    struct buffer array = {address_add(memory, span.origin - item * datatype->extent), data->buffer.count,
                           datatype};
    struct payload host = payload_as_kind(&array, NULL);
    int error = data->is_write ? gpu_payload_copy(&host, position, &data->payload, position, end - position)
                               : MPI_SUCCESS;
    if (!error)
        error = datarep_convert(data->datarep, data->is_write, &array, first, count, data->staging);
    if (!error && !data->is_write)
        error = gpu_payload_copy(&data->payload, position, &host, position, end - position);
    free(memory);
    return error;
}

/* Converts as much as fits in the first `*bytes` bytes of the staging buffer, and sets it to the bytes
 * used. */
static int convert(struct user_data *data, int64_t *bytes)
{
    const struct buffer *buffer = &data->buffer;
    if (data->datarep->kind == DATAREP_EXTERNAL32) {
        struct external32_cursor cursor = {buffer->datatype, &data->payload, &data->gpu_staging,
                                           &data->position};
        return data->is_write ? external32_write(&cursor, data->staging, bytes)
                              : external32_read(&cursor, data->staging, bytes);
    }
    int64_t units_left = (data->payload.bytes - data->position) / data->unit_in_memory;
    int64_t units = minimum(*bytes / data->unit_in_file, units_left);
    int64_t end = data->position + units * data->unit_in_memory;
    int64_t first = datatype_elements_in_bytes(buffer->datatype, data->position);
    int64_t count = datatype_elements_in_bytes(buffer->datatype, end) - first;
    *bytes = units * data->unit_in_file;
    int error = MPI_SUCCESS;
    if (count > 0 && data->payload.kind)
        error = convert_on_host(data, end, first, count);
    else if (count > 0)
        error = datarep_convert(data->datarep, data->is_write, buffer, first, count, data->staging);
    if (!error)
        data->position = end;
    return error;
}

int user_data_pack(struct user_data *data, char *to, int64_t bytes)
{
    if (!data->staging) {
        data->position += bytes;
        return staged_read(&data->gpu_staging, &data->payload, data->position - bytes, to, bytes);
    }
    for (int64_t done = 0; done < bytes;) {
        if (data->staging_first == data->staging_end) {
            data->staging_first = 0;
            data->staging_end = data->staging_capacity;
            int error = convert(data, &data->staging_end);
            if (error)
                return error;
        }
        int64_t length = minimum(bytes - done, data->staging_end - data->staging_first);
        memcpy(to + done, data->staging + data->staging_first, length);
        data->staging_first += length;
        done += length;
    }
    return MPI_SUCCESS;
}

/* Keeps the start of an element whose end has yet to come. */
static int empty_staging(struct user_data *data)
{
    int64_t used = data->staging_end;
    int error = convert(data, &used);
    data->staging_end = error ? 0 : data->staging_end - used;
    memmove(data->staging, data->staging + used, data->staging_end);
    return error;
}

int user_data_unpack(struct user_data *data, const char *from, int64_t bytes)
{
    if (!data->staging) {
        data->position += bytes;
        return staged_write(&data->gpu_staging, &data->payload, data->position - bytes, from, bytes);
    }
    int error = MPI_SUCCESS;
    for (int64_t done = 0; done < bytes && !error;) {
        int64_t length = minimum(bytes - done, data->staging_capacity - data->staging_end);
        memcpy(data->staging + data->staging_end, from + done, length);
        data->staging_end += length;
        done += length;
        if (data->staging_end == data->staging_capacity)
            error = empty_staging(data);
    }
    return error;
}

int user_data_finish(struct user_data *data, int64_t moved, int64_t *bytes_in_memory)
{
    int error = MPI_SUCCESS;
    if (!data->staging) {
        *bytes_in_memory = moved;
    } else if (data->is_write) {
        *bytes_in_memory = moved / data->unit_in_file * data->unit_in_memory;
    } else {
        error = empty_staging(data);
        *bytes_in_memory = data->position;
    }
    return error || data->is_write ? error : staged_flush(&data->gpu_staging, &data->payload);
}
