#include "io/user_data.h"

#include <stdlib.h>

#include "datatype/external32.h"

enum { STAGE_BYTES = 256 * KIB };

static int measure(struct user_data *user_data)
{
    struct datatype *datatype = user_data->buffer.datatype;
    struct datatype *unit = datatype->basic ? datatype->basic : datatype;
    user_data->unit_in_memory = unit->size;
    int error = datarep_stored_size(user_data->datarep, unit, &user_data->unit_in_file);
    if (error)
        return error;
    if (__builtin_mul_overflow(user_data->payload.bytes / unit->size, user_data->unit_in_file,
                               &user_data->bytes))
        return fail(MPI_ERR_COUNT, "the buffer's size in '%s' overflows", user_data->datarep->name);
    return MPI_SUCCESS;
}

static int prepare_conversion(struct user_data *user_data)
{
    const struct datarep *datarep = user_data->datarep;
    int error = measure(user_data);
    if (error)
        return error;
    bool is_user = datarep->kind == DATAREP_USER;
    if (is_user && !datarep->convert[user_data->is_write]) {
        if (user_data->bytes == user_data->payload.bytes)
            return MPI_SUCCESS;
        return fail(MPI_ERR_CONVERSION, "'%s' changes the size of %s, but has no conversion function",
                    datarep->name, datatype_name(user_data->buffer.datatype));
    }
    int64_t capacity = is_user ? round_up(STAGE_BYTES, user_data->unit_in_file) : STAGE_BYTES;
    user_data->stage_capacity = minimum(capacity, user_data->bytes);
    user_data->stage = malloc(user_data->stage_capacity);
    return user_data->stage ? MPI_SUCCESS : fail_no_memory("converting data");
}

/* The program's conversion needs a valid handle, even if the program frees its own in the meantime. */
static bool needs_handle(const struct user_data *user_data)
{
    return user_data->stage && user_data->datarep->kind == DATAREP_USER;
}

int user_data_open(struct user_data *user_data, const struct buffer *buffer, const struct datarep *datarep,
                   bool is_write)
{
    struct payload payload = payload_of(buffer);
    *user_data = (struct user_data){.buffer = *buffer,
                                    .payload = payload,
                                    .datarep = datarep,
                                    .is_write = is_write,
                                    .bytes = payload.bytes};
    datatype_retain(buffer->datatype);
    int error =
        datarep->kind != DATAREP_NATIVE && payload.bytes > 0 ? prepare_conversion(user_data) : MPI_SUCCESS;
    if (error)
        datatype_release(buffer->datatype);
    else if (needs_handle(user_data))
        datatype_lend(buffer->datatype);
    return error;
}

int user_data_check_values(const struct user_data *user_data)
{
    bool may_not_fit = user_data->is_write && user_data->datarep->kind == DATAREP_EXTERNAL32;
    return may_not_fit ? external32_check(&user_data->buffer) : MPI_SUCCESS;
}

void user_data_close(struct user_data *user_data)
{
    if (needs_handle(user_data))
        datatype_take_back(user_data->buffer.datatype);
    datatype_release(user_data->buffer.datatype);
    free(user_data->stage);
}

/* Converts as much as fits in the first `*bytes` bytes of the stage, and says how many it used. */
static int convert(struct user_data *user_data, int64_t *bytes)
{
    const struct buffer *buffer = &user_data->buffer;
    if (user_data->datarep->kind == DATAREP_EXTERNAL32) {
        *bytes = user_data->is_write
                     ? external32_write(buffer, &user_data->position, user_data->stage, *bytes)
                     : external32_read(buffer, &user_data->position, user_data->stage, *bytes);
        return MPI_SUCCESS;
    }
    int64_t units_left = (user_data->payload.bytes - user_data->position) / user_data->unit_in_memory;
    int64_t units = minimum(*bytes / user_data->unit_in_file, units_left);
    int64_t end = user_data->position + units * user_data->unit_in_memory;
    int64_t first = datatype_elements_in_bytes(buffer->datatype, user_data->position);
    int64_t count = datatype_elements_in_bytes(buffer->datatype, end) - first;
    *bytes = units * user_data->unit_in_file;
    int error = MPI_SUCCESS;
    if (count > 0)
        error =
            datarep_convert(user_data->datarep, user_data->is_write, buffer, first, count, user_data->stage);
    if (!error)
        user_data->position = end;
    return error;
}

int user_data_take(struct user_data *user_data, char *to, int64_t bytes)
{
    if (!user_data->stage) {
        payload_read(&user_data->payload, user_data->position, to, bytes);
        user_data->position += bytes;
        return MPI_SUCCESS;
    }
    for (int64_t done = 0; done < bytes;) {
        if (user_data->stage_first == user_data->stage_end) {
            user_data->stage_first = 0;
            user_data->stage_end = user_data->stage_capacity;
            int error = convert(user_data, &user_data->stage_end);
            if (error)
                return error;
        }
        int64_t length = minimum(bytes - done, user_data->stage_end - user_data->stage_first);
        memcpy(to + done, user_data->stage + user_data->stage_first, length);
        user_data->stage_first += length;
        done += length;
    }
    return MPI_SUCCESS;
}

/* Keeps the start of an element whose end has yet to come. */
static int empty_stage(struct user_data *user_data)
{
    int64_t used = user_data->stage_end;
    int error = convert(user_data, &used);
    user_data->stage_end = error ? 0 : user_data->stage_end - used;
    memmove(user_data->stage, user_data->stage + used, user_data->stage_end);
    return error;
}

int user_data_give(struct user_data *user_data, const char *from, int64_t bytes)
{
    if (!user_data->stage) {
        payload_write(&user_data->payload, user_data->position, from, bytes);
        user_data->position += bytes;
        return MPI_SUCCESS;
    }
    int error = MPI_SUCCESS;
    for (int64_t done = 0; done < bytes && !error;) {
        int64_t length = minimum(bytes - done, user_data->stage_capacity - user_data->stage_end);
        memcpy(user_data->stage + user_data->stage_end, from + done, length);
        user_data->stage_end += length;
        done += length;
        if (user_data->stage_end == user_data->stage_capacity)
            error = empty_stage(user_data);
    }
    return error;
}

int user_data_finish(struct user_data *user_data, int64_t moved, int64_t *bytes_in_memory)
{
    int error = MPI_SUCCESS;
    if (!user_data->stage) {
        *bytes_in_memory = moved;
    } else if (user_data->is_write) {
        *bytes_in_memory = moved / user_data->unit_in_file * user_data->unit_in_memory;
    } else {
        error = empty_stage(user_data);
        *bytes_in_memory = user_data->position;
    }
    return error;
}
