/* Data representations: the standard's three, and those that the program registers. */
#pragma once

#include "datatype/datatype.h"

enum datarep_kind { DATAREP_NATIVE, DATAREP_EXTERNAL32, DATAREP_USER };

struct datarep {
    enum datarep_kind kind;
    char name[MPI_MAX_DATAREP_STRING];
    const struct datarep *next;

    any_function *convert[2]; /* for reading and for writing; NULL if the data moves as it is */
    bool is_large;
    MPI_Datarep_extent_function *get_extent;
    void *state;
};

int datarep_register(const char *name, any_function *read, any_function *write,
                     MPI_Datarep_extent_function *get_extent, void *state, bool is_large);

/* NULL if there is none. Representations last until the process ends. */
const struct datarep *datarep_find(const char *name);

/* The datatype as it lies in a file, which the caller releases. */
int datarep_lay_out(const struct datarep *datarep, struct datatype *datatype, struct datatype **stored);

/* The bytes of data that one element has in a file. */
int datarep_stored_size(const struct datarep *datarep, struct datatype *datatype, int64_t *size);

/* Runs the program's conversion on `count` basic elements of the buffer, from element `first` on. */
int datarep_convert(const struct datarep *datarep, bool is_write, const struct buffer *buffer, int64_t first,
                    int64_t count, void *stored);
