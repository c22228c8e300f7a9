#include "io/user_data.h"

#include <stdlib.h>

#include "datatype/external32.h"

enum { STAGE_BYTES = 256 * KIB };

static int measure(struct feed *feed)
{
    struct datatype *datatype = feed->buffer.datatype;
    struct datatype *unit = datatype->basic ? datatype->basic : datatype;
    feed->unit_in_memory = unit->size;
    int error = datarep_stored_size(feed->datarep, unit, &feed->unit_in_file);
    if (error)
        return error;
    if (__builtin_mul_overflow(feed->payload.bytes / unit->size, feed->unit_in_file, &feed->bytes))
        return fail(MPI_ERR_COUNT, "the buffer's size in '%s' overflows", feed->datarep->name);
    return MPI_SUCCESS;
}

static int prepare_conversion(struct feed *feed)
{
    const struct datarep *datarep = feed->datarep;
    int error = measure(feed);
    if (error)
        return error;
    bool is_user = datarep->kind == DATAREP_USER;
    if (is_user && !datarep->convert[feed->is_write]) {
        if (feed->bytes == feed->payload.bytes)
            return MPI_SUCCESS;
        return fail(MPI_ERR_CONVERSION, "'%s' changes the size of %s, but has no conversion function",
                    datarep->name, datatype_name(feed->buffer.datatype));
    }
    int64_t capacity = is_user ? round_up(STAGE_BYTES, feed->unit_in_file) : STAGE_BYTES;
    feed->stage_capacity = minimum(capacity, feed->bytes);
    feed->stage = malloc(feed->stage_capacity);
    return feed->stage ? MPI_SUCCESS : fail_no_memory("converting data");
}

/* The program's conversion needs a valid handle, even if the program frees its own in the meantime. */
static bool needs_handle(const struct feed *feed)
{
    return feed->stage && feed->datarep->kind == DATAREP_USER;
}

int feed_open(struct feed *feed, const struct buffer *buffer, const struct datarep *datarep, bool is_write)
{
    struct payload payload = payload_of(buffer);
    *feed = (struct feed){.buffer = *buffer,
                          .payload = payload,
                          .datarep = datarep,
                          .is_write = is_write,
                          .bytes = payload.bytes};
    datatype_retain(buffer->datatype);
    int error = datarep->kind != DATAREP_NATIVE && payload.bytes > 0 ? prepare_conversion(feed) : MPI_SUCCESS;
    if (error)
        datatype_release(buffer->datatype);
    else if (needs_handle(feed))
        datatype_lend(buffer->datatype);
    return error;
}

int feed_check_values(const struct feed *feed)
{
    bool may_not_fit = feed->is_write && feed->datarep->kind == DATAREP_EXTERNAL32;
    return may_not_fit ? external32_check(&feed->buffer) : MPI_SUCCESS;
}

void feed_close(struct feed *feed)
{
    if (needs_handle(feed))
        datatype_take_back(feed->buffer.datatype);
    datatype_release(feed->buffer.datatype);
    free(feed->stage);
}

/* Converts as much as fits in the first `*bytes` bytes of the stage, and says how many it used. */
static int convert(struct feed *feed, int64_t *bytes)
{
    const struct buffer *buffer = &feed->buffer;
    if (feed->datarep->kind == DATAREP_EXTERNAL32) {
        *bytes = feed->is_write ? external32_write(buffer, &feed->position, feed->stage, *bytes)
                                : external32_read(buffer, &feed->position, feed->stage, *bytes);
        return MPI_SUCCESS;
    }
    int64_t units_left = (feed->payload.bytes - feed->position) / feed->unit_in_memory;
    int64_t units = minimum(*bytes / feed->unit_in_file, units_left);
    int64_t end = feed->position + units * feed->unit_in_memory;
    int64_t first = datatype_elements_in_bytes(buffer->datatype, feed->position);
    int64_t count = datatype_elements_in_bytes(buffer->datatype, end) - first;
    *bytes = units * feed->unit_in_file;
    int error = MPI_SUCCESS;
    if (count > 0)
        error = datarep_convert(feed->datarep, feed->is_write, buffer, first, count, feed->stage);
    if (!error)
        feed->position = end;
    return error;
}

int feed_take(struct feed *feed, char *to, int64_t bytes)
{
    if (!feed->stage) {
        payload_read(&feed->payload, feed->position, to, bytes);
        feed->position += bytes;
        return MPI_SUCCESS;
    }
    for (int64_t done = 0; done < bytes;) {
        if (feed->stage_first == feed->stage_end) {
            feed->stage_first = 0;
            feed->stage_end = feed->stage_capacity;
            int error = convert(feed, &feed->stage_end);
            if (error)
                return error;
        }
        int64_t length = minimum(bytes - done, feed->stage_end - feed->stage_first);
        memcpy(to + done, feed->stage + feed->stage_first, length);
        feed->stage_first += length;
        done += length;
    }
    return MPI_SUCCESS;
}

/* Keeps the start of an element whose end has yet to come. */
static int empty_stage(struct feed *feed)
{
    int64_t used = feed->stage_end;
    int error = convert(feed, &used);
    feed->stage_end = error ? 0 : feed->stage_end - used;
    memmove(feed->stage, feed->stage + used, feed->stage_end);
    return error;
}

int feed_give(struct feed *feed, const char *from, int64_t bytes)
{
    if (!feed->stage) {
        payload_write(&feed->payload, feed->position, from, bytes);
        feed->position += bytes;
        return MPI_SUCCESS;
    }
    int error = MPI_SUCCESS;
    for (int64_t done = 0; done < bytes && !error;) {
        int64_t length = minimum(bytes - done, feed->stage_capacity - feed->stage_end);
        memcpy(feed->stage + feed->stage_end, from + done, length);
        feed->stage_end += length;
        done += length;
        if (feed->stage_end == feed->stage_capacity)
            error = empty_stage(feed);
    }
    return error;
}

int feed_finish(struct feed *feed, int64_t moved, int64_t *bytes_in_memory)
{
    int error = MPI_SUCCESS;
    if (!feed->stage) {
        *bytes_in_memory = moved;
    } else if (feed->is_write) {
        *bytes_in_memory = moved / feed->unit_in_file * feed->unit_in_memory;
    } else {
        error = empty_stage(feed);
        *bytes_in_memory = feed->position;
    }
    return error;
}
