/* A program's buffer as the sequence of bytes that the file holds, packed or unpacked in order, in pieces of
 * any length. Packing and unpacking need the library's lock only for a buffer on a GPU. */
#pragma once

#include "datatype/staged_copy.h"
#include "io/datarep.h"

struct user_data {
    struct buffer buffer; /* its datatype is retained */
    struct payload payload;
    const struct datarep *datarep;
    bool is_write;
    int64_t bytes;    /* in the file */
    int64_t position; /* how much of the payload was used */
    struct staging gpu_staging;

    /* A conversion works on whole units: basic elements if they are all alike, else items of the datatype. */
    int64_t unit_in_memory;
    int64_t unit_in_file;
    char *staging; /* NULL if nothing is converted */
    int64_t staging_capacity;
    int64_t staging_first;
    int64_t staging_end;
};

/* After an error there is nothing to close. */
int user_data_open(struct user_data *data, const struct buffer *buffer, const struct datarep *datarep,
                   bool is_write);
void user_data_close(struct user_data *data);

/* Fails if the representation cannot hold a value that is to be written. */
int user_data_check_values(const struct user_data *data);

/* The whole sequence, if it lies in memory as it is, or else NULL. It is then used in place. */
static inline char *user_data_in_place(const struct user_data *data)
{
    return data->staging || data->payload.layout ? NULL : data->payload.address;
}

int user_data_pack(struct user_data *data, char *to, int64_t bytes);
int user_data_unpack(struct user_data *data, const char *from, int64_t bytes);

/* Ends a transfer that moved so many bytes of the file, and says how many of the buffer they were. */
int user_data_finish(struct user_data *data, int64_t moved, int64_t *bytes_in_memory);
