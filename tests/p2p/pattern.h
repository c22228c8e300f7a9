/* Bytes that differ by position and by message, so that a misplaced one shows. */
#pragma once

#include "check.h"

#define WORLD MPI_COMM_WORLD

enum { KIB = 1024, MIB = 1024 * 1024 };

static inline unsigned char pattern_at(int64_t position, int key)
{
    return (unsigned char)(position * 7 + (position >> 8) * 3 + (position >> 16) + key);
}

/* One byte in every `stride`. */
static inline void pattern_fill(unsigned char *data, int64_t count, int stride, int key)
{
    for (int64_t position = 0; position < count; position++)
        data[position * stride] = pattern_at(position, key);
}

static inline bool pattern_holds(const unsigned char *data, int64_t count, int stride, int key)
{
    for (int64_t position = 0; position < count; position++)
        if (data[position * stride] != pattern_at(position, key))
            return false;
    return true;
}

static inline unsigned char *pattern_make(int64_t count, int key)
{
    unsigned char *data = test_allocate(count);
    pattern_fill(data, count, 1, key);
    return data;
}

/* Bytes at that stride. */
static inline MPI_Datatype spaced_bytes(int stride)
{
    MPI_Datatype datatype;
    MPI_Type_create_resized(MPI_BYTE, 0, stride, &datatype);
    MPI_Type_commit(&datatype);
    return datatype;
}

static inline int bytes_in(const MPI_Status *status)
{
    int count = -1;
    MPI_Get_count(status, MPI_BYTE, &count);
    return count;
}

static inline bool was_cancelled(const MPI_Status *status)
{
    int flag = -1;
    MPI_Test_cancelled(status, &flag);
    return flag;
}

static inline int next_rank(void)
{
    return (world_rank + 1) % world_size;
}

static inline int previous_rank(void)
{
    return (world_rank + world_size - 1) % world_size;
}
